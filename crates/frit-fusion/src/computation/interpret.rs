//! The interpreter, which is the oracle for all that the compiler does. It stores every value, takes every reduction in
//! order, and gets each element from the number rules by way of the IR's interpreter.

use frit_ir::{Builder, DType, Domain, Type, Values, Verified};
use index_vec::IndexVec;

use super::{CheckId, Computation, Control, Op, Value, ValueId, View};
use crate::operation::{ElementOp, ReduceOp, Routine, ScatterOp};
use crate::size::Size;

const GROUP_SIZE: u32 = 8;

/// An array's elements in row-major order, as their bits in memory. A complex one takes two.
pub type Elements = Vec<u64>;

/// A check has met an index that is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadIndex(pub CheckId);

#[derive(Clone)]
struct Array {
    dtype: DType,
    bits: Elements,
}

impl Array {
    fn len(&self) -> usize {
        self.bits.len() / self.dtype.parts()
    }

    fn element(&self, position: usize) -> &[u64] {
        &self.bits[position * self.dtype.parts()..][..self.dtype.parts()]
    }

    fn integer(&self, position: usize) -> i128 {
        let unused = 64 - 8 * self.dtype.size();
        let bits = self.bits[position];
        if self.dtype.is_signed() { ((bits << unused) as i64 >> unused).into() } else { bits.into() }
    }

    fn pick(&self, positions: impl IntoIterator<Item = usize>) -> Self {
        Self {
            dtype: self.dtype,
            bits: positions.into_iter().flat_map(|position| self.element(position)).copied().collect(),
        }
    }

    fn put(&mut self, position: usize, element: &[u64]) {
        self.bits[position * element.len()..][..element.len()].copy_from_slice(element);
    }

    fn counting(len: usize) -> Self {
        Self { dtype: DType::I64, bits: (0..len as u64).collect() }
    }
}

/// Applies a function in IR to the parts of each element. An operand with one element is broadcast.
fn map(
    dtype: DType,
    len: usize,
    operands: &[&Array],
    function: impl Fn(&Builder, &[&[frit_ir::Value]]) -> Values,
) -> Array {
    let b = Builder::new("map", GROUP_SIZE, GROUP_SIZE);
    let int = |value: usize| b.int(Type::I32, value as i64);
    let position = b.add(b.mul(b.group_id(), int(GROUP_SIZE as usize)), b.local_id());
    let exists = Some(b.lt(position, int(len)));
    let place =
        |dtype: DType, step: bool, part| b.add(b.mul(position, int(usize::from(step) * dtype.parts())), int(part));
    let load = |operand: &&Array| -> Values {
        let memory = b.buffer(operand.dtype.real(), false);
        (0..operand.dtype.parts())
            .map(|part| b.load(memory, place(operand.dtype, operand.len() > 1, part), exists))
            .collect()
    };
    let loaded: Vec<Values> = operands.iter().map(load).collect();
    let result = b.buffer(dtype.real(), true);
    for (part, value) in
        function(&b, &loaded.iter().map(|parts| &parts[..]).collect::<Vec<_>>()).into_iter().enumerate()
    {
        b.store(result, place(dtype, true, part), exists, value);
    }
    let kernel = Verified::new(b.finish()).expect("the operations are verified");
    let mut buffers: Vec<Elements> = operands.iter().map(|operand| operand.bits.clone()).collect();
    buffers.push(vec![0; len * dtype.parts()]);
    frit_ir::interpret(&kernel, 0..(len as u32).div_ceil(GROUP_SIZE), &[], &mut buffers)
        .expect("every access is masked");
    Array { dtype, bits: buffers.swap_remove(operands.len()) }
}

fn element(op: ElementOp, dtype: DType, len: usize, operands: &[&Array]) -> Array {
    let from = operands[operands.len() - 1].dtype;
    map(dtype, len, operands, |b, operands| op.lower_parts(b, from, dtype, operands))
}

fn counts(sizes: &[Size]) -> Vec<usize> {
    sizes.iter().map(|size| size.count()).collect()
}

/// Each index of a shape, in row-major order.
fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    let extend = |all: Vec<Vec<usize>>, &extent: &usize| {
        all.iter().flat_map(|index| (0..extent).map(move |last| [index, &[last][..]].concat())).collect()
    };
    shape.iter().fold(vec![Vec::new()], extend)
}

fn position(index: &[usize], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |position, (index, extent)| position * extent + index)
}

fn through(view: &View, index: &[usize]) -> Vec<usize> {
    let mut source = counts(&view.start);
    for (own, axis) in view.moving() {
        source[axis.source] = source[axis.source].wrapping_add_signed(axis.step.fixed() as isize * index[own] as isize);
    }
    source
}

