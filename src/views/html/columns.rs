//! The bulk of the report: its stacks and samples, as columns of numbers. `page/data.js` reads them.
//!
//! Each number is LEB128. The whole is compressed with zlib, and then spelt in Base64.
//!
//! | column | one number for each | which is |
//! |---|---|---|
//! | functions | frame | its function |
//! | callers | stack but the empty one, 0 | how many stacks back its caller is |
//! | frames | such stack | its innermost frame |
//! | times, stacks, weights | sample, track by track | the ticks since the one before; its stack; its weight |

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::encode_varint;
use rustc_hash::FxHashMap;

use super::samples::Samples;
use crate::base::intern::{Handle, Interner, handle};
use crate::profile::{FrameId, FunctionId, StackId, Stacks, Tables};
use crate::views::annotate::Code;

handle! {
    /// A position in one of the page's lists.
    pub struct Row;
}

/// The stacks as the page has them. A frame is a whole function, which makes for far fewer stacks
/// than addresses do, except at an address that a listing shows.
pub struct Frames {
    /// Only those that samples have.
    pub functions: Interner<Row, FunctionId>,
    /// By frame. The first frames are the functions themselves.
    function_of: Vec<Row>,
    listed: FxHashMap<FrameId, usize>,
    stacks: Stacks<usize>,
    /// By the tables' stack.
    shortened: Vec<StackId>,
}

impl Frames {
    pub fn new<'a>(
        tables: &Tables,
        samples: &Samples,
        code: impl Iterator<Item = &'a Code>,
    ) -> Frames {
        let sampled = || samples.tracks.values().flatten().map(|point| point.stack);
        let mut functions = Interner::default();
        let mut rows = vec![Row::from_index(0); tables.frames.len()];
        for frame in tables.frames_in(sampled()) {
            rows[frame.index()] = functions.intern(tables[frame].function);
        }
        let mut function_of: Vec<Row> = functions.iter().map(|(row, _)| row).collect();
        let mut listed = FxHashMap::default();
        let lines = code.flat_map(Code::listings).flat_map(|listing| &listing.lines);
        for &frame in lines.flat_map(|line| &line.frames) {
            listed.entry(frame).or_insert_with(|| {
                function_of.push(rows[frame.index()]);
                function_of.len() - 1
            });
        }
        let (mut stacks, mut shortened) = (Stacks::default(), Vec::new());
        for (stack, caller, frame) in tables.stacks.reachable(sampled()) {
            let caller = if caller == StackId::EMPTY { caller } else { shortened[caller.index()] };
            shortened.resize(stack.index(), StackId::EMPTY);
            let frame = listed.get(&frame).copied().unwrap_or(rows[frame.index()].index());
            shortened.push(stacks.push(caller, frame));
        }
        Frames { functions, function_of, listed, stacks, shortened }
    }

    pub fn count(&self) -> usize {
        self.function_of.len()
    }

    /// With the empty one.
    pub fn stack_count(&self) -> usize {
        self.stacks.iter().count() + 1
    }

    /// The page's number for a frame in a listing.
    pub fn of_listed(&self, frame: FrameId) -> usize {
        self.listed[&frame]
    }
}

/// The page's number for one of its stacks.
fn number(stack: StackId) -> u64 {
    if stack == StackId::EMPTY { 0 } else { stack.index() as u64 + 1 }
}

pub fn pack(frames: &Frames, samples: &Samples, tick: u64) -> io::Result<Vec<u8>> {
    let mut packed = ZlibEncoder::new(Vec::new(), Compression::default());
    let mut column = |numbers: &mut dyn Iterator<Item = u64>| {
        let mut bytes = Vec::new();
        numbers.for_each(|number| encode_varint(number, &mut bytes));
        packed.write_all(&bytes)
    };
    column(&mut frames.function_of.iter().map(|function| function.index() as u64))?;
    column(&mut frames.stacks.iter().map(|(stack, caller, _)| number(stack) - number(caller)))?;
    column(&mut frames.stacks.iter().map(|(_, _, frame)| frame as u64))?;
    for points in samples.tracks.values() {
        let mut last = 0;
        let ticks = points.iter().map(|point| point.time / tick);
        column(&mut ticks.map(|ticks| ticks - std::mem::replace(&mut last, ticks)))?;
        column(&mut points.iter().map(|point| number(frames.shortened[point.stack.index()])))?;
        column(&mut points.iter().map(|point| point.weight))?;
    }
    Ok(BASE64_STANDARD_NO_PAD.encode(packed.finish()?).into_bytes())
}
