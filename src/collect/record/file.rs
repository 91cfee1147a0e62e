//! The output file: its creation, and the passes that finish it.

use std::fs::File;
use std::io::{ErrorKind, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::chains::UserChains;
use super::flight::{Flight, Written};
use super::preprocess::Preprocessor;
use super::sink::Sink;
use super::store::{ChainOptions, FirstFrame, Store};
use super::summary::Summary;
use super::trace::Tracer;
use super::used_symbols::UsedSymbols;
use super::{CallGraph, Config, FailureDetail, Output, When, kernel, metadata, rewrite, sampling};
use crate::base::arch::Arch;
use crate::base::staged_file::StagedFile;
use crate::collect::{Event, EventSet};
use crate::formats::perfdata::{
    self, Feature, Features, MetaInfo, Recording, Writer, encode, heap,
};
use crate::profile::{Detail, Naming, Resolver};
use crate::symbols::SymbolOptions;

pub struct RecordFile {
    path: PathBuf,
    /// A flight recorder has none.
    staged: Option<StagedFile>,
    /// Whether it can be read back, as a second pass needs. A device cannot.
    is_regular: bool,
    compression: Option<u32>,
    /// As the first pass writes them.
    events: Vec<perfdata::Event>,
    /// As they are once their samples are unwound.
    unwound_events: Vec<perfdata::Event>,
    features: Features,
    meta: MetaInfo,
    /// With `--post-unwind`, what the second pass works with.
    postponed: Option<(UserChains, ChainOptions)>,
}

impl RecordFile {
    /// Starts the file under a temporary name, and returns it with the stages that fill it.
    pub fn create(
        config: &mut Config,
        output: &Output,
        set: &EventSet,
        listed_events: usize,
        arch: Arch,
    ) -> Result<(RecordFile, Preprocessor)> {
        let events: Vec<_> = set.events().take(listed_events).collect();
        let ids: Vec<_> = set.fds().iter().map(|open| (open.event, open.id)).collect();
        RecordFile::create_for(config, output, &events, &ids, arch)
    }

    /// `ids` pair an event's index with an id. Those beyond `events` are listed with the first.
    pub fn create_for(
        config: &mut Config,
        output: &Output,
        events: &[&Event],
        ids: &[(usize, u64)],
        arch: Arch,
    ) -> Result<(RecordFile, Preprocessor)> {
        let (staged, file) = create(&output.path)?;
        let is_regular = file.metadata()?.is_file();
        let mut raw_events: Vec<_> = events
            .iter()
            .map(|event| perfdata::Event {
                attr: sampling::as_listed(&event.attr),
                ids: Vec::new(),
            })
            .collect();
        for &(event, id) in ids {
            raw_events[if event < events.len() { event } else { 0 }].ids.push(id);
        }
        let unwound = |event: &perfdata::Event| perfdata::Event {
            attr: sampling::without_stacks(&event.attr),
            ids: event.ids.clone(),
        };
        let unwound_events: Vec<_> = raw_events.iter().map(unwound).collect();

        // The scheduler's tracepoint fires in the kernel, even for those who asked to see none of it.
        let asked_for = events.len() - usize::from(config.sampling.off_cpu.is_some());
        let hide_kernel = kernel::must_be_hidden(&events[..asked_for]);
        let (kernel_regions, has_kernel_symbols) = kernel::regions_to_show(hide_kernel);
        let meta = metadata::meta_info(config, output, events, has_kernel_symbols);
        let mut features = metadata::features(config, output, events);
        let keep_stacks = config.unwinding.when == When::Never;
        let names: Vec<_> = events.iter().map(|event| event.spec.name()).collect();
        features.set_event_names(if keep_stacks { &raw_events } else { &unwound_events }, &names);

        let call_graph = config.sampling.call_graph;
        let chain_options = ChainOptions {
            steps_back: Some(arch),
            takes_callers_from_branches: call_graph == Some(CallGraph::LastBranches),
            hide_kernel,
            embed_failures: config.unwinding.keeps == FailureDetail::Everything,
            first_frame: FirstFrame::AtIp,
        };
        let mut user_chains = UserChains::new(call_graph, config.unwinding, arch, &meta);
        if events.iter().any(|it| it.spec.event.is_clock() || it.spec.event.name == "cpu-cycles") {
            user_chains.iter_mut().for_each(UserChains::expect_timed_samples);
        }
        let (user_chains, postponed, chain_options) = match (config.unwinding.when, user_chains) {
            (When::Afterwards, Some(chains)) if is_regular => (
                None,
                Some((chains, ChainOptions { steps_back: None, ..chain_options })),
                ChainOptions { hide_kernel: false, ..chain_options },
            ),
            (When::Never, _) => (None, None, chain_options),
            (_, chains) => (chains, None, chain_options),
        };

        let events_written =
            if user_chains.is_some() { &unwound_events } else { &raw_events }.clone();
        let (staged, sink) = match output.flight.clone() {
            // That the file could be created is all that we need to know yet.
            Some(plan) => {
                let waits = events_written.last().filter(|_| config.sampling.off_cpu.is_some());
                let wait_ids = waits.iter().flat_map(|it| it.ids.iter().copied()).collect();
                let flight = Flight::new(plan, events_written[0].attr, ids[0].1, wait_ids);
                (None, Sink::Flight(flight.into()))
            }
            None => {
                let writer = Writer::new(file, &events_written, output.compression);
                let writer =
                    writer.with_context(|| format!("cannot write {}", output.path.display()))?;
                (Some(staged), Sink::File(writer))
            }
        };
        let symbols = SymbolOptions { symfs: output.symfs.clone(), ..SymbolOptions::default() };
        let resolver = Resolver::new(&symbols, Naming::raw(), Detail::Symbols)?;
        let mut store = Store::new(
            sink,
            resolver,
            UsedSymbols::new(output.has_symbols, output.has_build_ids),
            output.size_limit,
        );
        (store.chain_options, store.user_chains) = (chain_options, user_chains);
        store.leaves_unwinding = keep_stacks;
        store.jits().is_asked_for = config.asks_jits;
        store.jits().has_callers = call_graph.is_some();
        store.jits().keeps_stacks = keep_stacks || postponed.is_some();
        store.is_tracing = config.trace.is_some();

        let mut record = Vec::new();
        // Linux perf refuses a file with this record, but upstream's `trace-sched` looks only there.
        let is_for_trace_sched = names == ["sched:sched_stat_runtime"];
        if let Some(data) = features.get(Feature::TRACING_DATA).filter(|_| is_for_trace_sched) {
            encode::tracing_data(&mut record, data);
            store.sink.record(&record)?;
        }
        if output.has_kallsyms && has_kernel_symbols {
            encode::kernel_symbols(&mut record, &kernel::symbols());
            store.sink.record(&record)?;
        }
        let mut first_checkpoint = features.clone();
        first_checkpoint.set(Feature::META_INFO, meta.encode());
        store
            .checkpoint(first_checkpoint)
            .with_context(|| format!("cannot write {}", output.path.display()))?;

        let (path, compression) = (output.path.clone(), output.compression);
        let (filter, uids) = (std::mem::take(&mut config.filter), std::mem::take(&mut config.uids));
        let mut preprocessor = Preprocessor::new(store, raw_events[0].attr, ids[0].1, filter, uids);
        preprocessor.stores_command_lines = meta.is_true(perfdata::extension::COMMAND_LINES_KEY);
        preprocessor.describe_kernel(&kernel_regions)?;
        let tracer = events.iter().find(|event| event.spec.event.is_instruction_trace());
        if let Some((trace, event)) = config.trace.as_ref().zip(tracer) {
            preprocessor.tracer =
                Some(Tracer::start(trace, event.attr.kind, &mut preprocessor.store.sink)?);
        }
        Ok((
            RecordFile {
                path,
                staged,
                is_regular,
                compression,
                events: events_written,
                unwound_events,
                features,
                meta,
                postponed,
            },
            preprocessor,
        ))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces any earlier file, now that recording has begun.
    pub fn commit(&mut self) -> Result<()> {
        self.staged.iter_mut().try_for_each(StagedFile::commit)
    }

    /// The first of `NAME.1.data`, `NAME.2.data` and so on that is free.
    pub fn next_dump_path(&self) -> PathBuf {
        let extension = self.path.extension().unwrap_or("data".as_ref()).display();
        let mut paths =
            (1..).map(|number: u64| self.path.with_extension(format!("{number}.{extension}")));
        paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
    }

    /// Writes `window` of a flight recorder to `path`. `open` are the sections that have yet to end.
    pub fn dump(
        &mut self,
        path: &Path,
        store: &mut Store,
        (window, open): (Range<u64>, &[u8]),
        meta: Vec<(&'static str, String)>,
    ) -> Result<Summary> {
        let (mut staged, file) = create(path)?;
        let mut writer = Writer::new(file, &self.events, self.compression)?;
        let flight = store.sink.flight().context("there is no flight recorder")?;
        let Written { samples, lost_in_kernel, dropped } =
            flight.write(window, open, &mut writer)?;
        let summary = Summary { samples, lost_in_kernel, dropped, meta, ..Summary::default() };
        store.describe_binaries(&mut self.features);
        self.meta.set("timestamp", metadata::timestamp());
        writer.finish(&self.all_features(&summary))?;
        staged.commit().map(|()| summary)
    }

    /// Finishes the file, runs any second pass, and logs the closing line.
    pub fn finish(mut self, preprocessor: Preprocessor, mut summary: Summary) -> Result<()> {
        let Preprocessor { mut store, tracer, .. } = preprocessor;
        tracer.map_or(Ok(()), |tracer| tracer.finish(&store, &mut self.features))?;
        // Should the disk fill in the last step, the file still has every sample and its name.
        store.wait_for_kernel_symbols();
        store.checkpoint(summary.as_features())?;
        store.describe_binaries(&mut self.features);
        store.sink.finish(&self.all_features(&summary))?;

        if let Some((chains, chain_options)) = self.postponed.take() {
            let (first, mut staged, writer) = self.begin_second_pass()?;
            store.restart(writer);
            (store.user_chains, store.chain_options) = (Some(chains), chain_options);
            rewrite::unwind(&first, &mut store)?;
            summary.samples = store.samples;
            summary.incomplete_by_cause = store
                .user_chains
                .iter()
                .flat_map(|chains| chains.incomplete_by_cause.clone())
                .collect();
            store.describe_binaries(&mut self.features);
            store.sink.finish(&self.all_features(&summary))?;
            staged.commit()?;
        }
        store.user_chains.iter_mut().for_each(UserChains::finish);
        if let Some(chains) =
            store.user_chains.as_ref().filter(|chains| self.is_regular && chains.has_late_callers())
        {
            match self.join(chains, summary.clone()) {
                Ok(joined) => summary = joined,
                Err(error) => log::warn!("some deep stacks stay cut: {error:#}"),
            }
        }
        summary.log();
        if self.meta.get(heap::INTERVAL_KEY).is_none() {
            summary.advise();
            store.advise_on_jits();
        }
        if let Some((before, after)) = store.sink.writer().and_then(Writer::compression_totals) {
            let size = |bytes: u64| match bytes {
                ..0x400 => format!("{bytes} B"),
                0x400..0x10_0000 => format!("{:.2} KB", bytes as f64 / 1024.0),
                _ => format!("{:.2} MB", bytes as f64 / 1048576.0),
            };
            log::info!(
                "Record compressed: {} (original {}, ratio {:.1})",
                size(after),
                size(before),
                before as f64 / after.max(1) as f64
            );
        }
        Ok(())
    }

    fn join(&self, chains: &UserChains, mut summary: Summary) -> Result<Summary> {
        let (first, mut staged, mut writer) = self.begin_second_pass()?;
        let made_whole = rewrite::join(&first, chains, &mut writer)?;
        summary.note_joined(made_whole, chains.joined_across_stacks());
        writer.finish(&self.all_features(&summary))?;
        staged.commit()?;
        Ok(summary)
    }

    fn begin_second_pass(&self) -> Result<(Recording, StagedFile, Writer)> {
        let first = Recording::open(&self.path)?;
        let (staged, file) = StagedFile::create_successor(&self.path)?;
        Ok((first, staged, Writer::new(file, &self.unwound_events, self.compression)?))
    }

    fn all_features(&self, summary: &Summary) -> Features {
        let (mut features, mut meta) = (self.features.clone(), self.meta.clone());
        summary.add_to(&mut meta);
        features.set(Feature::META_INFO, meta.encode());
        features
    }
}

fn create(path: &Path) -> Result<(StagedFile, File)> {
    let (staged, mut file) = StagedFile::create(path).map_err(|error| {
        let cause = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        match cause {
            Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
                anyhow::anyhow!(
                    "{error:#}; name a writable place, such as `-o /data/local/tmp/perf.data`"
                )
            }
            _ => error,
        }
    })?;
    file.rewind().with_context(|| format!("cannot record into {}: the header is written last, so -o must be a file and not a pipe", path.display()))?;
    Ok((staged, file))
}
