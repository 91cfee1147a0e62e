//! The methods of dex files: standard ones, those that share a container (version 41), and the
//! compact ones that Android 9 to 14 keep in vdex files.

mod lines;
mod smap;

use anyhow::{Context, Result, bail};

use super::{SymbolTable, SymbolTableBuilder};
use crate::base::bytes::{Cursor, Truncated};

pub use lines::DexLines;

/// Where the source file `name` of `class` lies in a source tree: in the folder of its package.
pub fn source_path(class: &str, name: &str) -> String {
    match class.rfind(['.', '/']).filter(|_| !name.contains('/')) {
        Some(end) => format!("{}/{name}", class[..end].replace('.', "/")),
        None => name.to_owned(),
    }
}

/// The methods that have bytecode, in the dex files that begin at `offsets` in `file`. Each is
/// named `package.Class.method`, and placed by where its instructions lie in `file`.
///
/// The methods before any damage are kept, and the error says what the first damage was.
pub fn symbols(file: &[u8], offsets: &[u64]) -> (SymbolTable, Result<()>) {
    let (mut table, mut name) = (SymbolTableBuilder::default(), Vec::new());
    let outcome = visit_methods(file, offsets, &mut |dex, method| {
        dex.name(method.index, &mut name)?;
        table.push(method.start, method.len, &name);
        Ok(name.len() as u64)
    });
    (table.build(false), outcome)
}

/// A method that has bytecode.
#[derive(Clone, Copy)]
struct Method {
    /// Where its instructions lie in the file.
    start: u64,
    len: u64,
    /// Where its dex file begins, and its indexes among that file's classes and methods.
    dex: u64,
    class: u32,
    index: u32,
}

/// Takes a method, and returns how many bytes it read for it.
type Visitor<'a> = &'a mut dyn FnMut(&Dex, Method) -> Result<u64>;

fn visit_methods(file: &[u8], offsets: &[u64], visit: Visitor) -> Result<()> {
    // A crafted file could have every class share one long list of methods with long names.
    let mut walk = Walk { visit, allowance: 16 * file.len() as u64 + (1 << 16) };
    let mut outcome = Ok(());
    for &offset in offsets {
        let visited = Dex::open(file, offset).and_then(|dex| walk.classes(&dex));
        outcome = outcome.and(visited.with_context(|| format!("the dex file at {offset:#x}")));
    }
    outcome
}

/// How much of a dex file [`container`] needs.
#[cfg_attr(not(perf_events), allow(dead_code))]
pub const HEADER_SIZE: usize = 120;

/// For a dex file that shares a container, its offset in that and the container's size. Its tables
/// count from the container's start, and its names may lie beyond its own end.
#[cfg_attr(not(perf_events), allow(dead_code))]
pub fn container(header: &[u8]) -> Option<(u64, u64)> {
    let field = |offset| at(header, offset).u32().ok().map(u64::from);
    header.strip_prefix(b"dex\n").filter(|version| *version >= b"041".as_slice())?;
    field(header::OFFSET_IN_CONTAINER).zip(field(header::CONTAINER_SIZE))
}

/// The offsets of the header's fields.
mod header {
    pub const STRINGS: u64 = 56;
    pub const TYPES: u64 = 64;
    pub const METHODS: u64 = 88;
    pub const CLASSES: u64 = 96;
    pub const DATA_OFFSET: u64 = 108;
    pub const CONTAINER_SIZE: u64 = 112;
    pub const OFFSET_IN_CONTAINER: u64 = 116;
    /// In a compact file.
    pub const DEBUG_INFO_OFFSETS: u64 = 116;
}

/// The offsets of a class definition's fields.
mod class {
    pub const SOURCE_FILE: u64 = 16;
    pub const ANNOTATIONS: u64 = 20;
    pub const MEMBERS: u64 = 24;
}

struct Dex<'a> {
    file: &'a [u8],
    start: u64,
    is_compact: bool,
    /// What the offsets of strings, class data and code count from.
    data_base: u64,
    strings: &'a [[u8; 4]],
    types: &'a [[u8; 4]],
    methods: &'a [[u8; 8]],
    classes: &'a [[u8; 32]],
}

fn at(bytes: &[u8], offset: u64) -> Cursor<'_> {
    Cursor(usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).unwrap_or_default())
}

fn uleb128(cursor: &mut Cursor) -> Result<u32, Truncated> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = cursor.u8()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Ok(value)
}

