//! The figures that end `debug-unwind --unwind-sample`.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};

use crate::unwind::{Chain, Ending, Joiner, Mode};

/// How many cut chains wait for later samples to complete them.
const MAX_WAITING: usize = 1000;

pub struct Totals {
    count: u64,
    total_time: u64,
    max_time: u64,
    /// The text of `/proc/self/status` at the start, where there is one.
    status_before: String,
    endings: Option<Endings>,
}

/// How the chains end, once joined.
struct Endings {
    joiner: Joiner,
    waiting: VecDeque<Chain>,
    counts: BTreeMap<&'static str, u64>,
}

fn process_status() -> String {
    std::fs::read_to_string("/proc/self/status").unwrap_or_default()
}

impl Totals {
    pub fn new(mode: Mode) -> Totals {
        let endings = (mode == Mode::BestEffort).then(|| Endings {
            joiner: Joiner::new(1),
            waiting: VecDeque::new(),
            counts: BTreeMap::new(),
        });
        Totals { count: 0, total_time: 0, max_time: 0, status_before: process_status(), endings }
    }

    /// Counts a sample. With [`Mode::BestEffort`], its chain gains what earlier ones showed.
    pub fn add(&mut self, tid: u32, chain: &mut Chain, ending: Ending, nanoseconds: u64) {
        self.count += 1;
        self.total_time += nanoseconds;
        self.max_time = self.max_time.max(nanoseconds);
        if let Some(endings) = &mut self.endings {
            endings.add(tid, chain, ending);
        }
    }

    pub fn print(self, out: &mut dyn Write) -> io::Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let average = self.total_time as f64 / self.count as f64;
        writeln!(out, "unwinding_sample_count: {}", self.count)?;
        writeln!(out, "average_unwinding_time: {:.3} us", average / 1e3)?;
        writeln!(out, "max_unwinding_time: {:.3} us", self.max_time as f64 / 1e3)?;
        let status_after = process_status();
        for label in ["VmPeak", "VmSize", "VmHwM", "VmRSS"] {
            if let [Some(before), Some(after)] =
                [&self.status_before, &status_after].map(|status| {
                    let mut fields = status.lines().filter_map(|line| line.split_once(':'));
                    fields.find(|(key, _)| key.eq_ignore_ascii_case(label)).map(|it| it.1.trim())
                })
            {
                writeln!(out, "memory_change_{label}: {before} -> {after}")?;
            }
        }
        if let Some(mut endings) = self.endings {
            endings.settle_all_but(0);
            for (name, count) in endings.counts {
                let share = 100.0 * count as f64 / self.count as f64;
                writeln!(out, "ending_{name}: {count} ({share:.2}%)")?;
            }
        }
        Ok(())
    }
}

impl Endings {
    fn add(&mut self, tid: u32, chain: &mut Chain, ending: Ending) {
        if ending.is_whole() || ending.is_cut() {
            self.joiner.join(tid, chain, ending);
        }
        let name = match ending {
            Ending::FirstFrame => "first_frame",
            Ending::OutOfStack(_) => {
                self.waiting.push_back(chain.clone());
                self.joiner.retry(chain);
                return self.settle_all_but(MAX_WAITING);
            }
            Ending::SharedStack => "other_stack",
            Ending::NoUnwindInfo => "no_unwind_info",
            Ending::NoMapping(_) => "no_mapping",
            Ending::UnreadableBinary => "unreadable_binary",
            Ending::RepeatedFrame => "repeated_frame",
            Ending::TooDeep => "too_deep",
            Ending::NoStack | Ending::NoRegisters => "no_stack",
        };
        *self.counts.entry(name).or_default() += 1;
    }

    fn settle_all_but(&mut self, count: usize) {
        for mut chain in self.waiting.drain(..self.waiting.len().saturating_sub(count)) {
            let cut = if chain.ends_on_other_stack { "other_stack" } else { "out_of_stack" };
            let name = if self.joiner.retry(&mut chain) { "joined" } else { cut };
            *self.counts.entry(name).or_default() += 1;
        }
    }
}
