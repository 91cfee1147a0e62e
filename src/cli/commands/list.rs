//! `list`: the events and features that this machine has.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;

use crate::base::arch::Arch;
use crate::base::cpu_list;
use crate::collect::{self, Event, Selector, trial};
use crate::events::{Catalog, EventSpec, RawEvent};
use crate::formats::perfdata::event_type;
use crate::sys::Feature;

const IS_ARM: bool = matches!(Arch::BUILD, Some(Arch::Arm | Arch::Arm64));

/// List the events that this machine can measure
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf list hw cache
  simpleperf list --show-features")]
pub struct Args {
    /// The kinds of event to show [default: all]
    #[arg(value_name = "CATEGORY")]
    categories: Vec<Category>,

    /// Show which of dwarf-based-call-graph, trace-offcpu and set-clockid work, and no events
    #[arg(long)]
    show_features: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Category {
    Cache,
    CsEtm,
    Hw,
    Pmu,
    Raw,
    Sw,
    Tracepoint,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    if args.show_features {
        collect::allow_profiling()?;
        let features = [
            (Feature::DwarfStacks, "dwarf-based-call-graph"),
            (Feature::TraceOffCpu, "trace-offcpu"),
            (Feature::ClockId, "set-clockid"),
        ];
        let mut supported = features.iter().filter(|(feature, _)| feature.is_supported());
        return Ok(supported.try_for_each(|(_, name)| writeln!(out, "{name}"))?);
    }
    collect::check_access()?;
    let catalog = Selector::new().catalog;
    let mut categories = args.categories.clone();
    if categories.is_empty() {
        categories
            .extend(Category::value_variants().iter().filter(|&&c| IS_ARM || c != Category::CsEtm));
    }
    for category in categories {
        let (title, mut lines) = match category {
            Category::Cache => ("hw-cache events", builtin(&catalog, event_type::HW_CACHE)),
            Category::CsEtm => ("coresight etm events", coresight(&catalog)),
            Category::Hw => ("hardware events", builtin(&catalog, event_type::HARDWARE)),
            Category::Pmu => ("pmu events", from_drivers(&catalog)),
            Category::Raw => {
                let lines = catalog.raw_events().iter().filter_map(raw_line);
                ("raw events provided by cpu pmu", lines.collect())
            }
            Category::Sw => ("software events", builtin(&catalog, event_type::SOFTWARE)),
            Category::Tracepoint => {
                let names = catalog.tracepoints.names().unwrap_or_else(|error| {
                    // Scripts read both streams of a plain `list` as events.
                    let level = if args.categories.is_empty() {
                        log::Level::Debug
                    } else {
                        log::Level::Warn
                    };
                    log::log!(level, "{error:#}");
                    Vec::new()
                });
                ("tracepoint events", names)
            }
        };
        writeln!(out, "List of {title}:")?;
        if IS_ARM && category == Category::Cache {
            writeln!(out, "  # More cache events are available in `simpleperf list raw`.")?;
        } else if IS_ARM && category == Category::Raw {
            writeln!(
                out,
                "  # The Arm Architecture Reference Manual and each core's own define these."
            )?;
        }
        lines.sort_by_key(|line| line.to_ascii_lowercase());
        lines.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        writeln!(out)?;
    }
    Ok(())
}

fn builtin(catalog: &Catalog, kind: u32) -> Vec<String> {
    let events = catalog.builtin_events().filter(|event| event.kind == kind);
    let events = events.map(|event| Event::from(EventSpec::from(event)));
    events.filter(Event::is_supported).map(|event| event.spec.name()).collect()
}

fn coresight(catalog: &Catalog) -> Vec<String> {
    let tracer = catalog.coresight().into_iter();
    tracer.map(|_| "cs-etm\t\t# CoreSight instruction trace".to_owned()).collect()
}

fn from_drivers(catalog: &Catalog) -> Vec<String> {
    let mut lines = Vec::new();
    for pmu in catalog.pmus() {
        lines.extend(pmu.event_names().iter().map(|event| format!("{}/{event}/", pmu.name)));
    }
    lines
}

/// A raw event with the CPUs that have it, unless none can.
fn raw_line(raw: &RawEvent) -> Option<String> {
    let (mut certain, mut possible) = (raw.supported.clone(), Vec::new());
    for cluster in &raw.untested {
        // Zero may mean that the CPU lacks the event, or that our trial does not cause it.
        match cluster.first().and_then(|&cpu| trial::counts_something(&raw.event, cpu)) {
            Some(true) => certain.extend(cluster),
            Some(false) => possible.extend(cluster),
            None => {}
        }
    }
    let mut support = Vec::new();
    for (words, mut cpus) in [("supported", certain), ("may supported", possible)] {
        cpus.sort_unstable();
        if !cpus.is_empty() {
            support.push(format!("{words} on cpu {}", cpu_list::format(&cpus)));
        }
    }
    let line = || format!("{} ({})\t\t# {}", raw.event.name, support.join(", "), raw.description());
    (!support.is_empty()).then(line)
}
