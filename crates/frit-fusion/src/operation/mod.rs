//! The table of operations. An element-wise one is a row: its name, types, cost and definition in IR. The math
//! functions' rows come from `frit-ir`.

mod call;
pub(crate) mod complex;

use frit_ir::{Builder, DType, Domain, Factorisation, Factors, Transform, Value, Values, math, number};

pub use call::{Callee, Effort, ScalarFunction};
use complex::RealOp;

/// What rounding a result to a 16-bit float costs.
const ROUNDING_COST: u64 = 3;

/// The real types that an operation accepts. [`complex`] knows which take complex numbers too.
#[derive(Clone, Copy)]
enum Accepts {
    Any,
    Numbers,
    Floats,
    Integers,
    Bits,
    /// The floats that complex numbers are made of.
    Parts,
    None,
}

struct Row {
    name: &'static str,
    accepts: Accepts,
    gives_bool: bool,
    operands: u8,
    cost: u32,
}

macro_rules! element_ops {
    ($b:ident, $t:ident, $result:ident;
     $($op:ident $name:tt $accepts:ident $(-> $bool:ident)?, $cost:literal, |$($x:ident),+| $definition:expr;)*) => {
        /// An operation on the elements at one index. Its operands have one type, but for the condition of `Select`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ElementOp {
            $(#[doc = stringify!($op)] $op,)*
        }

        const ROWS: &[Row] = &[$(Row {
            name: $name,
            accepts: Accepts::$accepts,
            gives_bool: !stringify!($($bool)?).is_empty(),
            operands: [$(stringify!($x)),+].len() as u8,
            cost: $cost,
        },)*];

        impl ElementOp {
            pub(crate) const ALL: &[Self] = &[$(Self::$op),*];

            /// Computes the operation on operands of type `$t`. A float's result may still have to be rounded.
            fn define(self, $b: &Builder, $t: DType, $result: DType, operands: &[Value]) -> Value {
                match (self, operands) {
                    $((Self::$op, &[$($x),+]) => $definition,)*
                    _ => panic!("{} got {} operands", self.name(), operands.len()),
                }
            }
        }
    };
}

macro_rules! with_math_rows {
    ([$b:ident $($rows:tt)*]
     $($op:ident $module:ident::$name:ident($($x:ident),*) $cost:tt $bound:tt $numpy:tt $call:tt $doc:tt;)*) => {
        element_ops! { $b $($rows)* $($op (stringify!($name)) Floats, $cost, |$($x),*| math::$name($b, $($x),*);)* }
    };
}

