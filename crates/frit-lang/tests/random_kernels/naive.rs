//! Runs one work-item of a generated kernel by walking its tree. It shares no code with the lowering.

use frit_ir::DType;
use frit_lang::syntax::{Callee, Constant, Definition, Kind, Node, Pattern};

use crate::generate::{OUT, SCALAR, TABLE};

type Number = (DType, i128);
/// A jump out of a scope, with its value.
type Flow = Result<Number, (usize, Number)>;

const UNIT: Number = (DType::Bool, 0);

struct WorkItem {
    /// A scalar is a list of one, and `out` has only this work-item's element.
    variables: Vec<Vec<Number>>,
    id: [i128; 2],
    local_size: i128,
    groups: i128,
    has_bad_index: bool,
}

pub fn wrapped(dtype: DType, value: i128) -> i128 {
    let unused = 128 - 8 * dtype.size();
    if dtype.is_signed() { value << unused >> unused } else { ((value << unused) as u128 >> unused) as i128 }
}

/// The work-item's element of `out`, and whether it met a bad index.
pub fn run(kernel: &Definition, table: &[u32], scalar: u64, id: [u32; 2], local_size: u32, groups: u32) -> (u64, bool) {
    let mut variables = vec![Vec::new(); kernel.variables];
    variables[TABLE] = table.iter().map(|&element| (DType::U32, element.into())).collect();
    (variables[OUT], variables[SCALAR]) = (vec![(DType::U64, 0)], vec![(DType::U64, scalar.into())]);
    let id = id.map(i128::from);
    let local_size = local_size.into();
    let groups = groups.into();
    let mut item = WorkItem { variables, id, local_size, groups, has_bad_index: false };
    item.value(&kernel.body).expect("no jump leaves the function");
    (item.variables[OUT][0].1 as u64, item.has_bad_index)
}

fn operate(operator: &str, (dtype, a): Number, (_, b): Number) -> Number {
    let is_count = (0..8 * dtype.size() as i128).contains(&b);
    let exact = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b).unwrap_or(0),
        "%" => a.checked_rem(b).unwrap_or(0),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" if is_count => a << b,
        "<<" => 0,
        ">>" => a >> if is_count { b } else { 127 },
        "min" => a.min(b),
        "max" => a.max(b),
        _ => {
            let holds = [("<", a < b), ("<=", a <= b), (">", a > b), (">=", a >= b), ("==", a == b), ("!=", a != b)];
            return (DType::Bool, holds.into_iter().find(|(name, _)| *name == operator).unwrap().1.into());
        }
    };
    (dtype, wrapped(dtype, exact))
}

impl WorkItem {
    /// The element that a variable or an index names, unless the index is bad.
    fn place(&mut self, node: &Node) -> Result<Option<&mut Number>, (usize, Number)> {
        let (base, index) = match node.kind {
            Kind::Index => (&node.operands[0], self.value(&node.operands[1])?.1 as usize),
            _ => (node, 0),
        };
        let Kind::Variable(variable) = base.kind else { unreachable!() };
        let element = self.variables[variable].get_mut(if variable == OUT { 0 } else { index });
        self.has_bad_index |= element.is_none();
        Ok(element)
    }

    fn value(&mut self, node: &Node) -> Flow {
        let parts = &node.operands[..];
        Ok(match (&node.kind, parts) {
            (&Kind::Constant(Constant::Scalar(dtype, bits)), _) => (dtype, wrapped(dtype, bits.into())),
            (Kind::Variable(_) | Kind::Index, _) => self.place(node)?.map_or((DType::U32, 0), |element| *element),
            (&Kind::Let(Pattern::Bind(variable)), [value]) => {
                self.variables[variable] = match value.kind {
                    Kind::Repeat(len) => vec![self.value(&value.operands[0])?; len],
                    _ => vec![self.value(value)?],
                };
                UNIT
            }
            (Kind::Assign(operator), [target, value]) => {
                let value = self.value(value)?;
                if let Some(element) = self.place(target)? {
                    *element = operator.map_or(value, |operator| operate(operator, *element, value));
                }
                UNIT
            }
            (Kind::Block | Kind::List, _) => parts.iter().try_fold(UNIT, |_, part| self.value(part))?,
            (Kind::Operator("!"), [a]) => operate("^", self.value(a)?, (DType::I64, -1)),
            (Kind::Operator(name) | Kind::Method(name), [a, b]) => operate(name, self.value(a)?, self.value(b)?),
            (Kind::Method("len"), [Node { kind: Kind::Variable(array), .. }]) => {
                (DType::U64, self.variables[*array].len() as i128)
            }
            (&Kind::Cast(dtype), [a]) => (dtype, wrapped(dtype, self.value(a)?.1)),
            (Kind::Call(Callee::Builtin(name)), [dimension]) => match (*name, self.value(dimension)?.1 as usize) {
                ("global_id", dimension) => (DType::U64, self.id[dimension]),
                ("local_id", 0) => (DType::U64, self.id[0] % self.local_size),
                ("group_id", 0) => (DType::U64, self.id[0] / self.local_size),
                ("global_size", 0) => (DType::U64, self.groups * self.local_size),
                _ => unreachable!(),
            },
            (Kind::If, [condition, then, otherwise]) => {
                let holds = self.value(condition)?.1 != 0;
                self.value(if holds { then } else { otherwise })?
            }
            (Kind::Scope(scope), [body]) => {
                self.value(body).or_else(|jump| if jump.0 == *scope { Ok(jump.1) } else { Err(jump) })?
            }
            (Kind::Jump(scope), [value]) => return Err((*scope, self.value(value)?)),
            (Kind::Loop, [body]) => loop {
                self.value(body)?;
            },
            (Kind::While, [condition, body]) => {
                while self.value(condition)?.1 != 0 {
                    self.value(body)?;
                }
                UNIT
            }
            (&Kind::For { pattern: Pattern::Bind(counter), inclusive, reversed }, [start, end, step, body]) => {
                let (dtype, start) = self.value(start)?;
                let end = self.value(end)?.1;
                let step = self.value(step)?.1;
                let mut range: Vec<i128> = (start..end + i128::from(inclusive)).collect();
                if reversed {
                    range.reverse();
                }
                for i in range.into_iter().step_by(step as usize) {
                    self.variables[counter] = vec![(dtype, i)];
                    self.value(body)?;
                }
                UNIT
            }
            _ => unreachable!("the generator makes no such node"),
        })
    }
}
