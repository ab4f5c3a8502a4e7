//! The IR's specification: typed SSA for one work-item, with structured control flow.
//!
//! A launch runs fewer than 2^31 work-groups, in any order. Each has [`Kernel::group_size`] work-items, in sub-groups
//! of [`Kernel::sub_group_size`] consecutive ones. Only at a barrier can one work-item wait for another. A value is
//! visible from its definition to the end of its block.
//!
//! The primitives are those that all hardware has. Floats follow IEEE 754: rounded to nearest at every operation,
//! subnormals kept, nothing contracted or reordered, and the bits of a NaN made by arithmetic unspecified. Integers
//! wrap. Where a primitive's result is called *unspecified* it is some value of its type, and nothing traps;
//! [`number`](crate::number) builds the fully defined operations from these.

use smallvec::SmallVec;

use crate::{DType, Type};

/// An SSA value: an index into [`Kernel::types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// An index into [`Kernel::memories`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryId(pub u32);

/// A function that every work-item of a launch runs.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Kernel {
    /// ASCII letters, digits and `_`, starting with a letter.
    pub name: String,
    /// The work-items in a work-group: a multiple of the sub-group size, and at most 1024.
    pub group_size: u32,
    /// The work-items in a sub-group: a power of two, at most 64.
    pub sub_group_size: u32,
    /// Whether the launch sees to it that no two threads make atomic accesses to one element. Only a device whose
    /// work-items are [SIMD lanes](crate::Capabilities::is_simd) takes such a kernel.
    pub in_order: bool,
    /// The work-groups that a GPU's compute unit should hold at once, even if each then has too few registers. It changes no result.
    pub resident_groups: u32,
    /// The types of the scalar arguments.
    pub scalars: Vec<Type>,
    /// All that can be loaded from or stored to. A launch passes one buffer for each [`Memory::Buffer`], in order.
    pub memories: Vec<Memory>,
    /// The type of each value. Values that are never defined are allowed.
    pub types: Vec<Type>,
    /// The code, whose blocks nest at most 128 deep.
    pub body: Vec<Stmt>,
}

/// An array of elements that a kernel can index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// A position in device memory, given at the launch, from which indices count in both directions.
    ///
    /// Buffers may overlap, even those that aren't `writable`: a work-item's own accesses keep their order. But a load
    /// at a uniform index from one that isn't `writable` counts as uniform, so no other work-item may store there.
    Buffer {
        /// The elements' type.
        dtype: DType,
        /// Whether the kernel may store through this argument.
        writable: bool,
    },
    /// Memory shared by a work-group, unspecified at first, and aligned to 16 bytes.
    Local {
        /// The elements' type.
        dtype: DType,
        /// The number of elements, at least one.
        len: u32,
    },
    /// Constants that are part of the kernel: at least one, and never read as a run.
    Table {
        /// The elements' type, which isn't `Bool`.
        ty: Type,
        /// The bits of each element.
        bits: Vec<u64>,
    },
}

/// Where a load or store goes. An active access out of bounds is undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What is accessed.
    pub memory: MemoryId,
    /// The element: an `I32` or an `I64`. An active `I32` index lies within ±(2^31 - 2^16), so that a back end may
    /// move a small constant term out of it and into a 64-bit address.
    pub index: Value,
    /// A `Bool`. Where it is false the index means nothing, a load gives zero and a store is dropped.
    pub mask: Option<Value>,
}

/// One step of a work-item.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Stmt {
    /// Defines a value.
    Let(Value, Expr),
    /// Loads a run: 2 or 4 consecutive elements, of at most 16 bytes together, at an address aligned to their size.
    LoadRun {
        /// The elements, as [`Expr::Load`] would give them.
        results: Values,
        /// The first element.
        access: Access,
    },
    /// Stores one element, or a run as in [`Stmt::LoadRun`]. Integers are truncated, and a `Bool` is a byte 0 or 1.
    /// If several work-items store to one element, one of them wins.
    Store {
        /// The first element.
        access: Access,
        /// What is stored, of the type in which the memory's elements are computed.
        values: Values,
        /// A hint that the element won't be read soon, and need not enter the caches.
        streaming: bool,
    },
    /// A hint that an element will be loaded soon. It has no effect, so the index may be out of bounds, and a back end
    /// may ignore the mask or the whole statement.
    Prefetch(Access),
    /// Accesses one element indivisibly, and orders no other access. The memory is writable, and its elements have 32
    /// or 64 bits. Work-items take their turns in any order; but where they are
    /// [SIMD lanes](crate::Capabilities::is_simd), those of a sub-group take theirs in ascending order on local
    /// memory, and on any in a kernel that is [`in_order`](Kernel::in_order).
    Atomic {
        /// The element.
        access: Access,
        /// What happens to it.
        effect: Effect,
        /// What the element held before, or zero where the mask is false. `None` if nothing uses it, and for a store.
        result: Option<Value>,
    },
    /// Runs one of two regions.
    If {
        /// A `Bool`.
        condition: Value,
        /// Runs where the condition holds.
        then: Region,
        /// Runs where it doesn't.
        otherwise: Region,
        /// What the region that ran yields.
        results: Values,
    },
    /// `carried = initial; loop { head; if !condition { break }; carried = body }; results = carried`
    Loop {
        /// The loop's variables, visible in the head and the body.
        carried: Values,
        /// Their values on entry.
        initial: Values,
        /// Computes the condition. Its values are visible in the body too.
        head: Vec<Stmt>,
        /// A `Bool`.
        condition: Value,
        /// Yields the variables' next values, which are assigned all at once.
        body: Region,
        /// The variables when the condition fails.
        results: Values,
    },
    /// Waits for the whole work-group, and makes its earlier stores visible to all of it. Control must be uniform
    /// across the work-group.
    Barrier,
    /// Leaves the kernel's code. The kernel has no barrier.
    Escape(Escape),
}

