//! Finding source files, and listing the lines that have samples.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use bstr::{BString, ByteVec};
use rustc_hash::FxHashMap;
use walkdir::{DirEntry, WalkDir};

use super::revision::{self, Revision};
use super::{Line, Listing};
use crate::base::text;
use crate::profile::{Frame, FrameId, Name, Tables};
use crate::symbols::binary::LineTable;

struct SourceFile {
    title: String,
    /// Empty unless the file is found, and is what was compiled.
    lines: Vec<String>,
}

/// A compilation unit: its binary's debug information, and an address in it. Bytecode has none.
type Unit<'a> = Option<(&'a LineTable, u64)>;

/// A file under one of the user's folders.
struct Candidate {
    path: PathBuf,
    /// How many of the path's components lie below that folder.
    depth: usize,
}

/// Source files by the paths that debug information has for them.
#[derive(Default)]
pub struct SourceFiles {
    by_name: FxHashMap<OsString, Vec<Candidate>>,
    /// By the binary's path and the compiler's.
    opened: FxHashMap<(BString, String), SourceFile>,
    missing: BTreeSet<String>,
    changed: BTreeSet<String>,
}

impl SourceFiles {
    pub fn under(folders: &[PathBuf]) -> Result<SourceFiles> {
        let mut files = SourceFiles::default();
        for folder in folders {
            ensure!(folder.is_dir(), "--source-dirs {} is not a folder", folder.display());
            let is_hidden_folder = |it: &DirEntry| {
                it.file_type().is_dir() && it.file_name().as_encoded_bytes().starts_with(b".")
            };
            let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
            let entries =
                entries.filter_entry(|it| it.depth() == 0 || !is_hidden_folder(it)).flatten();
            for entry in entries.filter(|it| !it.file_type().is_dir()) {
                let candidates = files.by_name.entry(entry.file_name().into()).or_default();
                candidates.push(Candidate { depth: entry.depth(), path: entry.into_path() });
            }
        }
        Ok(files)
    }

    /// The file in the user's folders whose path ends most like `compiled`. The file at `compiled`
    /// itself beats one that may be a mere namesake.
    fn find(&self, compiled: &str) -> Option<PathBuf> {
        // It may have been compiled on Windows.
        let parts: Vec<&str> = compiled.rsplit(['/', '\\']).filter(|&part| part != ".").collect();
        let shared = |it: &Candidate| {
            it.path.iter().rev().zip(&parts).take_while(|(ours, theirs)| ours == *theirs).count()
        };
        let namesakes = self.by_name.get(text::to_path(parts.first()?).as_os_str());
        let best = (namesakes.into_iter().flatten().rev())
            .filter(|it| !is_of_another_package(&it.path, compiled))
            .max_by_key(|it| (shared(it), shared(it) >= it.depth));
        let in_place = Some(text::to_path(compiled)).filter(|path| path.is_file());
        match best {
            Some(it) if shared(it) >= it.depth || in_place.is_none() => Some(it.path.clone()),
            _ => in_place,
        }
    }

    fn open(&mut self, compiled: &str, unit: Unit) -> &SourceFile {
        let key = (unit.map(|it| it.0.path.clone()).unwrap_or_default(), compiled.to_owned());
        if !self.opened.contains_key(&key) {
            let file = self.read(compiled, unit);
            self.opened.insert(key.clone(), file);
        }
        &self.opened[&key]
    }

    fn read(&mut self, compiled: &str, unit: Unit) -> SourceFile {
        let path = self.find(compiled).unwrap_or_default();
        let text = text::read_found_file(&path).map(Vec::into_string_lossy);
        let Some(mut text) = text.ok().filter(|text| !text.is_empty()) else {
            self.missing.insert(compiled.to_owned());
            let why = if path.is_file() { "empty, or not text" } else { "not found" };
            return SourceFile { title: format!("{compiled} ({why})"), lines: Vec::new() };
        };
        // C compilers take a lone carriage return for a line end too.
        if !text.contains('\n') {
            text = text.replace('\r', "\n");
        }
        let (name, lines) = (path.display(), Vec::from_iter(text.lines().map(str::to_owned)));
        let source = unit.and_then(|(table, vaddr)| table.compiled_source(vaddr, compiled));
        let is_copy = !same_file::is_same_file(&path, text::to_path(compiled)).unwrap_or(false);
        match revision::compare(
            &path,
            &lines,
            source.unwrap_or_default(),
            unit.and_then(|it| it.0.modified),
        ) {
            Revision::Same => SourceFile { title: name.to_string(), lines },
            Revision::Newer if is_copy => {
                SourceFile { title: format!("{name} (a copy, newer than the binary)"), lines }
            }
            Revision::Newer | Revision::Changed => {
                self.changed.insert(name.to_string());
                SourceFile { title: format!("{name} (changed since the build)"), lines: Vec::new() }
            }
        }
    }

