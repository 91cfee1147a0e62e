//! What the handles in a sample stand for: frames, symbols and names.

use std::ops::Index;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::binary::{self, ProguardMap};
use crate::demangle::demangle;
use crate::intern::{Interner, Memo, handle};
use crate::perfdata::FileKind;
use crate::process::Processes;
use crate::symbols::{Libraries, LibraryId, Location, Mapping};
use crate::text;

handle! {
    /// A [`Frame`].
    pub struct FrameId;
}

handle! {
    /// A [`Symbol`].
    pub struct SymbolId;
}

handle! {
    /// A piece of text. Equal handles mean equal text.
    pub struct NameId;
}

/// A place in the code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The library that `vaddr` and `symbol` belong to.
    pub library: LibraryId,
    /// The library that was mapped there. It differs for a kernel module that kallsyms named.
    pub mapped: LibraryId,
    pub vaddr: u64,
    pub symbol: Option<SymbolId>,
    pub in_kernel: bool,
    /// The source file and line.
    pub source: Option<(NameId, u32)>,
    /// The frame of the function that this one's code was inlined into.
    pub inlined_into: Option<FrameId>,
}

impl Frame {
    pub fn new(library: LibraryId, vaddr: u64, symbol: Option<SymbolId>) -> Frame {
        Frame {
            library,
            mapped: library,
            vaddr,
            symbol,
            in_kernel: false,
            source: None,
            inlined_into: None,
        }
    }

    /// Whether the address was in no mapping, which in a caller means that unwinding went astray.
    pub fn is_unmapped(&self) -> bool {
        self.mapped == LibraryId::UNKNOWN
    }
}

/// A function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub library: LibraryId,
    pub start: u64,
    pub len: u64,
    /// The name as the binary has it.
    pub mangled: NameId,
}

impl Symbol {
    fn new(
        library: LibraryId,
        symbol: binary::Symbol,
        names: &mut Interner<NameId, Rc<str>>,
    ) -> Symbol {
        let mangled = names.intern_ref(&*text::decode(symbol.name));
        Symbol { library, start: symbol.start, len: symbol.len, mangled }
    }
}

/// How to spell names.
#[derive(Clone, Default)]
pub struct Naming {
    pub keeps_mangled: bool,
    pub unknown: UnknownName,
    pub proguard: ProguardMap,
}

/// What to call a frame that has no symbol.
#[derive(Clone, Copy, Default)]
pub enum UnknownName {
    /// `libc.so[+6a55c]`
    #[default]
    Address,
    /// `*libc.so[+6a55c]`
    MarkedAddress,
    /// `unknown`
    Word,
}

/// Everything that samples refer to. Names are spelt out when first asked for, and only once.
pub struct Tables {
    pub libraries: Libraries,
    pub processes: Processes,
    pub(super) naming: Naming,
    /// Set this to be told the run-time address of each frame of the latest sample.
    pub(super) addresses: Option<Vec<u64>>,
    frames: Interner<FrameId, Frame>,
    symbols: Interner<SymbolId, Symbol>,
    names: Interner<NameId, Rc<str>>,
    symbol_names: Memo<SymbolId, NameId>,
    /// A library's name depends on its kind, which a later record can change.
    library_names: FxHashMap<(LibraryId, FileKind), NameId>,
}

