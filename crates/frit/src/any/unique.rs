//! The different elements of an array: a sort, and then the first of each run. The results that nobody reads stay pending.

use frit_fusion::ScatterOp;

use super::compact::{Selection, starts_of_runs};
use super::scatter::sent;
use crate::error::Call;
use crate::graph::Node;
use crate::{AnyArray, Array, DType, Element, Result};

/// What [`unique_all`](Array::unique_all) finds. `V` is the type of the array, and `I` that of an array of `i64`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique<V, I> {
    /// The different elements, as from [`unique_values`](Array::unique_values).
    pub values: V,
    /// The row-major position at which each first occurs.
    pub indices: I,
    /// For each element of the array, its position among the values.
    pub inverse_indices: I,
    /// How often each occurs.
    pub counts: I,
}

/// A vector in order, and the positions that its elements come from. Complex numbers go by their real parts first.
fn in_order(vector: &AnyArray, call: Call) -> Result<[AnyArray; 2]> {
    if !vector.dtype()?.is_complex() {
        return Ok([vector.sort(0), vector.argsort(0)]);
    }
    let order = vector.real().argsort_from(&vector.imag().argsort(0), 0);
    Ok([vector.pick(&order, 0, call), order])
}

impl AnyArray {
    /// The values and their counts.
    fn runs(&self, call: Call) -> Result<[Self; 2]> {
        let [sorted, _] = in_order(&self.flatten(), call)?;
        let starts = starts_of_runs(&sorted, call)?;
        Ok([starts.of(&sorted, call), lengths(&starts, self.size()?)])
    }

    /// The fields of [`Unique`].
    fn runs_with_origins(&self, call: Call) -> Result<[Self; 4]> {
        let node = self.node()?;
        let vector = self.flatten();
        let [_, order] = in_order(&vector, call)?;
        let starts = starts_of_runs(&vector.pick(&order, 0, call), call)?;
        let labels = (starts.ranks()? - 1).cast(DType::I64);
        let inverse =
            Self::new(sent(Node::blank(node.queue, DType::I64, node.size())?, ScatterOp::Any, &order, &labels));
        let indices = starts.of(&order, call);
        let counts = lengths(&starts, node.size());
        Ok([vector.pick(&indices, 0, call), indices, inverse.reshape(&node.shape[..]), counts])
    }

    /// See [`Array::unique_values`].
    #[track_caller]
    pub fn unique_values(&self) -> Self {
        let call = Call::new("unique_values");
        Self::new(
            in_order(&self.flatten(), call)
                .and_then(|[sorted, _]| starts_of_runs(&sorted, call)?.of(&sorted, call).into_node()),
        )
    }

    /// See [`Array::unique_counts`].
    #[track_caller]
    pub fn unique_counts(&self) -> (Self, Self) {
        Self::several(self.runs(Call::new("unique_counts"))).into()
    }

    /// See [`Array::unique_inverse`].
    #[track_caller]
    pub fn unique_inverse(&self) -> (Self, Self) {
        let [values, _, inverse, _] = Self::several(self.runs_with_origins(Call::new("unique_inverse")));
        (values, inverse)
    }

    /// See [`Array::unique_all`].
    #[track_caller]
    pub fn unique_all(&self) -> Unique<Self, Self> {
        let [values, indices, inverse_indices, counts] = Self::several(self.runs_with_origins(Call::new("unique_all")));
        Unique { values, indices, inverse_indices, counts }
    }
}

/// The lengths of runs that end at `len`.
fn lengths(starts: &Selection, len: usize) -> AnyArray {
    starts.positions.cast(DType::I64).pad([(0, 1)], len as u64).diff(1, 0)
}

impl<T: Element> Array<T> {
    /// The different elements in ascending order, on one axis. Each NaN differs from all others, and the two zeros are
    /// equal. Like the other `unique_` methods, this evaluates the array.
    #[track_caller]
    pub fn unique_values(&self) -> Self {
        Self::new(self.as_any().unique_values())
    }

    /// The [different elements](Self::unique_values), and how often each occurs.
    #[track_caller]
    pub fn unique_counts(&self) -> (Self, Array<i64>) {
        let (values, counts) = self.as_any().unique_counts();
        (Self::new(values), Array::new(counts))
    }

    /// The [different elements](Self::unique_values), and the position among them of each element of this array.
    #[track_caller]
    pub fn unique_inverse(&self) -> (Self, Array<i64>) {
        let (values, inverse) = self.as_any().unique_inverse();
        (Self::new(values), Array::new(inverse))
    }

    /// The [different elements](Self::unique_values), with all that is known about them.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[7, 3, 7], 3, &device);
    /// let unique = x.unique_all();
    /// assert_eq!((unique.values.to_vec()?, unique.counts.to_vec()?), (vec![3, 7], vec![1, 2]));
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn unique_all(&self) -> Unique<Self, Array<i64>> {
        let Unique { values, indices, inverse_indices, counts } = self.as_any().unique_all();
        let [indices, inverse_indices, counts] = [indices, inverse_indices, counts].map(Array::new);
        Unique { values: Self::new(values), indices, inverse_indices, counts }
    }
}
