//! The operations of compiled Python that a Rust kernel lacks: those of arrays' elements, accesses by bare indices, and
//! requests to the run.
//!
//! Code makes a request through its *frame*, a few words of memory. It writes the request's number and operands there, and
//! then calls the run or exits. The answers come in the operands' place.

use frit::DType;
use frit::embedding::ElementOp;
use frit_ir::{Binary, Builder, Escape, MemoryId, Type, Value, number};
use frit_lang::syntax::Intrinsic;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::promotion::of_code;

/// The frame's word with the last tick that the run has seen.
pub const SEEN: usize = 0;
/// Its word with the number of the request, counted from 1. With 0 there is none but to look for an interruption.
pub const REQUEST: usize = 1;
/// Its word with the address of the run.
pub const RUN: usize = 2;
/// Its first operand or answer.
pub const OPERANDS: usize = 3;

/// The memories of a jitted function's code.
pub struct Surroundings {
    pub frame: MemoryId,
    /// On the host, the count of [ticks](super::ticks).
    pub ticks: Option<MemoryId>,
    pub buffers: Vec<MemoryId>,
}

type Results = Vec<(DType, Value)>;

fn intrinsic(cost: u64, lower: impl Fn(&Builder, &[Value]) -> Results + Send + Sync + 'static) -> Intrinsic {
    Intrinsic { lower: Box::new(lower), cost }
}

fn unknown(name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no operation {name:?} here"))
}

fn element(op: ElementOp, from: DType, to: DType) -> Intrinsic {
    intrinsic(op.cost_in(from), move |b, values| {
        let (condition, numbers) = values.split_at(usize::from(op == ElementOp::Select));
        let operands: Vec<&[Value]> = condition.chunks(1).chain(numbers.chunks(from.parts())).collect();
        op.lower_parts(b, from, to, &operands).into_iter().map(|part| (to.real(), part)).collect()
    })
}

/// An operation of the IR, for operands that are known to be in its domain.
fn primitive(name: &str, to: DType) -> PyResult<Intrinsic> {
    let op = match name {
        "quotient" => Binary::Div,
        "shift_left" => Binary::Shl,
        "shift_right" => Binary::Shr,
        "product_high" => Binary::MulHigh,
        "convert" => return Ok(intrinsic(1, move |b, x| vec![(to, b.convert(Type::of(to), x[0]))])),
        "bits" => return Ok(intrinsic(0, move |b, x| vec![(to, b.bitcast(Type::of(to), x[0]))])),
        "any" => return Ok(intrinsic(1, move |b, x| vec![(to, b.ne(b.ballot(x[0]), b.int(Type::U64, 0)))])),
        "lane" => return Ok(intrinsic(0, move |b, _| vec![(to, b.convert(Type::I64, b.local_id()))])),
        "group" => return Ok(intrinsic(0, move |b, _| vec![(to, b.convert(Type::I64, b.group_id()))])),
        _ => return Err(unknown(name)),
    };
    Ok(intrinsic(1, move |b, x| vec![(to, b.binary(op, x[0], x[1]))]))
}

fn shuffle(dtype: DType, lanes: u32) -> Intrinsic {
    let real = dtype.real();
    let moved = if dtype == DType::Bool { DType::U32 } else { dtype.real() };
    intrinsic(1, move |b, parts| {
        let shuffled = |&part| {
            let sent = number::cast(b, real, moved, part);
            let received = if lanes == 0 { b.broadcast_first(sent) } else { b.shuffle_xor(sent, lanes) };
            (real, number::cast(b, moved, real, received))
        };
        parts.iter().map(shuffled).collect()
    })
}

fn word_at(b: &Builder, position: usize) -> Value {
    b.int(Type::I32, position as i64)
}

fn write_operands(b: &Builder, frame: MemoryId, operands: &[Value]) {
    for (nth, &operand) in operands.iter().enumerate() {
        let word = match b.type_of(operand) {
            Type::Bool => number::cast(b, DType::Bool, DType::U64, operand),
            ty => b.convert(Type::U64, b.bitcast(ty.unsigned(), operand)),
        };
        b.store(frame, word_at(b, OPERANDS + nth), None, word);
    }
}

fn read_answer(b: &Builder, frame: MemoryId, nth: usize, dtype: DType) -> Value {
    let word = b.load(frame, word_at(b, OPERANDS + nth), None);
    match Type::of(dtype) {
        Type::Bool => number::cast(b, DType::U64, dtype, word),
        ty => b.bitcast(ty, b.convert(ty.unsigned(), word)),
    }
}

