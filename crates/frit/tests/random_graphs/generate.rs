//! Makes random programs whose every result is defined to the bit: a float sum only ever sees small whole numbers.

use fastrand::Rng;
use frit::DType;

use crate::naive::{Cell, Dense};
use crate::program::{Step, Stride, broadcast, region_shape};

pub struct Program {
    pub steps: Vec<Step>,
    /// Each step's result.
    pub expected: Vec<Dense>,
    pub rng: Rng,
    pub most_elements: usize,
}

impl Program {
    /// A program of about `len` operations, on arrays of at most `most_elements`.
    pub fn random(seed: u64, len: usize, most_elements: usize) -> Self {
        let mut program = Self { steps: Vec::new(), expected: Vec::new(), rng: Rng::with_seed(seed), most_elements };
        let dtype = program.dtype();
        let shape = program.shape();
        program.fresh(dtype, &shape);
        for _ in 0..len {
            // Mostly a recent array, so that graphs are deep, and often an older one, so that they share.
            let count = program.steps.len();
            let rng = &mut program.rng;
            let a = if rng.u8(..3) > 0 { count - 1 } else { rng.usize(..count) };
            let a = if program.expected[a].cells.len() < 2 { rng.usize(..count) } else { a };
            match program.rng.u8(..27) {
                0..7 if program.expected[a].dtype.is_complex() => program.complex_element(a),
                0..7 => program.element(a),
                20.. => program.indexed(a),
                7..13 => program.view(a),
                13..17 => program.reduction(a),
                _ => program.assignment(a),
            };
        }
        program
    }

    pub fn push(&mut self, step: Step) -> usize {
        self.expected.push(step.expected(&self.expected));
        self.steps.push(step);
        self.steps.len() - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn dtype(&mut self) -> DType {
        if self.rng.bool() {
            self.pick(&[DType::F32, DType::F32, DType::F64, DType::I32])
        } else {
            self.pick(DType::ALL)
        }
    }

    fn shape(&mut self) -> Vec<usize> {
        let mut shape = Vec::new();
        let mut room = self.most_elements;
        for _ in 1..self.pick(&[1, 2, 2, 2, 3, 3, 4, 5]) {
            let extent = if self.rng.bool() {
                self.rng.usize(1..6)
            } else {
                self.pick(&[8, 16, 17, 32, 33, 64, 100, 128, 257, 600])
            };
            shape.push(extent.min(room));
            room /= extent.min(room);
        }
        let last = self.rng.usize(room.div_ceil(2)..=room);
        shape.push(if self.rng.bool() { last } else { (last / 4 * 4).max(1) });
        self.rng.shuffle(&mut shape);
        shape
    }

    fn cell(&mut self, dtype: DType, awkward: bool) -> Cell {
        if dtype.is_complex() {
            return Cell::Complex(self.cell(dtype.real(), awkward).float(), self.cell(dtype.real(), awkward).float());
        }
        let cell = match (dtype.is_float(), awkward) {
            (true, true) => {
                Cell::Float(self.pick(&[0.0, -0.0, f64::NAN, f64::INFINITY, -f64::INFINITY, 1e-40, 1e-310, 3e9, -1e30]))
            }
            (true, false) => Cell::Float(self.rng.f64() * 20.0 - 8.0),
            (false, true) => {
                Cell::Int(self.pick(&[1, -1]) * (1 << self.pick(&[7, 15, 31, 32, 53, 63])) - self.rng.i128(0..2))
            }
            (false, false) if dtype == DType::Bool => Cell::Int(self.rng.i128(0..2)),
            (false, false) => Cell::Int(self.rng.i128(-40..90)),
        };
        cell.cast(dtype)
    }

    pub fn fresh(&mut self, dtype: DType, shape: &[usize]) -> usize {
        let size = shape.iter().product();
        let step = match self.rng.u8(..12) {
            0 => Step::Full(dtype, shape.to_vec(), self.cell(dtype, false)),
            1 => {
                let count = self.push(Step::Count(size));
                Step::Reshape(self.push(Step::Cast(count, dtype)), shape.to_vec())
            }
            _ => {
                // A few awkward elements, and often none, so that most reductions aren't NaN.
                let awkward = self.pick(&[0, 0, 2, size / 8]);
                Step::Upload(Dense::from_fn(dtype, shape, |_| {
                    let is_awkward = self.rng.usize(..size) < awkward;
                    self.cell(dtype, is_awkward)
                }))
            }
        };
        self.push(step)
    }

    /// An array of `dtype` that broadcasts with `shape`, or with `within` to it: an earlier one where there is one.
    pub fn partner(&mut self, dtype: DType, shape: &[usize], within: bool) -> usize {
        let fits = |other: &usize| {
            let both = broadcast(shape, &self.expected[*other].shape);
            both.is_some_and(
                |both| if within { both == shape } else { both.iter().product::<usize>() <= self.most_elements },
            )
        };
        let earlier: Vec<usize> = (0..self.steps.len()).filter(fits).collect();
        if !earlier.is_empty() && self.rng.u8(..4) > 0 {
            let other = self.pick(&earlier);
            return self.push(Step::Cast(other, dtype));
        }
        let mut shape = shape[if self.rng.bool() { 0 } else { self.rng.usize(..=shape.len()) }..].to_vec();
        shape.iter_mut().for_each(|extent| *extent = if self.rng.u8(..5) == 0 { 1 } else { *extent });
        if self.rng.bool() {
            return self.fresh(dtype, &shape);
        }
        shape.reverse();
        let reversed = self.fresh(dtype, &shape);
        self.push(Step::Permute(reversed, (0..shape.len()).rev().collect()))
    }

    fn binary_name(&mut self, dtype: DType) -> &'static str {
        match self.rng.u8(..8) {
            0 => self.pick(&["eq", "ne", "lt", "ge"]),
            1 => self.pick(&["minimum", "maximum"]),
            _ if dtype == DType::Bool => self.pick(&["and", "or", "xor"]),
            2 | 3 if dtype.is_integer() => {
                self.pick(&["div", "rem", "floor_div", "remainder", "and", "or", "xor", "shl", "shr"])
            }
            2 => self.pick(&["div", "div", "rem"]),
            _ => self.pick(&["add", "sub", "mul"]),
        }
    }

