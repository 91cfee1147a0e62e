//! Finding source files, and listing the lines that have samples.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::{Line, Listing};
use crate::binary::LineTable;
use crate::profile::shaped::{Catalog, PlaceId};
use crate::text;

struct SourceFile {
    path: PathBuf,
    lines: Vec<String>,
}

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
    opened: FxHashMap<String, Option<SourceFile>>,
    /// Those that a listing went without.
    missing: BTreeSet<String>,
}

impl SourceFiles {
    pub fn under(folders: &[PathBuf]) -> Result<SourceFiles> {
        let mut files = SourceFiles::default();
        for folder in folders {
            ensure!(folder.is_dir(), "--source-dirs {} is not a folder", folder.display());
            files.index(folder, 1);
        }
        Ok(files)
    }

    /// Leaves out hidden folders, and links to folders, which may lead in a circle.
    fn index(&mut self, folder: &Path, depth: usize) {
        let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
        entries.sort_by_cached_key(|entry| entry.file_name());
        for entry in entries {
            let (name, path) = (entry.file_name(), entry.path());
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.by_name.entry(name).or_default().push(Candidate { path, depth });
            } else if !name.as_encoded_bytes().starts_with(b".") {
                self.index(&path, depth + 1);
            }
        }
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
            .max_by_key(|it| (shared(it), shared(it) >= it.depth));
        let in_place = Some(text::to_path(compiled)).filter(|path| path.is_file());
        match best {
            Some(it) if shared(it) >= it.depth || in_place.is_none() => Some(it.path.clone()),
            _ => in_place,
        }
    }

    fn open(&mut self, compiled: &str) -> Option<&SourceFile> {
        if !self.opened.contains_key(compiled) {
            let file = self.find(compiled).filter(|path| path.is_file()).and_then(|path| {
                let lines = text::read_found_file(&path).ok()?.lines().map(str::to_owned).collect();
                Some(SourceFile { path, lines })
            });
            self.opened.insert(compiled.to_owned(), file);
        }
        self.opened[compiled].as_ref()
    }

    pub fn line(&mut self, compiled: &str, number: u32) -> Option<&str> {
        Some(self.open(compiled)?.lines.get((number as usize).checked_sub(1)?)?)
    }

    /// The lines of one function's `places`, and then those of the code that was inlined there.
    pub fn listings(
        &mut self,
        catalog: &Catalog,
        places: &[PlaceId],
        table: &LineTable,
        context: usize,
    ) -> Vec<Listing> {
        let mut files: BTreeMap<(bool, Rc<str>), BTreeMap<u32, Vec<PlaceId>>> = BTreeMap::new();
        let mut add = |is_inlined, (file, line), place| {
            files.entry((is_inlined, file)).or_default().entry(line).or_default().push(place);
        };
        for &id in places {
            let place = &catalog[id];
            let outermost = || {
                let frame = table.frames(place.vaddr).ok()?.pop()?;
                Some((frame.file?.into(), frame.line))
            };
            let own = if place.is_inlined { None } else { outermost() };
            if let Some(innermost) = place.source.clone().filter(|it| Some(it) != own.as_ref()) {
                add(own.is_some(), innermost, id);
            }
            own.into_iter().for_each(|own| add(false, own, id));
        }
        let listing = |((is_inlined, file), lines): ((bool, Rc<str>), _)| {
            let Listing { title, lines } = self.listing(&file, lines, context);
            Listing {
                title: if is_inlined { format!("inlined from {title}") } else { title },
                lines,
            }
        };
        files.into_iter().map(listing).collect()
    }

    fn listing(
        &mut self,
        compiled: &str,
        mut places: BTreeMap<u32, Vec<PlaceId>>,
        context: usize,
    ) -> Listing {
        let (title, texts) = match self.open(compiled) {
            Some(file) => (file.path.display().to_string(), &file.lines[..]),
            None => (format!("{compiled} (not found)"), &[][..]),
        };
        let on_no_line = places.remove(&0);
        let mut numbers = BTreeSet::new();
        for number in places.keys().map(|&number| number as usize) {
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
                places: places.remove(&(number as u32)).unwrap_or_default(),
            });
        }
        if let Some(places) = on_no_line {
            lines.push(Line { places, ..Line::remark("code that the compiler tied to no line") });
        }
        if texts.is_empty() {
            self.missing.insert(compiled.to_owned());
        }
        Listing { title, lines }
    }

    pub fn warn_of_missing(&mut self) {
        let missing = std::mem::take(&mut self.missing);
        let Some(first) = missing.first() else { return };
        let others = match missing.len() - 1 {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        log::warn!("cannot find the source file {first}{others}; pass --source-dirs its folder");
    }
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
