//! Made-up recordings whose stacks are given by the names of their functions.

use std::ops::{Deref, DerefMut};

use super::made_up::{ELF, MadeUp};

const MAPPED_AT: u64 = 0x7000_0000;

/// One process, 100, with one library. A function called `?` has no symbol.
pub struct ByName {
    file: MadeUp,
    library: &'static str,
    functions: Vec<&'static str>,
}

impl ByName {
    /// With `sched:sched_switch` among `events`, it is a recording of off-CPU time.
    pub fn new(events: &[&str], library: &'static str) -> ByName {
        let mut file = MadeUp::with_events("other", events.len() as u64);
        let names: Vec<_> = (0..).zip(events).map(|(at, name)| format!("{name},1,{at}")).collect();
        file.meta("trace_offcpu", &events.contains(&"sched:sched_switch").to_string());
        file.meta("event_type_info", &names.join("\n"));
        file.thread(100, 100, "app").map(MAPPED_AT, 0x1000, library).time = 1_000_000_000;
        ByName { file, library, functions: Vec::new() }
    }

    /// Goes on in another thread of the process.
    pub fn thread(&mut self, tid: u32, name: impl AsRef<[u8]>) -> &mut ByName {
        self.file.tid = tid;
        self.file.name(name);
        self
    }

    /// `stack` is outermost first.
    pub fn samples(&mut self, count: usize, weight: u64, stack: &[&'static str]) -> &mut ByName {
        let mut chain = Vec::new();
        for &name in stack.iter().rev() {
            if name != "?" && !self.functions.contains(&name) {
                self.functions.push(name);
            }
            let index = self.functions.iter().position(|&it| it == name).unwrap_or(0xf);
            chain.push(MAPPED_AT + 0x100 * index as u64 + if chain.is_empty() { 4 } else { 8 });
        }
        (0..count).for_each(|_| _ = self.file.sample(weight, &chain));
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.file.clone().library(MAPPED_AT, self.library, ELF, &self.functions).bytes()
    }
}

impl Deref for ByName {
    type Target = MadeUp;

    fn deref(&self) -> &MadeUp {
        &self.file
    }
}

impl DerefMut for ByName {
    fn deref_mut(&mut self) -> &mut MadeUp {
        &mut self.file
    }
}
