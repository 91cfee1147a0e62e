//! Call stacks as a tree, so that each is one integer and they share their outer frames.

use std::hash::Hash;

use crate::base::intern::{Handle, Interner, handle};

handle! {
    /// A call stack, interned as its innermost frame and the stack that called it.
    pub struct StackId;
}

impl StackId {
    pub const EMPTY: StackId = StackId(u32::MAX);
}

/// Stacks of frames of type `F`. A caller's id is always less than those of the stacks that it calls.
pub struct Stacks<F> {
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
    #[inline]
    pub fn push(&mut self, caller: StackId, frame: F) -> StackId {
        self.nodes.intern((caller, frame))
    }

    /// The caller of `stack` and its innermost frame, unless it is empty.
    #[inline]
    pub fn pop(&self, stack: StackId) -> Option<(StackId, F)> {
        (stack != StackId::EMPTY).then(|| self.nodes[stack])
    }

    /// Every stack with its caller and innermost frame, callers first.
    pub fn iter(&self) -> impl Iterator<Item = (StackId, StackId, F)> {
        self.nodes.iter().map(|(stack, &(caller, frame))| (stack, caller, frame))
    }

    /// The part of [`Stacks::iter`] that is among `stacks` or their callers.
    pub fn reachable(
        &self,
        stacks: impl Iterator<Item = StackId>,
    ) -> impl Iterator<Item = (StackId, StackId, F)> {
        let mut is_reached = vec![false; self.nodes.len()];
        for mut stack in stacks {
            while let Some((caller, _)) = self.pop(stack)
                && !std::mem::replace(&mut is_reached[stack.index()], true)
            {
                stack = caller;
            }
        }
        self.iter().filter(move |(stack, ..)| is_reached[stack.index()])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_share_their_callers_and_only_used_ones_are_reachable() {
        let mut stacks = Stacks::default();
        let [parse, _, draw] = ["cba", "xa", "dba"].map(|it| stacks.intern(it.as_bytes()));
        assert_eq!(stacks.intern(b"cba"), parse);
        assert_eq!(stacks.pop(parse).unwrap().0, stacks.pop(draw).unwrap().0);
        assert_eq!(Vec::from_iter(stacks.frames(draw)), b"dba");
        let reached = stacks.reachable([draw, parse].into_iter()).map(|(_, _, frame)| frame);
        assert_eq!(Vec::from_iter(reached), b"abcd");
    }
}
