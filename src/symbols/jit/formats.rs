//! The table of JIT file formats, and reading a file of any of them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;

use super::jitdump::Jitdump;
use super::perf_map::PerfMap;
use super::source::Source;
use crate::base::bytes::Bytes;
use crate::base::text;
use crate::formats::perfdata::JitFunction;
use crate::symbols::DELETED;

pub struct Format {
    /// What comes before and after the pid in its file's name.
    name: (&'static str, &'static str),
    /// A text file lies in a folder that is agreed on. Any other is found by its MMAP record.
    pub is_text: bool,
    pub source: fn() -> Box<dyn Source>,
}

pub static FORMATS: [Format; 2] = [
    Format { name: ("perf-", ".map"), is_text: true, source: || Box::<PerfMap>::default() },
    Format { name: ("jit-", ".dump"), is_text: false, source: || Box::<Jitdump>::default() },
];

/// What the symbols of the JIT code of process `pid` are called in recordings.
pub fn perf_map_name(pid: u32) -> String {
    FORMATS[0].file_name(pid)
}

impl Format {
    pub fn file_name(&self, pid: u32) -> String {
        format!("{}{pid}{}", self.name.0, self.name.1)
    }

    /// The format of the file at `path`, if a JIT maps such a file to announce it.
    pub fn of_mapped(path: &[u8]) -> Option<&'static Format> {
        let name = &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..];
        let name = name.strip_suffix(DELETED.as_bytes()).unwrap_or(name);
        FORMATS.iter().filter(|format| !format.is_text).find(
            |Format { name: (before, after), .. }| {
                let pid = name.strip_prefix(before.as_bytes());
                let pid = pid.and_then(|rest| rest.strip_suffix(after.as_bytes()));
                pid.is_some_and(|pid| !pid.is_empty() && pid.iter().all(u8::is_ascii_digit))
            },
        )
    }

    /// Reads a finished file. Damage is a warning.
    pub fn read(&self, path: &Path) -> Result<Vec<JitFunction>> {
        let bytes =
            if self.is_text { text::read_found_file(path)?.into() } else { Bytes::map_file(path)? };
        let mut functions = Vec::new();
        if let Err(error) = (self.source)().parse(&mut &bytes[..], true, &mut functions) {
            log::warn!("{}:{error}", path.display());
        }
        Ok(functions)
    }
}

/// Follows a file that a JIT is writing.
pub struct Reader {
    pub format: &'static Format,
    source: Box<dyn Source>,
    /// How much has been parsed, and the last bytes of that.
    offset: u64,
    tail: Vec<u8>,
}

impl Reader {
    pub fn new(format: &'static Format) -> Reader {
        Reader { format, source: (format.source)(), offset: 0, tail: Vec::new() }
    }

    /// Appends the functions that `file` has gained. A file that was written anew is read anew.
    pub fn read_new(
        &mut self,
        mut file: &File,
        is_last: bool,
        functions: &mut Vec<JitFunction>,
    ) -> Result<()> {
        const TAIL_LEN: usize = 64;
        /// Bounds the memory, and so the size of an entry.
        const PIECE_LEN: u64 = 32 << 20;
        loop {
            let mut piece = Vec::new();
            file.seek(SeekFrom::Start(self.offset - self.tail.len() as u64))?;
            let is_at_end = (file.take(PIECE_LEN).read_to_end(&mut piece)? as u64) < PIECE_LEN;
            let Some(new) = piece.strip_prefix(&self.tail[..]) else {
                *self = Reader::new(self.format);
                continue;
            };
            let mut rest = new;
            let outcome = self.source.parse(&mut rest, is_last && is_at_end, functions);
            let (taken, end) = (new.len() - rest.len(), piece.len() - rest.len());
            self.offset += taken as u64;
            self.tail = piece[end.saturating_sub(TAIL_LEN)..end].to_vec();
            if is_at_end || taken == 0 {
                return outcome;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_is_followed_as_it_grows_and_when_it_is_rewritten() {
        let (mut file, mut functions) = (tempfile::tempfile().unwrap(), Vec::new());
        let mut reader = Reader::new(&FORMATS[0]);
        let mut names_after = |from: SeekFrom, text: &str| {
            file.seek(from).and_then(|_| file.write_all(text.as_bytes())).unwrap();
            reader.read_new(&file, false, &mut functions).unwrap();
            String::from_iter(functions.iter().map(|it| it.name.to_str_lossy()))
        };
        assert_eq!(names_after(SeekFrom::End(0), "10 4 a\n20 4 b"), "a");
        assert_eq!(names_after(SeekFrom::End(0), "c\n"), "abc");
        assert_eq!(names_after(SeekFrom::Start(0), "10 4 x\n20 4 yz\n"), "abcxyz");
    }
}
