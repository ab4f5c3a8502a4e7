//! Writes a map into a routine's kernel, at the points that the routine gives.

use frit_ir::{Builder, MemoryId, Value, Values};
use index_vec::IndexVec;

use super::{Lowering, Point};
use crate::cut::index::AxisSet;
use crate::describe::inlined::Inlined;
use crate::describe::nest::{Binding, Level, Schedule};
use crate::describe::spec::{ArgumentId, BATCH, COLUMN, Number, PointerId, ROW, TermOp};

/// The first of a run of neighbours along the second coordinate.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub coordinates: [Value; 3],
    /// Its place in memory, where the array is stored.
    pub index: Value,
    /// Whether the run exists.
    pub mask: Option<Value>,
}

/// An inlined map with its arguments.
pub(crate) struct Declared<'a> {
    inlined: &'a Inlined,
    buffers: IndexVec<PointerId, MemoryId>,
    scalars: IndexVec<ArgumentId, Value>,
    first: Value,
}

impl Inlined {
    /// Adds the map's arguments to a kernel.
    pub fn declare(&self, b: &Builder) -> Declared<'_> {
        let buffers = self.body.buffers.iter().map(|&(dtype, writable)| b.buffer(dtype, writable)).collect();
        let scalars = self.body.scalars.iter().map(|&ty| b.scalar(ty)).collect();
        Declared { inlined: self, buffers, scalars, first: b.scalar(self.body.index_type()) }
    }
}

impl Declared<'_> {
    fn at_points<R>(
        &self,
        b: &Builder,
        sites: &[Site],
        run: usize,
        write: impl FnOnce(&Lowering, &mut [Point]) -> R,
    ) -> R {
        let &Inlined { ref body, widest_run, is_simd } = self.inlined;
        let binding = Binding::Run { len: run.min(widest_run), is_one_access: true };
        let outer = vec![Level::Loop { axis: ROW, stride: Number::Fixed(1), binding }];
        let schedule = Schedule { is_simd, outer, ..Schedule::default() };
        let lowering = Lowering::new(b, body, &schedule, self.buffers.clone(), self.scalars.clone());
        let point = |site: &Site, nth: usize| {
            let mut point = Point::origin(body);
            for (axis, offset) in [(BATCH, self.first), (ROW, lowering.int(nth)), (COLUMN, lowering.int(0))] {
                point = point.with(axis, b.add(b.convert(lowering.index_type, site.coordinates[axis]), offset));
            }
            site.mask.into_iter().fold(point, |point, mask| point.masked(AxisSet::MAX, mask))
        };
        let mut points: Vec<Point> = sites.iter().flat_map(|site| (0..run).map(|nth| point(site, nth))).collect();
        write(&lowering, &mut points)
    }

    /// The parts of an operand's elements, in runs of this length.
    pub fn compute(&self, b: &Builder, sites: &[Site], run: usize) -> Vec<Values> {
        let results = &self.inlined.body.results;
        self.at_points(b, sites, run, |lowering, points| {
            lowering.compute(results, points);
            points.iter().map(|point| results.iter().map(|&result| point.term(result)).collect()).collect()
        })
    }

    /// Runs an epilogue on the parts of the routine's results.
    pub fn finish(&self, b: &Builder, sites: &[Site], run: usize, results: &[Values]) {
        self.at_points(b, sites, run, |lowering, points| {
            for (id, term) in self.inlined.body.terms.iter_enumerated() {
                if let TermOp::Given(part) = term.op {
                    points.iter_mut().zip(results).for_each(|(point, parts)| point.terms[id] = Some(parts[part]));
                }
            }
            lowering.finish_points(points, None);
        });
    }
}
