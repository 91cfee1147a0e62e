//! A heap's snapshots, as the dumps of a continuous `heapprofd` profile.

use std::collections::BTreeMap;
use std::io;

use super::callstacks;
use super::proto::{HeapDump, HeapProfile, HeapSample, Packet};
use super::writer::Writer;
use crate::profile::heap::Heap;
use crate::profile::{Block, Sample, StackId, Tables};

/// The clock that a dump's time is taken to be of.
const MONOTONIC_COARSE: u32 = 4;

/// Bytes allocated and freed, and then blocks likewise.
type Figures = [u64; 4];

fn add(sums: &mut Figures, more: Figures) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
}

pub fn write(
    heap: &Heap,
    blocks: &[(Sample, Block)],
    tables: &Tables,
    writer: &mut Writer,
) -> io::Result<()> {
    let snapshots = &heap.snapshots;
    // By snapshot, pid and stack, what happened since the snapshot before.
    let mut changes: BTreeMap<(usize, u32), BTreeMap<StackId, Figures>> = BTreeMap::new();
    for (sample, &Block { bytes, count, freed, .. }) in
        blocks.iter().map(|(sample, block)| (sample, block))
    {
        for (time, change) in [(sample.time, [bytes, 0, count, 0]), (freed, [0, bytes, 0, count])] {
            let dump = (snapshots.first_from(time), tables[sample.thread].pid.raw());
            if dump.0 <= snapshots.shown {
                add(changes.entry(dump).or_default().entry(sample.stack).or_default(), change);
            }
        }
    }
    let interned = callstacks::intern(blocks.iter().map(|it| it.0.stack), tables);
    writer.begin_sequence(Packet { interned: Some(interned), ..Packet::default() })?;
    let mut totals: BTreeMap<(u32, StackId), Figures> = BTreeMap::new();
    for (index, ((snapshot, pid), stacks)) in (0..).zip(changes) {
        let sample = |(stack, change)| {
            let total = totals.entry((pid, stack)).or_default();
            add(total, change);
            let [allocated, freed, allocations, frees] = total.map(Some);
            HeapSample {
                callstack: Some(callstacks::id(stack)),
                allocated,
                freed,
                allocations,
                frees,
            }
        };
        let time = snapshots.all[snapshot].0;
        writer.relate(MONOTONIC_COARSE, time)?;
        let dump = HeapDump {
            pid: Some(pid.into()),
            samples: stacks.into_iter().map(sample).collect(),
            timestamp: Some(time),
            heap_name: Some("libc.malloc".into()),
            sampling_interval: Some(heap.sampling_interval),
        };
        let heap_profile = Some(HeapProfile { dumps: vec![dump], index: Some(index) });
        writer.write_at(time, Packet { heap_profile, ..Packet::default() })?;
    }
    Ok(())
}
