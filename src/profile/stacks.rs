//! Call stacks as a tree, so that each is one integer and they share their outer frames.

use super::FrameId;
use crate::intern::{Interner, handle};

handle! {
    /// A call stack, interned as its innermost frame and the stack that called it.
    pub struct StackId;
}

impl StackId {
    pub const EMPTY: StackId = StackId(u32::MAX);
}

#[derive(Default)]
pub struct Stacks {
    nodes: Interner<StackId, (StackId, FrameId)>,
    /// The last stack, outermost first. The next one usually differs only near its top.
    last: Vec<(FrameId, StackId)>,
}

impl Stacks {
    /// `frames` are innermost first.
    pub fn intern(&mut self, frames: &[FrameId]) -> StackId {
        let shared =
            self.last.iter().zip(frames.iter().rev()).take_while(|((a, _), b)| a == *b).count();
        self.last.truncate(shared);
        let mut stack = self.last.last().map_or(StackId::EMPTY, |&(_, stack)| stack);
        for &frame in frames.iter().rev().skip(shared) {
            stack = self.nodes.intern((stack, frame));
            self.last.push((frame, stack));
        }
        stack
    }

    /// The frames of `stack`, innermost first.
    pub fn frames(&self, mut stack: StackId) -> impl Iterator<Item = FrameId> {
        std::iter::from_fn(move || {
            let (caller, frame) = (stack != StackId::EMPTY).then(|| self.nodes[stack])?;
            stack = caller;
            Some(frame)
        })
    }
}
