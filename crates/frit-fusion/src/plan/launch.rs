//! A launch, and the code that it runs. Both are plain data.

use frit_ir::{DType, Kernel, LibraryCall};
use index_vec::define_index_type;

use super::dependence::Footprint;
use crate::computation::{CheckId, Shape};
use crate::describe::overlapped::Overlapped;
use crate::describe::spec::{self, Argument, Spec};
use crate::graph::BufferId;
use crate::lower::Resident;
use crate::routine;
use crate::size::{Binding, Size};

define_index_type! {
    /// One of an executable's kernels or library calls.
    pub struct CodeId = u32;
}

/// What a launch runs.
pub struct Code {
    source: Source,
    /// The kernel's key in the device's cache.
    pub key: Vec<u8>,
    /// The name of each operation in it.
    operations: Vec<&'static str>,
}

#[derive(Hash)]
pub(crate) enum Source {
    Fused(Box<Spec>),
    Overlapped(Box<Overlapped>),
    Resident(Box<Resident>),
    Routine(Box<routine::Kernel>),
    Library(routine::LibraryTask),
}

impl Code {
    pub(crate) fn new(source: Source, operations: Vec<&'static str>) -> Self {
        Self { key: spec::key(&source), source, operations }
    }

    /// Whether the device's library does the work, so that there is no kernel.
    pub fn is_library(&self) -> bool {
        matches!(self.source, Source::Library(..))
    }

    /// The kernel in IR, unless this [is a library's](Self::is_library).
    pub fn lower(&self) -> Kernel {
        match &self.source {
            Source::Fused(spec) => spec.lower(),
            Source::Overlapped(spec) => spec.lower(),
            Source::Resident(resident) => resident.lower(),
            Source::Routine(kernel) => kernel.lower(),
            Source::Library(..) => unreachable!("a library has its own code"),
        }
    }

    /// What a library is to do, given a launch's scalars.
    pub fn library_call(&self, scalars: &[u64]) -> Option<LibraryCall> {
        if let Source::Library(task) = &self.source { Some(task.call(scalars)) } else { None }
    }

    /// Its kind, and each of its operations once, with its count.
    pub fn title(&self) -> String {
        let kind = match &self.source {
            Source::Fused(spec) => spec.kind(),
            Source::Overlapped(_) => "time steps on overlapping tiles",
            Source::Resident(_) => "control flow in registers",
            Source::Routine(kernel) => kernel.kind(),
            Source::Library(task) => task.name(),
        };
        let all = &self.operations;
        let firsts = all.iter().enumerate().filter(|(position, name)| !all[..*position].contains(name));
        let counted = firsts.map(|(_, name)| match all.iter().filter(|&other| other == name).count() {
            1 => name.to_string(),
            count => format!("{count} {name}"),
        });
        format!("{kind}: {}", if all.is_empty() { "copy".into() } else { counted.collect::<Vec<_>>().join(", ") })
    }
}

/// Where a buffer argument comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// One of the run's buffers.
    Buffer(BufferId),
    /// A check's status word.
    Status(CheckId),
}

/// One launch.
#[derive(Clone)]
pub struct Launch {
    /// What it runs.
    pub code: CodeId,
    /// The number of work-groups, unless the kernel takes [`Argument::Threads`] and so has one for each.
    pub groups: Size,
    /// The turns of each work-group's loop, if the threads share a scatter, and else 1. Launching consecutive ranges of
    /// them does the same as launching them all.
    pub turns: Size,
    /// Roughly the instructions on one element that the launch amounts to; 0 if its groups must run in order.
    pub work: Size,
    /// The same, whatever the order, and with the time that a scatter waits for memory.
    pub cost: Size,
    /// The buffer arguments, with offsets in bytes.
    pub buffers: Vec<(Place, Size)>,
    /// The scalar arguments.
    pub scalars: Vec<Argument>,
    /// The bytes that it reads, counting each buffer once.
    pub bytes_read: Size,
    /// What it writes, and why.
    pub(crate) writes: Vec<(DType, Shape, &'static str)>,
    /// What its rows touch, if it is meant for a wavefront and that can be told.
    pub(crate) footprint: Option<Box<Footprint>>,
}

impl Launch {
    /// The type and the shape of each array that it writes, and the reason why that is stored.
    pub fn writes<'a>(&'a self, binding: &'a Binding) -> impl Iterator<Item = (DType, Vec<usize>, &'static str)> + 'a {
        let concrete = |shape: &Shape| shape.iter().map(|&extent| binding.count(extent)).collect();
        self.writes.iter().map(move |(dtype, shape, reason)| (*dtype, concrete(shape), *reason))
    }

    pub(crate) fn each_size(&mut self, visit: &mut impl FnMut(&mut Size)) {
        [&mut self.groups, &mut self.turns, &mut self.work, &mut self.cost, &mut self.bytes_read]
            .into_iter()
            .for_each(&mut *visit);
        self.buffers.iter_mut().for_each(|(_, offset)| visit(offset));
        for argument in &mut self.scalars {
            if let Argument::Size(size, _) = argument {
                visit(size);
            }
        }
        self.writes.iter_mut().flat_map(|(_, shape, _)| shape).for_each(&mut *visit);
        self.footprint.iter_mut().for_each(|footprint| footprint.each_size(visit));
    }

    pub(crate) fn each_buffer(&mut self, visit: &mut impl FnMut(&mut BufferId)) {
        for (place, _) in &mut self.buffers {
            if let Place::Buffer(buffer) = place {
                visit(buffer);
            }
        }
        if let Some(footprint) = &mut self.footprint {
            footprint.touches.iter_mut().for_each(|touch| visit(&mut touch.buffer));
            footprint.prefetches.iter_mut().for_each(|(_, buffer)| visit(buffer));
        }
    }
}
