//! The reference: arrays as plain vectors, and each operation as a loop over every index, in Rust's own arithmetic.

use frit::DType;
use frit_ir::{Builder, Type, Value, Verified, interpret};

/// An element. Integers and `bool` are exact in `Int`, and all float types in `Float`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Cell {
    Int(i128),
    Float(f64),
    Complex(f64, f64),
}

use Cell::{Complex, Float, Int};

/// The nearest 16-bit float, with ties to even.
fn nearest_half(x: f64, dtype: DType) -> f64 {
    let (digits, least_exponent, limit) =
        if dtype == DType::F16 { (11, -14, 65536.0) } else { (8, -126, 2f64.powi(128)) };
    let exponent = ((x.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(least_exponent, 200);
    let spacing = 2f64.powi(exponent + 1 - digits);
    let rounded = (x / spacing).round_ties_even() * spacing;
    if rounded.abs() >= limit { rounded * f64::INFINITY } else { rounded }
}

/// An `f64` that rounds to fewer digits as `nearest + error` does.
fn sticky(nearest: f64, error: f64) -> f64 {
    match error {
        _ if nearest.to_bits() & 1 == 1 => nearest,
        _ if error > 0.0 => nearest.next_up(),
        _ if error < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}

/// The type in which elements are summed.
pub fn working(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// The type of the sums.
pub fn of_sums(dtype: DType) -> DType {
    match dtype {
        _ if dtype.real().is_float() => dtype,
        _ if dtype.is_integer() && !dtype.is_signed() => DType::U64,
        _ => DType::I64,
    }
}

impl Cell {
    pub fn int(self) -> i128 {
        match self {
            Int(x) => x,
            Float(x) | Complex(x, _) => x as i128,
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Int(x) => x as f64,
            Float(x) | Complex(x, _) => x,
        }
    }

    pub fn parts(self) -> [Self; 2] {
        if let Complex(x, y) = self { [Float(x), Float(y)] } else { [self, Int(0)] }
    }

    /// Whether the bits are the same, a NaN's aside.
    pub fn is_same(self, other: Self) -> bool {
        match (self, other) {
            (Float(a), Float(b)) => a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()),
            (Complex(a, b), Complex(c, d)) => Float(a).is_same(Float(c)) && Float(b).is_same(Float(d)),
            _ => self == other,
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        macro_rules! cast {
            ($x:expr) => {
                match dtype {
                    DType::Bool => Int(self.parts().iter().any(|part| part.float() != 0.0).into()),
                    DType::ComplexF32 | DType::ComplexF64 => {
                        let [x, y] = self.parts().map(|part| part.cast(dtype.real()).float());
                        Complex(x, y)
                    }
                    DType::F16 | DType::BF16 => {
                        let error = if let Int(exact) = self { exact - self.float() as i128 } else { 0 };
                        Float(nearest_half(sticky(self.float(), error as f64), dtype))
                    }
                    DType::I8 => Int(($x as i8).into()),
                    DType::I16 => Int(($x as i16).into()),
                    DType::I32 => Int(($x as i32).into()),
                    DType::I64 => Int(($x as i64).into()),
                    DType::U8 => Int(($x as u8).into()),
                    DType::U16 => Int(($x as u16).into()),
                    DType::U32 => Int(($x as u32).into()),
                    DType::U64 => Int(($x as u64).into()),
                    DType::F32 => Float(($x as f32).into()),
                    _ => Float($x as f64),
                }
            };
        }
        match self {
            Int(x) => cast!(x),
            Float(x) | Complex(x, _) => cast!(x),
        }
    }
}

/// An operation on elements of `dtype`. An `f32` result is rounded from `f64`, which for these is rounding once.
pub fn element(name: &str, dtype: DType, operands: &[Cell]) -> Cell {
    let truth = |holds: bool| Int(holds.into());
    let width = 8 * dtype.size() as i128;
    let exact = match (name, operands) {
        ("select", &[condition, then, otherwise]) => return if condition.int() != 0 { then } else { otherwise },
        ("eq", [a, b]) => return truth(a == b),
        ("ne", [a, b]) => return truth(a != b),
        ("lt", [a, b]) => return truth(a < b),
        ("ge", [a, b]) => return truth(a >= b),
        ("is_nan", [Float(a)]) => return truth(a.is_nan()),
        ("is_nan", [Complex(a, b)]) => return truth(a.is_nan() || b.is_nan()),
        ("real", &[Complex(a, _)]) | ("imag", &[Complex(_, a)]) => return Float(a),
        ("complex", &[Float(a), Float(b)]) => return Complex(a, b),
        ("conj", &[Complex(a, b)]) => Complex(a, -b),
        ("neg", &[Complex(a, b)]) => Complex(-a, -b),
        ("add", &[Complex(a, b), Complex(c, d)]) => Complex(a + c, b + d),
        ("sub", &[Complex(a, b), Complex(c, d)]) => Complex(a - c, b - d),
        ("mul", &[Complex(a, b), Complex(c, d)]) => {
            let times = |x: f64, y| Float(x * y).cast(dtype.real()).float();
            Complex(times(a, c) - times(b, d), times(a, d) + times(b, c))
        }
        ("not", &[Int(a)]) if dtype == DType::Bool => Int(1 - a),
        (_, &[Int(a)]) => Int(match name {
            "neg" => -a,
            "abs" => a.abs(),
            "sign" => a.signum(),
            "not" => !a,
            _ => unreachable!("{name}"),
        }),
        (_, &[Int(a), Int(b)]) => Int(match name {
            "add" => a + b,
            "sub" => a - b,
            "mul" => a.wrapping_mul(b),
            "div" | "rem" | "floor_div" | "remainder" if b == 0 => 0,
            "div" => a / b,
            "rem" => a % b,
            "floor_div" => (a * b.signum()).div_euclid(b.abs()),
            "remainder" => (a % b + b) % b,
            "minimum" => a.min(b),
            "maximum" => a.max(b),
            "and" => a & b,
            "or" => a | b,
            "xor" => a ^ b,
            "shl" => {
                if (0..width).contains(&b) {
                    a << b
                } else {
                    0
                }
            }
            "shr" => a >> if (0..width).contains(&b) { b } else { 127 },
            _ => unreachable!("{name}"),
        }),
        (_, &[Float(a)]) => Float(match name {
            "neg" => -a,
            "abs" => a.abs(),
            "sign" => {
                if a == 0.0 {
                    a
                } else {
                    a.signum()
                }
            }
            "sqrt" => a.sqrt(),
            "floor" => a.floor(),
            "round" => a.round_ties_even(),
            _ => unreachable!("{name}"),
        }),
        (_, &[Float(a), Float(b)]) => Float(match name {
            "add" => a + b,
            "sub" => a - b,
            "mul" => a * b,
            "div" => a / b,
            "rem" => a % b,
            "minimum" | "maximum" if a.is_nan() || b.is_nan() => f64::NAN,
            "minimum" => std::cmp::min_by(a, b, f64::total_cmp),
            "maximum" => std::cmp::max_by(a, b, f64::total_cmp),
            _ => unreachable!("{name}"),
        }),
        ("mul_add", &[Float(a), Float(b), Float(c)]) if dtype == DType::F32 => {
            Float((a as f32).mul_add(b as f32, c as f32).into())
        }
        ("mul_add", &[Float(a), Float(b), Float(c)]) if dtype != DType::F64 => {
            // The product is exact, and this is Knuth's error of a sum.
            let sum = a * b + c;
            let part = a * b + c - a * b;
            Float(sticky(sum, (a * b - (sum - part)) + (c - part)))
        }
        ("mul_add", &[Float(a), Float(b), Float(c)]) => Float(a.mul_add(b, c)),
        _ => unreachable!("{name} of {operands:?}"),
    };
    exact.cast(dtype)
}

#[derive(Clone)]
pub struct Dense {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub cells: Vec<Cell>,
}

impl std::fmt::Debug for Dense {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?} {:?}", self.dtype, self.shape, &self.cells[..self.cells.len().min(4)])
    }
}

/// Calls `visit` with every index of a shape, in row-major order.
pub fn each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index);
        for (position, &extent) in index.iter_mut().zip(shape).rev() {
            *position = (*position + 1) % extent;
            if *position != 0 {
                break;
            }
        }
    }
}

