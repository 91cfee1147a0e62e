//! Names for the stubs of procedure linkage tables, which have no symbols.
//!
//! Each linker lays its stubs out differently, but all of them jump through a slot of the GOT, and
//! that slot's relocation names the callee.

use std::ops::Range;
use std::sync::OnceLock;

use object::LittleEndian as Le;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Crel, FileHeader, SectionHeader, Sym};
use rustc_hash::FxHashMap;

use super::{Elf, Symbol, SymbolTable, SymbolTableBuilder};
use crate::base::arch::Arch;
use crate::base::bytes::Cursor;
use crate::base::text::{self, cat};

/// The end of a stub's name, and the whole name of code in a PLT that calls nothing known.
pub const SUFFIX: &str = "@plt";

const SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];
const LONGEST_STUB: u64 = 32;

/// The PLT of one binary. Its code is read only once an address in it is looked up.
#[derive(Default)]
pub struct Plt {
    sections: Vec<Range<u64>>,
    stubs: OnceLock<SymbolTable>,
}

impl Plt {
    pub fn of(elf: &Elf) -> Plt {
        let sections = SECTIONS.iter().filter_map(|name| elf.section(name));
        let sections = sections.map(|it| it.vaddr..it.vaddr.saturating_add(it.size)).collect();
        Plt { sections, stubs: OnceLock::new() }
    }

    /// The stub at `vaddr` in `elf`, called `callee@plt`.
    pub fn find(&self, elf: &Elf, vaddr: u64) -> Option<Symbol<'_>> {
        self.sections.iter().find(|section| section.contains(&vaddr))?;
        self.stubs.get_or_init(|| self.name_stubs(elf).unwrap_or_default()).find(vaddr)
    }

    fn name_stubs(&self, elf: &Elf) -> Option<SymbolTable> {
        let arch = elf.arch()?;
        // 32-bit x86 counts from a register, and linkers differ in which table that points to.
        let tables = [".got", ".got.plt"].map(|name| elf.section(name).map_or(0, |it| it.vaddr));
        let attempts = tables[..if arch == Arch::X86 { 2 } else { 1 }].iter().map(|&got| {
            let stubs = self.sections.iter().map(|section| find_stubs(elf, arch, section, got));
            let stubs = Vec::from_iter(stubs);
            let mut callees = stubs.iter().flatten().map(|stub| (stub.slot, None)).collect();
            match arch.word_size() {
                8 => find_callees::<FileHeader64<Le>>(elf, &mut callees),
                _ => find_callees::<FileHeader32<Le>>(elf, &mut callees),
            };
            (stubs, callees)
        });
        let (stubs, callees) = attempts.max_by_key(|it| it.1.values().flatten().count())?;

        let mut table = SymbolTableBuilder::default();
        for (section, stubs) in self.sections.iter().zip(stubs) {
            let (mut named_until, mut len) = (section.start, LONGEST_STUB);
            for (index, &Stub { start, slot }) in stubs.iter().enumerate() {
                let Some(callee) = callees[&slot] else { continue };
                // The last is as long as the others. What follows it is no stub.
                len = match stubs.get(index + 1) {
                    Some(next) => LONGEST_STUB.min(next.start - start),
                    None => len.min(section.end - start),
                };
                push_unnamed(&mut table, named_until..start);
                table.push(start, len, &cat![text::clip(callee), SUFFIX]);
                named_until = start + len;
            }
            push_unnamed(&mut table, named_until..section.end);
        }
        Some(table.build(false))
    }
}

fn push_unnamed(table: &mut SymbolTableBuilder, code: Range<u64>) {
    if !code.is_empty() {
        table.push(code.start, code.end - code.start, SUFFIX.as_bytes());
    }
}

struct Stub {
    start: u64,
    /// The address of the GOT entry that it jumps through.
    slot: u64,
}

fn find_stubs(elf: &Elf, arch: Arch, section: &Range<u64>, got: u64) -> Vec<Stub> {
    let code = elf.loaded_from(section.start).unwrap_or_default();
    let code = &code[..(code.len() as u64).min(section.end - section.start) as usize];
    let alignment = if matches!(arch, Arch::X86 | Arch::X86_64) { 8 } else { 4 };
    let (mut stubs, mut offset) = (Vec::new(), 0);
    while offset < code.len() {
        let start = section.start + offset as u64;
        let mut decoder =
            Decoder { rest: Cursor(&code[offset..]), end: section.start + code.len() as u64 };
        let slot = match arch {
            Arch::X86_64 => decoder.x86_64(),
            Arch::X86 => decoder.x86(got),
            Arch::Arm64 => decoder.arm64(),
            Arch::Arm => decoder.arm(),
            Arch::Riscv64 => decoder.riscv64(),
        };
        stubs.extend(slot.map(|slot| Stub { start, slot }));
        let decoded = if slot.is_some() { (decoder.pc() - start) as usize } else { 1 };
        offset += decoded.next_multiple_of(alignment);
    }
    stubs
}

/// Each architecture's method reads the start of a stub, and returns its slot.
struct Decoder<'a> {
    rest: Cursor<'a>,
    end: u64,
}

