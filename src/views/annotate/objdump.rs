//! Disassembling through llvm-objdump or GNU objdump.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use crate::base::arch::Arch;
use crate::base::text;
use crate::symbols::Binary;
use crate::symbols::binary::{Elf, SymbolKinds};

/// The addresses of one symbol.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeRange {
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub address: u64,
    pub text: String,
}

pub type Instructions = BTreeMap<CodeRange, Vec<Instruction>>;

/// The objdumps of this machine, and how to run them.
pub struct Disassembler {
    /// Best first. GNU's knows one architecture, so each binary tries them in turn.
    tools: Vec<Tool>,
    /// How many may run at once.
    pub jobs: usize,
    /// How many bytes of code one run may span. Each run first reads all of the binary's symbols.
    pub job_size: u64,
}

struct Tool {
    path: PathBuf,
    is_llvm: bool,
}

/// One run, over symbols that lie near each other.
struct Job {
    ranges: Vec<CodeRange>,
    /// For 32-bit Arm, where the file does not tell the disassembler.
    is_thumb: Option<bool>,
}

impl Disassembler {
    pub const DEFAULT_JOB_SIZE: u64 = 1 << 20;

    /// Takes `program`, or the llvm-objdump of `ndk`, or else whatever is installed.
    pub fn find(program: Option<&Path>, ndk: Option<&Path>) -> Result<Disassembler> {
        let paths = match (program, ndk) {
            (Some(program), _) => vec![program.to_owned()],
            (_, Some(ndk)) => vec![in_ndk(ndk).with_context(|| {
                format!(
                    "--ndk-path {} has no toolchains/llvm/prebuilt/*/bin/llvm-objdump",
                    ndk.display()
                )
            })?],
            _ => installed(),
        };
        ensure!(
            !paths.is_empty(),
            "cannot find llvm-objdump or objdump; install one, or pass --ndk-path or --objdump"
        );
        let tool = |path: PathBuf| {
            let version = Command::new(&path).arg("--version").stdin(Stdio::null()).output();
            let version = version.with_context(|| format!("cannot run {}", path.display()))?;
            Ok(Tool { is_llvm: text::lossy(&version.stdout).contains("LLVM"), path })
        };
        Ok(Disassembler {
            tools: paths.into_iter().map(tool).collect::<Result<_>>()?,
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            job_size: Disassembler::DEFAULT_JOB_SIZE,
        })
    }

    pub(super) fn disassemble(
        &self,
        binary: &Binary,
        ranges: BTreeSet<CodeRange>,
    ) -> Result<Instructions> {
        let file = PlainFile::of(binary)?;
        let jobs = self.plan(&binary.elf, ranges);
        // Every section of a kernel module begins at 0.
        let target = Target { path: &file.path, is_text_only: binary.elf.segments().is_empty() };
        let mut first_error = None;
        for tool in &self.tools {
            match self.run_all(tool, target, &jobs) {
                Ok(instructions) => return Ok(instructions),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or_else(|| anyhow!("there is no objdump")))
    }

    fn plan(&self, elf: &Elf, ranges: BTreeSet<CodeRange>) -> Vec<Job> {
        let is_thumb = thumb_test(elf);
        let mut jobs: Vec<Job> = Vec::new();
        for range in ranges {
            let is_thumb = is_thumb.as_ref().map(|test| test(range.start));
            let fits = |job: &&mut Job| {
                job.is_thumb == is_thumb && range.end - job.ranges[0].start <= self.job_size
            };
            match jobs.last_mut().filter(fits) {
                Some(job) => job.ranges.push(range),
                None => jobs.push(Job { ranges: vec![range], is_thumb }),
            }
        }
        jobs
    }

    fn run_all(&self, tool: &Tool, target: Target, jobs: &[Job]) -> Result<Instructions> {
        std::thread::scope(|scope| {
            let shares = jobs.chunks(jobs.len().div_ceil(self.jobs).max(1));
            let work = |share: &[Job]| -> Result<Vec<Instructions>> {
                share.iter().map(|job| tool.run(target, job)).collect()
            };
            let workers: Vec<_> = shares.map(|share| scope.spawn(move || work(share))).collect();
            let mut all = Instructions::new();
            for worker in workers {
                let found = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                all.extend(found?.into_iter().flatten());
            }
            Ok(all)
        })
    }
}

#[derive(Clone, Copy)]
struct Target<'a> {
    path: &'a Path,
    is_text_only: bool,
}

impl Tool {
    fn run(&self, target: Target, job: &Job) -> Result<Instructions> {
        let end = job.ranges.iter().map(|range| range.end).max().unwrap_or_default();
        let mut command = Command::new(&self.path);
        command.args(["--disassemble", "--disassemble-zeroes", "--demangle", "--no-show-raw-insn"]);
        command.arg(format!("--start-address={:#x}", job.ranges[0].start));
        command.arg(format!("--stop-address={end:#x}"));
        command.args(target.is_text_only.then_some("--section=.text"));
        command.args(match (job.is_thumb, self.is_llvm) {
            (Some(true), true) => Some("--triple=thumbv8a"),
            (Some(false), true) => Some("--triple=armv8a"),
            (Some(true), false) => Some("-Mforce-thumb"),
            _ => None,
        });
        let name = self.path.display();
        let output = command.arg(target.path).stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot run {name}"))?;
        let all: Vec<Instruction> = text::lossy(&output.stdout).lines().filter_map(parse).collect();
        ensure!(
            output.status.success() && !all.is_empty(),
            "{name} cannot disassemble it ({}); install llvm-objdump, or pass --ndk-path",
            text::lossy(&output.stderr)
                .trim()
                .lines()
                .next()
                .unwrap_or("it printed no instructions")
        );

        let mut found = Instructions::new();
        for &range in &job.ranges {
            let from = &all[all.partition_point(|it| it.address < range.start)..];
            let within = &from[..from.partition_point(|it| it.address < range.end)];
            // In a stripped file, data between functions can put the disassembler out of step.
            if within.first().is_some_and(|it| it.address == range.start) || job.ranges.len() == 1 {
                found.insert(range, within.to_vec());
            } else {
                found.append(&mut self.run(target, &Job { ranges: vec![range], ..*job })?);
            }
        }
        Ok(found)
    }
}

