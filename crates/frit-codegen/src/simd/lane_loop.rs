//! Scalar code for each lane in turn, through scratch memory: the way to do what has no vector instruction.

use frit_ir::{Binary, Type, Value, Values};

use super::control::WORD;
use super::lowering::{Form, Lowering};
use super::memory::Address;
use super::{Element, Op, Operand, Target};

/// Three inputs and a result.
pub(super) const STAGED_VALUES: usize = 4;

/// The lanes that take a turn.
#[derive(Clone, Copy)]
pub(super) struct Turns {
    pub bits: Operand,
    /// Whether a turn is so short that a loop would double its time. Then all lanes together get straight code.
    pub is_unrolled: bool,
}

impl Turns {
    pub fn in_loop(bits: Operand) -> Self {
        Self { bits, is_unrolled: false }
    }

    pub fn unrolled(bits: Operand) -> Self {
        Self { bits, is_unrolled: true }
    }
}

impl<T: Target> Lowering<'_, T> {
    /// The address of a lane of the staged value with this number.
    pub fn staged(&mut self, number: usize, ty: Type, lane: Operand) -> Address {
        let stride = 8 * self.lane_count();
        let offset = self.staging.unwrap_or_else(|| self.function().scratch.reserve(STAGED_VALUES * stride));
        self.staging = Some(offset);
        let element = Element { dtype: ty.dtype(), displacement: (number * stride) as i32 };
        let at = |index| Address { element, operands: [Operand::Scratch(offset), index] };
        if let Operand::Integer(lane) = lane { at(Operand::Integer(0)).advance(lane) } else { at(lane) }
    }

    fn stage(&mut self, number: usize, value: Value) {
        let address = self.staged(number, self.held(value).ty, Operand::Integer(0));
        let all = self.function().all_lanes();
        let parts = self.lanes(value);
        self.store_consecutive(address, all, &parts, false);
    }

    /// Runs `body` on the index and the inputs of each of these lanes, lowest first.
    pub fn for_each_lane<const N: usize>(
        &mut self,
        Turns { bits, is_unrolled }: Turns,
        inputs: [Value; N],
        body: impl Fn(&mut Self, Operand, [Operand; N]),
    ) {
        let uniform = inputs.map(|input| self.held(input).uniform.then(|| self.scalar(input)));
        (0..N).filter(|&number| uniform[number].is_none()).for_each(|number| self.stage(number, inputs[number]));
        let turn = |this: &mut Self, lane| {
            let scalars = std::array::from_fn(|number| {
                let address = this.staged(number, this.held(inputs[number]).ty, lane);
                uniform[number].unwrap_or_else(|| this.load_scalar(address))
            });
            body(this, lane, scalars);
        };
        if !is_unrolled {
            return self.loop_over_lanes(bits, turn);
        }
        let unrolled = |this: &mut Self| {
            (0..this.lane_count() as i64).for_each(|lane| turn(this, Operand::Integer(lane)));
            Values::new()
        };
        self.if_full(bits, &[], unrolled, |this| {
            this.loop_over_lanes(bits, turn);
            Values::new()
        });
    }

    fn loop_over_lanes(&mut self, bits: Operand, turn: impl FnOnce(&mut Self, Operand)) {
        let bits = self.scalar_value(WORD.ty, bits);
        let head = |this: &mut Self, left: &[Value]| {
            let left = this.scalar(left[0]);
            this.any_bit(left)
        };
        self.repeat(&[WORD], &[bits], head, |this, left| {
            let bits = this.scalar(left[0]);
            let lane = this.scalar_op(Op::FirstLane, &[bits]);
            turn(this, lane);
            let one = this.constant(WORD.ty, 1);
            let below = this.binary(Binary::Sub, left[0], one);
            Values::from_elem(this.binary(Binary::And, left[0], below), 1)
        });
    }

    /// What `body` gives for the inputs of each of these lanes, and zero in the others.
    pub fn map_each_lane<const N: usize>(
        &mut self,
        ty: Type,
        turns: Turns,
        inputs: [Value; N],
        body: impl Fn(&mut Self, [Operand; N]) -> Operand,
    ) -> Value {
        let all = self.function().all_lanes();
        if turns.bits != all {
            let zero = self.constant(ty, 0);
            self.stage(N, zero);
        }
        self.for_each_lane(turns, inputs, |this, lane, scalars| {
            let result = body(this, scalars);
            let address = this.staged(N, ty, lane);
            this.store_scalar(address, result);
        });
        let address = self.staged(N, ty, Operand::Integer(0));
        let parts = self.load_consecutive(address, all);
        self.value(ty, false, Form::Lanes(parts))
    }
}
