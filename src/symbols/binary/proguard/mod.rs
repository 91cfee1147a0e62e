//! The `mapping.txt` in which ProGuard and R8 record how they renamed, moved and inlined methods.

mod parse;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;

use super::dex::source_path;
use crate::base::text;

/// A method's name before obfuscation.
#[derive(Clone, Debug, PartialEq)]
pub struct OriginalMethod {
    /// `package.Class.method`, or `package.Class.first|second` if several got the same new name.
    pub name: String,
    /// Whether R8 synthesized it, so that it is in no source file.
    pub is_synthesized: bool,
}

/// A frame of the program as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct OriginalFrame {
    pub method: OriginalMethod,
    pub file: String,
    /// 0 if it is not known.
    pub line: u32,
}

/// A frame of the program as it ran.
#[derive(Clone, Copy)]
pub struct ObfuscatedFrame<'a> {
    /// `package.Class.method`
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    /// If it has called an outline, the line that the outline is at.
    pub line_in_outline: Option<u32>,
}

/// What an [`ObfuscatedFrame`] stands for.
pub struct Retraced {
    /// Innermost first: all but the last were inlined into the next. There is at least one.
    pub frames: Vec<OriginalFrame>,
    /// Whether it is code that R8 factored out of several methods. Only its caller tells which.
    pub is_outline: bool,
}

#[derive(Clone, Default)]
struct Classes {
    by_new_name: FxHashMap<Box<str>, Class>,
    /// By a class's original name.
    source_files: FxHashMap<Box<str>, Box<str>>,
}

#[derive(Clone, Default)]
struct Class {
    name: Box<str>,
    is_synthesized: bool,
    /// By obfuscated name.
    methods: FxHashMap<Box<str>, Vec<Range>>,
}

/// Lines of an obfuscated method, and the stack of original methods that they stand for.
#[derive(Clone, Default)]
struct Range {
    /// `None` if the method's lines were not renumbered.
    lines: Option<RangeInclusive<u32>>,
    /// Innermost first.
    calls: Vec<Call>,
    /// Of the outermost method.
    is_synthesized: bool,
    is_outline: bool,
    /// If it calls an outline: for each line there, the line here that stands for it.
    outline_lines: BTreeMap<u32, u32>,
}

#[derive(Clone)]
struct Call {
    /// `method(parameters)`, after its class if that is another.
    signature: Arc<str>,
    /// `None` if they are the same as the new ones.
    lines: Option<(u32, u32)>,
}

impl Call {
    fn name(&self) -> &str {
        self.signature.split('(').next().unwrap_or_default()
    }

    /// The original of `line`, which is among `new_lines`.
    fn line(&self, new_lines: &RangeInclusive<u32>, line: u32) -> u32 {
        match self.lines {
            None => line,
            Some((first, last)) if first == last => first,
            Some((first, last))
                if last.wrapping_sub(first) == new_lines.end() - new_lines.start() =>
            {
                first.saturating_add(line - new_lines.start())
            }
            // It may be any of them.
            Some(_) => 0,
        }
    }
}

impl Class {
    fn qualified(&self, method: &str) -> String {
        let is_moved = method.split('|').next().is_some_and(|first| first.contains('.'));
        if is_moved { method.to_owned() } else { format!("{}.{method}", self.name) }
    }

    /// Without a line, only signatures distinguish methods of one name, and a recording has none.
    fn original(&self, method: &str) -> OriginalMethod {
        let ranges = self.methods.get(method).into_iter().flatten();
        let outermost = ranges.filter_map(|it| Some((it.is_synthesized, it.calls.last()?.name())));
        let methods = BTreeSet::from_iter(outermost);
        // Bridge methods rank last.
        let Some(&(is_synthesized, _)) = methods.first() else {
            let name = format!("{}.{method}", self.name);
            return OriginalMethod { name, is_synthesized: self.is_synthesized };
        };
        let names = methods.iter().filter(|it| it.0 == is_synthesized).map(|it| it.1);
        OriginalMethod { name: self.qualified(&Vec::from_iter(names).join("|")), is_synthesized }
    }
}

