//! Structs as arguments. Each number in one is a scalar parameter, and a function around the user's puts them together again.

use std::sync::OnceLock;

use frit_lang::Definition;
use frit_lang::syntax::{Callee, Constant, Kind, Node, Pattern};
use smallvec::SmallVec;

use super::{Parameter, ParameterKind};
use crate::DType;
use crate::operand::Scalar;
use crate::program::arguments::Passed;

/// A parameter as the user wrote it.
pub enum Declared {
    /// A number or an array.
    Plain(Parameter),
    /// With its name, and a value of its type.
    Struct(String, Constant),
}

/// An argument as the user gave it.
pub enum Given<'a> {
    /// A number or an array.
    Plain(Passed<'a>),
    /// A struct.
    Struct(Constant),
}

type Path<'a> = &'a dyn Fn() -> String;

/// Visits each number, with the path to it.
fn each_scalar(value: &Constant, path: Path, visit: &mut dyn FnMut(DType, u64, Path)) {
    match value {
        &Constant::Scalar(dtype, bits) => visit(dtype, bits, path),
        Constant::List(items) => {
            (0..).zip(items).for_each(|(nth, item)| each_scalar(item, &|| format!("{}[{nth}]", path()), visit))
        }
        Constant::Struct(names, items) => {
            names.iter().zip(items).for_each(|(name, item)| each_scalar(item, &|| format!("{}.{name}", path()), visit));
        }
    }
}

/// The arguments, with each struct's numbers in its place.
#[inline]
pub fn flattened<'a>(arguments: impl IntoIterator<Item = Given<'a>>) -> SmallVec<[Passed<'a>; 8]> {
    let mut all = SmallVec::new();
    for argument in arguments {
        match argument {
            Given::Plain(passed) => all.push(passed),
            Given::Struct(value) => each_scalar(&value, &String::new, &mut |dtype, bits, _| {
                all.push(Passed::Scalar(Scalar::new(dtype, bits)))
            }),
        }
    }
    all
}

/// The same for parameters, and the definition that takes those.
pub(crate) fn with_flat_parameters(definition: Definition, declared: Vec<Declared>) -> (Definition, Vec<Parameter>) {
    let mut parameters = Vec::new();
    let mut models = Vec::new();
    for each in declared {
        models.push(match each {
            Declared::Plain(parameter) => {
                parameters.push(parameter);
                None
            }
            Declared::Struct(name, model) => {
                let mut add = |dtype, _, path: &dyn Fn() -> String| {
                    parameters.push(Parameter::new(path(), dtype, ParameterKind::Scalar, false))
                };
                each_scalar(&model, &|| name.clone(), &mut add);
                Some(model)
            }
        });
    }
    (gathering(definition, &models), parameters)
}

/// A function of flat arguments that calls `inner`. For each of its parameters that is a struct, there is a value of that type.
pub(super) fn gathering(inner: Definition, models: &[Option<Constant>]) -> Definition {
    fn gathered(model: Option<&Constant>, line: u32, variables: &mut usize) -> Node {
        let (kind, items) = match model {
            Some(Constant::List(items)) => (Kind::List, &items[..]),
            Some(Constant::Struct(names, items)) => (Kind::Struct(names.to_vec()), &items[..]),
            _ => (Kind::Variable(std::mem::replace(variables, *variables + 1)), &[][..]),
        };
        Node { kind, line, operands: items.iter().map(|item| gathered(Some(item), line, variables)).collect() }
    }
    if models.iter().all(Option::is_none) {
        return inner;
    }
    let line = inner.body.line;
    let mut variables = 0;
    let operands = models.iter().map(|model| gathered(model.as_ref(), line, &mut variables)).collect();
    let name = inner.name.clone();
    let file = inner.file;
    let callee = Callee::Func(|| unreachable!("the definition is there"), OnceLock::from(Box::new(inner)));
    let body = Node { kind: Kind::Call(callee), line, operands };
    Definition { name, file, variables, patterns: (0..variables).map(Pattern::Bind).collect(), body }
}
