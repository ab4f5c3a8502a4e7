//! Places: finding them, checking their indices, and reading and writing them.
//!
//! An access whose check fails is masked off, and the work-item writes the check's number to the launch's status word.

use frit_ir::{DType, MemoryId, Range, Type, Value};

use crate::expression::{Lowering, Outcome, Stop};
use crate::held::{Axis, Held, Part, Place};
use crate::syntax::{Kind, Node};

/// A buffer argument, or local memory.
pub(crate) struct NamedMemory {
    pub id: MemoryId,
    pub dtype: DType,
    /// As errors call it.
    pub name: String,
    pub writable: bool,
    /// For local memory, the call that asked for it.
    pub owner: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Checks {
    /// Whether accesses to memory go unchecked.
    pub trusting: bool,
    /// The buffer of the status word, once a check needs it.
    pub status: Option<MemoryId>,
    /// What each check reports. The first has the number 1.
    pub messages: Vec<String>,
}

impl Lowering<'_> {
    pub fn place(&mut self, node: &Node) -> Outcome<Place> {
        match node.kind {
            Kind::Variable(variable) => Ok(Place::Variable(self.frame.base + variable, Vec::new())),
            Kind::Deref => {
                let reference = self.place(&node.operands[0])?;
                Ok(self.pointer_in(&reference)?.unwrap_or(reference))
            }
            Kind::Field(field) => {
                let tuple = self.target(&node.operands[0])?;
                self.index(tuple, &[self.size(field)])
            }
            Kind::Member(name) => {
                let whole = self.target(&node.operands[0])?;
                let found = self.read(&whole)?.fields().and_then(|mut fields| fields.position(|(own, _)| own == name));
                self.index(whole, &[self.size(1 + found.expect("rustc has found the field"))])
            }
            Kind::Index => {
                let base = self.target(&node.operands[0])?;
                let indices = self.expression(&node.operands[1])?.scalars();
                self.at.line = node.line;
                self.index(base, &indices.iter().map(|index| index.value).collect::<Vec<_>>())
            }
            _ => self.expression(node).map(|value| Place::Temporary(Box::new(value))),
        }
    }

    /// A node's place, or where the references that it holds lead.
    pub fn target(&mut self, node: &Node) -> Outcome<Place> {
        let mut place = self.place(node)?;
        while let Some(pointee) = self.pointer_in(&place)? {
            place = pointee;
        }
        Ok(place)
    }

    fn pointer_in(&mut self, place: &Place) -> Outcome<Option<Place>> {
        let held = if matches!(place, Place::Memory(_)) { None } else { Some(self.read(place)?) };
        Ok(if let Some(Held::Pointer(pointee)) = held { Some(pointee) } else { None })
    }

    /// The extent of each axis of memory, or the length of an array.
    pub fn extents(&mut self, place: &Place) -> Outcome<Vec<Value>> {
        match place {
            Place::Memory(part) => Ok(part.axes.iter().map(|axis| axis.extent).collect()),
            _ => match self.read(place)? {
                Held::List(items) => Ok(vec![self.size(items.len())]),
                _ => unreachable!("rustc lets only arrays and tuples be indexed"),
            },
        }
    }

    fn index(&mut self, base: Place, indices: &[Value]) -> Outcome<Place> {
        let b = self.b;
        let extents = self.extents(&base)?;
        let inside = indices.iter().zip(extents).map(|(&index, extent)| self.less(index, extent));
        let inside = inside.fold(b.bool(true), |all, inside| b.and(all, inside));
        let Place::Memory(part) = base else {
            self.check(inside, "an array")?;
            return Ok(match base {
                Place::Variable(variable, path) => Place::Variable(variable, [&path, indices].concat()),
                _ => self
                    .read(&base)
                    .and_then(|whole| self.element(&whole, indices[0]))
                    .map(Box::new)
                    .map(Place::Temporary)?,
            });
        };
        self.check(inside, &self.memories[part.memory].name.clone())?;
        let terms = indices.iter().zip(&part.axes).map(|(&index, axis)| b.mul(index, axis.stride));
        let offset = terms.fold(part.offset, |sum, term| b.add(sum, term));
        // The work-items that fill up a sub-group aren't the user's to answer for.
        let is_masked = !self.checks.trusting || self.padding().is_some();
        let valid = if is_masked { b.and(part.valid, inside) } else { part.valid };
        Ok(Place::Memory(Part { offset, valid, axes: part.axes[indices.len()..].into(), ..part }))
    }

