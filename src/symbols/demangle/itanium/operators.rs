//! Operators, as the names of functions and in expressions.

use super::parser::Parser;
use super::rules::Step;
use super::tree::Precedence::{
    self, And, Assignment, BitAnd, BitOr, BitXor, Comma, Equality, MemberPointer, Or, Postfix,
    Product, Relation, Shift, Sum, ThreeWay, Unary,
};
use super::tree::{Id, Role};

#[derive(Clone, Copy)]
pub struct Operator {
    /// What follows `operator` in a function's name.
    name: &'static str,
    syntax: Syntax,
}

#[derive(Clone, Copy)]
enum Syntax {
    Prefix,
    /// `++` and `--`, which go on either side.
    Increment,
    Infix(Precedence),
    /// Infix without spaces.
    Access(Precedence),
    /// In an expression, this has a grammar of its own.
    Special,
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        self.name.trim_ascii_start()
    }

    /// The operator whose code is at the start of `rest`.
    fn at(rest: &[u8]) -> Option<Operator> {
        use Syntax::{Access, Increment, Infix, Prefix, Special};
        let (name, syntax) = match rest.first_chunk()? {
            b"ps" => ("+", Prefix),
            b"ng" => ("-", Prefix),
            b"ad" => ("&", Prefix),
            b"de" => ("*", Prefix),
            b"co" => ("~", Prefix),
            b"nt" => ("!", Prefix),
            b"pp" => ("++", Increment),
            b"mm" => ("--", Increment),
            b"dt" => (".", Access(Postfix)),
            b"pt" => ("->", Access(Postfix)),
            b"ds" => (".*", Access(MemberPointer)),
            b"pm" => ("->*", Access(MemberPointer)),
            b"ml" => ("*", Infix(Product)),
            // LLVM ranks division with assignment, which shows in where it puts parentheses.
            b"dv" => ("/", Infix(Assignment)),
            b"rm" => ("%", Infix(Product)),
            b"pl" => ("+", Infix(Sum)),
            b"mi" => ("-", Infix(Sum)),
            b"ls" => ("<<", Infix(Shift)),
            b"rs" => (">>", Infix(Shift)),
            b"ss" => ("<=>", Infix(ThreeWay)),
            b"lt" => ("<", Infix(Relation)),
            b"gt" => (">", Infix(Relation)),
            b"le" => ("<=", Infix(Relation)),
            b"ge" => (">=", Infix(Relation)),
            b"eq" => ("==", Infix(Equality)),
            b"ne" => ("!=", Infix(Equality)),
            b"an" => ("&", Infix(BitAnd)),
            b"eo" => ("^", Infix(BitXor)),
            b"or" => ("|", Infix(BitOr)),
            b"aa" => ("&&", Infix(And)),
            b"oo" => ("||", Infix(Or)),
            b"aS" => ("=", Infix(Assignment)),
            b"pL" => ("+=", Infix(Assignment)),
            b"mI" => ("-=", Infix(Assignment)),
            b"mL" => ("*=", Infix(Assignment)),
            b"dV" => ("/=", Infix(Assignment)),
            b"rM" => ("%=", Infix(Assignment)),
            b"aN" => ("&=", Infix(Assignment)),
            b"oR" => ("|=", Infix(Assignment)),
            b"eO" => ("^=", Infix(Assignment)),
            b"lS" => ("<<=", Infix(Assignment)),
            b"rS" => (">>=", Infix(Assignment)),
            b"cm" => (",", Infix(Comma)),
            b"cl" => ("()", Special),
            b"ix" => ("[]", Special),
            b"qu" => ("?", Special),
            b"nw" => (" new", Special),
            b"na" => (" new[]", Special),
            b"dl" => (" delete", Special),
            b"da" => (" delete[]", Special),
            b"aw" => (" co_await", Special),
            _ => return None,
        };
        Some(Operator { name, syntax })
    }
}

impl Parser<'_> {
    /// Consumes an operator's code, if one comes next.
    pub fn operator(&mut self) -> Option<Operator> {
        let operator = Operator::at(self.rest())?;
        self.skip(2);
        Some(operator)
    }

    /// `<operator-name>`. The encoded function's own may use template arguments that follow it.
    pub fn operator_name(&mut self, is_encoded: bool) -> Option<Id> {
        let (layout, part) = if let Some(operator) = self.operator() {
            ("operator0", self.tree.text(operator.name)?)
        } else if self.eat_code("cv") {
            ("operator 0", self.conversion_type(is_encoded)?)
        } else if self.eat_code("li") {
            ("operator\"\" 0", self.source_name()?)
        } else if let [b'v', b'0'..=b'9', ..] = self.rest() {
            self.skip(2);
            ("operator 0", self.source_name()?)
        } else {
            return None;
        };
        self.tree.form(layout, &[part])
    }

    /// The operands of `operator`, whose code has been consumed.
    pub fn operation(&mut self, operator: Operator) -> Option<Id> {
        use Step::{Operand, TightOperand};
        let (precedence, layout, operands): (_, _, &[Step]) = match operator.syntax {
            Syntax::Prefix => (Unary, "01", &[TightOperand]),
            Syntax::Increment if self.eat(b'_') => (Postfix, "01", &[TightOperand]),
            Syntax::Increment => (Postfix, "10", &[Operand(Postfix)]),
            Syntax::Access(rank) => (rank, "102", &[Operand(rank), TightOperand]),
            Syntax::Infix(Comma) => (Comma, "10 2", &[Operand(Comma), TightOperand]),
            Syntax::Infix(Assignment) => {
                (Assignment, "1 0 2", &[Operand(And), Operand(Assignment)])
            }
            Syntax::Infix(rank) => (rank, "1 0 2", &[Operand(rank), TightOperand]),
            Syntax::Special => return None,
        };
        let mut parts = [self.tree.text(operator.name)?, Id::EMPTY, Id::EMPTY];
        for (part, &operand) in parts[1..].iter_mut().zip(operands) {
            *part = self.step(operand, precedence)?;
        }
        let role = match operator.name {
            ">" | ">>" => Role::ClosingAngle(precedence),
            _ => Role::Operation(precedence),
        };
        self.tree.form_as(role, layout, &parts)
    }
}
