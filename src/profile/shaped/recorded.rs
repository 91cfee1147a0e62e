//! What a sample's record tells beyond its stack, for the few views that print records.

use crate::profile::{Sample, Tables};
use crate::symbols::Mapping;

/// Where a frame was at run time. A protobuf trace does not say, and gives the address in the file.
#[derive(Clone, Copy)]
pub struct Site {
    pub address: u64,
    pub mapping: Mapping,
}

#[derive(Clone, Default)]
pub struct Recorded {
    /// An index into the events of the sample's own input.
    pub event: usize,
    /// Whether the sampled address was the kernel's, even if its frame was removed.
    pub in_kernel: bool,
    /// One for each place of the stack, innermost first.
    pub sites: Vec<Site>,
    /// A tracepoint's fields.
    pub raw: Vec<u8>,
    /// With `record --add-counter`, each counter's running total and id.
    pub counters: Vec<(u64, Option<u64>)>,
    /// By event, what those have counted since the sample before.
    pub counts: Vec<u64>,
}

impl Recorded {
    /// `origins` tell which of the sample's frames are shown. Does nothing unless `tables` keep
    /// addresses.
    #[inline]
    pub(super) fn fill(
        &mut self,
        sample: &Sample,
        event: usize,
        origins: &[usize],
        tables: &Tables,
    ) {
        let Some(addresses) = &tables.addresses else { return };
        let spaces = [tables.processes.space(sample.pid), tables.processes.kernel_space()];
        let site = |&index: &usize| {
            let frame = tables[sample.frames[index]];
            let address = addresses.get(index).copied().unwrap_or(frame.vaddr);
            let mapping = spaces[usize::from(frame.in_kernel)].find(address);
            Site { address, mapping: *mapping.unwrap_or(&Mapping::UNKNOWN) }
        };
        self.event = event;
        self.in_kernel = sample.frames.first().is_some_and(|&frame| tables[frame].in_kernel);
        refill(&mut self.sites, origins.iter().map(site));
        refill(&mut self.raw, sample.record.iter().flat_map(|record| record.raw).copied());
        refill(&mut self.counters, sample.record.iter().flat_map(|record| record.counters.iter()));
        refill(&mut self.counts, sample.counts.iter().copied());
    }
}

fn refill<T>(list: &mut Vec<T>, items: impl Iterator<Item = T>) {
    list.clear();
    list.extend(items);
}
