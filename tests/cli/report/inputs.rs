//! Files of every age and origin, and files that are damaged.

use std::io::Write;

use super::{MAIN, small_program, table, with};
use crate::assert_has;
use crate::harness::made_up::{ELF, MadeUp, padded, words};
use crate::harness::{Run, SIMPLEPERF, Scratch};

#[test]
fn symbols_in_the_records_of_2016_are_read() {
    let mut file = MadeUp::new("app");
    file.map(0x1000, 0x1000, "/bin/app").record(
        32770,
        0,
        &[words(&[2, 7, 0x400]), padded("/bin/app", 8)].concat(),
    );
    file.record(32771, 0, &[words(&[0x400, 0x20, 7]), padded("main", 8)].concat());
    assert_eq!(with(file.sample(1, &[MAIN])).report("").own("main"), 100.0);
}

#[test]
fn a_split_record_is_put_together() {
    let list: String = (0..4000u64)
        .map(|index| format!("{:x} T function_{index}\n", (1 << 63) + 16 * index))
        .collect();
    let body = [&(list.len() as u32).to_le_bytes()[..], list.as_bytes()].concat();
    let size = body.len() as u64 + 8;
    let whole = [words(&[32769 | (size >> 16) << 32 | (size & 0xffff) << 48]), body].concat();
    let mut file = MadeUp::new("app");
    whole.chunks(60_000).for_each(|piece| _ = file.record(32772, 0, piece));
    file.record(32773, 0, &[])
        .map(1 << 63, 1 << 20, "[kernel.kallsyms]")
        .sample(1, &[(1 << 63) + 16 * 3999]);
    assert_eq!(with(&file).report("").own("function_3999"), 100.0);
}

#[test]
fn the_initial_maps_and_empty_meta_values_are_read() {
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/bin/app", ELF, &["main"]).meta("android_version", "");
    file.features.insert(134, std::mem::take(&mut file.data));
    let dir = with(file.sample(1, &[MAIN]));
    assert_eq!(dir.report("--sort comm,symbol").own("main"), 100.0);
    assert_has!(dir.ok("dump --dump-feature init_map"), "comm app");
}

#[test]
fn linux_perfs_records_are_put_in_time_order() {
    let mut file = MadeUp::new("before");
    file.features.insert(3, Vec::new());
    // One CPU's samples, and a round later another CPU's record from between them.
    file.sample(1, &[MAIN]).time = 9;
    file.sample(3, &[MAIN]).record(68, 0, &[]).time = 5;
    let report = with(file.name("after")).report("--sort comm");
    assert_eq!((report.own("before"), report.own("after")), (25.0, 75.0));
}

#[cfg(perf_events)]
#[test]
fn linux_perfs_pipes_and_compression_are_read() {
    use crate::{harness, require};
    require!(harness::perf_events());
    let (dir, perf) = (Scratch::new(), require!(harness::tool("perf")));
    dir.compile("split.c", "");
    for flags in ["-o perf.data", "-z -o perf.data", "-o - >perf.data", "-z -o - >perf.data"] {
        dir.exec("sh", &format!("-c 'perf record -N -g -e cpu-clock {flags} ./split 20'")).ok();
        let samples = dir.exec(&perf, "script -G -F ip -i perf.data").ok().lines().count() as u64;
        let report = dir.report("");
        assert!(
            report.samples() == samples && report.own("heavy") > 60.0,
            "{flags}: {samples}, {report:?}"
        );
    }
    assert_eq!(
        dir.exec("sh", &format!("-c 'cat perf.data | {SIMPLEPERF} report -i -'")).ok(),
        dir.ok("report")
    );
}

#[test]
fn the_second_kind_of_compressed_record_is_read_across_records() {
    let mut file = small_program();
    let expected = table(&with(&file), "-g");
    let frame = zrip::compress(&std::mem::take(&mut file.data), 1).unwrap();
    for piece in frame.chunks(50) {
        file.record(83, 0, &[words(&[piece.len() as u64]), padded(piece, 8)].concat());
    }
    assert_eq!(table(&with(&file), "-g"), expected);
}