/// Where a [`Stmt::Escape`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Escape {
    /// Ends the work-item. Any others of the launch may end with it, wherever they are.
    Exit,
    /// Calls the C function whose address is the first scalar, once for the sub-group, with the address of the launch's
    /// arguments. That may access any buffer. Unless it returns zero, an exit follows. Only the host's machine code has
    /// this.
    Call,
}

/// What an atomic access does to its element. The values have the element's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Leaves it as it is. Unlike a plain load, it is never merged with another or moved out of a loop.
    Load,
    /// Replaces it.
    Store(Value),
    /// Combines it with a value.
    Update(Atomic, Value),
    /// Replaces an integer if it is the expected one.
    CompareExchange {
        /// What the element must hold.
        expected: Value,
        /// What it then becomes.
        value: Value,
    },
}

/// How an atomic update combines an element with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// On integers and floats. A device may treat subnormal `F32` operands and sums as zero, and, where the old value
    /// isn't used, may sum the operands of several work-items first.
    Add,
    /// On integers.
    Min,
    /// On integers.
    Max,
    /// On integers.
    And,
    /// On integers.
    Or,
    /// On integers.
    Xor,
    /// Takes the value. On integers and floats.
    Exchange,
}

/// A block that hands values to the statement around it.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Region {
    /// The code.
    pub stmts: Vec<Stmt>,
    /// The values handed out.
    pub yields: Values,
}

/// The definition of a value, whose type is in [`Kernel::types`]. None has an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// These bits.
    Const(u64),
    /// The scalar argument with this index.
    Scalar(u32),
    /// The work-item's index in its work-group, an `I32`.
    LocalId,
    /// The sub-group's index in its work-group, an `I32`: `LocalId / sub_group_size`.
    SubGroupId,
    /// The work-item's index in its sub-group, an `I32`: `LocalId % sub_group_size`.
    LaneId,
    /// The work-group's index in the launch, an `I32`.
    GroupId,
    /// An operation on one value, of the result's type.
    Unary(Unary, Value),
    /// A function of an `F32`, as the device approximates it. [`fast`](crate::fast) gives the error and the domain.
    Approximate(Approximate, Value),
    /// An operation on two values, of the result's type.
    Binary(Binary, Value, Value),
    /// A comparison of two integers or floats of one type, giving a `Bool`.
    Compare(Compare, Value, Value),
    /// `a * b + c` on floats, rounded once.
    MulAdd(Value, Value, Value),
    /// `if a { b } else { c }`, for any type, keeping all bits.
    Select(Value, Value, Value),
    /// Converts between two different types, neither of them `Bool`. Integers are truncated, or extended as the
    /// source's sign says. Conversions to a float round to nearest. Those from a float to an integer round towards
    /// zero, and are unspecified where that is out of range or NaN.
    Convert(Value),
    /// The same bits as another type of the same width.
    Bitcast(Value),
    /// The `F32` that equals the `f16` in the low 16 bits of a `U32`. Of a NaN only the sign is sure to stay.
    FromHalf(Value),
    /// A `U32` with the bits of the `f16` that is nearest to an `F32`. Of a NaN only the sign is sure to stay.
    ToHalf(Value),
    /// An element, extended as its sign says. A `Bool` is true unless its byte is zero.
    Load(Access),
    /// The value in the work-item whose index in the sub-group is ours xor this constant, which is below the
    /// sub-group size. Not for `Bool`. Control must be uniform across the sub-group.
    ShuffleXor(Value, u32),
    /// The value in the sub-group's first work-item. Not for `Bool`. Control must be uniform across the sub-group.
    BroadcastFirst(Value),
    /// The first value in the work-item whose index in the sub-group is the second, an `I32` taken modulo the
    /// sub-group size. Not for `Bool`. Control must be uniform across the sub-group.
    Shuffle(Value, Value),
    /// A `U64` whose bit `i` is this `Bool` in the sub-group's work-item `i`, and whose other bits are zero. Control
    /// must be uniform across the sub-group.
    Ballot(Value),
    /// The same value, which must have the same bits in the whole work-group, and then counts as uniform. Control must
    /// be uniform across the work-group.
    AssumeUniform(Value),
}

