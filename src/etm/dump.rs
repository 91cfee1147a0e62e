//! `--dump-etm`: a trace as text, in the words of OpenCSD's own printers.

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::frames::Frame;
use super::items::{Element, Packet};
use super::{Listener, Source};

/// Which stages of decoding to print.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stages {
    pub frames: bool,
    pub packets: bool,
    pub elements: bool,
}

pub struct Dump<'a> {
    stages: Stages,
    out: &'a mut dyn Write,
    result: io::Result<()>,
}

impl<'a> Dump<'a> {
    pub fn new(stages: Stages, out: &'a mut dyn Write) -> Dump<'a> {
        Dump { stages, out, result: Ok(()) }
    }

    /// Whether everything was written.
    pub fn finish(self) -> io::Result<()> {
        self.result
    }

    fn line(&mut self, line: fmt::Arguments) {
        if self.result.is_ok() {
            self.result = writeln!(self.out, "{line}");
        }
    }
}

impl Listener for Dump<'_> {
    fn frame(&mut self, index: u32, frame: &Frame) {
        if self.stages.frames {
            let bytes: String = frame.iter().map(|byte| format!("{byte:02x} ")).collect();
            self.line(format_args!("Frame Data; Index{index:7};    RAW_PACKED; {bytes}"));
        }
    }

    fn reset(&mut self, id: u8) {
        if self.stages.packets {
            self.line(format_args!("ID:{id:x}\tRESET operation on trace decode path"));
        }
    }

    fn packet(&mut self, source: &Source, index: u32, _: &Packet, text: &dyn Display) {
        if self.stages.packets {
            self.line(format_args!("Idx:{index}; ID:{:x}; {text}", source.id));
        }
    }

    fn element(&mut self, source: &Source, index: u32, _: &Element, text: &dyn Display) {
        if self.stages.elements {
            self.line(format_args!("Idx:{index}; ID:{:x}; {text}", source.id));
        }
    }
}
