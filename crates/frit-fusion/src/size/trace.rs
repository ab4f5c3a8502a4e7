//! Records the arithmetic and the guards of one compilation, and evaluates them for other numbers.
//!
//! The trace in progress belongs to the thread, so that a [`Size`] can be `Copy` and have the usual operators. It lasts
//! for one call of [`record`], which is a pure function as seen from outside.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU32;

use foldhash::{HashMap, HashSet};

use super::Size;

/// The place of a symbol's value in a [`Binding`], counted from 1.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Symbol(NonZeroU32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    SaturatingAdd,
    SaturatingMul,
    DivEuclid,
    /// For operands that aren't negative.
    DivCeil,
    Log2Ceil,
    /// The low 64 bits of 2 to the second operand, divided by the first and rounded up.
    Reciprocal,
}

impl Arithmetic {
    #[inline]
    pub fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.checked_div(b).unwrap_or(0),
            Self::Rem => a.checked_rem(b).unwrap_or(0),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::SaturatingAdd => a.saturating_add(b),
            Self::SaturatingMul => a.saturating_mul(b),
            Self::DivEuclid => a.checked_div_euclid(b).unwrap_or(0),
            Self::DivCeil => (a as u64).div_ceil(b.max(1) as u64) as i64,
            Self::Log2Ceil => (u64::BITS - (a.max(1) - 1).leading_zeros()).into(),
            Self::Reciprocal => (1u128 << b.clamp(0, 127)).div_ceil(a.max(1) as u128) as i64,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Relation {
    Equal,
    Less,
}

impl Relation {
    #[inline]
    pub fn holds(self, a: i64, b: i64) -> bool {
        match self {
            Self::Equal => a == b,
            Self::Less => a < b,
        }
    }
}

/// A size that compares by what it is, and leaves no guard.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operand {
    Constant(i64),
    Symbol(Symbol),
}

impl From<Size> for Operand {
    fn from(size: Size) -> Self {
        size.symbol.map_or(Self::Constant(size.value), Self::Symbol)
    }
}

impl Operand {
    #[inline]
    fn among<T: From<i64> + Copy>(self, symbols: &[T]) -> T {
        match self {
            Self::Constant(value) => value.into(),
            Self::Symbol(Symbol(place)) => symbols[place.get() as usize - 1],
        }
    }
}

/// `Number` and `Compute` define the next symbol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Instruction {
    /// The number at this position.
    Number(usize),
    Compute(Arithmetic, Operand, Operand),
    Guard(Relation, Operand, Operand, bool),
}

/// The numbers for which a compilation holds, and how its symbols follow from them.
pub(super) struct Trace {
    /// What each number was. One that is a symbol must only equal the first of its like.
    numbers: Vec<Operand>,
    instructions: Vec<Instruction>,
}

#[derive(Default)]
struct Recorder {
    instructions: Vec<Instruction>,
    symbols: HashMap<Instruction, Symbol>,
    guards: HashSet<Instruction>,
}

impl Recorder {
    fn define(&mut self, instruction: Instruction, value: i64) -> Size {
        let next = Symbol(NonZeroU32::MIN.saturating_add(self.symbols.len() as u32));
        let symbol = *self.symbols.entry(instruction).or_insert_with(|| {
            self.instructions.push(instruction);
            next
        });
        Size { value, symbol: Some(symbol) }
    }
}