    fn complex_element(&mut self, a: usize) -> usize {
        let dtype = self.expected[a].dtype;
        let shape = self.expected[a].shape.clone();
        let name = self.pick(&["add", "add", "sub", "mul", "mul", "mul", "eq", "ne"]);
        let step = match self.rng.u8(..8) {
            0 => Step::Cast(a, self.dtype()),
            1 | 2 => Step::Element(self.pick(&["neg", "conj", "conj", "real", "imag", "is_nan"]), vec![a]),
            3 => Step::Element(
                "select",
                vec![self.partner(DType::Bool, &shape, true), a, self.partner(dtype, &shape, true)],
            ),
            4 => Step::WithScalar(name, a, self.cell(dtype, false)),
            _ => Step::Element(name, vec![a, self.partner(dtype, &shape, false)]),
        };
        self.push(step)
    }

    /// The array, or a part of it if it is complex.
    pub fn ordered(&mut self, a: usize) -> usize {
        let name = self.pick(&["real", "imag"]);
        if self.expected[a].dtype.is_complex() { self.push(Step::Element(name, vec![a])) } else { a }
    }

    /// The array with floats whose sums, or whose products, are the same in any order.
    pub fn exact(&mut self, a: usize, for_products: bool) -> usize {
        match self.expected[a].dtype {
            dtype if dtype.is_complex() => {
                let parts = ["real", "imag"].map(|name| self.push(Step::Element(name, vec![a])));
                let parts = parts.map(|part| self.exact(part, false));
                self.push(Step::Element("complex", parts.into()))
            }
            dtype if !dtype.is_float() => a,
            _ if for_products => self.push(Step::Element("sign", vec![a])),
            _ => {
                let below = self.push(Step::WithScalar("minimum", a, Cell::Float(9.0)));
                let within = self.push(Step::WithScalar("maximum", below, Cell::Float(-9.0)));
                self.push(Step::Element("round", vec![within]))
            }
        }
    }

