//! Feature sections: what a file says about the machine, the command and the binaries.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use bstr::BString;
use prost::Message;

use super::{CpuMode, FileSymbols, RawRecord, RecordHeader, encode, kind};
use crate::base::build_id::BuildId;
use crate::base::bytes::{Bytes, Cursor, Put, Truncated, Words, until_nul};
use crate::base::text;

/// The number of a feature section: Linux perf's, and from 128 on simpleperf's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feature(pub u8);

impl Feature {
    pub const TRACING_DATA: Feature = Feature(1);
    pub const BUILD_ID: Feature = Feature(2);
    pub const HOSTNAME: Feature = Feature(3);
    pub const OSRELEASE: Feature = Feature(4);
    pub const ARCH: Feature = Feature(6);
    pub const CMDLINE: Feature = Feature(11);
    pub const EVENT_DESC: Feature = Feature(12);
    pub const BRANCH_STACK: Feature = Feature(15);
    pub const AUXTRACE: Feature = Feature(18);
    pub const DIR_FORMAT: Feature = Feature(24);
    pub const COMPRESSED: Feature = Feature(27);
    pub const FILE: Feature = Feature(128);
    pub const META_INFO: Feature = Feature(129);
    pub const DEBUG_UNWIND: Feature = Feature(130);
    pub const DEBUG_UNWIND_FILE: Feature = Feature(131);
    pub const FILE2: Feature = Feature(132);
    pub const ETM_BRANCH_LIST: Feature = Feature(133);
    pub const INIT_MAP: Feature = Feature(134);
    /// Our own, well clear of upstream's.
    pub const JIT: Feature = Feature(192);
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OF_PERF: &str = "tracing_data build_id hostname osrelease version arch nrcpus cpudesc \
            cpuid total_mem cmdline event_desc cpu_topology numa_topology branch_stack \
            pmu_mappings group_desc auxtrace";
        const OF_SIMPLEPERF: &str =
            "file meta_info debug_unwind debug_unwind_file file2 etm_branch_list init_map";
        let name = match self.0 {
            0 => None,
            _ if *self == Feature::JIT => Some("jit"),
            number @ ..128 => OF_PERF.split(' ').nth(usize::from(number) - 1),
            number => OF_SIMPLEPERF.split(' ').nth(usize::from(number) - 128),
        };
        match name {
            Some(name) => f.write_str(name),
            None => write!(f, "unknown_feature({})", self.0),
        }
    }
}

/// The feature number of the record that ends a checkpoint.
pub(super) const CHECKPOINT_END: Feature = Feature(0);

/// Carries `piece` of a feature inside the data section, for a file that is never finished.
pub(super) fn checkpoint(out: &mut Vec<u8>, feature: Feature, piece: &[u8]) {
    encode::record(out, kind::EXTENSION, 0, |out| {
        out.extend_from_slice(RawRecord::CHECKPOINT_MAGIC);
        out.put_u32(feature.0.into());
        out.put_u64(piece.len() as u64);
        out.put_padded(piece, 8);
    });
}

/// The keys and values of the `meta_info` feature.
#[derive(Clone, Debug, Default)]
pub struct MetaInfo(pub BTreeMap<String, String>);

impl MetaInfo {
    /// The value of `key`, unless it is missing or empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key) == Some("true")
    }

    /// The counts in a value such as `lost=3,cut=0`.
    pub fn counts(&self, key: &str) -> impl Iterator<Item = (&str, u64)> {
        let entries = self.get(key).into_iter().flat_map(|value| value.split(','));
        entries
            .filter_map(|it| it.split_once('='))
            .filter_map(|(name, count)| Some((name, count.parse().ok()?)))
    }

    /// One of the recorder's counts of what it kept, cut and lost.
    pub fn record_stat(&self, name: &str) -> u64 {
        self.counts("record_stat").find(|it| it.0 == name).map_or(0, |(_, count)| count)
    }

    /// Samples dropped in user space, for which there is no LOST record.
    pub fn dropped_samples(&self) -> u64 {
        self.record_stat("userspace_lost_samples")
    }

    /// Samples lost in user space and in the kernel, if the recorder counted them.
    pub fn lost_samples(&self) -> Option<u64> {
        let in_kernel = self.record_stat("kernelspace_lost_records");
        self.get("record_stat").map(|_| in_kernel.saturating_add(self.dropped_samples()))
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    /// Encodes the section. Empty values are left out, as upstream refuses them.
    pub fn encode(&self) -> Vec<u8> {
        let mut section = Vec::new();
        for (key, value) in self.0.iter().filter(|(_, value)| !value.is_empty()) {
            section.put_padded(key.as_bytes(), 1);
            section.put_padded(value.as_bytes(), 1);
        }
        section
    }
}

