//! The DWARF expressions that unwind tables use for PLT stubs, signal frames, realigned stacks and
//! ART's interpreter. Gimli decodes them; evaluating them here needs no heap.

use gimli::{EndianSlice, LittleEndian, Operation};

use super::Ending;
use super::machine::{Frame, Stack};

const INVALID: Ending = Ending::NoUnwindInfo;

/// Branches can make a loop.
const MAX_OPERATIONS: usize = 1000;

/// The encoded operations.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression(pub Box<[u8]>);

impl Expression {
    /// ART marks the expression that gives its bytecode pointer by pushing and dropping "DEX1".
    pub fn is_dex_pc(&self) -> bool {
        self.0.starts_with(b"\x0cDEX1\x13")
    }

    /// The value, given that `cfa` is the first operand if there is one.
    pub fn evaluate(&self, frame: &Frame, stack: &Stack, cfa: Option<u64>) -> Result<u64, Ending> {
        let address_size = stack.word_size as u8;
        let encoding = gimli::Encoding { address_size, format: gimli::Format::Dwarf32, version: 4 };
        let mut operands =
            Operands { values: [0; 32], len: 0, unused_bits: 64 - 8 * u32::from(address_size) };
        cfa.into_iter().try_for_each(|cfa| operands.push(cfa as i64))?;
        let mut rest = EndianSlice::new(&self.0, LittleEndian);
        for _ in 0..MAX_OPERATIONS {
            if rest.is_empty() {
                return operands.pop_unsigned();
            }
            let distance = match Operation::parse(&mut rest, encoding).map_err(|_| INVALID)? {
                Operation::Skip { target } => target,
                Operation::Bra { target } => target * i16::from(operands.pop()? != 0),
                operation => operands.perform(operation, frame, stack).map(|()| 0)?,
            };
            let next = (self.0.len() - rest.len()).checked_add_signed(distance.into());
            let next = next.and_then(|next| self.0.get(next..)).ok_or(INVALID)?;
            rest = EndianSlice::new(next, LittleEndian);
        }
        Err(INVALID)
    }
}

/// A stack of the target's words, each extended with its sign.
struct Operands {
    values: [i64; 32],
    len: usize,
    unused_bits: u32,
}

impl Operands {
    fn push(&mut self, value: i64) -> Result<(), Ending> {
        *self.values.get_mut(self.len).ok_or(INVALID)? =
            value << self.unused_bits >> self.unused_bits;
        self.len += 1;
        Ok(())
    }

    fn top(&mut self, count: usize) -> Result<&mut [i64], Ending> {
        Ok(&mut self.values[self.len.checked_sub(count).ok_or(INVALID)?..self.len])
    }

    fn pop(&mut self) -> Result<i64, Ending> {
        self.len = self.len.checked_sub(1).ok_or(INVALID)?;
        Ok(self.values[self.len])
    }

    fn pop_unsigned(&mut self) -> Result<u64, Ending> {
        Ok(self.pop()? as u64 & u64::MAX >> self.unused_bits)
    }

    fn perform(
        &mut self,
        operation: Operation<EndianSlice<LittleEndian>>,
        frame: &Frame,
        stack: &Stack,
    ) -> Result<(), Ending> {
        let read = |number| Ok(frame.get(frame.abi.general(number).ok_or(INVALID)?) as i64);
        let result = match operation {
            Operation::Nop => return Ok(()),
            Operation::Drop => return self.pop().map(drop),
            Operation::Swap => return self.top(2).map(|top| top.rotate_right(1)),
            Operation::Rot => return self.top(3).map(|top| top.rotate_right(1)),
            Operation::Pick { index } => self.top(usize::from(index) + 1)?[0],
            Operation::UnsignedConstant { value } => value as i64,
            Operation::SignedConstant { value } => value,
            Operation::Register { register } => read(register)?,
            Operation::RegisterOffset { register, offset, .. } => {
                read(register)?.wrapping_add(offset)
            }
            Operation::Deref { size: size @ 1..=8, space: false, .. } => {
                (stack.word(self.pop_unsigned()?)? & u64::MAX >> (64 - 8 * size)) as i64
            }
            Operation::Abs => self.pop()?.wrapping_abs(),
            Operation::Neg => self.pop()?.wrapping_neg(),
            Operation::Not => !self.pop()?,
            Operation::PlusConstant { value } => self.pop()?.wrapping_add_unsigned(value),
            Operation::Mod => {
                let divisor = self.pop_unsigned()?;
                self.pop_unsigned()?.checked_rem(divisor).ok_or(INVALID)? as i64
            }
            Operation::Shr => {
                let count = self.pop_unsigned()?.min(64) as u32;
                self.pop_unsigned()?.unbounded_shr(count) as i64
            }
            operation => {
                let (right, left) = (self.pop()?, self.pop()?);
                let count = (right as u64).min(64) as u32;
                match operation {
                    Operation::And => left & right,
                    Operation::Or => left | right,
                    Operation::Xor => left ^ right,
                    Operation::Plus => left.wrapping_add(right),
                    Operation::Minus => left.wrapping_sub(right),
                    Operation::Mul => left.wrapping_mul(right),
                    Operation::Div => left.checked_div(right).ok_or(INVALID)?,
                    Operation::Shl => left.unbounded_shl(count),
                    Operation::Shra => left.unbounded_shr(count),
                    Operation::Eq => (left == right).into(),
                    Operation::Ne => (left != right).into(),
                    Operation::Ge => (left >= right).into(),
                    Operation::Gt => (left > right).into(),
                    Operation::Le => (left <= right).into(),
                    Operation::Lt => (left < right).into(),
                    _ => return Err(INVALID),
                }
            }
        };
        self.push(result)
    }
}
