//! Branch lists as upstream wrote them until 2026, and as a recording's `etm_branch_list` has them.
//! The first version was one bare message.

use anyhow::{Context, Result, bail, ensure};
use prost::Message;

use super::container::{self, StartMessage};
use super::{BinaryKey, Branch, BranchList, Hardware, Kind, LbrSample};
use crate::base::build_id::BuildId;
use crate::base::bytes::Cursor;
use crate::base::zstd;

const MAGIC: &[u8] = b"simpleperf:EtmBranchList";

#[derive(Message)]
struct ListMessage {
    #[prost(bytes, tag = 1)]
    magic: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    traced: Vec<BinaryMessage>,
    #[prost(message, optional, tag = 3)]
    sampled: Option<SamplesMessage>,
}

/// A sampled binary has only the first two fields.
#[derive(Message)]
struct BinaryMessage {
    #[prost(bytes, tag = 1)]
    path: Vec<u8>,
    #[prost(string, tag = 2)]
    build_id: String,
    #[prost(message, repeated, tag = 3)]
    starts: Vec<StartMessage>,
    #[prost(uint32, tag = 4)]
    kind: u32,
    #[prost(message, optional, tag = 5)]
    kernel: Option<KernelMessage>,
}

#[derive(Message)]
struct KernelMessage {
    #[prost(uint64, tag = 1)]
    start: u64,
}

#[derive(Message)]
struct SamplesMessage {
    #[prost(message, repeated, tag = 1)]
    samples: Vec<SampleMessage>,
    #[prost(message, repeated, tag = 2)]
    binaries: Vec<BinaryMessage>,
}

#[derive(Message)]
struct SampleMessage {
    #[prost(uint32, tag = 1)]
    binary: u32,
    #[prost(uint64, tag = 2)]
    address: u64,
    #[prost(message, repeated, tag = 3)]
    branches: Vec<Branch>,
}

impl BinaryMessage {
    #[cfg(any(perf_events, test))]
    fn new(key: &BinaryKey, starts: Vec<StartMessage>) -> BinaryMessage {
        let (kind, kernel) = match key.kind {
            Kind::Elf => (0, None),
            Kind::Kernel { start } => (1, Some(KernelMessage { start })),
            Kind::KernelModule { .. } => (2, None),
        };
        BinaryMessage { path: key.path.to_vec(), build_id: key.bare_id(), starts, kind, kernel }
    }

    fn key(&self) -> Result<BinaryKey> {
        let kind = match self.kind {
            0 => Kind::Elf,
            1 => Kind::Kernel { start: self.kernel.as_ref().map_or(0, |kernel| kernel.start) },
            2 => Kind::KernelModule { start: 0, end: 0 },
            unknown => bail!("a binary is of unknown type {unknown}"),
        };
        Ok(BinaryKey::new(self.path.clone().into(), BuildId::parse(&self.build_id), kind))
    }
}

impl BranchList {
    pub(super) fn parse_old(bytes: &[u8]) -> Result<BranchList> {
        let mut list = BranchList::default();
        if let Some(rest) = bytes.strip_prefix(MAGIC) {
            container::read(Cursor(rest), |it| list.add_old(it))
                .context("it is a damaged branch list")?;
        } else {
            let message = container::decode(bytes, bytes.starts_with(zstd::MAGIC)).ok();
            let message = message.filter(|message: &ListMessage| message.magic == MAGIC);
            list.add_old(message.context("it is neither a recording nor a whole branch list")?)?;
        }
        let last = list.sampled_binaries.len() as u32;
        let is_known = |sample: &mut LbrSample| sample.binaries().all(|number| *number <= last);
        ensure!(list.samples.iter_mut().all(is_known), "a sample names a binary that it lacks");
        Ok(list)
    }

    fn add_old(&mut self, message: ListMessage) -> Result<()> {
        for binary in message.traced {
            self.note_hardware(Some(Hardware::Etm))?;
            self.paths.entry(binary.key()?).or_default().add_messages(binary.starts)?;
        }
        if let Some(SamplesMessage { samples, binaries }) = message.sampled {
            self.note_hardware(Some(Hardware::Lbr))?;
            self.samples.extend(samples.into_iter().map(
                |SampleMessage { binary, address, branches }| LbrSample {
                    binary,
                    address,
                    branches,
                    count: 1,
                    is_not_taken: false,
                },
            ));
            for binary in binaries {
                self.sampled_binaries.push(binary.key()?);
            }
        }
        Ok(())
    }

    /// Its paths, as the feature section of a recording.
    #[cfg(perf_events)]
    pub fn to_feature(&self) -> Result<Vec<u8>> {
        let binaries = self.paths.iter().flat_map(|(key, paths)| {
            paths.to_messages().into_iter().map(|starts| BinaryMessage::new(key, starts))
        });
        let messages =
            binaries.map(|it| ListMessage { traced: vec![it], ..ListMessage::default() });
        let mut section = Vec::new();
        container::write(MAGIC, messages, false, &mut section)?;
        Ok(section)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::branch_list::Path;
    use crate::formats::branch_list::container::PathMessage;

    fn key(path: &str, kind: Kind) -> BinaryKey {
        BinaryKey::new(path.into(), BuildId::new(path.as_bytes()), kind)
    }

    #[test]
    fn samples_are_read_with_the_binaries_of_an_earlier_message() {
        let branches = vec![Branch { from_binary: 1, to_binary: 0, from: 8, to: 0 }];
        let message = |binaries| {
            let samples = vec![SampleMessage { binary: 1, address: 4, branches: branches.clone() }];
            ListMessage {
                sampled: Some(SamplesMessage { samples, binaries }),
                ..Default::default()
            }
        };
        let messages =
            [vec![BinaryMessage::new(&key("/a", Kind::Elf), vec![])], vec![]].map(message);
        let mut bytes = Vec::new();
        container::write(MAGIC, messages.into_iter(), true, &mut bytes).unwrap();
        let sample = LbrSample { binary: 1, address: 4, branches, count: 1, is_not_taken: false };
        assert_eq!(BranchList::parse(&bytes).unwrap().samples, [sample.clone(), sample]);
    }

    #[test]
    fn the_first_version_is_read_and_checked() {
        let file = |len| {
            let paths = vec![PathMessage { bits: vec![0xfd], len, count: 7 }];
            let binary =
                BinaryMessage::new(&key("/a", Kind::Elf), vec![StartMessage { address: 8, paths }]);
            ListMessage { magic: MAGIC.into(), traced: vec![binary], sampled: None }.encode_to_vec()
        };
        for bytes in [file(3), zstd::compress(&file(3), 1).unwrap()] {
            let list = BranchList::parse(&bytes).unwrap();
            let paths = list.paths[&key("/a", Kind::Elf)].sorted();
            assert_eq!(paths, [(&Path { start: 8, len: 3, bits: vec![0b101] }, 7)]);
        }
        assert!(BranchList::parse(&file(9)).is_err());
    }
}
