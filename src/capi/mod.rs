//! `libsimpleperf_report`: the C interface that the NDK's `simpleperf_report_lib.py` calls.
//!
//! A failure is logged and gives null or false, and so does a panic.
//!
//! # Safety
//!
//! A [`Lib`] must come from [`CreateReportLib`] and be used by one thread at a time. A [`Text`] must
//! be null or a C string.

#![allow(non_snake_case)]

mod arguments;
mod etm;
mod report_utils;
mod session;
mod types;

use std::ffi::{CStr, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{from_ref, null};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use regex::Regex;

use crate::base::logger::{self, Severity};
use crate::process::FilterArgs;
use crate::profile::{OffCpuMode, ThreadPool, UnknownName};
use crate::symbols::{Libraries, SymbolOptions};

use arguments::{Text, TextList, catch_panic};
use session::Session;

type Lib<'a> = Option<&'a mut Session>;

fn call<T>(lib: Lib, work: impl FnOnce(&mut Session) -> Result<T>) -> Option<T> {
    let result = catch_panic(|| work(lib.context("the ReportLib is null")?));
    result.inspect_err(|error| log::error!("{error:#}")).ok()
}

/// Python reads some of these verdicts as a `bool` and others as an `int`, so all bits must be set.
fn attempt(lib: Lib, work: impl FnOnce(&mut Session) -> Result<()>) -> c_int {
    call(lib, work).is_some().into()
}

fn look_up<T>(lib: Lib, work: impl FnOnce(&mut Session) -> Result<Option<&T>>) -> *const T {
    call(lib, |lib| Ok(work(lib)?.map(from_ref))).flatten().unwrap_or(null())
}

fn parse<T: ValueEnum>(name: &Text, what: &str) -> Result<T> {
    let name = name.get()?;
    T::from_str(&name, false).map_err(|_| anyhow!("'{name}' is not a {what}"))
}

#[unsafe(no_mangle)]
extern "C" fn CreateReportLib() -> Option<Box<Session>> {
    logger::set_severity(Severity::Info);
    catch_panic(|| Ok(Box::new(Session::new()))).ok()
}

#[unsafe(no_mangle)]
extern "C" fn DestroyReportLib(lib: Option<Box<Session>>) {
    let _ = panic::catch_unwind(AssertUnwindSafe(|| drop(lib)));
}

#[unsafe(no_mangle)]
extern "C" fn SetLogSeverity(lib: Lib, level: Text) -> c_int {
    attempt(lib, |_| parse(&level, "log level").map(logger::set_severity))
}

#[unsafe(no_mangle)]
extern "C" fn SetRecordFile(lib: Lib, file: Text) -> c_int {
    attempt(lib, |lib| lib.open(&file.path()?))
}

#[unsafe(no_mangle)]
extern "C" fn SetSymfs(lib: Lib, folder: Text) -> c_int {
    attempt(lib, |lib| {
        let folder = folder.path()?;
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        lib.options()?.symbols.symfs = Some(folder);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn SetKallsymsFile(lib: Lib, file: Text) -> c_int {
    attempt(lib, |lib| {
        let trial = SymbolOptions { kallsyms: Some(file.path()?), ..SymbolOptions::default() };
        Libraries::new(&trial)?;
        lib.options()?.symbols.kallsyms = trial.kallsyms;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ShowIpForUnknownSymbol(lib: Lib) {
    call(lib, |lib| lib.options().map(|it| it.naming.unknown = UnknownName::Address));
}

#[unsafe(no_mangle)]
extern "C" fn DisableDemangle(lib: Lib) {
    call(lib, |lib| lib.options().map(|it| it.naming.keep_mangled = true));
}

// A C `bool` is one byte, and any value but 0 is taken for true.
#[unsafe(no_mangle)]
extern "C" fn ShowArtFrames(lib: Lib, shows: u8) {
    call(lib, |lib| lib.options().map(|it| it.rewrite.java.hide_art = shows == 0));
}

#[unsafe(no_mangle)]
extern "C" fn MergeJavaMethods(lib: Lib, merges: u8) {
    call(lib, |lib| lib.options().map(|it| it.rewrite.java.merge_methods = merges != 0));
}

#[unsafe(no_mangle)]
extern "C" fn RemoveMethod(lib: Lib, pattern: Text) -> c_int {
    attempt(lib, |lib| {
        let regex = Regex::new(&pattern.get()?).context("bad regular expression")?;
        lib.options().map(|it| it.rewrite.removed_functions.push(regex))
    })
}

#[unsafe(no_mangle)]
extern "C" fn AddProguardMappingFile(lib: Lib, file: Text) -> c_int {
    attempt(lib, |lib| lib.options()?.naming.proguard.add_file(&file.path()?))
}

#[unsafe(no_mangle)]
extern "C" fn GetSupportedTraceOffCpuModes(lib: Lib) -> *const c_char {
    let modes = call(lib, |lib| match lib.opened()?.first.metadata.has_off_cpu_time() {
        true => Ok(c"mixed-on-off-cpu,on-off-cpu,on-cpu,off-cpu"),
        false => Ok(c""),
    });
    modes.map_or(null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn SetTraceOffCpuMode(lib: Lib, mode: Text) -> c_int {
    attempt(lib, |lib| {
        let (mode, metadata) =
            (parse::<OffCpuMode>(&mode, "trace-offcpu mode")?, &lib.opened()?.first.metadata);
        ensure!(
            metadata.has_off_cpu_time(),
            "{} was not recorded with --trace-offcpu",
            metadata.name
        );
        lib.options().map(|it| it.off_cpu = Some(mode))
    })
}

#[unsafe(no_mangle)]
extern "C" fn SetSampleFilter(lib: Lib, words: TextList, len: c_int) -> c_int {
    attempt(lib, |lib| {
        let more = FilterArgs::parse(&words.get(len)?)?;
        lib.options().map(|it| it.filter.extend(more))
    })
}

#[unsafe(no_mangle)]
extern "C" fn AggregateThreads(lib: Lib, patterns: TextList, len: c_int) -> c_int {
    attempt(lib, |lib| {
        let pools: Result<Vec<_>> =
            patterns.get(len)?.iter().map(|it| ThreadPool::new(it)).collect();
        lib.options()?.rewrite.thread_pools.extend(pools?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn GetNextSample(lib: *mut Session) -> *const types::Sample {
    // SAFETY: it is a `Lib`. The ETM callback calls us with it too, so no borrow lasts through that.
    let lib = || unsafe { lib.as_mut() };
    loop {
        match call(lib(), Session::next_element) {
            // SAFETY: the caller gave a function of this type.
            Some(Some((callback, id, element))) => unsafe { callback(id, &element) },
            Some(None) => return look_up(lib(), Session::next_sample),
            None => return null(),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn GetEventOfCurrentSample(lib: Lib) -> *const types::Event {
    look_up(lib, |lib| Ok(lib.event()))
}

#[unsafe(no_mangle)]
extern "C" fn GetSymbolOfCurrentSample(lib: Lib) -> *const types::Symbol {
    look_up(lib, |lib| Ok(lib.current.as_ref().map(|it| &it.frames[0].symbol)))
}

#[unsafe(no_mangle)]
extern "C" fn GetCallChainOfCurrentSample(lib: Lib) -> *const types::CallChain {
    look_up(lib, |lib| Ok(lib.current.as_ref().map(|it| &it.chain)))
}

#[unsafe(no_mangle)]
extern "C" fn GetEventCountersOfCurrentSample(lib: Lib) -> *const types::Counters {
    look_up(lib, |lib| Ok(lib.current.as_ref().map(|it| &it.counters)))
}

#[unsafe(no_mangle)]
extern "C" fn GetTracingDataOfCurrentSample(lib: Lib) -> *const u8 {
    call(lib, |lib| Ok(lib.tracing_data().map(<[u8]>::as_ptr))).flatten().unwrap_or(null())
}

#[unsafe(no_mangle)]
extern "C" fn GetProcessNameOfCurrentSample(lib: Lib) -> *const c_char {
    let name = call(lib, |lib| Ok(lib.current.as_ref().map(|it| it.process_name)));
    name.flatten().unwrap_or(c"unknown".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn GetBuildIdForPath(lib: Lib, path: Text) -> *const c_char {
    let id = call(lib, |lib| {
        let path = path.bytes()?;
        let id = lib.build_ids()?.0.iter().find(|entry| entry.path == path).map(|entry| entry.id);
        Ok(id.filter(|id| id.0 != [0; 20]).map(|id| lib.texts.keep(id.to_string())))
    });
    id.flatten().unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn GetAllBuildIds(lib: Lib) -> *const types::BuildIdPair {
    let pairs = call(lib, |lib| {
        let (entries, pairs) = lib.build_ids()?;
        Ok((!entries.is_empty()).then_some(pairs.as_ptr()))
    });
    pairs.flatten().unwrap_or(null())
}

#[unsafe(no_mangle)]
extern "C" fn GetFeatureSection(lib: Lib, name: Text) -> *const types::FeatureSection {
    look_up(lib, |lib| lib.feature(&name.get()?))
}

#[unsafe(no_mangle)]
extern "C" fn GetThread(lib: Lib, tid: c_int) -> types::Thread {
    call(lib, |lib| lib.thread(tid as u32)).unwrap_or(types::Thread::NONE)
}

#[unsafe(no_mangle)]
extern "C" fn ReadSymbolsForPath(lib: Lib, path: Text) -> *const types::Symbol {
    let symbols = call(lib, |lib| Ok(lib.symbols(path.bytes()?)?.map(<[_]>::as_ptr)));
    symbols.flatten().unwrap_or(null())
}

#[unsafe(no_mangle)]
extern "C" fn SetETMCallback(lib: Lib, callback: Option<etm::Callback>) {
    if let Some(lib) = lib {
        lib.etm_callback = callback;
    }
}

#[unsafe(no_mangle)]
extern "C" fn ConvertETMAddressToVaddrInFile(lib: Lib, id: u8, address: u64) -> types::FileAddress {
    call(lib, |lib| lib.locate_traced(id, address))
        .unwrap_or(types::FileAddress { path: null(), offset: 0 })
}

#[unsafe(no_mangle)]
extern "C" fn ConvertPerfTimeToHWTime(lib: Lib, time: u64) -> u64 {
    call(lib, |lib| Ok(lib.time_conv()?.to_counter(time))).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn ConvertHWTimeToPerfTime(lib: Lib, counter: u64) -> u64 {
    call(lib, |lib| Ok(lib.time_conv()?.to_perf_time(counter))).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_a_failure() {
        assert_eq!(attempt(Some(&mut Session::new()), |_| panic!("on purpose")), 0);
        assert_eq!(attempt(Some(&mut Session::new()), |_| Ok(())), 1);
    }
}
