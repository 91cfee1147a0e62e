//! The files that we read and write.

pub mod branch_list;
pub mod perfdata;
pub mod spe;
pub mod trace;
