//! `perf-PID.map`: lines of `START SIZE NAME`, in hexadecimal.

use anyhow::{Result, bail};
use bstr::ByteSlice;

use super::source::Source;
use crate::base::text;
use crate::formats::perfdata::JitFunction;

#[derive(Default)]
pub struct PerfMap {
    lines_read: usize,
}

impl Source for PerfMap {
    fn parse(
        &mut self,
        bytes: &mut &[u8],
        is_last: bool,
        functions: &mut Vec<JitFunction>,
    ) -> Result<()> {
        let whole_lines = bytes.rfind_byte(b'\n').map_or(0, |end| end + 1);
        let (lines, rest) = bytes.split_at(if is_last { bytes.len() } else { whole_lines });
        *bytes = rest;
        let mut first_bad_line = None;
        for (number, line) in text::byte_lines(lines) {
            match parse_line(line) {
                Some(function) => functions.push(function),
                None => _ = first_bad_line.get_or_insert(self.lines_read + number),
            }
        }
        self.lines_read += lines.find_iter("\n").count();
        match first_bad_line {
            Some(number) => bail!("{number}: expected `START SIZE NAME`"),
            None => Ok(()),
        }
    }
}

fn parse_line(mut line: &[u8]) -> Option<JitFunction> {
    let mut number = || {
        let (word, rest) = line.split_at(line.find_byteset(" \t")?);
        line = rest.trim_ascii_start();
        text::hex(word.to_str().ok()?)
    };
    let (start, len) = (number()?, number()?.try_into().unwrap_or(u32::MAX));
    Some(JitFunction { start, len, name: text::clip(line).into(), ..JitFunction::default() })
}