fn only_if(b: &Builder, condition: Value, code: impl FnOnce()) {
    if b.as_constant(condition) != Some(0) {
        b.join(condition, b.region(code).0, Default::default());
    }
}

/// Makes a request. On a GPU all work-items share the frame, and the first to come gets it.
fn request(b: &Builder, (frame, is_host): (MemoryId, bool), number: u64, operands: &[Value], escape: Escape) {
    let number = b.constant(Type::U64, number);
    if is_host {
        write_operands(b, frame, operands);
        b.store(frame, word_at(b, REQUEST), None, number);
    } else {
        let none = b.constant(Type::U64, 0);
        let before = b.compare_exchange(frame, word_at(b, REQUEST), None, none, number);
        only_if(b, b.eq(before, none), || write_operands(b, frame, operands));
    }
    b.escape(escape);
}

pub fn named(name: &str, details: &Bound<'_, PyAny>, surroundings: Option<&Surroundings>) -> PyResult<Intrinsic> {
    match (name, surroundings) {
        ("element", _) => {
            let (op, from, to): (PyBackedStr, usize, usize) = details.extract()?;
            Ok(element(ElementOp::named(&op).ok_or_else(|| unknown(&op))?, of_code(from)?, of_code(to)?))
        }
        ("primitive", _) => {
            let (op, to): (PyBackedStr, usize) = details.extract()?;
            primitive(&op, of_code(to)?)
        }
        ("shuffle", _) => {
            let (dtype, lanes) = details.extract()?;
            Ok(shuffle(of_code(dtype)?, lanes))
        }
        (_, Some(surroundings)) => with_memory(name, details, surroundings),
        _ => Err(unknown(name)),
    }
}

/// Writes statements for some operands, and has no result.
type Effect = Box<dyn Fn(&Builder, &[Value]) + Send + Sync>;

fn with_memory(name: &str, details: &Bound<'_, PyAny>, surroundings: &Surroundings) -> PyResult<Intrinsic> {
    let &Surroundings { frame, ticks, ref buffers } = surroundings;
    let mailbox = (frame, ticks.is_some());
    let part = |b: &Builder, index: Value, nth: usize| b.add(index, b.int(Type::I64, nth as i64));
    let effect = |write: Effect| {
        intrinsic(1, move |b, operands| {
            write(b, operands);
            Vec::new()
        })
    };
    Ok(match (name, ticks) {
        ("load", _) => {
            let (buffer, dtype): (usize, usize) = details.extract()?;
            let buffer = buffers[buffer];
            let dtype = of_code(dtype)?;
            intrinsic(1, move |b, index| {
                let indices: Vec<Value> = (0..dtype.parts()).map(|nth| part(b, index[0], nth)).collect();
                indices.into_iter().map(|index| (dtype.real(), b.load(buffer, index, None))).collect()
            })
        }
        ("store", _) => {
            let buffer = buffers[details.extract::<usize>()?];
            effect(Box::new(move |b, operands| {
                let access = |nth| frit_ir::Access { memory: buffer, index: part(b, operands[0], nth), mask: None };
                let parts = operands[1..].iter().enumerate().map(|(nth, &value)| (access(nth), [value][..].into()));
                b.store_runs(parts.collect(), false);
            }))
        }
        ("check", _) => {
            let number = details.extract()?;
            effect(Box::new(move |b, operands| {
                only_if(b, operands[0], || request(b, mailbox, number, &operands[1..], Escape::Exit));
            }))
        }
        ("leave" | "call", _) => {
            let number = details.extract()?;
            let escape = if name == "call" { Escape::Call } else { Escape::Exit };
            effect(Box::new(move |b, operands| request(b, mailbox, number, operands, escape)))
        }
        ("answer", _) => {
            let (first, dtype): (usize, usize) = details.extract()?;
            let dtype = of_code(dtype)?;
            let real = dtype.real();
            intrinsic(1, move |b, _| {
                (0..dtype.parts()).map(|nth| (real, read_answer(b, frame, first + nth, real))).collect()
            })
        }
        ("poll", Some(ticks)) => effect(Box::new(move |b, _| {
            let now = b.load(ticks, word_at(b, 0), None);
            only_if(b, b.ne(now, b.load(frame, word_at(b, SEEN), None)), || b.escape(Escape::Call));
        })),
        _ => return Err(unknown(name)),
    })
}
