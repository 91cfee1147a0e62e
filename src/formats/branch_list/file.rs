//! Branch lists as `AndroidNativeBranchProfile` files.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result};
use prost::Message;

use super::container::{self, MESSAGE_LEN, StartMessage};
use super::{BinaryKey, Branch, BranchList, Hardware, Kind, LbrSample, Owner};
use crate::base::build_id::BuildId;
use crate::base::bytes::Cursor;

const MAGIC: &[u8; 28] = b"AndroidNativeBranchProfile\0\0";

#[derive(Message)]
struct ProfileMessage {
    /// A [`Hardware`].
    #[prost(uint32, tag = 1)]
    source: u32,
    /// The first stands for any other code.
    #[prost(message, repeated, tag = 2)]
    binaries: Vec<BinaryMessage>,
    #[prost(message, repeated, tag = 3)]
    stacks: Vec<StackMessage>,
    #[prost(message, repeated, tag = 4)]
    traced: Vec<TracedMessage>,
    #[prost(message, repeated, tag = 5)]
    sampled: Vec<InstructionsMessage>,
    #[prost(bool, tag = 6)]
    has_offsets: bool,
}

#[derive(Message)]
struct BinaryMessage {
    #[prost(bytes, tag = 1)]
    path: Vec<u8>,
    #[prost(string, tag = 2)]
    build_id: String,
    #[prost(bytes, optional, tag = 3)]
    app: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = 4)]
    system: Option<Vec<u8>>,
    #[prost(message, optional, tag = 5)]
    kernel: Option<LoadedMessage>,
    #[prost(message, optional, tag = 6)]
    module: Option<LoadedMessage>,
}

#[derive(Message)]
struct LoadedMessage {
    #[prost(uint64, tag = 1)]
    start: u64,
    #[prost(uint64, tag = 2)]
    end: u64,
}

#[derive(Message)]
struct StackMessage {
    #[prost(message, repeated, tag = 1)]
    edges: Vec<EdgeMessage>,
    #[prost(uint64, tag = 2)]
    count: u64,
}

#[derive(Message)]
struct EdgeMessage {
    #[prost(uint32, tag = 1)]
    from_binary: u32,
    #[prost(uint64, tag = 2)]
    from: u64,
    #[prost(uint32, tag = 3)]
    to_binary: u32,
    #[prost(uint64, tag = 4)]
    to: u64,
}

#[derive(Message)]
struct TracedMessage {
    #[prost(uint32, tag = 1)]
    binary: u32,
    #[prost(message, repeated, tag = 2)]
    starts: Vec<StartMessage>,
}

#[derive(Message)]
struct InstructionsMessage {
    #[prost(message, repeated, tag = 1)]
    instructions: Vec<InstructionMessage>,
}

#[derive(Message)]
struct InstructionMessage {
    #[prost(uint32, tag = 1)]
    binary: u32,
    #[prost(uint64, tag = 2)]
    address: u64,
    #[prost(uint64, tag = 3)]
    count: u64,
    #[prost(bool, tag = 4)]
    is_not_taken: bool,
}

impl BinaryMessage {
    fn new(key: &BinaryKey) -> BinaryMessage {
        let mut message = BinaryMessage {
            path: key.path.to_vec(),
            build_id: key.bare_id(),
            ..Default::default()
        };
        match (key.kind, &key.owner) {
            (Kind::Kernel { start }, _) => message.kernel = Some(LoadedMessage { start, end: 0 }),
            (Kind::KernelModule { start, end }, _) => {
                message.module = Some(LoadedMessage { start, end })
            }
            (Kind::Elf, Owner::App(about)) => message.app = Some(about.clone()),
            (Kind::Elf, Owner::System(about)) => message.system = Some(about.clone()),
            (Kind::Elf, Owner::Unknown) => {}
        }
        message
    }

    fn into_key(self, has_offsets: bool) -> Option<BinaryKey> {
        let kernel = self.kernel.map(|it| Kind::Kernel { start: it.start });
        let module = self.module.map(|it| Kind::KernelModule { start: it.start, end: it.end });
        Some(BinaryKey {
            path: Some(self.path).filter(|it| !it.is_empty())?.into(),
            build_id: BuildId::parse(&self.build_id),
            kind: kernel.or(module).unwrap_or(Kind::Elf),
            has_offsets,
            owner: self.app.map(Owner::App).or(self.system.map(Owner::System)).unwrap_or_default(),
        })
    }
}

impl BranchList {
    /// Reads either format.
    pub fn parse(bytes: &[u8]) -> Result<BranchList> {
        let Some(rest) = bytes.strip_prefix(MAGIC) else { return BranchList::parse_old(bytes) };
        let (mut list, mut keys) = (BranchList::default(), Vec::new());
        container::read(Cursor(rest), |message| list.add(message, &mut keys))
            .context("it is a damaged branch list")?;
        Ok(list)
    }

