//! What a variable or an expression holds while it is lowered: a structure that is known now, of IR values.

use frit_ir::{DType, Value};

use crate::syntax::Names;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Scalar {
    pub dtype: DType,
    pub value: Value,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Held {
    Scalar(Scalar),
    /// A tuple, an array or a struct.
    List(Vec<Held>),
    /// The first item of a struct.
    Names(Names),
    /// A reference. A shared one to a variable is a copy of the value instead, which can't change meanwhile.
    Pointer(Place),
}

/// What can be read, indexed, and perhaps written.
#[derive(Clone, PartialEq)]
pub(crate) enum Place {
    /// A variable, and the `U64` indices that lead to a part of it.
    Variable(usize, Vec<Value>),
    Memory(Part),
    Temporary(Box<Held>),
}

/// Some of a buffer or of local memory: one element, if it has no axes. Its numbers are `U64`, and wrap.
#[derive(Clone, PartialEq)]
pub(crate) struct Part {
    /// An index into the lowering's memories.
    pub memory: usize,
    pub offset: Value,
    pub axes: Vec<Axis>,
    /// Whether the indices that led here were in bounds.
    pub valid: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Axis {
    pub extent: Value,
    pub stride: Value,
}

pub(crate) const UNIT: Held = Held::List(Vec::new());

impl Held {
    pub fn scalar(dtype: DType, value: Value) -> Self {
        Self::Scalar(Scalar { dtype, value })
    }

    /// A struct, from its fields in any order.
    pub fn of_fields(mut fields: Vec<(&'static str, Self)>) -> Self {
        fields.sort_by_key(|&(name, _)| name);
        let names = Self::Names(fields.iter().map(|&(name, _)| name).collect());
        Self::List(std::iter::once(names).chain(fields.into_iter().map(|(_, field)| field)).collect())
    }

    /// A struct's fields, which are its items from 1 on.
    pub fn fields(&self) -> Option<impl Iterator<Item = (&'static str, &Self)>> {
        let Self::List(items) = self else { return None };
        let (Self::Names(names), fields) = items.split_first()? else { return None };
        Some(names.iter().copied().zip(fields))
    }

    /// The same structure with other values.
    pub fn map(&self, mut change: impl FnMut(Value) -> Value) -> Self {
        self.zip(self, &mut |value, _| change(value)).expect("a structure is like itself")
    }

    /// The scalars, in order.
    pub fn scalars(&self) -> Vec<Scalar> {
        match self {
            Self::Scalar(scalar) => vec![*scalar],
            Self::List(items) => items.iter().flat_map(Self::scalars).collect(),
            Self::Pointer(_) | Self::Names(_) => Vec::new(),
        }
    }

    /// The variables that can be written through this.
    pub fn pointees(&self, found: &mut Vec<usize>) {
        match self {
            Self::List(items) => items.iter().for_each(|item| item.pointees(found)),
            Self::Pointer(Place::Variable(variable, _)) => found.push(*variable),
            _ => {}
        }
    }

    /// Combines corresponding values. `None` if the structures differ, as references to two arrays do.
    pub fn zip(&self, other: &Self, combine: &mut dyn FnMut(Value, Value) -> Value) -> Option<Self> {
        Some(match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => Self::scalar(a.dtype, combine(a.value, b.value)),
            (Self::List(a), Self::List(b)) if a.len() == b.len() => {
                Self::List(a.iter().zip(b).map(|(a, b)| a.zip(b, combine)).collect::<Option<_>>()?)
            }
            (Self::Pointer(Place::Variable(a, ours)), Self::Pointer(Place::Variable(b, theirs)))
                if a == b && ours.len() == theirs.len() =>
            {
                Self::Pointer(Place::Variable(*a, ours.iter().zip(theirs).map(|(&a, &b)| combine(a, b)).collect()))
            }
            (Self::Pointer(Place::Memory(a)), Self::Pointer(Place::Memory(b))) if a.memory == b.memory => {
                let offset = combine(a.offset, b.offset);
                let valid = combine(a.valid, b.valid);
                let axis = |(a, b): (&Axis, &Axis)| Axis {
                    extent: combine(a.extent, b.extent),
                    stride: combine(a.stride, b.stride),
                };
                let axes = a.axes.iter().zip(&b.axes).map(axis).collect();
                Self::Pointer(Place::Memory(Part { memory: a.memory, offset, axes, valid }))
            }
            (Self::Names(a), Self::Names(b)) if a == b => self.clone(),
            _ => return None,
        })
    }
}
