//! The layout of tables and graphs, which scripts parse.

use std::process::Stdio;

use super::{COPY, DRAW, MAIN, PARSE, small_program, table, with};
use crate::assert_has;
use crate::harness::SIMPLEPERF;
use crate::harness::made_up::{ELF, MadeUp};

#[test]
fn the_default_table() {
    let run = with(&small_program()).run("report");
    assert_eq!(run.stderr, "");
    assert_eq!(
        run.ok(),
        "\
Arch: arm64
Event: cpu-clock (type 1, config 0)
Samples: 5
Event count: 100

Overhead  Command  Pid  Tid  Shared Object  Symbol
40.00%    app      10   10   /lib/libc.so   memcpy
25.00%    render   10   11   /bin/app       draw
20.00%    app      10   10   /bin/app       parse(int, int)
10.00%    render   10   11   /lib/libc.so   memcpy
5.00%     app      10   10   /bin/app       main
"
    );
}

#[test]
fn columns_follow_the_flags() {
    let dir = with(&small_program());
    for (flags, expected) in [
        (
            "--sort dso -n",
            "Overhead  Sample  Shared Object\n50.00%    3       /bin/app\n50.00%    2       /lib/libc.so\n",
        ),
        (
            "--sort symbol --no-demangle --raw-period --percent-limit 20",
            "Overhead  Symbol\n50        memcpy\n25        draw\n20        _Z5parseii\n",
        ),
        ("--sort vaddr_in_file --symbols draw", "Overhead  VaddrInFile\n100.00%   0x210\n"),
        (
            "--sort pid,symbol --print-event-count --children --percent-limit 90",
            "Children  Self   AccEventCount  SelfEventCount  Pid  Symbol\n100.00%   5.00%  100            5               10   main\n",
        ),
        (
            "--sort symbol --csv --dsos /bin/app --tids 10",
            "Overhead,Symbol,EventCount,EventName\n80.00%,\"parse(int, int)\",20,cpu-clock\n20.00%,main,5,cpu-clock\n",
        ),
        (
            "--sort pid --csv --csv-separator ; --children",
            "Children;Self;Pid;AccEventCount;SelfEventCount;EventName\n100.00%;100.00%;10;100;100;cpu-clock\n",
        ),
    ] {
        assert_eq!(table(&dir, flags), expected, "{flags}");
    }
}

#[test]
fn graphs_of_callees_and_of_callers() {
    let dir = with(&small_program());
    assert_eq!(
        table(&dir, "-g --sort symbol"),
        "\
Children  Self    Symbol
100.00%   5.00%   main
       |
       -- main
          |
          |--60.00%-- parse(int, int)
          |    |--33.33%-- [hit in function]
          |    |
          |     --66.67%-- memcpy
          |
           --35.00%-- draw
               |--71.43%-- [hit in function]
               |
                --28.57%-- memcpy
60.00%    20.00%  parse(int, int)
       [skipped in brief callgraph mode]
50.00%    50.00%  memcpy
35.00%    25.00%  draw
       [skipped in brief callgraph mode]
"
    );
    assert_has!(
        table(&dir, "--call-graph callee --sort symbol"),
        "\
50.00%    50.00%  memcpy
       |
       -- memcpy
          |
          |--40.00%-- parse(int, int)
          |           main
"
    );
    assert!(!table(&dir, "-g --sort symbol --full-callgraph").contains("skipped"));
    assert!(!table(&dir, "-g --sort symbol --max-stack 1").contains("-- memcpy"));
    assert!(!table(&dir, "-g --sort symbol --percent-limit 30").contains("28.57%"));
}

#[test]
fn json_has_the_same_graph() {
    let report = with(&small_program()).report("-g");
    let nodes = report.rows()[0]["graph"].as_array().unwrap().iter();
    let nodes: Vec<_> = nodes
        .map(|it| {
            format!("{} {} {} {}", it["depth"], it["frames"][0], it["period"], it["self_period"])
        })
        .collect();
    assert_eq!(
        nodes,
        [
            r#"1 "parse(int, int)" 60 20"#,
            r#"2 "memcpy" 40 40"#,
            r#"1 "draw" 35 25"#,
            r#"2 "memcpy" 10 10"#
        ]
    );
}

#[test]
fn recursion_is_charged_once_and_a_stray_caller_ends_the_chain() {
    let mut file = small_program();
    file.sample(100, &[DRAW, PARSE, DRAW, PARSE, 0xdead_0000, MAIN]);
    let dir = with(&file);
    let report = dir.report("");
    assert_eq!((report.under("draw"), report.under("main")), (67.5, 50.0));
    assert_has!(dir.ok("report --children"), "Error Callchains: 1, 16.666667%\n");
}

#[test]
fn addresses_without_a_symbol_are_shown_or_pooled() {
    let mut file = small_program();
    let dir = with(file.sample(900, &[0x1f00]));
    assert_eq!(dir.report("").own("app[+f00]"), 90.0);
    assert_eq!(dir.report("--no-show-ip").own("unknown"), 90.0);
}

#[test]
fn branches_are_counted_by_both_ends() {
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/bin/app", ELF, &["main", "parse"]).library(
        0x5000,
        "/lib/libc.so",
        ELF,
        &["memcpy"],
    );
    file.branches = vec![(PARSE, COPY), (MAIN, PARSE), (PARSE, COPY), (0, 0)];
    let dir = with(file.sample(1, &[COPY]));
    assert_eq!(
        table(&dir, "-b --sort symbol_from,dso_to,symbol_to"),
        "\
Overhead  Source Symbol  Target Shared Object  Target Symbol
66.67%    parse          /lib/libc.so          memcpy
33.33%    main           /bin/app              parse
"
    );
    assert_has!(dir.ok("dump"), "main (/bin/app[+10]) -> parse (/bin/app[+110])");
    assert_has!(dir.fails("report --sort dso_from"), "needs -b");
}

#[test]
fn hostile_names_stay_text() {
    let mut file = MadeUp::new(b"=cmd|\"\xff");
    let dir = with(file.library(0x1000, "/bin/app", ELF, &["@plt"]).sample(1, &[MAIN]));
    dir.ok("report --csv --sort comm,symbol -o out.csv");
    assert!(dir.read("out.csv").ends_with(b"100.00%,\"'=cmd|\"\"\xff\",@plt,1,cpu-clock\n"));
    assert_eq!(dir.report("--sort comm").column("comm"), ["=cmd|\"\u{fffd}"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut file = small_program();
    (0..5000).for_each(|_| _ = file.sample(1, &[MAIN]));
    let dir = with(&file);
    let mut dump = dir
        .command(SIMPLEPERF, "dump")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(dump.stdout.take());
    let output = dump.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}
