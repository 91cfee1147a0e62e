//! From blocks of trace to packets and elements, each with the process that it belongs to.

use std::fmt::Display;

use anyhow::{Result, ensure};

use super::frames::{self, Frame};
use super::items::{Client, Depth, Element, Flow, Packet};
use super::opencsd::Tree;
use super::{Block, TraceUnit, config};
use crate::formats::perfdata::FileKind;
use crate::process::Processes;
use crate::symbols::{Libraries, LibraryId, Mapping};

/// The threads, mappings and filter at the time that a block was traced.
pub struct MachineState<'a> {
    pub processes: &'a Processes,
    pub libraries: &'a Libraries,
    /// Whether a pid and tid pass the filters.
    pub admits: &'a mut dyn FnMut(u32, u32) -> bool,
}

/// Where a packet or an element comes from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The trace unit's id.
    pub id: u8,
    /// `None` if the thread is unknown or filtered out.
    pub pid: Option<u32>,
    pub processes: &'a Processes,
    pub libraries: &'a Libraries,
}

impl Source<'_> {
    /// The binary that is mapped at `address`.
    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        let mapping = self.processes.space(self.pid?).find(address);
        let mapping = mapping.or_else(|| self.processes.kernel_space().find(address))?;
        // Mappings at 0 are BPF programs, or a kernel under `kptr_restrict`.
        Some(mapping).filter(|it| it.library != LibraryId::KERNEL || it.start != 0)
    }
}

/// Receives a decoded trace.
#[allow(unused_variables)]
pub trait Listener {
    fn frame(&mut self, index: u32, frame: &Frame) {}

    /// The trace of unit `id` has a discontinuity.
    fn reset(&mut self, id: u8) {}

    fn packet(&mut self, source: &Source, index: u32, packet: &Packet, text: &dyn Display) {}

    fn element(&mut self, source: &Source, index: u32, element: &Element, text: &dyn Display) {}
}

/// Decodes the traces of all CPUs.
pub struct Decoder {
    streams: Vec<Stream>,
    /// The bytes of all blocks so far, as OpenCSD counts them.
    index: u32,
    /// The trace id in force at the start of the next frame.
    framed_id: u8,
    /// The bytes of units that were not described.
    stray_bytes: usize,
}

struct Stream {
    tree: Tree,
    state: StreamState,
}

#[derive(Default)]
struct StreamState {
    unit: TraceUnit,
    /// Packets run ahead of elements, so each has its own process.
    pid_of_packets: Option<u32>,
    pid_of_elements: Option<u32>,
    is_damaged: bool,
    damages: u64,
}

impl Decoder {
    pub fn new(units: &[TraceUnit], depth: Depth) -> Result<Decoder> {
        ensure!(units.len() <= 1 << 10, "it claims {} trace units", units.len());
        // TRCIDR8 is the unit's maximum speculation depth.
        let needs_code = |it: &TraceUnit| it.idr8 != 0 || it.configr & config::RETURN_STACK != 0;
        if depth == Depth::Packets && units.iter().any(needs_code) {
            log::warn!(
                "This trace has speculation or a return stack, so a branch list of it is inexact. \
                 Convert the recording straight to autofdo or bolt."
            );
        }
        let stream = |&unit: &TraceUnit| {
            let state = StreamState { unit, ..StreamState::default() };
            Ok(Stream { tree: Tree::new(&unit, depth)?, state })
        };
        let streams = units.iter().map(stream).collect::<Result<_>>()?;
        Ok(Decoder { streams, index: 0, framed_id: 0, stray_bytes: 0 })
    }

    pub fn decode(
        &mut self,
        block: &Block,
        machine: &mut MachineState,
        listeners: &mut [&mut dyn Listener],
    ) {
        let index = self.index;
        self.index = index.wrapping_add(block.bytes.len() as u32);
        if !block.is_framed {
            if let Some(stream) = self.streams.iter_mut().find(|it| it.state.unit.cpu == block.cpu)
            {
                if !block.is_continuation {
                    stream.reset(machine, listeners);
                }
                stream.feed(index, &block.bytes, machine, listeners);
            } else {
                self.stray_bytes = self.stray_bytes.saturating_add(block.bytes.len());
            }
            return;
        }
        for (number, frame) in block.bytes.as_chunks().0.iter().enumerate() {
            if number == 0 && !block.is_continuation || *frame == frames::BARRIER {
                self.framed_id = 0;
                self.streams.iter_mut().for_each(|stream| stream.reset(machine, listeners));
            }
            let index = index.wrapping_add((number * size_of::<Frame>()) as u32);
            listeners.iter_mut().for_each(|listener| listener.frame(index, frame));
            frames::unpack(frame, &mut self.framed_id, |id, at, bytes| {
                if let Some(stream) = self.streams.iter_mut().find(|it| it.state.unit.id() == id) {
                    stream.feed(index.wrapping_add(at as u32), bytes, machine, listeners);
                } else if frames::UNIT_IDS.contains(&id) {
                    self.stray_bytes = self.stray_bytes.saturating_add(bytes.len());
                }
            });
        }
    }

