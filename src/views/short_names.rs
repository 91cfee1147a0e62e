//! Short names for functions, for wherever a whole signature would not fit.
//!
//! A short name has no return type, template arguments or parameters, except those that tell it
//! from another of the names that are shown with it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

/// What a demangler puts before the name of the function that some generated code belongs to.
const PREFIXES: [&str; 3] = ["thunk to ", " for block in ", " for "];
const ANONYMOUS: &str = "(anonymous namespace)::";
const QUALIFIERS: [&str; 4] = [" const", " volatile", " &&", " &"];

/// Of a list that is longer than this, only the stretch that differs is shown.
const LONGEST_LIST: usize = 48;

/// No compiler's name has more, and each takes a pass over its namesakes.
const MOST_DETAILS: usize = 64;

/// The short name of each of `names`, in their order. Those that differ stay different.
pub fn short_names(names: &[&str]) -> Vec<String> {
    let distinct = BTreeSet::from_iter(names.iter().copied());
    let mut namesakes: BTreeMap<String, Vec<Outline>> = BTreeMap::new();
    for outline in distinct.into_iter().map(Outline::new) {
        namesakes.entry(outline.bare.clone()).or_default().push(outline);
    }
    let mut short = FxHashMap::default();
    for mut group in namesakes.into_values() {
        tell_apart(&mut group);
        short.extend(group.iter().map(|it| (it.full, it.short_name())));
    }
    // What one name keeps may happen to spell another's short name.
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    short.values().for_each(|it| *counts.entry(it).or_default() += 1);
    let unique =
        |name: &&str| Some(&*short[name]).filter(|it| counts[it] == 1).unwrap_or(name).into();
    names.iter().map(unique).collect()
}

/// The end of a short name, from its class on, for where even that does not fit.
pub fn without_namespace(short: &str) -> &str {
    let mut rest = short;
    loop {
        let after = rest.trim_start_matches(is_word);
        let next = match (after.strip_prefix("::"), after.strip_prefix('.')) {
            (Some(next), _) if next.trim_start_matches(is_word).starts_with("::") => next,
            // Unlike `libc.so.6` and `parse.part.0`, a package has a class in it.
            (_, Some(next)) if rest.starts_with(char::is_lowercase) && has_class(next) => next,
            _ => return rest,
        };
        rest = next;
    }
}

fn has_class(path: &str) -> bool {
    let words = path.split_inclusive('.').map_while(|it| it.strip_suffix('.'));
    words.take_while(|it| it.chars().all(is_word)).any(|it| it.starts_with(char::is_uppercase))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// In the order in which they are tried for telling names apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Parameters,
    Arguments,
    Namespace,
    ReturnType,
    KindOfThunk,
}

/// A part that was left out, and where in the bare name it goes. The innermost is tried first.
type Slot = (Part, Reverse<usize>);

/// A name, divided into what is always shown and the details that may be.
#[derive(Default)]
struct Outline<'a> {
    full: &'a str,
    bare: String,
    /// In the order of the name.
    details: Vec<(Slot, &'a str)>,
    shown: BTreeMap<Slot, String>,
}

