//! Showing Java and Kotlin stacks as their authors think of them.
//!
//! A raw stack has ART's interpreter between every two methods, and has a method in one library
//! while it is interpreted and in another once it is compiled.

use rustc_hash::FxHashMap;

use super::resolver::{Origin, Resolver, method_name};
use super::retrace::{Retracer, obfuscated_line};
use super::tables::{Execution, Frame, FrameId, ModuleKind};
use crate::base::intern::Memo;
use crate::base::text;
use crate::formats::perfdata::FileKind;
use crate::symbols::{Libraries, LibraryId};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    /// Whether ART's own frames around Java methods go.
    pub hide_art: bool,
    /// Whether a compiled method is shown as its interpreted self.
    pub merge_methods: bool,
    /// Whether frames get their [`Execution`].
    pub mark_execution: bool,
    /// Whether the user asked for ART's frames.
    pub keep_art: bool,
    /// Whether methods come with source lines. [`Options::with_lines`] sets it.
    pub has_lines: bool,
}

impl Options {
    /// For a view of lines. If the recording has Java code, the line that matters is the method's,
    /// and not the interpreter's.
    pub fn with_lines(self, libraries: &Libraries) -> Options {
        let has_lines = libraries.iter().any(|(_, library)| library.is_java());
        Options { has_lines, hide_art: self.hide_art || has_lines && !self.keep_art, ..self }
    }

    pub fn changes_stacks(&self) -> bool {
        self.hide_art || self.merge_methods || self.mark_execution || self.has_lines
    }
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
    /// The frame itself, with the file of its method in the dex file if it has none.
    with_file: FrameId,
    /// Whether R8 made the method up.
    is_synthesized: bool,
    line: Option<u32>,
}

/// The methods of all dex files, by name: the library, start and length of each.
type DexMethods = FxHashMap<Box<str>, (LibraryId, u64, u64)>;

/// Rewrites call chains.
#[derive(Default)]
pub struct JavaFrames {
    options: Options,
    hide_synthesized: bool,
    known: Memo<FrameId, Traits>,
    dex_methods: Option<DexMethods>,
    retracer: Retracer,
    /// Of the chain at hand.
    traits: Vec<Traits>,
    executions: Vec<Execution>,
    /// Of its frames that are kept.
    lines: Vec<Option<u32>>,
}

impl JavaFrames {
    pub fn new(options: Options) -> JavaFrames {
        // Upstream's switch for this.
        let setting = std::env::var("REMOVE_R8_SYNTHESIZED_FRAME").unwrap_or_default();
        let hide_synthesized = matches!(setting.as_str(), "1" | "y" | "yes" | "on" | "true");
        JavaFrames { options, hide_synthesized, ..JavaFrames::default() }
    }

    /// `chain` is innermost first. Each frame keeps the number that goes with it.
    pub fn rewrite(&mut self, chain: &mut Vec<(FrameId, usize)>, resolver: &mut Resolver) {
        let JavaFrames { options, traits, executions, lines, .. } = self;
        if !options.changes_stacks() {
            return;
        }
        traits.clear();
        traits.extend(chain.iter().map(|&(frame, _)| {
            *self.known.get(frame, || traits_of(frame, resolver, &mut self.dex_methods))
        }));
        let is_java =
            |it: &Traits| matches!(it.role, Role::Interpreted | Role::Jit) || it.is_synthesized;
        let retraces = options.has_lines && !resolver.naming.proguard.is_empty();
        if !retraces && !traits.iter().any(is_java) {
            return;
        }
        find_executions(traits, executions);

        let is_hidden = |index: usize| options.hide_art && executions[index] == Execution::Art;
        // With lines, what was inlined into a synthetic method can be told from the method itself.
        let hide_synthesized = self.hide_synthesized && !retraces;
        let mut kept = 0;
        lines.clear();
        for index in 0..chain.len() {
            let in_dex = traits[index].in_dex.filter(|_| options.merge_methods);
            // The interpreter hands over to a method's compiled code, which would look like recursion.
            let is_handover = in_dex.is_some_and(|in_dex| {
                let caller = (index + 1..chain.len()).find(|&index| !is_hidden(index));
                let symbol = |frame: FrameId| resolver.tables[frame].symbol;
                caller.is_some_and(|caller| symbol(chain[caller].0) == symbol(in_dex))
            });
            if is_hidden(index) || is_handover || hide_synthesized && traits[index].is_synthesized {
                continue;
            }
            let (mut frame, execution) =
                (in_dex.unwrap_or(traits[index].with_file), executions[index]);
            if options.mark_execution && execution != Execution::Native {
                let marked = Frame { execution, ..resolver.tables[frame].clone() };
                frame = resolver.add_frame(marked, resolver.origin(frame));
            }
            chain[kept] = (frame, chain[index].1);
            lines.push(traits[index].line);
            kept += 1;
        }
        // A sample must be somewhere, even if that is in a method that would be hidden.
        chain.truncate(kept.max(1));
        if retraces && kept > 0 {
            self.retracer.retrace(chain, lines, resolver);
        }
    }
}

