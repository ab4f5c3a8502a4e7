//! Makes random steps of the kinds in `indexed`.

use frit::{DType, Scatter, Side};

use crate::generate::Program;
use crate::indexed::{Choice, Indexed};
use crate::naive::{Cell, Dense};
use crate::program::Step;

/// The reference takes a few seconds for so many multiplications or comparisons.
const MOST_WORK: usize = 1 << 21;

impl Program {
    /// Indices below `extent` with about this shape: often computed, and often with many repeats.
    fn indices(&mut self, extent: usize, shape: &[usize]) -> usize {
        let reach = self.pick(&[extent, extent, extent.min(3)]) as i128;
        let dtype = self.pick(&[DType::I32, DType::I64, DType::I64, DType::U32, DType::U64, DType::I8, DType::U16]);
        let reach = reach.min(if dtype.size() < 4 { 127 } else { reach });
        if self.rng.bool() {
            let any = self.partner(dtype, shape, true);
            let any = self.push(Step::Broadcast(any, shape.to_vec()));
            return self.push(Step::WithScalar("rem", any, Cell::Int(reach)));
        }
        let least = if dtype.is_signed() { -reach } else { 0 };
        let indices = Dense::from_fn(dtype, shape, |_| Cell::Int(self.rng.i128(least..reach)));
        self.push(Step::Upload(indices))
    }

    /// A way to choose elements of an array that isn't empty, and the indices for it.
    fn choice(&mut self, a: usize) -> (Choice, Vec<usize>) {
        let mut shape = self.expected[a].shape.clone();
        let size = self.expected[a].cells.len();
        let axis = self.rng.usize(..shape.len());
        let kind = self.rng.u8(..3);
        let axes = if kind == 2 { 0..axis + 1 } else { axis..axis + 1 };
        let room = (self.most_elements * shape[axes.clone()].iter().product::<usize>() / size).max(1);
        let count = self.pick(&[0, 1, 2, 5, 33, room / 3, room, room, room]).min(room);
        let picked = match self.rng.u8(..6) {
            0 => vec![],
            1 if shape.len() < 5 => vec![count / 3, count.min(3)],
            _ => vec![count],
        };
        match kind {
            0 => (Choice::Axis(axis), vec![self.indices(shape[axis], &picked)]),
            1 => {
                let extent = shape[axis];
                shape.iter_mut().for_each(|extent| *extent = if self.rng.u8(..5) == 0 { 1 } else { *extent });
                shape[axis] = count;
                (Choice::Along(axis), vec![self.indices(extent, &shape)])
            }
            _ => (
                Choice::At(axis + 1),
                axes.map(|axis| self.indices(shape[axis], &picked[picked.len().min(axis % 2)..])).collect(),
            ),
        }
    }

    fn product(&mut self, a: usize) -> (Indexed, Vec<usize>) {
        let dtype = self.expected[a].dtype;
        let mut shape = self.expected[a].shape.clone();
        let size = self.expected[a].cells.len().max(1);
        let last = shape.len() - 1;
        let most = (MOST_WORK / size).min(4 * self.most_elements * shape[last].max(1) / size).max(1);
        (shape[last - 1], shape[last]) = (shape[last], self.pick(&[1, 3, 17, 64, 70, 131]).min(most));
        let other = self.partner(dtype, &shape, true);
        let first = if self.expected[other].shape.len() > 2 { 0 } else { last - 1 };
        let other = self.push(Step::Broadcast(other, shape[first..].to_vec()));
        let factors = [a, other].map(|factor| self.exact(factor, shape[last - 1] > 50_000));
        (Indexed::Matmul, factors.into())
    }

    pub fn indexed(&mut self, a: usize) -> usize {
        let dtype = self.expected[a].dtype;
        let shape = self.expected[a].shape.clone();
        let size = self.expected[a].cells.len();
        if shape.is_empty() {
            return self.push(Step::Reshape(a, vec![1]));
        }
        let axis = self.rng.usize(..shape.len());
        let flags = [(); 2].map(|()| self.rng.bool());
        let (operation, operands) = match self.rng.u8(..20) {
            0..4 if size > 0 => {
                let (choice, indices) = self.choice(a);
                (Indexed::Take(choice), [vec![a], indices].concat())
            }
            4..8 if size > 0 => {
                let how = self.pick(&[Scatter::Overwrite, Scatter::Add, Scatter::Min, Scatter::Max]);
                let (choice, indices) = self.choice(a);
                let a = if matches!(how, Scatter::Min | Scatter::Max) { self.ordered(a) } else { a };
                let chosen = choice
                    .positions(&self.expected[a], &indices.iter().map(|&id| &self.expected[id]).collect::<Vec<_>>());
                let values = self.partner(self.expected[a].dtype, &chosen.shape, true);
                let [a, values] = [a, values].map(|id| if how == Scatter::Add { self.exact(id, false) } else { id });
                (Indexed::Scatter(choice, how), [vec![a], indices, vec![values]].concat())
            }
            8..11 => {
                let a = if flags[0] { self.ordered(a) } else { a };
                (Indexed::Scan { is_product: flags[0], axis }, vec![self.exact(a, flags[0])])
            }
            11 => {
                let len = self.pick(&[0, 1, 2, 16, 17, self.most_elements / 2]);
                let side = self.pick(&[Side::Left, Side::Right]);
                let a = self.ordered(a);
                let keys = self.fresh(dtype.real(), &[len.max(1)]);
                let keys = self.push(Step::Slice(keys, vec![(0, 1, Some(len))]));
                let sort = Indexed::Sort { axis: 0, descending: false, gives_positions: false, top: None };
                (Indexed::Search(side), vec![self.push(Step::Indexed(sort, vec![keys])), a])
            }
            12 => {
                let len = self.pick(&[1, 16, 17, 300]).min(MOST_WORK / size.max(1)).max(1);
                let flat = self.push(Step::Reshape(a, vec![size]));
                let candidates = self.fresh(dtype, &[len]);
                let own = self.push(Step::Slice(flat, vec![(0, 1, Some(size.min(len / 2)))]));
                (Indexed::IsIn, vec![a, self.push(Step::Concat(vec![candidates, own], 0))])
            }
            13 => {
                let leading = &shape[..if flags[0] { shape.len() } else { axis }];
                let mask = self.partner(DType::Bool, leading, true);
                (Indexed::TakeWhere, vec![a, self.push(Step::Broadcast(mask, leading.to_vec()))])
            }
            14 => (
                if flags[0] && flags[1] { Indexed::Nonzero(axis) } else { Indexed::Unique(self.rng.usize(..4)) },
                vec![a],
            ),
            15..17 if shape.len() > 1 => self.product(a),
            kind => {
                let top = (kind == 17).then(|| self.pick(&[0, 1, 3, 40]).min(shape[axis]));
                (
                    Indexed::Sort { axis, descending: flags[0] || top.is_some(), gives_positions: flags[1], top },
                    vec![self.ordered(a)],
                )
            }
        };
        self.push(Step::Indexed(operation, operands))
    }
}