impl Decoder<'_> {
    fn pc(&self) -> u64 {
        self.end - self.rest.0.len() as u64
    }

    fn eat(&mut self, bytes: &[u8]) -> bool {
        self.rest.0.strip_prefix(bytes).inspect(|&rest| self.rest.0 = rest).is_some()
    }

    /// The next instruction, if its bits in `mask` are `opcode`.
    fn word(&mut self, mask: u32, opcode: u32) -> Option<u32> {
        let word = u32::from_le_bytes(*self.rest.0.first_chunk()?);
        (word & mask == opcode).then(|| self.rest.u32().ok())?
    }

    fn x86_64(&mut self) -> Option<u64> {
        self.eat(b"\xf3\x0f\x1e\xfa"); // endbr64
        if self.eat(b"\x41\xbb") {
            self.rest.u32().ok()?; // mov $INDEX, %r11d
        }
        self.eat(b"\xf2"); // bnd
        // jmp *SLOT(%rip), or for a retpoline mov SLOT(%rip), %r11
        (self.eat(b"\xff\x25") || self.eat(b"\x4c\x8b\x1d")).then_some(())?;
        let distance = self.rest.u32().ok()? as i32;
        Some(self.pc().wrapping_add_signed(distance.into()))
    }

    fn x86(&mut self, got: u64) -> Option<u64> {
        self.eat(b"\xf3\x0f\x1e\xfb"); // endbr32
        if self.eat(b"\xb9") {
            self.rest.u32().ok()?; // mov $INDEX, %ecx
        }
        // jmp *SLOT(%ebx), or jmp *SLOT
        let base =
            self.eat(b"\xff\xa3").then_some(got).or_else(|| self.eat(b"\xff\x25").then_some(0))?;
        Some((base as u32).wrapping_add(self.rest.u32().ok()?).into())
    }

    fn arm64(&mut self) -> Option<u64> {
        self.word(!0, 0xd503_245f); // bti c
        let page = self.pc() & !0xfff;
        let adrp = self.word(0x9f00_001f, 0x9000_0010)?; // adrp x16, PAGE
        let load = self.word(0xffc0_03ff, 0xf940_0211)?; // ldr x17, [x16, #OFFSET]
        let pages = ((adrp << 8) as i32 >> 13) << 2 | (adrp >> 29 & 3) as i32;
        Some(page.wrapping_add_signed((i64::from(pages) << 12) + 8 * i64::from(load >> 10 & 0xfff)))
    }

    fn arm(&mut self) -> Option<u64> {
        self.word(0xffff, 0x4778); // bx pc, for callers in Thumb state
        let pc = (self.pc() as u32).wrapping_add(8);
        // ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; and the distance
        if self.word(!0, 0xe59f_c004).is_some() {
            self.word(!0, 0xe08c_c00f)?;
            self.word(!0, 0xe59c_f000)?;
            return Some(pc.wrapping_add(4).wrapping_add(self.rest.u32().ok()?).into());
        }
        let operand = |add: u32| (add & 0xff).rotate_right(add >> 7 & 0x1e);
        let mut slot = pc.wrapping_add(operand(self.word(0xffff_f000, 0xe28f_c000)?)); // add ip, pc, #N
        for add in [(); 2].map(|()| self.word(0xffff_f000, 0xe28c_c000)) {
            slot = slot.wrapping_add(add.map_or(0, operand)); // add ip, ip, #N
        }
        let load = self.word(0xffff_f000, 0xe5bc_f000)?; // ldr pc, [ip, #N]!
        Some(slot.wrapping_add(load & 0xfff).into())
    }

    fn riscv64(&mut self) -> Option<u64> {
        let pc = self.pc();
        let upper = self.word(0xfff, 0xe17)? as i32 & !0xfff; // auipc t3, UPPER
        let lower = self.word(0xf_ffff, 0xe_3e03)? as i32 >> 20; // ld t3, LOWER(t3)
        Some(pc.wrapping_add_signed(i64::from(upper) + i64::from(lower)))
    }
}

/// Fills in the function that the dynamic linker puts in each slot.
fn find_callees<'a, H: FileHeader<Endian = Le>>(
    elf: &'a Elf,
    callees: &mut FxHashMap<u64, Option<&'a [u8]>>,
) -> Option<()> {
    let data = &elf.bytes()[..];
    let sections = H::parse(data).ok()?.sections(Le, data).ok()?;
    let [dynamic, full] = [elf::SHT_DYNSYM, elf::SHT_SYMTAB]
        .map(|kind| sections.symbols(Le, data, kind).unwrap_or_default());
    // The slot of an indirect function has no symbol, but the address of its resolver.
    let mut by_resolver = FxHashMap::<u64, &[u8]>::default();
    for table in [&dynamic, &full] {
        for symbol in table.iter().filter(|it| it.st_type() == elf::STT_GNU_IFUNC) {
            let Ok(name) = table.symbol_name(Le, symbol) else { continue };
            let known = by_resolver.entry(symbol.st_value(Le).into()).or_insert(name);
            let rank = |name: &&[u8]| (name.starts_with(b"_"), name.len());
            *known = std::cmp::min_by_key(*known, name, rank);
        }
    }
    for section in sections.iter() {
        let rel = section.rel(Le, data).ok().flatten().map_or(&[][..], |it| it.0);
        let rela = section.rela(Le, data).ok().flatten().map_or(&[][..], |it| it.0);
        let rel = rel.iter().map(|it| Crel::from_rel(it, Le));
        for relocation in rel.chain(rela.iter().map(|it| Crel::from_rela(it, Le, false))) {
            let Some(callee @ None) = callees.get_mut(&relocation.r_offset) else { continue };
            let resolver = || match relocation.r_addend {
                0 => Cursor(&elf.loaded_from(relocation.r_offset)?).u32().ok().map(u64::from),
                addend => Some(addend as u64),
            };
            *callee = match relocation.symbol() {
                Some(index) => {
                    dynamic.symbol(index).and_then(|it| dynamic.symbol_name(Le, it)).ok()
                }
                None => resolver().and_then(|it| by_resolver.get(&it).copied()),
            };
        }
    }
    Some(())
}
