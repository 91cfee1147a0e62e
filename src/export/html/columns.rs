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

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::encode_varint;
use rustc_hash::FxHashMap;

use super::samples::Samples;
use crate::annotate::Code;
use crate::intern::Handle;
use crate::profile::shaped::{Catalog, FunctionId, PlaceId};
use crate::profile::{StackId, Stacks};

/// The stacks as the page has them. A frame is a whole function, which makes for far fewer stacks
/// than addresses do, except at a place that a listing shows.
pub struct Frames {
    /// By frame. The first frames are the functions themselves.
    functions: Vec<FunctionId>,
    listed: FxHashMap<PlaceId, usize>,
    stacks: Stacks<usize>,
    /// By the catalog's stack.
    shortened: Vec<StackId>,
}

impl Frames {
    pub fn new<'a>(catalog: &Catalog, code: impl Iterator<Item = &'a Code>) -> Frames {
        let mut functions: Vec<FunctionId> = catalog.functions.iter().map(|(id, _)| id).collect();
        let mut listed = FxHashMap::default();
        let lines = code.flat_map(Code::listings).flat_map(|listing| &listing.lines);
        for &place in lines.flat_map(|line| &line.places) {
            listed.entry(place).or_insert_with(|| {
                functions.push(catalog[place].function);
                functions.len() - 1
            });
        }
        let (mut stacks, mut shortened) = (Stacks::default(), Vec::new());
        for (_, caller, place) in catalog.stacks.iter() {
            let caller = if caller == StackId::EMPTY { caller } else { shortened[caller.index()] };
            let frame = listed.get(&place).copied().unwrap_or(catalog[place].function.index());
            shortened.push(stacks.push(caller, frame));
        }
        Frames { functions, listed, stacks, shortened }
    }

    pub fn count(&self) -> usize {
        self.functions.len()
    }

    /// With the empty one.
    pub fn stack_count(&self) -> usize {
        self.stacks.iter().count() + 1
    }

    /// The frame of a place in a listing.
    pub fn of_listed(&self, place: PlaceId) -> usize {
        self.listed[&place]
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
    column(&mut frames.functions.iter().map(|function| function.index() as u64))?;
    column(&mut frames.stacks.iter().map(|(stack, caller, _)| number(stack) - number(caller)))?;
    column(&mut frames.stacks.iter().map(|(_, _, frame)| frame as u64))?;
    for points in samples.tracks.values() {
        let mut last = 0;
        let ticks = points.iter().map(|point| point.time / tick);
        column(&mut ticks.map(|ticks| ticks - std::mem::replace(&mut last, ticks)))?;
        column(&mut points.iter().map(|point| number(frames.shortened[point.stack.index()])))?;
        column(&mut points.iter().map(|point| point.weight))?;
    }
    Ok(base64(&packed.finish()?))
}

/// Without the padding, which browsers do not need.
fn base64(bytes: &[u8]) -> Vec<u8> {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let spell = |group: &[u8]| {
        let bits = (0..3).fold(0, |bits, i| bits << 8 | usize::from(*group.get(i).unwrap_or(&0)));
        (0..=group.len()).map(move |i| DIGITS[bits >> (18 - 6 * i) & 63])
    };
    bytes.chunks(3).flat_map(spell).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn base64_is_that_of_rfc_4648() {
        for (bytes, spelt) in
            [("", ""), ("foob", "Zm9vYg"), ("fooba", "Zm9vYmE"), ("foobar", "Zm9vYmFy")]
        {
            assert_eq!(super::base64(bytes.as_bytes()), spelt.as_bytes());
        }
    }
}
