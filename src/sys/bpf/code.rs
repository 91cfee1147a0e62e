//! Writing BPF instructions (RFC 9669). Every operation is on 64 bits.

use std::os::fd::AsRawFd;

use super::Map;

/// A call takes `R1` to `R5`, spoils them, and gives `R0`. `Frame` is the top of the stack.
#[derive(Clone, Copy)]
pub enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R6 = 6,
    R7,
    R8,
    R9,
    Frame,
}

/// A register, or a number.
#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Number(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Operand {
        Operand::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Operand {
        Operand::Number(number)
    }
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add = 0x07,
    Subtract = 0x17,
    Multiply = 0x27,
    ShiftLeft = 0x67,
    ShiftRight = 0x77,
    Set = 0xb7,
}

/// Comparisons without sign.
#[derive(Clone, Copy)]
pub enum Test {
    Equal = 0x15,
    Above = 0x25,
    AtLeast = 0x35,
    NotEqual = 0x55,
    Below = 0xa5,
    AtMost = 0xb5,
}

impl Test {
    fn opposite(self) -> Test {
        match self {
            Test::Equal => Test::NotEqual,
            Test::NotEqual => Test::Equal,
            Test::Above => Test::AtMost,
            Test::AtMost => Test::Above,
            Test::Below => Test::AtLeast,
            Test::AtLeast => Test::Below,
        }
    }
}

/// The kernel's functions that a program may call.
#[derive(Clone, Copy)]
pub enum Helper {
    /// Takes a map and a key's address. Gives the value's address, or 0.
    Find = 1,
    /// Takes a map, the addresses of a key and a value, and flags.
    Insert = 2,
    /// Gives 32 random bits.
    Random = 7,
    /// Gives the ids of the process and the thread.
    Thread = 14,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Instruction {
    opcode: u8,
    registers: u8,
    offset: i16,
    number: i32,
}

#[derive(Default)]
pub struct Code(Vec<Instruction>);

impl Code {
    pub(super) fn instructions(&self) -> &[Instruction] {
        &self.0
    }

    fn push(&mut self, opcode: u8, target: Register, source: u8, offset: i16, number: i32) {
        self.0.push(Instruction { opcode, registers: source << 4 | target as u8, offset, number });
    }

    fn push_with(&mut self, opcode: u8, target: Register, operand: Operand) {
        const FROM_REGISTER: u8 = 0x08;
        match operand {
            Operand::Register(it) => self.push(opcode | FROM_REGISTER, target, it as u8, 0, 0),
            Operand::Number(number) => self.push(opcode, target, 0, 0, number),
        }
    }

    pub fn apply(&mut self, operation: Operation, target: Register, operand: impl Into<Operand>) {
        self.push_with(operation as u8, target, operand.into());
    }

    pub fn set(&mut self, target: Register, operand: impl Into<Operand>) {
        self.apply(Operation::Set, target, operand);
    }

    /// Unlike `set`, this does not extend the sign.
    pub fn set_unsigned(&mut self, target: Register, number: u32) {
        self.push(0xb4, target, 0, 0, number as i32);
    }

    pub fn set_to_map(&mut self, target: Register, map: &Map) {
        const IS_MAP: u8 = 1;
        self.push(0x18, target, IS_MAP, 0, map.0.as_raw_fd());
        self.push(0, Register::R0, 0, 0, 0);
    }

    pub fn set_to_address(&mut self, target: Register, base: Register, offset: i16) {
        self.set(target, base);
        self.apply(Operation::Add, target, i32::from(offset));
    }

    pub fn load(&mut self, target: Register, base: Register, offset: i16) {
        self.push(0x79, target, base as u8, offset, 0);
    }

    pub fn store(&mut self, base: Register, offset: i16, value: impl Into<Operand>) {
        match value.into() {
            Operand::Register(value) => self.push(0x7b, base, value as u8, offset, 0),
            Operand::Number(number) => self.push(0x7a, base, 0, offset, number),
        }
    }

    pub fn call(&mut self, helper: Helper) {
        self.push(0x85, Register::R0, 0, 0, helper as i32);
    }

    pub fn exit_with(&mut self, result: impl Into<Operand>) {
        self.set(Register::R0, result);
        self.push(0x95, Register::R0, 0, 0, 0);
    }

    /// What `body` writes is run only if the test holds.
    pub fn when(
        &mut self,
        (left, test, right): (Register, Test, impl Into<Operand>),
        body: impl FnOnce(&mut Code),
    ) {
        let jump = self.0.len();
        self.push_with(test.opposite() as u8, left, right.into());
        body(self);
        self.0[jump].offset = (self.0.len() - jump - 1) as i16;
    }
}
