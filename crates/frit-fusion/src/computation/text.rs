//! The text form of a computation, which may change with any release. All of it can be read back but a call.
//!
//! ```text
//! %0: f32[8] = parameter consume
//! %1 = loop %0 turns [0, 1] {
//!   %0: f32[8] = parameter read
//!   %1: f32[7] = view %0 start [1] axes [0] steps [1]
//!   %2: f32[8] = update %0 %1 start [0] axes [0] steps [1]
//!   return %2
//! }
//! %2: f32[8] = result %1 number [0]
//! return %2
//! ```

use std::fmt;
use std::iter::Peekable;

use frit_ir::{Basis, DType, Domain, Factors, Scale, Transform};

use super::{
    Access, CheckId, Computation, Control, Dims, Op, Parameter, ScalarId, Shape, Turns, Value, ValueId, View, ViewAxis,
};
use crate::operation::{ElementOp, ReduceOp, Routine, ScatterOp};
use crate::size::Size;

const SCALES: [(Scale, &str); 3] =
    [(Scale::One, "unscaled"), (Scale::RootOfLength, "orthonormal"), (Scale::Length, "mean")];
const BASES: [(Basis, &str); 3] = [(Basis::None, "no_vectors"), (Basis::Thin, "thin"), (Basis::Full, "full")];
const ACCESSES: [(Access, &str); 3] =
    [(Access::Read, "read"), (Access::Consume, "consume"), (Access::Borrow, "borrow")];
const SCATTERS: [(ScatterOp, &str); 6] = [
    (ScatterOp::Any, "any"),
    (ScatterOp::Last, "last"),
    (ScatterOp::Add, "add"),
    (ScatterOp::AddInPlace, "add_in_place"),
    (ScatterOp::Min, "min"),
    (ScatterOp::Max, "max"),
];

/// A word, and the numbers that follow it if any do.
type Attribute<'a> = (&'a str, Option<Shape>);

