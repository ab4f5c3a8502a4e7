//! Plans a GPU's launches for several turns of a loop: the sweeps of a turn, and the overlapping tiles that they run on.

use std::ops::Range;
use std::sync::Arc;

use frit_ir::{Capabilities, DType, Type};

use super::dependence::{Distance, Mapped, Position};
use super::{Code, MOST_WORDS, Source};
use crate::computation::{Computation, Op, ScalarId};
use crate::cut::cluster::{Cluster, Definition, Item, Location};
use crate::cut::cut;
use crate::cut::index::{Bound, Index, ItemId};
use crate::describe::Description;
use crate::describe::overlapped::{Overlapped, Sweep, SweepBuffer, Tile};
use crate::describe::spec::Argument;
use crate::graph::{BufferId, Graph, LOAD_COST, Writing};
use crate::schedule::gpu;
use crate::size::Size;

/// The work-items that share a tile, and the elements that each may hold between two barriers. With 16, the simplest
/// stencils would be a fifth quicker, but their first call would take longer than it does without tiles.
const GROUP_SIZE: usize = 512;
const POINTS: [usize; 2] = [8, 4];
/// The widths that a tile may have. A narrower one would waste cache lines.
const WIDTHS: [usize; 4] = [32, 64, 128, 256];
/// A core's width is a multiple of this, so that its stores fill whole sectors.
const CORE_COLUMNS: i64 = 8;
/// A GPU runs about so many instructions on one element while a byte comes from memory.
const INSTRUCTIONS_PER_BYTE: f64 = 10.0;
/// What a sweep takes for an element besides its operations: a store, its mask, and its share of two barriers.
const SWEEP_COST: u64 = 4;
/// Tiles must be expected to take at most this part of the time.
const MOST_TIME: f64 = 0.8;
/// The instructions of all sweeps for a work-item's elements. More would take long to compile.
const MOST_INSTRUCTIONS: u64 = 2048;
/// A sweep is thin if it covers at most this fraction of its array.
const THIN_FRACTION: usize = 8;

/// One stage of a turn.
pub(crate) struct TiledStage<'a> {
    pub computation: &'a Computation,
    /// The tile of each parameter that has one.
    pub tiles: &'a [Option<usize>],
    pub output: usize,
}

/// Where a buffer argument comes from.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Loaded(usize),
    Stored(usize),
    /// A parameter of one of the stages, and an offset in bytes.
    Fixed(usize, BufferId, Size),
}

/// Where a scalar argument comes from.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Turns,
    Known(Argument),
    /// A scalar of one of the stages, in one of the turns.
    OfTurn {
        stage: usize,
        scalar: ScalarId,
        turn: usize,
    },
}

pub(crate) struct TiledPlan {
    pub code: Arc<Code>,
    /// The turns that one launch may take.
    pub turns: usize,
    pub groups: Size,
    pub buffers: Vec<Operand>,
    pub scalars: Vec<Number>,
}

/// A stage that is one map, whose loads from tiles stay near its stores.
struct Analysed {
    graph: Graph,
    cluster: Cluster,
    positions: [Position; 2],
    /// Each load from a tile, that tile, and its distance along both axes.
    loads: Vec<(ItemId, usize, [Distance; 2])>,
}

/// A tile's array: its type, and its rows and columns.
pub(crate) type TiledArray = (Tile, [i64; 2]);

impl Analysed {
    fn new(stage: &TiledStage, arrays: &[TiledArray], device: &Capabilities) -> Option<Self> {
        let computation = stage.computation;
        let is_plain = |op: &Op| match op {
            Op::Call(callee) => !callee.function.effort().has_loop,
            op => !matches!(op, Op::Scatter(_) | Op::Reduce(..) | Op::Index { .. } | Op::Gather(..) | Op::Routine(_)),
        };
        if !computation.values.iter().all(|value| is_plain(&value.op)) {
            return None;
        }
        let result = &computation.values[computation.results[0]];
        let is_write =
            matches!(result.op, Op::Update(_)) && matches!(computation.values[result.operands[0]].op, Op::Parameter(_));
        let graph =
            Graph::new(computation, if is_write { Writing::InPlace } else { Writing::NewBuffer }, device, &|_| None);
        let Ok([cluster]) = <[Cluster; 1]>::try_from(cut(&graph, MOST_WORDS)) else { return None };
        let [output] = &cluster.outputs[..] else { return None };
        let space = &cluster.space;
        let written = Mapped::new(&graph, &output.location, &cluster.items[output.item].point)
            .filter(|written| written.shape == result.shape)?;
        let rank = written.shape.len();
        let only_row = Position { first: Size::ZERO, axis: None };
        let positions =
            [if rank == 1 { only_row } else { written.position(space, 0)? }, written.position(space, rank - 1)?];

        let mut loads = Vec::new();
        for (id, item) in cluster.items.iter_enumerated() {
            let Definition::Load(location @ Location::Input(input), _) = &item.definition else { continue };
            let Some(tile) = stage.tiles[input.buffer.index()] else { continue };
            let mut map = Mapped::new(&graph, location, &item.point).filter(|read| read.shape.len() == rank)?.map;
            map.splice(..0, (rank == 1).then(Index::default));
            let [down, across] = [0, 1].map(|axis| {
                positions[axis].distance(space, &map[axis], arrays[tile].1[axis].into(), &item.point.guard)
            });
            loads.push((id, tile, [down?, across?]));
        }
        Some(Self { graph, cluster, positions, loads })
    }

