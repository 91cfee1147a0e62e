//! `jit-PID.dump`: Linux perf's log of the code that a JIT loads and moves, with times, lines and
//! unwind tables.

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::source::Source;
use crate::base::bytes::{Cursor, Truncated};
use crate::base::text;
use crate::formats::perfdata::{JitFunction, JitLine};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: u32 = 40;
const RECORD_HEADER_SIZE: u32 = 16;
const FLAG_ARCH_TIMESTAMP: u64 = 1;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;
const CODE_UNWINDING_INFO: u32 = 4;

/// V8 puts this in the header's padding.
const V8_MARK: u32 = 0xdead_beef;

/// V8 adds the size of an ELF header to the address of each line, to suit `perf inject`.
const V8_LINE_BIAS: u64 = 0x40;

#[derive(Default)]
pub struct Jitdump {
    offset: u64,
    is_monotonic: bool,
    is_of_v8: bool,
    /// The bodies of the records that describe the next function to be loaded.
    debug_info: Vec<u8>,
    eh_frame: Vec<u8>,
    /// The index of the latest function at each address.
    loaded: FxHashMap<u64, usize>,
}

impl Source for Jitdump {
    /// A cut record at the end is no error: JITs buffer the file, and may be killed.
    fn parse(
        &mut self,
        bytes: &mut &[u8],
        _: bool,
        functions: &mut Vec<JitFunction>,
    ) -> Result<()> {
        loop {
            let offset = self.offset;
            let size = match offset {
                0 => self.header(Cursor(bytes)),
                _ => self.record(Cursor(bytes), functions),
            };
            let size = match size {
                Err(error) if error.is::<Truncated>() => return Ok(()),
                Err(error) => bail!("{offset:#x}: {error}"),
                Ok(size) => size,
            };
            *bytes = &bytes[size as usize..];
            self.offset += u64::from(size);
        }
    }
}

impl Jitdump {
    fn header(&mut self, mut whole: Cursor) -> Result<u32> {
        let mut f = whole;
        ensure!(f.u32()? == MAGIC, "it is not a little-endian jitdump file");
        let (_version, size, _machine, padding) = (f.u32()?, f.u32()?, f.u32()?, f.u32()?);
        let (_pid, _time, flags) = (f.u32()?, f.u64()?, f.u64()?);
        ensure!(size >= HEADER_SIZE, "its header is too short");
        whole.take(size.into())?;
        (self.is_monotonic, self.is_of_v8) = (flags & FLAG_ARCH_TIMESTAMP == 0, padding == V8_MARK);
        Ok(size)
    }

    fn record(&mut self, mut f: Cursor, functions: &mut Vec<JitFunction>) -> Result<u32> {
        let (kind, size, time) = (f.u32()?, f.u32()?, f.u64()?);
        let body_size = size.checked_sub(RECORD_HEADER_SIZE).context("a record is too short")?;
        let body = Cursor(f.take(body_size.into())?);
        let function = match kind {
            CODE_LOAD => self.load(body).map(Some),
            CODE_MOVE => self.moved(body, functions),
            CODE_DEBUG_INFO => {
                self.debug_info = body.0.into();
                Ok(None)
            }
            CODE_UNWINDING_INFO => eh_frame(body).map(|table| {
                self.eh_frame = table.into();
                None
            }),
            _ => Ok(None),
        };
        if let Some(function) = function.ok().context("a record is too short for its fields")? {
            self.loaded.insert(function.start, functions.len());
            let time = Some(if self.is_monotonic { time } else { 0 });
            functions.push(JitFunction { time, ..function });
        }
        Ok(size)
    }

    fn load(&mut self, mut f: Cursor) -> Result<JitFunction, Truncated> {
        let (_pid_and_tid, _vma, start, len) = (f.u64()?, f.u64()?, f.u64()?, f.u64()?);
        let (_index, name) = (f.u64()?, text::clip(f.c_string()?).into());
        let (len, eh_frame) = (len.try_into().unwrap_or(0), std::mem::take(&mut self.eh_frame));
        let mut function = JitFunction { start, len, name, eh_frame, ..JitFunction::default() };
        let debug_info = std::mem::take(&mut self.debug_info);
        (function.lines, function.files) =
            self.lines(Cursor(&debug_info), &function).unwrap_or_default();
        Ok(function)
    }

