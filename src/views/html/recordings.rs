//! What the page says of each input, as JSON.

use bstr::ByteSlice;
use serde_json::{Value, json};

use super::held::Held;
use super::timeline::Stretch;
use crate::profile::heap::Heap;
use crate::profile::{Input, Metadata};
use crate::views::web::notes::{self, quoted};

/// `heap` comes with what all inputs held, and this one's index there.
pub fn describe(input: &Input, stretch: &Stretch, heap: Option<(&Heap, &Held, usize)>) -> Value {
    let metadata = &input.metadata;
    // The page has its own words for lost samples.
    let warnings = metadata.warnings.iter().chain(&input.loss_warnings);
    json!({
        "name": metadata.name,
        "start": stretch.place(stretch.own.start),
        "end": stretch.place(stretch.own.end),
        "duration": stretch.duration,
        "timestamp": metadata.timestamp().unwrap_or(0),
        "samples": input.recorded_samples,
        "lost": input.lost_samples,
        "facts": Vec::from_iter(facts(metadata)),
        "notes": Vec::from_iter(notes::of_input(metadata)),
        "warnings": Vec::from_iter(warnings),
        "heap": heap.map(|(heap, held, index)| {
            let earlier = heap.snapshots.all.iter().take(heap.snapshots.shown).skip(1);
            let snapshots = earlier.map(|(time, name)| json!({"time": stretch.place(*time), "name": name}));
            json!({
                "held": held.peaks(index, stretch.own.start, stretch.own.end),
                "snapshots": Value::from_iter(snapshots),
            })
        }),
    })
}

fn facts(metadata: &Metadata) -> impl Iterator<Item = (&'static str, String)> {
    let meta = |key| metadata.meta.get(key).map(str::to_owned);
    let device =
        metadata.meta.get("product_props").map(|it| match Vec::from_iter(it.split(':'))[..] {
            [maker, model, name] => format!("{maker} {model} ({name})"),
            _ => it.to_owned(),
        });
    let words = Vec::from_iter(metadata.arguments.iter().map(|it| quoted(&it.to_str_lossy())));
    let events = Vec::from_iter(metadata.events.iter().map(|event| event.title())).join(", ");
    [
        ("Command", (!words.is_empty()).then(|| words.join(" "))),
        ("Events", Some(events)),
        ("App", meta("app_package_name")),
        ("App type", meta("app_type")),
        ("Device", device),
        ("Architecture", metadata.arch.map(|arch| arch.name().to_owned())),
        ("Android", meta("android_version")),
        ("Build", meta("android_build_fingerprint")),
        ("Kernel", meta("kernel_version")),
        ("Clock", meta("clockid")),
        ("Recorder", meta("simpleperf_version")),
    ]
    .into_iter()
    .filter_map(|(label, value)| Some((label, value?)))
}
