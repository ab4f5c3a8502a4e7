//! An automatic queue's graph has the host's scatters, which count on running in order. This records them in a GPU's forms.

use frit_fusion::{ElementOp, Routine, ScatterOp, ValueId, Window, WindowAxis, sums_in_place};

use super::node::Node;
use super::record::Recording;
use crate::DType;
use crate::any::position_type;

/// To find the last value for each place, a GPU clears a number for every element. That is free up to so many, or so many for each value.
const FREELY_CLEARED: usize = 1 << 22;
const FREELY_CLEARED_PER_VALUE: usize = 64;

/// Whether a scatter into `base` has a form for a GPU.
pub(super) fn can_move(op: ScatterOp, base: &Node, places: &Node) -> bool {
    match op {
        ScatterOp::Any => true,
        ScatterOp::Last => base.size() <= FREELY_CLEARED.max(places.size().saturating_mul(FREELY_CLEARED_PER_VALUE)),
        _ => base.dtype.size() >= 4,
    }
}

impl Recording {
    fn filled(&mut self, dtype: DType, number: i64, shape: &[usize]) -> ValueId {
        let scalar = self.scalar(number as u64, dtype);
        self.tape.view(scalar, &Window::whole(&[]).broadcast(shape))
    }

    /// Records a scatter that [can move](can_move). `ids` are those of its base, its values and its places.
    pub(super) fn scatter_on_gpu(&mut self, op: ScatterOp, base: &Node, places: &Node, ids: [ValueId; 3]) -> ValueId {
        let [target, values, at] = ids;
        match op {
            ScatterOp::Last => {
                let only_last = self.only_last(base.size(), places, at);
                self.tape.scatter(ScatterOp::Any, [target, values, only_last])
            }
            ScatterOp::Add | ScatterOp::AddApart(_) if base.dtype.real().is_float() => {
                let gpu = self.gpu.expect("the recording is for a GPU");
                if sums_in_place(gpu, base.dtype, base.size(), places.size(), base.is_fresh()) {
                    self.tape.scatter(ScatterOp::AddInPlace, ids)
                } else {
                    self.tape.routine(Routine::ScatterSum, base.dtype, &base.shape, &[target, at, values])
                }
            }
            ScatterOp::AddApart(copies) => {
                let spread = self.spread(copies.into(), base.size(), places, at);
                self.tape.scatter(ScatterOp::Add, [target, values, spread])
            }
            _ => self.tape.scatter(op, ids),
        }
    }

    fn turns(&mut self, dtype: DType, places: &Node) -> ValueId {
        let counting = self.tape.iota(dtype, places.size());
        self.tape.reshape(counting, &places.shape)
    }

    /// The places, with -1 for each that comes again later.
    fn only_last(&mut self, len: usize, places: &Node, at: ValueId) -> ValueId {
        let dtype = position_type(places.size());
        let turns = self.turns(dtype, places);
        let cleared = self.filled(dtype, 0, &[len]);
        let latest = self.tape.scatter(ScatterOp::Max, [cleared, turns, at]);
        let index = self.tape.index(position_type(len), at, len, false);
        let mut window = Window::whole(&[len]);
        window.axes = places.shape.iter().map(|&extent| WindowAxis::repeat(extent)).collect();
        let own = self.tape.gather(dtype, &window, &[0], &[latest, index]);
        let is_last = self.tape.element(ElementOp::Eq, DType::Bool, &[own, turns]);
        let dropped = self.scalar(u64::MAX, places.dtype);
        self.tape.element(ElementOp::Select, places.dtype, &[is_last, at, dropped])
    }

    /// Places in a target of `len` elements, at which neighbouring values go to different ones of its copies.
    fn spread(&mut self, copies: usize, len: usize, places: &Node, at: ValueId) -> ValueId {
        let dtype = DType::I64;
        let turns = self.turns(dtype, places);
        let [mask, stride, dropped] = [copies - 1, len / copies, usize::MAX].map(|x| self.scalar(x as u64, dtype));
        let at = self.tape.element(ElementOp::Cast, dtype, &[at]);
        let copy = self.tape.element(ElementOp::And, dtype, &[turns, mask]);
        let start = self.tape.element(ElementOp::Mul, dtype, &[copy, stride]);
        let moved = self.tape.element(ElementOp::Add, dtype, &[at, start]);
        let is_dropped = self.tape.element(ElementOp::Eq, DType::Bool, &[at, dropped]);
        self.tape.element(ElementOp::Select, dtype, &[is_dropped, at, moved])
    }
}
