//! Tells people what an evaluation would do.

use std::fmt;

use frit_fusion::Summary;

use crate::evaluate::by_device;
use crate::{Arrays, Result};

/// The kernels that an evaluation would launch. Print it to see them.
#[derive(Clone, Debug)]
pub struct Explanation(Vec<(&'static str, Summary)>);

/// What [`eval`](crate::eval) would launch for these arrays now: the kernels, their bytes, and why each cut is made.
/// It evaluates and compiles nothing.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let x = Array::from_vec(vec![1.0f32; 5000], [50, 100], &device);
/// let explanation = frit::explain(&x / x.sum(keep(1)))?;
/// assert_eq!(explanation.kernels(), 1);
/// println!("{explanation}");
/// # Ok::<(), frit::Error>(())
/// ```
pub fn explain(arrays: impl Arrays) -> Result<Explanation> {
    let mut kernels = Vec::new();
    by_device(&arrays, |evaluator, roots| evaluator.rehearse(roots).map(|more| kernels.extend(more)))?;
    Ok(Explanation(kernels))
}

impl Explanation {
    /// The number of launches.
    pub fn kernels(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} kernel{}", self.0.len(), if self.0.len() == 1 { "" } else { "s" })?;
        for (number, (kind, summary)) in (1..).zip(&self.0) {
            write!(f, "\n{number}. {kind}: ")?;
            write_operations(f, &summary.operations)?;
            write!(f, "\n   reads {} bytes", summary.bytes_read)?;
            for (dtype, shape, reason) in &summary.writes {
                let bytes = dtype.size() * shape.iter().product::<usize>();
                write!(f, "\n   writes {bytes} bytes, {dtype} {shape:?}: {reason}")?;
            }
        }
        Ok(())
    }
}

/// Each operation once, with its count.
fn write_operations(f: &mut fmt::Formatter<'_>, operations: &[&str]) -> fmt::Result {
    if operations.is_empty() {
        return f.write_str("copy");
    }
    for (position, name) in
        operations.iter().enumerate().filter(|(position, name)| !operations[..*position].contains(name))
    {
        f.write_str(if position == 0 { "" } else { ", " })?;
        match operations.iter().filter(|&other| other == name).count() {
            1 => write!(f, "{name}")?,
            count => write!(f, "{count} {name}")?,
        }
    }
    Ok(())
}
