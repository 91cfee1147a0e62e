//! From one recording's frames and threads to the catalog's.

use anyhow::{Result, anyhow};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use super::{Catalog, Config, Function, Module, ModuleId, Place, PlaceId, Thread, ThreadId};
use crate::intern::Memo;
use crate::perfdata::FileKind;
use crate::process::ThreadName;
use crate::profile::{Detail, Execution, FrameId, JavaFrames, StackId, Tables};
use crate::symbols::{LibraryId, Mapping};

/// Threads that are shown as one, because a pattern matches the whole of their names.
#[derive(Clone)]
pub struct ThreadPool {
    pattern: String,
    whole_name: Regex,
}

impl ThreadPool {
    pub fn new(pattern: &str) -> Result<ThreadPool> {
        // Alone first, so that `a)(b` cannot pair up with the brackets put around it.
        let whole_name = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let whole_name = whole_name.map_err(|error| anyhow!("bad regular expression: {error}"))?;
        Ok(ThreadPool { pattern: pattern.to_owned(), whole_name })
    }
}

/// Translates each frame and thread once.
pub struct Shaper<'a> {
    config: &'a Config,
    java: JavaFrames,
    /// By frame and [`Execution`]. The inner `None` is a frame that is removed.
    places: Memo<FrameId, [Option<Option<PlaceId>>; 4]>,
    modules: Memo<LibraryId, ModuleId>,
    /// By pid and its reuses, tid, the thread's name and the process's.
    threads: FxHashMap<([u32; 3], ThreadName, Option<ThreadName>), ThreadId>,
    chain: Vec<(FrameId, Execution)>,
    stack: Vec<PlaceId>,
    origins: Vec<usize>,
}

impl<'a> Shaper<'a> {
    pub fn new(config: &'a Config) -> Shaper<'a> {
        let mut java = JavaFrames::new(config.shows_art_frames);
        java.keeps_jit_apart = config.keeps_jit_apart;
        Shaper {
            config,
            java,
            places: Memo::default(),
            modules: Memo::default(),
            threads: FxHashMap::default(),
            chain: Vec::new(),
            stack: Vec::new(),
            origins: Vec::new(),
        }
    }

    /// `None` if every frame is removed.
    pub fn stack(
        &mut self,
        frames: &[FrameId],
        tables: &mut Tables,
        catalog: &mut Catalog,
    ) -> Option<StackId> {
        self.java.rewrite(tables, frames, &mut self.chain);
        self.stack.clear();
        self.origins.clear();
        for (&(frame, execution), &origin) in self.chain.iter().zip(self.java.origins()) {
            let known = &mut self.places.get(frame, Default::default)[execution as usize];
            let add =
                || add_place(frame, execution, self.config, &mut self.modules, tables, catalog);
            if let Some(place) = *known.get_or_insert_with(add) {
                self.stack.push(place);
                self.origins.push(origin);
            }
        }
        (!self.stack.is_empty()).then(|| catalog.stacks.intern(&self.stack))
    }

    /// For each place of the last stack, the index of the frame that it came from.
    pub fn origins(&self) -> &[usize] {
        &self.origins
    }

    pub fn thread(
        &mut self,
        (pid, pid_reuses): (u32, u32),
        tid: u32,
        name: ThreadName,
        tables: &Tables,
        catalog: &mut Catalog,
    ) -> ThreadId {
        let processes = &tables.processes;
        let process_name = processes.process_name(pid);
        *self.threads.entry(([pid, pid_reuses, tid], name, process_name)).or_insert_with(|| {
            let process_name = process_name.map_or("unknown", |it| processes.name(it)).into();
            let (name, pools) = (processes.name(name), &self.config.thread_pools);
            let add = |name: &str| {
                catalog.threads.intern(Thread {
                    pid,
                    pid_reuses,
                    tid,
                    name: name.into(),
                    process_name,
                })
            };
            match pools.iter().position(|pool| pool.whole_name.is_match(name)) {
                Some(pool) => {
                    *catalog.pools.entry(pool).or_insert_with(|| add(&pools[pool].pattern))
                }
                None => add(name),
            }
        })
    }
}

#[inline(never)]
fn add_place(
    id: FrameId,
    execution: Execution,
    config: &Config,
    modules: &mut Memo<LibraryId, ModuleId>,
    tables: &mut Tables,
    catalog: &mut Catalog,
) -> Option<PlaceId> {
    let (frame, name) = (tables[id], tables.function_name(id));
    if config.removed_methods.iter().any(|regex| regex.is_match(&tables[name])) {
        return None;
    }
    let module = *modules.get(frame.library, || {
        let (libraries, wants_lines) = (&tables.libraries, config.options.detail >= Detail::Lines);
        let library = &libraries[frame.library];
        let binaries = if wants_lines { libraries.binaries(frame.library) } else { &[] };
        // Old recordings have a temporary file for each batch of compiled methods.
        let is_batch = library.is_jit_code() && library.display_name() == library.path;
        let is_merged = is_batch && !config.keeps_jit_apart;
        let has_layout = library.kind == FileKind::Elf && !library.is_jit_code();
        let anywhere = Mapping { library: frame.library, ..Mapping::UNKNOWN };
        catalog.add_module(Module {
            path: if is_merged { "[JIT cache]" } else { library.display_name() }.into(),
            layout: (has_layout && wants_lines).then(|| libraries.layout(&anywhere)),
            is_java: library.is_java(),
            build_id: library.build_id.or_else(|| binaries.first()?.elf.build_id()),
            binaries: binaries.to_vec(),
        })
    });
    Some(catalog.places.intern(Place {
        function: catalog.functions.intern(Function { module, name: tables.shared(name) }),
        vaddr: frame.vaddr,
        symbol: frame.symbol.map(|symbol| (tables[symbol].start, tables[symbol].len)),
        source: frame.source.map(|(file, line)| (tables.shared(file), line)),
        is_inlined: frame.inlined_into.is_some(),
        in_kernel: frame.in_kernel,
        execution,
    }))
}
