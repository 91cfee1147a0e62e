//! The tools to compare, and running one of them under a stopwatch.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

const MOST_RUNS: usize = 200;
const SECONDS_A_TOOL: f64 = 15.0;

/// Whose command line a tool takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Simpleperf,
    Perf,
    Samply,
}

pub struct Tool {
    pub name: &'static str,
    pub family: Family,
    pub path: PathBuf,
}

impl Tool {
    pub fn is_this_project(&self) -> bool {
        self.family == Family::Simpleperf && self.name != "upstream"
    }
}

/// What one run took: seconds, and bytes resident.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub peak_memory: f64,
}

pub struct Bench {
    /// Ours comes first.
    pub tools: Vec<Tool>,
    folder: tempfile::TempDir,
    filter: String,
    /// Upstream changes these and leaves them so.
    sysctls: Vec<(PathBuf, Vec<u8>)>,
}

impl Bench {
    pub fn new() -> Result<Bench> {
        let on_path = |name| {
            std::env::split_paths(&std::env::var_os("PATH")?)
                .map(|it| it.join(name))
                .find(|it| it.is_file())
        };
        let built = |path| Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("target").join(path));
        let mut tools = Vec::new();
        for (name, family, path, how) in [
            ("ours", Family::Simpleperf, Some(env!("CARGO_BIN_EXE_simpleperf").into()), ""),
            (
                "ours, static",
                Family::Simpleperf,
                built("dist/android/x86_64/simpleperf"),
                "run .ci/dist x86_64",
            ),
            (
                "0.1.0",
                Family::Simpleperf,
                built("baseline/target/release/simpleperf"),
                "run benches/baseline",
            ),
            (
                "0.1.0, static",
                Family::Simpleperf,
                built("baseline/target/dist/android/x86_64/simpleperf"),
                "run benches/baseline x86_64",
            ),
            (
                "upstream",
                Family::Simpleperf,
                std::env::var_os("SIMPLEPERF_REF").map(PathBuf::from),
                "set SIMPLEPERF_REF",
            ),
            ("perf", Family::Perf, on_path("perf"), "install linux-perf"),
            ("samply", Family::Samply, on_path("samply"), "cargo install samply"),
        ] {
            match path.filter(|path| path.is_file()) {
                Some(path) => tools.push(Tool { name, family, path }),
                None => println!("without {name}: {how}"),
            }
        }
        let names = [
            "perf_event_paranoid",
            "perf_event_mlock_kb",
            "perf_event_max_sample_rate",
            "perf_cpu_time_max_percent",
            "kptr_restrict",
        ];
        let saved = |name| {
            let path = Path::new("/proc/sys/kernel").join(name);
            Some((path.clone(), std::fs::read(path).ok()?))
        };
        Ok(Bench {
            tools,
            folder: tempfile::tempdir()?,
            filter: std::env::args()
                .skip(1)
                .find(|word| !word.starts_with('-'))
                .unwrap_or_default(),
            sysctls: names.into_iter().filter_map(saved).collect(),
        })
    }

    /// Whether the benchmarks whose titles begin with `group` were asked for.
    pub fn wants(&self, group: &str) -> bool {
        group.starts_with(&self.filter) || self.filter.starts_with(group)
    }

    /// Prints `title`, if it was asked for.
    pub fn begin(&self, title: &str) -> bool {
        title.starts_with(&self.filter).then(|| println!("\n{title}")).is_some()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `program` with the words of `line`, to be run in the scratch folder.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    /// Builds the C program `name` in the scratch folder.
    pub fn compile(&self, name: &str, source: &str) -> Result<()> {
        std::fs::write(self.path(&format!("{name}.c")), source)?;
        let status = self.command("cc", &format!("-O2 -pthread {name}.c -o {name}")).status()?;
        ensure!(status.success(), "cannot compile {name}.c");
        Ok(())
    }

    /// Starts `program`. Its output is discarded, and its log is kept for [`Bench::log`].
    pub fn start(&self, program: impl AsRef<std::ffi::OsStr>, line: &str) -> Result<Child> {
        let mut command = self.command(program, line);
        // A backtrace for each error that is handled would be counted.
        command.env_remove("RUST_BACKTRACE");
        Ok(command.stdout(Stdio::null()).stderr(File::create(self.path("log"))?).spawn()?)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// How many samples a recorder says that it took.
    pub fn samples_logged(&self) -> Option<u64> {
        let log = self.log().replace(',', "");
        let of_perf = || log.split_once(" samples)")?.0.rsplit('(').next();
        let of_simpleperf = || log.split_once("Samples recorded: ")?.1.split(['.', ' ']).next();
        of_simpleperf().or_else(of_perf)?.parse().ok()
    }

    /// Waits for `child` to succeed. The wall time counts from `since`.
    pub fn finish(&self, child: Child, since: Instant) -> Result<Cost> {
        let mut status = 0;
        // SAFETY: zeros are a valid `rusage`, and both pointers are to locals.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
            usage
        };
        let wall = since.elapsed().as_secs_f64();
        self.restore_sysctls();
        // Linux perf ends by raising the SIGINT that stopped it.
        ensure!(
            status == 0 || status == libc::SIGINT,
            "{}",
            self.log().trim().lines().last().unwrap_or("it failed")
        );
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Cost {
            wall,
            cpu: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_memory: usage.ru_maxrss as f64 * 1024.0,
        })
    }

    pub fn run(&self, tool: &Tool, line: &str) -> Result<Cost> {
        let since = Instant::now();
        self.finish(self.start(&tool.path, line)?, since)
    }

    /// Times the line that `line_for` gives for each tool, and prints the median costs beside ours.
    /// The tools take turns, as a shared machine's speed drifts.
    pub fn compare(&self, title: &str, line_for: impl Fn(Family) -> Option<String>) {
        let tools = if self.begin(title) { &self.tools[..] } else { &[] };
        let mut entries: Vec<(_, _, Vec<Cost>)> = tools
            .iter()
            .filter_map(|tool| Some((tool, line_for(tool.family)?, Vec::new())))
            .collect();
        for _ in 0..MOST_RUNS {
            entries.retain_mut(|(tool, line, runs)| {
                if runs.iter().map(|run| run.wall).sum::<f64>() >= SECONDS_A_TOOL {
                    return true;
                }
                match self.run(tool, line) {
                    Ok(cost) => {
                        runs.push(cost);
                        true
                    }
                    Err(error) => {
                        println!("  {:<15}failed: {error}", tool.name);
                        false
                    }
                }
            });
        }
        let mut ours = None;
        for (tool, _, mut runs) in entries {
            runs.sort_by(|a, b| a.wall.total_cmp(&b.wall));
            let Cost { wall, cpu, peak_memory } = runs[(runs.len() - 1) / 2];
            let ratio = wall / *ours.get_or_insert(wall);
            println!(
                "  {:<15}{wall:9.4} s wall {cpu:9.4} s CPU {:7.1} MB {ratio:8.2} times our wall time",
                tool.name,
                peak_memory / 1e6
            );
        }
    }

    fn restore_sysctls(&self) {
        for (path, value) in self
            .sysctls
            .iter()
            .filter(|(path, value)| std::fs::read(path).is_ok_and(|now| now != *value))
        {
            std::fs::write(path, value)
                .unwrap_or_else(|error| println!("cannot put {} back: {error}", path.display()));
        }
    }
}
