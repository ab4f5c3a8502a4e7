//! Fourier transforms over any axes, as one transform along each. The host gives those to a library, and a GPU to kernels.

mod chirp;
mod tables;

use frit_fusion::{Dims, Routine};
use frit_ir::{Domain, Scale, Transform};

use crate::any::{array, working_type};
use crate::axes::{Choice, listed};
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Operands, Source};
use crate::{AnyArray, Array, Axes, Complex, DType, Device, Element, Float, Inexact, Result, Shape, shape};
pub(crate) use tables::Tables;

/// From this many elements on, the host transforms half the spectrum of real numbers and mirrors it.
const LEAST_MIRRORED: usize = 1 << 12;

/// Which of a transform and its inverse is divided by the length, as NumPy's `norm`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norm {
    /// The inverse.
    #[default]
    Backward,
    /// Each by its square root, so that both keep a vector's length.
    Ortho,
    /// The transform.
    Forward,
}

/// The options of a Fourier transform. Where the usual ones serve, pass just the [axes](Axes).
///
/// ```
/// # use frit::prelude::*;
/// use frit::{Fft, Norm};
///
/// let x = Array::<f32>::ones([3, 5], &Device::preferred()?);
/// assert_eq!(x.rfft(-1).shape()?, [3, 3]);
/// assert_eq!(x.fft(Fft::over([0, 1]).lengths([4, 8]).norm(Norm::Ortho)).shape()?, [4, 8]);
/// # Ok::<(), frit::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Fft {
    axes: Choice,
    lengths: Option<Dims<isize>>,
    norm: Norm,
}

impl Fft {
    /// The usual transform over some axes.
    pub fn over(axes: impl Axes) -> Self {
        Self { axes: axes.choice(), lengths: None, norm: Norm::Backward }
    }

    /// The transform's length along each of the axes. The array is cut to fit, or padded with zeros.
    pub fn lengths(self, lengths: impl Shape) -> Self {
        Self { lengths: Some(lengths.extents()), ..self }
    }

    /// Its scale.
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    /// Each axis, with the transform's length there.
    fn resolved(&self, node: &Node, domain: Domain, call: Call) -> Result<Vec<(usize, usize)>> {
        let axes = match &self.axes.axes {
            Some(axes) => listed(axes, &node.shape, call)?,
            None => (0..node.shape.len()).collect(),
        };
        let mut lengths: Dims<isize> = axes.iter().map(|&axis| node.shape[axis] as isize).collect();
        match lengths.last_mut() {
            Some(last) if domain == Domain::ToReal => *last = 2 * (*last - 1),
            None if domain != Domain::Complex => refuse!(call, Axis, "a real transform needs an axis"),
            _ => {}
        }
        let lengths = self.lengths.clone().unwrap_or(lengths);
        if lengths.len() != axes.len() || lengths.iter().any(|&len| len < 1) {
            refuse!(call, Shape, "the axes {axes:?} need a length of at least 1 each, not {lengths:?},");
        }
        let mut largest = node.shape.clone();
        axes.iter().zip(&lengths).for_each(|(&axis, &len)| largest[axis] = largest[axis].max(len as usize));
        shape::check_size(&largest, DType::ComplexF64, call)?;
        Ok(axes.into_iter().zip(lengths).map(|(axis, len)| (axis, len as usize)).collect())
    }
}

impl<A: Axes> From<A> for Fft {
    fn from(axes: A) -> Self {
        Self::over(axes)
    }
}

fn complex_of(dtype: DType) -> DType {
    if dtype.real() == DType::F64 { DType::ComplexF64 } else { DType::ComplexF32 }
}

/// The array cut or padded with zeros to an extent.
fn fitted(x: &AnyArray, axis: usize, extent: usize) -> Result<AnyArray> {
    let shape = &x.node()?.shape;
    if shape[axis] >= extent {
        return Ok(x.part(axis, 0, extent));
    }
    let mut widths = vec![(0, 0); shape.len()];
    widths[axis].1 = extent - shape[axis];
    Ok(x.pad(widths, 0))
}