impl<'a> Outline<'a> {
    /// A name that is not understood stays whole.
    fn new(full: &'a str) -> Outline<'a> {
        let whole = || Outline { full, bare: full.into(), ..Outline::default() };
        Outline::parse(full).filter(|it| !it.bare.is_empty()).unwrap_or_else(whole)
    }

    fn parse(full: &'a str) -> Option<Outline<'a>> {
        let mut outline = Outline { full, ..Outline::default() };
        let head = &full[..full.find(['(', '<']).unwrap_or(0)];
        let mut rest = full;
        if let Some((at, prefix)) = PREFIXES.iter().find_map(|&it| Some((head.find(it)?, it))) {
            let start = if prefix == PREFIXES[0] { at } else { 0 };
            outline.leave_out(Part::KindOfThunk, &full[..start]);
            outline.bare.push_str(&full[start..at + prefix.len()]);
            rest = &full[at + prefix.len()..];
        }
        let (return_type, mut rest) = rest.split_at(return_type_length(rest)?);
        outline.leave_out(Part::ReturnType, return_type);
        while !rest.is_empty() && outline.details.len() <= MOST_DETAILS {
            let (part, length) = token(&full[..full.len() - rest.len()], rest)?;
            match part {
                Some(part) => outline.leave_out(part, &rest[..length]),
                None => outline.bare.push_str(&rest[..length]),
            }
            rest = &rest[length..];
        }
        let slots = BTreeSet::from_iter(outline.details.iter().map(|&(slot, _)| slot));
        (rest.is_empty() && slots.len() == outline.details.len()).then_some(outline)
    }

    fn leave_out(&mut self, part: Part, text: &'a str) {
        if !text.is_empty() {
            self.details.push(((part, Reverse(self.bare.len())), text));
        }
    }

    fn detail(&self, slot: Slot) -> &'a str {
        self.details.iter().find(|it| it.0 == slot).map_or("", |it| it.1)
    }

    fn short_name(&self) -> String {
        let mut name = self.bare.clone();
        for (slot @ (_, Reverse(at)), _) in self.details.iter().rev() {
            name.insert_str(*at, self.shown.get(slot).map_or("", |it| it));
        }
        name
    }
}

/// What `rest` begins with, after `before`: a part that can be left out or else text, and its length.
fn token(before: &str, rest: &str) -> Option<(Option<Part>, usize)> {
    if rest.starts_with(ANONYMOUS) {
        return Some((Some(Part::Namespace), ANONYMOUS.len()));
    }
    if let Some(after) = after_operator(rest) {
        return Some((None, rest.len() - after.len()));
    }
    // Not so in Go's `main.(*T).run`, Java's `List.<init>` or Rust's `<T as Trait>::run`.
    let follows_name = before.ends_with(|c| !matches!(c, ' ' | '.' | ':' | '<' | '&'))
        || before.trim_end_matches(['<', '&', ' ']).ends_with("operator");
    Some(match rest.chars().next()? {
        '(' if follows_name && !before.ends_with("decltype") => {
            let mut after = &rest[bracketed_length(rest)?..];
            while let Some(next) = QUALIFIERS.iter().find_map(|it| after.strip_prefix(it)) {
                after = next;
            }
            (Some(Part::Parameters), rest.len() - after.len())
        }
        '<' if follows_name => (Some(Part::Arguments), bracketed_length(rest)?),
        ':' if rest.starts_with("::<") && !rest.starts_with("::<impl ") => {
            (Some(Part::Arguments), 2 + bracketed_length(&rest[2..])?)
        }
        '(' | '{' | '[' => (None, bracketed_length(rest)?),
        c if is_word(c) => (None, rest.len() - rest.trim_start_matches(is_word).len()),
        c => (None, c.len_utf8()),
    })
}

/// What follows `operator` and its symbol, if `text` begins so.
fn after_operator(text: &str) -> Option<&str> {
    const WITH_BRACKETS: [&str; 13] =
        ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];
    let rest = text.strip_prefix("operator").filter(|it| !it.starts_with(is_word))?;
    // `operator<<T>` is an instance of `operator<`.
    let fits = |after: &&str| !after.starts_with(is_word);
    Some(WITH_BRACKETS.iter().filter_map(|it| rest.strip_prefix(it)).find(fits).unwrap_or(rest))
}

/// Up to the last space before the name. Only a name with parameters has a return type.
fn return_type_length(name: &str) -> Option<usize> {
    let (mut at, mut length) = (0, 0);
    while at < name.len() && !name.starts_with('<') {
        let (before, rest) = name.split_at(at);
        let (part, step) = token(before, rest)?;
        // An operator's name may have spaces of its own.
        if part == Some(Part::Parameters) || after_operator(rest).is_some() {
            return Some(length);
        }
        at += step;
        if rest.starts_with(' ') {
            length = at;
        }
    }
    Some(0)
}

