//! The libraries of one recording, from its features and MMAP records.

use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;

use super::demangle::Dialect;
use super::kernel::{Kallsyms, KernelSources};
use super::origin::Origin;
use super::{
    ANONYMOUS_PATH, Binary, DELETED, Debuginfod, Finder, KERNEL_PATH, Layout, Library, LibraryId,
    Mapping,
};
use crate::base::build_id::BuildId;
use crate::base::intern::Handle;
use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::{FileKind, Mmap, ProcessIdentity, Record, Recording, numbered_path};
use crate::symbols::binary::{Elf, SymbolTable, parse_kallsyms};

/// Where to look for symbols, besides the recording and the paths that it names.
#[derive(Clone, Default)]
pub struct SymbolOptions {
    pub symfs: Option<PathBuf>,
    pub symdirs: Vec<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub debuginfod: Option<Arc<Debuginfod>>,
}

/// The libraries by path. Files are opened, and symbols read, only when an address needs them.
pub struct Libraries {
    all: Vec<Library>,
    by_path: FxHashMap<BString, LibraryId>,
    /// By the ids that records of 2016 gave them.
    by_old_id: FxHashMap<u64, LibraryId>,
    build_ids: FxHashMap<BString, BuildId>,
    pub(super) finder: Finder,
    pub(super) kernel: KernelSources,
    pub(super) origin: Origin,
    /// By pid, the libraries of JIT code whose times are known.
    pub(super) jit_libraries: FxHashMap<u32, LibraryId>,
    /// The processes that outlived the recording, and may have named their code since.
    pub(super) survivors: FxHashMap<u32, ProcessIdentity>,
    pub(super) debuginfod: Option<Arc<Debuginfod>>,
    /// Whether upstream made the recording, so that its callers expect its names.
    pub is_recorded_by_upstream: bool,
    pub dialect: Dialect,
}

impl Libraries {
    pub fn new(options: &SymbolOptions) -> Result<Libraries> {
        let (mut finder, mut kernel) = (Finder::default(), KernelSources::default());
        options.symfs.iter().try_for_each(|folder| finder.set_symfs(folder))?;
        options.symdirs.iter().try_for_each(|folder| finder.add_symdir(folder))?;
        if let Some(path) = &options.vmlinux {
            let path = BString::from(path.as_os_str().as_encoded_bytes());
            let elf = Elf::open(&path).with_context(|| format!("cannot read --vmlinux {path}"))?;
            kernel.vmlinux = Some(Rc::new(Binary { elf, path }));
        }
        kernel.given = options.kallsyms.as_deref().map(Kallsyms::read).transpose()?;
        Ok(Libraries {
            kernel,
            debuginfod: options.debuginfod.clone(),
            ..Libraries::with_finder(finder)
        })
    }

    pub fn with_finder(finder: Finder) -> Libraries {
        let all = vec![
            Library::new(b"unknown", FileKind::Unknown, None),
            Library::new(KERNEL_PATH.as_bytes(), FileKind::Kernel, None),
            Library::new(ANONYMOUS_PATH.as_bytes(), FileKind::Elf, None),
        ];
        let known = [LibraryId::KERNEL, LibraryId::ANONYMOUS];
        let by_path = known.map(|id| (all[id.index()].path.clone(), id)).into_iter().collect();
        Libraries {
            all,
            by_path,
            by_old_id: FxHashMap::default(),
            build_ids: FxHashMap::default(),
            finder,
            kernel: KernelSources::default(),
            origin: Origin::default(),
            jit_libraries: FxHashMap::default(),
            survivors: FxHashMap::default(),
            debuginfod: None,
            is_recorded_by_upstream: false,
            dialect: Dialect::Abi,
        }
    }

    /// Adds the build ids, symbols and binaries that a recording stores.
    pub fn add_recording(&mut self, recording: &Recording) -> Result<()> {
        let features = &recording.features;
        self.origin = Origin::of(recording);
        self.is_recorded_by_upstream = recording.is_from_upstream();
        self.dialect = Dialect::of(recording);
        for entry in features.build_ids()? {
            self.build_ids.entry(entry.path).or_insert(entry.id);
        }
        self[LibraryId::KERNEL].build_id = self.build_ids.get(KERNEL_PATH.as_bytes()).copied();
        for file in features.files()? {
            let id = self.intern(&file.path, file.kind);
            let library = &mut self[id];
            library.kind = if id == LibraryId::KERNEL { FileKind::Kernel } else { file.kind };
            library
                .set_layout(Layout { min_vaddr: file.min_vaddr, offset: file.offset_of_min_vaddr });
            library.dex_offsets = file.dex_offsets;
            library.code_checksum = file.code_checksum;
            library.recorded_lines.extend(file.lines);
            let bounds = file.unnamed_functions.as_chunks().0.iter();
            library.unnamed_functions.extend(bounds.map(|&[start, end]| (start, end)));
            for symbol in file.symbols {
                library.add_symbol(symbol.start, symbol.len.into(), symbol.name);
            }
        }
        features.jit_processes()?.into_iter().for_each(|process| self.add_jit_process(process));
        for (file, contents) in features.embedded_files()? {
            if let Some(elf) = contents.and_then(|bytes| Elf::parse(bytes).ok()) {
                let id = self.intern(&file.path, FileKind::Elf);
                self[id].set_binary(Binary { elf, path: file.path.into() });
            }
        }
        Ok(())
    }

