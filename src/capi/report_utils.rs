//! What the scripts need for a protobuf trace, which they read themselves.

use std::ffi::c_int;

use anyhow::{Context, Result};

use super::arguments::{Text, catch_panic};
use crate::symbols::binary::ProguardMap;

fn attempt(work: impl FnOnce() -> Result<bool>) -> c_int {
    catch_panic(work).inspect_err(|error| log::error!("{error:#}")).unwrap_or(false).into()
}

#[unsafe(no_mangle)]
extern "C" fn ReportUtils_Create() -> Box<ProguardMap> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn ReportUtils_Destroy(_: Option<Box<ProguardMap>>) {}

#[unsafe(no_mangle)]
extern "C" fn ReportUtils_AddProguardMappingFile(
    map: Option<&mut ProguardMap>,
    file: Text,
) -> c_int {
    attempt(|| map.context("the ReportUtils is null")?.add_file(&file.path()?).map(|()| true))
}

/// False if the map lacks the method, or its name needs more than `size` bytes.
#[unsafe(no_mangle)]
extern "C" fn ReportUtils_DeObfuscateJavaMethods(
    map: Option<&ProguardMap>,
    name: Text,
    original: *mut u8,
    size: usize,
) -> c_int {
    attempt(|| {
        let found = map.context("the ReportUtils is null")?.original(&name.get()?);
        let text =
            found.map(|it| it.name + "\0").filter(|it| it.len() <= size && !original.is_null());
        // SAFETY: the caller has `size` bytes there.
        Ok(text.map(|it| unsafe { original.copy_from(it.as_ptr(), it.len()) }).is_some())
    })
}
