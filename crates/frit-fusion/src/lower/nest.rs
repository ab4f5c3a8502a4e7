//! Lowers the levels of a loop nest, from the outside in, and so gives each work-item its points.
//!
//! Masks are written `lane < what is left`, which a CPU computes with a few scalar instructions.

use frit_ir::{Value, Values};

use super::{Lowering, Point};
use crate::cut::index::AxisSet;
use crate::describe::nest::{AXES, Binding, FUSED, Level, Stepping, Tail};
use crate::describe::spec::{Axis, BATCH, COLUMN, INNER, LinearId, ROW};

/// The axes of a mask that holds back effects, and no load: no term depends on this one.
const NO_LOADS: AxisSet = 1 << (AxisSet::BITS - 1);

/// The rows between a store that can't stream and its prefetch.
pub(super) const ROWS_AHEAD: usize = 3;

/// What is done at the innermost level: it gets the points, and the state that a loop carries.
pub(super) type Visit<'v> = &'v dyn Fn(&Cursor, &mut [Point], &[Value]) -> Values;

/// How far a nest has been entered.
#[derive(Clone)]
pub(super) struct Cursor<'p> {
    /// The points outside the nest. Each position has a point for each, and these follow each other.
    outer: &'p [Point],
    /// The body's axis for which the nest's inner one stands.
    inner_axis: Axis,
    /// One for each copy of the code.
    positions: Vec<Position>,
    pub spans: [Span; AXES],
}

#[derive(Clone)]
struct Position {
    places: [Option<Place>; AXES],
    masks: Vec<(AxisSet, Value)>,
    /// See [`Point::past_column`].
    past_column: Option<Value>,
}

/// An index, as the sum of what the lanes share, what each has of its own, and what the copy adds.
#[derive(Clone, Copy)]
struct Place {
    shared: Value,
    own: Option<Value>,
    offset: Value,
    /// Which of the unrolled copies this is.
    copy: usize,
}

/// What is left of an axis.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: Value,
    /// Set once a work-group has its part.
    len: Option<Value>,
    /// No point lies at this or beyond.
    pub end: Option<Value>,
    /// The factor of unrolled copies' strides.
    pub gap: Value,
    /// Whether `start` may be negative.
    starts_early: bool,
    /// Whether the step at hand is full, or gets its masks from elsewhere.
    pub needs_no_mask: bool,
}

impl Span {
    /// Keeps only this part.
    pub fn narrow(&mut self, start: Value, end: Value) {
        *self = Self { start, len: None, end: Some(end), ..*self };
    }
}

impl Cursor<'_> {
    /// The index of the first lane of the first copy.
    pub fn first(&self, axis: Axis) -> Value {
        self.positions[0].places[axis].expect("the axis is the nest's").shared
    }

    fn axes_of(&self, axis: Axis) -> AxisSet {
        match axis {
            INNER => self.inner_axis.bit(),
            FUSED => ROW.bit() | COLUMN.bit(),
            _ => axis.bit(),
        }
    }

    fn places(&mut self, axis: Axis) -> impl Iterator<Item = &mut Place> {
        self.positions.iter_mut().filter_map(move |position| position.places[axis].as_mut())
    }

    pub fn move_to(&mut self, axis: Axis, first: Value) {
        self.places(axis).for_each(|place| place.shared = first);
    }
}

