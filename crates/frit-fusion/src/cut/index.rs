//! Index arithmetic. An index is a linear form over atoms: loop axes, the quotients and steps that reshapes and rolls
//! need, the choices of copied edges, and a gather's indices. A remainder is written `x - d * (x / d)`, so that the parts
//! of a contiguous access cancel by themselves.
//!
//! Coefficients wrap, as they do in kernels. A quotient's numerator is a true index wherever its result matters.

use foldhash::HashMap;
use frit_ir::DType;
use index_vec::{IndexVec, define_index_type, index_vec};
use smallvec::SmallVec;

use crate::computation::{Dims, Shape, View};
use crate::size::Size;

/// A set of a [`Space`]'s axes, one bit for each.
pub(crate) type AxisSet = u128;

define_index_type! {
    pub(crate) struct AtomId = u32;
}

define_index_type! {
    /// One of a cluster's items.
    pub(crate) struct ItemId = u32;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Index {
    pub constant: Size,
    /// Sorted, with no coefficient 0.
    pub terms: SmallVec<[(AtomId, Size); 2]>,
}

/// `0 <= index < extent`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bound {
    pub index: Index,
    pub extent: Size,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Atom {
    /// The axis with this bit in an [`AxisSet`].
    Axis(u32),
    Quotient(Index, Size),
    /// 1 where the index is negative, else 0.
    Negative(Index),
    /// The first index where the bound holds, else the second.
    Choice(Box<(Bound, [Index; 2])>),
    /// The value of one of the cluster's items. The index is that element's position, and tells what it depends on.
    Item(ItemId, Index),
}

impl Index {
    pub fn constant(constant: impl Into<Size>) -> Self {
        Self { constant: constant.into(), ..Self::default() }
    }

    pub fn atom(atom: AtomId) -> Self {
        Self { constant: Size::ZERO, terms: SmallVec::from_elem((atom, Size::ONE), 1) }
    }

    /// `self + factor * other`
    pub fn plus(mut self, factor: impl Into<Size>, other: &Self) -> Self {
        let factor = factor.into();
        self.constant += factor * other.constant;
        for &(atom, coefficient) in &other.terms {
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(found) => self.terms[found].1 += factor * coefficient,
                Err(gap) => self.terms.insert(gap, (atom, factor * coefficient)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    pub fn shifted(&self, distance: Size) -> Self {
        Self { constant: self.constant + distance, terms: self.terms.clone() }
    }

    /// Where a part of this element lies among the parts of all.
    pub fn of_part(&self, dtype: DType, part: usize) -> Self {
        Self::constant(part).plus(dtype.parts(), self)
    }

    pub fn coefficient(&self, atom: AtomId) -> Size {
        self.terms.iter().find(|term| term.0 == atom).map_or(Size::ZERO, |term| term.1)
    }

    /// The atom that this index is, if it is nothing more.
    pub fn as_atom(&self) -> Option<AtomId> {
        match self.terms[..] {
            [(atom, factor)] if factor == 1 && self.constant == 0 => Some(atom),
            _ => None,
        }
    }

    /// The sum of each index times its stride.
    pub fn dot<'a>(indices: impl IntoIterator<Item = &'a Self>, strides: &[Size]) -> Self {
        indices.into_iter().zip(strides).fold(Self::default(), |sum, (index, &stride)| sum.plus(stride, index))
    }

    /// The index on each axis of a view's source, given those on the view's own.
    pub fn through(view: &View, map: &[Self]) -> Vec<Self> {
        let mut source: Vec<Self> = view.start.iter().map(|&start| Self::constant(start)).collect();
        for (position, axis) in view.moving() {
            source[axis.source] = std::mem::take(&mut source[axis.source]).plus(axis.step, &map[position]);
        }
        source
    }
}

struct Known {
    atom: Atom,
    /// The least and the greatest value that the atom may have.
    range: [Size; 2],
    axes: AxisSet,
}

/// The atoms of one kernel. Each comes after those that it is made of.
#[derive(Default)]
pub(crate) struct Space {
    atoms: IndexVec<AtomId, Known>,
    ids: HashMap<Atom, AtomId>,
    axis_count: u32,
    has_items: bool,
}

impl Space {
    fn intern(&mut self, atom: Atom, range: [Size; 2]) -> AtomId {
        let axes = if let Atom::Axis(bit) = atom { 1 << bit } else { self.axes_of(atom.operands()) };
        *self.ids.entry(atom).or_insert_with_key(|atom| self.atoms.push(Known { atom: atom.clone(), range, axes }))
    }

    pub fn new_axis(&mut self, extent: Size) -> AtomId {
        self.axis_count += 1;
        self.intern(Atom::Axis(self.axis_count - 1), [Size::ZERO, extent - 1])
    }

    /// The value of an item, which lies in `0..extent`.
    pub fn item(&mut self, item: ItemId, position: Index, extent: Size) -> Index {
        self.has_items = true;
        Index::atom(self.intern(Atom::Item(item, position), [Size::ZERO, extent - 1]))
    }

    /// The items whose values these indices need.
    pub fn items_in<'a>(&self, indices: impl Iterator<Item = &'a Index>) -> Dims<ItemId> {
        let mut items = Dims::new();
        if self.has_items {
            let mut is_used = index_vec![false; self.atoms.len()];
            indices.flat_map(|index| &index.terms).for_each(|term| is_used[term.0] = true);
            for (id, known) in self.atoms.iter_enumerated().rev() {
                match &known.atom {
                    _ if !is_used[id] => {}
                    &Atom::Item(item, _) => items.push(item),
                    atom => atom.operands().flat_map(|index| &index.terms).for_each(|term| is_used[term.0] = true),
                }
            }
        }
        items
    }

    pub fn axis_count(&self) -> u32 {
        self.axis_count
    }

    pub fn atoms(&self) -> impl Iterator<Item = (AtomId, &Atom)> {
        self.atoms.iter_enumerated().map(|(id, known)| (id, &known.atom))
    }

    pub fn atom(&self, id: AtomId) -> &Atom {
        &self.atoms[id].atom
    }

    pub fn extent(&self, axis: AtomId) -> Size {
        self.atoms[axis].range[1] + 1
    }

    /// The number of points that these axes span.
    pub fn size(&self, axes: &[AtomId]) -> Size {
        axes.iter().map(|&axis| self.extent(axis)).product()
    }

    pub fn axes_of_atom(&self, atom: AtomId) -> AxisSet {
        self.atoms[atom].axes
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
    pub fn range(&self, index: &Index) -> [Size; 2] {
        index.terms.iter().fold([index.constant; 2], |[low, high], &(atom, factor)| {
            let [first, last] = self.atoms[atom].range.map(|end| end.saturating_mul(factor));
            [low.saturating_add(first.at_most(last)), high.saturating_add(first.at_least(last))]
        })
    }

    /// Whether an index provably lies in `0..extent`.
    pub fn is_within(&self, index: &Index, extent: Size) -> bool {
        let [low, high] = self.range(index);
        low >= 0 && high < extent
    }

    /// Whether a bound holds, if that is the same everywhere. A quotient's range is only known for true indices, so it
    /// decides nothing.
    pub fn decide(&self, bound: &Bound) -> Option<bool> {
        let has_range = |&(atom, _): &(AtomId, Size)| matches!(self.atom(atom), Atom::Axis(_) | Atom::Choice(_));
        if !bound.index.terms.iter().all(has_range) {
            return None;
        }
        let [low, high] = self.range(&bound.index);
        match low >= 0 && high < bound.extent {
            true => Some(true),
            false => (high.at_most(bound.extent - 1) < low.at_least(0)).then_some(false),
        }
    }

    /// `index / divisor` as it is written.
    fn plain_quotient(&mut self, index: Index, divisor: Size) -> Index {
        let most = self.range(&index)[1].at_least(0) / divisor;
        let atom = match index.as_atom().map(|atom| self.atom(atom)) {
            Some(Atom::Quotient(inner, first)) => Atom::Quotient(inner.clone(), first.saturating_mul(divisor)),
            _ => Atom::Quotient(index, divisor),
        };
        Index::atom(self.intern(atom, [Size::ZERO, most]))
    }

    /// `index / divisor`, for an index in `0..size`, with whole multiples taken out of the division.
    fn quotient(&mut self, index: &Index, divisor: Size, size: Size) -> Index {
        let (whole, rest) = index.terms.iter().copied().partition(|term| term.1.is_multiple_of(divisor));
        let mut whole = Index { constant: Size::ZERO, terms: whole };
        whole.terms.iter_mut().for_each(|term| term.1 = term.1 / divisor);
        let rest = Index { constant: index.constant, terms: rest };
        let [low, high] = self.range(&rest);
        if low.div_euclid(divisor) == high.div_euclid(divisor) {
            whole.shifted(low.div_euclid(divisor))
        } else if low >= 0 && high < size {
            whole.plus(1, &self.plain_quotient(rest, divisor))
        } else {
            self.plain_quotient(index.clone(), divisor)
        }
    }

    /// The index on each axis of the element at a row-major position.
    pub fn unravel(&mut self, position: &Index, shape: &[Size]) -> Vec<Index> {
        let size: Size = shape.iter().product();
        let mut stride = size;
        let mut before = Index::default();
        let digits = shape.iter().map(|&extent| {
            if extent == 1 {
                return Index::default();
            }
            stride = stride / extent;
            let through = self.quotient(position, stride, size);
            let digit = through.clone().plus(-extent, &before);
            before = through;
            digit
        });
        digits.collect()
    }

    /// `(index - shift) mod extent`, where both lie in `0..extent`.
    pub fn wrap(&mut self, index: &Index, shift: Size, extent: Size) -> Index {
        let moved = index.shifted(-shift);
        let negative = match self.range(&moved) {
            [low, _] if low >= 0 => Index::default(),
            [_, high] if high < 0 => Index::constant(1),
            _ => Index::atom(self.intern(Atom::Negative(moved.clone()), [Size::ZERO, Size::ONE])),
        };
        moved.plus(extent, &negative)
    }

    /// The first index where a bound holds, and the second elsewhere.
    pub fn choose(&mut self, bound: &Bound, [inside, outside]: [Index; 2]) -> Index {
        if inside == outside {
            return inside;
        }
        let id = self.intern(
            Atom::Choice(Box::new((bound.clone(), [inside, outside]))),
            [i64::MIN, i64::MAX].map(Size::constant),
        );
        let choice = Index::atom(id);
        if let Some(range) = self.exact_range(&choice) {
            self.atoms[id].range = range;
        }
        choice
    }

    /// Replaces each group of axes by one new axis that counts through the group in row-major order.
    pub fn merge(&mut self, groups: &[&[AtomId]]) -> (Dims<Option<AtomId>>, Substitution) {
        let mut images: IndexVec<AtomId, Index> = self.atoms.indices().map(Index::atom).collect();
        let merged = groups.iter().map(|&group| {
            if group.len() < 2 {
                return group.first().copied();
            }
            let axis = self.new_axis(self.size(group));
            let shape: Shape = group.iter().map(|&member| self.extent(member)).collect();
            for (&member, digit) in group.iter().zip(self.unravel(&Index::atom(axis), &shape)) {
                images[member] = digit;
            }
            Some(axis)
        });
        let merged = merged.collect();
        let mut substitution = Substitution(images);
        for id in substitution.0.indices() {
            let apply = |index| substitution.apply(index);
            let atom = match self.atom(id) {
                Atom::Axis(_) => continue,
                Atom::Quotient(index, divisor) => Atom::Quotient(apply(index), *divisor),
                Atom::Negative(index) => Atom::Negative(apply(index)),
                Atom::Choice(choice) => {
                    let (bound, indices) = &**choice;
                    Atom::Choice(Box::new((
                        Bound { index: apply(&bound.index), ..*bound },
                        indices.each_ref().map(apply),
                    )))
                }
                Atom::Item(item, position) => Atom::Item(*item, apply(position)),
            };
            substitution.0[id] = Index::atom(self.intern(atom, self.atoms[id].range));
        }
        (merged, substitution)
    }
}

impl Atom {
    pub fn operands(&self) -> impl Iterator<Item = &Index> {
        let (first, rest) = match self {
            Self::Axis(_) => (None, &[][..]),
            Self::Quotient(index, _) | Self::Negative(index) | Self::Item(_, index) => (Some(index), &[][..]),
            Self::Choice(choice) => (Some(&choice.0.index), &choice.1[..]),
        };
        first.into_iter().chain(rest)
    }
}

/// What each atom became in [`Space::merge`].
pub(crate) struct Substitution(IndexVec<AtomId, Index>);

impl Substitution {
    pub fn apply(&self, index: &Index) -> Index {
        let terms = index.terms.iter();
        terms.fold(Index::constant(index.constant), |sum, &(atom, factor)| sum.plus(factor, &self.0[atom]))
    }
}
