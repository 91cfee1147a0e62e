//! Reading markers and the scheduler's events out of the kernel's trace buffer.

use anyhow::{Context, Result, bail, ensure};
use bstr::BString;

use super::threads::Strangers;
use crate::base::bytes::{Cursor, until_nul};
use crate::collect::record::sampling::Clock;
use crate::events::Field;
use crate::formats::perfdata::extension::WakeContext;
use crate::sys::android::Android;
use crate::sys::atrace::Atrace;
use crate::sys::ftrace::Ftrace;
use crate::sys::system;

const WAKING: &str = "sched/sched_waking";
const SWITCH: &str = "sched/sched_switch";

pub struct Entry {
    pub time: u64,
    pub cpu: u32,
    /// The thread that it is about. For a wake-up, that is the wakee.
    pub tid: u32,
    pub hit: Hit,
}

pub enum Hit {
    Marker(Box<[u8]>),
    /// `waker` is the pid, tid and name of a thread.
    Wakeup {
        context: WakeContext,
        waker: (u32, u32, BString),
    },
    Uninterruptible,
    /// Entries were lost from this one's time on.
    Loss {
        until: u64,
        count: u64,
    },
}

/// An event's id, and the one field of it that we need.
type Layout = (u64, Field);

/// Dropping it puts the settings back.
pub struct TraceReader {
    /// `None` once another tracer has them.
    sources: Option<(Option<Atrace>, Ftrace)>,
    print: (u64, usize),
    waking: Option<Layout>,
    switch: Option<Layout>,
    wants_markers: bool,
    strangers: Strangers,
    /// Everything before this has been read.
    read_until: u64,
}

impl TraceReader {
    /// `markers` are ATrace's tags, if markers are wanted.
    pub fn start(markers: Option<u64>, wants_scheduler: bool, clock: Clock) -> Result<TraceReader> {
        let flag = if markers.is_some() { "--sections" } else { "without root, --wakers" };
        let clock = match clock.name {
            "monotonic" => "mono",
            "monotonic_raw" => "mono_raw",
            "boottime" => "boot",
            "perf" => "perf",
            other => bail!("{flag} cannot use the {other} clock; leave out --clockid"),
        };
        let needs = || format!("{flag} needs the kernel's trace buffer");
        let (mut ftrace, android) = (Ftrace::open().with_context(needs)?, Android::detect()?);
        ensure!(
            android.is_some() || !system::is_in_pid_namespace(),
            "{}, which knows nothing of this pid namespace; record from outside it",
            needs()
        );
        ftrace
            .check_idle()
            .and_then(|()| android.iter().try_for_each(Atrace::check_idle))
            .map_err(|sign| {
                anyhow::anyhow!(
                    "{}, which another tracer is using: {sign:#}; stop that first",
                    needs()
                )
            })?;
        let layout = |event, field| -> Result<Layout> {
            let format = ftrace.format(event)?;
            Ok((
                format.id,
                format.field(field).with_context(|| format!("{event} has no {field}"))?.clone(),
            ))
        };
        // Its text has no size, so it is no field to us. It follows the caller's address.
        let (print, ip) = layout("ftrace/print", "ip")?;
        let waking = wants_scheduler.then(|| layout(WAKING, "pid")).transpose()?;
        let switch = wants_scheduler.then(|| layout(SWITCH, "prev_state")).transpose()?;
        ftrace.start(clock, if wants_scheduler { &[WAKING, SWITCH] } else { &[] })?;
        let atrace = android.zip(markers).map(|(android, tags)| Atrace::enable(&android, tags));
        Ok(TraceReader {
            sources: Some((atrace.transpose()?, ftrace)),
            print: (print, ip.offset + ip.size()),
            waking,
            switch,
            wants_markers: markers.is_some(),
            strangers: Strangers::default(),
            read_until: 0,
        })
    }

    pub fn add_cpu(&mut self, cpu: u32) -> Result<()> {
        self.sources.iter_mut().try_for_each(|(_, ftrace)| ftrace.open_pipe(cpu))
    }

    /// Appends what has happened by `now`, and perhaps more, to the threads that may be wanted. It
    /// is in order within each CPU.
    pub fn read(
        &mut self,
        now: u64,
        mut is_wanted: impl FnMut(u32) -> bool,
        entries: &mut impl Extend<Entry>,
    ) -> Result<()> {
        let Some((atrace, mut ftrace)) = self.sources.take() else { return Ok(()) };
        let since = std::mem::replace(&mut self.read_until, now);
        let loss =
            |until, count| Entry { time: since, cpu: 0, tid: 0, hit: Hit::Loss { until, count } };
        let mut has_company = ftrace.is_taken_over();
        if !has_company {
            let read = ftrace.read(now, |cpu, page| {
                entries.extend(page.lost.map(|count| loss(page.time, count)));
                for (time, fields) in page {
                    has_company |= !self.knows(fields);
                    let hit = self.decode(fields, &mut is_wanted);
                    entries.extend(hit.map(|(tid, hit)| Entry { time, cpu, tid, hit }));
                }
            });
            read.context("cannot read the kernel's trace buffer")?;
        }
        if has_company {
            log::warn!(
                "Another tracer has taken the kernel's trace buffer, so we leave it, with its settings, to that one."
            );
            entries.extend([loss(u64::MAX, 0)]);
            ftrace.abandon();
        } else {
            self.sources = Some((atrace, ftrace));
        }
        Ok(())
    }

    fn knows(&self, fields: &[u8]) -> bool {
        let ids = self.waking.iter().chain(&self.switch).map(|it| it.0).chain([self.print.0]);
        Cursor(fields).u16().is_ok_and(|id| { ids }.any(|it| it == u64::from(id)))
    }

    fn decode(
        &mut self,
        fields: &[u8],
        mut is_wanted: impl FnMut(u32) -> bool,
    ) -> Option<(u32, Hit)> {
        let mut common = Cursor(fields);
        let (id, flags) = (u64::from(common.u16().ok()?), common.array::<2>().ok()?[0]);
        let tid = common.u32().ok()?;
        let value =
            |layout: &Option<Layout>| layout.as_ref().filter(|it| it.0 == id)?.1.integer(fields);
        if let Some(wakee) = value(&self.waking) {
            let (wakee, context) =
                (Some(wakee as u32).filter(|&it| is_wanted(it))?, WakeContext::from_flags(flags));
            let mut waker = (0, 0, BString::default());
            if context == WakeContext::Thread && tid != 0 {
                let (pid, name) = self.strangers.get(tid);
                waker = (*pid, tid, name.clone());
            }
            Some((wakee, Hit::Wakeup { context, waker }))
        } else if let Some(state) = value(&self.switch) {
            (state & 2 != 0 && is_wanted(tid)).then_some((tid, Hit::Uninterruptible))
        } else {
            let text =
                fields.get(self.print.1..).filter(|_| id == self.print.0 && self.wants_markers)?;
            is_wanted(tid).then(|| (tid, Hit::Marker(until_nul(text).into())))
        }
    }
}
