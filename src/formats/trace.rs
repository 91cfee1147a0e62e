//! The protobuf trace that `report-sample --protobuf` writes for Android Studio.
//!
//! After the magic and a version come records, each with a 32-bit length in front, and then a
//! length of zero. Names are bytes, since they need not be UTF-8.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use prost::encoding::{self, WireType, message};
use prost::{Message, Oneof};

use crate::base::bytes::{Buffer, Bytes, Cursor};

pub const MAGIC: &str = "SIMPLEPERF";
pub const VERSION: u16 = 1;

#[derive(Message)]
struct Envelope {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4, 5, 6")]
    record: Option<Record>,
}

#[derive(Oneof)]
pub enum Record {
    #[prost(message, tag = 1)]
    Sample(SampleMessage),
    #[prost(message, tag = 2)]
    Totals(Totals),
    #[prost(message, tag = 3)]
    File(File),
    #[prost(message, tag = 4)]
    Thread(ThreadMessage),
    #[prost(message, tag = 5)]
    MetaInfo(MetaInfo),
    #[prost(message, tag = 6)]
    Switch(Switch),
}

#[derive(Message)]
pub struct SampleMessage {
    #[prost(uint64, required, tag = 1)]
    pub time: u64,
    #[prost(int32, required, tag = 2)]
    pub tid: i32,
    /// Innermost first.
    #[prost(message, repeated, tag = 3)]
    pub frames: Vec<Frame>,
    #[prost(uint64, required, tag = 4)]
    pub period: u64,
    #[prost(uint32, required, tag = 5)]
    pub event: u32,
    #[prost(message, tag = 6)]
    pub failure: Option<UnwindFailure>,
}

#[derive(Clone, Copy, Message)]
pub struct Frame {
    #[prost(uint64, required, tag = 1)]
    pub vaddr: u64,
    #[prost(uint32, required, tag = 2)]
    pub file: u32,
    /// An index into the file's symbols, or -1.
    #[prost(int32, required, tag = 3)]
    pub symbol: i32,
    /// An index into [`EXECUTION_TYPES`].
    #[prost(uint32, optional, tag = 4)]
    pub execution: Option<u32>,
}

pub const EXECUTION_TYPES: [&str; 4] =
    ["native_method", "interpreted_jvm_method", "jit_jvm_method", "art_method"];

#[derive(Clone, Copy, Message)]
pub struct UnwindFailure {
    /// The code that the recording has.
    #[prost(uint32, required, tag = 1)]
    pub raw_code: u32,
    #[prost(uint64, required, tag = 2)]
    pub address: u64,
    /// An index into [`UNWIND_ERRORS`].
    #[prost(uint32, required, tag = 3)]
    pub code: u32,
}

pub const UNWIND_ERRORS: [&str; 9] = [
    "NONE",
    "UNKNOWN",
    "NOT_ENOUGH_STACK",
    "MEMORY_INVALID",
    "UNWIND_INFO",
    "INVALID_MAP",
    "MAX_FRAME_EXCEEDED",
    "REPEATED_FRAME",
    "INVALID_ELF",
];

#[derive(Message)]
pub struct Totals {
    #[prost(uint64, required, tag = 1)]
    pub samples: u64,
    #[prost(uint64, required, tag = 2)]
    pub lost: u64,
}

