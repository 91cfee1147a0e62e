//! Drawing a tree. The picture is whole without its script, so it also works as a plain image.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use super::{Node, Tree};
use crate::views::short_names::{short_names, without_namespace};
use crate::views::web::{self, Colour, WAITING};

const HEADER_HEIGHT: usize = 116;
const ROW_HEIGHT: usize = 18;

/// The least share of the width, in percent, that has room for a few letters.
const LABELLED_PERCENT: f64 = 1.0;

/// Likewise, for a name with its namespace.
const QUALIFIED_PERCENT: f64 = 25.0;

/// How one frame appears.
pub struct Look {
    pub colour: Colour,
    /// The part of it that was off the CPU, from 0 to 1.
    pub waiting: f64,
    /// In a comparison, its part of each side.
    pub shares: Option<[f64; 2]>,
    /// Its figures, for the tooltip.
    pub details: String,
}

pub struct Picture<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
    /// What the colours mean.
    pub key: &'a [(&'a str, Colour)],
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
        write!(
            out,
            r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">
<title>{}</title>
<style>
{}</style>
<rect class="paper" width="100%" height="100%"/>
<svg id="frames" x="1%" y="{HEADER_HEIGHT}" width="98%">
"#,
            Xml(self.title),
            include_str!("style.css"),
        )?;
        let labels = short_names(&Vec::from_iter(frames.iter().map(|it| &*it.node.label.name)));
        for (frame, label) in frames.iter().zip(labels) {
            // A thread's name is no signature.
            let label =
                if frame.node.label.kind.is_some() { &label } else { &*frame.node.label.name };
            self.write_frame(frame, label, out)?;
        }
        writeln!(out, "</svg>")?;
        self.write_header(out)?;
        writeln!(out, "<script><![CDATA[\n\"use strict\";")?;
        web::write_script(&[web::SEARCH, include_str!("script.js")], out)?;
        writeln!(out, "]]></script>\n</svg>")
    }

    fn write_frame(&self, frame: &Placed, label: &str, out: &mut dyn Write) -> io::Result<()> {
        let &Placed { node, depth, left, width } = frame;
        let Look { colour, details, waiting, shares } = (self.look)(node);
        // An `svg` of its own clips the label to the frame, at any width of window.
        let (top, height) = (depth * ROW_HEIGHT, ROW_HEIGHT - 1);
        write!(out, r#"<svg x="{left:.6}%" y="{top}" width="{width:.6}%" height="{height}""#)?;
        if *label != *node.label.name {
            write!(out, r#" data-label="{}""#, Xml(label))?;
        }
        let brief = if node.label.kind.is_some() { without_namespace(label) } else { label };
        if brief != label {
            write!(out, r#" data-brief="{}""#, Xml(brief))?;
        }
        if let Some([before, after]) = shares {
            write!(out, r#" data-shares="{before:.8} {after:.8}""#)?;
        }
        write!(out, "><title>{}&#10;{}", Xml(&node.label.name), Xml(&details))?;
        if let Some(library) = &node.label.library {
            write!(out, " in {}", Xml(library))?;
        }
        write!(out, r#"</title><rect fill="{}" width="100%" height="100%"/>"#, Hex(colour))?;
        if waiting > 0.0 {
            let (fill, width, height) = (Hex(WAITING), 100.0 * waiting, height - 3);
            write!(
                out,
                r#"<rect class="waiting" fill="{fill}" x="{:.2}%" width="{width:.2}%" height="{height}"/>"#,
                100.0 - width
            )?;
        }
        if width >= LABELLED_PERCENT {
            let label = if width >= QUALIFIED_PERCENT { label } else { brief };
            write!(out, r#"<text x="3" y="13">{}</text>"#, Xml(label))?;
        }
        writeln!(out, "</svg>")
    }

    /// It comes after the frames, as the script keeps it in sight on top of them.
    fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(
            out,
            r#"<g id="header">
<rect class="paper" width="100%" height="{HEADER_HEIGHT}"/>
<text id="title" x="1%" y="22">{}</text>
<text class="note" x="1%" y="40">{}</text>
<text id="key" x="1%" y="58">"#,
            Xml(self.title),
            Xml(self.subtitle),
        )?;
        for &(label, colour) in self.key {
            write!(out, r#"<tspan fill="{}">■</tspan> {label}&#8195;"#, Hex(colour))?;
        }
        write!(out, "</text>\n{}</g>\n", include_str!("controls.svg"))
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

struct Hex(Colour);

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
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
            '"' => f.write_str("&quot;"),
            ..' ' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(c),
        })
    }
}
