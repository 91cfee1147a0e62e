//! The source maps (JSR 45) in which Kotlin says where the code of inline functions came from.
//!
//! Such code gets lines beyond the end of the file. The stratum `Kotlin` maps those to the inline
//! function's own, and `KotlinDebug` to the line that called it.

use super::source_path;
use crate::symbols::binary::SourceFrame;

/// What lies at the line of `own`, innermost first. An inline function goes by its class's name,
/// since the map has no other.
pub fn resolve(map: &str, own: SourceFrame) -> Vec<SourceFrame> {
    let Some(Origin { name, class, first, within }) = look_up(map, "Kotlin", own.line) else {
        return vec![own];
    };
    let (file, line) = (Some(source_path(class, name)), first.saturating_add(within));
    if line == own.line && file == own.file {
        return vec![own];
    }
    let call = look_up(map, "KotlinDebug", own.line).map_or(0, |call| call.first);
    let own = SourceFrame { line: call, ..own };
    // The compiler's markers for debuggers are in no file.
    if name == "fake.kt" {
        return vec![own];
    }
    vec![SourceFrame { function: Some(class.replace('/', ".").into()), file, line }, own]
}

struct Origin<'a> {
    name: &'a str,
    class: &'a str,
    /// The first line of the range, and how far into that the line is.
    first: u32,
    within: u32,
}

fn look_up<'a>(map: &'a str, stratum: &str, line: u32) -> Option<Origin<'a>> {
    let stratum = map.split("\n*S ").find(|it| it.lines().next() == Some(stratum))?;
    let (files, ranges) = stratum.split_once("\n*L\n")?;
    // `FIRST#FILE,COUNT:START,STEP`, where the file is the last one's unless it is given.
    let mut file = "0";
    let (first, within) = ranges.lines().find_map(|range| {
        let counted = |part: &'a str| match part.split_once(',') {
            Some((start, count)) => Some((start, count.parse::<u32>().ok()?)),
            None => Some((part, 1)),
        };
        let (input, output) = range.split_once(':')?;
        let ((first, count), (start, step)) = (counted(input)?, counted(output)?);
        let first = first.split_once('#').inspect(|it| file = it.1).map_or(first, |it| it.0);
        let within = line.checked_sub(start.parse().ok()?)?.checked_div(step)?;
        (within < count).then_some((first.parse().ok()?, within))
    })?;
    let mut entry = files.split_once(&format!("\n+ {file} "))?.1.lines();
    Some(Origin { name: entry.next()?, class: entry.next()?, first, within })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "SMAP\nFeed.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Feed.kt\ncom/app/Feed\n\
        + 2 Lists.kt\ncom/util/ListsKt\n+ 3 fake.kt\nkotlin/jvm/internal/FakeKt\n\
        *L\n1#1,20:1\n70#2,2:21\n90:23\n1#3:24\n5#1:25\n\
        *S KotlinDebug\n*F\n+ 1 Feed.kt\ncom/app/Feed\n*L\n8#1:21,3\n12#1:25\n*E\n";

    #[test]
    fn lines_beyond_the_file_are_those_of_inline_functions() {
        let places = |line| {
            let own = SourceFrame { function: None, file: Some("com/app/Feed.kt".into()), line };
            let place = |it: SourceFrame| format!("{}:{}", it.file.unwrap(), it.line);
            Vec::from_iter(resolve(MAP, own).into_iter().map(place)).join(" ")
        };
        assert_eq!(places(7), "com/app/Feed.kt:7");
        assert_eq!(places(22), "com/util/Lists.kt:71 com/app/Feed.kt:8");
        assert_eq!(places(23), "com/util/Lists.kt:90 com/app/Feed.kt:8");
        assert_eq!(places(24), "com/app/Feed.kt:0");
        assert_eq!(places(25), "com/app/Feed.kt:5 com/app/Feed.kt:12");
    }
}
