//! Interning stacks, frames and libraries for a sequence. Each has the number of its handle.

use std::collections::BTreeSet;

use super::proto::{Callstack, Frame, Interned, Mapping, Text};
use crate::base::intern::Handle;
use crate::profile::{FrameId, ModuleId, StackId, Tables};

pub fn id(handle: impl Handle) -> u64 {
    handle.index() as u64 + 1
}

fn text(handle: impl Handle, text: &[u8]) -> Text {
    Text { id: Some(id(handle)), text: Some(text.to_vec()) }
}

pub fn intern(stacks: impl Iterator<Item = StackId>, tables: &Tables) -> Interned {
    let stacks = BTreeSet::from_iter(stacks);
    let frames = tables.frames_in(stacks.iter().copied());
    let functions = BTreeSet::from_iter(frames.iter().map(|&it| tables[it].function));
    let modules = BTreeSet::from_iter(functions.iter().map(|&it| tables[it].module));
    let callstack = |&stack: &StackId| {
        let mut frames = Vec::from_iter(tables.stacks.frames(stack).map(id));
        frames.reverse();
        Callstack { id: Some(id(stack)), frames }
    };
    let frame = |&it: &FrameId| Frame {
        id: Some(id(it)),
        function_name: Some(id(tables[it].function)),
        mapping: Some(id(tables.function_of(it).module)),
        address: Some(tables[it].vaddr),
    };
    let build_id = |&it: &ModuleId| {
        text(it, tables[it].build_id.map(|it| it.unpadded()).unwrap_or_default().as_bytes())
    };
    // The reader puts a slash before each part of a path.
    let path = |&it: &ModuleId| text(it, tables[it].path.trim_start_matches('/').as_bytes());
    let mapping =
        |&it: &ModuleId| Mapping { id: Some(id(it)), build_id: Some(id(it)), path: vec![id(it)] };
    Interned {
        function_names: functions.iter().map(|&it| text(it, tables[it].name.as_bytes())).collect(),
        frames: frames.iter().map(frame).collect(),
        callstacks: stacks.iter().map(callstack).collect(),
        build_ids: modules.iter().map(build_id).collect(),
        mapping_paths: modules.iter().map(path).collect(),
        mappings: modules.iter().map(mapping).collect(),
    }
}
