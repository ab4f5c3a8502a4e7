//! Where a sparse matrix has its entries. A pattern is checked when it is made and never changes, so no product checks an index.

use std::sync::{Arc, OnceLock};

use frit_fusion::{Dims, Routine};

use crate::any::{counting, position_type, starts_of_runs, working_type};
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source};
use crate::{AnyArray, Binary, DType, Device, Result, Scatter, Side, shape};

/// Compressed rows, without their values.
pub struct Pattern {
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// Where each row starts among the entries, and where the last ends.
    pub starts: AnyArray,
    /// The column of each entry.
    pub columns: AnyArray,
    /// Long rows are summed in pieces, and those sums in turn. This has the routine's starts and parts for each level.
    levels: OnceLock<Vec<[AnyArray; 2]>>,
    /// The transpose's pattern, and the place here of each of its entries.
    transposed: OnceLock<(Arc<Self>, AnyArray)>,
}

fn index_type([rows, columns]: [usize; 2], entries: usize) -> DType {
    position_type(columns.max(entries + rows + 2 * Routine::ROW_SUMS_PART))
}

fn check_shape(shape: [usize; 2], call: Call) -> Result<()> {
    shape.iter().try_for_each(|&side| shape::check_size(&[side], DType::I64, call))
}

fn integers(x: &AnyArray, what: &str, call: Call) -> Result<AnyArray> {
    let node = x.node()?;
    if !node.dtype.is_integer() || node.shape.len() != 1 {
        refuse!(
            call,
            Type,
            "the {what} must be a vector of integers, not {} of the shape {:?},",
            node.dtype,
            node.shape
        );
    }
    node.check_readable(call)?;
    Ok(x.cast(DType::I64))
}

fn item(x: AnyArray) -> Result<i64> {
    x.cast(DType::I64).typed().item()
}

/// Indices as `i64`, if they are all below an extent.
fn checked_indices(x: &AnyArray, what: &str, extent: usize, call: Call) -> Result<AnyArray> {
    let indices = integers(x, what, call)?;
    let is_bad = indices.lt(0) | indices.ge(extent as u64);
    if is_bad.any(0).typed().item()? {
        let bad = item(indices.take(&is_bad.argmax(0), 0))?;
        refuse!(call, Index, "the {what} have {bad}, which is out of range for {extent} of them,");
    }
    Ok(indices)
}

