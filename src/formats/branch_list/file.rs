//! The branch list file: a header, then protobuf messages, each after its size and perhaps
//! compressed. The first version was one bare message.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use prost::Message;

use super::{BinaryKey, BranchList, Kind, LbrSample, Path};
use crate::base::build_id::BuildId;
use crate::base::bytes::Cursor;
use crate::base::{inflate, zstd};

const MAGIC: &[u8] = b"simpleperf:EtmBranchList";
const VERSION: u32 = 1;

/// How many paths or samples go in one message, which keeps it far below that.
const MESSAGE_LEN: usize = 1 << 16;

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
struct StartMessage {
    #[prost(uint64, tag = 1)]
    address: u64,
    #[prost(message, repeated, tag = 2)]
    paths: Vec<PathMessage>,
}

#[derive(Message)]
struct PathMessage {
    #[prost(bytes, tag = 1)]
    bits: Vec<u8>,
    #[prost(uint32, tag = 2)]
    len: u32,
    #[prost(uint64, tag = 3)]
    count: u64,
}

#[derive(Message)]
struct KernelMessage {
    #[prost(uint64, tag = 1)]
    start: u64,
}

#[derive(Message)]
struct SamplesMessage {
    #[prost(message, repeated, tag = 1)]
    samples: Vec<LbrSample>,
    #[prost(message, repeated, tag = 2)]
    binaries: Vec<BinaryMessage>,
}

impl BinaryMessage {
    fn new(key: &BinaryKey, starts: Vec<StartMessage>) -> BinaryMessage {
        let (kind, kernel) = match key.kind {
            Kind::Elf => (0, None),
            Kind::Kernel { start } => (1, Some(KernelMessage { start })),
            Kind::KernelModule => (2, None),
        };
        let build_id = key.build_id.map(|id| id.to_string().split_off(2)).unwrap_or_default();
        let path = key.path.to_vec();
        BinaryMessage { path, build_id, starts, kind, kernel }
    }

    fn key(&self) -> Result<BinaryKey> {
        let kind = match self.kind {
            0 => Kind::Elf,
            1 => Kind::Kernel { start: self.kernel.as_ref().map_or(0, |kernel| kernel.start) },
            2 => Kind::KernelModule,
            unknown => bail!("a binary is of unknown type {unknown}"),
        };
        let path = self.path.clone().into();
        Ok(BinaryKey { path, build_id: BuildId::parse(&self.build_id), kind })
    }
}

impl BranchList {
    pub fn parse(bytes: &[u8]) -> Result<BranchList> {
        let mut list = BranchList::default();
        if let Some(rest) = bytes.strip_prefix(MAGIC) {
            list.add_messages(Cursor(rest)).context("it is a damaged branch list")?;
        } else {
            let message = decode(bytes, bytes.starts_with(zstd::MAGIC)).ok();
            let message = message.filter(|message| message.magic == MAGIC);
            list.add(message.context("it is neither a recording nor a whole branch list")?)?;
        }
        let last = list.sampled_binaries.len() as u32;
        let is_known = |sample: &mut LbrSample| sample.binaries().all(|number| *number <= last);
        ensure!(list.samples.iter_mut().all(is_known), "a sample names a binary that it lacks");
        Ok(list)
    }

    fn add_messages(&mut self, mut rest: Cursor) -> Result<()> {
        let (version, is_compressed) = (rest.u32()?, rest.u8()? == 1);
        ensure!(version == VERSION, "its version is {version}, and only {VERSION} is known");
        while !rest.is_empty() {
            self.add(decode(rest.sized32()?, is_compressed)?)?;
        }
        Ok(())
    }

