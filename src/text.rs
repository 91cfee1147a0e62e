//! Text from outside: names that need not be UTF-8, and files that people saved.
//!
//! Thread names and paths are bytes, and the kernel cuts names in mid-character. So that they can
//! be `str` inside the program and still come out unchanged, [`decode`] keeps each stray byte as
//! one of the last 128 private-use characters, and [`encode`] turns those back.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const RAW_BYTES: u32 = 0x10_ff00;

/// The first byte in UTF-8 of every character that stands for a stray byte.
const RAW_LEAD: u8 = 0xf4;

/// Whether `c` stands for a byte that was not UTF-8.
pub fn is_raw_byte(c: char) -> bool {
    c as u32 >= RAW_BYTES + 0x80
}

/// Bytes as text, without losing those that are not UTF-8.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(|&b| char::from_u32(RAW_BYTES + b as u32)));
    }
    text.into()
}

/// Undoes [`decode`] in UTF-8 text.
pub fn encode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&RAW_LEAD) {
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
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(from_saved_bytes(&bytes))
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
    let end = if text.contains('\n') { '\n' } else { '\r' };
    (1..).zip(text.split(end).map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// A hexadecimal number, with or without `0x`.
pub fn hex(word: &str) -> Option<u64> {
    let digits = word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")).unwrap_or(word);
    u64::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_bytes_survive() {
        let cut_name = b"caf\xc3\xa9 \xe7\xba";
        assert_eq!(&*encode(decode(cut_name).as_bytes()), cut_name);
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
            utf16("\u{feff}a 1\r\n\r\nb 2", u16::to_le_bytes),
            utf16("a 1\n\nb 2", u16::to_be_bytes),
        ] {
            let text = from_saved_bytes(&saved);
            assert_eq!(lines(&text).collect::<Vec<_>>(), [(1, "a 1"), (3, "b 2")]);
        }
    }
}
