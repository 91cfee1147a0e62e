//! Call stacks as a tree, so that each is one integer and they share their outer frames.

use std::hash::Hash;

use super::FrameId;
use crate::intern::{Interner, handle};

handle! {
    /// A call stack, interned as its innermost frame and the stack that called it.
    pub struct StackId;
}

impl StackId {
    pub const EMPTY: StackId = StackId(u32::MAX);
}

/// Stacks of frames of type `F`. A caller's id is always less than those of the stacks that it calls.
pub struct Stacks<F = FrameId> {
    nodes: Interner<StackId, (StackId, F)>,
    /// The last stack, outermost first. The next one usually differs only near its top.
    last: Vec<(F, StackId)>,
}

impl<F> Default for Stacks<F> {
    fn default() -> Self {
        Stacks { nodes: Interner::default(), last: Vec::new() }
    }
}

impl<F: Copy + Eq + Hash> Stacks<F> {
    /// `frames` are innermost first.
    pub fn intern(&mut self, frames: &[F]) -> StackId {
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

    /// The stack in which `caller` has called `frame`.
    pub fn push(&mut self, caller: StackId, frame: F) -> StackId {
        self.nodes.intern((caller, frame))
    }

    /// The caller of `stack` and its innermost frame, unless it is empty.
    pub fn pop(&self, stack: StackId) -> Option<(StackId, F)> {
        (stack != StackId::EMPTY).then(|| self.nodes[stack])
    }

    /// Every stack with its caller and innermost frame, callers first.
    pub fn iter(&self) -> impl Iterator<Item = (StackId, StackId, F)> {
        self.nodes.iter().map(|(stack, &(caller, frame))| (stack, caller, frame))
    }

    /// The frames of `stack`, innermost first.
    pub fn frames(&self, mut stack: StackId) -> impl Iterator<Item = F> {
        std::iter::from_fn(move || {
            let (caller, frame) = self.pop(stack)?;
            stack = caller;
            Some(frame)
        })
    }
}
