//! Second passes over a finished recording. Each writes a new file, so a failure loses nothing.

use anyhow::Result;

use super::chains::UserChains;
use super::store::Store;
use crate::formats::perfdata::{Record, Recording, Writer, encode, kind};

/// Passes every record of `first` through `store`, which is set up to unwind.
pub fn unwind(first: &Recording, store: &mut Store) -> Result<()> {
    first.visit(|raw| {
        if raw.header.kind == kind::CHECKPOINT { Ok(()) } else { store.add(raw, &raw.parse()?) }
    })
}

/// Copies `first` to `writer`, and gives its cut chains the callers that there is evidence for.
/// Returns how many that made whole.
pub fn join(first: &Recording, chains: &UserChains, writer: &mut Writer) -> Result<u64> {
    let (mut numbers, mut made_whole, mut record) = (0.., 0, Vec::new());
    first.visit(|raw| {
        let callers = (raw.header.kind == kind::SAMPLE)
            .then(|| chains.late_callers(numbers.next()?))
            .flatten();
        if let Some((callers, is_whole)) = callers
            && let Record::Sample(sample) = raw.parse()?
        {
            made_whole += u64::from(is_whole);
            let chain: Vec<u64> = sample.callchain.iter().chain(callers).collect();
            encode::sample_with_chain(&mut record, raw, &sample, &chain, false);
            writer.record(&record)?;
        } else if raw.header.kind != kind::CHECKPOINT {
            writer.record(raw.bytes)?;
        }
        Ok(())
    })?;
    Ok(made_whole)
}
