//! Turns a launch's arguments into buffers, and afterwards gives the written arrays their new values.
//!
//! Until the kernel is queued no array's value changes, so a launch that fails leaves them all as they were.

use std::sync::Arc;

use frit_fusion::Layout;
use frit_runtime::{Binding, Buffer};
use smallvec::SmallVec;

use super::arguments::Passed;
use crate::any::elementwise::check_devices;
use crate::error::{Call, refuse};
use crate::graph::{self, DeferredError, Evaluator, Node, Queue};
use crate::kernel::{Parameter, ParameterKind};
use crate::operand::Argument;
use crate::{AnyArray, DType, Result, slice};

/// An argument as the device takes it.
pub(crate) enum Bound {
    Scalar(u64),
    Array(Placed),
}

/// Where an array's elements are.
pub(crate) struct Placed {
    pub buffer: Arc<Buffer>,
    pub layout: Layout,
    pub dtype: DType,
}

impl Bound {
    /// The array's binding, unless this is a scalar.
    pub fn binding(&self) -> Option<Binding<'_>> {
        if let Self::Array(placed) = self { Some(placed.binding()) } else { None }
    }
}

impl Placed {
    /// The buffer from the array's first element.
    pub fn binding(&self) -> Binding<'_> {
        Binding { buffer: &self.buffer, offset: start(&self.layout, self.dtype) }
    }
}

/// How many bytes into its buffer an array starts.
fn start(layout: &Layout, dtype: DType) -> isize {
    if layout.shape.contains(&0) { 0 } else { (layout.offset * dtype.size()) as isize }
}

/// Arguments that fit a kernel's parameters, and are on one device.
pub(crate) struct Launch<'l, 'a> {
    pub queue: &'static Queue,
    pub parameters: &'l [Parameter],
    arguments: &'l mut [Passed<'a>],
    /// Whether the kernel can take an array that starts so many bytes into its buffer.
    takes_offset: &'l dyn Fn(isize) -> bool,
    call: Call,
}

/// Where the part of an array that a kernel may write lies in its buffer.
fn region(node: &Node, slices: Option<&[slice::Slice]>, call: Call) -> Result<Layout> {
    let whole = Layout::contiguous(&node.shape);
    let Some(slices) = slices else { return Ok(whole) };
    Ok(whole.view(&slice::window(slices, &node.shape, call)?))
}

