//! Showing untrusted text on a terminal.

use std::io::{self, IsTerminal, Write};

use crate::base::progress;

/// Lines that cannot steer a terminal: stray bytes and control characters become `?`.
pub fn harmless(bytes: &[u8]) -> String {
    let is_harmful = |c: char| c.is_control() && c != '\n' && c != '\t';
    let chunks = bytes.utf8_chunks();
    chunks.map(|it| it.valid().replace(is_harmful, "?") + &"?".repeat(it.invalid().len())).collect()
}

/// Writes a line to standard error, and in one piece, so that a workload's output cannot split it.
pub fn print_message(line: &str) {
    let (mut line, mut stderr) = (format!("{line}\n"), io::stderr());

    if stderr.is_terminal() {
        line = harmless(line.as_bytes());
    }
    // If this fails, there is nowhere left to say so.
    let _ = progress::suspend(|| stderr.write_all(line.as_bytes()));
}
