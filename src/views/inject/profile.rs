//! How often each piece of each binary ran, and the text formats that say so.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::rc::Rc;

use anyhow::{Result, ensure};
use bstr::BString;

use crate::base::text::cat;
use crate::etm::{self, Range};
use crate::formats::branch_list::{BinaryKey, BranchList, Hardware, Kind, LbrSample};
use crate::symbols::binary::Elf;
use crate::symbols::{Binary, Finder};

/// A CPU's record of branches has holes. AutoFDO takes a longer run between two for such a one.
const LONGEST_RANGE: u64 = 1 << 20;

/// The target of an indirect jump. The outputs say 0, but in a kernel module that is an address.
const UNKNOWN: u64 = u64::MAX;

/// Counts by a pair of addresses.
#[derive(Default)]
struct Counts(BTreeMap<(u64, u64), u64>);

impl Counts {
    fn add(&mut self, pair: (u64, u64), count: u64) {
        if count > 0 {
            let total = self.0.entry(pair).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// The counts under the pairs that `convert` gives.
    fn converted(&self, convert: impl Fn(u64, u64) -> Option<(u64, u64)>) -> Counts {
        let mut counts = Counts::default();
        for (&(first, second), &count) in &self.0 {
            convert(first, second).into_iter().for_each(|pair| counts.add(pair, count));
        }
        counts
    }
}

/// One binary's counts, by its own addresses.
#[derive(Default)]
struct Profile {
    file: Option<Rc<Binary>>,
    /// Where samples fell. Both addresses are the same.
    samples: Counts,
    /// From the first instruction to the last.
    ranges: Counts,
    /// From the branch to its target, or to [`UNKNOWN`].
    jumps: Counts,
}

impl Profile {
    fn write_by_offsets(&self, has_samples: bool, out: &mut dyn Write) -> Result<()> {
        let offset = |address| self.file.as_ref()?.elf.code_offset(address);
        let ranges = self.ranges.converted(|first, last| offset(first).zip(offset(last)));
        writeln!(out, "{}", ranges.0.len())?;
        for ((first, last), count) in ranges.0 {
            writeln!(out, "{first:x}-{last:x}:{count}")?;
        }
        if has_samples {
            let samples = self.samples.converted(|address, _| Some((offset(address)?, 0)));
            writeln!(out, "{}", samples.0.len())?;
            for ((address, _), count) in samples.0 {
                writeln!(out, "{address:x}:{count}")?;
            }
        }
        let jumps = self.jumps.converted(|from, to| Some((offset(from)?, offset(to).unwrap_or(0))));
        writeln!(out, "{}", jumps.0.len())?;
        for ((from, to), count) in jumps.0 {
            writeln!(out, "{from:x}->{to:x}:{count}")?;
        }
        Ok(())
    }
}

/// An `address` of the binary `key` in a branch list, as its own headers have it.
fn vaddr(key: &BinaryKey, elf: Option<&Elf>, address: u64) -> Option<u64> {
    match key.kind {
        Kind::Kernel { start: start @ 1.. } if address >= start => {
            Some((address - start).wrapping_add(elf?.section(".text")?.vaddr))
        }
        // Where in its memory a module's code lies is not stored.
        Kind::KernelModule { start, end } if (start..end).contains(&address) => None,
        _ if key.has_offsets => elf?.code_vaddr(address),
        _ => Some(address),
    }
}

#[derive(Default)]
pub struct Profiles {
    by_binary: BTreeMap<BinaryKey, Profile>,
    /// The paths of binaries that were needed, and not found.
    missing: BTreeSet<BString>,
    /// By path, what the recordings have in place of a build id. A list has no field for it.
    pub(super) code_checksums: BTreeMap<BString, BTreeSet<u32>>,
}

impl Profiles {
    fn is_empty(&self) -> bool {
        self.by_binary.is_empty()
    }

    pub(super) fn note_missing(&mut self, path: &[u8]) {
        self.missing.insert(path.into());
    }

    fn of(&mut self, key: &BinaryKey) -> &mut Profile {
        // Where a kernel was loaded no longer matters.
        self.by_binary.entry(BinaryKey::new(key.path.clone(), key.build_id, Kind::Elf)).or_default()
    }

    pub(super) fn add_ranges(&mut self, key: &BinaryKey, file: &Rc<Binary>, ranges: &[Range]) {
        let profile = self.of(key);
        profile.file = Some(file.clone());
        for range in ranges {
            profile.ranges.add((range.first, range.last), range.runs);
            profile.jumps.add((range.last, range.target.unwrap_or(UNKNOWN)), range.jumps);
        }
    }

    /// The binary, if it is the build that every recording has under `key`.
    fn image(&self, key: &BinaryKey, finder: &Finder) -> Option<Rc<Binary>> {
        let image = |checksum| finder.image(&key.path, key.build_id, checksum);
        match self.code_checksums.get(&key.path) {
            Some(all) => all.iter().map(|&it| image(Some(it))).reduce(Option::and)?,
            None => image(None),
        }
    }

    pub(super) fn add_list(&mut self, list: &BranchList, finder: &Finder) {
        for (key, paths) in &list.paths {
            let Some(file) = self.image(key, finder) else {
                self.note_missing(&key.path);
                continue;
            };
            self.add_ranges(
                key,
                &file,
                &etm::follow(paths, &file.elf, |it| vaddr(key, Some(&file.elf), it)),
            );
        }

        // The first is for code in none of the binaries.
        let mut profiles: Vec<Profile> = Vec::new();
        profiles.resize_with(list.sampled_binaries.len() + 1, Profile::default);
        // SPE sees one branch at a time, so a range has only its start until the code is read.
        let is_spe = list.hardware == Some(Hardware::Spe);
        for sample @ &LbrSample { binary, address, count, .. } in &list.samples {
            match sample.is_not_taken {
                true => {
                    profiles[binary as usize].ranges.add((address.wrapping_add(4), UNKNOWN), count)
                }
                false => profiles[binary as usize].samples.add((address, address), count),
            }
            for branch in &sample.branches {
                if branch.from_binary == branch.to_binary {
                    profiles[branch.from_binary as usize]
                        .jumps
                        .add((branch.from, branch.to), count);
                }
                if is_spe {
                    profiles[branch.to_binary as usize].ranges.add((branch.to, UNKNOWN), count);
                }
            }
            // What ran between two branches leads from the earlier's target to the later.
            for (later, earlier) in sample.branches.iter().zip(sample.branches.iter().skip(1)) {
                let len = later.from.checked_sub(earlier.to);
                if earlier.to_binary == later.from_binary
                    && len.is_some_and(|it| it <= LONGEST_RANGE)
                {
                    profiles[later.from_binary as usize]
                        .ranges
                        .add((earlier.to, later.from), count);
                }
            }
        }
        for (key, found) in list.sampled_binaries.iter().zip(profiles.into_iter().skip(1)) {
            let file = self.image(key, finder);
            if file.is_none() && (is_spe || key.has_offsets) {
                self.note_missing(&key.path);
                continue;
            }
            let elf = file.as_ref().map(|it| &it.elf);
            let convert = |first, second| {
                let first = vaddr(key, elf, first)?;
                Some((
                    first,
                    if second == UNKNOWN {
                        etm::end_of_run(elf?, first)?
                    } else {
                        vaddr(key, elf, second)?
                    },
                ))
            };
            let profile = self.of(key);
            let parts = [&mut profile.samples, &mut profile.ranges, &mut profile.jumps];
            for (counts, more) in parts.into_iter().zip([found.samples, found.ranges, found.jumps])
            {
                more.converted(convert)
                    .0
                    .into_iter()
                    .for_each(|(pair, count)| counts.add(pair, count));
            }
            profile.file = file;
        }
    }

    /// Writes what AutoFDO's `create_llvm_prof --profiler=text` reads. It goes by file offsets.
    pub fn write_autofdo(mut self, out: &mut dyn Write) -> Result<()> {
        self.drop_missing();
        self.begin("AutoFDO", out)?;
        for (key, profile) in &self.by_binary {
            profile.write_by_offsets(true, out)?;
            out.write_all(&cat![
                format!("// build_id: {}\n// ", key.shown_id()),
                key.path,
                "\n\n"
            ])?;
        }
        Ok(())
    }

    /// Writes what `llvm-profgen --unsymbolized-profile` reads.
    pub fn write_profgen(mut self, out: &mut dyn Write) -> Result<()> {
        self.drop_missing();
        ensure!(
            self.by_binary.len() <= 1,
            "profgen's format holds one binary; choose it with --binary"
        );
        self.begin("llvm-profgen", out)?;
        self.by_binary.values().try_for_each(|profile| profile.write_by_offsets(false, out))
    }

    fn drop_missing(&mut self) {
        self.by_binary.retain(|key, profile| {
            self.missing.extend(profile.file.is_none().then(|| key.path.clone()));
            profile.file.is_some()
        });
    }

    /// Writes what `perf2bolt --pa` reads.
    pub fn write_bolt(self, out: &mut dyn Write) -> Result<()> {
        self.begin("BOLT", out)?;
        for (key, profile) in &self.by_binary {
            for ((first, last), count) in &profile.ranges.0 {
                writeln!(out, "F {first:x} {last:x} {count}")?;
            }
            for (&(from, to), count) in &profile.jumps.0 {
                let to = if to == UNKNOWN { 0 } else { to };
                writeln!(out, "B {from:x} {to:x} {count} 0")?;
            }
            out.write_all(&cat![format!("// build_id: {}\n// ", key.shown_id()), key.path, "\n"])?;
        }
        Ok(())
    }

    /// Says what is amiss with the profiles that `reader` is about to be given.
    fn begin(&self, reader: &str, out: &mut dyn Write) -> Result<()> {
        if let Some(first) = self.missing.first() {
            self.missing.iter().for_each(|path| log::debug!("{path} was not found"));
            let others = match self.missing.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more, which `--log debug` lists"),
            };
            let complaint = format!(
                "cannot find {first}{others}; name a folder of binaries with --symdir, and add \
                 --allow-mismatched-build-id if they lack the recorded build ids"
            );
            ensure!(!self.is_empty(), complaint);
            log::warn!("{complaint}");
        } else if self.is_empty() {
            log::warn!("The output is empty: no branch was recorded, or none passed the filters.");
        }
        let mut counts = self.by_binary.values().flat_map(|profile| profile.ranges.0.values());
        if counts.any(|&count| count == u64::MAX) {
            log::warn!("Branch count overflow happened. Such counts stay at {}.", u64::MAX);
        }
        if self.by_binary.len() > 1 {
            writeln!(
                out,
                "// Please split this file. {reader} only accepts profile for one binary."
            )?;
        }
        Ok(())
    }
}
