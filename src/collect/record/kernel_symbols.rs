//! The kernel's symbols, which are read only once an address in it is hit.
//!
//! The kernel takes tenths of a second to list them. Meanwhile samples must go on being unwound, and
//! live stacks being read, so a thread does it and the addresses wait.

use std::thread::{Builder, JoinHandle};

use rustc_hash::FxHashSet;

use super::kernel;
use crate::profile::{Resolver, Side};
use crate::symbols::binary::SymbolTable;

pub struct KernelSymbols {
    /// What gives the table, until the resolver has that.
    read: Option<fn() -> SymbolTable>,
    reader: Option<JoinHandle<SymbolTable>>,
    waiting: FxHashSet<u64>,
}

impl KernelSymbols {
    /// Unless they `are_wanted`, the table is empty.
    pub fn new(are_wanted: bool) -> KernelSymbols {
        let read = if are_wanted { kernel::symbol_table } else { SymbolTable::default };
        KernelSymbols { read: Some(read), reader: None, waiting: FxHashSet::default() }
    }

    #[inline]
    pub fn are_loaded(&self) -> bool {
        self.read.is_none()
    }

    /// Has `address` resolved once they are loaded.
    pub fn resolve_later(&mut self, address: u64) {
        if self.waiting.is_empty() {
            let thread = Builder::new().name("kallsyms".into());
            self.reader = self.read.and_then(|read| thread.spawn(read).ok());
        }
        self.waiting.insert(address);
    }

    /// Loads them, however long that takes.
    pub fn load(&mut self, resolver: &mut Resolver) {
        let Some(read) = self.read.take() else { return };
        let table = self.reader.take().and_then(|reader| reader.join().ok()).unwrap_or_else(read);
        resolver.libraries.set_kernel_symbols(table);
        for address in std::mem::take(&mut self.waiting) {
            resolver.frame(0, address, Side::Kernel);
        }
    }

    /// Resolves the addresses that wait, if the thread has finished or `may_block`.
    pub fn catch_up(&mut self, may_block: bool, resolver: &mut Resolver) {
        let is_ready = self.reader.as_ref().is_none_or(JoinHandle::is_finished);
        if !self.waiting.is_empty() && (is_ready || may_block) {
            self.load(resolver);
        }
    }
}

impl Drop for KernelSymbols {
    /// The thread may have `kptr_restrict` to put back.
    fn drop(&mut self) {
        let _ = self.reader.take().map(JoinHandle::join);
    }
}
