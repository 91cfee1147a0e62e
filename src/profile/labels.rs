//! What sets samples apart besides their thread and stack: section, command line, state, time,
//! CPU and fields.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::metadata::Metadata;
use super::nesting::Innermost;
use super::sample::RawSample;
use super::state::State;
use super::tables::{Labels, LabelsId, Name, Tables, Thread};
use crate::events::{Field, FieldValue};
use crate::formats::perfdata::{Extension, Record};

/// The labels that a view needs. The others stay `None`, so that they split no rows.
#[derive(Clone, Default, PartialEq)]
pub struct WantedLabels {
    pub section: bool,
    pub command_line: bool,
    pub state: bool,
    pub cpu: bool,
    /// Likewise, but an input need not have CPUs.
    pub cpu_if_known: bool,
    /// The length of a time slice, in nanoseconds.
    pub slice: Option<u64>,
    /// Fields of tracepoints.
    pub fields: Vec<&'static str>,
}

/// The labelling stage of one input.
pub struct Labeller {
    wanted: WantedLabels,
    start: u64,
    sections: Innermost,
    /// By pid, and the time from which each holds. A wait is labelled only when it has ended.
    command_lines: BTreeMap<(u32, u64), Option<Name>>,
    /// By event, and then as in `wanted`.
    fields: Vec<Vec<Option<Field>>>,
}

impl Labeller {
    /// For the last input of `tables`.
    pub fn new(wanted: &WantedLabels, tables: &Tables) -> Result<Option<Labeller>> {
        let Some(input) = tables.inputs.last().filter(|_| *wanted != WantedLabels::default())
        else {
            return Ok(None);
        };
        wanted.fields.iter().try_for_each(|field| check_field(field, &input.metadata))?;
        ensure!(
            !wanted.command_line || input.metadata.has_command_lines(),
            "{} has no command lines; record with --cmdlines, or sort by program,pid",
            input.metadata.name
        );
        let fields = input.metadata.events.iter().map(|event| {
            let field = |name: &&str| event.format.as_ref()?.field(name).cloned();
            wanted.fields.iter().map(field).collect()
        });
        let sections = if wanted.section { &input.sections[..] } else { &[] };
        Ok(Some(Labeller {
            wanted: wanted.clone(),
            start: input.start_time,
            sections: Innermost::new(sections, tables),
            command_lines: BTreeMap::new(),
            fields: fields.collect(),
        }))
    }

    /// Follows a record that gives a process its command line, or starts one with its parent's.
    pub fn apply(&mut self, record: &Record, time: u64, tables: &mut Tables) {
        let (pid, line) = match *record {
            _ if !self.wanted.command_line => return,
            Record::Extension(Extension::CommandLine { pid, text, .. }) => {
                (pid, (!text.is_empty()).then(|| tables.name(text)))
            }
            Record::Fork(task) if task.pid != task.parent_pid => {
                (task.pid, self.command_line(task.parent_pid, time))
            }
            _ => return,
        };
        self.command_lines.insert((pid, time), line);
    }

    /// That of a process that was already running is read a little after its first samples.
    fn command_line(&self, pid: u32, time: u64) -> Option<Name> {
        let earlier = self.command_lines.range((pid, 0)..=(pid, time)).next_back();
        earlier
            .or_else(|| self.command_lines.range((pid, time)..=(pid, u64::MAX)).next())?
            .1
            .clone()
    }

    /// Cuts a stretch of a thread's time wherever a label changes.
    pub fn cut(
        &self,
        thread: &Thread,
        mut stretch: Range<u64>,
    ) -> impl Iterator<Item = Range<u64>> {
        std::iter::from_fn(move || {
            let start = Some(stretch.start).filter(|_| !stretch.is_empty())?;
            let slice_end =
                self.slice(start).map_or(u64::MAX, |it| it.end.saturating_add(self.start));
            stretch.start = self.sections.at(thread, start).1.min(slice_end).min(stretch.end);
            Some(start..stretch.start)
        })
    }

    /// The slice that holds `time`, from the start.
    fn slice(&self, time: u64) -> Option<Range<u64>> {
        let (length, elapsed) = (self.wanted.slice?, time.saturating_sub(self.start));
        let start = elapsed - elapsed % length;
        Some(start..start.saturating_add(length))
    }

    /// `raw` is the data of a hit of event `source`, which for a wait is not the sample's own.
    pub fn label(
        &self,
        sample: &RawSample,
        state: State,
        (source, raw): (usize, &[u8]),
        tables: &mut Tables,
    ) -> LabelsId {
        let value = |(&name, field): (&&'static str, &Option<Field>)| {
            let text = match field.as_ref()?.value(raw)? {
                FieldValue::Number(number) => number.to_string(),
                FieldValue::Text(text) => text,
            };
            Some((name, tables.name(text)))
        };
        let fields =
            self.wanted.fields.iter().zip(&self.fields[source]).filter_map(value).collect();
        let Thread { pid, process_name, .. } = &tables[sample.thread];
        let command_line =
            || self.command_line(pid.raw(), sample.time).unwrap_or(process_name.clone());
        let labels = Labels {
            command_line: self.wanted.command_line.then(command_line),
            section: self.sections.at(&tables[sample.thread], sample.time).0.cloned(),
            state: self.wanted.state.then_some(state),
            cpu: sample.cpu.filter(|_| self.wanted.cpu || self.wanted.cpu_if_known),
            slice: self.slice(sample.time).map(|it| it.start),
            fields,
        };
        tables.labels.intern(labels)
    }
}

fn check_field(name: &str, metadata: &Metadata) -> Result<()> {
    let formats = metadata.events.iter().filter(|it| it.has_fields()).flat_map(|it| &it.format);
    let known = Vec::from_iter(formats.flat_map(|it| &it.fields).map(|field| &*field.name));
    ensure!(!known.is_empty(), "{} has no tracepoint with fields to sort by", metadata.name);
    if known.contains(&name) {
        return Ok(());
    }
    let own = Vec::from_iter(known.into_iter().filter(|it| !it.starts_with("common_")));
    bail!("no tracepoint of {} has a field '{name}'; they have {}", metadata.name, own.join(", "))
}
