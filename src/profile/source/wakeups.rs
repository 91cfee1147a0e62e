//! Resolving a recording's wake-ups.

use rustc_hash::FxHashMap;

use super::callchain::CallChains;
use super::context::{Context, Step};
use crate::formats::perfdata::extension::{WakeContext, Wakeup};
use crate::profile::stacks::StackId;
use crate::profile::tables::{Tables, TaskId, Thread};
use crate::profile::wait::Waker;

/// The most that ftrace's record of a tracepoint's hit may precede perf's.
const ONE_HIT: u64 = 200_000;

#[derive(Default)]
pub struct Wakeups {
    /// By waker, the wakee of its latest wake-up, while that lacks a stack.
    bare: FxHashMap<u32, (u32, Waker)>,
}

impl Wakeups {
    pub fn resolve(
        &mut self,
        wakeup: &Wakeup,
        chains: &mut CallChains,
        context: &mut Context,
    ) -> Option<Step> {
        let &Wakeup { time, wakee, cpu, pid, tid, name, .. } = wakeup;
        let Context { resolver, threads, .. } = context;
        let stack = wakeup.as_sample().map_or(StackId::EMPTY, |sample| {
            let frames = chains.frames(&sample, resolver);
            resolver.tables.stacks.intern(frames)
        });
        if wakee == 0 {
            let is_same_hit = |it: &Waker| it.cpu == cpu && time.wrapping_sub(it.time) <= ONE_HIT;
            let (tid, waker) = self.bare.remove(&tid).filter(|(_, waker)| is_same_hit(waker))?;
            return Some(Step::Wakeup { tid, waker: Waker { stack, ..waker } });
        }
        let is_thread = match wakeup.context {
            WakeContext::Thread => true,
            WakeContext::SoftIrq => is_own_softirq(stack, &resolver.tables),
            WakeContext::HardIrq => false,
        };
        // The recorder takes a thread for a stranger from its exit record on.
        let thread = (is_thread && tid != 0).then(|| match (threads.exiting(tid, time), name) {
            (Some(pid), _) => threads.get(pid, tid, resolver),
            (_, []) => threads.get(pid, tid, resolver),
            _ => {
                let (name, tables) = (resolver.tables.name(name), &mut resolver.tables);
                let [pid, tid] = [pid, tid].map(TaskId::first);
                tables.threads.intern(Thread { pid, tid, process_name: name.clone(), name })
            }
        });
        let stack = if is_thread { stack } else { kernel_part(stack, &mut resolver.tables) };
        let waker = Waker { time, cpu, thread, stack };
        if thread.is_some() && stack == StackId::EMPTY {
            self.bare.insert(tid, (wakee, waker));
        }
        Some(Step::Wakeup { tid: wakee, waker })
    }
}

/// Whether a thread ran the softirq as a part of its own system call, as a send on loopback does.
fn is_own_softirq(stack: StackId, tables: &Tables) -> bool {
    tables.stacks.frames(stack).any(|it| tables.mangled_name(it) == "__local_bh_enable_ip")
}

/// What an interrupt broke into has nothing to do with whom it woke.
fn kernel_part(stack: StackId, tables: &mut Tables) -> StackId {
    let frames = Vec::from_iter(tables.stacks.frames(stack).take_while(|&it| tables[it].in_kernel));
    tables.stacks.intern(&frames)
}
