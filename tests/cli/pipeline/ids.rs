//! Threads and processes that had one id stay apart.

use super::{items, json, with};
use crate::harness::by_name::ByName;
use crate::harness::made_up::ELF;

/// Tid 101 and pid 200 each have two owners of one name.
fn reused() -> ByName {
    let mut file = ByName::new(&["cpu-clock"], "/app/libapp.so");
    for (pid, tid, weights) in [(100, 101, [1, 2]), (200, 200, [10, 20])] {
        for weight in weights {
            (file.pid, file.tid) = (pid, tid);
            file.fork(100, 100);
            file.samples(1, weight, &["work"]).exit();
        }
    }
    file
}

#[test]
fn the_second_owner_of_an_id_is_numbered_in_every_view() {
    let dir = with(&reused());
    let table = dir.ok("report --sort pid,tid --raw-period --csv");
    let rows =
        Vec::from_iter(table.lines().rev().take(4).map(|it| it.rsplitn(3, ',').last().unwrap()));
    assert_eq!(rows, ["1,100,101", "2,100,101#2", "10,200,200", "20,200#2,200#2"]);
    assert_eq!(
        dir.ok("export --format folded --show-tid"),
        "app-100/101#2;work 2\napp-100/101;work 1\napp-200#2/200#2;work 20\napp-200/200;work 10\n"
    );
    let lines = Vec::from_iter(dir.ok("export --format jsonl").lines().map(json));
    let reuses = lines.iter().map(|it| format!("{}/{}", it["pid_reuses"], it["tid_reuses"]));
    assert_eq!(Vec::from_iter(reuses), ["0/0", "0/1", "0/0", "1/1"]);
    assert_eq!(items(&json(&dir.ok("export --format gecko"))["threads"]).count(), 4);
    assert_eq!(items(&json(&dir.ok("export --format speedscope"))["profiles"]).count(), 4);
}

#[test]
fn a_thread_keeps_its_name_while_it_exits() {
    let mut file = ByName::new(&["cpu-clock"], "/app/libapp.so");
    (file.pid, file.tid) = (200, 200);
    file.fork(100, 100).name("compiler").exit();
    let dir = with(file.samples(1, 1, &["work"]));
    assert_eq!(dir.report("--sort comm,pid").column("comm"), ["compiler"]);
    assert_eq!(dir.report("--include-process-name compiler").samples(), 1);
}

#[test]
fn a_new_process_has_none_of_the_mappings_of_its_ids_last_owner() {
    let mut file = ByName::new(&["cpu-clock"], "/app/libapp.so");
    (file.pid, file.tid) = (200, 200);
    // The exit record is lost.
    file.fork(100, 100).library(0x1000, "/old", ELF, &["old"]).sample(1, &[0x1010]);
    file.fork(100, 100).sample(2, &[0x1010]);
    assert_eq!(with(&file).report("--sort dso").column("dso"), ["unknown", "/old"]);
}

#[test]
fn a_process_stays_itself_when_another_thread_calls_exec() {
    let mut file = ByName::new(&["cpu-clock"], "/app/libapp.so");
    file.samples(1, 1, &["work"]).thread(101, "runner").tid = 100;
    file.exit();
    let dir = with(file.thread(100, "next").samples(1, 1, &["work"]));
    assert_eq!(dir.report("--sort pid").column("pid"), ["100"]);
}
