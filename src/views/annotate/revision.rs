//! Telling whether a source file is still the revision that was compiled.

use std::path::Path;
use std::time::{Duration, SystemTime};

use md5::{Digest, Md5};
use rustc_hash::FxHashMap;

use crate::symbols::binary::{CompiledSource, Declaration};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Revision {
    /// Nothing says otherwise.
    Same,
    /// Written after the binary, as a fresh checkout is too.
    Newer,
    Changed,
}

/// Reproducible builds give their files a fixed time, which is before this, in 2010.
const FIRST_REAL_TIME: Duration = Duration::from_secs(1_262_304_000);

/// Compares the file at `path`, which has these `lines`, with a binary that was `built` then.
pub fn compare(
    path: &Path,
    lines: &[String],
    compiled: CompiledSource,
    built: Option<SystemTime>,
) -> Revision {
    if let Some(md5) = compiled.md5 {
        // A checkout may change the line ends.
        let ended = |end: &str| (lines.join(end) + end).into_bytes();
        let forms = [std::fs::read(path).unwrap_or_default(), ended("\n"), ended("\r\n")];
        let is_same = forms.iter().any(|bytes| Md5::digest(bytes)[..] == md5);
        return if is_same { Revision::Same } else { Revision::Changed };
    }
    let built = built.filter(|&time| time > SystemTime::UNIX_EPOCH + FIRST_REAL_TIME);
    let modified = path.metadata().and_then(|it| it.modified()).ok();
    if have_moved(compiled.functions, lines) {
        Revision::Changed
    } else if built.zip(modified).is_some_and(|(built, modified)| built < modified) {
        Revision::Newer
    } else {
        Revision::Same
    }
}

/// An edit moves all the functions after it by as many lines. One that a macro made is not on its
/// line either, so it takes two names at the same distance, or one in the same column.
fn have_moved(mut functions: Vec<Declaration>, lines: &[String]) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    functions
        .iter_mut()
        .for_each(|it| it.name.truncate(it.name.find('<').unwrap_or(it.name.len())));
    functions.retain(|it| it.line > 0 && !it.name.is_empty() && it.name.chars().all(is_in_word));
    functions.sort();
    functions.dedup();
    let column_of = |name: &str, line: &str| {
        let mut places = line.match_indices(name).map(|(at, _)| at);
        places.find(|&at| {
            !line[..at].ends_with(is_in_word) && !line[at + name.len()..].starts_with(is_in_word)
        })
    };
    let is_in_place = |it: &Declaration| {
        lines.get((it.line - 1) as usize).is_some_and(|line| line.contains(&it.name))
    };
    let mut evidence: FxHashMap<u64, u32> = FxHashMap::default();
    for function in functions.iter().rev().take_while(|it| !is_in_place(it)).take(8) {
        for (number, line) in (1u64..).zip(lines) {
            if let Some(at) = column_of(&function.name, line) {
                let distance = number.wrapping_sub(function.line);
                *evidence.entry(distance).or_default() +=
                    1 + u32::from(at as u64 + 1 == function.column);
            }
        }
    }
    evidence.values().any(|&weight| weight >= 2)
}
