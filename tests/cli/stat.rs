//! `stat`, with the events that need no PMU. `tests/device/stat.rs` has the rest.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use regex::Regex;

use crate::harness::counts::{SHARED_FLAGS, count, counts, masked};
use crate::harness::{self, Background, Run, SIMPLEPERF, Scratch, Skip, has_ended, wait_until};
use crate::{assert_has, require};

const CALLS: &str = "syscalls:sys_enter_getppid";

/// A folder with `known_counts` in it, for a test that may count in the kernel.
fn set_up() -> Result<Scratch, Skip> {
    harness::perf_events()?;
    harness::root()?;
    let scratch = Scratch::new();
    scratch.compile("known_counts.c", "");
    Ok(scratch)
}

/// Runs a program after `prelude`, in a mount namespace of its own.
fn in_namespace(scratch: &Scratch, prelude: &str, program: &Path, line: &str) -> Run {
    scratch.write("prelude.sh", format!("set -e\n{prelude}\n\"$@\""));
    scratch.exec("unshare", &format!("--mount sh prelude.sh {} {line}", program.display()))
}

/// Runs upstream with copies of the sysctls, since it changes them and leaves them so.
pub fn run_reference(scratch: &Scratch, reference: &Path, line: &str) -> Run {
    let prelude = "for real in /proc/sys/kernel/perf_* /proc/sys/kernel/kptr_restrict; do
        copy=$(mktemp -p .) && cat $real >$copy && mount --bind $copy $real
    done
    # It takes an empty mount point here for tracefs.
    [ ! -d /sys/kernel/debug/tracing ] || mount -t tmpfs none /sys/kernel/debug";
    in_namespace(scratch, prelude, reference, line)
}

#[track_caller]
fn assert_matches(text: &str, pattern: &str) {
    assert!(Regex::new(pattern).unwrap().is_match(text), "expected /{pattern}/ in:\n{text}");
}

impl Background {
    /// `known_counts serve 100` under `name`, with `threads` beside its main one.
    fn server(scratch: &Scratch, name: &str, threads: usize) -> Background {
        let mut command = scratch.command(scratch.path("known_counts"), "serve 100");
        command.arg0(name);
        let mut server = Background::spawn(command);
        (0..threads).for_each(|_| server.add_thread());
        server
    }

    /// `stat` with `flags`, once it counts. The Arm topdown tool also waits for the file.
    fn stat(scratch: &Scratch, flags: &str) -> Background {
        let _ = std::fs::remove_file(scratch.path("out"));
        let stat =
            Background::spawn(scratch.command(SIMPLEPERF, &format!("stat --csv -o out {flags}")));
        wait_until("stat counts", || scratch.path("out").exists());
        stat
    }

    fn add_thread(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"t").unwrap();
        self.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }

    /// What a `stat` wrote by its end.
    #[track_caller]
    fn report(self, scratch: &Scratch) -> String {
        self.finish();
        String::from_utf8(scratch.read("out")).unwrap()
    }
}

#[test]
fn faults_and_system_calls_are_as_many_as_the_program_makes_and_as_perf_counts() {
    let scratch = require!(set_up());
    let perf = require!(harness::tool("perf"));
    // Without random addresses, start-up takes the same faults each time.
    let both = |event: &str, work: &str| {
        let ours = format!("-R {SIMPLEPERF} stat --csv -e {event} ./known_counts {work}");
        let theirs = format!("-R {} stat -x, -e {event} ./known_counts {work}", perf.display());
        let ours = count(&scratch.exec("setarch", &ours).ok(), event);
        (ours, count(&scratch.exec("setarch", &theirs).stderr.replace(",,", ","), event))
    };
    assert_eq!(both(CALLS, "calls 12345"), (12345, 12345));
    let (start_up, _) = both("page-faults:u", "faults 00000");
    let (ours, theirs) = both("page-faults:u", "faults 10000");
    assert!((ours - start_up).abs_diff(10000) <= 3, "{ours} with {start_up} for start-up");
    assert!(ours.abs_diff(theirs) <= 3, "{ours}, but perf counts {theirs}");
}

