//! What the handles in a sample stand for. The tables outlive the inputs that filled them.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::ops::Index;
use std::rc::Rc;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::input::Input;
use super::metadata::Unit;
pub use super::name::Name;
pub use super::section::ThreadId;
use super::stacks::{StackId, Stacks};
use super::state::State;
use crate::base::build_id::BuildId;
use crate::base::intern::{Handle, Interner, handle};
use crate::symbols::binary::LineTable;
use crate::symbols::{Binary, Layout};

handle! {
    /// An [`Event`].
    pub struct EventId;
    /// Some [`Labels`].
    pub struct LabelsId;
    /// A [`Module`].
    pub struct ModuleId;
    /// A [`Function`].
    pub struct FunctionId;
    /// A [`Symbol`].
    pub struct SymbolId;
    /// A [`Frame`].
    pub struct FrameId;
}

/// What was sampled. Weights of different events must not be added up. It may have no samples.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Event {
    pub name: Name,
    pub unit: Unit,
    /// Its index in its input, if events of one name are kept apart.
    pub index: Option<usize>,
}

/// A pid or tid. Displays as `1234`, or as `1234#2` for the second task that had that id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    /// The kernel's id. A sample outside any task has -1.
    pub id: i32,
    /// How many earlier tasks in the recording had it.
    pub reuses: u32,
}

impl TaskId {
    pub(crate) fn first(id: u32) -> TaskId {
        TaskId { id: id as i32, reuses: 0 }
    }

    pub(crate) fn raw(self) -> u32 {
        self.id as u32
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reuses {
            0 => self.id.fmt(f),
            reuses => write!(f, "{}#{}", self.id, u64::from(reuses) + 1),
        }
    }
}

/// A thread under one of its names, or a pool of threads under its pattern and first ids.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: TaskId,
    pub tid: TaskId,
    pub name: Name,
    pub process_name: Name,
}

/// What a view sorts by besides threads and code. What it does not ask for is `None`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    /// The name of the innermost section.
    pub section: Option<Name>,
    pub command_line: Option<Name>,
    pub state: Option<State>,
    pub cpu: Option<u32>,
    /// Where its time slice begins, in nanoseconds from the start of the recording.
    pub slice: Option<u64>,
    pub fields: Vec<(&'static str, Name)>,
}

impl LabelsId {
    /// For a view that asks for none. It is not in the tables.
    pub const NONE: LabelsId = LabelsId(u32::MAX);
}

/// What a [`Module`]'s code is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// Stands in for addresses in no mapping. In a caller, it means that unwinding went astray.
    Unmapped,
    Native,
    Dex,
    /// Java methods that ART compiled at run time.
    Jit,
    /// Java methods that were compiled ahead of time.
    Oat,
}

/// One build of a library, as views know it.
pub struct Module {
    /// Its path on the device, or a name such as `[JIT app cache]`.
    pub path: Name,
    pub kind: ModuleKind,
    pub build_id: Option<BuildId>,
    /// The matching files on this machine, best first. Looked for only if lines were asked for.
    pub binaries: Vec<Rc<Binary>>,
    /// Its DWARF, likewise.
    pub lines: Option<Rc<LineTable>>,
    /// Where an ELF file's code lies in it, also only if lines were asked for.
    pub layout: Option<Layout>,
}

impl Module {
    /// Stands for all the temporary files in which an old recording kept JIT code.
    pub const JIT_CACHE: &str = "[JIT cache]";

    /// Whether it is one of those files.
    pub fn is_jit_file(&self) -> bool {
        self.kind == ModuleKind::Jit && self.path.starts_with('/')
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    pub fn is_java(&self) -> bool {
        matches!(self.kind, ModuleKind::Dex | ModuleKind::Jit | ModuleKind::Oat)
    }
}

/// All the code of one name in one module.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Function {
    pub module: ModuleId,
    /// Demangled or deobfuscated. Without a symbol, it is a placeholder.
    pub name: Name,
}

/// An entry of a symbol table. The length is 0 for an inlined function, and in a trace.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub function: FunctionId,
    pub start: u64,
    pub len: u64,
    pub mangled: Name,
}

