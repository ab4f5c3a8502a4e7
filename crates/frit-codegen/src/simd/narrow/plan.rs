//! Finds the values that are computed in narrow lanes.
//!
//! A narrow lane holds the low bytes of a 32-bit integer, or a `Bool` as all ones or all zeros. Sums, products and bitwise
//! operations need no more of their operands. Comparisons and right shifts need operands whose range fits the lane.

use frit_ir::{Access, Binary, Compare, DType, Expr, Kernel, Range, Stmt, Type, Unary, Value};
use smallvec::{SmallVec, smallvec};

use crate::simd::memory::CACHE_LINE;
use crate::simd::patterns::Pattern;

/// The sizes of narrow lanes, in bytes. Each is also its own bit in a set of them.
const SIZES: [usize; 2] = [1, 2];
/// Widening a value takes about as long as this many operations save by being narrow.
const LEAST_STEPS_TO_WIDEN: u32 = 3;
/// One operation, and the wrapping of its result.
const MOST_STREAMED_STEPS: u32 = 2;

/// How a value's narrow lanes come from those of others. A `DType` says how the lanes are read.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Load(Access),
    Same(Value),
    Unary(Unary, DType, Value),
    Binary(Binary, DType, Value, Value),
    /// The count is uniform, and stays a scalar.
    Shift(Binary, DType, Value, Value),
    /// Fills the high byte of each 16 bits with the sign of the low one.
    ExtendSign(Value),
    Compare(Compare, DType, Value, Value),
    Select(Value, Value, Value),
}

impl Step {
    /// Those that it takes in narrow lanes.
    fn operands(self) -> SmallVec<[Value; 3]> {
        match self {
            Self::Load(_) => smallvec![],
            Self::Same(a) | Self::Unary(_, _, a) | Self::Shift(_, _, a, _) | Self::ExtendSign(a) => smallvec![a],
            Self::Binary(_, _, a, b) | Self::Compare(_, _, a, b) => smallvec![a, b],
            Self::Select(condition, a, b) => smallvec![condition, a, b],
        }
    }
}

/// Where a value's usual lanes come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wide {
    Unneeded,
    Computed,
    /// From narrow ones, which hold it as this type.
    Extended(DType),
}

#[derive(Clone, Copy)]
struct Facts {
    definition: Option<Expr>,
    range: Range,
    is_uniform: bool,
    is_consecutive: bool,
    /// The sizes in which it can be computed, and those in which it is.
    possible: usize,
    wanted: usize,
    /// The operations between it and its loads.
    steps: u32,
    wide: Wide,
}

pub(in crate::simd) struct Plan<'a> {
    kernel: &'a Kernel,
    facts: Vec<Facts>,
    /// The least size of lane at which a sub-group fills a vector.
    least_size: usize,
}

fn integer(size: usize, is_signed: bool) -> DType {
    [[DType::U8, DType::I8], [DType::U16, DType::I16]][size - 1][usize::from(is_signed)]
}

fn each_size(set: usize) -> impl Iterator<Item = usize> {
    SIZES.into_iter().filter(move |size| set & size != 0)
}

impl<'a> Plan<'a> {
    /// There is none for a kernel that has no use for narrow lanes.
    pub fn new(kernel: &'a Kernel, patterns: &[Pattern], vector_bytes: usize) -> Option<Self> {
        let least_size = vector_bytes.div_ceil(kernel.sub_group_size as usize);
        if least_size > 2 || kernel.memories.iter().all(|memory| memory.dtype().size() > 2) {
            return None;
        }
        let unknown = |(&ty, &pattern): (&Type, &Pattern)| Facts {
            definition: None,
            range: Range::of(ty),
            is_uniform: pattern == Pattern::Uniform,
            is_consecutive: pattern == Pattern::Stride(1),
            possible: 0,
            wanted: 0,
            steps: 0,
            wide: Wide::Unneeded,
        };
        let mut plan = Self { kernel, facts: kernel.types.iter().zip(patterns).map(unknown).collect(), least_size };
        let mut defined = Vec::new();
        for stmt in &kernel.body {
            stmt.visit(&mut |stmt| match *stmt {
                Stmt::Let(value, expr) => {
                    plan.learn(value, expr);
                    defined.push((value, expr));
                    plan.need((plan.of(value).possible == 0).then_some(value));
                }
                _ => plan.serve(stmt),
            });
        }
        if vector_bytes >= CACHE_LINE && plan.outruns_prefetches() {
            return None;
        }
        defined.into_iter().rev().for_each(|(value, expr)| plan.pass_on(value, expr));
        Some(plan)
    }