    pub fn warn_of_losses(&self) {
        if self.stray_bytes > 0 {
            log::warn!(
                "{} bytes of the trace are of unknown units, such as a CPU that came online late.",
                self.stray_bytes
            );
        }
        let damages: u64 = self.streams.iter().map(|stream| stream.state.damages).sum();
        if damages > 0 {
            log::warn!(
                "The trace could not be decoded in {damages} places, each up to its next \
                 synchronisation."
            );
        }
    }
}

impl Stream {
    fn reset(&mut self, machine: &mut MachineState, listeners: &mut [&mut dyn Listener]) {
        let state = &mut self.state;
        *state = StreamState { unit: state.unit, damages: state.damages, ..StreamState::default() };
        listeners.iter_mut().for_each(|listener| listener.reset(state.unit.id()));
        self.tree.reset(&mut Relay { state, machine, listeners });
    }

    fn feed(
        &mut self,
        mut index: u32,
        mut bytes: &[u8],
        machine: &mut MachineState,
        listeners: &mut [&mut dyn Listener],
    ) {
        while !bytes.is_empty()
            && let Err(used) = self.tree.feed(
                index,
                bytes,
                &mut Relay { state: &mut self.state, machine, listeners },
            )
        {
            let used = used.clamp(1, bytes.len());
            (index, bytes) = (index.wrapping_add(used as u32), &bytes[used..]);
            self.state.note_damage();
            self.reset(machine, listeners);
        }
    }
}

impl StreamState {
    fn note_damage(&mut self) {
        self.damages += u64::from(!self.is_damaged);
        (self.is_damaged, self.pid_of_packets) = (true, None);
    }

    fn has_thread_in_vmid(&self) -> bool {
        self.unit.configr & config::CONTEXT_ID_AS_VMID != 0
    }
}

/// Passes what OpenCSD finds on to the listeners.
struct Relay<'a, 'machine, 'listener> {
    state: &'a mut StreamState,
    machine: &'a mut MachineState<'machine>,
    listeners: &'a mut [&'listener mut dyn Listener],
}

impl<'machine> Relay<'_, 'machine, '_> {
    fn process_of(&mut self, tid: u32) -> Option<u32> {
        let pid = self.machine.processes.find(tid)?.pid;
        (self.machine.admits)(pid, tid).then_some(pid)
    }

    fn source(&self, pid: Option<u32>) -> Source<'machine> {
        let MachineState { processes, libraries, .. } = *self.machine;
        Source { id: self.state.unit.id(), pid, processes, libraries }
    }
}

impl Client for Relay<'_, '_, '_> {
    fn packet(&mut self, index: u32, packet: &Packet, text: &dyn Display) {
        match packet.flow() {
            Flow::Synchronised => self.state.is_damaged = false,
            Flow::Damaged => self.state.note_damage(),
            _ => {}
        }
        if let Some(tid) = packet.thread(self.state.has_thread_in_vmid())
            && !self.state.is_damaged
        {
            self.state.pid_of_packets = self.process_of(tid);
        }
        let source = self.source(self.state.pid_of_packets);
        self.listeners.iter_mut().for_each(|it| it.packet(&source, index, packet, text));
    }

    fn element(&mut self, index: u32, element: &Element, text: &dyn Display) {
        if let Some(tid) = element.thread(self.state.has_thread_in_vmid()) {
            self.state.pid_of_elements = self.process_of(tid);
        }
        let source = self.source(self.state.pid_of_elements);
        self.listeners.iter_mut().for_each(|it| it.element(&source, index, element, text));
    }

    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let (source, libraries) = (self.source(self.state.pid_of_elements), self.machine.libraries);
        // A module's file is not relocated, so its call targets would mislead the decoder.
        let is_final = |it: &&Mapping| libraries[it.library].kind != FileKind::KernelModule;
        let Some(mapping) = source.mapping(address).filter(is_final) else { return 0 };
        let image = libraries.image(mapping.library);
        let code = image.and_then(|it| it.elf.loaded_from(libraries.vaddr(mapping, address)));
        let code = code.as_deref().unwrap_or_default();
        let len = (buffer.len().min(code.len()) as u64).min(mapping.end - address) as usize;
        buffer[..len].copy_from_slice(&code[..len]);
        len
    }
}
