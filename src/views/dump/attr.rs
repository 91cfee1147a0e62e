//! An event's attribute as text.

use std::io::{self, Write};

use bitflags::Flags;

use crate::formats::perfdata::{Attr, AttrFlags, ReadFormat, SampleType};

fn names<F: Flags>(flags: F) -> Vec<String> {
    flags.iter_names().map(|(name, _)| name.to_ascii_lowercase()).collect()
}

pub(super) fn print(attr: &Attr, name: &str, out: &mut dyn Write) -> io::Result<()> {
    let bits = |list: &str| {
        let value = |name: &str| match name {
            "precise_ip" => attr.precise_ip(),
            _ => u8::from(
                AttrFlags::from_name(&name.to_ascii_uppercase()).is_some_and(|flag| attr.has(flag)),
            ),
        };
        list.split(' ').map(|name| format!("{name} {}", value(name))).collect::<Vec<_>>().join(", ")
    };
    let mut sample_fields = names(attr.sample_type - SampleType::IDENTIFIER);
    sample_fields.sort();
    let rate = if attr.has(AttrFlags::FREQ) { "sample_freq" } else { "sample_period" };

    writeln!(out, "  event_attr: for event type {name}")?;
    for line in [
        format!("type {}, size {}, config {}", attr.kind, attr.size, attr.config),
        format!("{rate} {}", attr.sample_period),
        format!("sample_type ({:#x}) {}", attr.sample_type, sample_fields.join(", ")),
        format!(
            "read_format ({:#x}) {}",
            attr.read_format,
            names(attr.read_format - ReadFormat::LOST).join(", ")
        ),
        bits("disabled inherit pinned exclusive"),
        bits("exclude_user exclude_kernel exclude_hv"),
        bits("exclude_idle mmap mmap2 comm freq"),
        bits("inherit_stat enable_on_exec task"),
        bits("watermark precise_ip mmap_data"),
        bits("sample_id_all exclude_host exclude_guest"),
        format!("config2 {:#x}", attr.config2),
        format!("branch_sample_type {:#x}", attr.branch_sample_type),
        bits("exclude_callchain_kernel exclude_callchain_user"),
        bits("comm_exec use_clockid context_switch"),
        format!("sample_regs_user {:#x}", attr.sample_regs_user),
        format!("sample_stack_user {:#x}", attr.sample_stack_user),
        format!("clockid {}", attr.clockid),
        format!("sample_regs_intr {}", attr.sample_regs_intr),
        format!("aux_watermark {}", attr.aux_watermark),
        format!("sample_max_stack {}", attr.sample_max_stack),
        format!("aux_sample_size {}", attr.aux_sample_size),
        format!("sig_data {:#x}", attr.sig_data),
        format!("config3 {:#x}", attr.config3),
    ] {
        writeln!(out, "    {line}")?;
    }
    Ok(())
}
