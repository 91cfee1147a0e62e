//! The feature sections as text.

use std::io::Write;

use anyhow::{Context, Result};

use super::RecordPrinter;
use super::fields::kind_name;
use crate::base::text::cat;
use crate::formats::branch_list::BranchList;
use crate::formats::perfdata::{Feature, FileKind, FileSymbols, JitProcess, Section};
use crate::symbols::demangle::Dialect;

pub(super) fn print(
    printer: &mut RecordPrinter,
    is_wanted: impl Fn(Feature) -> bool,
    out: &mut dyn Write,
) -> Result<()> {
    let recording = printer.recording;
    let features = &recording.features;
    for (feature, bytes) in features.iter().filter(|&(feature, _)| is_wanted(feature)) {
        // In a pipe or an unfinished file, features lie among the records.
        let inline = Section { offset: 0, size: bytes.len() as u64 };
        let Section { offset, size } = recording.feature_sections.get(&feature).unwrap_or(&inline);
        writeln!(out, "feature section for {feature}: offset {offset}, size {size}")?;
        match feature {
            Feature::BUILD_ID => {
                for entry in features.build_ids()? {
                    writeln!(
                        out,
                        "  record build_id: type 67, misc {:#x}, size {}",
                        entry.header.misc, entry.header.size
                    )?;
                    write!(out, "    pid {}\n    build_id {}\n", entry.pid, entry.id)?;
                    out.write_all(&cat!["    filename ", entry.path, "\n"])?;
                }
            }
            Feature::OSRELEASE | Feature::ARCH => {
                writeln!(out, "  {feature}: {}", features.string(feature).unwrap_or_default())?
            }
            Feature::CMDLINE => {
                out.write_all(&cat!["  cmdline: ", features.cmdline().unwrap_or_default(), "\n"])?
            }
            Feature::FILE | Feature::FILE2 => {
                writeln!(out, "  file:")?;
                features
                    .files()?
                    .iter()
                    .try_for_each(|file| print_file(file, Dialect::of(recording), out))?;
            }
            Feature::META_INFO => {
                writeln!(out, "  meta_info:")?;
                recording
                    .meta
                    .0
                    .iter()
                    .try_for_each(|(key, value)| writeln!(out, "    {key} = {value}"))?;
            }
            Feature::AUXTRACE => {
                writeln!(out, "  file_offsets_of_auxtrace_records:")?;
                features
                    .aux_trace_offsets()
                    .iter()
                    .try_for_each(|offset| writeln!(out, "    {offset}"))?;
            }
            Feature::DEBUG_UNWIND => {
                writeln!(out, "  debug_unwind:")?;
                for (file, _) in features.embedded_files()? {
                    out.write_all(&cat![
                        "    path: ",
                        file.path,
                        format!("\n    size: {}\n", file.size)
                    ])?;
                }
            }
            Feature::ETM_BRANCH_LIST => {
                let list = BranchList::parse(bytes).context("cannot read the etm_branch_list")?;
                list.print_as_feature(out)?
            }
            Feature::JIT => {
                writeln!(out, "  jit:")?;
                features.jit_processes()?.iter().try_for_each(|it| print_jit(it, out))?;
            }
            Feature::INIT_MAP => {
                writeln!(out, "  init_map:")?;
                printer.print_all(recording.initial_records(), out)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn print_jit(process: &JitProcess, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "    pid {}", process.pid)?;
    for it in &process.functions {
        let place = format!(" [{:#x}-{:#x}] from {}\n", it.start, it.end(), it.time.unwrap_or(0));
        out.write_all(&cat!["      ", it.name, place])?;
    }
    Ok(())
}

fn print_file(file: &FileSymbols, dialect: Dialect, out: &mut dyn Write) -> Result<()> {
    out.write_all(&cat![
        "    file_path ",
        file.path,
        "\n    file_type ",
        kind_name(file.kind),
        "\n"
    ])?;
    writeln!(out, "    min_vaddr {:#x}", file.min_vaddr)?;
    writeln!(
        out,
        "    file_offset_of_min_vaddr {:#x}",
        file.offset_of_min_vaddr.unwrap_or(u64::MAX)
    )?;
    writeln!(out, "    symbols:")?;
    for symbol in &file.symbols {
        let end = symbol.start.wrapping_add(symbol.len.into());
        out.write_all(&cat!["      ", dialect.demangle_bytes(&symbol.name)])?;
        writeln!(out, " [{:#x}-{end:#x}]", symbol.start)?;
    }
    if file.kind == FileKind::Dex {
        writeln!(out, "    dex_file_offsets:")?;
        file.dex_offsets.iter().try_for_each(|offset| writeln!(out, "      {offset:#x}"))?;
    }
    Ok(())
}
