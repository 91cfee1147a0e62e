//! Telling which libraries went without names or lines, and what to do about it.

use std::cmp::Reverse;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::resolver::Resolver;
use crate::formats::perfdata::FileKind;
use crate::symbols::{Libraries, LibraryId};

/// Callers that do not drain our standard error would hang on a wall of warnings.
const MOST_WARNINGS: usize = 8;

/// How many of a library's addresses were met, and how many of them lack what.
#[derive(Clone, Copy, Default)]
struct Counts {
    addresses: usize,
    nameless: usize,
    lineless: usize,
}

pub(super) fn warn(resolver: &Resolver) {
    let mut counts: FxHashMap<LibraryId, Counts> = FxHashMap::default();
    for (library, frame) in resolver.resolved() {
        let counts = counts.entry(library).or_default();
        counts.addresses += 1;
        counts.nameless += usize::from(frame.symbol.is_none());
        counts.lineless += usize::from(resolver.wants_lines() && frame.source.is_none());
    }
    let mut worst_first: Vec<_> = counts.into_iter().collect();
    worst_first.sort_by_key(|&(id, it)| (Reverse(it.nameless), Reverse(it.lineless), id));

    let libraries = &resolver.libraries;
    let mut warnings = worst_first.iter().filter_map(|&(id, it)| about_file(libraries, id, it));
    warnings.by_ref().take(MOST_WARNINGS).for_each(|warning| log::warn!("{warning}"));
    let rest = warnings.inspect(|warning| log::debug!("{warning}")).count();
    if rest != 0 {
        log::warn!("{rest} more files lack symbols; --log debug names them");
    }

    // Most of a system's libraries have no lines, so they share one warning.
    let lineless = worst_first.iter().filter(|&&(id, counts)| {
        counts.lineless == counts.addresses
            && is_on_disk(libraries, id)
            && libraries.refusal(id).is_none()
    });
    let names: Vec<_> = lineless.map(|&(id, _)| libraries[id].file_name().to_str_lossy()).collect();
    if !names.is_empty() {
        let (shown, rest) = names.split_at(names.len().min(MOST_WARNINGS));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        log::warn!(
            "no source lines were found for {}{more}; build with -g, or pass --symdir a folder of unstripped files",
            shown.join(", ")
        );
    }
}

fn is_on_disk(libraries: &Libraries, id: LibraryId) -> bool {
    let library = &libraries[id];
    library.kind == FileKind::Elf && library.path.starts_with(b"/") && !library.is_anonymous()
}

fn about_file(libraries: &Libraries, id: LibraryId, counts: Counts) -> Option<String> {
    let (library, Counts { nameless, lineless, .. }) = (&libraries[id], counts);
    if let Some(refusal) = libraries.refusal(id) {
        let matters = nameless + lineless > 0 || libraries.finder().has_user_folders();
        return matters.then_some(refusal);
    }
    let build_id = library.build_id?;
    let is_unnamed = library.kind == FileKind::Elf
        && library.path != "[vdso]"
        && nameless > 0
        && libraries.symbols(id).next().is_none();
    is_unnamed.then(|| {
        format!(
            "{} has no symbols for {nameless} addresses; pass --symdir a folder that holds its unstripped file, with build id {build_id}",
            library.path
        )
    })
}
