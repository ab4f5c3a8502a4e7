//! A length with a large prime factor, by Bluestein's algorithm: a convolution with a chirp, by transforms of a quick length.

use frit_ir::{Domain, Scale, Transform, quick_length, root_of_unity};

use super::tables::{Table, kept, uploaded};
use super::{along, complex_of, mirrored};
use crate::{AnyArray, DType, Device, Result};

pub(super) fn transformed(source: &AnyArray, (axis, len): (usize, usize), transform: Transform) -> Result<AnyArray> {
    let device = source.device()?;
    let complex = complex_of(source.dtype()?);
    let padded = quick_length(2 * len - 1);
    let plain = |is_inverse| Transform { domain: Domain::Complex, is_inverse, scale: Scale::One };
    let roots = || (0..len).map(|k| root_of_unity(((k as u128).pow(2) % (2 * len as u128)) as usize, 2 * len));
    let chirp = kept(&device, (Table::Chirp, len, complex), || Ok(uploaded(roots(), complex, &device)))?;
    let filter = kept(&device, (Table::Filter, len, complex), || {
        // In double precision, the host adds no error of its own to a table of `f32`.
        let chirp = if complex == DType::ComplexF32 {
            uploaded(roots(), DType::ComplexF64, &Device::host()?)
        } else {
            chirp.clone()
        };
        let ahead = chirp.conj().pad([(0, padded + 1 - 2 * len)], 0);
        let both_ways = AnyArray::concat([ahead, chirp.part(0, 1, len - 1).flip(0).conj()], 0);
        Ok(along(&both_ways, (0, padded), plain(false))?.cast(complex).to_device(&device))
    })?;
    let mut shape = vec![1; source.ndim()? - axis];
    shape[0] = -1;
    let [chirp, filter] =
        [chirp, filter].map(|table| if transform.is_inverse { table.conj() } else { table }.reshape(&shape));

    let whole =
        if transform.domain == Domain::ToReal { mirrored(source, (axis, len), &[]) } else { source.cast(complex) };
    let spectrum = along(&(whole * &chirp), (axis, padded), plain(false))?;
    let convolved = along(&(spectrum * filter), (axis, padded), plain(true))?;
    let result = convolved.part(axis, 0, len) * chirp;
    let factor = transform.scale.factor(len) / padded as f64;
    let real = result.real() * factor;
    Ok(match transform.domain {
        Domain::ToReal => real,
        Domain::FromReal => real.complex(result.imag() * factor).part(axis, 0, len / 2 + 1),
        Domain::Complex => real.complex(result.imag() * factor),
    })
}
