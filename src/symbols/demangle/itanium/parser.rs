//! The parser's state, and the tokens and repetitions that the grammar is made of.
//!
//! The productions are further methods of [`Parser`], in the files beside this one. Each returns
//! `None` if the name is not valid, which ends the parse: no state needs restoring on that path.

use super::Dialect;
use super::tree::{Id, Tree};

/// Enough for templates nested more than a hundred deep, and for a small thread's stack.
const MAX_DEPTH: u32 = 384;

/// Parses all that follows the `_Z`, and returns the tree with its root.
pub fn parse(input: &str, dialect: Dialect) -> Option<(Tree<'_>, Id)> {
    let attempt = |converts_to_instance| {
        parse_with(input, Templates { dialect, converts_to_instance, ..Templates::default() })
    };
    // In `cv S_ I…E` the arguments may be the operator's or the type's. LLVM tries only the first.
    attempt(false).or_else(|| input.contains("cv").then(|| attempt(true))?)
}

fn parse_with(input: &str, templates: Templates) -> Option<(Tree<'_>, Id)> {
    let mut parser = Parser {
        input,
        position: 0,
        depth: 0,
        open_lists: Vec::with_capacity(16),
        tree: Tree::new(),
        substitutions: Vec::with_capacity(32),
        templates,
    };
    let mut root = parser.encoding()?;
    // Compilers name the pieces and copies of a function `.cold`, `.part.0` and so on.
    if parser.peek() == b'.' {
        let suffix = parser.tree.text(input.get(parser.position..)?)?;
        root = parser.tree.form("0 (1)", &[root, suffix])?;
    } else if !parser.rest().is_empty() {
        return None;
    }
    Some((parser.tree, root))
}

/// A method that parses one production.
pub type Production<'a> = fn(&mut Parser<'a>) -> Option<Id>;

pub struct Parser<'a> {
    input: &'a str,
    position: usize,
    depth: u32,
    /// The items so far of every unfinished list, outermost first.
    open_lists: Vec<Id>,
    pub tree: Tree<'a>,
    /// What `S_`, `S0_`, `S1_` and so on refer back to.
    pub substitutions: Vec<Id>,
    pub templates: Templates,
}

/// What template parameters mean at the point that the parser has reached.
#[derive(Default)]
pub struct Templates {
    pub dialect: Dialect,
    /// The arguments of each template in scope, outermost first.
    pub levels: Vec<Vec<Id>>,
    /// The level of the lambda whose signature is being read. Its `auto`s are never declared.
    pub lambda_level: Option<usize>,
    /// Constraints can refer to levels that the name lacks, so their parameters print as mangled.
    pub in_constraint: bool,
    /// In `operator T<int>()` the arguments are the operator's, not `T`'s.
    pub in_conversion: bool,
    /// Whether they are the type's after all, if that is a substitution.
    pub converts_to_instance: bool,
    /// In a conversion, `T` is used before its argument is known.
    pub arguments_follow: bool,
    /// Such uses, each with the index of its argument.
    pub unbound: Vec<(Id, usize)>,
    /// How many parameters of each kind have been given names.
    pub invented: [u32; 3],
}