/// ART's frames count as such where a run of them touches a Java method.
fn find_executions(traits: &[Traits], executions: &mut Vec<Execution>) {
    executions.clear();
    executions.extend(traits.iter().map(|traits| match traits.role {
        Role::Interpreted => Execution::Interpreted,
        Role::Jit => Execution::Jit,
        _ => Execution::Native,
    }));
    let role = |index: usize| traits.get(index).map(|traits| traits.role);
    let is_art = |index| matches!(role(index), Some(Role::InLibart | Role::JniTrampoline));
    let is_java = |index| matches!(role(index), Some(Role::Interpreted | Role::Jit));
    let mut start = 0;
    while start < traits.len() {
        let end = (start..).find(|&index| !is_art(index)).unwrap_or(start);
        if is_java(start.wrapping_sub(1)) || is_java(end) {
            // What a JNI trampoline calls is a native method, even if it is in ART.
            for index in (start..end).filter(|&it| role(it + 1) != Some(Role::JniTrampoline)) {
                executions[index] = Execution::Art;
            }
        }
        start = end + 1;
    }
}

#[cold]
fn traits_of(
    frame: FrameId,
    resolver: &mut Resolver,
    dex_methods: &mut Option<DexMethods>,
) -> Traits {
    let tables = &resolver.tables;
    let (module, name) = (tables.function_of(frame).module, tables.mangled_name(frame));
    let role = match tables[module].kind {
        ModuleKind::Dex => Role::Interpreted,
        ModuleKind::Jit => Role::Jit,
        _ if name.ends_with("jni_trampoline") => Role::JniTrampoline,
        _ if matches!(tables[module].file_name(), "libart.so" | "libartd.so") => Role::InLibart,
        _ => Role::Native,
    };
    let is_synthesized = resolver.original_name(module, name).is_some_and(|it| it.is_synthesized);
    let line = obfuscated_line(frame, tables);
    let twin = (role == Role::Jit).then(|| {
        let methods = dex_methods.get_or_insert_with(|| list_dex_methods(&resolver.libraries));
        methods.get_key_value(method_name(name))
    });
    let mut with_file = frame;
    let in_dex = twin.flatten().map(|(name, &(library, start, len))| {
        let compiled = resolver.tables[frame].clone();
        // Unless ART wrote down the lines of its compiled code, only the file is known.
        let source = compiled.source.clone().or_else(|| {
            let method =
                resolver.wants_lines().then(|| resolver.libraries.source(library, start).pop());
            Some((resolver.tables.name(method??.file?), 0))
        });
        with_file = resolver
            .add_frame(Frame { source: source.clone(), ..compiled }, resolver.origin(frame));

        let name = resolver.tables.name(&**name);
        let (symbol, origin) =
            (resolver.add_symbol(library, start, len, name), Origin::of(library));
        // Nothing maps compiled code back to bytecode, so take the method's start.
        let frame = Frame { source, ..resolver.new_frame(origin, start, Some(symbol)) };
        resolver.add_frame(frame, origin)
    });
    Traits { role, in_dex, with_file, is_synthesized, line }
}

fn list_dex_methods(libraries: &Libraries) -> DexMethods {
    let mut methods = DexMethods::default();
    for (id, _) in libraries.iter().filter(|(_, library)| library.kind == FileKind::Dex) {
        for symbol in libraries.symbols(id) {
            methods.entry(text::lossy(symbol.name).into()).or_insert((
                id,
                symbol.start,
                symbol.len,
            ));
        }
    }
    methods
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn art_counts_as_such_only_next_to_java_and_not_under_a_trampoline() {
        use Role::{InLibart, Interpreted, JniTrampoline, Native};
        let roles = [InLibart, Native, InLibart, JniTrampoline, Interpreted, InLibart, Native];
        let with_file = crate::base::intern::Handle::from_index(0);
        let traits = roles.map(|role| Traits {
            role,
            in_dex: None,
            with_file,
            is_synthesized: false,
            line: None,
        });
        let mut executions = Vec::new();
        find_executions(&traits, &mut executions);
        assert_eq!(Vec::from_iter(executions.iter().map(|&it| it as u8)), [0, 0, 0, 3, 1, 3, 0]);
    }
}