impl<'l, 'a> Launch<'l, 'a> {
    pub fn new(name: &str, parameters: &'l [Parameter], arguments: &'l mut [Passed<'a>], call: Call) -> Result<Self> {
        if arguments.len() != parameters.len() {
            let listed = parameters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            refuse!(call, Type, "{name} takes {} arguments ({listed}), not {},", parameters.len(), arguments.len());
        }
        let mut first = None;
        for (parameter, argument) in parameters.iter().zip(&*arguments) {
            let node = argument.node().transpose()?;
            let dtype = argument.dtype()?;
            let (slices, is_mutable) = match argument {
                Passed::Write(_, slices) => (slices.as_deref(), true),
                _ => (None, false),
            };
            let layout = node.map(|node| region(node, slices, call)).transpose()?;
            match (parameter.kind, layout.as_ref().map(|layout| &layout.shape)) {
                (ParameterKind::Local, None) if dtype == DType::U64 => {}
                (ParameterKind::Local, _) => {
                    refuse!(call, Type, "{name} takes `{parameter}`, so pass the number of its elements as a usize,")
                }
                _ if dtype != parameter.dtype => refuse!(call, Type, "{name} takes `{parameter}`, not {dtype},"),
                (ParameterKind::Scalar, None) => {}
                (_, None) => refuse!(call, Type, "{name} takes `{parameter}`, not a scalar,"),
                _ if parameter.writable != is_mutable => {
                    let wanted = if is_mutable { "`&`, not `&mut`," } else { "`&mut`" };
                    refuse!(call, Type, "{name} takes `{parameter}`, so pass that array by {wanted}")
                }
                (ParameterKind::Scalar, Some(shape)) if !shape.is_empty() => {
                    refuse!(call, Shape, "{name} takes `{parameter}`, not an array of the shape {shape:?},")
                }
                (ParameterKind::View(rank), Some(shape)) if shape.len() != rank => {
                    refuse!(call, Shape, "{name} takes `{parameter}`, not an array of the shape {shape:?},")
                }
                _ => {}
            }
            if let Some(node) = node {
                check_devices(first.get_or_insert(node), node, call)?;
            }
        }
        let Some(first) = first else { refuse!(call, Type, "{name} needs an array, to tell the device,") };
        let queue = first.queue;
        for argument in &mut *arguments {
            let (array, is_written) = match argument {
                Passed::Read(array) => (array, false),
                Passed::Write(array, _) => (&mut **array, true),
                Passed::Scalar(_) => continue,
            };
            let node = array.node_mut()?;
            if !std::ptr::eq(node.queue, queue) {
                if is_written && node.is_shared() {
                    refuse!(
                        call,
                        MixedDevices,
                        "{name} writes to shared memory of another queue (move the other arrays there)"
                    );
                }
                *node = node.on(queue)?;
            }
        }
        Ok(Self { queue, parameters, arguments, takes_offset: &|_| true, call })
    }

    /// Has each array copied whose offset the kernel can't take.
    pub fn with_offsets(self, takes_offset: &'l dyn Fn(isize) -> bool) -> Self {
        Self { takes_offset, ..self }
    }

    /// Gives `queue_kernel` the arguments, under the device's lock. It answers with the deferred error that its kernel raises.
    pub fn run(
        self,
        queue_kernel: impl FnOnce(&mut Evaluator, &[Bound]) -> Result<Option<Arc<DeferredError>>>,
    ) -> Result<()> {
        let Self { queue, parameters, arguments, takes_offset, call } = self;
        // A part with gaps reaches a slice as a copy, which is assigned back afterwards.
        let mut copies = SmallVec::<[(usize, AnyArray); 1]>::new();
        for (nth, argument) in arguments.iter().enumerate() {
            if let (Passed::Write(array, Some(slices)), ParameterKind::Slice) = (argument, parameters[nth].kind)
                && let part = region(array.node()?, Some(slices), call)?
                && !(part.is_contiguous() && takes_offset(start(&part, parameters[nth].dtype)))
            {
                copies.push((nth, array.slice(slices)));
            }
        }
        let mut copies_left = copies.iter_mut().peekable();
        let reborrowed = arguments.iter_mut().enumerate().map(|(nth, argument)| match argument {
            Passed::Write(array, slices) => match copies_left.next_if(|copy| copy.0 == nth) {
                Some((_, copy)) => Operand::Write(copy, None),
                None => Operand::Write(array, slices.as_deref()),
            },
            Passed::Read(array) => Operand::Read(array),
            Passed::Scalar(scalar) => Operand::Scalar(scalar.bits),
        });
        run(queue, parameters, reborrowed.collect(), takes_offset, call, queue_kernel)?;
        copies.into_iter().try_for_each(|(nth, copy)| match &mut arguments[nth] {
            Passed::Write(array, Some(slices)) => array.write(slices, Argument::Array(copy), call),
            _ => unreachable!("only a part is copied"),
        })
    }
}

/// An argument that the kernel can reach as it is.
enum Operand<'a> {
    Scalar(u64),
    Read(&'a AnyArray),
    Write(&'a mut AnyArray, Option<&'a [slice::Slice]>),
}

fn run(
    queue: &'static Queue,
    parameters: &[Parameter],
    mut operands: SmallVec<[Operand; 8]>,
    takes_offset: &dyn Fn(isize) -> bool,
    call: Call,
    queue_kernel: impl FnOnce(&mut Evaluator, &[Bound]) -> Result<Option<Arc<DeferredError>>>,
) -> Result<()> {
    let needs_rows = |parameter: &Parameter| !matches!(parameter.kind, ParameterKind::View(_));
    {
        // All that must be computed is computed together, so that it can share kernels.
        let mut evaluator = queue.evaluator();
        let mut pending = SmallVec::<[&Arc<Node>; 8]>::new();
        for (operand, parameter) in operands.iter().zip(parameters) {
            let node = match operand {
                Operand::Scalar(_) => continue,
                Operand::Read(array) => array.node()?,
                Operand::Write(array, _) => array.node()?,
            };
            node.check_readable(call)?;

            pending.extend(evaluator.already_placed(node, needs_rows(parameter)).is_none().then_some(node));
        }
        if !pending.is_empty() {
            evaluator.evaluate(&pending)?;
        }
    }
    for operand in &mut operands {
        if let Operand::Write(array, _) = operand {
            graph::make_exclusive(array.node_mut()?)?;
        }
    }

    let mut evaluator = queue.evaluator();
    let mut bound = SmallVec::<[Bound; 8]>::new();
    let mut deferred = None;
    for (operand, parameter) in operands.iter().zip(parameters) {
        let (node, slices) = match operand {
            &Operand::Scalar(bits) => {
                bound.push(Bound::Scalar(bits));
                continue;
            }
            Operand::Read(array) => (array.node()?, None),
            Operand::Write(array, slices) => (array.node()?, *slices),
        };
        let (mut buffer, mut layout) = evaluator.placed(node, needs_rows(parameter))?;
        if !takes_offset(start(&layout, node.dtype)) {
            evaluator.evaluate(&[node])?;
            (buffer, layout) = evaluator.placed(node, true)?;
        }
        deferred = DeferredError::either(deferred, &evaluator.deferred(node)?);
        let layout = if slices.is_some() { region(node, slices, call)? } else { layout };
        bound.push(Bound::Array(Placed { buffer, layout, dtype: node.dtype }));
    }
    deferred = DeferredError::either(deferred, &queue_kernel(&mut evaluator, &bound)?);
    drop(evaluator);

    for (operand, bound) in operands.into_iter().zip(bound) {
        if let (Operand::Write(array, _), Bound::Array(placed)) = (operand, bound) {
            let node = array.node_mut()?;
            *node = node.overwritten(placed.buffer, deferred.clone());
        }
    }
    Ok(())
}