    fn add(&mut self, message: ListMessage) -> Result<()> {
        for binary in message.traced {
            let paths = self.paths.entry(binary.key()?).or_default();
            for StartMessage { address: start, paths: from_there } in binary.starts {
                for PathMessage { mut bits, len, count } in from_there {
                    let size = len.div_ceil(8) as usize;
                    ensure!(size <= bits.len(), "a path has fewer branches than it claims");
                    bits.truncate(size);
                    bits.last_mut()
                        .into_iter()
                        .for_each(|last| *last &= 0xff >> (7 - (len - 1) % 8));
                    paths.add(&Path { start, len, bits }, count);
                }
            }
        }
        if let Some(SamplesMessage { samples, binaries }) = message.sampled {
            self.samples.extend(samples);
            for binary in binaries {
                self.sampled_binaries.push(binary.key()?);
            }
        }
        Ok(())
    }

    pub fn write(&self, compresses: bool, out: &mut dyn Write) -> Result<()> {
        const LEVEL: u32 = 3;
        out.write_all(&[MAGIC, &VERSION.to_le_bytes(), &[compresses.into()]].concat())?;
        let mut put = |traced, sampled| -> Result<()> {
            let bytes = ListMessage { magic: Vec::new(), traced, sampled }.encode_to_vec();
            let bytes = if compresses { zstd::compress(&bytes, LEVEL)? } else { bytes };
            out.write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
            Ok(out.write_all(&bytes)?)
        };
        for (key, paths) in &self.paths {
            for paths in paths.sorted().chunks(MESSAGE_LEN) {
                let starts = paths.chunk_by(|(a, _), (b, _)| a.start == b.start).map(start_message);
                put(vec![BinaryMessage::new(key, starts.collect())], None)?;
            }
        }
        let plain = |key: &BinaryKey| BinaryKey { kind: Kind::Elf, ..key.clone() };
        let mut binaries: Vec<_> =
            self.sampled_binaries.iter().map(|it| BinaryMessage::new(&plain(it), vec![])).collect();
        for samples in self.samples.chunks(MESSAGE_LEN) {
            let binaries = std::mem::take(&mut binaries);
            put(Vec::new(), Some(SamplesMessage { samples: samples.to_vec(), binaries }))?;
        }
        Ok(())
    }
}

fn start_message(paths: &[(&Path, u64)]) -> StartMessage {
    let message = |&(path, count): &(&Path, u64)| PathMessage {
        bits: path.bits.clone(),
        len: path.len,
        count,
    };
    StartMessage { address: paths[0].0.start, paths: paths.iter().map(message).collect() }
}

fn decode(bytes: &[u8], is_compressed: bool) -> Result<ListMessage> {
    let mut plain = Vec::new();
    if is_compressed {
        plain = inflate::to_end(&mut zstd::decoder(bytes), bytes.len() as u64)?;
    }
    Ok(ListMessage::decode(if is_compressed { &plain[..] } else { bytes })?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::branch_list::Branch;

    fn key(path: &str, kind: Kind) -> BinaryKey {
        BinaryKey { path: path.into(), build_id: BuildId::new(path.as_bytes()), kind }
    }

    #[test]
    fn a_list_of_several_messages_reads_back() {
        let mut list = BranchList::default();
        let (mut path, binary) = (Path::default(), list.number(key("/sampled", Kind::Elf)));
        [true, false, true].into_iter().cycle().take(11).for_each(|is_taken| path.push(is_taken));
        for address in 0..MESSAGE_LEN as u64 + 2 {
            let paths = list.paths.entry(key("kernel", Kind::Kernel { start: 4096 })).or_default();
            paths.add(&Path { start: address, ..path.clone() }, address + 1);
            let branch = Branch { from_binary: binary, to_binary: 0, from: address, to: 0 };
            list.samples.push(LbrSample { binary, address, branches: vec![branch] });
        }
        for compresses in [false, true] {
            let mut bytes = Vec::new();
            list.write(compresses, &mut bytes).unwrap();
            assert!(BranchList::parse(&bytes).unwrap() == list);
            assert!(BranchList::parse(&bytes[..bytes.len() - 1]).is_err());
        }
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
