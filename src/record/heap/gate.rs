//! Making the [sampler's](super::sampler) draw in the kernel, so that a call that loses it costs no
//! record and no copy of the stack.
//!
//! A BPF program draws at the entry of a thread's outermost call. The verdict then holds for the
//! calls that the allocator makes of itself, and for the returns. Every `free` passes, and so does
//! the `realloc` of a block, since only the tracker knows which blocks are sampled.

use std::io;

use anyhow::{Context, Result};

use super::calls::{Convention, Probe, Request, Signature};
use crate::collect::EventSet;
use crate::sys::bpf::Operation::{Add, Multiply, ShiftLeft, ShiftRight};
use crate::sys::bpf::Register::{self, Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use crate::sys::bpf::Test::{Above, AtLeast, AtMost, Equal, NotEqual};
use crate::sys::bpf::{Code, Helper, Map, Program};

// The map has a thread's latest outermost call: the caller's stack pointer, whether it passes, and
// for how many more inner calls that holds, which is 0 once it has returned.
const CALL_SP: i16 = 0;
const CALL_PASSES: i16 = 8;
const CALL_INNER_LEFT: i16 = 16;
const CALL_SIZE: i16 = 24;

/// No allocator goes this far. It ends the verdict on a call that never returned, as when its
/// thread was killed and the ids were reused.
const MOST_INNER_CALLS: i32 = 16;

/// A thread is forgotten only once this many others have allocated since.
const THREADS: u32 = 8192;

// What the programs keep on their stack.
const KEY: i16 = -8;
const NEW_CALL: i16 = KEY - CALL_SIZE;

// And in the registers that last across a call.
const SAVED_REGISTERS: Register = R6;
const SP: Register = R7;
const PASSES: Register = R8;
const SIZE: Register = R9;

/// The size for which the gate draws, unless it lets such a call through without a draw.
pub fn drawn_size(request: Request) -> Option<u64> {
    (request.replaces == 0).then_some(request.size)
}

/// Puts the gate before `events`, which are those of `probes` and not yet enabled. Says whether it
/// did: a kernel may have no BPF, and with an `interval` of 1 every call wins.
pub fn install(
    events: &EventSet,
    probes: impl Iterator<Item = Probe>,
    convention: Convention,
    interval: u32,
) -> Result<bool> {
    if interval == 1 {
        return Ok(false);
    }
    let programs = match load(probes, convention, interval) {
        Ok(programs) => programs,
        Err(error) => {
            log::info!(
                "Cannot use BPF: {error}. The figures are as good without, but the target is \
                 slowed more; a smaller --stack-size helps."
            );
            return Ok(false);
        }
    };
    for (event, program) in programs {
        let open = events.fds().iter().find(|open| open.event == event);
        let open = open.context("a probe has no open event")?;
        open.fd.set_program(&program).context("cannot attach a BPF program to a probe")?;
    }
    Ok(true)
}

/// The programs, each with the index of its probe.
fn load(
    probes: impl Iterator<Item = Probe>,
    convention: Convention,
    interval: u32,
) -> io::Result<Vec<(usize, Program)>> {
    let calls = Map::new(8, CALL_SIZE as u32, THREADS)?;
    let mut programs = Vec::new();
    for (index, probe) in probes.enumerate() {
        let code = match probe {
            Probe::Entry(Signature::Free) => continue,
            Probe::Entry(signature) => at_entry(&calls, convention, signature, interval),
            Probe::Return => at_return(&calls, convention),
        };
        programs.push((index, Program::load(&code)?));
    }
    Ok(programs)
}

/// How every program begins. `R0` then points at the thread's call, or is 0.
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

/// Writes `body` for when there is a call, and the hit is its own or within it. `R1` then has the
/// call's stack pointer.
fn when_within_call(code: &mut Code, body: impl FnOnce(&mut Code)) {
    code.when((R0, NotEqual, 0), |code| {
        code.load(R1, R0, CALL_SP);
        code.when((SP, AtMost, R1), |code| {
            code.load(PASSES, R0, CALL_PASSES);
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
            code.exit_with(PASSES);
        });
    });

    code.set(PASSES, 1);
    let draw = |code: &mut Code| draw(code, convention, signature, interval);
    if signature == Signature::Realloc {
        code.load(R1, SAVED_REGISTERS, convention.arguments[0].saved);
        code.when((R1, Equal, 0), draw);
    } else {
        draw(&mut code);
    }

    code.store(Frame, NEW_CALL + CALL_SP, SP);
    code.store(Frame, NEW_CALL + CALL_PASSES, PASSES);
    code.store(Frame, NEW_CALL + CALL_INNER_LEFT, MOST_INNER_CALLS);
    code.set_to_map(R1, calls);
    code.set_to_address(R2, Frame, KEY);
    code.set_to_address(R3, Frame, NEW_CALL);
    code.set(R4, 0);
    code.call(Helper::Insert);
    code.exit_with(PASSES);
    code
}

/// Clears `PASSES` unless a random number below `interval` is below the size too, or is 0.
fn draw(code: &mut Code, convention: Convention, signature: Signature, interval: u32) {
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
    code.when((R0, AtLeast, SIZE), |code| code.when((R0, Above, 0), |code| code.set(PASSES, 0)));
}

/// A return of no known call passes, and the tracker sees whether it has any use for it.
fn at_return(calls: &Map, convention: Convention) -> Code {
    let mut code = find_call(calls, convention);
    when_within_call(&mut code, |code| {
        code.when((SP, Equal, R1), |code| code.store(R0, CALL_INNER_LEFT, 0));
        code.exit_with(PASSES);
    });
    code.exit_with(1);
    code
}