    fn moved(
        &mut self,
        mut f: Cursor,
        functions: &[JitFunction],
    ) -> Result<Option<JitFunction>, Truncated> {
        let (_pid_and_tid, _vma, from, start) = (f.u64()?, f.u64()?, f.u64()?, f.u64()?);
        let function = self.loaded.remove(&from).and_then(|index| functions.get(index));
        // A file of many moves of one large function must not fill the memory.
        Ok(function.map(|it| match it.lines.len() + it.eh_frame.len() + it.files.len() {
            ..0x1000 => JitFunction { start, ..it.clone() },
            _ => JitFunction { start, len: it.len, name: it.name.clone(), ..Default::default() },
        }))
    }

    /// `None` unless every entry makes sense. Node 20 writes stray memory for some file names.
    fn lines(&self, mut f: Cursor, of: &JitFunction) -> Option<(Vec<JitLine>, Vec<String>)> {
        const SAME_FILE: &[u8] = b"\xff";
        let start = f.u64().ok().filter(|&address| address == of.start)?;
        let origin = start.wrapping_add(if self.is_of_v8 { V8_LINE_BIAS } else { 0 });
        let (mut lines, mut files) = (Vec::new(), Vec::<String>::new());
        for _ in 0..f.u64().ok()? {
            let offset = u32::try_from(f.u64().ok()?.wrapping_sub(origin)).ok()?;
            let (line, _column, file) = (f.u32().ok()?, f.u32().ok()?, f.c_string().ok()?);
            if file != SAME_FILE && files.last().is_none_or(|last| last.as_bytes() != file) {
                let file = str::from_utf8(file).ok().filter(|it| !it.contains(char::is_control))?;
                files.push(file.into());
            }
            let file = files.len().checked_sub(1).filter(|_| offset <= of.len)? as u32;
            lines.push(JitLine { offset, file, line });
        }
        lines.sort_by_key(|it| it.offset);
        Some((lines, files))
    }
}

/// The record has the `.eh_frame`, and then an `.eh_frame_hdr` for it.
fn eh_frame(mut f: Cursor<'_>) -> Result<&[u8], Truncated> {
    let (size, header_size, _mapped_size) = (f.u64()?, f.u64()?, f.u64()?);
    f.take(size.saturating_sub(header_size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::bytes::Put;

    fn words(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn dump(padding: u32, bias: u64, file: &[u8]) -> Vec<u8> {
        let mut out = words(&[1 << 32 | u64::from(MAGIC), 40, padding.into(), 0, 0]);
        let mut record = |kind, time, parts: &[&[u8]]| {
            out.put_u32(kind);
            out.put_u32(16 + parts.concat().len() as u32);
            out.put_u64(time);
            out.extend(parts.concat());
        };
        let (first, second) = (words(&[0x100, 2, 0x100 + bias, 7]), words(&[0x108 + bias, 9]));
        record(CODE_DEBUG_INFO, 4, &[&first, file, &second, b"\xff\0"]);
        record(CODE_LOAD, 5, &[&words(&[0, 0x100, 0x100, 16, 1]), b"f\0", &[0x90; 16]]);
        record(CODE_MOVE, 6, &[&words(&[0, 0x200, 0x100, 0x200, 16, 1])]);
        out
    }

    fn parse(mut bytes: &[u8]) -> Result<Vec<JitFunction>> {
        let mut functions = Vec::new();
        Jitdump::default().parse(&mut bytes, true, &mut functions).map(|()| functions)
    }

    #[test]
    fn moved_code_keeps_its_name_and_lines() {
        for (padding, bias) in [(0, 0), (V8_MARK, V8_LINE_BIAS)] {
            let functions = parse(&dump(padding, bias, b"a.js\0")).unwrap();
            let places = Vec::from_iter(functions.iter().map(|it| (it.start, it.time)));
            assert_eq!(places, [(0x100, Some(5)), (0x200, Some(6))]);
            let lines = [7, 8].map(|offset| functions[1].source(offset));
            assert_eq!(lines, [Some(("a.js", 7)), Some(("a.js", 9))]);
        }
    }

    #[test]
    fn damage_costs_only_what_it_touches() {
        assert_eq!(parse(&dump(0, 0, b"\x88\xc4\x01\0\0\0")).unwrap()[0].source(0), None);
        let whole = dump(0, 0, b"a.js\0");
        assert!((0..whole.len()).all(|len| parse(&whole[..len]).unwrap().len() < 2));
        let error = parse(&[&whole[..], &[0; 16]].concat()).unwrap_err().to_string();
        assert_eq!(error, format!("{:#x}: a record is too short", whole.len()));
    }
}
