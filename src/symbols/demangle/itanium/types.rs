//! `<type>`.

use super::Dialect;
use super::parser::Parser;
use super::rules::Step::{Byte, Dimension, Expression, Name, Number, Type};
use super::rules::{END, Rule, rule};
use super::tree::{Id, Node, Role};

/// Types that count as built in, so that no substitution refers to them, though they have parts.
const SIZED_AND_PLACEHOLDER_TYPES: &[Rule] = &[
    rule("DF", &[Number, Byte(b'_')], "_Float0"),
    rule("DB", &[Dimension], "_BitInt(0)"),
    rule("DU", &[Dimension], "unsigned _BitInt(0)"),
    rule("Dk", &[Name], "0 auto"),
    rule("DK", &[Name], "0 decltype(auto)"),
];

const DECLTYPES: &[Rule] =
    &[rule("Dt", &[Expression, END], "decltype(0)"), rule("DT", &[Expression, END], "decltype(0)")];

const COMPOUND_TYPES: &[Rule] = &[
    rule("C", &[Type], "0 complex"),
    rule("G", &[Type], "0 imaginary"),
    rule("Dv", &[Dimension, Type], "1 vector[0]"),
    rule("Ts", &[Name], "struct 0"),
    rule("Tu", &[Name], "union 0"),
    rule("Te", &[Name], "enum 0"),
];

/// The `<builtin-type>` at the start of `rest`, and the length of its code.
fn builtin(rest: &[u8]) -> Option<(&'static str, usize)> {
    let name = match rest.first()? {
        b'a' => "signed char",
        b'b' => "bool",
        b'c' => "char",
        b'd' => "double",
        b'e' => "long double",
        b'f' => "float",
        b'g' => "__float128",
        b'h' => "unsigned char",
        b'i' => "int",
        b'j' => "unsigned int",
        b'l' => "long",
        b'm' => "unsigned long",
        b'n' => "__int128",
        b'o' => "unsigned __int128",
        b's' => "short",
        b't' => "unsigned short",
        b'v' => "void",
        b'w' => "wchar_t",
        b'x' => "long long",
        b'y' => "unsigned long long",
        b'z' => "...",
        b'D' => {
            let name = match rest.get(1)? {
                b'a' => "auto",
                b'c' => "decltype(auto)",
                b'd' => "decimal64",
                b'e' => "decimal128",
                b'f' => "decimal32",
                b'h' => "half",
                b'i' => "char32_t",
                b'n' => "std::nullptr_t",
                b's' => "char16_t",
                b'u' => "char8_t",
                _ => return None,
            };
            return Some((name, 2));
        }
        _ => return None,
    };
    Some((name, 1))
}

