//! Sections, wake-ups and losses as text.

use std::io::{self, Write};

use super::line::Line;
use crate::base::bytes::Buffer;
use crate::formats::perfdata::Extension;
use crate::formats::perfdata::extension::{Loss, Section, Wakeup};

pub(super) fn name(extension: &Extension) -> &'static str {
    match extension {
        Extension::Section(_) => "section",
        Extension::Wakeup(_) => "wakeup",
        Extension::Uninterruptible { .. } => "uninterruptible",
        Extension::Loss(_) => "loss",
        Extension::CommandLine { .. } => "cmdline",
    }
}

pub(super) fn print(extension: &Extension, out: &mut Buffer) -> io::Result<()> {
    match *extension {
        Extension::Section(Section {
            start,
            end,
            pid,
            tid,
            channel,
            is_async,
            is_partial,
            title,
        }) => {
            out.text("  title ", title).end_line();
            writeln!(out, "  pid {pid}, tid {tid}\n  start {start}\n  end {end}")?;
            writeln!(out, "  channel {channel:?}, async {is_async}, partial {is_partial}")
        }
        Extension::Wakeup(Wakeup { time, wakee, cpu, context, pid, tid, name, chain }) => {
            writeln!(out, "  time {time}\n  wakee {wakee}\n  cpu {cpu}, context {context:?}")?;
            out.decimal("  pid ", pid).decimal(", tid ", tid).text(", comm ", name).end_line();
            chain.iter().try_for_each(|address| writeln!(out, "    {address:#x}"))
        }
        Extension::Uninterruptible { time, tid } => writeln!(out, "  time {time}\n  tid {tid}"),
        Extension::CommandLine { time, pid, text } => {
            out.text("  cmdline ", text).end_line();
            writeln!(out, "  time {time}\n  pid {pid}")
        }
        Extension::Loss(Loss { start, end, channel, count }) => {
            writeln!(out, "  start {start}\n  end {end}\n  channel {channel:?}, count {count}")
        }
    }
}
