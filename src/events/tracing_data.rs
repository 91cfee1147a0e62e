//! Tracing data: copies of the tracefs files that explain a recording's tracepoints.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};

use super::Format;
use crate::base::bytes::{Cursor, Put};

/// Verbatim copies of the tracefs files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TracingData {
    pub version: BString,
    pub endian: u8,
    pub long_size: u8,
    pub page_size: u32,
    pub header_page: BString,
    pub header_event: BString,
    pub ftrace_formats: Vec<BString>,
    /// Each event's system, and its `format` file.
    pub event_formats: Vec<(BString, BString)>,
    pub kallsyms: BString,
    pub printk_formats: BString,
}

impl TracingData {
    pub const MAGIC: &[u8; 10] = b"\x17\x08\x44tracing";

    /// Reads a file of tracefs. Some give nothing after the first read, so that must not be a short one.
    pub fn read_file(path: &Path) -> Result<BString> {
        let mut bytes = Vec::with_capacity(8192);
        let read = File::open(path).and_then(|mut file| file.read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(bytes.into())
    }

    /// Copies what `tracefs` has on the `system:event` tracepoints in `names`. Unless `is_complete`,
    /// it leaves out two files that no reader needs, and whose reading SELinux logs as a denial.
    pub fn gather(
        tracefs: &Path,
        names: &[&str],
        page_size: u32,
        is_complete: bool,
    ) -> Result<TracingData> {
        let read = |file: &str| TracingData::read_file(&tracefs.join(file));
        let format = |name: &&str| {
            let (system, event) = name.split_once(':').context("a tracepoint has no system")?;
            Ok((system.into(), read(&format!("events/{system}/{event}/format"))?))
        };
        let optional = |file| read(file).unwrap_or_default();
        let guarded = |file| if is_complete { optional(file) } else { BString::default() };
        Ok(TracingData {
            version: "0.5".into(),
            long_size: size_of::<usize>() as u8,
            page_size,
            header_page: optional("events/header_page"),
            header_event: guarded("events/header_event"),
            event_formats: names.iter().map(format).collect::<Result<_>>()?,
            printk_formats: guarded("printk_formats"),
            ..TracingData::default()
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<TracingData> {
        TracingData::parse_fields(Cursor(bytes)).context("the tracing data is damaged")
    }

    fn parse_fields(mut f: Cursor) -> Result<TracingData> {
        let string = |bytes: &[u8]| BString::from(bytes);
        ensure!(f.array()? == *TracingData::MAGIC, "it has the wrong magic number");
        let mut data = TracingData {
            version: string(f.c_string()?),
            endian: f.u8()?,
            long_size: f.u8()?,
            page_size: f.u32()?,
            ..TracingData::default()
        };
        for header in [&mut data.header_page, &mut data.header_event] {
            let _name = f.c_string()?;
            *header = string(f.sized64()?);
        }
        for _ in 0..f.u32()? {
            data.ftrace_formats.push(string(f.sized64()?));
        }
        for _ in 0..f.u32()? {
            let system = f.c_string()?;
            ensure!(system.len() < 256, "a system's name is longer than a file's can be");
            for _ in 0..f.u32()? {
                data.event_formats.push((string(system), string(f.sized64()?)));
            }
        }
        data.kallsyms = string(f.sized32()?);
        data.printk_formats = string(f.sized32()?);
        Ok(data)
    }

    pub fn encode(&self) -> Vec<u8> {
        fn put_file(out: &mut Vec<u8>, file: &[u8], size_bytes: usize) {
            out.extend(&(file.len() as u64).to_le_bytes()[..size_bytes]);
            out.extend_from_slice(file);
        }
        let mut out = TracingData::MAGIC.to_vec();
        out.put_padded(&self.version, 1);
        out.extend([self.endian, self.long_size]);
        out.put_u32(self.page_size);
        for (name, file) in
            [("header_page", &self.header_page), ("header_event", &self.header_event)]
        {
            out.put_padded(name.as_bytes(), 1);
            put_file(&mut out, file, 8);
        }
        out.put_u32(self.ftrace_formats.len() as u32);
        self.ftrace_formats.iter().for_each(|file| put_file(&mut out, file, 8));
        out.put_u32(self.event_formats.len() as u32);
        for (system, file) in &self.event_formats {
            out.put_padded(system, 1);
            out.put_u32(1);
            put_file(&mut out, file, 8);
        }
        put_file(&mut out, &self.kallsyms, 4);
        put_file(&mut out, &self.printk_formats, 4);
        out
    }

    /// The layout of the tracepoint whose events have `id` as their `config`.
    pub fn format(&self, id: u64) -> Option<Format> {
        self.event_formats
            .iter()
            .map(|(system, file)| Format::parse(&system.to_str_lossy(), &file.to_str_lossy()))
            .find(|format| format.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_bytes_in_names_are_written_as_they_were_read() {
        let stray = BString::from([0xff; 100]);
        let event_formats = vec![(stray.clone(), "ID: 1".into())];
        let data = TracingData { version: stray, event_formats, ..TracingData::default() };
        assert_eq!(TracingData::parse(&data.encode()).unwrap(), data);
    }
}
