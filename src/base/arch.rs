//! The processor architectures that a recording can come from.

use std::fmt;

/// An instruction set, as far as registers and calling conventions go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    X86,
    X86_64,
    Arm,
    Arm64,
    Riscv64,
}

impl Arch {
    /// The architecture that this binary was built for. The kernel under it may be wider.
    pub const BUILD: Option<Arch> = if cfg!(target_arch = "x86_64") {
        Some(Arch::X86_64)
    } else if cfg!(target_arch = "x86") {
        Some(Arch::X86)
    } else if cfg!(target_arch = "aarch64") {
        Some(Arch::Arm64)
    } else if cfg!(target_arch = "arm") {
        Some(Arch::Arm)
    } else if cfg!(target_arch = "riscv64") {
        Some(Arch::Riscv64)
    } else {
        None
    };

    /// Reads a machine name as `uname -m` prints it, or as [`Arch::name`] does.
    pub fn from_machine(machine: &str) -> Option<Arch> {
        Some(match machine {
            "x86" | "i386" | "i486" | "i586" | "i686" => Arch::X86,
            "x86_64" => Arch::X86_64,
            "aarch64" | "arm64" => Arch::Arm64,
            "riscv64" => Arch::Riscv64,
            // A 64-bit kernel calls itself "armv8l" to a 32-bit process.
            _ if machine.starts_with("armv8") || machine.starts_with("armv9") => Arch::Arm64,
            _ if machine.starts_with("arm") => Arch::Arm,
            _ => return None,
        })
    }

    /// The name that reports print.
    pub fn name(self) -> &'static str {
        match self {
            Arch::X86 => "x86",
            Arch::X86_64 => "x86_64",
            Arch::Arm => "arm",
            Arch::Arm64 => "arm64",
            Arch::Riscv64 => "riscv64",
        }
    }

    /// The size of a pointer, in bytes.
    pub fn word_size(self) -> u8 {
        match self {
            Arch::X86 | Arch::Arm => 4,
            Arch::X86_64 | Arch::Arm64 | Arch::Riscv64 => 8,
        }
    }

    /// The architecture of a 32-bit or 64-bit process under a kernel of this family.
    pub fn with_width(self, is_64_bit: bool) -> Arch {
        match (self, is_64_bit) {
            (Arch::X86 | Arch::X86_64, false) => Arch::X86,
            (Arch::X86 | Arch::X86_64, true) => Arch::X86_64,
            (Arch::Arm | Arch::Arm64, false) => Arch::Arm,
            (Arch::Arm | Arch::Arm64, true) => Arch::Arm64,
            (Arch::Riscv64, _) => Arch::Riscv64,
        }
    }

    /// The user registers that a DWARF recording asks the kernel for, as `sample_regs_user`.
    #[cfg_attr(not(perf_events), allow(dead_code))]
    pub fn sampled_registers(self) -> u64 {
        // The kernel refuses ds, es, fs and gs.
        const X86_SEGMENTS: u64 = 0xf000;
        match self {
            Arch::X86 => 0xffff & !X86_SEGMENTS,
            Arch::X86_64 => 0xff_ffff & !X86_SEGMENTS,
            Arch::Arm => 0xffff,
            Arch::Arm64 => 0x1_ffff_ffff,
            Arch::Riscv64 => 0xffff_ffff,
        }
    }

    /// The name of the register that perf events number `index`. Under a 64-bit kernel, a 32-bit
    /// Arm process has the upper registers too.
    pub fn register_name(self, index: u32) -> String {
        const X86: [&str; 16] = [
            "ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs", "ss", "ds", "es",
            "fs", "gs",
        ];
        const RISCV: [&str; 32] = [
            "pc", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3",
            "a4", "a5", "a6", "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11",
            "t3", "t4", "t5", "t6",
        ];
        let i = index as usize;
        match (self, i) {
            (Arch::X86 | Arch::X86_64, ..16) => X86[i].to_owned(),
            (Arch::X86_64, 16..24) => format!("r{}", i - 8),
            (Arch::Arm, ..11 | 16..30) | (Arch::Arm64, ..30) => format!("r{i}"),
            (Arch::Arm, 11..16) => ["fp", "ip", "sp", "lr", "pc"][i - 11].to_owned(),
            (Arch::Arm | Arch::Arm64, 30..33) => ["lr", "sp", "pc"][i - 30].to_owned(),
            (Arch::Riscv64, ..32) => RISCV[i].to_owned(),
            _ => "unknown".to_owned(),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