fn computed<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    // Nobody waits for the cell, since making its value takes the device's lock.
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Pattern {
    fn new(shape: [usize; 2], starts: &AnyArray, columns: &AnyArray) -> Result<Arc<Self>> {
        let dtype = index_type(shape, columns.size()?);
        let [starts, columns] = [starts, columns].map(|indices| indices.cast(dtype));
        crate::eval([&starts, &columns])?;
        Ok(Arc::new(Self { shape, starts, columns, levels: OnceLock::new(), transposed: OnceLock::new() }))
    }

    /// From each entry's row, in ascending order.
    fn of_sorted(shape: [usize; 2], rows: &AnyArray, columns: &AnyArray, call: Call) -> Result<Arc<Self>> {
        let starts = rows.searchsorted(&counting(rows.dtype()?, shape[0] + 1, &rows.device()?, call), Side::Left);
        Self::new(shape, &starts, columns)
    }

    /// Checks the arrays of a matrix that is compressed already.
    #[track_caller]
    pub fn from_parts(
        shape: [usize; 2],
        starts: &AnyArray,
        columns: &AnyArray,
        values: &AnyArray,
    ) -> Result<Arc<Self>> {
        let call = Call::new("from_parts");
        check_shape(shape, call)?;
        let entries = columns.size()?;
        check_values(columns, values, call)?;
        starts.node_beside(columns.node()?, call)?;
        let starts = integers(starts, "rows' starts", call)?;
        if starts.size()? != shape[0] + 1 {
            refuse!(call, Shape, "{} rows need one more start than that, not {},", shape[0], starts.size()?);
        }
        let ends = [item(starts.part(0, 0, 1))?, item(starts.part(0, shape[0], 1))?];
        if ends != [0, entries as i64]
            || starts.part(0, 1, shape[0]).lt(starts.part(0, 0, shape[0])).any(0).typed().item()?
        {
            refuse!(call, Index, "the rows' starts must ascend from 0 to the number of entries, {entries},");
        }
        Self::new(shape, &starts, &checked_indices(columns, "columns", shape[1], call)?)
    }

    /// Sorts entries, and adds those at one place. It gives their values too.
    #[track_caller]
    pub fn from_triplets(
        shape: [usize; 2],
        rows: &AnyArray,
        columns: &AnyArray,
        values: &AnyArray,
    ) -> Result<(Arc<Self>, AnyArray)> {
        let call = Call::new("from_triplets");
        check_shape(shape, call)?;
        check_values(rows, values, call)?;
        check_values(columns, values, call)?;
        let rows = checked_indices(rows, "rows", shape[0], call)?;
        let columns = checked_indices(columns, "columns", shape[1], call)?;
        if values.size()? == 0 {
            return Ok((Self::of_sorted(shape, &rows, &columns, call)?, values.clone()));
        } else if shape[0].checked_mul(shape[1]).is_none_or(|size| i64::try_from(size).is_err()) {
            refuse!(call, Size, "a sparse matrix of the shape {shape:?} has 2^63 elements or more");
        }
        let places = rows * shape[1] as u64 + columns;
        let order = places.argsort(0);
        let sorted = places.pick(&order, 0, call);
        crate::eval(&sorted)?;
        let firsts = starts_of_runs(&sorted, call)?.positions;
        let mut values = values.pick(&order, 0, call);
        if firsts.size()? < sorted.size()? {
            values =
                values.fold_segments(&firsts, if values.dtype()? == DType::Bool { Binary::Or } else { Binary::Add }, 0);
        }
        let places = sorted.pick(&firsts, 0, call);
        crate::eval(&values)?;
        Ok((Self::of_sorted(shape, &(&places / shape[1] as u64), &(&places % shape[1] as u64), call)?, values))
    }

    /// The elements of a matrix that aren't zero.
    #[track_caller]
    pub fn from_dense(matrix: &AnyArray) -> Result<(Arc<Self>, AnyArray)> {
        let call = Call::new("from_dense");
        let Ok(shape) = <[usize; 2]>::try_from(matrix.shape()?) else {
            refuse!(call, Shape, "the shape {:?} isn't that of a matrix", matrix.shape()?);
        };
        let places = matrix.nonzero()?;
        let values = matrix.take_at(&[&places[0], &places[1]]);
        crate::eval(&values)?;
        Ok((Self::of_sorted(shape, &places[0], &places[1], call)?, values))
    }

    /// The row of each entry.
    #[track_caller]
    pub fn rows(&self) -> Result<AnyArray> {
        owners(&self.starts, self.columns.size()?, Call::new("rows"))
    }

    /// The transpose's pattern, and its values. Only the first call sorts.
    #[track_caller]
    pub fn transposed(&self, values: &AnyArray) -> Result<(Arc<Self>, AnyArray)> {
        let call = Call::new("transpose");
        check_values(&self.columns, values, call)?;
        let (pattern, order) = computed(&self.transposed, || {
            let order = self.columns.argsort(0).cast(self.columns.dtype()?);
            let [rows, columns] = [self.columns.clone(), self.rows()?].map(|indices| indices.pick(&order, 0, call));
            crate::eval([&order, &rows, &columns])?;
            Ok((Self::of_sorted([self.shape[1], self.shape[0]], &rows, &columns, call)?, order))
        })?;
        Ok((pattern.clone(), values.pick(order, 0, call)))
    }

    /// The matrix with all its zeros.
    #[track_caller]
    pub fn to_dense(&self, values: &AnyArray) -> Result<AnyArray> {
        check_values(&self.columns, values, Call::new("to_dense"))?;
        let dtype = values.dtype()?;
        let mut dense = AnyArray::zeros(self.shape, dtype, &values.device()?);
        let how = if dtype == DType::Bool { Scatter::Max } else { Scatter::Add };
        dense.scatter_at(&[&self.rows()?, &self.columns], values, how);
        Ok(dense)
    }

    /// A copy on a device.
    pub fn to_device(&self, device: &Device) -> Result<Arc<Self>> {
        Self::new(self.shape, &self.starts.to_device(device), &self.columns.to_device(device))
    }

    /// The product with a vector or a matrix.
    #[track_caller]
    pub fn matmul(&self, values: &AnyArray, x: &AnyArray) -> Result<AnyArray> {
        let call = Call::new("matmul");
        check_values(&self.columns, values, call)?;
        let node = x.node_beside(values.node()?, call)?;
        if !matches!(node.shape[..], [rows] | [rows, _] if rows == self.shape[1]) {
            refuse!(call, Shape, "shapes {:?} and {:?} can't be multiplied as matrices", self.shape, node.shape);
        } else if node.dtype != values.dtype()? {
            refuse!(
                call,
                Type,
                "the arrays hold {} and {} (cast one to the other's type)",
                values.dtype()?,
                node.dtype
            );
        }
        let dtype = if node.dtype == DType::Bool { DType::I64 } else { working_type(node.dtype) };
        let matrix = x.clone().reshape((self.shape[1], node.shape.get(1).copied().unwrap_or(1)));
        // Without a sign, an index needn't be tested for counting from the end.
        let columns = self.columns.cast(if self.columns.dtype()? == DType::I32 { DType::U32 } else { DType::U64 });
        let terms = values.cast(dtype).expand_dims(1) * matrix.pick(&columns, 0, call).cast(dtype);
        Ok(self.row_sums(terms, call)?.cast(node.dtype).reshape([&self.shape[..1], &node.shape[1..]].concat()))
    }

    /// The sums over each row of a matrix of terms, which has a row for each entry.
    fn row_sums(&self, terms: AnyArray, call: Call) -> Result<AnyArray> {
        let dtype = terms.dtype()?;
        let width = terms.shape()?[1];
        if terms.size()? == 0 {
            return Ok(AnyArray::zeros((self.shape[0], width), dtype, &terms.device()?));
        }
        shape::check_size(&[self.shape[0], width], dtype, call)?;
        computed(&self.levels, || levels(self.starts.clone(), self.columns.size()?, call))?.iter().try_fold(
            terms,
            |terms, [starts, parts]| {
                let operands = [&terms, starts, parts].map(|operand| operand.node().cloned().map(Source::Node));
                let shape = Dims::from_slice(&[starts.size()? - 1, width]);
                let op = Op::Routine(Routine::RowSums);
                Ok(AnyArray::new(Node::pending(
                    terms.node()?.queue,
                    dtype,
                    shape,
                    op,
                    operands.into_iter().collect::<Result<_>>()?,
                )))
            },
        )
    }
}

