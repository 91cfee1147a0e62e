//! Setting samples beside the source lines and the instructions that they fell on.
//!
//! A [`Listing`] ties lines of text to frames in the code, and knows no weights. The terminal adds
//! those up once, and the HTML report anew for each selection.

mod assembly;
mod objdump;
mod print;
mod revision;
mod shares;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::base::intern::Handle;
use crate::base::progress::Progress;
use crate::profile::{Detail, ModuleKind, Options, Totals};
use crate::profile::{FrameId, FunctionId, ModuleId, Tables};
use crate::symbols::KERNEL_PATH;

pub use objdump::Disassembler;
pub use print::{Choice, print};
pub use shares::function_shares;

use assembly::Image;
use source::SourceFiles;

/// What to list.
#[derive(Default)]
pub struct Config {
    pub show_source: bool,
    pub disassembler: Option<Disassembler>,
    /// Where to look for source files, besides where they were compiled.
    pub source_folders: Vec<PathBuf>,
    /// If there are any, only binaries with one of these in their path are listed.
    pub binary_filter: Vec<String>,
    /// How many lines to show on either side of one with samples.
    pub source_context: usize,
    pub assembly_context: usize,
}

impl Config {
    pub fn lists_anything(&self) -> bool {
        self.show_source || self.disassembler.is_some()
    }

    /// Has the pipeline find the lines and binaries that the listings need.
    pub fn prepare(&self, options: &mut Options) {
        if self.lists_anything() {
            options.require(Detail::Lines);
        }
    }
}

/// Lines of one source file, or the instructions of one symbol.
pub struct Listing {
    pub title: String,
    pub lines: Vec<Line>,
}

impl Listing {
    /// Begins the title of the lines that were inlined into the function.
    pub const INLINED: &str = "inlined from ";
}

#[derive(Default)]
pub struct Line {
    /// Its number or address. A line without is a remark of ours.
    pub label: String,
    pub text: String,
    /// No frame is on two lines of one listing.
    pub frames: Vec<FrameId>,
}

impl Line {
    fn remark(text: impl Into<String>) -> Line {
        Line { text: text.into(), ..Line::default() }
    }

    /// Stands where lines are left out.
    fn gap() -> Line {
        Line::remark("...")
    }
}

/// One function's listings.
#[derive(Default)]
pub struct Code {
    pub source: Vec<Listing>,
    pub assembly: Vec<Listing>,
}

impl Code {
    pub fn listings(&self) -> impl Iterator<Item = &Listing> {
        self.source.iter().chain(&self.assembly)
    }
}

/// What can be listed of a module.
struct Files {
    /// The file with the instructions.
    image: Option<Image>,
    has_source: bool,
}

/// Makes the listings of a profile's functions.
pub struct Annotator<'a> {
    tables: &'a Tables,
    config: &'a Config,
    sources: SourceFiles,
    /// By function.
    frames: Vec<Vec<FrameId>>,
    /// `None` for a module that is skipped.
    files: BTreeMap<ModuleId, Option<Files>>,
    warnings: usize,
}

