//! `<expression>`: found in template arguments, `decltype`, array bounds and constraints.

use super::float;
use super::parser::Parser;
use super::rules::Step::{
    Encoding, Expression, Expressions, Initializers, Number, Operand, Operator, Pattern,
    SourceName, TemplateArguments, TightOperand, Type,
};
use super::rules::{END, Rule, rule};
use super::tree::Precedence::{Assignment, Cast, Conditional, Postfix, Unary};
use super::tree::{Id, Node, Role};

const EXPRESSIONS: &[Rule] = &[
    rule("cl", &[Expression, Expressions], "0(1)").binding(Postfix),
    rule("ix", &[TightOperand, Expression], "0[1]").binding(Postfix),
    rule("qu", &[TightOperand, Expression, Operand(Assignment)], "0 ? 1 : 2").binding(Conditional),
    rule("sc", &[Type, Expression], "static_cast<0>(1)").binding(Postfix),
    rule("dc", &[Type, Expression], "dynamic_cast<0>(1)").binding(Postfix),
    rule("cc", &[Type, Expression], "const_cast<0>(1)").binding(Postfix),
    rule("rc", &[Type, Expression], "reinterpret_cast<0>(1)").binding(Postfix),
    rule("st", &[Type], "sizeof (0)").binding(Unary),
    rule("sz", &[Expression], "sizeof (0)").binding(Unary),
    rule("at", &[Type], "alignof (0)").binding(Unary),
    rule("az", &[Expression], "alignof (0)").binding(Unary),
    rule("ti", &[Type], "typeid (0)").binding(Postfix),
    rule("te", &[Expression], "typeid (0)").binding(Postfix),
    rule("nx", &[Expression], "noexcept (0)").binding(Unary),
    rule("dl", &[Expression], "delete 0").binding(Unary),
    rule("da", &[Expression], "delete[] 0").binding(Unary),
    rule("gsdl", &[Expression], "::delete 0").binding(Unary),
    rule("gsda", &[Expression], "::delete[] 0").binding(Unary),
    rule("tw", &[Expression], "throw 0"),
    rule("tr", &[], "throw"),
    rule("il", &[Initializers], "{0}"),
    rule("tl", &[Type, Initializers], "0{1}"),
    rule("sp", &[Pattern], "0"),
    rule("sP", &[TemplateArguments], "sizeof... (0)"),
    rule("fl", &[Operator, Pattern], "(... 0 (1))"),
    rule("fr", &[Operator, Pattern], "((1) 0 ...)"),
    rule("fL", &[Operator, Operand(Cast), Pattern], "(1 0 ... 0 (2))"),
    rule("fR", &[Operator, Pattern, Operand(Cast)], "((1) 0 ... 0 2)"),
    rule("u", &[SourceName, TemplateArguments], "0(1)").binding(Postfix),
];

/// `<expr-primary>`, after its `L`.
const LITERALS: &[Rule] = &[
    rule("b0E", &[], "false"),
    rule("b1E", &[], "true"),
    rule("i", &[Number, END], "0"),
    rule("j", &[Number, END], "0u"),
    rule("l", &[Number, END], "0l"),
    rule("m", &[Number, END], "0ul"),
    rule("x", &[Number, END], "0ll"),
    rule("y", &[Number, END], "0ull"),
    rule("DnE", &[], "nullptr"),
    rule("Dn0E", &[], "nullptr"),
    rule("_Z", &[Encoding, END], "0"),
    rule("Z", &[Encoding, END], "0"),
    rule("", &[Type, Number, END], "(0)1"),
];

const DESIGNATORS: &[Rule] = &[
    rule("di", &[SourceName], ".0"),
    rule("dx", &[Expression], "[0]"),
    rule("dX", &[Expression, Expression], "[0 ... 1]"),
];

