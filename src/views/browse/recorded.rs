//! Browsing a recording, or two.

use anyhow::{Result, ensure};
use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;
use rustc_hash::FxHashMap;

use super::browser::{Browser, Config};
use super::samples::{Samples, ShownEvent};
use super::scope::file_name;
use super::timeline::Timeline;
use crate::base::screen;
use crate::profile::{Focus, Key, Name, Profile, Reader, Sums, UnknownName};
use crate::views::diff;

/// One pass over the samples.
struct Reading {
    focus: Focus,
    hides_art: bool,
    reader: Reader,
    sums: Sums,
    timeline: Timeline,
    events: Vec<ShownEvent>,
    library_names: Option<FxHashMap<Name, Name>>,
}

impl Reading {
    fn new(profile: &Profile) -> Result<Reading> {
        let (focus, hides_art) =
            (profile.options.focus.clone(), profile.options.rewrite.java.hide_art);
        let (mut reader, mut sums) = (profile.reader()?, Sums::default());
        let mut timeline = Timeline::new(focus.time.as_ref().map_or(0, |time| time.start));
        while let Some(sample) = reader.next_sample()? {
            sums.add(&sample, reader.details());
            if sample.input == profile.others.len() {
                timeline.add(&sample, reader.tables().inputs[sample.input].start_time);
            }
        }
        let tables = &mut reader.resolver().tables;
        let event =
            |&id| ShownEvent { id, name: tables[id].name.to_string(), unit: tables[id].unit };
        let mut events = Vec::from_iter(tables.shown_events.iter().map(event));
        let is_in_all = |event: &ShownEvent| {
            tables.inputs.iter().all(|it| it.metadata.events.iter().any(|it| it.name == event.name))
        };
        events.retain(is_in_all);
        ensure!(
            !events.is_empty(),
            "there is no event to show; record with the same -e to compare"
        );
        let library_names = (tables.inputs.len() > 1).then(|| diff::file_names(tables));
        Ok(Reading { focus, hides_art, reader, sums, timeline, events, library_names })
    }

    fn samples(&mut self) -> Samples<'_> {
        Samples {
            resolver: self.reader.resolver(),
            sums: &self.sums,
            stacks: None,
            events: &self.events,
            timeline: Some(&self.timeline),
            library_names: self.library_names.as_ref(),
        }
    }
}

/// A browser, and the readings that it asks for.
pub struct Recorded {
    profile: Profile,
    /// The last is shown. Those before it are kept so that going back reads nothing.
    readings: Vec<Reading>,
    browser: Browser,
}

impl Recorded {
    pub fn open(mut profile: Profile, config: Config) -> Result<Recorded> {
        let options = &mut profile.options;
        options.sort_by(&config.keys, Key::SLICE);
        (options.keep_sections, options.heap.every_metric) = (true, true);
        if profile.others.is_empty() {
            options.labels.command_line |= profile.first.metadata.has_command_lines();
        } else {
            // An address means nothing in another build.
            (options.naming.unknown, options.split_events) = (UnknownName::Word, false);
        }
        let only = options.take_row_filter();
        let mut first = Reading::new(&profile)?;
        let inputs = &first.reader.tables().inputs;
        let title =
            Vec::from_iter(inputs.iter().map(|it| file_name(&it.metadata.name))).join(" → ");
        let has_stacks = inputs.iter().all(|it| it.metadata.has_stacks());
        let mut browser = Browser::new(config, &first.samples(), has_stacks);
        (browser.title, browser.scope.only, browser.hides_art) = (title, only, first.hides_art);
        Ok(Recorded { profile, readings: vec![first], browser })
    }

    pub fn draw(&mut self, area: Rect) -> Buffer {
        let shown = self.readings.len() - 1;
        self.browser.draw(&mut self.readings[shown].samples(), area)
    }

    /// Returns whether to go on.
    pub fn press(&mut self, key: screen::Key) -> bool {
        let shown = self.readings.len() - 1;
        let goes_on = self.browser.press(key, &mut self.readings[shown].samples());
        if let Err(error) = self.read() {
            // Undo whichever change asked for it.
            let hides_art = self.readings[shown].hides_art;
            if std::mem::replace(&mut self.browser.hides_art, hides_art) == hides_art {
                self.browser.widen();
            }
            self.browser.notice = Some(format!("{error:#}"));
        }
        goes_on
    }

    /// Makes the last reading the one that the browser wants.
    fn read(&mut self) -> Result<()> {
        let focus = self.browser.scope.focus(self.readings[0].focus.clone());
        let hides_art = self.browser.hides_art;
        match self.readings.iter().position(|it| it.focus == focus && it.hides_art == hides_art) {
            Some(index) if index + 1 == self.readings.len() => return Ok(()),
            Some(index) => self.readings.truncate(index + 1),
            None => {
                let mut profile = self.profile.clone();
                let options = &mut profile.options;
                options.focus = focus;
                if hides_art != self.readings[0].hides_art {
                    let java = &mut options.rewrite.java;
                    (java.hide_art, java.merge_methods) = (hides_art, hides_art);
                }
                self.readings.push(Reading::new(&profile)?);
            }
        }
        self.browser.invalidate();
        Ok(())
    }

    #[cfg(test)]
    pub fn readings(&self) -> usize {
        self.readings.len()
    }
}
