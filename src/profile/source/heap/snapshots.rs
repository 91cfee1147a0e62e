//! A heap recording's snapshots, and those that a view is about.

use std::ops::RangeInclusive;

use anyhow::{Result, bail, ensure};

use super::ledger::Ledger;
use super::options::Options;

/// Growth over fewer says too little.
const FEWEST_FOR_SUSPECTS: usize = 3;

#[derive(Clone)]
pub struct Snapshots {
    /// Each one's time and name, in order. The first is the start, and the last the end.
    pub all: Vec<(u64, String)>,
    /// The one at which blocks are counted.
    pub shown: usize,
    /// Those that the blocks must have been allocated between.
    pub between: Option<[usize; 2]>,
}

impl Snapshots {
    pub(super) fn choose(ledger: &Ledger, options: &Options) -> Result<Snapshots> {
        let end = ledger.stop.unwrap_or(ledger.latest).max(ledger.start);
        let mut all = vec![(ledger.start, "start".to_owned())];
        let is_within = |(time, _): &&(u64, String)| (ledger.start..=end).contains(time);
        all.extend(ledger.marks.iter().filter(is_within).cloned());
        all.sort_by_key(|&(time, _)| time);
        all.push((end, "end".to_owned()));

        let last = all.len() - 1;
        let mut snapshots = Snapshots { all, shown: last, between: None };
        if let Some([first, second]) = &options.between {
            let (from, to) = (snapshots.find(first)?, snapshots.find(second)?);
            ensure!(from < to, "the snapshot '{first}' does not come before '{second}'");
            snapshots.between = Some([from, to]);
        }
        if let Some(name) = &options.snapshot {
            snapshots.shown = snapshots.find(name)?;
            let is_in_order = snapshots.between.is_none_or(|[_, to]| to <= snapshots.shown);
            ensure!(is_in_order, "the snapshot '{name}' comes before the end of --between");
        } else if options.only_suspects {
            // On its way out, a program may free what it had piled up, or merely stand still.
            let by_default = if last > FEWEST_FOR_SUSPECTS { last - 1 } else { last };
            snapshots.shown = snapshots.between.map_or(by_default, |[_, to]| to);
        }
        let count = snapshots.compared().count();
        ensure!(
            !options.only_suspects || count >= FEWEST_FOR_SUSPECTS,
            "suspects need {FEWEST_FOR_SUSPECTS} snapshots to compare, and there are {count}; \
             record with --dump-interval"
        );
        Ok(snapshots)
    }

    fn find(&self, wanted: &str) -> Result<usize> {
        let last = self.all.len() - 1;
        let named: Vec<usize> = (0..=last).filter(|&index| self.all[index].1 == wanted).collect();
        match (wanted.parse(), &named[..]) {
            (Ok(number), _) if number <= last => Ok(number),
            (_, &[number]) if !wanted.is_empty() => Ok(number),
            (_, [first, second, ..]) if !wanted.is_empty() => {
                bail!("snapshots {first} and {second} are both called '{wanted}'; give a number")
            }
            _ => bail!(
                "there is no snapshot '{wanted}'; they go from 0 to {last}, and \
                 `heap report --snapshots` lists their names"
            ),
        }
    }

    pub fn shown_time(&self) -> u64 {
        self.all[self.shown].0
    }

    /// The times of the start and of the one that is shown.
    pub fn span(&self) -> (u64, u64) {
        (self.all[0].0, self.shown_time())
    }

    /// Whether a block that was allocated at `time` is among those chosen.
    pub(super) fn cover(&self, time: u64) -> bool {
        let is_between = |[from, to]: [usize; 2]| time > self.all[from].0 && time <= self.all[to].0;
        time <= self.shown_time() && self.between.is_none_or(is_between)
    }

    /// Those that a suspect must grow over. Every stack grows from the start, so that is left out.
    pub fn compared(&self) -> RangeInclusive<usize> {
        self.between.map_or(1..=self.shown, |[from, to]| from..=to)
    }

    /// The number of the first that was taken at `time` or later. It may be one past the last.
    pub fn first_from(&self, time: u64) -> usize {
        self.all.partition_point(|&(taken, _)| taken < time)
    }

    pub fn seconds(&self, number: usize) -> f64 {
        (self.all[number].0 - self.all[0].0) as f64 / 1e9
    }

    /// `3 (name) at 1.500 s`
    pub fn describe(&self, number: usize) -> String {
        let name = &self.all[number].1;
        let name = if name.is_empty() { String::new() } else { format!(" ({name})") };
        format!("{number}{name} at {:.3} s", self.seconds(number))
    }
}