#[test]
fn it_prints_what_the_reference_prints() {
    let scratch = require!(set_up());
    let reference = require!(harness::reference());
    let both = |flags: &str| {
        let line = format!("stat {flags} taskset -c 0 ./known_counts calls 5");
        // On one CPU from the start, so that both have the same rows.
        let ours = scratch.exec("taskset", &format!("-c 0 {SIMPLEPERF} {line}"));
        assert_eq!(ours.stderr, "", "{line}");
        let pinned = format!("-c 0 {} {line}", reference.display());
        (ours.ok(), run_reference(&scratch, Path::new("taskset"), &pinned).ok())
    };
    for flags in SHARED_FLAGS {
        for format in ["", "--csv"] {
            let (ours, theirs) = both(&format!("{format} {flags}"));
            // Older builds call the command's thread by their own name.
            let theirs =
                theirs.replace(reference.file_name().unwrap().to_str().unwrap(), "taskset");
            assert_eq!(masked(&ours), masked(&theirs), "{format} {flags}");
        }
    }
    // These are zero, so that even the padding can be compared.
    let (ours, theirs) =
        both("--per-core -e emulation-faults:u,emulation-faults:k,alignment-faults");
    assert_eq!(ours.split("Total").next(), theirs.split("Total").next());
}

/// Tradefed matches these lines, and devlib takes both streams for the report.
#[test]
fn the_text_has_a_title_rows_and_a_closing_line_and_nothing_else() {
    let scratch = require!(set_up());
    let run = scratch.run("stat -e task-clock,faults ./known_counts faults 2000");
    assert_eq!(run.stderr, "");
    let pattern = r"^Performance counter statistics:

# +count  event_name   # count / runtime *
 +\d+\.\d{6}\(ms\)  task-clock   # \d\.\d{6} cpus used
 +2,\d{3}  faults       # \d+\.\d{3} [KM]?/sec *

Total test time: \d+\.\d{6} seconds\.
$";
    assert_matches(&run.ok(), pattern);
}

/// AppLaunch goes by line numbers.
#[test]
fn csv_rows_follow_the_title_in_the_order_of_the_events() {
    let scratch = require!(set_up());
    let csv =
        scratch.ok("--log fatal stat --csv -e minor-faults,cpu-clock --group major-faults true");
    let expected = "Performance counter statistics,\nN,minor-faults,N.fff,/sec,\n\
        N.ffffff(ms),cpu-clock,,\nN,major-faults,N.fff,/sec,\nTotal test time,N.ffffff,seconds,\n";
    assert_eq!(masked(&csv), expected);
}

#[test]
fn user_and_kernel_counts_add_up_to_a_generated_row() {
    let scratch = require!(set_up());
    let csv = scratch.ok("stat --csv --group faults:u,faults:k ./known_counts faults 100");
    assert_eq!(count(&csv, "faults"), count(&csv, "faults:u") + count(&csv, "faults:k"));
    assert_has!(csv, "/sec,(generated),\nTotal");
}

#[test]
fn children_count_unless_told_not_to() {
    let scratch = require!(set_up());
    let calls = |flags: &str, n: u32| {
        let work = format!("sh -c './known_counts calls {n}; true'");
        count(&scratch.ok(&format!("stat --csv -e {CALLS} {flags} {work}")), CALLS)
    };
    assert_eq!(calls("", 500) - calls("", 0), 500);
    assert_eq!(calls("--no-inherit", 500), calls("--no-inherit", 0));
}

#[test]
fn a_running_process_is_found_by_pid_or_name_and_counted_until_it_ends() {
    let scratch = require!(set_up());
    let name = format!("stat-target-{}", std::process::id());
    for by_name in [false, true] {
        let mut server = Background::server(&scratch, &name, 3);
        let target = if by_name { format!("^{name}$") } else { server.pid().to_string() };
        let stat = Background::stat(&scratch, &format!("-e {CALLS} -p {target}"));
        server.add_thread();
        server.finish();
        assert_eq!(count(&stat.report(&scratch), CALLS), 200 + 4 * 100);
    }
}

