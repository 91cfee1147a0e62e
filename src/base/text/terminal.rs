//! Showing untrusted text on a terminal.

use std::io::{self, IsTerminal, Write};

use crate::base::progress;
use crate::base::terminal::{self, Paint};

/// Lines that cannot steer a terminal: stray bytes and control characters become `?`.
pub fn harmless(bytes: &[u8]) -> String {
    let is_harmful = |c: char| c.is_control() && c != '\n' && c != '\t';
    let chunks = bytes.utf8_chunks();
    chunks.map(|it| it.valid().replace(is_harmful, "?") + &"?".repeat(it.invalid().len())).collect()
}

/// Likewise, but for our own colours.
pub fn harmless_but_painted(bytes: &[u8]) -> String {
    let mut pieces = bytes.split(|&byte| byte == 0x1b);
    let mut text = harmless(pieces.next().unwrap_or_default());
    for piece in pieces {
        let is_paint = Paint::SEQUENCES.iter().any(|it| piece.starts_with(&it.as_bytes()[1..]));
        text.push(if is_paint && terminal::has_colour() { '\x1b' } else { '?' });
        text += &harmless(piece);
    }
    text
}

/// A log line, ours or the phone's, with a word in place of its prefix. Those for debugging keep it.
fn for_a_person(line: &str) -> Option<String> {
    let (prefix, text) = line.strip_prefix("simpleperf ")?.split_once("] ")?;
    Some(match prefix.split_once(' ')?.0 {
        "I" => text.into(),
        "W" => format!("{} {text}", Paint::Yellow.apply("warning:")),
        "E" => format!("{} {text}", Paint::Red.apply("error:")),
        _ => return None,
    })
}

/// Writes a line to standard error, and in one piece, so that a workload's output cannot split it.
pub fn print_message(line: &str) {
    let (mut line, mut stderr) = (format!("{line}\n"), io::stderr());

    if stderr.is_terminal() {
        line = harmless(line.as_bytes());
        line = terminal::stderr().and_then(|_| for_a_person(&line)).unwrap_or(line);
    }
    // If this fails, there is nowhere left to say so.
    let _ = progress::suspend(|| stderr.write_all(line.as_bytes()));
}
