//! What the targets in `fuzz/` call. Each takes any bytes, and must not panic, hang or eat memory.

use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use crate::base::arch::Arch;
use crate::base::bytes::{Bytes, Words};
use crate::base::text;
use crate::cli;
use crate::events::{Format, Tracepoints, TracingData};
use crate::formats::perfdata::{self, MetaInfo, Mmap, Record, Recording, Registers, Source};
use crate::process::{Processes, TimeRanges};
use crate::symbols::binary::{
    Elf, LineTable, ObfuscatedFrame, Plt, ProguardMap, Supplement, SymbolKinds, UnwindEntries, apk,
    dex, parse_kallsyms,
};
use crate::symbols::{Binary, Finder, Libraries, SymbolOptions};
use crate::unwind::{Chain, Mode, Unwinder};
use crate::views::dump::dump;

/// A path in this process's own folder, for what can only be read from a file.
fn scratch(name: &str) -> PathBuf {
    let folder = env::temp_dir().join(format!("simpleperf-fuzz-{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

fn saved_as(name: &str, data: &[u8]) -> PathBuf {
    let path = scratch(name);
    fs::write(&path, data).unwrap();
    path
}

/// Reads every field of a recording, and checks that a merged copy has its samples.
pub fn perf_data(data: &[u8]) {
    let samples = |recording: &Recording| {
        let mut count = 0;
        let outcome = recording.visit(|raw| {
            count += u64::from(matches!(raw.parse()?, Record::Sample(_)));
            Ok(())
        });
        outcome.ok().map(|()| count)
    };
    let source = Source::Memory(data.to_vec().into());
    let Ok(recording) = Recording::from_source(source, "input".into()) else { return };
    let _ = dump(&recording, &SymbolOptions::default(), Default::default(), true, &mut io::sink());
    let Some(count) = samples(&recording) else { return };
    let copy = scratch("copy.data");
    if perfdata::merge(&[&recording], fs::File::create(&copy).unwrap(), |_| Ok(true)).is_ok() {
        assert_eq!(samples(&Recording::open(&copy).unwrap()), Some(count));
    }
}

/// Gives a recording, a protobuf trace or a branch list to the command that its last byte picks.
pub fn commands(data: &[u8]) {
    const LINES: &[&str] = &[
        "report -n --print-event-count --sort comm,pid,tid,dso,symbol,vaddr_in_file -i",
        "report --children -g -i",
        "report -g callee --full-callgraph -i",
        "report -b --csv -i",
        "report-sample --show-callchain --show-execution-type --remove-gaps 2 -i",
        "report-sample --protobuf --show-callchain -o /dev/null -i",
        "report-sample --dump-protobuf-report",
        "report-html --no-browser -o /dev/null -i",
        "export --format folded -i",
        "export --format flamegraph -i",
        "export --format gecko -i",
        "export --format jsonl -i",
        "export --format perf-script -i",
        "export --format pprof -o /dev/null -i",
        "debug-unwind --unwind-sample -i",
        "debug-unwind --unwind-sample --best-effort -i",
        "debug-unwind --generate-report -i",
        "kmem report -g -i",
        "heap report --suspects -g -i",
        "heap report --snapshots -i",
        "trace-sched --show-threads --record-file",
        "dump",
        "inject -o /dev/null -i",
        "inject --output branch-list -z -o /dev/null -i",
        "inject --dump",
        "report --json --children -g -i",
        "report --sort section,state,time,cpu --slowest 2 -i",
        "latency -i",
        "export --format perfetto -o /dev/null -i",
    ];
    let Some((&choice, data)) = data.split_last() else { return };
    let line = LINES[usize::from(choice) % LINES.len()];
    let words = ["simpleperf"].into_iter().chain(line.split(' ')).map(Into::into);
    cli::main(words.chain([saved_as("perf.data", data).into()]));
}

/// Reads tracing data, and with its formats the same bytes as a sample.
pub fn tracing_data(data: &[u8]) {
    let Ok(parsed) = TracingData::parse(data) else { return };
    assert_eq!(TracingData::parse(&parsed.encode()).unwrap(), parsed);
    for (system, file) in &parsed.event_formats {
        for field in Format::parse(&text::lossy(system), &text::lossy(file)).fields {
            field.string(data);
            field.integer(data);
        }
    }
}

/// Reads an ELF file, alone or in an APK, and unwinds from places all over its code.
pub fn unwind_tables(data: &[u8]) {
    const CODE: u64 = 0x40_0000;
    const STACK: u64 = 0x7000_0000;
    let file = Bytes::from(data.to_vec());
    let entry = apk::entry_at(&file, file.len() as u64 / 2)
        .or_else(|| apk::entry_named(&file, b"lib.so").ok());
    let file = entry.and_then(|entry| entry.contents().ok()).unwrap_or(file);
    let Ok(elf) = Elf::parse(file) else { return };
    let Some(arch) = elf.arch() else { return };
    elf.build_id();
    elf.debug_link();
    Supplement::wanted_by(&elf);
    UnwindEntries::of(&elf);
    Plt::of(&elf).find(&elf, elf.section(".plt").map_or(0, |it| it.vaddr));
    let mut symbols = elf.symbols(SymbolKinds::Code);
    if let Some(go) = crate::symbols::binary::GoTable::new(&elf) {
        symbols = go.symbols(&symbols);
        symbols.from(0).take(24).for_each(|symbol| _ = go.source(symbol.start));
    }
    let lines = LineTable::new(&elf, b"/none/main").ok().flatten();
    let mut places = Vec::new();
    for symbol in symbols.from(0).filter(|symbol| symbol.len > 0).take(24) {
        let within = [0, 4, symbol.len / 8 * 4, symbol.len - 1];
        places.extend(within.map(|offset| symbol.start.wrapping_add(offset)));
        lines.as_ref().map(|lines| lines.frames(symbol.start));
    }
    // In the seeds, as in most libraries, the code's addresses are its offsets in the file.
    let places: Vec<u64> = places.iter().map(|vaddr| vaddr.wrapping_add(CODE)).collect();

    let mut libraries = Libraries::new(&SymbolOptions::default()).unwrap();
    let mut processes = Processes::default();
    let mmap = Mmap { start: CODE, len: 1 << 20, path: b"/none/main", ..Mmap::default() };
    processes.apply(&Record::Mmap(mmap), &mut libraries);
    let id = libraries.by_path(b"/none/main").unwrap();
    libraries[id].set_binary(Binary { elf, path: Default::default() });

    // Frame records, and then the file's tail for the fuzzer to make anything of.
    let size = usize::from(arch.word_size());
    let records = places.iter().zip(1..).flat_map(|(&pc, at)| [STACK + 2 * at * size as u64, pc]);
    let mut stack: Vec<u8> =
        records.flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect();
    stack.extend(&data[data.len().saturating_sub(256)..]);
    let (pc_number, count) = match arch {
        Arch::X86 | Arch::X86_64 => (8, 24),
        Arch::Arm => (15, 16),
        Arch::Arm64 => (32, 33),
        Arch::Riscv64 => (0, 32),
    };
    for mode in [Mode::BestEffort, Mode::CfiOnly] {
        let mut unwinder = Unwinder::new(arch, &MetaInfo::default(), mode);
        for &pc in &places {
            let value = |number| if number == pc_number { pc } else { STACK }.to_le_bytes();
            let values: Vec<u8> = (0..count).flat_map(value).collect();
            let values = Words::new(&values);
            let registers = Registers { abi: size as u64 / 4, mask: (1 << count) - 1, values };
            unwinder.unwind(
                registers,
                &stack,
                processes.space(0),
                &libraries,
                &mut Chain::default(),
            );
        }
    }
}

/// Reads the methods and lines of a dex file, and of one that may follow it.
pub fn dex(data: &[u8]) {
    let offsets = [0, data.len() as u64 / 2];
    let (table, _) = dex::symbols(data, &offsets);
    let lines = dex::DexLines::new(data.to_vec().into(), &offsets);
    for symbol in table.from(0).take(24) {
        lines.frames(symbol, symbol.start + symbol.len / 2);
    }
    for symbol in table.from(0).filter(|symbol| symbol.len > 0) {
        assert_eq!(table.find(symbol.start), Some(symbol));
    }
}

/// Demangles a name.
pub fn demangle(data: &[u8]) {
    crate::symbols::demangle::Dialect::Abi.demangle_bytes(data);
}

/// Reads the same file as each kind that people save.
pub fn text_files(data: &[u8]) {
    let path = saved_as("build_id_list", data);
    let _ = Finder::default().set_symfs(path.parent().unwrap_or(Path::new(".")));
    let _ = TimeRanges::read(&path).map(|ranges| ranges.contain(1, 1, 1000));
    let Ok(text) = text::read_file(&path) else { return };
    let mut map = ProguardMap::default();
    if map.add_file(&path).is_ok() {
        let new_names = Vec::from_iter(text.split("->").skip(1).take(8));
        let new_names = new_names.iter().filter_map(|it| it.split([':', '\n']).next());
        for class in new_names.clone() {
            for (line, method) in (0..).zip(new_names.clone()) {
                let (name, line) = (&format!("{}.{}", class.trim(), method.trim()), Some(line));
                map.retrace(ObfuscatedFrame { name, file: None, line, line_in_outline: line });
            }
        }
    }
    parse_kallsyms(&text).0.find(u64::MAX);
    for format in &crate::symbols::jit::FORMATS {
        let (mut functions, mut code) = (Vec::new(), crate::symbols::jit::JitCode::default());
        let _ = (format.source)().parse(&mut &data[..], true, &mut functions);
        code.extend(functions).iter().for_each(|(_, function)| _ = function.source(8));
    }
    let _ = Tracepoints::from_list(&text);
}
