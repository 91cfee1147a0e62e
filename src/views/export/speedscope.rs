//! speedscope's own format: a profile for each thread and event, with its samples in order.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::format::{Encoding, Exporter};
use crate::base::intern::{Handle, Interner, handle};
use crate::base::json::{self, stream};
use crate::profile::{FunctionId, Profile, StackId, Thread, Unit};

handle! {
    /// A position in the file's list of frames.
    struct Row;
}

#[derive(clap::Args)]
pub struct Speedscope {}

#[derive(Serialize)]
struct Document<P> {
    #[serde(flatten)]
    head: serde_json::Value,
    profiles: P,
}

#[derive(Serialize)]
struct Track<S, W> {
    #[serde(flatten)]
    head: serde_json::Value,
    samples: S,
    weights: W,
}

impl Exporter for Speedscope {
    const NAME: &str = "speedscope";
    const ABOUT: &str = "For speedscope, with each thread's samples in order";
    const ENDINGS: &[&str] = &[".speedscope.json", ".speedscope"];
    const ENCODING: Encoding = Encoding::Text;

    fn write(self, profile: Profile, out: &mut dyn Write) -> Result<()> {
        let mut tracks: BTreeMap<_, Vec<(StackId, u64)>> = BTreeMap::new();
        let tables = &profile.for_each(|_, sample, _| {
            let samples = tracks.entry((sample.event, sample.thread)).or_default();
            match samples.last_mut().filter(|(stack, _)| *stack == sample.stack) {
                Some((_, weight)) => *weight = weight.saturating_add(sample.weight),
                None => samples.push((sample.stack, sample.weight)),
            }
            Ok(())
        })?;
        ensure!(!tracks.is_empty(), "there are no samples to write");

        let mut functions: Interner<Row, FunctionId> = Interner::default();
        let used = tables.frames_in(tracks.values().flatten().map(|&(stack, _)| stack));
        let mut rows = vec![0; tables.frames.len()];
        used.iter()
            .for_each(|&it| rows[it.index()] = functions.intern(tables[it].function).index());
        let frames = Vec::from_iter(functions.iter().map(|(_, &function)| {
            json!({"name": tables[function].name, "file": tables[tables[function].module].path})
        }));

        let total =
            |samples: &[(StackId, u64)]| samples.iter().fold(0, |sum, it| it.1.saturating_add(sum));
        let mut tracks = Vec::from_iter(&tracks);
        tracks.sort_by_key(|&(&(event, _), samples)| (event, std::cmp::Reverse(total(samples))));
        let outermost_first = |&(stack, _): &(StackId, u64)| {
            let mut frames = Vec::from_iter(tables.stacks.frames(stack).map(|it| rows[it.index()]));
            frames.reverse();
            frames
        };
        let profiles = tracks.into_iter().map(|(&(event, thread), samples)| {
            let (event, Thread { name, tid, .. }) = (&tables[event], &tables[thread]);
            let is_count = matches!(event.unit, Unit::Count | Unit::HeapBlocks);
            Track {
                head: json!({
                    "type": "sampled",
                    "name": format!("{name} ({tid}), {}", event.name),
                    "unit": if is_count { "none" } else { event.unit.name() },
                    "startValue": 0,
                    "endValue": total(samples),
                }),
                samples: stream(samples.iter().map(outermost_first)),
                weights: stream(samples.iter().map(|&(_, weight)| weight)),
            }
        });
        let head = json!({
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "name": tables.inputs[0].metadata.name,
            "exporter": "simpleperf",
            "warnings": Vec::from_iter(tables.warnings()),
            "shared": {"frames": frames},
        });
        Ok(json::write_line(&Document { head, profiles: stream(profiles) }, out)?)
    }
}
