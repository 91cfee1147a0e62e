//! Reading text files, and their lines.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::{ByteSlice, ByteVec};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The largest apps have ProGuard maps of a few hundred megabytes.
const MAX_FILE_SIZE: u64 = 2 << 30;

/// Reads a file as UTF-8, or as its byte-order mark says.
pub fn read_file(path: &Path) -> Result<String> {
    Ok(read_bytes(path)?.into_string_lossy())
}

/// Like [`read_file`], for a list of paths or names, which need not be UTF-8.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, MAX_FILE_SIZE)
}

/// Like [`read_bytes`], for a path that a recording or a binary gave. It may name a FIFO, a device or
/// a file in /proc that never ends, all of which have no size and so read as empty.
pub fn read_found_file(path: &Path) -> Result<Vec<u8>> {
    match path.metadata() {
        Ok(it) if it.is_file() && it.len() > 0 => read_up_to(path, it.len()),
        Ok(_) => Ok(Vec::new()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn read_up_to(path: &Path, len: u64) -> Result<Vec<u8>> {
    let check_size = |size| {
        let limit = MAX_FILE_SIZE >> 30;
        ensure!(size < MAX_FILE_SIZE, "it is larger than the limit of {limit} GiB for text");
        Ok(())
    };
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        check_size(file.metadata()?.len())?;
        let mut text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file.take(len));
        // Checked early, or /dev/zero would fill the memory first.
        text.by_ref().take(4096).read_to_end(&mut bytes)?;
        ensure!(
            !bytes.contains(&0),
            "it is not text in UTF-8, or in UTF-16 with a byte-order mark"
        );
        text.read_to_end(&mut bytes)?;
        check_size(bytes.len() as u64)?;
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The lines of `text` that are not blank, trimmed, with their numbers. Any line end will do.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // Cut only between characters, so each is still UTF-8.
    byte_lines(text.as_bytes())
        .filter_map(|(number, line)| Some((number, str::from_utf8(line).ok()?)))
}

/// The same, of bytes.
pub fn byte_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = text
        .split_str("\n")
        .flat_map(|it| it.trim_end_with(|c| c == '\r').split(|&byte| byte == b'\r'));
    // Files that were joined have byte-order marks within.
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    (1..).zip(lines.map(move |line| line.trim_with(is_padding))).filter(|(_, it)| !it.is_empty())
}

/// The [`lines`] of a list that people edit, without those that are commented out.
pub fn uncommented_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    lines(text).filter(|(_, line)| !is_comment(line))
}

/// Whether `text` begins a comment.
pub fn is_comment(text: &(impl AsRef<[u8]> + ?Sized)) -> bool {
    ["#", "//", ";"].iter().any(|mark| text.as_ref().starts_with_str(mark))
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_line_end_will_do() {
        for text in ["a 1\n\nb 2\n", "a 1\r\n\r\n\tb 2", "a 1\r\rb 2\r", "a 1\r\r\n\r\u{feff}b 2\n"]
        {
            assert_eq!(Vec::from_iter(super::lines(text)), [(1, "a 1"), (3, "b 2")]);
        }
    }
}
