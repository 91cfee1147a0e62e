//! The kernel's symbols, which come from more places than a library's.

use std::cell::{Cell, OnceCell};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use bstr::ByteVec;
use rustc_hash::FxHashMap;

use super::Binary;
use super::origin::Origin;
use crate::base::build_id::BuildId;
use crate::base::text;
use crate::formats::perfdata::Mmap;
use crate::symbols::binary::{SymbolTable, SymbolTableBuilder, parse_kallsyms};

/// What recordings call the kernel's image.
pub const KERNEL_PATH: &str = "[kernel.kallsyms]";

/// The build id of the kernel that we run under.
pub fn running_kernel_build_id() -> Option<BuildId> {
    BuildId::from_notes(&std::fs::read("/sys/kernel/notes").ok()?)
}

/// A list of the kernel's symbols, at the addresses of the boot in which it was made.
pub(super) struct Kallsyms {
    text: String,
    table: Rc<SymbolTable>,
}

impl Kallsyms {
    pub fn read(path: &Path) -> Result<Kallsyms> {
        let text = text::read_file(path)?;
        let (table, bad_line) = parse_kallsyms(&text);
        let path = path.display();
        if let Some(line) = bad_line {
            log::warn!("{path}:{line}: expected `ADDRESS TYPE NAME`");
            ensure!(!table.is_empty(), "{path} is not a kallsyms file");
        } else if table.is_empty() {
            log::warn!(
                "{path} shows no addresses; copy it as root, with kernel.kptr_restrict at 0"
            );
        }
        Ok(Kallsyms { text, table: Rc::new(table) })
    }

    fn parse(text: String) -> Kallsyms {
        Kallsyms { table: Rc::new(parse_kallsyms(&text).0), text }
    }

    /// Looks in the text, as the table keeps only one of an address's names.
    fn address_of(&self, name: &str) -> Option<u64> {
        let mut lines = text::lines(&self.text).filter(|(_, line)| line.ends_with(name));
        let (_, line) = lines.find(|(_, line)| line.split_whitespace().nth(2) == Some(name))?;
        text::hex(line.split_whitespace().next()?).filter(|&address| address != 0)
    }
}

/// Where the image was in the recording, which KASLR changes with every boot.
struct Image {
    /// `_text` or `_stext`.
    symbol: String,
    address: u64,
    end: u64,
}

struct Module {
    start: u64,
    build_id: Option<BuildId>,
}

/// What is known of the kernel's symbols before any are needed.
#[derive(Default)]
pub(super) struct KernelSources {
    pub vmlinux: Option<Rc<Binary>>,
    /// From `--kallsyms`, which wins over the recording's list.
    pub given: Option<Kallsyms>,
    pub recorded: Option<Rc<SymbolTable>>,
    image: Option<Image>,
    modules: FxHashMap<String, Module>,
    image_vaddr: OnceCell<Option<u64>>,
    /// Whether the list that was used is from another boot.
    pub has_moved: Cell<bool>,
}

impl KernelSources {
    /// Whether the user or the recording gave a whole table of symbols.
    pub fn has_own_source(&self) -> bool {
        self.vmlinux.is_some() || self.given.is_some() || self.recorded.is_some()
    }

    /// Notes where the image or a module was loaded. True if the image has moved.
    pub fn note_mapping(&mut self, mmap: &Mmap, path: &str, build_id: Option<BuildId>) -> bool {
        let old_address = self.image.as_ref().map(|it| it.address);
        if let Some(symbol) = path.strip_prefix(KERNEL_PATH) {
            // Linux perf gives the symbol's address as the offset, and simpleperf as the start.
            let address = if mmap.file_offset != 0 { mmap.file_offset } else { mmap.start };
            let end = mmap.start.saturating_add(mmap.len);
            self.image = (!symbol.is_empty() && address != 0).then(|| Image {
                symbol: symbol.to_owned(),
                address,
                end,
            });
        } else if !path.starts_with("[bpf]") {
            let file = path.rsplit('/').next().unwrap_or(path).trim_matches(['[', ']']);
            let name = file.split(".ko").next().unwrap_or(file).replace('-', "_");
            self.modules.insert(name, Module { start: mmap.start, build_id });
        }
        old_address != self.image.as_ref().map(|it| it.address)
    }

    /// The address in `vmlinux` of the run-time `address`, if the recording has the KASLR offset.
    pub fn vaddr(&self, vmlinux: &Binary, address: u64) -> Option<u64> {
        let image = self.image.as_ref()?;
        let vaddr = (*self.image_vaddr.get_or_init(|| vmlinux.elf.address_of(&image.symbol)))?;
        Some(address.wrapping_sub(image.address).wrapping_add(vaddr))
    }

    /// The symbols at the addresses that they had in the recording.
    pub fn run_time_symbols(&self, build_id: Option<BuildId>, origin: &Origin) -> Rc<SymbolTable> {
        match (&self.given, &self.recorded) {
            (Some(list), _) => {
                let shift = self.shift(list).unwrap_or(0);
                self.relocate(list, shift, shift == 0, &FxHashMap::default())
            }
            (None, Some(table)) => table.clone(),
            (None, None) => self.running_symbols(build_id, origin).unwrap_or_default(),
        }
    }

