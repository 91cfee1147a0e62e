//! Setting up a recording that feeds a live view in place of a file.

use anyhow::Result;

use super::chains::UserChains;
use super::preprocess::Preprocessor;
use super::sink::{Live, Sink, View};
use super::store::{ChainOptions, Store};
use super::used_symbols::UsedSymbols;
use super::{CallGraph, Config, kernel, metadata, sampling};
use crate::base::arch::Arch;
use crate::collect::{Event, EventSet};
use crate::formats::perfdata::MetaInfo;
use crate::profile::{Detail, EventInfo, Naming, Resolver};
use crate::symbols::SymbolOptions;

/// The stages that lead from the rings to `view`.
pub fn start(
    mut view: Box<dyn View>,
    symbols: &SymbolOptions,
    config: &mut Config,
    set: &EventSet,
    listed_events: usize,
    arch: Arch,
) -> Result<Preprocessor> {
    let events: Vec<_> = set.events().take(listed_events).collect();
    let hide_kernel = kernel::must_be_hidden(&events);
    let (kernel_regions, _) = kernel::regions_to_show(hide_kernel);
    let resolver =
        Resolver::new(symbols, Naming { tidy: true, ..Naming::default() }, Detail::Symbols)?;
    view.begin(describe(&events))?;

    let event_of_id = set.fds().iter().map(|open| (open.id, open.event)).collect();
    let sink = Sink::Live(Live { view, event_of_id });
    let mut store = Store::new(sink, resolver, UsedSymbols::new(true, false), None);
    let (call_graph, mut meta) = (config.sampling.call_graph, MetaInfo::default());
    metadata::add_signature_mask(call_graph, &mut meta);
    store.user_chains = UserChains::new(call_graph, config.unwinding, arch, &meta);
    store.chain_options = ChainOptions {
        steps_back: Some(arch),
        takes_callers_from_branches: call_graph == Some(CallGraph::LastBranches),
        hide_kernel,
        ..ChainOptions::default()
    };

    let (filter, uids) = (std::mem::take(&mut config.filter), std::mem::take(&mut config.uids));
    let mut preprocessor = Preprocessor::new(
        store,
        sampling::with_period(&events[0].attr),
        set.fds()[0].id,
        filter,
        uids,
    );
    preprocessor.describe_kernel(&kernel_regions)?;
    Ok(preprocessor)
}

fn describe(events: &[&Event]) -> Vec<EventInfo> {
    let formats = metadata::tracing_data(events).ok().flatten();
    let describe = |event: &&Event| {
        let mut info = EventInfo::new(event.spec.name(), Some(event.attr));
        formats.iter().for_each(|formats| info.learn_format(formats));
        info
    };
    events.iter().map(describe).collect()
}
