//! Reads the text form. It checks the syntax alone, and leaves the IR's rules to the verifier.

use std::str::FromStr;

use crate::verify::MAX_NESTING;
use crate::{
    Access, Approximate, Atomic, Binary, Compare, DType, Effect, Expr, Kernel, Memory, MemoryId, Region, Stmt, Type,
    Unary, Value, Values,
};

/// A value's number sizes the table of types, so a short text could otherwise ask for gigabytes.
const MAX_VALUES: u32 = 1 << 22;
const PUNCTUATION: [char; 7] = [',', ':', '=', '[', ']', '{', '}'];

/// Text that isn't a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: expected {expected}, but found {found}")]
pub struct ParseError {
    line: usize,
    expected: String,
    found: String,
}

type Parsed<T = ()> = Result<T, ParseError>;

impl FromStr for Kernel {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser { lines: text.lines(), line: 0, rest: Some(""), types: Vec::new(), depth: 0 };
        parser.end_line()?;
        parser.kernel()
    }
}

fn dtype_named(name: &str) -> Option<DType> {
    DType::NATIVE.iter().copied().find(|dtype| dtype.name() == name)
}

fn constant_bits(ty: Type, token: &str) -> Option<u64> {
    if let Some(digits) = token.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    Some(match ty {
        Type::Bool => token.parse::<bool>().ok()?.into(),
        Type::I32 => token.parse::<i32>().ok()?.cast_unsigned().into(),
        Type::I64 => token.parse::<i64>().ok()?.cast_unsigned(),
        Type::U32 => token.parse::<u32>().ok()?.into(),
        Type::U64 => token.parse().ok()?,
        Type::F32 => token.parse::<f32>().ok()?.to_bits().into(),
        Type::F64 => token.parse::<f64>().ok()?.to_bits(),
    })
}

