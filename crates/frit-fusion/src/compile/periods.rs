//! Tiles time steps on a GPU. It finds the stages that repeat, gives each array that changes among them a tile, and
//! replaces their launches by a few that each take several turns.

use frit_ir::Type;

use super::executable::Step;
use super::link::{Linker, Region};
use super::stages::{Extract, Stage};
use crate::computation::{Op, Value, ValueId};
use crate::describe::overlapped::Tile;
use crate::describe::spec::{Argument, WIDE_SIZE};
use crate::graph::BufferId;
use crate::plan::overlapped::{self, Number, Operand, TiledArray, TiledStage};
use crate::plan::{Launch, Place, WORK_PER_BYTE};
use crate::size::Size;

/// The stages in a turn.
const MOST_STAGES: usize = 16;
/// The turns after which arrays that take each other's places, as in a leapfrog, are back in their tiles.
const MOST_ROTATION: usize = 3;

const REASON: &str = "it is the state after several time steps";

/// A stage that stores one large array of one or two axes.
pub(super) struct Candidate<'a> {
    stage: &'a Stage,
    extract: Extract,
    /// The first candidate with the same computation.
    kind: usize,
}

/// For each stage of a region, what it would be in a loop.
pub(super) fn candidates<'a>(region: &Region<'a>, least_bytes: usize) -> Vec<Option<Candidate<'a>>> {
    let mut all: Vec<Option<Candidate>> = Vec::new();
    for stage in &region.stages.list {
        let result = &region.computation.values[stage.results[0]];
        let suits = stage.results.len() == 1 && result.bytes() >= least_bytes && fits_tile(result);
        let candidate = suits.then(|| {
            let extract = region.stages.extract(stage);
            let mut recent = all.iter().rev().take(MOST_STAGES).flatten();
            let kind = recent
                .find(|earlier| earlier.extract.computation == extract.computation)
                .map_or(all.len(), |earlier| earlier.kind);
            Candidate { stage, extract, kind }
        });
        all.push(candidate);
    }
    all
}

fn fits_tile(array: &Value) -> bool {
    matches!(array.shape.len(), 1 | 2) && !array.dtype.is_complex() && array.size() < WIDE_SIZE
}

/// Stages that repeat, and their arrays' tiles.
#[derive(Default)]
struct Loop {
    turns: usize,
    /// For each stage of a turn, the tile of each argument that changes, and that of its result.
    stages: Vec<(Vec<Option<usize>>, usize)>,
    /// What is in each tile at the start, if anything, and at the end.
    initial: Vec<Option<ValueId>>,
    contents: Vec<ValueId>,
}

impl Loop {
    /// The loop at the start of some stages, with so many in a turn.
    fn find(region: &Region, run: &[&Candidate], period: usize) -> Option<Self> {
        let mut this = Self::default();
        let values = &region.computation.values;
        for (nth, candidate) in run[..period].iter().enumerate() {
            let mut tile_of = |(&argument, &next): (&ValueId, &ValueId)| {
                (argument != next).then(|| {
                    this.contents
                        .iter()
                        .position(|&known| known == argument)
                        .unwrap_or_else(|| this.add(argument, true))
                })
            };
            let tiles: Vec<_> = candidate
                .extract
                .arguments
                .iter()
                .zip(&run[nth + period].extract.arguments)
                .map(&mut tile_of)
                .collect();
            let result = &values[candidate.stage.results[0]];
            let is_read_later =
                |id: ValueId| run[nth + 1..2 * period].iter().any(|later| later.extract.arguments.contains(&id));
            let is_free = |&id: &ValueId| {
                !is_read_later(id) && values[id].dtype == result.dtype && values[id].shape == result.shape
            };
            let output = match result.op {
                Op::Update(_) if candidate.extract.arguments.contains(&result.operands[0]) => {
                    this.contents.iter().position(|&id| id == result.operands[0] && is_free(&id))?
                }
                _ => this
                    .contents
                    .iter()
                    .position(is_free)
                    .unwrap_or_else(|| this.add(candidate.stage.results[0], false)),
            };
            if !this.may_overwrite(region, output, candidate) {
                return None;
            }
            this.contents[output] = candidate.stage.results[0];
            this.stages.push((tiles, output));
        }
        // An argument that is made by a stage before the tile that it finds is another, or that has no place in a tile.
        let is_known =
            |id: ValueId| run.iter().all(|candidate| candidate.stage.results[0] != id) && fits_tile(&values[id]);
        if !this.initial.iter().flatten().all(|&id| is_known(id)) {
            return None;
        }
        this.turns =
            1 + run[period..].chunks_exact(period).take_while(|turn| this.take_turn(region, turn, run)).count();
        (this.turns > 1).then_some(this)
    }

    fn add(&mut self, id: ValueId, is_initial: bool) -> usize {
        self.initial.push(is_initial.then_some(id));
        self.contents.push(id);
        self.contents.len() - 1
    }

    /// Whether nothing after a stage needs what a tile holds. What it was loaded with stays in memory.
    fn may_overwrite(&self, region: &Region, tile: usize, candidate: &Candidate) -> bool {
        let old = self.contents[tile];
        self.initial[tile] == Some(old)
            || old == candidate.stage.results[0]
            || region.stages.last_use(old) <= candidate.stage.level
    }