    pub fn line(&mut self, compiled: &str, unit: Unit, number: u32) -> Option<&str> {
        Some(self.open(compiled, unit).lines.get((number as usize).checked_sub(1)?)?)
    }

    /// The lines of one function's `frames`, and then those of the code that was inlined there.
    pub fn listings(
        &mut self,
        tables: &Tables,
        frames: &[FrameId],
        table: Option<&LineTable>,
        context: usize,
    ) -> Vec<Listing> {
        let mut files: BTreeMap<(bool, Rc<str>), BTreeMap<u32, Vec<FrameId>>> = BTreeMap::new();
        let mut add = |is_inlined, (file, line), frame| {
            files.entry((is_inlined, file)).or_default().entry(line).or_default().push(frame);
        };
        for &id in frames {
            let Frame { source, call_source, .. } = &tables[id];
            let place = |(file, line): &(Name, u32)| (Rc::from(&**file), *line);
            let own = call_source.as_ref().or(source.as_ref());
            own.into_iter().for_each(|own| add(false, place(own), id));
            source.iter().filter(|&it| Some(it) != own).for_each(|it| add(true, place(it), id));
        }
        let listing =
            |((is_inlined, file), lines): ((bool, Rc<str>), BTreeMap<_, Vec<FrameId>>)| {
                let vaddr = lines.values().flatten().next().map_or(0, |&frame| tables[frame].vaddr);
                let Listing { title, lines } =
                    self.listing(&file, table.zip(Some(vaddr)), lines, context);
                Listing {
                    title: if is_inlined { Listing::INLINED.to_owned() + &title } else { title },
                    lines,
                }
            };
        files.into_iter().map(listing).collect()
    }

    fn listing(
        &mut self,
        compiled: &str,
        unit: Unit,
        mut frames: BTreeMap<u32, Vec<FrameId>>,
        context: usize,
    ) -> Listing {
        let SourceFile { title, lines: texts } = self.open(compiled, unit);
        let on_no_line = frames.remove(&0);
        let mut numbers = BTreeSet::new();
        for number in frames.keys().map(|&number| number as usize) {
            let last = number.saturating_add(context).min(texts.len());
            numbers.extend((number.saturating_sub(context).max(1)..=last).chain([number]));
        }
        let (mut lines, mut previous) = (Vec::new(), None);
        for number in numbers {
            if previous.replace(number).is_some_and(|it| it + 1 < number && !texts.is_empty()) {
                lines.push(Line::gap());
            }
            lines.push(Line {
                label: number.to_string(),
                text: texts.get(number - 1).cloned().unwrap_or_default(),
                frames: frames.remove(&(number as u32)).unwrap_or_default(),
            });
        }
        if let Some(frames) = on_no_line {
            lines.push(Line { frames, ..Line::remark("code that the compiler tied to no line") });
        }
        Listing { title: title.clone(), lines }
    }

    /// Tells which files' text was left out, and why.
    pub fn warn_of_missing(&mut self) {
        let take = |files: &mut BTreeSet<String>| {
            let mut files = std::mem::take(files);
            let first = files.pop_first()?;
            Some(if files.is_empty() { first } else { format!("{first} and {} more", files.len()) })
        };
        if let Some(files) = take(&mut self.missing) {
            log::warn!("cannot find the source file {files}; pass --source-dirs its folder");
        }
        if let Some(files) = take(&mut self.changed) {
            log::warn!(
                "{files} changed after the build, so only line numbers are shown; pass --source-dirs a copy of the revision that was built"
            );
        }
    }
}

/// An app may have a `View.java` of its own, and Kotlin's files need not lie in their package's folder.
fn is_of_another_package(path: &Path, compiled: &str) -> bool {
    if !compiled.ends_with(".java") && !compiled.ends_with(".kt") {
        return false;
    }
    let text = text::read_found_file(path).unwrap_or_default().into_string_lossy();
    let declared = text.lines().find_map(|line| line.trim_start().strip_prefix("package "));
    let declared = declared.and_then(|it| it.trim_start().split([';', ' ', '/']).next());
    let folder = compiled.rsplit_once('/').map_or("", |it| it.0).replace('/', ".");
    folder != declared.unwrap_or_default().replace('`', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_ending_wins_and_a_namesake_loses_to_the_file_itself() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        for name in ["copy/net/io.c", "copy/disk/io.c", "built/disk/io.c", "built/usb/io.c"] {
            std::fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            std::fs::write(path(name), "").unwrap();
        }
        let files = SourceFiles::under(&[path("copy")]).unwrap();
        let find_built = |name| files.find(path(name).to_str().unwrap());
        assert_eq!(files.find(r"C:\work\net\.\io.c"), Some(path("copy/net/io.c")));
        assert_eq!(find_built("built/disk/io.c"), Some(path("copy/disk/io.c")));
        assert_eq!(find_built("built/usb/io.c"), Some(path("built/usb/io.c")));
        assert_eq!(files.find("/work/net/other.c"), None);
    }
}
