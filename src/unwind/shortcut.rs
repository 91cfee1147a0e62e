//! Most stacks are ordinary frames from the second on, for which three registers are enough.
//!
//! Walking only those is far cheaper. It gives the frames that their rules would, or none. And a walk
//! depends only on those registers and on the words that it reads. So where it meets the thread's last
//! walk, and those words are unchanged, the rest is the same.

use super::Chain;
use super::machine::{Abi, Frame, Stack};
use super::rule::{Rule, Value};
use super::sites::{Info, Sites, Stop};
use crate::base::intern::{GOLDEN_RATIO, boxed_array};

const CACHE_BITS: u32 = 12;

/// Stacks that share one only find less in common.
const LAST_WALKS: usize = 32;

/// What the rule at a return address does to the pc, sp and fp.
#[derive(Clone, Copy, Default)]
struct Step {
    kind: Kind,
    step_back: u8,
    size: i32,
    /// Registers are saved in this many bytes below the CFA. The slots count from the first of those.
    saved: u16,
    return_slot: u16,
    fp_slot: Option<u16>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    /// The CFA is `size` above that register.
    BySp,
    ByFp,
    FirstFrame,
    /// It needs other registers, or has no rule.
    #[default]
    Other,
}

impl Step {
    fn of(rule: &Rule, abi: &Abi) -> Option<Step> {
        let Some(return_register) = rule.return_register else {
            return Some(Step { kind: Kind::FirstFrame, ..Step::default() });
        };
        let &Value::Register(base, size) = &rule.cfa else { return None };
        let is_below_cfa = |&(register, offset): &(_, i32)| {
            register != abi.sp && offset <= -i32::from(abi.arch.word_size())
        };
        let is_ordinary = rule.is_plain()
            && [abi.sp, abi.fp].contains(&base)
            && rule.saved.iter().all(is_below_cfa);
        let lowest = rule.saved.iter().map(|it| it.1).min().filter(|_| is_ordinary)?;
        let saved = u16::try_from(lowest.checked_neg()?).ok()?;
        // Of two slots for a register, the later counts.
        let slot = |register| {
            rule.saved.iter().rfind(|it| it.0 == register).map(|it| (it.1 - lowest) as u16)
        };
        Some(Step {
            kind: if base == abi.fp { Kind::ByFp } else { Kind::BySp },
            step_back: 0,
            size: size.try_into().ok()?,
            saved,
            return_slot: slot(return_register)?,
            fp_slot: slot(abi.fp),
        })
    }
}

/// A frame that a walk stepped out of.
#[derive(Clone, Copy)]
struct Visit {
    /// Its sp, pc and fp.
    registers: [u64; 3],
    /// The address and value of the return address, and of the saved fp or else the same again.
    reads: [(u64, u64); 2],
}

/// A walk that reached the first frame. Each visit gave the caller at its index, if there was one.
#[derive(Default)]
struct Walk {
    version: u64,
    visits: Vec<Visit>,
    ips: Vec<u64>,
    sps: Vec<u64>,
}

/// The steps of recent return addresses, each with the version of its address space and the address.
struct Steps(Box<[([u64; 2], Step); 1 << CACHE_BITS]>);

pub struct Shortcut {
    steps: Steps,
    last_walks: [Walk; LAST_WALKS],
    visits: Vec<Visit>,
}

impl Default for Shortcut {
    fn default() -> Shortcut {
        let steps = Steps(boxed_array(Default::default()));
        Shortcut { steps, last_walks: Default::default(), visits: Vec::new() }
    }
}

impl Shortcut {
    /// Appends the callers of `frame`, which is at a return address, if ordinary frames lead all the
    /// way to the thread's first. Otherwise it may have appended some.
    pub fn walk(
        &mut self,
        frame: &Frame,
        stack: &Stack,
        sites: &mut Sites,
        chain: &mut Chain,
    ) -> Option<()> {
        // Registers are numbered by the size of a word.
        let version = sites.space.version() << 4 | stack.word_size;
        // Threads' stacks are mostly a megabyte or more apart.
        let index = (frame.sp() >> 20).wrapping_mul(GOLDEN_RATIO) >> 32;
        let (index, first) = (index as usize % LAST_WALKS, chain.len());
        let last = &mut self.last_walks[index];
        if last.version != version {
            last.version = version;
            last.visits.clear();
        }
        let shared = match stack.word_size {
            8 => self.walk_to_last::<8>(index, frame, stack, sites, chain),
            _ => self.walk_to_last::<4>(index, frame, stack, sites, chain),
        }?;
        let last = &mut self.last_walks[index];
        let left = last.visits.len() - shared;
        replace_start(&mut last.visits, left, &self.visits);
        for (all, of_last) in [(&mut chain.ips, &mut last.ips), (&mut chain.sps, &mut last.sps)] {
            let new = all.len() - first;
            replace_start(of_last, if shared == 0 { of_last.len() } else { left }, &all[first..]);
            all.extend_from_slice(&of_last[new..]);
        }
        (chain.len() < Chain::MAX_LEN).then_some(())
    }

