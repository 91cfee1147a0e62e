//! A drop-in replacement for Android's CPU profiler, simpleperf.
//!
//! The product is the command line, which [`cli::main`] runs. `docs/architecture.md` shows the
//! modules behind it and the way data flows through them.

#![allow(dead_code)]

mod arch;
mod demangle;
mod events;
mod perfdata;

pub mod cli;