    fn element(&mut self, a: usize) -> usize {
        let dtype = self.expected[a].dtype;
        let shape = self.expected[a].shape.clone();
        let step = match self.rng.u8(..12) {
            0 => Step::Cast(a, self.dtype()),
            1 if dtype.is_float() => Step::Math(self.pick(&["exp", "log", "sin", "tanh", "erf"]), a),
            2 if dtype.is_float() => {
                Step::Element(self.pick(&["neg", "abs", "sign", "sqrt", "floor", "is_nan"]), vec![a])
            }
            2 if dtype.is_integer() => Step::Element(self.pick(&["neg", "abs", "sign", "not"]), vec![a]),
            2 => Step::Element("not", vec![a]),
            3 => Step::Element(
                "select",
                vec![self.partner(DType::Bool, &shape, true), a, self.partner(dtype, &shape, true)],
            ),
            4 if dtype.is_float() => Step::Element("mul_add", vec![a, self.partner(dtype, &shape, true), a]),
            5 | 6 => {
                let awkward = self.rng.u8(..10) == 0;
                Step::WithScalar(self.binary_name(dtype), a, self.cell(dtype, awkward))
            }
            _ => {
                let mut operands = vec![a, self.partner(dtype, &shape, false)];
                self.rng.shuffle(&mut operands);
                Step::Element(self.binary_name(dtype), operands)
            }
        };
        self.push(step)
    }

    /// A stride along an axis with `count` elements, or with a random number of them.
    fn stride(&mut self, extent: usize, count: Option<usize>) -> Stride {
        let step = self.pick(&[1isize, 1, 1, 1, 1, -1, 2, -3]);
        let step =
            if count.is_some_and(|count| count > extent.div_ceil(step.unsigned_abs())) { step.signum() } else { step };
        let most = extent.div_ceil(step.unsigned_abs());
        let count = count.unwrap_or_else(|| match self.rng.u8(..50) {
            0 => 0,
            1..20 => most,
            20..40 => most - self.rng.usize(..5).min(most.saturating_sub(1)),
            _ => self.rng.usize(most.min(1)..=most),
        });
        if count == 0 {
            return (0, 1, Some(0));
        }
        let reach = (count - 1) * step.unsigned_abs();
        (self.rng.usize(..extent - reach) + if step < 0 { reach } else { 0 }, step, Some(count))
    }

    fn region(&mut self, a: usize) -> Vec<Stride> {
        let shape = self.expected[a].shape.clone();
        let stride = |extent| {
            if extent > 0 && self.rng.u8(..8) == 0 {
                (self.rng.usize(..extent), 1, None)
            } else {
                self.stride(extent, None)
            }
        };
        shape.into_iter().map(stride).collect()
    }

