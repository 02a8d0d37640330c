//! Gives each node of a graph with loops its stage, and each value that passes between stages its array.
//!
//! A value is computed by the first stage that needs it. A later one computes it again if it is pointwise.

use rustc_hash::FxHashMap;

use super::super::Layouts;
use super::super::memory::Workspace;
use super::{Home, Located, Piece, SharedArrays, Site, Stage, Stages};
use crate::element::ElementType;
use crate::flat::loops::Run;
use crate::flat::{Builder, Flat, Id, Kind, Move, Op, Operands, Typing};
use crate::shape::{self, Strides};

pub fn stages(flat: &Flat, layouts: &Layouts) -> Stages {
    let runs = flat.runs();
    let mut cutter = Cutter {
        flat,
        layouts,
        stage_of: vec![None; flat.nodes.len()],
        stored: FxHashMap::default(),
        outputs: vec![Vec::new(); runs.len() + 1],
        shared: Vec::new(),
        unwritten: (0..flat.outputs.len()).collect(),
    };
    let sites =
        Vec::from_iter(runs.into_iter().enumerate().map(|(stage, run)| cutter.site(stage, run)));
    for position in std::mem::take(&mut cutter.unwritten) {
        let (id, layout) = (flat.outputs[position], &layouts.outputs[position]);
        let dense = Located::dense(Home::Output(position), layout.element, &layout.shape);
        cutter.outputs[sites.len()]
            .push((id, Located { strides: layout.strides.clone(), ..dense }));
        cutter.claim(id, sites.len());
    }
    let mut stages = Vec::new();
    for (stage, site) in sites.into_iter().map(Some).chain([None]).enumerate() {
        stages.extend(cutter.piece(stage));
        stages.extend(site.map(Stage::Loop));
    }
    Stages { arrays: cutter.placed(&stages), stages }
}

/// The pieces are numbered as the loops that they stand before.
struct Cutter<'a> {
    flat: &'a Flat,
    layouts: &'a Layouts<'a>,
    /// The last piece so far that computes each node. Only one computes a node that is kept.
    stage_of: Vec<Option<usize>>,
    stored: FxHashMap<(Id, ElementType), Located>,
    /// Those of each piece.
    outputs: Vec<Vec<(Id, Located)>>,
    /// The bytes of each shared array.
    shared: Vec<usize>,
    /// The outputs of the graph that no loop writes.
    unwritten: Vec<usize>,
}

