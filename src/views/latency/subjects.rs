//! Choosing the sections or waits to explain, and setting each beside its like.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::account::{Accountant, Stretch, Sums};
use super::findings::{Explanation, Findings, Nested, States, Statistics, Typical};
use super::timelines::{Slice, Timelines};
use crate::base::text::with_commas;
use crate::profile::{Filter, Focus, FrameFilter, Name, Section, State};

/// The most instances that make up a typical one.
const MOST_TYPICAL: usize = 500;
const MOST_NESTED: usize = 4;

/// Which sections or waits are of interest.
pub struct Choice {
    pub count: usize,
    pub focus: Focus,
    pub filter: Filter,
    pub frames: FrameFilter,
}

impl Choice {
    fn admits(&mut self, Stretch { thread, time }: &Stretch, timelines: &Timelines) -> bool {
        let (tables, timeline) = (&timelines.tables, timelines.of(*thread));
        let has_frame =
            |it: &Slice| tables.stacks.frames(it.stack).any(|it| self.frames.admits(it, tables));
        let mut slices = timeline.samples_in(time).iter().chain(timeline.waits_in(time));
        let needs_no_slice = self.frames.is_everything() && self.filter.admits_cpu(None);
        (needs_no_slice || slices.any(|it| self.filter.admits_cpu(it.cpu) && has_frame(it)))
            && self.filter.admits_thread(*thread, tables)
            && !self
                .filter
                .clip(&tables[*thread], time.start..time.end.max(time.start.saturating_add(1)))
                .is_empty()
    }
}

fn stretch(section: &Section) -> Stretch {
    Stretch { thread: section.thread, time: section.time.clone() }
}

pub fn find(timelines: &Timelines, mut choice: Choice) -> Result<Findings> {
    let input = timelines.input();
    let name = &input.metadata.name;
    choice.focus.check(&input.sections, name)?;
    ensure!(
        !input.sections.is_empty() || timelines.has_waits(),
        "{name} has neither sections nor waits; record with --wakers, and --sections or --section-function"
    );
    let mut findings = Findings {
        sections: Vec::new(),
        slowest: Vec::new(),
        unfinished_waits: Vec::new(),
        notes: notes(timelines),
        warnings: input.warnings(),
    };
    let mut explainer = Explainer { timelines, accountant: Accountant::new(timelines) };
    match input.sections.is_empty() {
        true => explainer.waits(&mut choice, &mut findings),
        false => explainer.sections(&mut choice, &mut findings),
    }
    if findings.slowest.is_empty() && findings.unfinished_waits.is_empty() {
        let what = if input.sections.is_empty() { "wait" } else { "section" };
        findings.notes.push(format!("There is no {what} that the filters admit."));
    }
    Ok(findings)
}

fn notes(timelines: &Timelines) -> Vec<String> {
    if !timelines.input().metadata.has_wakers() {
        let lack = if timelines.has_waits() { "who ended each wait" } else { "time off the CPU" };
        return vec![format!("Record with --wakers to see {lack}.")];
    }
    let sleeps = timelines.threads.values().flat_map(|it| &it.waits).filter_map(|it| it.wait);
    let sleeps = sleeps.filter(|it| it.state != State::Runnable && it.has_ended);
    let (all, missed) =
        sleeps.fold((0, 0), |(all, missed), it| (all + 1, missed + u64::from(it.waker.is_none())));
    let note = || {
        let [missed, all] = [missed, all].map(with_commas);
        format!(
            "The wake-up of {missed} of {all} waits was not seen, so they include any time spent runnable."
        )
    };
    (missed > 0).then(note).into_iter().collect()
}

struct Explainer<'a> {
    timelines: &'a Timelines,
    accountant: Accountant<'a>,
}