/// The functions that hardware approximates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Approximate {
    /// `1 / sqrt(x)`
    Rsqrt,
    /// `1 / x`
    Recip,
    /// The square root.
    Sqrt,
    /// `2^x`
    Exp2,
    /// The logarithm to base 2.
    Log2,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
}

/// Operations on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Negates an integer, or flips a float's sign bit (a NaN's too).
    Neg,
    /// Clears a float's sign bit (a NaN's too).
    Abs,
    /// Flips every bit of an integer or a `Bool`.
    Not,
    /// The number of an unsigned integer's set bits.
    CountOnes,
    /// The correctly rounded square root of a float.
    Sqrt,
    /// Rounds a float down.
    Floor,
    /// Rounds a float up.
    Ceil,
    /// Rounds a float towards zero.
    Trunc,
    /// Rounds a float to the nearest integer, ties to even.
    Round,
}

/// Operations on two values of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// On integers and floats.
    Add,
    /// On integers and floats.
    Sub,
    /// On integers and floats.
    Mul,
    /// The high half of the product of two unsigned integers.
    MulHigh,
    /// On floats, and on integers, where it truncates and is unspecified for `x / 0` and `MIN / -1`.
    Div,
    /// On integers and floats. A NaN wins, and -0 is below +0.
    Min,
    /// On integers and floats. A NaN wins, and -0 is below +0.
    Max,
    /// On integers and `Bool`.
    And,
    /// On integers and `Bool`.
    Or,
    /// On integers and `Bool`.
    Xor,
    /// On integers; unspecified unless the count is at least 0 and below the width.
    Shl,
    /// As [`Shl`](Self::Shl); arithmetic on signed integers.
    Shr,
}

/// Comparisons. With a NaN, only `Ne` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are Rust's")]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

impl Value {
    /// The position in tables that have an entry for each value.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Memory {
    /// The elements' type.
    pub fn dtype(&self) -> DType {
        match *self {
            Self::Buffer { dtype, .. } | Self::Local { dtype, .. } => dtype,
            Self::Table { ty, .. } => ty.dtype(),
        }
    }

    /// Whether the kernel may store to it.
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Buffer { writable: true, .. } | Self::Local { .. })
    }
}

impl Access {
    /// The index, and the mask if there is one.
    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        std::iter::once(self.index).chain(self.mask)
    }
}

impl Effect {
    /// The values that it takes, in the order of their declaration.
    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let operands = match *self {
            Self::Load => [None; 2],
            Self::Store(value) | Self::Update(_, value) => [Some(value), None],
            Self::CompareExchange { expected, value } => [Some(expected), Some(value)],
        };
        operands.into_iter().flatten()
    }
}

impl Atomic {
    /// The operation that gives the element's new value, unless that is the operand itself.
    pub fn as_binary(self) -> Option<Binary> {
        Some(match self {
            Self::Add => Binary::Add,
            Self::Min => Binary::Min,
            Self::Max => Binary::Max,
            Self::And => Binary::And,
            Self::Or => Binary::Or,
            Self::Xor => Binary::Xor,
            Self::Exchange => return None,
        })
    }
}

impl Expr {
    /// Whether it reads the other work-items of the sub-group.
    pub fn is_collective(&self) -> bool {
        matches!(self, Self::ShuffleXor(..) | Self::BroadcastFirst(_) | Self::Shuffle(..) | Self::Ballot(_))
    }

    /// The values that this one is computed from.
    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let operands = match *self {
            Self::Const(_) | Self::Scalar(_) | Self::LocalId | Self::SubGroupId | Self::LaneId | Self::GroupId => {
                [None; 3]
            }
            Self::Unary(_, a)
            | Self::Approximate(_, a)
            | Self::Ballot(a)
            | Self::AssumeUniform(a)
            | Self::Convert(a)
            | Self::Bitcast(a)
            | Self::FromHalf(a)
            | Self::ToHalf(a)
            | Self::ShuffleXor(a, _)
            | Self::BroadcastFirst(a) => [Some(a), None, None],
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Shuffle(a, b) => [Some(a), Some(b), None],
            Self::MulAdd(a, b, c) | Self::Select(a, b, c) => [Some(a), Some(b), Some(c)],
            Self::Load(access) => [Some(access.index), access.mask, None],
        };
        operands.into_iter().flatten()
    }
}

impl Kernel {
    /// The type of a value.
    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    /// The memory that an id stands for.
    pub fn memory(&self, id: MemoryId) -> &Memory {
        &self.memories[id.0 as usize]
    }

    /// The buffer arguments, in the order in which a launch passes them.
    pub fn buffers(&self) -> impl Iterator<Item = MemoryId> {
        (0..self.memories.len() as u32).map(MemoryId).filter(|&id| matches!(self.memory(id), Memory::Buffer { .. }))
    }
}
