//! A recording cut down to a few samples, small enough to attach to a bug report.

use std::fs::File;

use anyhow::Result;

use super::{Selected, select};
use crate::formats::perfdata::{
    BuildIdEntry, Feature, Features, Mmap, Recording, SampleId, Writer, encode,
};
use crate::symbols::Libraries;

/// Writes the samples at `times`, each after its process's mappings. Of what the recording knows
/// about binaries, only that about `binaries` is kept.
pub fn write_test_file(
    recording: &Recording,
    libraries: Libraries,
    times: &[u64],
    binaries: &[String],
    file: File,
) -> Result<()> {
    for path in binaries.iter().filter(|path| libraries.by_path(path).is_none()) {
        log::warn!("{} holds neither {path} nor its symbols", recording.name);
    }
    let mut writer = Writer::new(file, &recording.events, None)?;
    let event = &recording.events[0];
    let mut record = Vec::new();
    select(recording, libraries, times, |Selected { raw, sample, failure, space, libraries }| {
        let (pid, tid, id) = (sample.pid, sample.tid, event.ids.first().copied().unwrap_or(0));
        let id = SampleId { pid, tid, id, time: sample.time, ..SampleId::default() };
        for mapping in space.mappings() {
            let mmap = Mmap {
                pid,
                tid,
                start: mapping.start,
                len: mapping.end - mapping.start,
                file_offset: mapping.file_offset,
                path: &libraries[mapping.library].path,
                is_mmap2: true,
                prot: mapping.prot,
                ..Mmap::default()
            };
            encode::mmap(&mut record, &mmap, &event.attr, &id);
            writer.record(&record)?;
        }
        if let Some(failure) = failure {
            encode::unwinding_result(&mut record, &failure);
            writer.record(&record)?;
        }
        Ok(writer.record(raw.bytes)?)
    })?;
    writer.finish(&keep_features(&recording.features, binaries)?)?;
    Ok(())
}

fn keep_features(all: &Features, binaries: &[String]) -> Result<Features> {
    let mut kept = Features::default();
    let is_kept = |path: &[u8]| binaries.iter().any(|it| it.as_bytes() == path);
    for feature in [Feature::ARCH, Feature::CMDLINE, Feature::META_INFO] {
        all.get(feature).into_iter().for_each(|section| kept.set(feature, section.clone()));
    }
    let (mut build_ids, mut symbols) = (Vec::new(), Vec::new());
    for entry in all.build_ids()?.iter().filter(|entry| is_kept(&entry.path)) {
        BuildIdEntry::encode(&mut build_ids, &entry.path, entry.id, false);
    }
    for file in all.files()?.into_iter().filter(|file| is_kept(&file.path)) {
        file.encode(&mut symbols);
    }
    for (feature, section) in [(Feature::BUILD_ID, build_ids), (Feature::FILE2, symbols)] {
        if !section.is_empty() {
            kept.set(feature, section);
        }
    }
    let embedded = all.embedded_files()?.into_iter().filter(|it| is_kept(&it.0.path));
    let embedded: Vec<_> =
        embedded.filter_map(|(file, bytes)| Some((file.path.into(), bytes?))).collect();
    if !embedded.is_empty() {
        kept.set_embedded_files(&embedded);
    }
    Ok(kept)
}