#[test]
fn threads_that_start_while_we_attach_are_never_counted_twice() {
    let scratch = require!(set_up());
    let mut server = Background::server(&scratch, "server", 20);
    let line = format!("stat --csv -o out -e {CALLS} -p {}", server.pid());
    let stat = Background::spawn(scratch.command(SIMPLEPERF, &line));
    let mut threads = 20;
    wait_until("stat counts", || {
        if threads < 250 {
            server.add_thread();
            threads += 1;
        }
        scratch.path("out").exists()
    });
    server.finish();
    let calls = count(&stat.report(&scratch), CALLS);
    assert!((200 + 20 * 100..=200 + threads * 100).contains(&calls), "{calls} from {threads}");
}

#[test]
fn a_thread_is_counted_without_its_siblings() {
    let scratch = require!(set_up());
    let server = Background::server(&scratch, "server", 2);
    let stat = Background::stat(&scratch, &format!("-e {CALLS} -t {}", server.pid()));
    server.finish();
    assert_eq!(count(&stat.report(&scratch), CALLS), 200);
}

#[test]
fn each_thread_gets_a_row_with_its_name_made_safe() {
    let scratch = require!(set_up());
    for (sort, expected) in [("", [200, 100]), ("--sort comm", [100, 200])] {
        let server = Background::server(&scratch, "server", 1);
        let pid = server.pid();
        let stat = Background::stat(&scratch, &format!("-e {CALLS} --per-thread {sort} -p {pid}"));
        server.finish();
        let csv = stat.report(&scratch);
        assert_eq!(counts(&csv, CALLS), expected);
        assert_has!(csv, format!("\nknown_counts,{pid},{pid},200,"));
        assert_has!(csv, format!("\n\"'=a,\"\"b\",{pid},"));
    }
}

#[test]
fn threads_that_start_later_can_get_rows_too() {
    let scratch = require!(set_up());
    let mut server = Background::server(&scratch, "server", 0);
    let flags = "--per-thread --no-inherit --monitor-new-thread --interval 5 --verbose";
    let stat = Background::stat(&scratch, &format!("-e {CALLS} {flags} -p {}", server.pid()));
    server.add_thread();
    let tasks = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let tids: Vec<_> = tasks.map(|task| task.unwrap().file_name().into_string().unwrap()).collect();
    let out = || String::from_utf8(scratch.read("out")).unwrap();
    wait_until("it is counted", || tids.iter().all(|tid| out().contains(&format!(",tid,{tid},"))));
    server.finish();
    assert!(counts(&stat.report(&scratch), CALLS).ends_with(&[200, 100]));
}

#[test]
fn more_threads_than_the_soft_file_limit_allows_are_counted() {
    let scratch = require!(set_up());
    let server = Background::server(&scratch, "server", 100);
    let line = format!("{SIMPLEPERF} stat --csv -o out -e {CALLS} -p {}", server.pid());
    let stat = Background::spawn(scratch.command("prlimit", &format!("--nofile=32: {line}")));
    wait_until("stat counts", || scratch.path("out").exists());
    server.finish();
    assert_eq!(count(&stat.report(&scratch), CALLS), 200 + 100 * 100);
}

#[test]
fn cpus_can_be_chosen_for_each_event() {
    let scratch = require!(set_up());
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return Skip::Optional("it needs two CPUs".into()).announce(module_path!());
    }
    let events = format!("-C 0 -e {CALLS} -c 1 -e syscalls:sys_exit_getppid");
    let stat = |flags: &str| {
        scratch.ok(&format!("stat --csv {flags} {events} taskset -c 1 ./known_counts calls 70"))
    };
    let csv = stat("");
    assert_eq!((count(&csv, CALLS), count(&csv, "syscalls:sys_exit_getppid")), (0, 70));
    assert_has!(stat("-A"), "\n1,70,syscalls:sys_exit_getppid,");
}

