//! `record -e cs-etm`, against a made-up driver with a made-up sysfs.

use crate::harness::emulated::{Emulated, framed};
use crate::harness::{Run, SIMPLEPERF, Scratch, Skip, perf_events, reference};
use crate::{assert_has, require};

struct Board {
    scratch: Scratch,
    run: Emulated,
    trace: Vec<u8>,
}

impl Board {
    fn new() -> Result<Board, Skip> {
        Board::running("-O2 -Wl,--build-id=0xabcd0000")
    }

    /// One whose program is built with `flags`.
    fn running(flags: &str) -> Result<Board, Skip> {
        perf_events()?;
        let scratch = Scratch::new();
        scratch.compile("coresight.c", "-shared -fPIC -ldl");
        let mut run = Emulated::arm64(&scratch, "app", flags)?;
        run.truncate(4000);
        let trace = framed(&[run.trace(0x700_0000)]);
        // Five of them wrap around a buffer of one page.
        assert!((820..4096).contains(&trace.len()) && 4096 % trace.len() != 0);
        scratch.write("trace", &trace);
        scratch.write("cs_etm/type", "77\n");
        scratch.write("cs_etm/sinks/tmc_etf0", "0x11\n");
        scratch.write("cs_etm/sinks/tmc_etr0", "0xa61eb707\n");
        let board = Board { scratch, run, trace };
        for (number, value) in [(0, 0x2800_0ea1), (1, 0x4100_f424), (2, 0x488), (4, 4), (8, 0)] {
            board.set(&format!("trcidr/trcidr{number}"), value);
        }
        board.set("mgmt/trcauthstatus", 0xcc);
        Ok(board)
    }

    /// Sets a register on every CPU.
    fn set(&self, register: &str, value: u32) {
        for entry in std::fs::read_dir("/sys/devices/system/cpu").unwrap() {
            let cpu = entry.unwrap().file_name().into_string().unwrap();
            self.scratch.write(&format!("cs_etm/{cpu}/{register}"), format!("{value:#x}\n"));
        }
    }

    fn simpleperf(&self, line: &str) -> Run {
        let _ = ["done", "driver.log"].map(|name| std::fs::remove_file(self.scratch.path(name)));
        let mut command = self.scratch.command(SIMPLEPERF, line);
        command.env("LD_PRELOAD", self.scratch.path("coresight")).env("TRACED", &self.run.path);
        command.output().unwrap().into()
    }

    /// Records all five blocks, and returns the messages.
    #[track_caller]
    fn record(&self, flags: &str) -> String {
        let run = self.simpleperf(&format!(
            "record -e cs-etm:u --aux-buffer-size 4k --etm-flush-interval 20 --duration 60 {flags} \
             sh -c 'until test -e done; do sleep 0.02; done'"
        ));
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        run.stderr
    }

    fn driver_log(&self) -> String {
        String::from_utf8(self.scratch.read("driver.log")).unwrap()
    }
}

#[test]
fn blocks_reach_the_file_whole_though_the_buffer_wraps() {
    let board = require!(Board::new());
    let total = 5 * board.trace.len();
    assert_has!(board.record(""), format!("Aux data traced: {},{:03}", total / 1000, total % 1000));
    assert_has!(board.driver_log(), "open config 4000 sink a61eb707 threshold 0\n");
    let file = board.scratch.read("perf.data");
    assert_eq!(file.windows(board.trace.len()).filter(|it| *it == board.trace).count(), 5);
    let dump = board.scratch.ok("dump");
    for part in ["type cs-etm", "trcconfigr 0x40\n", "recording_process = ", "build_id 0xabcd00"] {
        assert_has!(dump, part);
    }
}

#[test]
fn the_reference_decodes_our_recording() {
    let (reference, board) = (require!(reference()), require!(Board::new()));
    board.record("");
    let dump = board.scratch.exec(reference, "dump --dump-etm element").ok();
    assert_eq!(dump.matches("INSTR_RANGE").count(), 5 * board.run.ranges().count());
}

#[test]
#[cfg(opencsd)]
fn the_profile_is_the_same_however_the_trace_is_stored() {
    use crate::harness::emulated::bolt;
    let board = require!(Board::new());
    for flags in ["", "-z", "--decode-etm --binary app$"] {
        board.record(flags);
        assert_eq!(bolt(&board.scratch, ""), board.run.bolt(5), "with `{flags}`");
    }
    assert_has!(
        board.scratch.ok("dump"),
        format!("etm_branch_list:\n    path: {}", board.run.path)
    );
    for flags in ["--binary libc", "--exclude-pid 117440512"] {
        board.record(&format!("--decode-etm {flags}"));
        assert_eq!(bolt(&board.scratch, ""), "");
    }
}