impl Explainer<'_> {
    fn sections(&mut self, choice: &mut Choice, findings: &mut Findings) {
        let input = self.timelines.input();
        let mut chosen = choice.focus.choose(&input.sections, input.start_time);
        chosen.retain(|it| choice.admits(&stretch(it), self.timelines));
        // The whole ones of each name, slowest first, and how many others there are.
        let mut kinds: BTreeMap<&Name, (Vec<&Section>, usize)> = BTreeMap::new();
        for section in &chosen {
            let (whole, partial) = kinds.entry(&section.name).or_default();
            if section.is_partial { *partial += 1 } else { whole.push(section) }
        }
        findings.sections.extend(kinds.iter().map(|(&name, (whole, unfinished))| {
            // By nearest rank, so that each is the time of a real instance.
            let percentile = |rank: usize| {
                whole.get(whole.len() - (whole.len() * rank).div_ceil(100)).map(|it| it.duration())
            };
            let [median, p99, max] = [50, 99, 100].map(percentile);
            Statistics {
                name: name.clone(),
                count: whole.len(),
                median,
                p99,
                max,
                unfinished: *unfinished,
            }
        }));
        findings.sections.sort_by_key(|it| Reverse(it.max));

        // One that never ends, such as a main loop, is not slow.
        let has_whole = chosen.iter().any(|it| !it.is_partial);
        let mut explained: Vec<&Section> = Vec::new();
        for &section in &chosen {
            let is_told = explained.iter().any(|outer| self.contains(outer, section));
            let can_end = !kinds[&section.name].0.is_empty() || !has_whole;
            if explained.len() < choice.count && !is_told && can_end {
                findings.slowest.push(self.section(section));
                explained.push(section);
            }
        }
    }

    fn contains(&self, outer: &Section, inner: &Section) -> bool {
        let tables = &self.timelines.tables;
        !outer.is_async
            && !inner.is_async
            && !std::ptr::eq(outer, inner)
            && tables[outer.thread].tid == tables[inner.thread].tid
            && outer.time.start <= inner.time.start
            && inner.time.end <= outer.time.end
    }

    /// Its like are all the others of its name, whatever the filters say.
    fn section(&mut self, section: &Section) -> Explanation {
        let is_peer = |it: &&Section| {
            it.name == section.name && !it.is_partial && !std::ptr::eq(*it, section)
        };
        let mut others = Vec::from_iter(self.timelines.input().sections.iter().filter(is_peer));
        others.sort_by_key(|it| it.duration());
        let middle = &others[others.len() / 4..others.len() - others.len() / 4];
        let like = Vec::from_iter(
            middle.iter().copied().step_by(middle.len().div_ceil(MOST_TYPICAL).max(1)),
        );
        let stretches = Vec::from_iter(like.iter().map(|it| stretch(it)));
        let typical = (!like.is_empty()).then(|| self.accountant.sum(&stretches));

        let usual = self.nested_in(&like);
        let nested =
            self.nested_in(&[section]).into_iter().map(|(name, (count, duration))| Nested {
                typical: typical.as_ref().map(|it| it.mean(usual.get(&name).map_or(0, |it| it.1))),
                name,
                count,
                duration,
            });
        let excess = |it: &Nested| it.duration.saturating_sub(it.typical.unwrap_or(0));
        let mut nested = Vec::from_iter(nested.filter(|it| excess(it) >= section.duration() / 20));
        nested.sort_by_key(|it| Reverse(excess(it)));
        nested.truncate(MOST_NESTED);
        Explanation {
            section: Some(section.title.clone()),
            is_async: section.is_async,
            is_unfinished: section.is_partial,
            nested,
            ..self.explain(&stretch(section), typical.as_ref())
        }
    }

    /// By name, how many sections lie within `outers`, and for how long.
    fn nested_in(&self, outers: &[&Section]) -> BTreeMap<Name, (usize, u64)> {
        let (all, mut sums) = (&self.timelines.input().sections, BTreeMap::new());
        for outer in outers {
            let later = &all[all.partition_point(|it| it.time.start < outer.time.start)..];
            let candidates = later.iter().take_while(|it| it.time.start < outer.time.end);
            // A recursive one counts once.
            let mut ends: BTreeMap<&Name, u64> = BTreeMap::new();
            for inner in candidates.filter(|it| self.contains(outer, it)) {
                let end = ends.entry(&inner.name).or_default();
                if *end <= inner.time.start {
                    *end = inner.time.end;
                    let (count, total): &mut (usize, u64) =
                        sums.entry(inner.name.clone()).or_default();
                    (*count, *total) = (*count + 1, total.saturating_add(inner.duration()));
                }
            }
        }
        sums
    }

    fn waits(&mut self, choice: &mut Choice, findings: &mut Findings) {
        let input = self.timelines.input();
        let window = choice.focus.window(input.start_time);
        let mut waits = Vec::new();
        for timeline in self.timelines.threads.values() {
            for slices in
                timeline.waits.chunk_by(|_, next| next.wait.is_some_and(|it| it.was_woken))
            {
                let (first, last) = (&slices[0], &slices[slices.len() - 1]);
                let stretch = Stretch { thread: first.thread, time: first.time..last.span().end };
                let is_whole =
                    first.time > input.start_time && first.wait.is_some_and(|it| it.has_ended);
                let is_in_window =
                    window.start < stretch.time.end && stretch.time.start < window.end;
                if is_in_window && choice.admits(&stretch, self.timelines) {
                    waits.push((stretch, is_whole));
                }
            }
        }
        waits.sort_by_key(|(it, _)| (Reverse(it.duration()), it.time.start, it.thread));
        // An idle thread waits throughout, and would crowd out the waits that cost something.
        for (list, wanted) in
            [(&mut findings.slowest, true), (&mut findings.unfinished_waits, false)]
        {
            let longest =
                waits.iter().filter(|(_, is_whole)| *is_whole == wanted).take(choice.count);
            list.extend(
                longest.map(|(it, _)| Explanation {
                    is_unfinished: !wanted,
                    ..self.explain(it, None)
                }),
            );
        }
    }

    fn explain(&mut self, stretch: &Stretch, typical: Option<&Sums>) -> Explanation {
        let (timelines, input) = (self.timelines, self.timelines.input());
        let sums = self.accountant.sum(std::slice::from_ref(stretch));
        let states = timelines.has_waits().then_some(sums.states);
        let usual = typical.map(|it| States(it.states.0.map(|total| it.mean(total))));
        let excess = |&state: &State| {
            i128::from(sums.states.of(state)) - i128::from(usual.map_or(0, |it| it.of(state)))
        };
        Explanation {
            section: None,
            thread: (&timelines.tables[stretch.thread]).into(),
            start: stretch.time.start.saturating_sub(input.start_time),
            duration: stretch.duration(),
            is_async: false,
            is_unfinished: false,
            has_loss: input.losses.overlaps(&stretch.time),
            states,
            typical: typical.zip(usual).map(|(sums, usual)| Typical {
                instances: sums.stretches,
                duration: usual.0.into_iter().fold(0, u64::saturating_add),
                states: states.and(Some(usual)),
            }),
            cause: states.and(State::ALL.into_iter().max_by_key(excess)),
            parts: self.accountant.parts(stretch, &sums, typical),
            nested: Vec::new(),
        }
    }
}
