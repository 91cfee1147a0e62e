//! What the recorder knows of one run of one program: its code, threads and sampled blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::channel::{Channel, Kind, Message};
use super::records::Records;
use crate::base::bytes::until_nul;
use crate::collect::record::heap::block::untagged;
use crate::collect::record::heap::sampler::{Estimate, Sampler};
use crate::formats::perfdata::heap::HeapRecord;
use crate::formats::perfdata::{SampleId, encode};
use crate::sys::procfs::{self, Map};
use crate::sys::system;

#[derive(Default)]
pub struct Process {
    pub pid: u32,
    /// Whether `/proc` has it under that pid, which in another pid namespace is made up.
    pub is_local: bool,
    /// The time of its latest message, once it has said that it is exiting.
    pub last_words: Option<u64>,
    /// Its executable mappings, as the records have them.
    code: Vec<Map>,
    /// How much of it `/proc` counted when those were last read from there.
    code_kilobytes: Option<u64>,
    names: FxHashMap<u32, [u8; 16]>,
    /// The samples of the blocks that are held, by address.
    blocks: FxHashMap<u64, u64>,
    /// By thread, the block that it is resizing.
    resizing: FxHashMap<u32, Block>,
    /// Anonymous mappings, by their start.
    regions: BTreeMap<usize, Region>,
    /// The threads whose latest unmapping was of one of those.
    remapping: BTreeSet<u32>,
}

struct Block {
    address: u64,
    sample: u64,
    /// Whether it is for us to count it out of [`Channel::watches`].
    is_watched: bool,
}

struct Region {
    sample: u64,
    message: Message,
    /// For the parts that are left when one is unmapped.
    stack: Rc<[u8]>,
}

impl Process {
    pub fn new(pid: u32, is_local: bool) -> Process {
        Process { pid, is_local, ..Process::default() }
    }

    /// The thread that sent `message`.
    pub fn tid(&self, message: &Message) -> u32 {
        if self.is_local { message.tid } else { self.pid }
    }

    pub fn is_gone(&self) -> bool {
        self.is_local && !procfs::is_alive(procfs::live_thread(self.pid))
    }

    /// The file of its program, which loaders map below the libraries.
    pub fn program(&self) -> Option<&Map> {
        self.code.first()
    }

    /// Its mappings now, if it has loaded more code, and is still the same program.
    pub fn read_new_maps(&mut self) -> Option<Vec<Map>> {
        let kilobytes = procfs::library_kilobytes(procfs::live_thread(self.pid));
        if !self.is_local || std::mem::replace(&mut self.code_kilobytes, kilobytes) == kilobytes {
            return None;
        }
        let maps = procfs::maps(self.pid).ok()?;
        let is_kept = |old: &Map| {
            let is_it =
                |new: &Map| new.inode == old.inode && (new.start..new.end).contains(&old.start);
            old.inode == 0 || maps.iter().any(is_it)
        };
        self.code.iter().all(is_kept).then_some(maps)
    }

    pub fn set_maps(&mut self, mut maps: Vec<Map>, out: &mut Records) {
        maps.retain(Map::is_executable);
        let is_known = |map: &Map| {
            self.code
                .binary_search_by_key(&map.start, |it| it.start)
                .is_ok_and(|at| self.code[at] == *map)
        };
        maps.iter().filter(|map| !is_known(map)).for_each(|map| out.map(map));
        self.code = maps;
    }

    pub fn begin(&mut self, message: &Message, out: &mut Records) {
        out.id.tid = self.pid;
        self.names.insert(self.pid, message.name);
        out.add(|out, attr, id| encode::exec(out, until_nul(&message.name), attr, id));
    }

    /// Notes the end of the program, and with `has_exited` of the process.
    pub fn end(self, has_exited: bool, time: u64, channel: &Channel, out: &mut Records) {
        let resizing = self.resizing.values().filter(|it| it.is_watched).map(|it| &it.address);
        for &address in self.blocks.keys().chain(resizing) {
            channel.watches(address as usize).fetch_sub(1, Relaxed);
        }
        let pid = self.pid;
        let note = if has_exited { HeapRecord::Exit { pid } } else { HeapRecord::Exec { pid } };
        out.note(note, time);
        let others = self.names.into_keys().filter(|&tid| tid != pid);
        for tid in others.chain(has_exited.then_some(pid)) {
            out.add(|out, attr, id| encode::exit(out, attr, &SampleId { pid, tid, ..*id }));
        }
    }

