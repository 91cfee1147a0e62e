//! What the browser asks of each of its pages.

use std::rc::Rc;

use ratatui_core::layout::Rect;

use super::calls::{Calls, NEW};
use super::canvas::Canvas;
use super::figures::{Figures, Measure};
use super::samples::Samples;
use super::scope::{Narrowing, Scope};
use crate::base::screen::Key;
use crate::profile::{self, RowId};
use crate::views::annotate;

/// How to show the samples.
pub struct Settings {
    /// What sets the first table's rows apart.
    pub keys: Vec<profile::Key>,
    pub order: Measure,
    pub has_stacks: bool,
    /// Whether the unit's usual form, shares or amounts, is swapped for the other.
    pub swaps_amounts: bool,
    pub search: String,
    pub code: annotate::Config,
}

pub struct Context<'a, 's> {
    pub samples: &'a mut Samples<'s>,
    pub scope: &'a Scope,
    /// Its rows are functions.
    pub calls: &'a Rc<Calls>,
    pub settings: &'a Settings,
}

impl Context<'_, '_> {
    pub fn figures<'a>(&self, calls: &'a Calls, main: Measure) -> Figures<'a> {
        let Settings { has_stacks, swaps_amounts, .. } = *self.settings;
        let shows_amounts = calls.unit.is_memory() != swaps_amounts;
        let main = if has_stacks { main } else { Measure::Own };
        let (pair, whole) = (calls.pair.as_ref(), calls.whole[NEW].weight);
        Figures { pair, whole, unit: calls.unit, main, shows_both: has_stacks, shows_amounts }
    }
}

/// What a page makes of a key.
pub enum Reply {
    Done,
    /// The key is for the browser, if for anyone.
    Pass(Key),
    Narrow(Narrowing),
    Notice(String),
}

/// A key as the bottom line shows it, what a click on it presses, and what it does.
pub type Hint = (&'static str, Key, &'static str);

pub const CALLERS: Hint = ("f", Key::Char('f'), "callers");
pub const SOURCE: Hint = ("a", Key::Char('a'), "source");
pub const SEARCH: Hint = ("/", Key::Char('/'), "search");

pub trait Page {
    /// Catches up with other samples, scope or settings. Only this may pass over stacks, so that
    /// moving about costs nothing.
    fn refresh(&mut self, context: &mut Context);

    fn draw(&mut self, context: &Context, canvas: &mut Canvas, area: Rect);

    fn press(&mut self, key: Key, context: &mut Context) -> Reply;

    fn hints(&self) -> &'static [Hint];

    /// The selected function.
    fn function(&self) -> Option<RowId> {
        None
    }

    /// What is selected, in full.
    fn describe(&self, context: &Context) -> String {
        self.function().map(|row| context.calls.describe(row)).unwrap_or_default()
    }
}
