//! The names and numbers of the kernel's tracepoints.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::format::Format;
use super::{EventType, entries};
use crate::formats::perfdata::event_type::TRACEPOINT;

/// Where tracepoints are looked up.
pub enum Tracepoints {
    /// In tracefs. The function finds it, and is called only once a tracepoint is asked for.
    Tracefs(Box<dyn Fn() -> Result<PathBuf>>),
    /// In a list made beforehand, for an app that may not read tracefs.
    Listed(BTreeMap<String, u64>),
}

impl Tracepoints {
    /// Reads lines of the form `system:name id`.
    pub fn from_list(text: &str) -> Result<Tracepoints> {
        let entry = |(number, line): (usize, &str)| {
            let pair = line.split_once(char::is_whitespace);
            let pair = pair.and_then(|(name, id)| Some((name.to_owned(), id.trim().parse().ok()?)));
            pair.with_context(|| {
                format!("line {number}: expected `system:name id`, but found '{line}'")
            })
        };
        crate::base::text::uncommented_lines(text)
            .map(entry)
            .collect::<Result<_>>()
            .map(Tracepoints::Listed)
    }

    /// The tracepoint `system:name`, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<EventType>> {
        let id = match self {
            Tracepoints::Listed(ids) => ids.get(name).copied(),
            Tracepoints::Tracefs(locate) => {
                let path = locate()?.join("events").join(name.replacen(':', "/", 1)).join("id");
                match fs::read_to_string(&path) {
                    Ok(id) => id.trim().parse().ok(),
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
                        "this user may not read {}, so cannot use the tracepoint {name}; run as \
                         root (`adb root` on a device)",
                        path.display()
                    ),
                    Err(_) => None,
                }
            }
        };
        Ok(id.map(|id| EventType::new(name, TRACEPOINT, id)))
    }

    /// The names of all that this user can see.
    pub fn names(&self) -> Result<Vec<String>> {
        let events = match self {
            Tracepoints::Listed(ids) => return Ok(ids.keys().cloned().collect()),
            Tracepoints::Tracefs(locate) => locate()?.join("events"),
        };
        let mut names = Vec::new();
        for system in entries(&events) {
            let folder = events.join(&system);
            let readable = |name: &String| fs::File::open(folder.join(name).join("id")).is_ok();
            let found = entries(&folder).into_iter().filter(readable);
            names.extend(found.map(|name| format!("{system}:{name}")));
        }
        names.sort();
        Ok(names)
    }

    /// The fields of a tracepoint, if tracefs shows them.
    pub fn format(&self, name: &str) -> Option<Format> {
        let Tracepoints::Tracefs(locate) = self else { return None };
        let (system, name) = name.split_once(':')?;
        let path = locate().ok()?.join("events").join(system).join(name).join("format");
        Some(Format::parse(system, &fs::read_to_string(path).ok()?))
    }
}
