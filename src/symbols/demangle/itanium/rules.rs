//! Productions as data. Much of the grammar is a code, then a fixed sequence of other productions,
//! printed with fixed text between them: one row of a table says all that.

use super::parser::Parser;
use super::tree::{Id, MAX_PARTS, Node, Precedence, Role};

pub struct Rule {
    code: &'static str,
    steps: &'static [Step],
    /// As in [`Node::Form`], with the steps' results for parts.
    layout: &'static str,
    precedence: Precedence,
}

pub const fn rule(code: &'static str, steps: &'static [Step], layout: &'static str) -> Rule {
    assert!(steps.len() <= MAX_PARTS);
    Rule { code, steps, layout, precedence: Precedence::Primary }
}

impl Rule {
    /// The same rule, for an expression that binds as loosely as `precedence`.
    pub const fn binding(self, precedence: Precedence) -> Rule {
        Rule { precedence, ..self }
    }
}

/// A production that a rule reads.
#[derive(Clone, Copy)]
pub enum Step {
    Encoding,
    Name,
    SourceName,
    Module,
    Type,
    Expression,
    /// An expression, parenthesised unless it binds more tightly than the rule.
    TightOperand,
    /// An expression, parenthesised if it binds more loosely than this.
    Operand(Precedence),
    /// An expression to be repeated for each item of a pack.
    Pattern,
    /// The symbol of a binary operator.
    Operator,
    TemplateArgument,
    /// Expressions up to an `E`.
    Expressions,
    /// Expressions, with or without designators, up to an `E`.
    Initializers,
    /// Template arguments up to an `E`.
    TemplateArguments,
    Number,
    /// A number or an expression, or nothing, then `_`.
    Dimension,
    /// How a thunk adjusts a pointer.
    CallOffset,
    /// Just this byte.
    Byte(u8),
}

/// The byte that closes most productions.
pub const END: Step = Step::Byte(b'E');

impl Parser<'_> {
    /// Consumes the code of the first of `rules` that comes next.
    pub fn find_rule(&mut self, rules: &'static [Rule]) -> Option<&'static Rule> {
        rules.iter().find(|rule| self.eat_code(rule.code))
    }

    /// Parses what follows the rule's code.
    pub fn apply(&mut self, rule: &Rule) -> Option<Id> {
        let mut parts = [Id::EMPTY; MAX_PARTS];
        for (part, &step) in parts.iter_mut().zip(rule.steps) {
            *part = self.step(step, rule.precedence)?;
        }
        self.tree.form_as(Role::Operation(rule.precedence), rule.layout, &parts)
    }

    pub fn step(&mut self, step: Step, precedence: Precedence) -> Option<Id> {
        match step {
            Step::Encoding => self.encoding(),
            Step::Name => self.name(),
            Step::SourceName => self.source_name(),
            Step::Module => self.module_name(Id::EMPTY).filter(|&module| module != Id::EMPTY),
            Step::Type => self.type_(),
            Step::Expression => self.expression(),
            Step::TightOperand => {
                self.expression().and_then(|operand| self.tree.tight_operand(operand, precedence))
            }
            Step::Operand(loosest) => {
                self.expression().and_then(|operand| self.tree.operand(operand, loosest))
            }
            Step::Pattern => {
                self.expression().and_then(|pattern| self.tree.add(Node::Expansion(pattern)))
            }
            Step::Operator => {
                self.operator().and_then(|operator| self.tree.text(operator.symbol()))
            }
            Step::TemplateArgument => self.template_argument(),
            Step::Expressions => self.list(Self::expression),
            Step::Initializers => self.list(Self::initializer),
            Step::TemplateArguments => self.list(Self::template_argument),
            Step::Number => self.number(),
            Step::Dimension => self.dimension(),
            Step::CallOffset => self.call_offset(),
            Step::Byte(byte) => self.eat(byte).then_some(Id::EMPTY),
        }
    }
}
