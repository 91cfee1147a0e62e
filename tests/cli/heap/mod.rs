//! `heap record` on programs that allocate in known ways, and the views of what it writes.

mod allocators;
mod control;
mod preload;
mod snapshots;
mod views;

use crate::harness::{Scratch, Skip, root};

/// With copies this small, a ring holds a whole run, however long the recorder is kept waiting.
const RECORD_ALL: &str = "heap record --sampling-interval 1 --stack-size 2K";

/// The same for the step `volume`, whose 100 MB of records come faster than a debug build reads them.
const ROOM_FOR_VOLUME: &str = "--stack-size 256 -m 32768";

/// A folder with `heap_user` in it.
fn with_program() -> Result<Scratch, Skip> {
    root()?;
    let dir = Scratch::new();
    dir.compile("heap_user.c", "-g");
    Ok(dir)
}

/// That, and a recording of every block of `steps`.
fn recording(steps: &str) -> Result<Scratch, Skip> {
    let dir = with_program()?;
    dir.ok(&format!("{RECORD_ALL} --mark-file marks ./heap_user {steps}"));
    Ok(dir)
}

fn source(name: &str) -> String {
    format!("{}/tests/programs/{name}", env!("CARGO_MANIFEST_DIR"))
}
