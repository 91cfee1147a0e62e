//! Properties of the writer, the reader and `merge`, on recordings made from seeds.

use std::fs::File;
use std::io::{Read, Seek};

use anyhow::Result;
use fastrand::Rng;

use super::*;
use crate::base::bytes::Put;

/// What goes into a file.
struct Contents {
    events: Vec<Event>,
    /// Each record, with the event that it is a sample of.
    records: Vec<(Option<usize>, Vec<u8>)>,
    files: Vec<FileSymbols>,
}

fn noise(rng: &mut Rng, len: std::ops::Range<usize>) -> Vec<u8> {
    (0..rng.usize(len)).map(|_| rng.u8(1..)).collect()
}

impl Contents {
    /// Three events, whose ids another file may give to others.
    fn random(rng: &mut Rng, record_count: usize, longest_record: usize) -> Contents {
        let mut ids = [1, 2, 3, 4, 5, 6];
        rng.shuffle(&mut ids);
        let sample_type = SampleType::IP | SampleType::ID | SampleType::CALLCHAIN;
        let event = |(config, ids): (u64, &[u64])| Event {
            attr: Attr { config, sample_type, ..Attr::default() },
            ids: ids.to_vec(),
        };
        let events: Vec<Event> = (0..).zip(ids.chunks(2)).map(event).collect();
        let mut record = || {
            let (mut out, event) = (Vec::new(), rng.usize(..events.len()));
            match rng.u8(..8) {
                0 => encode::kernel_symbols(&mut out, &noise(rng, 0..longest_record)),
                1 => encode::comm(
                    &mut out,
                    &noise(rng, 0..16),
                    &events[0].attr,
                    &SampleId::default(),
                ),
                _ => {
                    let depth = rng.u64(..6);
                    encode::record(&mut out, kind::SAMPLE, 2, |out| {
                        out.put_u64(rng.u64(..));
                        out.put_u64(events[event].ids[rng.usize(..2)]);
                        out.put_u64(depth);
                        (0..depth).for_each(|_| out.put_u64(rng.u64(..)));
                    });
                    return (Some(event), out);
                }
            }
            (None, out)
        };
        let records = (0..record_count).map(|_| record()).collect();
        let file = |_| FileSymbols {
            code_checksum: Some(7),
            path: noise(rng, 8..20).into(),
            kind: FileKind::Elf,
            min_vaddr: rng.u64(..),
            offset_of_min_vaddr: Some(rng.u64(..u64::MAX)),
            symbols: vec![RecordedSymbol { start: 1, len: rng.u32(..), name: noise(rng, 0..20) }],
            dex_offsets: Vec::new(),
            lines: vec![RecordedLines { addresses: vec![1], lines: vec![7], ..Default::default() }],
            unnamed_functions: vec![4, 8],
        };
        Contents { records, files: (0..2).map(file).collect(), events }
    }

    fn write(&self, rng: &mut Rng, is_compressed: bool) -> Vec<u8> {
        written(|file| {
            let mut writer = Writer::new(file, &self.events, is_compressed.then(|| rng.u32(1..5)))?;
            for (_, record) in &self.records {
                writer.record(record)?;
                if rng.u8(..8) == 0 {
                    writer.checkpoint(&Features::default())?;
                }
            }
            let (mut features, mut section) = (Features::default(), Vec::new());
            self.files.iter().for_each(|file| file.clone().encode(&mut section));
            features.set(Feature::FILE2, section);
            Ok(writer.finish(&features)?)
        })
    }
}

fn written(write: impl FnOnce(File) -> Result<()>) -> Vec<u8> {
    let (mut file, mut bytes) = (tempfile::tempfile().unwrap(), Vec::new());
    write(file.try_clone().unwrap()).unwrap();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

fn open(bytes: &[u8]) -> Result<Recording> {
    Recording::from_source(Source::Memory(bytes.to_vec().into()), "it".into())
}

fn records(recording: &Recording) -> Result<Vec<(Option<usize>, Vec<u8>)>> {
    let mut records = Vec::new();
    recording.visit(|raw| {
        let is_sample = matches!(raw.parse()?, Record::Sample(_));
        records.push((is_sample.then_some(raw.event), raw.bytes.to_vec()));
        Ok(())
    })?;
    Ok(records)
}

#[test]
fn what_the_writer_writes_the_reader_reads() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let contents = Contents::random(rng, seed as usize, 150_000);
        let recording = open(&contents.write(rng, seed % 2 == 1)).unwrap();
        assert!(records(&recording).unwrap() == contents.records, "seed {seed}");
        assert_eq!(recording.features.files().unwrap(), contents.files, "seed {seed}");
        let described = |it: &Event| (Attr { size: 0, ..it.attr }, it.ids.clone());
        assert!(recording.events.iter().map(described).eq(contents.events.iter().map(described)));
    }
}

#[test]
fn a_file_cut_at_any_byte_gives_the_records_before_the_cut() {
    for seed in 0..3 {
        let rng = &mut Rng::with_seed(seed);
        let contents = Contents::random(rng, 20, 100);
        let whole = contents.write(rng, seed % 2 == 1);
        let header = open(&whole).unwrap().header;
        let mut most = 0;
        for len in 0..=whole.len() {
            let place = format!("seed {seed}, cut at {len}");
            let outcome = open(&whole[..len]).and_then(|it| records(&it));
            let Some(room) = len.checked_sub(header.data.offset as usize) else {
                assert!(outcome.is_err(), "{place}");
                continue;
            };
            let read = outcome.expect(&place);
            assert!(contents.records.starts_with(&read) && read.len() >= most, "{place}");
            most = read.len();
            if seed % 2 == 0 && most < contents.records.len() {
                let with_next: usize = contents.records[..=most].iter().map(|it| it.1.len()).sum();
                assert!(with_next > room, "{place}");
            }
        }
        assert_eq!(most, contents.records.len());
    }
}

#[test]
fn merge_keeps_every_sample_with_its_event() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let parts: Vec<_> = (0..rng.u8(1..5)).map(|_| Contents::random(rng, 30, 100)).collect();
        let inputs: Vec<_> =
            parts.iter().map(|part| open(&part.write(rng, seed % 2 == 1)).unwrap()).collect();
        let merged =
            open(&written(|file| merge(&Vec::from_iter(&inputs), file, |_| Ok(true)))).unwrap();
        let expected = parts.iter().flat_map(|part| &part.records).filter(|it| it.0.is_some());
        let records = records(&merged).unwrap();
        assert!(records.iter().filter(|it| it.0.is_some()).eq(expected), "seed {seed}");
        assert_eq!(merged.features.files().unwrap().len(), 2 * parts.len());
    }
}

#[test]
fn changed_line_ends_are_named_wherever_they_fall() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let whole = Contents::random(rng, seed as usize / 4, 100).write(rng, seed % 2 == 1);
        let lines: Vec<&[u8]> = whole.split(|&byte| byte == b'\n').collect();
        for line_end in [&b"\r\n"[..], b"\r\r\n"].into_iter().filter(|_| lines.len() > 1) {
            let error = open(&lines.join(line_end)).err().unwrap_or_else(|| panic!("seed {seed}"));
            assert!(format!("{error:#}").contains("`adb shell cat`"), "seed {seed}: {error:#}");
        }
    }
}