    fn view(&mut self, a: usize) -> usize {
        let mut shape = self.expected[a].shape.clone();
        let size = self.expected[a].cells.len();
        let has_room = !shape.is_empty() && shape.len() < 6 && size <= self.most_elements;
        let step = match self.rng.u8(..15) {
            10 | 11 if has_room => {
                let axis = self.rng.usize(..shape.len());
                let dtype = self.expected[a].dtype;
                let mut parts = vec![a];
                for _ in 0..self.pick(&[1, 1, 2, 3]) {
                    let other = self.partner(dtype, &shape, true);
                    let whole = self.push(Step::Broadcast(other, shape.clone()));
                    let mut region: Vec<Stride> = shape.iter().map(|&extent| (0, 1, Some(extent))).collect();
                    region[axis] = self.stride(shape[axis], None);
                    parts.push(self.push(Step::Slice(whole, region)));
                }
                self.rng.shuffle(&mut parts);
                Step::Concat(parts, axis)
            }
            12 if has_room => Step::Repeat(a, self.rng.usize(2..4), self.rng.usize(..shape.len())),
            13 if has_room => Step::Windows(a, self.rng.usize(2..5).min(shape[shape.len() - 1])),
            14 if shape.len() > 1 => Step::Diagonal(a),
            0 | 1 => {
                let mut axes: Vec<usize> = (0..shape.len()).collect();
                self.rng.shuffle(&mut axes);
                Step::Permute(a, axes)
            }
            2 | 3 if size > 0 => {
                let mut shape = Vec::new();
                let mut left = size;
                for _ in 0..self.rng.u8(..4) {
                    let divisors: Vec<usize> =
                        (1..=left.min(700)).filter(|&divisor| left.is_multiple_of(divisor)).collect();
                    shape.push(self.pick(&divisors));
                    left /= shape[shape.len() - 1];
                }
                shape.push(left);
                self.rng.shuffle(&mut shape);
                Step::Reshape(a, shape)
            }
            4 | 5 if !shape.is_empty() => Step::Roll(a, self.rng.isize(-70..70), self.rng.usize(..shape.len())),
            6 if shape.len() < 6 => {
                let axis = self.rng.usize(..=shape.len());
                shape.insert(axis, 1);
                let inserted = self.push(Step::Reshape(a, shape.clone()));
                shape[axis] = self.pick(&[2, 3, 20, 64, 1000]).min(self.most_elements / size.max(1)).max(1);
                Step::Broadcast(inserted, shape)
            }
            _ => Step::Slice(a, self.region(a)),
        };
        self.push(step)
    }

    fn reduction(&mut self, a: usize) -> usize {
        let dtype = self.expected[a].dtype;
        let shape = self.expected[a].shape.clone();
        let axes: Vec<usize> = match self.rng.u8(..3) {
            0 if !shape.is_empty() => vec![self.rng.usize(..shape.len())],
            1 => (self.rng.usize(..shape.len().max(1))..shape.len()).collect(),
            _ => (0..shape.len()).filter(|_| self.rng.bool()).collect(),
        };
        let mut result = a;
        // Reductions come in runs over the same axes, whose results meet their operand again, as in a softmax.
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            let names = ["sum", "sum", "sum", "prod", "any", "all", "min", "max", "argmin", "argmax"];
            let name = self.pick(&names[..if axes.iter().any(|&axis| shape[axis] == 0) { 6 } else { 10 }]);
            let operand = if matches!(name, "sum" | "any" | "all") { result } else { self.ordered(result) };
            let operand = if matches!(name, "sum" | "prod") { self.exact(operand, name == "prod") } else { operand };
            let keep = self.rng.u8(..3) > 0;
            let reduced = self.push(Step::Reduce(name, operand, axes.clone(), keep));
            if keep && self.rng.u8(..4) > 0 {
                let reduced = self.push(Step::Cast(reduced, dtype));
                result =
                    self.push(Step::Element(if dtype == DType::Bool { "xor" } else { "sub" }, vec![result, reduced]));
            }
        }
        self.steps.len() - 1
    }

    fn assignment(&mut self, a: usize) -> usize {
        let dtype = self.expected[a].dtype;
        let shape = self.expected[a].shape.clone();
        let region = self.region(a);
        let mut source = match self.rng.u8(..4) {
            0 => self.partner(dtype, &region_shape(&region), true),
            1 => self.push(Step::Slice(a, region.clone())),
            _ => {
                let elsewhere = |(stride, extent): (&Stride, usize)| match stride.2 {
                    None => (self.rng.usize(..extent), 1, None),
                    count => self.stride(extent, count),
                };
                let elsewhere = region.iter().zip(shape).map(elsewhere).collect();
                self.push(Step::Slice(a, elsewhere))
            }
        };
        if self.rng.bool() {
            let operands = vec![source, self.partner(dtype, &region_shape(&region), true)];
            source = self.push(Step::Element(if dtype == DType::Bool { "xor" } else { "add" }, operands));
        }
        self.push(Step::Assign(a, region, source))
    }
}
