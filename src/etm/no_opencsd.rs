//! Stands in for `opencsd.rs` in a build without the library.

use anyhow::{Result, anyhow};

use super::items::Client;
use super::{Depth, TraceUnit};

fn absence() -> anyhow::Error {
    anyhow!(
        "this build has no ETM decoder; on Linux with glibc or on macOS, `cargo install` builds one"
    )
}

pub fn check_decoder() -> Result<()> {
    Err(absence())
}

pub enum Tree {}

impl Tree {
    pub fn new(_: &TraceUnit, _: Depth) -> Result<Tree> {
        Err(absence())
    }

    pub fn reset(&mut self, _: &mut dyn Client) {
        match *self {}
    }

    pub fn feed(&mut self, _: u32, _: &[u8], _: &mut dyn Client) -> Result<(), usize> {
        match *self {}
    }
}