/// The Arm topdown tool reads these rows.
#[test]
fn intervals_show_totals_or_gains_with_each_counter() {
    let scratch = require!(set_up());
    for (flags, only_gains) in
        [("--interval 10", false), ("--interval 10 --interval-only-values", true), ("-I 10", true)]
    {
        let server = Background::server(&scratch, "server", 1);
        let line = format!("--verbose -p {} {flags} --group {CALLS},cs cat", server.pid());
        let idle = Background::server(&scratch, "idle", 1);
        // A second target keeps the counting going after the first has ended.
        let stat = Background::stat(&scratch, &format!("-p {} {line}", idle.pid()));
        server.finish();
        let reports = || counts(&String::from_utf8_lossy(&scratch.read("out")), CALLS).len();
        let before = reports();
        wait_until("there are more reports", || reports() > before + 2);
        let csv = stat.report(&scratch);
        idle.finish();
        let row = r"(?m)^cs,tid,\d+,cpu,\d+,count,\d+,time_enabled,\d+,time running,\d+,id,\d+,$";
        assert_matches(&csv, row);
        let calls = counts(&csv, CALLS);
        if only_gains {
            assert_eq!((calls.iter().sum::<u64>(), calls.last()), (300, Some(&0)));
        } else {
            assert!(calls.is_sorted() && calls.ends_with(&[300, 300]), "{calls:?}");
        }
    }
}

#[test]
fn a_filter_keeps_the_matching_hits() {
    let scratch = require!(set_up());
    let event = "syscalls:sys_enter_write";
    let line =
        |filter| format!("stat --csv -e {event} --tp-filter '{filter}' ./known_counts sizes 50");
    assert_eq!(count(&scratch.ok(&line("count >= 10 && (count < 20 || count == 49)")), event), 11);
    assert_eq!(count(&scratch.ok(&line("comm == known_counts")), event), 50);
    assert_has!(scratch.fails(&line("size > 1")), "fd, buf, count");
    assert_has!(scratch.fails(&line("count >")), "ends too soon");
}

#[test]
fn a_uprobe_counts_calls_and_is_removed_however_the_run_ends() {
    let scratch = require!(set_up());
    let name = format!("stat_{}", std::process::id());
    let offset = scratch.exec(scratch.path("known_counts"), "offset 0").ok();
    let place = format!("{}:{}", scratch.path("known_counts").display(), offset.trim());
    let flags = format!("--uprobe 'p:{name} {place}' -e uprobes:{name}");
    let is_there = || Path::new("/sys/kernel/tracing/events/uprobes").join(&name).exists();

    let csv = scratch.ok(&format!("stat --csv {flags} ./known_counts calls 321"));
    assert_eq!((count(&csv, &format!("uprobes:{name}")), is_there()), (321, false));
    scratch.fails(&format!("stat {flags} ./no-such-program"));
    assert!(!is_there());

    let stat = Background::stat(&scratch, &format!("{flags} cat"));
    assert_has!(scratch.fails(&format!("stat {flags} true")), "exists already");
    assert!(is_there());
    stat.signal("KILL");
    wait_until("the probe is gone", || !is_there());
}

#[test]
fn governors_are_borrowed_and_given_back() {
    let scratch = require!(set_up());
    let prelude = "mount --bind class /sys/class";
    let governor = |device: &str| scratch.path(&format!("class/devfreq/{device}/governor"));
    let written = |device| std::fs::read_to_string(governor(device)).unwrap();
    for command in ["true", "./no-such-program", "sh -c 'kill $PPID'", "sh -c 'kill -9 $PPID'"] {
        scratch.write("class/devfreq/cpu/governor", "mem_latency\n");
        scratch.write("class/devfreq/gpu/governor", "ondemand\n");
        let line = format!("stat --use-devfreq-counters {command}");
        in_namespace(&scratch, prelude, Path::new(SIMPLEPERF), &line);
        // Unlike the kernel's, this file keeps every value.
        wait_until("it is back", || written("cpu") == "mem_latency\nperformance\nmem_latency\n");
        assert_eq!(written("gpu"), "ondemand\n");
    }
}

