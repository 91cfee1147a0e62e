//! Views of a profile that keep each sample, for other tools to read.

pub mod samples;