/// One entry of the `build_id` feature.
#[derive(Clone, Debug)]
pub struct BuildIdEntry {
    pub header: RecordHeader,
    pub pid: u32,
    pub id: BuildId,
    pub path: BString,
}

impl BuildIdEntry {
    /// Appends an entry to a `build_id` section.
    pub fn encode(section: &mut Vec<u8>, path: &[u8], id: BuildId, in_kernel: bool) {
        let CpuMode(misc) = if in_kernel { CpuMode::KERNEL } else { CpuMode::USER };
        let mut entry = Vec::new();
        encode::record(&mut entry, kind::BUILD_ID, misc, |out| {
            out.put_u32(u32::MAX);
            out.put_padded(&id.0, 8);
            out.put_padded(path, 64);
        });
        section.extend(entry);
    }
}

/// A binary stored whole in the recording, so that a failed unwinding can be replayed.
#[derive(Clone, Message)]
pub struct EmbeddedFile {
    #[prost(bytes, tag = 1)]
    pub path: Vec<u8>,
    #[prost(uint64, tag = 2)]
    pub size: u64,
}

#[derive(Message)]
struct EmbeddedFiles {
    #[prost(message, repeated, tag = 1)]
    files: Vec<EmbeddedFile>,
}

/// A file's feature sections, to be read or written.
#[derive(Clone, Default)]
pub struct Features(pub(super) BTreeMap<Feature, Bytes>);

impl Features {
    pub fn get(&self, feature: Feature) -> Option<&Bytes> {
        self.0.get(&feature)
    }

    pub fn set(&mut self, feature: Feature, section: impl Into<Bytes>) {
        self.0.insert(feature, section.into());
    }

    pub fn iter(&self) -> impl Iterator<Item = (Feature, &Bytes)> {
        self.0.iter().map(|(feature, section)| (*feature, section))
    }