#[test]
fn stop_signals_give_a_report_and_end_the_command() {
    let scratch = require!(set_up());
    for signal in ["INT", "TERM", "HUP", "KILL"] {
        let mut stat = Background::stat(&scratch, "-e faults sh -c 'echo $$; exec sleep 1000'");
        let command = stat.read_line();
        assert_eq!(std::fs::read(format!("/proc/{}/comm", stat.pid())).unwrap(), b"simpleperf\n");
        stat.signal(signal);
        wait_until("the command has ended", || has_ended(&command));
        if signal != "KILL" {
            assert!(count(&stat.report(&scratch), "faults") > 0);
        }
    }
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let scratch = require!(set_up());
    let work = "sh -c 'kill -HUP $PPID; ./known_counts calls 100000'";
    let csv = scratch.exec("nohup", &format!("{SIMPLEPERF} stat --csv -e {CALLS} {work}")).ok();
    assert!(count(&csv, CALLS) >= 100_000, "{csv}");
}

#[test]
fn a_duration_ends_the_command() {
    let scratch = require!(set_up());
    let csv = scratch.ok("stat --csv --use-cmd-exit-code --duration 0.05 -e cs sleep 1000");
    let seconds: f64 = csv.rsplit(',').nth(2).unwrap().parse().unwrap();
    assert!((0.05..900.0).contains(&seconds), "{csv}");
}

#[test]
fn the_command_inherits_the_signals_and_limits_that_we_did() {
    let scratch = require!(set_up());
    let show = "grep -hE '^Sig(Blk|Ign)|open files' /proc/self/status /proc/self/limits";
    let start = "--nofile=100: env --ignore-signal=CHLD,HUP --block-signal=USR1";
    let alone = scratch.exec("prlimit", &format!("{start} {show}")).ok();
    let twice = scratch.exec("prlimit", &format!("{start} {SIMPLEPERF} stat -r 2 -o out {show}"));
    assert_eq!(twice.ok(), alone.repeat(2));
}

#[test]
fn the_commands_exit_code_is_a_warning_unless_it_is_asked_for() {
    let scratch = require!(set_up());
    let run = scratch.run("stat sh -c 'exit 7'");
    assert_eq!(run.code, Some(0));
    assert_has!(run.stderr, "child process exited with exit code 7");
    let run = scratch.run("stat --use-cmd-exit-code sh -c 'exit 7'");
    assert_eq!((run.code, &*run.stderr), (Some(7), ""));
    assert_has!(run.stdout, "Total test time");
    assert_eq!(scratch.run("stat --use-cmd-exit-code sh -c 'kill $$'").code, Some(128 + 15));
}

#[test]
fn repeats_give_the_mean_and_the_standard_deviation() {
    let scratch = require!(set_up());
    let event = "syscalls:sys_enter_write";
    // Makes 100, 200 and 300 writes. In a fourth run it interrupts, and waits to be ended.
    let script = "echo >>runs; n=$(wc -l <runs); [ $n = 4 ] && kill -INT $PPID && exec sleep 1000
        exec ./known_counts sizes ${n}00";
    scratch.write("work", script);
    for runs in [3, 0] {
        scratch.write("runs", "");
        let filter = "--tp-filter 'comm == known_counts'";
        let csv = scratch.ok(&format!("stat --csv -r {runs} -e {event} {filter} sh work"));
        assert_eq!(count(&csv, event), 200);
        assert_has!(csv, ",50.00%,stddev,\n");
        assert_has!(csv, "\nMean of,3,runs,");
    }
}

#[test]
fn each_d_adds_events_whether_or_not_the_cpu_has_them() {
    let scratch = require!(set_up());
    let rows = |flag| scratch.ok(&format!("stat --csv -e cs {flag} true")).lines().count() - 2;
    assert_eq!(["", "-d", "-d -d", "-ddd"].map(rows), [1, 5, 11, 13]);
    if !scratch.ok("list cache").contains("LLC-loads") {
        assert_has!(scratch.ok("stat --csv -d true"), "\n<not supported>,LLC-loads,,\n");
        assert_has!(
            scratch.fails("stat -e LLC-loads true"),
            "'LLC-loads' is not supported on the device: "
        );
    }
}

