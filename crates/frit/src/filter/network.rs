//! One rank among a few numbers, by a sorting network. The comparisons that don't lead to it are dead code.

use std::sync::Mutex;

use frit_fusion::{Callee, Effort, ScalarFunction};
use frit_ir::{Builder, Value, Values};

use crate::graph::{Node, Op, Source, lock};
use crate::{AnyArray, DType, Result};

struct Selection {
    parameters: Vec<DType>,
    rank: usize,
}

/// The pairs of Batcher's merge exchange, in order.
fn pairs(count: usize) -> Vec<(usize, usize)> {
    let top = count.next_power_of_two() / 2;
    let mut pairs = Vec::new();
    for bit in std::iter::successors(Some(top), |bit| Some(bit / 2)).take_while(|&bit| bit > 0) {
        let mut compare = |distance: usize, set: usize| {
            pairs.extend((0..count - distance).filter(|low| low & bit == set).map(|low| (low, low + distance)));
        };
        compare(bit, 0);
        std::iter::successors(Some(top), |span| Some(span / 2))
            .take_while(|&span| span > bit)
            .for_each(|span| compare(span - bit, bit));
    }
    pairs
}

impl ScalarFunction for Selection {
    fn name(&self) -> &str {
        "rank"
    }

    fn parameters(&self) -> &[DType] {
        &self.parameters
    }

    fn effort(&self) -> Effort {
        let count = self.parameters.len() as u64;
        let size = count * u64::from(count.ilog2() + 1).pow(2) / 2;
        Effort { size, work: size, has_loop: false }
    }

    /// As in a sort, NaN is the greatest. It passes through the network as an infinity.
    fn lower(&self, b: &Builder, arguments: &[Value]) -> Values {
        let ty = b.type_of(arguments[0]);
        let is_float = self.parameters[0].is_float();
        let as_number = |&x: &Value| if is_float { b.select(b.eq(x, x), x, b.float(ty, f64::INFINITY)) } else { x };
        let mut keys: Vec<Value> = arguments.iter().map(as_number).collect();
        for (low, high) in pairs(keys.len()) {
            let x = keys[low];
            let y = keys[high];
            (keys[low], keys[high]) = if is_float {
                (b.select(b.lt(y, x), y, x), b.select(b.lt(y, x), x, y))
            } else {
                (b.min(x, y), b.max(x, y))
            };
        }
        let mut result = keys[self.rank];
        if is_float {
            let count = |sum, &x: &Value| b.add(sum, b.select(b.eq(x, x), b.float(ty, 1.0), b.float(ty, 0.0)));
            let checked = || {
                let numbers = arguments.iter().fold(b.float(ty, 0.0), count);
                [b.select(b.lt(b.float(ty, self.rank as f64), numbers), result, b.float(ty, f64::NAN))]
            };
            result = b.if_else(b.eq(result, b.float(ty, f64::INFINITY)), checked, || [result])[0];
        }
        Values::from_elem(result, 1)
    }
}

/// At each place, the element of this rank among some arrays of one shape, which hold integers or floats.
pub(super) fn selected(arrays: &[AnyArray], rank: usize) -> Result<AnyArray> {
    // Functions are told apart by their addresses. There are only so many counts and ranks.
    static KNOWN: Mutex<Vec<&'static Selection>> = Mutex::new(Vec::new());
    let model = arrays[0].node()?;
    let parameters = vec![model.dtype; arrays.len()];
    let mut known = lock(&KNOWN);
    let function =
        known.iter().copied().find(|own| own.rank == rank && own.parameters == parameters).unwrap_or_else(|| {
            known.push(Box::leak(Box::new(Selection { parameters, rank })));
            known[known.len() - 1]
        });
    drop(known);
    let operands = arrays.iter().map(|array| array.node().cloned().map(Source::Node)).collect::<Result<_>>()?;
    let op = Op::Call(Box::new(Callee { function, result: 0 }));
    Ok(AnyArray::new(Node::pending(model.queue, model.dtype, model.shape.clone(), op, operands)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_network_sorts_all_zeros_and_ones() {
        for count in 1..=13 {
            for bits in 0..1u32 << count {
                let mut keys: Vec<u32> = (0..count).map(|nth| bits >> nth & 1).collect();
                for (low, high) in super::pairs(count) {
                    if keys[low] > keys[high] {
                        keys.swap(low, high);
                    }
                }
                assert!(keys.is_sorted(), "{count} {bits:b}");
            }
        }
    }
}
