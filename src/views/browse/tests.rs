//! Each screen, at 80 by 24. `INSTA_UPDATE=always cargo test browse` rewrites the snapshots.

use std::path::Path;

use ratatui_core::layout::Rect;
use ratatui_core::style::Modifier;

use super::browser::Config;
use super::recorded::Recorded;
use crate::base::screen::Key::{self, *};
use crate::profile::{self, Options, Profile};
use crate::views::annotate;

const AREA: Rect = Rect::new(0, 0, 80, 24);

fn open(names: &[&str]) -> Recorded {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
    let mut options = Options::report();
    options.symbols.symdirs.push(folder.join("bin"));
    let paths = Vec::from_iter(names.iter().map(|name| folder.join(name)));
    let config = Config {
        keys: vec![profile::Key::Library, profile::Key::Function],
        show_children: false,
        hide_kernel: false,
        hide_user: false,
        // Tests run in the package's folder.
        code: annotate::Config {
            source_folders: vec!["tests/programs".into()],
            ..Default::default()
        },
    };
    Recorded::open(Profile::with_options(&paths, options).unwrap(), config).unwrap()
}

/// The screen after `keys`, which are characters and the signs of other keys. A `>` in the margin
/// marks the lines that begin in reverse video.
fn screen(recorded: &mut Recorded, keys: &str) -> String {
    for c in keys.chars() {
        let signs =
            [('↓', Down), ('↑', Up), ('→', Right), ('←', Left), ('⏎', Enter), ('⎋', Escape)];
        recorded.draw(AREA);
        assert!(recorded.press(signs.iter().find(|it| it.0 == c).map_or(Char(c), |it| it.1)));
    }
    let buffer = recorded.draw(AREA);
    let line = |cells: &[ratatui_core::buffer::Cell]| {
        let margin = if cells[0].modifier.contains(Modifier::REVERSED) { '>' } else { '|' };
        format!("{margin}{}\n", String::from_iter(cells.iter().map(|it| it.symbol())).trim_end())
    };
    buffer.content.chunks(AREA.width.into()).map(line).collect()
}

fn check(name: &str, files: &[&str], steps: &[&str]) {
    let mut recorded = open(files);
    let step = |keys: &&str| {
        let text = screen(&mut recorded, keys);
        let mut lines = Vec::from_iter(text.lines());
        lines.dedup_by(|a, b| *a == "|" && *b == "|");
        format!("Keys: {keys}\n{}\n\n", lines.join("\n"))
    };
    let text = String::from_iter(steps.iter().map(step));
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn pages() {
    check(
        "pages",
        &["arm64.data"],
        &["", "c%", "%c⏎", "⎋2E", "3→", "4↓↓↓↓⏎", "5", "6", "7", "8", "?"],
    );
}

#[test]
fn searching_and_narrowing() {
    let steps = ["/SELL⏎", "⎋2/sell⏎", "4", "⎋⎋5↓⏎", "K", "K⎋8↓ ↓⏎", "⎋1T0.1,⏎", "⎋Tx⏎"];
    check("narrowing", &["off_cpu.data"], &steps);
}

#[test]
fn source_lines() {
    check("source", &["x86_64.data"], &["a", "n", "⎋/stock⏎a"]);
    check("no_source", &["arm64.data"], &["a"]);
}

#[test]
fn heap_metrics() {
    check("heap", &["heap.data"], &["", "eee"]);
}

#[test]
fn two_recordings() {
    check("diff", &["x86_64.data", "arm64.data"], &["", "c", "2E", "4"]);
}

#[test]
fn a_click_selects_and_a_second_one_opens() {
    let [mut by_mouse, mut by_keys] = [(); 2].map(|()| open(&["arm64.data"]));
    for (click, keys) in
        [(Click(30, 4), "↓"), (Click(30, 4), "⏎"), (Click(15, 1), "2"), (WheelDown, "↓↓↓")]
    {
        by_mouse.draw(AREA);
        by_mouse.press(click);
        assert_eq!(screen(&mut by_mouse, ""), screen(&mut by_keys, keys));
    }
}

#[test]
fn only_a_new_stretch_of_time_reads_the_samples_again() {
    let mut recorded = open(&["off_cpu.data"]);
    let first = screen(&mut recorded, "");
    screen(&mut recorded, "↓⏎⎋2EC3→4↓⏎⎋5⏎⎋6⏎⎋78KK1/s⎋ccg");
    assert_eq!(recorded.readings(), 1);
    assert_ne!(screen(&mut recorded, "T0,0.1⏎"), first);
    assert_eq!(recorded.readings(), 2);
    assert_eq!(screen(&mut recorded, "⎋"), first);
    assert_eq!(recorded.readings(), 1);
}

#[test]
fn no_keys_and_no_size_make_it_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let others =
        [Up, Down, Left, Right, PageUp, PageDown, End, Tab, Enter, Escape, Escape, WheelDown];
    let keys: Vec<Key> =
        "12345678/?acdefnswACEKTU% ,.".chars().map(Char).chain(others).chain(others).collect();
    for files in [&["x86_64.data"][..], &["heap.data"], &["x86_64.data", "arm64.data"]] {
        let mut recorded = open(files);
        for _ in 0..1500 {
            let area = Rect::new(0, 0, 1 << rng.u16(0..8), rng.u16(1..20));
            assert_eq!(recorded.draw(area).area, area);
            let click = Click(rng.u16(..area.width), rng.u16(..area.height));
            recorded.press(if rng.u8(..8) == 0 { click } else { keys[rng.usize(..keys.len())] });
        }
    }
}
