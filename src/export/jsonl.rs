//! JSON Lines: one sample a line, each complete in itself. `docs/export.md` has the schema.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::intern::Memo;
use crate::json::{OrNull, Str};
use crate::profile::Facts;
use crate::profile::heap::Block;
use crate::profile::shaped::{self, Catalog, Config, Place, PlaceId, Thread, ThreadId};

pub fn write(inputs: &[PathBuf], config: &Config, out: &mut dyn Write) -> Result<()> {
    let mut recording = (usize::MAX, String::new());
    let mut threads: Memo<ThreadId, String> = Memo::default();
    let mut frames: Memo<PlaceId, String> = Memo::default();
    shaped::read(inputs, config, |catalog, sample| {
        if recording.0 != sample.input {
            recording = (sample.input, recording_fields(&catalog.inputs[sample.input].facts));
        }
        let event = &catalog[sample.event];
        write!(
            out,
            r#"{{{},"event":{},"unit":"{}","weight":{},"time":{},"cpu":{},"off_cpu":{},{},"#,
            recording.1,
            Str(&event.name),
            event.unit.name(),
            sample.weight,
            sample.time,
            OrNull(sample.cpu),
            sample.is_off_cpu,
            threads.get(sample.thread, || thread_fields(&catalog[sample.thread])),
        )?;
        if let Some(Block { size, freed, pid_reuses, .. }) = sample.block {
            let freed = OrNull(Some(freed).filter(|&time| time != u64::MAX));
            write!(out, r#""size":{size},"freed_at":{freed},"pid_reuses":{pid_reuses},"#)?;
        }
        out.write_all(br#""stack":"#)?;
        for (index, place) in catalog.stacks.frames(sample.stack).enumerate() {
            out.write_all(if index == 0 { b"[" } else { b"," })?;
            out.write_all(frames.get(place, || frame(catalog, place)).as_bytes())?;
        }
        Ok(out.write_all(b"]}\n")?)
    })?;
    Ok(())
}

fn recording_fields(facts: &Facts) -> String {
    let text = |key| OrNull(facts.meta.get(key).map(Str));
    format!(
        r#""recording":{},"recorded_at":{},"device":{},"android_version":{},"app":{},"app_version":{}"#,
        Str(&facts.name),
        OrNull(facts.timestamp()),
        text("product_props"),
        text("android_version"),
        text("app_package_name"),
        text("app_versioncode"),
    )
}

fn thread_fields(thread: &Thread) -> String {
    // Signed, because a sample outside any task has -1.
    let (pid, tid) = (thread.pid as i32, thread.tid as i32);
    let (process, name) = (Str(&thread.process_name), Str(&thread.name));
    format!(r#""pid":{pid},"tid":{tid},"process":{process},"thread":{name}"#)
}

fn frame(catalog: &Catalog, id: PlaceId) -> String {
    let (Place { vaddr, source, is_inlined, in_kernel, .. }, module) =
        (&catalog[id], catalog.module_of(id));
    let build_id = module.build_id.map(|id| id.unpadded());
    // The address is text: the kernel's fit neither a double nor a signed 64-bit integer.
    format!(
        r#"{{"function":{},"library":{},"build_id":{},"address":"{vaddr:#x}","kernel":{in_kernel},"inlined":{is_inlined},"file":{},"line":{}}}"#,
        Str(&catalog.function_of(id).name),
        Str(&module.path),
        OrNull(build_id.as_deref().map(Str)),
        OrNull(source.as_ref().map(|(file, _)| Str(file))),
        OrNull(source.as_ref().map(|(_, line)| line)),
    )
}
