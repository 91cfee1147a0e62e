//! Leaves 5,000 bytes unreleased, in a vector that has grown.

use std::hint::black_box;

#[inline(never)]
fn by_vec() {
    let mut bytes = black_box(Vec::<u8>::with_capacity(10));
    bytes.reserve_exact(5000);
    black_box(bytes.leak());
}

fn main() {
    by_vec();
}
