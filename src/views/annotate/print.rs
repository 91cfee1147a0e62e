//! The hottest functions' listings, as text.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::shares::{Share, function_shares, share_out};
use super::{Annotator, Code, Config, Listing};
use crate::base::intern::Handle;
use crate::base::text::cat;
use crate::profile::{EventId, FrameFilter, FrameId, FunctionId, Profile, Totals};

/// Which functions to print, and how.
pub struct Choice {
    /// How many at most, for each event.
    pub limit: usize,
    /// Whether lines have their weights, and not their shares of the function.
    pub show_weights: bool,
}

pub fn print(
    mut profile: Profile,
    config: &Config,
    choice: &Choice,
    out: &mut dyn Write,
) -> Result<()> {
    config.prepare(&mut profile.options);
    let only = profile.options.take_row_filter();
    let totals @ Totals { tables, .. } = &Totals::read(&profile)?;
    ensure!(totals.events().next().is_some(), "there are no samples to annotate");
    let mut annotator = Annotator::new(totals, config)?;
    let (mut has_candidates, mut has_printed) = (false, false);
    for event in totals.events() {
        let (event_total, shares) = function_shares(totals, event);
        let candidates = hottest_first(totals, &shares, &only);
        has_candidates |= !candidates.is_empty();
        let listable = candidates.into_iter().filter(|&function| annotator.can_list(function));
        let chosen: Vec<FunctionId> = listable.take(choice.limit).collect();
        let code = annotator.list(&chosen);
        let chosen: Vec<_> =
            chosen.into_iter().filter_map(|it| Some((it, code.get(&it)?))).collect();
        if chosen.is_empty() {
            continue;
        }

        let gap = if std::mem::replace(&mut has_printed, true) { "\n" } else { "" };
        writeln!(out, "{gap}Event: {}\nEvent count: {event_total}", tables[event].name)?;
        let all_code = chosen.iter().map(|&(_, code)| code);
        let mut line_shares = line_shares(totals, event, all_code).into_iter();
        for (id, code) in chosen {
            let (function, Share { own, total }) = (&tables[id], shares[id.index()]);
            let (name, path) = (function.name.raw(), tables[function.module].path.raw());
            out.write_all(&cat!["\nFunction: ", name, "\nBinary: ", path, "\n"])?;
            let [of_total, of_own] = [total, own].map(|weight| percent(weight, event_total));
            writeln!(out, "Share: {of_total} total, {of_own} self")?;
            let figure = |weight| match weight {
                0 => String::new(),
                _ if choice.show_weights => weight.to_string(),
                _ => percent(weight, total),
            };
            for listing in code.listings() {
                let figures = line_shares.by_ref().map(|it| [it.total, it.own].map(figure));
                print_listing(listing, figures, figure(total).len(), out)?;
            }
        }
    }
    ensure!(
        has_candidates,
        "no function with samples matches --symbols or --dsos, which take whole names and paths; --symbols-matching takes a pattern"
    );
    ensure!(
        has_printed,
        "no function can be annotated; check --binary-filter, or pass --symdir the unstripped binaries"
    );
    Ok(())
}

/// Unless it is asked for by name, a function needs samples of its own.
fn hottest_first(totals: &Totals, shares: &[Share], only: &FrameFilter) -> Vec<FunctionId> {
    let (tables, frames) = (&totals.tables, totals.tables.frames_in(totals.sums.stacks()));
    let admitted = frames.into_iter().filter(|&frame| only.admits(frame, tables));
    let weight = |share: Share| if only.names_functions() { share.total } else { share.own };
    let functions = BTreeSet::from_iter(admitted.map(|frame| tables[frame].function));
    let mut functions =
        Vec::from_iter(functions.into_iter().filter(|it| weight(shares[it.index()]) > 0));
    functions.sort_by_key(|id| Reverse((shares[id.index()].own, shares[id.index()].total)));
    functions
}

/// The shares of all lines of all listings, in order.
fn line_shares<'a>(
    totals: &Totals,
    event: EventId,
    code: impl Iterator<Item = &'a Code>,
) -> Vec<Share> {
    let (mut lines_at, mut count) = (FxHashMap::<FrameId, Vec<usize>>::default(), 0);
    for line in code.flat_map(Code::listings).flat_map(|listing| &listing.lines) {
        line.frames.iter().for_each(|&frame| lines_at.entry(frame).or_default().push(count));
        count += 1;
    }
    share_out(totals, event, count, |frame| lines_at.get(&frame).into_iter().flatten().copied())
}

fn print_listing(
    listing: &Listing,
    figures: impl Iterator<Item = [String; 2]>,
    figure_width: usize,
    out: &mut dyn Write,
) -> Result<()> {
    let width = figure_width.max("Total".len());
    let label_width = listing.lines.iter().map(|line| line.label.len()).max().unwrap_or(0);
    writeln!(out, "\n{:>width$}  {:>width$}  {}", "Total", "Self", listing.title)?;
    for (line, [total, own]) in listing.lines.iter().zip(figures) {
        let row =
            format!("{total:>width$}  {own:>width$}  {:>label_width$} | {}", line.label, line.text);
        writeln!(out, "{}", row.trim_end())?;
    }
    Ok(())
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64)
}
