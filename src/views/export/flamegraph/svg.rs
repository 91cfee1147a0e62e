//! Drawing a tree. The picture is whole without its script, so it also works as a plain image.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use super::{Node, Tree};

const HEADER_HEIGHT: usize = 76;
const ROW_HEIGHT: usize = 18;

/// The least share of the width, in percent, that has room for a few letters.
const LABELLED_PERCENT: f64 = 1.0;

/// How one frame appears.
pub struct Look {
    pub colour: [u8; 3],
    /// Its figures, for the tooltip.
    pub details: String,
}

pub struct Picture<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
    /// Narrower frames are left out.
    pub percent_limit: f64,
    /// A node's part of the whole width, from 0 to 1.
    pub width: &'a dyn Fn(&Node) -> f64,
    pub look: &'a dyn Fn(&Node) -> Look,
}

/// A node and where it goes. Widths are in percent.
struct Placed<'a> {
    node: &'a Node,
    depth: usize,
    left: f64,
    width: f64,
}

impl Picture<'_> {
    pub fn write(&self, tree: &Tree, out: &mut dyn Write) -> io::Result<()> {
        let frames = self.place(tree);
        let rows = frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(0);
        let height = HEADER_HEIGHT + (rows + 1) * ROW_HEIGHT;
        let (title, subtitle) = (Xml(self.title), Xml(self.subtitle));
        write!(
            out,
            r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">
<title>{title}</title>
<style>
{style}</style>
<rect id="paper" width="100%" height="100%"/>
<text id="title" x="1%" y="24">{title}</text>
<text class="note" x="1%" y="44">{subtitle}</text>
<text id="details" x="1%" y="66"/>
<text id="matched" class="note" x="99%" y="48" text-anchor="end"/>
<foreignObject x="69%" y="6" width="30%" height="28"><input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search (/)" aria-label="Search by regular expression"/></foreignObject>
<svg id="frames" x="1%" y="{HEADER_HEIGHT}" width="98%">
"#,
            style = include_str!("style.css"),
        )?;
        for Placed { node, depth, left, width } in frames {
            let Look { colour: [red, green, blue], details } = (self.look)(node);
            let (name, top) = (Xml(&node.label.name), depth * ROW_HEIGHT);
            let library = node.label.library.as_ref().map(|it| format!(" in {it}"));
            // An `svg` of its own clips the label to the frame, at any width of window.
            write!(
                out,
                r##"<svg x="{left:.6}%" y="{top}" width="{width:.6}%" height="{}"><title>{name}&#10;{}{}</title><rect fill="#{red:02x}{green:02x}{blue:02x}" width="100%" height="100%"/>"##,
                ROW_HEIGHT - 1,
                Xml(&details),
                Xml(&library.unwrap_or_default()),
            )?;
            if width >= LABELLED_PERCENT {
                write!(out, r#"<text x="3" y="13">{name}</text>"#)?;
            }
            writeln!(out, "</svg>")?;
        }
        writeln!(
            out,
            "</svg>\n<script><![CDATA[\n{}]]></script>\n</svg>",
            include_str!("script.js")
        )
    }

    /// The frames to draw. Each is followed by those beneath it, which the script relies on.
    fn place<'a>(&self, tree: &'a Tree) -> Vec<Placed<'a>> {
        let mut frames = Vec::new();
        let mut pending = vec![Placed { node: tree.root(), depth: 0, left: 0.0, width: 100.0 }];
        while let Some(frame) = pending.pop() {
            let (first, mut left) = (pending.len(), frame.left);
            for node in tree.children(frame.node) {
                let width = 100.0 * (self.width)(node);
                if width >= self.percent_limit && width > 0.0 {
                    pending.push(Placed { node, depth: frame.depth + 1, left, width });
                }
                left += width;
            }
            pending[first..].reverse();
            frames.push(frame);
        }
        frames
    }
}

/// Displays as one line of XML text. What XML cannot hold, even escaped, becomes U+FFFD.
struct Xml<'a>(&'a str);

impl fmt::Display for Xml<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            ..' ' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),

            _ => f.write_char(c),
        })
    }
}
