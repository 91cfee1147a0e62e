//! The pipeline itself: pulls samples from each input in turn, through every stage.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::focus::Spans;
use super::input::Input;
use super::labels::Labeller;
use super::metadata::{Metadata, Unit};
use super::missing_symbols::{self, SampleCounts};
use super::off_cpu::OffCpu;
use super::options::{Depth, Options};
use super::resolver::Resolver;
use super::rewrite::{Rewrite, Rewriter};
use super::sample::{Details, Item, RawSample, Sample};
use super::source::heap::Heap;
use super::source::{Context, File, Interest, Source, Step, Switch};
use super::stacks::StackId;
use super::state::State;
use super::tables::{Event, EventId, LabelsId, Tables};
use crate::base::progress::Progress;

/// Reads a profile. At the end of each input, it warns of what the view will lack.
pub struct Reader {
    options: Options,
    files_left: std::vec::IntoIter<PathBuf>,
    pass: Pass,
    /// By input.
    heaps: Vec<Option<Rc<Heap>>>,
    progress: Progress,
}

impl Reader {
    pub(super) fn new(first: File, others: Vec<PathBuf>, mut options: Options) -> Result<Reader> {
        options.naming.merge_jit_files =
            options.rewrite.java.merge_methods && !options.split_events && !options.keep_unfolded;
        let pass = Pass::new(first, &options, Tables::default())?;
        let (files_left, progress) = (others.into_iter(), Progress::default());
        let mut reader = Reader { options, files_left, pass, heaps: Vec::new(), progress };
        reader.begin_input();
        Ok(reader)
    }

    fn begin_input(&mut self) {
        self.heaps.push(self.pass.heap.clone());
        let (done, left) = (self.tables().inputs.len(), self.files_left.len());
        let count = if done + left > 1 { format!(" ({done}/{})", done + left) } else { "".into() };
        let name = self.metadata().name.rsplit(['/', '\\']).next().unwrap_or_default();
        if self.options.show_progress {
            self.progress = Progress::start(format!("Reading {name}{count}"), "samples");
        }
    }

    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Item>> {
        loop {
            if let Some(item) = self.pass.next()? {
                self.progress.step();
                return Ok(Some(item));
            }
            if !self.next_input()? {
                return Ok(None);
            }
        }
    }

    #[inline(always)]
    pub fn next_sample(&mut self) -> Result<Option<Sample>> {
        loop {
            match self.next_item()? {
                Some(Item::Sample(sample)) => return Ok(Some(sample)),
                Some(Item::Switch { .. }) => {}
                None => return Ok(None),
            }
        }
    }

    #[cold]
    fn next_input(&mut self) -> Result<bool> {
        self.progress = Progress::default();
        self.pass.finish(&self.options);
        let Some(path) = self.files_left.next() else { return Ok(false) };
        let (file, tables) = (File::open(&path)?, std::mem::take(&mut self.resolver().tables));
        self.pass = Pass::new(file, &self.options, tables)?;
        self.begin_input();
        Ok(true)
    }

    /// Begins the current input again. Handles stay valid, and warnings are not repeated.
    pub fn rewind(&mut self) -> Result<()> {
        self.pass.rewind(&self.options)
    }

    pub fn tables(&self) -> &Tables {
        &self.pass.context.resolver.tables
    }

    pub fn into_tables(self) -> Tables {
        self.pass.context.resolver.tables
    }

    /// Of the latest sample.
    pub fn details(&self) -> &Details {
        &self.pass.context.details
    }

    /// Of the current input.
    pub fn metadata(&self) -> &Metadata {
        &self.tables().inputs[self.pass.input].metadata
    }

    /// For each input so far, its snapshots if it is a heap recording.
    pub fn heaps(&self) -> &[Option<Rc<Heap>>] {
        &self.heaps
    }

    /// For each event of the current input, the one that it is shown as, if it is shown.
    pub fn events(&self) -> &[Option<EventId>] {
        &self.pass.events
    }

    /// Of the current input, as of the latest sample.
    pub fn resolver(&mut self) -> &mut Resolver {
        &mut self.pass.context.resolver
    }
}

/// The stages for one input.
struct Pass {
    file: File,
    /// Its index in the tables.
    input: usize,
    heap: Option<Rc<Heap>>,
    /// `None` once it has ended.
    source: Option<Box<dyn Source>>,
    context: Context,
    off_cpu: Option<OffCpu>,
    rewriter: Rewriter,
    /// Makes `Details::unfolded`.
    unfolder: Option<Rewriter>,
    events: Vec<Option<EventId>>,
    samples: SampleCounts,
    has_kept_any: bool,
    has_warned: bool,
}

