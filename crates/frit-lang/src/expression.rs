//! The state of lowering, and the step that every node takes.

use std::fmt;

use foldhash::HashMap;
use frit_ir::{Builder, DType, Facts, Type, Value};

use crate::held::{Held, Place, Scalar, UNIT};
use crate::place::{Checks, NamedMemory};
use crate::print::Prints;
use crate::syntax::{Callee, Constant, Definition, Kind, Node, Pattern};
use crate::work_item::WorkItem;

/// The nodes in a kernel once its calls are inlined. A GPU's compiler takes many seconds for this many.
const MOST_STEPS: usize = 1 << 19;
/// The depth of calls. Recursion that doesn't end at compile time gets here at once.
pub(crate) const MOST_CALLS: usize = 32;
/// The elements of an array in variables. Each is a register, and an index that isn't constant selects among all.
const MOST_ELEMENTS: usize = 256;

/// Why code gives no value.
pub(crate) enum Stop {
    /// Every work-item that got here has jumped away.
    Unreachable,
    /// The code can't be lowered.
    Refused(String),
}

pub(crate) type Outcome<T = Held> = Result<T, Stop>;

/// `None` for code that gives no value because it has jumped away.
pub(crate) fn reached<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Unreachable) => Ok(None),
        Err(refused) => Err(refused),
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Location {
    pub file: &'static str,
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A call that is being inlined.
#[derive(Default)]
pub(crate) struct Frame {
    /// Where its variables start.
    pub base: usize,
    pub depth: usize,
    /// The variables of its open scopes, which say whether they have been left.
    pub scopes: Vec<usize>,
    /// The variables that its open blocks have declared.
    pub declared: Vec<usize>,
}

pub(crate) struct Lowering<'a> {
    pub b: &'a Builder,
    /// The variables of all frames. Those that have no value yet, or no longer, are `None`.
    pub variables: Vec<Option<Held>>,
    pub frame: Frame,
    pub at: Location,
    /// The latest jump, which is to blame for the condition that guards the code after it.
    pub jumped_at: Location,
    /// Where each condition of the IR's control flow comes from.
    pub conditions: HashMap<Value, Location>,
    pub facts: Facts,
    pub memories: Vec<NamedMemory>,
    pub checks: Checks,
    pub prints: Prints,
    /// `None` for a scalar function in a fused kernel.
    pub work_item: Option<WorkItem>,
    /// The node that is being lowered, by address. It owns the local memory that it asks for.
    pub site: usize,
    /// The nodes lowered so far.
    pub steps: usize,
    /// About how many of them a work-item runs, with loops counted.
    pub work: u64,
    /// Whether a loop has been lowered as a loop.
    pub has_loop: bool,
    /// The loops around the code that is being lowered, unrolled or not.
    pub open_loops: usize,
    /// See [`Variant::is_narrow`](crate::Variant::is_narrow).
    pub has_narrow_sizes: bool,
    /// The dimensions up to the last that an id or a size was asked of.
    pub dimensions: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(b: &'a Builder) -> Self {
        let (variables, frame, at, jumped_at, conditions, facts, memories, checks, work_item) = Default::default();
        let site = 0;
        let steps = 0;
        let work = 0;
        let has_loop = false;
        let dimensions = 1;
        Self {
            b,
            variables,
            frame,
            at,
            jumped_at,
            conditions,
            facts,
            memories,
            checks,
            prints: Prints::default(),
            work_item,
            site,
            steps,
            work,
            has_loop,
            open_loops: 0,
            has_narrow_sizes: false,
            dimensions,
        }
    }

    pub fn refuse<T>(&self, what: impl fmt::Display) -> Outcome<T> {
        Err(Stop::Refused(format!("{what} ({})", self.at)))
    }

    pub fn size(&self, value: usize) -> Value {
        self.b.constant(Type::U64, value as u64)
    }

    /// The value of a node, for the work-items that haven't jumped away.
    pub fn expression(&mut self, node: &Node) -> Outcome {
        (self.steps, self.work, self.at.line) = (self.steps + 1, self.work.saturating_add(1), node.line);
        if self.steps > MOST_STEPS {
            return self.refuse(format_args!("it has over {MOST_STEPS} operations once its calls are inlined"));
        }
        match node.kind {
            Kind::Constant(_) | Kind::Variable(_) => self.step(node),
            _ => self.proceed(false, |this| this.step(node)),
        }
    }

    /// The value of a node that is a number or a `bool`, or refers to one.
    pub fn scalar(&mut self, node: &Node) -> Outcome<Scalar> {
        let held = self.expression(node)?;
        self.as_scalar(held)
    }

    pub fn as_scalar(&mut self, held: Held) -> Outcome<Scalar> {
        match held {
            Held::Scalar(scalar) => Ok(scalar),
            Held::Pointer(place) => self.read(&place).and_then(|held| self.as_scalar(held)),
            _ => self.refuse("a tuple, an array or a struct isn't a number: work on its elements one by one"),
        }
    }

    pub fn scalars(&mut self, nodes: &[Node]) -> Outcome<Vec<Scalar>> {
        nodes.iter().map(|node| self.scalar(node)).collect()
    }

    fn step(&mut self, node: &Node) -> Outcome {
        let operands = &node.operands[..];
        match &node.kind {
            Kind::Constant(constant) => Ok(self.constant(constant)),
            Kind::Variable(_) | Kind::Field(_) | Kind::Member(_) | Kind::Index | Kind::Deref => {
                self.place(node).and_then(|place| self.read(&place))
            }
            Kind::Let(pattern) => {
                let value = operands.first().map(|value| self.expression(value)).transpose()?;
                self.bind(pattern, value).map(|()| UNIT)
            }
            Kind::Assign(operator) => {
                let value = self.expression(&operands[1])?;
                self.assign(&operands[0], *operator, value).map(|()| UNIT)
            }
            Kind::Block => self.declaring(|this| this.statements(operands)),
            Kind::List => operands.iter().map(|item| self.expression(item)).collect::<Outcome<_>>().map(Held::List),
            Kind::Struct(names) => {
                let mut values = operands.iter().map(|item| self.expression(item)).collect::<Outcome<Vec<_>>>()?;
                let others = values.split_off(names.len());
                let others = others.iter().filter_map(Held::fields).flatten().filter(|(name, _)| !names.contains(name));
                let given = names.iter().copied().zip(values);
                Ok(Held::of_fields(given.chain(others.map(|(name, field)| (name, field.clone()))).collect()))
            }
            &Kind::Within(low, high) => self.scalar(&operands[0]).and_then(|x| self.within(x, low, high)),
            Kind::Print(print) => {
                let values = operands.iter().map(|operand| self.expression(operand)).collect::<Outcome<_>>()?;
                self.at.line = node.line;
                self.print(print, values)
            }
            &Kind::Repeat(len) => {
                let element = self.expression(&operands[0])?;
                if len.saturating_mul(element.scalars().len().max(1)) > MOST_ELEMENTS {
                    let advice = "use local memory or an argument";
                    return self.refuse(format_args!("an array holds at most {MOST_ELEMENTS} elements: {advice}"));
                }
                Ok(Held::List(vec![element; len]))
            }
            &Kind::Borrow(mutable) => match self.place(&operands[0])? {
                Place::Temporary(_) if mutable => self.refuse("`&mut` needs a variable: put this value in a `let mut`"),
                place if mutable || matches!(place, Place::Memory(_)) => Ok(Held::Pointer(place)),
                place => self.read(&place),
            },
            Kind::Operator(operator) => {
                let operands = self.scalars(operands)?;
                Ok(Held::Scalar(self.operator(operator, &operands)))
            }
            &Kind::Cast(dtype) => self.scalar(&operands[0]).map(|x| Held::scalar(dtype, self.cast(x, dtype))),
            &Kind::FromBits(dtype) => self
                .scalar(&operands[0])
                .map(|x| Held::scalar(dtype, frit_ir::number::from_bits(self.b, dtype, x.value))),
            Kind::Method(name) => self.method(node, name),
            Kind::Call(callee) => {
                let arguments = operands.iter().map(|operand| self.expression(operand)).collect::<Outcome<_>>()?;
                (self.at.line, self.site) = (node.line, std::ptr::from_ref(node).addr());
                self.proceed(false, |this| this.call(callee, arguments))
            }
            Kind::Intrinsic(intrinsic) => {
                let mut values = Vec::new();
                for operand in operands {
                    values.extend(self.expression(operand)?.scalars().iter().map(|scalar| scalar.value));
                }
                self.work = self.work.saturating_add(2 * intrinsic.cost);
                Ok(match (intrinsic.lower)(self.b, &values)[..] {
                    [(dtype, value)] => Held::scalar(dtype, value),
                    ref parts => Held::List(parts.iter().map(|&(dtype, value)| Held::scalar(dtype, value)).collect()),
                })
            }
            Kind::If => self.conditional(node),
            &Kind::Scope(variable) => self.scope(self.frame.base + variable, &operands[0]),
            &Kind::Jump(variable) => {
                let value = self.expression(&operands[0])?;
                self.jump(self.frame.base + variable, value)
            }
            Kind::Loop | Kind::While | Kind::For { .. } => self.any_loop(node),
        }
    }

    fn constant(&self, constant: &Constant) -> Held {
        match constant {
            &Constant::Scalar(dtype, bits) => Held::scalar(dtype, self.b.constant(Type::of(dtype), bits)),
            Constant::List(items) => Held::List(items.iter().map(|item| self.constant(item)).collect()),
            Constant::Struct(names, items) => {
                Held::of_fields(names.iter().copied().zip(items.iter().map(|item| self.constant(item))).collect())
            }
        }
    }

    fn within(&mut self, x: Scalar, low: i128, high: i128) -> Outcome {
        if x.dtype.is_float() {
            return self.refuse("`match` takes integers and `bool`: compare floats with `if`");
        }
        let dtype = if x.dtype == DType::Bool { DType::U8 } else { x.dtype };
        let x = Scalar { dtype, value: self.cast(x, dtype) };
        let ty = Type::of(dtype);
        let mut compare = |operator, bound: i128| {
            let bound = Scalar { dtype, value: self.b.constant(ty, bound as u64 & ty.ones()) };
            self.operator(operator, &[x, bound]).value
        };
        let tests = match (low, high) {
            _ if low == high => vec![compare("==", low)],
            (i128::MIN, _) => vec![compare("<=", high)],
            (_, i128::MAX) => vec![compare(">=", low)],
            _ => vec![compare(">=", low), compare("<=", high)],
        };
        Ok(Held::scalar(DType::Bool, tests.into_iter().fold(self.b.bool(true), |all, test| self.b.and(all, test))))
    }

    pub fn bind(&mut self, pattern: &Pattern, value: Option<Held>) -> Outcome<()> {
        match (pattern, value) {
            (Pattern::Ignore, _) => Ok(()),
            (&Pattern::Bind(variable), value) => {
                self.frame.declared.push(self.frame.base + variable);
                self.variables[self.frame.base + variable] = value;
                Ok(())
            }
            (Pattern::List(patterns), None) => patterns.iter().try_for_each(|pattern| self.bind(pattern, None)),
            (Pattern::List(patterns), Some(Held::List(items))) => {
                patterns.iter().zip(items).try_for_each(|(pattern, item)| self.bind(pattern, Some(item)))
            }
            (Pattern::Struct(patterns), None) => patterns.iter().try_for_each(|(_, pattern)| self.bind(pattern, None)),
            (Pattern::Struct(patterns), Some(whole)) if whole.fields().is_some() => {
                patterns.iter().try_for_each(|(name, pattern)| {
                    let field = whole.fields().into_iter().flatten().find(|(own, _)| own == name);
                    self.bind(pattern, field.map(|(_, field)| field.clone()))
                })
            }
            _ => self.refuse("a pattern can't take a reference apart: put `*` before it"),
        }
    }

    /// Runs `code`, and then forgets the variables that it declared.
    pub fn declaring<T>(&mut self, code: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.frame.declared.len();
        let outcome = code(self);
        self.frame.declared.drain(before..).for_each(|variable| self.variables[variable] = None);
        outcome
    }

    fn assign(&mut self, target: &Node, operator: Option<&str>, value: Held) -> Outcome<()> {
        if let (Kind::List, Held::List(items)) = (&target.kind, &value) {
            let mut pairs = target.operands.iter().zip(items);
            return pairs.try_for_each(|(target, item)| self.assign(target, None, item.clone()));
        }
        let place = self.place(target)?;
        let written = self.proceed(false, |this| {
            let value = match operator {
                None => value,
                Some(operator) => {
                    let operands = [this.as_scalar(Held::Pointer(place.clone()))?, this.as_scalar(value)?];
                    Held::Scalar(this.operator(operator, &operands))
                }
            };
            this.write(&place, value).map(|()| UNIT)
        });
        written.map(drop)
    }

    fn call(&mut self, callee: &Callee, arguments: Vec<Held>) -> Outcome {
        match callee {
            Callee::Func(..) => self.inline(callee.definition().expect("a func has a definition"), arguments),
            Callee::Builtin(name) => {
                let arguments = arguments.into_iter().map(|held| self.as_scalar(held)).collect::<Outcome<Vec<_>>>()?;
                match self.math(name, &arguments) {
                    Some(value) => Ok(Held::scalar(arguments[0].dtype, value)),
                    None => self.builtin(name, &arguments),
                }
            }
            Callee::Local(dtype, shape) => self.local(*dtype, shape).map(|part| Held::Pointer(Place::Memory(part))),
        }
    }

    pub fn inline(&mut self, definition: &Definition, arguments: Vec<Held>) -> Outcome {
        let base = self.variables.len();
        let depth = self.frame.depth + 1;
        let at = self.at;
        if depth > MOST_CALLS {
            return self.refuse(format_args!("{} is recursive: write a loop instead", definition.name));
        }
        let caller = std::mem::replace(&mut self.frame, Frame { base, depth, ..Frame::default() });
        self.at = Location { file: definition.file, line: definition.body.line };
        self.variables.resize(base + definition.variables, None);
        let mut bindings = definition.patterns.iter().zip(arguments);
        let bound = bindings.try_for_each(|(pattern, argument)| self.bind(pattern, Some(argument)));
        let outcome = bound.and_then(|()| self.expression(&definition.body));
        self.variables.truncate(base);
        (self.frame, self.at) = (caller, at);
        outcome
    }

    pub fn boolean(&self, value: bool) -> Held {
        Held::scalar(DType::Bool, self.b.bool(value))
    }
}
