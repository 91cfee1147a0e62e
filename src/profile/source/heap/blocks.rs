//! From a heap recording's sampled blocks to samples of the chosen metrics.

use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context as _, Result};

use super::allocator_frames::AllocatorFrames;
use super::recording::Heap;
use super::suspects::Suspects;
use crate::formats::perfdata::Recording;
use crate::formats::perfdata::heap::Allocation;
use crate::profile::metadata::Unit;
use crate::profile::options::Depth;
use crate::profile::sample::{Block, RawSample, Site};
use crate::profile::source::context::{Context, Source, Step};
use crate::profile::source::recording::RecordingSource;
use crate::profile::stacks::StackId;

pub struct HeapSource {
    blocks: Blocks,
    suspects: Option<Suspects>,
    /// The block at hand, and the events that it has yet to be a sample of.
    current: Option<(RawSample, Block, Range<usize>)>,
    /// Rewriting changes the context's, so each of the block's samples gets a fresh copy.
    sites: Vec<Site>,
}

impl HeapSource {
    pub fn new(recording: &Recording, heap: Rc<Heap>, context: &mut Context) -> Result<HeapSource> {
        // The innermost frames may be the allocator's, so even a view of leaves needs the callers.
        context.depth = Depth::Stack;
        let mut suspects = heap.only_suspects.then(Suspects::default);
        if let Some(suspects) = &mut suspects {
            let mut blocks = Blocks::new(recording, heap.clone(), context)?;
            while let Some((sample, block)) = blocks.next(context)? {
                suspects.add(&sample, &block, &heap.snapshots, &context.resolver.tables);
            }
            context.restart();
        }
        let blocks = Blocks::new(recording, heap, context)?;
        Ok(HeapSource { blocks, suspects, current: None, sites: Vec::new() })
    }
}

impl Source for HeapSource {
    fn next(&mut self, context: &mut Context) -> Result<Option<Step>> {
        loop {
            let heap @ Heap { metrics, .. } = &*self.blocks.heap;
            if let Some((sample, block, events)) = &mut self.current
                && let Some(event) = events.find(|&it| heap.counts(metrics[it], sample.time, block))
            {
                let is_size = metrics[event].unit() == Unit::HeapBytes;
                let weight = if is_size { block.bytes } else { block.count };
                context.details.block = Some(*block);
                context.details.sites.clone_from(&self.sites);
                return Ok(Some(Step::Sample(RawSample { event, weight, ..*sample })));
            }
            let Some((sample, block)) = self.blocks.next(context)? else { return Ok(None) };
            let (heap, tables) = (&self.blocks.heap, &context.resolver.tables);
            let is_chosen = heap.snapshots.cover(sample.time)
                && self
                    .suspects
                    .as_mut()
                    .is_none_or(|it| it.include(&sample, &heap.snapshots, tables));
            self.current = is_chosen.then_some((sample, block, 0..heap.metrics.len()));
            self.sites.clone_from(&context.details.sites);
        }
    }
}

/// The blocks that pass the filters, without the allocator's frames.
struct Blocks {
    heap: Rc<Heap>,
    samples: RecordingSource,
    /// How many samples have been read. The ledger numbers them so.
    count: usize,
    allocator_frames: AllocatorFrames,
}

impl Blocks {
    fn new(recording: &Recording, heap: Rc<Heap>, context: &mut Context) -> Result<Blocks> {
        let mut samples = RecordingSource::new(recording, context)?;
        samples.keep_raw = true;
        let allocator_frames = AllocatorFrames::new(heap.wrappers.clone());
        Ok(Blocks { heap, samples, count: 0, allocator_frames })
    }

    fn next(&mut self, context: &mut Context) -> Result<Option<(RawSample, Block)>> {
        let Heap { ledger, sampling_interval, .. } = &*self.heap;
        while let Some(step) = self.samples.next(context)? {
            let Step::Sample(sample) = step else { continue };
            self.count += 1;
            if sample.stack == StackId::EMPTY || sample.time < ledger.start {
                continue;
            }
            let (details, tables) = (&mut context.details, &context.resolver.tables);
            let Allocation { size, count } =
                Allocation::parse(&details.raw).context("a heap sample is damaged")?;
            let block = Block {
                size,
                chance: (size.max(1) as f64 / *sampling_interval as f64).min(1.0),
                bytes: sample.weight,
                count: count.into(),
                freed: ledger.freed(self.count - 1),
                abandoned: ledger.end_of_program(tables[sample.thread].pid.raw(), sample.time),
            };
            let (stack, skipped) = self.allocator_frames.strip(sample.stack, tables);
            details.sites.drain(..skipped.min(details.sites.len()));
            return Ok(Some((RawSample { stack, ..sample }, block)));
        }
        Ok(None)
    }
}
