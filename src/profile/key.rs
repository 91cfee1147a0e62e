//! Sort keys: what makes two samples fall in the same row.

use std::cmp::Ordering;
use std::fmt;
use std::rc::Rc;

use bstr::BString;

use super::tables::{FrameId, Labels, Name, Tables, TaskId, Thread};

/// Something that sets rows apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key {
    /// The thread's name.
    Thread,
    /// The process's id.
    Pid,
    /// The thread's id.
    Tid,
    /// The library's path.
    Library,
    /// The function's name.
    Function,
    /// The address within the library.
    Address,
    /// The source file and line.
    Line,
    /// The source file.
    File,
    /// The library that a branch left.
    LibraryFrom,
    /// The library that a branch went to.
    LibraryTo,
    /// The function that a branch left.
    FunctionFrom,
    /// The function that a branch went to.
    FunctionTo,
    /// The name of the innermost section.
    Section,
    /// Whether the thread was running, waiting for a CPU, sleeping or waiting for I/O.
    State,
    /// The slice of the recording's time, by default of a tenth of a second.
    Time,
    /// The CPU.
    Cpu,
    /// The tracepoint's field of this name.
    Field(&'static str),
    /// The process's name, which sums all runs of a program.
    Program,
    /// The process's command line, or its name where the recording lacks that.
    CommandLine,
}

impl Key {
    pub(crate) const DEFAULT: [Key; 5] =
        [Key::Thread, Key::Pid, Key::Tid, Key::Library, Key::Function];

    /// Each key but a field, what `--sort` calls it, and its column's title.
    pub(crate) const ALL: [(Key, &str, &str); 18] = [
        (Key::Thread, "comm", "Command"),
        (Key::Pid, "pid", "Pid"),
        (Key::Tid, "tid", "Tid"),
        (Key::Library, "dso", "Shared Object"),
        (Key::Function, "symbol", "Symbol"),
        (Key::Address, "vaddr_in_file", "VaddrInFile"),
        (Key::Line, "srcline", "Source Line"),
        (Key::File, "srcfile", "Source File"),
        (Key::LibraryFrom, "dso_from", "Source Shared Object"),
        (Key::LibraryTo, "dso_to", "Target Shared Object"),
        (Key::FunctionFrom, "symbol_from", "Source Symbol"),
        (Key::FunctionTo, "symbol_to", "Target Symbol"),
        (Key::Program, "program", "Program"),
        (Key::CommandLine, "cmdline", "Command Line"),
        (Key::Section, "section", "Section"),
        (Key::State, "state", "State"),
        (Key::Time, "time", "Time"),
        (Key::Cpu, "cpu", "Cpu"),
    ];

    /// The nanoseconds in a slice of [`Key::Time`], unless another length is given.
    pub(crate) const SLICE: u64 = 100_000_000;

    fn names(self) -> (&'static str, &'static str) {
        let listed = Key::ALL.into_iter().find(|it| it.0 == self);
        match (self, listed) {
            (Key::Field(name), _) => (name, name),
            (_, listed) => listed.map_or(("", ""), |(_, name, title)| (name, title)),
        }
    }

    /// What `--sort` calls it.
    pub fn name(self) -> &'static str {
        self.names().0
    }

    /// Whether `--sort` takes `name` for it. Linux perf has a shorter one for functions.
    pub(crate) fn is_called(self, name: &str) -> bool {
        self.name() == name || self == Key::Function && name == "sym"
    }

    pub(crate) fn title(self) -> &'static str {
        self.names().1
    }

    pub(crate) fn needs_branches(self) -> bool {
        matches!(self, Key::LibraryFrom | Key::LibraryTo | Key::FunctionFrom | Key::FunctionTo)
    }

    pub(crate) fn is_of_thread(self) -> bool {
        matches!(self, Key::Thread | Key::Pid | Key::Tid | Key::Program)
    }

    /// Whether a live view, which has no debug information and no later passes, can sort by it.
    #[cfg(perf_events)]
    pub(crate) fn is_live(self) -> bool {
        Key::DEFAULT.contains(&self) || matches!(self, Key::Address | Key::Program)
    }
}

/// The thread and labels of a row. What is not sorted on is `None` or 0.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ThreadKey {
    pid: TaskId,
    tid: TaskId,
    name: Option<Name>,
    program: Option<Name>,
    labels: Option<Rc<Labels>>,
}

impl ThreadKey {
    pub fn new(keys: &[Key], thread: &Thread, labels: Option<&Labels>) -> ThreadKey {
        let id = |key, id| if keys.contains(&key) { id } else { TaskId::default() };
        let name = keys.contains(&Key::Thread).then(|| thread.name.clone());
        let program = keys.contains(&Key::Program).then(|| thread.process_name.clone());
        let has = |key| keys.contains(&key);
        let labels = labels.map(|it| Labels {
            section: it.section.clone().filter(|_| has(Key::Section)),
            command_line: it.command_line.clone().filter(|_| has(Key::CommandLine)),
            state: it.state.filter(|_| has(Key::State)),
            cpu: it.cpu.filter(|_| has(Key::Cpu)),
            slice: it.slice.filter(|_| has(Key::Time)),
            fields: it.fields.iter().filter(|it| has(Key::Field(it.0))).cloned().collect(),
        });
        let labels = labels.filter(|it| *it != Labels::default()).map(Rc::new);
        ThreadKey {
            pid: id(Key::Pid, thread.pid),
            tid: id(Key::Tid, thread.tid),
            name,
            program,
            labels,
        }
    }
}

