//! The JITs of all recorded processes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use super::binaries::open_mapped;
use super::jit_symbols::JitSymbols;
use super::runtimes::Runtime;
use crate::formats::perfdata::{Features, JitProcess, Mmap, RecordedSymbol};
use crate::symbols::Libraries;
use crate::symbols::jit::Format;
use crate::sys::procfs;

pub struct Jits {
    processes: BTreeMap<u32, JitSymbols>,
    began: SystemTime,
    /// Whether the samples are timed by the clock that JITs use.
    pub is_monotonic: bool,
    /// Whether the user passed `--jit`.
    pub is_asked_for: bool,
    /// Whether samples have their callers.
    pub has_callers: bool,
    /// If stacks are unwound later, the bounds of each process's anonymous executable memory.
    code_ranges: BTreeMap<u32, Vec<u64>>,
    pub keeps_stacks: bool,
}

impl Jits {
    pub fn new() -> Jits {
        Jits {
            processes: BTreeMap::new(),
            // File times are good to a clock tick.
            began: SystemTime::now() - Duration::from_millis(50),
            is_monotonic: false,
            is_asked_for: false,
            has_callers: false,
            code_ranges: BTreeMap::new(),
            keeps_stacks: false,
        }
    }

    fn process(&mut self, pid: u32) -> &mut JitSymbols {
        let new = || JitSymbols::new(pid, self.began, self.is_monotonic);
        self.processes.entry(pid).or_insert_with(new)
    }

    /// Looks at a file that is mapped as code: it may be a runtime, or a JIT's log. Returns whether
    /// it is a log, which the samples that follow may need.
    pub fn notice_file(&mut self, mmap: &Mmap) -> bool {
        if let Some(runtime) = Runtime::of_library(mmap.path) {
            self.process(mmap.pid).runtime = Some(runtime);
        }
        let Some(format) = Format::of_mapped(mmap.path) else { return false };
        match open_mapped(mmap) {
            Some(file) => self.process(mmap.pid).add_log(format, file, mmap.path),
            None => log::warn!("cannot open {}, which names JIT code", mmap.path.as_bstr()),
        }
        true
    }

    /// A container's first process changes its root and its user before it runs the program.
    pub fn notice_exec(&mut self, pid: u32) {
        if let Some(jit) = self.processes.get_mut(&pid).filter(|_| procfs::is_alive(pid)) {
            jit.locate_maps(self.began);
        }
    }

    pub fn notice_anonymous(&mut self, mmap: &Mmap) {
        if self.keeps_stacks {
            self.process(mmap.pid);
            let bounds = [mmap.start, mmap.start.saturating_add(mmap.len)];
            let known = self.code_ranges.entry(mmap.pid).or_default();
            if !known.as_chunks().0.iter().rev().take(64).any(|&it| it == bounds) {
                known.extend(bounds);
            }
        }
    }

    /// Notes a sampled address that is in no file.
    pub fn note(&mut self, pid: u32, address: u64, time: u64, is_leaf: bool) {
        self.process(pid).note(address, time, is_leaf);
    }

    /// Gives `libraries` the functions that were logged since the last call, for the unwinder.
    pub fn read_logs(&mut self, libraries: &mut Libraries) {
        for (&pid, jit) in &mut self.processes {
            let functions = jit.read_logs();
            if !functions.is_empty() {
                libraries.add_jit_functions(pid, functions);
            }
        }
    }

    /// Gives `libraries` all that a pass over the finished recording needs.
    pub fn prepare_second_pass(&mut self, libraries: &mut Libraries) {
        for (&pid, jit) in &mut self.processes {
            jit.forget_counts();
            libraries.add_jit_functions(pid, jit.read_logs());
            libraries.set_jit_ranges(pid, &self.code_ranges.remove(&pid).unwrap_or_default());
        }
        self.keeps_stacks = false;
    }

    /// Has the runtimes that write a map only on request do so, if the user asked for that.
    pub fn ask_for_maps(&self) {
        for (&pid, jit) in self.processes.iter().filter(|it| self.is_asked_for && it.1.is_running())
        {
            let Some(runtime @ Runtime { attach: Some(attach), .. }) = jit.runtime else {
                continue;
            };
            let name = runtime.kind.name();
            match (attach.write_map)(pid) {
                // One that was exiting has written its map by itself.
                Err(_) if !jit.is_running() => {}
                Err(error) => {
                    log::warn!("cannot ask {name} in process {pid} to name its code: {error:#}")
                }
                // Its stacks may look whole all the same.
                Ok(())
                    if self.has_callers
                        && matches!((attach.keeps_frame_pointers)(pid), Ok(false)) =>
                {
                    log::warn!(
                        "Callers are missing, as {name} in process {pid} keeps no frame pointers. \
                         Start it with {}.",
                        runtime.setting()
                    )
                }
                Ok(()) => {}
            }
        }
    }

    pub fn forget_ended(&mut self) {
        self.processes.retain(|_, jit| jit.is_running());
    }

    /// By process, the symbols that are new, or if `is_last` all of them.
    pub fn symbols(&mut self, is_last: bool) -> Vec<(u32, Vec<RecordedSymbol>)> {
        let symbols = |(&pid, jit): (&u32, &mut JitSymbols)| {
            let new = jit.update(is_last);
            if is_last && self.keeps_stacks {
                jit.use_all();
            }
            Some((pid, if is_last { jit.all() } else { new })).filter(|it| !it.1.is_empty())
        };
        self.processes.iter_mut().filter_map(symbols).collect()
    }

    /// Sets the `jit` section.
    pub fn describe(&self, features: &mut Features) {
        let describe = |(pid, jit): (&u32, &JitSymbols)| {
            let code_ranges = self.code_ranges.get(pid).cloned().unwrap_or_default();
            let process = JitProcess { code_ranges, ..jit.describe() };
            (process != JitProcess { pid: *pid, ..JitProcess::default() }).then_some(process)
        };
        features.set_jit_processes(self.processes.iter().filter_map(describe).collect());
    }

    /// Says what to do if many of the `samples` are in a runtime's code that has no names.
    pub fn advise(&self, samples: u64) {
        const WORTH_TELLING_PERCENT: u64 = 5;
        let mut by_runtime = BTreeMap::<_, (&Runtime, u64)>::new();
        for jit in self.processes.values() {
            if let Some(runtime) = jit.runtime {
                by_runtime.entry(runtime.kind.name()).or_insert((runtime, 0)).1 +=
                    jit.unnamed_samples();
            }
        }
        for (runtime, unnamed) in by_runtime.into_values() {
            let percent = 100 * unnamed / samples.max(1);
            if percent >= WORTH_TELLING_PERCENT {
                let fix = match self.is_asked_for {
                    true => format!("Start it with {}", runtime.setting()),
                    false if runtime.attach.is_some() => "Record with --jit".into(),
                    false => format!("Run it under `record --jit`, or with {}", runtime.setting()),
                };
                log::warn!(
                    "{percent}% of the samples are in code that {} compiled and did not name. {fix}.",
                    runtime.kind.name()
                );
            }
        }
    }
}
