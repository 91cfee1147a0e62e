//! The stacks of recent samples with short call chains. Those repeat often, and long ones seldom.

use crate::base::bytes::Words;
use crate::base::intern::{GOLDEN_RATIO, boxed_array};
use crate::profile::stacks::StackId;

const LONGEST: usize = 16;
const CACHE_BITS: u32 = 12;

/// All that a sample's stack depends on.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// Of the address space that was sampled, and of the other.
    pub versions: [u64; 2],
    pub ip: u64,
    pub chain: Words<'a>,
}

#[derive(Clone, Copy)]
struct Slot {
    versions: [u64; 2],
    ip: u64,
    chain: [u64; LONGEST],
    len: u32,
    stack: StackId,
}

pub struct ShortChains(Box<[Slot; 1 << CACHE_BITS]>);

impl Default for ShortChains {
    fn default() -> ShortChains {
        let (versions, chain, stack) = ([0; 2], [0; LONGEST], StackId::EMPTY);
        ShortChains(boxed_array(Slot { versions, ip: 0, chain, len: u32::MAX, stack }))
    }
}

impl ShortChains {
    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Option<StackId> {
        let slot = self.slot(key)?;
        let mut differences = (slot.versions[0] ^ key.versions[0])
            | (slot.versions[1] ^ key.versions[1])
            | (slot.ip ^ key.ip)
            | u64::from(slot.len ^ key.chain.len() as u32);
        for (known, word) in slot.chain.iter().zip(key.chain.iter()) {
            differences |= known ^ word;
        }
        (differences == 0).then_some(slot.stack)
    }

    pub fn insert(&mut self, key @ Key { versions, ip, chain }: Key, stack: StackId) {
        if let Some(slot) = self.slot(key) {
            (slot.versions, slot.ip, slot.len, slot.stack) =
                (versions, ip, chain.len() as u32, stack);
            slot.chain.iter_mut().zip(chain.iter()).for_each(|(known, word)| *known = word);
        }
    }

    #[inline(always)]
    fn slot(&mut self, key: Key) -> Option<&mut Slot> {
        if key.chain.len() > LONGEST {
            return None;
        }
        let mut hash = key.ip ^ key.versions[0];
        for word in key.chain.iter() {
            hash = hash.wrapping_add(word).wrapping_mul(GOLDEN_RATIO);
        }
        Some(&mut self.0[(hash.wrapping_mul(GOLDEN_RATIO) >> (64 - CACHE_BITS)) as usize])
    }
}
