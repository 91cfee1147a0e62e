//! Rewriting stacks and threads, once for each distinct one.

use anyhow::{Result, anyhow};
use regex::Regex;

use super::filter::FrameFilter;
use super::java::{self, JavaFrames};
use super::resolver::Resolver;
use super::sample::Site;
use super::stacks::StackId;
use super::tables::{FrameId, Tables, Thread, ThreadId};
use crate::base::intern::Memo;

/// What to change. The default changes nothing.
#[derive(Clone, Default)]
pub struct Rewrite {
    /// Whether kernel frames go, if the recorder could not name them.
    pub drop_unnamed_kernel: bool,
    /// Whether a chain ends at the start of its thread, or else before a caller in no mapping.
    pub trim_chains: bool,
    pub java: java::Options,
    /// Frames with a match in their function's name are dropped, and so is a sample left with none.
    pub removed_functions: Vec<Regex>,
    pub thread_pools: Vec<ThreadPool>,
}

impl Rewrite {
    /// Hides ART, and shows a compiled method as its interpreted self.
    pub fn java() -> Rewrite {
        let java = java::Options { hide_art: true, merge_methods: true, ..Default::default() };
        Rewrite { java, ..Rewrite::default() }
    }

    /// Whether the innermost frame may go, so that even a view of leaves needs the callers.
    pub fn may_change_leaf(&self) -> bool {
        self.java.hide_art || self.java.has_lines || !self.removed_functions.is_empty()
    }
}

/// Threads that are shown as one, because a pattern matches the whole of their names.
#[derive(Clone)]
pub struct ThreadPool {
    pub pattern: String,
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

/// Android Studio takes a chain for whole if it reaches one of these two functions of bionic.
pub(super) fn is_thread_start(frame: FrameId, tables: &Tables) -> bool {
    matches!(tables.mangled_name(frame), "__libc_init" | "__start_thread")
        && tables.module_of(frame).file_name() == "libc.so"
}

/// What the options say of one frame.
#[derive(Clone, Copy)]
struct Verdict {
    is_thread_start: bool,
    is_unmapped: bool,
    is_removed: bool,
    is_wanted: bool,
}

/// The rewriting stage of one input.
pub struct Rewriter {
    options: Rewrite,
    wanted: FrameFilter,
    /// Whether the view looks only at the innermost frame.
    is_leaf_only: bool,
    changes_stacks: bool,
    java: JavaFrames,
    verdicts: Memo<FrameId, Verdict>,
    stacks: Memo<StackId, Option<StackId>>,
    threads: Memo<ThreadId, ThreadId>,
    /// The frames of the stack at hand, each with its place in the original.
    chain: Vec<(FrameId, usize)>,
    frames: Vec<FrameId>,
}

impl Rewriter {
    pub fn new(options: Rewrite, wanted: FrameFilter, is_leaf_only: bool) -> Rewriter {
        Rewriter {
            changes_stacks: options.drop_unnamed_kernel
                || options.trim_chains
                || options.java.changes_stacks()
                || !options.removed_functions.is_empty()
                || !wanted.is_everything(),
            java: JavaFrames::new(options.java),
            options,
            wanted,
            is_leaf_only,
            verdicts: Memo::default(),
            stacks: Memo::default(),
            threads: Memo::default(),
            chain: Vec::new(),
            frames: Vec::new(),
        }
    }

    /// `None` if nothing is left that is wanted. `sites`, if there are any, follow their frames.
    #[inline(always)]
    pub fn stack(
        &mut self,
        stack: StackId,
        sites: &mut Vec<Site>,
        resolver: &mut Resolver,
    ) -> Option<StackId> {
        if !self.changes_stacks || stack == StackId::EMPTY {
            return Some(stack);
        }
        if let Some(&known) = self.stacks.peek(stack).filter(|_| sites.is_empty()) {
            return known;
        }
        self.new_stack(stack, sites, resolver)
    }

    #[inline(never)]
    fn new_stack(
        &mut self,
        stack: StackId,
        sites: &mut Vec<Site>,
        resolver: &mut Resolver,
    ) -> Option<StackId> {
        let rewritten = self.rewrite(stack, resolver);
        if !sites.is_empty() {
            *sites = self.chain.iter().map(|&(_, origin)| sites[origin]).collect();
        }
        *self.stacks.get(stack, || rewritten)
    }

    fn rewrite(&mut self, stack: StackId, resolver: &mut Resolver) -> Option<StackId> {
        let Rewriter { options, wanted, chain, verdicts, .. } = self;
        let mut judge = |frame, tables: &Tables| {
            *verdicts.get(frame, || Verdict {
                is_thread_start: is_thread_start(frame, tables),
                is_unmapped: tables.is_unmapped(frame),
                is_removed: (options.removed_functions.iter())
                    .any(|regex| regex.is_match(&tables.function_of(frame).name)),
                is_wanted: wanted.admits(frame, tables),
            })
        };
        let tables = &resolver.tables;
        let is_dropped =
            |&(frame, _): &_| options.drop_unnamed_kernel && tables.frames[frame].in_kernel;
        chain.clear();
        chain.extend(tables.stacks.frames(stack).zip(0..).skip_while(is_dropped));
        if self.is_leaf_only && !options.may_change_leaf() {
            chain.truncate(1);
        }
        if options.trim_chains {
            let end = chain.iter().enumerate().skip(1).find_map(|(index, &(frame, _))| {
                let Verdict { is_thread_start, is_unmapped, .. } = judge(frame, tables);
                (is_thread_start || is_unmapped).then_some(index + usize::from(is_thread_start))
            });
            chain.truncate(end.unwrap_or(usize::MAX));
        }
        self.java.rewrite(chain, resolver);
        let tables = &mut resolver.tables;
        if !options.removed_functions.is_empty() {
            chain.retain(|&(frame, _)| !judge(frame, tables).is_removed);
        }
        if self.is_leaf_only {
            chain.truncate(1);
        }
        chain.iter().find(|&&(frame, _)| judge(frame, tables).is_wanted)?;
        self.frames.clear();
        self.frames.extend(chain.iter().map(|&(frame, _)| frame));
        Some(tables.stacks.intern(&self.frames))
    }

    #[inline(always)]
    pub fn thread(&mut self, thread: ThreadId, tables: &mut Tables) -> ThreadId {
        if self.options.thread_pools.is_empty() { thread } else { self.pooled(thread, tables) }
    }

    #[inline(never)]
    fn pooled(&mut self, thread: ThreadId, tables: &mut Tables) -> ThreadId {
        let pools = &self.options.thread_pools;
        *self.threads.get(thread, || {
            let is_member = |pool: &ThreadPool| pool.whole_name.is_match(&tables[thread].name);
            let Some(pool) = pools.iter().position(is_member) else { return thread };
            let first =
                Thread { name: tables.name(&pools[pool].pattern), ..tables[thread].clone() };
            *tables.pools.entry(pool).or_insert_with(|| tables.threads.intern(first))
        })
    }
}
