//! Where the running kernel and its modules lie, and what their functions are called.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::base::build_id::BuildId;
use crate::base::text;
use crate::collect::Event;
use crate::formats::perfdata::AttrFlags;
use crate::symbols::binary::{SymbolTable, read_kallsyms};
use crate::symbols::{KERNEL_PATH, module_build_id, running_kernel_build_id};
use crate::sys::android::Android;
use crate::sys::{Setting, sysctl, system};

/// The kernel's image, or a module.
pub struct Region {
    pub path: String,
    pub start: u64,
    pub len: u64,
    pub build_id: Option<BuildId>,
}

/// At `kptr_restrict` 2 even root sees no addresses. This lowers it until the result is dropped.
fn reveal_addresses() -> Option<Setting> {
    let is_hidden = system::is_root() && sysctl("kernel.kptr_restrict") == Some(2);
    is_hidden
        .then(|| Setting::change(Path::new("/proc/sys/kernel/kptr_restrict"), "1", "2").ok())?
}

/// Whether kernel addresses must be removed from the samples of `events`.
pub fn must_be_hidden(events: &[&Event]) -> bool {
    let is_excluded = events.iter().all(|event| event.attr.has(AttrFlags::EXCLUDE_KERNEL));
    if !is_excluded && Android::hides_kernel() {
        log::info!(
            "Android shows the kernel only to root. With call stacks, time in it counts for the code that entered it; without, it is left out."
        );
        return true;
    }
    is_excluded
}

/// Has `read` take `/proc/kallsyms`, if we may.
fn with_kallsyms<T: Default>(read: impl FnOnce(BufReader<File>) -> T) -> T {
    if Android::hides_kernel() {
        return T::default();
    }
    let _revealed = reveal_addresses();
    File::open("/proc/kallsyms").map(BufReader::new).map(read).unwrap_or_default()
}

/// The text of `/proc/kallsyms`.
pub fn symbols() -> Vec<u8> {
    with_kallsyms(|mut file| {
        let mut list = Vec::new();
        let _ = file.read_to_end(&mut list);
        list
    })
}

pub fn symbol_table() -> SymbolTable {
    with_kallsyms(read_kallsyms)
}

/// The regions in the order in which to map them, and whether we may see their addresses.
pub fn regions_to_show(hide_kernel: bool) -> (Vec<Region>, bool) {
    let (regions, has_addresses) = if hide_kernel { (Vec::new(), false) } else { regions() };
    if !hide_kernel && !has_addresses {
        log::info!(
            "The kernel hides its addresses from this user, so its functions will have no names. Run as root to see them."
        );
    }
    (regions, has_addresses)
}

fn regions() -> (Vec<Region>, bool) {
    let _revealed = reveal_addresses();
    let start = text_start().unwrap_or(0);
    // BPF programs and trampolines may lie below the image, and kallsyms names them too.
    let below = Region { path: "[bpf]".into(), start: 0, len: start, build_id: None };
    let path = format!("{KERNEL_PATH}{}", if start == 0 { "" } else { "_stext" });
    let image = Region { path, start, len: u64::MAX - start, build_id: running_kernel_build_id() };
    let regions = [below, image].into_iter().filter(|region| region.len != 0);
    (regions.chain(modules()).collect(), start != 0)
}

/// `_stext` comes early in the list, and making the whole list takes the kernel a while.
fn text_start() -> Option<u64> {
    let mut lines =
        BufReader::new(File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
    let line = lines.find(|line| line.ends_with(" _stext"))?;
    text::hex(line.split(' ').next()?)
}

fn modules() -> Vec<Region> {
    let list = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    let files = if list.is_empty() { FxHashMap::default() } else { module_files() };
    let module = |line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        let &[name, size, _users, _dependents, _state, address, ..] = &words[..] else {
            return None;
        };
        Some(Region {
            path: files.get(name).cloned().unwrap_or_else(|| format!("[{name}]")),
            start: text::hex(address).filter(|&start| start != 0)?,
            len: size.parse().ok()?,
            build_id: module_build_id(name),
        })
    };
    // A module's size includes its data, which newer kernels put elsewhere. In order of address,
    // each module's code is mapped over what the one before claims too much.
    let mut modules: Vec<Region> = list.lines().filter_map(module).collect();
    modules.sort_by_key(|module| module.start);
    modules
}

/// The paths of the uncompressed modules, by their names.
fn module_files() -> FxHashMap<String, String> {
    let of_linux = format!("/lib/modules/{}", system::uname().release);
    let mut files = FxHashMap::default();
    for folder in [&of_linux, "/system/lib/modules", "/vendor/lib/modules", "/odm/lib/modules"] {
        let index = std::fs::read_to_string(format!("{folder}/modules.dep")).unwrap_or_default();
        for (file, _dependencies) in index.lines().filter_map(|line| line.split_once(':')) {
            if let Some(stem) = file.rsplit('/').next().and_then(|name| name.strip_suffix(".ko")) {
                files.insert(
                    stem.replace('-', "_"),
                    Path::new(folder).join(file).to_string_lossy().into_owned(),
                );
            }
        }
    }
    files
}
