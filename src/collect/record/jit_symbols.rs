//! Names for the addresses in no file, from the `perf-PID.map` of their process.
//!
//! A map does not say when a line was written, and a JIT reuses memory. So the map is read at every
//! checkpoint, and an address keeps the names that it had when it was sampled.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::RecordedSymbol;
use crate::symbols::binary::{SymbolTable, SymbolTableBuilder};
use crate::symbols::{PerfMapSearch, boot_time, perf_map_name, read_perf_map};
use crate::sys::{procfs, system};

/// A larger map is read only at the end.
const LARGEST_MAP_TO_REREAD: u64 = 1 << 20;

/// File times and start times are both good to a clock tick.
const TIME_SLACK: Duration = Duration::from_millis(50);

/// One process's sampled JIT code.
pub struct JitSymbols {
    search: PerfMapSearch,
    /// Sampled since the map was last read, or not in it yet.
    pending: BTreeSet<u64>,
    names: BTreeMap<u64, Vec<Vec<u8>>>,
    /// In the order in which they were found.
    symbols: Vec<RecordedSymbol>,
    known: BTreeSet<(u64, u32, Vec<u8>)>,
}

impl JitSymbols {
    /// A process that has exited already is taken to have started after `recording_began`.
    pub fn new(pid: u32, recording_began: SystemTime) -> JitSymbols {
        let read = |file| std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let (stat, status) = (read("stat"), read("status"));
        let started = || {
            let stat = text::lossy(&stat);
            let ticks: u64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
            boot_time()?.checked_add(Duration::from_millis(ticks * 10))
        };
        // A process in a container has a /tmp and a pid of its own.
        let inner_pid = text::lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("NSpid:")?.rsplit('\t').next()?.parse().ok());
        let (name, inner_name) = (perf_map_name(pid), perf_map_name(inner_pid.unwrap_or(pid)));
        let mut paths = Vec::new();
        for folder in ["/tmp", "/data/local/tmp"] {
            paths.extend([
                format!("/proc/{}/root{folder}/{inner_name}", procfs::live_thread(pid)).into(),
                cat![folder, "/", name],
            ]);
        }
        paths.extend(procfs::process_name(pid).map(|process| {
            cat!["/data/data/", process.split_str(":").next().unwrap_or_default(), "/", name]
        }));
        let search = PerfMapSearch {
            paths: paths.iter().map(text::to_path).collect(),
            owners: procfs::uid(pid).into_iter().chain([system::uid()]).collect(),
            started: started().unwrap_or(recording_began).checked_sub(TIME_SLACK),
            exited: None,
        };
        let (pending, names, symbols, known) = Default::default();
        JitSymbols { search, pending, names, symbols, known }
    }

    pub fn note(&mut self, address: u64) {
        self.pending.insert(address);
    }

    fn read_map(&self, is_last: bool) -> anyhow::Result<SymbolTable> {
        match self.search.find()? {
            Some((path, size)) if is_last || size <= LARGEST_MAP_TO_REREAD => {
                read_perf_map(path, !is_last)
            }
            _ => Ok(SymbolTable::default()),
        }
    }

    /// Names the pending addresses, and returns the symbols that are new.
    pub fn update(&mut self, is_last: bool) -> &[RecordedSymbol] {
        if self.pending.is_empty() {
            return &[];
        }
        let table = self.read_map(is_last).unwrap_or_else(|error| {
            log::log!(if is_last { log::Level::Warn } else { log::Level::Debug }, "{error:#}");
            SymbolTable::default()
        });
        let old_count = self.symbols.len();
        self.pending.retain(|&address| {
            let Some(symbol) = table.find(address) else { return true };
            let (start, name) = (symbol.start, symbol.name.to_vec());
            let len = symbol.len.try_into().unwrap_or(u32::MAX);
            let names = self.names.entry(address).or_default();
            if !names.contains(&name) {
                names.push(name.clone());
            }
            if self.known.insert((start, len, name.clone())) {
                self.symbols.push(RecordedSymbol { start, len, name });
            }
            false
        });
        &self.symbols[old_count..]
    }

    /// Symbols that do not overlap. The file has no room for a time, so an address that was sampled
    /// in two functions is called `first or second`.
    pub fn all(&self) -> Vec<RecordedSymbol> {
        let builder = || {
            let mut builder = SymbolTableBuilder::default();
            self.symbols.iter().for_each(|it| builder.push(it.start, it.len.into(), &it.name));
            builder
        };
        let (latest, mut exact) = (builder().build_latest_wins(), builder());
        for (&address, names) in &self.names {
            let name = names.join(&b" or "[..]);
            if latest.find(address).is_none_or(|symbol| symbol.name != name) {
                exact.push(address, 1, &name);
            }
        }
        let table = exact.build_latest_wins();
        let symbols = table.from(0);
        symbols
            .map(|it| RecordedSymbol { start: it.start, len: it.len as u32, name: it.name.into() })
            .collect()
    }
}
