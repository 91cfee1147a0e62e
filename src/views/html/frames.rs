//! The functions and stacks as the page has them.

use rustc_hash::FxHashMap;

use super::config::Config;
use super::samples::Samples;
use crate::base::intern::{Handle, Interner, handle};
use crate::profile::{FrameId, FunctionId, Module, ModuleId, Name, StackId, Stacks, Tables};
use crate::views::annotate::Code;

handle! {
    /// A position in one of the page's lists.
    pub struct Row;
}

/// What tells functions of one name apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Library<'a> {
    Build(ModuleId),
    /// Stands for several modules.
    Named(&'a str),
}

/// A frame here is a whole function, which makes for far fewer stacks than addresses do, except at
/// an address that a listing shows.
#[derive(Default)]
pub struct Frames<'a> {
    /// Only those that samples have. By row, each is the first of those that it stands for.
    pub functions: Vec<(FunctionId, Library<'a>)>,
    /// By frame. The first frames are the functions themselves.
    pub function_of: Vec<Row>,
    pub stacks: Stacks<usize>,
    /// For the folded stacks, and if they differ for the unfolded: ours by the tables'.
    pub shortened: Vec<Vec<StackId>>,
    /// For each function that was inlined, those that have its instructions.
    pub hosts: FxHashMap<Row, Vec<Row>>,
    listed: FxHashMap<FrameId, usize>,
}

impl<'a> Frames<'a> {
    pub fn new<'b>(
        tables: &'a Tables,
        samples: &Samples,
        code: impl Iterator<Item = &'b Code>,
        config: &Config,
        merges_jit_files: bool,
    ) -> Frames<'a> {
        let mut frames = Frames::default();
        let sampled =
            |view: usize| samples.tracks.values().flatten().map(move |it| it.stacks[view]);
        let mut keys: Interner<Row, (Option<Library>, &Name)> = Interner::default();
        let mut rows = vec![vec![None; tables.frames.len()]; 1 + usize::from(samples.are_folded)];
        for (view, rows) in rows.iter_mut().enumerate() {
            for frame in tables.frames_in(sampled(view)) {
                let (function, module) = (tables.function_of(frame), tables.module_of(frame));
                let library = match &config.comparison {
                    _ if view == 0 && merges_jit_files && module.is_jit_file() => {
                        Library::Named(Module::JIT_CACHE)
                    }
                    // Android installs each build of an app in a new folder.
                    Some(_) => Library::Named(module.file_name()),
                    None => Library::Build(function.module),
                };
                let splits = config.comparison.as_ref().is_none_or(|it| it.splits_libraries);
                let row = keys.intern((splits.then_some(library), &function.name));
                if row.index() == frames.functions.len() {
                    frames.functions.push((tables[frame].function, library));
                    frames.function_of.push(row);
                }
                rows[frame.index()] = Some(row);
            }
        }
        let row_of = |frame: FrameId| rows.iter().find_map(|rows| rows[frame.index()]);
        frames.find_hosts(tables, row_of);
        let lines = code.flat_map(Code::listings).flat_map(|listing| &listing.lines);
        for &frame in lines.flat_map(|line| &line.frames) {
            frames.listed.entry(frame).or_insert_with(|| {
                frames.function_of.push(row_of(frame).expect("listings have sampled frames"));
                frames.function_of.len() - 1
            });
        }
        for (view, rows) in rows.iter().enumerate() {
            let mut shortened = Vec::new();
            for (stack, caller, frame) in tables.stacks.reachable(sampled(view)) {
                let caller =
                    if caller == StackId::EMPTY { caller } else { shortened[caller.index()] };
                shortened.resize(stack.index(), StackId::EMPTY);
                let frame =
                    frames.listed.get(&frame).copied().or(rows[frame.index()].map(Row::index));
                shortened.push(frames.stacks.push(caller, frame.expect("it was sampled")));
            }
            frames.shortened.push(shortened);
        }
        frames
    }

    fn find_hosts(&mut self, tables: &Tables, row_of: impl Fn(FrameId) -> Option<Row>) {
        for (id, frame) in tables.frames.iter() {
            let outer = std::iter::successors(frame.inlined_into, |&it| tables[it].inlined_into);
            if let Some((row, host)) = row_of(id).zip(outer.last().and_then(&row_of)) {
                let hosts = self.hosts.entry(row).or_default();
                hosts.extend((!hosts.contains(&host)).then_some(host));
            }
        }
    }

    /// The page's number for a frame in a listing.
    pub fn of_listed(&self, frame: FrameId) -> usize {
        self.listed[&frame]
    }
}
