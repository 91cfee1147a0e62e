//! `top`: the hottest functions of the last few seconds.
//!
//! Each period's samples are summed apart and then thrown away, so the table follows the load at
//! once, and memory does not grow with time.

use std::io::Write;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::base::intern::Handle;
use crate::base::screen::Screen;
use crate::base::text::with_commas;
use crate::collect::record::{LiveSample, View};
use crate::formats::perfdata::SampleType;
use crate::profile::{EventId, EventInfo, Key, Resolver, Tables};
use crate::views::annotate::{self, Disassembler};
use crate::views::browse::{self, Browser, Samples, ShownEvent};
use crate::views::report::{self, Snapshot};

pub struct TopConfig {
    pub period: Duration,
    pub keys: Vec<Key>,
    pub show_children: bool,
    pub hide_kernel: bool,
    pub hide_user: bool,
    /// The most rows in a plain snapshot.
    pub max_rows: usize,
}

pub struct Top {
    config: TopConfig,
    events: Vec<EventInfo>,
    /// Without it, snapshots are printed one after another.
    display: Option<Display>,
    began: Instant,
    gathering: Snapshot,
    gathering_since: Instant,
    /// The last whole period: its samples, and the records lost in it.
    shown: Snapshot,
    shown_lost: u64,
    has_shown: bool,
    lost_before: u64,
}

/// The screen of `browse`.
struct Display {
    screen: Screen,
    events: Vec<ShownEvent>,
    /// Made at the first update.
    browser: Option<Browser>,
}

impl Top {
    pub fn new(config: TopConfig) -> Top {
        Top {
            config,
            events: Vec::new(),
            display: None,
            began: Instant::now(),
            gathering: Snapshot::default(),
            gathering_since: Instant::now(),
            shown: Snapshot::default(),
            has_shown: false,
            shown_lost: 0,
            lost_before: 0,
        }
    }

    fn has_stacks(&self) -> bool {
        self.events[0].attr.is_some_and(|it| it.sample_type.contains(SampleType::CALLCHAIN))
    }

    fn end_period(&mut self, lost: u64) {
        let (now, gathered) = (Instant::now(), std::mem::take(&mut self.gathering));
        let mut browser = self.display.as_mut().and_then(|it| it.browser.as_mut());
        if !browser.as_ref().is_some_and(|browser| browser.is_held) {
            self.shown = gathered;
            (self.has_shown, self.shown_lost) = (true, lost - self.lost_before);
            browser.iter_mut().for_each(|browser| browser.invalidate());
        }
        (self.gathering_since, self.lost_before) = (now, lost);
    }

    fn print(&self, tables: &Tables, out: &mut dyn Write) -> Result<()> {
        let TopConfig { ref keys, show_children, max_rows, hide_kernel, hide_user, .. } =
            self.config;
        let config =
            report::Config { keys: keys.clone(), show_children, max_rows, ..Default::default() };
        for (index, event) in self.events.iter().enumerate() {
            writeln!(
                out,
                "Event: {}  Samples: {}  Lost: {}  Elapsed: {:.0} s{}{}",
                event.name,
                self.shown.samples(index),
                self.shown_lost,
                self.began.elapsed().as_secs_f64(),
                if hide_kernel { "  [kernel hidden]" } else { "" },
                if hide_user { "  [user hidden]" } else { "" },
            )?;
            self.shown.print((&self.events, index), self.has_stacks(), tables, &config, out)?;
            writeln!(out)?;
        }
        Ok(out.flush()?)
    }

    /// Obeys the keys, and draws whatever has changed. Returns whether to go on.
    fn interact(&mut self, has_news: bool, resolver: &mut Resolver) -> Result<bool> {
        let has_stacks = self.has_stacks();
        let Some(Display { screen, events, browser }) = &mut self.display else { return Ok(true) };
        let Snapshot { sums, stacks } = &self.shown;
        let samples = &mut Samples {
            resolver,
            sums,
            stacks: Some(stacks),
            events,
            timeline: None,
            library_names: None,
        };
        let browser = browser.get_or_insert_with(|| {
            let TopConfig { ref keys, show_children, hide_kernel, hide_user, .. } = self.config;
            let disassembler = Disassembler::find(None, None).ok();
            let code = annotate::Config { disassembler, ..Default::default() };
            let config =
                browse::Config { keys: keys.clone(), show_children, hide_kernel, hide_user, code };
            Browser::new(config, samples, has_stacks)
        });
        let period = self.config.period.as_secs_f64();
        browser.title = match (self.has_shown, self.shown_lost) {
            (false, _) => format!("Sampling for {period} s…"),
            (_, 0) => format!("Last {period} s"),
            (_, lost) => format!("Last {period} s, {} lost", with_commas(lost)),
        };
        let Some(keys) = screen.keys(Duration::ZERO) else { return Ok(false) };
        if has_news || screen.was_resized() {
            screen.draw(browser.draw(samples, screen.area()))?;
        }
        // A key acts on what the key before has put on the screen.
        for key in keys {
            if !browser.press(key, samples) {
                return Ok(false);
            }
            screen.draw(browser.draw(samples, screen.area()))?;
        }
        Ok(true)
    }
}

impl View for Top {
    fn begin(&mut self, events: Vec<EventInfo>) -> Result<()> {
        let shown = |(index, it): (usize, &EventInfo)| ShownEvent {
            id: EventId::from_index(index),
            name: it.name.clone(),
            unit: it.unit,
        };
        self.display = Screen::open().map(|screen| Display {
            screen,
            events: events.iter().enumerate().map(shown).collect(),
            browser: None,
        });
        self.events = events;
        (self.began, self.gathering_since) = (Instant::now(), Instant::now());
        Ok(())
    }

    fn take(&mut self, Resolver { tables, .. }: &Resolver, sample: &LiveSample) {
        let in_kernel = sample.frames.first().is_some_and(|&frame| tables[frame].in_kernel);
        let is_hidden = if in_kernel { self.config.hide_kernel } else { self.config.hide_user };
        // On the screen, a key brings them back.
        if !is_hidden || self.display.is_some() {
            self.gathering.add(sample.event, sample.thread, sample.frames, sample.record.period);
        }
    }

    fn input(&self) -> Option<BorrowedFd<'_>> {
        self.display.as_ref()?.screen.input()
    }

    fn update(&mut self, resolver: &mut Resolver, lost: u64, out: &mut dyn Write) -> Result<bool> {
        let has_news = self.gathering_since.elapsed() >= self.config.period;
        if has_news {
            self.end_period(lost);
        }
        if has_news && self.display.is_none() {
            self.print(&resolver.tables, out)?;
        }
        self.interact(has_news, resolver)
    }

    fn finish(
        &mut self,
        Resolver { tables, .. }: &mut Resolver,
        lost: u64,
        out: &mut dyn Write,
    ) -> Result<()> {
        let has_printed_all = self.gathering.is_empty() && self.has_shown;
        if self.display.take().is_some() || has_printed_all {
            return Ok(());
        }
        self.end_period(lost);
        self.print(tables, out)
    }
}