/// The length of the bracket that `text` begins with, up to the one that closes it.
fn bracketed_length(text: &str) -> Option<usize> {
    let (mut round, mut angled, mut previous) = (0usize, 0usize, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'{' | b'[' => round += 1,
            b')' | b'}' | b']' => round = round.checked_sub(1)?,
            // Within other brackets, these may be comparisons.
            b'<' if round == 0 => angled += 1,
            b'>' if round == 0 && previous != b'-' => angled = angled.checked_sub(1)?,
            _ => {}
        }
        if round == 0 && angled == 0 {
            return Some(at + 1);
        }
        previous = byte;
    }
    None
}

/// Shows each detail in which names differ that nothing shown so far tells apart.
fn tell_apart(namesakes: &mut [Outline]) {
    let slots = BTreeSet::from_iter(namesakes.iter().flat_map(|it| &it.details).map(|it| it.0));
    let mut alike = vec![namesakes];
    for slot in slots {
        alike.retain(|group| group.len() > 1);
        for group in std::mem::take(&mut alike) {
            group.sort_by_key(|it| it.detail(slot));
            let mut details = Vec::from_iter(group.iter().map(|it| it.detail(slot)));
            details.dedup();
            let shown = if details.len() > 1 { condensed(&details) } else { vec![String::new()] };
            for (part, shown) in
                group.chunk_by_mut(|a, b| a.detail(slot) == b.detail(slot)).zip(shown)
            {
                for outline in part.iter_mut() {
                    outline.shown.insert(slot, shown.clone());
                }
                alike.push(part);
            }
        }
    }
}

/// Distinct `lists` of types without their namespaces and long common ends, where that keeps them so.
fn condensed(lists: &[&str]) -> Vec<String> {
    let or_else = |new: Vec<String>, old: Vec<String>| match BTreeSet::from_iter(&new).len() {
        count if count == old.len() => new,
        _ => old,
    };
    let whole = Vec::from_iter(lists.iter().map(ToString::to_string));
    let lists = or_else(lists.iter().map(|it| unqualified(it)).collect(), whole);
    if lists.iter().all(|it| it.len() <= LONGEST_LIST) {
        return lists;
    }
    let words = Vec::from_iter(lists.iter().map(|it| words(it)));
    let least = words.iter().map(Vec::len).min().unwrap_or(0);
    let agree = |at: &dyn Fn(usize) -> usize| {
        words.windows(2).all(|it| it[0][at(it[0].len())] == it[1][at(it[1].len())])
    };
    let start = (0..least).take_while(|&i| agree(&|_| i)).count();
    let end = (0..least - start).take_while(|&i| agree(&|length| length - 1 - i)).count();
    let elided = |it: &Vec<&str>| {
        let head = if start > 2 { format!("{}…", it[0]) } else { it[..start].concat() };
        let tail = &it[it.len() - end..];
        let tail = if end > 2 { format!("…{}", tail[end - 1]) } else { tail.concat() };
        head + &it[start..it.len() - end].concat() + &tail
    };
    or_else(words.iter().map(elided).collect(), lists.clone())
}

/// Each word, and each other character.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = text.len() - text.trim_start_matches(is_word).len();
        let (word, rest) = text.split_at(length.max(first.len_utf8()));
        words.push(word);
        text = rest;
    }
    words
}

