//! The Rust API, against what the command line says of the same recordings.

use std::process::Command;

use simpleperf::{Error, Key, OffCpuMode, PerfData, Profile, Symbolizer, Unit};

fn recording(name: &str) -> String {
    format!("{}/tests/recordings/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn run(words: &[&str]) -> Vec<u8> {
    let output = Command::new(env!("CARGO_BIN_EXE_simpleperf")).args(words).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

#[test]
fn samples_tables_and_exports_are_those_of_the_command_line() {
    for name in ["arm64.data", "off_cpu.data", "heap.data"] {
        let path = recording(name);
        let report = run(&["report", "-i", &path, "--json", "--children", "--sort", "symbol"]);
        let report =
            serde_json::from_slice::<serde_json::Value>(&report).unwrap()["events"][0].take();
        let profile = Profile::open(&path).unwrap();
        let total: u64 = profile.samples().map(|sample| sample.unwrap().weight()).sum();
        assert_eq!(report["period"], total, "{name}");

        let table = profile.aggregate(&[Key::Function]).unwrap();
        let rows = report["rows"].as_array().unwrap();
        assert_eq!((table.total(), table.rows().len()), (total, rows.len()));
        for row in table.rows() {
            let theirs = rows
                .iter()
                .find(|it| it["symbol"] == row.value(Key::Function).to_string())
                .unwrap();
            assert_eq!(
                [&theirs["self"]["period"], &theirs["children"]["period"]],
                [row.own(), row.inclusive()].each_ref()
            );
        }
        let mut folded = Vec::new();
        profile.export("folded", &mut folded).unwrap();
        assert_eq!(folded, run(&["export", "-i", &path, "--format", "folded", "--addrs"]));
    }
}

#[test]
fn options_choose_samples_and_detail() {
    let waits = Profile::open(recording("off_cpu.data")).unwrap().off_cpu(OffCpuMode::OffCpu);
    let waits: Vec<_> = waits.threads("clerk").unwrap().samples().map(Result::unwrap).collect();
    assert!(!waits.is_empty());
    assert!(waits.iter().all(|it| it.is_off_cpu()
        && it.unit() == Unit::Nanoseconds
        && it.thread_name() == "clerk"));

    let profile =
        Profile::open(recording("x86_64.data")).unwrap().symdir(recording("bin")).inline();
    let inlined = |sample: &simpleperf::Sample| sample.frames().next().unwrap().is_inlined();
    let sample = profile.samples().map(Result::unwrap).find(inlined).unwrap();
    let leaf = sample.frames().next().unwrap();
    assert_eq!((leaf.function(), leaf.source().unwrap().1), ("mix", 14));
    let located = Symbolizer::open(recording("bin/shop")).unwrap().locate(leaf.address());
    let located = Vec::from_iter(
        located.iter().map(|it| (it.function.as_deref().unwrap(), it.line.unwrap())),
    );
    assert_eq!(located, [("mix", 14), ("count", 19)]);

    let twice = profile.clone().and(recording("x86_64.data"));
    assert_eq!(twice.samples().count(), 2 * profile.samples().count());
}

#[test]
fn errors_say_whose_fault_they_are() {
    let profile = Profile::open(recording("arm64.data")).unwrap();
    assert!(matches!(profile.clone().threads("("), Err(Error::Argument(_))));
    assert!(matches!(profile.export("gif", &mut Vec::new()), Err(Error::Argument(_))));
    assert!(matches!(profile.clone().event("cpu-cycles").aggregate(&[]), Err(Error::Input(_))));
    let results = Vec::from_iter(profile.and("absent.data").samples());
    assert!(
        matches!(&results[..], [.., Ok(_), Err(Error::Io(it))] if it.kind() == std::io::ErrorKind::NotFound)
    );
    assert!(matches!(PerfData::open(recording("bin/shop")), Err(Error::Input(_))));
}
