//! The methods of dex files: standard ones, those that share a container (version 41), and the
//! compact ones that Android 9 to 14 keep in vdex files.

use anyhow::{Context, Result, bail};

use super::{SymbolTable, SymbolTableBuilder};
use crate::base::bytes::{Cursor, Truncated};

/// The methods that have bytecode, in the dex files that begin at `offsets` in `file`. Each is
/// named `package.Class.method`, and placed by where its instructions lie in `file`.
///
/// The methods before any damage are kept, and the error says what the first damage was.
pub fn symbols(file: &[u8], offsets: &[u64]) -> (SymbolTable, Result<()>) {
    // A crafted file could have every class share one long list of methods with long names.
    let allowance = 16 * file.len() as u64 + (1 << 16);
    let mut methods = Methods { table: Default::default(), name: Vec::new(), allowance };
    let mut outcome = Ok(());
    for &offset in offsets {
        let added = Dex::open(file, offset).and_then(|dex| methods.add_classes(&dex));
        outcome = outcome.and(added.with_context(|| format!("the dex file at {offset:#x}")));
    }
    (methods.table.build(false), outcome)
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
}

struct Dex<'a> {
    file: &'a [u8],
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

    /// Sets `name` to that of method `index`.
    fn name(&self, index: u32, name: &mut Vec<u8>) -> Result<(), Truncated> {
        let mut method = Cursor(self.methods.get(index as usize).ok_or(Truncated)?);
        let (class, _prototype, own_name) = (method.u16()?, method.u16()?, method.u32()?);
        let class = self.types.get(usize::from(class)).ok_or(Truncated)?;
        let class = self.string(u32::from_le_bytes(*class))?;
        let class = class.strip_prefix(b"L").and_then(|it| it.strip_suffix(b";")).unwrap_or(class);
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

struct Methods {
    table: SymbolTableBuilder,
    name: Vec<u8>,
    /// The remaining budget of members and name bytes, which bounds the work on a crafted file.
    allowance: u64,
}

impl Methods {
    fn spend(&mut self, amount: u64) -> Result<()> {
        self.allowance = self.allowance.checked_sub(amount).context("it repeats itself")?;
        Ok(())
    }

    fn add_classes(&mut self, dex: &Dex) -> Result<()> {
        const MEMBERS: u64 = 24;
        for class in dex.classes {
            self.spend(1)?;
            match at(class, MEMBERS).u32()? {
                0 => {}
                members => self.add_members(dex, &mut dex.data(members))?,
            }
        }
        Ok(())
    }

    fn add_members(&mut self, dex: &Dex, members: &mut Cursor) -> Result<()> {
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
                    dex.name(index, &mut self.name)?;
                    self.spend(self.name.len() as u64)?;
                    self.table.push(start, len, &self.name);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::path::Path;
    use std::process::Command;

    use super::*;
    use crate::base::bytes::Bytes;
    use crate::symbols::binary::apk;

    const DEX: &[u8] = include_bytes!("../../../tests/programs/art/classes.dex");

    fn list(file: &[u8], offset: u64) -> Vec<(u64, u64, String)> {
        let (table, outcome) = symbols(file, &[offset]);
        outcome.unwrap();
        let name = |name| String::from_utf8_lossy(name).into_owned();
        table.from(0).map(|it| (it.start, it.len, name(it.name))).collect()
    }

    fn field(dex: &[u8], offset: usize) -> usize {
        at(dex, offset as u64).u32().unwrap() as usize
    }

    fn set_field(dex: &mut [u8], offset: usize, value: usize) {
        dex[offset..offset + 4].copy_from_slice(&(value as u32).to_le_bytes());
    }

    #[test]
    fn a_method_is_placed_by_its_instructions() {
        let file = [&[0; 40], DEX].concat();
        let methods = list(&file, 40);
        assert_eq!(methods.len(), 4);
        let (start, len, _) = methods.iter().find(|it| it.2 == "com.example.App.inVdex").unwrap();
        assert_eq!(file[*start as usize..][..*len as usize], [0x14, 0, 2, 0, 0xed, 0x5e, 0x0f, 0]);
    }

    #[test]
    fn offsets_in_a_container_count_from_its_start() {
        let mut container = [DEX, &DEX[..112], &[0; 8]].concat();
        container[DEX.len() + 4..][..3].copy_from_slice(b"041");
        set_field(&mut container, DEX.len() + 116, DEX.len());
        assert_eq!(list(&container, DEX.len() as u64), list(DEX, 0));
    }

    #[test]
    fn a_compact_file_has_its_data_apart_and_packs_its_sizes() {
        let mut file = [DEX, DEX].concat();
        file[..8].copy_from_slice(b"cdex001\0");
        set_field(&mut file, 108, DEX.len());
        let mut expected = list(DEX, 0);
        for (index, (start, len, _)) in expected.iter_mut().enumerate() {
            let item = DEX.len() + *start as usize - 16;
            // Three units, and for the first 0x1_0800 more.
            set_field(&mut file, item, (3 << 5 | usize::from(index == 0) << 4) << 16);
            if index == 0 {
                set_field(&mut file, item - 4, 0x0800_0001);
            }
            (*start, *len) = (item as u64 + 4, if index == 0 { 2 * 0x1_0803 } else { 6 });
        }
        assert_eq!(list(&file, 0), expected);
    }

    #[test]
    fn damage_is_survived() {
        for place in 0..DEX.len() {
            for value in [0, 0x7f, 0xff] {
                let mut damaged = DEX.to_vec();
                damaged[place] = value;
                drop(symbols(&damaged, &[0, u64::MAX]));
            }
        }
        let classes = field(DEX, 100);
        assert!(symbols(&DEX[..classes], &[0]).1.is_err());
    }

    /// The size and names of the code at each offset.
    fn ask_dexdump(dex: &Path) -> BTreeMap<u64, (u64, Vec<String>)> {
        let output = Command::new("dexdump").arg("-d").arg(dex).output().expect("install dexdump");
        let (mut methods, mut units) = (BTreeMap::<_, (_, Vec<_>)>::new(), 0);
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            if let Some(size) = line.trim().strip_prefix("insns size") {
                units = size.split_whitespace().nth(1).unwrap().parse().unwrap();
            } else if let Some((item, rest)) = line.split_once(':')
                && let Some(name) = rest.trim().strip_prefix(&format!("|[{item}] "))
            {
                let start = u64::from_str_radix(item, 16).unwrap() + 16;
                let method = methods.entry(start).or_insert((2 * units, Vec::new()));
                method.1.push(name.split(":(").next().unwrap().to_owned());
            }
        }
        methods
    }

    /// With `SIMPLEPERF_TESTDATA`, upstream's APKs are compared too.
    #[test]
    #[cfg(target_os = "linux")]
    fn the_methods_are_those_that_dexdump_lists() {
        if std::env::var_os("CI").is_none() && Command::new("dexdump").output().is_err() {
            return eprintln!("skipped: dexdump is not installed");
        }
        let mut files = vec![Bytes::from(DEX.to_vec())];
        for folder in std::env::var_os("SIMPLEPERF_TESTDATA").iter().map(Path::new) {
            for name in ["DisplayBitmaps.apk", "java_api.apk"] {
                let archive = Bytes::map_file(&folder.join(name)).unwrap();
                files.push(apk::entry_named(&archive, b"classes.dex").unwrap().contents().unwrap());
            }
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("classes.dex");
        for file in files {
            std::fs::write(&path, &file[..]).unwrap();
            let (ours, theirs) = (list(&file, 0), ask_dexdump(&path));
            eprintln!("{} methods", ours.len());
            assert_eq!(ours.len(), theirs.len());
            for (start, len, name) in ours {
                // This dexdump writes inner classes with a dot.
                let same = |other: &String| other.replace('$', ".") == name.replace('$', ".");
                let (their_len, names) = &theirs[&start];
                assert!(len == *their_len && names.iter().any(same), "{name} is not {names:?}");
            }
        }
    }
}
