//! Code and stacks in unusual places, and containers.

use super::{let_run, start, start_recording};
use crate::harness::reports::number_after;
use crate::harness::{self, Background, SIMPLEPERF, Scratch, Skip};
use crate::{assert_has, assert_within, require};

fn set_up() -> Result<Scratch, Skip> {
    harness::perf_events()?;
    let dir = Scratch::new();
    dir.compile("elsewhere.c", "-fomit-frame-pointer -ldl");
    Ok(dir)
}

#[test]
fn a_handler_on_its_own_stack_gets_its_callers_or_the_true_cause() {
    let dir = require!(set_up());
    let log = dir.record("-g -f 1000 -e cpu-clock:u ./elsewhere signal");
    assert_within!(dir.report("--symbols spin").samples(), 100..);
    assert_within!(dir.report("").under("main"), 50.0..=100.0, log);
    assert!(!log.contains("deeper than"), "{log}");

    let log = dir.record("-g -f 1000 -e cpu-clock:u --no-callchain-joiner ./elsewhere signal");
    assert_within!(number_after(&log, "callers on another stack: "), 100..);
    assert_within!(dir.report("").under("main"), 0.0..5.0);
}

#[test]
fn a_coroutines_stack_is_whole_at_its_root() {
    let dir = require!(set_up());
    let log = dir.record("-g -e cpu-clock:u ./elsewhere coroutine");
    assert_within!(super::whole_stacks(&log), 98.0..=100.0, log);
    let stacks = dir.ok("export --format folded");
    let hot = Vec::from_iter(stacks.lines().filter(|line| line.contains(";coroutine;")));
    // The thread's name, the root, and the coroutine.
    assert!(hot.iter().all(|line| line.split(';').nth(2) == Some("coroutine")), "{stacks}");
    assert_within!(dir.report("").under("coroutine"), 95.0..=100.0);
}

#[test]
fn text_on_anonymous_pages_keeps_its_names() {
    let dir = require!(set_up());
    let check = || {
        let report = dir.report("");
        assert_within!(report.own("spin").min(report.under("main")), 90.0..=100.0, report);
    };
    dir.record("-g -e cpu-clock:u ./elsewhere moved");
    check();
    let program = start(&dir, "elsewhere", "moved for-ever");
    let recorder = start_recording(&dir, &format!("-g -e cpu-clock:u -p {}", program.pid()));
    let_run(&program, 200);
    recorder.finish();
    check();
}

#[test]
fn libraries_without_a_path_are_read_without_root() {
    let (dir, setpriv) = (require!(set_up()), require!(harness::tool("setpriv")));
    require!(harness::root());
    dir.write("spin.c", "void spin(void) { for (volatile int i = 0; i < 1000000; i++); }");
    dir.exec("cc", "-shared -fPIC -O1 spin.c -o spin.so").ok();
    std::fs::copy(SIMPLEPERF, dir.path("simpleperf")).unwrap();
    dir.exec("chown", "-R 65534 .").ok();
    for how in ["unlinked open", "unlinked closed", "memfd open", "memfd closed"] {
        let record = format!("./simpleperf record -g -e cpu-clock:u ./elsewhere {how} spin.so");
        dir.exec(&setpriv, &format!("--reuid 65534 --regid 65534 --clear-groups {record}")).ok();
        let report = dir.report("");
        assert_within!(report.own("spin").min(report.under("main")), 90.0..=100.0, how);
    }
}

#[test]
fn a_program_in_another_mount_namespace_has_its_lines() {
    require!(harness::root());
    let dir = require!(set_up());
    dir.compile("split.c", "-g");
    dir.write("inner/app", dir.read("elsewhere"));
    dir.write("run.sh", "mount -t tmpfs none inner && mv split inner/app && exec inner/app 60");
    dir.record("unshare -m sh run.sh");
    assert_has!(dir.report("--symbols heavy --sort srcline").column("srcline")[0], "split.c:");
    assert_has!(dir.ok("annotate --top 1"), "SPIN(heavy)");
}

#[test]
fn a_cgroup_is_measured_with_all_that_is_below_it_and_nothing_else() {
    require!(harness::root());
    let dir = require!(super::set_up());
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap();
    let root =
        mounts.lines().find(|it| it.contains(" cgroup2 ")).and_then(|it| it.split(' ').nth(1));
    let group = root.and_then(|root| tempfile::tempdir_in(root).ok());
    let group = require!(group.ok_or(Skip::Optional("no cgroup can be made".into())));
    let below = tempfile::tempdir_in(group.path()).unwrap();
    let (inside, outside): (Background, _) = (start(&dir, "split", "0"), start(&dir, "split", "0"));
    std::fs::write(below.path().join("cgroup.procs"), inside.pid().to_string()).unwrap();

    let name = group.path().file_name().unwrap().to_str().unwrap();
    let recorder = start_recording(&dir, &format!("-g -e cpu-clock --cgroup /{name}"));
    let_run(&inside, 300);
    recorder.finish();
    let counts =
        dir.ok(&format!("stat -e task-clock --cgroup {} sleep 0.2", group.path().display()));
    let pid = inside.pid();
    drop((inside, outside));
    [below, group].into_iter().for_each(|it| std::fs::remove_dir(it.keep()).unwrap());

    assert_eq!(dir.report("--sort pid").column("pid"), [pid.to_string()]);
    assert_within!(dir.report("").own("heavy"), 60.0..90.0);
    assert_has!(counts, "task-clock");
    assert_has!(dir.fails("record --cgroup no/such true"), "there is no cgroup no/such in /");
}