fn word_for<T: PartialEq>(table: &[(T, &'static str)], item: T) -> Attribute<'static> {
    (table.iter().find(|(known, _)| *known == item).expect("the table is complete").1, None)
}

fn numbers<T: Into<Size>>(word: &str, numbers: impl IntoIterator<Item = T>) -> Attribute<'_> {
    (word, Some(numbers.into_iter().map(Into::into).collect()))
}

fn of_view(view: &View) -> Vec<Attribute<'static>> {
    let axes = numbers("axes", view.axes.iter().map(|axis| axis.source));
    vec![numbers("start", view.start.clone()), axes, numbers("steps", view.axes.iter().map(|axis| axis.step))]
}

impl Op {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Parameter(_) => "parameter",
            Self::Scalar(_) => "scalar",
            Self::Iota => "iota",
            Self::Element(op) => op.name(),
            Self::Call(_) => "call",
            Self::View(_) => "view",
            Self::Reshape => "reshape",
            Self::Roll { .. } => "roll",
            Self::Update(_) => "update",
            Self::Overlay(_) => "overlay",
            Self::Scatter(_) => "scatter",
            Self::Reduce(op, _) => op.name(),
            Self::Index { .. } => "index",
            Self::Gather(..) => "gather",
            Self::Routine(routine) => routine.name(),
            Self::Result(_) => "result",
            Self::Control(control) => match **control {
                Control::If(_) => "if",
                Control::Loop { .. } => "loop",
                Control::ParallelFor { .. } => "parallel_for",
            },
        }
    }

    fn attributes(&self) -> Vec<Attribute<'_>> {
        match *self {
            Self::Parameter(Parameter { access, misalignment }) => {
                let misaligned = (misalignment > 0).then(|| numbers("misaligned", [u32::from(misalignment)]));
                [word_for(&ACCESSES, access)].into_iter().chain(misaligned).collect()
            }
            Self::Scalar(scalar) => vec![numbers("number", [scalar.raw()])],
            Self::Call(callee) => vec![numbers(callee.function.name(), [callee.result])],
            Self::View(ref view) | Self::Update(ref view) | Self::Overlay(ref view) => of_view(view),
            Self::Roll { axis, shift } => vec![numbers("axis", [axis]), numbers("shift", [shift])],
            Self::Scatter(ScatterOp::AddApart(copies)) => vec![numbers("add_apart", [u32::from(copies)])],
            Self::Scatter(op) => vec![word_for(&SCATTERS, op)],
            Self::Reduce(_, axes) => vec![numbers("axes", (0..u32::BITS).filter(|axis| axes >> axis & 1 != 0))],
            Self::Index { extent, check } => [numbers("extent", [extent])]
                .into_iter()
                .chain(check.map(|check| numbers("check", [check.raw()])))
                .collect(),
            Self::Gather(ref view, ref axes) => [of_view(view), vec![numbers("chosen", axes.clone())]].concat(),
            Self::Routine(Routine::Scan { op: ElementOp::Add | ElementOp::Mul, axis }) => {
                vec![numbers("axis", [u32::from(axis)])]
            }
            Self::Routine(Routine::Scan { op, axis } | Routine::Segments { op, axis }) => {
                vec![(op.name(), None), numbers("axis", [u32::from(axis)])]
            }
            Self::Routine(Routine::Sort { descending: true, .. }) => vec![("descending", None)],
            Self::Routine(Routine::Fourier { transform, axis }) => {
                vec![word_for(&SCALES, transform.scale), numbers("axis", [u32::from(axis)])]
            }
            Self::Routine(Routine::Factorise { factors, by_library }) => {
                let basis = match factors {
                    Factors::Qr(basis) | Factors::Eigen(basis) | Factors::Singular(basis) => {
                        Some(word_for(&BASES, basis))
                    }
                    _ => None,
                };
                basis.into_iter().chain(by_library.then_some(("by_library", None))).collect()
            }
            Self::Result(nth) => vec![numbers("number", [nth])],
            Self::Control(ref control) => match **control {
                Control::Loop { turns: Some(Turns { scalar, divisor, modulus }), .. } => {
                    vec![numbers("turns", [scalar.raw().into(), divisor].into_iter().chain(modulus))]
                }
                Control::ParallelFor { count, .. } => vec![numbers("count", [count])],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}

impl Computation {
    fn print(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let list = |ids: &[ValueId]| ids.iter().map(|id| format!(" %{}", id.index())).collect::<String>();
        for (id, value) in self.values.iter_enumerated() {
            write!(f, "{:indent$}%{}", "", id.index())?;
            if !matches!(value.op, Op::Control(_)) {
                write!(f, ": {}{:?}", value.dtype, value.shape)?;
            }
            write!(f, " = {}{}", value.op.name(), list(&value.operands))?;
            for (word, numbers) in value.op.attributes() {
                write!(f, " {word}")?;
                numbers.map_or(Ok(()), |numbers| write!(f, " {numbers:?}"))?;
            }
            if let Op::Control(control) = &value.op {
                for region in control.regions() {
                    writeln!(f, " {{")?;
                    region.print(f, indent + 2)?;
                    write!(f, "{:indent$}}}", "")?;
                }
            }
            writeln!(f)?;
        }
        writeln!(f, "{:indent$}return{}", "", list(&self.results))
    }
}

impl fmt::Display for Computation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, 0)
    }
}

impl fmt::Debug for Computation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, 0)
    }
}

/// Why a text isn't a valid computation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl std::str::FromStr for Computation {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).peekable();
        let computation = region(&mut lines)?;
        if let Some((number, _)) = lines.next() {
            return Err(ParseError(format!("line {number} comes after the results")));
        }
        computation.verify().map_err(|error| ParseError(error.to_string()))?;
        Ok(computation)
    }
}

