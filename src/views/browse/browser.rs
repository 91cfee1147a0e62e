//! Which page is up, what is in scope, and the keys that work on every page.

use std::rc::Rc;

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::{Position, Rect};

use super::calls::Calls;
use super::canvas::Canvas;
use super::chrome::Chrome;
use super::figures::Measure;
use super::page::{Context, Page, Reply, Settings};
use super::pages::{Code, FUNCTIONS, Flame, Help, Outline, SORTS, Sections, Table, Time};
use super::samples::{Samples, ShownEvent};
use super::scope::{Narrowing, Scope};
use super::tree::Towards;
use crate::base::screen::Key;
use crate::base::{logger, values};
use crate::profile::Key::{
    self as SortKey, CommandLine, Function, Library, Pid, Program, Thread, Tid,
};
use crate::profile::Module;
use crate::views::annotate;

const TABS: [&str; 8] =
    ["Functions", "Top-down", "Bottom-up", "Flame", "Threads", "Libs", "Sections", "Time"];

/// A live view has only the tabs before those of sections and time.
const LIVE_TABS: usize = 6;

/// How to begin.
pub struct Config {
    pub keys: Vec<SortKey>,
    /// Whether functions are ordered by their total cost.
    pub show_children: bool,
    pub hide_kernel: bool,
    pub hide_user: bool,
    pub code: annotate::Config,
}

struct Slot {
    page: Box<dyn Page>,
    is_stale: bool,
    /// The search that it was opened from.
    outer_search: String,
}

impl Slot {
    fn new(page: Box<dyn Page>) -> Slot {
        Slot { page, is_stale: true, outer_search: String::new() }
    }
}

/// What is being typed.
enum Prompt {
    Search,
    Time(String),
}

pub struct Browser {
    pub title: String,
    pub(super) scope: Scope,
    pub(super) hides_art: bool,
    /// Whether a live view is to keep its samples.
    pub is_held: bool,
    is_live: bool,
    settings: Settings,
    /// `None` after a change to the samples or the scope.
    calls: Option<Rc<Calls>>,
    /// The tabs, and after them the pages that have been opened on top of one.
    slots: Vec<Slot>,
    tab: usize,
    /// For each narrowing, the tab that it was chosen on.
    origins: Vec<usize>,
    prompt: Option<Prompt>,
    pub(super) notice: Option<String>,
    messages_seen: usize,
    buttons: Vec<(Rect, Key)>,
}

impl Browser {
    pub fn new(config: Config, samples: &Samples, has_stacks: bool) -> Browser {
        let Config { keys, show_children, hide_kernel, hide_user, mut code } = config;
        (code.show_source, code.source_context, code.assembly_context) = (true, 12, usize::MAX);
        let mut threads: Vec<&[SortKey]> = vec![&[Thread, Pid, Tid], &[Thread], &[Program]];
        if samples.is_diff() {
            threads.remove(0);
        } else if samples.tables().inputs.iter().any(|it| it.metadata.has_command_lines()) {
            threads.insert(0, &[CommandLine, Pid]);
        }
        let pages: [Box<dyn Page>; TABS.len()] = [
            Box::<Table>::default(),
            Box::new(Outline::new(Towards::Callees)),
            Box::new(Outline::new(Towards::Callers)),
            Box::<Flame>::default(),
            Box::new(Table::sorted_by(&threads)),
            Box::new(Table::sorted_by(&[&[Library]])),
            Box::<Sections>::default(),
            Box::<Time>::default(),
        ];
        let has_samples = |event: &ShownEvent| samples.sums.of_event(event.id).next().is_some();
        let event = samples.events.iter().position(has_samples).unwrap_or(0);
        let order = if show_children { Measure::Total } else { Measure::Own };
        Browser {
            title: String::new(),
            scope: Scope { event, hide_kernel, hide_user, ..Scope::default() },
            hides_art: false,
            is_held: false,
            is_live: samples.timeline.is_none(),
            settings: Settings {
                keys,
                order,
                has_stacks,
                swaps_amounts: false,
                search: String::new(),
                code,
            },
            calls: None,
            slots: pages.map(Slot::new).into(),
            tab: 0,
            origins: Vec::new(),
            prompt: None,
            notice: None,
            messages_seen: 0,
            buttons: Vec::new(),
        }
    }

    /// To be called when the samples have changed.
    pub fn invalidate(&mut self) {
        self.calls = None;
        self.restyle();
    }

