//! Second passes over a finished recording. Each writes a new file, so a failure loses nothing.

use anyhow::Result;

use super::chains::UserChains;
use super::store::Store;
use crate::base::bytes::Words;
use crate::formats::perfdata::extension::Wakeup;
use crate::formats::perfdata::{Extension, Record, Recording, Writer, encode};

/// Passes every record of `first` through `store`, which is set up to unwind.
pub fn unwind(first: &Recording, store: &mut Store) -> Result<()> {
    first.visit(|raw| if raw.is_checkpoint() { Ok(()) } else { store.add(raw, &raw.parse()?) })
}

/// Copies `first` to `writer`, and gives its cut chains the callers that there is evidence for.
/// Returns how many that made whole.
pub fn join(first: &Recording, chains: &UserChains, writer: &mut Writer) -> Result<u64> {
    let (mut numbers, mut made_whole, mut record) = (0.., 0, Vec::new());
    first.visit(|raw| {
        let mut join = |chain: Words| {
            let (callers, is_whole) = chains.late_callers(numbers.next()?)?;
            made_whole += u64::from(is_whole);
            Some(Vec::from_iter(chain.iter().chain(callers)))
        };
        record.clear();
        match raw.parse()? {
            _ if raw.is_checkpoint() => return Ok(()),
            Record::Sample(sample) => {
                if let Some(chain) = join(sample.callchain) {
                    encode::sample_with_chain(&mut record, raw, &sample, &chain, false);
                }
            }
            Record::Extension(Extension::Wakeup(wakeup)) if !wakeup.chain.is_empty() => {
                if let Some(chain) = join(wakeup.chain) {
                    let chain = Vec::from_iter(chain.into_iter().flat_map(u64::to_le_bytes));
                    let wakeup = Wakeup { chain: Words::new(&chain), ..wakeup };
                    Extension::Wakeup(wakeup).append_to(&mut record);
                }
            }
            _ => {}
        }
        Ok(writer.record(if record.is_empty() { raw.bytes } else { &record })?)
    })?;
    Ok(made_whole)
}