impl Lowering<'_> {
    pub(super) fn local_id(&self) -> Value {
        self.b.convert(self.index_type, self.b.local_id())
    }

    /// The quotient and the remainder by a power of two.
    pub(super) fn split(&self, value: Value, size: u32) -> (Value, Value) {
        (self.b.shr(value, self.int(size.ilog2() as usize)), self.b.and(value, self.int(size as usize - 1)))
    }

    /// The digit of the work-item's number that counts to `count`, above those that count to `below`.
    pub(super) fn lane(&self, count: u32, below: u32) -> Value {
        let high = if below == 1 { self.local_id() } else { self.split(self.local_id(), below).0 };
        if count * below >= self.schedule.group_size { high } else { self.split(high, count).1 }
    }

    fn group_digit(&self, nth: usize) -> Value {
        let group = self.group.get().unwrap_or_else(|| self.b.convert(self.index_type, self.b.group_id()));
        let radices = &self.schedule.radices;
        let rest = radices[..nth].iter().fold(group, |rest, &radix| self.divide(rest, radix).0);
        radices.get(nth).map_or(rest, |&radix| self.divide(rest, radix).1)
    }

    fn place_at(&self, index: Value) -> Place {
        Place { shared: index, own: None, offset: self.int(0), copy: 0 }
    }

    fn index_of(&self, place: Place) -> Value {
        self.b.add(place.own.map_or(place.shared, |own| self.b.add(place.shared, own)), place.offset)
    }

    /// Each copy's index, less the start of the work-group's part.
    pub(super) fn within_tile(&self, cursor: &Cursor, axis: Axis) -> Vec<Value> {
        let start = cursor.spans[axis].start;
        let places = cursor.positions.iter().filter_map(|position| position.places[axis]);
        let from_start = |shared| if shared == start { self.int(0) } else { self.b.sub(shared, start) };
        places.map(|place| self.index_of(Place { shared: from_start(place.shared), ..place })).collect()
    }

    fn cursor<'p>(&self, outer: &'p [Point], axes: &[Axis], inner_axis: Axis) -> Cursor<'p> {
        let zero = self.int(0);
        let places = std::array::from_fn(|axis| axes.contains(&Axis::new(axis)).then(|| self.place_at(zero)));
        let spans = self.schedule.extents.map(|extent| Span {
            start: zero,
            len: None,
            end: extent.map(|extent| self.number(extent)),
            gap: self.int(1),
            starts_early: false,
            needs_no_mask: false,
        });
        Cursor { outer, inner_axis, positions: vec![Position { places, masks: Vec::new(), past_column: None }], spans }
    }

    /// A cursor for a part of one of the body's loops, at these points.
    pub(super) fn along<'p>(&self, outer: &'p [Point], axis: Axis, [start, end]: [Value; 2]) -> Cursor<'p> {
        let mut cursor = self.cursor(outer, &[INNER], axis);
        cursor.spans[INNER].start = start;
        cursor.spans[INNER].end = Some(end);
        cursor.move_to(INNER, start);
        cursor
    }

    /// Writes the whole kernel.
    pub(super) fn lay_out(&self, origin: Point) {
        let origin = [origin];
        let cursor = self.cursor(&origin, &[BATCH, ROW, COLUMN, FUSED], INNER);
        // On a CPU the work-group is one sub-group, which runs in lockstep and stores a uniform value just once.
        let team = self.schedule.team().filter(|_| self.schedule.group_size > self.schedule.sub_group_size);
        let leader = team.map(|team| self.b.eq(self.lane(team, 1), self.int(0)));
        self.enter(&self.schedule.outer, cursor, &[], &|_, points, _| {
            self.finish_points(points, leader);
            Values::new()
        });
    }

    pub(super) fn points(&self, cursor: &Cursor) -> Vec<Point> {
        let point = |position: &Position, outer: &Point| {
            let mut point = outer.clone();
            for (axis, place) in [BATCH, ROW, COLUMN, cursor.inner_axis].into_iter().zip(position.places) {
                point.axes[axis] = place.map(|place| self.index_of(place)).or(point.axes[axis]);
            }
            if let Some(column) = position.places[COLUMN] {
                point.first_column = column.own.filter(|_| self.schedule.is_simd).map(|_| column.shared);
                point.past_column = position.past_column;
                point.is_interior = cursor.spans[COLUMN].needs_no_mask;
            }
            point.masks.extend(&position.masks);
            point
        };
        let pairs =
            cursor.positions.iter().flat_map(|position| cursor.outer.iter().map(move |outer| (position, outer)));
        pairs.map(|(position, outer)| point(position, outer)).collect()
    }

    /// The end of what is left of an axis.
    pub(super) fn end_of(&self, cursor: &Cursor, axis: Axis) -> Value {
        let Span { start, len, end, .. } = cursor.spans[axis];
        let end = end.expect("an axis with a serial loop has an extent");
        len.map_or(end, |len| self.b.min(self.b.add(start, len), end))
    }

    /// Goes through some levels, and visits the points inside them. Gives the state that the last visit gave.
    pub(super) fn enter(&self, levels: &[Level], mut cursor: Cursor, state: &[Value], visit: Visit) -> Values {
        let Some((level, inside)) = levels.split_first() else {
            return visit(&cursor, &mut self.points(&cursor), state);
        };
        match *level {
            Level::Loop { binding: Binding::Serial(Stepping::Hoisted { spreads }), .. } => {
                self.reduce_in_bands(spreads, inside, &cursor, visit)
            }
            Level::Loop { axis, stride, binding: Binding::Serial(ref stepping) } => {
                self.serial(axis, self.number(stride), stepping, cursor, state, &|cursor, state| {
                    self.enter(inside, cursor, state, visit)
                })
            }
            Level::Bound { axis, tail: Tail::Branch } => {
                let exists = self.b.lt(cursor.first(axis), self.end_of(&cursor, axis));
                self.b.if_else(exists, || self.enter(inside, cursor, state, visit), || Values::from_slice(state))
            }
            Level::Stack(ref stack) => self.stack(stack, inside, cursor, visit),
            Level::Stage(ref staging) => self.stage(staging, inside, cursor, visit),
            _ => {
                self.apply(level, &mut cursor);
                self.enter(inside, cursor, state, visit)
            }
        }
    }

    /// Goes through a level that has no control flow.
    pub(super) fn apply(&self, level: &Level, cursor: &mut Cursor) {
        let b = self.b;
        match *level {
            Level::Loop { axis, stride, ref binding } => self.bind(axis, self.number(stride), binding, cursor),
            Level::Bound { axis, tail } => self.bound(axis, tail, cursor),
            Level::Align { axis, index } => {
                let early = self.align_row(index, &self.points(cursor)[0], axis);
                let start = b.sub(cursor.spans[axis].start, early);
                cursor.spans[axis].start = start;
                cursor.spans[axis].starts_early = true;
            }
            Level::Unfuse { per_row, strides } => {
                for position in &mut cursor.positions {
                    let nth = self.index_of(position.places[FUSED].expect("the axis is the nest's"));
                    let (row, column) = per_row.map_or((self.int(0), nth), |per_row| self.divide(nth, per_row));
                    position.places[ROW] = Some(self.place_at(b.mul(row, self.int(strides[0]))));
                    position.places[COLUMN] = Some(self.place_at(b.mul(column, self.int(strides[1]))));
                }
            }
            Level::Flatten { columns, len } => self.flatten(columns, len, cursor),
            Level::Stack(_) => unreachable!("it is control flow"),
            Level::Stage(_) => unreachable!("it has a barrier"),
        }
    }

    fn bind(&self, axis: Axis, stride: Value, binding: &Binding, cursor: &mut Cursor) {
        let b = self.b;
        match *binding {
            Binding::Groups(digit) => {
                let start = b.mul(self.group_digit(digit), stride);
                cursor.spans[axis].start = start;
                cursor.spans[axis].len = Some(stride);
                cursor.move_to(axis, start);
            }
            Binding::Lanes { count, below } => {
                let own = b.mul(self.lane(count, below), stride);
                cursor.places(axis).for_each(|place| place.own = Some(own));
            }
            Binding::Unrolled(count) | Binding::Run { len: count, .. } => {
                let stride = b.mul(stride, cursor.spans[axis].gap);
                let copy = |position: &Position, copy: usize| {
                    let mut position = position.clone();
                    let place = position.places[axis].as_mut().expect("the axis is the nest's");
                    place.offset = b.add(place.offset, b.mul(stride, self.int(copy)));
                    place.copy = copy;
                    position
                };
                let positions = cursor.positions.iter();
                cursor.positions = positions.flat_map(|position| (0..count).map(|nth| copy(position, nth))).collect();
            }
            Binding::Serial(_) => unreachable!("it is control flow"),
        }
    }

    fn bound(&self, axis: Axis, tail: Tail, cursor: &mut Cursor) {
        let b = self.b;
        let span = cursor.spans[axis];
        let axes = cursor.axes_of(axis);
        let end = span.end.expect("a bounded axis has an extent");
        for position in cursor.positions.iter_mut().filter(|_| !span.needs_no_mask) {
            let place = position.places[axis].expect("the axis is the nest's");
            let is_before_end = || match place.own {
                // A fused index is needed whole anyway.
                Some(own) if axis != FUSED => b.lt(own, b.sub(b.sub(end, place.shared), place.offset)),
                _ => b.lt(self.index_of(place), end),
            };
            match tail {
                Tail::Mask { sure } => {
                    let has_begun = |own| b.le(b.neg(b.add(place.shared, place.offset)), own);
                    let before_end = (place.copy >= sure).then(is_before_end);
                    let after_start = place.own.filter(|_| span.starts_early).map(has_begun);
                    let both = before_end.into_iter().chain(after_start).reduce(|x, y| b.and(x, y));
                    position.masks.extend(both.map(|mask| (axes, mask)));
                }
                Tail::Clamp if place.copy == 0 => {}
                Tail::Clamp => {
                    position.masks.push((NO_LOADS, is_before_end()));
                    position.places[axis] = Some(self.place_at(b.min(self.index_of(place), b.sub(end, self.int(1)))));
                }
                Tail::Branch => unreachable!("it is control flow"),
            }
        }
    }

    fn flatten(&self, columns: usize, len: usize, cursor: &mut Cursor) {
        let b = self.b;
        let lane = self.local_id();
        let span = cursor.spans[COLUMN];
        let end = span.end.expect("the columns have an extent");
        let left = b.mul(b.sub(end, cursor.first(COLUMN)), self.int(len));
        let at = |skipped: usize| {
            let mut position = cursor.positions[0].clone();
            let place = b.add(lane, self.int(skipped % len));
            let in_row = b.sub(place, b.mul(b.div(place, self.int(len)), self.int(len)));
            position.places[INNER] = Some(self.place_at(in_row));
            position.past_column = Some(b.add(lane, self.int(skipped)));
            position
                .masks
                .extend((!span.needs_no_mask).then(|| (COLUMN.bit(), b.lt(lane, b.sub(left, self.int(skipped))))));
            position
        };
        cursor.positions = (0..columns * len).step_by(self.schedule.group_size as usize).map(at).collect();
    }

    /// A loop in time. `step` gets the cursor at each step, and the state.
    fn serial<'p>(
        &self,
        axis: Axis,
        stride: Value,
        stepping: &Stepping,
        mut cursor: Cursor<'p>,
        state: &[Value],
        step: &dyn Fn(Cursor<'p>, &[Value]) -> Values,
    ) -> Values {
        let b = self.b;
        let Span { start, starts_early, .. } = cursor.spans[axis];
        let end = self.end_of(&cursor, axis);
        cursor.spans[axis].end = Some(end);
        let step = |first: Value, is_full: bool, state: &[Value]| {
            let mut cursor = cursor.clone();
            cursor.move_to(axis, first);
            cursor.spans[axis].needs_no_mask |= is_full;
            step(cursor, state)
        };
        let Stepping::Peeled(interior) = stepping else {
            return b.for_loop([start, end, stride], state, |first, state| step(first, false, state));
        };
        // A row outside the interior has no full steps.
        let interior = interior.as_ref().map(|interior| {
            let [top, bottom] = interior.rows.map(|bound| self.number(bound));
            let [left, right] = interior.columns.map(|bound| self.number(bound));
            let row = cursor.first(ROW);
            [left, b.select(b.and(b.le(top, row), b.lt(row, bottom)), right, self.int(0))]
        });
        let advance = |is_full, carried: &[Value]| -> Values {
            std::iter::once(b.add(carried[0], stride)).chain(step(carried[0], is_full, &carried[1..])).collect()
        };
        let first_full = interior.map(|[first, _]| first).or(starts_early.then(|| self.int(0)));
        let full_then_partial = |carried: &[Value]| {
            let mut last_full = b.sub(interior.map_or(end, |[_, last]| b.min(end, last)), stride);
            if let Some(first_full) = first_full {
                last_full = b.select(b.lt(carried[0], first_full), b.sub(carried[0], stride), last_full);
            }
            let is_full = |carried: &[Value]| b.le(carried[0], last_full);
            let full_steps = || b.while_loop(carried, is_full, |carried| advance(true, carried));
            let carried = match interior {
                // A load that has lost its guard must not be moved to a row outside the interior.
                Some(_) => b.if_else(is_full(carried), full_steps, || Values::from_slice(carried)),
                None => full_steps(),
            };
            b.if_else(b.lt(carried[0], end), || advance(false, &carried), || carried.clone())
        };
        let carried: Values = std::iter::once(start).chain(state.iter().copied()).collect();
        let carried = match first_full {
            Some(_) => b.while_loop(&carried, |carried| b.lt(carried[0], end), full_then_partial),
            None => full_then_partial(&carried),
        };
        carried[1..].into()
    }

    /// How far a streaming store's index is past a multiple of the lanes, at the start of a row along an axis. The step
    /// in which two rows meet can't stream, so its lines are prefetched for a later row.
    fn align_row(&self, index: LinearId, point: &Point, axis: Axis) -> Value {
        let b = self.b;
        let last_lane = self.int(self.schedule.group_size as usize - 1);
        let start = |row: Value| {
            let mut point = point.clone().with(ROW, row).with(axis, self.int(0));
            point.atoms.raw.fill(None);
            self.linear(index, &mut point)
        };
        let row = point.axes[ROW].expect("only rows are aligned");
        let later = start(b.add(row, self.int(ROWS_AHEAD)));
        for store in self.body.stores.iter().filter(|store| store.streaming && store.index == index) {
            b.prefetch(self.buffers[store.buffer], b.add(b.sub(later, b.and(later, last_lane)), self.local_id()));
        }
        b.and(start(row), last_lane)
    }
}
