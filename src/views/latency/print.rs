//! `latency` as text.

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::findings::{CpuUser, Explanation, Findings, Part, Site, States, Who, WokenBy};
use crate::base::table::{Style, Table};
use crate::base::text::with_commas;
use crate::profile::{Name, State};

/// How many of a site's own functions are shown.
const CALLERS: usize = 4;

pub fn findings(findings: &Findings, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let Findings { sections, slowest, unfinished_waits, notes, .. } = findings;
    if !sections.is_empty() {
        let has_unfinished = sections.iter().any(|it| it.unfinished > 0);
        let titles = ["Count", "Median", "P99", "Max"]
            .into_iter()
            .chain(has_unfinished.then_some("Unfinished"));
        let mut table = Table::new(titles.chain(["Section"]));
        for it in sections {
            let times = [it.median, it.p99, it.max]
                .map(|it| it.map_or("-".into(), |it| Time(it).to_string()));
            let unfinished = has_unfinished.then(|| with_commas(it.unfinished as u64));
            let cells = [with_commas(it.count as u64)].into_iter().chain(times).chain(unfinished);
            table.push(cells.chain([it.name.to_string()]));
        }
        table.print(style, out)?;
    } else if !slowest.is_empty() {
        writeln!(out, "The longest waits:")?;
    }
    (1..).zip(slowest).try_for_each(|(number, it)| explanation(number, it, out))?;
    if !unfinished_waits.is_empty() {
        writeln!(
            out,
            "{}Waits that the recording cut:",
            if slowest.is_empty() { "" } else { "\n" }
        )?;
    }
    (1..).zip(unfinished_waits).try_for_each(|(number, it)| explanation(number, it, out))?;
    notes.iter().try_for_each(|note| writeln!(out, "\n{note}"))
}

fn explanation(number: usize, it: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    let (thread, duration, start) = (&it.thread, Time(it.duration), it.start as f64 / 1e9);
    let at_least = if it.is_unfinished { "at least " } else { "" };
    match it.section.as_ref().map(OneLine) {
        Some(title) if it.is_async => write!(
            out,
            "\n{number}. {title} took {at_least}{duration}, from {start:.3} s, until {thread} ended it"
        )?,
        Some(title) => write!(
            out,
            "\n{number}. {title} took {at_least}{duration}, from {start:.3} s, in {thread}"
        )?,
        None => write!(out, "\n{number}. {thread} waited {at_least}{duration}, from {start:.3} s")?,
    }
    writeln!(out)?;
    if let Some((states, cause)) = it.states.zip(it.cause).filter(|_| it.section.is_some()) {
        writeln!(out, "   It {states}.")?;
        if let Some((typical, usual)) =
            it.typical.as_ref().and_then(|it| Some((it.duration, it.states?)))
        {
            writeln!(out, "   A typical one takes {}: it {usual}.", Time(typical))?;
            let excess = states.of(cause).saturating_sub(usual.of(cause));
            if it.duration.saturating_sub(typical) > typical / 4 {
                writeln!(out, "   It is slow from {}, by {}.", blame(cause), Time(excess))?;
            }
        }
    } else if let Some(typical) = &it.typical {
        writeln!(out, "   A typical one takes {}.", Time(typical.duration))?;
    }
    if it.has_loss {
        writeln!(out, "   Events were lost meanwhile, so a wait may be missing.")?;
    }
    for nested in &it.nested {
        let (name, usual) = (OneLine(&nested.name), Typically(nested.typical));
        writeln!(
            out,
            "   {} in section {name}{}{usual}",
            Time(nested.duration),
            Times(nested.count)
        )?;
    }
    it.parts.iter().try_for_each(|it| part(it, 3, out))
}

fn blame(state: State) -> &'static str {
    ["computing", "waiting for a CPU", "being blocked", "I/O", "being off the CPU"][state as usize]
}

fn part(it: &Part, indent: usize, out: &mut dyn Write) -> io::Result<()> {
    let doing = ["running", "waiting for a CPU", "sleeping", "waiting for I/O", "off the CPU"]
        [it.state as usize];
    let amount = it.duration.map_or(format!("{:.0}%", 100.0 * it.share), |it| Time(it).to_string());
    writeln!(
        out,
        "{:indent$}{amount} {doing}{}{}{}",
        "",
        it.site,
        Times(it.waits),
        Typically(it.typical)
    )?;
    let indent = indent + 2;
    for CpuUser { thread, duration, site } in &it.cpu_users {
        let who = thread.as_ref().map_or("something that was not recorded".into(), Who::to_string);
        writeln!(out, "{:indent$}{who} had the CPU for {}{site}", "", Time(*duration))?;
    }
    let Some(woken_by) = &it.woken_by else { return Ok(()) };
    write!(out, "{:indent$}{}woken by ", "", if it.waits > 1 { "the longest was " } else { "" })?;
    match woken_by {
        WokenBy::Timer => writeln!(out, "a timer"),
        WokenBy::Interrupt { source: None } => writeln!(out, "a timer or another interrupt"),
        WokenBy::Interrupt { source: Some(source) } => {
            writeln!(out, "an interrupt from {}", source.escape_debug())
        }
        WokenBy::Thread { thread, site, meanwhile } => {
            writeln!(
                out,
                "{thread}{site}{}",
                if meanwhile.is_empty() { "" } else { ", which had spent" }
            )?;
            meanwhile.iter().try_for_each(|it| part(it, indent + 2, out))
        }
    }
}

/// Nanoseconds, shown as milliseconds to three digits or more.
struct Time(u64);

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let decimals = match self.0 {
            0 | 100_000_000.. => 0,
            10_000_000.. => 1,
            100_000.. => 2,
            _ => 3,
        };
        write!(f, "{:.decimals$} ms", self.0 as f64 / 1e6)
    }
}

struct Times(usize);

impl Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0 > 1 { write!(f, ", {} times", with_commas(self.0 as u64)) } else { Ok(()) }
    }
}

struct Typically(Option<u64>);

impl Display for Typically {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.map_or(Ok(()), |time| write!(f, " (typically {})", Time(time)))
    }
}

/// A name must not be able to begin a line of its own.
struct OneLine<'a>(&'a Name);

impl Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.replace(char::is_control, "?"))
    }
}

impl Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", OneLine(&self.name), self.tid)
    }
}

/// ` in lock < serve < main`, or nothing.
impl Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut names = self.call.iter().chain(self.stack.iter().take(CALLERS)).map(OneLine);
        names.next().map_or(Ok(()), |name| write!(f, " in {name}"))?;
        names.try_for_each(|name| write!(f, " < {name}"))
    }
}

impl Display for States {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [running, runnable, sleeping, io, unknown] = self.0;
        let blocked = Time(sleeping.saturating_add(io).saturating_add(unknown));
        write!(
            f,
            "ran {}, waited {} for a CPU and was blocked {blocked}",
            Time(running),
            Time(runnable)
        )?;
        if io > 0 { write!(f, ", {} of that for I/O", Time(io)) } else { Ok(()) }
    }
}
