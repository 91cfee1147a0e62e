//! Telling what was done to a file that is not the recording that it was meant to be.

use super::Source;

const COPY_IT: &str = "copy it again with `adb pull`";

/// Why a file that begins with `start`, and not with the magic number, cannot be read.
pub(super) fn explain_start(start: &[u8]) -> String {
    let recoded = |code| format!("it was turned into {code}, as PowerShell's `>` does; {COPY_IT}");
    match start {
        [] => "it is empty".into(),
        [b'2', b'E', b'L', b'I', b'F', ..] => "big-endian recordings are not supported".into(),
        [b'P', b'E', b'R', b'F', b'F', ..] | [b'E', b'L', b'I', b'F', b'F', ..] => {
            "version 1 of perf.data is not supported".into()
        }
        [0xff, 0xfe, b'P', 0, ..] | [b'P', 0, b'E', 0, ..] | [0xfe, 0xff, 0, b'P', ..] => {
            recoded("UTF-16")
        }
        [0xef, 0xbb, 0xbf, b'P', b'E', b'R', b'F', ..] => recoded("UTF-8 text"),
        _ => "it is not a perf.data recording".into(),
    }
}

/// Why a file has the magic number and yet does not fit its header, if its bytes tell.
pub(super) fn explain_contents(source: &Source) -> Option<String> {
    let bytes = source.part(0, source.len().min(1 << 20)).ok()?;
    let mut before_line_feeds =
        bytes.windows(2).filter(|pair| pair[1] == b'\n').map(|pair| pair[0]).peekable();
    if before_line_feeds.peek().is_some() && before_line_feeds.all(|byte| byte == b'\r') {
        return Some(format!(
            "its line ends were changed, as `adb shell cat` and PowerShell's `>` do; {COPY_IT}"
        ));
    }
    let text = bytes.utf8_chunks().next()?.valid();
    (text.len() + 4 > bytes.len() && text.contains(char::REPLACEMENT_CHARACTER))
        .then(|| format!("it was turned into UTF-8 text, as PowerShell's `>` does; {COPY_IT}"))
}
