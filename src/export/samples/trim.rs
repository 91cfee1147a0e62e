//! The part of a chain that is shown.

use crate::intern::Memo;
use crate::profile::{FrameId, Tables};

/// A caller at which a chain ends.
#[derive(Clone, Copy)]
enum Boundary {
    ThreadStart,
    Unmapped,
}

pub(super) struct Trimmer {
    keeps_callers: bool,
    drops_kernel: bool,
    boundaries: Memo<FrameId, Option<Boundary>>,
}

impl Trimmer {
    pub fn new(keeps_callers: bool, drops_kernel: bool) -> Trimmer {
        Trimmer { keeps_callers, drops_kernel, boundaries: Memo::default() }
    }

    /// The frames to show, if any are left, and whether they reach the start of their thread.
    pub fn trim<'a>(
        &mut self,
        frames: &'a [FrameId],
        tables: &Tables,
    ) -> Option<(&'a [FrameId], bool)> {
        let is_kept = |&frame: &FrameId| !(self.drops_kernel && tables[frame].in_kernel);
        let frames = &frames[frames.iter().position(is_kept)?..];
        let frames = if self.keeps_callers { frames } else { &frames[..1] };
        for (index, &frame) in frames.iter().enumerate().skip(1) {
            match *self.boundaries.get(frame, || boundary(frame, tables)) {
                Some(Boundary::ThreadStart) => return Some((&frames[..=index], true)),
                Some(Boundary::Unmapped) => return Some((&frames[..index], false)),
                None => {}
            }
        }
        Some((frames, false))
    }
}

/// Android Studio takes a chain for whole if it ends in one of two functions of bionic.
#[cold]
fn boundary(frame: FrameId, tables: &Tables) -> Option<Boundary> {
    let frame = tables[frame];
    let name = frame.symbol.map(|symbol| &tables[tables[symbol].mangled]);
    if matches!(name, Some("__libc_init" | "__start_thread"))
        && tables.libraries[frame.library].file_name() == "libc.so"
    {
        return Some(Boundary::ThreadStart);
    }
    frame.is_unmapped().then_some(Boundary::Unmapped)
}
