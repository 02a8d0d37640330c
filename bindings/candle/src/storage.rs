//! Tensors as the inputs of a call, and its outputs as the storage of tensors.

use candle_core::{CpuStorage, Error, Layout, Result, Shape, Storage, Tensor, bail};
use gradfuse::ndarray::{ArrayViewD, IxDyn, ShapeBuilder};
use gradfuse::{Element, ElementType, Input, Outputs};

/// Makes a `call` on views of the `tensors`, which errors call by these `names`.
pub fn with_inputs(
    names: &[String],
    tensors: &[&Tensor],
    call: impl FnOnce(&[Input]) -> gradfuse::Result<Outputs>,
) -> Result<Outputs> {
    let locked = Vec::from_iter(tensors.iter().map(|tensor| tensor.storage_and_layout()));
    let inputs =
        names.iter().zip(&locked).map(|(name, (storage, layout))| input(name, storage, layout));
    call(&inputs.collect::<Result<Vec<_>>>()?).map_err(Error::wrap)
}

fn input<'a>(name: &str, storage: &'a Storage, layout: &Layout) -> Result<Input<'a>> {
    let Storage::Cpu(elements) = storage else {
        bail!(
            "gradfuse runs on the CPU, but the input `{name}` is on {:?}",
            storage.device().location()
        );
    };
    match elements {
        CpuStorage::U8(elements) => view(elements, layout),
        CpuStorage::U32(elements) => view(elements, layout),
        CpuStorage::I16(elements) => view(elements, layout),
        CpuStorage::I32(elements) => view(elements, layout),
        CpuStorage::I64(elements) => view(elements, layout),
        CpuStorage::BF16(elements) => view(elements, layout),
        CpuStorage::F16(elements) => view(elements, layout),
        CpuStorage::F32(elements) => view(elements, layout),
        CpuStorage::F64(elements) => view(elements, layout),
        _ => bail!("the input `{name}` is {:?}, which gradfuse cannot read", storage.dtype()),
    }
}

fn view<'a, T: Element>(elements: &'a [T], layout: &Layout) -> Result<Input<'a>> {
    let view = match layout.shape().elem_count() {
        // Its offset and its strides may lead past the end.
        0 => ArrayViewD::from_shape(layout.dims(), &elements[..0]),
        _ => {
            let shape = IxDyn(layout.dims()).strides(IxDyn(layout.stride()));
            ArrayViewD::from_shape(shape, &elements[layout.start_offset()..])
        }
    };
    view.map(Input::from).map_err(Error::wrap)
}

pub fn of_outputs(outputs: Outputs) -> Result<Vec<(CpuStorage, Shape)>> {
    outputs.separate().map(of_output).collect()
}

fn of_output(mut alone: Outputs) -> Result<(CpuStorage, Shape)> {
    let name = &alone.names()[0].clone();
    let shape = alone.shape(name).map_err(Error::wrap)?.into();
    let storage = match alone.element_types()[0] {
        ElementType::U8 => alone.take(name).map(CpuStorage::U8),
        ElementType::I32 => alone.take(name).map(CpuStorage::I32),
        ElementType::I64 => alone.take(name).map(CpuStorage::I64),
        ElementType::BF16 => alone.take(name).map(CpuStorage::BF16),
        ElementType::F16 => alone.take(name).map(CpuStorage::F16),
        ElementType::F32 => alone.take(name).map(CpuStorage::F32),
        ElementType::F64 => alone.take(name).map(CpuStorage::F64),
        // Candle's own masks are bytes.
        ElementType::Bool => alone
            .get(name)
            .map(|mask: &[bool]| CpuStorage::U8(mask.iter().map(|&it| it.into()).collect())),
        other => bail!("the output `{name}` is {other}, which candle does not have"),
    };
    Ok((storage.map_err(Error::wrap)?, shape))
}