impl Parser<'_> {
    pub fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| match parser.rest() {
            [b'L', ..] => parser.literal(),
            [b'T', ..] => parser.template_parameter(),
            [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => parser.function_parameter(),
            [b'n', b'w' | b'a', ..] | [b'g', b's', b'n', b'w' | b'a', ..] => parser.allocation(),
            [b'c', b'v', ..] => parser.conversion(),
            [b's', b'Z', ..] => parser.pack_size(),
            [b's', b'o', ..] => parser.subobject(),
            [b'm', b'c', ..] => parser.member_pointer_conversion(),
            [b'r', b'q' | b'Q', ..] => parser.requires_expression(),
            [b's', b'r', ..] | [b'0'..=b'9', ..] => parser.unresolved_name(),
            _ => {
                if let Some(rule) = parser.find_rule(EXPRESSIONS) {
                    parser.apply(rule)
                } else if let Some(operator) = parser.operator() {
                    parser.operation(operator)
                } else {
                    parser.unresolved_name()
                }
            }
        })
    }

    /// `<expr-primary>`.
    pub fn literal(&mut self) -> Option<Id> {
        self.expect(b'L')?;
        let (layout, part) = match self.peek() {
            code @ (b'f' | b'd' | b'e') => {
                self.skip(1);
                let bits = self.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
                ("0", self.tree.computed_text(float::spell(code, bits)?)?)
            }
            // Of a string, only the type is mangled.
            b'A' => ("\"<0>\"", self.type_()?),
            b'U' if self.eat_code("Ul") => {
                let signature = self.lambda_signature()?;
                self.ordinal()?;
                ("[]0{...}", signature)
            }
            _ => return self.find_rule(LITERALS).and_then(|rule| self.apply(rule)),
        };
        self.expect(b'E')?;
        self.tree.form(layout, &[part])
    }

    /// `<braced-expression>`.
    pub fn initializer(&mut self) -> Option<Id> {
        let mut designators = Id::EMPTY;
        while let Some(rule) = self.find_rule(DESIGNATORS) {
            let designator = self.apply(rule)?;
            designators = self.tree.form("01", &[designators, designator])?;
        }
        match (designators, self.expression()?) {
            (Id::EMPTY, value) => Some(value),
            (_, value) => self.tree.form("0 = 1", &[designators, value]),
        }
    }

    /// `<function-param>`. Neither its qualifiers nor which function it belongs to show.
    fn function_parameter(&mut self) -> Option<Id> {
        if self.eat_code("fpT") {
            return self.tree.text("this");
        }
        self.expect(b'f')?;
        if self.eat(b'L') {
            self.digits();
        }
        self.expect(b'p')?;
        self.qualifiers();
        let ordinal = self.ordinal()?;
        self.tree.form("fp0", &[ordinal])
    }

    /// A `new` expression.
    fn allocation(&mut self) -> Option<Id> {
        let layout = if self.eat_code("gs") { "::01 23" } else { "01 23" };
        let keyword = self.step(Operator, Unary)?;
        let placement = self.inner_list(Self::expression)?;
        let placement = self.tree.optional("(0)", placement)?;
        let allocated = self.type_()?;
        self.eat_code("pi");
        let arguments = self.list(Self::expression)?;
        let arguments = self.tree.optional("(0)", arguments)?;
        let parts = [keyword, placement, allocated, arguments];
        self.tree.form_as(Role::Operation(Unary), layout, &parts)
    }

    fn conversion(&mut self) -> Option<Id> {
        self.skip(2);
        let target = self.conversion_type(false)?;
        let operands = if self.eat(b'_') {
            self.list(Self::expression)?
        } else {
            self.step(Operand(Assignment), Cast)?
        };
        self.tree.form_as(Role::Operation(Cast), "(0)(1)", &[target, operands])
    }

    fn pack_size(&mut self) -> Option<Id> {
        self.skip(2);
        let (layout, pack) = if self.peek() == b'T' {
            let pack = self.template_parameter()?;
            ("sizeof...(0)", self.tree.add(Node::Expansion(pack))?)
        } else {
            ("sizeof... (0)", self.function_parameter()?)
        };
        self.tree.form(layout, &[pack])
    }

    /// The type, the object and the offset that `so` and `mc` both begin with.
    fn displaced_object(&mut self) -> Option<[Id; 3]> {
        self.skip(2);
        let (of_type, object) = (self.type_()?, self.expression()?);
        let has_offset = matches!(self.peek(), b'n' | b'0'..=b'9');
        Some([of_type, object, if has_offset { self.number()? } else { self.tree.text("0")? }])
    }

    fn subobject(&mut self) -> Option<Id> {
        let parts = self.displaced_object()?;
        // Neither the union members on the way nor being one past the end show.
        self.take_while(|byte| matches!(byte, b'_' | b'0'..=b'9' | b'p'));
        self.expect(b'E')?;
        self.tree.form("1.<0 at offset 2>", &parts)
    }

    fn member_pointer_conversion(&mut self) -> Option<Id> {
        let parts = self.displaced_object()?;
        self.expect(b'E')?;
        self.tree.form_as(Role::Operation(Unary), "(0)(1)", &parts)
    }

    fn requires_expression(&mut self) -> Option<Id> {
        self.expect(b'r')?;
        let parameters = if self.eat(b'Q') {
            self.inner_list(Self::type_)?
        } else {
            self.eat(b'q').then_some(Id::EMPTY)?
        };
        let parameters = self.tree.optional(" (0)", parameters)?;
        let mut body = Id::EMPTY;
        while !self.eat(b'E') {
            let requirement = self.requirement()?;
            body = self.tree.form("0 1;", &[body, requirement])?;
        }
        self.tree.form("requires0 {1 }", &[parameters, body])
    }

    fn requirement(&mut self) -> Option<Id> {
        const SIMPLE: &[Rule] =
            &[rule("T", &[Type], "typename 0"), rule("Q", &[Expression], "requires 0")];
        if let Some(rule) = self.find_rule(SIMPLE) {
            return self.apply(rule);
        }
        self.expect(b'X')?;
        let expression = self.expression()?;
        let is_noexcept = self.eat(b'N');
        let concept = if self.eat(b'R') { self.name()? } else { Id::EMPTY };
        let layout = match (is_noexcept, concept) {
            (false, Id::EMPTY) => "0",
            (true, Id::EMPTY) => "{0} noexcept",
            (false, _) => "{0} -> 1",
            (true, _) => "{0} noexcept -> 1",
        };
        self.tree.form(layout, &[expression, concept])
    }

    /// `<unresolved-name>`: one whose meaning depends on a template's arguments.
    fn unresolved_name(&mut self) -> Option<Id> {
        let is_global = self.eat_code("gs");
        let mut scope = Id::EMPTY;
        if self.eat_code("sr") {
            let starts_with_type = !self.peek().is_ascii_digit();
            let has_levels = self.eat(b'N') || !starts_with_type;
            if starts_with_type {
                scope = self.unresolved_type()?;
                scope = self.maybe_instantiate(scope)?;
            }
            while has_levels && !self.eat(b'E') {
                let level = self.simple_id()?;
                scope = self.tree.scoped(scope, level)?;
            }
        }
        let base = self.base_unresolved_name()?;
        let name = self.tree.scoped(scope, base)?;
        if is_global { self.tree.form("::0", &[name]) } else { Some(name) }
    }

    fn unresolved_type(&mut self) -> Option<Id> {
        let new_type = match self.peek() {
            b'T' => self.template_parameter()?,
            b'D' => self.decltype()?,
            _ => return self.substitution(),
        };
        Some(self.remember(new_type))
    }

    fn base_unresolved_name(&mut self) -> Option<Id> {
        if self.peek().is_ascii_digit() {
            return self.simple_id();
        }
        if self.eat_code("dn") {
            let is_named = self.peek().is_ascii_digit();
            let class = if is_named { self.simple_id()? } else { self.unresolved_type()? };
            return self.tree.form("~0", &[class]);
        }
        self.eat_code("on");
        let operator = self.operator_name(false)?;
        self.maybe_instantiate(operator)
    }

    fn simple_id(&mut self) -> Option<Id> {
        let name = self.source_name()?;
        self.maybe_instantiate(name)
    }
}
