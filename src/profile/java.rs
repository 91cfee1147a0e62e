//! Showing Java and Kotlin stacks as their authors think of them.
//!
//! A raw stack has ART's interpreter between every two methods, and has a method in one library
//! while it is interpreted and in another once it is compiled.

use rustc_hash::FxHashMap;

use super::tables::method_name;
use super::{Frame, FrameId, Tables};
use crate::binary::Symbol;
use crate::intern::Memo;
use crate::perfdata::FileKind;
use crate::symbols::LibraryId;

/// How a frame's code was being run. The numbers are those of the protobuf trace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Execution {
    Native = 0,
    Interpreted = 1,
    Jit = 2,
    /// ART's own code, on its way from one method to the next.
    Art = 3,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Native,
    Interpreted,
    Jit,
    InLibart,
    JniTrampoline,
}

#[derive(Clone, Copy)]
struct Traits {
    role: Role,
    /// For JIT code, the same method in its dex file.
    in_dex: Option<FrameId>,
    is_synthesized: bool,
}

impl Traits {
    fn is_java(self) -> bool {
        matches!(self.role, Role::Interpreted | Role::Jit) || self.is_synthesized
    }
}

/// Rewrites call chains.
#[derive(Default)]
pub struct JavaFrames {
    pub shows_art_frames: bool,
    /// Whether compiled methods stay apart from their interpreted selves.
    pub keeps_jit_apart: bool,
    /// Whether to drop the methods that R8 made up.
    pub hides_synthesized: bool,
    traits: Memo<FrameId, Traits>,
    dex_methods: Option<DexMethods>,
    scratch: Vec<Traits>,
    origins: Vec<usize>,
}

impl JavaFrames {
    pub fn new(shows_art_frames: bool) -> JavaFrames {
        // The switch that Android's simpleperf has for this.
        let setting = std::env::var("REMOVE_R8_SYNTHESIZED_FRAME").unwrap_or_default();
        let hides_synthesized = matches!(setting.as_str(), "1" | "y" | "yes" | "on" | "true");
        JavaFrames { shows_art_frames, hides_synthesized, ..JavaFrames::default() }
    }

    /// Replaces the contents of `chain` with `frames` as they should be shown. Both are innermost
    /// first.
    pub fn rewrite(
        &mut self,
        tables: &mut Tables,
        frames: &[FrameId],
        chain: &mut Vec<(FrameId, Execution)>,
    ) {
        let mut traits_of =
            |frame| *self.traits.get(frame, || traits_of(tables, frame, &mut self.dex_methods));
        chain.clear();
        self.origins.clear();
        if !frames.iter().any(|&frame| traits_of(frame).is_java()) {
            chain.extend(frames.iter().map(|&frame| (frame, Execution::Native)));
            return self.origins.extend(0..frames.len());
        }
        let mut traits = std::mem::take(&mut self.scratch);
        traits.clear();
        traits.extend(frames.iter().map(|&frame| traits_of(frame)));
        chain.extend(frames.iter().zip(&traits).map(|(&frame, traits)| match traits.role {
            Role::Interpreted => (frame, Execution::Interpreted),
            Role::Jit => (frame, Execution::Jit),
            _ => (frame, Execution::Native),
        }));
        mark_art(&traits, chain);
        self.drop_hidden(tables, frames, &traits, chain);
        self.scratch = traits;
    }

    fn drop_hidden(
        &mut self,
        tables: &Tables,
        frames: &[FrameId],
        traits: &[Traits],
        chain: &mut Vec<(FrameId, Execution)>,
    ) {
        let mut kept = 0;
        for index in 0..chain.len() {
            let (frame, execution) = chain[index];
            let is_hidden =
                |index: usize| !self.shows_art_frames && chain[index].1 == Execution::Art;
            let in_dex = traits[index].in_dex.filter(|_| !self.keeps_jit_apart);
            // The interpreter hands over to a method's compiled code, which would look like recursion.
            let is_handover = in_dex.is_some_and(|in_dex| {
                let caller = (index + 1..chain.len()).find(|&index| !is_hidden(index));
                caller.is_some_and(|caller| tables[frames[caller]].symbol == tables[in_dex].symbol)
            });
            if !(is_hidden(index)
                || is_handover
                || self.hides_synthesized && traits[index].is_synthesized)
            {
                chain[kept] = (in_dex.unwrap_or(frame), execution);
                self.origins.push(index);
                kept += 1;
            }
        }
        // A sample must be somewhere, even if that is in a method that would be hidden.
        chain.truncate(kept.max(1));
        self.origins.resize(chain.len(), 0);
    }

    /// For each frame of the chain last written, its index among the frames that were given.
    pub fn origins(&self) -> &[usize] {
        &self.origins
    }
}

/// Marks each run of ART's frames that touches a Java method.
fn mark_art(traits: &[Traits], chain: &mut [(FrameId, Execution)]) {
    let role = |index: usize| traits.get(index).map(|traits| traits.role);
    let is_art = |index| matches!(role(index), Some(Role::InLibart | Role::JniTrampoline));
    let is_java = |index| matches!(role(index), Some(Role::Interpreted | Role::Jit));
    let mut start = 0;
    while start < chain.len() {
        let end = (start..).find(|&index| !is_art(index)).unwrap_or(start);
        if is_java(start.wrapping_sub(1)) || is_java(end) {
            // What a JNI trampoline calls is a native method, even if it is in ART.
            for index in (start..end).filter(|&index| role(index + 1) != Some(Role::JniTrampoline))
            {
                chain[index].1 = Execution::Art;
            }
        }
        start = end + 1;
    }
}

/// The methods of all dex files, by name: the library, start and length of each.
type DexMethods = FxHashMap<Box<[u8]>, (LibraryId, u64, u64)>;

#[cold]
fn traits_of(tables: &mut Tables, id: FrameId, dex_methods: &mut Option<DexMethods>) -> Traits {
    let frame = tables[id];
    let library = &tables.libraries[frame.library];
    let name = frame.symbol.map_or("", |symbol| &tables[tables[symbol].mangled]);
    let role = match () {
        _ if library.kind == FileKind::Dex => Role::Interpreted,
        _ if library.is_jit_code() => Role::Jit,
        _ if name.ends_with("jni_trampoline") => Role::JniTrampoline,
        _ if library.path.ends_with("/libart.so") || library.path.ends_with("/libartd.so") => {
            Role::InLibart
        }
        _ => Role::Native,
    };
    let method = method_name(name);
    let original = library.is_java().then(|| tables.naming.proguard.original(method)).flatten();
    let is_synthesized = original.is_some_and(|original| original.is_synthesized);
    let twin = (role == Role::Jit).then(|| {
        dex_methods.get_or_insert_with(|| list_dex_methods(tables)).get_key_value(method.as_bytes())
    });
    let in_dex = twin.flatten().map(|(name, &(library, start, len))| {
        let symbol = tables.add_symbol(library, Symbol { start, len, name });
        // Nothing maps compiled code back to bytecode, so take the method's start.
        tables.add_frame(Frame::new(library, start, Some(symbol)))
    });
    Traits { role, in_dex, is_synthesized }
}

fn list_dex_methods(tables: &Tables) -> DexMethods {
    let mut methods = DexMethods::default();
    for (id, _) in tables.libraries.iter().filter(|(_, library)| library.kind == FileKind::Dex) {
        for symbol in tables.libraries.symbols(id) {
            methods.entry(symbol.name.into()).or_insert((id, symbol.start, symbol.len));
        }
    }
    methods
}
