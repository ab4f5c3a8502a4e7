//! Correctly rounded division and square roots of `f32`, from the hardware's approximations.
//!
//! PTX has `div.rn.f32` and `sqrt.rn.f32`, but for each module that uses them the driver compiles long subroutines,
//! which is a third of a typical kernel's compile time. These sequences rely only on the error bounds that PTX
//! documents, and not on the bits that some GPU's approximations happen to have.

use std::fmt;

use frit_ir::Type;

use super::Printer;
use super::register::Register;

/// From this magnitude of `x` on, a residual such as `x - q * y` loses no bits to underflow.
const SAFE_MAGNITUDE: f32 = 1.0 / (1u128 << 96) as f32;
/// Several times the error of `rcp.approx.f32` and the roundings around it, which come to 2^-22.
const RECIPROCAL_MARGIN: f32 = 1.0 / (1 << 20) as f32;
/// `rcp.approx.ftz.f64` gives about 19 bits, and each correction adds as many. Two reach the 54 that we need, barely.
const CORRECTIONS: u32 = 3;
/// The square of this brings every subnormal above [`SAFE_MAGNITUDE`].
const ROOT_SCALE: f32 = (1u64 << 32) as f32;

struct Literal(f32);

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0f{:08X}", self.0.to_bits())
    }
}

impl Printer<'_> {
    /// The driver's own code is a few instructions shorter where it runs, which in a loop is worth its compile time.
    pub(super) fn prefers_sequence(&self, ty: Type) -> bool {
        ty == Type::F32 && self.open_loops == 0
    }

    /// For any estimate `q`, `a / b` is `q + (a - b * q) / b`. We evaluate that with a reciprocal that is a little too
    /// small and with one that is a little too large. Where both round alike, so does the quotient between them.
    /// They differ about once in 2^19, and are NaN for zeros, infinities and subnormals in `b` and on overflow.
    pub(super) fn divide_f32(&mut self, out: Register, a: Register, b: Register) {
        let [reciprocal, estimate, minus_b, residual, other, magnitude] = [Type::F32; 6].map(|ty| self.temporary(ty));
        let [usable, safe, settled] = [Type::Bool; 3].map(|ty| self.temporary(ty));
        emit!(self, "rcp.approx.ftz.f32 {reciprocal}, {b}");
        emit!(self, "mul.rn.f32 {estimate}, {a}, {reciprocal}");
        emit!(self, "neg.f32 {minus_b}, {b}");
        emit!(self, "fma.rn.f32 {residual}, {minus_b}, {estimate}, {a}");
        for (bound, factor) in [(out, 1.0 - RECIPROCAL_MARGIN), (other, 1.0 + RECIPROCAL_MARGIN)] {
            let slope = self.temporary(Type::F32);
            emit!(self, "mul.rn.f32 {slope}, {reciprocal}, {}", Literal(factor));
            emit!(self, "fma.rn.f32 {bound}, {residual}, {slope}, {estimate}");
        }
        // The reciprocal of a huge divisor is flushed to zero.
        emit!(self, "setp.ne.f32 {usable}, {reciprocal}, {}", Literal(0.0));
        emit!(self, "abs.f32 {magnitude}, {a}");
        emit!(self, "setp.ge.and.f32 {safe}, {magnitude}, {}, {usable}", Literal(SAFE_MAGNITUDE));
        emit!(self, "setp.eq.and.f32 {settled}, {out}, {other}, {safe}");
        let [done] = self.new_labels();
        emit!(self, "@{settled} bra $L{done}");
        self.divide_widened(out, a, b);
        self.place(done);
    }

    /// In `f64` nothing overflows or underflows, and the corrections leave an error below one unit. A quotient of two
    /// `f32` is either exactly half-way between two others, and then exact here, or at least 2^-49 away from that.
    ///
    /// This is a loop because the driver would turn straight code into predicated instructions, which always issue.
    fn divide_widened(&mut self, out: Register, a: Register, b: Register) {
        let [wide_a, wide_b, minus_b, reciprocal, quotient, residual] = [Type::F64; 6].map(|ty| self.temporary(ty));
        let [left, inexact, again] = [Type::U32, Type::Bool, Type::Bool].map(|ty| self.temporary(ty));
        self.convert(wide_a, a);
        self.convert(wide_b, b);
        emit!(self, "neg.f64 {minus_b}, {wide_b}");
        emit!(self, "rcp.approx.ftz.f64 {reciprocal}, {wide_b}");
        emit!(self, "mul.rn.f64 {quotient}, {wide_a}, {reciprocal}");
        emit!(self, "mov.u32 {left}, {CORRECTIONS}");
        let [start] = self.new_labels();
        self.place(start);
        emit!(self, ".pragma \"nounroll\"");
        emit!(self, "fma.rn.f64 {residual}, {minus_b}, {quotient}, {wide_a}");
        // Zeros and infinities, which are right as they are, leave a residual of zero or NaN.
        emit!(self, "setp.ne.f64 {inexact}, {residual}, 0.0");
        emit!(self, "@{inexact} fma.rn.f64 {quotient}, {residual}, {reciprocal}, {quotient}");
        emit!(self, "sub.u32 {left}, {left}, 1");
        emit!(self, "setp.ne.and.u32 {again}, {left}, 0, {inexact}");
        emit!(self, "@{again} bra $L{start}");
        self.convert(out, quotient);
    }

    /// One Newton step, rounded down, leaves two neighbours to choose from. The root is nearer to the upper one exactly
    /// if `x` exceeds their product, which is Tuckerman's test.
    pub(super) fn sqrt_f32(&mut self, out: Register, x: Register) {
        let [scaled, inverse, estimate, slope, negated, residual, lower, upper, root] =
            [Type::F32; 9].map(|ty| self.temporary(ty));
        let [tiny, above, infinite, own_root] = [Type::Bool; 4].map(|ty| self.temporary(ty));
        let zero = Literal(0.0);
        emit!(self, "setp.lt.f32 {tiny}, {x}, {}", Literal(SAFE_MAGNITUDE));
        self.copy(scaled, x);
        emit!(self, "@{tiny} mul.rn.f32 {scaled}, {x}, {}", Literal(ROOT_SCALE * ROOT_SCALE));
        emit!(self, "rsqrt.approx.ftz.f32 {inverse}, {scaled}");
        emit!(self, "mul.rn.f32 {estimate}, {scaled}, {inverse}");
        emit!(self, "mul.rn.f32 {slope}, {inverse}, {}", Literal(0.5));
        emit!(self, "neg.f32 {negated}, {estimate}");
        emit!(self, "fma.rn.f32 {residual}, {negated}, {estimate}, {scaled}");
        emit!(self, "fma.rm.f32 {lower}, {residual}, {slope}, {estimate}");
        emit!(self, "add.u32 {upper}, {lower}, 1");
        emit!(self, "neg.f32 {negated}, {lower}");
        emit!(self, "fma.rn.f32 {residual}, {negated}, {upper}, {scaled}");
        emit!(self, "setp.gt.f32 {above}, {residual}, {zero}");
        emit!(self, "selp.b32 {root}, {upper}, {lower}, {above}");
        emit!(self, "@{tiny} mul.rn.f32 {root}, {root}, {}", Literal(1.0 / ROOT_SCALE));
        // The estimate is NaN for zeros and infinity.
        emit!(self, "setp.eq.f32 {infinite}, {x}, {}", Literal(f32::INFINITY));
        emit!(self, "setp.eq.or.f32 {own_root}, {x}, {zero}, {infinite}");
        emit!(self, "selp.b32 {out}, {x}, {root}, {own_root}");
    }
}