    fn domain(&self, axis: usize) -> Range<i64> {
        let position = self.positions[axis];
        position.first.fixed()..(position.first + position.count(&self.cluster.space)).fixed()
    }

    /// The instructions for an element in each turn. Its indices are the same in all turns, and so don't count.
    fn cost(&self) -> u64 {
        let cost = |item: &Item| match item.definition {
            Definition::Element(op) => self.graph.cost(op, &self.graph.nodes[item.node]),
            Definition::Call(callee) => callee.size(),
            Definition::Load(..) | Definition::Inside(_) => LOAD_COST,
            _ => 0,
        };
        self.cluster.items.iter().map(cost).sum()
    }

    fn is_thin(&self, extents: [i64; 2]) -> bool {
        self.cluster.size() * THIN_FRACTION <= extents[0] * extents[1]
    }

    /// Each stretch of an axis in which some load has one form, with its least and greatest distance.
    fn stretches(&self, axis: usize) -> impl Iterator<Item = (Range<i64>, [i64; 2])> {
        let first = self.positions[axis].first;
        let pieces = self.loads.iter().flat_map(move |(_, _, distances)| &distances[axis].pieces);
        pieces.map(move |piece| {
            ((first + piece.span.start).fixed()..(first + piece.span.end).fixed(), piece.range().map(Size::fixed))
        })
    }

    /// Has the loads from tiles count from the point's own place there.
    fn redirect_loads(&mut self, width: usize) {
        let space = &mut self.cluster.space;
        for (id, tile, distances) in &self.loads {
            let mut index = Index::default();
            for ((distance, position), pitch) in distances.iter().zip(self.positions).zip([width, 1]) {
                let usual = distance
                    .pieces
                    .iter()
                    .filter(|piece| piece.slope == 0)
                    .max_by_key(|piece| piece.span.end - piece.span.start);
                let usual = usual.map_or(Size::ZERO, |piece| piece.intercept);
                let counter = position.axis.map(Index::atom).unwrap_or_default();
                let exceptions = distance.pieces.iter().filter(|piece| piece.slope != 0 || piece.intercept != usual);
                let own = exceptions.fold(Index::constant(usual), |otherwise, piece| {
                    let bound =
                        Bound { index: counter.shifted(-piece.span.start), extent: piece.span.end - piece.span.start };
                    space.choose(&bound, [Index::constant(piece.intercept).plus(piece.slope, &counter), otherwise])
                });
                index = index.plus(pitch, &own);
            }
            let item = &mut self.cluster.items[*id];
            item.definition = Definition::Load(Location::Tile(*tile), index);
            item.point.guard.clear();
        }
    }
}

/// What the sweeps of a turn need along one axis.
struct Needs {
    extent: i64,
    wraps: bool,
    /// The stretches of each sweep.
    sweeps: Vec<Vec<(Range<i64>, [i64; 2])>>,
}

impl Needs {
    /// What must be loaded to have a core right after so many turns.
    fn before(&self, mut needed: Range<i64>, turns: usize) -> Range<i64> {
        let shifts: &[i64] = if self.wraps { &[-1, 0, 1] } else { &[0] };
        for sweep in (0..turns).flat_map(|_| self.sweeps.iter().rev()) {
            let computed = needed.clone();
            for (shift, (stretch, [least, greatest])) in
                shifts.iter().flat_map(|shift| sweep.iter().map(move |stretch| (shift * self.extent, stretch)))
            {
                let common = computed.start.max(stretch.start + shift)..computed.end.min(stretch.end + shift);
                if !common.is_empty() {
                    needed = needed.start.min(common.start + least)..needed.end.max(common.end + greatest);
                }
            }
        }
        needed
    }

