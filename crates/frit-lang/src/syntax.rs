//! A checked function as data, with its generics and constants filled in and its variables numbered.

use std::fmt;
use std::sync::{Arc, OnceLock};

use frit_ir::{Builder, DType, Value};

/// A function.
pub struct Definition {
    /// With its generic arguments, as in `saxpy<f32>`.
    pub name: String,
    /// The source file.
    pub file: &'static str,
    /// The number of variables.
    pub variables: usize,
    /// What each argument is bound to.
    pub patterns: Vec<Pattern>,
    /// The code.
    pub body: Node,
}

/// A piece of code.
pub struct Node {
    /// What it does.
    pub kind: Kind,
    /// The source line.
    pub line: u32,
    /// Its parts, which the kind lists.
    pub operands: Vec<Node>,
}

/// What a [`Node`] does, and its operands.
pub enum Kind {
    /// A literal or a named constant.
    Constant(Constant),
    /// A variable.
    Variable(usize),
    /// `[value]`, or nothing for a variable that is assigned later.
    Let(Pattern),
    /// `[target, value]`, with the operator of `+=` and its kin.
    Assign(Option<&'static str>),
    /// Statements, of which the last gives the value.
    Block,
    /// A tuple or an array.
    List,
    /// `[element]`, this many times.
    Repeat(usize),
    /// `[tuple]`
    Field(usize),
    /// A struct with these fields. One more operand is a struct that has the others.
    Struct(Vec<&'static str>),
    /// `[struct]`
    Member(&'static str),
    /// `[integer]`: whether it lies between these, which are both included.
    Within(i128, i128),
    /// `[values...]`
    Print(Arc<Print>),
    /// `[base, index]`
    Index,
    /// `[place]`, mutably or not.
    Borrow(bool),
    /// `[reference]`
    Deref,
    /// `[a]` or `[a, b]`. `&&` and `||` come as [`Kind::If`].
    Operator(&'static str),
    /// `[number]`
    Cast(DType),
    /// `[bits]`
    FromBits(DType),
    /// `[receiver, arguments...]`
    Method(&'static str),
    /// `[arguments...]`
    Call(Callee),
    /// `[operands...]`
    Intrinsic(Intrinsic),
    /// `[condition, then, otherwise]`
    If,
    /// `[body]`, which a jump may leave. It owns two variables: whether that has happened, and with what value.
    Scope(usize),
    /// `[value]`: `break`, `continue` or `return`, to the end of the scope that owns this variable.
    Jump(usize),
    /// `[body]`, until it jumps out.
    Loop,
    /// `[condition, body]`. The body sees the variables that the condition declares.
    While,
    /// `[start, end, step, body]`
    For {
        /// What the counter is bound to.
        pattern: Pattern,
        /// Whether the end is part of the range.
        inclusive: bool,
        /// Whether the range is walked from its end.
        reversed: bool,
    },
}

/// An operation whose meaning a front end gives in IR.
pub struct Intrinsic {
    /// Takes all the scalars of the operands, and gives those of the result: one number, or else a tuple.
    pub lower: Box<LowerIntrinsic>,
    /// About how many instructions it takes.
    pub cost: u64,
}

/// See [`Intrinsic::lower`].
pub type LowerIntrinsic = dyn Fn(&Builder, &[Value]) -> Vec<(DType, Value)> + Send + Sync;

/// Prints the values of one call, on the host.
pub type Print = dyn Fn(&[Constant]) + Send + Sync;

/// The names of a struct's fields, in ascending order.
pub type Names = Arc<[&'static str]>;

/// The left side of a `let`.
pub enum Pattern {
    /// A variable.
    Bind(usize),
    /// A tuple or an array.
    List(Vec<Pattern>),
    /// Some fields of a struct.
    Struct(Vec<(&'static str, Pattern)>),
    /// `_`
    Ignore,
}

/// A value that rustc has computed, or that a kernel has printed.
#[derive(Clone)]
pub enum Constant {
    /// Its bits, as the IR holds them.
    Scalar(DType, u64),
    /// A tuple or an array.
    List(Vec<Constant>),
    /// A struct, with its fields in the order of their names.
    Struct(Names, Vec<Constant>),
}

/// What a call calls.
pub enum Callee {
    /// A `#[func]`. Each call has a definition of its own, made when it is first needed.
    Func(fn() -> Definition, OnceLock<Box<Definition>>),
    /// A built-in function, by its path.
    Builtin(&'static str),
    /// `local`, for elements of this type and shape.
    Local(DType, Vec<usize>),
}

/// How a reduction or a scan combines values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fold {
    /// The sum.
    Sum,
    /// The product.
    Prod,
    /// The least. A NaN wins.
    Min,
    /// The greatest. A NaN wins.
    Max,
}

impl Fold {
    /// By the numbers that they have as constants.
    pub(crate) const ALL: [Self; 4] = [Self::Sum, Self::Prod, Self::Min, Self::Max];
}

/// A parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// The type of the scalar, or of the array's elements. `usize` and `isize` are `u64` and `i64`.
    pub dtype: DType,
    /// What it is.
    pub kind: ParameterKind,
    /// Whether the kernel may write to it, so that it takes a `&mut` array.
    pub writable: bool,
}

/// What a kernel's parameter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParameterKind {
    /// One element.
    Scalar,
    /// An array of any shape, flattened by rows.
    Slice,
    /// An array with this many axes.
    View(usize),
    /// Local memory of a kernel in another language. A launch gives the number of its elements.
    Local,
}

impl Parameter {
    #[doc(hidden)]
    pub fn new(name: impl Into<String>, dtype: DType, kind: ParameterKind, writable: bool) -> Self {
        Self { name: name.into(), dtype, kind, writable }
    }
}

/// As in Rust: `y: &mut [f32]`.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, dtype, .. } = self;
        let borrow = if self.writable { "&mut " } else { "&" };
        match self.kind {
            ParameterKind::Scalar => write!(f, "{name}: {dtype}"),
            ParameterKind::Slice => write!(f, "{name}: {borrow}[{dtype}]"),
            ParameterKind::View(rank) => write!(f, "{name}: {borrow}View<{dtype}, {rank}>"),
            ParameterKind::Local => write!(f, "{name}: Local<[{dtype}]>"),
        }
    }
}

impl Node {
    /// A node with these operands.
    pub fn new<const N: usize>(line: u32, kind: Kind, operands: [Self; N]) -> Self {
        Self { kind, line, operands: operands.into() }
    }

    /// Visits this node and all below it, but not the functions that they call.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.operands.iter().for_each(|operand| operand.walk(visit));
    }

    /// Whether this node or one below it passes a test.
    pub(crate) fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.operands.iter().any(|operand| operand.any(test))
    }
}

impl Callee {
    /// The definition of a `#[func]`.
    pub(crate) fn definition(&self) -> Option<&Definition> {
        match self {
            Self::Func(define, definition) => Some(definition.get_or_init(|| Box::new(define()))),
            _ => None,
        }
    }
}
