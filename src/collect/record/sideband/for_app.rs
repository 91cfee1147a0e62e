//! Markers and wake-ups for a recording that is made inside an app, which may not read tracefs.
//!
//! The shell reads them meanwhile, and merges them into the finished file.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::threads::Members;
use super::trace_feed::TraceFeed;
use super::trace_reader::TraceReader;
use crate::base::staged_file::StagedFile;
use crate::collect::record::sampling::Clock;
use crate::formats::perfdata::extension::{SECTIONS_KEY, WAKERS_KEY};
use crate::formats::perfdata::{Attr, Feature, RawRecord, Recording, Writer, kind};
use crate::sys::{procfs, system};

const READ_INTERVAL: Duration = Duration::from_millis(50);

/// Dropping it stops it, and puts the settings back.
pub struct AppListener {
    /// Closing the channel ends the thread.
    thread: Option<(Sender<()>, JoinHandle<Result<TraceFeed>>)>,
    keys: [(&'static str, bool); 2],
}

impl AppListener {
    /// `markers` are ATrace's tags, if markers are wanted.
    pub fn start(
        package: &str,
        markers: Option<u64>,
        wakers: bool,
        clock: Clock,
    ) -> Result<AppListener> {
        let id = clock.id.ok_or_else(|| {
            anyhow!("--app cannot use the perf clock with --sections or --wakers")
        })?;
        let mut reader = TraceReader::start(markers, wakers, clock)?;
        let ((running, stop), package) = (mpsc::channel(), package.to_owned());
        let listen = move || {
            let (mut feed, mut verdicts) = (TraceFeed::default(), FxHashMap::default());
            let mut judged_at = Instant::now();
            loop {
                let is_last = stop.recv_timeout(READ_INTERVAL) != Err(RecvTimeoutError::Timeout);
                if judged_at.elapsed() > Duration::from_secs(1) {
                    (verdicts, judged_at) = (FxHashMap::default(), Instant::now());
                }
                let is_wanted =
                    |tid| *verdicts.entry(tid).or_insert_with(|| may_belong(tid, &package));
                reader.read(system::clock_nanos(id), is_wanted, &mut feed.entries)?;
                if is_last {
                    return Ok(feed);
                }
            }
        };
        let thread = std::thread::Builder::new().name("ftrace".into()).spawn(listen)?;
        let keys = [(SECTIONS_KEY, markers.is_some()), (WAKERS_KEY, wakers)];
        Ok(AppListener { thread: Some((running, thread)), keys })
    }

    fn stop(&mut self) -> Option<Result<TraceFeed>> {
        let (running, thread) = self.thread.take()?;
        drop(running);
        thread.join().ok()
    }

    /// Replaces the recording at `path` with one that has what was heard.
    pub fn merge_into(mut self, path: &Path) -> Result<()> {
        let mut feed =
            self.stop().ok_or_else(|| anyhow!("the thread that reads tracefs failed"))??;
        let (recording, (mut staged, file)) =
            (Recording::open(path)?, StagedFile::create_successor(path)?);
        let compression = recording.features.get(Feature::COMPRESSED).map(|_| 3);
        let mut writer = Writer::new(file, &recording.events, compression)?;
        let time = |key| recording.meta.get(key).and_then(|it| it.parse::<u64>().ok());
        let (mut members, mut latest, mut new) = (Members::default(), 0, Vec::new());
        (members.inherit, feed.start) = (true, time("start_time"));
        feed.sort();
        let mut initial = recording.initial_records();
        while let Some(raw) = initial.next()? {
            members.follow(&raw.parse()?);
        }
        let mut records = recording.records();
        while let Some(raw) = records.next()? {
            latest = raw.time().max(latest);
            if raw.header.kind == kind::SAMPLE {
                feed.start.get_or_insert(latest);
            }
            feed.advance(latest, &members, &mut new);
            let record = raw.parse()?;
            members.follow(&record);
            feed.follow(&raw, &record, &members, &mut new);
            write_all(&mut new, &mut writer)?;
            if !raw.is_checkpoint() {
                writer.record(raw.bytes)?;
            }
        }
        let end = time("end_time").unwrap_or(latest);
        feed.advance(end, &members, &mut new);
        feed.markers.open().for_each(|section| section.cut(end, &mut new));
        write_all(&mut new, &mut writer)?;

        let (mut features, mut meta) = (recording.features.clone(), recording.meta.clone());
        self.keys.iter().filter(|it| it.1).for_each(|(key, _)| meta.set(key, true));
        features.set(Feature::META_INFO, meta.encode());
        writer.finish(&features)?;
        staged.commit()
    }
}

impl Drop for AppListener {
    fn drop(&mut self) {
        self.stop();
    }
}

fn write_all(records: &mut Vec<u8>, writer: &mut Writer) -> Result<()> {
    RawRecord::all(records, &Attr::default()).try_for_each(|raw| writer.record(raw.bytes))?;
    records.clear();
    Ok(())
}

/// Rules out most of the system's threads, so that their events take no memory. The recording's
/// own records settle the rest.
fn may_belong(tid: u32, package: &str) -> bool {
    let Some(pid) = procfs::process_of(tid) else { return tid != 0 };
    let starts = [package, "zygote", "usap", "<pre-initialized>"];
    procfs::process_name(pid).is_none_or(|name| starts.iter().any(|it| name.starts_with_str(it)))
}