    /// Adds the symbols in `record`, if it has any.
    pub fn apply(&mut self, record: &Record) {
        match *record {
            Record::KernelSymbols(list) if self.kernel.recorded.is_none() => {
                self.set_kernel_symbols(parse_kallsyms(&text::lossy(list)).0);
            }
            Record::Mmap(ref mmap) => self.read_announced_log(mmap),
            Record::Dso { kind, id, min_vaddr, path } => {
                let library = self.intern(path, kind);
                self[library].set_layout(Layout { min_vaddr, offset: None });
                self.by_old_id.insert(id, library);
            }
            Record::Symbol { start, len, dso, name } => {
                if let Some(&library) = self.by_old_id.get(&dso) {
                    self[library].add_symbol(start, len, name);
                }
            }
            _ => {}
        }
    }

    pub fn set_kernel_symbols(&mut self, table: SymbolTable) {
        self.kernel.recorded = Some(Rc::new(table));
        self[LibraryId::KERNEL].table.take();
    }

    /// The library at `path`, which is of `kind` if it is new.
    pub fn intern(&mut self, path: impl AsRef<[u8]>, kind: FileKind) -> LibraryId {
        let path = path.as_ref();
        if kind == FileKind::Kernel {
            return LibraryId::KERNEL;
        }
        self.by_path(path).unwrap_or_else(|| {
            let id = LibraryId::from_index(self.all.len());
            self.all.push(Library::new(path, kind, self.build_ids.get(path).copied()));
            self.by_path.insert(path.into(), id);
            id
        })
    }

    /// The ELF file with these contents that was mapped from `path`. If other builds were before it,
    /// it is called `path (2)` and so on.
    pub fn intern_build(
        &mut self,
        path: &[u8],
        build_id: Option<BuildId>,
        code_checksum: Option<u32>,
    ) -> LibraryId {
        let is_free_or_same = |name: &BString| {
            let taken = self.by_path(name).map(|id| (self[id].build_id, self[id].code_checksum));
            taken.is_none_or(|it| it == (build_id, code_checksum))
        };
        let name = (1..).map(|number| numbered_path(path, number)).find(is_free_or_same);
        let id = self.intern(name.unwrap_or_default(), FileKind::Elf);
        (self[id].build_id, self[id].code_checksum) = (build_id, code_checksum);
        id
    }

    pub fn by_path(&self, path: impl AsRef<[u8]>) -> Option<LibraryId> {
        self.by_path.get(path.as_ref()).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (LibraryId, &Library)> {
        self.all.iter().enumerate().map(|(index, library)| (LibraryId::from_index(index), library))
    }

    pub fn finder(&self) -> &Finder {
        &self.finder
    }

    /// The mapping that a record describes.
    pub fn mapping(&mut self, mmap: &Mmap) -> Mapping {
        let path = text::clip(mmap.path);
        let library = match () {
            // Linux perf appends the symbol that the image begins at. Kallsyms also lists BPF code.
            _ if mmap.in_kernel
                && (path.starts_with_str(KERNEL_PATH) || path.starts_with_str("[bpf]")) =>
            {
                LibraryId::KERNEL
            }
            _ if mmap.in_kernel => self.intern(path, FileKind::KernelModule),
            _ if mmap.build_id.is_some() => self.intern_build(path, mmap.build_id, None),
            _ if self.origin.is_replaced_after(mmap, path) => {
                self.intern(cat![path, DELETED], FileKind::Elf)
            }
            _ => self.intern(path, FileKind::Elf),
        };
        let build_id = self[library].build_id.or(mmap.build_id);
        self[library].build_id = build_id;
        if mmap.in_kernel {
            // A merged recording may go on in another boot.
            if self.kernel.note_mapping(mmap, &text::lossy(path), build_id) {
                self[LibraryId::KERNEL].table.take();
            }
        } else if mmap.path.starts_with(b"/") && library != LibraryId::ANONYMOUS {
            let inode = Some(mmap.inode).filter(|&it| it != 0 && mmap.build_id.is_none());
            self[library].inode = self[library].inode.or(inode);
            self[library].segments.note(mmap);
        }
        let end = mmap.start.saturating_add(mmap.len);
        Mapping { start: mmap.start, end, file_offset: mmap.file_offset, library, prot: mmap.prot }
    }

    /// Whether a JIT's map may name what is in `mapping`.
    pub fn may_hold_jit_code(&self, mapping: &Mapping) -> bool {
        let library = &self[mapping.library];
        mapping.library == LibraryId::UNKNOWN
            || library.is_anonymous() && library.jit_code.is_none()
    }
}

impl Index<LibraryId> for Libraries {
    type Output = Library;

    fn index(&self, id: LibraryId) -> &Library {
        &self.all[id.index()]
    }
}

impl IndexMut<LibraryId> for Libraries {
    fn index_mut(&mut self, id: LibraryId) -> &mut Library {
        &mut self.all[id.index()]
    }
}