impl Cutter<'_> {
    fn new_array(&mut self, element: ElementType, shape: &[usize]) -> Located {
        self.shared.push(
            shape.iter().fold(element.bytes(), |bytes, &extent| bytes.saturating_mul(extent)),
        );
        Located::dense(Home::Shared(self.shared.len() - 1), element, shape)
    }

    fn site(&mut self, stage: usize, run: Run) -> Site {
        let typing = &run.of.body.typing;
        let operands = run.operands.iter().zip(&*typing.inputs);
        let operands = operands.map(|(&id, &element)| self.locate(id, element, stage)).collect();
        let mut results = Vec::new();
        for (result, &element) in typing.outputs.iter().enumerate() {
            let shape = run.of.result_shape(result);
            let id = run.results.iter().find(|it| it.0 == result).map(|it| it.1);
            let output = id.and_then(|id| self.take_output(id));
            let output =
                output.map(|position| Located::dense(Home::Output(position), element, &shape));
            results.push(output.unwrap_or_else(|| self.new_array(element, &shape)));
            self.stored.extend(id.map(|id| ((id, element), results[result].clone())));
        }
        let spares =
            results[..run.of.carried].iter().map(|it| self.new_array(it.element, &it.shape));
        Site { spares: spares.collect(), run, operands, results }
    }

    /// An output that has the elements of `result` in their order, and that its loop is then to write.
    fn take_output(&mut self, result: Id) -> Option<usize> {
        let (flat, layouts) = (self.flat, self.layouts);
        let fits = |&position: &usize| {
            let (id, layout) = (flat.outputs[position], &layouts.outputs[position]);
            let is_renamed =
                flat[id].is_unit_view(&flat.nodes) || flat[id].op == Op::Move(Move::Reshape);
            (id == result || (is_renamed && flat[id].operands[0] == result))
                && layout.element == flat[result].element()
                && shape::is_standard(&layout.shape, &layout.strides)
        };
        Some(self.unwritten.remove(self.unwritten.iter().position(fits)?))
    }

    /// Where `id` lies as `element`s, once the piece `stage` has run.
    fn locate(&mut self, id: Id, element: ElementType, stage: usize) -> Located {
        let node = &self.flat[id];
        if let Op::Move(Move::View(picks)) = &node.op {
            let whole = self.locate(node.operands[0], element, stage);
            let (offset, strides) = shape::view_strides(&whole.strides, picks, node.shape.len());
            return Located {
                shape: node.shape.clone(),
                offset: whole.offset + offset,
                strides,
                ..whole
            };
        }
        self.in_place(id, element, stage).unwrap_or_else(|| {
            let is_filled = node.op.filling().is_some();
            let array = self.store(id, element, stage, if is_filled { &[] } else { &node.shape });
            let strides = if is_filled {
                Strides::from_elem(0, node.shape.len())
            } else {
                array.strides.clone()
            };
            Located { shape: node.shape.clone(), strides, ..array }
        })
    }

    /// The same, if `id` is an input or a reshape that needs no copy.
    fn in_place(&mut self, id: Id, element: ElementType, stage: usize) -> Option<Located> {
        let node = Some(&self.flat[id]).filter(|node| node.element() == element)?;
        if node.op == Op::Move(Move::Reshape) {
            let whole = self.locate(node.operands[0], element, stage);
            let strides = shape::reshape_strides(&whole.shape, &whole.strides, &node.shape)?;
            return Some(Located { shape: node.shape.clone(), strides, ..whole });
        }
        let input = node.op.reading()?.input;
        let layout = Some(&self.layouts.inputs[input])
            .filter(|it| it.element == element && !it.is_misaligned)?;
        Some(Located {
            strides: layout.strides.clone(),
            ..Located::dense(Home::Input(input), element, &node.shape)
        })
    }

    /// Has `id` written to an array of this `shape`, unless it has one.
    fn store(&mut self, id: Id, element: ElementType, stage: usize, shape: &[usize]) -> Located {
        if let Some(array) = self.stored.get(&(id, element)) {
            return array.clone();
        }
        let is_earlier = self.is_kept(id) && element == self.flat[id].element();
        let stage = self.stage_of[id.index()].filter(|_| is_earlier).unwrap_or(stage);
        let array = self.new_array(element, shape);
        self.stored.insert((id, element), array.clone());
        self.outputs[stage].push((id, array.clone()));
        self.claim(id, stage);
        array
    }

    /// Whether later stages read `id` from memory. Positions would come back as rounded numbers.
    fn is_kept(&self, id: Id) -> bool {
        let node = &self.flat[id];
        matches!(node.op, Op::Fold(_) | Op::Matmul | Op::Routine(_) | Op::Loop(_))
            && node.dtype.kind != Kind::Exact
    }

    /// Whether the piece `stage` reads `id` from memory.
    fn is_given(&self, id: Id, stage: usize) -> bool {
        self.is_kept(id) && self.stage_of[id.index()] != Some(stage)
    }

    /// Has the piece `stage` compute `root`, and earlier ones store what it needs of theirs.
    fn claim(&mut self, root: Id, stage: usize) {
        let flat = self.flat;
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            let (node, earlier) = (&flat[id], self.stage_of[id.index()]);
            if earlier == Some(stage) || node.as_result().is_some() {
                continue;
            }
            if earlier.is_some() && self.is_kept(id) {
                self.store(id, node.element(), stage, &node.shape);
            } else {
                self.stage_of[id.index()] = Some(stage);
                pending.extend(&node.operands);
            }
        }
    }

    fn piece(&mut self, stage: usize) -> Option<Stage> {
        let (flat, outputs) = (self.flat, std::mem::take(&mut self.outputs[stage]));
        let mut copies = FxHashMap::default();
        let mut pending = Vec::from_iter(outputs.iter().map(|&(id, _)| id));
        while let Some(id) = pending.pop() {
            if copies.insert(id, id).is_none() && !self.is_given(id, stage) {
                pending.extend(&flat[id].operands);
            }
        }
        let mut order = Vec::from_iter(copies.keys().copied());
        order.sort_unstable();
        let elements = outputs.iter().map(|(_, array)| array.element).collect();
        let mut graph = Builder::new(Typing { outputs: elements, ..flat.typing.clone() });
        let mut inputs = Vec::new();
        for id in order {
            let node = &flat[id];
            graph.origin = node.origin;
            let copy = if self.is_given(id, stage) {
                inputs.push((id, self.stored[&(id, node.element())].clone()));
                graph.add_input(node.element(), &node.shape)
            } else {
                let x: Operands = node.operands.iter().map(|id| copies[id]).collect();
                graph.node(node.op.clone(), x, node.shape.clone())
            };
            copies.insert(id, copy);
        }
        let written = |(id, array): &(Id, Located)| match flat[*id].op.filling() {
            Some(_) => graph.apply(flat[*id].op.clone(), &[], &array.shape),
            None => copies[id],
        };
        let written = outputs.iter().map(written).collect();
        let has_alarm =
            flat.has_alarm && outputs.last()?.1.home == Home::Output(flat.outputs.len() - 1);
        let piece =
            flat.rebuilt(graph, written, |id| copies.get(&id).map_or(&[], std::slice::from_ref));
        (!outputs.is_empty())
            .then_some(Stage::Piece(Piece { inputs, outputs }, Flat { has_alarm, ..piece }))
    }

    /// Places each shared array from the first of the `stages` that uses it to the last.
    fn placed(&self, stages: &[Stage]) -> SharedArrays {
        let used = Vec::from_iter(stages.iter().map(Stage::shared_arrays));
        let mut last_use = vec![0; self.shared.len()];
        for (position, arrays) in used.iter().enumerate() {
            arrays.iter().for_each(|&array| last_use[array] = position);
        }
        let mut workspace = Workspace::default();
        let mut addresses = vec![None; self.shared.len()];
        let words = |array: usize| self.shared[array] / size_of::<f32>();
        for (position, arrays) in used.iter().enumerate() {
            let mut ending = Vec::new();
            for &array in arrays {
                let address = *addresses[array]
                    .get_or_insert_with(|| workspace.allocate(ElementType::F32, words(array)));
                ending.extend((last_use[array] == position).then_some((address, words(array))));
            }
            ending.into_iter().for_each(|(address, words)| workspace.release(address, words));
        }
        let offsets = addresses
            .iter()
            .map(|it| it.map_or(0, |it| (it.offset as usize).saturating_mul(size_of::<f32>())));
        SharedArrays { offsets: offsets.collect(), bytes: workspace.bytes() }
    }
}

impl Stage {
    /// Each once.
    fn shared_arrays(&self) -> Vec<usize> {
        let number = |array: &Located| {
            if let Home::Shared(number) = array.home { Some(number) } else { None }
        };
        let mut arrays = Vec::from_iter(self.reads().chain(self.writes()).filter_map(number));
        arrays.sort_unstable();
        arrays.dedup();
        arrays
    }
}
