//! `inject`, on made-up LBR samples and on traces of programs that QEMU ran.

use crate::harness::made_up::MadeUp;
use crate::harness::{Scratch, reference};
use crate::{assert_has, require};

const BASE: u64 = 0x7000_0000;

/// `symbols/app`, whose code is at 0x11000 and at offset 0x1000, and `perf.data` with three
/// samples of it, the last in another process. The recording calls it `/on/phone/app`.
fn sampled() -> Scratch {
    let scratch = Scratch::new();
    let flags = "-no-pie -Wl,-Ttext-segment=0x10000,-z,separate-code,-z,max-page-size=4096,--build-id=0x12340000";
    let program = scratch.compile("split.c", flags);
    scratch.write("symbols/app", std::fs::read(program).unwrap());
    let mut file = MadeUp::new("app");
    file.build_id("/on/phone/app", &[0x12, 0x34]).meta("recording_process", "20");
    // A call, a loop's jump, and a return to a library. The latest comes first.
    let branches = [(0x1060, 0x2_0000), (0x1058, 0x1050), (0x1010, 0x1040)];
    file.branches = branches.map(|(from, to)| (BASE + from, BASE + to)).into();
    file.map(BASE, 0x2000, "/on/phone/app").sample(1, &[BASE + 0x1054]).sample(1, &[BASE + 0x1054]);
    file.thread(20, 20, "simpleperf")
        .map(BASE, 0x2000, "/on/phone/app")
        .sample(1, &[BASE + 0x1058]);
    scratch.write("perf.data", file.bytes());
    scratch
}

fn autofdo(all: u64, recorder: u64, id: &str) -> String {
    let samples = match recorder {
        0 => format!("1\n1054:{all}"),
        _ => format!("2\n1054:{}\n1058:{recorder}", all - recorder),
    };
    format!(
        "2\n1040-1058:{all}\n1050-1060:{all}\n{samples}\n2\n1010->1040:{all}\n1058->1050:{all}\n\
         // build_id: 0x{id:0<40}\n// /on/phone/app\n\n"
    )
}

#[track_caller]
fn inject(scratch: &Scratch, flags: &str) -> String {
    scratch.ok(&format!("inject --symdir symbols {flags}"));
    String::from_utf8(scratch.read("perf_inject.data")).unwrap()
}

#[test]
fn a_range_leads_from_one_branchs_target_to_the_next_branch() {
    let scratch = sampled();
    assert_eq!(inject(&scratch, ""), autofdo(3, 1, "1234"));
    let bolt =
        "F 11040 11058 3\nF 11050 11060 3\nB 11010 11040 3 0\nB 11058 11050 3 0\n// build_id";
    assert!(inject(&scratch, "--output bolt").starts_with(bolt));
}

#[test]
fn filters_leave_out_processes_and_binaries() {
    let scratch = sampled();
    for flags in ["--exclude-perf", "--exclude-process-name nobody --exclude-process-name ^simple"]
    {
        assert_eq!(inject(&scratch, flags), autofdo(2, 0, "1234"));
    }
    assert_eq!(inject(&scratch, "--binary e/app$"), autofdo(3, 1, "1234"));
    assert_eq!(inject(&scratch, "--binary libc"), "");
    scratch.ok("inject --binary libc --output branch-list");
    assert!(!scratch.path("perf_inject.data").exists());
}

#[test]
fn branch_lists_merge_with_each_other_and_with_recordings() {
    let scratch = sampled();
    scratch.ok("inject --symdir symbols --output branch-list -o plain");
    scratch.ok("inject -i plain,plain --output branch-list -z -o packed");
    scratch.write("cut", &scratch.read("plain")[..40]);
    scratch.write("list", "plain\r\ncut packed\n");
    assert_eq!(inject(&scratch, "-i @list -i perf.data -j 2"), autofdo(12, 4, "1234"));
    assert_has!(scratch.run("inject -i @list --symdir symbols").stderr, "cannot read cut");
    assert_has!(scratch.fails("inject -i cut"), "damaged branch list");
    assert_has!(scratch.ok("inject --dump packed"), "  sample[2].vaddr_in_file: 0x11058\n");
    assert!(scratch.read("plain").starts_with(b"AndroidNativeBranchProfile\0\0\x01\0\0\0\0"));
}

#[test]
fn the_references_branch_list_gives_the_same_profile() {
    let (reference, scratch) = (require!(reference()), sampled());
    let mut file = MadeUp::new("app");
    file.branches = vec![(BASE + 0x1058, BASE + 0x1050)];
    file.build_id("/on/phone/app", &[0x12, 0x34]).map(BASE, 0x2000, "/on/phone/app");
    scratch.write("perf.data", file.sample(1, &[BASE + 0x1054]).bytes());
    scratch.exec(reference, "inject --symdir symbols --output branch-list -o theirs").ok();
    assert_eq!(inject(&scratch, "-i theirs"), inject(&scratch, ""));
}