impl<'a> Annotator<'a> {
    pub fn new(Totals { tables, sums }: &'a Totals, config: &'a Config) -> Result<Annotator<'a>> {
        Annotator::of_frames(tables, tables.frames_in(sums.stacks()), config)
    }

    /// One that knows only the `sampled` frames.
    pub fn of_frames(
        tables: &'a Tables,
        sampled: Vec<FrameId>,
        config: &'a Config,
    ) -> Result<Annotator<'a>> {
        let mut frames = vec![Vec::new(); tables.functions.len()];
        for frame in sampled {
            frames[tables[frame].function.index()].push(frame);
        }
        let sources = SourceFiles::under(&config.source_folders)?;
        Ok(Annotator { tables, config, sources, frames, files: BTreeMap::new(), warnings: 0 })
    }

    /// Whether the function's extent is known, and its binary is wanted and can be read. A binary
    /// that cannot is named, once.
    pub fn can_list(&mut self, function: FunctionId) -> bool {
        let id = self.tables[function].module;
        let (module, filter) = (&self.tables[id], &self.config.binary_filter);
        if !self.files.contains_key(&id) {
            let is_wanted = filter.is_empty() || filter.iter().any(|it| module.path.contains(it));
            let files = is_wanted.then(|| self.open(id)).and_then(|files| {
                files.map_err(|error| self.warn(format!("skipped {}: {error}", module.path))).ok()
            });
            self.files.insert(id, files);
        }
        let Some(Files { image, has_source }) = &self.files[&id] else { return false };
        self.frames[function.index()].iter().any(|&frame| {
            *has_source && self.tables[frame].source.is_some()
                || image.as_ref().is_some_and(|it| it.range_of(frame, self.tables).is_some())
        })
    }

    fn open(&mut self, id: ModuleId) -> Result<Files> {
        let (tables, module) = (self.tables, &self.tables[id]);
        // Java methods and a JIT's code have their lines from the recording, or from a dex file.
        let has_lines = module.lines.is_some()
            || self.frames.iter().flatten().any(|&frame| {
                tables[frame].source.is_some() && tables.function_of(frame).module == id
            });
        let has_source = self.config.show_source && has_lines;
        let is_bytecode = matches!(module.kind, ModuleKind::Dex | ModuleKind::Jit);
        let binaries = if is_bytecode { &[][..] } else { &module.binaries };
        let image = binaries.iter().find(|binary| !binary.elf.is_debug_only());
        let image = image.filter(|_| self.config.disassembler.is_some()).map(Image::new);
        let fix = match &*module.path {
            KERNEL_PATH => "pass --vmlinux the kernel's image",
            _ => "pass --symdir a folder that holds its unstripped file",
        };
        match (has_source, &image) {
            (false, None) if is_bytecode => {
                ensure!(has_lines, "its methods have no source lines");
                bail!("a recording has no instructions of Java methods")
            }
            (false, None) if binaries.is_empty() => {
                bail!("found no ELF file that matches the recording; {fix}")
            }
            (false, None) if self.config.show_source => {
                bail!("it has no debug information; {fix}")
            }
            (false, None) => bail!("found only its debug information, and not its code; {fix}"),
            (false, Some(_)) if self.config.show_source => {
                self.warn(format!("{} has no source lines; {fix}", module.path));
            }
            _ => {}
        }
        Ok(Files { image, has_source })
    }

    /// A phone's recording has dozens of libraries that nobody has the files of.
    fn warn(&mut self, warning: String) {
        const MOST_WARNINGS: usize = 8;
        self.warnings += 1;
        if self.warnings <= MOST_WARNINGS {
            return log::warn!("{warning}");
        }
        if self.warnings == MOST_WARNINGS + 1 {
            log::warn!("more binaries cannot be annotated; --log debug names them");
        }
        log::debug!("{warning}");
    }

    /// The code of those of `functions` that have any to show.
    pub fn list(&mut self, functions: &[FunctionId]) -> BTreeMap<FunctionId, Code> {
        let (tables, config) = (self.tables, self.config);
        let mut by_module: BTreeMap<ModuleId, Vec<FunctionId>> = BTreeMap::new();
        for &function in functions.iter().filter(|&&function| self.can_list(function)) {
            by_module.entry(tables[function].module).or_default().push(function);
        }

        let mut progress = Progress::start("Annotating".into(), "functions");
        let mut all = BTreeMap::new();
        for (module, functions) in by_module {
            let Some(Files { image, has_source }) = &self.files[&module] else { continue };
            let frames = |function: FunctionId| &self.frames[function.index()][..];
            let instructions =
                config.disassembler.as_ref().zip(image.as_ref()).map(|(tool, image)| {
                    let ranges = functions.iter().flat_map(|&it| image.ranges(frames(it), tables));
                    tool.disassemble(&image.binary, ranges.collect()).map(|it| (image, it))
                });
            // The images of ART's JIT share one module, and say nothing more of their sources.
            let lines =
                tables[module].lines.as_deref().filter(|_| tables[module].kind != ModuleKind::Jit);
            for function in functions {
                progress.step();
                let (mut code, frames) = (Code::default(), frames(function));
                if *has_source {
                    code.source =
                        self.sources.listings(tables, frames, lines, config.source_context);
                }
                if let Some(Ok((image, instructions))) = &instructions {
                    let sources = config.show_source.then_some(&mut self.sources);
                    let mut lister =
                        assembly::Lister { tables, image, instructions, lines, sources };
                    code.assembly = lister.listings(frames, config.assembly_context);
                }
                if code.listings().next().is_some() {
                    all.insert(function, code);
                }
            }
            if let Some(Err(error)) = instructions {
                log::warn!("skipped the assembly of {}: {error:#}", tables[module].path);
            }
        }
        self.sources.warn_of_missing();
        all
    }
}
