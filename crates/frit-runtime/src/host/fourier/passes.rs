//! A transform in each lane of a strip, which is an array of registers. It works in place by decimation in
//! frequency, and so leaves its results out of order.

use super::butterfly::{Butterfly, LARGEST_PRIME};
use super::number::{Element, Number};
use super::strip::{Matrix, Results, Sink, Source, load_columns, store_columns};
use super::vector::Vector;

/// A part of a strip that is no larger takes all its passes at once, in the first cache.
const CACHED_BYTES: usize = 16 << 10;

/// The radices of a length, unless it has too large a prime factor.
pub(super) fn radices(len: usize) -> Option<Vec<usize>> {
    let twos = len.trailing_zeros() as usize;
    let mut found = match twos % 3 {
        1 if twos == 1 => vec![2],
        1 => [vec![8; twos / 3 - 1], vec![4, 4]].concat(),
        rest => [vec![8; twos / 3], vec![4; rest / 2]].concat(),
    };
    let mut rest = len >> twos;
    for radix in [9].into_iter().chain((3..=LARGEST_PRIME).step_by(2)) {
        while rest.is_multiple_of(radix) {
            found.push(radix);
            rest /= radix;
        }
    }
    // The last pass multiplies by no roots, which spares the largest radix most.
    found.sort_unstable();
    (rest == 1).then_some(found)
}

/// One pass cuts each block into `radix` shorter ones.
struct Pass<V: Vector> {
    radix: usize,
    /// The length of those, and the distance between a butterfly's elements.
    stride: usize,
    /// For each butterfly of a block but the first, the factors of its results but the first.
    twiddles: Vec<Element<V>>,
    /// For an odd radix, the roots of unity that the first half of the inputs have in each of the first half of the results.
    roots: Vec<Element<V>>,
}

pub(super) struct Passes<V: Vector> {
    passes: Vec<Pass<V>>,
    /// The place of each result, and the result in each place.
    pub order: Vec<u32>,
    results: Vec<u32>,
}

impl<V: Vector> Passes<V> {
    pub fn new(len: usize, is_inverse: bool) -> Self {
        let mut passes = Vec::new();
        let mut order = vec![0];
        let mut block = len;
        for radix in radices(len).expect("the plan has chosen the length") {
            let stride = block / radix;
            let twiddles = (1..stride).flat_map(|place| (1..radix).map(move |nth| Number::root(place * nth, block)));
            let halves = 1..if radix % 2 == 1 { radix.div_ceil(2) } else { 1 };
            let circle = Vec::from_iter((0..radix).map(|nth| Number::root(radix - nth, radix)));
            let powers = halves.clone().flat_map(|result| halves.clone().map(move |input| result * input % radix));
            let roots = powers.map(|power| circle[power]).collect();
            passes.push(Pass { radix, stride, twiddles: twiddles.collect(), roots });
            order = (0..radix).flat_map(|nth| order.iter().map(move |place| place + (nth * stride) as u32)).collect();
            block = stride;
        }
        // An inverse transform has the same results, for the opposite frequencies.
        if is_inverse {
            order[1..].reverse();
        }
        let mut results = vec![0; len];
        (0..).zip(&order).for_each(|(result, &place)| results[place as usize] = result);
        Self { passes, order, results }
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub unsafe fn run(&self, strip: *mut Number<V>) {
        run_passes(&self.passes, strip, self.len());
    }

    /// Whether the first and the last pass can take the place of the copies of so many columns.
    fn fuses_copies(&self, width: usize) -> bool {
        width == V::LANES && self.len().is_power_of_two() && self.passes.len() > 1
    }

    /// Transforms some columns into as many strips as they fill.
    pub unsafe fn run_from(&self, source: Matrix<Element<V>>, width: usize, strips: *mut Number<V>) {
        if self.fuses_copies(width) {
            self.passes[0].run_at_end::<false>(source, strips, self.len());
            return run_passes(&self.passes[1..], strips, self.len());
        }
        load_columns(source, [self.len(), width], strips);
        (0..width.div_ceil(V::LANES)).for_each(|nth| self.run(strips.add(nth * self.len())));
    }

    /// Transforms some columns by way of those strips. The source may be the target.
    pub unsafe fn run_between(
        &self,
        [source, target]: [Matrix<Element<V>>; 2],
        width: usize,
        factor: V::Real,
        strips: *mut Number<V>,
    ) {
        if let [first, middle @ .., last] = &self.passes[..]
            && self.fuses_copies(width)
        {
            first.run_at_end::<false>(source, strips, self.len());
            run_passes(middle, strips, self.len());
            return last.run_at_end::<true>(
                strips,
                Results { target, rows: self.results.as_ptr(), factor },
                self.len(),
            );
        }
        self.run_from(source, width, strips);
        store_columns(strips, &self.order, factor, target, width);
    }
}

unsafe fn run_passes<V: Vector>(passes: &[Pass<V>], block: *mut Number<V>, len: usize) {
    match passes {
        [first, rest @ ..] if first.radix * first.stride * size_of::<Number<V>>() > CACHED_BYTES => {
            for start in (0..len).step_by(first.radix * first.stride) {
                first.run_in_place(block.add(start), first.radix * first.stride);
                (0..first.radix).for_each(|nth| run_passes(rest, block.add(start + nth * first.stride), first.stride));
            }
        }
        _ => passes.iter().for_each(|pass| pass.run_in_place(block, len)),
    }
}

impl<V: Vector> Pass<V> {
    unsafe fn run_in_place(&self, block: *mut Number<V>, len: usize) {
        let run = match self.radix {
            2 => Self::in_place::<2>,
            3 => Self::in_place::<3>,
            4 => Self::in_place::<4>,
            5 => Self::in_place::<5>,
            7 => Self::in_place::<7>,
            8 => Self::in_place::<8>,
            9 => Self::in_place::<9>,
            _ => Self::in_place::<0>,
        };
        run(self, block, len);
    }

    unsafe fn in_place<const RADIX: usize>(&self, block: *mut Number<V>, len: usize) {
        self.run::<RADIX, false>(block, block, len);
    }

    /// The first or the last pass of a power of two. More radices would take long to compile, and gain a tenth.
    unsafe fn run_at_end<const IS_LAST: bool>(&self, source: impl Source<V>, sink: impl Sink<V>, len: usize) {
        match self.radix {
            4 => self.run::<4, IS_LAST>(source, sink, len),
            _ => self.run::<8, IS_LAST>(source, sink, len),
        }
    }

    unsafe fn run<const RADIX: usize, const IS_LAST: bool>(
        &self,
        source: impl Source<V>,
        sink: impl Sink<V>,
        len: usize,
    ) {
        let &Self { radix, stride, .. } = self;
        let twiddles = self.twiddles.as_ptr();
        let roots = self.roots.as_ptr();
        V::enter(
            #[inline(always)]
            move || {
                let radix = if RADIX > 0 { RADIX } else { radix };
                let stride = if IS_LAST { 1 } else { stride };
                let mut first = 0;
                while first < len {
                    Butterfly::<V, _, _, false> { source, sink, first, stride, twiddles }.run::<RADIX>(radix, roots);
                    for place in 1..stride {
                        let twiddles = twiddles.add((place - 1) * (radix - 1));
                        let butterfly =
                            Butterfly::<V, _, _, true> { source, sink, first: first + place, stride, twiddles };
                        butterfly.run::<RADIX>(radix, roots);
                    }
                    first += radix * stride;
                }
            },
        );
    }
}
