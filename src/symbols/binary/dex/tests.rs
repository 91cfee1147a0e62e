use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::base::bytes::Bytes;
use crate::symbols::binary::apk;

const DEX: &[u8] = include_bytes!("../../../../tests/programs/art/classes.dex");

fn list(file: &[u8], offset: u64) -> Vec<(u64, u64, String)> {
    let (table, outcome) = symbols(file, &[offset]);
    outcome.unwrap();
    let name = |name| String::from_utf8_lossy(name).into_owned();
    table.from(0).map(|it| (it.start, it.len, name(it.name))).collect()
}

fn field(dex: &[u8], offset: usize) -> usize {
    at(dex, offset as u64).u32().unwrap() as usize
}

fn set_field(dex: &mut [u8], offset: usize, value: usize) {
    dex[offset..offset + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

#[test]
fn a_method_is_placed_by_its_instructions() {
    let file = [&[0; 40], DEX].concat();
    let methods = list(&file, 40);
    assert_eq!(methods.len(), 4);
    let (start, len, _) = methods.iter().find(|it| it.2 == "com.example.App.inVdex").unwrap();
    assert_eq!(file[*start as usize..][..*len as usize], [0x14, 0, 2, 0, 0xed, 0x5e, 0x0f, 0]);
}

#[test]
fn offsets_in_a_container_count_from_its_start() {
    let mut container = [DEX, &DEX[..112], &[0; 8]].concat();
    container[DEX.len() + 4..][..3].copy_from_slice(b"041");
    set_field(&mut container, DEX.len() + 116, DEX.len());
    assert_eq!(list(&container, DEX.len() as u64), list(DEX, 0));
}

#[test]
fn a_compact_file_has_its_data_apart_and_packs_its_sizes() {
    let mut file = [DEX, DEX].concat();
    file[..8].copy_from_slice(b"cdex001\0");
    set_field(&mut file, 108, DEX.len());
    let mut expected = list(DEX, 0);
    for (index, (start, len, _)) in expected.iter_mut().enumerate() {
        let item = DEX.len() + *start as usize - 16;
        // Three units, and for the first 0x1_0800 more.
        set_field(&mut file, item, (3 << 5 | usize::from(index == 0) << 4) << 16);
        if index == 0 {
            set_field(&mut file, item - 4, 0x0800_0001);
        }
        (*start, *len) = (item as u64 + 4, if index == 0 { 2 * 0x1_0803 } else { 6 });
    }
    assert_eq!(list(&file, 0), expected);
}

#[test]
fn damage_is_survived() {
    for place in 0..DEX.len() {
        for value in [0, 0x7f, 0xff] {
            let mut damaged = DEX.to_vec();
            damaged[place] = value;
            drop(symbols(&damaged, &[0, u64::MAX]));
        }
    }
    let classes = field(DEX, 100);
    assert!(symbols(&DEX[..classes], &[0]).1.is_err());
}

/// The size and names of the code at each offset.
fn ask_dexdump(dex: &Path) -> BTreeMap<u64, (u64, Vec<String>)> {
    let output = Command::new("dexdump").arg("-d").arg(dex).output().expect("install dexdump");
    let (mut methods, mut units) = (BTreeMap::<_, (_, Vec<_>)>::new(), 0);
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if let Some(size) = line.trim().strip_prefix("insns size") {
            units = size.split_whitespace().nth(1).unwrap().parse().unwrap();
        } else if let Some((item, rest)) = line.split_once(':')
            && let Some(name) = rest.trim().strip_prefix(&format!("|[{item}] "))
        {
            let start = u64::from_str_radix(item, 16).unwrap() + 16;
            let method = methods.entry(start).or_insert((2 * units, Vec::new()));
            method.1.push(name.split(":(").next().unwrap().to_owned());
        }
    }
    methods
}

/// With `SIMPLEPERF_TESTDATA`, upstream's APKs are compared too.
#[test]
#[cfg(target_os = "linux")]
fn the_methods_are_those_that_dexdump_lists() {
    if std::env::var_os("CI").is_none() && Command::new("dexdump").output().is_err() {
        return eprintln!("skipped: dexdump is not installed");
    }
    let mut files = vec![Bytes::from(DEX.to_vec())];
    for folder in std::env::var_os("SIMPLEPERF_TESTDATA").iter().map(Path::new) {
        for name in ["DisplayBitmaps.apk", "java_api.apk"] {
            let archive = Bytes::map_file(&folder.join(name)).unwrap();
            files.push(apk::entry_named(&archive, b"classes.dex").unwrap().contents().unwrap());
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("classes.dex");
    for file in files {
        std::fs::write(&path, &file[..]).unwrap();
        let (ours, theirs) = (list(&file, 0), ask_dexdump(&path));
        eprintln!("{} methods", ours.len());
        assert_eq!(ours.len(), theirs.len());
        for (start, len, name) in ours {
            // This dexdump writes inner classes with a dot.
            let same = |other: &String| other.replace('$', ".") == name.replace('$', ".");
            let (their_len, names) = &theirs[&start];
            assert!(len == *their_len && names.iter().any(same), "{name} is not {names:?}");
        }
    }
}

const WITH_LINES: &[u8] = include_bytes!("../../../../tests/programs/java/classes.dex");

/// The line at the start of each method.
fn first_lines(file: &[u8]) -> Vec<Option<u32>> {
    let (table, lines) = (symbols(file, &[0]).0, DexLines::new(file.to_vec().into(), &[0]));
    table.from(0).map(|it| Some(lines.frames(it, it.start).pop()?.line)).collect()
}

#[test]
fn a_compact_file_finds_debug_information_by_the_methods_index() {
    let mut methods = Vec::new();
    visit_methods(WITH_LINES, &[0], &mut |_, method| {
        methods.push(method);
        Ok(0)
    })
    .unwrap();
    // Only the header is longer, so the tables are taken from a second copy.
    let mut file = [WITH_LINES, WITH_LINES].concat();
    let (mut mask, mut steps, mut last) = (0u16, Vec::new(), 0);
    for method in methods {
        let item = WITH_LINES.len() + method.start as usize - 16;
        if let offset @ 1.. = field(&file, item + 8) as u32 {
            mask |= 1 << method.index;
            let step = offset.wrapping_sub(std::mem::replace(&mut last, offset));
            steps.extend(
                [0, 7, 14, 21, 28]
                    .map(|shift| (step >> shift) as u8 & 0x7f | u8::from(shift < 28) << 7),
            );
        }
        set_field(&mut file, item, (method.len as usize / 2) << 21);
    }
    file[..8].copy_from_slice(b"cdex001\0");
    for (offset, value) in
        [(108, WITH_LINES.len()), (116, WITH_LINES.len()), (120, 2 + steps.len()), (124, 0)]
    {
        set_field(&mut file, offset, value);
    }
    for table in [60, 68, 92, 100] {
        set_field(&mut file, table, field(WITH_LINES, table) + WITH_LINES.len());
    }
    file.extend([&mask.to_be_bytes()[..], &steps, &[0; 4]].concat());
    assert_eq!(first_lines(WITH_LINES), [1, 0, 0, 4].map(Some));
    assert_eq!(first_lines(&file), first_lines(WITH_LINES));
}

#[test]
fn damaged_debug_information_is_survived() {
    let intact = first_lines(WITH_LINES);
    let damages =
        (0..WITH_LINES.len()).flat_map(|place| [0, 0x7f, 0xff].map(|value| (place, value)));
    let noticed = damages.filter(|&(place, value)| {
        let mut damaged = WITH_LINES.to_vec();
        damaged[place] = value;
        first_lines(&damaged) != intact
    });
    assert!(noticed.count() > 0);
}
