//! One file that code was mapped from, and what is known about it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bstr::{BString, ByteSlice};

use super::Binary;
use super::finder::Found;
use super::jit::JitCode;
use super::segments::MappedSegments;
use crate::base::build_id::BuildId;
use crate::formats::perfdata::{FileKind, RecordedLines};
use crate::symbols::binary::{Elf, GoTable, LineTable, Symbol, SymbolTable};

/// Relates a file's virtual addresses to its offsets, by one point where both are known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub min_vaddr: u64,
    /// Its offset in the file, or for a kernel module in memory. If this is not known, the
    /// mapping is taken to begin at `min_vaddr`.
    pub offset: Option<u64>,
}

impl Layout {
    pub const IDENTITY: Layout = Layout { min_vaddr: 0, offset: Some(0) };

    pub(super) fn of(elf: &Elf) -> Layout {
        let first = elf.code_segments().min_by_key(|it| it.vaddr);
        first.map_or(Layout::IDENTITY, |it| Layout { min_vaddr: it.vaddr, offset: Some(it.offset) })
    }
}

/// An executable, shared library, dex file, JIT image, the kernel or one of its modules.
pub struct Library {
    pub path: BString,
    pub kind: FileKind,
    pub build_id: Option<BuildId>,
    /// Identifies a binary that has no build id.
    pub code_checksum: Option<u32>,
    /// Of the first mapping that has one.
    pub(super) inode: Option<u64>,
    pub(super) segments: MappedSegments,
    /// Where the dex files begin, in a file of kind [`FileKind::Dex`].
    pub dex_offsets: Vec<u64>,
    /// The symbols that the recording holds: length and name by start.
    pub(super) recorded: BTreeMap<u64, (u64, Box<[u8]>)>,
    pub(super) recorded_lines: Vec<RecordedLines>,
    /// The functions without a symbol that the recording knows of: end by start.
    pub(super) unnamed_functions: BTreeMap<u64, u64>,
    /// The binary itself, where it did not have to be searched for.
    pub(super) known_binary: Option<Rc<Binary>>,
    /// Given if it stands for the functions that a JIT logged.
    pub jit_code: Option<JitCode>,
    // The rest is worked out when first needed.
    pub(super) layout: OnceCell<Layout>,
    pub(super) found: OnceCell<Found>,
    pub(super) go: OnceCell<Option<GoTable>>,
    pub(super) table: OnceCell<Rc<SymbolTable>>,
    pub(super) lines: OnceCell<Option<Rc<LineTable>>>,
}

impl Library {
    pub(super) fn new(path: &[u8], kind: FileKind, build_id: Option<BuildId>) -> Library {
        Library {
            path: path.into(),
            kind,
            build_id,
            code_checksum: None,
            inode: None,
            segments: MappedSegments::default(),
            dex_offsets: Vec::new(),
            recorded: BTreeMap::new(),
            recorded_lines: Vec::new(),
            unnamed_functions: BTreeMap::new(),
            known_binary: None,
            jit_code: None,
            layout: OnceCell::new(),
            found: OnceCell::new(),
            go: OnceCell::new(),
            table: OnceCell::new(),
            lines: OnceCell::new(),
        }
    }

    pub fn file_name(&self) -> &[u8] {
        self.path.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or(&self.path)
    }

    /// Its name in reports. Each batch of JIT code is a separate file, but all share one name.
    pub fn display_name(&self) -> &[u8] {
        self.jit_cache_name().map_or(&self.path, str::as_bytes)
    }

    fn jit_cache_name(&self) -> Option<&'static str> {
        [("_jit_app_cache:", "[JIT app cache]"), ("_jit_zygote_cache:", "[JIT zygote cache]")]
            .into_iter()
            .find_map(|(mark, name)| {
                (self.kind == FileKind::Elf && self.path.contains_str(mark)).then_some(name)
            })
    }

    /// Whether it holds Java methods that ART compiled at run time.
    pub fn is_jit_code(&self) -> bool {
        // Old recordings kept each batch in a temporary file.
        self.jit_cache_name().is_some()
            || self.kind == FileKind::Elf && self.file_name().starts_with_str("TemporaryFile")
    }

    /// Whether its symbols are Java methods: interpreted, or compiled at or before run time.
    pub fn is_java(&self) -> bool {
        let is_compiled_ahead =
            [".odex", ".oat", ".dex"].iter().any(|ending| self.path.ends_with_str(ending));
        self.kind == FileKind::Dex || self.is_jit_code() || is_compiled_ahead
    }

    /// Whether it stands for memory with no file behind it.
    pub fn is_anonymous(&self) -> bool {
        if self.jit_code.is_some() {
            return true;
        }
        // A library that was loaded from a memfd has a build id, or its binary is at hand.
        self.build_id.is_none()
            && self.known_binary.is_none()
            && ["//anon", "[anon", "[heap", "[stack", "/dev/zero", "/memfd:", "/anon_hugepage"]
                .iter()
                .any(|it| self.path.starts_with_str(it))
    }

    pub fn add_symbol(&mut self, start: u64, len: u64, name: impl Into<Vec<u8>>) {
        let mut name = name.into();
        name.truncate(crate::base::text::MAX_NAME_LEN);
        self.recorded.insert(start, (len, name.into()));
    }

    /// Adds a symbol in place of those that it overlaps.
    #[cfg(perf_events)]
    pub fn replace_symbols(&mut self, start: u64, len: u64, name: Vec<u8>) {
        while let Some((&old, (old_len, _))) =
            self.recorded.range(..start.saturating_add(len)).next_back()
            && old.saturating_add(*old_len) > start
        {
            self.recorded.remove(&old);
        }
        self.add_symbol(start, len, name);
    }

    /// Sets the symbols of a file that is not ELF, such as a perf map or a dex file.
    pub fn set_symbols(&mut self, table: SymbolTable) {
        self.table = Rc::new(table).into();
    }

    /// Notes that a dex file begins at `offset`.
    #[cfg_attr(not(perf_events), allow(dead_code))]
    pub fn add_dex_file(&mut self, offset: u64) {
        if let Err(place) = self.dex_offsets.binary_search(&offset) {
            self.dex_offsets.insert(place, offset);
            self.kind = FileKind::Dex;
            self.found.take();
            self.table.take();
        }
    }

    /// Sets the binary where it cannot be opened by path: the vDSO, a deleted file, or one in
    /// another mount namespace.
    pub fn set_binary(&mut self, binary: Binary) {
        self.known_binary = Some(Rc::new(binary));
        self.go.take();
        self.found.take();
        self.table.take();
    }

    /// Stops using the binary, whose bytes have changed since it was mapped.
    pub fn forget_binary(&mut self) {
        if let Some(binary) = self.known_binary.take() {
            self.layout.get_or_init(|| Layout::of(&binary.elf));
        }
        self.found = Found::default().into();
        self.go.take();
        self.table.take();
        self.lines.take();
    }

    pub fn set_layout(&mut self, layout: Layout) {
        self.layout = layout.into();
    }

    pub(super) fn recorded_at_or_before(&self, address: u64) -> Option<Symbol<'_>> {
        let (&start, (len, name)) = self.recorded.range(..=address).next_back()?;
        Some(Symbol { start, len: *len, name })
    }

    pub(super) fn recorded_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.recorded.iter().map(|(&start, (len, name))| Symbol { start, len: *len, name })
    }
}
