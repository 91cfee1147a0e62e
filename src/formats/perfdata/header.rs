//! The fixed header at the start of a file.

use anyhow::{Result, bail};

use super::Feature;
use crate::base::bytes::{Cursor, Put, Truncated};

const MAGIC: &[u8; 8] = b"PERFILE2";

/// Appended to the errors that a text-mode copy of a file can cause.
pub(super) const COPY_HINT: &str =
    "if it came through `adb shell cat` or PowerShell's `>`, copy it again with `adb pull`";

/// A range of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    /// The size of a section's descriptor.
    pub const SIZE: u64 = 16;

    pub(super) fn parse(fields: &mut Cursor) -> Result<Section, Truncated> {
        Ok(Section { offset: fields.u64()?, size: fields.u64()? })
    }

    pub(super) fn encode(self, out: &mut Vec<u8>) {
        out.put_u64(self.offset);
        out.put_u64(self.size);
    }

    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

/// Where the parts of a file lie. A stream that `perf record -o -` wrote has only `size`.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub size: u64,
    /// The size of one entry of `attrs`: an attribute, then the section that holds its ids.
    pub attr_size: u64,
    pub attrs: Section,
    pub data: Section,
    pub event_types: Section,
    /// The feature sections that follow the data, in ascending order.
    pub features: Vec<Feature>,
}

impl Header {
    pub const SIZE: u64 = 104;
    pub(super) const PIPE_SIZE: u64 = 16;

    pub(super) fn parse(bytes: &[u8]) -> Result<Header> {
        let Some(fields) = bytes.strip_prefix(MAGIC) else {
            match bytes.get(..8).unwrap_or(bytes) {
                b"" => bail!("it is empty"),
                b"2ELIFREP" => bail!("big-endian recordings are not supported"),
                b"PERFFILE" | b"ELIFFREP" => bail!("version 1 of perf.data is not supported"),
                _ => bail!("it is not a perf.data recording; {COPY_HINT}"),
            }
        };
        let Ok(header) = Header::parse_fields(Cursor(fields)) else {
            bail!("it ends within its header")
        };
        Ok(header)
    }

    fn parse_fields(mut fields: Cursor) -> Result<Header, Truncated> {
        let size = fields.u64()?;
        if size == Header::PIPE_SIZE {
            return Ok(Header { size, ..Header::default() });
        }
        let attr_size = fields.u64()?;
        let attrs = Section::parse(&mut fields)?;
        let data = Section::parse(&mut fields)?;
        let event_types = Section::parse(&mut fields)?;
        let bitmap: [u8; 32] = fields.array()?;
        let is_set = |bit: &u8| bitmap[usize::from(bit / 8)] >> (bit % 8) & 1 == 1;
        let features = (0..=255).filter(is_set).map(Feature).collect();
        Ok(Header { size, attr_size, attrs, data, event_types, features })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.put_u64(self.size);
        out.put_u64(self.attr_size);
        for section in [self.attrs, self.data, self.event_types] {
            section.encode(&mut out);
        }
        let mut bitmap = [0; 32];
        for Feature(bit) in &self.features {
            bitmap[usize::from(bit / 8)] |= 1 << (bit % 8);
        }
        out.extend(bitmap);
        out
    }

    pub fn is_pipe(&self) -> bool {
        self.size == Header::PIPE_SIZE
    }
}