    /// Reports the work-items for which an index into `what` isn't `inside`.
    fn check(&mut self, inside: Value, what: &str) -> Outcome<()> {
        let b = self.b;
        if self.checks.trusting || b.as_constant(inside) == Some(1) {
            return Ok(());
        }
        let Some(work_item) = &self.work_item else {
            return self.refuse("`map` can't report a bad index, so each must be plainly in range: use `%` or `.min`");
        };
        let message = format!("{what} out of bounds ({})", self.at);
        let Checks { status, messages, .. } = &mut self.checks;
        let status = *status.get_or_insert_with(|| b.buffer(DType::U32, true));
        let number = messages.iter().position(|known| *known == message).unwrap_or(messages.len());
        messages.extend((number == messages.len()).then_some(message));

        let failed = b.and(b.and(self.not(inside), self.running()), work_item.real);
        let report = |mask| b.store(status, b.int(Type::I32, 0), mask, b.int(Type::U32, number as i64 + 1));
        // A GPU predicates the store, which keeps the loads around it together. A CPU is quickest to jump over it.
        if work_item.is_simd {
            b.join(failed, b.region(|| report(None)).0, Default::default());
        } else {
            report(Some(failed));
        }
        Ok(())
    }

    /// An element of a tuple or an array, and zeros if there is none.
    fn element(&self, whole: &Held, index: Value) -> Outcome {
        let (b, Held::List(items)) = (self.b, whole) else { unreachable!("a path leads through lists") };
        let Some(first) = items.first() else { return self.refuse("an empty array has no element") };
        if let Some(item) = b.as_constant(index).and_then(|index| items.get(index as usize)) {
            return Ok(item.clone());
        } else if let Some(table) = self.table(items) {
            let element = b.load(table, self.low_half(index), Some(self.less(index, self.size(items.len()))));
            return Ok(first.map(|_| element));
        }
        let Range { low: least, high: greatest } = self.range(index);
        let mut chosen =
            first.map(|value| if matches!(first, Held::Pointer(_)) { value } else { b.constant(b.type_of(value), 0) });
        for (position, item) in items.iter().enumerate().filter(|item| (least..=greatest).contains(&(item.0 as i128))) {
            let is_it = self.is_position(index, position);
            chosen = self.zipped(item, &chosen, &mut |item, other| self.select(is_it, item, other))?;
        }
        Ok(chosen)
    }

    fn is_position(&self, index: Value, position: usize) -> Value {
        let [index, position] = self.narrowed([index, self.size(position)]);
        self.b.eq(index, position)
    }

    /// The items as a table, if they are all constant numbers.
    fn table(&self, items: &[Held]) -> Option<MemoryId> {
        let Held::Scalar(first) = items[0] else { return None };
        let bits = items.iter().map(|item| self.b.as_constant(item.scalars()[0].value)).collect::<Option<_>>()?;
        (first.dtype != DType::Bool).then(|| self.b.table(Type::of(first.dtype), bits))
    }

    /// `whole`, with `value` at the end of a path.
    fn replaced(&self, whole: &Held, path: &[Value], value: &Held) -> Outcome {
        let (Some((&index, rest)), Held::List(items)) = (path.split_first(), whole) else { return Ok(value.clone()) };
        let Range { low: least, high: greatest } = self.range(index);
        let mut items = items.clone();
        for (position, item) in
            items.iter_mut().enumerate().filter(|item| (least..=greatest).contains(&(item.0 as i128)))
        {
            let new = self.replaced(item, rest, value)?;
            let is_it = self.is_position(index, position);
            *item =
                if least == greatest { new } else { self.zipped(&new, item, &mut |a, b| self.select(is_it, a, b))? };
        }
        Ok(Held::List(items))
    }

