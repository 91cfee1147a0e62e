//! Tests on an emulated phone, through adb. `tests/device/run` boots it; without that they are ignored.

#![cfg(target_os = "linux")]

#[path = "../cli/harness/mod.rs"]
mod harness;

mod android;
mod device;

mod aosp;
mod apps;
mod from_host;
mod guest;
mod heap;
mod live;
mod policy;
mod record;
mod seccomp;
mod sections;
mod stand_ins;
mod startup;
mod stat;