/// The whole spectrum of real numbers, from the half that has been transformed along some other axes too.
fn mirrored(half: &AnyArray, (axis, len): (usize, usize), others: &[(usize, usize)]) -> AnyArray {
    let rest = half.part(axis, 1, (len - 1) / 2).flip(axis).conj();
    let rest = others.iter().fold(rest, |rest, &(other, _)| rest.flip(other).roll(1, other));
    AnyArray::concat([half, &rest], axis)
}

/// One transform. The array has the type that its domain needs.
fn along(x: &AnyArray, (axis, len): (usize, usize), transform: Transform) -> Result<AnyArray> {
    let source = fitted(x, axis, if transform.domain == Domain::ToReal { len / 2 + 1 } else { len })?;
    let node = source.node()?;
    let complex = complex_of(node.dtype);
    let dtype = if transform.domain == Domain::ToReal { complex.real() } else { complex };
    if len == 1 {
        return Ok(source.cast(dtype));
    }
    let mut shape = node.shape.clone();
    shape[axis] = if transform.domain == Domain::FromReal { len / 2 + 1 } else { len };
    let mut operands: Operands = Source::Node(node.clone()).alone();
    if (!node.queue.is_host || node.queue.automatic.is_some()) && node.size() > 0 {
        let is_column = shape[axis + 1..].iter().any(|&extent| extent > 1);
        match tables::roots(&Device::at(node.queue.first()), len, is_column, complex)? {
            Some(roots) => operands.push(Source::Node(roots.into_node()?)),
            None if node.queue.is_host => {}
            None => return chirp::transformed(&source, (axis, len), transform),
        }
    }
    let op = Op::Routine(Routine::Fourier { transform, axis: axis as u8 });
    Node::pending(node.queue, dtype, shape, op, operands).map(|node| AnyArray::new(Ok(node)))
}

fn transformed(x: &AnyArray, how: &Fft, domain: Domain, is_inverse: bool, call: Call) -> Result<AnyArray> {
    let node = x.node()?;
    if !node.dtype.real().is_float() || (domain == Domain::FromReal && node.dtype.is_complex()) {
        let wanted = if domain == Domain::FromReal { "real floats" } else { "floats or complex numbers" };
        refuse!(call, Type, "the array must hold {wanted}, not {} (cast it first)", node.dtype);
    }
    let steps = how.resolved(node, domain, call)?;
    let scale = match (how.norm, is_inverse) {
        (Norm::Ortho, _) => Scale::RootOfLength,
        (Norm::Backward, true) | (Norm::Forward, false) => Scale::Length,
        _ => Scale::One,
    };
    let in_complex = |x: AnyArray, steps: &[(usize, usize)], is_inverse| {
        let x = x.cast(complex_of(node.dtype));
        steps
            .iter()
            .rev()
            .try_fold(x, |x, &step| along(&x, step, Transform { domain: Domain::Complex, is_inverse, scale }))
    };
    let Some((&last, others)) = steps.split_last() else { return in_complex(array(node), &[], is_inverse) };
    let half_spectrum = || {
        let transform = Transform { domain: Domain::FromReal, is_inverse: false, scale };
        in_complex(along(&x.cast(working_type(node.dtype)), last, transform)?, others, false)
    };
    match domain {
        Domain::FromReal => half_spectrum(),
        Domain::ToReal => along(&in_complex(array(node), others, true)?, last, Transform { domain, is_inverse, scale }),
        Domain::Complex
            if node.queue.is_host && !node.dtype.is_complex() && node.size() >= LEAST_MIRRORED && last.1 > 2 =>
        {
            let whole = mirrored(&half_spectrum()?, last, others);
            Ok(if is_inverse { whole.conj() } else { whole })
        }
        Domain::Complex => in_complex(array(node), &steps, is_inverse),
    }
}

