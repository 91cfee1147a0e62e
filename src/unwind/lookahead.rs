//! Finding a rule by reading ahead in ARM, Thumb or arm64 code.
//!
//! ARM's tables hold only at calls, as do those of older arm64 compilers, and much 32-bit code has
//! none. So follow the code to its next return, or to a call that has a rule, and note what it does
//! to the stack on the way.

use rustc_hash::FxHashSet;

use super::code::Code;
use super::instruction::{self, Effect, Transfer};
use super::machine::{Abi, Register, THUMB_FP};
use super::rule::{Rule, Value};
use crate::base::arch::Arch;

/// A rule, and how it was found.
pub struct InferredRule {
    pub rule: Rule,
    /// Whether the code runs straight to a return, so that the rule is certain.
    pub is_epilogue: bool,
}

/// What a register will hold, in terms of the registers now.
#[derive(Clone, Copy, PartialEq)]
enum Term {
    /// `register + offset`
    Sum(Register, i32),
    /// `*(register + offset)`
    Slot(Register, i32),
    Unknown,
}

impl Term {
    fn plus(self, more: i32) -> Term {
        match self {
            Term::Sum(register, offset) => Term::Sum(register, offset.wrapping_add(more)),
            _ if more == 0 => self,
            _ => Term::Unknown,
        }
    }
}

/// One way through the code.
#[derive(Clone)]
struct Path {
    abi: &'static Abi,
    link: Register,
    /// From the pc in question, in bytes.
    distance: i64,
    is_straight: bool,
    registers: [Term; 33],
    /// Addresses, and what was stored at them.
    stores: Vec<(Term, Term)>,
}

/// The current position of a path.
enum Point {
    /// Just before an instruction.
    Instruction,
    Call,
    /// A return to the address in this register.
    Return(Register),
}

/// Whether the search goes on from a [`Point`].
enum Verdict {
    GoOn,
    /// The end of this path, and of the search if it has a rule.
    Stop(Option<Rule>),
}

/// Reads at most `budget` instructions. `rule_at_call` is given the distance to a return address.
pub fn look_ahead(
    code: Code,
    has_called: bool,
    budget: usize,
    mut rule_at_call: impl FnMut(i64) -> Option<Rule>,
) -> Option<InferredRule> {
    let mut start = Path::new(code, 0)?;
    if has_called {
        start.set(start.link, Term::Unknown);
    }
    let mut is_epilogue = false;
    let rule = search(code, start, budget, |path, point| match point {
        Point::Instruction => Verdict::GoOn,
        Point::Call => match rule_at_call(path.distance) {
            Some(rule) => Verdict::Stop(path.leave_by(&rule).and_then(|it| path.rule_before(it))),
            None => Verdict::GoOn,
        },
        Point::Return(register) => {
            is_epilogue = path.is_straight;
            Verdict::Stop(path.rule_before(register))
        }
    })?;
    Some(InferredRule { rule, is_epilogue })
}

/// The rule that results from the prologue of a function that begins `distance` bytes back. It is
/// for functions that never return.
pub fn read_prologue(code: Code, distance: i64) -> Option<Rule> {
    search(code, Path::new(code, -distance)?, 200, |path, point| match point {
        Point::Instruction if path.distance != 0 => Verdict::GoOn,
        Point::Instruction | Point::Call => Verdict::Stop(path.rule_after()),
        Point::Return(_) => Verdict::Stop(None),
    })
}

/// Follows every branch, depth first, until `judge` has a rule.
fn search(
    code: Code,
    start: Path,
    budget: usize,
    mut judge: impl FnMut(&mut Path, Point) -> Verdict,
) -> Option<Rule> {
    let (mut paths, mut seen) = (vec![start], FxHashSet::default());
    while let Some(mut path) = paths.pop() {
        while seen.len() < budget && seen.insert(path.distance) {
            let verdict = match judge(&mut path, Point::Instruction) {
                Verdict::GoOn => match path.step(code, &mut paths) {
                    Some(Point::Instruction) => continue,
                    Some(point) => judge(&mut path, point),
                    None => break,
                },
                verdict => verdict,
            };
            match verdict {
                Verdict::GoOn => {}
                Verdict::Stop(None) => break,
                Verdict::Stop(rule) => return rule,
            }
        }
    }
    None
}

impl Path {
    fn new(code: Code, distance: i64) -> Option<Path> {
        let abi = Abi::of(code.arch);
        Some(Path {
            abi,
            link: abi.link.filter(|_| matches!(code.arch, Arch::Arm | Arch::Arm64))?,
            distance,
            is_straight: true,
            registers: std::array::from_fn(|register| Term::Sum(register as Register, 0)),
            stores: Vec::new(),
        })
    }

