//! Samples in BPF, so an unsampled allocation emits nothing.
//!
//! A BPF program decides at the entry of a thread's outermost call whether to sample it. The
//! decision also covers the allocator's nested calls, and the returns. Only the tracker knows which
//! blocks are sampled, so it gets every `free`, and for an unsampled `realloc` the entry and a
//! return without a stack.

use std::{io, thread};

use anyhow::{Context, Result};

use super::calls::{Convention, Probe};
use crate::collect::record::anchors::open_idle;
use crate::collect::record::heap::functions::Signature;
use crate::collect::{EventSet, OpenEvent};
use crate::events::EventType;
use crate::sys::PerfFd;
use crate::sys::bpf::Operation::{Add, Multiply, ShiftLeft, ShiftRight, Subtract};
use crate::sys::bpf::Register::{self, Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use crate::sys::bpf::Test::{Above, AtLeast, AtMost, Equal, NotEqual};
use crate::sys::bpf::{Code, Helper, Map, Program};

// The map holds each thread's latest outermost call: the caller's stack pointer, whether it is
// sampled, and for how many more nested calls that holds, which is 0 once it has returned.
const CALL_SP: i16 = 0;
const CALL_HAS_WON: i16 = 8;
const CALL_INNER_LEFT: i16 = 16;
const CALL_SIZE: i16 = 24;

// Beyond any real allocator. These limits expire a call that never returned, as when `exec` killed
// its thread and took over the ids.
const MOST_INNER_CALLS: i32 = 4096;
const MOST_INNER_STACK: i32 = 64 << 10;

/// A thread is forgotten only once this many others have allocated since.
const THREADS: u32 = 8192;

// Offsets in the BPF stack.
const KEY: i16 = -8;
const NEW_CALL: i16 = KEY - CALL_SIZE;

// Callee-saved BPF registers.
const SAVED_REGISTERS: Register = R6;
const SP: Register = R7;
const IS_SAMPLED: Register = R8;
const SIZE: Register = R9;

/// The programs, each with the probe that it is for.
pub struct BpfSampler(Vec<(Probe, Program)>);

impl BpfSampler {
    /// `None` if the kernel has no BPF, or for an `interval` of 1, which samples every call.
    pub fn load(convention: Convention, interval: u32) -> Option<BpfSampler> {
        let explain = |error: &io::Error| {
            log::info!(
                "Cannot use BPF: {error}. The figures are as good without, but the target is \
                 slowed more; a smaller --stack-size helps."
            )
        };
        (interval > 1)
            .then(|| BpfSampler::try_load(convention, interval))?
            .inspect_err(explain)
            .ok()
    }

    fn try_load(convention: Convention, interval: u32) -> io::Result<BpfSampler> {
        let calls = Map::new(8, CALL_SIZE as u32, THREADS)?;
        let mut programs = Vec::new();
        for probe in Probe::ALL {
            let code = match probe {
                Probe::Entry(Signature::Free) => continue,
                Probe::Entry(signature) => at_entry(&calls, convention, signature, interval),
                Probe::BareReturn => at_bare_return(&calls, convention),
                Probe::Return => at_return(&calls, convention),
            };
            programs.push((probe, Program::load(&code)?));
        }
        Ok(BpfSampler(programs))
    }

    /// `events` are those of `probes`, and not yet enabled.
    pub fn attach(
        self,
        events: &EventSet,
        probes: &[(Probe, EventType)],
    ) -> Result<ProgramHolders> {
        let mut holders = Vec::new();
        for (probe, event) in probes {
            let Some((_, program)) = self.0.iter().find(|it| it.0 == *probe) else { continue };
            // Any thread will do that has the probes anyway, even one that ends later.
            let open = |open: &OpenEvent| open_idle(event, open.scope).ok();
            let holder = events.fds().iter().find_map(open).context("the target has ended")?;
            holder.set_program(program).context("cannot attach a BPF program to a probe")?;
            holders.push(holder);
        }
        Ok(ProgramHolders(holders))
    }
}

/// Idle events that keep the programs attached. The recording events cannot: they are inherited,
/// and the kernel detaches a program as soon as any child's copy of its event is freed.
pub struct ProgramHolders(Vec<PerfFd>);

impl Drop for ProgramHolders {
    /// Closes them in parallel, since each close waits for an RCU grace period.
    fn drop(&mut self) {
        thread::scope(|scope| {
            for holder in self.0.drain(..) {
                // Without a thread, it is closed here.
                let _ = thread::Builder::new().spawn_scoped(scope, move || drop(holder));
            }
        });
    }
}

/// The prologue of every program. `R0` then points at the thread's call, or is 0.
fn find_call(calls: &Map, convention: Convention) -> Code {
    let mut code = Code::default();
    code.set(SAVED_REGISTERS, R1);
    code.load(SP, SAVED_REGISTERS, convention.sp.saved);
    code.call(Helper::Thread);
    code.store(Frame, KEY, R0);
    code.set_to_map(R1, calls);
    code.set_to_address(R2, Frame, KEY);
    code.call(Helper::Find);
    code
}

/// Writes `body` for when there is a call, and the hit is its own or within it. `R1` then has how
/// far down the stack from the call it is.
fn when_within_call(code: &mut Code, body: impl FnOnce(&mut Code)) {
    code.when((R0, NotEqual, 0), |code| {
        code.load(R1, R0, CALL_SP);
        code.apply(Subtract, R1, SP);
        code.when((R1, AtMost, MOST_INNER_STACK), |code| {
            code.load(IS_SAMPLED, R0, CALL_HAS_WON);
            body(code);
        });
    });
}

fn at_entry(calls: &Map, convention: Convention, signature: Signature, interval: u32) -> Code {
    let mut code = find_call(calls, convention);
    code.apply(Add, SP, i32::from(convention.pushed));
    when_within_call(&mut code, |code| {
        code.load(R1, R0, CALL_INNER_LEFT);
        code.when((R1, Above, 0), |code| {
            code.apply(Add, R1, -1);
            code.store(R0, CALL_INNER_LEFT, R1);
            code.exit_with(IS_SAMPLED);
        });
    });

    draw(&mut code, convention, signature, interval);
    code.store(Frame, NEW_CALL + CALL_SP, SP);
    code.store(Frame, NEW_CALL + CALL_HAS_WON, IS_SAMPLED);
    code.store(Frame, NEW_CALL + CALL_INNER_LEFT, MOST_INNER_CALLS);
    code.set_to_map(R1, calls);
    code.set_to_address(R2, Frame, KEY);
    code.set_to_address(R3, Frame, NEW_CALL);
    code.set(R4, 0);
    code.call(Helper::Insert);
    if signature == Signature::Realloc {
        code.exit_with(1);
    } else {
        code.exit_with(IS_SAMPLED);
    }
    code
}

/// Sets `IS_SAMPLED` if a random number below `interval` is below the size too, or is 0.
fn draw(code: &mut Code, convention: Convention, signature: Signature, interval: u32) {
    code.set(IS_SAMPLED, 1);
    code.set(SIZE, 1);
    for &index in signature.size_factors() {
        code.load(R1, SAVED_REGISTERS, convention.arguments[index].saved);
        code.apply(Multiply, SIZE, R1);
    }
    code.call(Helper::Random);
    code.apply(ShiftLeft, R0, 32);
    code.apply(ShiftRight, R0, 32);
    code.set_unsigned(R1, interval);
    code.apply(Multiply, R0, R1);
    code.apply(ShiftRight, R0, 32);
    code.when((R0, AtLeast, SIZE), |code| {
        code.when((R0, Above, 0), |code| code.set(IS_SAMPLED, 0))
    });
}

/// A return of no known call passes, and the tracker sees whether it has any use for it.
fn at_return(calls: &Map, convention: Convention) -> Code {
    let mut code = find_call(calls, convention);
    when_within_call(&mut code, |code| {
        code.when((R1, Equal, 0), |code| code.store(R0, CALL_INNER_LEFT, 0));
        code.exit_with(IS_SAMPLED);
    });
    code.exit_with(1);
    code
}

/// It leaves the call as it is, so the two probes of a return may fire in either order.
fn at_bare_return(calls: &Map, convention: Convention) -> Code {
    let mut code = find_call(calls, convention);
    when_within_call(&mut code, |code| {
        code.when((R1, Equal, 0), |code| {
            code.when((IS_SAMPLED, Equal, 0), |code| code.exit_with(1))
        });
    });
    code.exit_with(0);
    code
}