struct Parser<'a> {
    lines: std::str::Lines<'a>,
    /// The current line's number, and what is left of it, which starts with a token. `None` after the last line.
    line: usize,
    rest: Option<&'a str>,
    types: Vec<Type>,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// The next token, which is empty at the end of a line.
    fn peek(&self) -> &'a str {
        let rest = self.rest.unwrap_or("");
        let word = rest.find(|c: char| c.is_whitespace() || PUNCTUATION.contains(&c)).unwrap_or(rest.len());
        &rest[..if rest.starts_with(PUNCTUATION) { 1 } else { word }]
    }

    fn error(&self, expected: &str) -> ParseError {
        let found = match self.rest {
            None => "the end of the text".into(),
            Some("") => "the end of the line".into(),
            Some(_) => format!("`{}`", self.peek()),
        };
        ParseError { line: self.line.max(1), expected: expected.into(), found }
    }

    /// Takes the next token if `read` accepts it.
    fn accept<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let token = Some(self.peek()).filter(|token| !token.is_empty())?;
        let result = read(token)?;
        self.rest = self.rest.map(|rest| rest[token.len()..].trim_start());
        Some(result)
    }

    fn take<T>(&mut self, expected: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Parsed<T> {
        self.accept(read).ok_or_else(|| self.error(expected))
    }

    fn eat(&mut self, word: &str) -> bool {
        self.accept(|token| (token == word).then_some(())).is_some()
    }

    fn expect(&mut self, word: &str) -> Parsed<&mut Self> {
        if self.eat(word) { Ok(self) } else { Err(self.error(&format!("`{word}`"))) }
    }

    /// Moves to the next line that has a token.
    fn end_line(&mut self) -> Parsed {
        if !self.peek().is_empty() {
            return Err(self.error("the end of the line"));
        }
        while self.rest == Some("") {
            self.rest = self.lines.next().map(|line| line.split_once("//").map_or(line, |(code, _)| code).trim());
            self.line += usize::from(self.rest.is_some());
        }
        Ok(())
    }

    /// Items with commas between them. There are none at a `{` or at the end of a line.
    fn list<T, L: Default + Extend<T>>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<L> {
        let mut items = L::default();
        let mut more = !matches!(self.peek(), "" | "{");
        while more {
            items.extend([item(self)?]);
            more = self.eat(",");
        }
        Ok(items)
    }

    fn number(&mut self) -> Parsed<u32> {
        self.take("a whole number below 2^32", |token| token.parse().ok())
    }

    fn dtype(&mut self) -> Parsed<DType> {
        self.take("an element type", dtype_named)
    }

    fn ty(&mut self) -> Parsed<Type> {
        self.take("bool or a type of 32 or 64 bits", |token| {
            dtype_named(token).map(Type::of).filter(|ty| ty.dtype().name() == token)
        })
    }

    fn constant(&mut self, ty: Type) -> Parsed<u64> {
        self.accept(|token| constant_bits(ty, token)).ok_or_else(|| self.error(&format!("a constant of type {ty}")))
    }

    fn value(&mut self) -> Parsed<Value> {
        let id = self.accept(|token| token.strip_prefix('v')?.parse().ok().filter(|&id| id < MAX_VALUES));
        id.map(Value).ok_or_else(|| self.error(&format!("a value from v0 to v{}", MAX_VALUES - 1)))
    }

    fn next_value(&mut self) -> Parsed<Value> {
        self.expect(",")?.value()
    }

    /// `v1: f32, v2: f32 =`, or nothing.
    fn definitions(&mut self) -> Parsed<Values> {
        if !self.peek().starts_with('v') {
            return Ok(Values::new());
        }
        let values = self.list(|parser| {
            let value = parser.value()?;
            parser.types.resize(parser.types.len().max(value.index() + 1), Type::Bool);
            parser.types[value.index()] = parser.expect(":")?.ty()?;
            Ok(value)
        })?;
        self.expect("=")?;
        Ok(values)
    }

    fn access(&mut self) -> Parsed<Access> {
        let memory = MemoryId(self.take("a memory such as m0", |token| token.strip_prefix('m')?.parse().ok())?);
        let index = self.expect("[")?.value()?;
        let mask = if self.expect("]")?.eat("if") { Some(self.value()?) } else { None };
        Ok(Access { memory, index, mask })
    }

    fn kernel(mut self) -> Parsed<Kernel> {
        let name = self.expect("kernel")?.take("a name", Some)?.into();
        let group_size = self.expect("group")?.number()?;
        let sub_group_size = self.expect("sub_group")?.number()?;
        let in_order = self.eat("in_order");
        let resident_groups = if self.eat("resident") { self.number()? } else { 1 };
        self.end_line()?;
        let mut scalars = Vec::new();
        if self.eat("scalars") {
            scalars = self.list(Self::ty)?;
            self.end_line()?;
        }
        let mut memories = Vec::new();
        while self.peek().starts_with('m') {
            memories.push(self.expect(&format!("m{}", memories.len()))?.expect("=")?.memory()?);
            self.end_line()?;
        }
        let body = self.block()?;
        if self.rest.is_some() {
            return Err(self.error("a statement"));
        }
        Ok(Kernel {
            name,
            group_size,
            sub_group_size,
            in_order,
            resident_groups,
            scalars,
            memories,
            types: self.types,
            body,
        })
    }

    fn memory(&mut self) -> Parsed<Memory> {
        if self.eat("buffer") {
            Ok(Memory::Buffer { writable: self.eat("mut"), dtype: self.dtype()? })
        } else if self.eat("local") {
            Ok(Memory::Local { dtype: self.dtype()?, len: self.number()? })
        } else if self.eat("table") {
            let ty = self.ty()?;
            Ok(Memory::Table { ty, bits: self.list(|parser| parser.constant(ty))? })
        } else {
            Err(self.error("`buffer`, `local` or `table`"))
        }
    }

    fn block(&mut self) -> Parsed<Vec<Stmt>> {
        let mut stmts = Vec::new();
        while !matches!(self.peek(), "" | "}" | "yield") {
            stmts.push(self.stmt()?);
            self.end_line()?;
        }
        Ok(stmts)
    }

    /// A block from its `{`, up to its `yield` or its `}`.
    fn nested(&mut self) -> Parsed<Vec<Stmt>> {
        if self.depth == MAX_NESTING {
            return Err(self.error(&format!("at most {MAX_NESTING} nested blocks")));
        }
        self.expect("{")?.end_line()?;
        self.depth += 1;
        let stmts = self.block()?;
        self.depth -= 1;
        Ok(stmts)
    }

    fn region(&mut self) -> Parsed<Region> {
        let mut region = Region { stmts: self.nested()?, yields: Values::new() };
        if self.eat("yield") {
            region.yields = self.list(Self::value)?;
            self.end_line()?;
        }
        self.expect("}")?;
        Ok(region)
    }

    fn stmt(&mut self) -> Parsed<Stmt> {
        let results = self.definitions()?;
        let streaming = self.peek() == "stream";
        if self.eat("if") {
            let condition = self.value()?;
            let then = self.region()?;
            let otherwise = if self.eat("else") { self.region()? } else { Region::default() };
            Ok(Stmt::If { condition, then, otherwise, results })
        } else if self.eat("loop") {
            let carried = self.definitions()?;
            let initial = self.list(Self::value)?;
            let head = self.nested()?;
            let condition = self.expect("}")?.expect("while")?.value()?;
            Ok(Stmt::Loop { carried, initial, head, condition, body: self.region()?, results })
        } else if results.len() <= 1 && self.eat("atomic") {
            self.atomic(results.first().copied())
        } else if let [value] = results[..] {
            Ok(Stmt::Let(value, self.expr(self.types[value.index()])?))
        } else if !results.is_empty() {
            Ok(Stmt::LoadRun { results, access: self.expect("load")?.access()? })
        } else if self.eat("store") || self.eat("stream") {
            Ok(Stmt::Store { access: self.access()?, values: self.expect("=")?.list(Self::value)?, streaming })
        } else if self.eat("prefetch") {
            Ok(Stmt::Prefetch(self.access()?))
        } else {
            self.take("a statement", |token| match token {
                "barrier" => Some(Stmt::Barrier),
                "exit" => Some(Stmt::Escape(crate::Escape::Exit)),
                "call" => Some(Stmt::Escape(crate::Escape::Call)),
                _ => None,
            })
        }
    }

    fn atomic(&mut self, result: Option<Value>) -> Parsed<Stmt> {
        let update = self.operator(Atomic::ALL, Atomic::name);
        let other = |token| ["load", "store", "compare_exchange"].contains(&token).then_some(token);
        let name = if update.is_some() { "" } else { self.take("an atomic operation", other)? };
        let access = self.access()?;
        let effect = match (update, name) {
            (Some(op), _) => Effect::Update(op, self.expect("=")?.value()?),
            (_, "load") => Effect::Load,
            (_, "store") => Effect::Store(self.expect("=")?.value()?),
            _ => Effect::CompareExchange { expected: self.expect("=")?.value()?, value: self.next_value()? },
        };
        Ok(Stmt::Atomic { access, effect, result })
    }

    fn operator<T: Copy>(&mut self, all: &[T], name: fn(T) -> &'static str) -> Option<T> {
        all.iter().copied().find(|&op| self.eat(name(op)))
    }

    fn expr(&mut self, ty: Type) -> Parsed<Expr> {
        if let Some(op) = self.operator(Unary::ALL, Unary::name) {
            return Ok(Expr::Unary(op, self.value()?));
        }
        if let Some(op) = self.operator(Binary::ALL, Binary::name) {
            return Ok(Expr::Binary(op, self.value()?, self.next_value()?));
        }
        if let Some(op) = self.operator(Compare::ALL, Compare::name) {
            return Ok(Expr::Compare(op, self.value()?, self.next_value()?));
        }
        let start = self.rest;
        Ok(match self.take("an operation", Some)? {
            "const" => Expr::Const(self.constant(ty)?),
            "scalar" => Expr::Scalar(self.number()?),
            "local_id" => Expr::LocalId,
            "sub_group_id" => Expr::SubGroupId,
            "lane_id" => Expr::LaneId,
            "approximate" => {
                let op = self.operator(Approximate::ALL, Approximate::name);
                Expr::Approximate(op.ok_or_else(|| self.error("a function to approximate"))?, self.value()?)
            }
            "shuffle" => Expr::Shuffle(self.value()?, self.next_value()?),
            "ballot" => Expr::Ballot(self.value()?),
            "assume_uniform" => Expr::AssumeUniform(self.value()?),
            "group_id" => Expr::GroupId,
            "mul_add" => Expr::MulAdd(self.value()?, self.next_value()?, self.next_value()?),
            "select" => Expr::Select(self.value()?, self.next_value()?, self.next_value()?),
            "convert" => Expr::Convert(self.value()?),
            "bitcast" => Expr::Bitcast(self.value()?),
            "from_half" => Expr::FromHalf(self.value()?),
            "to_half" => Expr::ToHalf(self.value()?),
            "load" => Expr::Load(self.access()?),
            "shuffle_xor" => Expr::ShuffleXor(self.value()?, self.expect(",")?.number()?),
            "broadcast_first" => Expr::BroadcastFirst(self.value()?),
            _ => {
                self.rest = start;
                return Err(self.error("an operation"));
            }
        })
    }
}