    /// Whether the kernel streams out a single operation on bytes, of which only some are prefetched, as when a row is added
    /// to a large matrix. With a whole cache line in each instruction, the other loads would run so far ahead that they
    /// delay the prefetches. That costs a Zen 5 about 5% when its memory is busy.
    fn outruns_prefetches(&self) -> bool {
        let mut prefetched = Vec::new();
        let mut loaded = Vec::new();
        let mut only_streams = true;
        for stmt in &self.kernel.body {
            stmt.visit(&mut |stmt| match stmt {
                Stmt::Prefetch(access) => prefetched.push(access.memory),
                Stmt::Let(_, Expr::Load(access)) if self.is_within_lanes(*access, 1) => loaded.push(access.memory),
                Stmt::Store { values, streaming, .. } => {
                    only_streams &= *streaming && self.of(values[0]).steps <= MOST_STREAMED_STEPS
                }
                _ => {}
            });
        }
        let is_prefetched = |memory| prefetched.contains(memory);
        only_streams && loaded.iter().any(is_prefetched) && !loaded.iter().all(is_prefetched)
    }

    fn of(&self, value: Value) -> &Facts {
        &self.facts[value.index()]
    }

    fn learn(&mut self, value: Value, expr: Expr) {
        let range = self.range(self.kernel.type_of(value), expr);
        self.facts[value.index()] = Facts { definition: Some(expr), range, ..*self.of(value) };
        if self.of(value).is_uniform {
            return;
        }
        for size in SIZES.into_iter().filter(|&size| size >= self.least_size).collect::<SmallVec<[_; 2]>>() {
            let Some(step) = self.step(value, size) else { continue };
            let operands = step.operands();
            if operands.iter().all(|&operand| self.of(operand).is_uniform || self.of(operand).possible & size != 0) {
                let own = u32::from(!matches!(step, Step::Load(_) | Step::Same(_)));
                let steps = operands.iter().map(|&operand| self.of(operand).steps).fold(own, u32::saturating_add);
                self.facts[value.index()].possible |= size;
                self.facts[value.index()].steps = steps;
            }
        }
    }

    fn range(&self, ty: Type, expr: Expr) -> Range {
        let range = |value| self.of(value).range;
        let exact = match expr {
            _ if !ty.is_integer() => None,
            Expr::Const(bits) => Some(Range::of_constant(ty, bits)),
            Expr::Load(access) => Some(Range::of_element(self.kernel.memory(access.memory).dtype())),
            // Whatever the count, lanes of any size shift towards 0 or -1.
            Expr::Binary(op @ Binary::Shr, a, b) => {
                Range::binary(op, ty, range(a), range(b)).or(Some(range(a).hull(Range::new(0, 0))))
            }
            Expr::Binary(op, a, b) => Range::binary(op, ty, range(a), range(b)),
            Expr::Unary(Unary::Neg, a) => Range::binary(Binary::Sub, ty, Range::new(0, 0), range(a)),
            Expr::Select(_, a, b) => Some(range(a).hull(range(b))),
            Expr::Convert(a) | Expr::Bitcast(a) if self.kernel.type_of(a).is_integer() => Some(range(a)),
            _ => None,
        };
        exact.filter(|range| range.is_within(Range::of(ty))).unwrap_or(Range::of(ty))
    }

    /// The type of this size that holds each of some integers exactly, if there is one.
    fn exact(&self, values: &[Value], size: usize) -> Option<DType> {
        let holds = |dtype: DType, value: Value| {
            self.kernel.type_of(value).is_integer() && self.of(value).range.is_within(Range::of_element(dtype))
        };
        [false, true]
            .map(|is_signed| integer(size, is_signed))
            .into_iter()
            .find(|&dtype| values.iter().all(|&value| holds(dtype, value)))
    }

