//! Sections as slices. Those of a track must nest, so one that cannot goes on a further track.

use std::collections::BTreeMap;
use std::io;

use super::proto::{Annotation, Packet, Track, TrackEvent, TrackOwner};
use super::writer::Writer;
use crate::profile::{Name, Section, Tables};

const BEGIN: i32 = 1;
const END: i32 = 2;

/// Unlikely to be among the ids of a system trace that the file may be appended to.
const FIRST_TRACK: u64 = 0x5350_5350 << 32;

/// A thread, or a process and the name of some of its asynchronous sections.
type Owner<'a> = (i32, Result<i32, &'a Name>);

struct Lane {
    track: u64,
    /// Where its open slices end, outermost first.
    ends: Vec<u64>,
}

impl Lane {
    fn end_slices(&mut self, until: u64, writer: &mut Writer) -> io::Result<()> {
        while let Some(end) = self.ends.pop_if(|end| *end <= until) {
            let event =
                TrackEvent { kind: Some(END), track: Some(self.track), ..TrackEvent::default() };
            writer.write_at(end, Packet { track_event: Some(event), ..Packet::default() })?;
        }
        Ok(())
    }

    fn admits(&self, section: &Section) -> bool {
        self.ends.last().is_none_or(|&end| !section.is_async && end >= section.time.end)
    }
}

pub fn write(tables: &Tables, writer: &mut Writer) -> io::Result<()> {
    let mut owners: BTreeMap<Owner, Vec<&Section>> = BTreeMap::new();
    for section in &tables.inputs[0].sections {
        let thread = &tables[section.thread];
        let within = if section.is_async { Err(&section.name) } else { Ok(thread.tid.id) };
        owners.entry((thread.pid.id, within)).or_default().push(section);
    }
    writer.begin_sequence(Packet::default())?;
    let mut last_track = FIRST_TRACK;
    let mut add_track = |track: Track, writer: &mut Writer| {
        last_track += 1;
        let track = Some(Track { uuid: Some(last_track), ..track });
        writer.write(Packet { track, ..Packet::default() }).map(|()| last_track)
    };
    let mut processes = BTreeMap::new();
    for ((pid, within), sections) in owners {
        let owner = Some(TrackOwner { pid: Some(pid), tid: within.ok() });
        let mut lanes = Vec::new();
        let parent = match (within, processes.get(&pid)) {
            (Ok(_), _) => add_track(Track { thread: owner, ..Track::default() }, writer)?,
            (_, Some(&track)) => track,
            _ => {
                let track = add_track(Track { process: owner, ..Track::default() }, writer)?;
                *processes.entry(pid).or_insert(track)
            }
        };
        lanes.extend(within.is_ok().then(|| Lane { track: parent, ends: Vec::new() }));
        for section in sections {
            lanes.iter_mut().try_for_each(|lane| lane.end_slices(section.time.start, writer))?;
            let index = lanes.iter().position(|lane| lane.admits(section)).unwrap_or(lanes.len());
            if index == lanes.len() {
                let name = Some(within.err().map_or("sections", |name| name).to_owned());
                let track =
                    add_track(Track { name, parent: Some(parent), ..Track::default() }, writer)?;
                lanes.push(Lane { track, ends: Vec::new() });
            }
            lanes[index].ends.push(section.time.end);
            begin(section, lanes[index].track, writer)?;
        }
        lanes.iter_mut().try_for_each(|lane| lane.end_slices(u64::MAX, writer))?;
    }
    Ok(())
}

fn begin(section: &Section, track: u64, writer: &mut Writer) -> io::Result<()> {
    let unfinished = || Annotation { name: Some("unfinished".into()), flag: Some(true) };
    let event = TrackEvent {
        kind: Some(BEGIN),
        track: Some(track),
        name: Some(section.title.to_string()),
        annotations: section.is_partial.then(unfinished).into_iter().collect(),
    };
    writer.write_at(section.time.start, Packet { track_event: Some(event), ..Packet::default() })
}