/// For each step along some axes, the position of that element in each line that runs along them.
pub(crate) fn steps_along(shape: &[Size], axes: u32) -> Vec<Vec<usize>> {
    let shape = &counts(shape);
    let is_along = |axis: &usize| axes >> axis & 1 != 0;
    let extents: Vec<usize> = (0..shape.len()).filter(is_along).map(|axis| shape[axis]).collect();
    let mut steps = vec![Vec::new(); extents.iter().product()];
    for (nth, index) in indices(shape).iter().enumerate() {
        let own: Vec<usize> = (0..shape.len()).filter(is_along).map(|axis| index[axis]).collect();
        steps[position(&own, &extents)].push(nth);
    }
    steps
}

fn reduce(op: ReduceOp, source: &Array, steps: &[Vec<usize>]) -> Array {
    let dtype = source.dtype;
    let len = steps[0].len();
    let mut total = map(dtype, len, &[], |b, _| op.identity(b, dtype.real())[..dtype.parts()].into());
    let mut winners = Array { dtype: DType::I64, bits: vec![0; len] };
    for (nth, step) in steps.iter().enumerate() {
        let next = source.pick(step.iter().copied());
        if op.gives_position() {
            let wins =
                map(DType::Bool, len, &[&next, &total], |b, x| [op.prefers(b, dtype, x[0][0], x[1][0])][..].into());
            winners
                .bits
                .iter_mut()
                .zip(wins.bits)
                .filter(|(_, wins)| *wins != 0)
                .for_each(|(winner, _)| *winner = nth as u64);
        }
        total = element(op.combining(), dtype, len, &[&total, &next]);
    }
    if op.gives_position() { winners } else { total }
}

fn scatter(op: ScatterOp, mut base: Array, values: &Array, positions: &Array) -> Array {
    let len = (base.len() / op.copies()) as i128;
    for turn in (0..values.len()).filter(|&turn| (0..len).contains(&positions.integer(turn))) {
        let place = positions.integer(turn) as usize;
        let value = values.pick([turn]);
        let new = op.combining().map_or(value.clone(), |op| element(op, base.dtype, 1, &[&base.pick([place]), &value]));
        base.put(place, &new.bits);
    }
    base
}