impl Dense {
    pub fn from_fn(dtype: DType, shape: &[usize], mut cell: impl FnMut(&[usize]) -> Cell) -> Self {
        let mut cells = Vec::new();
        each_index(shape, |index| cells.push(cell(index)));
        Self { dtype, shape: shape.to_vec(), cells }
    }

    /// The position of the element whose index on each axis `index` gives.
    pub fn position(&self, index: impl Fn(usize) -> usize) -> usize {
        self.shape.iter().enumerate().fold(0, |position, (axis, extent)| position * extent + index(axis))
    }

    /// The element at an index of a shape that this one broadcasts to.
    pub fn at(&self, index: &[usize]) -> Cell {
        let index = &index[index.len() - self.shape.len()..];
        self.cells[self.position(|axis| if self.shape[axis] == 1 { 0 } else { index[axis] })]
    }

    pub fn reduce(&self, name: &str, axes: &[usize], keep: bool) -> Self {
        let rank = self.shape.len();
        let kept: Vec<usize> = (0..rank).map(|axis| if axes.contains(&axis) { 1 } else { self.shape[axis] }).collect();
        let dtype = match name {
            "argmin" | "argmax" => DType::I64,
            "any" | "all" => DType::Bool,
            "sum" | "prod" => of_sums(self.dtype),
            _ => self.dtype,
        };
        let mut result = Self::from_fn(dtype, &kept, |_| Int(0));
        let mut lists = vec![Vec::new(); result.cells.len()];
        each_index(&self.shape, |index| lists[result.position(|axis| index[axis] % kept[axis])].push(self.at(index)));
        let fold = |list: &[Cell], op: &str, start: Cell| {
            let wide = working(dtype);
            list.iter().fold(start.cast(wide), |total, cell| element(op, wide, &[total, cell.cast(wide)])).cast(dtype)
        };
        let first_best = |list: &[Cell], order| {
            let best = (0..list.len())
                .fold(0, |best, at| if list[at].partial_cmp(&list[best]) == Some(order) { at } else { best });
            Int(list.iter().position(|cell| cell.float().is_nan()).unwrap_or(best) as i128)
        };
        let reduced = lists.iter().map(|list| match name {
            "sum" if list.len() == 1 => list[0].cast(dtype),
            "sum" => fold(list, "add", Int(0)),
            "prod" => fold(list, "mul", Int(1)),
            "any" => fold(list, "or", Int(0)),
            "all" => fold(list, "and", Int(1)),
            "min" => fold(list, "minimum", list[0]),
            "max" => fold(list, "maximum", list[0]),
            "argmin" => first_best(list, std::cmp::Ordering::Less),
            _ => first_best(list, std::cmp::Ordering::Greater),
        });
        result.cells = reduced.collect();
        result.shape = (0..rank).filter(|axis| keep || !axes.contains(axis)).map(|axis| kept[axis]).collect();
        result
    }

    /// A function of the math library, by itself in the interpreter: its bits are defined by its IR.
    pub fn math(&self, function: fn(&Builder, Value) -> Value) -> Self {
        const LANES: usize = 64;
        let b = Builder::new("reference", LANES as u32, LANES as u32);
        let is_single = self.dtype != DType::F64;
        let buffer = b.buffer(working(self.dtype), true);
        let index = b.add(b.mul(b.group_id(), b.int(Type::I32, LANES as i64)), b.local_id());
        b.store(buffer, index, None, function(&b, b.load(buffer, index, None)));

        let bits = self
            .cells
            .iter()
            .map(|cell| if is_single { (cell.float() as f32).to_bits().into() } else { cell.float().to_bits() });
        let mut buffers = vec![bits.collect::<Vec<u64>>()];
        let groups = self.cells.len().div_ceil(LANES);
        buffers[0].resize(groups * LANES, 0);
        interpret(&Verified::new(b.finish()).unwrap(), 0..groups as u32, &[], &mut buffers).unwrap();
        let cell = |&bits: &u64| {
            Float(if is_single { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }).cast(self.dtype)
        };
        Self { cells: buffers[0][..self.cells.len()].iter().map(cell).collect(), ..self.clone() }
    }
}
