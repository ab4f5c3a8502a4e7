//! `loop`, `while` and `for`. One that is short and whose turns are known now is unrolled, so that its counter is a
//! constant: small arrays then stay in registers, and bounds checks fold.

use std::cell::RefCell;

use frit_ir::{DType, Range, Type, Value, Values};

use crate::control::is_flat;
use crate::expression::{Lowering, MOST_CALLS, Outcome, Stop, reached};
use crate::held::{Held, Scalar, UNIT};
use crate::syntax::{Callee, Kind, Node, Pattern};
use crate::work_item::is_collective;

/// The turns of a loop that is unrolled, and its nodes when it is: about a thousand instructions.
const MOST_UNROLLED_TURNS: usize = 32;
const MOST_UNROLLED_STEPS: usize = 2048;
/// The turns that a GPU takes at once in a longer loop, and their nodes. Its driver unrolls nothing for us.
const MOST_JOINED_TURNS: u64 = 8;
const MOST_JOINED_STEPS: usize = 1024;
/// The turns that a loop counts for where they aren't known. Too many costs no more than waking the threads.
const USUAL_TURNS: u64 = 64;

struct Loop<'n> {
    node: &'n Node,
    counter: Option<Counter<'n>>,
}

/// The range of a `for`.
struct Counter<'n> {
    pattern: &'n Pattern,
    start: Scalar,
    end: Scalar,
    /// A `U64`, at least 1.
    step: Value,
    inclusive: bool,
    reversed: bool,
    /// The variable that holds the counter, and whether it is in the range.
    variable: usize,
    /// Whether the counter can't wrap, so that comparing it with the end is enough.
    is_plain: bool,
    /// The type in which it is carried, which is narrower than its own if that is enough.
    carried: DType,
}

impl Loop<'_> {
    fn body(&self) -> &Node {
        self.node.operands.last().expect("a loop has a body")
    }

    /// The condition of a `while`.
    fn test(&self) -> Option<&Node> {
        matches!(self.node.kind, Kind::While).then(|| &self.node.operands[0])
    }
}

/// Whether code, or a function that it calls, has a barrier or a collective.
fn has_collective(node: &Node, depth: usize) -> bool {
    node.any(&|node| match &node.kind {
        Kind::Call(Callee::Builtin(name)) => is_collective(name),
        Kind::Call(callee) => {
            callee.definition().is_some_and(|func| depth > MOST_CALLS || has_collective(&func.body, depth + 1))
        }
        _ => false,
    })
}