    fn cursor(&self, feature: Feature) -> Cursor<'_> {
        Cursor(self.get(feature).map_or(&[], |section| section))
    }

    /// A section that is one string, such as `arch`.
    pub fn string(&self, feature: Feature) -> Option<String> {
        take_string(&mut self.cursor(feature))
            .ok()
            .filter(|string| !string.is_empty())
            .map(text::lossy)
    }

    pub fn set_string(&mut self, feature: Feature, string: &str) {
        let mut section = Vec::new();
        put_string(&mut section, string);
        self.set(feature, section);
    }

    /// The words of the recorder's command line.
    pub fn arguments(&self) -> Vec<BString> {
        let mut f = self.cursor(Feature::CMDLINE);
        let words = (0..f.u32().unwrap_or(0)).map(|_| take_string(&mut f).map(BString::from));
        words.collect::<Result<_, _>>().unwrap_or_default()
    }

    /// Those words, joined by spaces.
    pub fn cmdline(&self) -> Option<BString> {
        let words = self.arguments();
        (!words.is_empty()).then(|| bstr::join(" ", words).into())
    }

    pub fn set_cmdline(&mut self, words: &[BString]) {
        let mut section = Vec::new();
        section.put_u32(words.len() as u32);
        words.iter().for_each(|word| put_string(&mut section, word));
        self.set(Feature::CMDLINE, section);
    }

    pub fn meta_info(&self) -> MetaInfo {
        MetaInfo(self.meta_entries().collect())
    }

    /// The keys and values of `meta_info`, in the order of the file.
    pub fn meta_entries(&self) -> impl Iterator<Item = (String, String)> {
        let mut f = self.cursor(Feature::META_INFO);
        let mut word = move || f.c_string().ok().map(text::lossy);
        std::iter::from_fn(move || word().zip(word()))
    }

    pub fn build_ids(&self) -> Result<Vec<BuildIdEntry>> {
        let mut section = self.cursor(Feature::BUILD_ID);
        let mut entry = || -> Result<_, Truncated> {
            if section.is_empty() {
                return Ok(None);
            }
            let header = RecordHeader::parse(section.0)?;
            let mut f = Cursor(section.take(header.size.into())?);
            let (_header, pid, id, _size) = (f.u64()?, f.u32()?, BuildId(f.array()?), f.u32()?);
            let path = until_nul(f.0).into();
            Ok(Some(BuildIdEntry { header, pid, id, path }))
        };
        let entries: Result<_, _> = std::iter::from_fn(|| entry().transpose()).collect();
        entries.context("the build_id section is damaged")
    }

    /// The entries of the `file` or `file2` section.
    pub fn files(&self) -> Result<Vec<FileSymbols>> {
        let is_v1 = self.get(Feature::FILE).is_some();
        let mut section = self.cursor(if is_v1 { Feature::FILE } else { Feature::FILE2 });
        let parse = if is_v1 { FileSymbols::parse_v1 } else { FileSymbols::parse_v2 };
        let entries = std::iter::from_fn(|| (!section.is_empty()).then(|| section.sized32()));
        let files: Result<_> = entries.map(|entry| parse(entry?)).collect();
        files.context("the section that holds the symbols is damaged")
    }

    /// The names that Linux perf gave the events, in order.
    pub fn event_names(&self) -> Option<Vec<String>> {
        let mut f = self.cursor(Feature::EVENT_DESC);
        let (count, attr_size) = (f.u32().ok()?, f.u32().ok()?);
        let mut event = || -> Result<String, Truncated> {
            f.take(attr_size.into())?;
            let (id_count, name) = (f.u32()?, take_string(&mut f)?);
            f.words(id_count.into()).map(|_| text::lossy(name))
        };
        (0..count).map(|_| event().ok()).collect()
    }

    /// Sets `event_desc`, where other readers look for the events' names.
    pub fn set_event_names(&mut self, events: &[super::Event], names: &[String]) {
        let (mut section, size) = (Vec::new(), super::attr::shortest_attr_size(events));
        section.put_u32(events.len() as u32);
        section.put_u32(size as u32);
        for (event, name) in events.iter().zip(names) {
            section.extend(&super::Attr { size: size as u32, ..event.attr }.to_bytes()[..size]);
            section.put_u32(event.ids.len() as u32);
            put_string(&mut section, name);
            event.ids.iter().for_each(|&id| section.put_u64(id));
        }
        self.set(Feature::EVENT_DESC, section);
    }

    /// Where in the file the `AuxTrace` records are.
    pub fn aux_trace_offsets(&self) -> Vec<u64> {
        let words = Words::new(self.cursor(Feature::AUXTRACE).0);
        // Pairs of offset and size. Linux perf puts their count first.
        words.iter().skip(words.len() % 2).step_by(2).collect()
    }

    /// The list of embedded binaries, each with its contents if the recording has them.
    pub fn embedded_files(&self) -> Result<Vec<(EmbeddedFile, Option<Bytes>)>> {
        let list = EmbeddedFiles::decode(self.cursor(Feature::DEBUG_UNWIND).0)
            .context("the debug_unwind section is damaged")?;
        let mut offset = 0u64;
        let with_contents = |file: EmbeddedFile| {
            let contents =
                self.get(Feature::DEBUG_UNWIND_FILE).and_then(|all| all.part(offset, file.size));
            offset = offset.saturating_add(file.size);
            (file, contents)
        };
        Ok(list.files.into_iter().map(with_contents).collect())
    }

    pub fn set_embedded_files(&mut self, files: &[(BString, Bytes)]) {
        let entry = |(path, bytes): &(BString, Bytes)| EmbeddedFile {
            path: path.to_vec(),
            size: bytes.len() as u64,
        };
        let list = EmbeddedFiles { files: files.iter().map(entry).collect() };
        self.set(Feature::DEBUG_UNWIND, list.encode_to_vec());
        let contents: Vec<&[u8]> = files.iter().map(|(_, bytes)| &bytes[..]).collect();
        self.set(Feature::DEBUG_UNWIND_FILE, contents.concat());
    }
}

fn take_string<'a>(fields: &mut Cursor<'a>) -> Result<&'a [u8], Truncated> {
    Ok(until_nul(fields.sized32()?))
}

fn put_string(section: &mut Vec<u8>, string: impl AsRef<[u8]>) {
    let bytes = string.as_ref();
    section.put_u32((bytes.len() + 1).next_multiple_of(64) as u32);
    section.put_padded(bytes, 64);
}