    fn restyle(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.is_stale = true);
    }

    fn tabs(&self) -> &'static [&'static str] {
        if self.is_live { &TABS[..LIVE_TABS] } else { &TABS }
    }

    fn has_opened_page(&self) -> bool {
        self.slots.len() > TABS.len()
    }

    /// The page that is up, once it is up to date.
    fn page<'a, 's>(
        &'a mut self,
        samples: &'a mut Samples<'s>,
    ) -> (&'a mut dyn Page, Context<'a, 's>) {
        let index = if self.has_opened_page() { self.slots.len() - 1 } else { self.tab };
        let Browser { scope, settings, calls, slots, .. } = self;
        let keys = if settings.keys.contains(&Function) { &settings.keys } else { FUNCTIONS };
        let calls = calls.get_or_insert_with(|| Rc::new(Calls::new(samples, scope, keys)));
        let (slot, mut context) = (&mut slots[index], Context { samples, scope, calls, settings });
        if std::mem::take(&mut slot.is_stale) {
            slot.page.refresh(&mut context);
        }
        (&mut *slot.page, context)
    }

    pub fn draw(&mut self, samples: &mut Samples, area: Rect) -> Buffer {
        let mut canvas = Canvas { buffer: Buffer::empty(area), buttons: Vec::new() };
        let (page, context) = self.page(samples);
        page.draw(&context, &mut canvas, Chrome::body(area));
        let (selection, mut hints) = (page.describe(&context), page.hints().to_vec());
        if samples.events.len() > 1 {
            hints.insert(hints.len().min(2), ("e", Key::Char('e'), "event"));
        }
        if !self.is_live && samples.tables().modules.iter().any(Module::is_java) {
            hints.insert(hints.len().min(4), ("A", Key::Char('A'), "ART"));
        }
        hints.extend(self.is_live.then_some(("Space", Key::Char(' '), "hold")));

        let messages = logger::held();
        if let Some(message) =
            messages.get(std::mem::replace(&mut self.messages_seen, messages.len()))
        {
            self.notice = Some(format!("Warning (? shows all): {message}"));
        }
        let (scope, search) = (&self.scope, &self.settings.search);
        let states = [
            (!search.is_empty(), format!("/{search}")),
            (scope.hide_kernel, "no kernel".into()),
            (scope.hide_user, "no user".into()),
            (self.hides_art, "no ART".into()),
            (self.is_held, "held".into()),
            (
                !messages.is_empty(),
                if messages.len() == 1 {
                    "warning".into()
                } else {
                    format!("{} warnings", messages.len())
                },
            ),
        ];
        let (title, notice) = (self.title.clone(), self.notice.clone());
        let chrome = Chrome {
            title: &title,
            tabs: self.tabs(),
            tab: self.tab,
            states: states.into_iter().filter(|it| it.0).map(|it| it.1).collect(),
            selection,
            notice: notice.as_deref(),
            prompt: self.prompt.as_ref().map(|prompt| match prompt {
                Prompt::Search => format!("Search: {search}_"),
                Prompt::Time(text) => format!("Seconds from the start, as FROM,TO: {text}_"),
            }),
            hints,
            can_go_back: self.has_opened_page() || !search.is_empty() || !self.origins.is_empty(),
        };
        chrome.draw(&self.page(samples).1, &mut canvas);
        self.buttons = canvas.buttons;
        canvas.buffer
    }

    /// Returns whether to go on.
    pub fn press(&mut self, key: Key, samples: &mut Samples) -> bool {
        self.notice = None;
        let Some(key) = self.type_in(key) else { return true };
        let key = match key {
            Key::Click(x, y) => self
                .buttons
                .iter()
                .find(|it| it.0.contains(Position { x, y }))
                .map_or(key, |it| it.1),
            Key::Char('h') => Key::Left,
            Key::Char('j') => Key::Down,
            Key::Char('k') => Key::Up,
            Key::Char('l') => Key::Right,
            Key::Char('g') => Key::Home,
            Key::Char('G') => Key::End,
            Key::Backspace => Key::Escape,
            key => key,
        };
        let (page, mut context) = self.page(samples);
        match page.press(key, &mut context) {
            Reply::Pass(Key::Char('q')) => return false,
            Reply::Pass(key) => self.obey(key, samples),
            Reply::Narrow(narrowing) => self.narrow(narrowing),
            Reply::Notice(notice) => self.notice = Some(notice),
            Reply::Done => {}
        }
        true
    }

    /// Gives back a key that is not for the prompt.
    fn type_in(&mut self, key: Key) -> Option<Key> {
        let text = match &mut self.prompt {
            Some(Prompt::Search) => &mut self.settings.search,
            Some(Prompt::Time(text)) => text,
            None => return Some(key),
        };
        match key {
            Key::Char(c) => text.push(c),
            Key::Backspace => _ = text.pop(),
            Key::Escape => {
                text.clear();
                self.prompt = None;
            }
            Key::Enter => {
                if let Some(Prompt::Time(text)) = self.prompt.take() {
                    match values::time_range(&text) {
                        Ok(time) => self.narrow(Narrowing::Time(time)),
                        Err(error) => self.notice = Some(error.to_string()),
                    }
                }
                return None;
            }
            key => {
                self.prompt = None;
                return Some(key);
            }
        }
        self.restyle();
        None
    }

    fn obey(&mut self, key: Key, samples: &mut Samples) {
        let tabs = self.tabs().len();
        match key {
            Key::Char(digit @ '1'..='8') => {
                self.switch_to((digit as usize - '1' as usize).min(tabs - 1))
            }
            Key::Tab => self.switch_to((self.tab + 1) % tabs),
            Key::BackTab => self.switch_to((self.tab + tabs - 1) % tabs),
            Key::Escape => self.go_back(),
            Key::Char('?') => self.open(Box::<Help>::default()),
            Key::Char('/') => self.prompt = Some(Prompt::Search),
            Key::Char(' ') => self.is_held ^= self.is_live,
            Key::Char('T' | 'A') if self.is_live => {
                self.notice = Some("That needs a recording.".into())
            }
            Key::Char('T') => self.prompt = Some(Prompt::Time(String::new())),
            Key::Char('A') => self.hides_art ^= true,
            Key::Char('c' | 'f') if !self.settings.has_stacks => {
                self.notice = Some("That needs call stacks, which -g gives.".into())
            }
            Key::Char('c') => {
                let is_own = self.settings.order == Measure::Own;
                self.settings.order = if is_own { Measure::Total } else { Measure::Own };
                self.restyle();
            }
            Key::Char('%') => self.settings.swaps_amounts ^= true,
            Key::Char(key @ ('a' | 'f' | 'd')) => self.visit_function(key, samples),
            Key::Char(key @ ('e' | 'K' | 'U' | 's')) => {
                let Browser { scope, settings, .. } = self;
                match key {
                    'e' => scope.event = (scope.event + 1) % samples.events.len(),
                    'K' => scope.hide_kernel ^= true,
                    'U' => scope.hide_user ^= true,
                    // Ids mean nothing in another run.
                    _ if self.tab != 0 || self.slots.len() > TABS.len() || samples.is_diff() => {
                        return;
                    }
                    _ => {
                        let next =
                            SORTS.iter().position(|&it| it == settings.keys).map_or(0, |at| at + 1);
                        settings.keys = SORTS[next % SORTS.len()].to_vec();
                    }
                }
                self.invalidate();
            }
            _ => {}
        }
    }

    fn visit_function(&mut self, key: char, samples: &mut Samples) {
        let (page, Context { calls, samples, .. }) = self.page(samples);
        let Some(row) = page.function().map(|row| calls.row(row)) else { return };
        let (identity, tables) = (row.identity, samples.tables());
        let path = row.frame.map(|frame| &tables[tables[frame].mapped].path);
        let library =
            path.map(|path| samples.library_names.map_or(path, |it| &it[path]).to_string());
        match (key, library) {
            ('a', _) => self.open(Box::new(Code::of(identity))),
            ('f', _) => self.open(Box::new(Outline::around(identity))),
            (_, Some(library)) => self.narrow(Narrowing::Library(library)),
            _ => {}
        }
    }

    /// A search belongs to the page that it was typed on.
    fn open(&mut self, page: Box<dyn Page>) {
        let outer_search = std::mem::take(&mut self.settings.search);
        self.slots.push(Slot { outer_search, ..Slot::new(page) });
    }

    fn switch_to(&mut self, tab: usize) {
        if let Some(first) = self.slots.drain(TABS.len()..).next() {
            self.settings.search = first.outer_search;
        }
        self.tab = tab;
    }

    fn narrow(&mut self, narrowing: Narrowing) {
        if self.scope.in_effect().any(|it| *it == narrowing) {
            return self.switch_to(0);
        }
        self.scope.narrowings.push(narrowing);
        self.origins.push(self.tab);
        self.switch_to(0);
        if !self.settings.keys.contains(&Function) {
            self.settings.keys = FUNCTIONS.to_vec();
        }
        self.settings.search.clear();
        self.slots[0] = Slot::new(Box::<Table>::default());
        self.invalidate();
    }

    fn go_back(&mut self) {
        if !self.settings.search.is_empty() {
            self.settings.search.clear();
            self.restyle();
        } else if self.has_opened_page() {
            self.settings.search =
                self.slots.pop().map(|slot| slot.outer_search).unwrap_or_default();
        } else {
            self.widen();
        }
    }

    /// Undoes the last narrowing.
    pub(super) fn widen(&mut self) {
        if let Some(tab) = self.origins.pop() {
            self.scope.narrowings.pop();
            self.switch_to(tab);
            self.invalidate();
        }
    }
}
