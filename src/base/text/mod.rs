//! Text from outside the program, and numbers in it.

mod files;
mod names;
mod numbers;
mod terminal;

pub use files::{
    byte_lines, is_comment, lines, read_bytes, read_file, read_found_file, uncommented_lines,
};
pub(crate) use names::cat;
pub use names::{MAX_NAME_LEN, clip, lossy, to_path};
pub use numbers::{hex, with_commas};
pub use terminal::{harmless, harmless_but_painted, print_message};