    /// The longest core that a tile of this length leaves, and the rim before it.
    fn core(&self, len: i64, turns: usize, unit: i64) -> Option<[i64; 2]> {
        let mut rims = [0, 0];
        loop {
            let core = (len - rims[0] - rims[1]) / unit * unit;
            if core * 2 < len || (self.wraps && len > self.extent) {
                return None;
            }
            // Cores that are far from every stretch's ends need the same as their neighbours.
            let ends = self.sweeps.iter().flatten().flat_map(|(stretch, _)| [stretch.start, stretch.end]);
            let mut starts: Vec<i64> =
                ends.flat_map(|end| (-2..=2).map(move |nth| (end / core + nth) * core)).collect();
            starts.retain(|start| (0..self.extent).contains(start));
            starts.sort_unstable();
            starts.dedup();
            let needed = starts.into_iter().fold(rims, |[before, after], start| {
                let needed = self.before(start..self.extent.min(start + core), turns);
                [before.max(start - needed.start), after.max(needed.end - start - core)]
            });
            if needed == rims {
                return Some([core, rims[0]]);
            }
            rims = needed;
        }
    }
}

/// A way to tile.
#[derive(Clone, Copy)]
struct Tiling {
    shape: [usize; 2],
    margin: usize,
    turns: usize,
    /// For each axis, the core and the rim before it.
    cores: [[i64; 2]; 2],
    /// What a turn takes for each element, in instructions.
    time: f64,
}

fn best_tiling(
    sweeps: &[Analysed],
    needs: &[Needs; 2],
    arrays: &[TiledArray],
    turns: usize,
    device: &Capabilities,
) -> Option<Tiling> {
    let extents = needs.each_ref().map(|needs| needs.extent);
    let wide = || sweeps.iter().filter(|sweep| !sweep.is_thin(extents));
    let instructions = |sweep: &Analysed| sweep.cost() + SWEEP_COST;
    let memory_time = |bytes: usize| bytes as f64 * INSTRUCTIONS_PER_BYTE;
    let moved: usize = arrays
        .iter()
        .map(|(tile, _)| tile.dtype.size() * (usize::from(tile.is_loaded) + usize::from(tile.is_stored)))
        .sum();
    let untiled = |sweep: &Analysed| {
        let read = (0..arrays.len()).filter(|&tile| sweep.loads.iter().any(|load| load.1 == tile));
        let written = sweep.graph.nodes[sweep.cluster.items[sweep.cluster.outputs[0].item].node].dtype.size();
        memory_time(read.map(|tile| arrays[tile].0.dtype.size()).sum::<usize>() + written)
            .max(sweep.cluster.cost as f64)
    };
    let [down, across] = needs.each_ref().map(|needs| {
        needs
            .sweeps
            .iter()
            .flatten()
            .flat_map(|(_, distances)| distances)
            .map(|distance| distance.unsigned_abs() as usize)
            .max()
            .unwrap_or(0)
    });
    let group_size = GROUP_SIZE.min(device.sure_group_size as usize);
    let element_bytes: usize = arrays.iter().map(|(tile, _)| tile.dtype.size()).sum();
    let mut best: Option<Tiling> = None;
    for points in POINTS
        .into_iter()
        .filter(|&points| sweeps.iter().map(instructions).sum::<u64>() * points as u64 <= MOST_INSTRUCTIONS)
    {
        let elements = points * group_size;
        let widths = if extents[0] == 1 {
            vec![elements]
        } else {
            WIDTHS.into_iter().filter(|&width| width <= group_size).collect()
        };
        for (width, turns) in widths
            .into_iter()
            .flat_map(|width| (1..=turns.min(Overlapped::MOST_TURNS)).map(move |turns| (width, turns)))
        {
            let shape = [elements / width, width];
            let margin = down.saturating_mul(width).saturating_add(across);
            if margin > elements || (elements + 2 * margin) * element_bytes > device.usual_local_bytes() {
                continue;
            }
            let (Some(rows), Some(columns)) =
                (needs[0].core(shape[0] as i64, turns, 1), needs[1].core(width as i64, turns, CORE_COLUMNS))
            else {
                continue;
            };
            let covered = [(extents[0], rows[0], shape[0]), (extents[1], columns[0], width)];
            let overlap: f64 = covered
                .iter()
                .map(|&(extent, core, len)| ((extent + core - 1) / core * len as i64) as f64 / extent as f64)
                .product();
            let time = overlap * (memory_time(moved) / turns as f64 + wide().map(instructions).sum::<u64>() as f64);
            if best.is_none_or(|best| time < best.time) {
                best = Some(Tiling { shape, margin, turns, cores: [rows, columns], time });
            }
        }
    }
    best.filter(|best| best.time <= MOST_TIME * wide().map(untiled).sum::<f64>())
}

