//! Writes the text form. Invalid kernels can be written too, which is when it is needed most.

use std::fmt::{self, Display, Formatter};

use crate::{Access, Effect, Expr, Kernel, Memory, MemoryId, Region, Stmt, Type, Value};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for MemoryId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "m{}", self.0)
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.memory, self.index)?;
        self.mask.map_or(Ok(()), |mask| write!(f, " if {mask}"))
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let order = if self.in_order { " in_order" } else { "" };
        write!(f, "kernel {} group {} sub_group {}{order}", self.name, self.group_size, self.sub_group_size)?;
        if self.resident_groups > 1 {
            write!(f, " resident {}", self.resident_groups)?;
        }
        writeln!(f)?;
        if !self.scalars.is_empty() {
            writeln!(f, "scalars{}", list(&self.scalars))?;
        }
        for (id, memory) in self.memories.iter().enumerate() {
            match memory {
                Memory::Buffer { dtype, writable: false } => writeln!(f, "m{id} = buffer {dtype}"),
                Memory::Buffer { dtype, writable: true } => writeln!(f, "m{id} = buffer mut {dtype}"),
                Memory::Local { dtype, len } => writeln!(f, "m{id} = local {dtype} {len}"),
                Memory::Table { ty, bits } => {
                    writeln!(f, "m{id} = table {ty}{}", list(bits.iter().map(|&bits| constant(*ty, bits))))
                }
            }?;
        }
        Printer { kernel: self, f, indent: 0 }.block(&self.body)
    }
}

/// The items with commas between them, and a space before each.
fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| format!(" {item}")).collect::<Vec<_>>().join(",")
}

fn constant(ty: Type, bits: u64) -> String {
    let single = f32::from_bits(bits as u32);
    let double = f64::from_bits(bits);
    match ty {
        _ if bits > ty.ones() => format!("{bits:#x}"),
        Type::Bool => (bits != 0).to_string(),
        Type::I32 => (bits as i32).to_string(),
        Type::I64 => bits.cast_signed().to_string(),
        Type::U32 | Type::U64 => bits.to_string(),
        Type::F32 if !single.is_nan() => format!("{single:?}"),
        Type::F64 if !double.is_nan() => format!("{double:?}"),
        Type::F32 | Type::F64 => format!("{bits:#x}"),
    }
}

fn expression(ty: Type, expr: Expr) -> String {
    let name = match expr {
        Expr::Const(bits) => return format!("const {}", constant(ty, bits)),
        Expr::Scalar(index) => return format!("scalar {index}"),
        Expr::Load(access) => return format!("load {access}"),
        Expr::ShuffleXor(a, lanes) => return format!("shuffle_xor {a}, {lanes}"),
        Expr::Approximate(op, a) => return format!("approximate {} {a}", op.name()),
        Expr::SubGroupId => "sub_group_id",
        Expr::LaneId => "lane_id",
        Expr::LocalId => "local_id",
        Expr::GroupId => "group_id",
        Expr::Unary(op, _) => op.name(),
        Expr::Binary(op, ..) => op.name(),
        Expr::Compare(op, ..) => op.name(),
        Expr::MulAdd(..) => "mul_add",
        Expr::Select(..) => "select",
        Expr::Convert(_) => "convert",
        Expr::Bitcast(_) => "bitcast",
        Expr::FromHalf(_) => "from_half",
        Expr::ToHalf(_) => "to_half",
        Expr::BroadcastFirst(_) => "broadcast_first",
        Expr::Shuffle(..) => "shuffle",
        Expr::Ballot(_) => "ballot",
        Expr::AssumeUniform(_) => "assume_uniform",
    };
    format!("{name}{}", list(expr.operands()))
}

struct Printer<'a, 'f> {
    kernel: &'a Kernel,
    f: &'a mut Formatter<'f>,
    indent: usize,
}

impl Printer<'_, '_> {
    fn line(&mut self, text: impl Display) -> fmt::Result {
        writeln!(self.f, "{}{text}", "    ".repeat(self.indent))
    }

    /// `v1: f32, v2: f32 =`, or nothing for no values.
    fn definitions(&self, values: &[Value]) -> String {
        let declare = |value: &Value| match self.kernel.types.get(value.index()) {
            Some(ty) => format!("{value}: {ty}"),
            None => format!("{value}: ?"),
        };
        if values.is_empty() { String::new() } else { list(values.iter().map(declare)) + " =" }
    }

    fn defining_line(&mut self, values: &[Value], text: impl Display) -> fmt::Result {
        self.line(format!("{} {text}", self.definitions(values)).trim_start())
    }

    fn nested(&mut self, stmts: &[Stmt], yields: &[Value], closing: impl Display) -> fmt::Result {
        self.indent += 1;
        self.block(stmts)?;
        if !yields.is_empty() {
            self.line(format_args!("yield{}", list(yields)))?;
        }
        self.indent -= 1;
        self.line(closing)
    }

    fn block(&mut self, stmts: &[Stmt]) -> fmt::Result {
        stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> fmt::Result {
        match stmt {
            Stmt::Let(value, expr) => {
                let ty = self.kernel.types.get(value.index()).copied().unwrap_or(Type::U64);
                self.defining_line(&[*value], expression(ty, *expr))
            }
            Stmt::LoadRun { results, access } => self.defining_line(results, format_args!("load {access}")),
            Stmt::Store { access, values, streaming } => {
                self.line(format_args!("{} {access} ={}", if *streaming { "stream" } else { "store" }, list(values)))
            }
            Stmt::Atomic { access, effect, result } => {
                let name = match effect {
                    Effect::Load => return self.defining_line(result.as_slice(), format_args!("atomic load {access}")),
                    Effect::Store(_) => "store",
                    Effect::Update(op, _) => op.name(),
                    Effect::CompareExchange { .. } => "compare_exchange",
                };
                self.defining_line(
                    result.as_slice(),
                    format_args!("atomic {name} {access} ={}", list(effect.operands())),
                )
            }
            Stmt::If { condition, then, otherwise, results } => {
                self.defining_line(results, format_args!("if {condition} {{"))?;
                if *otherwise == Region::default() {
                    return self.nested(&then.stmts, &then.yields, "}");
                }
                self.nested(&then.stmts, &then.yields, "} else {")?;
                self.nested(&otherwise.stmts, &otherwise.yields, "}")
            }
            Stmt::Loop { carried, initial, head, condition, body, results } => {
                self.defining_line(results, format!("loop{}{} {{", self.definitions(carried), list(initial)))?;
                self.nested(head, &[], format_args!("}} while {condition} {{"))?;
                self.nested(&body.stmts, &body.yields, "}")
            }
            Stmt::Prefetch(access) => self.line(format_args!("prefetch {access}")),
            Stmt::Barrier => self.line("barrier"),
            Stmt::Escape(crate::Escape::Exit) => self.line("exit"),
            Stmt::Escape(crate::Escape::Call) => self.line("call"),
        }
    }
}