fn unqualified(list: &str) -> String {
    let (words, mut text) = (words(list), String::new());
    let mut rest = &words[..];
    loop {
        rest = match rest {
            [scope, ":", ":", rest @ ..] | [scope, ".", rest @ ..]
                if scope.starts_with(is_word) =>
            {
                rest
            }
            [word, rest @ ..] => {
                text.push_str(word);
                rest
            }
            [] => return text,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_alone_is_bare() {
        for (name, short) in [
            ("void a::b::C<int, (a::E)0>::run<d<e>>(f const&) const", "a::b::C::run"),
            ("v<float> m::operator*<float, (p)0>(v<float> const&)", "m::operator*"),
            ("a::B::operator()(int)", "a::B::operator()"),
            ("a::B::operator<(a::B const&)", "a::B::operator<"),
            ("o& s::operator<<<char>(o&, char)", "s::operator<<"),
            ("bool s::operator<<char>(o&, char)", "s::operator<"),
            ("a::B::operator->() const &", "a::B::operator->"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("a::B::operator unsigned int() const", "a::B::operator unsigned int"),
            ("(anonymous namespace)::f(int)", "f"),
            ("decltype(fp.size() > 1) lib::measure<Mesh>(Mesh&)", "lib::measure"),
            ("decltype ((a)+(b)) add<int>(int, int)", "add"),
            ("std::enable_if<(3 > 2), char const*>::type pick<3>()", "pick"),
            ("non-virtual thunk to ui::View::draw(Canvas&)", "thunk to ui::View::draw"),
            ("TLS init function for a::b<int>::c", "TLS init function for a::b::c"),
            ("a::f(int) const::$_0::operator()() const", "a::f::$_0::operator()"),
            ("f()::{lambda(int)#1}::operator()(int) const", "f::{lambda(int)#1}::operator()"),
            ("parse(char const*) (.cold)", "parse (.cold)"),
            ("void android.os.Looper.loop()", "android.os.Looper.loop"),
            ("void java.lang.String.<init>(char[])", "java.lang.String.<init>"),
            ("<a::Vec<T> as core::Drop>::drop", "<a::Vec as core::Drop>::drop"),
            ("core::ptr::drop_in_place::<fn() -> u8>", "core::ptr::drop_in_place"),
        ] {
            assert_eq!(short_names(&[name]), [short]);
        }
        for name in ["libc.so[+6a55c]", "main.(*T).run", "JS:*fib /a b.js:1", "f(", "a<b", "", "é"]
        {
            assert_eq!(short_names(&[name]), [name]);
        }
    }

    #[test]
    fn namesakes_keep_what_tells_them_apart() {
        let padding = "Alpha, Beta, Gamma, Delta, Epsilon, Zeta, Eta, Theta";
        let long = ["Mesh", "Sprite"].map(|it| format!("void run<{padding}, {it}, {padding}>()"));
        let (names, short): (Vec<_>, Vec<_>) = [
            ("gfx::draw(gfx::Mesh const&)", "gfx::draw(Mesh const&)"),
            ("gfx::draw(gfx::Sprite const&)", "gfx::draw(Sprite const&)"),
            ("gfx::draw(gfx::Sprite const&)", "gfx::draw(Sprite const&)"),
            ("virtual thunk to gfx::draw(gfx::Mesh const&)", "thunk to gfx::draw"),
            ("Pool<int>::get(bool)", "Pool<int>::get"),
            ("Pool<char>::get(bool)", "Pool<char>::get"),
            ("List::at(int)", "List::at(int)"),
            ("List::at(int) const", "List::at(int) const"),
            ("load(a::File)", "load(a::File)"),
            ("load(b::File)", "load(b::File)"),
            ("init()", "init"),
            ("(anonymous namespace)::init()", "(anonymous namespace)::init"),
            ("int a.B.get(java.lang.String)", "a.B.get(String)"),
            ("int a.B.get(int)", "a.B.get(int)"),
            (&long[0], "run<…Mesh…>"),
            (&long[1], "run<…Sprite…>"),
        ]
        .into_iter()
        .unzip();
        assert_eq!(short_names(&names), short);
    }

    #[test]
    fn no_name_is_too_odd() {
        let bits = ["a", "b", "é", "::", ".", " ", "<", ">", "(", ")", "operator", "thunk to "];
        let mut random = fastrand::Rng::with_seed(1);
        let name = |_| String::from_iter((0..8).map(|_| bits[random.usize(..bits.len())]));
        let names = BTreeSet::from_iter((0..20_000).map(name));
        let short = short_names(&Vec::from_iter(names.iter().map(|it| &**it)));
        assert!(short.iter().all(|it| !without_namespace(it).is_empty()));
        assert_eq!(BTreeSet::from_iter(&short).len(), names.len());
    }

    #[test]
    fn a_namespace_can_go_too() {
        for (short, end) in [
            ("a::b::C::run(d::E)", "C::run(d::E)"),
            ("m::operator*", "m::operator*"),
            ("android.os.Looper.loop", "Looper.loop"),
            ("libc.so.6[+6a55c]", "libc.so.6[+6a55c]"),
            ("thunk to a::B::c", "thunk to a::B::c"),
        ] {
            assert_eq!(without_namespace(short), end);
        }
    }
}
