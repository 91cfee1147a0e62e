//! The `mapping.txt` with which ProGuard and R8 record how they renamed classes and methods.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use crate::text;

/// A method as its author named it.
#[derive(Clone, Debug, PartialEq)]
pub struct OriginalMethod {
    /// `package.Class.method`
    pub name: String,
    /// Whether R8 made it up, so that it appears in no source file.
    pub is_synthesized: bool,
}

#[derive(Clone, Default)]
struct Class {
    name: String,
    is_synthesized: bool,
    /// By their new names. One that was moved here from another class has that class in its name.
    methods: FxHashMap<String, OriginalMethod>,
}

/// Classes by their new names.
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

    /// Fails with the number of the line that makes no sense.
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
            // R8's remarks about a line follow it.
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
                // Overloads and inlined methods share a new name. The outermost is listed last.
                if !(is_synthesized && methods.contains_key(renamed)) {
                    methods.insert(renamed.to_owned(), OriginalMethod { name, is_synthesized });
                }
            } else if !original.contains(char::is_whitespace) {
                // A field has a type. After a class without its colon, methods would go astray.
                return Err(number);
            }
        }
        Ok(())
    }

    /// Looks up `package.Class.method`. A method that kept its name still gets its class's back.
    pub fn original(&self, name: &str) -> Option<OriginalMethod> {
        let (class, method) = name.rsplit_once('.')?;
        let class = self.0.get(class)?;
        let (method, is_synthesized) = match class.methods.get(method) {
            Some(original) => (original.name.as_str(), original.is_synthesized),
            None => (method, class.is_synthesized),
        };
        let name = if method.contains('.') {
            method.to_owned()
        } else {
            format!("{}.{method}", class.name)
        };
        Some(OriginalMethod { name, is_synthesized })
    }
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
";

    #[test]
    fn names_are_restored() {
        let mut map = ProguardMap::default();
        map.add(MAPPING).unwrap();
        let original = |name| map.original(name).map(|method| method.name);
        assert_eq!(original("a.b.c").unwrap(), "com.app.Parser.parse");
        assert_eq!(original("a.b.d").unwrap(), "com.app.ParserTools.moved");
        assert_eq!(original("a.b.onCreate").unwrap(), "com.app.Parser.onCreate");
        assert_eq!(original("x.y.c"), None);
    }

    #[test]
    fn a_stray_line_is_reported() {
        assert_eq!(ProguardMap::default().add("a -> b:\n\nnonsense"), Err(3));
        assert_eq!(ProguardMap::default().add("a -> b:\nc -> d\n void e() -> f"), Err(2));
    }
}
