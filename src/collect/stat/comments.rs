//! Derived figures: sums of user and kernel counts, rates and ratios.

use std::collections::HashMap;
use std::rc::Rc;

use super::rows::{Comment, Layout, Report, Row, Status};
use crate::events::{EventSpec, Modifiers};

/// Arm events that are a part of another: the part, the whole, and the name of their ratio. The
/// events' names lack their `raw-`. Scripts match on the ratios' names.
const ARM_RATIOS: [(&str, &str, &str); 22] = [
    ("bus-access", "bus-cycles", "bus accesses per cycle"),
    ("dtlb-walk", "l1d-tlb", "data TLB miss rate"),
    ("itlb-walk", "l1i-tlb", "instruction TLB miss rate"),
    ("l1d-cache-refill", "l1d-cache", "level 1 data or unified cache refill rate"),
    ("l1d-cache-refill-rd", "l1d-cache-rd", "level 1 cache refill rate, read"),
    ("l1d-cache-refill-wr", "l1d-cache-wr", "level 1 cache refill rate, write"),
    ("l1d-tlb-refill", "l1d-tlb", "level 1 data or unified TLB refill rate"),
    ("l1d-tlb-refill-rd", "l1d-tlb-rd", "level 1 TLB refill rate, read"),
    ("l1d-tlb-refill-wr", "l1d-tlb-wr", "level 1 TLB refill rate, write"),
    ("l1i-cache-refill", "l1i-cache", "level 1 instruction cache refill rate"),
    ("l1i-tlb-refill", "l1i-tlb", "level 1 instruction TLB refill rate"),
    ("l2d-cache-refill", "l2d-cache", "level 2 data or unified cache refill rate"),
    ("l2d-cache-refill-rd", "l2d-cache-rd", "level 2 data cache refill rate, read"),
    ("l2d-cache-refill-wr", "l2d-cache-wr", "level 2 data cache refill rate, write"),
    ("l2d-tlb-refill", "l2d-tlb", "level 2 data or unified TLB refill rate"),
    ("l2d-tlb-refill-rd", "l2d-tlb-rd", "level 2 data TLB refill rate, read"),
    ("l2i-cache-refill", "l2i-cache", "level 2 instruction cache refill rate"),
    ("l2i-tlb-refill", "l2i-tlb", "level 2 instruction TLB refill rate"),
    ("l3d-cache-refill", "l3d-cache", "level 3 data or unified cache refill rate"),
    ("ll-cache-miss", "ll-cache", "last level data or unified cache refill rate"),
    ("ll-cache-miss-rd", "ll-cache-rd", "memory read operation miss rate"),
    (
        "remote-access-rd",
        "remote-access",
        "read accesses to another socket in a multi-socket system",
    ),
];

/// The event that `name` is a part of, and the name of their ratio.
fn whole_of(name: &str) -> Option<(String, &'static str)> {
    if let Some(mnemonic) = name.strip_prefix("raw-") {
        let (_, whole, ratio) = ARM_RATIOS.iter().find(|(part, ..)| *part == mnemonic)?;
        return Some((format!("raw-{whole}"), ratio));
    }
    let whole = match name.strip_suffix("-misses")? {
        "cache" => "cache-references".to_owned(),
        "branch" => "branch-instructions".to_owned(),
        access if access.ends_with("prefetch") => format!("{access}es"),
        access => format!("{access}s"),
    };
    Some((whole, "miss rate"))
}

/// Finds the rows of other events for the same thread and CPU.
struct Neighbours<'a> {
    rows: HashMap<Key<'a>, &'a Row>,
    layout: &'a Layout,
}

/// An event's name and modifiers, a thread and a CPU.
type Key<'a> = (&'a str, &'a str, Option<u32>, Option<u32>);

impl<'a> Neighbours<'a> {
    fn new(rows: &'a [Row], layout: &'a Layout) -> Neighbours<'a> {
        let key =
            |row: &'a Row| (&*row.spec.event.name, row.spec.modifiers.as_str(), row.tid(), row.cpu);
        Neighbours { rows: rows.iter().rev().map(|row| (key(row), row)).collect(), layout }
    }

    fn get<'s>(&'s self, row: &Row, name: &'s str, modifiers: &'s str) -> Option<&'s Row> {
        self.rows.get(&(name, modifiers, row.tid(), row.cpu)).copied()
    }

    /// A neighbour whose count covers the same time as that of `row`.
    fn comparable<'s>(&'s self, row: &Row, name: &'s str, modifiers: &'s str) -> Option<&'s Row> {
        let is_whole = |row: &Row| {
            if self.layout.upstream_ratios {
                row.running == 0 || (row.enabled as f64) < row.running as f64 * (1.0 + 1e-5)
            } else {
                self.layout.scale || row.share_counted() > 0.999
            }
        };
        // Events on different CPUs can both be whole, and still cover different times.
        let due = |row: &Row| (row.running + row.missed) as f64;
        let is_as_long = |other: &Row| {
            self.layout.upstream_ratios || (due(row) - due(other)).abs() <= due(row) / 100.0
        };
        let other = self.get(row, name, modifiers)?;
        let together =
            row.group == other.group || (is_whole(row) && is_whole(other) && is_as_long(other));
        (together && other.status == Status::Counted).then_some(other)
    }
}

