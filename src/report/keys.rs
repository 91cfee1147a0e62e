//! Sort keys: what makes two samples fall in the same row.

use std::cmp::Ordering;
use std::fmt;

use crate::process::ThreadName;
use crate::profile::{FrameId, NameId, Tables, pid_label};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SortKey {
    Comm,
    Pid,
    Tid,
    Dso,
    Symbol,
    VaddrInFile,
    SrcLine,
    SrcFile,
    DsoFrom,
    DsoTo,
    SymbolFrom,
    SymbolTo,
}

impl SortKey {
    pub const DEFAULT: [SortKey; 5] =
        [SortKey::Comm, SortKey::Pid, SortKey::Tid, SortKey::Dso, SortKey::Symbol];

    /// Each key, what `--sort` calls it, and its column's title.
    pub const ALL: [(SortKey, &str, &str); 12] = [
        (SortKey::Comm, "comm", "Command"),
        (SortKey::Pid, "pid", "Pid"),
        (SortKey::Tid, "tid", "Tid"),
        (SortKey::Dso, "dso", "Shared Object"),
        (SortKey::Symbol, "symbol", "Symbol"),
        (SortKey::VaddrInFile, "vaddr_in_file", "VaddrInFile"),
        (SortKey::SrcLine, "srcline", "Source Line"),
        (SortKey::SrcFile, "srcfile", "Source File"),
        (SortKey::DsoFrom, "dso_from", "Source Shared Object"),
        (SortKey::DsoTo, "dso_to", "Target Shared Object"),
        (SortKey::SymbolFrom, "symbol_from", "Source Symbol"),
        (SortKey::SymbolTo, "symbol_to", "Target Symbol"),
    ];

    pub fn name(self) -> &'static str {
        SortKey::ALL[self as usize].1
    }

    pub fn title(self) -> &'static str {
        SortKey::ALL[self as usize].2
    }

    pub fn needs_branches(self) -> bool {
        matches!(self, SortKey::DsoFrom | SortKey::DsoTo | SortKey::SymbolFrom | SortKey::SymbolTo)
    }

    pub fn needs_lines(self) -> bool {
        matches!(self, SortKey::SrcLine | SortKey::SrcFile)
    }
}

/// The thread of a row. Ids that are not sorted on are 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadKey {
    pub pid: u32,
    pub pid_reuses: u32,
    pub tid: u32,
    pub name: Option<ThreadName>,
}

/// The place in the code of a row. What is not sorted on is `None` or 0.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct PlaceKey {
    library: Option<NameId>,
    symbol: Option<NameId>,
    vaddr: u64,
    file: Option<NameId>,
    line: u32,
}

impl PlaceKey {
    /// The key of a sampled address, a caller, or a branch's target.
    pub fn new(keys: &[SortKey], id: FrameId, tables: &mut Tables) -> PlaceKey {
        let (frame, mut place) = (tables[id], PlaceKey::default());
        let (file, line) = frame.source.unzip();
        for key in keys {
            match key {
                SortKey::Dso | SortKey::DsoTo => {
                    place.library = Some(tables.library_name(frame.mapped))
                }
                SortKey::Symbol | SortKey::SymbolTo => {
                    place.symbol = Some(tables.function_name(id))
                }
                SortKey::VaddrInFile => place.vaddr = frame.vaddr,
                SortKey::SrcFile => place.file = file,
                SortKey::SrcLine => (place.file, place.line) = (file, line.unwrap_or(0)),
                _ => {}
            }
        }
        place
    }

    pub fn of_branch_source(keys: &[SortKey], id: FrameId, tables: &mut Tables) -> PlaceKey {
        PlaceKey {
            library: keys
                .contains(&SortKey::DsoFrom)
                .then(|| tables.library_name(tables[id].mapped)),
            symbol: keys.contains(&SortKey::SymbolFrom).then(|| tables.function_name(id)),
            ..PlaceKey::default()
        }
    }
}

/// Everything that sets a row apart.
#[derive(Clone, Copy)]
pub struct RowKey {
    pub thread: ThreadKey,
    pub place: PlaceKey,
    pub branch_source: PlaceKey,
}

/// What a row has for one key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<'a> {
    /// Signed, because a sample outside any task has -1.
    Id(i32),
    /// A pid, and how many processes had it before.
    Reused(u32, u32),
    Address(u64),
    Text(&'a str),
    Line(&'a str, u32),
}

impl RowKey {
    pub fn value<'a>(&self, key: SortKey, tables: &'a Tables) -> Value<'a> {
        let RowKey { thread, place, branch_source } = self;
        let text = |name: Option<NameId>| name.map_or("??", |name| &tables[name]);
        match key {
            SortKey::Comm => {
                Value::Text(thread.name.map_or("", |name| tables.processes.name(name)))
            }
            SortKey::Pid if thread.pid_reuses > 0 => Value::Reused(thread.pid, thread.pid_reuses),
            SortKey::Pid => Value::Id(thread.pid as i32),
            SortKey::Tid => Value::Id(thread.tid as i32),
            SortKey::Dso | SortKey::DsoTo => Value::Text(text(place.library)),
            SortKey::Symbol | SortKey::SymbolTo => Value::Text(text(place.symbol)),
            SortKey::VaddrInFile => Value::Address(place.vaddr),
            SortKey::SrcLine => Value::Line(text(place.file), place.line),
            SortKey::SrcFile => Value::Text(text(place.file)),
            SortKey::DsoFrom => Value::Text(text(branch_source.library)),
            SortKey::SymbolFrom => Value::Text(text(branch_source.symbol)),
        }
    }

    pub fn compare(&self, other: &RowKey, keys: &[SortKey], tables: &Tables) -> Ordering {
        let order = |&key| match (self.value(key, tables), other.value(key, tables)) {
            // Tied rows mostly share a thread and a library, whose names need not be read.
            (Value::Text(a), Value::Text(b)) if std::ptr::eq(a, b) => Ordering::Equal,
            (a, b) => a.cmp(&b),
        };
        keys.iter().map(order).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Id(id) => write!(f, "{id}"),
            Value::Reused(pid, reuses) => f.write_str(&pid_label(*pid, *reuses)),
            Value::Address(address) => write!(f, "{address:#x}"),
            Value::Text(text) => f.write_str(text),
            Value::Line(file, line) => write!(f, "{file}:{line}"),
        }
    }
}