/// The plan for a loop of so many turns, if it can be tiled and gains by that.
pub(crate) fn plan(
    stages: &[TiledStage],
    arrays: &[TiledArray],
    turns: usize,
    device: &Capabilities,
) -> Option<TiledPlan> {
    let mut analysed = stages.iter().map(|stage| Analysed::new(stage, arrays, device)).collect::<Option<Vec<_>>>()?;
    let needs = [0, 1].map(|axis| Needs {
        extent: arrays.iter().map(|(_, extents)| extents[axis]).max().unwrap_or(1),
        wraps: analysed.iter().flat_map(|sweep| &sweep.loads).any(|(_, _, distances)| distances[axis].wraps),
        sweeps: analysed.iter().map(|sweep| sweep.stretches(axis).collect()).collect(),
    });
    let extents = needs.each_ref().map(|needs| needs.extent);
    let wraps = needs.each_ref().map(|needs| needs.wraps);
    if (0..2).any(|axis| wraps[axis] && arrays.iter().any(|(_, own)| own[axis] != extents[axis])) {
        return None;
    }
    let Tiling { shape, margin, turns, cores, .. } = best_tiling(&analysed, &needs, arrays, turns, device)?;

    let known = |number: i64| Number::Known(Argument::Size(number.into(), Type::I32));
    let [down, across] = [0, 1].map(|axis| Size::from(extents[axis]).div_ceil(cores[axis][0]));
    let mut scalars = vec![Number::Turns, known(across.fixed())];
    scalars.extend((0..2).flat_map(|axis| [cores[axis][0], cores[axis][1], extents[axis]]).map(known));
    scalars.extend(arrays.iter().flat_map(|&(_, extents)| extents).map(known));
    let of_tile = |(nth, (tile, _)): (usize, &TiledArray)| {
        [tile.is_loaded.then_some(Operand::Loaded(nth)), tile.is_stored.then_some(Operand::Stored(nth))]
    };
    let mut buffers: Vec<Operand> = arrays.iter().enumerate().flat_map(of_tile).flatten().collect();

    let mut sweeps = Vec::new();
    let mut names = Vec::new();
    for (nth, (sweep, stage)) in analysed.iter_mut().zip(stages).enumerate() {
        let domains = [0, 1].map(|axis| sweep.domain(axis));
        let is_thin = sweep.is_thin(extents);
        let moves = |distances: &[Distance; 2]| distances.iter().any(|distance| distance.range() != [Size::ZERO; 2]);
        let reads_neighbours_of_output =
            sweep.loads.iter().any(|(_, tile, distances)| *tile == stage.output && moves(distances));
        sweep.redirect_loads(shape[1]);
        let output = &mut sweep.cluster.outputs[0];
        (output.location, output.index) = (Location::Tile(stage.output), Index::default());
        let [rows, columns] = sweep.positions.map(|position| position.axis);
        let kernel =
            Description::new(&sweep.graph, &mut sweep.cluster, [&[], rows.as_slice(), columns.as_slice()], device);
        if kernel.body.wide {
            return None;
        }
        scalars.extend(domains.iter().flat_map(|domain| [domain.start, domain.end - domain.start]).map(known));
        for &argument in &kernel.arguments {
            match argument {
                Argument::Scalar(scalar) => {
                    scalars.extend((0..Overlapped::MOST_TURNS).map(|turn| Number::OfTurn { stage: nth, scalar, turn }))
                }
                argument => scalars.push(Number::Known(argument)),
            }
        }
        let buffer = |((location, offset), (dtype, _)): (&(Location, Size), &(DType, bool))| match location {
            &Location::Tile(tile) => SweepBuffer::Tile(tile, (*offset / dtype.size()).fixed()),
            Location::Input(input) => {
                buffers.push(Operand::Fixed(nth, input.buffer, input.start() + *offset));
                SweepBuffer::Global
            }
            _ => unreachable!("a sweep is one cluster, with no checks"),
        };
        names.extend(kernel.traffic(&sweep.graph).operations);
        sweeps.push(Sweep {
            buffers: kernel.buffers.iter().zip(&kernel.body.buffers).map(buffer).collect(),
            changes: kernel.arguments.iter().map(|argument| matches!(argument, Argument::Scalar(_))).collect(),
            body: kernel.body,
            output: stage.output,
            reads_neighbours_of_output,
            is_bounded: [0, 1].map(|axis| domains[axis] != (0..arrays[stage.output].1[axis])),
            is_thin,
        });
    }
    let group_size = GROUP_SIZE.min(device.sure_group_size as usize) as u32;
    let tiles = arrays.iter().map(|&(tile, _)| tile).collect();
    let spec =
        Overlapped { group_size, sub_group_size: gpu::sub_group_size(device), shape, margin, wraps, tiles, sweeps };
    let code = Arc::new(Code::new(Source::Overlapped(Box::new(spec)), names));
    let fits = device.bytes_of_arguments(buffers.len(), scalars.len()) <= device.argument_bytes;
    fits.then_some(TiledPlan { code, turns, groups: down * across, buffers, scalars })
}
