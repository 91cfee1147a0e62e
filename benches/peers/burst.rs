//! What an ordinary user's recorder keeps of a burst of threads, among which it must wait its turn.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::measure::{Bench, Family, Tool};

const TURNS: usize = 21;

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.begin("burst of 200 threads, with -g and without root: about 1,600 samples") {
        return Ok(());
    }
    bench.compile("burst", include_str!("burst.c"))?;
    std::fs::set_permissions(bench.path(""), Permissions::from_mode(0o777))?;
    // Samply does not say how many samples it took.
    for tool in bench.tools.iter().filter(|tool| tool.family != Family::Samply) {
        // The build folder may be closed to that user.
        std::fs::copy(&tool.path, bench.path("recorder"))?;
        match (0..TURNS).map(|_| record(bench, tool)).collect::<Result<Vec<_>>>() {
            Ok(mut runs) => {
                runs.sort_unstable();
                let (fewest, median) = (runs[0], runs[TURNS / 2]);
                println!("  {:<15}{median:5} samples, and {fewest} in the worst run", tool.name);
            }
            Err(error) => println!("  {:<15}failed: {error}", tool.name),
        }
    }
    Ok(())
}

fn record(bench: &Bench, tool: &Tool) -> Result<u64> {
    let flags = match tool.family {
        Family::Perf => "-N --call-graph dwarf,65528 -F 4000",
        _ => "-g",
    };
    // Upstream takes a uid from 10000 up for an app's.
    let user = "--reuid 9999 --regid 9999 --clear-groups";
    let line = format!("{user} ./recorder record {flags} -e cpu-clock:u -o burst.data ./burst");
    bench.finish(bench.start("setpriv", &line)?, Instant::now())?;
    std::fs::remove_file(bench.path("burst.data"))?;
    bench.samples_logged().context("it does not say how many samples it took")
}
