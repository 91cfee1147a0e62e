//! The runtimes whose JITs can be asked to name their code.

use bstr::ByteSlice;

#[derive(Clone, Copy, PartialEq)]
pub enum RuntimeKind {
    Jvm,
    Node,
    CPython,
    DotNet,
}

impl RuntimeKind {
    /// The one whose compiler is in the file at `path`, whatever version its name ends in.
    pub fn of_library(path: &[u8]) -> Option<RuntimeKind> {
        match path.rsplit_str("/").next()?.split_str(".").next()? {
            b"libjvm" => Some(RuntimeKind::Jvm),
            b"node" | b"nodejs" | b"libnode" => Some(RuntimeKind::Node),
            b"python3" | b"libpython3" => Some(RuntimeKind::CPython),
            b"libcoreclr" => Some(RuntimeKind::DotNet),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            RuntimeKind::Jvm => "the JVM",
            RuntimeKind::Node => "Node",
            RuntimeKind::CPython => "CPython",
            RuntimeKind::DotNet => ".NET",
        }
    }
}
