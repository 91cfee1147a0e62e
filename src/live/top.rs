//! `top`: the hottest functions of the last few seconds.
//!
//! Each period's samples are summed apart and then thrown away, so the table follows the load at
//! once, and memory does not grow with time.

use std::io::Write;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use bstr::{BString, ByteSlice};

use crate::base::text::cat;
use crate::collect::record::{LiveSample, View};
use crate::formats::perfdata::SampleType;
use crate::profile::Key::{self as SortKey, Function, Library, Pid, Thread, Tid};
use crate::profile::{EventInfo, Resolver, RowKey, Tables};
use crate::sys::{Key, Terminal};
use crate::views::report::{self, Listing, Snapshot};

/// What `s` steps through.
const SORTS: [&[SortKey]; 4] =
    [&[Library, Function], &[Thread, Tid, Function], &[Library], &[Thread, Pid]];

const KEYS: &str =
    "q quit  s sort  / filter  Enter callers  c children  e event  K U hide  Space hold";

pub struct TopConfig {
    pub period: Duration,
    pub keys: Vec<SortKey>,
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
    screen: Option<Screen>,
    began: Instant,
    gathering: Snapshot,
    gathering_since: Instant,
    /// The last whole period: its samples, and the records lost in it.
    shown: Snapshot,
    shown_lost: u64,
    has_shown: bool,
    lost_before: u64,
}

/// What the keys have chosen.
struct Screen {
    terminal: Terminal,
    /// The size at the last drawing.
    size: (usize, usize),
    event: usize,
    filter: String,
    is_typing: bool,
    is_held: bool,
    /// The marked row, or while a row is open, how far its callers are scrolled.
    cursor: usize,
    marked: Option<RowKey>,
    open: Option<RowKey>,
    notice: Option<&'static str>,
}