    pub fn take(
        &mut self,
        (kind, message, attachment): (Kind, &Message, &[u8]),
        channel: &Channel,
        sampler: &mut Sampler,
        out: &mut Records,
    ) {
        let (address, tid) = (untagged(message.address as u64), message.tid);
        let block = |sample, is_watched| Block { address, sample, is_watched };
        let ending = |sample| block(sample, message.is_unwatched == 0);
        let freed = match kind {
            Kind::Started | Kind::Forked | Kind::Unloading | Kind::Exiting => {
                self.code_kilobytes = None;
                self.set_maps(procfs::parse_maps(attachment), out);
                None
            }
            Kind::Allocated => {
                self.name_thread(message, out);
                let estimate = sampler.estimate(message.size as u64, message.size as u64);
                // A block that still has this address was freed unseen.
                let stale = self.blocks.insert(address, out.sample(message, estimate, attachment));
                stale.map(|sample| block(sample, true))
            }
            Kind::Freeing => self.blocks.remove(&address).map(ending),
            Kind::Resizing => {
                self.blocks.remove(&address).and_then(|it| self.resizing.insert(tid, ending(it)))
            }
            Kind::Resized => self.resizing.remove(&tid),
            Kind::NotResized => {
                self.blocks.extend(self.resizing.remove(&tid).map(|it| (it.address, it.sample)));
                None
            }
            Kind::Unmapping => {
                let has_hit = self.unmap(message, out);
                _ = if has_hit { self.remapping.insert(tid) } else { self.remapping.remove(&tid) };
                None
            }
            Kind::Remapped if !self.remapping.remove(&tid) => None,
            Kind::Mapped | Kind::Remapped => {
                self.name_thread(message, out);
                self.unmap(message, out);
                self.add_region(
                    Message { size: whole_pages(message.size), ..*message },
                    attachment.into(),
                    out,
                );
                None
            }
        };
        if let Some(Block { address, sample, is_watched }) = freed {
            channel.watches(address as usize).fetch_sub(is_watched.into(), Relaxed);
            out.release(sample);
        }
        if kind == Kind::Exiting || self.last_words.is_some() {
            self.last_words = Some(out.id.time);
        }
    }

    fn name_thread(&mut self, message: &Message, out: &mut Records) {
        if self.names.insert(out.id.tid, message.name) != Some(message.name) {
            out.add(|out, attr, id| encode::comm(out, until_nul(&message.name), attr, id));
        }
    }

    fn add_region(&mut self, message: Message, stack: Rc<[u8]>, out: &mut Records) {
        let sample =
            out.sample(&message, Estimate { bytes: message.size as u64, count: 1 }, &stack);
        self.regions.insert(message.address, Region { sample, message, stack });
    }

    /// Like `realloc`, it frees each region in the range, and allocates what is left of it.
    fn unmap(
        &mut self,
        &Message { address: start, size, .. }: &Message,
        out: &mut Records,
    ) -> bool {
        let end = start.saturating_add(whole_pages(size));
        let end_of = |it: &Message| it.address.saturating_add(it.size);
        let before_end = self.regions.range(..end).rev();
        let hit = Vec::from_iter(
            before_end.take_while(|it| end_of(&it.1.message) > start).map(|it| *it.0),
        );
        for address in &hit {
            let Some(Region { sample, message, stack }) = self.regions.remove(address) else {
                continue;
            };
            out.release(sample);
            for part in [message.address..start, end..end_of(&message)] {
                if !part.is_empty() {
                    let message = Message { address: part.start, size: part.len(), ..message };
                    self.add_region(message, stack.clone(), out);
                }
            }
        }
        !hit.is_empty()
    }
}

fn whole_pages(size: usize) -> usize {
    size.checked_next_multiple_of(system::page_size()).unwrap_or(size)
}
