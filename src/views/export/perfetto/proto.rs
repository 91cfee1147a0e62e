//! The messages of Perfetto's trace that we write. It is proto2, so a zero differs from nothing.

use prost::Message;

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, optional, tag = 10)]
    pub sequence: Option<u32>,
    #[prost(uint32, optional, tag = 13)]
    pub sequence_flags: Option<u32>,
    #[prost(message, optional, tag = 59)]
    pub defaults: Option<Defaults>,
    #[prost(message, optional, tag = 12)]
    pub interned: Option<Interned>,
    #[prost(message, optional, tag = 6)]
    pub clock_snapshot: Option<ClockSnapshot>,
    #[prost(message, optional, tag = 2)]
    pub process_tree: Option<ProcessTree>,
    #[prost(message, optional, tag = 1)]
    pub ftrace: Option<FtraceBundle>,
    #[prost(message, optional, tag = 60)]
    pub track: Option<Track>,
    #[prost(message, optional, tag = 11)]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = 66)]
    pub perf_sample: Option<PerfSample>,
    #[prost(message, optional, tag = 37)]
    pub heap_profile: Option<HeapProfile>,
}

#[derive(Message)]
pub struct Defaults {
    #[prost(message, optional, tag = 12)]
    pub perf_sample: Option<PerfDefaults>,
}

#[derive(Message)]
pub struct PerfDefaults {
    #[prost(message, optional, tag = 1)]
    pub timebase: Option<Timebase>,
}

#[derive(Message)]
pub struct Timebase {
    #[prost(string, optional, tag = 10)]
    pub name: Option<String>,
}

/// Ids count from 1, and hold within one sequence of packets.
#[derive(Message)]
pub struct Interned {
    #[prost(message, repeated, tag = 5)]
    pub function_names: Vec<Text>,
    #[prost(message, repeated, tag = 6)]
    pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = 7)]
    pub callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = 16)]
    pub build_ids: Vec<Text>,
    #[prost(message, repeated, tag = 17)]
    pub mapping_paths: Vec<Text>,
    #[prost(message, repeated, tag = 19)]
    pub mappings: Vec<Mapping>,
}

#[derive(Message)]
pub struct Text {
    #[prost(uint64, optional, tag = 1)]
    pub id: Option<u64>,
    #[prost(bytes, optional, tag = 2)]
    pub text: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, optional, tag = 1)]
    pub id: Option<u64>,
    #[prost(uint64, optional, tag = 2)]
    pub build_id: Option<u64>,
    #[prost(uint64, repeated, packed = false, tag = 7)]
    pub path: Vec<u64>,
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint64, optional, tag = 1)]
    pub id: Option<u64>,
    #[prost(uint64, optional, tag = 2)]
    pub function_name: Option<u64>,
    #[prost(uint64, optional, tag = 3)]
    pub mapping: Option<u64>,
    #[prost(uint64, optional, tag = 4)]
    pub address: Option<u64>,
}

/// Outermost first.
#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, optional, tag = 1)]
    pub id: Option<u64>,
    #[prost(uint64, repeated, packed = false, tag = 2)]
    pub frames: Vec<u64>,
}

#[derive(Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = 1)]
    pub clocks: Vec<Clock>,
}

#[derive(Message)]
pub struct Clock {
    #[prost(uint32, optional, tag = 1)]
    pub id: Option<u32>,
    #[prost(uint64, optional, tag = 2)]
    pub timestamp: Option<u64>,
}

#[derive(Message)]
pub struct ProcessTree {
    #[prost(message, repeated, tag = 1)]
    pub processes: Vec<Process>,
    #[prost(message, repeated, tag = 2)]
    pub threads: Vec<Thread>,
}

#[derive(Message)]
pub struct Process {
    #[prost(int32, optional, tag = 1)]
    pub pid: Option<i32>,
    #[prost(string, repeated, tag = 3)]
    pub cmdline: Vec<String>,
}

#[derive(Message)]
pub struct Thread {
    #[prost(int32, optional, tag = 1)]
    pub tid: Option<i32>,
    #[prost(string, optional, tag = 2)]
    pub name: Option<String>,
    #[prost(int32, optional, tag = 3)]
    pub pid: Option<i32>,
}

#[derive(Message)]
pub struct FtraceBundle {
    #[prost(uint32, optional, tag = 1)]
    pub cpu: Option<u32>,
    #[prost(message, repeated, tag = 2)]
    pub events: Vec<FtraceEvent>,
}