impl Parser<'_> {
    pub fn type_(&mut self) -> Option<Id> {
        if let Some((name, length)) = builtin(self.rest()) {
            self.skip(length);
            return self.tree.text(name);
        }
        self.nested(|parser| {
            let new_type = match parser.rest() {
                [b'S', next, ..] if *next != b't' => match parser.substitution()? {
                    module if parser.tree.role(module) == Role::Module => {
                        parser.name_in_module(module)
                    }
                    template if parser.substitution_has_arguments() => {
                        parser.instantiate(template, false)
                    }
                    earlier => return Some(earlier),
                },
                [b'N' | b'Z' | b'S' | b'0'..=b'9', ..] => parser.name(),
                [b'D', ..] => match parser.find_rule(SIZED_AND_PLACEHOLDER_TYPES) {
                    Some(rule) => return parser.apply(rule),
                    None => parser.compound_type(),
                },
                _ => parser.compound_type(),
            };
            Some(parser.remember(new_type?))
        })
    }

    fn compound_type(&mut self) -> Option<Id> {
        let node = match self.rest() {
            [b'P', ..] => Node::Pointer(self.type_after(1)?),
            [b'R', ..] => Node::Reference { to: self.type_after(1)?, is_rvalue: false },
            [b'O', ..] => Node::Reference { to: self.type_after(1)?, is_rvalue: true },
            [b'M', ..] => Node::MemberPointer { class: self.type_after(1)?, member: self.type_()? },
            [b'D', b'p', ..] => Node::Expansion(self.type_after(2)?),
            [b'A', ..] => {
                self.skip(1);
                Node::Array { length: self.dimension()?, element: self.type_()? }
            }
            [b'r' | b'V' | b'K' | b'U', ..] => return self.qualified_type(),
            [b'D', b't' | b'T', ..] => return self.decltype(),
            [b'T', b'_' | b'0'..=b'9' | b'L', ..] => return self.parameter_type(),
            [b'u', ..] => return self.vendor_type(),
            rest if starts_function(rest) => return self.function_type(""),
            _ => {
                return match self.find_rule(COMPOUND_TYPES) {
                    Some(rule) => self.apply(rule),
                    None => self.name(),
                };
            }
        };
        self.tree.add(node)
    }

    fn type_after(&mut self, code_length: usize) -> Option<Id> {
        self.skip(code_length);
        self.type_()
    }

    pub fn decltype(&mut self) -> Option<Id> {
        let rule = self.find_rule(DECLTYPES)?;
        self.apply(rule)
    }

    /// A template parameter as a type, or as a template with its arguments.
    fn parameter_type(&mut self) -> Option<Id> {
        let parameter = self.template_parameter()?;
        if !self.type_has_arguments() {
            return Some(parameter);
        }
        if self.templates.dialect == Dialect::Abi {
            self.remember(parameter);
        }
        self.instantiate(parameter, false)
    }

    /// A compiler's own type, or its own function of a type such as `__decay(T)`.
    fn vendor_type(&mut self) -> Option<Id> {
        self.expect(b'u')?;
        let name = self.source_name()?;
        if !self.eat(b'I') {
            return Some(name);
        }
        let arguments = self.list(Self::template_argument)?;
        self.tree.form("0(1)", &[name, arguments])
    }

    /// `<qualified-type>`. However many qualifiers it has, it is one substitution.
    fn qualified_type(&mut self) -> Option<Id> {
        if self.eat(b'U') {
            let qualifier = self.source_name()?;
            let qualifier = self.maybe_instantiate(qualifier)?;
            let inner = self.nested(Self::qualified_type)?;
            return self.tree.form("0 1", &[inner, qualifier]);
        }
        match self.qualifiers() {
            "" => self.type_(),
            qualifiers if starts_function(self.rest()) => self.function_type(qualifiers),
            qualifiers => {
                let inner = self.type_()?;
                self.tree.add(Node::Qualified(inner, qualifiers))
            }
        }
    }

    /// `<CV-qualifiers>`.
    pub fn qualifiers(&mut self) -> &'static str {
        match (self.eat(b'r'), self.eat(b'V'), self.eat(b'K')) {
            (false, false, false) => "",
            (false, false, true) => " const",
            (false, true, false) => " volatile",
            (false, true, true) => " const volatile",
            (true, false, false) => " restrict",
            (true, false, true) => " const restrict",
            (true, true, false) => " volatile restrict",
            (true, true, true) => " const volatile restrict",
        }
    }

    /// `<ref-qualifier>`, if there is one.
    pub fn reference_qualifier(&mut self) -> &'static str {
        if self.eat(b'R') {
            " &"
        } else if self.eat(b'O') {
            " &&"
        } else {
            ""
        }
    }

    /// `<function-type>`, after its qualifiers.
    fn function_type(&mut self, qualifiers: &'static str) -> Option<Id> {
        let exceptions = self.exception_specification()?;
        // Neither `transaction_safe` nor `extern "C"` shows.
        self.eat_code("Dx");
        self.expect(b'F')?;
        self.eat(b'Y');
        let returns = self.type_()?;
        let parameters =
            self.parameters(|rest| matches!(rest, [b'E', ..] | [b'R' | b'O', b'E', ..]))?;
        let parameters = self.tree.form("(0)", &[parameters])?;
        let reference = self.reference_qualifier();
        self.expect(b'E')?;
        let trailer = [self.tree.text(qualifiers)?, self.tree.text(reference)?, exceptions];
        let trailer = self.tree.form("012", &trailer)?;
        self.tree.add(Node::Function { returns, parameters, trailer })
    }

    fn exception_specification(&mut self) -> Option<Id> {
        let (layout, part) = if self.eat_code("Do") {
            (" noexcept", Id::EMPTY)
        } else if self.eat_code("DO") {
            (" noexcept(0)", self.closed_by(b'E', Self::expression)?)
        } else if self.eat_code("Dw") {
            (" throw(0)", self.list(Self::type_)?)
        } else {
            return Some(Id::EMPTY);
        };
        self.tree.form(layout, &[part])
    }

    /// The types of a function's parameters, where `void` means that there are none.
    pub fn parameters(&mut self, is_end: fn(&[u8]) -> bool) -> Option<Id> {
        if self.eat(b'v') {
            return Some(Id::EMPTY);
        }
        (!is_end(self.rest())).then(|| self.list_until(is_end, Self::type_))?
    }

    /// The size of an array, a vector or an integer, and the `_` after it.
    pub fn dimension(&mut self) -> Option<Id> {
        match self.peek() {
            b'_' | b'0'..=b'9' => self.ordinal(),
            _ => self.closed_by(b'_', Self::expression),
        }
    }
}

fn starts_function(rest: &[u8]) -> bool {
    matches!(rest, [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..])
}