    /// Goes through one more turn, if it finds everything where the first did.
    fn take_turn(&mut self, region: &Region, turn: &[&Candidate], first: &[&Candidate]) -> bool {
        let before = self.contents.clone();
        for ((candidate, model), (tiles, output)) in turn.iter().zip(first).zip(&self.stages) {
            let expected = tiles
                .iter()
                .zip(&model.extract.arguments)
                .map(|(tile, &fixed)| tile.map_or(fixed, |tile| self.contents[tile]));
            if candidate.kind != model.kind
                || !expected.eq(candidate.extract.arguments.iter().copied())
                || !self.may_overwrite(region, *output, candidate)
            {
                self.contents = before;
                return false;
            }
            self.contents[*output] = candidate.stage.results[0];
        }
        true
    }
}

impl Linker<'_> {
    /// Links the loop that begins with the first of these stages, if there is one. Gives the number of its stages. If there is
    /// one that can't be tiled, the error is that number.
    pub(super) fn tiled_loop(&mut self, region: &mut Region, candidates: &[Option<Candidate>]) -> Result<usize, usize> {
        let run: Vec<&Candidate> = candidates.iter().map_while(Option::as_ref).collect();
        let repeats = |&period: &usize| (0..period).all(|nth| run[nth].kind == run[nth + period].kind);
        let periods = (1..=MOST_STAGES.min(run.len() / 2)).filter(repeats).take(MOST_ROTATION);
        let found = periods.into_iter().find_map(|period| Loop::find(region, &run, period)).ok_or(1usize)?;
        let period = found.stages.len();
        let count = period * found.turns;
        let last_level = run[count - 1].stage.level;

        let values = &region.computation.values;
        let array = |(tile, &id): (usize, &ValueId)| -> TiledArray {
            let is_loaded = found.initial[tile].is_some();
            let is_written = found.stages.iter().any(|&(_, output)| output == tile);
            let is_stored = is_written && (is_loaded || region.stages.last_use(id) > last_level);
            let (columns, rows) = values[id].shape.split_last().expect("it has an axis");
            (
                Tile { dtype: values[id].dtype, is_loaded, is_stored },
                [rows.iter().product::<Size>().fixed(), columns.fixed()],
            )
        };
        let arrays: Vec<TiledArray> = found.contents.iter().enumerate().map(array).collect();
        let stages = run.iter().zip(&found.stages);
        let stages = stages.map(|(candidate, (tiles, output))| TiledStage {
            computation: &candidate.extract.computation,
            tiles,
            output: *output,
        });
        let plan =
            overlapped::plan(&stages.collect::<Vec<_>>(), &arrays, found.turns, &self.planner.device).ok_or(count)?;
        self.planner.count += 1;

        let code = self.code_id(&plan.code);
        let mut state: Vec<Option<BufferId>> = found.initial.iter().map(|id| id.map(|id| region.home(id))).collect();
        let tiles = || arrays.iter().map(|(tile, _)| tile).zip(found.contents.iter().map(|&id| &values[id]));
        let bytes_read: Size = tiles().filter(|(tile, _)| tile.is_loaded).map(|(_, array)| array.bytes()).sum();
        let launches = found.turns.div_ceil(plan.turns);
        for nth in 0..launches {
            let turns = nth * found.turns / launches..(nth + 1) * found.turns / launches;
            let next: Vec<Option<BufferId>> = tiles()
                .zip(&state)
                .map(|((tile, array), &old)| if tile.is_stored { Some(self.new_buffer(array.bytes())) } else { old })
                .collect();
            let buffer = |operand: &Operand| match *operand {
                Operand::Loaded(tile) => (Place::Buffer(state[tile].expect("it is loaded")), Size::ZERO),
                Operand::Stored(tile) => (Place::Buffer(next[tile].expect("it is stored")), Size::ZERO),
                Operand::Fixed(stage, nth, offset) => {
                    (Place::Buffer(region.home(run[stage].extract.arguments[nth.index()])), offset)
                }
            };
            let scalar = |number: &Number| match *number {
                Number::Turns => Argument::Size(turns.len().into(), Type::I32),
                Number::Known(argument) => argument,
                Number::OfTurn { stage, scalar, turn } => Argument::Scalar(
                    run[(turns.start + turn).min(turns.end - 1) * period + stage].extract.scalars[scalar],
                ),
            };
            let work = bytes_read * (2 * WORK_PER_BYTE) * turns.len();
            let launch = Launch {
                code,
                groups: plan.groups,
                turns: Size::ONE,
                work,
                cost: work,
                buffers: plan.buffers.iter().map(buffer).collect(),
                scalars: plan.scalars.iter().map(scalar).collect(),
                bytes_read,
                writes: tiles()
                    .filter(|(tile, _)| tile.is_stored)
                    .map(|(_, array)| (array.dtype, array.shape.clone(), REASON))
                    .collect(),
                footprint: None,
            };
            region.steps.push(Step::Launch(launch));
            state = next;
        }
        for ((&id, buffer), _) in found.contents.iter().zip(state).zip(&arrays).filter(|(_, (tile, _))| tile.is_stored)
        {
            region.store(id, buffer.expect("it is stored"));
        }
        Ok(count)
    }
}
