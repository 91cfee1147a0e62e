//! The syntax of a map:
//!
//! ```text
//! com.app.Parser -> a.b:
//! # {"id":"sourceFile","fileName":"Parser.kt"}
//!     int depth -> a
//!     1:4:void com.app.Lexer.next():10:13 -> c
//!     1:4:void parse(int):7 -> c
//! ```

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::{Call, Class, Classes, Range};
use crate::base::text;

/// What R8 says of the line before, in a comment.
#[derive(Deserialize)]
struct Remark {
    id: String,
    #[serde(rename = "fileName")]
    file_name: Option<Box<str>>,
    #[serde(default)]
    positions: BTreeMap<u32, u32>,
}

const SYNTHESIZED: &str = "com.android.tools.r8.synthesized";
const OUTLINE: &str = "com.android.tools.r8.outline";
const OUTLINE_CALLSITE: &str = "com.android.tools.r8.outlineCallsite";

impl Remark {
    fn parse(comment: &str) -> Option<Remark> {
        let json = comment.strip_prefix('#')?.trim();
        // Most are these, which tell overloads apart. Older maps have single quotes.
        if !json.starts_with('{') || json.contains("r8.residualsignature") {
            return None;
        }
        serde_json::from_str(json).or_else(|_| serde_json::from_str(&json.replace('\'', "\""))).ok()
    }
}

/// Fails with the number of the first malformed line.
pub(super) fn add(classes: &mut Classes, mapping: &str) -> Result<(), usize> {
    let is_comment = |line: &str| line.starts_with('#');
    let mut lines = text::lines(mapping).peekable();
    let mut class: Option<&mut Class> = None;
    let mut signatures = FxHashSet::<Arc<str>>::default();
    let mut previous_method = None;
    while let Some((number, line)) = lines.next() {
        if is_comment(line) {
            continue;
        }
        let (original, renamed) = line.split_once("->").ok_or(number)?;
        let (original, renamed) = (original.trim(), renamed.trim());
        let comments = std::iter::from_fn(|| lines.next_if(|(_, line)| is_comment(line)));
        let remarks = comments.filter_map(|(_, comment)| Remark::parse(comment));
        if let Some((renamed, _)) = renamed.split_once(':') {
            let entry = classes.by_new_name.entry(renamed.trim_end().into()).or_default();
            entry.name = original.into();
            for remark in remarks {
                entry.is_synthesized |= remark.id == SYNTHESIZED;
                classes.source_files.extend(remark.file_name.map(|name| (original.into(), name)));
            }
            (class, previous_method) = (Some(entry), None);
        } else if original.contains('(') {
            let class = class.as_deref_mut().ok_or(number)?;
            let Member { new_lines, signature, lines } = Member::parse(original).ok_or(number)?;
            let signature = signatures.get(signature).cloned().unwrap_or_else(|| signature.into());
            signatures.insert(signature.clone());
            let ranges = class.methods.entry(renamed.into()).or_default();
            // Inlined calls share their caller's new lines and name. The outermost comes last.
            let is_caller = previous_method.replace(renamed) == Some(renamed)
                && new_lines.is_some()
                && lines.is_some()
                && ranges.last().is_some_and(|range| range.lines == new_lines);
            if !is_caller {
                ranges.push(Range { lines: new_lines, ..Range::default() });
            }
            let Some(range) = ranges.last_mut() else { continue };
            range.calls.reserve_exact(1);
            range.calls.push(Call { signature, lines });
            range.is_synthesized = false;
            for remark in remarks {
                match &*remark.id {
                    SYNTHESIZED => range.is_synthesized = true,
                    OUTLINE => range.is_outline = true,
                    OUTLINE_CALLSITE => range.outline_lines = remark.positions,
                    _ => {}
                }
            }
        } else if !original.contains(char::is_whitespace) {
            // A field has a type. This may be a class without its colon, whose methods would be
            // misattributed.
            return Err(number);
        }
    }
    let classes = classes.by_new_name.values_mut();
    classes.flat_map(|class| class.methods.values_mut()).for_each(|it| share_remarks(it));
    Ok(())
}

/// R8 marks only the first of a method's ranges.
fn share_remarks(ranges: &mut [Range]) {
    let method = |range: &Range| range.calls.last().map(|call| call.signature.clone());
    let marked = |is_marked: fn(&Range) -> bool| {
        FxHashSet::from_iter(ranges.iter().filter(|it| is_marked(it)).map(method))
    };
    let (synthesized, outlines) = (marked(|it| it.is_synthesized), marked(|it| it.is_outline));
    for range in ranges {
        range.is_synthesized = synthesized.contains(&method(range));
        range.is_outline = outlines.contains(&method(range));
    }
}

/// `1:4:void parse(int):7:10`, where any of the numbers may be missing.
struct Member<'a> {
    new_lines: Option<RangeInclusive<u32>>,
    signature: &'a str,
    lines: Option<(u32, u32)>,
}

impl Member<'_> {
    fn parse(text: &str) -> Option<Member<'_>> {
        let parameters = text.find('(')?;
        let end = text.rfind(')').filter(|&end| end > parameters)?;
        let (new_lines, typed_name) = text[..parameters].rsplit_once(':').unzip();
        let typed_name = typed_name.unwrap_or(&text[..parameters]).trim_end();
        let name = typed_name.split_whitespace().next_back()?;
        let start = text[..parameters].trim_end().len() - name.len();
        let lines = text[end + 1..].trim().strip_prefix(':');
        let pair = |numbers: Option<&str>| match numbers {
            None => Some(None),
            Some(numbers) => {
                let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
                Some(Some((first.trim().parse().ok()?, last.trim().parse().ok()?)))
            }
        };
        Some(Member {
            new_lines: pair(new_lines)?.map(|(first, last)| first..=last),
            signature: text.get(start..=end)?,
            lines: pair(lines)?,
        })
    }
}
