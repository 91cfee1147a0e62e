//! Tracing data: copies of the tracefs files that explain a recording's tracepoints.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Format;
use crate::bytes::{Cursor, Put};
use crate::text;

/// The files, each as tracefs had it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TracingData {
    pub version: String,
    pub endian: u8,
    pub long_size: u8,
    pub page_size: u32,
    pub header_page: String,
    pub header_event: String,
    pub ftrace_formats: Vec<String>,
    /// Each event's system, and its `format` file.
    pub event_formats: Vec<(String, String)>,
    pub kallsyms: String,
    pub printk_formats: String,
}

impl TracingData {
    pub const MAGIC: &[u8; 10] = b"\x17\x08\x44tracing";

    /// Copies what `tracefs` has on the `system:event` tracepoints in `names`.
    pub fn gather(tracefs: &Path, names: &[&str], page_size: u32) -> Result<TracingData> {
        let read = |file: &str| text::read_file(&tracefs.join(file));
        let format = |name: &&str| {
            let (system, event) = name.split_once(':').context("a tracepoint has no system")?;
            Ok((system.to_owned(), read(&format!("events/{system}/{event}/format"))?))
        };
        // Android lets the shell read only the formats, and no reader needs the rest.
        let optional = |file| read(file).unwrap_or_default();
        Ok(TracingData {
            version: "0.5".into(),
            long_size: size_of::<usize>() as u8,
            page_size,
            header_page: optional("events/header_page"),
            header_event: optional("events/header_event"),
            event_formats: names.iter().map(format).collect::<Result<_>>()?,
            printk_formats: optional("printk_formats"),
            ..TracingData::default()
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<TracingData> {
        TracingData::parse_fields(Cursor(bytes)).context("the tracing data is damaged")
    }

    fn parse_fields(mut f: Cursor) -> Result<TracingData> {
        let string = |bytes| text::decode(bytes).into_owned();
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
        fn put_file(out: &mut Vec<u8>, file: &str, size_bytes: usize) {
            let file = text::encode(file.as_bytes());
            out.extend(&(file.len() as u64).to_le_bytes()[..size_bytes]);
            out.extend_from_slice(&file);
        }
        let mut out = TracingData::MAGIC.to_vec();
        out.put_padded(&text::encode(self.version.as_bytes()), 1);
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
            out.put_padded(&text::encode(system.as_bytes()), 1);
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
            .map(|(system, file)| Format::parse(system, file))
            .find(|format| format.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_bytes_in_names_are_written_as_they_were_read() {
        let stray = text::decode(&[0xff; 100]).into_owned();
        let event_formats = vec![(stray.clone(), "ID: 1".into())];
        let data = TracingData { version: stray, event_formats, ..TracingData::default() };
        assert_eq!(TracingData::parse(&data.encode()).unwrap(), data);
    }
}