frit_ir::with_math_functions! { with_math_rows! [
    b, t, result;
    Cast "cast" Any, 2, |x| number::cast(b, t, result, x);
    Select "select" Any, 1, |c, x, y| b.select(c, x, y);

    Neg "neg" Numbers, 1, |x| if t.is_float() { b.neg(x) } else { number::wrap(b, t, b.neg(x)) };
    Abs "abs" Numbers, 1, |x| number::abs(b, t, x);
    Sign "sign" Numbers, 4, |x| number::sign(b, t, x);
    Add "add" Numbers, 1, |x, y| number::wrap(b, t, b.add(x, y));
    Sub "sub" Numbers, 1, |x, y| number::wrap(b, t, b.sub(x, y));
    Mul "mul" Numbers, 1, |x, y| number::wrap(b, t, b.mul(x, y));
    Div "div" Numbers, 6, |x, y| number::div(b, t, x, y);
    Rem "rem" Numbers, 40, |x, y| remainder(b, t, x, y);
    FloorDiv "floor_div" Numbers, 60, |x, y| number::floor_div(b, t, x, y, remainder(b, t, x, y));
    FloorRem "remainder" Numbers, 50, |x, y| number::floor_rem(b, t, y, remainder(b, t, x, y));
    Pow "pow" Numbers, 100, |x, y| if t.is_float() { math::pow(b, x, y) } else { number::integer_pow(b, t, x, y) };
    Minimum "minimum" Any, 3, |x, y| if t == DType::Bool { b.and(x, y) } else { b.min(x, y) };
    Maximum "maximum" Any, 3, |x, y| if t == DType::Bool { b.or(x, y) } else { b.max(x, y) };
    MulAdd "mul_add" Floats, 1, |x, y, z| number::mul_add(b, t, [x, y, z]);
    NextAfter "nextafter" Floats, 12, |x, y| number::next_after(b, t, x, y);
    Complex "complex" Parts, 0, |_x, _y| unreachable!("a complex number is taken apart earlier");
    Real "real" None, 0, |_z| unreachable!("a complex number is taken apart earlier");
    Imag "imag" None, 0, |_z| unreachable!("a complex number is taken apart earlier");
    Conj "conj" None, 1, |_z| unreachable!("a complex number is taken apart earlier");

    Eq "eq" Any -> bool, 1, |x, y| b.eq(ordered(b, t, x), ordered(b, t, y));
    Ne "ne" Any -> bool, 1, |x, y| b.ne(ordered(b, t, x), ordered(b, t, y));
    Lt "lt" Any -> bool, 1, |x, y| b.lt(ordered(b, t, x), ordered(b, t, y));
    Le "le" Any -> bool, 1, |x, y| b.le(ordered(b, t, x), ordered(b, t, y));
    Gt "gt" Any -> bool, 1, |x, y| b.gt(ordered(b, t, x), ordered(b, t, y));
    Ge "ge" Any -> bool, 1, |x, y| b.ge(ordered(b, t, x), ordered(b, t, y));

    Not "not" Bits, 1, |x| number::wrap(b, t, b.not(x));
    And "bitand" Bits, 1, |x, y| b.and(x, y);
    Or "bitor" Bits, 1, |x, y| b.or(x, y);
    Xor "bitxor" Bits, 1, |x, y| b.xor(x, y);
    Shl "shl" Integers, 3, |x, y| number::shl(b, t, x, y);
    Shr "shr" Integers, 3, |x, y| number::shr(b, t, x, y);

    IsNan "is_nan" Floats -> bool, 1, |x| number::is_nan(b, x);
    IsFinite "is_finite" Floats -> bool, 2, |x| number::is_finite(b, x);
    IsInfinite "is_infinite" Floats -> bool, 2, |x| b.eq(b.abs(x), number::extremes(b, t)[1]);
    SignBit "signbit" Floats -> bool, 1, |x| number::sign_bit(b, x);
    CopySign "copysign" Floats, 3, |x, y| number::copy_sign(b, x, y);
    Floor "floor" Floats, 1, |x| b.floor(x);
    Ceil "ceil" Floats, 1, |x| b.ceil(x);
    Trunc "trunc" Floats, 1, |x| b.trunc(x);
    Round "round" Floats, 1, |x| b.round(x);
    Sqrt "sqrt" Floats, 6, |x| b.sqrt(x);
]}

fn remainder(b: &Builder, dtype: DType, x: Value, y: Value) -> Value {
    if dtype.is_float() { math::fmod(b, x, y) } else { number::rem(b, dtype, x, y) }
}

/// The element in a type that the IR can compare and shuffle, which `Bool` isn't.
pub(crate) fn ordered(b: &Builder, dtype: DType, x: Value) -> Value {
    if dtype == DType::Bool { number::cast(b, dtype, DType::U32, x) } else { x }
}

