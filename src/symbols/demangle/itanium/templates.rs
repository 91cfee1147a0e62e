//! Template arguments, and the parameters that refer to them: `T_`, `T0_` and so on.

use std::mem;

use super::parser::Parser;
use super::tree::{Id, Node};

/// The kinds of template parameter.
#[derive(Clone, Copy)]
enum Kind {
    Type,
    Value,
    Template,
}

impl Parser<'_> {
    /// `<template-args>`, attached to `template`. If `binds`, parameters refer to these from now on.
    pub fn instantiate(&mut self, template: Id, binds: bool) -> Option<Id> {
        self.expect(b'I')?;
        if binds {
            self.templates.levels.clear();
            self.templates.levels.push(Vec::new());
        }
        let argument = if binds { Self::bound_argument } else { Self::template_argument };
        let arguments = self.list_until(ends_constrained_list, argument)?;
        self.closed_by(b'E', Self::requires_clause)?;
        self.tree.decorate("0<1>", template, arguments)
    }

    /// `name`, with template arguments if any follow.
    pub fn maybe_instantiate(&mut self, name: Id) -> Option<Id> {
        if self.peek() == b'I' { self.instantiate(name, false) } else { Some(name) }
    }

    /// Whether template arguments follow that belong to the type just read.
    pub fn type_has_arguments(&self) -> bool {
        self.peek() == b'I' && !self.templates.in_conversion
    }

    pub fn substitution_has_arguments(&self) -> bool {
        self.type_has_arguments() || self.peek() == b'I' && self.templates.converts_to_instance
    }

    fn bound_argument(&mut self) -> Option<Id> {
        let is_pack = self.peek() == b'J';
        let argument = self.template_argument()?;
        let meaning = match *self.tree.node(argument) {
            Node::List(items) if is_pack => self.tree.add(Node::Pack(items))?,
            _ => argument,
        };
        self.templates.levels.first_mut()?.push(meaning);
        Some(argument)
    }

    /// `<template-arg>`.
    pub fn template_argument(&mut self) -> Option<Id> {
        self.nested(|parser| {
            // The parameter's declaration only tells overloads apart, and does not show.
            while starts_declaration(parser.rest()) {
                parser.declaration(None, false)?;
            }
            if parser.eat(b'X') {
                parser.closed_by(b'E', Self::expression)
            } else if parser.eat(b'J') {
                parser.list(Self::template_argument)
            } else if parser.peek() == b'L' {
                parser.literal()
            } else {
                parser.type_()
            }
        })
    }

    /// `<template-param>`, as the argument that it stands for.
    pub fn template_parameter(&mut self) -> Option<Id> {
        let (spelling, place) = self.spelled(|parser| {
            parser.expect(b'T')?;
            let level = if parser.eat(b'L') { parser.index(10)? } else { 0 };
            Some((level, parser.index(10)?))
        });
        let (level, index) = place?;
        let templates = &mut self.templates;
        if templates.in_constraint {
            return self.tree.text(spelling.strip_suffix('_')?);
        }
        if templates.arguments_follow && level == 0 {
            let parameter = self.tree.add(Node::Unbound)?;
            templates.unbound.push((parameter, index));
            return Some(parameter);
        }
        if let Some(&argument) = templates.levels.get(level).and_then(|level| level.get(index)) {
            return Some(argument);
        }
        if templates.lambda_level != Some(level) || level > templates.levels.len() {
            return None;
        }
        if level == templates.levels.len() {
            templates.levels.push(Vec::new());
        }
        self.tree.text("auto")
    }

    /// The type that a cast or a conversion operator converts to.
    pub fn conversion_type(&mut self, arguments_follow: bool) -> Option<Id> {
        let outer = (self.templates.in_conversion, self.templates.arguments_follow);
        self.templates.in_conversion = true;
        self.templates.arguments_follow |= arguments_follow;
        let target = self.type_();
        (self.templates.in_conversion, self.templates.arguments_follow) = outer;
        target
    }

    /// Binds the parameters that were used before their arguments, but for the first `keep`.
    pub fn bind_parameters(&mut self, keep: usize) -> Option<()> {
        while self.templates.unbound.len() > keep {
            let (parameter, index) = self.templates.unbound.pop()?;
            self.tree.bind(parameter, *self.templates.levels.first()?.get(index)?);
        }
        Some(())
    }

    /// A `Q` and its constraint, if they come next.
    pub fn requires_clause(&mut self) -> Option<Id> {
        if !self.eat(b'Q') {
            return Some(Id::EMPTY);
        }
        let outer = mem::replace(&mut self.templates.in_constraint, true);
        let constraint = self.expression()?;
        self.templates.in_constraint = outer;
        self.tree.form(" requires 0", &[constraint])
    }

    /// `<lambda-sig>` and its `E`.
    pub fn lambda_signature(&mut self) -> Option<Id> {
        let level = self.templates.levels.len();
        let outer = self.templates.lambda_level.replace(level);
        let mut declarations = Id::EMPTY;
        if starts_declaration(self.rest()) {
            declarations = self.declarations()?;
        }
        let declarations = self.tree.optional("<0>", declarations)?;
        let early_constraint = self.requires_clause()?;
        let early_constraint = self.tree.optional("0 ", early_constraint)?;
        let parameters = self.parameters(ends_constrained_list)?;
        let parameters = self.tree.form("(0)", &[parameters])?;
        let constraint = self.closed_by(b'E', Self::requires_clause)?;
        self.templates.levels.truncate(level);
        self.templates.lambda_level = outer;
        self.tree.form("0123", &[declarations, early_constraint, parameters, constraint])
    }

    /// Opens a level, and declares the parameters that come next in it.
    fn declarations(&mut self) -> Option<Id> {
        self.templates.levels.push(Vec::new());
        self.list_until(
            |rest| !starts_declaration(rest),
            |parser| parser.declaration(parser.templates.levels.len().checked_sub(1), false),
        )
    }

    /// `<template-param-decl>`. The parameter joins `level`, if there is one.
    fn declaration(&mut self, level: Option<usize>, is_pack: bool) -> Option<Id> {
        let &[b'T', code, ..] = self.rest() else { return None };
        self.skip(2);
        self.nested(|parser| match code {
            b'p' => parser.declaration(level, true),
            b'y' => {
                let name = parser.invent_name(Kind::Type, level, is_pack)?;
                parser.tree.form("typename 0", &[name])
            }
            b'k' => {
                let concept = parser.name()?;
                let name = parser.invent_name(Kind::Type, level, is_pack)?;
                parser.tree.form("0 1", &[concept, name])
            }
            b'n' => {
                let name = parser.invent_name(Kind::Value, level, is_pack)?;
                let of_type = parser.type_()?;
                parser.tree.add(Node::Declaration { of_type, name })
            }
            b't' => {
                let name = parser.invent_name(Kind::Template, level, is_pack)?;
                let outer_levels = parser.templates.levels.len();
                let parameters = parser.declarations()?;
                let constraint = parser.closed_by(b'E', Self::requires_clause)?;
                parser.templates.levels.truncate(outer_levels);
                parser.tree.form("template<0> typename 12", &[parameters, name, constraint])
            }
            _ => None,
        })
    }

    /// The mangling drops parameters' names, so they become `$T`, `$T0`, `$T1` and so on.
    fn invent_name(&mut self, kind: Kind, level: Option<usize>, is_pack: bool) -> Option<Id> {
        let stem = ["$T", "$N", "$TT"][kind as usize];
        let count = &mut self.templates.invented[kind as usize];
        let name = match count.checked_sub(1) {
            None => self.tree.text(stem)?,
            Some(number) => self.tree.computed_text(format!("{stem}{number}"))?,
        };
        *count += 1;
        if let Some(level) = level {
            self.templates.levels.get_mut(level)?.push(name);
        }
        if is_pack { self.tree.form("...0", &[name]) } else { Some(name) }
    }
}

fn starts_declaration(rest: &[u8]) -> bool {
    matches!(rest, [b'T', b'y' | b'k' | b'n' | b't' | b'p', ..])
}

fn ends_constrained_list(rest: &[u8]) -> bool {
    matches!(rest, [b'E' | b'Q', ..])
}
