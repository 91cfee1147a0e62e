//! The structures of the C interface. `simpleperf_report_lib.py` declares the same ones.

use std::ffi::{c_char, c_int};
use std::ptr::null;

#[repr(C)]
pub struct Sample {
    pub ip: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: *const c_char,
    pub time: u64,
    pub in_kernel: u32,
    pub cpu: u32,
    pub period: u64,
    pub address: u64,
}

#[repr(C)]
pub struct TracingField {
    pub name: *const c_char,
    pub offset: u32,
    pub element_size: u32,
    pub element_count: u32,
    pub is_signed: u32,
    pub is_dynamic: u32,
}

#[repr(C)]
pub struct TracingFormat {
    pub size: u32,
    pub field_count: u32,
    pub fields: *const TracingField,
}

#[repr(C)]
pub struct Event {
    pub name: *const c_char,
    pub format: TracingFormat,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
}

#[repr(C)]
pub struct Symbol {
    pub library: *const c_char,
    pub vaddr: u64,
    pub name: *const c_char,
    pub start: u64,
    pub len: u64,
    pub mapping: *const Mapping,
}

impl Symbol {
    /// Ends a list.
    pub const END: Symbol =
        Symbol { library: null(), vaddr: 0, name: null(), start: 0, len: 0, mapping: null() };
}

#[repr(C)]
pub struct Frame {
    pub ip: u64,
    pub symbol: Symbol,
}

#[repr(C)]
pub struct CallChain {
    pub len: u32,
    pub callers: *const Frame,
}

#[repr(C)]
pub struct Counter {
    pub name: *const c_char,
    pub id: u64,
    pub total: u64,
}

#[repr(C)]
pub struct Counters {
    pub len: usize,
    pub counters: *const Counter,
}

#[repr(C)]
pub struct FeatureSection {
    pub data: *const u8,
    pub size: u32,
}

#[repr(C)]
pub struct BuildIdPair {
    /// 20 bytes.
    pub id: *const u8,
    pub path: *const c_char,
}

#[repr(C)]
pub struct FileAddress {
    pub path: *const c_char,
    pub offset: u64,
}

#[repr(C)]
pub struct Thread {
    pub pid: c_int,
    pub tid: c_int,
    pub name: *const c_char,
}

impl Thread {
    pub const NONE: Thread = Thread { pid: -1, tid: -1, name: null() };
}
