//! How a routine's kernel reads an operand and writes its result: in memory, or through a map that is fused with it.

use frit_ir::{Capabilities, DType, MemoryId, Value, Values};

use super::Writer;
use crate::computation::Dims;
use crate::cut::cluster::{Cluster, Definition, Location};
use crate::cut::index::AtomId;
use crate::describe::inlined::Inlined;
use crate::describe::spec::Argument;
use crate::describe::{Description, Traffic};
use crate::graph::Graph;
use crate::lower::{Declared, Site};
use crate::schedule::gpu;
use crate::size::Size;

/// A fused map, with the arguments that a launch gives it.
pub(crate) struct Fused {
    pub inlined: Inlined,
    pub buffers: Vec<(Location, Size)>,
    pub arguments: Vec<Argument>,
    pub traffic: Traffic,
}

impl Fused {
    /// The array's axes become three coordinates, which start at 0 and at these two.
    pub(super) fn new(graph: &Graph, cluster: &mut Cluster, starts: [usize; 2], device: &Capabilities) -> Self {
        let is_given = |definition: &Definition| matches!(definition, Definition::Given);
        let array = cluster.operand.or_else(|| cluster.items.position(|item| is_given(&item.definition)));
        let map = &cluster.items[array.expect("it is an operand or an epilogue")].point.map;
        let groups = [&map[..starts[0]], &map[starts[0]..starts[1]], &map[starts[1]..]]
            .map(|indices| indices.iter().filter_map(|index| index.as_atom()).collect::<Dims<AtomId>>());
        let kernel = Description::new(graph, cluster, groups.each_ref().map(|axes| &axes[..]), device);
        let widest_run = if device.is_simd() { 1 } else { gpu::widest_run(&kernel) };
        let traffic = kernel.traffic(graph);
        let inlined = Inlined { body: kernel.body, widest_run, is_simd: device.is_simd() };
        Self { inlined, buffers: kernel.buffers.raw, arguments: kernel.arguments.raw, traffic }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Port<'a> {
    /// A buffer or a local memory, which holds the parts of such elements.
    Memory(MemoryId, DType),
    Fused(&'a Declared<'a>),
}

/// Neighbouring elements that are accessed together.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub len: usize,
    /// Whether they are one access in memory.
    pub is_aligned: bool,
}

impl Run {
    pub const SINGLE: Self = Self { len: 1, is_aligned: false };
    /// One element, whose parts are one access.
    pub const WHOLE: Self = Self { len: 1, is_aligned: true };
}

impl<'a> Writer<'a> {
    /// One of the first three arrays that the launch reads. Unless that is fused, it is the next buffer.
    pub(super) fn operand(&'a self, nth: usize, dtype: DType) -> Port<'a> {
        self.operands[nth].as_ref().map_or_else(|| Port::Memory(self.b.buffer(dtype.real(), false), dtype), Port::Fused)
    }

    /// The same for the first array that it writes.
    pub(super) fn result(&'a self, dtype: DType) -> Port<'a> {
        self.epilogue.as_ref().map_or_else(|| Port::Memory(self.b.buffer(dtype.real(), true), dtype), Port::Fused)
    }

    /// A site in memory, which needs no coordinates.
    pub(super) fn site(&self, index: Value, mask: Value) -> Site {
        Site { coordinates: [self.int(0); 3], index, mask: Some(mask) }
    }

    fn place_of_part(&self, site: &Site, dtype: DType, nth: usize, part: usize) -> Value {
        let index = self.b.add(site.index, self.int(nth as u32));
        self.at(index, self.int(dtype.parts() as u32), self.int(part as u32))
    }
}

impl Port<'_> {
    /// The parts of each element in each run. They are unspecified where a run doesn't exist.
    pub fn load(self, w: &Writer, sites: &[Site], run: Run) -> Vec<Values> {
        let (memory, dtype) = match self {
            Self::Memory(memory, dtype) => (memory, dtype),
            Self::Fused(operand) => return operand.compute(&w.b, sites, run.len),
        };
        let load = |site: &Site| -> Vec<Values> {
            if run.is_aligned && dtype.is_complex() && run.len == 1 {
                return vec![w.b.load_run(memory, w.place_of_part(site, dtype, 0, 0), site.mask, 2)];
            } else if run.is_aligned && run.len > 1 {
                let values = w.b.load_run(memory, site.index, site.mask, run.len);
                return values.into_iter().map(|value| Values::from_elem(value, 1)).collect();
            }
            let part = |nth, part| w.b.load(memory, w.place_of_part(site, dtype, nth, part), site.mask);
            (0..run.len).map(|nth| (0..dtype.parts()).map(|each| part(nth, each)).collect()).collect()
        };
        sites.iter().flat_map(load).collect()
    }

    /// One real element at each site, or zero where it doesn't exist.
    pub fn load_or_zero(self, w: &Writer, sites: &[Site]) -> Values {
        // A masked load gives zero, but a map of it may not.
        let or_zero = |(site, x): (&Site, Values)| match (self, site.mask) {
            (Self::Fused(_), Some(exists)) => w.b.select(exists, x[0], w.b.constant(w.b.type_of(x[0]), 0)),
            _ => x[0],
        };
        sites.iter().zip(self.load(w, sites, Run::SINGLE)).map(or_zero).collect()
    }

    /// Stores one element, whose parts are one access in memory.
    pub fn store_whole(self, w: &Writer, site: Site, element: Values) {
        match self {
            Self::Memory(memory, dtype) => {
                w.b.store_run(memory, w.place_of_part(&site, dtype, 0, 0), site.mask, &element, false)
            }
            Self::Fused(_) => self.store(w, &[site], &[element], false),
        }
    }

    /// Runs of several elements are real, and aligned in memory.
    pub fn store(self, w: &Writer, sites: &[Site], elements: &[Values], streaming: bool) {
        let len = elements.len() / sites.len();
        let (memory, dtype) = match self {
            Self::Memory(memory, dtype) => (memory, dtype),
            Self::Fused(epilogue) => return epilogue.finish(&w.b, sites, len, elements),
        };
        for (site, run) in sites.iter().zip(elements.chunks(len)) {
            for part in 0..dtype.parts() {
                let values: Values = run.iter().map(|element| element[part]).collect();
                w.b.store_run(memory, w.place_of_part(site, dtype, 0, part), site.mask, &values, streaming);
            }
        }
    }
}