/// The code of a row. What is not sorted on is `None` or 0.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct CodeKey {
    pub library: Option<Name>,
    function: Option<Name>,
    vaddr: u64,
    file: Option<Name>,
    line: u32,
}

impl CodeKey {
    /// The key of a branch's source if `is_source`, and otherwise that of any other frame.
    pub fn new(keys: &[Key], id: FrameId, is_source: bool, tables: &Tables) -> CodeKey {
        let (frame, mut code) = (&tables[id], CodeKey::default());
        let file = || frame.source.as_ref().map(|(file, _)| file.clone());
        for key in keys {
            match (key, is_source) {
                (Key::Library | Key::LibraryTo, false) | (Key::LibraryFrom, true) => {
                    code.library = Some(tables[frame.mapped].path.clone());
                }
                (Key::Function | Key::FunctionTo, false) | (Key::FunctionFrom, true) => {
                    code.function = Some(tables[frame.function].name.clone());
                }
                (Key::Address, false) => code.vaddr = frame.vaddr,
                (Key::File, false) => code.file = file(),
                (Key::Line, false) => {
                    (code.file, code.line) = (file(), frame.source.as_ref().map_or(0, |it| it.1));
                }
                _ => {}
            }
        }
        code
    }
}

/// Everything that sets a row apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RowKey {
    pub(super) thread: ThreadKey,
    pub(super) code: CodeKey,
    pub(super) branch_source: Option<Box<CodeKey>>,
}

/// What a row has for one [`Key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A pid or tid.
    Id(TaskId),
    /// An address within a library.
    Address(u64),
    /// A name or a path. `??` stands for an unknown source file, and `-` for no section or field.
    Text(&'a str),
    /// A source file and a line in it.
    Line(&'a str, u32),
    /// A CPU.
    Number(u32),
    /// Nanoseconds from the start of the recording.
    Time(u64),
}

impl RowKey {
    /// The row of `thread` under `keys`, which are all of threads.
    pub fn of_thread(keys: &[Key], thread: &Thread) -> RowKey {
        let thread = ThreadKey::new(keys, thread, None);
        RowKey { thread, code: CodeKey::default(), branch_source: None }
    }

    pub fn value(&self, key: Key) -> Value<'_> {
        let (name, labels) = (self.name(key), self.thread.labels.as_deref());
        let text = name.map_or("??", |name| name);
        match key {
            Key::Section | Key::Field(_) => Value::Text(name.map_or("-", |name| name)),
            Key::State => Value::Text(labels.and_then(|it| it.state).map_or("-", |it| it.name())),
            Key::Time => Value::Time(labels.and_then(|it| it.slice).unwrap_or(0)),
            Key::Cpu => Value::Number(labels.and_then(|it| it.cpu).unwrap_or(0)),
            Key::Pid => Value::Id(self.thread.pid),
            Key::Tid => Value::Id(self.thread.tid),
            Key::Address => Value::Address(self.code.vaddr),
            Key::Line => Value::Line(text, self.code.line),
            _ => Value::Text(text),
        }
    }

    /// The value as a table shows it, with a name's own bytes.
    pub fn cell(&self, key: Key) -> BString {
        match self.name(key).filter(|_| key != Key::Line) {
            Some(name) => name.raw().into(),
            None => self.value(key).to_string().into(),
        }
    }

    fn name(&self, key: Key) -> Option<&Name> {
        match key {
            Key::Thread => self.thread.name.as_ref(),
            Key::Pid | Key::Tid | Key::Address | Key::State | Key::Time | Key::Cpu => None,
            Key::Program => self.thread.program.as_ref(),
            Key::CommandLine => self.thread.labels.as_ref()?.command_line.as_ref(),
            Key::Section => self.thread.labels.as_ref()?.section.as_ref(),
            Key::Field(name) => {
                let fields = &self.thread.labels.as_ref()?.fields;
                fields.iter().find(|it| it.0 == name).map(|(_, value)| value)
            }
            Key::Library | Key::LibraryTo => self.code.library.as_ref(),
            Key::Function | Key::FunctionTo => self.code.function.as_ref(),
            Key::Line | Key::File => self.code.file.as_ref(),
            Key::LibraryFrom => self.branch_source.as_ref()?.library.as_ref(),
            Key::FunctionFrom => self.branch_source.as_ref()?.function.as_ref(),
        }
    }

    pub fn compare(&self, other: &RowKey, keys: &[Key]) -> Ordering {
        let order = |&key| match (self.value(key), other.value(key)) {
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
            Value::Id(id) => id.fmt(f),
            Value::Address(address) => write!(f, "{address:#x}"),
            Value::Text(text) => f.pad(text),
            Value::Line(file, line) => write!(f, "{file}:{line}"),
            Value::Number(number) => number.fmt(f),
            Value::Time(nanos) if nanos % 1_000_000 == 0 => write!(f, "{:.3}", *nanos as f64 / 1e9),
            Value::Time(nanos) => write!(f, "{}", *nanos as f64 / 1e9),
        }
    }
}
