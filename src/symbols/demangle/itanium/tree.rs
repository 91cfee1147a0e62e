//! A parsed name: nodes in one array, which share children where the name has back references.
//!
//! Most of C++ prints as fixed text around its parts, and is one kind of node, [`Node::Form`]. The
//! other kinds are for what cannot be laid out until it is printed: declarators and packs.

/// A node's place in its [`Tree`]. Its width bounds the memory that one name can take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Id(u16);

impl Id {
    /// Prints as nothing, and stands in for every optional part that is absent.
    pub const EMPTY: Id = Id(0);
}

/// A run of nodes; see [`Tree::items`].
#[derive(Clone, Copy)]
pub struct Items {
    start: u16,
    end: u16,
}

/// The most parts that a form can have.
pub const MAX_PARTS: usize = 4;

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Text(&'a str),
    /// Text that is not in the input; see [`Tree::computed`].
    Computed(u16),
    /// `layout`, with each digit in it replaced by that one of `parts`: `"0<1>"` is a template.
    Form {
        layout: &'static str,
        parts: [Id; MAX_PARTS],
        role: Role,
    },
    /// Items with commas between them.
    List(Items),

    /// A type, and the likes of ` const` to follow it.
    Qualified(Id, &'static str),
    Pointer(Id),
    Reference {
        to: Id,
        is_rvalue: bool,
    },
    MemberPointer {
        class: Id,
        member: Id,
    },
    Array {
        element: Id,
        length: Id,
    },
    Function {
        returns: Id,
        parameters: Id,
        trailer: Id,
    },
    /// A name set into its type, as `x` is in `int (*x)[2]`.
    Declaration {
        of_type: Id,
        name: Id,
    },

    /// A parameter pack: prints the one item that the enclosing expansion has got to.
    Pack(Items),
    /// A pattern, printed once for each item of the packs in it.
    Expansion(Id),
    /// A template parameter whose argument comes later in the name, and then replaces this node.
    Unbound,
}

/// What a form means to the nodes around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A name with scopes, arguments or tags around the identifier that its constructors bear.
    Name {
        identifier: Id,
    },
    Module,
    Operation(Precedence),
    /// An operation with `>` or `>>`, which would end a template's arguments unless parenthesised.
    ClosingAngle(Precedence),
}

/// How tightly an expression binds, tightest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Primary,
    Postfix,
    Unary,
    Cast,
    MemberPointer,
    Product,
    Sum,
    Shift,
    ThreeWay,
    Relation,
    Equality,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Conditional,
    Assignment,
    Comma,
}

/// The methods that add a node return `None` once the tree is full.
pub struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    items: Vec<Id>,
    computed: Vec<String>,
}

impl<'a> Tree<'a> {
    pub fn new() -> Self {
        let mut nodes = Vec::with_capacity(128);
        nodes.push(Node::Text(""));
        Tree { nodes, items: Vec::with_capacity(32), computed: Vec::new() }
    }

    pub fn node(&self, id: Id) -> &Node<'a> {
        &self.nodes[usize::from(id.0)]
    }

    pub fn items(&self, items: Items) -> &[Id] {
        &self.items[items.start.into()..items.end.into()]
    }

    pub fn computed(&self, index: u16) -> &str {
        &self.computed[usize::from(index)]
    }

    pub fn role(&self, id: Id) -> Role {
        match *self.node(id) {
            Node::Form { role, .. } => role,
            _ => Role::Plain,
        }
    }

    /// The bare identifier in a name, such as `vector` in `std::vector<int>`. A lambda has none.
    pub fn identifier(&self, name: Id) -> Id {
        match *self.node(name) {
            Node::Text(_) => name,
            Node::Form { role: Role::Name { identifier }, .. } => identifier,
            _ => Id::EMPTY,
        }
    }

    pub fn add(&mut self, node: Node<'a>) -> Option<Id> {
        let id = Id(self.nodes.len().try_into().ok()?);
        self.nodes.push(node);
        Some(id)
    }

    /// Makes the [`Node::Unbound`] at `parameter` the same as `argument`. This is the only way
    /// for a cycle to get into the tree.
    pub fn bind(&mut self, parameter: Id, argument: Id) {
        self.nodes[usize::from(parameter.0)] = *self.node(argument);
    }

    pub fn text(&mut self, text: &'a str) -> Option<Id> {
        if text.is_empty() { Some(Id::EMPTY) } else { self.add(Node::Text(text)) }
    }

    pub fn computed_text(&mut self, text: String) -> Option<Id> {
        let index = self.computed.len().try_into().ok()?;
        self.computed.push(text);
        self.add(Node::Computed(index))
    }

    pub fn list(&mut self, items: &[Id]) -> Option<Id> {
        let start = self.items.len().try_into().ok()?;
        for &item in items {
            let item = self.operand(item, Precedence::Assignment)?;
            self.items.push(item);
        }
        let end = self.items.len().try_into().ok()?;
        self.add(Node::List(Items { start, end }))
    }

    pub fn form_as(&mut self, role: Role, layout: &'static str, given: &[Id]) -> Option<Id> {
        let parts = std::array::from_fn(|i| given.get(i).copied().unwrap_or(Id::EMPTY));
        self.add(Node::Form { layout, parts, role })
    }

    pub fn form(&mut self, layout: &'static str, parts: &[Id]) -> Option<Id> {
        self.form_as(Role::Plain, layout, parts)
    }

    /// A form of `name` (part 0) and a `decoration` (part 1) that keeps the name's identifier.
    pub fn decorate(&mut self, layout: &'static str, name: Id, decoration: Id) -> Option<Id> {
        self.form_as(Role::Name { identifier: self.identifier(name) }, layout, &[name, decoration])
    }

    /// `scope::name`, or just `name` if the scope is empty.
    pub fn scoped(&mut self, scope: Id, name: Id) -> Option<Id> {
        if scope == Id::EMPTY { Some(name) } else { self.decorate("1::0", name, scope) }
    }

    /// A form of one part that vanishes if the part is absent or is a list of nothing.
    pub fn optional(&mut self, layout: &'static str, part: Id) -> Option<Id> {
        match *self.node(part) {
            Node::Text("") => Some(Id::EMPTY),
            Node::List(items) if items.start == items.end => Some(Id::EMPTY),
            _ => self.form(layout, &[part]),
        }
    }

    /// The expression, in parentheses if it binds more loosely than `loosest`.
    pub fn operand(&mut self, expression: Id, loosest: Precedence) -> Option<Id> {
        if self.precedence(expression) > loosest {
            return self.form("(0)", &[expression]);
        }
        Some(expression)
    }

    /// The expression, in parentheses unless it binds more tightly than `operator`.
    pub fn tight_operand(&mut self, expression: Id, operator: Precedence) -> Option<Id> {
        if self.precedence(expression) >= operator {
            return self.form("(0)", &[expression]);
        }
        Some(expression)
    }

    fn precedence(&self, expression: Id) -> Precedence {
        match self.role(expression) {
            Role::Operation(precedence) | Role::ClosingAngle(precedence) => precedence,
            _ => Precedence::Primary,
        }
    }
}