#[test]
fn another_build_is_used_only_on_request() {
    let scratch = sampled();
    scratch.ok("inject --symdir symbols --output branch-list -o list");
    let mut program = scratch.read("symbols/app");
    let id = program.windows(6).position(|it| it == b"GNU\0\x12\x34").unwrap() + 4;
    program[id] = 0x56;
    scratch.write("symbols/app", std::fs::read("/bin/sh").unwrap());
    scratch.write("symbols/phone/app", program);
    assert_has!(scratch.fails("inject --symdir symbols"), "cannot find /on/phone/app;");
    assert_eq!(inject(&scratch, "--allow-mismatched-build-id"), autofdo(3, 1, "1234"));
    assert_eq!(inject(&scratch, "--allow-mismatched-build-id -i list"), autofdo(3, 1, ""));
}

#[test]
fn a_failure_leaves_input_and_output_as_they_were() {
    let scratch = sampled();
    let mut plain = MadeUp::new("app").sample(1, &[BASE]).bytes();
    // Takes branch stacks out of the attribute's sample type.
    plain[104 + 25] &= !8;
    scratch.write("plain.data", plain);
    scratch.write("junk", "no branches");
    scratch.write("list", "perf.data");
    let (earlier, input) = (inject(&scratch, ""), scratch.read("perf.data"));
    for (flags, complaint) in [
        ("-i perf.data,plain.data", "no branch data; record with `-e cs-etm`"),
        ("-i junk", "neither a recording nor"),
        ("-i absent", "cannot read absent"),
        ("", "--symdir"),
        ("-o ./perf.data", "would replace the input"),
        ("-i @list -o perf.data", "would replace the input"),
        ("-i @list -o list", "would replace the input"),
    ] {
        assert_has!(scratch.fails(&format!("inject {flags}")), complaint);
    }
    assert_eq!(scratch.read("perf_inject.data"), earlier.as_bytes());
    assert_eq!(scratch.read("perf.data"), input);
}

#[test]
#[cfg(not(opencsd))]
fn without_the_decoder_the_error_says_how_to_get_it() {
    let scratch = Scratch::new();
    scratch.write("perf.data", MadeUp::new("app").trace_units().bytes());
    for line in ["inject", "dump --dump-etm packet"] {
        assert_has!(scratch.fails(line), "no ETM decoder");
    }
}

#[cfg(opencsd)]
mod traces {
    use super::*;
    use crate::harness::emulated::{Emulated, bolt, framed};

    fn recording(run: &Emulated) -> MadeUp {
        let mut file = MadeUp::new("app");
        file.trace_units().map(run.base, 1 << 20, &run.path);
        file
    }

    /// The same profile comes from OpenCSD's elements, and from following a branch list.
    #[track_caller]
    fn assert_profile(scratch: &Scratch, flags: &str, expected: &str) {
        assert!(bolt(scratch, flags) == expected, "from elements, with `{flags}`");
        scratch.ok(&format!("inject {flags} --output branch-list -o list"));
        assert!(bolt(scratch, "-i list") == expected, "from a branch list, with `{flags}`");
    }

    #[test]
    fn every_count_is_what_the_emulator_ran() {
        let scratch = Scratch::new();
        for run in [
            require!(Emulated::arm64(&scratch, "a64", "-O2")),
            require!(Emulated::arm(&scratch, "a32", "-O2 -marm")),
            require!(Emulated::arm(&scratch, "t32", "-O2 -mthumb")),
        ] {
            assert!(run.ranges().count() > 1000);
            let (trace, mut file) = (run.trace(10), recording(&run));
            file.trace(0, &trace, false).trace(1 << 20, &framed(&[trace]), true);
            scratch.write("perf.data", file.bytes());
            assert_profile(&scratch, "", &run.bolt(2));
        }
    }

    #[test]
    fn programs_at_one_address_are_told_apart_on_two_cpus_and_on_one() {
        let scratch = Scratch::new();
        let first = require!(Emulated::arm64(&scratch, "first", "-O2"));
        let second = require!(Emulated::arm64(&scratch, "second", "-O0"));
        let mut file = recording(&first);
        file.thread(20, 20, "other").map(second.base, 1 << 20, &second.path);
        let traces = [first.trace(10), second.trace(20)];
        file.trace(0, &framed(&traces), true).trace(1 << 20, &traces.concat(), false);
        scratch.write("perf.data", file.meta("recording_process", "10").bytes());
        assert_profile(&scratch, "", &(first.bolt(2) + &second.bolt(2)));
        assert_profile(&scratch, "--exclude-process-name other", &first.bolt(2));
        assert_profile(&scratch, "--exclude-perf", &second.bolt(2));
        assert_profile(&scratch, "--binary second", &second.bolt(2));
    }

