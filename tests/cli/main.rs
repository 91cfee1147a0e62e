//! Tests that run the `simpleperf` binary as its users do.

mod harness;

mod frame;
