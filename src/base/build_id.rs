//! The linker's fingerprint of a binary.

use std::fmt;

use crate::base::bytes::Cursor;

/// A GNU build id, cut or padded with zeros to the 20 bytes that perf.data holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BuildId(pub [u8; 20]);

impl BuildId {
    /// `None` if `bytes` are all zero, which is how files say that there is no id.
    pub fn new(bytes: &[u8]) -> Option<BuildId> {
        let id = std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0));
        (id != [0; 20]).then_some(BuildId(id))
    }

    /// Reads hexadecimal digits, with or without `0x`.
    pub fn parse(text: &str) -> Option<BuildId> {
        let text = text.to_ascii_lowercase();
        let (pairs, []) = text.trim_start_matches("0x").as_bytes().as_chunks::<2>() else {
            return None;
        };
        let byte = |pair: &[u8; 2]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        BuildId::new(&pairs.iter().map(byte).collect::<Option<Vec<u8>>>()?)
    }

    /// Finds the id among ELF notes.
    pub fn from_notes(notes: &[u8]) -> Option<BuildId> {
        const NT_GNU_BUILD_ID: u32 = 3;
        let mut notes = Cursor(notes);
        loop {
            let (name_len, id_len, kind) =
                (notes.u32().ok()?, notes.u32().ok()?, notes.u32().ok()?);
            let name = notes.take(u64::from(name_len).next_multiple_of(4)).ok()?;
            let id = notes.take(u64::from(id_len).next_multiple_of(4)).ok()?;
            if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
                return BuildId::new(id);
            }
        }
    }

    /// The digits without the padding, as other tools print them. Linkers make ids of 8, 16 or
    /// 20 bytes.
    pub fn unpadded(&self) -> String {
        let len = [8, 16].into_iter().find(|&len| self.0[len..].iter().all(|&byte| byte == 0));
        self.0[..len.unwrap_or(20)].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:0<40}", self.unpadded())
    }
}
