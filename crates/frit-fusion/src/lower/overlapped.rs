//! Several time steps in one launch on a GPU. A work-group brings a tile of each changing array to local memory, and takes
//! the steps there. Each step spoils the tile's rim, so tiles overlap, and only their cores are written back.

use frit_ir::{Builder, Kernel, MemoryId, Type, Value};

use super::{Lowering, Point};
use crate::describe::nest::Schedule;
use crate::describe::overlapped::{Overlapped, Sweep, SweepBuffer};
use crate::describe::spec::{COLUMN, ROW};

/// The work-group's tile along one axis.
#[derive(Clone, Copy)]
struct Span {
    /// Where it starts in the arrays. That may be before them.
    start: Value,
    /// Where its core starts and ends.
    core: [Value; 2],
    /// The length of the ring, if the axis is one.
    ring: Option<Value>,
}

/// One of a work-item's elements.
struct Element {
    /// Its place in the tile, less the work-item's first.
    offset: i64,
    /// Its row and its column, after they wrap around.
    wrapped: [Value; 2],
}

struct Writer<'a> {
    b: &'a Builder,
    spec: &'a Overlapped,
    spans: [Span; 2],
    tiles: Vec<MemoryId>,
    /// The place of the work-item's first element in each tile's memory.
    first: Value,
    /// That element's row and column before they wrap around, and how far each next one is.
    origin: [Value; 2],
    step: [usize; 2],
    elements: Vec<Element>,
}

impl Overlapped {
    /// Takes its arguments in the order that [`Overlapped`] gives.
    pub fn lower(&self) -> Kernel {
        let builder = Builder::new("overlapped_steps", self.group_size, self.sub_group_size);
        let b = &builder;
        let number = || b.scalar(Type::I32);
        let int = |value: usize| b.int(Type::I32, value as i64);
        let [turns, across] = [(); 2].map(|()| number());
        let down = b.div(b.group_id(), across);
        let spans =
            [(down, self.wraps[0]), (b.sub(b.group_id(), b.mul(down, across)), self.wraps[1])].map(|(nth, wraps)| {
                let [core, rim, extent] = [(); 3].map(|()| number());
                let first = b.mul(nth, core);
                Span { start: b.sub(first, rim), core: [first, b.add(first, core)], ring: wraps.then_some(extent) }
            });

        // A work-item has a stack of elements in one column, or in a single row every so many.
        let [height, width] = self.shape;
        let points = height * width / self.group_size as usize;
        let row_width = width.min(self.group_size as usize);
        let own = [
            b.mul(b.shr(b.local_id(), int(row_width.ilog2() as usize)), int(points)),
            b.and(b.local_id(), int(row_width - 1)),
        ];
        let origin = [0, 1].map(|axis| b.add(spans[axis].start, own[axis]));
        let step = if height > 1 { [1, 0] } else { [0, row_width] };
        let element = |nth: usize| {
            let steps = step.map(|step| step * nth);
            let unwrapped: [Value; 2] = [0, 1].map(|axis| b.add(origin[axis], int(steps[axis])));
            let wrapped = [0, 1].map(|axis| {
                let x = unwrapped[axis];
                spans[axis].ring.map_or(x, |ring| {
                    b.select(b.lt(x, int(0)), b.add(x, ring), b.select(b.lt(x, ring), x, b.sub(x, ring)))
                })
            });
            Element { offset: (steps[0] * width + steps[1]) as i64, wrapped }
        };
        let writer = Writer {
            b,
            spec: self,
            spans,
            tiles: self
                .tiles
                .iter()
                .map(|tile| b.local(tile.dtype, (height * width + 2 * self.margin) as u32))
                .collect(),
            first: b.add(b.add(b.mul(own[0], int(width)), own[1]), int(self.margin)),
            origin,
            step,
            elements: (0..points).map(element).collect(),
        };
        writer.write(turns);
        builder.finish()
    }
}

