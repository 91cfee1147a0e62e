//! Stacks merged by the names of their frames.

use std::rc::Rc;

use crate::base::intern::{Handle, Interner, Memo, handle};
use crate::profile::{EventId, FrameId, Group, StackId, Stacks, Sum, Tables, Totals};
use crate::views::web::Kind;

#[derive(Clone, Copy)]
pub struct Layout {
    /// Whether each stack begins with the name of its thread.
    pub show_threads: bool,
    /// Whether functions of one name stay apart if their libraries' file names differ.
    pub split_libraries: bool,
    pub is_bottom_up: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub name: Rc<str>,
    pub library: Option<Rc<str>>,
    /// `None` for the root, or a thread.
    pub kind: Option<Kind>,
}

impl Label {
    fn heading(name: Rc<str>) -> Label {
        Label { name, library: None, kind: None }
    }

    fn of(frame: FrameId, tables: &Tables, layout: Layout) -> Label {
        let module = tables.module_of(frame);
        let kind = Some(Kind::of(module, tables[frame].in_kernel));
        let library = layout.split_libraries.then(|| module.file_name().into());
        Label { name: tables.function_of(frame).name[..].into(), library, kind }
    }
}

handle! {
    struct LabelId;
}

pub struct Node {
    pub label: Label,
    /// The samples at or beneath it, in the two sets that the graph's maker tells apart.
    pub sides: [Sum; 2],
    children: Vec<usize>,
}

impl Node {
    pub fn both(&self) -> Sum {
        let [mut sum, other] = self.sides;
        sum.add(other);
        sum
    }
}

/// Flat, with the root first, so that no depth of recursion can overflow our own stack.
pub struct Tree(Vec<Node>);

impl Tree {
    /// `side` puts each group of `event` on side 0 or 1.
    pub fn new(
        totals: &Totals,
        event: EventId,
        layout: Layout,
        side: impl Fn(&Group) -> usize,
    ) -> Tree {
        let tables = &totals.tables;
        let mut labels: Interner<LabelId, Label> = Interner::default();
        let mut by_frame: Memo<FrameId, LabelId> = Memo::default();
        let mut paths: Stacks<LabelId> = Stacks::default();
        let all = labels.intern(Label::heading("all".into()));
        paths.push(StackId::EMPTY, all);

        let (mut path, mut ends) = (Vec::new(), Vec::new());
        for (group, sum, _) in totals.sums.of_event(event) {
            // Leaf first, as `Stacks` takes them.
            path.clear();
            path.extend(tables.stacks.frames(group.stack).map(|frame| {
                *by_frame.get(frame, || labels.intern(Label::of(frame, tables, layout)))
            }));
            if layout.show_threads {
                path.push(labels.intern(Label::heading(tables[group.thread].name[..].into())));
            }
            if layout.is_bottom_up {
                path.reverse();
            }
            path.push(all);
            ends.push((paths.intern(&path), side(group), sum));
        }

        let new = |(_, _, label): (_, _, LabelId)| Node {
            label: labels[label].clone(),
            sides: Default::default(),
            children: Vec::new(),
        };
        let mut nodes: Vec<Node> = paths.iter().map(new).collect();
        ends.into_iter().for_each(|(end, side, sum)| nodes[end.index()].sides[side].add(sum));
        // Children come after their parents.
        for index in (1..nodes.len()).rev() {
            let Some((parent, _)) = paths.pop(StackId::from_index(index)) else { continue };
            let (sides, parent) = (nodes[index].sides, &mut nodes[parent.index()]);
            parent.sides.iter_mut().zip(sides).for_each(|(sum, part)| sum.add(part));
            parent.children.push(index);
        }
        Tree(nodes)
    }

    pub fn root(&self) -> &Node {
        &self.0[0]
    }

    pub fn nodes(&self) -> &[Node] {
        &self.0
    }

    /// In order of name, so that two graphs of one program look alike.
    pub fn children(&self, node: &Node) -> Vec<&Node> {
        let mut children: Vec<&Node> = node.children.iter().map(|&index| &self.0[index]).collect();
        children.sort_unstable_by_key(|child| &child.label);
        children
    }
}
