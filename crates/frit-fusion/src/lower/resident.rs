//! Control flow over tiny arrays, as one kernel that keeps them in the registers of one sub-group.
//!
//! An array is a few vectors, and a view is a shuffle. No launch and no memory is between two turns of a loop.

use frit_ir::{Builder, Capabilities, DType, Kernel, Type, Value, Values, number};
use index_vec::IndexVec;

use crate::computation::{Computation, Control, Op, ScalarId, Turns, ValueId, steps_along};
use crate::operation::{ElementOp, MOST_ORDERED, ordered};

/// The vectors in an array. With more, the work of a turn hides the cost of its launches.
const MOST_VECTORS: usize = 8;
/// A CPU with narrower registers takes two for a vector, and has twice as many.
const LEAST_LANES: u32 = 8;
/// The instructions in the kernel.
const MOST_COST: u64 = 2048;

/// A computation whose sizes are all constants, and the lanes in a vector.
pub(crate) struct Resident {
    computation: Computation,
    lanes: usize,
    /// The scalars that the kernel takes, in order.
    pub scalars: Vec<(ScalarId, Type)>,
    pub operations: Vec<&'static str>,
}

/// Its text leaves nothing out but the addresses of functions.
impl std::hash::Hash for Resident {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        fn callees<H: std::hash::Hasher>(computation: &Computation, state: &mut H) {
            for value in &computation.values {
                match &value.op {
                    Op::Call(callee) => std::hash::Hash::hash(callee, state),
                    Op::Control(control) => control.regions().for_each(|region| callees(region, state)),
                    _ => {}
                }
            }
        }
        (self.computation.to_string(), self.lanes).hash(state);
        callees(&self.computation, state);
    }
}

impl Resident {
    /// The kernel for a computation, if it is small enough and has only operations that fit in registers.
    pub fn new(computation: Computation, device: &Capabilities) -> Option<Self> {
        let lanes =
            if device.is_simd() { device.register_lanes.max(LEAST_LANES) } else { *device.sub_group_sizes.last()? }
                as usize;
        let mut this = Self { computation: Computation::default(), lanes, scalars: Vec::new(), operations: Vec::new() };
        (this.survey(&computation)? <= MOST_COST).then_some(Self { computation, ..this })
    }

    /// Notes a region's scalars and operations, and gives its instructions.
    fn survey(&mut self, region: &Computation) -> Option<u64> {
        let mut total = 0;
        for value in &region.values {
            if value.size() > MOST_VECTORS * self.lanes {
                return None;
            }
            let source = value.operands.last().map(|&operand| &region.values[operand]);
            let cost = match &value.op {
                &Op::Scalar(scalar) => {
                    self.scalars.push((scalar, Type::of(value.dtype)));
                    0
                }
                Op::Element(op) => {
                    self.operations.push(op.name());
                    op.cost_in(source?.dtype)
                }
                // A lane without an element may hold anything, on which the user's loop may never end.
                Op::Call(callee) if !callee.function.effort().has_loop => {
                    self.operations.push(callee.function.name());
                    callee.size()
                }
                &Op::Reduce(op, _) => {
                    let len = (source?.size() / value.size()).count();
                    self.operations.push(op.name());
                    (len <= MOST_ORDERED || !op.depends_on_order(value.dtype)).then_some(4 * len as u64)?
                }
                Op::Control(control) => {
                    match **control {
                        Control::Loop { turns: Some(Turns { scalar, divisor: 1, modulus: None }), .. } => {
                            self.scalars.push((scalar, Type::U64))
                        }
                        Control::Loop { turns: None, .. } | Control::If(_) => {}
                        _ => return None,
                    }
                    control.regions().map(|region| self.survey(region)).sum::<Option<u64>>()?
                }
                Op::Call(_) | Op::Scatter(_) | Op::Index { .. } | Op::Gather(..) | Op::Routine(_) => return None,
                _ => 2,
            };
            total += cost * value.size().count().div_ceil(self.lanes) as u64;
        }
        Some(total)
    }

    /// Its buffers are the parameters and then the results.
    pub fn lower(&self) -> Kernel {
        let b = Builder::new("resident", self.lanes as u32, self.lanes as u32);
        let scalars = self.scalars.iter().map(|&(scalar, ty)| (scalar, b.scalar(ty))).collect();
        let writer = Writer { b: &b, lanes: self.lanes, scalars };
        let int = |value: usize| b.int(Type::I32, value as i64);
        // The index and the mask of each part of each vector.
        let accesses = |dtype: DType, len: usize| {
            let vector = |first: usize| {
                let position = b.add(b.local_id(), int(first));
                let index = |part| b.add(b.mul(position, int(dtype.parts())), int(part));
                (0..dtype.parts()).map(|part| (index(part), Some(b.lt(position, int(len))))).collect::<Vec<_>>()
            };
            (0..len).step_by(self.lanes).map(vector).collect::<Vec<_>>()
        };
        let mut arguments = Vec::new();
        for (_, parameter) in self.computation.parameters() {
            let memory = b.buffer(parameter.dtype.real(), false);
            let len = parameter.size().count();
            let load = |parts: &Vec<_>| parts.iter().map(|&(index, mask)| b.load(memory, index, mask)).collect();
            arguments.push(writer.array(accesses(parameter.dtype, len).iter().map(load).collect(), len));
        }
        for (array, &result) in writer.region(&self.computation, arguments).iter().zip(&self.computation.results) {
            let dtype = self.computation.values[result].dtype;
            let memory = b.buffer(dtype.real(), true);
            for (vector, accesses) in writer.vectors(array).iter().zip(accesses(dtype, array.len())) {
                vector.iter().zip(accesses).for_each(|(&part, (index, mask))| b.store(memory, index, mask, part));
            }
        }
        b.finish()
    }
}