impl Pass {
    fn new(file: File, options: &Options, tables: Tables) -> Result<Pass> {
        let mut resolver = Resolver::new(&options.symbols, options.naming.clone(), options.detail)?;
        resolver.tables = tables;
        let (metadata, heap) = file.prepare(options, &mut resolver)?;

        let mut rewrite = options.rewrite.clone();
        rewrite.drop_unnamed_kernel &= !metadata.meta.is_true("kernel_symbols_available");
        if resolver.wants_lines() && options.depth != Depth::Branches {
            rewrite.java = rewrite.java.with_lines(&resolver.libraries);
        }
        let depth = match options.depth {
            Depth::Leaf if rewrite.may_change_leaf() || rewrite.drop_unnamed_kernel => Depth::Stack,
            depth => depth,
        };
        let is_leaf_only = options.depth == Depth::Leaf;
        ensure!(
            depth != Depth::Branches || !rewrite.may_change_leaf(),
            "a branch needs both its ends, so no frames can be removed or hidden with -b"
        );

        let input = resolver.tables.inputs.len();
        resolver.tables.inputs.push(Input { metadata, ..Input::default() });
        let unfolder = options.keep_unfolded.then(|| {
            let rewrite = Rewrite { java: Default::default(), ..rewrite.clone() };
            Rewriter::new(rewrite, Default::default(), is_leaf_only)
        });
        let mut pass = Pass {
            file,
            input,
            heap,
            source: None,
            context: Context::new(resolver, options, depth),
            off_cpu: None,
            rewriter: Rewriter::new(rewrite, options.frames.clone(), is_leaf_only),
            unfolder,
            events: Vec::new(),
            samples: SampleCounts::default(),
            has_kept_any: false,
            has_warned: options.has_warned,
        };
        pass.focus(options)?;
        pass.context.labeller = Labeller::new(&options.labels, &pass.context.resolver.tables)?;
        pass.rewind(options)?;
        Ok(pass)
    }

    /// Reads the sections if they are needed, and has the filter follow `options.focus`.
    fn focus(&mut self, options: &Options) -> Result<()> {
        let (focus, context) = (&options.focus, &mut self.context);
        let start = if options.needs_start_time() { self.file.start_time()? } else { 0 };
        let is_needed = options.needs_sections() || options.has_thread_states();
        let survey = if is_needed { self.file.survey(context)? } else { Default::default() };
        let (filter, tables) = (&mut context.filter, &mut context.resolver.tables);
        let mut sections = survey.sections;
        focus.check(&sections, &self.file.metadata.name)?;
        sections.retain(|it| filter.admits_thread(it.thread, tables));
        if !focus.is_everything() {
            let chosen = focus.needs_sections().then(|| focus.choose(&sections, start));
            filter.spans = Some(Spans::new(focus.window(start), chosen.as_deref(), tables));
            focus.describe(chosen.as_deref(), start, &mut tables.inputs[self.input].metadata);
        }
        // An instant is enough for one that took no time.
        sections.retain(|it| {
            let time = it.time.start..it.time.end.max(it.time.start.saturating_add(1));
            !filter.clip(&tables[it.thread], time).is_empty()
        });
        let input = &mut tables.inputs[self.input];
        (input.start_time, input.sections) = (start, sections);
        (input.losses, input.loss_warnings) = (survey.losses, survey.warnings);
        Ok(())
    }

    fn rewind(&mut self, options: &Options) -> Result<()> {
        let input = &mut self.context.resolver.tables.inputs[self.input];
        let metadata = input.metadata.clone();
        input.runs.clear();
        self.off_cpu = OffCpu::new(&metadata, options, &input.losses)?;
        self.choose_events(&metadata, options)?;
        self.context.restart();
        self.source = Some(self.file.source(self.heap.clone(), &mut self.context)?);
        Ok(())
    }