impl Top {
    pub fn new(config: TopConfig) -> Top {
        Top {
            config,
            events: Vec::new(),
            screen: None,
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
        if !self.screen.as_ref().is_some_and(|screen| screen.is_held) {
            self.shown = gathered;
            (self.has_shown, self.shown_lost) = (true, lost - self.lost_before);
        }
        (self.gathering_since, self.lost_before) = (now, lost);
    }

    fn list(&self, event: usize, filter: &str, max_rows: usize, tables: &Tables) -> Listing {
        let (keys, show_children) = (self.config.keys.clone(), self.config.show_children);
        let config = report::Config { keys, show_children, max_rows, ..Default::default() };
        self.shown.list(&self.events, event, filter, tables, &config)
    }

    fn heading(&self, event: usize, samples: u64) -> String {
        format!(
            "Event: {}  Samples: {samples}  Lost: {}  Elapsed: {:.0} s{}{}",
            self.events[event].name,
            self.shown_lost,
            self.began.elapsed().as_secs_f64(),
            if self.config.hide_kernel { "  [kernel hidden]" } else { "" },
            if self.config.hide_user { "  [user hidden]" } else { "" },
        )
    }

    fn print(&self, tables: &Tables, out: &mut dyn Write) -> Result<()> {
        for event in 0..self.events.len() {
            let listing = self.list(event, "", self.config.max_rows, tables);
            writeln!(out, "{}\n{}", self.heading(event, listing.samples), listing.header)?;
            let callers =
                self.has_stacks().then(|| self.shown.callers(event, &self.config.keys, tables));
            for (key, line) in &listing.rows {
                out.write_all(&cat![line, "\n"])?;
                callers.iter().try_for_each(|callers| callers.print(key, out))?;
            }
            writeln!(out)?;
        }
        Ok(out.flush()?)
    }

    fn draw(&self, screen: &mut Screen, tables: &Tables) -> Result<()> {
        /// The heading, the keys and the titles.
        const HEAD: usize = 3;
        screen.size = screen.terminal.size();
        let room = screen.size.1.saturating_sub(HEAD).max(1);
        let max_rows = if screen.open.is_some() { usize::MAX } else { room.max(screen.cursor + 1) };
        let Listing { samples, header, rows } =
            self.list(screen.event, &screen.filter, max_rows, tables);
        let mut heading = self.heading(screen.event, samples);
        heading += if screen.is_held { "  [held]" } else { "" };
        let prompt = match screen.notice {
            Some(notice) => notice.into(),
            None if screen.is_typing => format!("Filter: {}_", screen.filter),
            None if screen.open.is_some() => "q quit  Esc back  Up Down scroll  Space hold".into(),
            None if !screen.filter.is_empty() => {
                format!("Filter: {}  (Esc clears it)", screen.filter)
            }
            None => KEYS.into(),
        };
        let mut lines = vec![heading.into(), prompt.into(), header];

        if let Some(open) = &screen.open {
            let keys = &self.config.keys;
            let row = rows.into_iter().find(|(key, _)| key == open);
            lines.push(row.map_or("No samples in this period.".into(), |(_, line)| line));
            let mut graph = Vec::new();
            self.shown.callers(screen.event, keys, tables).print(open, &mut graph)?;

            screen.cursor = screen.cursor.min(graph.lines().count().saturating_sub(room - 1));
            lines.extend(graph.lines().skip(screen.cursor).take(room).map(BString::from));
            return Ok(screen.terminal.draw(&lines, Some(HEAD))?);
        }
        screen.cursor = screen.cursor.min(rows.len().saturating_sub(1));
        screen.marked = rows.get(screen.cursor).map(|(key, _)| key.clone());
        let first = screen.cursor.saturating_sub(room - 1);
        lines.extend(rows.into_iter().skip(first).map(|(_, line)| line));
        Ok(screen.terminal.draw(&lines, Some(HEAD + screen.cursor - first))?)
    }

    /// Returns whether to go on.
    fn press(&mut self, key: Key, screen: &mut Screen) -> bool {
        let has_stacks = self.has_stacks();
        let config = &mut self.config;
        screen.notice = None;
        match key {
            Key::Char(c) if screen.is_typing => screen.filter.push(c),
            Key::Backspace if screen.is_typing => _ = screen.filter.pop(),
            Key::Enter if screen.is_typing => screen.is_typing = false,
            Key::Escape | Key::Enter if screen.open.is_some() => {
                (screen.open, screen.cursor) = (None, 0)
            }
            Key::Escape => (screen.filter, screen.is_typing) = (String::new(), false),
            Key::Char('q') => return false,
            Key::Up | Key::Char('k') => screen.cursor = screen.cursor.saturating_sub(1),
            Key::Down | Key::Char('j') => screen.cursor += 1,
            Key::PageUp => screen.cursor = screen.cursor.saturating_sub(screen.size.1 / 2),
            Key::PageDown => screen.cursor += screen.size.1 / 2,
            Key::Char(' ') => screen.is_held ^= true,
            Key::Char('K') => config.hide_kernel ^= true,
            Key::Char('U') => config.hide_user ^= true,
            Key::Char('e') => screen.event = (screen.event + 1) % self.events.len(),
            Key::Enter | Key::Char('c') if !has_stacks => {
                screen.notice = Some("That needs call stacks: start top with -g.")
            }
            Key::Char('c') => config.show_children ^= true,
            Key::Enter if !config.keys.contains(&Function) => {
                screen.notice = Some("Only functions have callers: press s to sort by them.")
            }
            Key::Enter => (screen.open, screen.cursor) = (screen.marked.clone(), 0),
            Key::Char('/') => (screen.is_typing, screen.open, screen.cursor) = (true, None, 0),
            Key::Char('s') => {
                let next =
                    SORTS.iter().position(|&keys| keys == config.keys).map_or(0, |at| at + 1);
                config.keys = SORTS[next % SORTS.len()].to_vec();
                (screen.open, screen.cursor) = (None, 0);
            }
            _ => {}
        }
        true
    }

    /// Obeys the keys, and draws whatever has changed. Returns whether to go on.
    fn interact(&mut self, screen: &mut Screen, has_news: bool, tables: &Tables) -> Result<bool> {
        let Some(keys) = screen.terminal.keys() else { return Ok(false) };
        // A key acts on what the key before has put on the screen.
        for key in keys {
            if !self.press(key, screen) {
                return Ok(false);
            }
            self.draw(screen, tables)?;
        }
        if has_news || screen.size != screen.terminal.size() {
            self.draw(screen, tables)?;
        }
        Ok(true)
    }
}

impl View for Top {
    fn begin(&mut self, events: Vec<EventInfo>) -> Result<()> {
        self.events = events;
        (self.began, self.gathering_since) = (Instant::now(), Instant::now());
        self.screen = Terminal::open().map(|terminal| Screen {
            terminal,
            size: (0, 0),
            event: 0,
            filter: String::new(),
            is_typing: false,
            is_held: false,
            cursor: 0,
            marked: None,
            open: None,
            notice: None,
        });
        Ok(())
    }

    fn take(&mut self, Resolver { tables, .. }: &Resolver, sample: &LiveSample) {
        let in_kernel = sample.frames.first().is_some_and(|&frame| tables[frame].in_kernel);
        if !(if in_kernel { self.config.hide_kernel } else { self.config.hide_user }) {
            self.gathering.add(sample.event, sample.thread, sample.frames, sample.record.period);
        }
    }

    fn input(&self) -> Option<BorrowedFd<'_>> {
        self.screen.as_ref()?.terminal.input()
    }

    fn update(
        &mut self,
        Resolver { tables, .. }: &Resolver,
        lost: u64,
        out: &mut dyn Write,
    ) -> Result<bool> {
        let has_news = self.gathering_since.elapsed() >= self.config.period;
        if has_news {
            self.end_period(lost);
        }
        let Some(mut screen) = self.screen.take() else {
            return if has_news { self.print(tables, out).map(|()| true) } else { Ok(true) };
        };
        let goes_on = self.interact(&mut screen, has_news, tables);
        self.screen = Some(screen);
        goes_on
    }

    fn finish(
        &mut self,
        Resolver { tables, .. }: &Resolver,
        lost: u64,
        out: &mut dyn Write,
    ) -> Result<()> {
        let has_printed_all = self.gathering.is_empty() && self.has_shown;
        if self.screen.take().is_some() || has_printed_all {
            return Ok(());
        }
        self.end_period(lost);
        self.print(tables, out)
    }
}