/// Any number of maps, merged.
#[derive(Clone, Default)]
pub struct ProguardMap(Arc<Classes>);

impl ProguardMap {
    pub fn is_empty(&self) -> bool {
        self.0.by_new_name.is_empty()
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let mapping = text::read_file(path)?;
        if !mapping.contains("->") {
            log::warn!("{} renames nothing", path.display());
        }
        parse::add(Arc::make_mut(&mut self.0), &mapping).map_err(|line| {
            anyhow!("{}:{line}: expected `class -> name:` or `member -> name`", path.display())
        })
    }

    /// Looks up `package.Class.method`. A method that kept its name still gets its class's back.
    pub fn original(&self, name: &str) -> Option<OriginalMethod> {
        let (class, method) = name.rsplit_once('.')?;
        Some(self.0.by_new_name.get(class)?.original(method))
    }

    /// `None` if the frame's class is not in the map.
    pub fn retrace(&self, frame: ObfuscatedFrame) -> Option<Retraced> {
        let (class, method) = frame.name.rsplit_once('.')?;
        let class = self.0.by_new_name.get(class)?;
        let ranges = class.methods.get(method).map_or(&[][..], Vec::as_slice);
        let locate = |line: u32| {
            let mut covering = ranges.iter().filter_map(|range| {
                Some((range, range.lines.as_ref().filter(|it| it.contains(&line))?, line))
            });
            // Overloads that were not renumbered may overlap, and then the line tells nothing.
            let first = covering.next()?;
            let name = |range: &'_ Range| range.calls.last().map(|it| it.name().to_owned());
            covering.all(|other| name(other.0) == name(first.0)).then_some(first)
        };
        let with_file = |method: OriginalMethod, line| {
            let file = self.source_file(&method.name, class, frame.file);
            OriginalFrame { method, file, line }
        };

        let Some(mut place) = frame.line.and_then(locate) else {
            let has_own_lines = ranges.is_empty() || ranges.iter().any(|it| it.lines.is_none());
            let line = frame.line.filter(|_| has_own_lines).unwrap_or(0);
            let is_outline = !ranges.is_empty() && ranges.iter().all(|it| it.is_outline);
            return Some(Retraced {
                frames: vec![with_file(class.original(method), line)],
                is_outline,
            });
        };
        // R8 lists only where each of the outline's ranges begins.
        let stand_in = |line| Some(*place.0.outline_lines.range(..=line).next_back()?.1);
        place = frame.line_in_outline.and_then(stand_in).and_then(locate).unwrap_or(place);

        let (range, new_lines, line) = place;
        let frames = range.calls.iter().enumerate().map(|(index, call)| {
            let is_synthesized = range.is_synthesized && index + 1 == range.calls.len();
            let method = OriginalMethod { name: class.qualified(call.name()), is_synthesized };
            with_file(method, call.line(new_lines, line))
        });
        Some(Retraced { frames: frames.collect(), is_outline: range.is_outline })
    }

    /// The file of `method`, whose code is now in `holder`, which says that it is from `stated`.
    fn source_file(&self, method: &str, holder: &Class, stated: Option<&str>) -> String {
        let first = method.split('|').next().unwrap_or(method);
        let class = first.rsplit_once('.').map_or(first, |(class, _)| class);
        let stated = stated.and_then(|path| path.rsplit('/').next());
        let stated = stated.filter(|name| name.ends_with(".java") || name.ends_with(".kt"));
        let known = self.0.source_files.get(class).map(|name| &**name);
        if let Some(name) = known.or(stated.filter(|_| *class == *holder.name)) {
            return source_path(class, name);
        }
        // R8 leaves out the file of a class if it can be guessed.
        let simple = class.rsplit('.').next().unwrap_or(class);
        let outer = simple.split('$').find(|part| !part.is_empty()).unwrap_or(simple);
        let name = match outer.strip_suffix("Kt") {
            Some(stem) => format!("{stem}.kt"),
            None if stated.is_some_and(|name| name.ends_with(".kt")) => format!("{outer}.kt"),
            None => format!("{outer}.java"),
        };
        source_path(class, &name)
    }
}
