//! Each test plants one fault in a schedule that is sound, and expects the verifier to name it.

use gradfuse_jit::Width;
use gradfuse_jit::ir::Sink;

use crate::element::{DType, ElementType};
use crate::fusion::Fusing;
use crate::pipeline::{self, Backend, Written};
use crate::schedule::stages::{Stages, stages};
use crate::schedule::{
    Base, InputLayout, Layouts, OutputLayout, Schedule, ScheduledStep, TiledSweep,
};
use crate::{Program, shape};

/// A group with locals in scratch, a staged read of `t`, and a sum that every chunk adds to.
const BLOCKED: &str = "h = tanh(x @ w); g = exp(h @ w); sum(h * g * t[:, ::-1].T, axis=0)";
/// Two temporaries in the workspace that are read together.
const TWO_SUMS: &str = "x * sum(x, axis=0) + sum(t * t, axis=1) + sum(w)";
const INDEXED: &str = "take(x[1:], i) * 2";

fn input(name: &str) -> InputLayout {
    let (element, shape): (_, &[usize]) = match name {
        "x" => (ElementType::F32, &[4096, 64]),
        "t" => (ElementType::F32, &[64, 4096]),
        "w" => (ElementType::F32, &[64, 64]),
        _ => (ElementType::I64, &[500]),
    };
    let strides = shape::standard_strides(shape);
    InputLayout { element, shape: shape.into(), strides, is_misaligned: false, replaced_by: None }
}

