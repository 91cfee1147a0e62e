//! What both formats of a branch list share: after a magic string, a version and whether it is
//! compressed, and then protobuf messages, each after its size.

use std::io::Write;

use anyhow::{Result, ensure};
use prost::Message;

use super::{Path, Paths};
use crate::base::bytes::Cursor;
use crate::base::{inflate, zstd};

const VERSION: u32 = 1;

/// How many paths or samples go in one message, which keeps it far below protobuf's limit.
pub const MESSAGE_LEN: usize = 1 << 16;

/// Reads what follows the magic string.
pub fn read<M: Message + Default>(
    mut rest: Cursor,
    mut add: impl FnMut(M) -> Result<()>,
) -> Result<()> {
    let (version, is_compressed) = (rest.u32()?, rest.u8()? == 1);
    ensure!(version == VERSION, "its version is {version}, and only {VERSION} is known");
    while !rest.is_empty() {
        add(decode(rest.sized32()?, is_compressed)?)?;
    }
    Ok(())
}

pub fn decode<M: Message + Default>(bytes: &[u8], is_compressed: bool) -> Result<M> {
    let mut plain = Vec::new();
    if is_compressed {
        plain = inflate::to_end(&mut zstd::decoder(bytes), bytes.len() as u64)?;
    }
    Ok(M::decode(if is_compressed { &plain[..] } else { bytes })?)
}

pub fn write(
    magic: &[u8],
    messages: impl Iterator<Item = impl Message>,
    compresses: bool,
    out: &mut dyn Write,
) -> Result<()> {
    const LEVEL: u32 = 3;
    out.write_all(&[magic, &VERSION.to_le_bytes(), &[compresses.into()]].concat())?;
    for message in messages {
        let bytes = message.encode_to_vec();
        let bytes = if compresses { zstd::compress(&bytes, LEVEL)? } else { bytes };
        out.write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
        out.write_all(&bytes)?;
    }
    Ok(())
}

/// The paths from one address.
#[derive(Message)]
pub struct StartMessage {
    #[prost(uint64, tag = 1)]
    pub address: u64,
    #[prost(message, repeated, tag = 2)]
    pub paths: Vec<PathMessage>,
}

#[derive(Message)]
pub struct PathMessage {
    #[prost(bytes, tag = 1)]
    pub bits: Vec<u8>,
    #[prost(uint32, tag = 2)]
    pub len: u32,
    #[prost(uint64, tag = 3)]
    pub count: u64,
}

impl Paths {
    pub(super) fn add_messages(&mut self, starts: Vec<StartMessage>) -> Result<()> {
        for StartMessage { address: start, paths } in starts {
            for PathMessage { mut bits, len, count } in paths {
                let size = len.div_ceil(8) as usize;
                ensure!(size <= bits.len(), "a path has fewer branches than it claims");
                bits.truncate(size);
                bits.last_mut().into_iter().for_each(|last| *last &= 0xff >> (7 - (len - 1) % 8));
                self.add(&Path { start, len, bits }, count);
            }
        }
        Ok(())
    }

    /// What goes in each message.
    pub(super) fn to_messages(&self) -> Vec<Vec<StartMessage>> {
        let path =
            |&(it, count): &(&Path, u64)| PathMessage { bits: it.bits.clone(), len: it.len, count };
        let start = |paths: &[(&Path, u64)]| StartMessage {
            address: paths[0].0.start,
            paths: paths.iter().map(path).collect(),
        };
        let starts = |paths: &[(&Path, u64)]| {
            paths.chunk_by(|a, b| a.0.start == b.0.start).map(start).collect()
        };
        self.sorted().chunks(MESSAGE_LEN).map(starts).collect()
    }
}
