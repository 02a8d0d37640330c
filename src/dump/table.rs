//! A graph as a table of values, which prints as aligned text or as Graphviz DOT.

use std::fmt::Write;

use super::Format;

/// The widest that a column is padded to, so that one long entry does not push all others out.
const WIDEST: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowKind {
    Input,
    /// A constant, which is written out where it is used.
    Inline,
    Operation,
}

pub struct Row {
    pub kind: RowKind,
    pub label: String,
    /// Empty where shapes are not known.
    pub shape: String,
    pub expression: String,
    pub origin: String,
    /// The rows that it uses.
    pub operands: Vec<usize>,
}

pub struct Table {
    pub title: String,
    pub rows: Vec<Row>,
    /// The name and the row of each output.
    pub outputs: Vec<(String, usize)>,
    /// The body of each of its loops.
    pub loops: Vec<Table>,
}

impl Table {
    pub fn print(&self, format: Format) -> String {
        match format {
            Format::Text => self.text(),
            Format::Dot => self.dot(),
        }
    }

    fn text(&self) -> String {
        let rows = || self.rows.iter().filter(|row| row.kind != RowKind::Inline);
        let width = |cell: fn(&Row) -> &String| {
            let widths = rows().map(|row| cell(row).chars().count());
            widths.filter(|&width| width <= WIDEST).max().unwrap_or(0)
        };
        let labels = width(|row| &row.label);
        let shapes = width(|row| &row.shape);
        let expressions = width(|row| &row.expression);
        let mut text = format!("{}\n", self.title);
        for Row { kind, label, shape, expression, origin, .. } in rows() {
            let gap = if shapes == 0 { "" } else { " " };
            let _ = write!(text, "  {label:labels$}{gap}{shape:shapes$} = ");
            let _ = match kind {
                RowKind::Input => writeln!(text, "{expression}"),
                RowKind::Inline | RowKind::Operation => {
                    writeln!(text, "{expression:expressions$}  # {origin}")
                }
            };
        }
        let outputs = self.outputs.iter().map(|(name, row)| match &self.rows[*row].label {
            label if label == name => name.clone(),
            label => format!("{name} = {label}"),
        });
        let _ = writeln!(text, "  return {}", outputs.collect::<Vec<_>>().join(", "));
        text + &String::from_iter(self.loops.iter().map(Table::text))
    }

    fn dot(&self) -> String {
        let mut dot = Dot::new(&self.title);
        self.draw(&mut dot);
        dot.finish()
    }

    pub fn draw(&self, dot: &mut Dot) {
        for (index, row) in self.rows.iter().enumerate() {
            if row.kind != RowKind::Inline {
                dot.value(&format!("n{index}"), row);
            }
            for operand in self.drawn_operands(index) {
                dot.edge(&format!("n{operand}"), &format!("n{index}"));
            }
        }
        self.draw_outputs(dot, |row| format!("n{row}"));
        for (number, body) in self.loops.iter().enumerate() {
            dot.frame(&format!("loop{number}"), &body.title, |dot| body.draw(dot));
        }
    }

    /// The operands of a row that are not inline, each once.
    pub fn drawn_operands(&self, row: usize) -> Vec<usize> {
        let mut operands = self.rows[row].operands.clone();
        operands.retain(|&operand| self.rows[operand].kind != RowKind::Inline);
        operands.sort_unstable();
        operands.dedup();
        operands
    }

    /// `key` gives the node that has been drawn for a row.
    pub fn draw_outputs(&self, dot: &mut Dot, key: impl Fn(usize) -> String) {
        for (position, (name, row)) in self.outputs.iter().enumerate() {
            let output = format!("output{position}");
            if self.rows[*row].kind == RowKind::Inline {
                dot.node(&output, &format!("{name} = {}", self.rows[*row].label), OUTPUT);
            } else {
                dot.node(&output, name, OUTPUT);
                dot.edge(&key(*row), &output);
            }
        }
    }
}

const INPUT: &str = r##", shape=ellipse, fillcolor="#d6e8fa""##;
const OUTPUT: &str = r##", shape=ellipse, fillcolor="#d9f0d3""##;

/// A DOT graph under construction. Keys are ours; users' text goes only into quoted labels.
pub struct Dot {
    nodes: String,
    /// Apart, because an edge inside a frame would pull both its ends in.
    edges: String,
    /// What every key starts with.
    prefix: String,
}

impl Dot {
    pub fn new(title: &str) -> Dot {
        let nodes = format!(
            "digraph {{\n  graph [label={}, labelloc=t, fontname=\"Helvetica\"]\n  \
             node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=\"Helvetica\", \
             fontsize=11]\n",
            quoted(title)
        );
        Dot { nodes, edges: String::new(), prefix: String::new() }
    }

    fn node(&mut self, key: &str, label: &str, style: &str) {
        let _ = writeln!(self.nodes, "  {}{key} [label={}{style}]", self.prefix, quoted(label));
    }

    pub fn value(&mut self, key: &str, Row { kind, label, shape, expression, origin, .. }: &Row) {
        if *kind == RowKind::Input {
            return self.node(key, format!("{label} {shape}").trim_end(), INPUT);
        }
        let details = format!("{shape} {origin}");
        self.node(key, &format!("{label} = {expression}\n{}", details.trim_start()), "");
    }

    pub fn edge(&mut self, from: &str, to: &str) {
        let _ = writeln!(self.edges, "  {0}{from} -> {0}{to}", self.prefix);
    }

    /// Draws a frame around the nodes that `inside` draws.
    pub fn cluster(&mut self, key: &str, label: &str, fill: &str, inside: impl FnOnce(&mut Dot)) {
        let label = quoted(label);
        let _ = writeln!(self.nodes, "  subgraph cluster_{}{key} {{", self.prefix);
        let _ = writeln!(
            self.nodes,
            "  graph [label={label}, labeljust=l, style=filled, fillcolor=\"{fill}\"]"
        );
        inside(self);
        self.nodes.push_str("  }\n");
    }

    /// The same for a graph that has keys of its own.
    pub fn frame(&mut self, key: &str, label: &str, inside: impl FnOnce(&mut Dot)) {
        self.cluster(key, label, "#fafafa", |dot| {
            let outer = dot.prefix.len();
            dot.prefix.push_str(key);
            inside(dot);
            dot.prefix.truncate(outer);
        });
    }

    pub fn finish(self) -> String {
        self.nodes + &self.edges + "}\n"
    }
}

/// A DOT string that shows exactly `text`. Graphviz expands entities and backslashes in labels.
fn quoted(text: &str) -> String {
    // Graphviz refuses strings of more than 16 KB, which a `concat` of many parts could reach.
    let text: String = text.chars().take(1000).collect();
    let text = text.replace('&', "&amp;").replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", text.replace('\n', "\\n"))
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_label_cannot_end_its_string_or_be_expanded() {
        assert_eq!(quoted(r#"a"] [URL="x" \N &lt; \"#), r#""a\"] [URL=\"x\" \\N &amp;lt; \\""#);
    }
}
