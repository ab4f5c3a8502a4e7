//! Random kernels of `(table: &[u32], out: &mut [u64], scalar: u64)`, in the shapes that the macros give to Rust.
//!
//! Every loop ends. A work-item folds values into its own element of `out` all along, so each path leaves a trace.

use fastrand::Rng;
use frit_ir::DType::{self, *};
use frit_ir::Type;
use frit_lang::syntax::{Callee, Constant, Definition, Kind, Node, Pattern};

/// The variables of the parameters. The two before them belong to the function's scope.
pub const TABLE: usize = 2;
pub const OUT: usize = 3;
pub const SCALAR: usize = 4;
/// The private array of `u32`, and its length.
const ARRAY: usize = 5;
const ARRAY_LEN: usize = 5;

const INTEGERS: [DType; 9] = [U64, U64, U64, U32, U32, I32, I64, U8, I16];

struct Generator<'r> {
    rng: &'r mut Rng,
    variables: usize,
    /// The integers in scope, and whether they may be assigned.
    visible: Vec<(usize, DType, bool)>,
    /// The scopes that a jump may leave, and the type of their value, if they have one.
    scopes: Vec<(usize, Option<DType>)>,
    /// Whether an expression may hold statements.
    has_effects: bool,
    /// One index in this many is left as it comes.
    wild_indices: u32,
}

fn node<const N: usize>(kind: Kind, operands: [Node; N]) -> Node {
    Node::new(1, kind, operands)
}

fn variable(number: usize) -> Node {
    node(Kind::Variable(number), [])
}

fn constant(dtype: DType, value: i128) -> Node {
    let bits = crate::naive::wrapped(dtype, value) as u64 & u64::MAX >> (64 - Type::of(dtype).bits());
    node(Kind::Constant(Constant::Scalar(dtype, bits)), [])
}

fn boolean(value: bool) -> Node {
    node(Kind::Constant(Constant::Scalar(Bool, value.into())), [])
}

fn binary(a: Node, operator: &'static str, b: Node) -> Node {
    node(Kind::Operator(operator), [a, b])
}

fn id(name: &'static str, dimension: i128) -> Node {
    node(Kind::Call(Callee::Builtin(name)), [constant(U64, dimension)])
}

fn unit() -> Node {
    node(Kind::List, [])
}

fn block(operands: Vec<Node>) -> Node {
    Node { kind: Kind::Block, line: 1, operands }
}

/// `out[own] = out[own] * 31 + value as u64`
fn trace(value: Node) -> Node {
    let position = || binary(binary(id("global_id", 1), "*", id("global_size", 0)), "+", id("global_id", 0));
    let own = || node(Kind::Index, [variable(OUT), position()]);
    let folded = binary(node(Kind::Cast(U64), [value]), "+", binary(own(), "*", constant(U64, 31)));
    node(Kind::Assign(None), [own(), folded])
}

