//! The work that the planner gives to a device's libraries, in place of a kernel.

use crate::DType;

/// One launch of a library.
#[derive(Clone, Copy, Debug, Hash)]
pub enum LibraryCall {
    /// Its buffers are the two factors and the result.
    Product(MatrixProduct),
    /// Only a device that [sorts by itself](crate::Capabilities::has_sort_library) takes this.
    Sort(RowSort),
    /// Its buffers are the source and the result. Only the host takes this.
    Fourier(Fourier),
    /// For so many matrices. Its buffers are those, their right-hand sides if they have any, and the result.
    Factorise(Factorisation, usize),
}

/// `result[b] = left[b] right[b]`, where the result is row-major with no gaps.
#[derive(Clone, Copy, Debug, Hash)]
pub struct MatrixProduct {
    /// The type of all three.
    pub dtype: DType,
    /// The number of products.
    pub batch: usize,
    /// The rows of the left factor and of the result.
    pub rows: usize,
    /// The columns of the left factor, and the rows of the right.
    pub depth: usize,
    /// The columns of the right factor and of the result.
    pub columns: usize,
    /// For each factor, the elements from one matrix, one row and one column to the next. One of the last two is 1, and
    /// the other spans at least a whole row or column.
    pub strides: [[usize; 3]; 2],
}

/// A stable sort of each row of real elements, in which NaN is the greatest and the zeros are equal.
///
/// The first buffer holds the ranks, if there are any. The source is next, and then those that the phase names.
#[derive(Clone, Copy, Debug, Hash)]
pub struct RowSort {
    /// The elements' type.
    pub dtype: DType,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether the result is the elements' old positions, as `i64`.
    pub gives_positions: bool,
    /// Which launch this is.
    pub phase: SortPhase,
    /// The number of rows.
    pub rows: usize,
    /// The elements in each.
    pub len: usize,
    /// The parts of each row that threads share: a power of two, and 1 for whole rows.
    pub parts: usize,
    /// The number of `i64` that say which places must be right, or 0 for all.
    pub ranks: usize,
}

/// One launch of a [`RowSort`]. Rows in parts need a result whose elements have 32 bits or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SortPhase {
    /// Sorts whole rows into the result.
    Whole,
    /// Writes the keys, which are as large as the result, and `parts + 1` records of 64 bits for each part. The last buffer is a
    /// temporary as large as the keys.
    Distribute,
    /// Reads the keys and the records, and writes the result. The last buffer is such a temporary again.
    Gather,
}

/// A kind of discrete Fourier transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    /// Which side is real, if any.
    pub domain: Domain,
    /// Whether the exponent's sign is positive. That from real elements never is, and that to them always.
    pub is_inverse: bool,
    /// What the sums are divided by.
    pub scale: Scale,
}

/// The elements of a transform. Of the complex side of a real one there are only the first `len / 2 + 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    /// Both sides are complex.
    Complex,
    /// The source is real.
    FromReal,
    /// The result is real. The imaginary parts that would be zeros in such a spectrum are ignored.
    ToReal,
}

/// What the sums of a transform are divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scale {
    /// Nothing.
    One,
    /// The square root of the length.
    RootOfLength,
    /// The length.
    Length,
}

impl Scale {
    /// The reciprocal of the divisor.
    pub fn factor(self, len: usize) -> f64 {
        1.0 / [1.0, (len as f64).sqrt(), len as f64][self as usize]
    }
}

/// `exp(-2πi k / n)`. The angle is reduced exactly, so that the error is that of one sine.
pub fn root_of_unity(k: usize, n: usize) -> [f64; 2] {
    let eighths = 8 * (k % n);
    let octant = eighths / n;
    let rest = eighths % n;
    let rest = if octant.is_multiple_of(2) { rest } else { n - rest };
    let (sine, cosine) = libm::sincos(std::f64::consts::FRAC_PI_4 * (rest as f64 / n as f64));
    let (across, up) = if matches!(octant % 4, 1 | 2) { (sine, cosine) } else { (cosine, sine) };
    [if matches!(octant, 2..=5) { -across } else { across }, if octant < 4 { -up } else { up }]
}

/// The least length from `least` on that is a power of two times 1, 3, 5 or 9.
pub fn quick_length(least: usize) -> usize {
    let lengths = [1, 3, 5, 9].map(|odd| odd * least.div_ceil(odd).next_power_of_two());
    lengths.into_iter().fold(usize::MAX, usize::min)
}

/// Transforms along the middle of three axes, of row-major arrays with no gaps.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Fourier {
    /// Their kind.
    pub transform: Transform,
    /// `f32` or `f64`.
    pub real: DType,
    /// The elements before the axis, the transform's length, and the elements after the axis.
    pub extents: [usize; 3],
}

/// What is wanted of a matrix. Each variant lists its result's [blocks](Factorisation::blocks) and its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factors {
    /// The solutions for the columns of a second operand; 1 if the matrix is singular.
    Solution,
    /// Both triangular factors in one matrix, nothing, and the old place of each row; 1 if that permutation is odd.
    Lu,
    /// From the lower triangle, the factor there, and anything above; 1 if the matrix isn't positive definite.
    Cholesky,
    /// R with anything below its diagonal, and Q.
    Qr(Basis),
    /// From the lower triangle of a Hermitian matrix, the vectors, nothing, and the rising values; 1 if they don't converge.
    Eigen(Basis),
    /// For at least as many rows as columns: U, the conjugate transpose of V, and the falling values; 1 if they don't converge.
    Singular(Basis),
}

/// How many orthonormal columns are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// No vectors at all.
    None,
    /// As many as the shorter side.
    Thin,
    /// As many as there are rows.
    Full,
}

impl Factors {
    /// Roughly the instructions, for each element and each column.
    pub fn cost(self) -> usize {
        match self {
            Self::Solution | Self::Lu | Self::Cholesky => 4,
            Self::Qr(_) => 8,
            Self::Eigen(_) | Self::Singular(_) => 64,
        }
    }
}

/// The work on each matrix of a stack. All matrices are column-major with no gaps.
///
/// Its result is three blocks and a status, one after the other and all of `dtype`, whether or not they are real or whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Factorisation {
    /// A real or complex float of 32 or 64 bits.
    pub dtype: DType,
    /// What is wanted.
    pub factors: Factors,
    /// The matrix's rows.
    pub rows: usize,
    /// Its columns.
    pub columns: usize,
    /// The columns of the second operand, or 0.
    pub sides: usize,
}

impl Factorisation {
    /// The rows and the columns of each block.
    pub fn blocks(&self) -> [[usize; 2]; 3] {
        let Self { rows, columns, sides, .. } = *self;
        let basis = |basis| [rows, [0, rows.min(columns), rows][basis as usize]];
        let none = [0, 0];
        match self.factors {
            Factors::Solution => [[rows, sides], none, none],
            Factors::Lu => [[rows, columns], none, [rows, 1]],
            Factors::Cholesky => [[rows, columns], none, none],
            Factors::Qr(q) => [[rows, columns], basis(q), none],
            Factors::Eigen(vectors) => [basis(vectors), none, [columns, 1]],
            Factors::Singular(u) => [basis(u), if u == Basis::None { none } else { [columns; 2] }, [columns, 1]],
        }
    }

    /// The elements in the result for one matrix.
    pub fn result_len(&self) -> usize {
        self.blocks().iter().map(|[rows, columns]| rows * columns).sum::<usize>() + 1
    }
}
