//! `--addr-filter`: from addresses in a binary to the file offsets that the kernel takes.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::symbols::binary::Elf;

/// The address ranges to trace.
#[derive(Clone, Default)]
pub struct AddressFilter {
    /// In the kernel's syntax.
    terms: Vec<String>,
    /// How many address comparators it needs.
    pub comparators: u32,
}

impl AddressFilter {
    pub fn parse(list: &str) -> Result<AddressFilter> {
        let mut filter = AddressFilter::default();
        for term in list.split(',') {
            filter.add(term.trim()).with_context(|| format!("bad address filter '{term}'"))?;
        }
        Ok(filter)
    }

    pub fn for_kernel(&self) -> String {
        self.terms.join(",")
    }

    fn add(&mut self, term: &str) -> Result<()> {
        let (action, place) = term.split_once(' ').unwrap_or((term, ""));
        let place = place.trim_start();
        let (addresses, path) =
            place.split_once('@').map_or((place, None), |it| (it.0, Some(it.1)));
        let addresses: Option<Vec<u64>> = addresses.split('-').map(number).collect();
        match (action, addresses.as_deref()) {
            ("start" | "stop", Some(&[address])) => {
                let file = path.map(File::open).transpose()?;
                let address = file.as_ref().map_or(Ok(address), |file| file.offset(address))?;
                self.push(format!("{action} {address:#x}"), file.as_ref(), 1);
            }
            ("filter", Some(&[start, end])) => {
                ensure!(start < end, "its range is empty");
                let file = path.map(File::open).transpose()?;
                let offset =
                    |address| file.as_ref().map_or(Ok(address), |file| file.offset(address));
                let (first, last) = (offset(start)?, offset(end - 1)?);
                ensure!(last.wrapping_sub(first) == end - 1 - start, "it spans two segments");
                self.push(format!("filter {first:#x}/{:#x}", end - start), file.as_ref(), 2);
            }
            ("filter", None) if !place.is_empty() => {
                let file = File::open(place)?;
                ensure!(file.elf.code_segments().next().is_some(), "the file has no code");
                for it in file.elf.code_segments() {
                    self.push(
                        format!("filter {:#x}/{:#x}", it.offset, it.file_size),
                        Some(&file),
                        2,
                    );
                }
            }
            _ => bail!(
                "expected `filter FILE`, `filter START-END[@FILE]`, `start ADDRESS[@FILE]` or \
                 `stop ADDRESS[@FILE]`"
            ),
        }
        Ok(())
    }

    fn push(&mut self, term: String, file: Option<&File>, comparators: u32) {
        self.terms.push(term + &file.map(|file| format!("@{}", file.path)).unwrap_or_default());
        self.comparators += comparators;
    }
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}

struct File {
    path: String,
    elf: Elf,
}

impl File {
    fn open(given: &str) -> Result<File> {
        let unreadable = || format!("cannot read {given}");
        let path = Path::new(given).canonicalize().with_context(unreadable)?;
        let path = path.to_str().filter(|path| !path.contains([' ', ',', '\n']));
        let path = path.context("the kernel takes no path with a space or a comma")?.to_owned();
        Ok(File { elf: Elf::open(&path).with_context(unreadable)?, path })
    }

    fn offset(&self, address: u64) -> Result<u64> {
        self.elf
            .code_offset(address)
            .with_context(|| format!("{address:#x} is not in the file's code"))
    }
}