impl Lowering<'_> {
    pub fn any_loop(&mut self, node: &Node) -> Outcome {
        let variables = self.variables.len();
        let counter = match &node.kind {
            Kind::For { pattern, inclusive, reversed } => Some(self.counter(node, pattern, *inclusive, *reversed)?),
            _ => None,
        };
        let the_loop = Loop { node, counter };
        self.open_loops += 1;
        let outcome = self.proceed(false, |this| {
            if !(this.can_unroll(&the_loop)? && this.unroll(&the_loop)?) {
                this.roll(&the_loop)?;
            }
            let has_left = matches!(node.kind, Kind::Loop) || this.b.as_constant(this.running()) == Some(0);
            if has_left { Err(Stop::Unreachable) } else { Ok(UNIT) }
        });
        self.open_loops -= 1;
        self.variables.truncate(variables);
        outcome
    }

    fn counter<'n>(
        &mut self,
        node: &Node,
        pattern: &'n Pattern,
        inclusive: bool,
        reversed: bool,
    ) -> Outcome<Counter<'n>> {
        let b = self.b;
        let bounds = self.scalars(&node.operands[..3])?;
        let start = bounds[0];
        let end = bounds[1];
        let step = match self.range(bounds[2].value) {
            Range { high: 0, .. } => return self.refuse("`step_by` needs a step of at least 1"),
            Range { low: 0, .. } => b.max(bounds[2].value, self.size(1)),
            _ => bounds[2].value,
        };
        let beyond = self.range(end.value).high - 1 + self.range(step).high;
        let is_plain = !inclusive && !reversed && beyond <= Range::of_element(start.dtype).high;
        let is_small = b.as_constant(start.value).is_some() && self.is_narrow(start.value) && self.is_narrow(end.value);
        let is_small = is_plain && is_small && beyond <= i32::MAX.into();
        let carried = if is_small && start.dtype.size() == 8 { DType::I32 } else { start.dtype };

        let any = self.operator(if inclusive { "<=" } else { "<" }, &[start, end]);
        let past = Scalar { value: b.int(Type::of(end.dtype), i64::from(!inclusive)), ..end };
        let first = if reversed { self.operator("-", &[end, past]) } else { start };
        let first = Held::scalar(carried, self.cast(first, carried));
        self.variables.push(Some(if is_plain { first } else { Held::List(vec![first, Held::Scalar(any)]) }));
        let variable = self.variables.len() - 1;
        Ok(Counter { pattern, start, end, step, inclusive, reversed, variable, is_plain, carried })
    }

    fn counted(&self, counter: &Counter) -> Vec<Scalar> {
        self.variables[counter.variable].as_ref().expect("a counter has a value").scalars()
    }

    /// Whether there is another turn.
    fn condition(&mut self, the_loop: &Loop) -> Outcome<Value> {
        let b = self.b;
        let running = self.running();
        let more = match (&the_loop.counter, the_loop.test()) {
            (Some(counter), _) if counter.is_plain => {
                let end = self.cast(counter.end, counter.carried);
                self.less(self.counted(counter)[0].value, end)
            }
            (Some(counter), _) => self.counted(counter)[1].value,
            (_, Some(test)) => {
                let flat = is_flat(std::slice::from_ref(test));
                let more = reached(self.proceed(flat, |this| this.scalar(test).map(Held::Scalar)))?;
                more.map_or(b.bool(false), |more| more.scalars()[0].value)
            }
            (None, None) => b.bool(true),
        };
        Ok(b.and(running, more))
    }

    /// Runs the body, and steps the counter.
    fn turn(&mut self, the_loop: &Loop) -> Outcome<()> {
        let b = self.b;
        let Some(counter @ &Counter { start, end, step, .. }) = the_loop.counter.as_ref() else {
            return reached(self.expression(the_loop.body())).map(drop);
        };
        let now = self.counted(counter)[0];
        let i = Scalar { value: self.cast(now, start.dtype), ..start };
        let [low, high] = [start, end].map(|bound| Scalar { value: self.cast(bound, now.dtype), ..now });
        let below_end = self.operator(if counter.inclusive { "<=" } else { "<" }, &[now, high]).value;
        let inside = b.and(self.operator(">=", &[now, low]).value, below_end);
        reached(self.assuming(inside, |this| {
            this.declaring(|this| {
                this.bind(counter.pattern, Some(Held::Scalar(i)))?;
                this.expression(the_loop.body())
            })
        }))?;

        let stride = Scalar { value: self.cast(Scalar { dtype: DType::U64, value: step }, now.dtype), ..now };
        let next = Held::Scalar(self.operator(if counter.reversed { "-" } else { "+" }, &[now, stride]));
        self.variables[counter.variable] = Some(if counter.is_plain {
            next
        } else {
            let left = if counter.reversed { b.sub(i.value, start.value) } else { b.sub(end.value, i.value) };
            let left = b.convert(Type::U64, b.bitcast(b.type_of(left).unsigned(), left));
            let more = if counter.reversed || counter.inclusive { b.le(step, left) } else { b.lt(step, left) };
            Held::List(vec![next, Held::scalar(DType::Bool, more)])
        });
        Ok(())
    }

    /// Tries to unroll a loop, in a region that is thrown away.
    fn can_unroll(&mut self, the_loop: &Loop) -> Outcome<bool> {
        if the_loop.counter.as_ref().is_some_and(|counter| self.turns(counter) > MOST_UNROLLED_TURNS as u64) {
            return Ok(false);
        }
        let b = self.b;
        let before = (self.variables.clone(), self.steps, self.work);
        let (_, unrolled) = b.region(|| self.unroll(the_loop));
        (self.variables, self.steps, self.work) = before;
        unrolled
    }

    /// Writes out turn after turn. Says whether that reached the end, within the limits.
    fn unroll(&mut self, the_loop: &Loop) -> Outcome<bool> {
        let limit = self.steps + MOST_UNROLLED_STEPS;
        for _ in 0..=MOST_UNROLLED_TURNS {
            let condition = self.condition(the_loop)?;
            match self.b.as_constant(condition) {
                Some(0) => return Ok(true),
                Some(_) if self.steps < limit => self.turn(the_loop)?,
                _ => break,
            }
        }
        Ok(false)
    }

    /// The most turns that a `for` may take.
    fn turns(&self, counter: &Counter) -> u64 {
        let span =
            self.range(counter.end.value).high - self.range(counter.start.value).low + i128::from(counter.inclusive);
        u64::try_from(span.max(0)).unwrap_or(u64::MAX).div_ceil(self.range(counter.step).low.max(1) as u64)
    }

    /// The variables that code may change.
    fn written(&self, node: &Node) -> Vec<usize> {
        let base = self.frame.base;
        let mut written = Vec::new();
        node.walk(&mut |node| match node.kind {
            Kind::Variable(variable) => {
                self.variables[base + variable].iter().for_each(|held| held.pointees(&mut written))
            }
            Kind::Jump(scope) => written.extend([base + scope, base + scope + 1]),
            Kind::Assign(_) | Kind::Borrow(true) => self.roots(&node.operands[0], true, &mut written),
            _ => {}
        });
        // A reference may point to another.
        let mut next = 0;
        while let Some(&variable) = written.get(next) {
            self.variables[variable].iter().for_each(|held| held.pointees(&mut written));
            next += 1;
        }
        written.sort_unstable();
        written.dedup();
        written
    }

    /// The variables that hold a place. One that only points to it isn't changed by a write.
    fn roots(&self, place: &Node, is_whole: bool, found: &mut Vec<usize>) {
        match place.kind {
            Kind::Variable(variable) => {
                let variable = self.frame.base + variable;
                found.extend(
                    (is_whole || !matches!(self.variables[variable], Some(Held::Pointer(_)))).then_some(variable),
                );
            }
            Kind::List => place.operands.iter().for_each(|item| self.roots(item, is_whole, found)),
            Kind::Field(_) | Kind::Member(_) | Kind::Index | Kind::Deref => {
                self.roots(&place.operands[0], false, found)
            }
            _ => {}
        }
    }

    /// Lowers a loop as a loop.
    fn roll(&mut self, the_loop: &Loop) -> Outcome<()> {
        let b = self.b;
        let work = std::mem::take(&mut self.work);
        self.has_loop = true;
        let mut written = self.written(the_loop.node);
        written.extend(the_loop.counter.as_ref().map(|counter| counter.variable));
        // A variable that has no value yet gets one in the last turn, if it is read afterwards.
        let (carried, fresh): (Vec<usize>, Vec<usize>) = written.iter().partition(|&&at| self.variables[at].is_some());
        let mut initial = Values::new();
        self.substitute(&carried, |value| {
            initial.push(value);
            value
        });
        // The work-items that only fill up a sub-group work on nonsense, and must not keep a loop going.
        let real = self.padding().filter(|_| !has_collective(the_loop.node, 0)).unwrap_or(b.bool(true));

        let state = RefCell::new((&mut *self, Ok(()), b.bool(true)));
        let head = |values: &[Value]| {
            let (this, outcome, condition) = &mut *state.borrow_mut();
            let mut values = values.iter().copied();
            this.substitute(&carried, |_| values.next().expect("a value is carried for each"));
            let before = this.variables.clone();
            *outcome = this.condition(the_loop).map(|more| *condition = b.and(more, real));
            this.at.line = the_loop.node.line;
            this.conditions.entry(*condition).or_insert(this.at);
            if this.variables.iter().zip(&before).any(|(now, then)| then.is_some() && now != then) {
                *outcome = this.refuse("a `while` condition can't change variables or jump: use `loop` and `break`");
            }
            *condition
        };
        let body = |values: &[Value]| {
            let (this, outcome, condition) = &mut *state.borrow_mut();
            let mut yields = Values::new();
            if outcome.is_ok() {
                *outcome = this.assuming(*condition, |this| this.carry(the_loop, [&carried, &fresh], &mut yields));
            }
            if outcome.is_ok() { yields } else { values.into() }
        };
        let mut results = b.while_loop(&initial, head, body).into_iter();
        state.into_inner().1?;
        self.substitute(&[carried, fresh].concat(), |_| results.next().expect("a loop has a result for each yield"));

        let turns = the_loop.counter.as_ref().map(|counter| self.turns(counter)).filter(|&turns| turns < 1 << 31);
        self.work = work.saturating_add(self.work.saturating_mul(turns.unwrap_or(USUAL_TURNS)));
        Ok(())
    }

    /// How many turns, of so many nodes each, can follow each other with no test between.
    fn joined_turns(&self, the_loop: &Loop, steps: usize) -> u64 {
        let Some(counter) = the_loop.counter.as_ref().filter(|counter| counter.is_plain) else { return 1 };
        let bounds = [counter.start.value, counter.end.value, counter.step];
        let is_fixed = bounds.iter().all(|&bound| self.b.as_constant(bound).is_some());
        // Turns that branch can't overlap, and would only take more registers.
        let branches = the_loop.body().any(&|node| match node.kind {
            Kind::If => !is_flat(&node.operands[1..]),
            _ => matches!(node.kind, Kind::Jump(_)),
        });
        if !is_fixed || branches || self.work_item.is_none_or(|item| item.is_simd) {
            return 1;
        }
        let most = MOST_JOINED_TURNS.min((MOST_JOINED_STEPS / steps) as u64);
        (1..=most).rfind(|&turns| self.turns(counter).is_multiple_of(turns)).unwrap_or(1)
    }

    /// Lowers a turn, or a few, and lists what it hands to the next.
    fn carry(&mut self, the_loop: &Loop, [carried, fresh]: [&[usize]; 2], yields: &mut Values) -> Outcome<()> {
        let before = self.variables.clone();
        for scope in self.frame.scopes.clone() {
            self.variables[scope] = Some(self.boolean(false));
        }
        let steps = self.steps;
        self.turn(the_loop)?;
        (1..self.joined_turns(the_loop, self.steps - steps)).try_for_each(|_| self.turn(the_loop))?;
        for &variable in carried.iter().chain(fresh) {
            let Some(now) = &self.variables[variable] else { continue };
            self.zipped(before[variable].as_ref().unwrap_or(now), now, &mut |_, value| {
                yields.push(value);
                value
            })?;
        }
        Ok(())
    }

    fn substitute(&mut self, variables: &[usize], mut change: impl FnMut(Value) -> Value) {
        for &variable in variables {
            self.variables[variable] = self.variables[variable].as_ref().map(|held| held.map(&mut change));
        }
    }
}
