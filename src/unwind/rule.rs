//! How to get from a frame to its caller's. Every kind of unwind table compiles to this one form.

use super::Ending;
use super::expression::Expression;
use super::machine::{Abi, Frame, Register, Stack};

/// A value worked out from the callee's registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// `register + offset`
    Register(Register, i64),
    /// `cfa + offset`
    Cfa(i64),
    /// `expression`
    Of(Expression),
    /// `*expression`
    At(Expression),
}

/// ```text
/// sp'       = cfa
/// register' = *(cfa + offset)    for each of `saved`
/// register' = value              for each of `computed`
/// pc'       = return_register'
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub cfa: Value,
    pub saved: Vec<(Register, i32)>,
    pub computed: Vec<(Register, Value)>,
    /// None in a thread's first frame.
    pub return_register: Option<Register>,
    /// Whether the caller was interrupted, so that its pc is no return address.
    pub is_signal_frame: bool,
}

/// What to do about a register whose slot lies below the sampled stack pointer.
#[derive(Clone, Copy, PartialEq)]
pub enum Popped {
    Fail,
    /// Compilers do not describe each `pop` of an epilogue. The register has its old value back.
    Keep,
}

impl Rule {
    /// A frame that ends `size` bytes above `base`.
    pub fn new(base: Register, size: i64, return_register: Register) -> Rule {
        Rule {
            cfa: Value::Register(base, size),
            saved: Vec::new(),
            computed: Vec::new(),
            return_register: Some(return_register),
            is_signal_frame: false,
        }
    }

    /// The rule at a function's first instruction.
    pub fn at_entry(abi: &Abi) -> Rule {
        let word = abi.arch.word_size();
        match abi.link {
            Some(link) => Rule::new(abi.sp, 0, link),
            None => Rule {
                saved: vec![(abi.pc, -i32::from(word))],
                ..Rule::new(abi.sp, word.into(), abi.pc)
            },
        }
    }

    /// The rule of the frame that a stack begins with.
    pub fn first_frame(abi: &Abi) -> Rule {
        Rule { return_register: None, ..Rule::new(abi.sp, 0, abi.pc) }
    }

    /// Whether the function only saves registers and allocates stack.
    pub fn is_plain(&self) -> bool {
        self.return_register.is_some() && self.computed.is_empty() && !self.is_signal_frame
    }

    /// Where `register` is saved, from the CFA.
    pub fn slot(&self, register: Register) -> Option<i32> {
        self.saved.iter().find(|saved| saved.0 == register).map(|saved| saved.1)
    }

    /// Turns `frame` into its caller's, whose pc is 0 if there is none. Returns the address of the
    /// bytecode that ART was interpreting in the frame, if any. After an error, `frame` keeps its
    /// pc and sp.
    #[inline(always)]
    pub fn apply(
        &self,
        frame: &mut Frame,
        stack: &Stack,
        popped: Popped,
    ) -> Result<Option<u64>, Ending> {
        let (pc, sp) = (frame.pc(), frame.sp());
        self.restore(frame, stack, popped).inspect_err(|_| {
            frame.set(frame.abi.pc, pc);
            frame.set(frame.abi.sp, sp);
        })
    }

    #[inline(always)]
    fn restore(
        &self,
        frame: &mut Frame,
        stack: &Stack,
        popped: Popped,
    ) -> Result<Option<u64>, Ending> {
        let cfa = self.cfa.evaluate(frame, stack, None)? & stack.address_mask;
        let dex_pc = if self.computed.is_empty() {
            frame.set(frame.abi.sp, cfa);
            None
        } else {
            self.compute(frame, stack, cfa, popped)?
        };
        for &(register, offset) in &self.saved {
            let address = cfa.wrapping_add_signed(offset.into());
            match stack.word(address) {
                Ok(value) => frame.set(register, value),
                Err(_) if popped.allows(address, stack) => {}
                Err(ending) => return Err(ending),
            }
        }
        frame.return_to(self.return_register.map_or(0, |register| frame.get(register)));
        Ok(dex_pc)
    }

    /// Sets the sp and the computed registers. Few rules have any, so this stays out of the loop.
    #[inline(never)]
    fn compute(
        &self,
        frame: &mut Frame,
        stack: &Stack,
        cfa: u64,
        popped: Popped,
    ) -> Result<Option<u64>, Ending> {
        let (callee, mut dex_pc) = (*frame, None);
        frame.set(frame.abi.sp, cfa);
        for (register, value) in &self.computed {
            match value.evaluate(&callee, stack, Some(cfa)) {
                Ok(result) => frame.set(*register, result),
                Err(Ending::OutOfStack(at)) if popped.allows(at, stack) => continue,
                Err(ending) => return Err(ending),
            }
            if matches!(value, Value::Of(expression) if expression.is_dex_pc()) {
                dex_pc = Some(frame.get(*register)).filter(|&pc| pc != 0);
            }
        }
        Ok(dex_pc)
    }
}

impl Popped {
    /// A slot far below is on another stack, which a signal handler or a coroutine has left.
    fn allows(self, address: u64, stack: &Stack) -> bool {
        const LARGEST_SAVE_AREA: u64 = 512;
        self == Popped::Keep
            && stack.is_popped(address)
            && !stack.is_popped(address.wrapping_add(LARGEST_SAVE_AREA))
    }
}

impl Value {
    #[inline(always)]
    fn evaluate(&self, frame: &Frame, stack: &Stack, cfa: Option<u64>) -> Result<u64, Ending> {
        match self {
            Value::Register(register, offset) => {
                Ok(frame.get(*register).wrapping_add_signed(*offset))
            }
            Value::Cfa(offset) => Ok(cfa.ok_or(Ending::NoUnwindInfo)?.wrapping_add_signed(*offset)),
            Value::Of(expression) => expression.evaluate(frame, stack, cfa),
            Value::At(expression) => stack.word(expression.evaluate(frame, stack, cfa)?),
        }
    }
}
