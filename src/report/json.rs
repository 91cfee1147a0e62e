//! `report --json`. `docs/report.md` gives the schema.

use std::io::{self, Write};

use super::graph::percent;
use super::keys::Value;
use super::rows::Rows;
use super::tally::Weight;
use super::{Config, heap};
use crate::json::Str;
use crate::profile::{EventInfo, Facts, Tables};

fn or_null(value: Option<impl ToString>) -> String {
    value.map_or("null".into(), |value| value.to_string())
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}

pub fn print(
    facts: &Facts,
    sections: &[(&EventInfo, Rows)],
    tables: &Tables,
    config: &Config,
    out: &mut dyn Write,
) -> io::Result<()> {
    let cmdline = or_null(facts.cmdline.as_deref().map(Str));
    let arch = or_null(facts.arch.map(|arch| Str(arch.name())));
    write!(out, r#"{{"schema":1,"cmdline":{cmdline},"arch":{arch},"#)?;
    facts.heap.iter().try_for_each(|heap| heap::print_json_facts(heap, out))?;
    write!(out, r#""events":["#)?;
    let unit = if facts.has_off_cpu_time() { "ns" } else { "events" };
    let unit = facts.heap.as_ref().map_or(unit, heap::unit).to_ascii_lowercase();
    for (index, (event, rows)) in sections.iter().enumerate() {
        write!(
            out,
            "{}\n{{\"name\":{},\"type\":{},\"config\":{},\"unit\":\"{}\",\"samples\":{},\"period\":{},\"error_callchains\":{},\"rows\":[",
            comma(index),
            Str(event.title()),
            or_null(event.attr.map(|attr| attr.kind)),
            or_null(event.attr.map(|attr| attr.config)),
            unit,
            rows.total.samples,
            rows.total.period,
            rows.broken_chains,
        )?;
        print_rows(facts, rows, tables, config, out)?;
        write!(out, "]}}")?;
    }
    writeln!(out, "]}}")
}

fn print_rows(
    facts: &Facts,
    rows: &Rows,
    tables: &Tables,
    config: &Config,
    out: &mut dyn Write,
) -> io::Result<()> {
    let weight = |Weight { samples, period, counts }: &Weight| {
        let percent = percent(*period, rows.total.period);
        let counts: Vec<_> = facts
            .events
            .iter()
            .zip(counts)
            .map(|(event, count)| format!("{}:{count}", Str(&event.name)))
            .collect();
        let counts = if counts.is_empty() {
            String::new()
        } else {
            format!(r#","counts":{{{}}}"#, counts.join(","))
        };
        format!(r#"{{"samples":{samples},"period":{period},"percent":{percent:.4}{counts}}}"#)
    };
    for (index, row) in rows.shown().enumerate() {
        write!(out, "{}\n{{", comma(index))?;
        for &key in &config.keys {
            match row.key.value(key, tables) {
                Value::Id(id) => write!(out, r#""{}":{id},"#, key.name())?,
                value => write!(out, r#""{}":{},"#, key.name(), Str(&value.to_string()))?,
            }
        }
        write!(out, r#""self":{}"#, weight(&row.own))?;
        if config.shows_children {
            write!(out, r#","children":{}"#, weight(&row.with_children))?;
        }
        if config.graph.is_some() {
            write!(out, r#","graph":["#)?;
            let mut count = 0..;
            rows.walk_graph(index, config, |node| {
                let label = |link: &super::graph::Link| {
                    Str(&rows.label(link.row, tables, config)).to_string()
                };
                let frames = node.links.iter().map(label).collect::<Vec<_>>().join(",");
                let comma = comma(count.next().unwrap_or(0));
                write!(
                    out,
                    r#"{comma}{{"depth":{},"frames":[{frames}],"period":{},"self_period":{}}}"#,
                    node.depth, node.period, node.own_period
                )
            })?;
            write!(out, "]")?;
        }
        write!(out, "}}")?;
    }
    Ok(())
}
