//! DWARF call frame information: finding the row for an address, and compiling it to a [`Rule`].

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    RegisterRule, UnwindExpression, UnwindSection,
};
use object::elf::PT_GNU_EH_FRAME;

use super::expression::Expression;
use super::machine::Abi;
use super::rule::{Rule, Value};
use crate::arch::Arch;
use crate::binary::Elf;
use crate::bytes::Bytes;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Gimli's scratch space.
pub type Context = gimli::UnwindContext<usize>;

/// An `.eh_frame` or a `.debug_frame`.
pub struct Table {
    data: Bytes,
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
        let mut $section = $kind::new(&$table.data, LittleEndian);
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

    /// Needs no section table, which some apps spoil.
    fn through_header(elf: &Elf, arch: Arch) -> Option<Table> {
        let segment = elf.segments().iter().find(|segment| segment.kind == PT_GNU_EH_FRAME)?;
        let header = elf.bytes().part(segment.offset, segment.file_size)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.vaddr);
        let parsed = EhFrameHdr::new(&header, LittleEndian).parse(&bases, arch.word_size()).ok()?;
        parsed.table()?;
        let vaddr = parsed.eh_frame_ptr().direct().ok()?;
        Some(Table {
            data: elf.loaded_from(vaddr)?,
            is_eh_frame: true,
            arch,
            bases: bases.set_eh_frame(vaddr),
            index: Index::Header(header),
        })
    }

    fn indexed(data: Bytes, is_eh_frame: bool, arch: Arch, bases: BaseAddresses) -> Table {
        let mut table = Table { data, is_eh_frame, arch, bases, index: Index::Own(Vec::new()) };
        table.index = Index::Own(with_section!(table, section => index(&section, &table.bases)));
        table
    }

    /// The rule for the instruction at `vaddr`.
    pub fn rule(&self, vaddr: u64, context: &mut Context) -> Option<Rule> {
        let offset = self.entry_at_or_before(vaddr)?;
        with_section!(self, section => self.compile(&section, offset, vaddr, context))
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
        offset: usize,
        vaddr: u64,
        context: &mut Context,
    ) -> Option<Rule> {
        let abi = Abi::of(self.arch);
        let entry = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok();
        let entry = entry.filter(|entry| entry.contains(vaddr))?;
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
        // If several slots lie beyond the copy, Android's simpleperf names the last one described.
        rule.saved.reverse();
        Some(rule)
    }
}

fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(S::cie_from_offset)
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            index.push((entry.initial_address(), entry.offset()));
        }
    }
    index.sort_unstable();
    index
}
