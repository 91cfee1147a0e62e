//! Recording an instruction trace: storing its blocks, or decoding them on the spot.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::AddressFilter;
use super::coresight::{self, Coresight, Timing};
use super::sink::Sink;
use super::store::Store;
use crate::base::text::with_commas;
use crate::collect::{Event, EventSet};
use crate::etm::{Block, Decoder, Depth, MachineState, PathLister, TraceUnit};
use crate::events::Pmu;
use crate::formats::perfdata::{AttrFlags, Feature, Features, RawRecord, Record, encode};
use crate::formats::spe;
use crate::process::Processes;
use crate::sys::android::Android;
use crate::sys::system;

/// How to trace.
#[derive(Clone)]
pub struct Trace {
    /// The bytes of each CPU's AUX buffer.
    pub buffer_size: usize,
    /// How often the hardware is stopped, which is the only way to flush its buffer.
    pub flush_interval: Duration,
    /// Whether a branch list is stored in place of the trace.
    pub is_decoded: bool,
    /// The binaries to keep in that.
    pub binaries: Option<Regex>,
    /// SPE has none.
    pub units: Vec<TraceUnit>,
}

/// Makes `event`, which is SPE's, sample into a buffer of `buffer_size`.
pub fn set_up_spe(event: &mut Event, pmu: &Pmu, buffer_size: usize) -> Result<()> {
    ensure!(!event.attr.has(AttrFlags::FREQ), "SPE samples by count, so give -c and not -f");
    let least = pmu.read("caps/min_interval").and_then(|it| it.trim().parse().ok());
    // The driver would round a period silently, and samples would stand for too little.
    let period = &mut event.attr.sample_period;
    *period = if *period == 1 {
        least.unwrap_or(4096)
    } else {
        (*period & !0xff).max(least.unwrap_or(256))
    };
    event.attr.aux_watermark = (buffer_size / 2).try_into()?;
    Ok(())
}

/// Makes `event` trace, and returns the units that will do so.
pub fn set_up(
    event: &mut Event,
    pmu: &Pmu,
    timing: Timing,
    filter: Option<&AddressFilter>,
) -> Result<Vec<TraceUnit>> {
    let hardware = Coresight::read(pmu, &system::online_cpus()?)?;
    if let Some(filter) = filter {
        ensure!(
            filter.comparators <= hardware.comparators,
            "--addr-filter needs {} address comparators, two for each range, and there are {}",
            filter.comparators,
            hardware.comparators
        );
        event.filter = Some(filter.for_kernel());
    }
    if event.attr.config2 == 0 {
        let sink = coresight::find_sink(pmu).or_else(|| {
            // Android looks for its ETR only when asked to.
            Android::detect().ok()??.set("profcollectd.etr.probe", "1").ok()?;
            std::thread::sleep(Duration::from_millis(200));
            coresight::find_sink(pmu)
        });
        event.attr.config2 =
            sink.context("there is no ETR or TRBE to write the trace to memory")?;
    }
    hardware.configure(&mut event.attr, timing)
}

/// Stops and starts the tracing event at intervals.
pub struct Flushes {
    pub next: Instant,
    event: usize,
    interval: Duration,
    last_cpu: u32,
}

impl Flushes {
    pub fn new(event: usize, interval: Duration) -> Flushes {
        Flushes { next: Instant::now() + interval, event, interval, last_cpu: 0 }
    }

    pub fn flush(&mut self, events: &EventSet) -> Result<()> {
        // An ETR empties into the buffer of whichever CPU stops last, so they take turns.
        let cpus = events.fds().iter().filter(|it| it.event == self.event).map(|it| it.cpu);
        let turn = cpus.min_by_key(|&cpu| (cpu <= self.last_cpu, cpu));
        self.last_cpu = turn.unwrap_or(0);
        events.restart(self.event, self.last_cpu)?;
        self.next = Instant::now() + self.interval;
        Ok(())
    }
}

/// Takes the blocks of a trace as they come.
pub struct Tracer {
    decoding: Option<(Decoder, PathLister)>,
    binaries: Option<Regex>,
    kept_bytes: u64,
    /// Bytes lost because the queue was full.
    lost_bytes: u64,
    /// How often the hardware found its buffer full.
    overflows: u64,
}

impl Tracer {
    /// `pmu` is the type of the event.
    pub fn start(trace: &Trace, pmu: u32, sink: &mut Sink) -> Result<Tracer> {
        let decoding = if trace.is_decoded {
            Some((Decoder::new(&trace.units, Depth::Packets)?, PathLister::default()))
        } else {
            let mut record = Vec::new();
            let body = match trace.units.is_empty() {
                // The last word says that each CPU has its own buffer.
                true => [spe::AUXTRACE_TYPE.into(), pmu.into(), 1].map(u64::to_le_bytes).concat(),
                false => TraceUnit::encode_all(&trace.units, pmu),
            };
            encode::aux_trace_info(&mut record, &body);
            sink.record(&record)?;
            None
        };
        let binaries = trace.binaries.clone();
        Ok(Tracer { decoding, binaries, kept_bytes: 0, lost_bytes: 0, overflows: 0 })
    }

    /// Takes an `aux` record and the bytes that it announces, of which there are none if they
    /// were lost. `admits` is asked about a process and a thread.
    pub fn take(
        &mut self,
        raw: &RawRecord,
        bytes: &[u8],
        store: &mut Store,
        admits: &mut dyn FnMut(&Processes, u32, u32) -> bool,
    ) -> Result<()> {
        const TRUNCATED: u64 = 1;
        let Record::Aux { offset, size, flags } = raw.parse()? else { return Ok(()) };
        let cpu = raw.sample_id()?.cpu;
        self.kept_bytes += bytes.len() as u64;
        self.lost_bytes += size - bytes.len() as u64;
        self.overflows += flags & TRUNCATED;
        if let Some((decoder, paths)) = &mut self.decoding {
            let (processes, libraries) = (&store.resolver().processes, &store.resolver().libraries);
            let admits = &mut |pid, tid| admits(processes, pid, tid);
            let block = Block::new(cpu, bytes.to_vec().into(), flags);
            decoder.decode(
                &block,
                &mut MachineState { processes, libraries, admits },
                &mut [paths],
            );
        } else if let Sink::File(writer) = &mut store.sink {
            writer.record(raw.bytes)?;
            if !bytes.is_empty() {
                writer.trace(cpu, offset, bytes)?;
            }
        }
        Ok(())
    }

    /// Adds any branch list to `features`, and logs the totals.
    pub fn finish(self, store: &Store, features: &mut Features) -> Result<()> {
        if let Some((decoder, paths)) = self.decoding {
            decoder.warn_of_losses();
            let is_wanted = |path: &[u8]| {
                self.binaries.as_ref().is_none_or(|it| it.is_match(&String::from_utf8_lossy(path)))
            };
            let list = paths.finish(&store.resolver().libraries, &is_wanted);
            features.set(Feature::ETM_BRANCH_LIST, list.to_feature()?);
        }
        log::info!("Aux data traced: {}", with_commas(self.kept_bytes));
        if self.lost_bytes > 0 {
            log::warn!(
                "Aux data lost in user space: {}. Raise --user-buffer-size.",
                with_commas(self.lost_bytes)
            );
        }
        if self.overflows > 0 {
            log::warn!(
                "The trace has {} gaps where its buffer was full. Raise --aux-buffer-size, lower \
                 --aux-flush-interval, or trace less with --addr-filter or a larger -c.",
                self.overflows
            );
        }
        Ok(())
    }
}