    fn choose_events(&mut self, metadata: &Metadata, options: &Options) -> Result<()> {
        let (tables, off_cpu) = (&mut self.context.resolver.tables, self.off_cpu.as_ref());
        let mut names = Vec::new();
        (self.events, self.context.interests) = (Vec::new(), Vec::new());
        for (index, info) in metadata.events.iter().enumerate() {
            let is_shown = !info.is_counter_only() && off_cpu.is_none_or(|it| it.shows(index));
            let is_wanted = is_shown && options.event.as_ref().is_none_or(|it| *it == info.name);
            let is_weighed = off_cpu.is_some_and(|it| it.weighs(index) && it.uses(index));
            names.extend(is_shown.then_some(&*info.name));
            self.context.interests.push(match (is_weighed, is_wanted) {
                (true, _) => Interest::Interval,
                (_, true) => Interest::Instant,
                _ => Interest::None,
            });
            self.events.push(is_wanted.then(|| {
                let unit = if is_weighed { Unit::Nanoseconds } else { info.unit };
                let (name, index) =
                    (tables.name(&info.name), options.split_events.then_some(index));
                let count = tables.events.len();
                let event = tables.events.intern(Event { name, unit, index });
                tables.shown_events.extend((tables.events.len() > count).then_some(event));
                event
            }));
        }
        if let Some(wanted) = &options.event {
            let (name, names) = (&metadata.name, names.join(", "));
            let is_there = self.events.iter().any(Option::is_some);
            ensure!(is_there, "{name} has no event {wanted}; it has {names}");
        }
        Ok(())
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Option<Item>> {
        loop {
            let step = match (&mut self.source, &self.off_cpu) {
                (Some(source), None) => source.next(&mut self.context)?,
                _ => self.next_weighed()?,
            };
            match step {
                Some(Step::Sample(sample)) => {
                    if let Some(sample) = self.rewrite(sample) {
                        return Ok(Some(Item::Sample(sample)));
                    }
                }
                Some(Step::Switch { tid, time, switch }) => {
                    let is_on = matches!(switch, Switch::In { .. });
                    return Ok(Some(Item::Switch { tid, time, is_on }));
                }
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }

    #[inline(never)]
    fn next_weighed(&mut self) -> Result<Option<Step>> {
        let Some(off_cpu) = &mut self.off_cpu else { return Ok(None) };
        while off_cpu.ready.is_empty()
            && let Some(source) = &mut self.source
        {
            match source.next(&mut self.context)? {
                Some(step) => off_cpu.add(step, &mut self.context),
                None => {
                    off_cpu.finish(&mut self.context);
                    self.source = None;
                }
            }
        }
        Ok(off_cpu.ready.pop_front().map(|(step, details)| {
            self.context.details = details;
            step
        }))
    }

    #[inline(always)]
    fn rewrite(&mut self, sample: RawSample) -> Option<Sample> {
        let RawSample { event, thread, time, weight, cpu, stack, is_off_cpu } = sample;
        let Context { resolver, details, .. } = &mut self.context;
        details.event = event;
        let event = self.events[event].filter(|_| stack != StackId::EMPTY)?;
        if let Some(unfolder) = &mut self.unfolder {
            details.unfolded = unfolder.stack(stack, &mut Vec::new(), resolver);
        }
        let stack = self.rewriter.stack(stack, &mut details.sites, resolver)?;
        let thread = self.rewriter.thread(thread, &mut resolver.tables);
        let is_plain = details.wait.is_none() && self.context.labeller.is_none();
        let labels = if is_plain { LabelsId::NONE } else { self.label(sample) };
        self.has_kept_any = true;
        self.samples.add(stack);
        Some(Sample {
            input: self.input,
            event,
            time,
            weight,
            thread,
            stack,
            cpu,
            is_off_cpu,
            labels,
        })
    }

    /// Also rewrites the waker's stack.
    #[inline(never)]
    fn label(&mut self, sample: RawSample) -> LabelsId {
        let Context { resolver, details, labeller, .. } = &mut self.context;
        if let Some(waker) = details.wait.as_mut().and_then(|wait| wait.waker.as_mut()) {
            let rewritten = self.rewriter.stack(waker.stack, &mut Vec::new(), resolver);
            waker.stack = rewritten.unwrap_or(waker.stack);
        }
        let Some(labeller) = labeller else { return LabelsId::NONE };
        let state = details.wait.map_or(State::Running, |wait| wait.state);
        let source = self.off_cpu.as_ref().filter(|_| sample.is_off_cpu).map(OffCpu::sched_switch);
        let hit = (source.unwrap_or(sample.event), &details.raw[..]);
        labeller.label(&sample, state, hit, &mut resolver.tables)
    }

    fn finish(&mut self, options: &Options) {
        let Context { resolver, recorded_samples, lost_samples, .. } = &mut self.context;
        let input = &mut resolver.tables.inputs[self.input];
        (input.recorded_samples, input.lost_samples) = (*recorded_samples, *lost_samples);
        if std::mem::replace(&mut self.has_warned, true) {
            return;
        }
        let name = &input.metadata.name;
        input.warnings().iter().for_each(|warning| log::warn!("{name}: {warning}"));
        if !self.has_kept_any && input.recorded_samples > 0 {
            if !options.frames.is_everything() || !options.filter.comms.is_empty() {
                log::warn!(
                    "no sample of {name} is left; --comms, --dsos and --symbols take whole names and paths"
                );
            } else if !options.filter.is_everything() || !options.focus.is_everything() {
                log::warn!("the filters drop every sample of {name}");
            }
        }
        if self.file.recording().is_some() && !options.ignore_symbols {
            missing_symbols::warn(
                resolver,
                &self.samples,
                &resolver.tables.inputs[self.input].metadata,
            );
        }
    }
}
