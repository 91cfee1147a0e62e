//! Samples summed into rows.

use std::cmp::Reverse;

use crate::base::error::Error;
use crate::profile::{self, Aggregate, Depth, Event, Grouping, Key, Profile, Totals, Unit, Value};

impl Profile {
    /// Sums the samples of the first event that has any, into a row for each value of `keys`.
    /// [`Profile::event`] chooses another.
    ///
    /// ```
    /// use simpleperf::{Key, Profile};
    ///
    /// # fn main() -> Result<(), simpleperf::Error> {
    /// let profile = Profile::open("tests/recordings/x86_64.data")?;
    /// let table = profile.aggregate(&[Key::Library, Key::Function])?;
    /// assert_eq!(table.rows().map(|row| row.own()).sum::<u64>(), table.total());
    /// let hottest = table.rows().next().unwrap();
    /// println!("{} has {} of {}", hottest.value(Key::Function), hottest.own(), table.total());
    /// # Ok(()) }
    /// ```
    pub fn aggregate(&self, keys: &[Key]) -> Result<Table, Error> {
        let mut profile = self.clone();
        if keys.iter().any(|key| key.needs_branches()) {
            profile.options.depth = Depth::Branches;
        }
        profile.options.sort_by(keys, Key::SLICE);
        let (depth, only) = (profile.options.depth, &profile.options.take_row_filter());
        let totals @ Totals { tables, sums } = &Totals::read(&profile).map_err(Error::classify)?;
        let event = totals.events().chain(tables.shown_events.iter().copied()).next();
        let event = event.ok_or_else(|| Error::Input("no event was sampled".into()))?;
        let grouping = Grouping { keys, depth, only, library_names: None };
        let all =
            Aggregate::new(sums.of_event(event), &tables.stacks, tables, &grouping, |_, _| {});
        let mut rows = Vec::from_iter(all.rows.into_iter().map(Row));
        let rank = |row: &Row| Reverse((row.own(), row.inclusive()));
        rows.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.0.key.compare(&b.0.key, keys)));
        let (event, warnings) = (tables[event].clone(), tables.warnings().collect());
        Ok(Table { event, total: all.total.weight, rows, warnings })
    }
}

/// The result of [`Profile::aggregate`].
pub struct Table {
    event: Event,
    total: u64,
    rows: Vec<Row>,
    warnings: Vec<String>,
}

impl Table {
    /// The event's name.
    pub fn event(&self) -> &str {
        &self.event.name
    }

    /// What the weights measure.
    pub fn unit(&self) -> Unit {
        self.event.unit
    }

    /// The weight of all the samples.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The rows, from the greatest own weight down.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &Row> {
        self.rows.iter()
    }

    /// Why the figures may be wrong, such as lost samples.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// One row of a [`Table`].
pub struct Row(profile::Row);

impl Row {
    /// What it has for one of the table's keys.
    pub fn value(&self, key: Key) -> Value<'_> {
        self.0.key.value(key)
    }

    /// The weight of the samples that were taken in it.
    pub fn own(&self) -> u64 {
        self.0.own.weight
    }

    /// That, and the weight of those that have it among their callers. Recursion counts once.
    pub fn inclusive(&self) -> u64 {
        self.0.inclusive.weight
    }

    /// How many samples were taken in it.
    pub fn samples(&self) -> u64 {
        self.0.own.samples
    }
}