pub fn kernel(rng: &mut Rng) -> Definition {
    let visible = vec![(SCALAR, U64, false)];
    let wild_indices = rng.choice([4, u32::MAX]).unwrap();
    let mut g =
        Generator { rng, variables: ARRAY + 1, visible, scopes: vec![(0, None)], has_effects: true, wild_indices };
    let mut body = vec![node(Kind::Let(Pattern::Bind(ARRAY)), [node(Kind::Repeat(ARRAY_LEN), [constant(U32, 7)])])];
    body.extend((0..3).map(|_| g.declaration(2)));
    body.extend((0..6).map(|_| g.statement(3)));
    body.extend(g.visible.iter().map(|&(number, ..)| trace(variable(number))));
    body.extend((0..ARRAY_LEN).map(|i| trace(node(Kind::Index, [variable(ARRAY), constant(U64, i as i128)]))));
    let patterns = [TABLE, OUT, SCALAR].map(Pattern::Bind).into();
    let body = node(Kind::Scope(0), [block(body)]);
    Definition { name: "random".into(), file: "random", variables: g.variables, patterns, body }
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn declare(&mut self, count: usize) -> usize {
        self.variables += count;
        self.variables - count
    }

    fn declaration(&mut self, depth: u32) -> Node {
        let dtype = self.pick(&INTEGERS);
        let value = self.integer(dtype, depth);
        let number = self.declare(1);
        self.visible.push((number, dtype, true));
        node(Kind::Let(Pattern::Bind(number)), [value])
    }

    /// A small number, or one near a power of two at which some type wraps.
    fn literal(&mut self, dtype: DType) -> Node {
        let near = self.pick(&[0, 4, 4, 4, 16, 37, 1 << 7, 1 << 8, 1 << 15, 1 << 31, 1 << 32, 1 << 63]);
        constant(dtype, near + self.rng.i128(-3..=3))
    }

    fn integer(&mut self, dtype: DType, depth: u32) -> Node {
        let cast = |value| node(Kind::Cast(dtype), [value]);
        let below = depth.saturating_sub(1);
        match self.rng.u32(..if depth == 0 { 5 } else { 17 }) {
            0 => self.literal(dtype),
            1 => cast(id(self.pick(&["global_id", "local_id", "group_id"]), 0)),
            2..5 => cast(variable(self.pick(&self.visible.clone()).0)),
            5..9 => {
                let operator = self.pick(&["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"]);
                let a = self.integer(dtype, below);
                binary(a, operator, if self.rng.bool() { self.literal(dtype) } else { self.integer(dtype, below) })
            }
            9 => binary(self.integer(dtype, below), self.pick(&["+", "-"]), self.integer(dtype, below)),
            10 => {
                node(Kind::Method(self.pick(&["min", "max"])), [self.integer(dtype, below), self.integer(dtype, below)])
            }
            11 => {
                let other = self.pick(&INTEGERS);
                cast(self.integer(other, below))
            }
            12 => node(Kind::If, [self.condition(below), self.integer(dtype, below), self.integer(dtype, below)]),
            13 => cast(self.element(TABLE, below)),
            14 => cast(self.element(ARRAY, below)),
            15 if self.has_effects => self.scope(Some(dtype), |g| g.statements(below, |g| g.integer(dtype, below))),
            _ => node(Kind::Operator("!"), [self.integer(dtype, below)]),
        }
    }

    fn element(&mut self, array: usize, depth: u32) -> Node {
        let index = self.integer(U64, depth);
        let len = || node(Kind::Method("len"), [variable(array)]);
        let index = match self.rng.u32(..self.wild_indices) {
            0 => binary(index, "%", constant(U64, self.pick(&[6, 38, 1 << 33]))),
            _ if self.rng.bool() => binary(index, "%", len()),
            _ => node(Kind::Method("min"), [index, binary(len(), "-", constant(U64, 1))]),
        };
        node(Kind::Index, [variable(array), index])
    }

    fn condition(&mut self, depth: u32) -> Node {
        let below = depth.saturating_sub(1);
        let operator = self.pick(&["<", "<", "<=", ">", ">=", "==", "!="]);
        match self.rng.u32(..if depth == 0 { 3 } else { 7 }) {
            // Comparing a variable itself teaches the lowering its range.
            0..3 => {
                let (number, dtype, _) = self.pick(&self.visible.clone());
                binary(variable(number), operator, self.integer(dtype, 0))
            }
            3 => node(Kind::If, [self.condition(below), self.condition(below), boolean(false)]),
            4 => node(Kind::If, [self.condition(below), boolean(true), self.condition(below)]),
            _ => binary(binary(self.integer(U32, below), "&", constant(U32, 3)), operator, constant(U32, 1)),
        }
    }

    fn scope(&mut self, value: Option<DType>, body: impl FnOnce(&mut Self) -> Node) -> Node {
        let scope = self.declare(2);
        self.scopes.push((scope, value));
        let body = body(self);
        self.scopes.pop();
        node(Kind::Scope(scope), [body])
    }

    fn statements(&mut self, depth: u32, last: impl FnOnce(&mut Self) -> Node) -> Node {
        let outer = self.visible.len();
        let mut all: Vec<Node> = (0..self.rng.u32(1..4)).map(|_| self.statement(depth)).collect();
        all.push(last(self));
        self.visible.truncate(outer);
        block(all)
    }

    fn jump(&mut self) -> Node {
        // The innermost scopes are the likeliest, so that a work-item seldom returns at once.
        let len = self.scopes.len();
        let (scope, value) = self.scopes[self.rng.usize(..len).max(self.rng.usize(..len))];
        node(Kind::Jump(scope), [value.map_or_else(unit, |dtype| self.integer(dtype, 0))])
    }

    fn statement(&mut self, depth: u32) -> Node {
        let below = depth.saturating_sub(1);
        let operator = self.pick(&[None, Some("+"), Some("^")]);
        match (self.rng.u32(..if depth == 0 { 6 } else { 13 }), self.pick(&self.visible.clone())) {
            (0, _) => self.declaration(depth),
            (1 | 2, (number, dtype, true)) => {
                node(Kind::Assign(operator), [variable(number), self.integer(dtype, depth)])
            }
            (3, _) => node(Kind::Assign(operator), [self.element(ARRAY, below), self.integer(U32, depth)]),
            (4, _) if self.scopes.len() > 1 => {
                node(Kind::If, [self.condition(depth), block(vec![self.jump()]), unit()])
            }
            (..6, (_, dtype, _)) => trace(self.integer(dtype, depth)),
            (6..9, _) => {
                let last = |g: &mut Self| if g.rng.u32(..6) == 0 { g.jump() } else { unit() };
                node(
                    Kind::If,
                    [self.condition(depth), self.statements(below, last), self.statements(below, |_| unit())],
                )
            }
            (9..11, (_, dtype, _)) => self.for_loop(dtype, below),
            _ => self.fuelled_loop(below),
        }
    }

    fn for_loop(&mut self, dtype: DType, depth: u32) -> Node {
        let first = self.declare(1);
        let counter = self.declare(1);
        let start = if self.rng.bool() { self.literal(dtype) } else { self.integer(dtype, 1) };
        let span = match self.rng.u32(..4) {
            // Too long to unroll whole.
            0 if depth == 0 => constant(dtype, self.pick(&[34, 37, 40])),
            _ => binary(self.integer(dtype, 0), "&", constant(dtype, 7)),
        };
        let end = binary(variable(first), "+", span);
        let step =
            binary(binary(self.integer(U64, 0), "&", constant(U64, self.pick(&[0, 0, 3]))), "+", constant(U64, 1));
        let [inclusive, reversed] = [(); 2].map(|()| self.rng.u32(..4) == 0);
        self.visible.push((counter, dtype, false));
        let the_loop = self.scope(None, |g| {
            let body = g.scope(None, |g| g.statements(depth, |_| trace(variable(counter))));
            node(Kind::For { pattern: Pattern::Bind(counter), inclusive, reversed }, [variable(first), end, step, body])
        });
        self.visible.pop();
        block(vec![node(Kind::Let(Pattern::Bind(first)), [start]), the_loop])
    }

    /// A `while` or a `loop` that counts down.
    fn fuelled_loop(&mut self, depth: u32) -> Node {
        let fuel = self.declare(1);
        let turns = binary(self.integer(U32, 0), "&", constant(U32, 3));
        let burn = node(Kind::Assign(Some("-")), [variable(fuel), constant(U32, 1)]);
        let the_loop = self.scope(None, |g| {
            let exit = g.scopes[g.scopes.len() - 1].0;
            let body = g.scope(None, |g| block(vec![burn, g.statements(depth, |_| trace(variable(fuel)))]));
            let has_fuel = binary(variable(fuel), ">", constant(U32, 0));
            if g.rng.bool() {
                let leave = node(Kind::If, [has_fuel, unit(), node(Kind::Jump(exit), [unit()])]);
                return node(Kind::Loop, [block(vec![leave, body])]);
            }
            g.has_effects = false;
            let condition = node(Kind::If, [has_fuel, g.condition(2), boolean(false)]);
            g.has_effects = true;
            node(Kind::While, [condition, body])
        });
        block(vec![node(Kind::Let(Pattern::Bind(fuel)), [turns]), the_loop])
    }
}
