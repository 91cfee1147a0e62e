//! Source files and lines, from the debug information of dex files.

use bstr::ByteSlice;

use super::{Dex, Method, at, class, header, smap, source_path, uleb128, visit_methods};
use crate::base::bytes::{Bytes, Cursor, Truncated};
use crate::base::text;
use crate::symbols::binary::{SourceFrame, Symbol};

/// The dex files in one file, and where their methods are.
pub struct DexLines {
    file: Bytes,
    /// In order of address. Methods with the same bytecode may share it.
    methods: Vec<Method>,
}

impl DexLines {
    /// The methods after any damage have no lines.
    pub fn new(file: Bytes, offsets: &[u64]) -> DexLines {
        let mut methods = Vec::new();
        let _ = visit_methods(&file, offsets, &mut |_, method| {
            methods.push(method);
            Ok(0)
        });
        methods.sort_by_key(|method| method.start);
        DexLines { file, methods }
    }

    /// Whether a method of this name and size lies there.
    pub fn has(&self, symbol: Symbol) -> bool {
        self.find(symbol).is_some()
    }

    fn find(&self, symbol: Symbol) -> Option<(Dex<'_>, Method)> {
        let first = self.methods.partition_point(|method| method.start < symbol.start);
        let sharers = self.methods[first..].iter().take_while(|it| it.start == symbol.start);
        let mut name = Vec::new();
        sharers.filter(|method| method.len == symbol.len).find_map(|&method| {
            let dex = Dex::open(&self.file, method.dex).ok()?;
            dex.name(method.index, &mut name).ok()?;
            (name == symbol.name).then_some((dex, method))
        })
    }

    /// The source of the bytecode at `address` in `symbol`, innermost first. A method without debug
    /// information has its file and line 0.
    pub fn frames(&self, symbol: Symbol, address: u64) -> Vec<SourceFrame> {
        let frames = self.find(symbol).and_then(|(dex, method)| {
            let pc = address.checked_sub(method.start)? / 2;
            dex.frames(method, pc).ok()
        });
        frames.unwrap_or_default()
    }
}

const NO_INDEX: u32 = u32::MAX;

/// A row of a method's line table.
#[derive(Clone, Copy)]
struct Position {
    /// An index into the strings.
    file: u32,
    line: u32,
}

impl<'a> Dex<'a> {
    fn frames(&self, method: Method, pc: u64) -> Result<Vec<SourceFrame>, Truncated> {
        let definition = self.classes.get(method.class as usize).ok_or(Truncated)?;
        let class = text::lossy(self.type_name(at(definition, 0).u32()?)?);
        let mut position = Position { file: at(definition, class::SOURCE_FILE).u32()?, line: 0 };
        if let offset @ 1.. = self.debug_info_offset(method)? {
            position = position_at(self.data(offset), pc, position)?;
        }
        let file = match position.file {
            NO_INDEX => format!("{class}.class"),
            name => source_path(&class, &text::lossy(self.string(name)?)),
        };
        let own = SourceFrame { function: None, file: Some(file), line: position.line };
        Ok(match self.source_map(at(definition, class::ANNOTATIONS).u32()?) {
            Some(map) => smap::resolve(&map.to_str_lossy(), own),
            None => vec![own],
        })
    }

    /// 0 if the method has no debug information.
    fn debug_info_offset(&self, method: Method) -> Result<u32, Truncated> {
        if !self.is_compact {
            return at(self.file, method.start - 8).u32();
        }
        // Each 16 methods have a block: a mask of those with an offset, and the steps between those.
        let mut fields = at(self.file, self.start + header::DEBUG_INFO_OFFSETS);
        let (blocks, index, lowest) = (self.data(fields.u32()?).0, fields.u32()?, fields.u32()?);
        let entry = u64::from(index) + u64::from(method.index / 16 * 4);
        let mut block = at(blocks, at(blocks, entry).u32()?.into());
        // The method's own bit goes to the top, and those of later methods out.
        let mask = u16::from_be_bytes(block.array()?) << (15 - method.index % 16);
        if mask >> 15 == 0 {
            return Ok(0);
        }
        (0..mask.count_ones()).try_fold(lowest, |sum, _| Ok(sum.wrapping_add(uleb128(&mut block)?)))
    }

