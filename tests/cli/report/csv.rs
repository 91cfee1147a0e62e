//! What a profiled program or its command line says stays text in CSV.

use super::{MAIN, PARSE, small_program, with};
use crate::assert_has;
use crate::harness::made_up::{ELF, MadeUp, padded};

fn first_line_for(cmdline: &str, flags: &str) -> String {
    let (mut file, word) = (small_program(), padded(cmdline, 8));
    let lengths = [1, word.len() as u32].map(u32::to_le_bytes).concat();
    file.features.insert(11, [lengths, word].concat());
    let report = with(&file).ok(&format!("report {flags}"));
    report.split_once("\nArch: ").unwrap().0.to_owned()
}

#[test]
fn a_command_line_is_quoted_only_if_it_would_be_misread() {
    for ordinary in ["record -e a,b -g ./app", r#"sh -c echo "hi" x=1"#] {
        assert_eq!(first_line_for(ordinary, "--csv"), format!("Cmdline: {ordinary}"));
    }
    for (cmdline, expected) in [
        ("a,=1+1", r#""Cmdline: a,=1+1""#),
        ("a,\t@b", "\"Cmdline: a,\t@b\""),
        (r#"a,"b"#, r#""Cmdline: a,""b""#),
        ("a\n=b", "\"Cmdline: a\n=b\""),
    ] {
        assert_eq!(first_line_for(cmdline, "--csv"), expected);
        assert_eq!(first_line_for(cmdline, ""), format!("Cmdline: {cmdline}"));
    }
    assert_eq!(first_line_for("a;=b", "--csv --csv-separator ;"), r#""Cmdline: a;=b""#);
}

#[test]
fn names_are_defused_in_cells_and_in_call_graphs() {
    let mut file = MadeUp::new("\t=1+1");
    let dir = with(file.library(0x1000, "/app", ELF, &["main", "f,=2"]).sample(1, &[PARSE, MAIN]));
    assert_has!(dir.ok("report --csv --sort comm"), ",'\t=1+1,");
    let graphs = dir.ok("report --csv -g --sort symbol");
    assert!(graphs.matches("f,=2").count() > 1, "{graphs}");
    assert_eq!(graphs.matches("f,=2").count(), graphs.matches("f,=2\"").count(), "{graphs}");
}
