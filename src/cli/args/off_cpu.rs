//! The flags for time off the CPU, and the events that they need.

use anyhow::{Context, Result, bail, ensure};

use crate::collect::record::{CallGraph, Sampling, WakerSource};
use crate::collect::{self, Event, Selector};
use crate::events::{EventSpec, EventType};
use crate::formats::perfdata::event_type;
use crate::sys::Feature;
use crate::sys::android::Android;

const SCHED_SWITCH: &str = "sched:sched_switch";

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct OffCpuArgs {
    /// Also sample each thread as it leaves the CPU, to see where it waits
    #[arg(long)]
    trace_offcpu: bool,

    /// -g --trace-offcpu, and who ended each wait, for `simpleperf latency`
    #[arg(long, conflicts_with_all = ["no_unwind", "post_unwind"])]
    pub wakers: bool,

    /// Store the stacks of wake-ups that the shell is tracing
    #[arg(long, hide = true, requires = "in_app")]
    waker_stacks: bool,
}

impl OffCpuArgs {
    pub fn is_given(&self) -> bool {
        self.trace_offcpu || self.wakers
    }

    /// Adds their events to `sampling`.
    pub fn apply(
        &self,
        sampling: &mut Sampling,
        selector: &mut Selector,
    ) -> Result<Option<WakerSource>> {
        if !self.is_given() {
            return Ok(None);
        }
        ensure!(Feature::TraceOffCpu.is_supported(), "--trace-offcpu needs Linux 4.2 on Arm");
        // Upstream's readers look for it there.
        let clock = sampling.groups.iter().position(|group| group.events[0].spec.event.is_clock());
        let clock = clock.context("--trace-offcpu measures time, so it needs -e cpu-clock or -e task-clock among its events")?;
        sampling.groups[..=clock].rotate_right(1);
        let switch = sched_switch(selector).context("cannot trace off-CPU time")?;
        let is_same =
            |it: &&Event| (it.attr.kind, it.attr.config) == (switch.attr.kind, switch.attr.config);
        if let Some(twin) = sampling.groups.iter().flat_map(|group| &group.events).find(is_same) {
            bail!("--trace-offcpu records {} itself, so -e must not name it", twin.spec.name());
        }
        sampling.off_cpu = Some(switch);
        if !self.wakers && !self.waker_stacks {
            return Ok(None);
        }
        sampling.call_graph.get_or_insert(CallGraph::Dwarf(CallGraph::MAX_STACK_COPY));
        let waking = selector.event("sched:sched_waking");
        let waking = sampling
            .wakeups
            .insert(waking.context("cannot trace wakers, though --trace-offcpu can do without")?);
        if !self.waker_stacks && waking.may_show_fields() {
            return Ok(Some(WakerSource::Fields));
        }
        ensure!(
            Android::is_present(),
            "--wakers needs the fields of tracepoints; run as root, or run {}",
            collect::paranoid_fix(-1)
        );
        // Where an interrupt found a thread has nothing to do with whom it woke.
        waking.filter = Some("!(common_flags & 24)".into());
        Ok(Some(if self.waker_stacks { WakerSource::Elsewhere } else { WakerSource::TraceBuffer }))
    }
}

/// The tracepoint, or for a user who may not read tracefs, the software event that fires with it.
fn sched_switch(selector: &mut Selector) -> Result<Event> {
    const CONTEXT_SWITCHES: u64 = 3;
    selector.event(SCHED_SWITCH).or_else(|error| {
        if Android::is_present() {
            return Err(error);
        }
        ensure!(
            Feature::KernelEvents.is_supported(),
            "threads leave the CPU in the kernel, which this user may not measure; run as root, or run {}",
            collect::paranoid_fix(1)
        );
        // Readers know it by this name.
        let event = EventType::new(SCHED_SWITCH, event_type::SOFTWARE, CONTEXT_SWITCHES);
        Ok(EventSpec::from(event).into())
    })
}