fn routine(routine: Routine, value: &Value, shapes: &[Vec<usize>], operands: &[&Array]) -> Array {
    let shape = counts(&value.shape);
    let source = operands[0];
    let len = value.size().count();
    match routine {
        Routine::Scan { op, axis } => {
            let mut result = source.clone();
            for pair in steps_along(&value.shape, 1 << axis).windows(2) {
                let [before, own] = [0, 1].map(|nth| result.pick(pair[nth].iter().copied()));
                let totals = element(op, value.dtype, own.len(), &[&before, &own]);
                pair[1].iter().enumerate().for_each(|(line, &place)| result.put(place, totals.element(line)));
            }
            result
        }
        Routine::Segments { op, axis } => {
            let axis = usize::from(axis);
            let mut result = source.clone();
            for (place, mut index) in indices(&shape).into_iter().enumerate() {
                let [start, end] =
                    [2, 3].map(|nth| operands[nth].integer(index[axis]).clamp(0, shapes[1][axis] as _) as usize);
                for step in start..end {
                    index[axis] = step;
                    let pair = [&result.pick([place]), &operands[1].pick([position(&index, &shapes[1])])];
                    result.put(place, &element(op, value.dtype, 1, &pair).bits);
                }
            }
            result
        }
        Routine::Positions => {
            let chosen = (0..source.len()).filter(|&place| source.integer(place) != 0).chain(std::iter::repeat(0));
            element(ElementOp::Cast, value.dtype, len, &[&Array::counting(source.len()).pick(chosen.take(len))])
        }
        Routine::Sort { descending, gives_positions } => {
            let floats = element(ElementOp::Cast, DType::F64, len, &[source]);
            let compare = |&a: &usize, &b: &usize| {
                let [x, y] = [a, b].map(|place| f64::from_bits(floats.bits[place]));
                let ascending = match source.dtype.is_float() {
                    true => x.partial_cmp(&y).unwrap_or(x.is_nan().cmp(&y.is_nan())),
                    false => source.integer(a).cmp(&source.integer(b)),
                };
                if descending { ascending.reverse() } else { ascending }
            };
            let row = shape[shape.len() - 1];
            let mut order: Vec<usize> = (0..len).collect();
            order.chunks_mut(row).for_each(|row| row.sort_by(compare));
            if gives_positions {
                Array::counting(row).pick(order.into_iter().map(|place| place % row))
            } else {
                source.pick(order)
            }
        }
        Routine::ScatterSum => scatter(ScatterOp::Add, source.clone(), operands[2], operands[1]),
        Routine::Fourier { transform, axis } => {
            let axis = usize::from(axis);
            let n = shape[axis].max(shapes[0][axis]);
            let n = if transform.domain == Domain::ToReal { shape[axis] } else { n };
            let wide = element(ElementOp::Cast, DType::ComplexF64, source.len(), &[source]);
            let sum = |mut index: Vec<usize>| {
                let k = index[axis];
                let sum = (0..n).fold([0.0; 2], |[x, y], j| {
                    let is_mirrored = j >= shapes[0][axis];
                    index[axis] = if is_mirrored { n - j } else { j };
                    let [re, im] = [0, 1].map(|part| f64::from_bits(wide.element(position(&index, &shapes[0]))[part]));
                    let im = if is_mirrored { -im } else { im };
                    let angle = std::f64::consts::TAU * (j * k % n) as f64 / n as f64;
                    let (sine, cosine) = if transform.is_inverse { angle } else { -angle }.sin_cos();
                    [x + re * cosine - im * sine, y + re * sine + im * cosine]
                });
                sum.map(|part| (part * transform.scale.factor(n)).to_bits()).into_iter().take(value.dtype.parts())
            };
            let dtype = if value.dtype.is_complex() { DType::ComplexF64 } else { DType::F64 };
            let sums = Array { dtype, bits: indices(&shape).into_iter().flat_map(sum).collect() };
            element(ElementOp::Cast, value.dtype, len, &[&sums])
        }
        Routine::RowSums => {
            let mut result = Array { dtype: value.dtype, bits: vec![0; len * value.dtype.parts()] };
            for place in 0..len {
                let [start, end] =
                    [0, 1].map(|nth| operands[1].integer(place / shape[1] + nth).clamp(0, shapes[0][0] as _));
                for term in start as usize..end as usize {
                    let pair = [&result.pick([place]), &source.pick([term * shape[1] + place % shape[1]])];
                    result.put(place, &element(ElementOp::Add, value.dtype, 1, &pair).bits);
                }
            }
            result
        }
        Routine::Factorise { .. } => panic!("factors aren't unique, so they are tested by their products and not here"),
        Routine::Product => {
            let rank = shape.len();
            let space = [&shape[..], &shapes[0][rank - 1..]].concat();
            let factor = |nth: usize, axes: [usize; 2]| {
                let own = |index: &Vec<usize>| [&index[..rank - 2], &axes.map(|axis| index[axis])].concat();
                operands[nth].pick(indices(&space).iter().map(|index| position(&own(index), &shapes[nth])))
            };
            let left = factor(0, [rank - 2, rank]);
            let right = factor(1, [rank, rank - 1]);
            reduce(
                ReduceOp::Sum,
                &element(ElementOp::Mul, value.dtype, left.len(), &[&left, &right]),
                &steps_along(&space.iter().map(|&extent| extent.into()).collect::<Vec<_>>(), 1 << rank),
            )
        }
    }
}

impl Computation {
    /// The results for these arguments. A scalar has the bits of its value in the IR.
    pub fn interpret(&self, arguments: &[Elements], scalars: &[u64]) -> Result<Vec<Elements>, BadIndex> {
        let mut arguments = arguments.iter();
        // Control flow has several arrays, and every other value one.
        let mut arrays = IndexVec::<ValueId, Vec<Array>>::new();
        for value in &self.values {
            let typed = |bits: &Elements| Array { dtype: value.dtype, bits: bits.clone() };
            let operands: Vec<&Array> = value.operands.iter().flat_map(|&operand| &arrays[operand]).collect();
            let own = match &value.op {
                Op::Parameter(_) => vec![typed(arguments.next().expect("each parameter has an argument"))],
                &Op::Result(nth) => vec![typed(&operands[nth].bits)],
                Op::Control(control) => {
                    let operands = operands.iter().map(|operand| operand.bits.clone()).collect();
                    control.interpret(operands, scalars)?.iter().map(typed).collect()
                }
                _ => vec![self.evaluate(value, &operands, scalars)?],
            };
            arrays.push(own);
        }
        Ok(self.results.iter().map(|&result| arrays[result][0].bits.clone()).collect())
    }