#[derive(Message)]
pub struct FtraceEvent {
    #[prost(uint64, optional, tag = 1)]
    pub timestamp: Option<u64>,
    #[prost(uint32, optional, tag = 2)]
    pub tid: Option<u32>,
    #[prost(message, optional, tag = 4)]
    pub switch: Option<SchedSwitch>,
    #[prost(uint32, optional, tag = 5)]
    pub common_flags: Option<u32>,
    #[prost(message, optional, tag = 20)]
    pub waking: Option<SchedWaking>,
}

#[derive(Message)]
pub struct SchedSwitch {
    #[prost(string, optional, tag = 1)]
    pub prev_comm: Option<String>,
    #[prost(int32, optional, tag = 2)]
    pub prev_tid: Option<i32>,
    #[prost(int64, optional, tag = 4)]
    pub prev_state: Option<i64>,
    #[prost(string, optional, tag = 5)]
    pub next_comm: Option<String>,
    #[prost(int32, optional, tag = 6)]
    pub next_tid: Option<i32>,
}

#[derive(Message)]
pub struct SchedWaking {
    #[prost(string, optional, tag = 1)]
    pub comm: Option<String>,
    #[prost(int32, optional, tag = 2)]
    pub tid: Option<i32>,
    #[prost(int32, optional, tag = 5)]
    pub target_cpu: Option<i32>,
}

#[derive(Message)]
pub struct Track {
    #[prost(uint64, optional, tag = 1)]
    pub uuid: Option<u64>,
    #[prost(string, optional, tag = 2)]
    pub name: Option<String>,
    #[prost(message, optional, tag = 3)]
    pub process: Option<TrackOwner>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<TrackOwner>,
    #[prost(uint64, optional, tag = 5)]
    pub parent: Option<u64>,
}

/// A process has no `tid`.
#[derive(Message)]
pub struct TrackOwner {
    #[prost(int32, optional, tag = 1)]
    pub pid: Option<i32>,
    #[prost(int32, optional, tag = 2)]
    pub tid: Option<i32>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = 4)]
    pub annotations: Vec<Annotation>,
    #[prost(int32, optional, tag = 9)]
    pub kind: Option<i32>,
    #[prost(uint64, optional, tag = 11)]
    pub track: Option<u64>,
    #[prost(string, optional, tag = 23)]
    pub name: Option<String>,
}

#[derive(Message)]
pub struct Annotation {
    #[prost(bool, optional, tag = 2)]
    pub flag: Option<bool>,
    #[prost(string, optional, tag = 10)]
    pub name: Option<String>,
}

#[derive(Message)]
pub struct PerfSample {
    #[prost(uint32, optional, tag = 1)]
    pub cpu: Option<u32>,
    #[prost(uint32, optional, tag = 2)]
    pub pid: Option<u32>,
    #[prost(uint32, optional, tag = 3)]
    pub tid: Option<u32>,
    #[prost(uint64, optional, tag = 4)]
    pub callstack: Option<u64>,
    #[prost(int32, optional, tag = 5)]
    pub cpu_mode: Option<i32>,
    #[prost(uint64, optional, tag = 6)]
    pub timebase_count: Option<u64>,
}

#[derive(Message)]
pub struct HeapProfile {
    #[prost(message, repeated, tag = 5)]
    pub dumps: Vec<HeapDump>,
    #[prost(uint64, optional, tag = 7)]
    pub index: Option<u64>,
}

#[derive(Message)]
pub struct HeapDump {
    #[prost(uint64, optional, tag = 1)]
    pub pid: Option<u64>,
    #[prost(message, repeated, tag = 2)]
    pub samples: Vec<HeapSample>,
    #[prost(uint64, optional, tag = 9)]
    pub timestamp: Option<u64>,
    #[prost(string, optional, tag = 11)]
    pub heap_name: Option<String>,
    #[prost(uint64, optional, tag = 12)]
    pub sampling_interval: Option<u64>,
}

/// The figures are since the start.
#[derive(Message)]
pub struct HeapSample {
    #[prost(uint64, optional, tag = 1)]
    pub callstack: Option<u64>,
    #[prost(uint64, optional, tag = 2)]
    pub allocated: Option<u64>,
    #[prost(uint64, optional, tag = 3)]
    pub freed: Option<u64>,
    #[prost(uint64, optional, tag = 5)]
    pub allocations: Option<u64>,
    #[prost(uint64, optional, tag = 6)]
    pub frees: Option<u64>,
}
