//! Symbols listed as text: the kernel's kallsyms, and the maps that JIT compilers write.

use super::elf::is_mapping_symbol;
use super::{SymbolTable, SymbolTableBuilder};
use crate::text;

/// Reads lines of `ADDRESS TYPE NAME [MODULE]`, and keeps the code. A module's symbols are named
/// `NAME [MODULE]`. Also returns the number of the first line that made no sense.
pub fn parse_kallsyms(list: &str) -> (SymbolTable, Option<usize>) {
    parse(list, true, |line, table| {
        let mut words = line.split_ascii_whitespace();
        let (address, kind, name) = (words.next()?, words.next()?, words.next()?);
        if !matches!(kind, "T" | "t" | "W" | "w") {
            return (kind.len() == 1).then_some(());
        }
        // Hidden addresses read as zero.
        let address = text::hex(address)?;
        if address != 0 && !is_mapping_symbol(name.as_bytes()) {
            match words.next().filter(|module| module.starts_with('[')) {
                Some(module) => table.push(address, 0, format!("{name} {module}").as_bytes()),
                None => table.push(address, 0, name.as_bytes()),
            }
        }
        Some(())
    })
}

/// Reads a `perf-PID.map`: lines of `START SIZE NAME`, in hexadecimal. Also returns the number of
/// the first line that made no sense.
pub fn parse_perf_map(list: &str) -> (SymbolTable, Option<usize>) {
    parse(list, false, |line, table| {
        let (start, rest) = line.split_once([' ', '\t'])?;
        let (len, name) = rest.trim_start().split_once([' ', '\t'])?;
        let (start, len) = (text::hex(start)?, text::hex(len)?);
        if len != 0 {
            table.push(start, len, &text::encode(name.trim_start().as_bytes()));
        }
        Some(())
    })
}

fn parse(
    list: &str,
    is_open_ended: bool,
    parse_line: impl Fn(&str, &mut SymbolTableBuilder) -> Option<()>,
) -> (SymbolTable, Option<usize>) {
    let (mut table, mut first_bad_line) = (SymbolTableBuilder::default(), None);
    for (number, line) in text::lines(list) {
        if parse_line(line, &mut table).is_none() {
            first_bad_line.get_or_insert(number);
        }
    }
    (table.build(is_open_ended), first_bad_line)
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

    #[test]
    fn recompiled_code_takes_its_newest_name() {
        let (table, bad_line) =
            parse_perf_map("0x1000 0x10 old\n1000 20 LazyCompile:*new a.js:1\n");
        assert_eq!(bad_line, None);
        assert_eq!(name(&table, 0x101f), Some("LazyCompile:*new a.js:1"));
        assert_eq!(name(&table, 0x1020), None);
    }
}