#[test]
fn gzip_is_undone_and_instruction_traces_are_skipped() {
    let mut file = small_program();
    file.record(71, 0, &words(&[24, 0, 0, 0, 0])).data.extend([0xff; 24]);
    let dir = with(file.sample(100, &[MAIN]));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&file.bytes()).unwrap();
    dir.write("perf.data.gz", packed.finish().unwrap());
    assert_eq!(dir.report("-i perf.data.gz").samples(), 6);
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let (dir, good) = (Scratch::new(), small_program().bytes());
    let utf16: Vec<u8> =
        [0xff, 0xfe].into_iter().chain(good.iter().flat_map(|&byte| [byte, 0])).collect();
    for (contents, message) in [
        (Vec::new(), "it is empty"),
        (b"hello".into(), "not a perf.data recording"),
        (b"2ELIFREP".into(), "big-endian"),
        (b"PERFFILE".into(), "version 1"),
        (utf16, "adb pull"),
        ([b"\xef\xbb\xbf", &good[..]].concat(), "adb pull"),
        (String::from_utf8_lossy(&good).as_bytes().into(), "adb pull"),
        (good.split(|&it| it == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]), "adb pull"),
        (good[..50].into(), "ends within its header"),
        (small_program().record(200, 0, &[]).bytes(), "unknown type 200, and may hold samples"),
        (small_program().record(9, 2, &[0; 8]).bytes(), "is damaged"),
        (small_program().record(81, 0, &[7; 32]).bytes(), "compressed data"),
    ] {
        dir.write("perf.data", contents);
        assert_has!(dir.fails("report"), message);
    }
    assert_has!(dir.fails("report -i ."), "it is a folder");
}

#[test]
fn a_file_cut_anywhere_gives_the_samples_before_the_cut_or_an_error() {
    let (dir, whole) = (Scratch::new(), small_program().bytes());
    let mut most = 0;
    for len in (0..whole.len()).step_by(13) {
        dir.write("perf.data", &whole[..len]);
        match dir.run("report") {
            Run { code: Some(0), stdout, stderr } => {
                let samples = crate::harness::reports::number_after(&stdout, "Samples: ");
                assert!(samples >= most && stderr.contains("cut short"), "at {len}: {stderr}");
                most = samples;
            }
            Run { code, stderr, .. } => assert!(code == Some(1) && most == 0, "at {len}: {stderr}"),
        }
    }
    assert_eq!(most, 5);
}

#[test]
fn merging_keeps_every_sample_and_symbol() {
    let dir = with(&small_program());
    let mut other = MadeUp::new("tool");
    dir.write(
        "other.data",
        other.library(0x1000, "/bin/tool", ELF, &["run"]).sample(200, &[MAIN]).bytes(),
    );
    dir.ok("merge -i perf.data,other.data -i perf.data -o all.data");
    let report = dir.report("-i all.data");
    assert_eq!((report.samples(), report.own("run"), report.own("memcpy")), (11, 50.0, 25.0));

    dir.write("rebuilt.data", other.library(0x1000, "/bin/app", ELF, &["renamed"]).bytes());
    assert_has!(
        dir.run("merge -i perf.data,rebuilt.data -o all.data").stderr,
        "disagree on the symbols of /bin/app"
    );
    assert_eq!(dir.report("-i all.data").under("main"), 0.0);
}

#[test]
fn unlike_recordings_are_not_merged() {
    let dir = with(&small_program());
    dir.write("offcpu.data", small_program().meta("trace_offcpu", "true").bytes());
    assert_has!(dir.fails("merge -i perf.data,offcpu.data -o out"), "differ in trace_offcpu");
}

#[test]
fn a_file_of_over_4_gib_is_read_to_its_end() {
    let (dir, (start, end, end_offset)) = (Scratch::new(), MadeUp::huge());
    let mut file =
        std::fs::File::options().append(true).open(dir.write("perf.data", start)).unwrap();
    file.set_len(end_offset).unwrap();
    file.write_all(&end).unwrap();
    assert_eq!(dir.report("").samples(), 2);
}

#[test]
fn samples_that_the_recorder_dropped_count_as_lost_also_after_a_merge() {
    let dir = Scratch::new();
    for (name, dropped) in [("a", 3), ("b", 4)] {
        let counts = format!("recorded_samples=5,userspace_lost_samples={dropped}");
        dir.write(name, small_program().meta("record_stat", &counts).bytes());
    }
    dir.ok("merge -i a,b -o both");
    dir.ok("report-sample -i both --protobuf -o trace");
    assert_has!(dir.ok("report-sample --dump-protobuf-report trace"), "lost_count: 7");
    assert_has!(dir.ok("dump -i both"), "recorded_samples=10,userspace_lost_samples=7");
}

#[test]
fn a_second_input_is_not_dropped_in_silence() {
    let dir = with(&small_program());
    assert_has!(dir.run("report -i other -i perf.data").stderr, "only perf.data is read");
}
