use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use super::identity::{Identity, unnumbered_path};
use super::segments::MappedSegments;
use super::*;
use crate::base::build_id::BuildId;
use crate::formats::perfdata::{Mmap, Record};

fn libraries() -> Libraries {
    Libraries::with_finder(Finder::default())
}

fn mmap(path: &str, start: u64, file_offset: u64) -> Mmap<'_> {
    Mmap { path: path.as_bytes(), start, len: 0x1000, file_offset, ..Mmap::default() }
}

fn name<'a>(libraries: &'a Libraries, mapping: &Mapping, address: u64) -> Option<&'a str> {
    libraries.locate(mapping, address).symbol.map(|it| str::from_utf8(it.name).unwrap())
}

#[test]
fn a_recorded_symbol_is_found_wherever_its_file_is_mapped() {
    let mut libraries = libraries();
    let mappings = [(0x7000, 0x2000), (0x9000, 0x1800)]
        .map(|(start, offset)| libraries.mapping(&mmap("/no/such/lib.so", start, offset)));
    let library = &mut libraries[mappings[0].library];
    library.set_layout(Layout { min_vaddr: 0x5000, offset: Some(0x2000) });
    library.add_symbol(0x5010, 0x10, "work");
    assert_eq!(libraries.vaddr(&mappings[0], 0x7018), 0x5018);
    assert_eq!(name(&libraries, &mappings[0], 0x701f), Some("work"));
    assert_eq!(name(&libraries, &mappings[0], 0x7020), None);
    assert_eq!(name(&libraries, &mappings[1], 0x9810), Some("work"));
}

#[test]
fn builds_under_one_path_are_numbered_in_order() {
    let mut libraries = libraries();
    let paths = [1, 2, 1, 3].map(|id| {
        let mapping =
            libraries.mapping(&Mmap { build_id: BuildId::new(&[id]), ..mmap("/p", 0, 0) });
        libraries[mapping.library].path.clone()
    });
    assert_eq!(paths, ["/p", "/p (2)", "/p", "/p (3)"]);
    let names = ["/p (2)", "/p (deleted)", "/p (copy)"];
    assert_eq!(names.map(|it| unnumbered_path(it.as_bytes()).as_bstr()), ["/p", "/p", "/p (copy)"]);
}

#[test]
fn a_module_without_a_file_is_named_by_the_recorded_kallsyms() {
    let mut libraries = libraries();
    let module = libraries.mapping(&Mmap { in_kernel: true, ..mmap("[m]", 0x8000, 0) });
    libraries.apply(&Record::KernelSymbols(b"1000 T schedule\n8040 t probe [m]\n"));
    assert_eq!(name(&libraries, &module, 0x8050), Some("probe [m]"));
    assert_eq!(libraries.locate(&module, 0x8050).library, LibraryId::KERNEL);
}

#[test]
fn distances_between_segments_are_taken_within_one_process() {
    let mut segments = MappedSegments::default();
    for (pid, start, offset) in
        [(1, 0x10000, 0x1000), (2, 0x50000, 0x1000), (1, 0x18000, 0x3000), (2, 0x58000, 0x3000)]
    {
        segments.note(&Mmap { pid, ..mmap("/p", start, offset) });
    }
    let distances = [0x1010, 0x3010, 0x2010].map(|offset| segments.distance(offset));
    assert_eq!(distances, [Some(0x10), Some(0x8010), None]);
}

#[test]
fn files_are_judged_by_their_times() {
    let (file, hour) = (tempfile::NamedTempFile::new().unwrap(), Duration::from_secs(3600));
    let modified = SystemTime::now() - hour;
    file.as_file().set_modified(modified).unwrap();
    let (before, after) = (Some(modified - hour), Some(modified + hour));

    let is_replaced = |recorded_at| {
        Identity { recorded_at, ..Identity::default() }
            .is_replaced(file.path().as_os_str().as_encoded_bytes())
    };
    assert_eq!([before, after, None].map(is_replaced), [true, false, false]);

    let is_taken = |(started, exited)| {
        let paths = vec![file.path().into()];
        jit::Search { paths, started, exited, owners: Vec::new() }.find().is_ok()
    };
    let lives = [(before, after), (after, None), (None, before)];
    assert_eq!(lives.map(is_taken), [true, false, false]);
}