#[test]
fn json_is_what_the_manual_says() {
    let scratch = require!(set_up());
    let python = require!(harness::tool("python3"));
    let server = Background::server(&scratch, "server", 1);
    let line = format!("stat --json -v --per-thread -o out -e {CALLS} -p {}", server.pid());
    let stat = Background::spawn(scratch.command(SIMPLEPERF, &line));
    wait_until("stat counts", || scratch.path("out").exists());
    server.finish();
    stat.report(&scratch);
    let script = "import json
report = json.load(open('out'))
row = report['rows'][1]
print(*report, '|', *row, '|', *report['counters'][0])
print(row['thread_name'], row['count'], row['share_counted'], row['metric']['unit'])";
    scratch.write("read.py", script);
    let expected = "version elapsed_seconds counted_seconds stopped_by scaled rows counters | \
        event thread_name pid tid status count running_ns share_counted metric | \
        event tid cpu count enabled_ns running_ns id\n=a,\"b 100 1.0 /sec\n";
    assert_eq!(scratch.exec(python, "read.py").ok(), expected);
}

#[test]
fn a_user_who_may_not_count_in_the_kernel_gets_user_space_and_is_told() {
    let scratch = require!(set_up());
    if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap() != "2\n" {
        return Skip::Optional("perf_event_paranoid is not 2".into()).announce(module_path!());
    }
    // The build folder may be closed to that user.
    scratch.exec("cp", &format!("{SIMPLEPERF} simpleperf")).ok();
    std::fs::set_permissions(scratch.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let stat = |line: &str| {
        scratch.exec("setpriv", &format!("--reuid 65534 ./simpleperf stat --csv {line}"))
    };
    let run = stat("-e faults,task-clock ./known_counts faults 1000");
    assert_has!(run.stderr, "user space only");
    assert!(count(&run.stdout, "faults:u") >= 1000 && run.stdout.contains("(ms),task-clock,"));
    let run = stat("true");
    assert_eq!((count(&run.stdout, "page-faults:u") > 0, &*run.stderr), (true, ""));
    assert_has!(stat("-e faults:k true").stderr, "sysctl kernel.perf_event_paranoid=1");
    let server = Background::server(&scratch, "server", 1);
    assert_has!(stat(&format!("-p {}", server.pid())).stderr, "belongs to another user");
}

#[test]
fn mistakes_are_explained_and_leave_an_earlier_report_alone() {
    let scratch = require!(set_up());
    scratch.write("out", "earlier");
    for (line, message) in [
        ("", "No threads to monitor"),
        ("-e page-fault true", "Did you mean 'page-faults'?"),
        ("-e sched:sched_swtich true", "Did you mean 'sched:sched_switch'?"),
        ("-e cs,cs true", "appears more than once"),
        ("-e task-clock:u true", "leave out the modifier"),
        ("-e cs --tp-filter 'a == 1' true", "No tracepoint event before filter"),
        ("--group cs,faults:D true", "only the first event of a group"),
        ("--cpu 60000 true", "cpu 60000 is not online"),
        ("-p 99999999", "no process with pid 99999999"),
        ("-p ^no-such-name$", "no process has a name that matches"),
        ("-t 99999999", "no thread with tid 99999999"),
        ("-u no-such-user", "there is no user"),
        ("--monitor-new-thread true", "--per-thread"),
        ("--sort size true", "count_per_thread"),
        ("--interval 0 true", "milliseconds"),
        ("-r 2 --per-thread true", "cannot be used with"),
        ("-dddd true", "at most three"),
        ("--uprobe nonsense true", "PATH:OFFSET"),
    ] {
        assert_has!(scratch.fails(&format!("stat -o out {line}")), message);
        assert_eq!(scratch.read("out"), b"earlier", "{line}");
    }
    assert_has!(scratch.fails("stat ./no-such-program"), "cannot run './no-such-program': No such");
    assert_has!(scratch.fails("stat -o no/folder touch ran"), "cannot create no/folder");
    assert!(!scratch.path("ran").exists());
    assert_has!(scratch.fails("stat -o /dev/full true"), "No space left");
}
