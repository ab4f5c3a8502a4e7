//! Printing. A work-item appends a record to a buffer of 32-bit words, which the host formats after the launch, so every back end
//! has it. The first word counts the others. A record is the number of its site, the work-item's group and place, and the values.

use std::sync::Arc;

use frit_ir::{Atomic, DType, MemoryId, Type};

use crate::expression::{Lowering, Outcome};
use crate::held::{Held, UNIT};
use crate::syntax::{Constant, Print};

/// The words of the buffer: room for some ten thousand lines.
const WORDS: usize = 1 << 17;

/// A kernel's calls that print.
#[derive(Default)]
pub struct Prints {
    pub(crate) buffer: Option<MemoryId>,
    /// Whether that comes before the status word's.
    pub is_before_status: bool,
    /// Each with values of the types that it takes.
    sites: Vec<(Arc<Print>, Vec<Constant>)>,
}

/// Values of the same types, from some words.
fn read(model: &Constant, words: &mut impl Iterator<Item = u32>) -> Option<Constant> {
    let mut all = |items: &[Constant]| items.iter().map(|item| read(item, words)).collect::<Option<_>>();
    Some(match model {
        &Constant::Scalar(dtype, _) => {
            Constant::Scalar(dtype, u64::from(words.next()?) | u64::from(words.next()?) << 32)
        }
        Constant::List(items) => Constant::List(all(items)?),
        Constant::Struct(names, items) => Constant::Struct(names.clone(), all(items)?),
    })
}

impl Prints {
    /// The words of the buffer, which starts as zeros, if the kernel takes one.
    pub fn words(&self) -> Option<usize> {
        self.buffer.map(|_| WORDS)
    }

    /// Prints what a launch has left there, by work-item, and says whether that was all.
    pub fn replay(&self, buffer: &[u32]) -> bool {
        let count = buffer[0] as usize;
        let mut words = buffer[1..].iter().copied().take(count);
        let mut next = || {
            let [site, group, item] = [words.next()?, words.next()?, words.next()?];
            let (print, models) = self.sites.get(site.checked_sub(1)? as usize)?;
            let values: Vec<_> = models.iter().map(|model| read(model, &mut words)).collect::<Option<_>>()?;
            Some(([group, item], print, values))
        };
        let mut records: Vec<_> = std::iter::from_fn(&mut next).collect();
        records.sort_by_key(|(item, ..)| *item);
        records.iter().for_each(|(_, print, values)| print(values));
        count < WORDS
    }
}

impl Lowering<'_> {
    /// A value with no reference in it, and one of its type.
    fn shown(&mut self, held: Held) -> Outcome<(Held, Constant)> {
        match held {
            Held::Scalar(scalar) => Ok((held, Constant::Scalar(scalar.dtype, 0))),
            Held::Pointer(place) if self.has_fixed_size(&place) => self.read(&place).and_then(|held| self.shown(held)),
            Held::List(items) => {
                let names = if let Some(Held::Names(names)) = items.first() { Some(names.clone()) } else { None };
                let parts = items.into_iter().skip(names.is_some().into()).map(|item| self.shown(item));
                let (items, models) = parts.collect::<Outcome<(Vec<_>, Vec<_>)>>()?;
                Ok((
                    Held::List(items),
                    if let Some(names) = names { Constant::Struct(names, models) } else { Constant::List(models) },
                ))
            }
            _ => self.refuse("a whole argument can't be printed: print its elements"),
        }
    }

    pub fn print(&mut self, print: &Arc<Print>, arguments: Vec<Held>) -> Outcome {
        let b = self.b;
        let Some(work_item) = self.work_item else {
            return self.refuse("`map` can't print: call the func from a kernel");
        };
        let (shown, models) =
            arguments.into_iter().map(|held| self.shown(held)).collect::<Outcome<(Vec<_>, Vec<_>)>>()?;
        self.prints.sites.push((print.clone(), models));
        self.prints.is_before_status |= self.checks.status.is_none();
        let buffer = *self.prints.buffer.get_or_insert_with(|| b.buffer(DType::U32, true));

        let word = |number: usize| b.int(Type::U32, number as i64);
        let mut record = vec![word(self.prints.sites.len())];
        record.extend([b.group_id(), work_item.linear].map(|id| b.bitcast(Type::U32, id)));
        for scalar in Held::List(shown).scalars() {
            record.extend(match b.type_of(scalar.value) {
                Type::Bool => [b.select(scalar.value, word(1), word(0)), word(0)],
                ty if ty.bits() == 64 => {
                    let bits = b.bitcast(Type::U64, scalar.value);
                    [bits, b.shr(bits, b.int(Type::U64, 32))].map(|half| b.convert(Type::U32, half))
                }
                _ => [b.bitcast(Type::U32, scalar.value), word(0)],
            });
        }
        let first = b.int(Type::I32, 0);
        let is_active = b.and(self.running(), work_item.real);
        // The count stops soon after the buffer is full, and so can't wrap.
        let count = b.atomic(Atomic::Add, buffer, first, Some(is_active), word(0));
        let is_active = b.and(is_active, b.lt(count, word(WORDS)));
        let start = b.atomic(Atomic::Add, buffer, first, Some(is_active), word(record.len()));
        let fits = b.and(is_active, b.lt(start, word(WORDS.saturating_sub(record.len()))));
        for (nth, value) in record.into_iter().enumerate() {
            b.store(buffer, b.bitcast(Type::I32, b.add(start, word(1 + nth))), Some(fits), value);
        }
        Ok(UNIT)
    }
}
