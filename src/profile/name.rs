//! Names that are compared by their address.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use crate::base::text;

/// A name interned by `Tables::name`, so that it is hashed and compared by its address.
///
/// As a `str`, it has U+FFFD for what is not UTF-8. Output that can hold any byte takes
/// [`Name::raw`].
#[derive(Clone)]
pub struct Name(Rc<Spelling>);

struct Spelling {
    raw: Box<[u8]>,
    text: String,
}

impl Name {
    pub(super) fn new(raw: &[u8]) -> Name {
        Name(Rc::new(Spelling { raw: raw.into(), text: text::lossy(raw) }))
    }

    /// The bytes that were recorded.
    pub fn raw(&self) -> &[u8] {
        &self.0.raw
    }
}

impl Eq for Name {}

impl PartialEq for Name {
    fn eq(&self, other: &Name) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Rc::as_ptr(&self.0).hash(state);
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Name) -> Ordering {
        if self == other { Ordering::Equal } else { self.raw().cmp(other.raw()) }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Name) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.text
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.text.fmt(f)
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}
