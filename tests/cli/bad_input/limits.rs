//! Small files that ask for much.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};

use super::{MAIN, VIEWS, WORK, capped, program, refusal, with};
use crate::assert_has;
use crate::harness::Scratch;
use crate::harness::made_up::{ELF, MadeUp, words};

const COMPRESSED: u32 = 81;
const MIB: usize = 1 << 20;

/// A zstd frame of `blocks` times 128 KiB of `byte`.
fn zstd_run(byte: u8, blocks: usize) -> Vec<u8> {
    let block = |is_last| [2 | u8::from(is_last), 0, 0x10, byte];
    let blocks = (1..=blocks).flat_map(|number| block(number == blocks));
    [0x28, 0xb5, 0x2f, 0xfd, 0, 0x38].into_iter().chain(blocks).collect()
}

/// Adds the records in `chunk` to `file` many times over, compressed.
fn repeat(file: &mut MadeUp, chunk: &[u8], times: usize) {
    for piece in zrip::compress(chunk, 1).unwrap().repeat(times).chunks(60_000) {
        file.record(COMPRESSED, 0, piece);
    }
}

#[test]
fn a_size_that_is_only_claimed_takes_no_memory() {
    let dir = Scratch::new();
    let whole = program().sample(1, &[WORK, MAIN]).build_id("/bin/app", &[1]).bytes();
    for at in (8..whole.len() - 8).step_by(8) {
        let mut file = whole.clone();
        file[at..at + 8].copy_from_slice(&0x7fff_fff0_u64.to_le_bytes());
        dir.write("perf.data", file);
        capped(&dir, "report -g");
    }
}

#[test]
fn a_count_that_is_only_claimed_takes_no_time() {
    const TRACE_UNITS: u32 = 70;
    let mut file = program();
    for _ in 0..100 {
        file.record(TRACE_UNITS, 0, &words(&[3, 2, u32::MAX.into(), 0]));
    }
    assert_has!(capped(&with(&file), "dump").ok(), "version 2\n  nr_cpu 4294967295\n");
}

#[test]
fn compressed_records_may_grow_only_so_much() {
    let mut file = program();
    // Records of one repeated byte, behind a header that makes the first of them 200 MiB long.
    let start = zrip::compress(&words(&[32778 | 0xc80 << 32]), 1).unwrap();
    file.record(COMPRESSED, 0, &[start, zstd_run(0, 1600)].concat());
    assert_has!(refusal(&with(&file), "report"), "limit of 8192 times its size");

    let mut file = program();
    repeat(&mut file, &words(&[68 | 8 << 48]).repeat(MIB / 8), 100);
    assert_has!(refusal(&with(&file), "report"), "limit of 8192 times its size");
}

#[test]
fn a_record_may_be_only_so_large() {
    let mut file = program();
    file.record(COMPRESSED, 0, &zrip::compress(&words(&[32778 | 0xffff << 32]), 1).unwrap());
    assert_has!(refusal(&with(&file), "report"), "limit of 256 MiB");
}

#[test]
fn records_that_wait_to_be_sorted_may_take_only_so_much() {
    let mut file = program();
    let sample = program().sample(1, &[MAIN; 8000]).data.split_off(file.data.len());
    // Linux perf names the host. The padding keeps the growth of the whole within its limit.
    file.features.insert(3, Vec::new());
    file.record(69, 0, &[0; 60_000]);
    repeat(&mut file, &sample, 5000);
    assert_has!(refusal(&with(&file), "report"), "limit of 64 times its size");
}

#[test]
fn there_may_be_only_so_many_events() {
    assert_has!(refusal(&with(&MadeUp::with_events("app", 20_000)), "report"), "16384 events");
}

#[test]
fn gzip_may_grow_only_so_much() {
    let (dir, mut member) = (Scratch::new(), GzEncoder::new(Vec::new(), Compression::best()));
    member.write_all(&[0; MIB]).unwrap();
    dir.write("perf.data", member.finish().unwrap().repeat(300));
    assert_has!(refusal(&dir, "report"), "limit of 200 times its size; unpack it with gunzip");
}

#[test]
fn a_compressed_section_may_grow_only_so_much() {
    const SYMTAB: u64 = 2;
    const IS_COMPRESSED: u64 = 0x800;
    let symbols = [words(&[2, 1 << 40, 8]), zstd_run(0, 20_000)].concat();
    let len = symbols.len() as u64;
    let header = [0x1_0102_464c_457f, 0, 3 | 183 << 16 | 1 << 32, 0, 0, 64, 64 << 32];
    let section_table = [64 << 16 | 2 << 32 | 1 << 48];
    let section = [SYMTAB << 32, IS_COMPRESSED, 0, 192, len, 0, 8, 24];
    let elf = [words(&header), words(&section_table), vec![0; 64], words(&section), symbols];
    let dir = with(MadeUp::new("app").map(0x1000, 0x1000, "/bomb.so").sample(1, &[MAIN]));
    dir.write("bomb.so", elf.concat());
    assert_has!(capped(&dir, "report --symfs .").stderr, "limit of 200 times its size");
}

