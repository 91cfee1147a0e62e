//! The text of Linux perf's `perf script`, as the NDK's `report_sample.py` prints it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use crate::events::Field;
use crate::intern::Memo;
use crate::profile::Facts;
use crate::profile::shaped::{self, Catalog, Config, PlaceId, Thread};
use crate::text;

#[derive(Clone, Copy)]
pub struct Style {
    pub shows_header: bool,
    pub shows_tracing_data: bool,
}

pub fn write(inputs: &[PathBuf], config: &Config, style: Style, out: &mut dyn Write) -> Result<()> {
    let mut introduced = 0;
    let mut introduce_inputs = |catalog: &Catalog, out: &mut dyn Write| {
        let new = &catalog.inputs[std::mem::replace(&mut introduced, catalog.inputs.len())..];
        new.iter().filter(|_| style.shows_header).try_for_each(|it| write_header(&it.facts, out))
    };
    let mut labels: Memo<PlaceId, String> = Memo::default();
    let catalog = shaped::read_in_full(inputs, config, |catalog, sample, recorded| {
        introduce_inputs(catalog, out)?;
        let Thread { pid, tid, name, .. } = &catalog[sample.thread];
        let (seconds, micros) = (sample.time / 1_000_000_000, sample.time / 1000 % 1_000_000);
        let (cpu, event) = (sample.cpu.unwrap_or(0), &catalog[sample.event].name);
        let (name, weight) = (one_line(name), sample.weight);
        writeln!(out, "{name}\t{pid}/{tid} [{cpu:03}] {seconds}.{micros:06}: {weight} {event}:")?;
        for (place, site) in catalog.stacks.frames(sample.stack).zip(&recorded.sites) {
            let label = labels.get(place, || {
                let (function, module) = (catalog.function_of(place), catalog.module_of(place));
                one_line(&format!(" {} ({})", function.name, module.path)) + "\n"
            });
            out.write_all(&address_column(site.address))?;
            out.write_all(label.as_bytes())?;
        }
        let format = catalog.inputs[sample.input].facts.events[recorded.event].format.as_ref();
        if let Some(format) =
            format.filter(|_| style.shows_tracing_data && !recorded.raw.is_empty())
        {
            writeln!(out, "\ttracing data:")?;
            for field in &format.fields {
                writeln!(out, "\t\t{} : {}", field.name, field_text(field, &recorded.raw))?;
            }
        }
        Ok(writeln!(out)?)
    })?;
    Ok(introduce_inputs(&catalog, out)?)
}

fn one_line(text: &str) -> String {
    text.replace(['\n', '\r'], " ")
}

/// `\t{address:16x}`, which is most of the output and slow through `write!`.
fn address_column(mut address: u64) -> [u8; 17] {
    let mut column = *b"\t               0";
    for digit in column.iter_mut().rev() {
        if address == 0 {
            break;
        }
        *digit = b"0123456789abcdef"[address as usize % 16];
        address /= 16;
    }
    column
}

fn write_header(facts: &Facts, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# ========")?;
    let known = [("cmdline", facts.cmdline.as_deref()), ("arch", facts.machine.as_deref())];
    let meta = facts.meta_keys.iter().map(|key| (key.as_str(), facts.meta.get(key)));
    for (key, value) in known.into_iter().chain(meta) {
        writeln!(out, "# {} : {}", one_line(key), one_line(value.unwrap_or_default()))?;
    }
    writeln!(out, "# ========\n#")
}

/// Text as it is, an array as `(1, 2)`, and anything else as `b'\x01\x02'`.
fn field_text(field: &Field, raw: &[u8]) -> String {
    if let Some(string) = field.string(raw) {
        return one_line(&text::decode(string));
    }
    let element = |index: usize| {
        let offset = field.offset + index * field.element_size;
        let element = Field { offset, element_count: 1, name: String::new(), ..*field };
        match element.integer(raw) {
            Some(value) if field.is_signed => (value as i64).to_string(),
            Some(value) => value.to_string(),
            None => format!("b'{}'", element.bytes(raw).unwrap_or_default().escape_ascii()),
        }
    };
    match field.element_count {
        1 => element(0),
        count => format!("({})", (0..count).map(element).collect::<Vec<_>>().join(", ")),
    }
}
