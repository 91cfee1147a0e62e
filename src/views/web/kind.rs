//! The kinds of code, and their colours. `html/page/style.css` has the same for its light theme.

use crate::profile::Module;

/// Red, green and blue.
pub type Colour = [u8; 3];

/// For time off the CPU.
pub const WAITING: Colour = [0xe4, 0xe7, 0xf3];

/// In the order of the page's `KINDS`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Native,
    Java,
    System,
    Kernel,
    Unknown,
}

impl Kind {
    pub const ALL: [Kind; 5] =
        [Kind::Native, Kind::Java, Kind::System, Kind::Kernel, Kind::Unknown];

    pub fn of(module: &Module, in_kernel: bool) -> Kind {
        const SYSTEM: [&str; 8] =
            ["/system", "/apex/", "/vendor/", "/product/", "/odm/", "/lib", "/usr/lib", "[vdso]"];
        match &*module.path {
            "unknown" | "//anon" => Kind::Unknown,
            _ if in_kernel => Kind::Kernel,
            _ if module.is_java() => Kind::Java,
            path if SYSTEM.iter().any(|it| path.starts_with(it)) => Kind::System,
            _ => Kind::Native,
        }
    }

    pub fn label(self) -> &'static str {
        ["Native", "Java, Kotlin", "System", "Kernel", "Unknown"][self as usize]
    }

    pub fn tint(self) -> Colour {
        match self {
            Kind::Native => [0xff, 0xb0, 0x8a],
            Kind::Java => [0x9b, 0xd9, 0xab],
            Kind::System => [0xa7, 0xc8, 0xf5],
            Kind::Kernel => [0xf2, 0xd4, 0x79],
            Kind::Unknown => [0xcc, 0xca, 0xc6],
        }
    }
}
