//! What can be counted: event names, modifiers, PMU tables and tracepoint formats.

mod builtin;

#[allow(unused_imports)]
pub use builtin::builtin_name;
