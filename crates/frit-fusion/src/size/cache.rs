//! Keeps what has been compiled, under its structure, for all numbers that pass its guards.
//!
//! A number is a constant until the same structure has come with another value for it. So a program whose shapes never
//! change pays nothing for symbols.

use std::hash::Hash;
use std::sync::Arc;

use lru::LruCache;

use super::trace::{self, Instance, Trace};
use super::{Binding, Size};

/// The variants of one structure, which are tried one after the other.
const MOST_VARIANTS: usize = 64;
const MOST_STRUCTURES: usize = 2048;
/// The operations, numbers and guards of all variants together. Each takes up to a few hundred bytes.
const MOST_WEIGHT: usize = 1 << 18;

pub(crate) struct Cache<K, T> {
    families: LruCache<K, Family<T>, foldhash::fast::RandomState>,
    weight: usize,
}

/// What has been compiled for one structure.
struct Family<T> {
    first_numbers: Vec<i64>,
    /// Which numbers have been seen to change.
    vary: Vec<bool>,
    /// The one that was used last comes first.
    variants: Vec<Variant<T>>,
}

pub(crate) struct Variant<T> {
    trace: Trace,
    compiled: Arc<T>,
    weight: usize,
}

impl<K: Hash + Eq, T> Default for Cache<K, T> {
    fn default() -> Self {
        Self { families: LruCache::unbounded_with_hasher(Default::default()), weight: 0 }
    }
}

impl<K: Hash + Eq, T> Cache<K, T> {
    /// What serves these numbers, with its symbols bound.
    #[inline]
    pub fn get(&mut self, structure: &K, numbers: &[i64], binding: &mut Binding) -> Option<Arc<T>> {
        self.find(structure, numbers, binding).map(|variant| variant.compiled.clone())
    }

    #[inline]
    fn find(&mut self, structure: &K, numbers: &[i64], binding: &mut Binding) -> Option<&Variant<T>> {
        let variants = &mut self.families.get_mut(structure)?.variants;
        let found = variants.iter().position(|variant| variant.trace.bind(numbers, binding))?;
        if found > 0 {
            variants[..=found].rotate_right(1);
        }
        variants.first()
    }

    /// Compiles a structure of so many operations for these numbers, and with symbols if they are `allowed`. `compile` must
    /// leave the structure as it was.
    pub fn insert(
        &mut self,
        (mut structure, operations): (K, usize),
        numbers: &[i64],
        are_symbols_allowed: bool,
        compile: impl FnOnce(&mut K, &[Size]) -> T,
    ) -> &Variant<T> {
        while (self.weight > MOST_WEIGHT || self.families.len() >= MOST_STRUCTURES)
            && let Some((_, oldest)) = self.families.pop_lru()
        {
            self.weight -= oldest.variants.iter().map(|variant| variant.weight).sum::<usize>();
        }
        let mut vary = vec![false; numbers.len()];
        if let Some(family) = self.families.peek(&structure) {
            for (nth, varies) in vary.iter_mut().enumerate() {
                *varies = family.vary[nth] || (are_symbols_allowed && family.first_numbers[nth] != numbers[nth]);
            }
        }
        let (compiled, trace) = trace::record(numbers, &vary, |sizes| compile(&mut structure, sizes));
        let new = || Family { first_numbers: numbers.into(), vary: Vec::new(), variants: Vec::new() };
        let family = self.families.get_or_insert_mut(structure, new);
        family.vary = vary;
        let weight = operations + trace.len();
        self.weight += weight;
        family.variants.insert(0, Variant { trace, compiled: Arc::new(compiled), weight });
        if family.variants.len() > MOST_VARIANTS {
            self.weight -= family.variants.pop().map_or(0, |oldest| oldest.weight);
        }
        &family.variants[0]
    }

    /// What serves some sizes of a compilation in progress, which takes on its guards.
    pub fn instantiate(
        &mut self,
        (structure, operations): (K, usize),
        sizes: &[Size],
        compile: impl FnOnce(&mut K, &[Size]) -> T,
    ) -> (Arc<T>, Instance) {
        let numbers: Vec<i64> = sizes.iter().map(|size| size.value).collect();
        let instance = |variant: &Variant<T>| (variant.compiled.clone(), variant.trace.instantiate(sizes));
        let known = self.find(&structure, &numbers, &mut Binding::default()).map(instance);
        known.unwrap_or_else(|| instance(self.insert((structure, operations), &numbers, true, compile)))
    }
}
