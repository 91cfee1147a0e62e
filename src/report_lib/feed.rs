//! Samples on demand. A profile pushes its samples and C callers pull them, so a thread reads a
//! few batches ahead and then waits.

use std::ffi::{CStr, CString};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};

use crate::bytes::until_nul;
use crate::intern::Memo;
use crate::profile::EventInfo;
use crate::profile::shaped::{self, Catalog, Config, FunctionId, ModuleId, Recorded, ThreadId};
use crate::text;

const BATCH_SIZE: usize = 256;

pub fn c_string(text: &str) -> CString {
    CString::new(until_nul(&text::encode(text.as_bytes()))).unwrap_or_default()
}

pub struct Frame {
    pub library: Arc<CStr>,
    pub function: Arc<CStr>,
    pub vaddr: u64,
    pub symbol: Option<(u64, u64)>,
}

/// A sample that refers to nothing of the thread that read it.
pub struct Sample {
    pub shaped: shaped::Sample,
    pub recorded: Recorded,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: Arc<CStr>,
    pub process_name: Arc<CStr>,
    /// Innermost first, and never empty.
    pub frames: Vec<Frame>,
    pub events: Arc<[EventInfo]>,
}

/// Every name that was handed out. Scripts keep pointers to them beyond the next sample.
#[derive(Default)]
struct Names {
    modules: Memo<ModuleId, Arc<CStr>>,
    functions: Memo<FunctionId, Arc<CStr>>,
    threads: Memo<ThreadId, [Arc<CStr>; 2]>,
    events: Option<Arc<[EventInfo]>>,
}

impl Names {
    fn detach(
        &mut self,
        catalog: &Catalog,
        sample: &shaped::Sample,
        recorded: &Recorded,
    ) -> Sample {
        let name = |text: &str| Arc::from(c_string(text));
        let frames = catalog.stacks.frames(sample.stack).map(|id| {
            let (place, function) = (&catalog[id], catalog.function_of(id));
            Frame {
                library: self
                    .modules
                    .get(function.module, || name(&catalog[function.module].path))
                    .clone(),
                function: self.functions.get(place.function, || name(&function.name)).clone(),
                vaddr: place.vaddr,
                symbol: place.symbol,
            }
        });
        let (frames, thread) = (frames.collect(), &catalog[sample.thread]);
        let [thread_name, process_name] = self
            .threads
            .get(sample.thread, || [name(&thread.name), name(&thread.process_name)])
            .clone();
        let events = || catalog.inputs[sample.input].facts.events.as_slice().into();
        Sample {
            shaped: *sample,
            recorded: recorded.clone(),
            pid: thread.pid,
            tid: thread.tid,
            thread_name,
            process_name,
            frames,
            events: self.events.get_or_insert_with(events).clone(),
        }
    }
}

pub struct Feed {
    batch: std::vec::IntoIter<Sample>,
    batches: Option<Receiver<Result<Vec<Sample>>>>,
    /// The names live on as the thread's result.
    reader: Option<JoinHandle<Names>>,
}

impl Feed {
    pub fn start(path: PathBuf, config: Config) -> Result<Feed> {
        let (sender, batches) = mpsc::sync_channel(2);
        // As much stack as the command line has.
        let reader = thread::Builder::new().stack_size(8 << 20);
        let reader = reader.spawn(move || read(path, &config, &sender))?;
        Ok(Feed { batch: Vec::new().into_iter(), batches: Some(batches), reader: Some(reader) })
    }

    pub fn next(&mut self) -> Result<Option<Sample>> {
        loop {
            if let Some(sample) = self.batch.next() {
                return Ok(Some(sample));
            }
            match self.batches.as_ref().and_then(|batches| batches.recv().ok()) {
                Some(batch) => self.batch = batch?.into_iter(),
                None => return Ok(None),
            }
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        // The reader stops at its next batch. It must be gone before the library is unloaded.
        self.batches = None;
        self.reader.take().map(JoinHandle::join);
    }
}

fn read(path: PathBuf, config: &Config, sender: &SyncSender<Result<Vec<Sample>>>) -> Names {
    let (mut names, mut batch) = (Names::default(), Vec::new());
    let result = super::catch_panic(|| {
        shaped::read_in_full(&[path], config, |catalog, sample, recorded| {
            batch.push(names.detach(catalog, sample, recorded));
            if batch.len() == BATCH_SIZE {
                sender.send(Ok(std::mem::take(&mut batch))).map_err(|_| anyhow!("closed early"))?;
            }
            Ok(())
        })
    });
    // These fail only if nobody is listening any more.
    let _ = sender.send(Ok(batch));
    let _ = sender.send(result.map(|_| Vec::new()));
    names
}
