#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| simpleperf::cli::fuzzing::tracing_data(data));