thread_local! {
    /// `None` where nothing is recorded.
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
    static HAS_SYMBOLS: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(super) fn has_symbols() -> bool {
    HAS_SYMBOLS.get()
}

/// Runs `work` with this recorder, and then puts the thread's own back, even after a panic.
fn with_recorder<T>(recorder: Option<Recorder>, work: impl FnOnce() -> T) -> (T, Option<Recorder>) {
    struct Outer(Option<Recorder>);
    impl Drop for Outer {
        fn drop(&mut self) {
            HAS_SYMBOLS.set(self.0.is_some());
            RECORDER.set(self.0.take());
        }
    }
    HAS_SYMBOLS.set(recorder.is_some());
    let _outer = Outer(RECORDER.replace(recorder));
    let result = work();
    (result, RECORDER.take())
}

/// Runs a check on the sizes' present values. Nothing that it finds may shape what is compiled.
pub(crate) fn without_guards<T>(check: impl FnOnce() -> T) -> T {
    with_recorder(None, check).0
}

/// Runs `compile` on some numbers, of which those that `vary` are symbols. Equal ones share a symbol.
pub(super) fn record<T>(numbers: &[i64], vary: &[bool], compile: impl FnOnce(&[Size]) -> T) -> (T, Trace) {
    let mut recorder = Recorder::default();
    let mut known = HashMap::default();
    let size = |(position, (&value, &varies)): (usize, (&i64, &bool))| match varies {
        true => *known.entry(value).or_insert_with(|| recorder.define(Instruction::Number(position), value)),
        false => Size::constant(value),
    };
    let sizes: Vec<Size> = numbers.iter().zip(vary).enumerate().map(size).collect();
    let (result, recorder) = with_recorder((!known.is_empty()).then_some(recorder), || compile(&sizes));
    let instructions = recorder.map(|recorder| recorder.instructions).unwrap_or_default();
    (result, Trace { numbers: sizes.into_iter().map(Operand::from).collect(), instructions })
}

pub(super) fn compute(op: Arithmetic, a: Size, b: Size) -> Size {
    use Arithmetic::*;
    use Operand::Constant;
    let value = op.apply(a.value, b.value);
    match (op, a.into(), b.into()) {
        (Add | SaturatingAdd, Constant(0), _) | (Mul | SaturatingMul, Constant(1), _) => b,
        (Add | SaturatingAdd | Sub, _, Constant(0)) => a,
        (Mul | SaturatingMul | Div | DivEuclid | DivCeil, _, Constant(1)) => a,
        (Mul | SaturatingMul | Div | Rem, Constant(0), _) | (Mul | SaturatingMul, _, Constant(0)) => Size::ZERO,
        (Min | Max, x, y) if x == y => a,
        (Sub | Rem, x, y) if x == y => Size::ZERO,
        (_, x, y) => RECORDER.with_borrow_mut(|recorder| match recorder {
            Some(recorder) => recorder.define(Instruction::Compute(op, x, y), value),
            None => Size::constant(value),
        }),
    }
}

pub(super) fn guard(relation: Relation, a: Size, b: Size, holds: bool) {
    let guard = Instruction::Guard(relation, a.into(), b.into(), holds);
    RECORDER.with_borrow_mut(|recorder| {
        if let Some(recorder) = recorder
            && recorder.guards.insert(guard)
        {
            recorder.instructions.push(guard);
        }
    });
}

/// The values of a compilation's symbols, for one use of it.
#[derive(Clone, Default)]
pub struct Binding(Vec<i64>);

impl Binding {
    /// The value of one of that compilation's sizes.
    #[inline]
    pub fn of(&self, size: Size) -> i64 {
        Operand::from(size).among(&self.0)
    }

    /// The same, for a size that isn't negative.
    #[inline]
    pub fn count(&self, size: Size) -> usize {
        self.of(size) as usize
    }
}

/// The symbols of an inner compilation, as sizes of the one in progress.
pub(crate) struct Instance(Vec<Size>);

impl Instance {
    pub fn of(&self, size: Size) -> Size {
        Operand::from(size).among(&self.0)
    }
}

impl Trace {
    pub fn len(&self) -> usize {
        self.numbers.len() + self.instructions.len()
    }

    /// Whether the guards hold for these numbers. If so, the binding has their symbols.
    #[inline]
    pub fn bind(&self, numbers: &[i64], Binding(symbols): &mut Binding) -> bool {
        symbols.clear();
        for &instruction in &self.instructions {
            match instruction {
                Instruction::Number(position) => symbols.push(numbers[position]),
                Instruction::Compute(op, a, b) => symbols.push(op.apply(a.among(symbols), b.among(symbols))),
                Instruction::Guard(relation, a, b, holds) => {
                    if relation.holds(a.among(symbols), b.among(symbols)) != holds {
                        return false;
                    }
                }
            }
        }
        self.numbers.iter().zip(numbers).all(|(expected, &number)| expected.among(symbols) == number)
    }

    /// Repeats the trace on sizes whose values it [binds](Self::bind), so that its guards become their compilation's.
    pub fn instantiate(&self, sizes: &[Size]) -> Instance {
        let mut symbols = Vec::new();
        for &instruction in &self.instructions {
            match instruction {
                Instruction::Number(position) => symbols.push(sizes[position]),
                Instruction::Compute(op, a, b) => symbols.push(Size::combine(a.among(&symbols), op, b.among(&symbols))),
                Instruction::Guard(relation, a, b, _) => _ = Size::is(a.among(&symbols), relation, b.among(&symbols)),
            }
        }
        for (expected, size) in self.numbers.iter().zip(sizes) {
            size.is(Relation::Equal, expected.among(&symbols));
        }
        Instance(symbols)
    }
}
