//! What a command must not destroy.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;

use super::{MAIN, VIEWS, program, refusal, with};
use crate::assert_has;
use crate::harness::{self, Run, SIMPLEPERF, Scratch};

fn with_damaged_copy() -> Scratch {
    let dir = with(program().sample(1, &[MAIN]));
    dir.write("damaged.data", program().sample(1, &[MAIN]).record(200, 0, &[]).bytes());
    dir
}

#[test]
fn a_failure_leaves_the_earlier_output_whole() {
    let dir = with_damaged_copy();
    // The second leaves no room for a temporary file's ending.
    for name in ["out.gz".to_owned(), "o".repeat(255)] {
        dir.write(&name, "earlier");
        for view in VIEWS {
            assert_has!(dir.fails(&format!("{view} -i damaged.data -o {name}")), "unknown type");
            assert_eq!(dir.read(&name), b"earlier", "{view}");
        }
        dir.fails(&format!("inject -i damaged.data -o {name}"));
        assert_eq!(dir.read(&name), b"earlier");
    }
    assert_eq!(dir.path("").read_dir().unwrap().count(), 4);
}

#[test]
fn so_does_a_disk_that_fills() {
    let dir = with(program().sample(1, &[MAIN]));
    dir.write("out", "earlier");
    for view in VIEWS.into_iter().filter(|&view| view != "annotate") {
        let script =
            format!("trap \"\" XFSZ; ulimit -f 0; {SIMPLEPERF} {view} -i perf.data -o out");
        let run = dir.exec("sh", &format!("-c '{script}'"));
        assert_has!(run.stderr, "cannot write out");
        assert_eq!((run.code, dir.read("out")), (Some(1), b"earlier".into()), "{view}");
    }
}

#[test]
fn so_does_a_failure_in_a_folder_that_we_may_not_write() {
    let dir = with_damaged_copy();
    let allow =
        |name, mode| std::fs::set_permissions(dir.path(name), PermissionsExt::from_mode(mode));
    dir.write("out", "earlier");
    dir.exec("cp", &format!("{SIMPLEPERF} simpleperf")).ok();
    allow("out", 0o666).and_then(|()| allow("", 0o555)).unwrap();
    let export = |input| {
        let line = format!("export --format folded -i {input} -o out");
        let mut command = dir.command(dir.path("simpleperf"), &line);
        if harness::root().is_ok() {
            command.uid(65534);
        }
        (Run::from(command.output().unwrap()).code, dir.read("out"))
    };
    let outcomes = ["damaged.data", "perf.data"].map(export);
    allow("", 0o755).unwrap();
    assert_eq!(outcomes, [(Some(1), b"earlier".into()), (Some(0), b"app;main 1\n".into())]);
}

#[test]
fn no_command_overwrites_its_input() {
    let dir = with(program().sample(1, &[MAIN]));
    let recording = dir.read("perf.data");
    symlink("perf.data", dir.path("soft")).unwrap();
    std::fs::hard_link(dir.path("perf.data"), dir.path("hard")).unwrap();
    dir.write("list", "");
    let views = VIEWS.map(|view| format!("{view} -i perf.data -o ./perf.data"));
    for line in views.iter().map(String::as_str).chain([
        "report -o soft",
        "report -o hard",
        "report -i - -o perf.data <perf.data",
        "report -o /dev/stdout >>perf.data",
        "kmem report -o perf.data",
        "inject -o perf.data",
        "inject -i @list -o list",
        "debug-unwind --unwind-sample -o perf.data",
        "diff list perf.data -o perf.data",
        "diff perf.data list --flamegraph perf.data",
        "report --kallsyms list -o list",
        "report-sample --proguard-mapping-file list -o list",
        "report-sample --dump-protobuf-report list -o list",
        "export --format folded --filter-file list -o list",
    ]) {
        assert_has!(refusal(&dir, line), "would replace the input");
    }
    assert_eq!((dir.read("perf.data"), dir.read("list")), (recording, Vec::new()));
}