#[test]
#[cfg(opencsd)]
fn a_binary_that_was_rebuilt_without_a_build_id_is_not_followed() {
    use crate::harness::emulated::bolt;
    for flags in ["", "--decode-etm --binary app$"] {
        let board = require!(Board::running("-O2 -Wl,--build-id=none"));
        board.record(flags);
        assert_eq!(bolt(&board.scratch, ""), board.run.bolt(5), "with `{flags}`");
        require!(Emulated::arm64(&board.scratch, "app", "-O1 -Wl,--build-id=none"));
        assert_has!(board.scratch.fails("inject --binary app$"), "cannot find");
    }
}

#[test]
fn a_full_queue_loses_trace_and_says_so() {
    let messages = require!(Board::new()).record("--user-buffer-size 512");
    assert_has!(messages, "Aux data traced: 0\n");
    assert_has!(messages, "Aux data lost in user space");
}

#[test]
fn flags_and_hardware_decide_what_the_driver_is_asked() {
    let board = require!(Board::new());
    board.scratch.write("cs_etm/sinks/trbe0", "0x22\n");
    board.scratch.write("cs_etm/format/contextid", "config:15\n");
    board.set("mgmt/trcdevarch", 0x4770_5a13);
    board.record(
        "--record-timestamp --record-cycles --cycle-threshold 8 --addr-filter \
         'filter 0x400500-0x400580@app,start 0x400600@./app,stop 0xffffffc000001000,filter app'",
    );
    let (log, app) = (board.driver_log(), &board.run.path);
    assert_has!(log, "open config 10009000 sink 0 threshold 8\n");
    assert_has!(
        log,
        format!("filter 0x500/0x80@{app},start 0x600@{app},stop 0xffffffc000001000,filter 0x0/0x")
    );
    let dump = board.scratch.ok("dump");
    assert_has!(dump, "trcconfigr 0x8890\n");
    assert_has!(dump, "trcdevarch 0x47705a13\n");
}

#[test]
fn what_cannot_work_is_refused_with_the_reason() {
    let board = require!(Board::new());
    let refuses = |flags: &str, reason: &str| {
        let run = board.simpleperf(&format!("{flags} true"));
        assert_eq!(run.code, Some(1), "{flags}");
        assert_has!(run.stderr, reason);
    };
    refuses("record -e cpu-clock --addr-filter 'filter app'", "needs -e cs-etm");
    refuses("stat -e cs-etm", "`record -e cs-etm`");
    for (flags, reason) in [
        ("-g", "no samples"),
        ("--aux-buffer-size 5000", "power of two"),
        ("--binary app", "--decode-etm"),
        ("--addr-filter 'filter 9-8'", "empty"),
        ("--addr-filter 'start 8@app'", "not in the file's code"),
        ("--addr-filter 'watch 8'", "expected `filter FILE`"),
        ("--addr-filter 'filter 1-2,filter 3-4,filter 5-6,stop 7'", "needs 7 address comparators"),
    ] {
        refuses(&format!("record -e cs-etm {flags}"), reason);
    }
    #[cfg(not(opencsd))]
    refuses("record -e cs-etm --decode-etm", "no ETM decoder");
    board.set("trcidr/trcidr0", 0);
    refuses("record -e cs-etm --record-timestamp", "no clock");
    refuses("record -e cs-etm --record-cycles", "cannot count cycles");
    std::fs::remove_file(board.scratch.path("cs_etm/sinks/tmc_etr0")).unwrap();
    refuses("record -e cs-etm", "no ETR or TRBE");
    board.set("mgmt/trcauthstatus", 0x88);
    refuses("record -e cs-etm", "bootloader");
    std::fs::remove_file(board.scratch.path("cs_etm/type")).unwrap();
    refuses("record -e cs-etm", "not supported on the device");
    assert!(!board.scratch.path("perf.data").exists());
}

#[test]
fn spe_is_recorded_in_the_same_way() {
    let board = require!(Board::new());
    for (file, text) in
        [("type", "77"), ("format/jitter", "config:16"), ("caps/min_interval", "1024")]
    {
        board.scratch.write(&format!("arm_spe_0/{file}"), text);
    }
    // A load in the program, by its thread; the driver fills five blocks with this.
    let pc = (board.run.base + 8).to_le_bytes();
    let load = [&[0xb0][..], &pc, &[0x64, 0, 0, 0, 7, 0x49, 0, 0x98, 9, 0, 0x01]].concat();
    board.scratch.write("trace", load.repeat(48));
    let record = "record -e arm_spe_0/jitter=1/:u --aux-buffer-size 4k --aux-flush-interval 20";
    let line = format!("{record} sh -c 'until test -e done; do sleep 0.02; done'");
    assert_has!(board.simpleperf(&line).stderr, "Aux data traced: 4,800");
    let report = board.scratch.ok("report --sort dso --event-filter latency");
    assert_has!(report, format!("Samples: 240\nEvent count: {}\n", 240 * 9 * 1024));
    assert_has!(report, format!("100.00%   {}", board.run.path));
    assert_has!(board.simpleperf(&format!("{record} -f 100 true")).stderr, "give -c and not -f");
}
