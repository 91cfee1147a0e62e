//! The kernel's symbols, which come from more places than a library's.

use std::rc::Rc;

use super::Binary;
use crate::binary::{SymbolTable, parse_kallsyms};
use crate::build_id::BuildId;
use crate::text;

/// What recordings call the kernel's image.
pub const KERNEL_PATH: &str = "[kernel.kallsyms]";

/// The build id of the kernel that we run under.
pub fn running_kernel_build_id() -> Option<BuildId> {
    BuildId::from_notes(&std::fs::read("/sys/kernel/notes").ok()?)
}

/// What is known of the kernel's symbols before any are needed.
#[derive(Default)]
pub(super) struct KernelSources {
    pub vmlinux: Option<Rc<Binary>>,
    /// From `--kallsyms`, which wins, or else from the recording.
    pub kallsyms: Option<Rc<SymbolTable>>,
}

impl KernelSources {
    /// The symbols at their run-time addresses.
    pub fn run_time_symbols(&self, expected: Option<BuildId>) -> Rc<SymbolTable> {
        self.kallsyms.clone().unwrap_or_else(|| {
            // Only the very kernel that was recorded may lend us its own list.
            let is_running = expected.is_some() && expected == running_kernel_build_id();
            let list = is_running.then(|| std::fs::read("/proc/kallsyms").ok()).flatten();
            Rc::new(parse_kallsyms(&text::decode(&list.unwrap_or_default())).0)
        })
    }
}
