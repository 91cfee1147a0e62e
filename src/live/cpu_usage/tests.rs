//! The edge cases, on a made-up `/proc` and `/sys`.

use super::*;

const CONFIG: Config = Config {
    pids: BTreeSet::new(),
    busiest: 5,
    per_core: true,
    per_thread: false,
    with_children: false,
    interval: Duration::from_millis(500),
    is_adaptive: false,
    duration: None,
    format: Format::Csv,
};

const PLAIN: &Config = &CONFIG;

struct Machine(tempfile::TempDir);

impl Machine {
    /// With one core that has counted nothing.
    fn new() -> Machine {
        let machine = Machine(tempfile::tempdir().unwrap());
        machine.cores("cpu0 0 0 0 0");
        machine
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn cores(&self, lines: &str) {
        self.write("proc/stat", &format!("cpu  1 1 1 1\n{lines}\nintr 5 6\nctxt 7\n"));
    }

    fn sys(&self, path: &str, text: &str) {
        self.write(&format!("sys/devices/system/cpu/{path}"), &format!("{text}\n"));
    }

    /// `times` are its own and its children's user and system times.
    fn task(&self, folder: &str, name: &str, start: u64, times: &str) {
        let line = format!("9 ({name}) S 1 1 1 0 -1 0 0 0 0 0 {times} 20 0 1 0 {start} 0 0\n");
        self.write(&format!("proc/{folder}/stat"), &line);
    }

    /// A meter whose baseline is 1000 s after boot.
    fn meter<'a>(&self, config: &'a Config) -> Result<Meter<'a>> {
        Meter::new(config, Source(self.0.path().into()), at(0.0))
    }
}

fn at(seconds: f64) -> Clocks {
    Clocks { awake: 1000.0 + seconds, with_suspends: 1000.0 + seconds }
}

/// Each row's name and total, as of `seconds`.
#[track_caller]
fn totals(meter: &mut Meter, seconds: f64) -> String {
    meter.advance(at(seconds)).unwrap();
    let rows: Vec<_> =
        meter.rows.iter().map(|row| format!("{} {}", row.name, row.total())).collect();
    rows.join(", ")
}

