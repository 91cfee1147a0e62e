//! Writes a tree out as C++.
//!
//! A type wraps around what it declares: in `int (*f)(char)`, `int (*` is the type's head and
//! `)(char)` its tail. Everything that is not such a type is all head.

use std::mem;

use super::tree::{Id, Items, MAX_PARTS, Node, Role, Tree};

/// Back references make a tree deeper than the parser ever went, so printing has its own limit.
const MAX_DEPTH: u32 = 768;

/// The text of `root`, unless it takes more than `work` bytes and steps.
pub fn print(tree: &Tree, root: Id, work: usize) -> Option<String> {
    let mut printer = Printer {
        tree,
        out: String::with_capacity(256),
        work,
        depth: 0,
        in_angles: false,
        expansion: Expansion::default(),
    };
    printer.whole(root)?;
    Some(printer.out)
}

struct Printer<'t> {
    tree: &'t Tree<'t>,
    out: String,
    /// How many more bytes and steps are allowed.
    work: usize,
    depth: u32,
    /// Whether the innermost open bracket is a `<`.
    in_angles: bool,
    expansion: Expansion,
}

/// The progress of the innermost pack expansion.
#[derive(Default)]
struct Expansion {
    index: usize,
    /// The length of the first pack that was met in the pattern.
    length: Option<usize>,
}

/// What follows a head.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tail {
    Nothing,
    /// `[2]`, which binds more tightly than a `*` before it.
    Array,
    /// `(int)`, likewise.
    Function,
    /// One of those, behind a parenthesis that a pointer has already opened.
    Enclosed,
}

