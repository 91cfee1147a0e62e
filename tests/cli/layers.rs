//! Imports run one way, in the order of the table in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().filter(|it| *it == "rs").map(|_| path.to_owned()).into_iter().collect()
        }
    }
}

#[test]
fn a_module_imports_only_from_the_rows_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let doc = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = doc.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let mut rows = BTreeMap::new();
    for (row, line) in table.lines().filter(|line| line.starts_with("| `")).enumerate() {
        rows.extend(
            line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(|name| (name, row)),
        );
    }
    let path = Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap();
    let first_word = Regex::new(r"^\s*(\w+)").unwrap();
    let nested = Regex::new(r"::\{[^{}]*\}").unwrap();
    for file in sources(&root.join("src")) {
        let top = file.strip_prefix(root.join("src")).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let row = rows.get(module).unwrap_or_else(|| panic!("the table lacks `{module}`"));
        for found in path.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            for item in nested.replace_all(found[1].trim_start_matches('{'), "").split(',') {
                let Some(import) = first_word.captures(item) else { continue };
                let is_allowed =
                    import[1] == *module || rows.get(&import[1]).is_some_and(|above| above < row);
                assert!(is_allowed, "{} imports `{}`", file.display(), &import[1]);
            }
        }
    }
}
