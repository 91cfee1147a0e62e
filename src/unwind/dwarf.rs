//! DWARF call frame information: finding the row for an address, and compiling it to a [`Rule`].

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    RegisterRule, UnwindExpression, UnwindSection,
};
use object::elf::PT_GNU_EH_FRAME;

use super::expression::Expression;
use super::machine::Abi;
use super::rule::{Rule, Value};
use crate::base::arch::Arch;
use crate::base::bytes::{Bytes, Cursor};
use crate::symbols::binary::Elf;

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

/// Gimli's scratch space.
pub type Context = gimli::UnwindContext<usize>;

/// An `.eh_frame` or a `.debug_frame`.
pub struct Table {
    data: Bytes,
    /// Replaces `data` if that needs [`without_arm64_marks`].
    unmarked: OnceLock<Bytes>,
    is_eh_frame: bool,
    arch: Arch,
    bases: BaseAddresses,
    index: Index,
}

enum Index {
    /// The linker's `.eh_frame_hdr`.
    Header(Bytes),
    /// The first address and the offset of each function's entry, in order.
    Own(Vec<(u64, usize)>),
}

/// Evaluates `$body` with `$section` as whichever of gimli's two section types `$table` is.
macro_rules! with_section {
    ($table:expr, $section:ident => $body:expr) => {
        if $table.is_eh_frame {
            with_section!(EhFrame, $table, $section => $body)
        } else {
            with_section!(DebugFrame, $table, $section => $body)
        }
    };
    ($kind:ident, $table:expr, $section:ident => $body:expr) => {{
        let mut $section = $kind::new($table.unmarked.get().unwrap_or(&$table.data), LittleEndian);
        $section.set_address_size($table.arch.word_size());
        if $table.arch == Arch::Arm64 {
            // Otherwise the instruction that marks a signed return address is an error.
            $section.set_vendor(gimli::Vendor::AArch64);
        }
        $body
    }};
}

impl Table {
    pub fn eh_frame(elf: &Elf, arch: Arch) -> Option<Table> {
        Table::through_header(elf, arch).or_else(|| {
            let bases = BaseAddresses::default().set_eh_frame(elf.section(".eh_frame")?.vaddr);
            Some(Table::indexed(elf.section_data(".eh_frame")?, true, arch, bases))
        })
    }

    pub fn debug_frame(elf: &Elf, arch: Arch) -> Option<Table> {
        let data = elf.section_data(".debug_frame")?;
        Some(Table::indexed(data, false, arch, BaseAddresses::default()))
    }

    /// A table that is in no ELF file, and lies at `vaddr`.
    pub fn loose_eh_frame(data: Bytes, vaddr: u64, arch: Arch) -> Table {
        Table::indexed(data, true, arch, BaseAddresses::default().set_eh_frame(vaddr))
    }

