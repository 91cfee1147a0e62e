//! `latency`: how long sections take, and why the slowest did.
//!
//! The samples are laid out by thread ([`timelines`]). The slowest sections, or failing those the
//! longest waits, are picked ([`subjects`]), and the time of each is accounted for ([`account`]).

mod account;
mod findings;
mod print;
mod sites;
mod subjects;
mod timelines;

use std::io::Write;

use anyhow::{Result, ensure};

use crate::base::json;
use crate::base::table::Style;
use crate::profile::{Filter, OffCpuMode, Profile};
use subjects::Choice;
use timelines::Timelines;

/// How many are explained, without `--slowest`.
const EXPLAINED: usize = 3;

pub enum Format {
    Text(Style),
    Json,
}

pub fn report(mut profile: Profile, format: Format, out: &mut dyn Write) -> Result<()> {
    let options = &mut profile.options;
    ensure!(
        options.off_cpu.is_none_or(|mode| mode == OffCpuMode::Mixed),
        "latency accounts for all of a thread's time, so it cannot take this --trace-offcpu mode"
    );
    // The filters choose what is explained. The explanation may need any thread.
    let mut focus = std::mem::take(&mut options.focus);
    let choice = Choice {
        count: focus.slowest.take().unwrap_or(EXPLAINED),
        focus,
        filter: Filter::new(std::mem::take(&mut options.filter)),
        frames: std::mem::take(&mut options.frames),
    };
    (options.keep_sections, options.thread_states) = (true, true);
    let findings = subjects::find(&Timelines::read(&profile)?, choice)?;
    match format {
        Format::Text(style) => Ok(print::findings(&findings, &style, out)?),
        Format::Json => Ok(json::write_line(&findings, out)?),
    }
}
