//! A first pass over a recording for its sections, which are written only when they end.

use anyhow::{Context as _, Result};

use super::context::Context;
use crate::base::ranges::Ranges;
use crate::base::text::with_commas;
use crate::formats::perfdata::extension::{Channel, Loss, SECTIONS_KEY, WAKERS_KEY};
use crate::formats::perfdata::{Extension, Record, Recording, kind};
use crate::profile::section::Section;

#[derive(Default)]
pub struct Survey {
    /// Sorted. Those that a loss overlaps are left out, as their ends may be another's.
    pub sections: Vec<Section>,
    /// When events may be missing.
    pub losses: Ranges,
    pub warnings: Vec<String>,
}

impl Survey {
    pub fn read(recording: &Recording, pauses: &Ranges, context: &mut Context) -> Result<Survey> {
        if !recording.meta.is_true(SECTIONS_KEY) && !recording.meta.is_true(WAKERS_KEY) {
            return Ok(Survey::default());
        }
        let (mut sections, mut losses) = (Vec::new(), Vec::new());
        let Context { threads, resolver, .. } = context;
        let mut records = recording.records();
        let cannot_read = || format!("cannot read {}", recording.name);
        while let Some(raw) = records.next().with_context(cannot_read)? {
            if !matches!(raw.header.kind, kind::COMM | kind::FORK | kind::EXIT | kind::EXTENSION) {
                continue;
            }
            match raw.parse().with_context(cannot_read)? {
                Record::Extension(Extension::Section(it))
                    if pauses.overlaps(&(it.start..it.end)) => {}
                Record::Extension(Extension::Section(it)) => {
                    let section = Section {
                        title: resolver.tables.name(it.title),
                        name: resolver.tables.name(it.name()),
                        thread: threads.get(it.pid, it.tid, resolver),
                        time: it.start..it.end,
                        is_async: it.is_async,
                        is_partial: it.is_partial,
                    };
                    sections.push((section, it.channel));
                }
                Record::Extension(Extension::Loss(loss)) => losses.push(loss),
                record => {
                    threads.apply(&record, raw.time(), resolver);
                    resolver.apply(&record);
                }
            }
        }
        context.restart();
        Ok(Survey::new(sections, &losses))
    }

    fn new(all: Vec<(Section, Channel)>, losses: &[Loss]) -> Survey {
        let of = |channel| losses.iter().filter(move |loss| loss.channel == channel);
        let stretch = |loss: &Loss| loss.start..loss.end.saturating_add(1);
        let by_channel =
            [Channel::Perf, Channel::Ftrace].map(|it| Ranges::from_iter(of(it).map(stretch)));
        let count = all.len();
        let is_sure =
            |(it, channel): &(Section, Channel)| !by_channel[*channel as usize].overlaps(&it.time);
        let mut sections = Vec::from_iter(all.into_iter().filter(is_sure).map(|it| it.0));
        Section::sort(&mut sections);

        let mut warnings = Vec::new();
        if of(Channel::Ftrace).next().is_some() {
            let lost = of(Channel::Ftrace).fold(0, |sum, it| it.count.saturating_add(sum));
            let amount =
                if lost > 0 { format!("at least {}", with_commas(lost)) } else { "some".into() };
            warnings.push(format!("{amount} markers and wake-ups were lost while recording"));
        }
        if let unsure @ 1.. = (count - sections.len()) as u64 {
            warnings.push(format!(
                "{} sections are left out, as events were lost while they lasted",
                with_commas(unsure)
            ));
        }
        Survey { sections, losses: losses.iter().map(stretch).collect(), warnings }
    }
}