impl ElementOp {
    #[inline]
    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The name in the API and in errors.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The operation with a [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|op| op.name() == name)
    }

    /// The number of operands that it takes.
    #[inline]
    pub fn operand_count(self) -> usize {
        self.row().operands.into()
    }

    /// The result's type for operands of `dtype`, or the kinds of type that they should have had.
    #[inline]
    pub fn result_type(self, dtype: DType) -> Result<DType, &'static str> {
        if dtype.is_complex() {
            return self.result_of_complex(dtype);
        }
        let (accepted, wanted) = match self.row().accepts {
            Accepts::Any => (true, "any type"),
            Accepts::Parts => {
                return match dtype {
                    DType::F32 => Ok(DType::ComplexF32),
                    DType::F64 => Ok(DType::ComplexF64),
                    _ => Err("f32 or f64"),
                };
            }
            Accepts::None => (false, "complex"),
            Accepts::Numbers => (dtype != DType::Bool, "numbers"),
            Accepts::Floats => (dtype.is_float(), "floats"),
            Accepts::Integers => (dtype.is_integer(), "integers"),
            Accepts::Bits => (!dtype.is_float(), "integers or bool"),
        };
        if accepted { Ok(if self.row().gives_bool { DType::Bool } else { dtype }) } else { Err(wanted) }
    }

    fn result_of_complex(self, dtype: DType) -> Result<DType, &'static str> {
        match self {
            _ if complex::cost(self).is_none() => Err("real"),
            Self::Abs | Self::Real | Self::Imag => Ok(dtype.real()),
            _ => Ok(if self.row().gives_bool { DType::Bool } else { dtype }),
        }
    }

    /// Whether a fold by it may take its elements in any order, rounding aside.
    pub fn folds_in_any_order(self) -> bool {
        use ElementOp::*;
        matches!(self, Add | Mul | Minimum | Maximum | And | Or | Xor | Hypot | LogAddExp)
    }

    /// Whether the operation on floats gives a value of their type as it is.
    fn needs_no_rounding(self) -> bool {
        use ElementOp::*;
        matches!(
            self,
            Cast | Select
                | Neg
                | Abs
                | Sign
                | Rem
                | Minimum
                | Maximum
                | CopySign
                | NextAfter
                | Floor
                | Ceil
                | Trunc
                | Round
        )
    }

    /// Computes the operation on real operands of `dtype`.
    pub(crate) fn lower(self, b: &Builder, dtype: DType, result: DType, operands: &[Value]) -> Value {
        if !result.is_half() || self.needs_no_rounding() || self == Self::MulAdd {
            return self.define(b, dtype, result, operands);
        }
        number::wrap(b, result, self.define(b, DType::F32, DType::F32, operands))
    }

    /// The same for operands of any type, each given by its parts.
    pub fn lower_parts(self, b: &Builder, dtype: DType, result: DType, operands: &[&[Value]]) -> Values {
        let typed = |parts: &&[Value]| parts.iter().map(|&part| (part, dtype.real())).collect();
        let operands: Vec<_> = operands.iter().map(typed).collect();
        let parts = complex::expand(self, [dtype, result], &operands, &mut |op, result, operands| {
            let values: Values = operands.iter().map(|&(value, _)| value).collect();
            let value = match op {
                RealOp::Element(op) => op.lower(b, operands[operands.len() - 1].1, result, &values),
                RealOp::Call(callee) => callee.function.lower(b, &values)[callee.result],
                RealOp::Zero => b.constant(frit_ir::Type::of(result), 0),
            };
            (value, result)
        });
        parts.into_iter().map(|(value, _)| value).collect()
    }

    /// As [`cost`](Self::cost), for operands of any type.
    pub fn cost_in(self, dtype: DType) -> u64 {
        match dtype {
            _ if dtype.is_complex() => complex::cost(self).expect("the operation takes complex numbers"),
            _ if dtype.is_half() && !self.needs_no_rounding() => self.cost() + ROUNDING_COST,
            _ => self.cost(),
        }
    }

    /// Roughly the instructions that one element takes, as time and as code. A division counts as six, and a
    /// rare path as a part of its length.
    pub fn cost(self) -> u64 {
        self.row().cost.into()
    }
}

/// What becomes of an element to which a scatter brings values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScatterOp {
    /// It takes any one of them.
    Any,
    /// It takes the last. Only a device that runs in order has this.
    Last,
    /// They are added to it. On other devices than those, this, `Min` and `Max` need parts of 32 or 64 bits.
    Add,
    /// The target is this many copies of what the positions count in, and each gets the sums of one run of the values, so
    /// that threads can share them. Only a device that runs in order has this.
    AddApart(u8),
    /// They are added to it as by [`Routine::ScatterSum`], but in place. It is for a target that `sums_in_place`.
    AddInPlace,
    /// It takes the least of them and itself.
    Min,
    /// It takes the greatest of them and itself.
    Max,
}

