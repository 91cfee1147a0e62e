//! Telling the wrappers of `malloc` from the code that wanted the memory.

use regex::Regex;

use crate::base::intern::Memo;
use crate::profile::stacks::StackId;
use crate::profile::tables::{FrameId, Tables};
use crate::symbols::demangle::demangle;

/// How their names begin.
const WRAPPERS: [&str; 20] = [
    "reallocarray",
    "__libc_reallocarray",
    "operator new",
    "__gnu_cxx::new_allocator<",
    "std::__new_allocator<",
    "std::allocator<",
    "std::allocator_traits<",
    "std::__1::allocator<",
    "std::__1::allocator_traits<",
    "std::__ndk1::allocator<",
    "std::__ndk1::allocator_traits<",
    "__rust_alloc",
    "__rust_realloc",
    "__rdl_",
    "__rustc::",
    "std::sys::alloc::",
    "std::alloc::",
    "alloc::alloc::",
    "alloc::raw_vec::",
    "core::alloc::",
];

pub struct AllocatorFrames {
    /// The program's own.
    further: Vec<Regex>,
    verdicts: Memo<FrameId, bool>,
}

impl AllocatorFrames {
    pub fn new(further: Vec<Regex>) -> AllocatorFrames {
        AllocatorFrames { further, verdicts: Memo::default() }
    }

    /// `stack` without the wrappers that it ends in, and how many those were. One frame is always left.
    pub fn strip(&mut self, stack: StackId, tables: &Tables) -> (StackId, usize) {
        let (mut rest, mut count) = (stack, 0);
        while let Some((caller, frame)) = tables.stacks.pop(rest) {
            let is_own =
                || self.further.iter().any(|it| it.is_match(&tables.function_of(frame).name));
            if !*self.verdicts.get(frame, || is_wrapper(tables.mangled_name(frame)) || is_own()) {
                return (rest, count);
            }
            (rest, count) = (caller, count + 1);
        }
        (stack, 0)
    }
}

fn is_wrapper(mangled: &str) -> bool {
    let name = demangle(mangled);
    // A Rust method is named `<Type as Trait>::method`.
    let name = name.trim_start_matches('<');
    WRAPPERS.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_are_known_by_their_mangled_names() {
        let rust = "_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE";
        for name in ["_Znwm", "_ZnamRKSt9nothrow_t", "__rdl_alloc_zeroed", rust] {
            assert!(is_wrapper(name), "{name}");
        }
        for name in ["strdup", "_ZN4PoolnwEm", "allocate_frame"] {
            assert!(!is_wrapper(name), "{name}");
        }
    }
}