/// Adds a row for each event that was counted as `:u` and as `:k`, but not as a whole.
pub fn add_sums(rows: &mut Vec<Row>, layout: &Layout) {
    let neighbours = Neighbours::new(rows, layout);
    let sum = |user: &Row| {
        let name = &user.spec.event.name;
        let kernel = neighbours.comparable(user, name, "k")?;
        let spec = Rc::new(EventSpec { modifiers: Modifiers::default(), ..(*user.spec).clone() });
        let count = user.count.saturating_add(kernel.count);
        let sum = Row { spec, count, spread: None, is_generated: true, ..user.clone() };
        neighbours.get(user, name, "").is_none().then_some(sum)
    };
    let users = rows.iter().filter(|row| row.spec.modifiers.as_str() == "u");
    let sums: Vec<Row> = users.filter_map(sum).collect();
    rows.extend(sums);
}

pub fn add_comments(report: &mut Report, layout: &Layout) {
    let neighbours = Neighbours::new(&report.rows, layout);
    let comments: Vec<_> =
        report.rows.iter().map(|row| comment(row, &neighbours, report.span)).collect();
    for (row, comment) in report.rows.iter_mut().zip(comments) {
        row.comment = comment.filter(|_| row.status == Status::Counted);
    }
}

fn comment(row: &Row, neighbours: &Neighbours, seconds: f64) -> Option<Comment> {
    let (name, modifiers) = (row.spec.event.name.as_str(), row.spec.modifiers.as_str());
    let count = row.count as f64;
    let count_of = |name: &str| Some(neighbours.comparable(row, name, modifiers)?.count as f64);
    let nanoseconds = row.running + if neighbours.layout.scales(row) { row.missed } else { 0 };
    let per_nanosecond = (nanoseconds > 0).then(|| count / nanoseconds as f64);
    let ratio = match name {
        "cpu-clock" => return None,
        "task-clock" => return Some(Comment::Plain(count / 1e9 / seconds, "cpus used")),
        "cpu-cycles" => return per_nanosecond.map(|rate| Comment::Plain(rate, "GHz")),
        "instructions" => count_of("cpu-cycles")
            .filter(|_| row.count > 0)
            .map(|cycles| Comment::Plain(cycles / count, "cycles per instruction")),
        _ => whole_of(name).and_then(|(whole, ratio)| {
            let whole = count_of(&whole).filter(|&whole| whole > 0.0)?;
            Some(Comment::Percent(100.0 * count / whole, ratio))
        }),
    };
    ratio.or(per_nanosecond.map(|rate| Comment::PerSecond(rate * 1e9)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::EventType;

    /// The comments for events that each counted for a second, on one of two CPUs.
    fn comments(layout: &Layout, events: &[(&str, usize, u64)]) -> Vec<String> {
        let row = |&(name, group, count): &(&str, usize, u64)| {
            let row = Row::new(Rc::new(EventType::new(name, 0, 0).into()), 0, group);
            Row { count, enabled: 2_000_000_000, running: 1_000_000_000, ..row }
        };
        let mut report = Report { rows: events.iter().map(row).collect(), ..Report::default() };
        add_comments(&mut report, layout);
        let words = report.rows.iter().map(|row| row.comment.unwrap().words());
        words.map(|(figure, unit)| format!("{figure} {unit}")).collect()
    }

    #[test]
    fn parts_are_put_in_proportion_to_their_wholes() {
        for (whole, part, expected) in [
            ("cpu-cycles", "instructions", "8.000000 cycles per instruction"),
            ("cache-references", "cache-misses", "12.500000% miss rate"),
            ("branch-instructions", "branch-misses", "12.500000% miss rate"),
            ("LLC-loads", "LLC-load-misses", "12.500000% miss rate"),
            ("LLC-prefetches", "LLC-prefetch-misses", "12.500000% miss rate"),
            ("raw-l1d-tlb", "raw-dtlb-walk", "12.500000% data TLB miss rate"),
        ] {
            assert_eq!(comments(&Layout::default(), &[(whole, 0, 80), (part, 1, 10)])[1], expected);
        }
    }

    #[test]
    fn the_reference_compares_only_within_a_group_when_there_are_several_cpus() {
        let layout = Layout { upstream_ratios: true, ..Layout::default() };
        let with_group = |group| {
            comments(
                &layout,
                &[("cpu-cycles", 0, 1_999_900_000), ("instructions", group, 999_950_000)],
            )
        };
        assert_eq!(with_group(0), ["1.999900 GHz", "2.000000 cycles per instruction"]);
        assert_eq!(with_group(1)[1], "1.000 G/sec");
    }
}