impl Tables {
    pub(super) fn new(libraries: Libraries, naming: Naming) -> Tables {
        Tables {
            libraries,
            processes: Processes::default(),
            naming,
            addresses: None,
            frames: Interner::default(),
            symbols: Interner::default(),
            names: Interner::default(),
            symbol_names: Memo::default(),
            library_names: FxHashMap::default(),
        }
    }

    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        self.frames.intern(frame)
    }

    pub fn add_name(&mut self, name: &str) -> NameId {
        self.names.intern_ref(name)
    }

    /// The text of `name`, for keeping beyond the life of these tables.
    pub fn shared(&self, name: NameId) -> Rc<str> {
        self.names[name].clone()
    }

    pub(super) fn add_symbol(&mut self, library: LibraryId, symbol: binary::Symbol) -> SymbolId {
        self.symbols.intern(Symbol::new(library, symbol, &mut self.names))
    }

    /// The frame at `address`, which is within `mapping`.
    pub(super) fn locate(&mut self, mapping: &Mapping, address: u64) -> Frame {
        let Location { library, vaddr, symbol } = self.libraries.locate(mapping, address);
        let symbol =
            symbol.map(|symbol| self.symbols.intern(Symbol::new(library, symbol, &mut self.names)));
        Frame { mapped: mapping.library, ..Frame::new(library, vaddr, symbol) }
    }

    /// The frame at an address in the kernel, such as a tracepoint's field may hold.
    pub fn kernel_frame(&mut self, address: u64) -> FrameId {
        let mapping = self.processes.kernel_space().find(address).copied();
        let frame = self.locate(&mapping.unwrap_or(Mapping::UNKNOWN), address);
        self.add_frame(Frame { in_kernel: true, ..frame })
    }

    /// Adds a symbol of which only the name is known.
    pub(super) fn add_named_symbol(
        &mut self,
        library: LibraryId,
        start: u64,
        name: &str,
    ) -> SymbolId {
        let mangled = self.add_name(name);
        self.symbols.intern(Symbol { library, start, len: 0, mangled })
    }

    /// Makes `name` the symbol's readable name.
    pub(super) fn set_symbol_name(&mut self, symbol: SymbolId, name: &str) {
        if !self.naming.keeps_mangled {
            let name = self.add_name(name);
            *self.symbol_names.get(symbol, || name) = name;
        }
    }

    /// The readable name: demangled, or for Java, as it was before ProGuard.
    pub fn symbol_name(&mut self, id: SymbolId) -> NameId {
        *self.symbol_names.get(id, || {
            let symbol = self.symbols[id];
            let mangled = self.names[symbol.mangled].clone();
            if mangled.len() >= text::MAX_NAME_LEN {
                let (path, limit) =
                    (&self.libraries[symbol.library].path, text::MAX_NAME_LEN >> 10);
                log::warn!("a name in {path} is cut at the limit of {limit} KiB");
            }
            let may_be_renamed =
                !self.naming.proguard.is_empty() && self.libraries[symbol.library].is_java();
            match may_be_renamed
                .then(|| self.naming.proguard.original(method_name(&mangled)))
                .flatten()
            {
                Some(original) => self.names.intern_ref(original.name.as_str()),
                None if self.naming.keeps_mangled => symbol.mangled,
                None => match demangle(&mangled) {
                    name if name.len() > text::MAX_NAME_LEN => symbol.mangled,
                    name => self.names.intern_ref(&*name),
                },
            }
        })
    }

    /// The name of the frame's function, or what stands in for it.
    pub fn function_name(&mut self, id: FrameId) -> NameId {
        let Frame { symbol, library, vaddr, .. } = self[id];
        let address = |mark| format!("{mark}{}[+{vaddr:x}]", self.libraries[library].file_name());
        let name = match (symbol, self.naming.unknown) {
            (Some(symbol), _) => return self.symbol_name(symbol),
            (None, UnknownName::Address) => address(""),
            (None, UnknownName::MarkedAddress) => address("*"),
            (None, UnknownName::Word) => "unknown".to_owned(),
        };
        self.add_name(&name)
    }

    pub(super) fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().map(|(_, frame)| frame)
    }

    /// What reports call `library`.
    pub fn library_name(&mut self, id: LibraryId) -> NameId {
        let library = &self.libraries[id];
        let intern = || self.names.intern_ref(library.display_name());
        *self.library_names.entry((id, library.kind)).or_insert_with(intern)
    }
}

/// `a.B.c` out of a Java method's full signature, `void a.B.c(int)`.
pub(super) fn method_name(name: &str) -> &str {
    match name.split_once('(') {
        Some((head, _)) => head.rsplit(' ').next().unwrap_or(head),
        None => name,
    }
}

impl Index<FrameId> for Tables {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.frames[id]
    }
}

impl Index<SymbolId> for Tables {
    type Output = Symbol;

    fn index(&self, id: SymbolId) -> &Symbol {
        &self.symbols[id]
    }
}

impl Index<NameId> for Tables {
    type Output = str;

    fn index(&self, id: NameId) -> &str {
        &self.names[id]
    }
}
