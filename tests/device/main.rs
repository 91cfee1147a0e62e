//! Tests on an emulated phone, through adb. `tests/device/run` boots it; without that they skip.

#![cfg(target_os = "linux")]

#[path = "../cli/harness/mod.rs"]
mod harness;

mod device;

mod guest;
mod record;
mod startup;
mod stat;
