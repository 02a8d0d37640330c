//! Tuples, named tuples, lists and dicts, nested in any way. `_trees.py` walks them in the same order.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;

/// Deeper nesting is taken for a list that holds itself.
pub const MOST_DEPTH: usize = 200;

type Children<'py> = SmallVec<[Bound<'py, PyAny>; 8]>;

/// The items of a container, or the values of a dict. A leaf has none.
pub fn children<'py>(node: &Bound<'py, PyAny>) -> PyResult<Option<Children<'py>>> {
    Ok(if let Ok(tuple) = node.cast::<PyTuple>() {
        let is_plain = node.is_exact_instance_of::<PyTuple>();
        (is_plain || node.hasattr(intern!(node.py(), "_fields"))?).then(|| tuple.iter().collect())
    } else if let Ok(list) = node.cast_exact::<PyList>() {
        Some(list.iter().collect())
    } else if let Ok(dict) = node.cast_exact::<PyDict>() {
        Some(dict.iter().map(|(_, value)| value).collect())
    } else {
        None
    })
}

/// A new tree like `tree`, with what `replace` gives for each leaf.
pub fn map<'py>(
    tree: &Bound<'py, PyAny>,
    replace: &mut impl FnMut(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(mut items) = children(tree)? else { return replace(tree) };
    for item in &mut items {
        *item = map(item, replace)?;
    }
    let py = tree.py();
    if let Ok(dict) = tree.cast_exact::<PyDict>() {
        let new = PyDict::new(py);
        dict.iter().zip(items).try_for_each(|((key, _), item)| new.set_item(key, item))?;
        Ok(new.into_any())
    } else if tree.is_exact_instance_of::<PyList>() {
        Ok(PyList::new(py, items)?.into_any())
    } else if tree.is_exact_instance_of::<PyTuple>() {
        Ok(PyTuple::new(py, items)?.into_any())
    } else {
        tree.get_type().call_method1(intern!(py, "_make"), (PyTuple::new(py, items)?,))
    }
}
