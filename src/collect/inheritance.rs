//! Detects which threads inherited events while those were being opened.
//!
//! A new thread inherits whatever its parent has open at that moment, and the kernel does not say
//! what that was. So each thread's events are opened between two *markers*: inherited events that
//! count nothing, but log their thread's context switches. Once a new thread has run, it has logged
//! both markers if it has all the events, only the first if it has some, and neither if it has none.

use std::collections::{BTreeMap, HashMap};
use std::io;

use crate::formats::perfdata::{Attr, AttrFlags, RawRecord, SampleType, event_type, kind};
use crate::sys::{PerfFd, Ring, Scope, system};

/// Whether a thread inherited some or all of the events, and from which thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherited {
    Some(Scope),
    All(Scope),
}

pub struct Markers {
    attr: Attr,
    rings: Vec<(u32, Ring)>,
    fds: BTreeMap<Scope, Vec<PerfFd>>,
    /// What a record from each marker id shows.
    markers_by_id: HashMap<u64, Inherited>,
    inheritance: HashMap<Scope, Inherited>,
}

impl Markers {
    pub fn new(cpus: &[u32]) -> io::Result<Markers> {
        const DUMMY: u64 = 9;
        /// What any user may lock for each CPU.
        const RING_SIZE: usize = 512 << 10;
        use AttrFlags as F;
        let attr = Attr {
            kind: event_type::SOFTWARE,
            config: DUMMY,
            sample_type: SampleType::TID | SampleType::ID,
            flags: F::INHERIT | F::CONTEXT_SWITCH | F::SAMPLE_ID_ALL | F::EXCLUDE_KERNEL,
            ..Attr::default()
        };
        let ring =
            |&cpu: &u32| Ok((cpu, Ring::new(cpu, RING_SIZE / system::page_size(), &attr, None)?));
        let rings = cpus.iter().map(ring).collect::<io::Result<_>>()?;
        Ok(Markers {
            attr,
            rings,
            fds: BTreeMap::new(),
            markers_by_id: HashMap::new(),
            inheritance: HashMap::new(),
        })
    }

    /// Opens a marker on the thread that `marker` names, unless it is gone or is not ours to measure.
    pub fn open(&mut self, marker: Inherited) -> io::Result<()> {
        let (Inherited::Some(scope) | Inherited::All(scope)) = marker;
        for (cpu, ring) in &self.rings {
            let fd = match PerfFd::open(&self.attr, scope, Some(*cpu), None) {
                Err(error)
                    if matches!(
                        error.raw_os_error(),
                        Some(libc::ESRCH | libc::EACCES | libc::EPERM)
                    ) =>
                {
                    return Ok(());
                }
                fd => fd?,
            };
            fd.set_output(&ring.owner())?;
            self.markers_by_id.insert(fd.id()?, marker);
            self.fds.entry(scope).or_default().push(fd);
        }
        Ok(())
    }

    /// Closes the markers of `scope`, and with them the inherited copies.
    pub fn close(&mut self, scope: Scope) {
        let is_of_another =
            |it: &Inherited| ![Inherited::Some(scope), Inherited::All(scope)].contains(it);
        self.fds.remove(&scope);
        self.markers_by_id.retain(|_, marker| is_of_another(marker));
        self.inheritance.retain(|_, inherited| is_of_another(inherited));
    }

    /// Reads the markers' records. Fails if any may have been lost.
    pub fn read(&mut self) -> io::Result<()> {
        for (_, ring) in &mut self.rings {
            if ring.is_nearly_full() {
                return Err(io::Error::other("its threads switch too often to be followed"));
            }
            while ring.refresh()
                && let Some((header, bytes)) = ring.front()
            {
                if header.kind == kind::LOST {
                    return Err(io::Error::other("its threads switch too often to be followed"));
                }
                if let Ok(id) = RawRecord::alone(header, bytes, &self.attr).sample_id()
                    && let Some(&marker) = self.markers_by_id.get(&id.id)
                {
                    let inherited = self.inheritance.entry(Scope::Thread(id.tid)).or_insert(marker);
                    if let Inherited::All(_) = marker {
                        *inherited = marker;
                    }
                }
                ring.pop(header);
            }
        }
        Ok(())
    }

    pub fn inherited(&self, scope: Scope) -> Option<Inherited> {
        self.inheritance.get(&scope).copied()
    }
}
