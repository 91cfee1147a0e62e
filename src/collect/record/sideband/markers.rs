//! Pairing the lines that ATrace and others write to `trace_marker`.

use std::collections::VecDeque;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::open_section::OpenSection;
use crate::formats::perfdata::extension::Channel;

/// A program that begins sections and never ends them must not use up our memory.
const MOST_NESTED: usize = 256;
const MOST_ASYNC: usize = 1 << 14;

/// A pid, a name or track, and a cookie.
type AsyncKey = (u32, Box<[u8]>, Box<[u8]>);

#[derive(Default)]
pub struct Markers {
    /// By tid, outermost first.
    nested: FxHashMap<u32, VecDeque<OpenSection>>,
    asynchronous: FxHashMap<AsyncKey, OpenSection>,
}

impl Markers {
    /// Appends the record of the section that `line` ends, if it ends one.
    pub fn take(&mut self, line: &[u8], [pid, tid]: [u32; 2], time: u64, out: &mut Vec<u8>) {
        let mut parts = line.trim_ascii_end().splitn_str(3, "|");
        let [phase, _pid, rest] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let begin = |title: &[u8], is_async| {
            let (channel, title) = (Channel::Ftrace, title.into());
            OpenSection { start: time, pid, tid, channel, is_async, title }
        };
        let (head, cookie) = rest.rsplit_once_str("|").unwrap_or((rest, b""));
        // `G` and `H` put a track before the name, and pair by that.
        let (track, name) = match phase {
            b"G" | b"H" => head.split_once_str("|").unwrap_or((head, head)),
            _ => (head, head),
        };
        let key = || (pid, track.into(), cookie.into());
        match phase {
            b"B" => {
                let stack = self.nested.entry(tid).or_default();
                if stack.len() == MOST_NESTED {
                    stack.pop_front();
                }
                stack.push_back(begin(rest, false));
            }
            b"E" => {
                let innermost = self.nested.get_mut(&tid).and_then(VecDeque::pop_back);
                innermost.inspect(|section| section.end(time, out));
            }
            b"S" | b"G" => {
                self.make_room();
                self.asynchronous.insert(key(), begin(name, true));
            }
            b"F" | b"H" => {
                let begun = self.asynchronous.remove(&key());
                begun.map(|section| OpenSection { tid, ..section }).inspect(|it| it.end(time, out));
            }
            _ => {}
        }
    }

    fn make_room(&mut self) {
        if self.asynchronous.len() == MOST_ASYNC {
            let mut starts = Vec::from_iter(self.asynchronous.values().map(|it| it.start));
            let median = *starts.select_nth_unstable(MOST_ASYNC / 2).1;
            self.asynchronous.retain(|_, section| section.start > median);
        }
    }

    /// Cuts the sections of a thread that has exited, or begun another program.
    pub fn end_thread(&mut self, tid: u32, time: u64, out: &mut Vec<u8>) {
        self.nested.remove(&tid).iter().flatten().rev().for_each(|it| it.cut(time, out));
    }

    pub fn end_process(&mut self, pid: u32, time: u64, out: &mut Vec<u8>) {
        self.asynchronous.extract_if(|key, _| key.0 == pid).for_each(|(_, it)| it.cut(time, out));
    }

    pub fn open(&self) -> impl Iterator<Item = &OpenSection> {
        self.nested.values().flat_map(|stack| stack.iter().rev()).chain(self.asynchronous.values())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::perfdata::{Attr, Extension, RawRecord, Record};

    /// Each line comes from the thread before it, one tick after the last.
    fn pair(lines: &[(u32, &str)]) -> Vec<String> {
        let (mut markers, mut out, attr) = (Markers::default(), Vec::new(), Attr::default());
        for (time, (tid, line)) in (0..).zip(lines) {
            markers.take(line.as_bytes(), [1, *tid], time, &mut out);
        }
        let describe = |raw: RawRecord| match raw.parse().unwrap() {
            Record::Extension(Extension::Section(it)) => {
                format!("{} {}-{} in {}", it.title.as_bstr(), it.start, it.end, it.tid)
            }
            _ => unreachable!(),
        };
        RawRecord::all(&out, &attr).map(describe).collect()
    }

    #[test]
    fn sections_nest_within_each_thread() {
        let lines = [
            (1, "E|1"),
            (1, "B|1|a|b\n"),
            (2, "B|1|c"),
            (1, "B|1|d"),
            (1, "E"),
            (1, "C|1|n|4"),
            (1, "E|1"),
        ];
        assert_eq!(pair(&lines), ["d 3-4 in 1", "a|b 1-6 in 1"]);
    }

    #[test]
    fn asynchronous_ones_pair_by_name_or_track_and_cookie() {
        let lines = [
            (1, "S|1|load|7"),
            (1, "S|1|load|8"),
            (1, "G|1|net|get|7"),
            (2, "F|1|load|7"),
            (2, "F|1|save|8"),
            (3, "H|1|net|7"),
        ];
        assert_eq!(pair(&lines), ["load 0-3 in 2", "get 2-5 in 3"]);
    }
}
