//! perf.data as the crate's users see it: records, before any of them is resolved.

use std::path::Path;

use super::merge::merge;
use super::reader::Recording;
use super::timeline::Timeline;
use super::{RawRecord, kind};
use crate::base::error::Error;
use crate::base::staged_file::{Access, StagedFile};

/// An open perf.data file of simpleperf or Linux perf. [`Profile`](crate::Profile) gives its samples
/// with their names; this gives its records as they are, and writes new files of them.
///
/// ```
/// use simpleperf::{PerfData, Record};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("main-thread.data");
/// let whole = PerfData::open("tests/recordings/arm64.data")?;
/// let is_kept = |record: &Record| record.sample().is_none_or(|it| it.pid == it.tid);
/// PerfData::write(&[whole], &path, is_kept)?;
///
/// let records: Vec<Record> = PerfData::open(&path)?.records().collect::<Result<_, _>>()?;
/// assert_eq!(records.iter().filter_map(Record::sample).count(), 19);
/// # Ok(()) }
/// ```
pub struct PerfData(Recording);

impl PerfData {
    /// Opens `path`, which may be gzipped. `-` is standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<PerfData, Error> {
        Recording::open(path.as_ref()).map(PerfData).map_err(Error::classify)
    }

    /// A value of its `meta_info` section, such as `android_version`.
    pub fn meta(&self, key: &str) -> Option<&str> {
        self.0.meta.get(key)
    }

    /// Its records, decompressed and in order of time. The iterator ends after an error.
    pub fn records(&self) -> impl Iterator<Item = Result<Record, Error>> + use<> {
        let mut timeline = Some(self.0.timeline());
        std::iter::from_fn(move || {
            let next = timeline.as_mut().map(Timeline::next)?;
            let next = next.and_then(|raw| raw.as_ref().map(Record::new).transpose());
            timeline.take_if(|_| next.is_err());
            next.map_err(Error::classify).transpose()
        })
    }

    /// Writes a recording of the records that `keep` chooses from `inputs`, which must be of the
    /// same events on the same device. `path` is replaced only on success, and is private.
    pub fn write(
        inputs: &[PerfData],
        path: impl AsRef<Path>,
        mut keep: impl FnMut(&Record) -> bool,
    ) -> Result<(), Error> {
        let write = StagedFile::create_for_whole(path.as_ref(), Access::Private).and_then(
            |(mut staged, file)| {
                let inputs = Vec::from_iter(inputs.iter().map(|input| &input.0));
                merge(&inputs, file, |raw| Ok(keep(&Record::new(raw)?)))?;
                staged.commit()
            },
        );
        write.map_err(Error::classify)
    }
}

/// One record of a [`PerfData`].
#[derive(Clone, Debug)]
pub struct Record {
    kind: u32,
    time: u64,
    sample: Option<SampleRecord>,
    bytes: Vec<u8>,
}

/// The fixed fields of a `PERF_RECORD_SAMPLE`. Those that its event did not ask for are 0.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SampleRecord {
    /// The index of its event in the file.
    pub event: usize,
    /// The process's id.
    pub pid: u32,
    /// The thread's id.
    pub tid: u32,
    /// The CPU that it was taken on.
    pub cpu: u32,
    /// The sampled address, as it was at run time.
    pub ip: u64,
    /// How many events it stands for.
    pub period: u64,
}

impl Record {
    fn new(raw: &RawRecord) -> anyhow::Result<Record> {
        let sample = (raw.header.kind == kind::SAMPLE).then(|| raw.sample()).transpose()?;
        let sample = sample.map(|it| SampleRecord {
            event: raw.event,
            pid: it.pid,
            tid: it.tid,
            cpu: it.cpu,
            ip: it.ip,
            period: it.period,
        });
        Ok(Record { kind: raw.header.kind, time: raw.time(), sample, bytes: raw.bytes.to_vec() })
    }

    /// Its type: one of the kernel's `PERF_RECORD_*`, or from 64 on a recorder's own.
    pub fn kind(&self) -> u32 {
        self.kind
    }

    /// Nanoseconds by the recording's clock, or 0 if it has no time.
    pub fn time(&self) -> u64 {
        self.time
    }

    /// Its fields, if it is a sample.
    pub fn sample(&self) -> Option<SampleRecord> {
        self.sample
    }

    /// The whole record, header included, as `perf_event_open(2)` lays it out.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
