//! The counters of `/proc` and `/sys` at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice, ByteVec};

use crate::base::cpu_list;
use crate::sys::procfs::numbered_entries;

/// The ticks in a second, in `/proc` and in `time_in_state`, on every architecture that we run on.
pub const TICKS_PER_SECOND: f64 = 100.0;

/// The seconds since boot.
#[derive(Clone, Copy)]
pub struct Clocks {
    pub awake: f64,
    pub with_suspends: f64,
}

#[derive(Clone, Copy)]
pub enum CoreTimes {
    /// In ticks. User time includes the guests' already.
    Counted { user: u64, system: u64, idle: u64, stolen: u64 },
    /// The ticks spent at any frequency, and the microseconds in any idle state.
    Estimated { clocked: u64, idle: u64 },
}

pub struct Core {
    pub times: CoreTimes,
    /// The current and the highest frequency, in kHz.
    pub frequencies: Option<(u64, u64)>,
}

/// A process, and one of its threads unless the whole process is meant.
pub type TaskId = (u32, Option<u32>);

/// Times are in ticks.
pub struct Task {
    pub name: BString,
    /// Tells it from an earlier owner of its id.
    pub start: u64,
    pub is_zombie: bool,
    pub user: u64,
    pub system: u64,
    pub reaped_children: u64,
}

pub struct Reading {
    pub clocks: Clocks,
    /// Those that are online.
    pub cores: BTreeMap<u32, Core>,
    pub tasks: BTreeMap<TaskId, Task>,
}

/// The folder that holds `proc` and `sys`.
pub struct Source(pub PathBuf);

fn read(path: &Path) -> Option<String> {
    Some(fs::read(path).ok()?.into_string_lossy())
}

fn number(path: &Path) -> Option<u64> {
    read(path)?.trim().parse().ok()
}

/// Each term may have wrapped, and differences of sums come out right all the same.
fn sum(terms: impl IntoIterator<Item = u64>) -> u64 {
    terms.into_iter().fold(0, u64::wrapping_add)
}

impl Source {
    /// Reads the cores, and the processes `pids`, or else all.
    pub fn read(
        &self,
        clocks: Clocks,
        pids: Option<&BTreeSet<u32>>,
        with_threads: bool,
    ) -> Reading {
        let counted = read(&self.0.join("proc/stat")).unwrap_or_default();
        let mut times: Vec<_> = counted.lines().filter_map(parse_core).collect();
        if times.is_empty() {
            let online = read(&self.0.join("sys/devices/system/cpu/online"));
            let online = online.and_then(|list| cpu_list::parse(&list).ok()).unwrap_or_default();
            times.extend(online.into_iter().filter_map(|cpu| Some((cpu, self.estimate(cpu)?))));
        }
        let mut reading = Reading { clocks, cores: BTreeMap::new(), tasks: BTreeMap::new() };
        for (cpu, times) in times {
            let khz = |name| number(&self.cpu(cpu).join("cpufreq").join(name)).filter(|&it| it > 0);
            let frequencies = khz("scaling_cur_freq").zip(khz("cpuinfo_max_freq"));
            reading.cores.insert(cpu, Core { times, frequencies });
        }
        let proc = self.0.join("proc");
        for pid in pids.map_or_else(|| numbered_entries(&proc), |it| it.iter().copied().collect()) {
            let folder = proc.join(pid.to_string());
            let tids =
                if with_threads { numbered_entries(&folder.join("task")) } else { Vec::new() };
            for tid in std::iter::once(None).chain(tids.into_iter().map(Some)) {
                let file = tid.map_or("stat".into(), |tid| format!("task/{tid}/stat"));
                let task = fs::read(folder.join(file)).ok().and_then(|line| parse_task(&line));
                reading.tasks.extend(task.map(|task| ((pid, tid), task)));
            }
        }
        reading
    }

    /// The whole name of a process whose `name` the kernel has cut: an app keeps only the end.
    pub fn whole_name(&self, pid: u32, name: &[u8]) -> Option<BString> {
        let command_line = fs::read(self.0.join(format!("proc/{pid}/cmdline"))).ok()?;
        let whole = command_line.split_str("\0").next()?.rsplit_str("/").next()?;
        (whole.starts_with(name) || whole.ends_with(name)).then(|| whole.into())
    }

    fn cpu(&self, cpu: u32) -> PathBuf {
        self.0.join(format!("sys/devices/system/cpu/cpu{cpu}"))
    }

    fn estimate(&self, cpu: u32) -> Option<CoreTimes> {
        let folder = self.cpu(cpu);
        let states = read(&folder.join("cpufreq/stats/time_in_state"))?;
        let clocked = sum(states.lines().filter_map(|line| line.split(' ').nth(1)?.parse().ok()));
        let idle_time = |state| number(&folder.join(format!("cpuidle/state{state}/time")));
        let idle = idle_time(0)?.wrapping_add(sum((1..).map_while(idle_time)));
        Some(CoreTimes::Estimated { clocked, idle })
    }
}

/// Reads a `cpuN` line. The sum over all cores is of no use, as it may fall when one goes offline.
fn parse_core(line: &str) -> Option<(u32, CoreTimes)> {
    let mut words = line.split_whitespace();
    let cpu = words.next()?.strip_prefix("cpu")?.parse().ok()?;
    let [user, nice, system, idle, iowait, irq, softirq, stolen] =
        std::array::from_fn(|_| words.next().and_then(|word| word.parse().ok()).unwrap_or(0));
    // Time moves from iowait to idle after the fact, so only their sum never falls.
    let (user, system, idle) =
        (sum([user, nice]), sum([system, irq, softirq]), sum([idle, iowait]));
    Some((cpu, CoreTimes::Counted { user, system, idle, stolen }))
}

/// Reads a `stat` file, in which the name may hold anything.
fn parse_task(line: &[u8]) -> Option<Task> {
    let (name, rest) = line.split_once_str("(")?.1.rsplit_once_str(")")?;
    let words: Vec<&str> = rest.to_str().ok()?.split_whitespace().collect();
    // Fields go by their numbers in proc(5). Some are signed, and show a wrap as a negative number.
    let field = |number: usize| {
        let word = words.get(number - 3)?;
        word.parse().ok().or_else(|| word.parse::<i64>().ok().map(i64::cast_unsigned))
    };
    Some(Task {
        name: name.into(),
        start: field(22)?,
        // A main thread that has ended looks the same while its other threads run on.
        is_zombie: words[0] == "Z" && field(20)? <= 1,
        user: field(14)?,
        system: field(15)?,
        reaped_children: sum([field(16)?, field(17)?]),
    })
}