/// Reads a line of `ADDRESS: MNEMONIC OPERANDS`.
fn parse(line: &str) -> Option<Instruction> {
    let (address, rest) = line.trim_start().split_once(':')?;
    let address = u64::from_str_radix(address, 16).ok()?;
    let mut words = rest.split_whitespace();
    let (mnemonic, operands) = (words.next()?, words.collect::<Vec<_>>().join(" "));
    // The heading has this shape too, if the file's name is a number.
    let text = format!("{mnemonic:7} {operands}").trim_end().to_owned();
    (mnemonic != "file").then_some(Instruction { address, text })
}

/// Stripping a 32-bit Arm file takes the marks that tell Thumb code from Arm code. What is left is
/// the lowest bit of each symbol.
fn thumb_test(elf: &Elf) -> Option<impl Fn(u64) -> bool> {
    let needs_telling = elf.arch() == Some(Arch::Arm) && !elf.has_symtab();
    let symbols = needs_telling.then(|| elf.symbols(SymbolKinds::Code))?;
    Some(move |start| {
        let name = symbols.find(start).map(|symbol| text::lossy(symbol.name));
        let mut files = [Some(elf), elf.mini_debug_info()].into_iter().flatten();
        // Android's compilers make Thumb code unless told otherwise.
        name.and_then(|name| files.find_map(|file| file.address_of(&name)))
            .is_none_or(|it| it & 1 == 1)
    })
}

fn in_ndk(ndk: &Path) -> Option<PathBuf> {
    let hosts = ndk.join("toolchains/llvm/prebuilt").read_dir().ok()?;
    hosts.flatten().find_map(|host| program_in(&host.path().join("bin"), "llvm-objdump"))
}

fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(name).with_extension(env::consts::EXE_EXTENSION)).filter(|it| it.is_file())
}

fn installed() -> Vec<PathBuf> {
    let folders: Vec<PathBuf> =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let on_path = |name: &str| folders.iter().find_map(|folder| program_in(folder, name));
    // Debian's packages have their version in the name.
    let llvm = (["ANDROID_NDK_HOME", "ANDROID_NDK_ROOT"].into_iter())
        .find_map(|variable| in_ndk(Path::new(&env::var_os(variable)?)))
        .or_else(|| on_path("llvm-objdump"))
        .or_else(|| (11..40).rev().find_map(|version| on_path(&format!("llvm-objdump-{version}"))));
    let gnu = ["", "aarch64-linux-gnu-", "arm-linux-gnueabihf-", "riscv64-linux-gnu-"];
    llvm.into_iter().chain(gnu.iter().filter_map(|it| on_path(&format!("{it}objdump")))).collect()
}

/// A binary as a file of its own, which it is not if it lies in an APK or in the recording.
struct PlainFile {
    path: PathBuf,
    is_copy: bool,
}

impl PlainFile {
    fn of(binary: &Binary) -> Result<PlainFile> {
        let is_same = |it: Elf| {
            it.bytes().len() == binary.elf.bytes().len() && it.build_id() == binary.elf.build_id()
        };
        // Absolute, so that no name is taken for an option.
        let path = std::path::absolute(text::to_path(&binary.path))?;
        if path.is_file() && Elf::open(&binary.path).is_ok_and(is_same) {
            return Ok(PlainFile { path, is_copy: false });
        }
        let path = env::temp_dir().join(format!("simpleperf-{}.elf", std::process::id()));
        let cannot_copy = format!("cannot copy it to {}", path.display());
        let mut file = File::create_new(&path).context(cannot_copy.clone())?;
        let copy = PlainFile { path, is_copy: true };
        file.write_all(binary.elf.bytes()).context(cannot_copy)?;
        Ok(copy)
    }
}

impl Drop for PlainFile {
    fn drop(&mut self) {
        if self.is_copy {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_of_both_tools_are_told_from_headings() {
        let read = |line| parse(line).map(|it| (it.address, it.text));
        assert_eq!(read("    1149:\tmov    %rdi,%rax"), Some((0x1149, "mov     %rdi,%rax".into())));
        assert_eq!(
            read("     7a0:      \tb.ne\t0x790 <a::b>"),
            Some((0x7a0, "b.ne    0x790 <a::b>".into()))
        );
        for heading in [
            "0000000000001149 <a::b()>:",
            "add:\tfile format elf64-x86-64",
            "Disassembly of section .text:",
            "",
        ] {
            assert_eq!(read(heading), None);
        }
    }
}
