//! The `simpleperf` program.

#[cfg(all(target_arch = "x86_64", target_os = "linux", any(target_env = "musl", test)))]
mod memmove;

fn main() -> std::process::ExitCode {
    simpleperf::cli::main(std::env::args_os())
}
