//! Small integer handles for values that repeat.

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Index;

use rustc_hash::FxHashMap;

/// A typed index into an [`Interner`] or a table beside one.
pub trait Handle: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares a [`Handle`] type.
macro_rules! handle {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident;) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(u32);

        impl $crate::intern::Handle for $name {
            fn from_index(index: usize) -> Self {
                $name(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use handle;

/// Gives equal values the same handle, numbered in order of first appearance.
pub struct Interner<H, T> {
    values: Vec<T>,
    indices: FxHashMap<T, u32>,
    handle: PhantomData<H>,
}

impl<H, T> Default for Interner<H, T> {
    fn default() -> Self {
        Interner { values: Vec::new(), indices: FxHashMap::default(), handle: PhantomData }
    }
}

impl<H: Handle, T: Clone + Eq + Hash> Interner<H, T> {
    pub fn intern(&mut self, value: T) -> H {
        let index = self.indices.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        });
        H::from_index(*index as usize)
    }

    /// Like [`Interner::intern`], but copies `value` only when it is new.
    pub fn intern_ref<Q>(&mut self, value: &Q) -> H
    where
        Q: Eq + Hash + ?Sized,
        T: Borrow<Q> + for<'a> From<&'a Q>,
    {
        match self.indices.get(value) {
            Some(&index) => H::from_index(index as usize),
            None => self.intern(value.into()),
        }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (H, &T)> {
        self.values.iter().enumerate().map(|(index, value)| (H::from_index(index), value))
    }
}

impl<H: Handle, T> Index<H> for Interner<H, T> {
    type Output = T;

    fn index(&self, handle: H) -> &T {
        &self.values[handle.index()]
    }
}

/// Something worked out once for each handle, when first asked for.
#[derive(Clone)]
pub struct Memo<H, T>(Vec<Option<T>>, PhantomData<H>);

impl<H, T> Default for Memo<H, T> {
    fn default() -> Self {
        Memo(Vec::new(), PhantomData)
    }
}

impl<H: Handle, T> Memo<H, T> {
    #[inline]
    pub fn get(&mut self, handle: H, compute: impl FnOnce() -> T) -> &mut T {
        if self.0.len() <= handle.index() {
            self.make_room(handle);
        }
        self.0[handle.index()].get_or_insert_with(compute)
    }

    #[cold]
    fn make_room(&mut self, handle: H) {
        self.0.resize_with(handle.index() + 1, || None);
    }
}
