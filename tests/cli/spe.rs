//! Arm SPE, on made-up records that Linux perf also decodes.

use crate::harness::made_up::{MadeUp, words};
use crate::harness::{Scratch, tool};
use crate::{assert_has, require};

const BASE: u64 = 0x7000_0000;
const PERIOD: u64 = 1024;

/// The payloads of an operation's type packet, with its class.
const LOAD: [u8; 2] = [0x49, 0];
const CONDITIONAL_BRANCH: [u8; 2] = [0x4a, 1];

const RETIRED: u16 = 1 << 1;
const L1D_MISS: u16 = 1 << 2 | 1 << 3;
const NOT_TAKEN: u16 = 1 << 6;
const MISPREDICTED: u16 = 1 << 7;

/// `other` is a branch's target, or a load's address.
fn operation(pc: u64, kind: [u8; 2], events: u16, latency: u16, other: u64, tid: u32) -> Vec<u8> {
    const NON_SECURE: u64 = 1 << 63;
    let (header, other) = if kind == LOAD { (0xb2, other) } else { (0xb1, other | NON_SECURE) };
    let packets: [(&[u8], &[u8]); 8] = [
        (&[0xb0], &(pc | NON_SECURE).to_le_bytes()),
        (&[0x64], &tid.to_le_bytes()),
        (&kind, &[]),
        (&[0x52], &events.to_le_bytes()),
        // The latency of its issue, and then the total, under an extended header.
        (&[0x99], &[1, 0]),
        (&[0x20, 0x98], &latency.to_le_bytes()),
        (&[header], &other.to_le_bytes()),
        (&[0, 0, 0x71], &(pc + 1).to_le_bytes()),
    ];
    packets.map(|(header, payload)| [header, payload].concat()).concat()
}

/// Writes `perf.data`, in which the records of `file` come before those `operations`.
fn write(scratch: &Scratch, file: &mut MadeUp, operations: &[Vec<u8>]) {
    const PMU_TYPE: u8 = 8;
    let mut bytes = operations.concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    file.record(70, 0, &words(&[4, PMU_TYPE.into(), 1])).trace(0, &bytes, true);
    let mut bytes = file.bytes();
    let attr = bytes.windows(80).position(|it| it == MadeUp::attr()).unwrap();
    bytes[attr] = PMU_TYPE;
    bytes[attr + 16..][..8].copy_from_slice(&PERIOD.to_le_bytes());
    scratch.write("perf.data", bytes);
}

fn loads_and_branches() -> Scratch {
    let (scratch, mut file) = (Scratch::new(), MadeUp::new("app"));
    file.library(BASE, "/app/libapp.so", 2, &["scan", "decide"]);
    file.thread(10, 11, "worker").thread(10, 10, "app");
    let operations = [
        operation(BASE + 4, LOAD, RETIRED | L1D_MISS, 90, 0x7fff_1000, 10),
        operation(BASE + 8, LOAD, RETIRED, 4, 0x7fff_1008, 11),
        operation(BASE + 0x104, CONDITIONAL_BRANCH, RETIRED | MISPREDICTED, 5, BASE, 10),
        operation(BASE + 0x108, CONDITIONAL_BRANCH, RETIRED | NOT_TAKEN, 1, BASE + 0x10c, 10),
    ];
    write(&scratch, &mut file, &operations);
    scratch
}

#[test]
fn operations_are_samples_of_what_happened_to_them() {
    let scratch = loads_and_branches();
    let rows = |flags: &str| {
        let report: serde_json::Value =
            serde_json::from_str(&scratch.ok(&format!("report --json {flags}"))).unwrap();
        let row = |it: &serde_json::Value| {
            let name = it["symbol"].as_str().or(it["comm"].as_str()).unwrap();
            format!("{name} {}", it["self"]["period"].as_u64().unwrap() / PERIOD)
        };
        Vec::from_iter(report["events"][0]["rows"].as_array().unwrap().iter().map(row))
    };
    assert_eq!(rows("--sort comm"), ["app 3", "worker 1"]);
    assert_eq!(rows("--sort symbol --event-filter latency"), ["scan 94", "decide 6"]);
    assert_eq!(rows("--sort symbol --event-filter l1d-miss"), ["scan 1"]);
    assert_eq!(rows("--sort symbol --event-filter branch-miss"), ["decide 1"]);
}

#[test]
fn linux_perf_decodes_the_same() {
    let (scratch, perf) = (loads_and_branches(), require!(tool("perf")));
    let theirs = scratch.exec(perf, "report -D").stdout;
    // Each line has an offset and the bytes, and then describes one packet.
    let described = |start: &str| {
        let found = theirs.lines().filter_map(|line| line.split_once(&format!("  {start} ")));
        Vec::from_iter(found.map(|it| it.1.trim().to_owned()))
    };
    let ours = scratch.ok("dump --dump-spe");
    let ours = Vec::from_iter(ours.lines().filter(|line| line.starts_with("  spe: ")));
    assert_eq!([ours.len(), described("PC").len()], [4, 4], "{theirs}");
    let first_word = |text: &str| text.split(' ').next().unwrap().to_owned();
    let totals = Vec::from_iter(described("LAT").into_iter().filter(|it| it.ends_with("TOT")));
    let others = [described("VA"), described("TGT")].concat();
    for (index, line) in ours.into_iter().enumerate() {
        assert_has!(line, format!("pc {},", first_word(&described("PC")[index])));
        assert_has!(
            line,
            format!(" {}, latency {},", first_word(&others[index]), first_word(&totals[index]))
        );
        assert_has!(
            line,
            format!("timestamp {}, events {}", described("TS")[index], described("EV")[index])
        );
    }
}

#[test]
fn a_branch_begins_a_range_that_ends_at_the_next() {
    let scratch = Scratch::new();
    scratch.write("loop.s", ".globl _start\n_start: nop; nop; isb; cbnz x0, _start; nop; ret\n");
    let link = "-nostdlib -static -Wl,-Ttext=0x11000,-zmax-page-size=4096 loop.s -o app";
    scratch.exec(require!(tool("aarch64-linux-gnu-gcc")), link).ok();
    let mut file = MadeUp::new("app");
    file.map(BASE, 0x2000, scratch.path("app").to_str().unwrap());
    let branch =
        |events| operation(BASE + 0x100c, CONDITIONAL_BRANCH, events, 1, BASE + 0x1000, 10);
    // One was only speculated.
    let mut operations = [RETIRED, RETIRED, RETIRED | NOT_TAKEN, 0].map(branch).to_vec();
    operations.push(operation(BASE + 0x1000, LOAD, RETIRED, 1, 0, 10));
    write(&scratch, &mut file, &operations);
    scratch.ok("inject --output branch-list -z -o list");
    for input in ["perf.data", "list"] {
        let profile =
            |format| scratch.ok(&format!("inject -i {input} --output {format} -o /dev/stdout"));
        assert_has!(
            profile("autofdo"),
            "2\n1000-100c:2\n1010-1014:1\n0\n1\n100c->1000:2\n// build_id"
        );
        assert_eq!(profile("profgen"), "2\n1000-100c:2\n1010-1014:1\n1\n100c->1000:2\n");
        assert_has!(profile("bolt"), "F 11000 1100c 2\nF 11010 11014 1\nB 1100c 11000 2 0\n");
    }
    assert_has!(scratch.ok("dump list"), "count: 1, not taken\n");
    scratch.write("lbr.data", MadeUp::new("app").sample(1, &[BASE]).bytes());
    assert_has!(scratch.fails("inject -i list,lbr.data"), "mix SPE samples with BRBE samples");
}
