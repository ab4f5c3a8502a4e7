//! A program of array operations, and what each of its steps means to the reference and to frit.

use frit::{AnyArray, Array, Complex, DType, Device, Slice, bf16, f16};
use frit_ir::math;

use crate::indexed::Indexed;
use crate::naive::{Cell, Dense, each_index, element};

/// One axis of a region: a first position, a step and a count; without a count, the axis is dropped.
pub type Stride = (usize, isize, Option<usize>);

/// Each step makes a new array, and refers to earlier ones by their number.
#[derive(Clone, Debug)]
pub enum Step {
    Upload(Dense),
    Full(DType, Vec<usize>, Cell),
    Count(usize),
    Element(&'static str, Vec<usize>),
    WithScalar(&'static str, usize, Cell),
    Math(&'static str, usize),
    Cast(usize, DType),
    Slice(usize, Vec<Stride>),
    Permute(usize, Vec<usize>),
    Reshape(usize, Vec<usize>),
    Broadcast(usize, Vec<usize>),
    Roll(usize, isize, usize),
    /// Arrays, and the axis along which they are joined.
    Concat(Vec<usize>, usize),
    /// An array, a count and an axis.
    Repeat(usize, usize, usize),
    /// Windows of this size along the last axis.
    Windows(usize, usize),
    Diagonal(usize),
    Reduce(&'static str, usize, Vec<usize>, bool),
    /// A copy of the first array, with the second in a region.
    Assign(usize, Vec<Stride>, usize),
    Indexed(Indexed, Vec<usize>),
}

pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let extent = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let both = |back| match (extent(a, back), extent(b, back)) {
        (1, other) | (other, 1) => Some(other),
        (a, b) => (a == b).then_some(a),
    };
    (1..=a.len().max(b.len())).rev().map(both).collect()
}

pub fn region_shape(region: &[Stride]) -> Vec<usize> {
    region.iter().filter_map(|stride| stride.2).collect()
}

fn position_in(array: &Dense, region: &[Stride], index: &[usize]) -> usize {
    array.position(|axis| {
        let (first, step, count) = region[axis];
        let nth = count.map_or(0, |_| index[region[..axis].iter().filter(|stride| stride.2.is_some()).count()]);
        first.wrapping_add_signed(step * nth as isize)
    })
}

fn slices(region: &[Stride]) -> Vec<Slice> {
    let slice = |&(first, step, count): &Stride| match count {
        None => Slice::At(first as isize),
        Some(count) => {
            let end = first as isize + step * count as isize;
            Slice::Range { start: Some(first as isize), end: (end >= 0).then_some(end), step }
        }
    };
    region.iter().map(slice).collect()
}

macro_rules! by_type {
    ($dtype:expr, $t:ident, $to:ident, $from:ident => $body:expr) => {
        by_type!($dtype, $t, $to, $from => $body;
            Bool bool: |cell: Cell| cell.int() != 0, |x: bool| Cell::Int(x.into());
            F32 f32: |cell: Cell| cell.float() as f32, |x: f32| Cell::Float(x.into());
            F64 f64: Cell::float, Cell::Float;
            F16 f16: |cell: Cell| f16::from_f64(cell.float()), |x: f16| Cell::Float(x.into());
            BF16 bf16: |cell: Cell| bf16::from_f64(cell.float()), |x: bf16| Cell::Float(x.into());
            ComplexF32 Complex<f32>: |cell: Cell| Complex::new(cell.float() as f32, cell.parts()[1].float() as f32),
                |z: Complex<f32>| Cell::Complex(z.re.into(), z.im.into());
            ComplexF64 Complex<f64>: |cell: Cell| Complex::new(cell.float(), cell.parts()[1].float()),
                |z: Complex<f64>| Cell::Complex(z.re, z.im);
            @ I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($dtype:expr, $t:ident, $to:ident, $from:ident => $body:expr;
     $($variant:ident $ty:ty: $into:expr, $back:expr;)* @ $($integer:ident $rust:ident),*) => {
        match $dtype {
            $(DType::$variant => {
                type $t = $ty;
                let ($to, $from) = ($into, $back);
                $body
            })*
            $(DType::$integer => {
                type $t = $rust;
                let ($to, $from) = (|cell: Cell| cell.int() as $rust, |x: $rust| Cell::Int(x.into()));
                $body
            })*
            _ => unreachable!(),
        }
    };
}

pub fn download(array: &AnyArray) -> frit::Result<Vec<Cell>> {
    by_type!(array.dtype()?, T, _to, from => Ok(array.clone().typed::<T>().to_vec()?.into_iter().map(from).collect()))
}

fn binary(name: &str, a: &AnyArray, b: impl frit::Operand<AnyArray>) -> AnyArray {
    match name {
        "add" => a + b,
        "sub" => a - b,
        "mul" => a * b,
        "div" => a / b,
        "rem" => a % b,
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "shl" => a << b,
        "shr" => a >> b,
        "floor_div" => a.floor_div(b),
        "remainder" => a.remainder(b),
        "minimum" => a.minimum(b),
        "maximum" => a.maximum(b),
        "complex" => a.complex(b),
        "eq" => a.eq(b),
        "ne" => a.ne(b),
        "lt" => a.lt(b),
        "ge" => a.ge(b),
        _ => unreachable!("{name}"),
    }
}

fn unary(name: &str, a: &AnyArray) -> AnyArray {
    match name {
        "neg" => -a,
        "not" => !a,
        "real" => a.real(),
        "imag" => a.imag(),
        "conj" => a.conj(),
        "abs" => a.abs(),
        "sign" => a.sign(),
        "sqrt" => a.sqrt(),
        "floor" => a.floor(),
        "round" => a.round(),
        "is_nan" => a.is_nan(),
        "exp" => a.exp(),
        "log" => a.log(),
        "sin" => a.sin(),
        "tanh" => a.tanh(),
        "erf" => a.erf(),
        _ => unreachable!("{name}"),
    }
}

impl Step {
    pub fn operands(&self) -> Vec<usize> {
        match *self {
            Self::Upload(_) | Self::Full(..) | Self::Count(_) => vec![],
            Self::Element(_, ref operands) | Self::Concat(ref operands, _) | Self::Indexed(_, ref operands) => {
                operands.clone()
            }
            Self::Assign(base, _, source) => vec![base, source],
            Self::WithScalar(_, a, _) | Self::Math(_, a) | Self::Reduce(_, a, ..) => vec![a],
            Self::Cast(a, _) | Self::Slice(a, _) | Self::Permute(a, _) | Self::Reshape(a, _) => vec![a],
            Self::Broadcast(a, _) | Self::Roll(a, ..) | Self::Repeat(a, ..) => vec![a],
            Self::Windows(a, _) | Self::Diagonal(a) => vec![a],
        }
    }

    /// The step's result by the reference.
    pub fn expected(&self, arrays: &[Dense]) -> Dense {
        let operands: Vec<&Dense> = self.operands().iter().map(|&operand| &arrays[operand]).collect();
        let (dtype, shape) = operands.last().map_or((DType::I64, &[][..]), |last| (last.dtype, &last.shape));
        let result_of = |name| match name {
            "eq" | "ne" | "lt" | "ge" | "is_nan" => DType::Bool,
            "real" | "imag" => dtype.real(),
            "complex" if dtype == DType::F32 => DType::ComplexF32,
            "complex" => DType::ComplexF64,
            _ => dtype,
        };
        match self {
            Self::Upload(array) => array.clone(),
            Self::Indexed(operation, _) => operation.expected(&operands),
            Self::Full(dtype, shape, cell) => Dense::from_fn(*dtype, shape, |_| *cell),
            Self::Count(len) => Dense::from_fn(DType::I64, &[*len], |index| Cell::Int(index[0] as i128)),
            Self::Element(name, _) => {
                let shape =
                    operands.iter().fold(Vec::new(), |shape, operand| broadcast(&shape, &operand.shape).unwrap());
                let mut cells = Vec::new();
                Dense::from_fn(result_of(name), &shape, |index| {
                    cells.clear();
                    cells.extend(operands.iter().map(|operand| operand.at(index)));
                    element(name, dtype, &cells)
                })
            }
            Self::WithScalar(name, _, cell) => {
                Dense::from_fn(result_of(name), shape, |index| element(name, dtype, &[operands[0].at(index), *cell]))
            }
            Self::Math(name, _) => operands[0].math(match *name {
                "exp" => math::exp,
                "log" => math::log,
                "sin" => math::sin,
                "tanh" => math::tanh,
                _ => math::erf,
            }),
            Self::Cast(_, to) => Dense::from_fn(*to, shape, |index| operands[0].at(index).cast(*to)),
            Self::Slice(_, region) => Dense::from_fn(dtype, &region_shape(region), |index| {
                operands[0].cells[position_in(operands[0], region, index)]
            }),
            Self::Permute(_, axes) => {
                Dense::from_fn(dtype, &axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(), |index| {
                    operands[0].cells
                        [operands[0].position(|axis| index[axes.iter().position(|&moved| moved == axis).unwrap()])]
                })
            }
            Self::Reshape(_, shape) => Dense { shape: shape.clone(), ..operands[0].clone() },
            Self::Broadcast(_, shape) => Dense::from_fn(dtype, shape, |index| operands[0].at(index)),
            &Self::Roll(_, shift, rolled) => Dense::from_fn(dtype, shape, |index| {
                let from = (index[rolled] as isize - shift).rem_euclid(shape[rolled] as isize) as usize;
                operands[0].cells[operands[0].position(|axis| if axis == rolled { from } else { index[axis] })]
            }),
            &Self::Concat(_, joined) => {
                let parts = operands.iter().flat_map(|part| (0..part.shape[joined]).map(move |nth| (part, nth)));
                let (parts, mut shape): (Vec<_>, _) = (parts.collect(), shape.to_vec());
                shape[joined] = parts.len();
                Dense::from_fn(dtype, &shape, |index| {
                    let (part, nth) = parts[index[joined]];
                    part.cells[part.position(|axis| if axis == joined { nth } else { index[axis] })]
                })
            }
            &Self::Repeat(_, count, repeated) => {
                let each = |axis| if axis == repeated { count } else { 1 };
                let shape: Vec<_> = (0..shape.len()).map(|axis| shape[axis] * each(axis)).collect();
                Dense::from_fn(dtype, &shape, |index| {
                    operands[0].cells[operands[0].position(|axis| index[axis] / each(axis))]
                })
            }
            &Self::Windows(_, size) => {
                let last = shape.len() - 1;
                Dense::from_fn(dtype, &[&shape[..last], &[shape[last] + 1 - size, size]].concat(), |index| {
                    operands[0].cells[operands[0].position(|axis| index[axis]) + index[last + 1]]
                })
            }
            Self::Diagonal(_) => {
                let last = shape.len() - 2;
                Dense::from_fn(dtype, &[&shape[..last], &[shape[last].min(shape[last + 1])]].concat(), |index| {
                    operands[0].cells[operands[0].position(|axis| index[axis.min(last)])]
                })
            }
            Self::Reduce(name, _, axes, keep) => operands[0].reduce(name, axes, *keep),
            Self::Assign(_, region, _) => {
                let mut result = operands[0].clone();
                each_index(&region_shape(region), |index| {
                    result.cells[position_in(operands[0], region, index)] = operands[1].at(index)
                });
                result
            }
        }
    }

    /// The step's result by frit. It owns its operands, so that an assignment may find its base unshared.
    pub fn build(&self, mut operands: Vec<AnyArray>, device: &Device) -> AnyArray {
        match (self, &mut operands[..]) {
            (Self::Upload(Dense { dtype, shape, cells }), _) => {
                by_type!(dtype, T, to, _from => Array::<T>::from_vec(cells.iter().copied().map(to).collect(), shape, device).into())
            }
            (Self::Full(dtype, shape, cell), _) => {
                by_type!(dtype, T, to, _from => Array::<T>::full(shape, to(*cell), device).into())
            }
            (Self::Indexed(operation, _), operands) => operation.build(operands),
            (Self::Count(len), _) => Array::arange(0, *len as i64, 1, device).into(),
            (Self::Element(name, _) | Self::Math(name, _), [a]) => unary(name, a),
            (Self::Element(name, _), [a, b]) => binary(name, a, &*b),
            (Self::Element("select", _), [condition, then, otherwise]) => condition.select(&*then, &*otherwise),
            (Self::Element(_, _), [a, b, c]) => a.mul_add(&*b, &*c),
            (Self::WithScalar(name, _, cell), [a]) => {
                by_type!(a.dtype().unwrap(), T, to, _from => binary(name, a, to(*cell) as T))
            }
            (Self::Cast(_, dtype), [a]) => a.cast(*dtype),
            (Self::Slice(_, region), [a]) => a.slice(slices(region)),
            (Self::Permute(_, axes), [a]) => a.permute_dims(axes),
            (Self::Reshape(_, shape), [a]) => a.reshape(shape),
            (Self::Broadcast(_, shape), [a]) => a.broadcast_to(shape),
            (Self::Roll(_, shift, axis), [a]) => a.roll(*shift, *axis),
            (Self::Concat(_, axis), parts) => AnyArray::concat(&*parts, *axis),
            (Self::Repeat(_, count, axis), [a]) => a.repeat(*count, *axis),
            (Self::Windows(_, size), [a]) => a.sliding_windows(*size),
            (Self::Diagonal(_), [a]) => a.diagonal(0),
            (Self::Reduce(name, _, axes, true), [a]) => reduce(name, a, frit::keep(axes)),
            (Self::Reduce(name, _, axes, false), [a]) => reduce(name, a, axes),
            (Self::Assign(_, region, _), [base, source]) => {
                base.assign(slices(region), &*source);
                base.clone()
            }
            _ => unreachable!("{self:?}"),
        }
    }
}

fn reduce(name: &str, a: &AnyArray, axes: impl frit::Axes) -> AnyArray {
    match name {
        "sum" => a.sum(axes),
        "prod" => a.prod(axes),
        "min" => a.min(axes),
        "max" => a.max(axes),
        "any" => a.any(axes),
        "all" => a.all(axes),
        "argmin" => a.argmin(axes),
        _ => a.argmax(axes),
    }
}
