//! Chooses where a stack of matrices is factorised, and takes the routine's result apart.

use std::sync::{Arc, Once};

use frit_fusion::{Dims, Routine};
use frit_ir::{Basis, Factorisation, Factors};

use crate::any::{array, counting};
use crate::error::{Call, refuse};
use crate::graph::{Check, Node, Op, Source, also_made_from};
use crate::{AnyArray, DType, Device, Error, Result, shape};

/// From so many small matrices on, one in each lane is quicker than a library's call for each.
pub const LEAST_STACKED: usize = 32;
/// Up to this product of a matrix's sides and the shorter one, a GPU's library takes longer than the host and both copies.
const MOST_WORK_FOR_THE_HOST: usize = 1 << 21;
/// More right-hand sides than a work-item holds are solved in groups of so many.
const GROUPED_SIDES: usize = 8;

/// An array as a stack of matrices.
pub(super) struct Stack<'a> {
    pub array: &'a AnyArray,
    pub batch: &'a [usize],
    pub rows: usize,
    pub columns: usize,
    pub dtype: DType,
    pub call: Call,
}

/// The blocks of a [`Factorisation`] for each matrix, the last as vectors, and the statuses as `bool`.
pub(super) struct Blocks {
    pub first: AnyArray,
    pub second: AnyArray,
    pub list: AnyArray,
    pub status: AnyArray,
}

impl<'a> Stack<'a> {
    pub fn new(array: &'a AnyArray, call: Call) -> Result<Self> {
        let node = array.node()?;
        let Some((batch, &[rows, columns])) = node.shape.split_last_chunk() else {
            refuse!(call, Shape, "the shape {:?} isn't that of a matrix or a stack of them", node.shape);
        };
        if !matches!(node.dtype.real(), DType::F32 | DType::F64) {
            refuse!(call, Type, "a matrix must hold f32, f64 or complex numbers, not {} (cast it first)", node.dtype);
        }
        Ok(Self { array, batch, rows, columns, dtype: node.dtype, call })
    }

    pub fn square(array: &'a AnyArray, call: Call) -> Result<Self> {
        let stack = Self::new(array, call)?;
        if stack.rows != stack.columns {
            refuse!(call, Shape, "the matrices of the shape {:?} aren't square", array.node()?.shape);
        }
        Ok(stack)
    }

    /// The shape of something with these last axes for each matrix.
    pub fn shape_of(&self, last: &[usize]) -> Vec<usize> {
        [self.batch, last].concat()
    }

    pub fn eye(&self, sides: [usize; 2]) -> Result<AnyArray> {
        Ok(AnyArray::eye(sides, 0, self.dtype, &self.array.device()?).broadcast_to(self.shape_of(&sides)))
    }

    fn count(&self) -> usize {
        self.batch.iter().product()
    }

    /// The solutions for right-hand sides with the same batch.
    pub fn solved(&self, sides: &AnyArray) -> Result<AnyArray> {
        let width = sides.node()?.shape[self.batch.len() + 1];
        let is_stacked = self.count() >= LEAST_STACKED && self.rows <= Routine::MOST_STACKED_SIDE;
        if !is_stacked || width <= Routine::MOST_STACKED_SIDE {
            return Ok(self.factorised(Factors::Solution, Some(sides))?.first);
        }
        let [count, rows, groups] = [self.count(), self.rows, width.div_ceil(GROUPED_SIDES)];
        let padded = sides.reshape((count, rows, width)).pad([(0, 0), (0, 0), (0, groups * GROUPED_SIDES - width)], 0);
        let grouped = padded.reshape((count, rows, groups, GROUPED_SIDES)).permute_dims([0, 2, 1, 3]);
        let repeated = self.array.reshape((count, 1, rows, rows)).broadcast_to((count, groups, rows, rows));
        let solutions = Stack::new(&repeated, self.call)?.solved(&grouped)?.permute_dims([0, 2, 1, 3]);
        Ok(solutions
            .reshape((count, rows, groups * GROUPED_SIDES))
            .part(2, 0, width)
            .reshape(self.shape_of(&[rows, width])))
    }

