//! Undoing R8 in a stack, as its Retrace does: methods and lines are the original ones, inlined calls
//! come back, and outlines and synthetic methods go.

use rustc_hash::FxHashMap;

use super::resolver::{Resolver, method_name};
use super::tables::{Frame, FrameId, Function, ModuleKind, Symbol, Tables};
use crate::symbols::binary::{ObfuscatedFrame, OriginalFrame, Retraced};

/// The line that ART would give `frame` in a stack trace.
pub fn obfuscated_line(frame: FrameId, tables: &Tables) -> Option<u32> {
    match tables[frame].source.as_ref()?.1 {
        // Without debug information that is the dex pc, which R8 then maps in place of lines.
        0 if tables.module_of(frame).kind == ModuleKind::Dex => {
            let offset = tables[frame].vaddr.checked_sub(tables.symbol_of(frame)?.start)?;
            u32::try_from(offset / 2).ok()
        }
        0 => None,
        line => Some(line),
    }
}

/// What one frame becomes.
struct Replacement {
    /// Innermost first.
    frames: Vec<FrameId>,
    is_outline: bool,
    /// Whether all of it is R8's own code.
    is_synthetic: bool,
}

#[derive(Default)]
pub struct Retracer {
    /// By frame, its line, and the line of the outline that it has called.
    known: FxHashMap<(FrameId, Option<u32>, Option<u32>), Replacement>,
    obfuscated: Vec<(FrameId, usize)>,
}

impl Retracer {
    /// `chain` is innermost first, and `lines` has the [`obfuscated_line`] of each of its frames.
    pub fn retrace(
        &mut self,
        chain: &mut Vec<(FrameId, usize)>,
        lines: &[Option<u32>],
        resolver: &mut Resolver,
    ) {
        std::mem::swap(chain, &mut self.obfuscated);
        chain.clear();
        let is_java = |frame, tables: &Tables| tables.module_of(frame).is_java();
        let outermost = self.obfuscated.iter().rposition(|it| is_java(it.0, &resolver.tables));
        let mut line_in_outline = None;
        for (index, (&(frame, site), &line)) in self.obfuscated.iter().zip(lines).enumerate() {
            if !is_java(frame, &resolver.tables) {
                chain.push((frame, site));
                continue;
            }
            let key = (frame, line, line_in_outline);
            let new = self.known.entry(key).or_insert_with(|| replace(key, resolver));
            line_in_outline = line.filter(|_| new.is_outline);
            // Its caller takes its samples, if the stack has one.
            if !(new.is_outline || new.is_synthetic) || Some(index) == outermost {
                chain.extend(new.frames.iter().map(|&frame| (frame, site)));
            }
        }
    }
}

fn replace(
    (id, line, line_in_outline): (FrameId, Option<u32>, Option<u32>),
    resolver: &mut Resolver,
) -> Replacement {
    let frame = resolver.tables[id].clone();
    let symbol = resolver.tables.symbol_of(id).cloned().filter(|_| frame.inlined_into.is_none());
    let retraced = symbol.as_ref().and_then(|symbol| {
        let (name, file) = (method_name(&symbol.mangled), frame.source.as_ref().map(|it| &*it.0));
        resolver.naming.proguard.retrace(ObfuscatedFrame { name, file, line, line_in_outline })
    });
    let Some((Retraced { frames: mut originals, is_outline }, symbol)) = retraced.zip(symbol)
    else {
        return Replacement { frames: vec![id], is_outline: false, is_synthetic: false };
    };
    let is_synthetic = originals.iter().all(|it| it.method.is_synthesized);
    originals.retain(|it| is_synthetic || !it.method.is_synthesized);

    let (module, origin) = (resolver.tables[frame.function].module, resolver.origin(id));
    let mut frames: Vec<FrameId> = Vec::new();
    for OriginalFrame { method, file, line } in originals.iter().rev() {
        let tables = &mut resolver.tables;
        let (name, source) = (tables.name(&method.name), Some((tables.name(file), *line)));
        let function = tables.functions.intern(Function { module, name: name.clone() });
        let inlined_into = frames.last().copied();
        let symbol = Some(tables.symbols.intern(match inlined_into {
            Some(_) => Symbol { function, start: 0, len: 0, mangled: name },
            None => Symbol { function, ..symbol.clone() },
        }));
        let new = Frame { function, symbol, source, inlined_into, call_source: None, ..frame };
        frames.push(resolver.add_frame(new, origin));
    }
    frames.reverse();
    if let [innermost, .., host] = frames[..]
        && !resolver.wants_inlined_calls()
    {
        let (source, host) = (resolver.tables[innermost].source.clone(), &resolver.tables[host]);
        let folded = Frame { source, call_source: host.source.clone(), ..host.clone() };
        frames = vec![resolver.add_frame(folded, origin)];
    }
    Replacement { frames, is_outline, is_synthetic }
}
