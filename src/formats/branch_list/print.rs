//! Branch lists as text.

use std::io::{self, Write};

use super::{BinaryKey, BranchList, Kind, Paths};
use crate::base::text::cat;

impl BranchList {
    /// For `inject --dump`.
    pub fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.paths.is_empty() {
            writeln!(out, "etm_data:")?;
        }
        for (index, (key, paths)) in self.paths.iter().enumerate() {
            print_key(key, &format!("  binary[{index}]."), out)?;
            writeln!(out, "  binary[{index}].addrs:")?;
            print_paths(paths, true, out)?;
        }
        if self.samples.is_empty() {
            return Ok(());
        }
        writeln!(out, "lbr_data:")?;
        for (index, sample) in self.samples.iter().enumerate() {
            let name = format!("  sample[{index}]");
            if sample.count != 1 || sample.is_not_taken {
                let outcome = if sample.is_not_taken { ", not taken" } else { "" };
                writeln!(out, "{name}.count: {}{outcome}", sample.count)?;
            }
            writeln!(out, "{name}.binary_id: {}", sample.binary)?;
            writeln!(out, "{name}.vaddr_in_file: {:#x}\n{name}.branches:", sample.address)?;
            for (index, it) in sample.branches.iter().enumerate() {
                for (end, binary, address) in
                    [("from", it.from_binary, it.from), ("to", it.to_binary, it.to)]
                {
                    writeln!(out, "    branch[{index}].{end}_binary_id: {binary}")?;
                    writeln!(out, "    branch[{index}].{end}_vaddr_in_file: {address:#x}")?;
                }
            }
        }
        for (index, key) in self.sampled_binaries.iter().enumerate() {
            out.write_all(&cat![format!("  binary[{index}].path: "), key.path, "\n"])?;
            writeln!(out, "  binary[{index}].build_id: {}", key.shown_id())?;
        }
        Ok(())
    }

    /// For `dump`, which numbers nothing.
    pub fn print_as_feature(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "  etm_branch_list:")?;
        self.paths.iter().try_for_each(|(key, paths)| {
            print_key(key, "    ", out)?;
            print_paths(paths, false, out)
        })
    }
}

fn print_key(key: &BinaryKey, prefix: &str, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&cat![prefix, "path: ", key.path, "\n"])?;
    writeln!(out, "{prefix}build_id: {}", key.shown_id())?;
    write!(out, "{prefix}binary_type: ")?;
    match key.kind {
        Kind::Elf => writeln!(out, "dso_elf_file"),
        Kind::Kernel { start } => {
            writeln!(out, "dso_kernel\n{prefix}kernel_start_addr: {start:#x}")
        }
        Kind::KernelModule { .. } => writeln!(out, "dso_kernel_module"),
    }
}

fn print_paths(paths: &Paths, is_numbered: bool, out: &mut dyn Write) -> io::Result<()> {
    for (index, paths) in paths.sorted().chunk_by(|(a, _), (b, _)| a.start == b.start).enumerate() {
        let name = if is_numbered { format!("addr[{index}]") } else { "  addr".into() };
        writeln!(out, "    {name}: {:#x}", paths[0].0.start)?;
        for (index, &(path, count)) in paths.iter().enumerate() {
            let prefix = if is_numbered { format!("branch[{index}].") } else { "  ".into() };
            writeln!(out, "      {prefix}branch: 0b{path:b}\n      {prefix}count: {count}")?;
        }
    }
    Ok(())
}