    /// The memory, the index and the mask of an element.
    pub fn access(&self, part: &Part) -> (MemoryId, Value, Option<Value>) {
        let b = self.b;
        let memory = &self.memories[part.memory];
        let is_narrow = memory.owner.is_some() || self.has_narrow_sizes;
        let index = if is_narrow { self.low_half(part.offset) } else { b.bitcast(Type::I64, part.offset) };
        let real = self.padding().filter(|_| memory.writable).unwrap_or(b.bool(true));
        (memory.id, index, Some(b.and(b.and(part.valid, real), self.running())))
    }

    /// Whether it can be read as a whole.
    pub fn has_fixed_size(&self, place: &Place) -> bool {
        let Place::Memory(part) = place else { return true };
        part.axes.iter().all(|axis| self.b.as_constant(axis.extent).is_some())
    }

    /// The rows of local memory, which is read or written as an array.
    fn rows(&mut self, part: &Part) -> Outcome<Vec<Place>> {
        let len = self.b.as_constant(part.axes[0].extent).expect("rustc moves only arrays of a known length");
        (0..len as usize).map(|row| self.index(Place::Memory(part.clone()), &[self.size(row)])).collect()
    }

    pub fn read(&mut self, place: &Place) -> Outcome {
        match place {
            Place::Temporary(value) => Ok(Held::clone(value)),
            Place::Variable(variable, path) => {
                // rustc knows that a variable without a value is read only where no work-item gets.
                let whole = self.variables[*variable].clone().ok_or(Stop::Unreachable)?;
                path.iter().try_fold(whole, |whole, &index| self.element(&whole, index))
            }
            Place::Memory(part) if part.axes.is_empty() => {
                let (memory, index, mask) = self.access(part);
                Ok(Held::scalar(self.memories[part.memory].dtype, self.b.load(memory, index, mask)))
            }
            Place::Memory(part) => {
                self.rows(part)?.iter().map(|row| self.read(row)).collect::<Outcome<_>>().map(Held::List)
            }
        }
    }

    pub fn write(&mut self, place: &Place, value: Held) -> Outcome<()> {
        match (place, value) {
            (Place::Temporary(_), _) => {}
            (Place::Variable(variable, path), value) => {
                let whole = self.variables[*variable].as_ref();
                self.variables[*variable] = Some(self.replaced(whole.unwrap_or(&value), path, &value)?);
            }
            (Place::Memory(part), Held::List(items)) => {
                self.rows(part)?.iter().zip(items).try_for_each(|(row, item)| self.write(row, item))?;
            }
            (Place::Memory(part), value) => {
                let value = self.as_scalar(value)?.value;
                let (memory, index, mask) = self.access(part);
                self.b.store(memory, index, mask, value);
            }
        }
        Ok(())
    }

    /// All of a new memory.
    pub fn add_memory(&mut self, memory: NamedMemory, axes: Vec<Axis>) -> Part {
        let known = self.memories.iter().position(|known| known.id == memory.id);
        self.memories.extend(known.is_none().then_some(memory));
        Part { memory: known.unwrap_or(self.memories.len() - 1), offset: self.size(0), axes, valid: self.b.bool(true) }
    }

    /// The local memory of the current call: the same, however often that is lowered.
    pub fn local(&mut self, dtype: DType, shape: &[usize]) -> Outcome<Part> {
        self.work_item("`local`")?;
        let Ok(len) = u32::try_from(shape.iter().product::<usize>().max(1)) else {
            return self.refuse(format_args!("local memory of the shape {shape:?} is too large for any device"));
        };
        let owner = Some(self.site);
        let known = self.memories.iter().find(|memory| memory.owner == owner).map(|memory| memory.id);
        let id = known.unwrap_or_else(|| self.b.local(dtype, len));
        let axis =
            |axis| Axis { extent: self.size(shape[axis]), stride: self.size(shape[axis + 1..].iter().product()) };
        let axes = (0..shape.len()).map(axis).collect();
        let name = format!("the local memory of line {}", self.at.line);
        Ok(self.add_memory(NamedMemory { id, dtype, name, writable: true, owner }, axes))
    }
}