impl<'a> Parser<'a> {
    pub fn rest(&self) -> &'a [u8] {
        self.input.as_bytes().get(self.position..).unwrap_or_default()
    }

    /// The next byte, or 0 at the end.
    pub fn peek(&self) -> u8 {
        self.input.as_bytes().get(self.position).copied().unwrap_or(0)
    }

    pub fn skip(&mut self, bytes: usize) {
        self.position += bytes;
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.position += usize::from(found);
        found
    }

    pub fn eat_code(&mut self, code: &str) -> bool {
        let rest = self.rest();
        // Codes are too short for a call to `memcmp` to pay.
        let found = rest.len() >= code.len() && code.bytes().zip(rest).all(|(a, &b)| a == b);
        if found {
            self.skip(code.len());
        }
        found
    }

    pub fn expect(&mut self, byte: u8) -> Option<()> {
        self.eat(byte).then_some(())
    }

    pub fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let start = self.position;
        self.skip(self.rest().iter().take_while(|byte| wanted(byte)).count());
        self.input.get(start..self.position).unwrap_or_default()
    }

    /// The decimal digits that come next, if any do.
    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// `<number>`, in which an `n` is the minus sign.
    pub fn number(&mut self) -> Option<Id> {
        let is_negative = self.eat(b'n');
        match self.digits() {
            "" => None,
            digits => {
                let magnitude = self.tree.text(digits)?;
                if is_negative { self.tree.form("-0", &[magnitude]) } else { Some(magnitude) }
            }
        }
    }

    /// The value of one or more digits, of which those above 9 are capital letters.
    fn value(&mut self, radix: usize) -> Option<usize> {
        let mut value = None;
        loop {
            let digit = match self.peek() {
                byte @ b'0'..=b'9' => byte - b'0',
                byte @ b'A'..=b'Z' if radix > 10 => byte - b'A' + 10,
                _ => return value,
            };
            value = Some(value.unwrap_or(0).checked_mul(radix)?.checked_add(digit.into())?);
            self.skip(1);
        }
    }

    /// An index that counts `_`, `0_`, `1_` and so on.
    pub fn index(&mut self, radix: usize) -> Option<usize> {
        let index = if self.peek() == b'_' { 0 } else { self.value(radix)?.checked_add(1)? };
        self.expect(b'_')?;
        Some(index)
    }

    /// `<source-name>`: a length, then an identifier of that many bytes.
    pub fn source_name(&mut self) -> Option<Id> {
        let length = self.value(10).filter(|&length| length > 0)?;
        let identifier = self.input.get(self.position..)?.get(..length)?;
        self.skip(length);
        let is_anonymous = identifier.starts_with("_GLOBAL__N");
        self.tree.text(if is_anonymous { "(anonymous namespace)" } else { identifier })
    }

    /// The input that `production` reads, with whatever it returns.
    pub fn spelled<T>(&mut self, production: impl FnOnce(&mut Self) -> T) -> (&'a str, T) {
        let start = self.position;
        let parsed = production(self);
        (self.input.get(start..self.position).unwrap_or_default(), parsed)
    }

    /// Runs `production` one level deeper. Every cycle in the grammar passes through here.
    pub fn nested(&mut self, production: impl FnOnce(&mut Self) -> Option<Id>) -> Option<Id> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let parsed = production(self);
        self.depth -= 1;
        parsed
    }

    /// A list of `item`s, up to where `is_end` holds of the input that is left.
    pub fn list_until(&mut self, is_end: fn(&[u8]) -> bool, item: Production<'a>) -> Option<Id> {
        let start = self.open_lists.len();
        while !is_end(self.rest()) {
            let item = item(self)?;
            self.open_lists.push(item);
        }
        let list = self.tree.list(&self.open_lists[start..]);
        self.open_lists.truncate(start);
        list
    }

    /// A list of `item`s and the `E` that ends it.
    pub fn list(&mut self, item: Production<'a>) -> Option<Id> {
        self.closed_by(b'E', |parser| parser.list_until(|rest| rest.starts_with(b"E"), item))
    }

    /// A list of `item`s and the `_` that ends it.
    pub fn inner_list(&mut self, item: Production<'a>) -> Option<Id> {
        self.closed_by(b'_', |parser| parser.list_until(|rest| rest.starts_with(b"_"), item))
    }

    pub fn closed_by(
        &mut self,
        end: u8,
        production: impl FnOnce(&mut Self) -> Option<Id>,
    ) -> Option<Id> {
        let parsed = production(self)?;
        self.expect(end)?;
        Some(parsed)
    }

    /// Makes `id` the next thing that a substitution can refer back to.
    pub fn remember(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }
}