    /// For an operation that only moves elements, the operand that each comes from, and its position there.
    pub(crate) fn origins(&self, value: &Value) -> Vec<(usize, usize)> {
        let shape = counts(&value.shape);
        let shape_of = |nth: usize| counts(&self.values[value.operands[nth]].shape);
        let source = shape_of(0);
        let mut origins: Vec<_> = (0..value.size().count()).map(|position| (0, position)).collect();
        match &value.op {
            Op::View(view) => {
                origins = indices(&shape).iter().map(|index| (0, position(&through(view, index), &source))).collect()
            }
            &Op::Roll { axis, shift } => {
                for (origin, mut index) in origins.iter_mut().zip(indices(&shape)) {
                    index[axis] = (index[axis] + shape[axis] - shift.count()) % shape[axis];
                    origin.1 = position(&index, &shape);
                }
            }
            Op::Update(region) | Op::Overlay(region) => {
                for (nth, index) in indices(&shape_of(1)).iter().enumerate() {
                    origins[position(&through(region, index), &shape)] = (1, nth);
                }
            }
            _ => {}
        }
        origins
    }

    fn evaluate(&self, value: &Value, operands: &[&Array], scalars: &[u64]) -> Result<Array, BadIndex> {
        let dtype = value.dtype;
        let len = value.size().count();
        let shape = counts(&value.shape);
        let shapes: Vec<Vec<usize>> =
            value.operands.iter().map(|&operand| counts(&self.values[operand].shape)).collect();
        Ok(match &value.op {
            Op::Scalar(scalar) => {
                let parts = [scalars[scalar.index()], 0];
                map(dtype, 1, &[], |b, _| {
                    parts[..dtype.parts()].iter().map(|&bits| b.constant(Type::of(dtype), bits)).collect()
                })
            }
            Op::Iota => element(ElementOp::Cast, dtype, len, &[&Array::counting(len)]),
            &Op::Element(op) => element(op, dtype, len, operands),
            Op::Call(callee) => map(dtype, len, operands, |b, parts| {
                [callee.function.lower(b, &parts.concat())[callee.result]][..].into()
            }),
            Op::View(_) | Op::Reshape | Op::Roll { .. } | Op::Update(_) | Op::Overlay(_) => {
                let origins = self.origins(value).into_iter();
                Array {
                    dtype,
                    bits: origins
                        .flat_map(|(operand, position)| operands[operand].element(position))
                        .copied()
                        .collect(),
                }
            }
            &Op::Scatter(op) => scatter(op, operands[0].clone(), operands[1], operands[2]),
            &Op::Reduce(op, axes) => reduce(op, operands[0], &steps_along(&self.values[value.operands[0]].shape, axes)),
            &Op::Index { extent, check } => {
                let extent = i128::from(extent.fixed());
                let resolve = |nth| match operands[0].integer(nth) {
                    index if (-extent..extent).contains(&index) => Ok(index.rem_euclid(extent) as u64),
                    _ => check.map_or(Ok(0), |check| Err(BadIndex(check))),
                };
                Array { dtype, bits: (0..len).map(resolve).collect::<Result<_, _>>()? }
            }
            Op::Gather(view, axes) => operands[0].pick(indices(&shape).iter().map(|index| {
                let mut source = through(view, index);
                for (nth, &axis) in (1..).zip(axes) {
                    let own: Vec<usize> =
                        index.iter().zip(&shapes[nth]).map(|(index, extent)| index % extent).collect();
                    source[axis] = operands[nth].integer(position(&own, &shapes[nth])) as usize;
                }
                position(&source, &shapes[0])
            })),
            &Op::Routine(kind) => routine(kind, value, &shapes, operands),
            Op::Parameter(_) | Op::Control(_) | Op::Result(_) => unreachable!("these need more than their operands"),
        })
    }
}

impl Control {
    fn interpret(&self, mut operands: Vec<Elements>, scalars: &[u64]) -> Result<Vec<Elements>, BadIndex> {
        match self {
            Self::If(branches) => branches[usize::from(operands[0][0] == 0)].interpret(&operands[1..], scalars),
            Self::Loop { turns, condition, body } => {
                for _ in 0..turns.map_or(u64::MAX, |turns| turns.among(scalars)) {
                    if let Some(condition) = condition
                        && condition.interpret(&operands, scalars)?[0][0] == 0
                    {
                        break;
                    }
                    let next = body.interpret(&operands, scalars)?;
                    operands.splice(..next.len(), next);
                }
                operands.truncate(body.results.len());
                Ok(operands)
            }
            Self::ParallelFor { count, body } => {
                let mut stacks = vec![Elements::new(); body.results.len()];
                operands.insert(0, Elements::new());
                for turn in 0..count.fixed() as u64 {
                    operands[0] = vec![turn];
                    stacks
                        .iter_mut()
                        .zip(body.interpret(&operands, scalars)?)
                        .for_each(|(stack, layer)| stack.extend(layer));
                }
                Ok(stacks)
            }
        }
    }
}