impl ScatterOp {
    /// The operation that combines an element with a value, unless the value replaces it.
    pub(crate) fn combining(self) -> Option<ElementOp> {
        match self {
            Self::Any | Self::Last => None,
            Self::Add | Self::AddApart(_) | Self::AddInPlace => Some(ElementOp::Add),
            Self::Min => Some(ElementOp::Minimum),
            Self::Max => Some(ElementOp::Maximum),
        }
    }

    pub(crate) fn copies(self) -> usize {
        if let Self::AddApart(copies) = self { copies.into() } else { 1 }
    }
}

/// An operation that folds axes away. The operand has the result's type, except where the result is a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    /// The sum.
    Sum,
    /// The product.
    Prod,
    /// The least element; on `bool`, whether all hold.
    Min,
    /// The greatest element; on `bool`, whether any holds.
    Max,
    /// The row-major position, an `i64`, of the first NaN or else of the first least element.
    ArgMin,
    /// As `ArgMin`, for the greatest element.
    ArgMax,
}

/// An operation that has launches of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// The running folds along an axis.
    Scan {
        /// It takes two elements, and gives one of their type.
        op: ElementOp,
        /// The axis.
        axis: u8,
    },
    /// Folds each element of the first operand with a segment of the second. The two differ only along the axis. The other
    /// operands are vectors of `i64`: where the segments start and end, as far as that is within the axis.
    Segments {
        /// As for a scan.
        op: ElementOp,
        /// The axis.
        axis: u8,
    },
    /// The positions of the true elements in a vector. The second operand has the result's type, and counts those up to the
    /// end of each [tile](Self::POSITIONS_TILE).
    Positions,
    /// A stable sort of real elements along the last axis, in which NaN is the greatest and the zeros are equal. If there is a
    /// vector of `i64` too, the elements between those ranks may be in any order.
    Sort {
        /// Whether the greatest comes first.
        descending: bool,
        /// Whether the result is the elements' old positions, as `i64`.
        gives_positions: bool,
    },
    /// The products of real matrices in the last two axes. The other axes are the same in both operands.
    Product,
    /// Adds floats of 32 or 64 bits to an array, with the same bits in every run. The operands are the
    /// array, the values' row-major places there (-1 drops one) and the values. It needs a GPU with atomics of 64 bits.
    ScatterSum,
    /// A Fourier transform along an axis. A second operand holds its roots, from `fourier_roots`; without one, the device's
    /// library does the work.
    Fourier {
        /// Its kind.
        transform: Transform,
        /// The axis.
        axis: u8,
    },
    /// Sums the rows of a sparse matrix's terms, which are the first operand's first axis of one or two. The second has where
    /// each row starts and where the last ends. The third likewise groups the rows into parts: those of one have started within
    /// [`ROW_SUMS_PART`](Self::ROW_SUMS_PART) terms. With longer parts or [rows](Self::LONGEST_SUMMED_ROW) the sums are unspecified.
    RowSums,
    /// The operands are stacks of transposed matrices, and the result has a row for each, as [`Factorisation`] describes.
    Factorise {
        /// What is wanted.
        factors: Factors,
        /// Whether the device's library does the work. Otherwise no side is over [`MOST_STACKED_SIDE`](Self::MOST_STACKED_SIDE).
        by_library: bool,
    },
}

impl Routine {
    /// The elements in a tile of [`Positions`](Self::Positions).
    pub const POSITIONS_TILE: usize = 1024;

    /// The terms and the rows together in a part of [`RowSums`](Self::RowSums).
    pub const ROW_SUMS_PART: usize = 1024;
    /// The most terms in one of its rows.
    pub const LONGEST_SUMMED_ROW: usize = 256;
    /// The longest side of a matrix that one work-item factorises.
    pub const MOST_STACKED_SIDE: usize = 16;