/// Where an element is: the parts of a vector, and its lane there unless it is in all of them.
#[derive(Clone, PartialEq)]
struct Element {
    vector: Values,
    lane: Option<usize>,
}

/// An array's elements, in row-major order. Moving them costs nothing until they are computed with.
type Array = Vec<Element>;

struct Writer<'a> {
    b: &'a Builder,
    lanes: usize,
    scalars: Vec<(ScalarId, Value)>,
}

impl Writer<'_> {
    fn array(&self, vectors: Vec<Values>, len: usize) -> Array {
        (0..len)
            .map(|nth| Element { vector: vectors[nth / self.lanes].clone(), lane: Some(nth % self.lanes) })
            .collect()
    }

    /// A constant for each lane.
    fn per_lane(&self, number: impl Fn(usize) -> usize) -> Value {
        let table = self.b.table(Type::I32, (0..self.lanes).map(|lane| number(lane) as u64).collect());
        self.b.load_invariant(table, self.b.local_id(), None)
    }

    /// The elements in their own lanes.
    fn vectors(&self, array: &[Element]) -> Vec<Values> {
        array.chunks(self.lanes).map(|elements| self.vector(elements)).collect()
    }

    fn vector(&self, elements: &[Element]) -> Values {
        let b = self.b;
        let mut result: Option<Values> = None;
        for (first, Element { vector, .. }) in elements.iter().enumerate() {
            if elements[..first].iter().any(|earlier| earlier.vector == *vector) {
                continue;
            }
            let own = |lane: usize| elements.get(lane).filter(|element| element.vector == *vector);
            let source = |lane: usize| own(lane).and_then(|element| element.lane).unwrap_or(lane);
            let moved = |&part: &Value| {
                let dtype = b.type_of(part).dtype();
                let shuffled = b.shuffle(ordered(b, dtype, part), self.per_lane(source));
                number::cast(b, b.type_of(shuffled).dtype(), dtype, shuffled)
            };
            let placed = if (0..self.lanes).all(|lane| source(lane) == lane) {
                vector.clone()
            } else {
                vector.iter().map(moved).collect()
            };
            result = Some(result.map_or(placed.clone(), |others| {
                let is_own = b.ne(self.per_lane(|lane| own(lane).is_some().into()), b.int(Type::I32, 0));
                placed.iter().zip(others).map(|(&placed, other)| b.select(is_own, placed, other)).collect()
            }));
        }
        result.expect("no array is empty")
    }

    /// Applies a function of each operand's parts to `len` elements. An operand with one element is broadcast.
    fn map(&self, len: usize, operands: &[&[Element]], function: impl Fn(&[&[Value]]) -> Values) -> Array {
        let apply =
            |operands: Vec<&Values>| function(&operands.into_iter().map(|parts| &parts[..]).collect::<Vec<_>>());
        // What is the same in all lanes stays so, and then needs no shuffle to be broadcast.
        if operands.iter().all(|operand| operand.iter().all(|element| element.lane.is_none() && *element == operand[0]))
        {
            return vec![
                Element {
                    vector: apply(operands.iter().map(|operand| &operand[0].vector).collect()),
                    lane: None
                };
                len
            ];
        }
        let spread =
            |operand: &&[Element]| self.vectors(&operand.iter().cycle().take(len).cloned().collect::<Vec<_>>());
        let operands: Vec<Vec<Values>> = operands.iter().map(spread).collect();
        self.array(
            (0..len.div_ceil(self.lanes))
                .map(|nth| apply(operands.iter().map(|vectors| &vectors[nth]).collect()))
                .collect(),
            len,
        )
    }

    fn uniform(&self, parts: &[Value], len: usize) -> Array {
        vec![Element { vector: parts.into(), lane: None }; len]
    }

    fn scalar(&self, id: ScalarId) -> Value {
        self.scalars.iter().find(|(own, _)| *own == id).expect("the survey has met it").1
    }

    fn region(&self, region: &Computation, arguments: Vec<Array>) -> Vec<Array> {
        let b = self.b;
        let mut arguments = arguments.into_iter();
        // Control flow has several arrays, and every other value one.
        let mut arrays = IndexVec::<ValueId, Vec<Array>>::new();
        for value in &region.values {
            let operands: Vec<&[Element]> =
                value.operands.iter().flat_map(|&operand| &arrays[operand]).map(|array| &array[..]).collect();
            let dtype = value.dtype;
            let len = value.size().count();
            let source = value.operands.last().map(|&operand| &region.values[operand]);
            let own = match value.op {
                Op::Control(ref control) => self.control(control, operands.into_iter().map(<[_]>::to_vec).collect()),
                Op::Parameter(_) => arguments.next().into_iter().collect(),
                Op::Result(nth) => vec![operands[nth].to_vec()],
                Op::Scalar(scalar) => {
                    vec![self.uniform(&[self.scalar(scalar), b.constant(Type::of(dtype), 0)][..dtype.parts()], 1)]
                }
                Op::Iota => {
                    let position = |first: usize| b.add(b.local_id(), b.int(Type::I32, first as i64));
                    let vector = |first| ElementOp::Cast.lower_parts(b, DType::I32, dtype, &[&[position(first)]]);
                    vec![self.array((0..len).step_by(self.lanes).map(vector).collect(), len)]
                }
                Op::Element(op) => {
                    let from = source.expect("it has operands").dtype;
                    vec![self.map(len, &operands, |parts| op.lower_parts(b, from, dtype, parts))]
                }
                Op::Call(callee) => vec![self.map(len, &operands, |parts| {
                    [callee.function.lower(b, &parts.concat())[callee.result]][..].into()
                })],
                Op::Reduce(op, axes) => {
                    let source = source.expect("it has an operand");
                    let from = source.dtype;
                    let mut total = self.uniform(&op.identity(b, from.real())[..from.parts()], len);
                    let mut winners = self.uniform(&[b.int(Type::I64, 0)], len);
                    for (nth, step) in steps_along(&source.shape, axes).into_iter().enumerate() {
                        let next: Array = step.into_iter().map(|position| operands[0][position].clone()).collect();
                        if op.gives_position() {
                            let winner = |x: &[&[Value]]| {
                                b.select(op.prefers(b, from, x[0][0], x[1][0]), b.int(Type::I64, nth as i64), x[2][0])
                            };
                            winners = self.map(len, &[&next, &total, &winners], |parts| [winner(parts)][..].into());
                        }
                        total =
                            self.map(len, &[&total, &next], |parts| op.combining().lower_parts(b, from, from, parts));
                    }
                    vec![if op.gives_position() { winners } else { total }]
                }
                _ => vec![
                    region
                        .origins(value)
                        .into_iter()
                        .map(|(operand, position)| operands[operand][position].clone())
                        .collect(),
                ],
            };
            arrays.push(own);
        }
        region.results.iter().map(|&result| arrays[result][0].clone()).collect()
    }

    /// The one `bool` in an array, in a form that is provably the same in all lanes.
    fn flag(&self, array: &[Element]) -> Value {
        let b = self.b;
        b.ne(b.broadcast_first(ordered(b, DType::Bool, self.vector(array)[0])), b.int(Type::U32, 0))
    }

    fn control(&self, control: &Control, mut operands: Vec<Array>) -> Vec<Array> {
        let b = self.b;
        let body = control.body();
        let pack =
            |arrays: &[Array]| -> Values { arrays.iter().flat_map(|array| self.vectors(array)).flatten().collect() };
        let unpack = |mut values: &[Value]| -> Vec<Array> {
            let array = |&result: &ValueId| {
                let parts = body.values[result].dtype.parts();
                let len = body.values[result].size().count();
                let own = values.split_off(..len.div_ceil(self.lanes) * parts).expect("it was packed");
                self.array(own.chunks(parts).map(Values::from_slice).collect(), len)
            };
            body.results.iter().map(array).collect()
        };
        match control {
            Control::If([then, otherwise]) => {
                let holds = self.flag(&operands.remove(0));
                unpack(&b.if_else(
                    holds,
                    || pack(&self.region(then, operands.clone())),
                    || pack(&self.region(otherwise, operands.clone())),
                ))
            }
            Control::Loop { turns, condition, .. } => {
                let invariants = operands.split_off(body.results.len());
                let arguments = |state: &[Value]| [unpack(&state[1..]), invariants.clone()].concat();
                let initial: Values = [b.int(Type::U64, 0)].into_iter().chain(pack(&operands)).collect();
                let goes_on = |state: &[Value]| {
                    let has_turns = turns.map_or(b.bool(true), |turns| b.lt(state[0], self.scalar(turns.scalar)));
                    condition.iter().fold(has_turns, |has_turns, condition| {
                        b.and(has_turns, self.flag(&self.region(condition, arguments(state))[0]))
                    })
                };
                let turn = |state: &[Value]| {
                    [b.add(state[0], b.int(Type::U64, 1))].into_iter().chain(pack(&self.region(body, arguments(state))))
                };
                unpack(&b.while_loop(&initial, goes_on, turn)[1..])
            }
            Control::ParallelFor { .. } => unreachable!("the survey refuses it"),
        }
    }
}