    /// If a value is another with its high bits replaced by zeros or by a sign, gives that one and the bits that are kept.
    fn wrapped(&self, expr: Expr) -> Option<(Value, u32)> {
        match expr {
            Expr::Binary(Binary::And, a, mask) => Some((a, self.of(mask).range.point()?.trailing_ones())),
            Expr::Binary(Binary::Shr, raised, count) => match self.of(raised).definition? {
                Expr::Binary(Binary::Shl, a, same) if same == count => {
                    Some((a, 32u32.checked_sub(self.of(count).range.point()?.try_into().ok()?)?))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// How a value would be computed in lanes of a size, if its operands were there.
    pub(super) fn step(&self, value: Value, size: usize) -> Option<Step> {
        let ty = self.kernel.type_of(value);
        let expr = self.of(value).definition.filter(|_| matches!(ty, Type::I32 | Type::U32 | Type::Bool))?;
        let low = integer(size, false);
        match (self.wrapped(expr).filter(|_| ty != Type::Bool), expr) {
            (Some((a, bits)), _) if bits as usize >= 8 * size => return Some(Step::Same(a)),
            (Some((a, 8)), Expr::Binary(Binary::Shr, ..)) if ty.is_signed() => return Some(Step::ExtendSign(a)),
            _ => {}
        }
        Some(match expr {
            Expr::Load(access) if self.is_within_lanes(access, size) => Step::Load(access),
            Expr::Convert(a) | Expr::Bitcast(a) => Step::Same(a),
            Expr::Unary(op, a) => Step::Unary(op, low, a),
            Expr::Binary(op @ (Binary::Min | Binary::Max), a, b) => Step::Binary(op, self.exact(&[a, b], size)?, a, b),
            Expr::Binary(Binary::Div | Binary::MulHigh, ..) => return None,
            Expr::Binary(Binary::Shl | Binary::Shr, _, count) if !self.of(count).is_uniform => return None,
            Expr::Binary(op @ Binary::Shl, a, count) => Step::Shift(op, low, a, count),
            Expr::Binary(op @ Binary::Shr, a, count) => Step::Shift(op, self.exact(&[a], size)?, a, count),
            Expr::Binary(op, a, b) => Step::Binary(op, low, a, b),
            Expr::Compare(op, a, b) => Step::Compare(op, self.exact(&[a, b], size)?, a, b),
            Expr::Select(condition, a, b) => Step::Select(condition, a, b),
            _ => return None,
        })
        // A value that varies must come from one that is narrow.
        .filter(|step| matches!(step, Step::Load(_)) || step.operands().iter().any(|&a| !self.of(a).is_uniform))
    }

    fn is_within_lanes(&self, access: Access, size: usize) -> bool {
        self.of(access.index).is_consecutive && self.kernel.memory(access.memory).dtype().size() <= size
    }

    /// The size of the lanes from which a value is stored, if they are narrow.
    pub(super) fn stored_size(&self, access: Access, values: &[Value]) -> Option<usize> {
        let &[value] = values else { return None };
        let fills_a_vector = self.kernel.memory(access.memory).dtype().size() >= self.least_size;
        let sizes = if self.of(value).is_uniform { usize::MAX } else { self.of(value).possible };
        each_size(sizes).find(|&size| fills_a_vector && self.is_within_lanes(access, size))
    }

    fn need(&mut self, values: impl IntoIterator<Item = Value>) {
        values.into_iter().for_each(|value| self.facts[value.index()].wide = Wide::Computed);
    }

    fn want(&mut self, value: Value, size: usize) {
        let facts = &mut self.facts[value.index()];
        if facts.is_uniform { facts.wide = Wide::Computed } else { facts.wanted |= size }
    }

    /// Notes what a statement that isn't a `Let` needs, leaving aside the statements in it.
    fn serve(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Store { access, values, .. } if let Some(size) = self.stored_size(*access, values) => {
                self.want(values[0], size);
                self.need(access.operands());
            }
            Stmt::If { condition, then, otherwise, .. } => {
                self.need(then.yields.iter().chain(&otherwise.yields).chain([condition]).copied());
            }
            Stmt::Loop { initial, condition, body, .. } => {
                self.need(initial.iter().chain(&body.yields).chain([condition]).copied());
            }
            _ => stmt.visit_uses(&mut |value| self.need([value])),
        }
    }

    /// Notes what a value needs of its operands, once all its own uses are known.
    fn pass_on(&mut self, value: Value, expr: Expr) {
        let Facts { possible, steps, wide, .. } = *self.of(value);
        let pays = wide == Wide::Computed && steps >= LEAST_STEPS_TO_WIDEN;
        let is_bool = self.kernel.type_of(value) == Type::Bool;
        let holder = |size| if is_bool { Some(integer(size, false)) } else { self.exact(&[value], size) };
        if let Some(dtype) = each_size(possible).filter(|_| pays).find_map(holder) {
            self.facts[value.index()].wide = Wide::Extended(dtype);
            self.facts[value.index()].wanted |= dtype.size();
        } else if wide == Wide::Computed {
            self.need(expr.operands());
        }
        for size in each_size(self.of(value).wanted) {
            let step = self.step(value, size).expect("only what is possible is wanted");
            match step {
                Step::Load(access) => self.need(access.operands()),
                Step::Shift(.., count) => self.need([count]),
                _ => {}
            }
            step.operands().into_iter().for_each(|operand| self.want(operand, size));
        }
    }

    pub(super) fn sizes(&self, value: Value) -> impl Iterator<Item = usize> + use<> {
        each_size(self.of(value).wanted)
    }

    pub(super) fn wide(&self, value: Value) -> Wide {
        self.of(value).wide
    }
}
