//! Symbols listed as text: the kernel's kallsyms, and the maps that JIT compilers write.

use bstr::ByteSlice;

use super::elf::is_mapping_symbol;
use super::{SymbolTable, SymbolTableBuilder};
use crate::base::text;

/// Parses `ADDRESS TYPE NAME [MODULE]` lines, and keeps the text symbols. A module's are named
/// `NAME [MODULE]`. Also returns the number of the first malformed line.
pub fn parse_kallsyms(list: &str) -> (SymbolTable, Option<usize>) {
    parse(
        text::lines(list),
        |table| table.build(true),
        |line, table| {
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
        },
    )
}

/// Reads a `perf-PID.map`: lines of `START SIZE NAME`, in hexadecimal. A JIT reuses memory, so a
/// line replaces what it covers of earlier ones. Also returns the number of the first bad line.
pub fn parse_perf_map(list: &[u8]) -> (SymbolTable, Option<usize>) {
    parse(text::byte_lines(list), SymbolTableBuilder::build_latest_wins, |mut line, table| {
        let mut number = || {
            let (word, rest) = line.split_at(line.find_byteset(" \t")?);
            line = rest.trim_ascii_start();
            text::hex(word.to_str().ok()?)
        };
        let (start, len) = (number()?, number()?);
        table.push(start, len, line);
        Some(())
    })
}

fn parse<Line>(
    lines: impl Iterator<Item = (usize, Line)>,
    build: fn(SymbolTableBuilder) -> SymbolTable,
    parse_line: impl Fn(Line, &mut SymbolTableBuilder) -> Option<()>,
) -> (SymbolTable, Option<usize>) {
    let (mut table, mut first_bad_line) = (SymbolTableBuilder::default(), None);
    for (number, line) in lines {
        if parse_line(line, &mut table).is_none() {
            first_bad_line.get_or_insert(number);
        }
    }
    (build(table), first_bad_line)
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
    fn every_address_is_named_by_the_last_line_that_covers_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let lines = Vec::from_iter((0..12).map(|_| (rng.u64(..64), rng.u64(..24))));
            let line = |(index, (start, len))| format!("{start:x} {len:x} f{index}\n");
            let (table, _) = parse_perf_map(
                String::from_iter(lines.iter().copied().enumerate().map(line)).as_bytes(),
            );
            for address in 0..90 {
                let last =
                    lines.iter().rposition(|&(start, len)| (start..start + len).contains(&address));
                assert_eq!(name(&table, address), last.map(|it| format!("f{it}")).as_deref());
            }
        }
    }

    #[test]
    fn recompiled_code_takes_its_newest_name() {
        let (table, bad_line) =
            parse_perf_map(b"0x1000 0x10 old\n1000 20 LazyCompile:*new a.js:1\n");
        assert_eq!(bad_line, None);
        assert_eq!(name(&table, 0x101f), Some("LazyCompile:*new a.js:1"));
        assert_eq!(name(&table, 0x1020), None);
    }
}
