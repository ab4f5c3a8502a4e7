//! Index arithmetic. An index is a linear form over atoms: loop axes, the quotients and steps that reshapes and rolls
//! need, and a gather's indices. A remainder is written `x - d * (x / d)`, so that the parts of a contiguous access
//! cancel by themselves.
//!
//! Coefficients wrap, as they do in kernels. A quotient's numerator is a true index wherever its result matters.

use foldhash::HashMap;
use frit_ir::DType;
use smallvec::SmallVec;

use crate::Dims;

/// A set of a [`Space`]'s axes, one bit for each.
pub(crate) type AxisSet = u128;

/// An index into a [`Space`]'s atoms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct AtomId(pub usize);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Index {
    pub constant: i64,
    /// Sorted, with no coefficient 0.
    pub terms: SmallVec<[(AtomId, i64); 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Atom {
    /// The axis with this bit in an [`AxisSet`].
    Axis(u32),
    Quotient(Index, i64),
    /// 1 where the index is negative, else 0.
    Negative(Index),
    /// The value of one of the cluster's items. The index is that element's position, and tells what it depends on.
    Item(usize, Index),
}

impl Index {
    pub fn constant(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }

    pub fn atom(atom: AtomId) -> Self {
        Self { constant: 0, terms: SmallVec::from_elem((atom, 1), 1) }
    }

    /// `self + factor * other`
    pub fn plus(mut self, factor: i64, other: &Self) -> Self {
        self.constant = self.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for &(atom, coefficient) in &other.terms {
            let added = factor.wrapping_mul(coefficient);
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(found) => self.terms[found].1 = self.terms[found].1.wrapping_add(added),
                Err(gap) => self.terms.insert(gap, (atom, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// Where a part of this element lies among the parts of all.
    pub fn of_part(&self, dtype: DType, part: usize) -> Self {
        Self::constant(part as i64).plus(dtype.parts() as i64, self)
    }

    pub fn coefficient(&self, atom: AtomId) -> i64 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    /// The atom that this index is, if it is nothing more.
    pub fn as_atom(&self) -> Option<AtomId> {
        match self.terms[..] {
            [(atom, 1)] if self.constant == 0 => Some(atom),
            _ => None,
        }
    }

    /// The sum of each index times its stride.
    pub fn dot<'a>(indices: impl IntoIterator<Item = &'a Self>, strides: &[isize]) -> Self {
        indices.into_iter().zip(strides).fold(Self::default(), |sum, (index, &stride)| sum.plus(stride as i64, index))
    }
}

struct Known {
    atom: Atom,
    /// The atom lies between 0 and this.
    most: i64,
    axes: AxisSet,
}

/// The atoms of one kernel. Each comes after those that it is made of.
#[derive(Default)]
pub(crate) struct Space {
    atoms: Vec<Known>,
    ids: HashMap<Atom, AtomId>,
    axis_count: u32,
    has_items: bool,
}

impl Space {
    fn intern(&mut self, atom: Atom, most: i64, axes: AxisSet) -> AtomId {
        *self.ids.entry(atom).or_insert_with_key(|atom| {
            self.atoms.push(Known { atom: atom.clone(), most, axes });
            AtomId(self.atoms.len() - 1)
        })
    }

    pub fn new_axis(&mut self, extent: usize) -> AtomId {
        self.axis_count += 1;
        self.intern(Atom::Axis(self.axis_count - 1), extent as i64 - 1, 1 << (self.axis_count - 1))
    }

    /// The value of an item, which lies in `0..extent`.
    pub fn item(&mut self, item: usize, position: Index, extent: usize) -> Index {
        let axes = self.axes_of([&position]);
        self.has_items = true;
        Index::atom(self.intern(Atom::Item(item, position), extent as i64 - 1, axes))
    }

    /// The items whose values these indices need.
    pub fn items_in<'a>(&self, indices: impl Iterator<Item = &'a Index>) -> Dims {
        let mut items = Dims::new();
        if self.has_items {
            let mut is_used = vec![false; self.atoms.len()];
            indices.flat_map(|index| &index.terms).for_each(|term| is_used[term.0.0] = true);
            for (id, known) in self.atoms.iter().enumerate().rev() {
                match &known.atom {
                    _ if !is_used[id] => {}
                    &Atom::Item(item, _) => items.push(item),
                    atom => {
                        atom.operand().iter().flat_map(|index| &index.terms).for_each(|term| is_used[term.0.0] = true)
                    }
                }
            }
        }
        items
    }

    pub fn axis_count(&self) -> u32 {
        self.axis_count
    }

    pub fn atoms(&self) -> impl Iterator<Item = (AtomId, &Atom)> {
        self.atoms.iter().enumerate().map(|(id, known)| (AtomId(id), &known.atom))
    }

    pub fn atom(&self, id: AtomId) -> &Atom {
        &self.atoms[id.0].atom
    }

    pub fn extent(&self, axis: AtomId) -> usize {
        self.atoms[axis.0].most as usize + 1
    }

    /// The number of points that these axes span.
    pub fn size(&self, axes: &[AtomId]) -> usize {
        axes.iter().map(|&axis| self.extent(axis)).product()
    }

    pub fn axes_of_atom(&self, atom: AtomId) -> AxisSet {
        self.atoms[atom.0].axes
    }

    /// The axes that some of these indices depend on.
    pub fn axes_of<'a>(&self, indices: impl IntoIterator<Item = &'a Index>) -> AxisSet {
        indices.into_iter().flat_map(|index| &index.terms).fold(0, |set, term| set | self.axes_of_atom(term.0))
    }

    /// Whether an index is made of axes alone.
    pub fn is_affine(&self, index: &Index) -> bool {
        index.terms.iter().all(|term| matches!(self.atom(term.0), Atom::Axis(_)))
    }

    /// Bounds on an index, both included.
    fn range(&self, index: &Index) -> (i64, i64) {
        let reaches =
            index.terms.iter().map(|&(atom, factor)| i128::from(factor) * i128::from(self.atoms[atom.0].most));
        let start = i128::from(index.constant);
        let (low, high) = reaches.fold((start, start), |(low, high), reach| {
            (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)))
        });
        (i64::try_from(low).unwrap_or(i64::MIN), i64::try_from(high).unwrap_or(i64::MAX))
    }

    /// Whether an index provably lies in `0..extent`.
    pub fn is_within(&self, index: &Index, extent: usize) -> bool {
        let (low, high) = self.range(index);
        low >= 0 && high < extent as i64
    }

    /// `index / divisor` as it is written.
    fn plain_quotient(&mut self, index: Index, divisor: i64) -> Index {
        let atom = match index.as_atom().map(|atom| self.atom(atom)) {
            Some(Atom::Quotient(inner, first)) => Atom::Quotient(inner.clone(), first.saturating_mul(divisor)),
            _ => Atom::Quotient(index.clone(), divisor),
        };
        let most = self.range(&index).1.max(0) / divisor;
        Index::atom(self.intern(atom, most, self.axes_of([&index])))
    }

    /// `index / divisor`, for an index in `0..size`, with whole multiples taken out of the division.
    fn quotient(&mut self, index: &Index, divisor: i64, size: i64) -> Index {
        let (whole, rest) = index.terms.iter().copied().partition(|term| term.1 % divisor == 0);
        let mut whole = Index { constant: 0, terms: whole };
        whole.terms.iter_mut().for_each(|term| term.1 /= divisor);
        let rest = Index { constant: index.constant, terms: rest };
        let (low, high) = self.range(&rest);
        if low.div_euclid(divisor) == high.div_euclid(divisor) {
            whole.plus(1, &Index::constant(low.div_euclid(divisor)))
        } else if low >= 0 && high < size {
            whole.plus(1, &self.plain_quotient(rest, divisor))
        } else {
            self.plain_quotient(index.clone(), divisor)
        }
    }

    /// The index on each axis of the element at a row-major position.
    pub fn unravel(&mut self, position: &Index, shape: &[usize]) -> Vec<Index> {
        let size = shape.iter().product::<usize>() as i64;
        let (mut stride, mut before) = (size, Index::default());
        let digits = shape.iter().map(|&extent| {
            if extent == 1 {
                return Index::default();
            }
            stride /= extent as i64;
            let through = self.quotient(position, stride, size);
            let digit = through.clone().plus(-(extent as i64), &before);
            before = through;
            digit
        });
        digits.collect()
    }

    /// `(index - shift) mod extent`, where both lie in `0..extent`.
    pub fn wrap(&mut self, index: &Index, shift: usize, extent: usize) -> Index {
        let moved = index.clone().plus(-1, &Index::constant(shift as i64));
        let negative = match self.range(&moved) {
            (0.., _) => Index::default(),
            (_, ..0) => Index::constant(1),
            _ => Index::atom(self.intern(Atom::Negative(moved.clone()), 1, self.axes_of([&moved]))),
        };
        moved.plus(extent as i64, &negative)
    }

    /// Replaces each group of axes by one new axis that counts through the group in row-major order.
    pub fn merge(&mut self, groups: &[&[AtomId]]) -> (Dims<Option<AtomId>>, Substitution) {
        let mut images: Vec<Index> = (0..self.atoms.len()).map(|id| Index::atom(AtomId(id))).collect();
        let merged = groups.iter().map(|&group| {
            if group.len() < 2 {
                return group.first().copied();
            }
            let axis = self.new_axis(self.size(group));
            let shape: Dims = group.iter().map(|&member| self.extent(member)).collect();
            for (member, digit) in group.iter().zip(self.unravel(&Index::atom(axis), &shape)) {
                images[member.0] = digit;
            }
            Some(axis)
        });
        let merged = merged.collect();
        let mut substitution = Substitution(images);
        for id in 0..substitution.0.len() {
            let Known { atom, most, .. } = &self.atoms[id];
            let (atom, most) = match atom {
                Atom::Axis(_) => continue,
                Atom::Quotient(index, divisor) => (Atom::Quotient(substitution.apply(index), *divisor), *most),
                Atom::Negative(index) => (Atom::Negative(substitution.apply(index)), *most),
                Atom::Item(item, position) => (Atom::Item(*item, substitution.apply(position)), *most),
            };
            let axes = self.axes_of(atom.operand());
            substitution.0[id] = Index::atom(self.intern(atom, most, axes));
        }
        (merged, substitution)
    }
}

impl Atom {
    pub fn operand(&self) -> Option<&Index> {
        match self {
            Self::Axis(_) => None,
            Self::Quotient(index, _) | Self::Negative(index) | Self::Item(_, index) => Some(index),
        }
    }
}

/// What each atom became in [`Space::merge`].
pub(crate) struct Substitution(Vec<Index>);

impl Substitution {
    pub fn apply(&self, index: &Index) -> Index {
        let terms = index.terms.iter();
        terms.fold(Index::constant(index.constant), |sum, &(atom, factor)| sum.plus(factor, &self.0[atom.0]))
    }
}
