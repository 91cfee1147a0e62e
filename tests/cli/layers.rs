//! Imports run one way: between folders, and between the files of a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A folder imports only from the rows above its own.
const LAYERS: [&[&str]; 12] = [
    &["base"],
    &["formats"],
    &["events"],
    &["symbols"],
    &["sys"],
    &["process"],
    &["unwind", "etm"],
    &["profile"],
    &["collect"],
    &["views"],
    &["live", "device"],
    &["cli", "capi"],
];

/// A path from the crate's root.
type Item = Vec<String>;

/// The paths that a file names.
#[derive(Default)]
struct Uses {
    imports: Vec<Item>,
    /// By the name that they are exported under.
    exports: BTreeMap<String, Item>,
}

/// Every module in `src`, with what it uses outside its tests.
fn modules() -> BTreeMap<Item, Uses> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files =
        walkdir::WalkDir::new(&root).min_depth(2).into_iter().map(|it| it.unwrap().into_path());
    let module = |file: &Path| {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let path =
            path.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|it| it != "mod");
        let (path, text) = (Item::from_iter(path), std::fs::read_to_string(file).unwrap());
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code =
            code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ");
        (path.clone(), uses(&path, &code))
    };
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "rs"));
    files.map(|file| module(&file)).filter(|(path, _)| !path.contains(&"tests".into())).collect()
}

fn uses(module: &Item, code: &str) -> Uses {
    let mut uses = Uses::default();
    for (at, _) in ["crate::", "super::"].iter().flat_map(|root| code.match_indices(root)) {
        if !code[..at].ends_with(':') && !code[..at].ends_with("pub(in ") {
            uses.imports.extend(expand(module.clone(), &mut &code[at..]));
        }
    }
    for (at, keyword) in code.match_indices("pub use ") {
        let items = expand(module.clone(), &mut &code[at + keyword.len()..]);
        uses.exports.extend(items.into_iter().map(|item| (item.last().unwrap().clone(), item)));
    }
    uses
}

/// Takes a path such as `a::{b, c::d}` off the start of `text`.
fn expand(mut path: Item, text: &mut &str) -> Vec<Item> {
    loop {
        *text = text.trim_start();
        if let Some(list) = text.strip_prefix('{') {
            let mut items = Vec::new();
            *text = list;
            while !text.trim_start().starts_with('}') {
                items.extend(expand(path.clone(), text));
                *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',');
            }
            *text = &text.trim_start()[1..];
            return items;
        }
        let (word, rest) =
            text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap());
        match word {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" | "" => {}
            _ => path.push(word.to_owned()),
        }
        *text = rest;
        let Some(rest) = rest.strip_prefix("::") else { return vec![path] };
        *text = rest;
    }
}

/// The module that defines `item`, behind any re-exports.
fn home<'a>(item: &Item, modules: &'a BTreeMap<Item, Uses>) -> Option<&'a Item> {
    let (path, uses) =
        (1..=item.len()).rev().find_map(|len| modules.get_key_value(&item[..len]))?;
    match item.get(path.len()).and_then(|name| uses.exports.get(name)) {
        Some(origin) => home(origin, modules),
        None => Some(path),
    }
}

#[test]
fn a_folder_imports_only_from_the_layers_above_it() {
    let layer = |folder: &str| LAYERS.iter().position(|row| row.contains(&folder));
    let modules = modules();
    assert_eq!(
        BTreeSet::from_iter(modules.keys().map(|path| &*path[0])),
        BTreeSet::from_iter(LAYERS.concat())
    );
    for (path, uses) in &modules {
        for import in uses.imports.iter().filter(|import| import[0] != path[0]) {
            let is_above = layer(&import[0]).is_some_and(|it| Some(it) < layer(&path[0]));
            assert!(is_above, "{} imports {}", path.join("::"), import.join("::"));
        }
    }
}

/// A folder's `mod.rs` and the files below it may know each other.
#[test]
fn no_files_import_each_other_in_a_circle() {
    let modules = modules();
    let imports = |(path, uses): (&Item, &Uses)| {
        let homes = uses.imports.iter().filter_map(|item| home(item, &modules));
        let others = homes.filter(|home| !path.starts_with(home) && !home.starts_with(path));
        (path.join("::"), BTreeSet::from_iter(others.map(|home| home.join("::"))))
    };
    let imports = BTreeMap::from_iter(modules.iter().map(imports));
    assert!(imports["profile::reader"].contains("profile::source::file"));
    let reaches_itself = |file: &String| {
        let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(&imports[file]));
        while let Some(other) = next.pop() {
            if seen.insert(other) {
                next.extend(&imports[other]);
            }
        }
        seen.contains(file)
    };
    let in_circles = Vec::from_iter(imports.keys().filter(|file| reaches_itself(file)));
    assert!(in_circles.is_empty(), "{in_circles:#?}");
}
