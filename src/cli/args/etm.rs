//! The flags of `simpleperf record -e cs-etm`, and of Arm SPE.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::sampling::between;
use crate::base::values;
use crate::collect::Selector;
use crate::collect::record::{self, AddressFilter, Sampling, Timing, Trace};
use crate::etm;
use crate::sys::system;

#[derive(clap::Args)]
#[command(next_help_heading = "Instruction tracing, with -e cs-etm or arm_spe_0//")]
pub struct TraceArgs {
    /// Trace only within `filter FILE` or `filter START-END[@FILE]`, or from `start ADDRESS[@FILE]`
    /// to `stop ADDRESS[@FILE]`. Without a file, an address is the kernel's
    #[arg(long, value_name = "FILTER,...")]
    addr_filter: Option<String>,

    /// The size of each CPU's trace buffer, a power of two [default: 4M]
    #[arg(long, value_name = "BYTES", value_parser = buffer_size)]
    aux_buffer_size: Option<usize>,

    /// How often to make the hardware hand over its trace [default: 100]
    #[arg(long, visible_alias = "etm-flush-interval", value_name = "MS", value_parser = between::<1, 0xffff_ffff>)]
    aux_flush_interval: Option<u64>,

    /// Store a branch list in place of the trace; the static binaries cannot
    #[arg(long)]
    decode_etm: bool,

    /// In that list, keep only binaries with a match in their path
    #[arg(long, value_name = "REGEX", value_parser = values::regex, requires = "decode_etm")]
    binary: Option<Regex>,

    /// Put timestamps in the trace
    #[arg(long)]
    record_timestamp: bool,

    /// Put counts of cycles in the trace
    #[arg(long)]
    record_cycles: bool,

    /// The fewest cycles that are worth a count
    #[arg(long, value_name = "CYCLES", value_parser = between::<0, 0xfff>, requires = "record_cycles")]
    cycle_threshold: Option<u64>,
}

fn buffer_size(text: &str) -> Result<usize> {
    let is_valid = |size: &usize| size.is_power_of_two() && *size >= system::page_size();
    Some(values::unsigned(text)?)
        .filter(is_valid)
        .context("expected a power of two, at least a page")
}

impl TraceArgs {
    pub fn buffer_size(&self) -> usize {
        self.aux_buffer_size.unwrap_or(4 << 20)
    }

    /// Sets up the event among `sampling` that traces, if there is one.
    pub fn apply(&self, sampling: &mut Sampling, selector: &Selector) -> Result<Option<Trace>> {
        let events = sampling.groups.iter_mut().flat_map(|group| &mut group.events);
        let mut tracers = events.filter(|event| event.spec.event.is_instruction_trace());
        let event = tracers.next();
        let (is_any, is_etm) =
            (event.is_some(), event.as_ref().is_some_and(|it| !it.spec.event.is_spe()));
        let needless = [
            (self.addr_filter.is_some() && !is_etm, "--addr-filter"),
            (self.aux_buffer_size.is_some() && !is_any, "--aux-buffer-size"),
            (self.aux_flush_interval.is_some() && !is_any, "--aux-flush-interval"),
            (self.decode_etm && !is_etm, "--decode-etm"),
            (self.record_timestamp && !is_etm, "--record-timestamp"),
            (self.record_cycles && !is_etm, "--record-cycles"),
        ];
        if let Some((_, flag)) = needless.into_iter().find(|it| it.0) {
            bail!("{flag} needs -e cs-etm");
        }
        let Some(event) = event else { return Ok(None) };
        ensure!(
            tracers.next().is_none(),
            "a CPU has one trace buffer, so give cs-etm or SPE only once"
        );
        ensure!(
            sampling.call_graph.is_none() && sampling.branch_kinds == 0,
            "a trace has no samples for -g, --call-graph, -b or -j to add to; it holds every branch"
        );
        if self.decode_etm {
            etm::check_decoder().context("--decode-etm cannot work; record without it")?;
        }
        let filter = self.addr_filter.as_deref().map(AddressFilter::parse).transpose()?;
        let timing = Timing {
            has_timestamps: self.record_timestamp,
            has_cycles: self.record_cycles,
            cycle_threshold: self.cycle_threshold.unwrap_or(0),
        };
        let units = if is_etm {
            record::set_up_trace(event, &selector.catalog.coresight()?, timing, filter.as_ref())?
        } else {
            let pmu = selector.catalog.pmu_of(&event.spec.event)?;
            record::set_up_spe(event, &pmu, self.buffer_size())?;
            Vec::new()
        };
        Ok(Some(Trace {
            buffer_size: self.buffer_size(),
            flush_interval: Duration::from_millis(self.aux_flush_interval.unwrap_or(100)),
            is_decoded: self.decode_etm,
            binaries: self.binary.clone(),
            units,
        }))
    }
}