    /// Performs one instruction. The other side of a branch is added to `others`.
    fn step(&mut self, code: Code, others: &mut Vec<Path>) -> Option<Point> {
        let (here, (effect, size)) = (self.distance, instruction::decode(code, self.distance)?);
        self.distance += i64::from(size);
        self.is_straight &= !matches!(effect, Effect::Call | Effect::Jump(_) | Effect::Branch(_));
        match effect {
            Effect::None => {}
            Effect::Set { to, from, plus } => self.set(to, self.get(from).plus(plus)),
            Effect::Clobber(register) => self.set(register, Term::Unknown),
            Effect::Transfer(transfer) => {
                self.transfer(&transfer);
                if transfer.is_load && transfer.registers.contains(&self.abi.pc) {
                    return Some(Point::Return(self.abi.pc));
                }
            }
            Effect::Jump(offset) => self.distance = here + i64::from(offset),
            Effect::Branch(offset) => {
                others.push(Path { distance: here + i64::from(offset), ..self.clone() });
            }
            Effect::Call => {
                self.set(self.link, Term::Unknown);
                return Some(Point::Call);
            }
            Effect::Return => return Some(Point::Return(self.link)),
            Effect::Unknown => return None,
        }
        Some(Point::Instruction)
    }

    fn get(&self, register: Register) -> Term {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: Register, term: Term) {
        self.registers[usize::from(register)] = term;
    }

    fn load(&self, address: Term) -> Term {
        let Term::Sum(register, offset) = address else { return Term::Unknown };
        let store = self.stores.iter().rfind(|store| store.0 == address);
        store.map_or(Term::Slot(register, offset), |store| store.1)
    }

    fn transfer(&mut self, transfer: &Transfer) {
        let sp = self.get(self.abi.sp);
        self.set(self.abi.sp, sp.plus(transfer.moves_sp));
        let offsets = (transfer.offset..).step_by(self.abi.arch.word_size().into());
        for (&register, offset) in transfer.registers.iter().zip(offsets) {
            match transfer.is_load {
                true => self.set(register, self.load(sp.plus(offset))),
                false => self.stores.push((sp.plus(offset), self.get(register))),
            }
        }
    }

    /// Applies `rule`, and gives the register that then has the return address.
    fn leave_by(&mut self, rule: &Rule) -> Option<Register> {
        let Value::Register(base, size) = rule.cfa else { return None };
        let cfa = self.get(base).plus(size.try_into().ok()?);
        self.set(self.abi.sp, cfa);
        for &(register, offset) in &rule.saved {
            self.set(register, self.load(cfa.plus(offset)));
        }
        rule.return_register.filter(|_| rule.is_plain())
    }

    /// The rule where the path began, given that it has now left the function.
    fn rule_before(&self, return_register: Register) -> Option<Rule> {
        let Term::Sum(base, size) = self.get(self.abi.sp) else { return None };
        let slot = |register| match self.get(register) {
            Term::Slot(from, offset) if from == base => Some(offset.wrapping_sub(size)),
            _ => None,
        };
        self.rule(base, size, slot, return_register)
    }

    /// The rule where the path is now, given that it began at the function's entry.
    fn rule_after(&self) -> Option<Rule> {
        let from_entry_sp = |term| match term {
            Term::Sum(base, offset) if base == self.abi.sp => Some(offset),
            _ => None,
        };
        let slot = |register| {
            from_entry_sp(self.stores.iter().find(|store| store.1 == Term::Sum(register, 0))?.0)
        };
        let mut bases = [self.abi.sp, self.abi.fp, THUMB_FP].into_iter();
        let (base, offset) = bases.find_map(|it| Some((it, from_entry_sp(self.get(it))?)))?;
        self.rule(base, offset.wrapping_neg(), slot, self.link)
    }

    fn rule(
        &self,
        base: Register,
        size: i32,
        slot: impl Fn(Register) -> Option<i32>,
        return_register: Register,
    ) -> Option<Rule> {
        let mut rule = Rule::new(base, size.into(), self.link);
        let preserved = if self.abi.arch == Arch::Arm { 4..=11 } else { 19..=29 };
        rule.saved.extend(preserved.filter_map(|register| Some((register, slot(register)?))));
        if self.get(return_register) != Term::Sum(self.link, 0) {
            rule.saved.push((self.link, slot(return_register)?));
        }
        let is_frame_pointer = [self.abi.fp, THUMB_FP].contains(&base);
        (is_frame_pointer || base == self.abi.sp && size >= 0).then_some(rule)
    }
}