impl Printer<'_> {
    fn spend(&mut self, work: usize) -> Option<()> {
        self.work = self.work.checked_sub(work)?;
        Some(())
    }

    fn write(&mut self, text: &str) -> Option<()> {
        self.spend(text.len())?;
        self.out.push_str(text);
        Some(())
    }

    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { None } else { self.spend(1) }
    }

    fn whole(&mut self, id: Id) -> Option<()> {
        if self.head(id)? != Tail::Nothing {
            self.tail(id)?;
        }
        Some(())
    }

    fn head(&mut self, id: Id) -> Option<Tail> {
        self.descend()?;
        let mut tail = Tail::Nothing;
        match *self.tree.node(id) {
            Node::Text(text) => self.write(text)?,
            Node::Computed(index) => self.write(self.tree.computed(index))?,
            Node::Form { layout, ref parts, role } => self.form(layout, parts, role)?,
            Node::List(items) => self.list(items)?,
            Node::Qualified(inner, qualifiers) => {
                tail = self.head(inner)?;
                self.write(qualifiers)?;
            }
            Node::Pointer(to) => tail = self.pointer_head(to, "*")?,
            Node::Reference { .. } => {
                let (to, sigil) = self.collapse_references(id)?;
                tail = self.pointer_head(to, sigil)?;
            }
            Node::MemberPointer { class, member } => tail = self.member_head(class, member)?,
            Node::Array { element, .. } => {
                self.head(element)?;
                tail = Tail::Array;
            }
            Node::Function { returns, .. } => {
                self.head(returns)?;
                self.write(" ")?;
                tail = Tail::Function;
            }
            Node::Declaration { of_type, name } => self.declaration(of_type, name)?,
            Node::Pack(items) => {
                let item = self.current_item(items);
                tail = self.head(item)?;
            }
            Node::Expansion(pattern) => self.expand(pattern)?,
            Node::Unbound => return None,
        }
        self.depth -= 1;
        Some(tail)
    }

    /// Goes inwards through a type, in a loop: tails come out in the reverse order of heads.
    fn tail(&mut self, mut id: Id) -> Option<()> {
        let mut in_pointer = false;
        loop {
            self.spend(1)?;
            let node = self.tree.node(id);
            if matches!(node, Node::Array { .. } | Node::Function { .. })
                && mem::take(&mut in_pointer)
            {
                self.write(")")?;
            }
            id = match *node {
                Node::Qualified(inner, _) => inner,
                Node::Pack(items) => self.current_item(items),
                Node::Pointer(to)
                | Node::Reference { to, .. }
                | Node::MemberPointer { member: to, .. } => {
                    in_pointer = true;
                    to
                }
                Node::Array { element, length } => {
                    self.write(if self.out.ends_with(']') { "[" } else { " [" })?;
                    self.whole(length)?;
                    self.write("]")?;
                    element
                }
                Node::Function { returns, parameters, trailer } => {
                    self.descend()?;
                    self.whole(parameters)?;
                    self.tail(returns)?;
                    self.whole(trailer)?;
                    self.depth -= 1;
                    return Some(());
                }
                _ => return Some(()),
            };
        }
    }

    fn form(&mut self, layout: &str, parts: &[Id; MAX_PARTS], role: Role) -> Option<()> {
        self.spend(layout.len())?;
        let was_in_angles = self.in_angles;
        let needs_parentheses = was_in_angles && matches!(role, Role::ClosingAngle(_));
        if needs_parentheses {
            self.write("(")?;
            self.in_angles = false;
        }
        for byte in layout.bytes() {
            match byte {
                b'0'..=b'9' => {
                    self.whole(*parts.get(usize::from(byte - b'0'))?)?;
                    continue;
                }
                b'<' => self.in_angles = true,
                b'(' | b'[' => self.in_angles = false,
                _ => {}
            }
            self.out.push(byte.into());
        }
        self.in_angles = was_in_angles;
        if needs_parentheses { self.write(")") } else { Some(()) }
    }

    fn list(&mut self, items: Items) -> Option<()> {
        let start = self.out.len();
        for &item in self.tree.items(items) {
            let before_comma = self.out.len();
            if before_comma > start {
                self.write(", ")?;
            }
            let before_item = self.out.len();
            self.whole(item)?;
            // An empty pack takes its comma with it.
            if self.out.len() == before_item {
                self.out.truncate(before_comma);
            }
        }
        Some(())
    }

    fn pointer_head(&mut self, to: Id, sigil: &str) -> Option<Tail> {
        let tail = self.head(to)?;
        match tail {
            Tail::Array => self.write(" (")?,
            Tail::Function => self.write("(")?,
            Tail::Nothing | Tail::Enclosed => {}
        }
        self.write(sigil)?;
        Some(if tail == Tail::Nothing { tail } else { Tail::Enclosed })
    }

    fn member_head(&mut self, class: Id, member: Id) -> Option<Tail> {
        let tail = self.head(member)?;
        self.write(if matches!(tail, Tail::Array | Tail::Function) { "(" } else { " " })?;
        self.whole(class)?;
        self.write("::*")?;
        Some(if tail == Tail::Nothing { tail } else { Tail::Enclosed })
    }

    /// A reference to a reference is one reference, which is `&&` only if both were.
    fn collapse_references(&mut self, mut id: Id) -> Option<(Id, &'static str)> {
        let mut sigil = "&&";
        loop {
            self.spend(1)?;
            id = match *self.tree.node(id) {
                Node::Reference { to, is_rvalue } => {
                    sigil = if is_rvalue { sigil } else { "&" };
                    to
                }
                Node::Pack(items) => self.current_item(items),
                _ => return Some((id, sigil)),
            };
        }
    }

    fn declaration(&mut self, of_type: Id, name: Id) -> Option<()> {
        if self.head(of_type)? == Tail::Nothing {
            self.write(" ")?;
        }
        self.whole(name)?;
        self.tail(of_type)
    }

    fn current_item(&mut self, pack: Items) -> Id {
        let items = self.tree.items(pack);
        self.expansion.length.get_or_insert(items.len());
        items.get(self.expansion.index).copied().unwrap_or(Id::EMPTY)
    }

    /// Printing the pattern for the first time is what finds the pack in it, and so the count.
    fn expand(&mut self, pattern: Id) -> Option<()> {
        let outer = mem::take(&mut self.expansion);
        let start = self.out.len();
        self.whole(pattern)?;
        match self.expansion.length {
            None => self.write("...")?,
            Some(0) => self.out.truncate(start),
            Some(length) => {
                for index in 1..length {
                    self.expansion.index = index;
                    self.write(", ")?;
                    self.whole(pattern)?;
                }
            }
        }
        self.expansion = outer;
        Some(())
    }
}