    /// Unless it is an LU factorisation, a status that is set is a deferred error of all the blocks.
    pub fn factorised(&self, factors: Factors, sides: Option<&AnyArray>) -> Result<Blocks> {
        let Self { rows, columns, dtype, call, .. } = *self;
        let width = sides.map_or(Ok(0), |sides| sides.node().map(|node| node.shape[node.shape.len() - 1]))?;
        let job = Factorisation { dtype, factors, rows, columns, sides: width };
        let count = self.count();
        job.blocks().iter().try_for_each(|block| shape::check_size(&[count, block[0], block[1]], dtype, call))?;
        if count * rows * columns == 0 {
            return self.of_nothing(&job);
        }
        let transposed = |x: &AnyArray, columns: usize| x.reshape((count, rows, columns)).matrix_transpose();
        let mut operands = vec![transposed(self.array, columns)];
        // With no right-hand side, a singular matrix is still an error.
        let job = Factorisation { sides: if sides.is_some() { width.max(1) } else { 0 }, ..job };
        operands.extend(sides.map(|sides| transposed(sides, width).pad([(0, 0), (0, job.sides - width), (0, 0)], 0)));
        let packed = routine(&job, count, &operands)?;

        let status = packed.part(1, job.result_len() - 1, 1).real().ne(0.0);
        let is_good = match failure(factors, call) {
            Some(check) => {
                let flags = Source::Node(status.cast(DType::I32).into_node()?).alone();
                let op = Op::Index(1, Some(Box::new(check)));
                let zeros = Node::pending(packed.node()?.queue, DType::I32, Dims::from_slice(&[count, 1]), op, flags)?;
                Some(array(&zeros).eq(0))
            }
            None => None,
        };
        // With the check behind each block and not behind them all, a kernel that takes a whole block makes the whole check.
        let checked =
            |part: AnyArray| is_good.as_ref().map_or_else(|| part.clone(), |is_good| is_good.select(&part, 0.0));
        let mut start = 0;
        let [first, second, list] = job.blocks().map(|[rows, columns]| {
            start += rows * columns;
            let block = if rows * columns == 0 {
                checked(packed.clone()).zeros_like().part(1, 0, 0)
            } else {
                checked(packed.part(1, start - rows * columns, rows * columns))
            };
            block.reshape(self.shape_of(&[columns, rows])).matrix_transpose()
        });
        let first = if sides.is_some() { first.part(self.batch.len() + 1, 0, width) } else { first };
        let list = list.real().reshape(self.shape_of(&[job.blocks()[2][0]]));
        Ok(Blocks { first, second, list, status: status.reshape(self.batch) })
    }

    /// Without elements, only a whole basis and a permutation have any.
    fn of_nothing(&self, job: &Factorisation) -> Result<Blocks> {
        let node = self.array.node()?;
        let [first, second, [len, _]] = job.blocks();
        let list =
            counting(self.dtype.real(), len, &Device::at(node.queue), self.call).broadcast_to(self.shape_of(&[len]));
        let first = AnyArray::new(also_made_from(self.eye(first)?.into_node()?, [node]));
        let status = AnyArray::zeros(self.batch, DType::Bool, &Device::at(node.queue));
        Ok(Blocks { first, second: self.eye(second)?, list, status })
    }
}

fn failure(factors: Factors, call: Call) -> Option<Check> {
    let (kind, what): (fn(String) -> Error, _) = match factors {
        Factors::Solution => (Error::Singular, "a matrix is singular"),
        Factors::Cholesky => (Error::Indefinite, "a matrix isn't positive definite"),
        Factors::Eigen(_) => (Error::NoConvergence, "the eigenvalues of a matrix didn't converge"),
        Factors::Singular(_) => (Error::NoConvergence, "the singular values of a matrix didn't converge"),
        Factors::Lu | Factors::Qr(_) => return None,
    };
    Some(Check::Failure { call, kind, what })
}

/// The routine's result, on the operands' device.
fn routine(job: &Factorisation, count: usize, operands: &[AnyArray]) -> Result<AnyArray> {
    let nodes: Vec<&Arc<Node>> = operands.iter().map(AnyArray::node).collect::<Result<_>>()?;
    let queue = nodes[0].queue;
    let is_traced = nodes.iter().any(|node| node.is_traced());
    let is_iterative = matches!(job.factors, Factors::Eigen(_) | Factors::Singular(_));
    let fits = job.rows.max(job.columns).max(job.sides) <= Routine::MOST_STACKED_SIDE;
    let is_stacked = fits && (count >= LEAST_STACKED || (!queue.is_host && (is_traced || !is_iterative)));
    if !is_stacked && !queue.is_host {
        let side = job.rows.min(job.columns);
        let is_full = matches!(job.factors, Factors::Qr(Basis::Full) | Factors::Singular(Basis::Full));
        let width = if is_full { job.rows } else { job.columns + job.sides / 2 };
        let is_small = (job.rows * side).saturating_mul(width) <= MOST_WORK_FOR_THE_HOST;
        if (is_small && !is_traced) || !has_solver(&Device::at(queue))? {
            let host = Device::host()?;
            let copies: Vec<_> = operands.iter().map(|operand| operand.to_device(&host)).collect();
            return Ok(routine(job, count, &copies)?.to_device(&Device::at(queue)));
        }
    }
    let op = Op::Routine(Routine::Factorise { factors: job.factors, by_library: !is_stacked });
    let shape = Dims::from_slice(&[count, job.result_len()]);
    Node::pending(queue, job.dtype, shape, op, nodes.into_iter().cloned().map(Source::Node).collect())
        .map(|node| AnyArray::new(Ok(node)))
}

/// Whether a GPU factorises large matrices itself. If not, the user is told so once.
fn has_solver(device: &Device) -> Result<bool> {
    static NOTICE: Once = Once::new();
    let is_there = device.0.device.solver().map_err(Error::of_device)?.is_some();
    if !is_there {
        NOTICE.call_once(|| {
            let advice =
                if device.name().starts_with("cuda") { "; install cuSOLVER, or name it in FRIT_CUSOLVER" } else { "" };
            frit_runtime::notice(format_args!(
                "large matrices on {} are copied to the host to be factorised{advice}",
                device.name()
            ));
        });
    }
    Ok(is_there)
}