#[test]
fn a_library_in_an_apk_may_grow_only_so_much() {
    let mut blocks = DeflateEncoder::new(Vec::new(), Compression::best());
    blocks.write_all(&[0; MIB]).and_then(|()| blocks.flush()).unwrap();
    let mut apk = rawzip::ZipArchiveWriter::new(Vec::new());
    let entry = apk.new_file("lib.so").compression_method(rawzip::CompressionMethod::DEFLATE);
    let (mut entry, config) = entry.start().unwrap();
    entry.write_all(&blocks.get_ref().repeat(300)).unwrap();
    let (_, sizes) = config.wrap(std::io::sink()).finish().unwrap();
    entry.finish(sizes).unwrap();
    let dir = with(MadeUp::new("app").map(0x1000, 0x1000, "/a.apk!/lib.so").sample(1, &[MAIN]));
    dir.write("a.apk", apk.finish().unwrap());
    assert_has!(capped(&dir, "report --symfs .").stderr, "limit of 200 times its size");
}

#[test]
fn an_endless_or_huge_input_is_refused_at_once() {
    let dir = with(program().sample(1, &[MAIN]));
    assert_has!(refusal(&dir, "report -i /dev/zero"), "not a perf.data recording");
    std::fs::File::create(dir.path("huge")).unwrap().set_len(3 << 30).unwrap();
    for option in ["--filter-file", "--kallsyms", "--proguard-mapping-file"] {
        assert_has!(refusal(&dir, &format!("report {option} /dev/zero")), "it is not text");
        assert_has!(refusal(&dir, &format!("report {option} huge")), "limit of 2 GiB");
    }
}

#[test]
fn every_view_takes_the_deepest_stack_that_a_record_holds() {
    let dir = with(program().sample(1, &[WORK, MAIN].repeat(4090)));
    for view in VIEWS.into_iter().filter(|&view| view != "annotate") {
        capped(&dir, &format!("{view} -i perf.data -o out")).ok();
    }
}

#[test]
fn a_trace_may_have_only_so_deep_a_stack() {
    let field = |bytes: Vec<u8>| {
        let len = bytes.len();
        [vec![0x0a, len as u8 | 0x80, (len >> 7) as u8 | 0x80, (len >> 14) as u8], bytes].concat()
    };
    let (dir, record) = (Scratch::new(), field([0x1a, 0].repeat(20_000)));
    let len = (record.len() as u32).to_le_bytes();
    dir.write("perf.data", [b"SIMPLEPERF\x01\0", &len[..], &record, &[0; 4]].concat());
    assert_has!(refusal(&dir, "report -g"), "limit of 16384 frames");
}

#[test]
fn a_name_is_cut_at_the_limit() {
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/bin/app", ELF, &[&"x".repeat(4 * MIB)]).sample(1, &[MAIN; 300]);
    let dir = with(&file);
    let run = capped(&dir, "export --format folded");
    assert_has!(run.stderr, "a name in /bin/app is cut at the limit of 32 KiB");
    assert_eq!(run.ok().split(';').nth(1).unwrap().len(), 32 << 10);
    capped(&dir, "report -g >/dev/null").ok();
}

#[test]
fn forked_processes_share_their_mappings() {
    let mut file = program();
    (2..10_000).rev().for_each(|page| _ = file.map(page << 12, 0x1000, "/lib"));
    for pid in 20..5000 {
        file.record(7, 0, &words(&[pid | 10 << 32, pid | 10 << 32, 0, 0, 0, 0]));
        file.thread(pid as u32, pid as u32, "child")
            .map(1 << 40, 0x1000, "/own")
            .sample(1, &[MAIN]);
    }
    assert_has!(capped(&with(&file), "report --sort symbol").ok(), "100.00%   main");
}

#[test]
fn a_branch_list_may_grow_only_so_much() {
    let (dir, message) = (Scratch::new(), zstd_run(0, 20_000));
    let len = (message.len() as u32).to_le_bytes();
    dir.write("list", [b"simpleperf:EtmBranchList\x01\0\0\0\x01", &len[..], &message].concat());
    assert_has!(refusal(&dir, "inject --dump list"), "limit of 200 times its size");
}
