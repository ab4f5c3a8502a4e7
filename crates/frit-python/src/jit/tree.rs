//! Reads a definition from nested tuples, which `python/frit/_jit/emit.py` writes.
//!
//! A node is a variable's number, or a tuple of its kind, its line, its details and then its operands.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use frit::DType;
use frit_lang::Definition;
use frit_lang::syntax::{Callee, Constant, Kind, Node, Pattern, Print};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyTuple;

use super::intrinsics::{self, Surroundings};
use crate::promotion::of_code;

/// A function as the compiler hands it over.
#[derive(FromPyObject)]
pub struct Tree<'py> {
    name: String,
    file: PyBackedStr,
    /// Its first variables.
    parameters: usize,
    variables: usize,
    body: Bound<'py, PyAny>,
}

/// One copy of each name, since a definition wants those that Rust's macros would give it.
fn kept(name: &str) -> &'static str {
    static NAMES: LazyLock<Mutex<HashSet<&'static str>>> = LazyLock::new(Mutex::default);
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name).copied().unwrap_or_else(|| String::leak(name.into()));
    names.insert(name);
    name
}

impl Tree<'_> {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn definition(&self, surroundings: Option<&Surroundings>) -> PyResult<Definition> {
        Ok(Definition {
            name: self.name.clone(),
            file: kept(&self.file),
            variables: self.variables,
            patterns: (0..self.parameters).map(Pattern::Bind).collect(),
            body: node(&self.body, 0, surroundings)?,
        })
    }
}

fn constant(dtype: DType, words: &[u64]) -> Constant {
    match *words {
        [bits] => Constant::Scalar(dtype, bits),
        _ => Constant::List(words.iter().map(|&bits| Constant::Scalar(dtype.real(), bits)).collect()),
    }
}

/// Calls a function of Python's with the bits of each number.
fn printer(write: Py<PyAny>) -> Arc<Print> {
    let bits =
        |value: &Constant| if let Constant::Scalar(_, bits) = *value { bits } else { unreachable!("it is a number") };
    Arc::new(move |values| {
        Python::attach(|py| {
            if let Err(error) = write.call1(py, (values.iter().map(bits).collect::<Vec<_>>(),)) {
                error.write_unraisable(py, Some(write.bind(py)));
            }
        });
    })
}

fn node(object: &Bound<'_, PyAny>, line: u32, surroundings: Option<&Surroundings>) -> PyResult<Node> {
    let Ok(tuple) = object.cast_exact::<PyTuple>() else {
        return Ok(Node::new(line, Kind::Variable(object.extract()?), []));
    };
    let name: PyBackedStr = tuple.get_item(0)?.extract()?;
    let line = tuple.get_item(1)?.extract()?;
    let details = tuple.get_item(2)?;
    let word = || details.extract::<PyBackedStr>().map(|word| kept(&word));
    let kind = match &*name {
        "constant" => {
            let (dtype, words): (usize, Vec<u64>) = details.extract()?;
            Kind::Constant(constant(of_code(dtype)?, &words))
        }
        "let" => Kind::Let(Pattern::Bind(details.extract()?)),
        "assign" => Kind::Assign(None),
        "block" => Kind::Block,
        "list" => Kind::List,
        "field" => Kind::Field(details.extract()?),
        "index" => Kind::Index,
        "operator" => Kind::Operator(word()?),
        "cast" => Kind::Cast(of_code(details.extract()?)?),
        "method" => Kind::Method(word()?),
        "builtin" => Kind::Call(Callee::Builtin(word()?)),
        "local" => {
            let (dtype, shape) = details.extract()?;
            Kind::Call(Callee::Local(of_code(dtype)?, shape))
        }
        "print" => Kind::Print(printer(details.clone().unbind())),
        "if" => Kind::If,
        "scope" => Kind::Scope(details.extract()?),
        "jump" => Kind::Jump(details.extract()?),
        "loop" => Kind::Loop,
        "while" => Kind::While,
        "for" => Kind::For { pattern: Pattern::Bind(details.extract()?), inclusive: false, reversed: false },
        name => Kind::Intrinsic(intrinsics::named(name, &details, surroundings)?),
    };
    let operands = tuple.iter().skip(3).map(|operand| node(&operand, line, surroundings)).collect::<PyResult<_>>()?;
    Ok(Node { kind, line, operands })
}
