//! Sharing out the weights of stacks among functions or lines.

use crate::base::intern::Handle;
use crate::profile::{EventId, FrameId, Totals};

/// The weight of the samples that fell in something, and of those that have it on their stack.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub own: u64,
    pub total: u64,
}

/// The weight of all the samples of `event`, and its shares by function.
pub fn function_shares(totals: &Totals, event: EventId) -> (u64, Vec<Share>) {
    let (tables, groups) = (&totals.tables, totals.sums.of_event(event));
    let shares =
        share_out(totals, event, tables.functions.len(), |it| [tables[it].function.index()]);
    (groups.fold(0, |total, (_, sum, _)| sum.weight.saturating_add(total)), shares)
}

/// The shares of `count` things, of which `things_at` says which a frame belongs to.
pub fn share_out<I: IntoIterator<Item = usize>>(
    totals: &Totals,
    event: EventId,
    count: usize,
    things_at: impl Fn(FrameId) -> I,
) -> Vec<Share> {
    // With the last group that added to each, so that a recursion counts once.
    let mut shares = vec![(Share::default(), usize::MAX); count];
    for (number, (group, sum, _)) in totals.sums.of_event(event).enumerate() {
        for (depth, frame) in totals.tables.stacks.frames(group.stack).enumerate() {
            for thing in things_at(frame) {
                let (share, last_group) = &mut shares[thing];
                if std::mem::replace(last_group, number) != number {
                    share.total = share.total.saturating_add(sum.weight);
                    share.own = share.own.saturating_add(if depth == 0 { sum.weight } else { 0 });
                }
            }
        }
    }
    shares.into_iter().map(|(share, _)| share).collect()
}
