//! Symbolizing by address, for the crate's users.

use std::path::Path;

use anyhow::Context;

use super::binary::{Elf, LineTable, Plt, SymbolKinds, SymbolTable};
use super::demangle::{demangle, without_module_hash};
use crate::base::error::Error;

/// Names the addresses of one ELF file, as reports do.
///
/// ```
/// # fn main() -> Result<(), simpleperf::Error> {
/// let symbolizer = simpleperf::Symbolizer::open("tests/recordings/bin/shop")?;
/// let address = symbolizer.address_of("stock").unwrap();
/// let location = symbolizer.locate(address).remove(0);
/// assert_eq!((location.function.as_deref(), location.line), (Some("stock"), Some(23)));
/// # Ok(()) }
/// ```
pub struct Symbolizer {
    elf: Elf,
    plt: Plt,
    symbols: SymbolTable,
    lines: Option<LineTable>,
}

/// A place in the source.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Location {
    /// The demangled name.
    pub function: Option<String>,
    /// The source file, as the compiler was given it.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

impl Symbolizer {
    /// Reads the symbols and debug information of `path`. `base.apk!/lib/x.so` is inside an APK.
    pub fn open(path: impl AsRef<Path>) -> Result<Symbolizer, Error> {
        let path = path.as_ref();
        let name = path.as_os_str().as_encoded_bytes();
        let open = Elf::open(name).and_then(|elf| {
            Ok(Symbolizer {
                symbols: elf.symbols(SymbolKinds::Code),
                lines: LineTable::new(&elf, name)?,
                plt: Plt::of(&elf),
                elf,
            })
        });
        open.with_context(|| format!("cannot read {}", path.display())).map_err(Error::classify)
    }

    /// Where the function with this mangled name begins.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.symbols.from(0).find(|symbol| symbol.name == name.as_bytes()).map(|it| it.start)
    }

    /// What lies at `address`, as the file's own symbols give it: any inlined calls, innermost first,
    /// and then the function that holds them. Empty if nothing is known.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        let frames = self.lines.as_ref().and_then(|lines| lines.frames(address).ok());
        let mut locations = Vec::from_iter(frames.into_iter().flatten().map(|frame| Location {
            function: frame.function.map(|name| readable(&name)),
            file: frame.file,
            line: Some(frame.line).filter(|&line| line > 0),
        }));
        if let Some(symbol) = self.plt.find(&self.elf, address).or(self.symbols.find(address)) {
            let function = Some(readable(symbol.name));
            let outermost = locations.pop().unwrap_or_default();
            locations.push(Location { function, ..outermost });
        }
        locations
    }
}

fn readable(name: &[u8]) -> String {
    demangle(&String::from_utf8_lossy(&without_module_hash(name))).into_owned()
}