/// How a frame's code was being run. The numbers are those of the protobuf trace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Execution {
    Native = 0,
    Interpreted = 1,
    Jit = 2,
    /// ART's own code, on its way from one method to the next.
    Art = 3,
}

/// An address in a function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    /// The module that was mapped there. It is the function's, except where kallsyms named a kernel
    /// module's code.
    pub mapped: ModuleId,
    /// The address as the module's own symbols and debug information give it.
    pub vaddr: u64,
    pub symbol: Option<SymbolId>,
    /// The source file and line.
    pub source: Option<(Name, u32)>,
    /// If `source` is in an inlined call that has no frame of its own, where this function makes it.
    pub call_source: Option<(Name, u32)>,
    /// The frame of the function that this one's code was inlined into.
    pub inlined_into: Option<FrameId>,
    pub in_kernel: bool,
    /// `Native`, unless the view asked for it to be marked.
    pub execution: Execution,
}

/// Index it with a handle. The tables may also hold what filters and rewriting then dropped.
#[derive(Default)]
pub struct Tables {
    pub inputs: Vec<Input>,
    pub events: Interner<EventId, Event>,
    pub threads: Interner<ThreadId, Thread>,
    pub labels: Interner<LabelsId, Labels>,
    pub modules: Vec<Module>,
    pub functions: Interner<FunctionId, Function>,
    pub symbols: Interner<SymbolId, Symbol>,
    pub frames: Interner<FrameId, Frame>,
    pub stacks: Stacks<FrameId>,
    /// The events that the options select, in the order in which the inputs list them.
    pub shown_events: Vec<EventId>,
    /// Each pool's thread, once one of its members has been seen.
    pub(super) pools: FxHashMap<usize, ThreadId>,
    module_ids: FxHashMap<(Name, ModuleKind, Option<BuildId>), ModuleId>,
    names: HashTable<Name>,
}

impl Tables {
    pub fn name(&mut self, raw: impl AsRef<[u8]>) -> Name {
        let (raw, hash) = (raw.as_ref(), |raw: &[u8]| FxBuildHasher.hash_one(raw));
        let new = || Name::new(raw);
        let entry = self.names.entry(hash(raw), |it| it.raw() == raw, |it| hash(it.raw()));
        entry.or_insert_with(new).get().clone()
    }

    pub(super) fn add_module(&mut self, module: Module) -> ModuleId {
        let key = (module.path.clone(), module.kind, module.build_id);
        *self.module_ids.entry(key).or_insert_with(|| {
            self.modules.push(module);
            ModuleId::from_index(self.modules.len() - 1)
        })
    }

    pub fn function_of(&self, frame: FrameId) -> &Function {
        &self[self[frame].function]
    }

    pub fn module_of(&self, frame: FrameId) -> &Module {
        &self[self.function_of(frame).module]
    }

    pub fn symbol_of(&self, frame: FrameId) -> Option<&Symbol> {
        self[frame].symbol.map(|symbol| &self[symbol])
    }

    /// The frame's name as its binary has it, or nothing.
    pub fn mangled_name(&self, frame: FrameId) -> &str {
        self.symbol_of(frame).map_or("", |symbol| &symbol.mangled)
    }

    pub fn is_unmapped(&self, frame: FrameId) -> bool {
        self[self[frame].mapped].kind == ModuleKind::Unmapped
    }

    /// The frames that `stacks` consist of, in order of their handles.
    pub fn frames_in(&self, stacks: impl Iterator<Item = StackId>) -> Vec<FrameId> {
        let mut is_used = vec![false; self.frames.len()];
        self.stacks.reachable(stacks).for_each(|(_, _, frame)| is_used[frame.index()] = true);
        self.frames.iter().map(|(id, _)| id).filter(|id| is_used[id.index()]).collect()
    }

    /// Why figures may be wrong, each with the name of its input.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.inputs.iter().flat_map(|input| {
            input.warnings().into_iter().map(|it| format!("{}: {it}", input.metadata.name))
        })
    }
}

macro_rules! index {
    ($($table:ident: $handle:ty => $item:ty),*) => {$(
        impl Index<$handle> for Tables {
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
    labels: LabelsId => Labels,
    functions: FunctionId => Function,
    symbols: SymbolId => Symbol,
    frames: FrameId => Frame
);

impl Index<ModuleId> for Tables {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }
}
