//! Perfetto's trace, laid out so that its standard tables answer queries.
//!
//! | what | packets | table |
//! |---|---|---|
//! | samples | as `traced_perf` writes them | `perf_sample` |
//! | thread states and wake-ups | ftrace's scheduler events | `thread_state`, `sched` |
//! | sections | track events | `slice` |
//! | heap snapshots | as `heapprofd` writes them | `heap_profile_allocation` |

mod callstacks;
mod heap;
mod proto;
mod scheduling;
mod slices;
mod writer;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};

use super::format::{Encoding, Exporter};
use crate::profile::heap::Metric;
use crate::profile::{EventId, OffCpuMode, Profile, Sample, Tables, ThreadId};
use proto::{Defaults, Packet, PerfDefaults, PerfSample, Process, ProcessTree, Timebase};
use writer::Writer;

#[derive(clap::Args)]
pub struct Perfetto {
    /// perfetto: leave out thread states, to append the file to a system trace that has them
    #[arg(long)]
    no_thread_states: bool,
}

impl Exporter for Perfetto {
    const NAME: &str = "perfetto";
    const ABOUT: &str = "For ui.perfetto.dev and trace_processor";
    const ENDINGS: &[&str] = &[".pftrace", ".perfetto-trace"];
    const ENCODING: Encoding = Encoding::Binary;

    fn write(self, mut profile: Profile, out: &mut dyn Write) -> Result<()> {
        ensure!(
            profile.others.is_empty(),
            "a trace is of one recording; `simpleperf merge` joins several"
        );
        let (options, metadata) = (&mut profile.options, &profile.first.metadata);
        ensure!(options.heap.metric.is_none(), "a trace has every metric, so leave out --metric");
        if metadata.is_heap() {
            options.heap.metric = Some(Metric::TotalSize);
        }
        // Perfetto counts samples, so a wait must not be one of the clock's.
        if metadata.has_off_cpu_time() {
            let mode = options.off_cpu.get_or_insert(OffCpuMode::Apart);
            ensure!(
                *mode != OffCpuMode::Mixed,
                "a trace keeps waits apart from running, so it cannot mix them"
            );
        }
        (options.keep_sections, options.thread_states, options.keep_runs) = (true, true, true);

        let mut reader = profile.reader()?;
        let (mut samples, mut waits, mut blocks) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        while let Some(sample) = reader.next_sample()? {
            let (block, wait) = (reader.details().block, reader.details().wait);
            blocks.extend(block.map(|block| (sample, block)));
            waits.extend(wait.map(|wait| (sample, wait)));
            if block.is_none() && wait.is_none_or(|wait| !wait.was_woken) {
                samples.entry(sample.event).or_default().push(sample);
            }
        }
        let (tables, heap) = (reader.tables(), reader.heaps()[0].as_deref());
        let mut writer = Writer::new(&tables.inputs[0].metadata, out)?;
        let sampled = samples.values().flatten().chain(blocks.iter().map(|it| &it.0));
        let wakers = waits.iter().filter_map(|(_, wait)| wait.waker);
        let sightings = (sampled.map(|it| (it.time, it.thread)))
            .chain(wakers.filter_map(|it| Some((it.time, it.thread?))))
            .chain(tables.inputs[0].sections.iter().map(|it| (it.time.end, it.thread)));
        writer.write(process_tree(sightings.collect(), tables))?;
        if !self.no_thread_states {
            scheduling::write(&waits, tables, &mut writer)?;
        }
        slices::write(tables, &mut writer)?;
        for (event, samples) in samples {
            write_samples(event, samples, tables, &mut writer)?;
        }
        heap.iter().try_for_each(|heap| heap::write(heap, &blocks, tables, &mut writer))?;
        Ok(())
    }
}

/// Each thread under the name that it had when it was last seen.
fn process_tree(mut sightings: Vec<(u64, ThreadId)>, tables: &Tables) -> Packet {
    sightings.sort_unstable();
    sightings.dedup_by_key(|it| it.1);
    let (mut processes, mut names) = (BTreeMap::new(), BTreeMap::new());
    for thread in sightings.into_iter().map(|(_, thread)| &tables[thread]) {
        let (pid, tid) = (Some(thread.pid.id), Some(thread.tid.id));
        if thread.tid.id > 0 {
            processes.insert(pid, Process { pid, cmdline: vec![thread.process_name.to_string()] });
            names.insert(tid, proto::Thread { tid, pid, name: Some(thread.name.to_string()) });
        }
    }
    let tree = ProcessTree {
        processes: processes.into_values().collect(),
        threads: names.into_values().collect(),
    };
    Packet { process_tree: Some(tree), ..Packet::default() }
}

fn write_samples(
    event: EventId,
    mut samples: Vec<Sample>,
    tables: &Tables,
    writer: &mut Writer,
) -> io::Result<()> {
    const KERNEL: i32 = 1;
    const USER: i32 = 2;
    samples.sort_by_key(|it| it.time);
    let timebase = Some(Timebase { name: Some(tables[event].name.to_string()) });
    writer.begin_sequence(Packet {
        defaults: Some(Defaults { perf_sample: Some(PerfDefaults { timebase }) }),
        interned: Some(callstacks::intern(samples.iter().map(|it| it.stack), tables)),
        ..Packet::default()
    })?;
    let mut counts: BTreeMap<u32, u64> = BTreeMap::new();
    for sample in samples {
        let (thread, cpu) = (&tables[sample.thread], sample.cpu.unwrap_or(0));
        let count = counts.entry(cpu).or_default();
        *count = count.saturating_add(sample.weight);
        let in_kernel =
            tables.stacks.pop(sample.stack).is_some_and(|(_, leaf)| tables[leaf].in_kernel);
        let perf_sample = PerfSample {
            cpu: Some(cpu),
            pid: Some(thread.pid.raw()),
            tid: Some(thread.tid.raw()),
            callstack: Some(callstacks::id(sample.stack)),
            cpu_mode: Some(if in_kernel { KERNEL } else { USER }),
            timebase_count: Some(*count),
        };
        writer.write_at(
            sample.time,
            Packet { perf_sample: Some(perf_sample), ..Packet::default() },
        )?;
    }
    Ok(())
}
