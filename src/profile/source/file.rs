//! Opening an input, and choosing the source that reads it.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context as _, Result, ensure};

use super::context::{Context, Source};
use super::heap::{Heap, HeapSource};
use super::recording::{self, RecordingSource};
use super::sections::Survey;
use super::trace::{self, TraceSource};
use crate::base::bytes::Bytes;
use crate::formats::perfdata::{self, Recording, SampleType};
use crate::profile::metadata::Metadata;
use crate::profile::options::{Depth, Options};
use crate::profile::resolver::Resolver;

#[derive(Clone)]
enum Contents {
    Recording(Rc<Recording>),
    Trace(Bytes),
}

/// An open recording or protobuf trace.
#[derive(Clone)]
pub struct File {
    contents: Contents,
    pub metadata: Metadata,
}

impl File {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path) -> Result<File> {
        let name = path.display().to_string();
        let cannot_read = || format!("cannot read {name}");
        let source = perfdata::Source::open(path).with_context(cannot_read)?;
        let (metadata, contents) = if source.starts_with(crate::formats::trace::MAGIC.as_bytes()) {
            let bytes = source.part(0, source.len())?;
            (trace::metadata(&bytes), Contents::Trace(bytes))
        } else {
            let recording = Recording::from_source(source, name.clone())?;
            (recording::metadata(&recording), Contents::Recording(recording.into()))
        };
        let metadata = metadata.with_context(cannot_read)?;
        Ok(File { contents, metadata: Metadata { name, ..metadata } })
    }

    /// The perf.data file, unless it is a protobuf trace.
    pub fn recording(&self) -> Option<&Recording> {
        match &self.contents {
            Contents::Recording(recording) => Some(recording),
            Contents::Trace(_) => None,
        }
    }

    /// Checks that it has what `options` ask for, and describes it as they would show it.
    pub(in crate::profile) fn prepare(
        &self,
        options: &Options,
        resolver: &mut Resolver,
    ) -> Result<(Metadata, Option<Rc<Heap>>)> {
        let (mut metadata, name) = (self.metadata.clone(), &self.metadata.name);
        let (needs_cpus, needs_branches) = (
            !options.filter.cpus.is_everything() || options.labels.cpu,
            options.depth == Depth::Branches,
        );
        let mut heap = None;
        if let Some(recording) = self.recording() {
            resolver.prepare_for(recording).with_context(|| format!("cannot read {name}"))?;
            let has = |field| recording.events.iter().all(|it| it.attr.sample_type.contains(field));
            ensure!(
                !needs_cpus || has(SampleType::CPU),
                "{name} does not say what CPU a sample was on; Linux perf needs --sample-cpu for that"
            );
            ensure!(
                !needs_branches || has(SampleType::BRANCH_STACK),
                "{name} has no branch stacks; record it with -b or -j"
            );
            let clock = recording.meta.get("clockid").unwrap_or("perf");
            if let Some(wanted) = options.filter.times.as_ref().map(|times| &times.clock) {
                ensure!(
                    wanted == clock,
                    "the filter file's times are by the {wanted} clock, but {name} was recorded with the {clock} clock"
                );
            }
            heap = Heap::open(recording, &options.heap, &mut metadata)?.map(Rc::new);
        } else {
            ensure!(
                !needs_cpus,
                "{name} is a protobuf trace, which does not say what CPU a sample was on"
            );
            ensure!(!needs_branches, "{name} is a protobuf trace, which has no branch stacks");
        }
        ensure!(heap.is_some() || !options.heap.is_explicit(), "{name} is not a heap recording");
        Ok((metadata, heap))
    }

    /// When it began, or failing that when its first sample was taken.
    pub(in crate::profile) fn start_time(&self) -> Result<u64> {
        let time = match (self.metadata.start_time(), &self.contents) {
            (Some(time), _) => Ok(Some(time)),
            (_, Contents::Recording(recording)) => recording::first_time(recording),
            (_, Contents::Trace(bytes)) => trace::first_time(bytes),
        };
        Ok(time.with_context(|| format!("cannot read {}", self.metadata.name))?.unwrap_or(0))
    }

    pub(in crate::profile) fn survey(&self, context: &mut Context) -> Result<Survey> {
        let pauses = self.metadata.pauses().into_iter().collect();
        self.recording().map_or(Ok(Survey::default()), |it| Survey::read(it, &pauses, context))
    }

    pub(in crate::profile) fn source(
        &self,
        heap: Option<Rc<Heap>>,
        context: &mut Context,
    ) -> Result<Box<dyn Source>> {
        Ok(match (&self.contents, heap) {
            (Contents::Recording(it), Some(heap)) => Box::new(HeapSource::new(it, heap, context)?),
            (Contents::Recording(it), None) => Box::new(RecordingSource::new(it, context)?),
            (Contents::Trace(bytes), _) => {
                Box::new(TraceSource::new(bytes, &self.metadata, context)?)
            }
        })
    }
}
