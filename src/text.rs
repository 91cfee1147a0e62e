//! Text from outside: names that need not be UTF-8, and files that people saved.
//!
//! Thread names and paths are bytes, and the kernel cuts names in mid-character. So that they can
//! be `str` inside the program and still come out unchanged, [`decode`] keeps each stray byte as
//! one of the last 128 private-use characters, and [`encode`] turns those back.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const RAW_BYTES: u32 = 0x10_ff00;

/// The first byte in UTF-8 of every character that stands for a stray byte.
const RAW_LEAD: u8 = 0xf4;

/// A name is repeated for every frame that has it, so a longer one could make any output huge.
pub const MAX_NAME_LEN: usize = 32 << 10;

/// The largest apps have ProGuard maps of a few hundred megabytes.
const MAX_FILE_SIZE: u64 = 2 << 30;

/// As much of a name as we keep.
pub fn clip(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_LEN)]
}

/// Whether `c` stands for a byte that was not UTF-8.
pub fn is_raw_byte(c: char) -> bool {
    c as u32 >= RAW_BYTES + 0x80
}

/// Bytes as text, without losing those that are not UTF-8.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !bytes.contains(&RAW_LEAD)
    {
        return text.into();
    }
    let raw = |&byte: &u8| char::from_u32(RAW_BYTES + u32::from(byte));
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_raw_byte(c) {
                // It only looks like a stray byte, and `encode` must not make it one.
                text.extend(c.encode_utf8(&mut [0; 4]).as_bytes().iter().filter_map(raw));
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().iter().filter_map(raw));
    }
    text.into()
}

/// Lines that cannot steer a terminal: stray bytes and control characters become `?`.
pub fn harmless(bytes: &[u8]) -> String {
    let is_harmful = |c: char| c.is_control() && c != '\n' && c != '\t' || is_raw_byte(c);
    decode(bytes).replace(is_harmful, "?")
}

/// Writes a line to standard error, and in one piece, so that a workload's output cannot split it.
pub fn print_message(line: &str) {
    let (line, mut stderr) = (format!("{line}\n"), io::stderr());
    let mut line = encode(line.as_bytes());
    if stderr.is_terminal() {
        line = harmless(&line).into_bytes().into();
    }
    // If this fails, there is nowhere left to say so.
    let _ = stderr.write_all(&line);
}

/// Undoes [`decode`] in UTF-8 text.
pub fn encode(text: &[u8]) -> Cow<'_, [u8]> {
    // The first test is much the quicker.
    if text.is_ascii() || !text.contains(&RAW_LEAD) {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_raw_byte(c) {
                bytes.push(c as u8);
            } else {
                bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        bytes.extend_from_slice(chunk.invalid());
    }
    bytes.into()
}

/// The path that decoded text names.
pub fn to_path(text: &str) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&encode(text.as_bytes()))
        .into();
    #[cfg(not(unix))]
    return text.into();
}

/// Reads a text file as UTF-8 or UTF-16, with or without a byte-order mark.
pub fn read_file(path: &Path) -> Result<String> {
    read_up_to(path, u64::MAX)
}

/// Like [`read_file`], for a path that a recording or a binary gave. It may name a FIFO, a device or
/// a file in /proc that never ends, all of which have no size and so read as empty.
pub fn read_found_file(path: &Path) -> Result<String> {
    match path.metadata() {
        Ok(it) if it.is_file() && it.len() > 0 => read_up_to(path, it.len()),
        Ok(_) => Ok(String::new()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn read_up_to(path: &Path, len: u64) -> Result<String> {
    let read = || {
        let file = File::open(path)?;
        let check_size = |size| {
            let limit = MAX_FILE_SIZE >> 30;
            ensure!(size < MAX_FILE_SIZE, "it is larger than the limit of {limit} GiB for text");
            Ok(())
        };
        check_size(file.metadata()?.len())?;
        let (mut file, mut bytes) = (file.take(len.min(MAX_FILE_SIZE)), Vec::new());
        file.by_ref().take(4096).read_to_end(&mut bytes)?;
        ensure!(!bytes.windows(3).any(|it| it == [0; 3]), "it is not text in UTF-8 or UTF-16");
        file.read_to_end(&mut bytes)?;
        check_size(bytes.len() as u64)?;
        Ok(from_saved_bytes(&bytes))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn from_saved_bytes(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => decode(rest).into_owned(),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=0xff, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0xff, ..] => utf16(bytes, u16::from_be_bytes),
        _ => decode(bytes).into_owned(),
    }
}

/// The lines of `text` that are not blank, trimmed, with their numbers. Any line end will do.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.split('\n').flat_map(|line| line.trim_end_matches('\r').split('\r'));
    // Files that were joined have byte-order marks within, and DOS ended a file with Ctrl-Z.
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1a';
    (1..).zip(lines.map(move |line| line.trim_matches(is_padding))).filter(|(_, it)| !it.is_empty())
}

/// A hexadecimal number, with or without `0x`.
pub fn hex(word: &str) -> Option<u64> {
    let digits = word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")).unwrap_or(word);
    u64::from_str_radix(digits, 16).ok()
}

/// `1,234,567`
pub fn with_commas(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_bytes_survive() {
        for name in [b"caf\xc3\xa9 \xe7\xba", "\u{10ff80} \u{10fffd}".as_bytes()] {
            assert_eq!(&*encode(decode(name).as_bytes()), name);
        }
    }

    #[test]
    fn every_way_of_saving_gives_the_same_lines() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(unit).collect()
        };
        for saved in [
            b"a 1\n\nb 2\n".to_vec(),
            b"\xef\xbb\xbfa 1\r\n\r\n\tb 2".to_vec(),
            b"a 1\r\rb 2\r".to_vec(),
            b"a 1\r\r\n\r\xef\xbb\xbfb 2\n\x1a".to_vec(),
            utf16("\u{feff}a 1\r\n\r\nb 2", u16::to_le_bytes),
            utf16("a 1\n\nb 2", u16::to_be_bytes),
        ] {
            let text = from_saved_bytes(&saved);
            assert_eq!(lines(&text).collect::<Vec<_>>(), [(1, "a 1"), (3, "b 2")]);
        }
    }
}
