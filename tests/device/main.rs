//! Tests on an emulated phone, through adb. `tests/device/run` boots it; without that they skip.

#![cfg(target_os = "linux")]

#[path = "../cli/harness/mod.rs"]
mod harness;

mod android;
mod device;

mod apps;
#[cfg(feature = "views")]
mod from_host;
mod guest;
mod heap;
mod live;
mod record;
mod stand_ins;
mod startup;
mod stat;
