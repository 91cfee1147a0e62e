//! Telling which libraries went without names or lines, and what to do about it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::metadata::Metadata;
use super::resolver::Resolver;
use super::stacks::StackId;
use crate::base::intern::Handle;
use crate::formats::perfdata::FileKind;
use crate::symbols::jit::RuntimeKind;
use crate::symbols::{Libraries, LibraryId};

/// Callers that do not drain our standard error would hang on a wall of warnings.
const MOST_WARNINGS: usize = 8;

/// Some callers take any message for a failure, so fewer samples without a name go untold.
const LEAST_UNNAMED_PERCENT: u64 = 5;
const LEAST_UNNAMED_SAMPLES: u64 = 10;

/// How many samples each stack has.
#[derive(Default)]
pub(super) struct SampleCounts(Vec<u32>);

impl SampleCounts {
    #[inline]
    pub fn add(&mut self, stack: StackId) {
        if self.0.len() <= stack.index() {
            self.0.resize(stack.index() + 1, 0);
        }
        self.0[stack.index()] = self.0[stack.index()].saturating_add(1);
    }
}

/// How many of a library's addresses were met, and how many of them lack what.
#[derive(Clone, Copy, Default)]
struct Counts {
    addresses: usize,
    nameless: usize,
    lineless: usize,
    /// Whether R8 has renumbered its lines.
    is_obfuscated: bool,
}

pub(super) fn warn(resolver: &Resolver, samples: &SampleCounts, metadata: &Metadata) {
    let mut counts: BTreeMap<LibraryId, Counts> = BTreeMap::new();
    for (library, frame) in resolver.resolved() {
        let counts = counts.entry(library).or_default();
        counts.addresses += 1;
        counts.nameless += usize::from(frame.symbol.is_none());
        counts.lineless += usize::from(resolver.wants_lines() && frame.source.is_none());
        counts.is_obfuscated |= frame.source.as_ref().is_some_and(|it| is_placeholder(&it.0));
    }
    let mut worst_first: Vec<_> = counts.into_iter().collect();
    worst_first.sort_by_key(|&(id, it)| (Reverse(it.nameless), Reverse(it.lineless), id));

    let is_android = metadata.meta.get("android_version").is_some();
    let advisor = Advisor { libraries: &resolver.libraries, hit: &worst_first, is_android };
    let unnamed = unnamed_samples(resolver, samples);
    if let Some(Unnamed { percent, worst, is_only }) = unnamed {
        let (how_many, advice) = (if is_only { "all" } else { "most" }, advisor.advice(worst));
        log::warn!("{percent}% of the samples have no name, {how_many} of them in {advice}");
    }
    let others = worst_first.iter().filter(|it| unnamed.is_none_or(|told| told.worst != it.0));
    let mut warnings = others.filter_map(|&(id, counts)| advisor.about_file(id, counts));
    warnings.by_ref().take(MOST_WARNINGS).for_each(|warning| log::warn!("{warning}"));
    let rest = warnings.inspect(|warning| log::debug!("{warning}")).count();
    if rest != 0 {
        log::warn!("{rest} more files lack symbols; --log debug names them");
    }
    advisor.warn_of_missing_lines();
    if resolver.naming.proguard.is_empty() && worst_first.iter().any(|it| it.1.is_obfuscated) {
        log::warn!(
            "R8 has renumbered the app's lines; pass --proguard-mapping-file its mapping.txt"
        );
    }
}

/// What R8 puts in place of a source file's name.
fn is_placeholder(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|it| it == "SourceFile" || it.starts_with("r8-map-id-"))
}

#[derive(Clone, Copy)]
struct Unnamed {
    percent: u64,
    /// The library with most of them. All code that is in no file counts as anonymous.
    worst: LibraryId,
    is_only: bool,
}

/// The samples that were taken in code without a name, if they are many.
fn unnamed_samples(resolver: &Resolver, samples: &SampleCounts) -> Option<Unnamed> {
    let (mut total, mut by_library) = (0, BTreeMap::<LibraryId, u64>::new());
    for ((_, _, frame), &count) in
        resolver.tables.stacks.iter().zip(&samples.0).filter(|it| *it.1 > 0)
    {
        total += u64::from(count);
        if resolver.tables[frame].symbol.is_none() {
            let id = resolver.origin(frame).library;
            let is_in_no_file = id == LibraryId::UNKNOWN || resolver.libraries[id].is_anonymous();
            let id = if is_in_no_file { LibraryId::ANONYMOUS } else { id };
            *by_library.entry(id).or_default() += u64::from(count);
        }
    }
    let unnamed: u64 = by_library.values().sum();
    let (&worst, _) = by_library.iter().max_by_key(|it| it.1)?;
    let percent = 100 * unnamed / total;
    (percent >= LEAST_UNNAMED_PERCENT && unnamed >= LEAST_UNNAMED_SAMPLES).then_some(Unnamed {
        percent,
        worst,
        is_only: by_library.len() == 1,
    })
}

