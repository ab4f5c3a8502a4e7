//! A length with a large prime factor, by Bluestein's algorithm: a convolution with a chirp, by transforms of a quick length.

use frit_ir::quick_length;

use super::complex::{Complex, Rows, Threads};
use super::number::{Element, Number};
use super::scratch::with_scratch;
use super::strip::Matrix;
use super::vector::{Real, Vector};
use crate::Error;

pub(super) struct Chirp<V: Vector> {
    padded: Complex<V>,
    padded_len: usize,
    len: usize,
    /// A lane's worth of elements in each, as in the filter.
    chirp: Vec<Number<V>>,
    /// The transform of the chirp's conjugate, over the padded length.
    filter: Vec<Number<V>>,
}

unsafe fn in_registers<V: Vector>(elements: &[Element<V>]) -> Vec<Number<V>> {
    elements.chunks(V::LANES).map(|some| Number::load(some.as_ptr(), some.len())).collect()
}

/// Copies `len` elements by way of a function that also gets their number in registers. Inline that.
#[inline(always)]
unsafe fn map<V: Vector>(
    from: *const Element<V>,
    to: *mut Element<V>,
    len: usize,
    function: impl Fn(usize, Number<V>) -> Number<V>,
) {
    V::enter(
        #[inline(always)]
        move || {
            for nth in 0..len.div_ceil(V::LANES) {
                let first = nth * V::LANES;
                function(nth, Number::load(from.add(first), len - first)).store(to.add(first), len - first);
            }
        },
    );
}

impl<V: Vector> Chirp<V> {
    pub unsafe fn new(len: usize, is_inverse: bool) -> Result<Self, Error> {
        let padded_len = quick_length(2 * len - 1);
        let padded = Complex::new(padded_len, false)?;
        let powers = (0..len as u128).map(|nth| (nth * nth % (2 * len as u128)) as usize);
        let root = |power| Element::<V>::root(if is_inverse { 2 * len - power } else { power }, 2 * len);
        let chirp = Vec::from_iter(powers.map(root));

        let mut wrapped = vec![Number::default(); padded_len];
        for (nth, z) in chirp.iter().enumerate() {
            wrapped[nth] = Number { re: z.re, im: -z.im };
            wrapped[(padded_len - nth) % padded_len] = wrapped[nth];
        }
        let mut filter = vec![Number::default(); padded_len];
        let [source, target] = [&mut wrapped, &mut filter].map(|row| Matrix::new(row.as_mut_ptr(), 0));
        padded
            .run(&Rows { source, target, count: 1, threads: Threads::One }, Real::rounded(1.0 / padded_len as f64))?;
        drop(wrapped);
        // It would be symmetric but for its rounding errors, so the mean of its halves is nearer the truth.
        for nth in 1..padded_len / 2 {
            filter[nth] = (filter[nth] + filter[padded_len - nth]).scaled(Real::rounded(0.5));
            filter[padded_len - nth] = filter[nth];
        }
        Ok(Self { padded, padded_len, len, chirp: in_registers(&chirp), filter: in_registers(&filter) })
    }

    pub unsafe fn run(&self, rows: &Rows<Element<V>>, factor: V::Real) -> Result<(), Error> {
        let &Self { len, padded_len, .. } = self;
        let chirp = self.chirp.as_ptr();
        let filter = self.filter.as_ptr();
        with_scratch(2 * padded_len, |signal: *mut Element<V>| {
            let spectrum = signal.add(padded_len);
            let transform = |from, to| {
                let [source, target] = [from, to].map(|first| Matrix::new(first, 0));
                self.padded.run(&Rows { source, target, count: 1, threads: rows.threads }, Real::rounded(1.0))
            };
            (0..rows.count).try_for_each(|row| {
                map::<V>(
                    rows.source.row(row),
                    signal,
                    len,
                    #[inline(always)]
                    move |nth, z| z * *chirp.add(nth),
                );
                signal.add(len).write_bytes(0, padded_len - len);
                transform(signal, spectrum)?;
                map::<V>(
                    spectrum,
                    spectrum,
                    padded_len,
                    #[inline(always)]
                    move |nth, z| (z * *filter.add(nth)).swapped(),
                );
                transform(spectrum, signal)?;
                map::<V>(
                    signal,
                    rows.target.row(row),
                    len,
                    #[inline(always)]
                    move |nth, z| (z.swapped() * *chirp.add(nth)).scaled(V::splat(factor)),
                );
                Ok(())
            })
        })
    }
}
