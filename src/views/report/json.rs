//! `report --json`. The manual gives the schema.

use std::io::{self, Write};

use bstr::ByteSlice;
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use super::config::Config;
use super::graph::percent;
use super::rows::Section;
use crate::base::json::{self, rounded, stream};
use crate::profile::{Metadata, Reader, Row, Sum, Value};

#[derive(Serialize)]
struct Report<E> {
    #[serde(flatten)]
    head: Json,
    events: E,
}

#[derive(Serialize)]
struct Event<R> {
    #[serde(flatten)]
    head: Json,
    rows: R,
}

pub fn print(
    reader: &Reader,
    sections: &[Section],
    config: &Config,
    out: &mut dyn Write,
) -> io::Result<()> {
    let metadata = reader.metadata();
    let events = sections.iter().map(|section @ Section { info, rows, .. }| Event {
        head: json!({
            "name": info.title(),
            "type": info.attr.map(|attr| attr.kind),
            "config": info.attr.map(|attr| attr.config),
            "unit": section.unit_names(metadata).1,
            "samples": rows.all.total.samples,
            "period": rows.all.total.weight,
            "error_callchains": rows.all.broken_chains,
        }),
        rows: stream(
            rows.shown().enumerate().map(|(index, it)| row(index, it, section, metadata, config)),
        ),
    });
    json::write_line(&Report { head: head(reader), events: stream(events) }, out)
}

/// What is said of the input as a whole.
pub fn head(reader: &Reader) -> Json {
    let (metadata, input) = (reader.metadata(), &reader.tables().inputs[0]);
    let mut head = json!({
        "schema": 1,
        "cmdline": metadata.cmdline.as_ref().map(|it| it.to_str_lossy()),
        "arch": metadata.arch.map(|arch| arch.name()),
        "lost_samples": input.lost_samples,
        "warnings": input.warnings(),
    });
    if let Some(heap) = &reader.heaps()[0] {
        head["heap"] = json!({
            "sampling_interval": heap.sampling_interval,
            "snapshot": heap.snapshots.shown,
            "between": heap.snapshots.between,
            "suspects": heap.only_suspects,
            "warnings": metadata.warnings,
        });
    }
    head
}

fn row(index: usize, row: &Row, section: &Section, metadata: &Metadata, config: &Config) -> Json {
    let mut object = Json::from_iter(config.keys.iter().map(|&key| {
        let value = match row.key.value(key) {
            Value::Id(id) if id.reuses == 0 => id.id.into(),
            Value::Number(number) => number.into(),
            Value::Time(nanos) => (nanos as f64 / 1e9).into(),
            value => Json::from(value.to_string()),
        };
        (key.name(), value)
    }));
    let rows = &section.rows;
    let weight = |sum: Sum, counts: &[u64]| {
        let counts =
            metadata.events.iter().zip(counts).map(|(it, &count)| (it.name.clone(), count.into()));
        json::without_nulls(json!({
            "samples": sum.samples,
            "period": sum.weight,
            "percent": rounded(percent(sum.weight, rows.all.total.weight), 4),
            "counts": Some(Map::from_iter(counts)).filter(|counts| !counts.is_empty()),
        }))
    };
    object["self"] = weight(row.own, &row.own_counts);
    if config.show_children {
        object["children"] = weight(row.inclusive, &row.inclusive_counts);
    }
    if config.graph.is_some() {
        let mut nodes = Vec::new();
        // Nothing in the walk can fail.
        let _ = rows.walk_graph(index, section.has_whole_callers(), config, |node| {
            let frames = Vec::from_iter(
                node.links.iter().map(|link| rows.label(link.row, config).to_string()),
            );
            nodes.push(json!({
                "depth": node.depth,
                "frames": frames,
                "period": node.period,
                "self_period": node.own_period,
            }));
            Ok(())
        });
        object["graph"] = nodes.into();
    }
    object
}
