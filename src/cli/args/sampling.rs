//! The flags that `record` and the live views share: how often to sample, and which samples to keep.

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;

use super::targets::{EventArgs, TargetArgs, in_force, positioned};
use crate::base::arch::Arch;
use crate::base::values;
use crate::collect::record::{Buffers, CallGraph, Clock, Rate, Sampling};
use crate::collect::{Group, Selector};
use crate::process::ThreadFilterArgs;
use crate::process::{SampleFilter, Selection};
use crate::sys::android::{Android, Limits};
use crate::sys::{Feature, system};

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// Samples a second, for the events that follow. The first -f or -c also covers earlier events
    /// [default: 4000]
    #[arg(short = 'f', visible_short_alias = 'F', value_name = "RATE|max", value_parser = frequency)]
    frequency: Vec<u64>,

    /// Events between samples, in place of -f [default for tracepoints: 1]
    #[arg(short = 'c', value_name = "COUNT", value_parser = between::<1, { i64::MAX as u64 }>)]
    period: Vec<u64>,

    /// Record call stacks; the same as --call-graph dwarf
    #[arg(short = 'g')]
    dwarf: bool,

    /// Record call stacks: by frame pointers, by unwinding a copy of up to 65528 bytes of stack, or
    /// from an Intel CPU's branch record
    #[arg(long, value_name = "fp|dwarf[,BYTES]|lbr", value_parser = call_graph)]
    call_graph: Vec<CallGraph>,

    /// The clock for timestamps: monotonic, monotonic_raw, realtime, boottime or perf
    #[arg(long, value_name = "CLOCK", value_parser = clock)]
    clockid: Option<Clock>,

    /// The pages in each CPU's ring, a power of two
    #[arg(short = 'm', value_name = "PAGES", value_parser = pages)]
    ring_pages: Option<usize>,

    /// The most memory for samples that wait to be unwound and written
    #[arg(long, value_name = "BYTES", default_value = "256M", value_parser = between::<1, { isize::MAX as u64 }>)]
    user_buffer_size: u64,

    /// When that runs low, drop samples without first cutting their stacks to 1 KiB
    #[arg(long)]
    no_cut_samples: bool,
}

#[derive(clap::Args)]
#[group(id = "RecordFilterArgs")]
#[command(next_help_heading = "Sample filters")]
pub struct FilterArgs {
    #[command(flatten)]
    threads: ThreadFilterArgs,

    /// Keep only these users' processes
    #[arg(long, value_name = "UID,...", value_delimiter = ',', value_parser = values::id)]
    include_uid: Vec<u32>,

    /// Drop these users' processes
    #[arg(long, value_name = "UID,...", value_delimiter = ',', value_parser = values::id)]
    exclude_uid: Vec<u32>,

    /// Drop simpleperf's own samples
    #[arg(long)]
    exclude_perf: bool,
}

pub fn between<const LEAST: u64, const MOST: u64>(text: &str) -> Result<u64> {
    let number = values::unsigned(text)?;
    ensure!(number >= LEAST, "expected at least {LEAST}");
    ensure!(number <= MOST, "expected at most {MOST}");
    Ok(number)
}

fn frequency(text: &str) -> Result<u64> {
    if text != "max" {
        return between::<1, 0x7fff_fffe>(text);
    }
    let limit = crate::sys::sysctl("kernel.perf_event_max_sample_rate");
    Ok(limit.context("the kernel's limit cannot be read; give a number")?.max(1) as u64)
}

pub fn pages(text: &str) -> Result<usize> {
    Some(values::unsigned::<usize>(text)?)
        .filter(|pages| pages.is_power_of_two())
        .context("expected a power of two")
}

fn call_graph(text: &str) -> Result<CallGraph> {
    Ok(match text.split_once(',').unwrap_or((text, "")) {
        ("fp", "") => CallGraph::FramePointers,
        ("lbr", "") => CallGraph::LastBranches,
        ("dwarf", "") => CallGraph::Dwarf(CallGraph::MAX_STACK_COPY),
        ("dwarf", size) => {
            let size = values::unsigned::<u32>(size)?;
            ensure!(
                size % 8 == 0 && (8..=CallGraph::MAX_STACK_COPY).contains(&size),
                "expected a multiple of 8, up to {}",
                CallGraph::MAX_STACK_COPY
            );
            CallGraph::Dwarf(size)
        }
        _ => bail!("expected fp, dwarf, dwarf,BYTES or lbr"),
    })
}

fn clock(text: &str) -> Result<Clock> {
    let expected = || format!("expected one of {}", Clock::ALL.map(|clock| clock.name).join(", "));
    Clock::ALL.into_iter().find(|clock| clock.name == text).with_context(expected)
}

