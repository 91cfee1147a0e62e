//! Following the allocator with uprobes, which needs root but nothing of the program.
//!
//! The kernel drops most unsampled calls ([`bpf_sampler`]). The drain thread pairs the others with
//! their returns ([`calls`]) and keeps only the sampled blocks ([`tracker`]).

mod allocators;
mod backpressure;
mod bpf_sampler;
mod calls;
mod source;
mod tracker;

pub use source::Probed;