macro_rules! transforms {
    ($($(#[$doc:meta])* $name:ident: $bound:ident -> $element:ty = $domain:ident, $is_inverse:literal;)*) => {$(
        impl AnyArray {
            #[doc = concat!("See [`Array::", stringify!($name), "`]. Floats of 16 bits are transformed as `f32`.")]
            #[track_caller]
            pub fn $name(&self, how: impl Into<Fft>) -> Self {
                Self::or_mistake(transformed(self, &how.into(), Domain::$domain, $is_inverse, Call::new(stringify!($name))))
            }
        }

        impl<T: $bound> Array<T>
        where
            Complex<T::Real>: Element,
        {
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self, how: impl Into<Fft>) -> Array<$element> {
                Array::new(self.as_any().$name(how))
            }
        }
    )*};
}

transforms! {
    /// The discrete Fourier transform along an axis, or over several, or with the options of an [`Fft`]. Every length takes
    /// `n log n` time.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// let x = Array::from_slice(&[1.0f32, 2.0, 1.0, 2.0], 4, &Device::preferred()?);
    /// assert_eq!(x.fft(0).real().to_vec()?, [6.0, 0.0, -2.0, 0.0]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fft: Inexact -> Complex<T::Real> = Complex, false;
    /// The inverse of [`fft`](Self::fft).
    ifft: Inexact -> Complex<T::Real> = Complex, true;
    /// The transform of real numbers. Along the last of the axes it has only the first `n / 2 + 1`: the rest are conjugates.
    rfft: Float -> Complex<T::Real> = FromReal, false;
    /// The inverse of [`rfft`](Self::rfft). Unless it is given, the last length is even.
    irfft: Inexact -> T::Real = ToReal, true;
}

macro_rules! over_all_axes {
    ($($name:ident = $each:ident),*) => {$(
        impl AnyArray {
            #[doc = concat!("[`", stringify!($each), "`](Self::", stringify!($each), ") over all axes.")]
            #[track_caller]
            pub fn $name(&self) -> Self {
                self.$each(..)
            }
        }

        impl<T: Inexact> Array<T>
        where
            Complex<T::Real>: Element,
        {
            #[doc = concat!("[`", stringify!($each), "`](Self::", stringify!($each), ") over all axes.")]
            #[track_caller]
            pub fn $name(&self) -> Array<Complex<T::Real>> {
                self.$each(..)
            }
        }
    )*};
}

over_all_axes!(fftn = fft, ifftn = ifft);

fn shifted(node: &std::sync::Arc<Node>, axes: &Choice, sign: isize, call: Call) -> Result<std::sync::Arc<Node>> {
    let mask = axes.mask(&node.shape, call)?;
    let chosen = (0..node.shape.len()).filter(|axis| mask >> axis & 1 != 0);
    chosen.fold(array(node), |x, axis| x.roll(sign * (node.shape[axis] / 2) as isize, axis)).into_node()
}

crate::any::for_both! { impl<T: Element> {
    /// A spectrum with the zero frequency moved to the middle of some axes.
    fn fftshift(node, call, axes: impl Axes) -> T {
        shifted(node, &axes.choice(), 1, call)
    }

    /// The inverse of [`fftshift`](Self::fftshift).
    fn ifftshift(node, call, axes: impl Axes) -> T {
        shifted(node, &axes.choice(), -1, call)
    }
}}

impl AnyArray {
    /// See [`Array::fftfreq`].
    #[track_caller]
    pub fn fftfreq(len: usize, spacing: f64, dtype: DType, device: &Device) -> Self {
        let places = crate::any::counting(DType::I64, len, device, Call::new("fftfreq"));
        let cycles = places.lt(len.div_ceil(2) as u64).select(&places, &places - len as u64);
        (cycles.cast(working_type(dtype)) * (1.0 / (len as f64 * spacing))).cast(dtype)
    }
}

impl<T: Float> Array<T> {
    /// The frequency of each element of a transform, in cycles for each unit of the samples' spacing. Those of
    /// [`rfft`](Self::rfft) are the magnitudes of the first `len / 2 + 1`.
    #[track_caller]
    pub fn fftfreq(len: usize, spacing: f64, device: &Device) -> Self {
        Self::new(AnyArray::fftfreq(len, spacing, T::DTYPE, device))
    }
}
