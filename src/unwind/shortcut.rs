//! Most stacks are ordinary frames from the second on, for which three registers are enough.
//!
//! Walking only those is far cheaper. It gives the frames that their rules would, or none.

use super::Chain;
use super::machine::{Frame, Stack};
use super::rule::Step;
use super::sites::{Info, Site, Sites, Stop};

/// Appends the callers of `frame`, which is at the return address `site`, if ordinary frames lead
/// all the way to the thread's first. Otherwise it may have appended some.
#[inline(never)]
pub fn walk(
    frame: &Frame,
    mut site: Site,
    stack: &Stack,
    sites: &mut Sites,
    chain: &mut Chain,
) -> Option<()> {
    let (mut sp, mut fp) = (frame.sp(), frame.get(frame.abi.fp));
    while chain.len() < Chain::MAX_LEN {
        let Info::Rule(rule) = site.info else { return None };
        let (is_by_fp, size, lowest, return_slot, fp_slot) = match sites.step(rule, frame.abi) {
            Step::FirstFrame => return Some(()),
            Step::Other => return None,
            Step::Ordinary { is_by_fp, size, lowest, return_slot, fp_slot } => {
                (is_by_fp, size, lowest, return_slot, fp_slot)
            }
        };
        let cfa =
            if is_by_fp { fp } else { sp }.wrapping_add_signed(size.into()) & stack.address_mask;
        let saved = stack.below(cfa, lowest.into()).filter(|_| cfa > sp)?;
        let pc = frame.as_code(stack.word_of(saved, return_slot.into())?);
        if let Some(slot) = fp_slot {
            fp = stack.word_of(saved, slot.into())?;
        }
        if pc == 0 {
            return Some(());
        }
        (site, sp) = (sites.get(pc, Stop::Called)?, cfa);
        chain.push(pc.wrapping_sub(site.step_back.into()), sp);
    }
    None
}
