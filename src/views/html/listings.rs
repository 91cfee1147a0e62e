//! A function's source and assembly, as JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::frames::Frames;
use crate::views::annotate::{Code, Line, Listing};

pub fn describe(row: usize, code: &Code, frames: &Frames) -> Value {
    let mut files: Vec<(&str, Vec<&Listing>)> = Vec::new();
    for listing in &code.source {
        let file = listing.title.strip_prefix(Listing::INLINED);
        match files.iter_mut().find(|(title, _)| Some(*title) == file) {
            Some((_, listings)) => listings.push(listing),
            None => files.push((&listing.title, vec![listing])),
        }
    }
    let source = files.iter().map(|(title, listings)| listing(title, &merge(listings), frames));
    let assembly = code
        .assembly
        .iter()
        .map(|it| listing(&it.title, &Vec::from_iter(it.lines.iter().map(Merged::of)), frames));
    json!({"func": row, "source": Value::from_iter(source), "assembly": Value::from_iter(assembly)})
}

/// A line, with the frames that each of several listings has on it.
struct Merged<'a> {
    label: &'a str,
    text: &'a str,
    lines: Vec<&'a Line>,
    has_inlined_code: bool,
}

impl<'a> Merged<'a> {
    fn of(line: &'a Line) -> Merged<'a> {
        Merged { label: &line.label, text: &line.text, lines: vec![line], has_inlined_code: false }
    }
}

/// Joins a function's own lines with those that were inlined from the same file. Apart, a hot line
/// would be among the other's context, without its figures.
fn merge<'a>(listings: &[&'a Listing]) -> Vec<Merged<'a>> {
    let mut numbered: BTreeMap<u32, Merged> = BTreeMap::new();
    let mut unnumbered = Vec::new();
    for (index, listing) in listings.iter().enumerate() {
        for line in &listing.lines {
            match line.label.parse() {
                Ok(number) => {
                    let merged = numbered.entry(number).and_modify(|it| it.lines.push(line));
                    merged.or_insert_with(|| Merged::of(line)).has_inlined_code |=
                        index > 0 && !line.frames.is_empty();
                }
                // A gap.
                Err(_) if line.frames.is_empty() => {}
                Err(_) => unnumbered.push(Merged::of(line)),
            }
        }
    }
    let (mut all, mut previous) = (Vec::new(), None);
    for (number, line) in numbered {
        if previous.replace(number).is_some_and(|it| it + 1 < number) {
            all.push(Merged { label: "", text: "...", lines: Vec::new(), has_inlined_code: false });
        }
        all.push(line);
    }
    all.into_iter().chain(unnumbered).collect()
}

fn listing(title: &str, lines: &[Merged], frames: &Frames) -> Value {
    let line = |it: &Merged| {
        let numbers = it.lines.iter().flat_map(|line| &line.frames).map(|&it| frames.of_listed(it));
        json!([it.label, it.text, Vec::from_iter(numbers), u8::from(it.has_inlined_code)])
    };
    json!({"title": title, "lines": Value::from_iter(lines.iter().map(line))})
}