    #[test]
    fn a_kernel_is_followed_wherever_it_was_loaded() {
        let scratch = Scratch::new();
        let mut run =
            require!(Emulated::arm64(&scratch, "vmlinux", "-O2 -Wl,--build-id=0x77000000"));
        let headers = scratch.exec("readelf", "-SW vmlinux").ok();
        let text = headers.split(" .text ").nth(1).unwrap().split_whitespace().nth(1).unwrap();
        let text = u64::from_str_radix(text, 16).unwrap();
        // Stay within `.text`, where a kernel's mapping begins.
        run.truncate(run.steps.iter().position(|step| step.address < text).unwrap());
        let (expected, slide) = (run.bolt(1), 0xffff_ffc0_1230_0000);
        run.steps.iter_mut().for_each(|step| step.address += slide);
        let mut file = MadeUp::new("app");
        file.trace_units().build_id("[kernel.kallsyms]", &[0x77]);
        file.map(text + slide, 1 << 20, "[kernel.kallsyms]_stext").trace(0, &run.trace(10), false);
        scratch.write("perf.data", file.bytes());
        scratch.ok("inject --output branch-list -o list");
        assert_has!(scratch.ok("inject --dump list"), format!("start_addr: {:#x}", text + slide));
        for input in ["perf.data", "list"] {
            assert_eq!(bolt(&scratch, &format!("-i {input} --symdir .")), expected);
        }
    }

    #[test]
    fn a_module_is_followed_from_a_branch_list_but_not_into_unresolved_calls() {
        let scratch = Scratch::new();
        scratch.write("module.s", "1: nop; cbnz x0, 1b; bl elsewhere; ret\n");
        let assembler = require!(crate::harness::tool("aarch64-linux-gnu-as"));
        scratch.exec(assembler, "module.s -o module.ko").ok();
        let (start, mut file) = (0xffff_ffc0_0000_0000_u64, MadeUp::new("app"));
        // From `start` in thread 10: taken, not taken, and twice taken.
        let trace = [
            &b"\0\0\0\0\0\0\0\0\0\0\0\x80\x01\0\x04\x85"[..],
            &start.to_le_bytes(),
            b"\xb1\x0a\0\0\0\xf7\xf6\xf7\xf7",
        ];
        file.trace_units().map(start, 0x1000, "module.ko").trace(0, &trace.concat(), false);
        scratch.write("perf.data", file.bytes());
        assert_has!(scratch.run("inject").stderr, "convert to a branch list first");
        scratch.ok("inject --output branch-list -o list");
        // `.text` is at offset 0x40.
        let profile = scratch.ok("inject -i list -o /dev/stdout");
        assert_has!(profile, "2\n40-44:2\n48-48:1\n0\n2\n44->40:1\n48->0:1\n");
    }

    #[test]
    fn damage_and_losses_are_reported_and_cost_only_their_part() {
        const RESERVED_HEADER: u8 = 0x08;
        let scratch = Scratch::new();
        let run = require!(Emulated::arm64(&scratch, "app", "-O2"));
        let (trace, mut file) = (run.trace(10), recording(&run));
        file.trace(8, &[&trace[..], &[RESERVED_HEADER, 0xf7, 0xf7], &trace].concat(), false);
        file.record(11, 0, &crate::harness::made_up::words(&[0, 8, 0, 0, 0, 0]));
        scratch.write("perf.data", file.bytes());
        assert_profile(&scratch, "", &run.bolt(2));
        let warnings = scratch.run("inject").stderr;
        assert_has!(warnings, "could not be decoded in 1 places");
        assert_has!(warnings, "8 bytes of the trace are not in the file");
    }

    #[test]
    fn dump_prints_the_stages_that_are_asked_for() {
        let scratch = Scratch::new();
        let run = require!(Emulated::arm64(&scratch, "app", "-O2"));
        scratch
            .write("perf.data", recording(&run).trace(0, &framed(&[run.trace(10)]), true).bytes());
        let (frames, ranges) = (run.trace(10).len().div_ceil(14), run.ranges().count());
        for (line, expected) in [
            ("dump --dump-etm raw", [frames, 0, 0]),
            ("dump --dump-etm packet,element", [0, ranges, ranges]),
            ("inject --dump-etm element --output branch-list", [0, 0, ranges]),
        ] {
            let text = scratch.ok(line);
            let marks = ["RAW_PACKED", "I_ATOM_F1", "INSTR_RANGE"];
            assert_eq!(marks.map(|mark| text.matches(mark).count()), expected, "{line}");
        }
    }
}
