//! The uprobes that show when chosen functions are called, and when they return.

use std::ffi::OsStr;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::calls::{Calls, Function};
use crate::base::arch::Arch;
use crate::collect::probe_sites::{self, Site};
use crate::collect::{Event, Selector, Targets};
use crate::sys::{ProbeKind, system};

/// The probes are removed when this is dropped, which must be after their events are closed.
pub struct CallProbes {
    /// The entries and then the returns, so that the returns are on first and off last.
    pub events: Vec<Event>,
    _selector: Selector,
}

impl CallProbes {
    /// Each call of `names` is to be a section. `return_probes` are the places of other probes that
    /// hide a return address.
    pub fn add(
        names: &[String],
        return_probes: &[String],
        targets: &Targets,
        program: Option<&OsStr>,
        arch: Arch,
    ) -> Result<Option<(CallProbes, Calls)>> {
        let (return_address, pushed) = match arch {
            _ if names.is_empty() && return_probes.is_empty() => return Ok(None),
            Arch::X86_64 => ("$stack0", 8),
            Arch::Arm64 => ("%lr", 0),
            _ if names.is_empty() => return Ok(None),
            _ => bail!("--section-function works only on arm64 and x86_64"),
        };
        ensure!(
            system::is_root(),
            "--section-function adds uprobes, which needs root; use sudo, or `adb root`"
        );
        let mut sites = Vec::new();
        for name in names {
            for site in probe_sites::find(name, Some(targets), program)? {
                check(&site, name, arch)?;
                let title = name
                    .split_once(':')
                    .filter(|it| !it.1.starts_with(':'))
                    .map_or(&**name, |it| it.1);
                sites.push((title, site));
            }
        }
        let titled = sites.iter().map(|(title, site)| (Some(*title), site.place(0)));
        let places = titled.chain(return_probes.iter().map(|place| (None, place.clone())));

        let (mut selector, group) = (Selector::new(), format!("simpleperf_{}", std::process::id()));
        let (mut entries, mut returns, mut functions) = (Vec::new(), Vec::new(), Vec::new());
        for (number, (title, place)) in places.enumerate() {
            let mut add = |action, fields: &str| {
                let name = format!("{action}{number}");
                selector
                    .probes
                    .add(ProbeKind::User, &format!("{action}:{group}/{name} {place} {fields}"))?;
                let format = selector.catalog.tracepoints.format(&format!("{group}:{name}"));
                anyhow::Ok((
                    selector.event(&format!("{group}:{name}"))?,
                    format.context("a probe has no format")?,
                ))
            };
            let (entry, on_entry) = add('p', &format!("sp=$stack ra={return_address}"))?;
            let (exit, on_return) = add('r', "sp=$stack")?;
            functions.push(
                Function::new(title, &on_entry, &on_return).context("a probe lacks its fields")?,
            );
            entries.push(entry);
            returns.push(exit);
        }
        let probes = CallProbes { events: [entries, returns].concat(), _selector: selector };
        Ok(Some((probes, Calls::new(functions, arch, pushed))))
    }
}

/// A return probe replaces the return address on the stack, which not every runtime survives.
fn check(Site { binary, elf, .. }: &Site, name: &str, arch: Arch) -> Result<()> {
    ensure!(
        elf.arch() == Some(arch),
        "{name} in {binary} is not {arch} code, which alone can be probed"
    );
    ensure!(
        elf.section(".gopclntab").is_none(),
        "{name} is in a Go program, which a return probe would crash; write markers for --sections instead"
    );
    let mentions = |symbol| {
        let tables = [".dynstr", ".strtab"].into_iter().filter_map(|it| elf.section_data(it));
        { tables }.any(|names| names.contains_str(symbol))
    };
    if mentions("__cxa_throw") {
        log::warn!(
            "An exception that passes through {name} will abort the program: the kernel hides its caller."
        );
    }
    Ok(())
}
