//! The hottest functions' listings, as text.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::{Result, ensure};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use super::weights::Share;
use super::{Annotator, Code, Config, Listing, StackWeights};
use crate::intern::Handle;
use crate::profile::shaped::{Catalog, EventId, FunctionId, PlaceId};

/// Which functions to print, and how.
pub struct Choice {
    /// If there are none, any function that has samples of its own.
    pub names: Vec<Regex>,
    /// How many at most, for each event.
    pub limit: usize,
    /// Whether lines have their weights, and not their shares of the function.
    pub shows_weights: bool,
}

pub fn print(
    catalog: &Catalog,
    weights: &StackWeights,
    config: &Config,
    choice: &Choice,
    out: &mut dyn Write,
) -> Result<()> {
    ensure!(weights.events().next().is_some(), "there are no samples to annotate");
    let mut annotator = Annotator::new(catalog, config)?;
    let (mut has_candidates, mut has_printed) = (false, false);
    for (event, event_total) in weights.events() {
        let shares = weights.of_functions(catalog, event);
        let candidates = hottest_first(catalog, &shares, choice);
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
        writeln!(out, "{gap}Event: {}\nEvent count: {event_total}", catalog[event].name)?;
        let all_code = chosen.iter().map(|&(_, code)| code);
        let mut line_shares = line_shares(catalog, weights, event, all_code).into_iter();
        for (id, code) in chosen {
            let (function, Share { own, total }) = (&catalog[id], shares[id.index()]);
            writeln!(
                out,
                "\nFunction: {}\nBinary: {}",
                function.name, catalog[function.module].path
            )?;
            let [of_total, of_own] = [total, own].map(|weight| percent(weight, event_total));
            writeln!(out, "Share: {of_total} total, {of_own} self")?;
            let figure = |weight| match weight {
                0 => String::new(),
                _ if choice.shows_weights => weight.to_string(),
                _ => percent(weight, total),
            };
            for listing in code.listings() {
                let figures = line_shares.by_ref().map(|it| [it.total, it.own].map(figure));
                print_listing(listing, figures, figure(total).len(), out)?;
            }
        }
    }
    ensure!(has_candidates, "no function with samples matches --symbols");
    ensure!(
        has_printed,
        "no function can be annotated; check --binary-filter, or pass --symdir the unstripped binaries"
    );
    Ok(())
}

fn hottest_first(catalog: &Catalog, shares: &[Share], choice: &Choice) -> Vec<FunctionId> {
    let mut functions: Vec<FunctionId> = (catalog.functions.iter().zip(shares))
        .filter(|((_, function), share)| match &choice.names[..] {
            [] => share.own > 0,
            names => share.total > 0 && names.iter().any(|name| name.is_match(&function.name)),
        })
        .map(|((id, _), _)| id)
        .collect();
    functions.sort_by_key(|id| Reverse((shares[id.index()].own, shares[id.index()].total)));
    functions
}

/// The shares of all lines of all listings, in order.
fn line_shares<'a>(
    catalog: &Catalog,
    weights: &StackWeights,
    event: EventId,
    code: impl Iterator<Item = &'a Code>,
) -> Vec<Share> {
    let (mut lines_at, mut count) = (FxHashMap::<PlaceId, Vec<usize>>::default(), 0);
    for line in code.flat_map(Code::listings).flat_map(|listing| &listing.lines) {
        line.places.iter().for_each(|&place| lines_at.entry(place).or_default().push(count));
        count += 1;
    }
    weights.share_out(catalog, event, count, |place| {
        lines_at.get(&place).into_iter().flatten().copied()
    })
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
