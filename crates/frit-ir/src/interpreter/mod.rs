//! Runs kernels without compiling them: the oracle for every back end, and the host path on CPUs that have none.
//!
//! A work-group runs in lockstep under a mask, so a barrier has nothing to wait for. The uniformity analysis is not
//! used, which lets the interpreter check the back ends that rely on it.

mod memory;
mod races;
mod registers;

use std::ops::Range;

pub(crate) use memory::MAX_I32_INDEX;
use memory::Memories;
#[cfg(feature = "testing")]
pub(crate) use memory::ones;
pub use memory::{BufferBytes, Buffers};
use races::Detector;
pub use races::{Race, RaceKind, WorkItem};
use registers::Registers;

use crate::{Escape, Expr, MemoryId, Stmt, Value, Verified};

/// Something that is undefined behaviour on a real device.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages explain the fields")]
pub enum Fault {
    /// An active access was outside its memory, or beyond the range of an `I32` index.
    #[error("kernel {kernel} accessed {memory} out of bounds, at index {index}")]
    OutOfBounds { kernel: String, memory: MemoryId, index: i64 },
    /// An active run didn't start at a multiple of its size.
    #[error("kernel {kernel} accessed a run in {memory} at index {index}, which isn't aligned to the run's size")]
    Misaligned { kernel: String, memory: MemoryId, index: i64 },
    /// The operand of an [`Expr::AssumeUniform`] differed within a work-group.
    #[error("kernel {kernel} assumes that {value} is uniform, but it differs within work-group {group}")]
    NotUniform { kernel: String, value: Value, group: u32 },
    /// The kernel made an [`Escape::Call`].
    #[error("kernel {kernel} calls a function of the host, which only machine code can")]
    Call { kernel: String },
    /// The launch had the wrong number of scalars.
    #[error("kernel {kernel} takes {expected} scalars, but was given {found}")]
    ScalarCount { kernel: String, expected: usize, found: usize },
}

/// Runs the work-groups with these ids, one after another. `scalars` holds the bits of each scalar argument.
///
/// After a fault, the stores that came before it have happened.
pub fn interpret(
    kernel: &Verified,
    groups: Range<u32>,
    scalars: &[u64],
    buffers: &mut impl Buffers,
) -> Result<(), Fault> {
    run(kernel, groups, scalars, buffers, None).map(drop)
}

/// Runs work-groups as [`interpret`] does, and gives the first race of each kind in each memory.
///
/// Each buffer counts as memory of its own, even where it overlaps another.
pub fn find_races(
    kernel: &Verified,
    groups: Range<u32>,
    scalars: &[u64],
    buffers: &mut impl Buffers,
) -> Result<Vec<Race>, Fault> {
    run(kernel, groups, scalars, buffers, Some(Detector::new(kernel)))
}

fn run<'a>(
    kernel: &'a Verified,
    groups: Range<u32>,
    scalars: &[u64],
    buffers: &'a mut impl Buffers,
    detector: Option<Detector<'a>>,
) -> Result<Vec<Race>, Fault> {
    let expected = kernel.scalars.len();
    let found = scalars.len();
    if found != expected {
        return Err(Fault::ScalarCount { kernel: kernel.name.clone(), expected, found });
    }
    let mut machine = Machine {
        kernel,
        registers: Registers::new(kernel, scalars),
        memories: Memories::new(kernel, buffers),
        spare_masks: Vec::new(),
        group: 0,
        has_exited: false,
        detector,
    };
    let everyone = vec![true; kernel.group_size as usize];
    for group in groups {
        machine.group = group;
        machine.memories.poison_locals();
        machine.detector.iter_mut().for_each(|detector| detector.start_group(group));
        machine.block(&kernel.body, &everyone)?;
    }
    Ok(machine.detector.map(|detector| detector.races).unwrap_or_default())
}

struct Machine<'a, B> {
    kernel: &'a Verified,
    registers: Registers<'a>,
    memories: Memories<'a, B>,
    /// Masks of blocks that have ended, kept for their allocations.
    spare_masks: Vec<Vec<bool>>,
    group: u32,
    has_exited: bool,
    detector: Option<Detector<'a>>,
}

impl<B: Buffers> Machine<'_, B> {
    fn copy_mask(&mut self, active: &[bool]) -> Vec<bool> {
        let mut mask = self.spare_masks.pop().unwrap_or_default();
        active.clone_into(&mut mask);
        mask
    }

    /// Keeps the lanes where `condition` is `wanted`, and says if any is left.
    fn narrow(&self, mask: &mut [bool], condition: Value, wanted: bool) -> bool {
        let lanes = mask.iter_mut().zip(self.registers.get(condition));
        lanes.for_each(|(active, &condition)| *active &= (condition != 0) == wanted);
        mask.contains(&true)
    }

    fn block(&mut self, stmts: &[Stmt], active: &[bool]) -> Result<(), Fault> {
        for stmt in stmts {
            if self.has_exited {
                break;
            }
            if let Some(detector) = &mut self.detector {
                detector.watch(stmt, &self.registers, active);
            }
            match stmt {
                Stmt::Let(_, Expr::Const(_) | Expr::Scalar(_) | Expr::LocalId) | Stmt::Prefetch(_) | Stmt::Barrier => {}
                Stmt::Escape(Escape::Exit) => self.has_exited = true,
                Stmt::Escape(Escape::Call) => return Err(Fault::Call { kernel: self.kernel.name.clone() }),
                Stmt::Let(value, Expr::Load(access)) => {
                    self.memories.load(access, &[*value], &mut self.registers, active)?;
                }
                &Stmt::Let(_, Expr::AssumeUniform(value))
                    if self.registers.get(value).windows(2).any(|pair| pair[0] != pair[1]) =>
                {
                    return Err(Fault::NotUniform { kernel: self.kernel.name.clone(), value, group: self.group });
                }
                Stmt::Atomic { access, effect, result } => {
                    self.memories.atomic(access, *effect, *result, &mut self.registers, active)?;
                }
                Stmt::Let(value, expr) => self.registers.compute(*value, *expr, self.group),
                Stmt::LoadRun { results, access } => {
                    self.memories.load(access, results, &mut self.registers, active)?
                }
                Stmt::Store { access, values, .. } => self.memories.store(access, values, &self.registers, active)?,
                Stmt::If { condition, then, otherwise, results } => {
                    for (region, wanted) in [(then, true), (otherwise, false)] {
                        let mut mask = self.copy_mask(active);
                        if self.narrow(&mut mask, *condition, wanted) {
                            self.block(&region.stmts, &mask)?;
                            self.registers.assign(results, &region.yields, &mask);
                        }
                        self.spare_masks.push(mask);
                    }
                }
                Stmt::Loop { carried, initial, head, condition, body, results } => {
                    let mut mask = self.copy_mask(active);
                    // Going through `results` assigns all the variables at once, and leaves each lane's last values.
                    self.registers.assign(results, initial, &mask);
                    loop {
                        self.registers.assign(carried, results, &mask);
                        self.block(head, &mask)?;
                        if self.has_exited || !self.narrow(&mut mask, *condition, true) {
                            break;
                        }
                        self.block(&body.stmts, &mask)?;
                        self.registers.assign(results, &body.yields, &mask);
                    }
                    self.spare_masks.push(mask);
                }
            }
        }
        Ok(())
    }
}
