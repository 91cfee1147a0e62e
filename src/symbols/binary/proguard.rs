//! The `mapping.txt` with which ProGuard and R8 record how they renamed classes and methods.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use crate::base::text;

/// A method's name before obfuscation.
#[derive(Clone, Debug, PartialEq)]
pub struct OriginalMethod {
    /// `package.Class.method`, or `package.Class.first|second` if several got the same new name.
    pub name: String,
    /// Whether R8 synthesized it, so that it is in no source file.
    pub is_synthesized: bool,
}

#[derive(Clone, Default)]
struct Class {
    name: String,
    is_synthesized: bool,
    /// By obfuscated name, each with whether R8 synthesized it. One that was moved here from
    /// another class has that class in its name.
    methods: FxHashMap<String, BTreeSet<(bool, String)>>,
}

/// Classes by obfuscated name.
#[derive(Clone, Default)]
pub struct ProguardMap(Arc<FxHashMap<String, Class>>);

impl ProguardMap {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let mapping = text::read_file(path)?;
        if !mapping.contains("->") {
            log::warn!("{} renames nothing", path.display());
        }
        match self.add(&mapping) {
            Ok(()) => Ok(()),
            Err(line) => {
                bail!("{}:{line}: expected `class -> name:` or `member -> name`", path.display())
            }
        }
    }

    /// Fails with the number of the first malformed line.
    fn add(&mut self, mapping: &str) -> Result<(), usize> {
        let is_comment = |line: &str| line.starts_with('#');
        let mut lines = text::lines(mapping).peekable();
        let mut class: Option<&mut Class> = None;
        while let Some((number, line)) = lines.next() {
            if is_comment(line) {
                continue;
            }
            let (original, renamed) = line.split_once("->").ok_or(number)?;
            let (original, renamed) = (original.trim(), renamed.trim());
            // R8 puts its metadata comments after the line that they describe.
            let mut is_synthesized = false;
            while let Some((_, remark)) = lines.next_if(|(_, line)| is_comment(line)) {
                is_synthesized |= remark.contains("com.android.tools.r8.synthesized");
            }
            if let Some((renamed, _)) = renamed.split_once(':') {
                let entry =
                    Arc::make_mut(&mut self.0).entry(renamed.trim_end().to_owned()).or_default();
                (entry.name, entry.is_synthesized) = (original.to_owned(), is_synthesized);
                class = Some(entry);
            } else if let Some((signature, _parameters)) = original.split_once('(') {
                let methods = &mut class.as_deref_mut().ok_or(number)?.methods;
                let name = signature.split_whitespace().next_back().unwrap_or(signature).to_owned();
                // Inlined calls share their caller's new lines and name. The outermost comes last.
                let is_inlined = lines.peek().is_some_and(|(_, next)| {
                    new_lines(line).is_some()
                        && new_lines(next) == new_lines(line)
                        && next.split_once("->").is_some_and(|(_, name)| name.trim() == renamed)
                });
                if !is_inlined {
                    methods.entry(renamed.to_owned()).or_default().insert((is_synthesized, name));
                }
            } else if !original.contains(char::is_whitespace) {
                // A field has a type. This may be a class without its colon, whose methods would be
                // misattributed.
                return Err(number);
            }
        }
        Ok(())
    }

    /// Looks up `package.Class.method`. A method that kept its name still gets its class's back.
    pub fn original(&self, name: &str) -> Option<OriginalMethod> {
        let (class, method) = name.rsplit_once('.')?;
        let class = self.0.get(class)?;
        let unchanged = BTreeSet::from([(class.is_synthesized, method.to_owned())]);
        let methods = class.methods.get(method).unwrap_or(&unchanged);
        // Only signatures distinguish such methods, and a recording has none. Bridge methods rank
        // last.
        let (is_synthesized, first) = methods.first()?;
        let names = methods.iter().filter(|it| it.0 == *is_synthesized).map(|it| it.1.as_str());
        let names = Vec::from_iter(names).join("|");
        let name = if first.contains('.') { names } else { format!("{}.{names}", class.name) };
        Some(OriginalMethod { name, is_synthesized: *is_synthesized })
    }
}

/// The `1` and `4` of `1:4:void parse(int):7 -> c`.
fn new_lines(line: &str) -> Option<(u32, u32)> {
    let mut numbers = line.split(':').map(|word| word.trim().parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAPPING: &str = "# compiler: R8
com.app.Parser -> a.b:
    int depth -> a
    1:4:void com.app.Lexer.next():10:13 -> c
    1:4:void parse(int):7 -> c
    void bridge() -> c
      # {\"id\":\"com.android.tools.r8.synthesized\"}
    void com.app.ParserTools.moved() -> d
    1:2:int size():3 -> e
    3:5:void clear(int):9 -> e
    6:7:void clear(long):12 -> e
";

    #[test]
    fn names_are_restored() {
        let mut map = ProguardMap::default();
        map.add(MAPPING).unwrap();
        let original = |name| map.original(name).map(|method| method.name);
        assert_eq!(original("a.b.c").unwrap(), "com.app.Parser.parse");
        assert_eq!(original("a.b.d").unwrap(), "com.app.ParserTools.moved");
        assert_eq!(original("a.b.onCreate").unwrap(), "com.app.Parser.onCreate");
        assert_eq!(original("a.b.e").unwrap(), "com.app.Parser.clear|size");
        assert_eq!(original("x.y.c"), None);
    }

    #[test]
    fn a_stray_line_is_reported() {
        assert_eq!(ProguardMap::default().add("a -> b:\n\nnonsense"), Err(3));
        assert_eq!(ProguardMap::default().add("a -> b:\nc -> d\n void e() -> f"), Err(2));
    }
}