    /// Walks until the first frame, or until the rest is that of the last walk with this `index`.
    /// Returns how many of that one's visits still hold.
    #[inline(never)]
    fn walk_to_last<const SIZE: usize>(
        &mut self,
        index: usize,
        frame: &Frame,
        stack: &Stack,
        sites: &mut Sites,
        chain: &mut Chain,
    ) -> Option<usize> {
        let Walk { version, ref visits, .. } = self.last_walks[index];
        let (mut rest, read) = (&visits[..], stack.reader::<SIZE>());
        let (mut sp, mut pc, mut fp) = (frame.sp(), frame.pc(), frame.get(frame.abi.fp));
        let mut step = *self.steps.at([version, pc], frame.abi, sites)?;
        self.visits.clear();
        for _ in chain.len()..Chain::MAX_LEN {
            while let [inner, outer @ ..] = rest
                && inner.registers[0] < sp
            {
                rest = outer;
            }
            if matches!(rest, [Visit { registers: [a, b, c], .. }, ..] if (*a, *b, *c) == (sp, pc, fp))
            {
                match first_changed(rest, read) {
                    Some(changed) => rest = &rest[changed + 1..],
                    None => return Some(rest.len()),
                }
            }
            let base = match step.kind {
                Kind::BySp => sp,
                Kind::ByFp => fp,
                Kind::FirstFrame => return Some(0),
                Kind::Other => return None,
            };
            let cfa = base.wrapping_add_signed(step.size.into()) & stack.address_mask;
            stack.below(cfa, step.saved.into()).filter(|_| cfa > sp)?;
            let slot = |slot: u16| {
                let address = cfa.wrapping_sub((step.saved - slot).into());
                Some((address, read(address)?))
            };
            let reads = [slot(step.return_slot)?, slot(step.fp_slot.unwrap_or(step.return_slot))?];
            self.visits.push(Visit { registers: [sp, pc, fp], reads });
            (sp, pc) = (cfa, frame.as_code(reads[0].1));
            fp = if step.fp_slot.is_some() { reads[1].1 } else { fp };
            if pc == 0 {
                return Some(0);
            }
            step = *self.steps.at([version, pc], frame.abi, sites)?;
            chain.push(pc.wrapping_sub(step.step_back.into()), sp);
        }
        None
    }
}

/// Puts `new` in the place of the first `len` of `list`.
#[inline(always)]
fn replace_start<T: Copy>(list: &mut Vec<T>, len: usize, new: &[T]) {
    if len != 0 || !new.is_empty() {
        list.splice(..len, new.iter().copied());
    }
}

/// The first of `visits` that would now read something else.
#[inline(never)]
fn first_changed(visits: &[Visit], read: impl Fn(u64) -> Option<u64>) -> Option<usize> {
    let mut left = visits.iter();
    while let Some(&Visit { reads: [first, second], .. }) = left.next() {
        if read(first.0) != Some(first.1) || read(second.0) != Some(second.1) {
            return Some(visits.len() - left.len() - 1);
        }
    }
    None
}

impl Steps {
    #[inline(always)]
    fn at(&mut self, key @ [version, pc]: [u64; 2], abi: &Abi, sites: &mut Sites) -> Option<&Step> {
        let index = (pc ^ version << 32).wrapping_mul(GOLDEN_RATIO) >> (64 - CACHE_BITS);
        let slot = &mut self.0[index as usize];
        if slot.0[1] != pc || slot.0[0] != version {
            *slot = (key, look_up(pc, abi, sites)?);
        }
        Some(&slot.1)
    }
}

#[cold]
fn look_up(pc: u64, abi: &Abi, sites: &mut Sites) -> Option<Step> {
    let site = sites.get(pc, Stop::Called)?;
    let step =
        if let Info::Rule(rule) = site.info { Step::of(sites.rule(rule), abi) } else { None };
    Some(Step { step_back: site.step_back, ..step.unwrap_or_default() })
}