    /// How much higher the image is in `list` than in the recording.
    fn shift(&self, list: &Kallsyms) -> Option<u64> {
        let image = self.image.as_ref()?;
        Some(list.address_of(&image.symbol)?.wrapping_sub(image.address))
    }

    /// Reads `/proc/kallsyms`, but only if the running kernel is the recorded build.
    fn running_symbols(
        &self,
        build_id: Option<BuildId>,
        origin: &Origin,
    ) -> Option<Rc<SymbolTable>> {
        let read = |path| Some(std::fs::read(path).ok()?.into_string_lossy());
        let may_be_running = match build_id {
            Some(_) => build_id == running_kernel_build_id(),
            None => read("/proc/sys/kernel/osrelease")?.trim() == origin.kernel_release.as_ref()?,
        };
        let list = Kallsyms::parse(may_be_running.then(|| read("/proc/kallsyms"))??);
        let shift = self.shift(&list);
        let is_this_boot = shift.unwrap_or(0) == 0 && !origin.is_before_this_boot();
        if build_id.is_none() {
            // A pipe of Linux perf has no build ids. One release can be built twice, but hardly to
            // the same size.
            let end = self.image.as_ref()?.end.wrapping_add(shift?);
            (is_this_boot || list.address_of("_etext") == Some(end)).then_some(())?;
        }
        self.has_moved.set(!is_this_boot);
        let shift = shift.or(is_this_boot.then_some(0))?;
        let modules = self.module_shifts(&read("/proc/modules").unwrap_or_default());
        Some(self.relocate(&list, shift, is_this_boot, &modules))
    }

    /// How far each recorded module has moved by `/proc/modules`, or `None` if it is another build.
    fn module_shifts(&self, loaded: &str) -> FxHashMap<Vec<u8>, Option<u64>> {
        let shift = |line: &str| {
            let mut words = line.split(' ');
            let (name, start) = (words.next()?, text::hex(words.nth(4)?)?);
            let recorded = self.modules.get(name)?;
            let is_same = recorded.build_id.is_none_or(|id| module_build_id(name) == Some(id));
            Some((format!("[{name}]").into(), is_same.then(|| start.wrapping_sub(recorded.start))))
        };
        loaded.lines().filter_map(shift).collect()
    }

    /// Moves the image's symbols down by `shift`, and each module's by its own. Those of other
    /// modules and of BPF programs are kept only within one boot.
    fn relocate(
        &self,
        list: &Kallsyms,
        shift: u64,
        is_same_boot: bool,
        modules: &FxHashMap<Vec<u8>, Option<u64>>,
    ) -> Rc<SymbolTable> {
        if is_same_boot && modules.values().all(|&shift| shift == Some(0)) {
            return list.table.clone();
        }
        self.has_moved.set(true);
        fn module(name: &[u8]) -> Option<&[u8]> {
            name.split(|&byte| byte == b' ').nth(1)
        }
        let (mut moved, mut symbols) =
            (SymbolTableBuilder::default(), list.table.from(0).peekable());
        while let Some(symbol) = symbols.next() {
            let owner = module(symbol.name);
            let shift = match owner {
                None => Some(shift),
                Some(name) => modules.get(name).copied().unwrap_or(is_same_boot.then_some(0)),
            };
            // The last symbol of the image or a module must not extend into the next region.
            let is_last = symbols.peek().is_none_or(|next| module(next.name) != owner);
            let len =
                if is_last { symbol.len.min(0x1000 - symbol.start % 0x1000) } else { symbol.len };
            if let Some(shift) = shift {
                moved.push(symbol.start.wrapping_sub(shift), len, symbol.name);
            }
        }
        Rc::new(moved.build(false))
    }
}

/// The build id of a module that is loaded now.
pub fn module_build_id(name: &str) -> Option<BuildId> {
    BuildId::from_notes(
        &std::fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id")).ok()?,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_moves_by_its_own_distance() {
        let mut kernel = KernelSources::default();
        for (start, path) in
            [(0x10000, "[kernel.kallsyms]_text"), (0x50000, "/lib/a-b.ko.xz"), (0x60000, "[gone]")]
        {
            kernel.note_mapping(&Mmap { start, len: 0x2000, ..Mmap::default() }, path, None);
        }
        let list = Kallsyms::parse(
            "20000 T _text\n20000 T first\n20100 T last\n50000 t other [c]\n60040 t in_ab [a_b]"
                .into(),
        );
        let modules = kernel.module_shifts("a_b 8192 0 - Live 0x60000\nc 8192 0 - Live 0x50000\n");
        let table = kernel.relocate(&list, kernel.shift(&list).unwrap(), false, &modules);
        let names = [0x10010, 0x10110, 0x50010, 0x50050, 0x60050]
            .map(|address| table.find(address).map(|it| str::from_utf8(it.name).unwrap()));
        assert_eq!(names, [Some("first"), Some("last"), None, Some("in_ab [a_b]"), None]);
    }
}
