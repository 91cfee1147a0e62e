//! The kernel's symbols, as `/proc/kallsyms` lists them.

use super::elf::is_mapping_symbol;
use super::{SymbolTable, SymbolTableBuilder};
use crate::base::text;

/// Parses `ADDRESS TYPE NAME [MODULE]` lines, and keeps the text symbols. A module's are named
/// `NAME [MODULE]`. Also returns the number of the first malformed line.
pub fn parse_kallsyms(list: &str) -> (SymbolTable, Option<usize>) {
    let (mut table, mut first_bad_line) = (SymbolTableBuilder::default(), None);
    for (number, line) in text::lines(list) {
        if parse_line(line, &mut table).is_none() {
            first_bad_line.get_or_insert(number);
        }
    }
    (table.build(true), first_bad_line)
}

/// Likewise for the kernel's own list, which is not held in memory. An error ends it.
#[cfg(perf_events)]
pub fn read_kallsyms(mut list: impl std::io::BufRead) -> SymbolTable {
    use bstr::io::BufReadExt;
    let mut table = SymbolTableBuilder::default();
    let _ = list.for_byte_line(|line| {
        str::from_utf8(line).ok().and_then(|line| parse_line(line, &mut table));
        Ok(true)
    });
    table.build(true)
}

fn parse_line(line: &str, table: &mut SymbolTableBuilder) -> Option<()> {
    let mut words = line.split_ascii_whitespace();
    let (address, kind, name) = (words.next()?, words.next()?, words.next()?);
    if !matches!(kind, "T" | "t" | "W" | "w") {
        return (kind.len() == 1).then_some(());
    }
    // Under `kptr_restrict`, addresses read as zero.
    let address = text::hex(address)?;
    if address != 0 && !is_mapping_symbol(name.as_bytes()) {
        match words.next().filter(|module| module.starts_with('[')) {
            Some(module) => table.push(address, 0, format!("{name} {module}").as_bytes()),
            None => table.push(address, 0, name.as_bytes()),
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(table: &SymbolTable, address: u64) -> Option<&str> {
        table.find(address).map(|symbol| str::from_utf8(symbol.name).unwrap())
    }

    #[test]
    fn module_symbols_are_sorted_into_place() {
        let (table, bad_line) = parse_kallsyms(
            "30 t late\t[m]\n10 T first\n18 d data\n20 t early\t[m]\n28 t $x\nwhat?",
        );
        assert_eq!(bad_line, Some(6));
        let names = [0xf, 0x1f, 0x2f, u64::MAX - 1].map(|address| name(&table, address));
        assert_eq!(names, [None, Some("first"), Some("early [m]"), Some("late [m]")]);
    }
}
