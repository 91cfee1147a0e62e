//! From a function's name to the places where a uprobe can go.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bstr::{BString, ByteSlice};

use super::Targets;
use super::loaded::{self, Loaded};
use crate::symbols::binary::{Elf, SymbolKinds, apk};
use crate::symbols::demangle::demangle;

/// Each probe takes the kernel a while to remove.
const MOST_SITES: usize = 16;

/// A function's first instruction.
pub struct Site {
    pub binary: BString,
    pub elf: Elf,
    file: File,
    offset: u64,
}

impl Site {
    /// As a uprobe's definition gives it, `past` bytes further on. It goes by the descriptor, since
    /// that syntax has no room for a space in a path.
    pub fn place(&self, past: u64) -> String {
        format!("/proc/self/fd/{}:{:#x}", self.file.as_raw_fd(), self.offset.saturating_add(past))
    }
}

/// Finds `NAME` or `BINARY:NAME` in what `targets` have loaded, or what `program` will.
pub fn find(text: &str, targets: Option<&Targets>, program: Option<&OsStr>) -> Result<Vec<Site>> {
    let split = text.split_once(':').filter(|(_, name)| !name.starts_with(':'));
    let (binary, name) = split.map_or((None, text), |(binary, name)| (Some(binary), name));
    if let Some(path) = binary.filter(|it| it.contains('/')) {
        ensure!(
            loaded::open_elf(path.as_ref()).is_some(),
            "{path} is no ELF file that can be read"
        );
        return check(sites_in([PathBuf::from(path).into()], name)?, name, path);
    }
    let program = program.and_then(loaded::find_program);
    let is_wanted = |it: &Loaded| binary.is_none_or(|wanted| is_file_called(it, wanted));
    let (sites, whose) = match (targets, program) {
        (Some(targets @ Targets::Running(_)), _) => (
            sites_in(loaded::mapped_by(targets).into_iter().filter(is_wanted), name)?,
            "the target".into(),
        ),
        (_, Some(program)) => {
            let among = |paths: Vec<PathBuf>| {
                sites_in(paths.into_iter().map(Loaded::from).filter(is_wanted), name)
            };
            let own = among(vec![program.clone()])?;
            let sites = if own.is_empty() { among(loaded::libraries_of(&program))? } else { own };
            (sites, program.display().to_string())
        }
        _ => bail!("say which file has {name}, as PATH:{name}"),
    };
    check(sites, text, &format!("{whose} or its libraries"))
}

fn check(sites: Vec<Site>, name: &str, whose: &str) -> Result<Vec<Site>> {
    ensure!(
        !sites.is_empty(),
        "there is no function {name} in {whose}; it needs a symbol and must not be inlined, \
         and one in another file goes by PATH:NAME"
    );
    let count = sites.len();
    ensure!(
        count <= MOST_SITES,
        "{count} functions are called {name}; add the parameters, or the file as PATH:NAME"
    );
    Ok(sites)
}

/// The library in an APK, with where it lies in that, or else the file itself.
fn open(loaded: &Loaded) -> Option<(Elf, u64, BString)> {
    let bytes = loaded::map_file(&loaded.path)?;
    match apk::entry_at(&bytes, loaded.offset).filter(|_| loaded.name.ends_with(b".apk")) {
        Some(entry) => Some((Elf::parse(entry.contents().ok()?).ok()?, entry.offset, entry.name)),
        None => Some((Elf::parse(bytes).ok()?, 0, loaded.name.clone())),
    }
}

fn is_file_called(loaded: &Loaded, wanted: &str) -> bool {
    open(loaded).is_some_and(|(.., name)| name.rsplit_str("/").next() == Some(wanted.as_bytes()))
}

fn sites_in(binaries: impl IntoIterator<Item = Loaded>, name: &str) -> Result<Vec<Site>> {
    let (mut sites, mut seen) = (Vec::new(), BTreeSet::new());
    // Mangling keeps this much, so few names need demangling.
    let head = name.split(['(', '<']).next().unwrap_or(name);
    let word = head.rsplit([':', '~', ' ']).next().filter(|it| !it.starts_with("operator"));
    for loaded in binaries {
        let Some((elf, ..)) = open(&loaded) else { continue };
        let symbols = elf.symbols(SymbolKinds::Functions);
        let likely = symbols.from(0).filter(|it| it.name.contains_str(word.unwrap_or_default()));
        for symbol in likely.filter(|it| is_called(&it.name.to_str_lossy(), name)) {
            let Some((offset, (elf, base, binary))) =
                elf.code_offset(symbol.start).zip(open(&loaded))
            else {
                continue;
            };
            let file = File::open(&loaded.path).with_context(|| format!("cannot open {binary}"))?;
            let (identity, offset) =
                (file.metadata().map(|it| (it.dev(), it.ino()))?, base + offset);
            if seen.insert((identity, offset)) {
                sites.push(Site { binary, elf, file, offset });
            }
        }
    }
    Ok(sites)
}

/// Whether `symbol` is `wanted`, mangled or not, with or without its parameters.
fn is_called(symbol: &str, wanted: &str) -> bool {
    // A compiler's clone such as `f.isra.0` is called in place of `f`, but these are jumped into.
    let (base, suffix) = symbol.split_once('.').unwrap_or((symbol, ""));
    if symbol == wanted || suffix.contains("cold") || suffix.contains("part") {
        return symbol == wanted;
    }
    let whole = demangle(base);
    // A template has its return type before it, and its arguments after.
    let is_name = |(at, _): (usize, &str)| {
        let (before, after) = (&whole[..at], &whole[at + wanted.len()..]);
        let is_first = before.is_empty() || before.ends_with(' ') && !before.contains(['(', '<']);
        is_first
            && (after.is_empty()
                || after.starts_with(['(', '<', '['])
                    && !after.contains(")::")
                    && !after.contains(">::"))
    };
    base == wanted || whole.match_indices(wanted).any(is_name)
}

#[cfg(test)]
mod tests {
    use super::is_called;

    #[test]
    fn a_function_goes_by_any_of_its_spellings() {
        for (symbol, wanted) in [
            ("serve", "serve"),
            ("serve.constprop.0", "serve"),
            ("_ZN4shop5serveEi", "shop::serve"),
            ("_ZN4shop5serveEi", "shop::serve(int)"),
            ("_ZN4shop5serveEi", "_ZN4shop5serveEi"),
            ("_Z5serveIiEvT_", "serve"),
        ] {
            assert!(is_called(symbol, wanted), "{symbol}");
        }
        for symbol in
            ["serve.cold", "serve.part.0", "server", "_ZN4shop5serveEi", "_ZZ5servevENKUlvE_clEv"]
        {
            assert!(!is_called(symbol, "serve"), "{symbol}");
        }
    }
}
