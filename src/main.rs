//! The `simpleperf` program.

fn main() -> std::process::ExitCode {
    simpleperf::cli::main(std::env::args_os())
}
