//! A written graph as bytes. `docs/frameworks.md` has the format, which every later release must read.

mod places;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Error, ErrorKind, Result, Verdict, Warning, printable, require};
use crate::element::DType;
use crate::float_mode::StandardFloatMode;
use crate::graph::{Draft, Node, NodeId, Op, Source, mirrors};
use places::{Files, SavedPlace};

/// No text starts so, in UTF-8 or UTF-16 with a mark.
pub const MAGIC: &[u8; 8] = b"\x89gradfus";
/// Each version only adds operations.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    dtype: Option<SavedDType>,
    inputs: Cow<'a, [String]>,
    outputs: Vec<(Cow<'a, str>, u32)>,
    nodes: Vec<SavedNode<'a>>,
    /// The message, the place and the help of each.
    warnings: Vec<(Cow<'a, str>, SavedPlace, Cow<'a, str>)>,
    files: Vec<places::File<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct SavedDType(#[serde(with = "mirrors::DType")] DType);

/// An operation, its operands, its name and its place.
#[derive(Serialize, Deserialize)]
struct SavedNode<'a>(Cow<'a, Op>, Vec<u32>, Option<Cow<'a, str>>, SavedPlace);

pub fn write(source: &Source, dtype: Option<DType>) -> Vec<u8> {
    // The encoder finds the shortest form of a number by rounding it.
    let _mode = StandardFloatMode::enter();
    let mut files = Files::default();
    let nodes = source.nodes.iter().map(|node| {
        let operands = node.operands.iter().map(|id| id.0).collect();
        let name = node.name.as_deref().map(Cow::from);
        SavedNode(Cow::Borrowed(&node.op), operands, name, files.save(&node.place))
    });
    let nodes = nodes.collect();
    let warnings = source.warnings.iter().filter_map(Warning::parts);
    let warnings =
        warnings.map(|(message, place, help)| (message.into(), files.save(place), help.into()));
    let saved = Saved {
        dtype: dtype.map(SavedDType),
        inputs: Cow::from(&source.inputs),
        outputs: source.outputs.iter().map(|(name, id)| (name.into(), id.0)).collect(),
        nodes,
        warnings: warnings.collect(),
        files: files.list,
    };
    let mut content = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    ciborium::into_writer(&saved, &mut content).expect("a vector takes any bytes");
    content.extend(crc32fast::hash(&content).to_le_bytes());
    content
}

/// The graph in `content`, and the dtype that its options gave. Errors call it `name`.
pub fn read(name: &str, content: &[u8]) -> Result<(Source, Option<DType>)> {
    let _mode = StandardFloatMode::enter();
    let refusal =
        |cause: &str| Error::new(ErrorKind::Program, format!("{} {cause}", printable(name, 200)));
    let damage = |cause: String| refusal(&format!("is damaged: {cause}"));
    if content.is_empty() || !content.starts_with(&MAGIC[..MAGIC.len().min(content.len())]) {
        return Err(
            refusal("is not a saved program").help("a file of program text is parsed, not loaded")
        );
    }
    match unframe(content).map_err(damage)? {
        (1..=VERSION, body) => {
            let saved: Saved =
                ciborium::from_reader(body).map_err(|error| damage(error.to_string()))?;
            Ok((saved.to_source().map_err(damage)?, saved.dtype.map(|it| it.0)))
        }
        (version, _) => {
            let cause = format!(
                "is of format version {version}, but this release reads only up to {VERSION}"
            );
            Err(refusal(&cause).help("load it with a later release of gradfuse"))
        }
    }
}

/// The version and the body, if the checksum holds. Every version has this frame.
fn unframe(content: &[u8]) -> Result<(u32, &[u8]), String> {
    let cut_short = "it is cut short";
    let (checked, checksum) = content.split_last_chunk().ok_or(cut_short)?;
    let (version, body) =
        checked.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk).ok_or(cut_short)?;
    require!(
        crc32fast::hash(checked) == u32::from_le_bytes(*checksum),
        "its checksum does not hold, so it has been changed or cut short"
    );
    Ok((u32::from_le_bytes(*version), body))
}

impl Saved<'_> {
    /// A checksum does not show that gradfuse wrote the file, so nothing in it is taken on trust.
    fn to_source(&self) -> Result<Source, String> {
        let files = places::Loaded::new(&self.files);
        let mut draft = Draft::default();
        let mut open_loops = Vec::new();
        for (number, node) in self.nodes.iter().enumerate() {
            self.add(&mut draft, node, &files)
                .and_then(|()| follow_loops(&draft, &mut open_loops))
                .map_err(|fault| format!("in node {number}, {fault}"))?;
        }
        require!(draft.inputs.len() == self.inputs.len(), "an input has no node");
        for (message, place, help) in &self.warnings {
            draft.warn([Warning::new(&**message, &files.place(place)?, &**help)]);
        }
        let outputs =
            Vec::from_iter(self.outputs.iter().map(|(name, id)| (name.to_string(), NodeId(*id))));
        let has_value = |&(_, id): &(String, NodeId)| draft.admits(&Op::Copy, &[id]);
        require!(!outputs.is_empty() && outputs.iter().all(has_value), "an output is missing");
        let places = outputs.iter().map(|(name, id)| (name.as_str(), draft[*id].place.clone()));
        Draft::check_outputs(places).map_err(|error| error.message().to_owned())?;
        Ok(draft.finish(outputs))
    }

    fn add(&self, draft: &mut Draft, node: &SavedNode, files: &places::Loaded) -> Verdict {
        let SavedNode(op, operands, name, place) = node;
        let (operands, place) =
            (Vec::from_iter(operands.iter().copied().map(NodeId)), files.place(place)?);
        require!(draft.admits(op, &operands), "`{}` has the wrong operands", op.name());
        let added = if let Op::Input(position) = **op {
            let is_next =
                |input: &&String| position == draft.inputs.len() && !draft.has_input(input);
            draft.input(
                self.inputs.get(position).filter(is_next).ok_or("an input is out of turn")?,
                &place,
            )
        } else {
            draft.push(op.clone().into_owned(), &operands, &place)
        };
        let id = added.map_err(|error| error.message().to_owned())?;
        name.iter().for_each(|name| draft.name(id, (**name).into()));
        Ok(())
    }
}

