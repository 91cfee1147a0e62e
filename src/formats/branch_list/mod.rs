//! Branch lists: the branches that programs took, by binary, free of processes and mappings.

mod container;
mod file;
mod old_file;
mod print;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use bstr::BString;
use rustc_hash::FxHashMap;

use crate::base::build_id::BuildId;

/// Identifies a binary across recordings and machines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinaryKey {
    pub path: BString,
    pub build_id: Option<BuildId>,
    pub kind: Kind,
    /// Whether its addresses are offsets in the file.
    pub has_offsets: bool,
    pub owner: Owner,
}

/// The package that a binary came with, as upstream's message, which we only pass on.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    #[default]
    Unknown,
    App(Vec<u8>),
    System(Vec<u8>),
}

impl BinaryKey {
    pub fn new(path: BString, build_id: Option<BuildId>, kind: Kind) -> BinaryKey {
        BinaryKey { path, build_id, kind, has_offsets: false, owner: Owner::Unknown }
    }

    /// The build id as the files have it.
    fn bare_id(&self) -> String {
        self.build_id.map(|id| id.to_string().split_off(2)).unwrap_or_default()
    }

    /// The build id as the outputs show it: zeros if there is none.
    pub fn shown_id(&self) -> BuildId {
        self.build_id.unwrap_or(BuildId([0; 20]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Elf,
    /// Unless `start` is 0, the addresses are those of a kernel whose `.text` was loaded there.
    Kernel {
        start: u64,
    },
    /// Where it was loaded, if the file says.
    KernelModule {
        start: u64,
        end: u64,
    },
}

/// What recorded the branches. The numbers are those of the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hardware {
    Etm = 1,
    Brbe,
    Spe,
    Lbr,
}

impl Hardware {
    const ALL: [Hardware; 4] = [Hardware::Etm, Hardware::Brbe, Hardware::Spe, Hardware::Lbr];

    fn name(self) -> &'static str {
        ["ETM traces", "BRBE samples", "SPE samples", "LBR samples"][self as usize - 1]
    }
}

/// A run of an instruction trace: its start address, and whether each branch was taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path {
    /// An address in the binary. Bit 0 marks Thumb code.
    pub start: u64,
    len: u32,
    /// The first branch is in the lowest bit. Bits beyond `len` are 0.
    bits: Vec<u8>,
}

impl Path {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn clear(&mut self) {
        self.len = 0;
        self.bits.clear();
    }

    pub fn push(&mut self, is_taken: bool) {
        let (byte, bit) = (self.len as usize / 8, self.len % 8);
        self.bits.resize(byte + 1, 0);
        self.bits[byte] |= u8::from(is_taken) << bit;
        self.len += 1;
    }

    pub fn outcomes(&self) -> impl DoubleEndedIterator<Item = bool> {
        (0..self.len as usize).map(|index| self.bits[index / 8] >> (index % 8) & 1 == 1)
    }
}

impl fmt::Binary for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcomes().rev().try_for_each(|is_taken| f.write_str(if is_taken { "1" } else { "0" }))
    }
}

/// How often each path through one binary was taken.
#[derive(Debug, Default, PartialEq)]
pub struct Paths(FxHashMap<Path, u64>);

impl Paths {
    pub fn add(&mut self, path: &Path, count: u64) {
        match self.0.get_mut(path) {
            Some(total) => *total = total.saturating_add(count),
            None => drop(self.0.insert(path.clone(), count)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, u64)> {
        self.0.iter().map(|(path, &count)| (path, count))
    }

    fn sorted(&self) -> Vec<(&Path, u64)> {
        let mut paths: Vec<_> = self.iter().collect();
        paths.sort_by(|(a, _), (b, _)| {
            a.start.cmp(&b.start).then_with(|| a.outcomes().cmp(b.outcomes()))
        });
        paths
    }
}

/// A sampled instruction, the CPU's record of its last branches, or both. Binaries are numbered from 1
/// in the order of [`BranchList::sampled_binaries`], and 0 stands for any other code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LbrSample {
    pub binary: u32,
    pub address: u64,
    /// Whether the instruction is a branch that SPE saw fall through.
    pub is_not_taken: bool,
    /// The latest first.
    pub branches: Vec<Branch>,
    /// How often it was seen.
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, prost::Message)]
pub struct Branch {
    #[prost(uint32, tag = 1)]
    pub from_binary: u32,
    #[prost(uint32, tag = 2)]
    pub to_binary: u32,
    #[prost(uint64, tag = 3)]
    pub from: u64,
    #[prost(uint64, tag = 4)]
    pub to: u64,
}

impl LbrSample {
    fn binaries(&mut self) -> impl Iterator<Item = &mut u32> {
        let ends = self.branches.iter_mut().flat_map(|it| [&mut it.from_binary, &mut it.to_binary]);
        std::iter::once(&mut self.binary).chain(ends)
    }
}

/// The paths of instruction traces (ETM), or samples of branches (LBR, BRBE, SPE).
#[derive(Debug, Default, PartialEq)]
pub struct BranchList {
    pub hardware: Option<Hardware>,
    pub paths: BTreeMap<BinaryKey, Paths>,
    pub samples: Vec<LbrSample>,
    pub sampled_binaries: Vec<BinaryKey>,
}

impl BranchList {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.samples.is_empty()
    }

    /// Fails for a second kind, as their counts mean different things.
    pub fn note_hardware(&mut self, hardware: Option<Hardware>) -> Result<()> {
        if let Some((old, new)) = self.hardware.zip(hardware) {
            let is_stacks = |it| matches!(it, Hardware::Brbe | Hardware::Lbr);
            ensure!(
                old == new || is_stacks(old) && is_stacks(new),
                "the inputs mix {} with {}, whose counts mean different things; convert each kind by itself",
                old.name(),
                new.name()
            );
        }
        self.hardware = self.hardware.or(hardware);
        Ok(())
    }

    /// Adds what `other` has on the binaries that `rekey` keeps, under the keys that it gives.
    pub fn merge(
        &mut self,
        other: BranchList,
        rekey: &dyn Fn(BinaryKey) -> Option<BinaryKey>,
    ) -> Result<()> {
        self.note_hardware(other.hardware)?;
        for (key, paths) in other.paths {
            match rekey(key).map(|key| self.paths.entry(key).or_default()) {
                Some(known) if known.0.is_empty() => *known = paths,
                Some(known) => paths.iter().for_each(|(path, count)| known.add(path, count)),
                None => {}
            }
        }
        let mut numbers = vec![0];
        for key in other.sampled_binaries {
            numbers.push(rekey(key).map_or(0, |key| self.number(key)));
        }
        for mut sample in other.samples {
            sample.binaries().for_each(|number| *number = numbers[*number as usize]);
            if sample.binaries().any(|number| *number != 0) {
                self.samples.push(sample);
            }
        }
        Ok(())
    }

    /// The binary's number in [`LbrSample`]s.
    pub fn number(&mut self, key: BinaryKey) -> u32 {
        let binaries = &mut self.sampled_binaries;
        let index = binaries.iter().position(|known| *known == key).unwrap_or_else(|| {
            binaries.push(key);
            binaries.len() - 1
        });
        index as u32 + 1
    }
}