    /// The job of a [`Factorise`](Self::Factorise), from the shapes of its operands.
    pub(crate) fn job(factors: Factors, dtype: DType, shapes: &[&[crate::size::Size]]) -> Factorisation {
        let side = |nth: usize, axis: usize| shapes.get(nth).map_or(0, |shape| shape[axis].fixed() as usize);
        Factorisation { dtype, factors, rows: side(0, 2), columns: side(0, 1), sides: side(1, 1) }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Fourier { transform: Transform { domain: Domain::FromReal, .. }, .. } => "rfft",
            Self::Fourier { transform: Transform { domain: Domain::ToReal, .. }, .. } => "irfft",
            Self::Fourier { transform: Transform { is_inverse: true, .. }, .. } => "ifft",
            Self::Fourier { .. } => "fft",
            Self::RowSums => "row_sums",
            Self::Factorise { factors: Factors::Solution, .. } => "solve",
            Self::Factorise { factors: Factors::Lu, .. } => "lu",
            Self::Factorise { factors: Factors::Cholesky, .. } => "cholesky",
            Self::Factorise { factors: Factors::Qr(_), .. } => "qr",
            Self::Factorise { factors: Factors::Eigen(_), .. } => "eigh",
            Self::Factorise { factors: Factors::Singular(_), .. } => "svd",
            Self::Scan { op: ElementOp::Add, .. } => "cumulative_sum",
            Self::Scan { op: ElementOp::Mul, .. } => "cumulative_prod",
            Self::Scan { .. } => "accumulate",
            Self::Segments { .. } => "fold_segments",
            Self::Positions => "positions",
            Self::Sort { gives_positions: false, .. } => "sort",
            Self::Sort { .. } => "argsort",
            Self::Product => "matmul",
            Self::ScatterSum => "scatter_sum",
        }
    }
}

/// A reduction of at most this many elements takes them in order, wherever it runs, so it may be computed again.
pub const MOST_ORDERED: usize = 16;

impl ReduceOp {
    pub(crate) const ALL: [Self; 6] = [Self::Sum, Self::Prod, Self::Min, Self::Max, Self::ArgMin, Self::ArgMax];

    /// The operation that combines two elements.
    pub fn combining(self) -> ElementOp {
        match self.of_values() {
            Self::Sum => ElementOp::Add,
            Self::Prod => ElementOp::Mul,
            Self::Min => ElementOp::Minimum,
            _ => ElementOp::Maximum,
        }
    }

    /// The parts of the result for no elements.
    pub(crate) fn identity(self, b: &Builder, dtype: DType) -> [Value; 2] {
        let zero = b.constant(frit_ir::Type::of(dtype), 0);
        let real = match self.of_values() {
            Self::Sum => zero,
            Self::Prod => number::one(b, dtype),
            Self::Min => number::extremes(b, dtype)[1],
            _ => number::extremes(b, dtype)[0],
        };
        [real, zero]
    }

    /// Whether an arg reduction prefers `value` to `other`, wherever they are.
    pub(crate) fn prefers(self, b: &Builder, dtype: DType, value: Value, other: Value) -> Value {
        let [value, other] = [value, other].map(|x| ordered(b, dtype, x));
        let (low, high) = if self == Self::ArgMin { (value, other) } else { (other, value) };
        if dtype.is_float() { b.and(b.not(b.le(high, low)), b.eq(other, other)) } else { b.lt(low, high) }
    }

    /// Whether its rounding depends on the order of the elements.
    pub fn depends_on_order(self, dtype: DType) -> bool {
        matches!(self, Self::Sum | Self::Prod) && dtype.real().is_float()
    }

    /// The name in the API and in errors.
    pub fn name(self) -> &'static str {
        ["sum", "prod", "min", "max", "argmin", "argmax"][self as usize]
    }

    /// Whether the result is a position.
    pub fn gives_position(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// The reduction that gives the element at this one's position; itself if it gives no position.
    pub(crate) fn of_values(self) -> Self {
        match self {
            Self::ArgMin => Self::Min,
            Self::ArgMax => Self::Max,
            other => other,
        }
    }
}
