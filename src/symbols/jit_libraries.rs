//! The libraries that stand for a process's JIT code.

use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;

use super::binary::{SourceFrame, SymbolTable, SymbolTableBuilder};
use super::jit::{FORMATS, Format, JitCode, Search, perf_map_name, search_for};
use super::{Layout, Libraries, LibraryId};
use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::{FileKind, JitFunction, JitProcess, Mmap};

impl Libraries {
    /// Adds what a recording stores about a process.
    pub(super) fn add_jit_process(&mut self, process: JitProcess) {
        let JitProcess { pid, functions, identity, code_ranges } = process;
        self.survivors.extend(identity.map(|identity| (pid, identity)));
        if !functions.is_empty() || !code_ranges.is_empty() {
            self.add_jit_functions(pid, functions);
            self.set_jit_ranges(pid, &code_ranges);
        }
    }

    /// Adds functions that have times, which are no earlier than those of the last call.
    pub fn add_jit_functions(&mut self, pid: u32, functions: Vec<JitFunction>) {
        let id = self.intern(FORMATS[1].file_name(pid), FileKind::Elf);
        let library = &mut self[id];
        let mut code = library.jit_code.take().unwrap_or_else(|| {
            library.forget_binary();
            library.set_layout(Layout::IDENTITY);
            JitCode::default()
        });
        for (offset, function) in code.extend(functions) {
            library.add_symbol(*offset, function.len.into(), &function.name[..]);
        }
        library.jit_code = Some(code);
        self.jit_libraries.insert(pid, id);
    }

    /// `bounds` are pairs of start and end.
    pub fn set_jit_ranges(&mut self, pid: u32, bounds: &[u64]) {
        self.add_jit_functions(pid, Vec::new());
        let id = self.jit_libraries[&pid];
        if let Some(code) = &mut self[id].jit_code {
            code.ranges = bounds.as_chunks().0.iter().map(|&[start, end]| start..end).collect();
        }
    }

    /// The code of process `pid` that is known with its times, and the library that holds it.
    #[inline(always)]
    pub fn jit_code(&self, pid: u32) -> Option<(LibraryId, &JitCode)> {
        if self.jit_libraries.is_empty() {
            return None;
        }
        let &id = self.jit_libraries.get(&pid)?;
        Some((id, self[id].jit_code.as_ref()?))
    }

    /// Reads the JIT's log that `mmap` announces, if it does and the recording has not stored it.
    pub(super) fn read_announced_log(&mut self, mmap: &Mmap) {
        let Some(format) = Format::of_mapped(mmap.path) else { return };
        if self.jit_libraries.contains_key(&mmap.pid) || !self.origin.is_known() {
            return;
        }
        let name = mmap.path.rsplit_str("/").next().unwrap_or_default();
        let mut search = self.search_symfs([mmap.path, name]);
        if !matches!(search.find(), Ok(Some(_))) {
            search = self.origin.search(mmap.pid, &text::to_path(mmap.path));
        }
        let Some(mut functions) = read(format, Ok(search)) else { return };
        if !self.origin.is_monotonic {
            functions.iter_mut().for_each(|function| function.time = Some(0));
        }
        self.add_jit_functions(mmap.pid, functions);
    }

    /// The names without times that a JIT gave the code of process `pid`: those in the recording,
    /// and then those in a file that it wrote.
    pub fn symbol_map(&mut self, pid: u32) -> Option<LibraryId> {
        let name = perf_map_name(pid);
        let (recorded, survivor) = (self.by_path(&name), self.survivors.get(&pid));
        if recorded.is_some() && survivor.is_none() {
            return recorded;
        }
        let functions = FORMATS.iter().filter(|format| format.is_text).find_map(|format| {
            let name = format.file_name(pid);
            let search =
                self.search_symfs(["", "tmp/", "data/local/tmp/"].map(|it| cat![it, name]));
            let search = match survivor {
                _ if matches!(search.find(), Ok(Some(_))) => Ok(search),
                Some(identity) => search_for(pid, identity, format),
                None => Ok(self.origin.search(pid, &Path::new("/tmp").join(name))),
            };
            read(format, search)
        });
        let Some(functions) = functions else { return recorded };
        let id = self.intern(&name, FileKind::SymbolMap);
        self[id].set_symbols(latest_names(&functions));
        Some(id)
    }

    /// Files under `--symfs` are trusted without checks.
    fn search_symfs(&self, paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Search {
        let paths = paths.into_iter().filter_map(|path| self.finder.in_symfs(path.as_ref()));
        Search { paths: paths.map(|path| text::to_path(&path)).collect(), ..Search::default() }
    }

    /// The source at `offset` in a library of [`JitCode`].
    pub(super) fn jit_source(&self, id: LibraryId, offset: u64) -> Option<SourceFrame> {
        let (function, within) = self[id].jit_code.as_ref()?.at(offset)?;
        let (file, line) = function.source(within)?;
        Some(SourceFrame { function: None, file: Some(file.into()), line })
    }
}

fn read(format: &Format, search: Result<Search>) -> Option<Vec<JitFunction>> {
    let functions = search.and_then(|it| it.find()?.map(|path| format.read(path)).transpose());
    functions.inspect_err(|error| log::warn!("{error:#}")).ok()?
}

/// A JIT reuses memory, so a function replaces what it covers of earlier ones.
fn latest_names(functions: &[JitFunction]) -> SymbolTable {
    let mut table = SymbolTableBuilder::default();
    functions.iter().for_each(|it| table.push(it.start, it.len.into(), &it.name));
    table.build_latest_wins()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(map: &str) -> SymbolTable {
        let mut functions = Vec::new();
        (FORMATS[0].source)().parse(&mut map.as_bytes(), true, &mut functions).unwrap();
        latest_names(&functions)
    }

    fn name(table: &SymbolTable, address: u64) -> Option<&str> {
        table.find(address).map(|symbol| str::from_utf8(symbol.name).unwrap())
    }

    #[test]
    fn every_address_is_named_by_the_last_line_that_covers_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let lines = Vec::from_iter((0..12).map(|_| (rng.u64(..64), rng.u64(..24))));
            let line = |(index, (start, len))| format!("{start:x} {len:x} f{index}\n");
            let table = table(&String::from_iter(lines.iter().copied().enumerate().map(line)));
            for address in 0..90 {
                let last =
                    lines.iter().rposition(|&(start, len)| (start..start + len).contains(&address));
                assert_eq!(name(&table, address), last.map(|it| format!("f{it}")).as_deref());
            }
        }
    }

    #[test]
    fn recompiled_code_takes_its_newest_name() {
        let table = table("0x1000 0x10 old\n1000 20 LazyCompile:*new a.js:1\n");
        assert_eq!(name(&table, 0x101f), Some("LazyCompile:*new a.js:1"));
        assert_eq!(name(&table, 0x1020), None);
    }
}