impl Writer<'_> {
    fn int(&self, value: i64) -> Value {
        self.b.int(Type::I32, value)
    }

    fn is_below(&self, x: Value, extent: Value) -> Value {
        self.b.lt(self.b.bitcast(Type::U32, x), self.b.bitcast(Type::U32, extent))
    }

    fn place(&self, element: &Element) -> Value {
        self.b.add(self.first, self.int(element.offset))
    }

    fn write(&self, turns: Value) {
        let b = self.b;
        let mut outputs = Vec::new();
        for (tile, &local) in self.spec.tiles.iter().zip(&self.tiles) {
            let [rows, columns] = [(); 2].map(|()| b.scalar(Type::I32));
            let access = move |[row, column]: [Value; 2]| {
                (b.add(b.mul(row, columns), column), b.and(self.is_below(row, rows), self.is_below(column, columns)))
            };
            if tile.is_loaded {
                let memory = b.buffer(tile.dtype, false);
                let load = |element: &Element| {
                    let (index, mask) = access(element.wrapped);
                    b.load(memory, index, Some(mask))
                };
                let loaded: Vec<Value> = self.elements.iter().map(load).collect();
                self.elements
                    .iter()
                    .zip(loaded)
                    .for_each(|(element, value)| b.store(local, self.place(element), None, value));
            }
            outputs.extend(tile.is_stored.then(|| (local, b.buffer(tile.dtype, true), access)));
        }
        b.barrier();
        b.for_loop([self.int(0), turns, self.int(1)], &[], |turn, _| {
            self.spec.sweeps.iter().for_each(|sweep| self.sweep(sweep, turn));
            []
        });
        // Stores wait for nothing, so they can be a loop, which compiles sooner.
        b.for_loop([self.int(0), self.int(self.elements.len() as i64), self.int(1)], &[], |nth, _| {
            let steps = self.step.map(|step| b.mul(nth, self.int(step as i64)));
            let unwrapped = [0, 1].map(|axis| b.add(self.origin[axis], steps[axis]));
            let place = b.add(self.first, b.add(b.mul(steps[0], self.int(self.spec.shape[1] as i64)), steps[1]));
            let in_core = |axis: usize| {
                let [first, end] = self.spans[axis].core;
                self.is_below(b.sub(unwrapped[axis], first), b.sub(end, first))
            };
            for (local, memory, access) in &outputs {
                let (index, exists) = access(unwrapped);
                let mask = b.and(exists, b.and(in_core(0), in_core(1)));
                b.store(*memory, index, Some(mask), b.load(*local, place, None));
            }
            []
        });
    }

    fn sweep(&self, sweep: &Sweep, turn: Value) {
        let b = self.b;
        let domain = [(); 2].map(|()| [(); 2].map(|()| b.scalar(Type::I32)));
        let scalar = |(&ty, argument): (&Type, &bool)| {
            let later = 1..if *argument { Overlapped::MOST_TURNS as i64 } else { 1 };
            later.fold(b.scalar(ty), |earlier, nth| b.select(b.eq(turn, self.int(nth)), b.scalar(ty), earlier))
        };
        let scalars = sweep.body.scalars.iter().zip(&sweep.changes).map(scalar).collect();
        let memory = |(buffer, &(dtype, _)): (&SweepBuffer, &(_, bool))| match *buffer {
            SweepBuffer::Tile(tile, _) => self.tiles[tile],
            SweepBuffer::Global => b.buffer(dtype, false),
        };
        let buffers = sweep.buffers.iter().zip(&sweep.body.buffers).map(memory).collect();
        let schedule = Schedule::given(self.spec.group_size, self.spec.sub_group_size);
        let lowering =
            Lowering { sweep_buffers: &sweep.buffers, ..Lowering::new(b, &sweep.body, &schedule, buffers, scalars) };

        let work = || {
            let point = |element: &Element| {
                let mut point = Point { in_tile: Some((self.first, element.offset)), ..Point::origin(&sweep.body) };
                for ((axis, x), [first, count]) in [ROW, COLUMN].into_iter().zip(element.wrapped).zip(domain) {
                    let x = b.sub(x, first);
                    point = point.with(axis, x).masked(axis.bit(), self.is_below(x, count));
                }
                point
            };
            let mut points: Vec<Point> = self.elements.iter().map(point).collect();
            let term = sweep.body.stores[0].term;
            lowering.compute(&[term], &mut points);
            if sweep.reads_neighbours_of_output {
                b.barrier();
            }
            for (point, element) in points.iter().zip(&self.elements) {
                let bounded = [ROW, COLUMN]
                    .into_iter()
                    .zip(sweep.is_bounded)
                    .fold(0, |axes, (axis, is_bounded)| if is_bounded { axes | axis.bit() } else { axes });
                b.store(
                    self.tiles[sweep.output],
                    self.place(element),
                    lowering.mask(point, bounded, None),
                    point.term(term),
                );
            }
            b.barrier();
            []
        };
        if !sweep.is_thin {
            work();
            return;
        }
        let meets = |axis: usize| {
            let Span { start, ring, .. } = self.spans[axis];
            let [first, count] = domain[axis];
            let end = b.add(start, self.int(self.spec.shape[axis] as i64));
            let firsts = ring.into_iter().flat_map(|ring| [b.sub(first, ring), b.add(first, ring)]).chain([first]);
            firsts
                .fold(b.bool(false), |any, first| b.or(any, b.and(b.lt(first, end), b.lt(start, b.add(first, count)))))
        };
        b.if_else(b.and(meets(0), meets(1)), work, || []);
    }
}
