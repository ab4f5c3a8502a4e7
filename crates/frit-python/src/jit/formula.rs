//! The definitions of frit's element-wise functions, as the compiler of Python functions reads them: by calling one on
//! placeholders.

use frit::embedding::small;
use pyo3::prelude::*;

use crate::array::Array;
use crate::device::host;
use crate::error::OrRaise;
use crate::promotion::of_code;

/// An operation's name, the types of its operands and its result, and its operands. Each of those is whether it is a
/// constant, and then its bits or else the number of a placeholder or an earlier term.
type Term = (&'static str, usize, usize, Vec<(bool, u64)>);

/// A vector on the host that has no value.
#[pyfunction]
fn placeholder(dtype: usize) -> PyResult<Array> {
    Array::new(small::placeholder(of_code(dtype)?, &[2], &host()?).or_raise()?)
}

/// The terms by which an array was made from placeholders, and its own number; if they are all element-wise.
#[pyfunction]
fn formula(placeholders: Vec<Bound<'_, Array>>, result: &Bound<'_, Array>) -> PyResult<Option<(Vec<Term>, usize)>> {
    let py = result.py();
    let placeholders: Vec<_> = placeholders.iter().map(|array| array.get().whole_value(py)).collect();
    let recipe = small::recipe(&placeholders, &result.get().value(py)?);
    Ok(recipe.and_then(|recipe| recipe.formula()).map(|(terms, result)| {
        let operand = |operand: Result<usize, u64>| operand.map_or_else(|bits| (true, bits), |nth| (false, nth as u64));
        let terms = terms.into_iter().map(|term| {
            let [from, to] = term.types.map(|dtype| dtype as usize);
            (term.op.name(), from, to, term.operands.into_iter().map(operand).collect())
        });
        (terms.collect(), result)
    }))
}

/// About how many instructions an element-wise operation takes.
#[pyfunction]
fn cost_of(name: &str, dtype: usize) -> PyResult<Option<u64>> {
    let dtype = of_code(dtype)?;
    Ok(frit::embedding::ElementOp::named(name).map(|op| op.cost_in(dtype)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(placeholder, module)?)?;
    module.add_function(wrap_pyfunction!(cost_of, module)?)?;
    module.add_function(wrap_pyfunction!(formula, module)?)
}