/// Holds the last node to the nesting of loops. `open` has the start of each that has not ended, innermost last.
fn follow_loops(draft: &Draft, open: &mut Vec<NodeId>) -> Verdict {
    let id = NodeId(draft.nodes.len() as u32 - 1);
    let Node { op, operands, .. } = &draft[id];
    if let Op::Steps { .. } = op {
        open.push(id);
    } else if *op == Op::Carried {
        require!(open.binary_search(&operands[1]).is_ok(), "a carry comes after its loop");
    } else if *op == Op::Loop {
        require!(open.pop() == Some(operands[0]), "a loop ends out of turn");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Place;

    /// The refusal of a file with a constant, two nested loops that have a carry each, and then these `ends`.
    fn refusal(ends: &[(Op, &[u32])]) -> String {
        let steps = Op::Steps { is_strict: true };
        let start: [(Op, &[u32]); 5] = [
            (Op::Constant(1.0), &[]),
            (steps.clone(), &[0]),
            (Op::Carried, &[0, 1]),
            (steps, &[0]),
            (Op::Carried, &[0, 3]),
        ];
        let mut draft = Draft::default();
        for (op, operands) in start.iter().chain(ends) {
            let operands = Vec::from_iter(operands.iter().copied().map(NodeId));
            draft.push(op.clone(), &operands, &Place::caller()).unwrap();
        }
        let content = write(&draft.finish(vec![("out".to_owned(), NodeId(0))]), None);
        read("file", &content).unwrap_err().message().to_owned()
    }

    #[test]
    fn loops_that_do_not_nest_are_refused() {
        let inner = (Op::Loop, &[3, 4, 4][..]);
        assert!(refusal(&[(Op::Loop, &[1, 2, 2])]).ends_with("a loop ends out of turn"));
        assert!(refusal(&[inner.clone(), inner.clone()]).ends_with("a loop ends out of turn"));
        assert!(
            refusal(&[inner, (Op::Carried, &[0, 3])]).ends_with("a carry comes after its loop")
        );
    }
}