fn assert_caught(text: &str, plant: impl Fn(&mut Schedule), words: &str) {
    let program = Program::parse(text).unwrap();
    let inputs: Vec<_> = program.inputs().iter().map(|name| input(name)).collect();
    let dtype = DType::F32;
    let backend = Backend { width: Width::Bits128, fusing: Fusing::WhereItPays };
    let types = Vec::from_iter(inputs.iter().map(InputLayout::input_type));
    let written = Written::new(program.source().clone());
    let flat = &written.differentiate(&types, dtype, crate::autodiff::Care::Fast).unwrap().flat;
    let (compiled, _) = pipeline::compile(flat, &inputs, &[], backend).unwrap();
    let crate::runtime::Compiled::Straight(executable) = compiled else {
        panic!("{text} has a loop")
    };
    let plan = &executable.plan;
    let outputs = flat
        .outputs
        .iter()
        .map(|&id| OutputLayout::fresh(dtype.element(), &flat[id].shape))
        .collect();
    let layouts = Layouts { typing: flat.typing.clone(), inputs: &inputs, outputs };
    let mut schedule = crate::schedule::schedule(flat, plan, &layouts, Width::Bits128).unwrap();
    schedule.verify(plan, &layouts).unwrap();
    plant(&mut schedule);
    let message = schedule.verify(plan, &layouts).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

fn sweeps(schedule: &mut Schedule) -> impl Iterator<Item = &mut TiledSweep> {
    let steps = schedule.groups.iter_mut().flat_map(|group| &mut group.steps);
    steps.filter_map(|step| match step {
        ScheduledStep::Sweep(sweep) => Some(sweep),
        ScheduledStep::Matmul(_) | ScheduledStep::Routine(_) => None,
    })
}

/// Makes a planted fault consistent, as one that the scheduler made would be.
fn refresh_direct_operands(schedule: &mut Schedule) {
    for group in &mut schedule.groups {
        for step in &mut group.steps {
            if let ScheduledStep::Sweep(sweep) = step {
                sweep.direct = sweep.direct_operands(group.cuts.block_rows);
                sweep.listed = sweep.listed_tiles(group.cuts.block_rows);
            }
        }
    }
}

fn last_sweep(schedule: &mut Schedule) -> &mut TiledSweep {
    sweeps(schedule).last().unwrap()
}

#[test]
fn a_read_one_element_past_its_input_is_caught() {
    let plant = |schedule: &mut Schedule| last_sweep(schedule).reads[0].path.offset += 1;
    assert_caught(INDEXED, plant, "of Input(0)");
}

#[test]
fn a_read_past_its_indices_is_caught() {
    let plant = |schedule: &mut Schedule| {
        last_sweep(schedule).reads[0].path.index.as_mut().unwrap().offset += 1;
    };
    assert_caught(INDEXED, plant, "outside their array");
}

#[test]
fn a_write_to_an_input_is_caught() {
    let plant = |schedule: &mut Schedule| {
        last_sweep(schedule).writes[0].path.address.base = Base::Input(0);
    };
    assert_caught(INDEXED, plant, "lies in Input(0)");
}

#[test]
fn a_store_past_the_cache_that_is_not_aligned_is_caught() {
    let plant = |schedule: &mut Schedule| {
        last_sweep(schedule).kernels[0].kernel.writes[0].sink = Sink::Stream;
    };
    assert_caught("x[:, :33] * sum(t, axis=0)[:, None]", plant, "bypasses the cache unaligned");
}

#[test]
fn too_little_workspace_is_caught() {
    assert_caught(BLOCKED, |schedule| schedule.workspace /= 2, "of Workspace");
}

#[test]
fn too_little_scratch_is_caught() {
    assert_caught(BLOCKED, |schedule| schedule.scratch /= 2, "of Scratch");
}

#[test]
fn two_live_temporaries_in_one_place_are_caught() {
    let plant = |schedule: &mut Schedule| {
        let reads = last_sweep(schedule).reads.iter_mut().map(|read| &mut read.path.address);
        reads
            .filter(|address| address.base == Base::Workspace)
            .for_each(|address| address.offset = 0);
        refresh_direct_operands(schedule);
    };
    assert_caught(TWO_SUMS, plant, "overlaps Storage");
}

#[test]
fn a_tile_of_scratch_on_top_of_a_local_is_caught() {
    let plant = |schedule: &mut Schedule| {
        let sweep = last_sweep(schedule);
        let mut addresses = sweep.reads.iter().map(|read| read.path.address);
        let local = addresses.find(|address| address.base == Base::Scratch).unwrap();
        let staging = sweep.reads.iter_mut().find_map(|read| read.staging.as_mut()).unwrap();
        staging.offset = local.offset as usize;
    };
    assert_caught(BLOCKED, plant, "overlaps");
}

#[test]
fn two_tables_in_one_place_are_caught() {
    let plant = |schedule: &mut Schedule| {
        sweeps(schedule).for_each(|sweep| sweep.kernel_table = sweep.sweep_table);
    };
    assert_caught(BLOCKED, plant, "Table");
}

#[test]
fn a_sum_that_chunks_share_without_copies_is_caught() {
    let plant =
        |schedule: &mut Schedule| last_sweep(schedule).writes[0].path.address.partials = None;
    assert_caught(BLOCKED, plant, "chunks write the same elements");
}

#[test]
fn a_block_with_more_rows_than_its_locals_is_caught() {
    let plant = |schedule: &mut Schedule| {
        let cuts = &mut schedule.groups[0].cuts;
        cuts.chunk_rows = cuts.rows;
        cuts.block_rows = cuts.rows;
        schedule.scratch = 1 << 30;
        refresh_direct_operands(schedule);
    };
    assert_caught(BLOCKED, plant, "overlaps Storage");
}

#[test]
fn a_bundle_of_coordinates_out_of_order_is_caught() {
    let plant = |schedule: &mut Schedule| {
        sweeps(schedule)
            .flat_map(|sweep| &mut sweep.read_bundles)
            .for_each(|it| it.slots.reverse());
    };
    assert_caught("x[:, 0] * x[:, 1]", plant, "is not side by side");
}

#[test]
fn tiles_that_start_where_there_is_no_border_are_caught() {
    let plant =
        |schedule: &mut Schedule| sweeps(schedule).for_each(|sweep| sweep.axes[1].entry = 7);
    assert_caught("2 * x", plant, "tiles cannot start at 7");
}

/// Two loops, the second of which reads what the first has collected.
const LOOPED: &str = "s = x[0]; path = []\nfor r in x: s = s * r + 1; path.append(s)
z = x[0]\nfor r in stack(path)[::-1]: z = z * r + s\nsum(z)";

fn assert_caught_in_stages(plant: impl Fn(&mut Stages), words: &str) {
    let written = Written::new(Program::parse(LOOPED).unwrap().source().clone());
    let inputs = [input("x")];
    let types = [inputs[0].input_type()];
    let flat = written.differentiate(&types, DType::F32, crate::autodiff::Care::Fast).unwrap().flat;
    let outputs = vec![OutputLayout::fresh(ElementType::F32, &[])];
    let layouts = Layouts { typing: flat.typing.clone(), inputs: &inputs, outputs };
    let mut stages = stages(&flat, &layouts);
    stages.verify(&layouts).unwrap();
    plant(&mut stages);
    let message = stages.verify(&layouts).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn faults_in_the_arrays_between_stages_are_caught() {
    assert_caught_in_stages(|it| it.arrays.offsets.fill(0), "overlaps");
    assert_caught_in_stages(|it| it.arrays.bytes /= 2, "outside");
    assert_caught_in_stages(|it| it.stages.reverse(), "before it is written");
}