fn region<'a>(lines: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>) -> Result<Computation, ParseError> {
    let mut computation = Computation::default();
    while let Some((number, text)) = lines.next() {
        let unreadable = || ParseError(format!("line {number} can't be read: {}", text.trim()));
        let (head, rest) = text.split_once('=').unwrap_or(("", text));
        let line = Line::read(rest.trim_end_matches([' ', '{'])).ok_or_else(unreadable)?;
        if line.name == "return" {
            computation.results = line.operands.into_vec();
            return Ok(computation);
        }
        let mut regions = Vec::new();
        let mut opens = text.trim_end().ends_with('{');
        while opens {
            regions.push(region(lines)?);
            let (_, end) = lines.next_if(|(_, end)| end.trim().starts_with('}')).ok_or_else(unreadable)?;
            opens = end.trim_end().ends_with('{');
        }
        let (name, type_) = head.split_once(':').map_or((head, None), |(name, type_)| (name, Some(type_)));
        let value = match type_ {
            Some(type_) => line.value(type_, &computation),
            None => line.control(regions).map(|control| Value::control(control, line.operands.clone())),
        };
        let is_next = name.trim() == format!("%{}", computation.values.len());
        computation.values.push(value.filter(|_| is_next).ok_or_else(unreadable)?);
    }
    Err(ParseError("the text ends before its results".into()))
}

/// What follows a value's type.
struct Line<'a> {
    name: &'a str,
    operands: Dims<ValueId>,
    attributes: Vec<Attribute<'a>>,
}

