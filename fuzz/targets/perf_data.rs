#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| simpleperf::cli::fuzzing::perf_data(data));