impl<'a> Dex<'a> {
    fn open(file: &'a [u8], start: u64) -> Result<Dex<'a>> {
        let magic = at(file, start).array::<8>()?;
        let field = |offset| at(file, start + offset).u32().map(u64::from);
        let (table_base, data_base) = match magic.split_at(4) {
            (b"cdex", _) => (start, start + field(header::DATA_OFFSET)?),
            (b"dex\n", version) if version < b"041".as_slice() => (start, start),
            (b"dex\n", _) => {
                let base = start.checked_sub(field(header::OFFSET_IN_CONTAINER)?);
                base.map(|base| (base, base)).context("its container begins before the file")?
            }
            _ => bail!("it does not begin as one"),
        };
        let table = |count: u64, item_size: u64| {
            at(file, table_base + field(count + 4)?).take(field(count)? * item_size)
        };
        Ok(Dex {
            file,
            start,
            is_compact: magic.starts_with(b"cdex"),
            data_base,
            strings: table(header::STRINGS, 4)?.as_chunks().0,
            types: table(header::TYPES, 4)?.as_chunks().0,
            methods: table(header::METHODS, 8)?.as_chunks().0,
            classes: table(header::CLASSES, 32)?.as_chunks().0,
        })
    }

    fn data(&self, offset: u32) -> Cursor<'a> {
        at(self.file, self.data_base + u64::from(offset))
    }

    fn string(&self, index: u32) -> Result<&'a [u8], Truncated> {
        let offset = self.strings.get(index as usize).ok_or(Truncated)?;
        let mut string = self.data(u32::from_le_bytes(*offset));
        let _utf16_length = uleb128(&mut string)?;
        string.c_string()
    }

    /// `package/Class`
    fn type_name(&self, index: u32) -> Result<&'a [u8], Truncated> {
        let string = self.types.get(index as usize).ok_or(Truncated)?;
        let name = self.string(u32::from_le_bytes(*string))?;
        Ok(name.strip_prefix(b"L").and_then(|it| it.strip_suffix(b";")).unwrap_or(name))
    }

    /// Sets `name` to that of method `index`.
    fn name(&self, index: u32, name: &mut Vec<u8>) -> Result<(), Truncated> {
        let mut method = Cursor(self.methods.get(index as usize).ok_or(Truncated)?);
        let (class, _prototype, own_name) = (method.u16()?, method.u16()?, method.u32()?);
        let class = self.type_name(class.into())?;
        name.clear();
        name.extend(class.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }));
        name.push(b'.');
        name.extend_from_slice(self.string(own_name)?);
        Ok(())
    }

    /// The place and size of the instructions in the code item at `offset`.
    fn instructions(&self, offset: u32) -> Result<(u64, u64), Truncated> {
        let item = self.data_base + u64::from(offset);
        if !self.is_compact {
            return Ok((item + 16, 2 * u64::from(at(self.file, item + 12).u32()?)));
        }
        // Eleven bits of the count follow five flags. What does not fit lies before the item.
        const HAS_MORE_UNITS: u16 = 1 << 4;
        let packed = at(self.file, item + 2).u16()?;
        let mut units = u64::from(packed >> 5);
        if packed & HAS_MORE_UNITS != 0 {
            let mut more = at(self.file, item.wrapping_sub(4));
            units += (u64::from(more.u16()?) << 16) + u64::from(more.u16()?);
        }
        Ok((item + 4, 2 * units))
    }
}

struct Walk<'a> {
    visit: Visitor<'a>,
    /// The remaining budget of members and name bytes, which bounds the work on a crafted file.
    allowance: u64,
}

impl Walk<'_> {
    fn spend(&mut self, amount: u64) -> Result<()> {
        self.allowance = self.allowance.checked_sub(amount).context("it repeats itself")?;
        Ok(())
    }

    fn classes(&mut self, dex: &Dex) -> Result<()> {
        for (class, definition) in (0..).zip(dex.classes) {
            self.spend(1)?;
            match at(definition, class::MEMBERS).u32()? {
                0 => {}
                members => self.members(dex, class, &mut dex.data(members))?,
            }
        }
        Ok(())
    }

    fn members(&mut self, dex: &Dex, class: u32, members: &mut Cursor) -> Result<()> {
        let mut next = || uleb128(members);
        let fields = u64::from(next()?) + u64::from(next()?);
        let direct_and_virtual = [next()?, next()?];
        self.spend(fields)?;
        (0..2 * fields).try_for_each(|_| next().map(drop))?;
        for count in direct_and_virtual {
            self.spend(count.into())?;
            let mut index = 0u32;
            for _ in 0..count {
                let (step, _access, code) = (next()?, next()?, next()?);
                index = index.wrapping_add(step);
                if code != 0 {
                    let (start, len) = dex.instructions(code)?;
                    let method = Method { start, len, dex: dex.start, class, index };
                    let read = (self.visit)(dex, method)?;
                    self.spend(read)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
