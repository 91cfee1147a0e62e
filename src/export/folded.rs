//! Folded stacks: a line for each distinct stack, outermost frame first, and then its weight.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use crate::intern::Memo;
use crate::profile::shaped::{Catalog, PlaceId, Thread, Totals};

#[derive(Clone, Copy)]
pub struct Style {
    pub shows_pid: bool,
    pub shows_tid: bool,
    pub marks_kernel: bool,
    pub marks_jit: bool,
}

/// Writes the stacks of the event that was sampled first.
pub fn write(totals: &Totals, style: Style, out: &mut dyn Write) -> Result<()> {
    let Some((first, _)) = totals.groups().next() else { return Ok(()) };
    totals.warn_of_other_events(first.event);
    let catalog = &totals.catalog;
    let mut labels: Memo<PlaceId, String> = Memo::default();
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    let mut places = Vec::new();
    for (group, sum) in totals.of_event(first.event) {
        let mut line = thread_label(&catalog[group.thread], style);
        places.extend(catalog.stacks.frames(group.stack));
        for place in places.drain(..).rev() {
            line.push(';');
            line.push_str(labels.get(place, || frame_label(catalog, place, style)));
        }
        let weight = lines.entry(line).or_default();
        *weight = weight.saturating_add(sum.weight);
    }
    Ok(lines.iter().try_for_each(|(line, weight)| writeln!(out, "{line} {weight}"))?)
}

fn thread_label(thread: &Thread, style: Style) -> String {
    let (name, pid, tid) = (one_frame(&thread.name), thread.pid_label(), thread.tid);
    match style {
        Style { shows_tid: true, .. } => format!("{name}-{pid}/{tid}"),
        Style { shows_pid: true, .. } => format!("{name}-{pid}"),
        _ => name,
    }
}

fn frame_label(catalog: &Catalog, place: PlaceId, style: Style) -> String {
    let mark = match () {
        _ if style.marks_kernel && catalog[place].in_kernel => "_[k]",
        _ if style.marks_jit && catalog.module_of(place).path.starts_with("[JIT ") => "_[j]",
        _ => "",
    };
    one_frame(&catalog.function_of(place).name) + mark
}

/// The format has no escapes, and Rust's `[u8; 4]` would read as two frames.
fn one_frame(name: &str) -> String {
    name.replace(';', ":").replace(['\n', '\r'], " ")
}
