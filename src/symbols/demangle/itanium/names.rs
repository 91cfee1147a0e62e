//! Functions, variables and their names: `<encoding>` and `<name>`.

use std::mem;

use super::parser::Parser;
use super::rules::Step::{
    Byte, CallOffset, Encoding, Module, Name, Number, TemplateArgument, Type,
};
use super::rules::{Rule, rule};
use super::tree::{Id, Node, Role};

/// `<special-name>`: what the compiler makes on an entity's behalf.
const SPECIAL_NAMES: &[Rule] = &[
    rule("TV", &[Type], "vtable for 0"),
    rule("TT", &[Type], "VTT for 0"),
    rule("TI", &[Type], "typeinfo for 0"),
    rule("TS", &[Type], "typeinfo name for 0"),
    rule("TC", &[Type, Number, Byte(b'_'), Type], "construction vtable for 3-in-0"),
    rule("TA", &[TemplateArgument], "template parameter object for 0"),
    rule("TH", &[Name], "thread-local initialization routine for 0"),
    rule("TW", &[Name], "thread-local wrapper routine for 0"),
    rule("Th", &[Number, Byte(b'_'), Encoding], "non-virtual thunk to 2"),
    rule("Tc", &[CallOffset, CallOffset, Encoding], "covariant return thunk to 2"),
    rule("T", &[CallOffset, Encoding], "virtual thunk to 1"),
    rule("GV", &[Name], "guard variable for 0"),
    rule("GI", &[Module], "initializer for module 0"),
];

/// What parsing a name reveals about the function that has it.
#[derive(Default)]
struct NameInfo {
    /// The name is an encoding's own, not that of a type in it. `T_` refers to its arguments.
    is_encoded: bool,
    is_template: bool,
    /// Constructors, destructors and conversions have no return type even as templates.
    never_returns_type: bool,
    has_explicit_this: bool,
    qualifiers: &'static str,
    reference: &'static str,
}