    /// Finds `.eh_frame` through the program headers, since some apps corrupt their section table.
    fn through_header(elf: &Elf, arch: Arch) -> Option<Table> {
        let segment = elf.segments().iter().find(|segment| segment.kind == PT_GNU_EH_FRAME)?;
        let header = elf.bytes().part(segment.offset, segment.file_size)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.vaddr);
        let parsed = EhFrameHdr::new(&header, LittleEndian).parse(&bases, arch.word_size()).ok()?;
        parsed.table()?;
        let vaddr = parsed.eh_frame_ptr().direct().ok()?;
        Some(Table {
            data: elf.loaded_from(vaddr)?,
            unmarked: OnceLock::new(),
            is_eh_frame: true,
            arch,
            bases: bases.set_eh_frame(vaddr),
            index: Index::Header(header),
        })
    }

    fn indexed(data: Bytes, is_eh_frame: bool, arch: Arch, bases: BaseAddresses) -> Table {
        let (unmarked, index) = (OnceLock::new(), Index::Own(Vec::new()));
        let mut table = Table { data, unmarked, is_eh_frame, arch, bases, index };
        let entries = entries(&table.data, is_eh_frame);
        let mut index: Vec<_> = entries
            .filter_map(|entry| Some((table.first_address(entry.start)?, entry.start)))
            .collect();
        index.sort_unstable();
        table.index = Index::Own(index);
        table
    }

    /// The start address of the FDE at `offset`, if it is one.
    fn first_address(&self, offset: usize) -> Option<u64> {
        let entry = || with_section!(self, section => self.entry(&section, offset).map(|it| (it.initial_address(), it.len())));
        let (address, len) = self.despite_marks(entry)?;
        // The linker leaves the entries of discarded functions at address 0.
        (address != 0 && len != 0).then_some(address)
    }

    /// Whether an FDE begins at `vaddr`.
    pub fn begins_function(&self, vaddr: u64) -> bool {
        self.entry_at_or_before(vaddr).and_then(|offset| self.first_address(offset)) == Some(vaddr)
    }

    /// The rule for the instruction at `vaddr`.
    pub fn rule(&self, vaddr: u64, context: &mut Context) -> Option<Rule> {
        let offset = self.entry_at_or_before(vaddr)?;
        self.despite_marks(|| {
            with_section!(self, section => {
                let entry = self.entry(&section, offset)?;
                Ok(self.compile(&section, &entry, vaddr, context))
            })
        })?
    }

    /// The offset of `vaddr` in its function, if that function's FDE has no instructions.
    pub fn offset_in_undescribed(&self, vaddr: u64) -> Option<u64> {
        let offset = self.entry_at_or_before(vaddr)?;
        with_section!(self, section => {
            let entry = self.entry(&section, offset).ok().filter(|entry| entry.contains(vaddr))?;
            let first = entry.instructions(&section, &self.bases).next().ok()?;
            matches!(first, None | Some(gimli::CallFrameInstruction::Nop))
                .then(|| vaddr.wrapping_sub(entry.initial_address()))
        })
    }

    /// Retries `read` on a copy [`without_arm64_marks`], if those may have made it fail.
    fn despite_marks<T>(&self, mut read: impl FnMut() -> gimli::Result<T>) -> Option<T> {
        match read() {
            Err(gimli::Error::UnknownAugmentation) if self.is_eh_frame => {
                self.unmarked.get_or_init(|| without_arm64_marks(&self.data).into());
                read().ok()
            }
            result => result.ok(),
        }
    }

    fn entry<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        section: &S,
        offset: usize,
    ) -> gimli::Result<Entry<'a>> {
        section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)
    }

    fn entry_at_or_before(&self, vaddr: u64) -> Option<usize> {
        match &self.index {
            Index::Own(entries) => {
                let after = entries.partition_point(|&(start, _)| start <= vaddr);
                Some(entries[..after].last()?.1)
            }
            Index::Header(header) => {
                let header = EhFrameHdr::new(header, LittleEndian);
                let header = header.parse(&self.bases, self.arch.word_size()).ok()?;
                let entry = header.table()?.lookup(vaddr, &self.bases).ok()?.direct().ok()?;
                entry.checked_sub(header.eh_frame_ptr().pointer())?.try_into().ok()
            }
        }
    }

    fn compile<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        section: &S,
        entry: &Entry<'a>,
        vaddr: u64,
        context: &mut Context,
    ) -> Option<Rule> {
        let abi = Abi::of(self.arch);
        let entry = Some(entry).filter(|entry| entry.contains(vaddr))?;
        let row = entry.unwind_info_for_address(section, &self.bases, context, vaddr).ok()?;
        let expression = |expression: &UnwindExpression<usize>| {
            Some(Expression(expression.get(section).ok()?.0.slice().into()))
        };
        let mut rule = Rule {
            cfa: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Value::Register(abi.general(*register)?, *offset)
                }
                CfaRule::Expression(cfa) => Value::Of(expression(cfa)?),
            },
            is_signal_frame: entry.is_signal_trampoline(),
            ..Rule::new(abi.sp, 0, abi.general(entry.cie().return_address_register())?)
        };
        for (number, how) in row.registers() {
            let Some(register) = abi.general(*number) else { continue };
            let mut compute = |value| rule.computed.push((register, value));
            match how {
                RegisterRule::Undefined => drop(rule.return_register.take_if(|it| *it == register)),
                RegisterRule::Offset(offset) => {
                    rule.saved.push((register, i32::try_from(*offset).ok()?));
                }
                RegisterRule::ValOffset(offset) => compute(Value::Cfa(*offset)),
                RegisterRule::Register(other) => {
                    abi.general(*other).into_iter().for_each(|it| compute(Value::Register(it, 0)));
                }
                RegisterRule::Expression(address) => compute(Value::At(expression(address)?)),
                RegisterRule::ValExpression(value) => compute(Value::Of(expression(value)?)),
                _ => {}
            }
        }
        // If several slots lie beyond the stack copy, upstream reports the last one described.
        rule.saved.reverse();
        Some(rule)
    }
}

/// Where each CIE and FDE lies. Unlike gimli's, this walk goes on past one that cannot be parsed.
fn entries(data: &[u8], ends_at_zero: bool) -> impl Iterator<Item = Range<usize>> {
    let mut rest = Cursor(data);
    std::iter::from_fn(move || {
        let start = data.len() - rest.0.len();
        let length = match rest.u32().ok()? {
            0 if ends_at_zero => return None,
            u32::MAX => rest.u64().ok()?,
            length => length.into(),
        };
        rest.take(length).ok()?;
        Some(start..data.len() - rest.0.len())
    })
}

/// A copy of an `.eh_frame` without two augmentations that gimli refuses: `B`, for return addresses
/// signed with the B key, and `G`, for stacks with MTE tags. They have no data, and matter only to
/// an unwinder that resumes the program.
fn without_arm64_marks(eh_frame: &[u8]) -> Vec<u8> {
    const CIE_ID: Range<usize> = 4..8;
    const AUGMENTATION: usize = 9;
    let mut copy = Vec::new();
    for entry in entries(eh_frame, true) {
        let bytes = &eh_frame[entry.clone()];
        let is_cie = bytes.get(CIE_ID) == Some(&[0; 4]);
        let letters = bytes.iter().skip(AUGMENTATION).take_while(|&&byte| is_cie && byte != 0);
        let letters = AUGMENTATION..AUGMENTATION + letters.count();
        let is_mark = |at, byte| letters.contains(&at) && matches!(byte, b'B' | b'G');
        copy.extend(
            bytes.iter().enumerate().filter(|&(at, &byte)| !is_mark(at, byte)).map(|it| it.1),
        );
        // Zero is DW_CFA_nop.
        copy.resize(entry.end, 0);
    }
    copy
}