fn printed(print: impl FnOnce(&mut dyn Write) -> Result<()>) -> String {
    let mut out = Vec::new();
    print(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_first_reading_is_only_a_baseline() {
    let machine = Machine::new();
    machine.cores("cpu0 90000 0 0 0");
    machine.task("7", "old", 5, "90000 0 0 0");
    let mut meter = machine.meter(PLAIN).unwrap();
    assert!(meter.rows.is_empty() && meter.history.means().is_empty());
    machine.cores("cpu0 90010 0 0 90");
    machine.task("7", "old", 5, "90004 1 0 0");
    assert_eq!(totals(&mut meter, 1.0), "system 10, cpu0 10, old 5");
}

#[test]
fn guest_time_counts_once_and_frequency_weighs_the_total() {
    let machine = Machine::new();
    machine.sys("cpu0/cpufreq/scaling_cur_freq", "500000");
    machine.sys("cpu0/cpufreq/cpuinfo_max_freq", "2000000");
    let mut meter = machine.meter(PLAIN).unwrap();
    machine.cores("cpu0 30 10 10 20 10 4 6 10 25 5");
    meter.advance(at(1.0)).unwrap();
    assert_eq!(
        printed(|out| meter.print_interval(1.0, out)),
        "interval,1.000,system,,,,system,all-cores,false,60.00,40.00,20.00,,500.00,15.00\n\
         interval,1.000,core,0,,,cpu0,one-core,false,60.00,40.00,20.00,,500.00,15.00\n"
    );
}

#[test]
fn a_suspend_or_a_falling_counter_drops_only_its_own_interval() {
    let machine = Machine::new();
    machine.task("7", "app", 5, "50 0 0 0");
    let mut meter = machine.meter(PLAIN).unwrap();
    let later = |seconds| Clocks { with_suspends: 1060.0 + seconds, ..at(seconds) };
    machine.cores("cpu0 100 0 0 0");
    assert_eq!(meter.advance(later(1.0)), Err(Dropped::Suspend));
    machine.cores("cpu0 99 0 0 100");
    assert_eq!(meter.advance(later(2.0)), Err(Dropped::CounterRanBackwards));
    machine.task("7", "app", 5, "49 0 0 0");
    assert_eq!(meter.advance(later(3.0)), Err(Dropped::CounterRanBackwards));
    machine.cores("cpu0 119 0 0 180");
    meter.advance(later(4.0)).unwrap();
    assert_eq!(meter.history.means()[0].0.total(), 20.0);
}

#[test]
fn a_wrap_at_32_bits_and_iowait_turning_idle_are_no_falls() {
    let machine = Machine::new();
    machine.cores("cpu0 4294967286 7 0 100 50");
    machine.task("7", "app", 5, "4294967290 0 0 0");
    let mut meter = machine.meter(PLAIN).unwrap();
    machine.cores("cpu0 15 7 0 195 30");
    machine.task("7", "app", 5, "14 0 0 0");
    assert_eq!(totals(&mut meter, 1.0), "system 25, cpu0 25, app 20");
}

#[test]
fn only_cores_that_were_online_at_both_ends_count() {
    let machine = Machine::new();
    machine.cores("cpu0 0 0 0 0\ncpu2 0 0 0 0");
    let mut meter = machine.meter(PLAIN).unwrap();
    machine.cores("cpu0 40 0 0 60");
    assert_eq!(totals(&mut meter, 1.0), "system 40, cpu0 40");
    machine.cores("cpu0 80 0 0 120\ncpu2 500 0 0 0");
    assert_eq!(totals(&mut meter, 2.0), "system 40, cpu0 40");
    machine.cores("cpu0 120 0 0 180\ncpu2 600 0 0 0");
    assert_eq!(totals(&mut meter, 3.0), "system 70, cpu0 40, cpu2 100");
}

#[test]
fn a_reused_pid_is_another_process() {
    let machine = Machine::new();
    machine.task("7", "old", 5, "9000 0 0 0");
    let following = Config { pids: [7].into(), ..CONFIG };
    let (mut all, mut one) = (machine.meter(PLAIN).unwrap(), machine.meter(&following).unwrap());
    machine.task("7", "heir", 100_050, "30 0 0 0");
    machine.task("8", "hidden until now", 6, "9000 0 0 0");
    assert_eq!(totals(&mut all, 1.0), "heir 30");
    assert_eq!(totals(&mut one, 1.0), "");
    assert!(one.has_lost_its_targets());
}

#[test]
fn names_may_hold_anything_and_threads_follow_their_process() {
    let machine = Machine::new();
    machine.write("proc/7/cmdline", "com.example.camera\0");
    let set = |times: [&str; 4]| {
        machine.task("7", ".example.camera", 5, times[0]);
        machine.task("7/task/7", "a) S 1 (b", 5, times[1]);
        machine.task("7/task/8", "c,\"d\n", 6, times[2]);
        machine.task("9", "less busy", 5, times[3]);
    };
    set(["0 0 0 0"; 4]);
    let config = Config {
        per_thread: true,
        with_children: true,
        busiest: 1,
        format: Format::Json,
        ..CONFIG
    };
    let mut meter = machine.meter(&config).unwrap();
    set(["100 20 5 5", "30 0 5 5", "70 20 5 5", "50 0 0 0"]);
    assert_eq!(totals(&mut meter, 1.0), "com.example.camera 130, c,\"d\n 90, a) S 1 (b 30");
    assert_eq!(
        printed(|out| meter.print_interval(1.0, out)).lines().nth(1).unwrap(),
        r#"{"row":"interval","time":1.0,"kind":"thread","pid":7,"tid":8,"name":"c,\"d\n","percent_of":"one-core","estimate":false,"total":90.0,"user":70.0,"system":20.0}"#
    );
}

#[test]
fn without_proc_stat_the_figure_is_a_labelled_estimate() {
    let machine = Machine(tempfile::tempdir().unwrap());
    let config = Config { per_core: false, format: Format::Table, ..CONFIG };
    assert!(machine.meter(&config).err().unwrap().to_string().contains("-p"));
    machine.sys("online", "0-1");
    let set = |cpu: u32, states, idle: [&str; 2]| {
        machine.sys(&format!("cpu{cpu}/cpufreq/stats/time_in_state"), states);
        machine.sys(&format!("cpu{cpu}/cpuidle/state0/time"), idle[0]);
        machine.sys(&format!("cpu{cpu}/cpuidle/state1/time"), idle[1]);
    };
    (0..3).for_each(|cpu| set(cpu, "300000 10\n900000 10", ["0", "0"]));
    let mut meter = machine.meter(&config).unwrap();
    set(0, "300000 70\n900000 50", ["100000", "300000"]);
    set(1, "300000 110\n900000 10", ["0", "1700000"]);
    set(2, "300000 110\n900000 10", ["0", "0"]);
    meter.advance(at(1.0)).unwrap();
    let table = printed(|out| meter.print_interval(1.0, out));
    assert!(table.ends_with("system (estimate)  -   ~30.0%\n"), "{table}");
}

#[test]
fn the_pace_adapts_and_the_mean_weighs_intervals_by_length() {
    let machine = Machine::new();
    let config = Config { is_adaptive: true, per_core: false, format: Format::Table, ..CONFIG };
    let mut meter = machine.meter(&config).unwrap();
    for (seconds, times, pace) in
        [(1.0, "71 0 0 29", 300), (2.0, "121 0 0 79", 500), (5.0, "130 0 0 370", 1000)]
    {
        machine.cores(&format!("cpu0 {times}"));
        meter.advance(at(seconds)).unwrap();
        assert_eq!(meter.pace.as_millis(), pace);
    }
    assert_eq!(meter.history.trend(Subject::System).trim(), "▆▄▁");
    let summary = printed(|out| meter.print_summary(5.0, out));
    assert!(
        summary.ends_with("Mean   User   System  Peak\nsystem  -   26.0%  26.0%  0.0%    71.0%\n"),
        "{summary}"
    );
}
