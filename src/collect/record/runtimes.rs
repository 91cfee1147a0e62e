//! The runtimes that `--jit` knows how to ask for names and walkable frames.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Result;

use crate::collect::Targets;
use crate::collect::loaded::{find_program, open_elf};
use crate::symbols::binary::GoTable;
use crate::symbols::jit::RuntimeKind;
use crate::sys::{jvm, procfs};

pub struct Runtime {
    pub kind: RuntimeKind,
    /// The environment variable that it reads, and what to put there.
    variable: &'static str,
    value: &'static str,
    /// Given if its map is a snapshot, which a running process writes on request.
    pub attach: Option<Attach>,
}

/// What a running process can be asked.
pub struct Attach {
    pub write_map: fn(u32) -> Result<()>,
    pub keeps_frame_pointers: fn(u32) -> Result<bool>,
}

static RUNTIMES: [Runtime; 4] = [
    Runtime {
        kind: RuntimeKind::Jvm,
        variable: "JAVA_TOOL_OPTIONS",
        // Before version 16 it has no map, and would refuse to start.
        value: "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer \
                -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
        attach: Some(Attach {
            write_map: |pid| jvm::run_command(pid, "Compiler.perfmap").map(drop),
            keeps_frame_pointers: |pid| {
                Ok(jvm::run_command(pid, "VM.flags")?.contains("-XX:+PreserveFramePointer"))
            },
        }),
    },
    Runtime {
        kind: RuntimeKind::Node,
        variable: "NODE_OPTIONS",
        // Its other ways to name code leave files in the current folder.
        value: "--perf-basic-prof-only-functions --interpreted-frames-native-stack",
        attach: None,
    },
    Runtime { kind: RuntimeKind::CPython, variable: "PYTHONPERFSUPPORT", value: "1", attach: None },
    Runtime {
        kind: RuntimeKind::DotNet,
        variable: "DOTNET_PerfMapEnabled",
        value: "1",
        attach: None,
    },
];

impl Runtime {
    pub fn of_library(path: &[u8]) -> Option<&'static Runtime> {
        let kind = RuntimeKind::of_library(path)?;
        RUNTIMES.iter().find(|runtime| runtime.kind == kind)
    }

    /// Its variable, as a shell would set it.
    pub fn setting(&self) -> String {
        format!("{}='{}'", self.variable, self.value)
    }
}

/// The variables for a command. The user's own options come last, and their own values stay.
pub fn environment() -> Vec<(&'static str, OsString)> {
    let variable = |&Runtime { variable, value, .. }: &Runtime| {
        let own = std::env::var_os(variable).filter(|own| !own.is_empty());
        let value = match own {
            Some(own) if value.starts_with('-') => [value.into(), own].join(" ".as_ref()),
            own => own.unwrap_or(value.into()),
        };
        (variable, value)
    };
    RUNTIMES.iter().map(variable).collect()
}

/// Whether the command, or one of the processes that are measured, is a Go program.
pub fn includes_go((targets, program): (&Targets, Option<&OsStr>)) -> bool {
    let is_go = |path: PathBuf| open_elf(&path).is_some_and(|elf| GoTable::new(&elf).is_some());
    let program_of = |pid| format!("/proc/{}/exe", procfs::live_thread(pid)).into();
    match targets {
        Targets::Command(_) => program.and_then(find_program).is_some_and(is_go),
        Targets::System => false,
        _ => targets.processes().into_iter().map(program_of).any(is_go),
    }
}
