//! Builds a loop nest from the inside out. Each transformation goes around all that came before it, so their order is
//! that of the loops. Strides, divisors and the number of work-groups follow from it.

use crate::describe::Description;
use crate::describe::nest::{AXES, Binding, FUSED, Level, Schedule, Stack, Staging, Stepping, Tail};
use crate::describe::spec::{Axis, COLUMN, INNER, LinearId, Number, ROW};
use crate::size::Size;

pub(super) struct Nest<'k, 'a> {
    kernel: &'k mut Description<'a>,
    /// Its levels are innermost first until it is finished.
    schedule: Schedule,
    axes: [Progress; AXES],
    /// The turns of each loop over work-groups so far.
    groups: Vec<Size>,
}

/// How far an axis has been split.
#[derive(Clone, Copy)]
struct Progress {
    extent: Size,
    /// The elements that the loops so far cover, and so the stride of the next one.
    covered: Size,
    stride: Number,
}

impl<'k, 'a> Nest<'k, 'a> {
    pub fn new(kernel: &'k mut Description<'a>, sub_group_size: u32) -> Self {
        let extent = |axis| if axis == FUSED { Size::ONE } else { kernel.extent(axis) };
        let axes = std::array::from_fn(|axis| Progress {
            extent: extent(Axis::new(axis)),
            covered: Size::ONE,
            stride: Number::Fixed(1),
        });
        Self { kernel, schedule: Schedule::given(1, sub_group_size), axes, groups: Vec::new() }
    }

    fn push(mut self, level: Level) -> Self {
        let is_inner = matches!(
            level,
            Level::Loop { axis: INNER, .. } | Level::Bound { axis: INNER, .. } | Level::Align { axis: INNER, .. }
        );
        let schedule = &mut self.schedule;
        if is_inner && schedule.outer.is_empty() {
            schedule.inner.push(level)
        } else {
            schedule.outer.push(level)
        }
        self
    }

    fn add_loop(self, axis: Axis, binding: Binding) -> Self {
        let stride = self.axes[axis].stride;
        self.push(Level::Loop { axis, stride, binding })
    }

    /// Splits off a loop with a fixed number of turns.
    fn split(self, axis: Axis, turns: usize, binding: Binding) -> Self {
        let covered = self.axes[axis].covered.count() * turns;
        if turns == 1 { self } else { self.add_loop(axis, binding).fixed_tile(axis, covered) }
    }

    fn with_extent(mut self, axis: Axis) -> Self {
        if axis != INNER && self.schedule.extents[axis].is_none() {
            self.schedule.extents[axis] = Some(self.kernel.number(self.axes[axis].extent));
        }
        self
    }

    pub fn run(self, axis: Axis, len: usize, is_one_access: bool) -> Self {
        self.split(axis, len, Binding::Run { len, is_one_access })
    }

    pub fn unroll(self, axis: Axis, count: usize) -> Self {
        self.split(axis, count, Binding::Unrolled(count))
    }

    pub fn lanes(mut self, axis: Axis, count: usize) -> Self {
        let below = self.schedule.group_size;
        self.schedule.group_size *= count as u32;
        self.split(axis, count, Binding::Lanes { count: count as u32, below })
    }

    /// Goes through the rest of an axis, or of the tile that is chosen next.
    pub fn serial(self, axis: Axis, stepping: Stepping) -> Self {
        self.with_extent(axis).add_loop(axis, Binding::Serial(stepping))
    }

    /// Gives each work-group so much of an axis. The length comes with the launch.
    pub fn tile(mut self, axis: Axis, len: Size) -> Self {
        self.axes[axis].covered = len;
        self.axes[axis].stride = self.kernel.number(len);
        self
    }

    pub fn fixed_tile(mut self, axis: Axis, len: usize) -> Self {
        self.axes[axis].covered = len.into();
        self.axes[axis].stride = Number::Fixed(len as i64);
        self
    }

    /// Binds what is left of an axis to work-groups.
    pub fn groups(mut self, axis: Axis) -> Self {
        if let Some(&below) = self.groups.last() {
            if self.kernel.axes[axis].is_none() {
                return self;
            }
            self.schedule.radices.push(self.kernel.divisor(below));
        }
        let digit = self.groups.len();
        self.groups.push(self.axes[axis].extent.div_ceil(self.axes[axis].covered));
        self.add_loop(axis, Binding::Groups(digit))
    }

    /// Deals with the points past the end that the loops around this may give.
    pub fn bound(self, axis: Axis, tail: Tail) -> Self {
        self.with_extent(axis).push(Level::Bound { axis, tail })
    }

    pub fn mask(self, axis: Axis) -> Self {
        self.bound(axis, Tail::Mask { sure: 0 })
    }

    /// Unrolls an axis whose first copy is known to exist.
    pub fn stack(self, axis: Axis, count: usize, tail: Tail) -> Self {
        if count == 1 { self } else { self.bound(axis, tail).unroll(axis, count) }
    }

    /// Aligns the store with this index, if there is one. An axis then takes up to a step more.
    pub fn align(mut self, axis: Axis, index: Option<LinearId>) -> Self {
        let Some(index) = index else { return self };
        self.axes[axis].extent += self.schedule.group_size - 1;
        self.push(Level::Align { axis, index })
    }

    /// Makes one axis of what is left of the rows and the columns.
    pub fn fuse(mut self) -> Self {
        let [rows, columns] = [ROW, COLUMN].map(|axis| self.axes[axis]);
        let per_row = columns.extent.div_ceil(columns.covered);
        self.axes[FUSED].extent = rows.extent.div_ceil(rows.covered) * per_row;
        let per_row = self.kernel.axes[ROW].map(|_| self.kernel.divisor(per_row));
        self.push(Level::Unfuse { per_row, strides: [rows, columns].map(|axis| axis.covered.count()) })
    }

    /// Binds the columns and their inner loops of `len` steps to lanes, together. A step ends where the lanes and the
    /// inner loops next end together, so each of its points has the same places in those loops every time.
    pub fn flatten(mut self, len: usize, lanes: usize) -> Self {
        let columns = lanes >> len.trailing_zeros().min(lanes.ilog2());
        self.schedule.group_size *= lanes as u32;
        self.with_extent(COLUMN).push(Level::Flatten { columns, len }).fixed_tile(COLUMN, columns)
    }

    /// Gives each work-group a stack of rows, if there is one.
    pub fn share_rows(self, stack: Option<Stack>) -> Self {
        let Some(stack) = stack else { return self };
        self.with_extent(ROW).fixed_tile(ROW, stack.depth).push(Level::Stack(stack))
    }

    pub fn stage(self, staging: Staging) -> Self {
        self.push(Level::Stage(staging))
    }

    /// The kernel, its schedule, and the number of work-groups to launch.
    pub fn finish(mut self) -> (&'k Description<'a>, Schedule, Size) {
        self.schedule.outer.reverse();
        self.schedule.inner.reverse();
        (self.kernel, self.schedule, self.groups.into_iter().product())
    }
}