impl<'a> Line<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let mut operands = Dims::new();
        let mut attributes: Vec<Attribute> = Vec::new();
        for piece in text.split_inclusive(']') {
            let (words, list) = piece.split_once('[').map_or((piece, None), |(words, list)| (words, Some(list)));
            for word in words.split_whitespace() {
                match word.strip_prefix('%') {
                    Some(id) => operands.push(ValueId::from_raw(id.parse().ok()?)),
                    None => attributes.push((word, None)),
                }
            }
            if let Some(list) = list {
                let items = list.strip_suffix(']')?.split(',').map(str::trim).filter(|item| !item.is_empty());
                attributes.last_mut()?.1 =
                    Some(items.map(|item| item.parse().ok().map(Size::constant)).collect::<Option<_>>()?);
            }
        }
        Some(Self { name: attributes.first()?.0, operands, attributes })
    }

    fn has(&self, word: &str) -> bool {
        self.attributes[1..].iter().any(|(own, _)| *own == word)
    }

    fn sizes(&self, word: &str) -> Option<&Shape> {
        self.attributes.iter().find(|(own, _)| *own == word)?.1.as_ref()
    }

    fn list<T: TryFrom<i64>>(&self, word: &str) -> Option<Vec<T>> {
        self.sizes(word)?.iter().map(|size| T::try_from(size.fixed()).ok()).collect()
    }

    fn one<T: TryFrom<i64>>(&self, word: &str) -> Option<T> {
        self.list(word)?.pop()
    }

    fn choice<T: Copy>(&self, table: &[(T, &str)]) -> Option<T> {
        table.iter().find(|(_, word)| self.has(word)).map(|&(item, _)| item)
    }

    fn view(&self, shape: &[Size]) -> Option<View> {
        let axes = shape.iter().zip(self.list("axes")?).zip(self.sizes("steps")?);
        let axes = axes.map(|((&extent, source), &step)| ViewAxis::new(extent, source, step)).collect();
        Some(View { axes, start: self.sizes("start")?.clone() })
    }

    fn value(&self, type_: &str, earlier: &Computation) -> Option<Value> {
        let type_ = Line::read(type_)?;
        let dtype = DType::ALL.iter().copied().find(|dtype| dtype.to_string() == type_.name)?;
        let shape = type_.sizes(type_.name)?.clone();
        let region = || self.view(&earlier.values.get(*self.operands.get(1)?)?.shape);
        let folding = || ElementOp::ALL.iter().copied().find(|op| self.has(op.name()));
        let scan = |op| Some(Op::Routine(Routine::Scan { op, axis: self.one("axis")? }));
        let fourier = |domain, is_inverse| {
            let transform = Transform { domain, is_inverse, scale: self.choice(&SCALES)? };
            Some(Op::Routine(Routine::Fourier { transform, axis: self.one("axis")? }))
        };
        let factorise = |factors| Op::Routine(Routine::Factorise { factors, by_library: self.has("by_library") });
        let op = match self.name {
            "parameter" => {
                let misalignment = self.one("misaligned").unwrap_or(0);
                Op::Parameter(Parameter { access: self.choice(&ACCESSES)?, misalignment })
            }
            "scalar" => Op::Scalar(ScalarId::from_raw(self.one("number")?)),
            "iota" => Op::Iota,
            "view" => Op::View(Box::new(self.view(&shape)?)),
            "reshape" => Op::Reshape,
            "roll" => Op::Roll { axis: self.one("axis")?, shift: Size::constant(self.one("shift")?) },
            "update" => Op::Update(Box::new(region()?)),
            "overlay" => Op::Overlay(Box::new(region()?)),
            "scatter" => Op::Scatter(self.choice(&SCATTERS).or(self.one("add_apart").map(ScatterOp::AddApart))?),
            "index" => Op::Index {
                extent: Size::constant(self.one("extent")?),
                check: self.one("check").map(CheckId::from_raw),
            },
            "gather" => Op::Gather(Box::new(self.view(&shape)?), self.list("chosen")?.into()),
            "cumulative_sum" => scan(ElementOp::Add)?,
            "cumulative_prod" => scan(ElementOp::Mul)?,
            "accumulate" => scan(folding()?)?,
            "fold_segments" => Op::Routine(Routine::Segments { op: folding()?, axis: self.one("axis")? }),
            "positions" => Op::Routine(Routine::Positions),
            "sort" | "argsort" => Op::Routine(Routine::Sort {
                descending: self.has("descending"),
                gives_positions: self.name == "argsort",
            }),
            "matmul" => Op::Routine(Routine::Product),
            "scatter_sum" => Op::Routine(Routine::ScatterSum),
            "fft" => fourier(Domain::Complex, false)?,
            "ifft" => fourier(Domain::Complex, true)?,
            "rfft" => fourier(Domain::FromReal, false)?,
            "irfft" => fourier(Domain::ToReal, true)?,
            "row_sums" => Op::Routine(Routine::RowSums),
            "solve" => factorise(Factors::Solution),
            "lu" => factorise(Factors::Lu),
            "cholesky" => factorise(Factors::Cholesky),
            "qr" => factorise(Factors::Qr(self.choice(&BASES)?)),
            "eigh" => factorise(Factors::Eigen(self.choice(&BASES)?)),
            "svd" => factorise(Factors::Singular(self.choice(&BASES)?)),
            "result" => Op::Result(self.one("number")?),
            name => match ReduceOp::ALL.into_iter().find(|op| op.name() == name) {
                Some(op) => {
                    let bits = self.list("axes")?.into_iter().map(|axis| 1u32.checked_shl(axis));
                    Op::Reduce(op, bits.collect::<Option<Vec<_>>>()?.into_iter().fold(0, |axes, bit| axes | bit))
                }
                None => Op::Element(ElementOp::ALL.iter().copied().find(|op| op.name() == name)?),
            },
        };
        Some(Value { op, dtype, shape, operands: self.operands.clone() })
    }

    fn control(&self, mut regions: Vec<Computation>) -> Option<Control> {
        let last = regions.pop()?;
        let first = regions.pop();
        let turns = self.list::<u64>("turns").and_then(|numbers| {
            let scalar = ScalarId::from_raw((*numbers.first()?).try_into().ok()?);
            Some(Turns { scalar, divisor: *numbers.get(1)?, modulus: numbers.get(2).copied() })
        });
        match (self.name, first) {
            _ if !regions.is_empty() => None,
            ("if", Some(then)) => Some(Control::If([then, last])),
            ("loop", condition) => Some(Control::Loop { turns, condition, body: last }),
            ("parallel_for", None) => {
                Some(Control::ParallelFor { count: Size::constant(self.one("count")?), body: last })
            }
            _ => None,
        }
    }
}
