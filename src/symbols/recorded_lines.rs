//! Source lines that a recording stores, for the addresses that were hit.

use std::collections::{BTreeMap, BTreeSet};

use super::{Libraries, LibraryId};
use crate::formats::perfdata::{FileKind, RecordedLines};
use crate::symbols::binary::SourceFrame;

impl Libraries {
    #[cfg_attr(not(perf_events), allow(dead_code))]
    pub fn lines_to_record(&self, id: LibraryId, addresses: &BTreeSet<u64>) -> Vec<RecordedLines> {
        // An app may have many large dex files, so each is let go before the next is inflated.
        let is_unread = self[id].kind == FileKind::Dex && self.found(id).dex.get().is_none();
        let dex = is_unread.then(|| self.dex_lines(&self[id]));
        let mut groups = BTreeMap::<_, (Vec<u64>, Vec<u32>)>::new();
        for &address in addresses {
            let frames = match &dex {
                Some(dex) => self.dex_source(id, dex.as_ref(), address).unwrap_or_default(),
                None => self.source(id, address),
            };
            for (depth, SourceFrame { function, file, line }) in (0..).zip(frames) {
                let group = groups.entry((depth, function, file)).or_default();
                group.0.push(address);
                group.1.push(line);
            }
        }
        let groups = groups.into_iter().map(|((depth, function, file), (addresses, lines))| {
            RecordedLines { depth, function: function.map(Vec::from), file, addresses, lines }
        });
        groups.collect()
    }

    pub(super) fn recorded_source(&self, id: LibraryId, vaddr: u64) -> Option<Vec<SourceFrame>> {
        let groups = Some(&self[id].recorded_lines).filter(|groups| !groups.is_empty())?;
        let index = self.found(id).line_index.get_or_init(|| {
            let mut index = BTreeMap::new();
            for (number, group) in groups.iter().enumerate() {
                let lines = group.addresses.iter().zip(&group.lines);
                index.extend(lines.map(|(&at, &line)| ((at, group.depth), (number, line))));
            }
            index
        });
        let frames = index.range((vaddr, 0)..=(vaddr, u32::MAX)).map(|(_, &(number, line))| {
            let RecordedLines { function, file, .. } = &groups[number];
            SourceFrame { function: function.clone().map(Into::into), file: file.clone(), line }
        });
        Some(Vec::from_iter(frames)).filter(|frames| !frames.is_empty())
    }
}