#[derive(Message)]
pub struct File {
    #[prost(uint32, required, tag = 1)]
    pub id: u32,
    #[prost(bytes, required, tag = 2)]
    pub path: Vec<u8>,
    #[prost(bytes, repeated, tag = 3)]
    pub symbols: Vec<Vec<u8>>,
    #[prost(bytes, repeated, tag = 4)]
    pub mangled_symbols: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct ThreadMessage {
    #[prost(uint32, required, tag = 1)]
    pub tid: u32,
    #[prost(uint32, required, tag = 2)]
    pub pid: u32,
    #[prost(bytes, required, tag = 3)]
    pub name: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct MetaInfo {
    #[prost(string, repeated, tag = 1)]
    pub events: Vec<String>,
    #[prost(string, optional, tag = 2)]
    pub app_package_name: Option<String>,
    #[prost(string, optional, tag = 3)]
    pub app_type: Option<String>,
    #[prost(string, optional, tag = 4)]
    pub android_sdk_version: Option<String>,
    #[prost(string, optional, tag = 5)]
    pub android_build_type: Option<String>,
    #[prost(bool, optional, tag = 6)]
    pub trace_offcpu: Option<bool>,
}

impl MetaInfo {
    /// The app's and the phone's metadata, by their keys in a recording's `meta_info`.
    pub fn entries(&mut self) -> [(&'static str, &mut Option<String>); 4] {
        [
            ("app_package_name", &mut self.app_package_name),
            ("app_type", &mut self.app_type),
            ("android_sdk_version", &mut self.android_sdk_version),
            ("android_build_type", &mut self.android_build_type),
        ]
    }
}

#[derive(Message)]
pub struct Switch {
    #[prost(bool, required, tag = 1)]
    pub is_on: bool,
    #[prost(uint64, required, tag = 2)]
    pub time: u64,
    #[prost(uint32, required, tag = 3)]
    pub tid: u32,
}

/// Twice what a sample in a recording has room for.
const MAX_FRAMES: usize = 16_384;

/// The records of a trace.
pub struct Reader {
    bytes: Bytes,
    position: usize,
}

impl Reader {
    pub fn new(bytes: &Bytes) -> Result<Reader> {
        let rest = bytes.strip_prefix(MAGIC.as_bytes());
        let mut f = Cursor(rest.context("it is not a trace from `report-sample --protobuf`")?);
        let version = f.u16()?;
        ensure!(
            version == VERSION,
            "it is a trace of version {version}, and only {VERSION} is known"
        );
        Ok(Reader { position: bytes.len() - f.0.len(), bytes: bytes.clone() })
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let mut f = Cursor(&self.bytes[self.position..]);
        let message = f.sized32().ok().context("the trace is cut short")?;
        if message.is_empty() {
            return Ok(None);
        }
        self.position = self.bytes.len() - f.0.len();
        let envelope = Envelope::decode(message).context("the trace is damaged")?;
        let record = envelope.record.context("the trace has a record of an unknown kind")?;
        if let Record::Sample(sample) = &record {
            let is_too_deep = sample.frames.len() > MAX_FRAMES;
            ensure!(!is_too_deep, "a stack is deeper than the limit of {MAX_FRAMES} frames");
        }
        Ok(Some(record))
    }
}

impl Iterator for Reader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.read().transpose()
    }
}

/// Room for a frame whose every field is as long as can be.
const LONGEST_FRAME: usize = 40;

/// An encoded [`Frame`] of a sample. Frames repeat, so each is encoded once.
#[derive(Clone, Copy)]
pub struct EncodedFrame {
    /// A fixed size makes copying it a few instructions.
    bytes: [u8; LONGEST_FRAME],
    len: u8,
}

impl From<Frame> for EncodedFrame {
    fn from(frame: Frame) -> EncodedFrame {
        let mut bytes = [0; LONGEST_FRAME];
        let mut rest = &mut bytes[..];
        message::encode(3, &frame, &mut rest);
        let len = (LONGEST_FRAME - rest.len()) as u8;
        EncodedFrame { bytes, len }
    }
}

pub struct Writer<'a> {
    out: &'a mut dyn Write,
    message: Vec<u8>,
    head: Buffer,
    fields: Buffer,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write) -> io::Result<Writer<'a>> {
        out.write_all(MAGIC.as_bytes())?;
        out.write_all(&VERSION.to_le_bytes())?;
        Ok(Writer { out, message: Vec::new(), head: Buffer::default(), fields: Buffer::default() })
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        self.message.clear();
        record.encode(&mut self.message);
        self.out.write_all(&(self.message.len() as u32).to_le_bytes())?;
        self.out.write_all(&self.message)
    }

    /// Writes what [`Writer::write`] would, if `sample` had `frames`.
    #[inline(always)]
    pub fn write_sample(
        &mut self,
        sample: &SampleMessage,
        frames: impl Iterator<Item = EncodedFrame>,
    ) -> io::Result<()> {
        let Writer { out, message, head, fields } = self;
        fields.clear();
        put_field(fields, 1, WireType::Varint, sample.time);
        put_field(fields, 2, WireType::Varint, sample.tid as u64);
        for frame in frames {
            fields.put_start_of(&frame.bytes, frame.len.into());
        }
        put_field(fields, 4, WireType::Varint, sample.period);
        put_field(fields, 5, WireType::Varint, sample.event.into());
        if let Some(failure) = &sample.failure {
            message.clear();
            message::encode(6, failure, message);
            fields.put(message);
        }

        let len = fields.len() as u64;
        head.clear();
        head.put(&((1 + encoding::encoded_len_varint(len)) as u32 + len as u32).to_le_bytes());
        put_field(head, 1, WireType::LengthDelimited, len);
        out.write_all(head)?;
        out.write_all(fields)
    }

    pub fn finish(self) -> io::Result<()> {
        self.out.write_all(&[0; 4])
    }
}

/// Appends a key whose `tag` is below 16, and a varint.
#[inline(always)]
fn put_field(out: &mut Buffer, tag: u8, kind: WireType, mut value: u64) {
    out.put(&[tag << 3 | kind as u8]);
    while value >= 0x80 {
        out.put(&[value as u8 | 0x80]);
        value >>= 7;
    }
    out.put(&[value as u8]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoded_frames_give_the_same_bytes() {
        let longest =
            Frame { vaddr: u64::MAX, file: u32::MAX, symbol: -1, execution: Some(u32::MAX) };
        let frames = vec![longest, Frame { vaddr: 0, file: 0, symbol: 0, execution: None }];
        let failure = Some(UnwindFailure { raw_code: 1, address: 1 << 40, code: 2 });
        let sample =
            SampleMessage { time: 1 << 50, tid: -2, frames, period: 300, event: 1, failure };
        let (mut quick, mut plain) = (Vec::new(), Vec::new());
        let frames = sample.frames.iter().map(|&frame| frame.into());
        Writer::new(&mut quick).unwrap().write_sample(&sample, frames).unwrap();
        Writer::new(&mut plain).unwrap().write(&Record::Sample(sample)).unwrap();
        assert_eq!(quick, plain);
    }
}
