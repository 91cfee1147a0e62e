//! Small integer handles for values that repeat.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxHasher;

/// Multiplying by this mixes every bit of a number into the high bits.
pub const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The slots of a cache. With their number in the type, a hash's high bits need no bounds check.
pub fn boxed_array<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    vec![value; N].try_into().ok().expect("it has N elements")
}

/// A typed index into an [`Interner`] or a table beside one.
pub trait Handle: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares [`Handle`] types.
macro_rules! handle {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(u32);

        impl $crate::base::intern::Handle for $name {
            fn from_index(index: usize) -> Self {
                $name(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}
pub(crate) use handle;

/// Gives equal values the same handle, numbered in order of first appearance.
pub struct Interner<H, T> {
    values: Vec<T>,
    slots: HashTable<Slot>,
    handle: PhantomData<H>,
}

/// Where a value is. Slots are small so that their table stays in the CPU's cache, and they keep
/// the hash so that it grows without reading any value.
#[derive(Clone, Copy)]
struct Slot {
    index: u32,
    hash: ShortHash,
}

impl Slot {
    fn insert_into(self, slots: &mut HashTable<Slot>) {
        slots.insert_unique(self.hash.widened(), self, |slot| slot.hash.widened());
    }
}

#[derive(Clone, Copy)]
struct ShortHash(u32);

impl ShortHash {
    #[inline(always)]
    fn of(value: impl Hash) -> ShortHash {
        let mut hasher = FxHasher::default();
        value.hash(&mut hasher);
        ShortHash(hasher.finish() as u32)
    }

    /// The table takes a position from the low bits and a tag from the high ones, so all must vary.
    fn widened(self) -> u64 {
        u64::from(self.0).wrapping_mul(GOLDEN_RATIO)
    }
}

impl<H, T> Default for Interner<H, T> {
    fn default() -> Self {
        Interner { values: Vec::new(), slots: HashTable::new(), handle: PhantomData }
    }
}

impl<H: Handle, T: Eq + Hash> Interner<H, T> {
    #[inline]
    pub fn intern(&mut self, value: T) -> H {
        let hash = ShortHash::of(&value);
        self.find(hash, &value).unwrap_or_else(|| self.add(hash, value))
    }

    /// Like [`Interner::intern`], but copies `value` only when it is new.
    pub fn intern_ref<Q>(&mut self, value: &Q) -> H
    where
        Q: Eq + Hash + ?Sized,
        T: Borrow<Q> + for<'a> From<&'a Q>,
    {
        let hash = ShortHash::of(value);
        self.find(hash, value).unwrap_or_else(|| self.add(hash, value.into()))
    }

    #[inline]
    fn find<Q: Eq + ?Sized>(&self, hash: ShortHash, value: &Q) -> Option<H>
    where
        T: Borrow<Q>,
    {
        let is_it = |slot: &Slot| self.values[slot.index as usize].borrow() == value;
        self.slots.find(hash.widened(), is_it).map(|slot| H::from_index(slot.index as usize))
    }

    fn add(&mut self, hash: ShortHash, value: T) -> H {
        let index = self.values.len();
        self.values.push(value);
        Slot { index: index as u32, hash }.insert_into(&mut self.slots);
        H::from_index(index)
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
    #[inline(always)]
    pub fn get(&mut self, handle: H, compute: impl FnOnce() -> T) -> &mut T {
        if self.peek(handle).is_none() {
            self.fill(handle, compute);
        }
        self.0[handle.index()].as_mut().expect("it was filled")
    }

    #[inline(always)]
    pub fn peek(&self, handle: H) -> Option<&T> {
        self.0.get(handle.index())?.as_ref()
    }

    #[cold]
    fn fill(&mut self, handle: H, compute: impl FnOnce() -> T) {
        self.0.resize_with(self.0.len().max(handle.index() + 1), || None);
        self.0[handle.index()] = Some(compute());
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    handle! {
        struct Id;
    }

    #[test]
    fn a_value_keeps_its_handle_as_the_table_grows_whether_owned_or_borrowed() {
        let mut names = Interner::<Id, Rc<str>>::default();
        for number in 0..10_000 {
            assert_eq!(names.intern(number.to_string().into()).index(), number);
        }
        for number in 0..10_000 {
            let id = names.intern_ref(number.to_string().as_str());
            assert_eq!((id.index(), &*names[id]), (number, number.to_string().as_str()));
        }
        assert_eq!(names.len(), 10_000);
    }

    #[test]
    fn values_with_the_same_hash_stay_apart() {
        #[derive(PartialEq, Eq)]
        struct Colliding(usize);
        impl Hash for Colliding {
            fn hash<S: Hasher>(&self, _: &mut S) {}
        }
        let mut values = Interner::<Id, Colliding>::default();
        for number in (0..100).chain(0..100) {
            assert_eq!(values.intern(Colliding(number)).index(), number);
        }
    }
}