fn check_values(indices: &AnyArray, values: &AnyArray, call: Call) -> Result<()> {
    let indices = indices.node()?;
    let values = values.node_beside(indices, call)?;
    if values.shape != indices.shape {
        refuse!(call, Shape, "indices of the shape {:?} don't go with values of {:?}", indices.shape, values.shape);
    }
    Ok(())
}

/// The segment that each of so many places is in.
fn owners(starts: &AnyArray, count: usize, call: Call) -> Result<AnyArray> {
    let places = counting(starts.dtype()?, count, &starts.device()?, call);
    Ok((starts.searchsorted(&places, Side::Right) - 1).cast(starts.dtype()?))
}

/// The starts, and the first row of each part.
fn level(starts: AnyArray, entries: usize, call: Call) -> Result<[AnyArray; 2]> {
    let dtype = starts.dtype()?;
    let count = |len| starts.device().map(|device| counting(dtype, len, &device, call));
    let rows = starts.size()? - 1;
    let loads = starts.part(0, 0, rows) + count(rows)?;
    crate::eval((&starts, &loads))?;
    let bounds = count((entries + rows).div_ceil(Routine::ROW_SUMS_PART) + 1)? * Routine::ROW_SUMS_PART as u64;
    let parts = loads.searchsorted(&bounds, Side::Left).cast(dtype);
    crate::eval(&parts).map(|()| [starts, parts])
}

fn levels(starts: AnyArray, entries: usize, call: Call) -> Result<Vec<[AnyArray; 2]>> {
    const LONGEST: u64 = Routine::LONGEST_SUMMED_ROW as u64;
    let lengths = starts.diff(1, 0);
    if item(lengths.max(0))? <= LONGEST as i64 {
        return Ok(vec![level(starts, entries, call)?]);
    }
    let dtype = starts.dtype()?;
    let first_pieces = ((lengths + (LONGEST - 1)) / LONGEST).cumulative_sum(0).cast(dtype).pad([(1, 0)], 0);
    crate::eval(&first_pieces)?;
    let pieces = item(first_pieces.max(0))? as usize;
    let rows = owners(&first_pieces, pieces, call)?;
    let earlier = counting(dtype, pieces, &starts.device()?, call) - first_pieces.pick(&rows, 0, call);
    let piece_starts = (starts.pick(&rows, 0, call) + earlier * LONGEST).pad([(0, 1)], entries as u64);
    Ok([level(piece_starts, entries, call)?].into_iter().chain(levels(first_pieces, pieces, call)?).collect())
}