struct Advisor<'a> {
    libraries: &'a Libraries,
    /// The libraries that were hit, worst first.
    hit: &'a [(LibraryId, Counts)],
    is_android: bool,
}

impl Advisor<'_> {
    /// The library, and how it gets names.
    fn advice(&self, id: LibraryId) -> String {
        let (library, path) = (&self.libraries[id], &self.libraries[id].path);
        if let Some(refusal) = self.libraries.refusal(id) {
            return format!("{}: {refusal}", library.file_name().as_bstr());
        }
        match library.kind {
            _ if id == LibraryId::ANONYMOUS => self.advice_for_jit(),
            FileKind::Kernel | FileKind::KernelModule => {
                "the kernel; record as root, or pass --kallsyms or --vmlinux".into()
            }
            FileKind::Dex => {
                format!("{path}; run `simpleperf binary-cache` to pull it from the phone")
            }
            _ => format!("{path}; {}", self.how_to_get_symbols(id)),
        }
    }

    fn advice_for_jit(&self) -> String {
        let files = || self.hit.iter().map(|&(id, _)| self.libraries[id].file_name());
        let runtimes = files().filter_map(RuntimeKind::of_library).map(RuntimeKind::name);
        let runtimes = Vec::from_iter(BTreeSet::from_iter(runtimes)).join(" or ");
        if !runtimes.is_empty() {
            format!("code that {runtimes} generated; record with `simpleperf record --jit`")
        } else if files().any(|name| name.starts_with(b"libart")) {
            "code that ART or another JIT generated; record with --app, or as root".into()
        } else {
            "code that is in no file; have its JIT write perf-PID.map, and record again".into()
        }
    }

    fn how_to_get_symbols(&self, id: LibraryId) -> String {
        let Some(build_id) = self.libraries[id].build_id else {
            return "pass --symfs a folder that holds its unstripped file".into();
        };
        let may_be_served = !self.is_android && !self.libraries.has_servers();
        let or_server = if may_be_served { ", or set DEBUGINFOD_URLS" } else { "" };
        format!(
            "pass --symdir a folder that holds its unstripped file, with build id {build_id}{or_server}"
        )
    }

    fn about_file(
        &self,
        id: LibraryId,
        Counts { nameless, lineless, .. }: Counts,
    ) -> Option<String> {
        let (libraries, library) = (self.libraries, &self.libraries[id]);
        if let Some(refusal) = libraries.refusal(id) {
            let matters = nameless + lineless > 0 || libraries.finder().has_user_folders();
            return matters.then_some(refusal);
        }
        let is_unnamed = library.kind == FileKind::Elf
            && library.build_id.is_some()
            && library.path != "[vdso]"
            && nameless > 0
            && libraries.symbols(id).next().is_none();
        is_unnamed.then(|| {
            let (path, advice) = (&library.path, self.how_to_get_symbols(id));
            format!("{path} has no symbols for {nameless} addresses; {advice}")
        })
    }

    /// Most of a system's libraries have no lines, so those of a kind share one warning.
    fn warn_of_missing_lines(&self) {
        let mut by_advice: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for &(id, _) in self.hit.iter().filter(|(_, it)| it.lineless == it.addresses) {
            let library = &self.libraries[id];
            let is_on_disk = library.path.starts_with(b"/") && !library.is_anonymous();
            let (name, advice) = match library.kind {
                _ if library.is_jit_code() => (
                    &b"what ART compiled"[..],
                    "start the app after `adb shell setprop debug.generate-debug-info true`",
                ),
                _ if !is_on_disk || self.libraries.refusal(id).is_some() => continue,
                FileKind::Dex => (
                    library.file_name(),
                    "run `simpleperf binary-cache`, or pass --symdir a folder with the APK that was recorded",
                ),
                FileKind::Elf => (
                    library.file_name(),
                    "build with -g, or pass --symdir a folder of unstripped files",
                ),
                _ => continue,
            };
            let names = by_advice.entry(advice).or_default();
            let name = name.to_str_lossy();
            names.extend((!names.contains(&name)).then_some(name));
        }
        for (advice, names) in by_advice {
            let (shown, rest) = names.split_at(names.len().min(MOST_WARNINGS));
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            log::warn!("no source lines were found for {}{more}; {advice}", shown.join(", "));
        }
    }
}
