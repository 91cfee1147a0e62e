//! What the handles in shaped samples stand for. It outlives the recordings that filled it.

use std::ops::Index;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::build_id::BuildId;
use crate::intern::{Handle, Interner, handle};
use crate::profile::{Execution, Facts, Stacks};
use crate::symbols::{Binary, Layout};

handle! {
    /// An [`Event`].
    pub struct EventId;
}

handle! {
    /// A [`Thread`].
    pub struct ThreadId;
}

handle! {
    /// A [`Module`].
    pub struct ModuleId;
}

handle! {
    /// A [`Function`].
    pub struct FunctionId;
}

handle! {
    /// A [`Place`].
    pub struct PlaceId;
}

/// One recording.
pub struct Input {
    pub facts: Facts,
    /// Complete once the input has been read.
    pub lost_samples: u64,
    /// Likewise. It counts those that the filters drop.
    pub recorded_samples: u64,
}

/// What a weight measures.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unit {
    Nanoseconds,
    Bytes,
    /// Of memory.
    Blocks,
    Count,
}

impl Unit {
    pub fn of(event: &str) -> Unit {
        match event.split(':').next().unwrap_or(event) {
            "cpu-clock" | "task-clock" => Unit::Nanoseconds,
            "unreleased-size" | "total-size" => Unit::Bytes,
            "unreleased-count" | "total-count" => Unit::Blocks,
            name if name.ends_with("-bytes") => Unit::Bytes,
            _ => Unit::Count,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Bytes => "bytes",
            Unit::Blocks | Unit::Count => "count",
        }
    }
}

/// What was sampled. Weights of different events must not be added up. It may have no samples.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Event {
    pub name: Rc<str>,
    pub unit: Unit,
}

/// A thread under one of its names, or a pool of threads under its pattern and first ids.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    /// How many earlier processes had that pid, as far as the recording tells.
    pub pid_reuses: u32,
    pub tid: u32,
    pub name: Rc<str>,
    pub process_name: Rc<str>,
}

impl Thread {
    /// `1234`, or `1234#2` for the second process with that pid.
    pub fn pid_label(&self) -> String {
        crate::profile::pid_label(self.pid, self.pid_reuses)
    }
}

/// One build of a library.
pub struct Module {
    /// What reports call it: its path on the device, or a name such as `[JIT app cache]`.
    pub path: Rc<str>,
    pub build_id: Option<BuildId>,
    /// The matching files on this machine, best first. Looked for only if lines were asked for.
    pub binaries: Vec<Rc<Binary>>,
    /// Where an ELF file's code lies in it, also only if lines were asked for.
    pub layout: Option<Layout>,
    pub is_java: bool,
}

impl Module {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }
}

/// All the code of one name in one module.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Function {
    pub module: ModuleId,
    /// Readable. Without a symbol, it is what [`UnknownName`](crate::profile::UnknownName) says.
    pub name: Rc<str>,
}

/// A frame: an address in a function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub function: FunctionId,
    /// The address as the module's own symbols and debug information give it.
    pub vaddr: u64,
    /// The start and length of its symbol. The length is 0 for an inlined function, and in a trace.
    pub symbol: Option<(u64, u64)>,
    /// The source file and line.
    pub source: Option<(Rc<str>, u32)>,
    /// Whether its code was inlined into the function of the next frame out.
    pub is_inlined: bool,
    pub in_kernel: bool,
    pub execution: Execution,
}

/// Index it with a handle, or walk a table. Handles count up from 0, in order of first use.
#[derive(Default)]
pub struct Catalog {
    pub inputs: Vec<Input>,
    pub events: Interner<EventId, Event>,
    pub threads: Interner<ThreadId, Thread>,
    pub modules: Vec<Module>,
    pub functions: Interner<FunctionId, Function>,
    pub places: Interner<PlaceId, Place>,
    pub stacks: Stacks<PlaceId>,
    module_ids: FxHashMap<(Rc<str>, Option<BuildId>), ModuleId>,
    /// Each pool's thread, once one of its members has been seen.
    pub(super) pools: FxHashMap<usize, ThreadId>,
}

impl Catalog {
    pub(super) fn add_event(&mut self, name: &str, is_wait: bool) -> EventId {
        let unit = if is_wait { Unit::Nanoseconds } else { Unit::of(name) };
        self.events.intern(Event { name: name.into(), unit })
    }

    pub(super) fn add_module(&mut self, module: Module) -> ModuleId {
        *self.module_ids.entry((module.path.clone(), module.build_id)).or_insert_with(|| {
            self.modules.push(module);
            ModuleId::from_index(self.modules.len() - 1)
        })
    }

    /// Why the figures of heap recordings may be wrong.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.inputs.iter().flat_map(|Input { facts, .. }| {
            let warnings = facts.heap.iter().flat_map(|heap| &heap.warnings);
            warnings.map(|warning| format!("{}: {warning}", facts.name))
        })
    }

    pub fn function_of(&self, place: PlaceId) -> &Function {
        &self[self[place].function]
    }

    pub fn module_of(&self, place: PlaceId) -> &Module {
        &self[self.function_of(place).module]
    }
}

macro_rules! index {
    ($($table:ident: $handle:ty => $item:ty),*) => {$(
        impl Index<$handle> for Catalog {
            type Output = $item;

            fn index(&self, id: $handle) -> &$item {
                &self.$table[id]
            }
        }
    )*};
}

index!(
    events: EventId => Event,
    threads: ThreadId => Thread,
    functions: FunctionId => Function,
    places: PlaceId => Place
);

impl Index<ModuleId> for Catalog {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }
}
