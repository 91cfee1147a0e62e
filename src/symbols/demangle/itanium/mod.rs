//! C++ names in the Itanium ABI's mangling, spelled as LLVM 19 spells them.
//!
//! Android's tools all print LLVM's spelling and people filter on it, so it is kept even where it
//! is odd. The [`parser`] reads a name once, without backtracking, into a flat [`tree`]; the
//! [`printer`] then walks the tree. The grammar is in chapter 5.1 of the ABI, and the comments
//! here use its `<production>` names.

mod expressions;
mod float;
mod names;
mod operators;
mod parser;
mod printer;
mod rules;
mod templates;
mod tree;
mod types;

/// Back references let a name's text grow exponentially. Printing stops after this many bytes and
/// steps for each byte of input, and after [`MAX_WORK`] in all.
const WORK_PER_BYTE: usize = 1024;
const MAX_WORK: usize = 2 << 20;

/// Which parts of a name its back references count.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Abi,
    /// Up to version 19, LLVM overlooks a template template parameter. What refers to a later part
    /// then gets the wrong type, or the name stays mangled.
    Llvm19,
}

/// The declaration that `name` stands for, if it is a whole and valid mangled name.
pub fn demangle(name: &str, dialect: Dialect) -> Option<String> {
    let (tree, root) = parser::parse(name.strip_prefix("_Z")?, dialect)?;
    printer::print(&tree, root, name.len().saturating_mul(WORK_PER_BYTE).min(MAX_WORK))
}
