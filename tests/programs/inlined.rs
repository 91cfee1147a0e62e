//! Hot code that is inlined several levels deep.

#[inline(always)]
fn scramble(x: u32) -> u32 {
    (x ^ (x >> 7)).wrapping_mul(2_654_435_761)
}

#[inline(never)]
fn churn(values: &mut [u32]) -> u32 {
    values.iter_mut().for_each(|value| *value = scramble(*value).wrapping_add(1));
    values.sort_unstable();
    values.iter().fold(0, |sum, &value| scramble(sum ^ value))
}

fn main() {
    let mut values: Vec<u32> = (0..2000).collect();
    for _ in 0..5000 {
        std::hint::black_box(churn(&mut values));
    }
}