impl Parser<'_> {
    /// `<encoding>`. It has template parameters of its own, even inside another.
    pub fn encoding(&mut self) -> Option<Id> {
        let outer = mem::take(&mut self.templates.levels);
        let encoding = self.nested(|parser| match parser.peek() {
            b'T' | b'G' => parser.special_name(),
            _ => parser.function_or_variable(),
        });
        self.templates.levels = outer;
        encoding
    }

    fn special_name(&mut self) -> Option<Id> {
        if self.eat_code("GR") {
            let name = self.name()?;
            // Old compilers did not number temporaries.
            if matches!(self.peek(), b'_' | b'0'..=b'9' | b'A'..=b'Z') {
                self.index(36)?;
            }
            return self.tree.form("reference temporary for 0", &[name]);
        }
        let rule = self.find_rule(SPECIAL_NAMES)?;
        self.apply(rule)
    }

    /// `<call-offset>`.
    pub fn call_offset(&mut self) -> Option<Id> {
        if !self.eat(b'h') {
            self.expect(b'v')?;
            self.closed_by(b'_', Self::number)?;
        }
        self.closed_by(b'_', Self::number)
    }

    fn function_or_variable(&mut self) -> Option<Id> {
        let mut info = NameInfo { is_encoded: true, ..NameInfo::default() };
        let already_unbound = self.templates.unbound.len();
        let name = self.name_of(&mut info)?;
        self.bind_parameters(already_unbound)?;
        if ends_encoding(self.rest()) { Some(name) } else { self.function(name, &info) }
    }

    /// `<bare-function-type>`, with Clang's attribute before it and a constraint after it.
    fn function(&mut self, name: Id, info: &NameInfo) -> Option<Id> {
        let mut attribute = Id::EMPTY;
        if self.eat_code("Ua9enable_ifI") {
            let conditions = self.list(Self::template_argument)?;
            attribute = self.tree.form(" [enable_if:0]", &[conditions])?;
        }
        let has_return_type = info.is_template && !info.never_returns_type;
        let returns = if has_return_type { Some(self.type_()?) } else { None };
        let parameters = self.parameters(|rest| ends_encoding(rest) || rest.starts_with(b"Q"))?;
        let layout = if info.has_explicit_this { "0(this 1)" } else { "0(1)" };
        let mut function = self.tree.form(layout, &[name, parameters])?;
        if let Some(of_type) = returns {
            function = self.tree.add(Node::Declaration { of_type, name: function })?;
        }
        let qualifiers = self.tree.text(info.qualifiers)?;
        let reference = self.tree.text(info.reference)?;
        let constraint = self.requires_clause()?;
        for trailer in [qualifiers, reference, attribute, constraint] {
            if trailer != Id::EMPTY {
                function = self.tree.form("01", &[function, trailer])?;
            }
        }
        Some(function)
    }

    /// The `<name>` of anything but the function that is being encoded.
    pub fn name(&mut self) -> Option<Id> {
        self.name_of(&mut NameInfo::default())
    }

    fn name_of(&mut self, info: &mut NameInfo) -> Option<Id> {
        self.nested(|parser| {
            if parser.eat(b'N') {
                parser.nested_name(info)
            } else if parser.eat(b'Z') {
                parser.local_name(info)
            } else {
                parser.unscoped_name(info)
            }
        })
    }

    /// `<unscoped-name>`, or `<unscoped-template-name>` with its arguments.
    fn unscoped_name(&mut self, info: &mut NameInfo) -> Option<Id> {
        let scope = if self.eat_code("St") { self.tree.text("std")? } else { Id::EMPTY };
        let mut module = Id::EMPTY;
        if self.peek() == b'S' {
            let earlier = self.substitution()?;
            if self.tree.role(earlier) != Role::Module {
                return (scope == Id::EMPTY).then(|| self.instance(earlier, info))?;
            }
            module = earlier;
        }
        self.name_in(scope, module, info)
    }

    /// What follows a substitution that turned out to be a module.
    pub fn name_in_module(&mut self, module: Id) -> Option<Id> {
        self.name_in(Id::EMPTY, module, &mut NameInfo::default())
    }

    fn name_in(&mut self, scope: Id, module: Id, info: &mut NameInfo) -> Option<Id> {
        let name = self.unqualified_name(scope, module, info)?;
        if self.peek() != b'I' {
            return Some(name);
        }
        self.remember(name);
        self.instance(name, info)
    }

    fn instance(&mut self, template: Id, info: &mut NameInfo) -> Option<Id> {
        info.is_template = true;
        self.instantiate(template, info.is_encoded)
    }

    /// `<nested-name>`, after its `N`.
    fn nested_name(&mut self, info: &mut NameInfo) -> Option<Id> {
        info.has_explicit_this = self.eat(b'H');
        info.qualifiers = self.qualifiers();
        info.reference = self.reference_qualifier();
        let mut name = match self.rest() {
            [b'S', b't', ..] => {
                self.skip(2);
                self.tree.text("std")?
            }
            _ => Id::EMPTY,
        };
        loop {
            info.is_template = false;
            let is_first = name == Id::EMPTY;
            name = match self.rest() {
                [b'I', ..] if !is_first => self.instance(name, info)?,
                [b'T', ..] if is_first => self.template_parameter()?,
                [b'D', b't' | b'T', ..] if is_first => self.decltype()?,
                [b'S', ..] => match self.scope_substitution()? {
                    module if self.tree.role(module) == Role::Module => {
                        self.unqualified_name(name, module, info)?
                    }
                    earlier if is_first => {
                        name = earlier;
                        continue;
                    }
                    _ => return None,
                },
                _ => self.unqualified_name(name, Id::EMPTY, info)?,
            };
            // Marks a variable as the scope of a lambda in its initialiser.
            self.eat(b'M');
            if self.eat(b'E') {
                return Some(name);
            }
            self.remember(name);
        }
    }

    /// `<local-name>`, after its `Z`.
    fn local_name(&mut self, info: &mut NameInfo) -> Option<Id> {
        let function = self.closed_by(b'E', Self::encoding)?;
        let outer = mem::take(&mut self.templates.levels);
        let entity = if self.eat(b's') {
            self.tree.text("string literal")?
        } else {
            // Which default argument the entity is in does not show.
            if self.eat(b'd') {
                self.index(10)?;
            }
            self.name_of(info)?
        };
        self.templates.levels = outer;
        self.skip(discriminator_length(self.rest()));
        self.tree.form("0::1", &[function, entity])
    }

    /// `<unqualified-name>`, joined to its `scope`.
    fn unqualified_name(&mut self, scope: Id, module: Id, info: &mut NameInfo) -> Option<Id> {
        let module = self.module_name(module)?;
        let is_friend = scope != Id::EMPTY && self.eat(b'F');
        // Internal linkage does not show.
        self.eat(b'L');
        let mut name = match self.peek() {
            b'1'..=b'9' => self.source_name()?,
            b'U' => self.unnamed_type(info)?,
            b'D' if self.eat_code("DC") => {
                let bindings = self.list(Self::source_name)?;
                self.tree.form("[0]", &[bindings])?
            }
            b'C' | b'D' if scope != Id::EMPTY => self.constructor_or_destructor(scope, info)?,
            _ => {
                info.never_returns_type |= self.rest().starts_with(b"cv");
                self.operator_name(info.is_encoded)?
            }
        };
        if module != Id::EMPTY {
            name = self.tree.decorate("0@1", name, module)?;
        }
        name = self.abi_tags(name)?;
        if is_friend {
            name = self.tree.decorate("friend 0", name, Id::EMPTY)?;
        }
        self.tree.scoped(scope, name)
    }

    /// Any number of `<module-subname>`s, added to `module`.
    pub fn module_name(&mut self, mut module: Id) -> Option<Id> {
        while self.eat(b'W') {
            let separator = if module == Id::EMPTY { "1" } else { "0.1" };
            let layout = if self.eat(b'P') { "0:1" } else { separator };
            let name = self.source_name()?;
            module = self.tree.form_as(Role::Module, layout, &[module, name])?;
            self.remember(module);
        }
        Some(module)
    }

    fn abi_tags(&mut self, mut name: Id) -> Option<Id> {
        while self.eat(b'B') {
            let tag = self.source_name()?;
            name = self.tree.decorate("0[abi:1]", name, tag)?;
        }
        Some(name)
    }

    /// `<ctor-dtor-name>`. Which variant it is does not show.
    fn constructor_or_destructor(&mut self, class: Id, info: &mut NameInfo) -> Option<Id> {
        info.never_returns_type = true;
        let identifier = self.tree.identifier(class);
        let (length, layout) = match self.rest() {
            [b'C', b'1'..=b'5', ..] => (2, "0"),
            [b'D', b'0'..=b'5', ..] => (2, "~0"),
            [b'C', b'I', b'1'..=b'5', ..] => (3, "0"),
            _ => return None,
        };
        self.skip(length);
        let is_inherited = length == 3;
        if is_inherited {
            self.name_of(info)?;
        }
        self.tree.form(layout, &[identifier])
    }

    /// `<unnamed-type-name>`.
    fn unnamed_type(&mut self, info: &NameInfo) -> Option<Id> {
        if info.is_encoded {
            self.templates.levels.clear();
        }
        let (layout, signature) = if self.eat_code("Ul") {
            ("'lambda0'1", self.lambda_signature()?)
        } else if self.eat_code("Ut") {
            ("'unnamed0'", Id::EMPTY)
        } else {
            self.eat_code("Ub").then_some(("'block-literal'", Id::EMPTY))?
        };
        let ordinal = self.ordinal()?;
        self.tree.form(layout, &[ordinal, signature])
    }

    /// Any digits, then `_`.
    pub fn ordinal(&mut self) -> Option<Id> {
        let digits = self.digits();
        self.expect(b'_')?;
        self.tree.text(digits)
    }

    /// `<substitution>`, other than `St`.
    pub fn substitution(&mut self) -> Option<Id> {
        self.expect(b'S')?;
        let abbreviated = match self.peek() {
            b'a' => "allocator",
            b'b' => "basic_string",
            b's' => "string",
            b'i' => "istream",
            b'o' => "ostream",
            b'd' => "iostream",
            _ => return self.index(36).and_then(|index| self.substitutions.get(index).copied()),
        };
        self.skip(1);
        let name = self.standard_name("std::0", abbreviated)?;
        let tagged = self.abi_tags(name)?;
        Some(if tagged == name { name } else { self.remember(tagged) })
    }

    /// A substitution as a scope. Typedefs have no constructors, so before one they are spelled out.
    fn scope_substitution(&mut self) -> Option<Id> {
        const STRING: &str = "std::0<char, std::char_traits<char>, std::allocator<char>>";
        const STREAM: &str = "std::0<char, std::char_traits<char>>";
        let (layout, identifier) = match self.rest() {
            [b'S', b's', b'C' | b'D', ..] => (STRING, "basic_string"),
            [b'S', b'i', b'C' | b'D', ..] => (STREAM, "basic_istream"),
            [b'S', b'o', b'C' | b'D', ..] => (STREAM, "basic_ostream"),
            [b'S', b'd', b'C' | b'D', ..] => (STREAM, "basic_iostream"),
            _ => return self.substitution(),
        };
        self.skip(2);
        self.standard_name(layout, identifier)
    }

    fn standard_name(&mut self, layout: &'static str, identifier: &'static str) -> Option<Id> {
        let identifier = self.tree.text(identifier)?;
        self.tree.decorate(layout, identifier, Id::EMPTY)
    }
}

fn ends_encoding(rest: &[u8]) -> bool {
    matches!(rest, [] | [b'E' | b'.' | b'_', ..])
}

/// The length of the `<discriminator>`, if any, that tells local entities of one name apart.
fn discriminator_length(rest: &[u8]) -> usize {
    let count_digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match rest {
        [b'_', b'0'..=b'9', ..] => 2,
        [b'_', b'_', number @ ..] => match count_digits(number) {
            digits if number.get(digits) == Some(&b'_') => digits + 3,
            _ => 0,
        },
        // Old versions of Clang end a name with bare digits.
        _ if count_digits(rest) == rest.len() => rest.len(),
        _ => 0,
    }
}
