//! Copies between arrays and strips, in which each lane has a line of its own.

use super::number::{Element, Number};
use super::vector::{LINE_BYTES, MOST_LANES, Vector, prefetch};

/// A row-major matrix in memory. Threads that share one write to different parts of it.
pub(super) struct Matrix<T> {
    pub first: *mut T,
    /// The elements from one row to the next.
    pub pitch: usize,
    /// The bytes from each element to one that will be needed soon after.
    pub ahead: usize,
}

// SAFETY: it is only an address, and each access needs a promise of its own.
unsafe impl<T> Sync for Matrix<T> {}

impl<T> Copy for Matrix<T> {}

impl<T> Clone for Matrix<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Matrix<T> {
    pub fn new(first: *mut T, pitch: usize) -> Self {
        Self { first, pitch, ahead: 0 }
    }

    /// The same, if the elements so many rows and columns further on are the next to be needed.
    pub fn followed_by(self, rows: usize, columns: usize) -> Self {
        Self { ahead: (rows * self.pitch + columns) * size_of::<T>(), ..self }
    }

    /// Asks for what follows the elements that fill a `U`. No CPU foresees the order in which a strip takes them.
    #[inline(always)]
    fn prefetch<U>(self, elements: *mut T) {
        for line in 0..size_of::<U>().div_ceil(LINE_BYTES) {
            prefetch(elements.cast::<u8>().wrapping_add(self.ahead + line * LINE_BYTES));
        }
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> *mut T {
        self.first.wrapping_add(row * self.pitch)
    }

    /// The part from an element on.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { first: self.row(row).wrapping_add(column), ..self }
    }

    /// A row, as a matrix with so many columns.
    pub fn folded(self, row: usize, pitch: usize) -> Self {
        Self { first: self.row(row), pitch, ..self }
    }

    /// The same rows, which must be a whole number of the other elements apart.
    pub fn cast<U>(self) -> Matrix<U> {
        Matrix { first: self.first.cast(), pitch: self.pitch * size_of::<T>() / size_of::<U>(), ahead: self.ahead }
    }
}

/// What a pass reads.
pub(super) trait Source<V>: Copy {
    unsafe fn get(self, place: usize) -> Number<V>;
}

/// What a pass writes.
pub(super) trait Sink<V>: Copy {
    unsafe fn put(self, place: usize, z: Number<V>);
}

impl<V> Source<V> for *mut Number<V> {
    #[inline(always)]
    unsafe fn get(self, place: usize) -> Number<V> {
        self.add(place).read()
    }
}

impl<V> Sink<V> for *mut Number<V> {
    #[inline(always)]
    unsafe fn put(self, place: usize, z: Number<V>) {
        self.add(place).write(z);
    }
}

/// A column for each lane.
impl<V: Vector> Source<V> for Matrix<Element<V>> {
    #[inline(always)]
    unsafe fn get(self, row: usize) -> Number<V> {
        self.prefetch::<Number<V>>(self.row(row));
        Number::load(self.row(row), V::LANES)
    }
}

/// A column for each lane, and the row for each place of a strip.
#[derive(Clone, Copy)]
pub(super) struct Results<V: Vector> {
    pub target: Matrix<Element<V>>,
    pub rows: *const u32,
    pub factor: V::Real,
}

impl<V: Vector> Sink<V> for Results<V> {
    #[inline(always)]
    unsafe fn put(self, place: usize, z: Number<V>) {
        let to = self.target.row(*self.rows.add(place) as usize);
        self.target.prefetch::<Number<V>>(to);
        z.scaled(V::splat(self.factor)).store(to, V::LANES);
    }
}

/// Copies `width` columns of `len` rows to as many strips as they fill, one after the other.
pub(super) unsafe fn load_columns<V: Vector>(
    source: Matrix<Element<V>>,
    [len, width]: [usize; 2],
    strips: *mut Number<V>,
) {
    V::enter(
        #[inline(always)]
        move || {
            for row in 0..len {
                let mut to = strips.add(row);
                let mut column = 0;
                while column < width {
                    source.prefetch::<Number<V>>(source.row(row).add(column));
                    to.write(Number::load(source.row(row).add(column), width - column));
                    to = to.wrapping_add(len);
                    column += V::LANES;
                }
            }
        },
    );
}

/// Copies the results in some strips to `width` columns.
pub(super) unsafe fn store_columns<V: Vector>(
    strips: *const Number<V>,
    order: &[u32],
    factor: V::Real,
    target: Matrix<Element<V>>,
    width: usize,
) {
    V::enter(
        #[inline(always)]
        move || {
            let factor = V::splat(factor);
            for (row, &place) in order.iter().enumerate() {
                let mut from = strips.add(place as usize);
                let mut column = 0;
                while column < width {
                    let result = from.read().scaled(factor);
                    target.prefetch::<Number<V>>(target.row(row).add(column));
                    result.store(target.row(row).add(column), width - column);
                    from = from.wrapping_add(order.len());
                    column += V::LANES;
                }
            }
        },
    );
}

/// Copies `count` rows of `len` elements to a strip, which must have room for a lane's worth more.
pub(super) unsafe fn load_rows<V: Vector>(source: Matrix<Element<V>>, [count, len]: [usize; 2], strip: *mut Number<V>) {
    V::enter(
        #[inline(always)]
        move || {
            let mut start = 0;
            while start < len {
                let floats = 2 * (len - start);
                let mut square = [V::splat(V::Real::default()); MOST_LANES];
                for (lane, row) in square[..V::LANES].iter_mut().enumerate() {
                    let from = source.row(lane).wrapping_add(start).cast();
                    if lane < count {
                        source.prefetch::<V>(source.row(lane).add(start));
                        *row = if floats >= V::LANES { V::load(from) } else { V::load_part(from, floats) };
                    }
                }
                V::transpose(&mut square);
                for nth in 0..V::LANES / 2 {
                    strip.add(start + nth).write(Number { re: square[2 * nth], im: square[2 * nth + 1] });
                }
                start += V::LANES / 2;
            }
        },
    );
}

/// Writes `count` rows of `len` elements, from a function that gives each column. Inline that.
#[inline(always)]
pub(super) unsafe fn store_rows<V: Vector>(
    target: Matrix<Element<V>>,
    [count, len]: [usize; 2],
    column: impl Fn(usize) -> Number<V>,
) {
    V::enter(
        #[inline(always)]
        move || {
            let mut start = 0;
            while start < len {
                let floats = 2 * (len - start);
                let mut square = [V::splat(V::Real::default()); MOST_LANES];
                for nth in 0..V::LANES / 2 {
                    Number { re: square[2 * nth], im: square[2 * nth + 1] } = column((start + nth).min(len - 1));
                }
                V::transpose(&mut square);
                for (lane, row) in square[..V::LANES].iter().enumerate() {
                    let to = target.row(lane).wrapping_add(start).cast();
                    if lane < count {
                        target.prefetch::<V>(target.row(lane).add(start));
                        if floats >= V::LANES { row.store(to) } else { row.store_part(to, floats) }
                    }
                }
                start += V::LANES / 2;
            }
        },
    );
}
