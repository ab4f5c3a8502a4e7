//! Arithmetic on real or complex floats inside a routine's kernel. Unlike element-wise operations, it contracts.

use frit_ir::{Builder, DType, Type, Value, Values};

/// A number. In a real field its imaginary part is a zero that no instruction reads.
#[derive(Clone, Copy)]
pub(super) struct Number {
    pub re: Value,
    pub im: Value,
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub b: &'a Builder,
    pub dtype: DType,
}

impl Field<'_> {
    pub fn float(self, value: f64) -> Value {
        self.b.float(Type::of(self.dtype.real()), value)
    }

    pub fn real(self, re: Value) -> Number {
        Number { re, im: self.float(0.0) }
    }

    /// A number from one part or two.
    pub fn of_parts(self, parts: &[Value]) -> Number {
        Number { re: parts[0], im: parts.get(1).copied().unwrap_or_else(|| self.float(0.0)) }
    }

    pub fn parts(self, z: Number) -> Values {
        Values::from_slice(&[z.re, z.im][..self.dtype.parts()])
    }

    fn with(self, re: Value, im: impl FnOnce() -> Value) -> Number {
        Number { re, im: if self.dtype.is_complex() { im() } else { self.float(0.0) } }
    }

    pub fn add(self, x: Number, y: Number) -> Number {
        self.with(self.b.add(x.re, y.re), || self.b.add(x.im, y.im))
    }

    pub fn sub(self, x: Number, y: Number) -> Number {
        self.with(self.b.sub(x.re, y.re), || self.b.sub(x.im, y.im))
    }

    pub fn neg(self, x: Number) -> Number {
        self.with(self.b.neg(x.re), || self.b.neg(x.im))
    }

    pub fn conj(self, x: Number) -> Number {
        self.with(x.re, || self.b.neg(x.im))
    }

    pub fn scaled(self, x: Number, factor: Value) -> Number {
        self.with(self.b.mul(x.re, factor), || self.b.mul(x.im, factor))
    }

    /// `x * factor + sum`
    pub fn scaled_add(self, x: Number, factor: Value, sum: Number) -> Number {
        self.with(self.b.mul_add(x.re, factor, sum.re), || self.b.mul_add(x.im, factor, sum.im))
    }

    pub fn mul(self, x: Number, y: Number) -> Number {
        self.plus_imaginary_product(x, y, self.scaled(x, y.re))
    }

    /// `x * y + sum`
    pub fn mul_add(self, x: Number, y: Number, sum: Number) -> Number {
        self.plus_imaginary_product(x, y, self.scaled_add(x, y.re, sum))
    }

    fn plus_imaginary_product(self, x: Number, y: Number, sum: Number) -> Number {
        if self.dtype.is_complex() {
            self.scaled_add(Number { re: self.b.neg(x.im), im: x.re }, y.im, sum)
        } else {
            sum
        }
    }

    pub fn div(self, x: Number, y: Number) -> Number {
        let b = self.b;
        if !self.dtype.is_complex() {
            return self.real(b.div(x.re, y.re));
        }
        // The square of the divisor itself could overflow.
        let size = self.size(y);
        let unit = Number { re: b.div(y.re, size), im: b.div(y.im, size) };
        let product = self.mul(x, self.conj(unit));
        let divisor = b.mul(self.square(unit), size);
        Number { re: b.div(product.re, divisor), im: b.div(product.im, divisor) }
    }

    /// The square of the magnitude.
    pub fn square(self, x: Number) -> Value {
        let square = self.b.mul(x.re, x.re);
        if self.dtype.is_complex() { self.b.mul_add(x.im, x.im, square) } else { square }
    }

    /// The sum of the parts' magnitudes, by which LAPACK chooses pivots.
    pub fn size(self, x: Number) -> Value {
        if self.dtype.is_complex() { self.b.add(self.b.abs(x.re), self.b.abs(x.im)) } else { self.b.abs(x.re) }
    }

    pub fn select(self, condition: Value, then: Number, otherwise: Number) -> Number {
        self.with(self.b.select(condition, then.re, otherwise.re), || self.b.select(condition, then.im, otherwise.im))
    }
}