    /// `keys` are the binaries of the latest message that had any.
    fn add(&mut self, message: ProfileMessage, keys: &mut Vec<Option<BinaryKey>>) -> Result<()> {
        let ProfileMessage { source, binaries, stacks, traced, sampled, has_offsets } = message;
        self.note_hardware(Hardware::ALL.into_iter().find(|&it| it as u32 == source))?;
        if !binaries.is_empty() {
            *keys = binaries.into_iter().map(|it| it.into_key(has_offsets)).collect();
        }
        let key = |index: u32| match keys.get(index as usize) {
            None if index == 0 => Ok(None),
            key => key.map(Option::as_ref).context("it names a binary that it lacks"),
        };
        for TracedMessage { binary, starts } in traced {
            if let Some(key) = key(binary)? {
                self.paths.entry(key.clone()).or_default().add_messages(starts)?;
            }
        }
        let (mut numbers, mut samples) = (BTreeMap::new(), Vec::new());
        let mut number = |index| {
            let key = key(index)?;
            anyhow::Ok(
                *numbers
                    .entry(index)
                    .or_insert_with(|| key.map_or(0, |it| self.number(it.clone()))),
            )
        };
        for StackMessage { edges, count } in stacks {
            let branch = |EdgeMessage { from_binary, from, to_binary, to }| {
                Ok(Branch {
                    from_binary: number(from_binary)?,
                    to_binary: number(to_binary)?,
                    from,
                    to,
                })
            };
            let branches = edges.into_iter().map(branch).collect::<Result<_>>()?;
            samples.push(LbrSample { branches, count, ..LbrSample::default() });
        }
        for it in sampled.into_iter().flat_map(|it| it.instructions) {
            let InstructionMessage { binary, address, count, is_not_taken } = it;
            samples.push(LbrSample {
                binary: number(binary)?,
                address,
                count,
                is_not_taken,
                branches: Vec::new(),
            });
        }
        self.samples.extend(samples);
        Ok(())
    }

    pub fn write(&self, compresses: bool, out: &mut dyn Write) -> Result<()> {
        let message = |keys: &[BinaryKey], has_offsets| ProfileMessage {
            source: self.hardware.map_or(0, |it| it as u32),
            binaries: [BinaryMessage::default()]
                .into_iter()
                .chain(keys.iter().map(BinaryMessage::new))
                .collect(),
            has_offsets,
            ..ProfileMessage::default()
        };
        let traced = self.paths.iter().flat_map(|(key, paths)| {
            paths.to_messages().into_iter().map(|starts| ProfileMessage {
                traced: vec![TracedMessage { binary: 1, starts }],
                ..message(std::slice::from_ref(key), key.has_offsets)
            })
        });
        let mut sampled = Vec::new();
        for has_offsets in [false, true] {
            let (mut stacks, mut instructions) = self.sums(has_offsets);
            while !stacks.is_empty() || !instructions.is_empty() {
                let instructions =
                    instructions.split_off(instructions.len().saturating_sub(MESSAGE_LEN));
                sampled.push(ProfileMessage {
                    stacks: stacks.split_off(stacks.len().saturating_sub(MESSAGE_LEN)),
                    sampled: vec![InstructionsMessage { instructions }],
                    ..message(&self.sampled_binaries, has_offsets)
                });
            }
        }
        container::write(MAGIC, traced.chain(sampled), compresses, out)
    }

    /// The distinct stacks and instructions of the samples whose addresses are of that kind.
    fn sums(&self, has_offsets: bool) -> (Vec<StackMessage>, Vec<InstructionMessage>) {
        let (mut stacks, mut instructions) = (BTreeMap::new(), BTreeMap::new());
        let add = |total: &mut u64, count| *total = total.saturating_add(count);
        for sample in &self.samples {
            let ends = sample.branches.iter().flat_map(|it| [it.from_binary, it.to_binary]);
            let first = ends.chain([sample.binary]).find(|&number| number != 0);
            if first
                .is_none_or(|it| self.sampled_binaries[it as usize - 1].has_offsets != has_offsets)
            {
                continue;
            }
            if !sample.branches.is_empty() {
                add(stacks.entry(&sample.branches).or_default(), sample.count);
            }
            if sample.binary != 0 {
                let place = (sample.binary, sample.address, sample.is_not_taken);
                add(instructions.entry(place).or_default(), sample.count);
            }
        }
        let edge = |&Branch { from_binary, to_binary, from, to }: &Branch| EdgeMessage {
            from_binary,
            from,
            to_binary,
            to,
        };
        let stack = |(branches, count): (&Vec<Branch>, _)| StackMessage {
            edges: branches.iter().map(edge).collect(),
            count,
        };
        let instruction = |((binary, address, is_not_taken), count)| InstructionMessage {
            binary,
            address,
            count,
            is_not_taken,
        };
        (
            stacks.into_iter().map(stack).collect(),
            instructions.into_iter().map(instruction).collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::branch_list::Path;

    #[test]
    fn a_list_of_several_messages_reads_back() {
        let key =
            |path: &str, kind| BinaryKey::new(path.into(), BuildId::new(path.as_bytes()), kind);
        let mut list = BranchList { hardware: Some(Hardware::Brbe), ..BranchList::default() };
        let app = BinaryKey {
            owner: Owner::App(b"\n\x01a".into()),
            has_offsets: true,
            ..key("/app", Kind::Elf)
        };
        let (mut path, binary) = (Path::default(), list.number(app));
        [true, false, true].into_iter().cycle().take(11).for_each(|is_taken| path.push(is_taken));
        for address in 0..MESSAGE_LEN as u64 + 2 {
            let paths = list.paths.entry(key("kernel", Kind::Kernel { start: 4096 })).or_default();
            paths.add(&Path { start: address, ..path.clone() }, address + 1);
            let branches = vec![Branch { from_binary: binary, to_binary: 0, from: address, to: 0 }];
            list.samples.push(LbrSample { branches, count: 2, ..LbrSample::default() });
            list.samples.push(LbrSample { binary, address, count: 3, ..LbrSample::default() });
        }
        list.samples.sort();
        for compresses in [false, true] {
            let mut bytes = Vec::new();
            list.write(compresses, &mut bytes).unwrap();
            let mut read = BranchList::parse(&bytes).unwrap();
            read.samples.sort();
            assert!(read == list);
            assert!(BranchList::parse(&bytes[..bytes.len() - 1]).is_err());
        }
    }
}
