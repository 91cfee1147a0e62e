//! The bulk of the report: its stacks and samples, as columns of numbers. `page/data.js` reads them.
//!
//! Each number is LEB128. The whole is compressed with zlib, and then spelt in Base64.
//!
//! | columns | one number for each | which is |
//! |---|---|---|
//! | functions | frame | its function |
//! | callers | stack but the empty one, 0 | how many stacks back its caller is |
//! | frames | such stack | its innermost frame |
//! | times, weights, stacks | sample, track by track | the ticks since the one before; its weight; its stack |
//! | unfolded stacks | the same, if any was folded | its stack as it was recorded |
//! | chances | the same, in a comparison of heaps | its block's chance, times [`CERTAIN`] |
//! | starts, lengths, titles | section, lane by lane | the time since the one before; its own; twice its title, plus 1 if it is partial |

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::encode_varint;

use super::header::Contents;
use crate::base::intern::Handle;
use crate::profile::StackId;

const CERTAIN: f32 = (1 << 24) as f32;

/// The page's number for one of its stacks.
fn number(stack: StackId) -> u64 {
    if stack == StackId::EMPTY { 0 } else { stack.index() as u64 + 1 }
}

/// The steps between numbers that are in order.
fn steps(numbers: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    numbers.scan(0, |last, number| Some(number.saturating_sub(std::mem::replace(last, number))))
}

pub fn pack(contents: &Contents) -> io::Result<Vec<u8>> {
    let &Contents { frames, samples, sections, timeline, config, .. } = contents;
    let mut packed = ZlibEncoder::new(Vec::new(), Compression::default());
    let mut column = |numbers: &mut dyn Iterator<Item = u64>| {
        let mut bytes = Vec::new();
        numbers.for_each(|number| encode_varint(number, &mut bytes));
        packed.write_all(&bytes)
    };
    column(&mut frames.function_of.iter().map(|function| function.index() as u64))?;
    column(&mut frames.stacks.iter().map(|(stack, caller, _)| number(stack) - number(caller)))?;
    column(&mut frames.stacks.iter().map(|(_, _, frame)| frame as u64))?;
    for (track, points) in &samples.tracks {
        let stretch = &timeline.stretches[track.input];
        column(&mut steps(points.iter().map(|it| stretch.place(it.time) / timeline.tick)))?;
        column(&mut points.iter().map(|it| it.weight))?;
        for (view, shortened) in frames.shortened.iter().enumerate() {
            column(&mut points.iter().map(|it| number(shortened[it.stacks[view].index()])))?;
        }
        if config.comparison.as_ref().is_some_and(|it| it.is_memory) {
            column(&mut points.iter().map(|it| (it.chance * CERTAIN).round() as u64))?;
        }
    }
    for slices in sections.lanes.values() {
        let starts = slices.iter().map(|it| timeline.stretches[it.input].place(it.time.start));
        column(&mut steps(starts))?;
        column(&mut slices.iter().map(|it| it.time.end - it.time.start))?;
        column(
            &mut slices.iter().map(|it| 2 * it.title.index() as u64 + u64::from(it.is_partial)),
        )?;
    }
    Ok(BASE64_STANDARD_NO_PAD.encode(packed.finish()?).into_bytes())
}
