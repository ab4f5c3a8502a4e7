//! Where lowering starts: a kernel with its arguments, or a scalar function on values of a fused kernel.

use frit_ir::{Builder, DType, Kernel, MemoryId, Range, Type, Value, Values, Verified};

use crate::expression::{Lowering, Stop, reached};
use crate::held::{Axis, Held, Place};
use crate::place::NamedMemory;
use crate::print::Prints;
use crate::syntax::{Definition, Parameter, ParameterKind};

/// All that decides a kernel's code besides its definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The work-items along each dimension of a work-group.
    pub local_size: [u32; 3],
    /// The work-items in a sub-group.
    pub simd_width: u32,
    /// The dimensions of the grid, from 1 to 3.
    pub rank: usize,
    /// A bit for each parameter that needs more than usual: a scalar that comes in a buffer, or a view whose last axis
    /// has a stride other than 1.
    pub indirect: u64,
    /// Whether indices are checked.
    pub checked: bool,
    /// Whether work-items are a CPU's SIMD lanes.
    pub is_simd: bool,
    /// Whether each side of the grid, each extent and each buffer's length is at most [`Self::NARROW`]. A GPU then
    /// computes indices in 32 bits, with half the instructions.
    pub is_narrow: bool,
}

/// A kernel in IR.
///
/// Its buffers are those of the parameters, in order, and then the status word if it has checks and its
/// [prints](Prints) if it has any. Its scalars are, for
/// each parameter, its bits, or its length, or its extents and then its strides; and then the groups along each
/// dimension of the grid.
pub struct Lowered {
    /// The code.
    pub kernel: Kernel,
    /// What it was that the kernel indexed wrongly, for each number from 1 on that it may leave in its status word.
    pub checks: Vec<String>,
    /// What it prints.
    pub prints: Prints,
    /// Each memory that the user's code has, as errors call it.
    pub memories: Vec<(MemoryId, String)>,
    /// About how many operations a work-item runs.
    pub work: u64,
    /// The dimensions up to the last that it asks an id or a size of; at least one.
    pub dimensions: usize,
    /// The local memory that it declares, and that its collectives take.
    pub local_memory_bytes: usize,
}

/// An inlined function of scalars.
pub struct Called {
    /// The scalars that it returns.
    pub results: Values,
    /// About how many operations it has.
    pub size: u64,
    /// About how many it runs.
    pub work: u64,
    /// Whether it has a loop, which for some arguments may not end.
    pub has_loop: bool,
}

impl Variant {
    /// A number of this size can take any usual step, and stay an `i32`.
    pub const NARROW: u64 = 1 << 30;

    /// The work-items in a group, once it is filled up to whole sub-groups.
    pub fn group_size(&self) -> u32 {
        self.local_size.iter().product::<u32>().next_multiple_of(self.simd_width)
    }
}

fn reason(stop: Stop) -> String {
    match stop {
        Stop::Refused(reason) => reason,
        Stop::Unreachable => "it never returns".into(),
    }
}

impl Definition {
    /// Lowers a kernel, or says why it can't be.
    pub fn kernel(&self, parameters: &[Parameter], variant: &Variant) -> Result<Lowered, String> {
        // The name only serves profilers, and nothing else of the user's text gets into generated code.
        let name: String = self.name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let b =
            Builder::new(&format!("kernel_{}", name.trim_end_matches('_')), variant.group_size(), variant.simd_width);
        let mut lowering = Lowering::new(&b);
        (lowering.checks.trusting, lowering.has_narrow_sizes) = (!variant.checked, variant.is_narrow);
        let argument = |(nth, parameter)| lowering.argument(parameter, variant.indirect >> nth & 1 != 0);
        let arguments = parameters.iter().enumerate().map(argument).collect();
        lowering.start_work_item(variant);
        reached(lowering.inline(self, arguments)).map_err(reason)?;

        let Lowering { conditions, memories, checks, prints, work, dimensions, .. } = lowering;
        let kernel = b.finish();
        if let Err(error) = Verified::new(kernel.clone()) {
            let Some(condition) = error.divergent_condition() else { return Err(error.to_string()) };
            let at = conditions.get(&condition).map_or(self.file.into(), ToString::to_string);
            return Err(format!(
                "not all work-items of a group are sure to reach a barrier or a collective, because of a condition \
                 that may differ among them ({at}): move it out from under that branch, loop or early exit"
            ));
        }
        let memories = memories.into_iter().map(|memory| (memory.id, memory.name)).collect();
        let local_bytes = |memory: &frit_ir::Memory| match *memory {
            frit_ir::Memory::Local { dtype, len } => dtype.size() * len as usize,
            _ => 0,
        };
        let local_memory_bytes = kernel.memories.iter().map(local_bytes).sum();
        Ok(Lowered { kernel, checks: checks.messages, prints, memories, work, dimensions, local_memory_bytes })
    }

    /// Inlines a function of scalars.
    pub fn call(&self, b: &Builder, arguments: &[(DType, Value)]) -> Result<Called, String> {
        let mut lowering = Lowering::new(b);
        let arguments = arguments.iter().map(|&(dtype, value)| Held::scalar(dtype, value)).collect();
        let results = lowering.inline(self, arguments).map_err(reason)?.scalars();
        let Lowering { steps, work, has_loop, .. } = lowering;
        // About every other node is a variable or a constant.
        let size = if has_loop { steps as u64 } else { work } / 2;
        Ok(Called { results: results.iter().map(|result| result.value).collect(), size, work: work / 2, has_loop })
    }
}

impl Lowering<'_> {
    fn argument(&mut self, parameter: &Parameter, is_indirect: bool) -> Held {
        let b = self.b;
        let &Parameter { dtype, writable, .. } = parameter;
        let rank = match parameter.kind {
            ParameterKind::Scalar if is_indirect => {
                return Held::scalar(dtype, b.load(b.buffer(dtype, false), b.int(Type::I32, 0), None));
            }
            ParameterKind::Scalar => return Held::scalar(dtype, b.scalar(Type::of(dtype))),
            ParameterKind::Slice => 1,
            ParameterKind::View(rank) => rank,
            ParameterKind::Local => unreachable!("a kernel in Rust declares its local memory in its body"),
        };
        let extents: Vec<Value> = (0..rank).map(|_| b.scalar(Type::U64)).collect();
        let longest: i128 = if self.has_narrow_sizes { Variant::NARROW.into() } else { i64::MAX.into() };
        extents.iter().for_each(|&extent| self.bound(extent, Range::new(0, longest)));
        let axes = extents.into_iter().enumerate().map(|(axis, extent)| {
            let given = (parameter.kind != ParameterKind::Slice).then(|| b.scalar(Type::U64));
            Axis { extent, stride: given.filter(|_| is_indirect || axis + 1 < rank).unwrap_or(self.size(1)) }
        });
        let axes = axes.collect();
        let name = format!("its argument `{}`", parameter.name);
        let memory = NamedMemory { id: b.buffer(dtype, writable), dtype, name, writable, owner: None };
        Held::Pointer(Place::Memory(self.add_memory(memory, axes)))
    }
}