    /// The text of the `SourceDebugExtension` in a class's directory of annotations.
    fn source_map(&self, directory: u32) -> Option<&'a [u8]> {
        const VALUE_STRING: u8 = 0x17;
        let data = |offset| (offset != 0).then(|| self.data(offset));
        let mut set = data(data(directory)?.u32().ok()?)?;
        (0..set.u32().ok()?).map_while(|_| data(set.u32().ok()?)).find_map(|mut annotation| {
            let _visibility = annotation.u8().ok()?;
            let mut next = || uleb128(&mut annotation).ok();
            if self.type_name(next()?).ok()? != b"dalvik/annotation/SourceDebugExtension" {
                return None;
            }
            let (_count, _name) = (next()?, next()?);
            let tag = annotation.u8().ok().filter(|tag| tag & 0x1f == VALUE_STRING)?;
            let index = annotation.take(u64::from(tag >> 5) + 1).ok()?;
            self.string(index.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte))).ok()
        })
    }
}

/// Runs a `debug_info_item` up to `pc`, which counts 16-bit code units. Of several rows at `pc`
/// itself, the first counts, as it does in ART's stack traces.
fn position_at(mut program: Cursor, pc: u64, mut found: Position) -> Result<Position, Truncated> {
    const END_SEQUENCE: u8 = 0;
    const ADVANCE_PC: u8 = 1;
    const ADVANCE_LINE: u8 = 2;
    const START_LOCAL: u8 = 3;
    const START_LOCAL_EXTENDED: u8 = 4;
    const END_LOCAL: u8 = 5;
    const RESTART_LOCAL: u8 = 6;
    const SET_PROLOGUE_END: u8 = 7;
    const SET_EPILOGUE_BEGIN: u8 = 8;
    const SET_FILE: u8 = 9;
    const FIRST_SPECIAL: u8 = 10;
    const LINE_BASE: i32 = -4;
    const LINE_RANGE: u8 = 15;

    let program = &mut program;
    let skip =
        |program: &mut Cursor, count| (0..count).try_for_each(|_| uleb128(program).map(drop));
    let (mut row, mut address) = (Position { line: uleb128(program)?, ..found }, 0);
    let parameters = uleb128(program)?;
    skip(program, parameters)?;
    loop {
        match program.u8()? {
            END_SEQUENCE => return Ok(found),
            ADVANCE_PC => address += u64::from(uleb128(program)?),
            ADVANCE_LINE => row.line = row.line.wrapping_add_signed(sleb128(program)?),
            START_LOCAL => skip(program, 3)?,
            START_LOCAL_EXTENDED => skip(program, 4)?,
            END_LOCAL | RESTART_LOCAL => skip(program, 1)?,
            SET_PROLOGUE_END | SET_EPILOGUE_BEGIN => {}
            SET_FILE => row.file = uleb128(program)?.wrapping_sub(1),
            special @ FIRST_SPECIAL.. => {
                let steps = special - FIRST_SPECIAL;
                address += u64::from(steps / LINE_RANGE);
                row.line = row.line.wrapping_add_signed(LINE_BASE + i32::from(steps % LINE_RANGE));
                if address == pc {
                    return Ok(row);
                } else if address < pc {
                    found = row;
                }
            }
        }
        if address > pc {
            return Ok(found);
        }
    }
}

fn sleb128(cursor: &mut Cursor) -> Result<i32, Truncated> {
    let before = cursor.0.len();
    let value = uleb128(cursor)? as i32;
    let unused_bits = 32usize.saturating_sub(7 * (before - cursor.0.len()));
    Ok(value << unused_bits >> unused_bits)
}
