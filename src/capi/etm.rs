//! The elements of an ETM trace, a few at a time, for the callback that a script has set.

use std::collections::VecDeque;
use std::fmt::Display;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::etm::{self, Block, Depth, Element, Listener, Replay, Source};
use crate::formats::perfdata::{Recording, Records};
use crate::symbols::{Libraries, SymbolOptions};

/// How many bytes are decoded ahead of the script. Each may give dozens of elements.
const STEP: u64 = 4096;

pub type Callback = unsafe extern "C" fn(u8, *const WholeElement);

/// An element, as long as the latest OpenCSD's. No extended data goes with those of an ETM.
#[repr(C)]
pub struct WholeElement(Element, [u64; 2]);

pub struct Elements {
    records: Records,
    replay: Replay,
    rest_of_block: Option<Block>,
    queue: Queue,
    /// By the trace unit's id, the process of the last element that was handed out.
    pids: FxHashMap<u8, Option<u32>>,
}

#[derive(Default)]
struct Queue(VecDeque<(u8, Option<u32>, Element)>);

impl Listener for Queue {
    fn element(&mut self, source: &Source, _: u32, element: &Element, _: &dyn Display) {
        self.0.push_back((source.id, source.pid, *element));
    }
}

impl Elements {
    pub fn new(recording: &Recording, symbols: &SymbolOptions) -> Result<Elements> {
        Ok(Elements {
            records: recording.records(),
            replay: Replay::new(recording, Libraries::new(symbols)?, Depth::Elements)?,
            rest_of_block: None,
            queue: Queue::default(),
            pids: FxHashMap::default(),
        })
    }

    /// The next element, and its trace unit's id.
    pub fn next(&mut self) -> Result<Option<(u8, WholeElement)>> {
        loop {
            if let Some((id, pid, element)) = self.queue.0.pop_front() {
                self.pids.insert(id, pid);
                return Ok(Some((id, WholeElement(element, [0; 2]))));
            } else if let Some(mut block) = self.rest_of_block.take() {
                self.rest_of_block = block.split_off(STEP);
                self.replay.decode(&block, &|_, _| true, &mut [&mut self.queue]);
            } else if let Some(raw) = self.records.next()? {
                self.rest_of_block = self.replay.follow(&raw)?;
            } else {
                self.replay.warn_of_losses();
                return Ok(None);
            }
        }
    }

    /// The binary at `address` in what unit `id` is running, and the address within it.
    pub fn locate(&self, id: u8, address: u64) -> Option<(&[u8], u64)> {
        let Replay { processes, libraries, .. } = &self.replay;
        let source = Source { id, pid: *self.pids.get(&id)?, processes, libraries };
        let mapping = source.mapping(address)?;
        Some((
            &libraries[mapping.library].path,
            etm::address_in_binary(libraries, mapping, address),
        ))
    }
}
