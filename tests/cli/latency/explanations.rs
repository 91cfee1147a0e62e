//! What `latency` finds.

use serde_json::{Value, json};

use super::{MS, latency, list, number, recorded, samples, set_up};
use crate::harness::Scratch;
use crate::{assert_has, assert_within, require};

/// The request that has `function` in a stack. On a busy machine, another may be slower by chance.
fn request_in(dir: &Scratch, function: &str) -> Value {
    latency(dir, &format!("--slowest 1 --symbols {function}"))["slowest"][0].take()
}

fn part_in<'a>(parts: &'a Value, state: &str) -> &'a Value {
    list(parts).iter().find(|it| it["state"] == state).unwrap_or_else(|| panic!("{parts}"))
}

#[test(alone)]
fn the_request_that_waits_for_a_mutex_leads_to_its_holder() {
    let dir = require!(recorded("lock"));
    let found = latency(&dir, "");
    let (row, slowest) = (&found["sections"][0], &found["slowest"][0]);
    assert_eq!((&row["name"], &row["count"]), (&json!("handle_request"), &json!(200)));
    assert!(MS <= number(&row["median"]) && number(&row["median"]) <= number(&row["p99"]));
    assert_eq!(slowest["duration"], row["max"]);
    assert_eq!(slowest["cause"], "sleeping");
    let states = slowest["states"].as_object().unwrap();
    assert_eq!(states.values().map(number).sum::<u64>(), number(&slowest["duration"]));
    assert_eq!(slowest["typical"]["states"]["sleeping"], 0);

    let wait = &slowest["parts"][0];
    assert_has!(wait["site"]["call"].as_str().unwrap(), "pthread_mutex_lock");
    assert_eq!(wait["site"]["stack"], json!(["look_up", "handle_request", "main"]));
    assert_eq!(wait["woken_by"]["thread"]["name"], "janitor");
    assert_eq!(wait["woken_by"]["site"]["stack"][0], "compact_cache");
    let work = part_in(&wait["woken_by"]["meanwhile"], "running");
    assert_eq!(work["site"]["stack"], json!(["compact_cache", "janitor"]));
    assert!(number(&work["duration"]) > 40 * MS, "{work}");

    let text = dir.ok("latency --slowest 1");
    for words in ["It is slow from being blocked", "woken by janitor", "running in compact_cache"] {
        assert_has!(text, words);
    }
    assert!(!text.contains("schedule") && !text.contains("\n2. "), "{text}");
}

#[test(alone)]
fn a_chain_of_wakers_is_followed_to_the_one_that_worked() {
    let dir = require!(recorded("chain"));
    let holder = &latency(&dir, "")["slowest"][0]["parts"][0]["woken_by"];
    let wait = part_in(&holder["meanwhile"], "sleeping");
    assert_eq!(wait["site"]["stack"][0], "compact_cache");
    assert_eq!(wait["woken_by"]["thread"]["name"], "loader");
    assert_eq!(
        part_in(&wait["woken_by"]["meanwhile"], "running")["site"]["stack"][0],
        "read_index"
    );
}

#[test(alone)]
fn a_request_that_computes_shows_what_a_typical_one_does_not() {
    let dir = require!(recorded("compute"));
    let request = request_in(&dir, "rebuild_table");
    // The program goes by its CPU clock, which also counts the switches that preempt it.
    let switches = list(&request["parts"]).iter().map(|it| number(&it["waits"])).sum::<u64>();
    assert!(number(&request["states"]["running"]) + switches * MS / 20 >= 80 * MS, "{request}");
    let work = part_in(&request["parts"], "running");
    assert_eq!((&work["site"]["stack"][0], &work["typical"]), (&json!("rebuild_table"), &json!(0)));
    // Other tests may keep it from a CPU for longer still.
    let [running, runnable] = ["running", "runnable"].map(|it| number(&request["states"][it]));
    assert!(request["cause"] == "running" || runnable + 2 * MS > running, "{request}");
}

#[test(alone)]
fn a_request_that_waits_for_a_cpu_shows_who_had_it() {
    let dir = require!(recorded("cpu"));
    let slowest = &latency(&dir, "")["slowest"][0];
    assert_eq!(slowest["cause"], "runnable");
    let users = list(&slowest["parts"][0]["cpu_users"]);
    let user = users.iter().find(|it| !it["thread"].is_null());
    let user = user.unwrap_or_else(|| panic!("{slowest}"));
    assert_eq!(
        (&user["thread"]["name"], &user["site"]["stack"][0]),
        (&json!("hog"), &json!("burn"))
    );
    assert_has!(dir.ok("latency"), "It is slow from waiting for a CPU");
}

#[test(alone)]
fn an_uninterruptible_wait_is_io_and_a_sleep_ends_by_a_timer() {
    let dir = require!(recorded("disk"));
    let request = request_in(&dir, "spawn_helper");
    assert_within!(number(&request["states"]["io"]), 80 * MS..=number(&request["duration"]));
    let child = &part_in(&request["parts"], "io")["woken_by"];
    assert_eq!(part_in(&child["meanwhile"], "sleeping")["woken_by"]["kind"], "timer");
}

#[test(alone)]
fn a_thread_that_wakes_another_by_exiting_has_its_name() {
    let dir = require!(set_up());
    dir.compile("joiner.c", "");
    dir.record("--wakers ./joiner");
    let lines = samples(&dir, "");
    for name in ["worker", "straggler"] {
        let own = lines.iter().find(|it| it["thread"] == name).unwrap();
        let woken = lines.iter().rfind(|it| it["waker"]["tid"] == own["tid"]).expect(name);
        assert_eq!(
            [&woken["thread"], &woken["waker"]["thread"], &woken["waker"]["pid"]],
            [&json!("joiner"), &own["thread"], &own["pid"]]
        );
    }
}

#[test(alone)]
fn without_sections_it_explains_the_longest_waits() {
    let dir = require!(set_up());
    dir.record("--wakers ./server lock");
    let wait = &latency(&dir, "--comms server --symbols look_up")["slowest"][0];
    assert_eq!(wait["section"], Value::Null);
    assert_eq!(wait["parts"][0]["woken_by"]["site"]["stack"][0], "compact_cache");
    assert_has!(dir.fails("latency --section frame"), "has no sections");

    dir.record("-g -e cpu-clock --trace-offcpu ./server lock");
    assert_has!(dir.ok("latency"), "Record with --wakers to see who ended each wait.");
    dir.record("./server");
    assert_has!(dir.fails("latency"), "neither sections nor waits");
}

#[test]
fn off_cpu_time_goes_with_further_events() {
    let dir = require!(set_up());
    dir.record("--wakers -e page-faults,cpu-clock ./server lock");
    let reports = dir.reports("--children");
    assert_eq!(reports.len(), 2);
    assert!(reports.iter().all(|it| it.samples() > 0));
    assert!(reports[0].under("look_up") > 0.0 && reports[1].under("look_up") == 0.0);
}
