//! Samples with their names.

use std::rc::Rc;

use crate::base::error::Error;
use crate::base::intern::Memo;
use crate::profile::{self, Event, FrameId, Name, Profile, Reader, TaskId, Thread, Unit};

impl Profile {
    /// Reads the samples, in order of time within each thread. Memory does not grow with their number.
    ///
    /// ```
    /// # fn main() -> Result<(), simpleperf::Error> {
    /// let profile = simpleperf::Profile::open("tests/recordings/x86_64.data")?;
    /// for sample in profile.samples() {
    ///     let sample = sample?;
    ///     let leaf = sample.frames().next().map(|frame| frame.function());
    ///     println!("{} {} {leaf:?}", sample.time(), sample.thread_name());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn samples(&self) -> Samples {
        Samples { reader: Some(self.reader()), frames: Memo::default() }
    }
}

/// The iterator of [`Profile::samples`]. It ends after an error.
pub struct Samples {
    reader: Option<anyhow::Result<Reader>>,
    frames: Memo<FrameId, Rc<Frame>>,
}

impl Iterator for Samples {
    type Item = Result<Sample, Error>;

    fn next(&mut self) -> Option<Result<Sample, Error>> {
        let next = self.reader.take()?.and_then(|mut reader| {
            let sample = reader.next_sample()?.map(|sample| self.name(sample, reader.tables()));
            self.reader = sample.is_some().then_some(Ok(reader));
            Ok(sample)
        });
        next.map_err(Error::classify).transpose()
    }
}

impl Samples {
    fn name(&mut self, sample: profile::Sample, tables: &profile::Tables) -> Sample {
        let frame = |id: FrameId| {
            let new = || Frame {
                frame: tables[id].clone(),
                function: tables.function_of(id).name.clone(),
                library: tables.module_of(id).path.clone(),
            };
            self.frames.get(id, || new().into()).clone()
        };
        let frames = tables.stacks.frames(sample.stack).map(frame).collect();
        Sample {
            event: tables[sample.event].clone(),
            thread: tables[sample.thread].clone(),
            sample,
            frames,
        }
    }
}

/// One sample.
#[derive(Clone)]
pub struct Sample {
    sample: profile::Sample,
    event: Event,
    thread: Thread,
    frames: Vec<Rc<Frame>>,
}

impl Sample {
    /// The event's name. Weights of different events must not be added up.
    pub fn event(&self) -> &str {
        &self.event.name
    }

    /// How much of the event it stands for.
    pub fn weight(&self) -> u64 {
        self.sample.weight
    }

    /// What the weight measures.
    pub fn unit(&self) -> Unit {
        self.event.unit
    }

    /// Nanoseconds, by its recording's own clock.
    pub fn time(&self) -> u64 {
        self.sample.time
    }

    /// Whether the thread was waiting from [`Sample::time`] on, for [`Sample::weight`] nanoseconds.
    pub fn is_off_cpu(&self) -> bool {
        self.sample.is_off_cpu
    }

    /// The CPU, if the recording says.
    pub fn cpu(&self) -> Option<u32> {
        self.sample.cpu
    }

    /// The process's id.
    pub fn pid(&self) -> TaskId {
        self.thread.pid
    }

    /// The thread's id.
    pub fn tid(&self) -> TaskId {
        self.thread.tid
    }

    /// What the process was called at the time.
    pub fn process_name(&self) -> &str {
        &self.thread.process_name
    }

    /// What the thread was called at the time.
    pub fn thread_name(&self) -> &str {
        &self.thread.name
    }

    /// The sampled frame, and then its callers.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &Frame> + ExactSizeIterator {
        self.frames.iter().map(|frame| &**frame)
    }
}

/// An address in a function.
pub struct Frame {
    frame: profile::Frame,
    function: Name,
    library: Name,
}

impl Frame {
    /// The demangled name, or without a symbol something like `libc.so[+6a55c]`.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The library's path on the device that was recorded.
    pub fn library(&self) -> &str {
        &self.library
    }

    /// The address as the library's own symbols and debug information give it.
    pub fn address(&self) -> u64 {
        self.frame.vaddr
    }

    /// The source file and line. They are looked up only after [`Profile::inline`].
    pub fn source(&self) -> Option<(&str, u32)> {
        self.frame.source.as_ref().map(|(file, line)| (&**file, *line))
    }

    /// Whether its code was inlined into the next frame's function.
    pub fn is_inlined(&self) -> bool {
        self.frame.inlined_into.is_some()
    }

    /// Whether it is the kernel's.
    pub fn in_kernel(&self) -> bool {
        self.frame.in_kernel
    }
}