impl SamplingArgs {
    /// Asks Android for limits that fit. Root changes them itself, and only while it records.
    /// `trace_size` is what each CPU needs besides its ring.
    pub fn request_limits(&self, android: &Android, cpu_percent: Option<u64>, trace_size: usize) {
        if system::is_root() {
            return;
        }
        let ring_kb = (self.ring_pages.unwrap_or(1024) as u64 + 1)
            .saturating_mul(system::page_size() as u64 / 1024)
            .saturating_add(trace_size as u64 / 1024);
        let last_cpu = system::online_cpus().ok().and_then(|cpus| cpus.last().copied());
        let limits = Limits {
            sample_rate: self.frequency.iter().copied().fold(4000, u64::max),
            cpu_percent: cpu_percent.unwrap_or(25),
            locked_kb: ring_kb.saturating_mul(u64::from(last_cpu.unwrap_or(0)) + 1),
        };
        android.request(limits).unwrap_or_else(|error| log::warn!("{error:#}"));
    }

    /// The events with their rates. With none named, it is cycles, unless the caller `needs_clock`.
    pub fn choose(
        &self,
        targets: &TargetArgs,
        events: &EventArgs,
        needs_clock: bool,
        matches: &ArgMatches,
        selector: &mut Selector,
    ) -> Result<Sampling> {
        let SamplingArgs { frequency, period, .. } = self;
        let mut groups = events.groups(matches, selector)?;
        if groups.is_empty() {
            let has_pmu = Feature::HardwareEvents.is_supported();
            if !has_pmu && !needs_clock {
                log::info!("Hardware events are not available, switch to cpu-clock.");
            }
            let event =
                selector.event(if has_pmu && !needs_clock { "cpu-cycles" } else { "cpu-clock" })?;
            groups.push((usize::MAX, Group { events: vec![event], cpus: events.last_cpus() }));
        }
        let rates = positioned(matches, "frequency", frequency)
            .into_iter()
            .map(|(at, &it)| (at, Rate::PerSecond(it)));
        let rates: Vec<_> = rates
            .chain(
                positioned(matches, "period", period)
                    .into_iter()
                    .map(|(at, &it)| (at, Rate::Period(it))),
            )
            .collect();
        for (position, group) in &mut groups {
            group
                .events
                .iter_mut()
                .for_each(|event| Rate::apply(in_force(&rates, *position).copied(), event));
        }
        let groups: Vec<Group> = groups.into_iter().map(|(_, group)| group).collect();

        let call_graph = self.call_graph(matches)?;
        Ok(Sampling { call_graph, ..Sampling::new(groups, self.clock()?, targets.inherits()) })
    }

    pub fn clock(&self) -> Result<Clock> {
        Clock::choose(self.clockid)
    }

    pub fn has_stacks(&self) -> bool {
        self.dwarf || !self.call_graph.is_empty()
    }

    pub fn buffers(&self) -> Buffers {
        Buffers {
            ring_pages: self.ring_pages,
            queue_size: self.user_buffer_size as usize,
            may_cut_stacks: !self.no_cut_samples,
            trace: None,
        }
    }

    /// The last of `-g` and `--call-graph` wins.
    fn call_graph(&self, matches: &ArgMatches) -> Result<Option<CallGraph>> {
        let is_dwarf = |method: &&CallGraph| matches!(method, CallGraph::Dwarf(_));
        let dwarf = self
            .call_graph
            .iter()
            .rfind(is_dwarf)
            .copied()
            .unwrap_or(CallGraph::Dwarf(CallGraph::MAX_STACK_COPY));
        let last = |id| matches.indices_of(id).and_then(Iterator::max);
        let method = if self.dwarf && last("dwarf") > last("call_graph") {
            Some(dwarf)
        } else {
            self.call_graph.last().copied()
        };
        match method {
            Some(CallGraph::Dwarf(_)) => ensure!(
                Feature::DwarfStacks.is_supported(),
                "this kernel cannot copy stacks; use --call-graph fp"
            ),
            Some(CallGraph::FramePointers) if Arch::BUILD == Some(Arch::Arm) => {
                log::warn!("32-bit Arm code rarely keeps frame pointers; -g gives better stacks")
            }
            _ => {}
        }
        Ok(method)
    }
}

impl FilterArgs {
    /// The filter on threads, and the one on users.
    pub fn filters(self) -> (SampleFilter, Selection<u32>) {
        let mut filter = self.threads.filter();
        filter.pids.exclude.extend(self.exclude_perf.then(std::process::id));
        (filter, Selection { include: self.include_uid, exclude: self.exclude_uid })
    }
}
