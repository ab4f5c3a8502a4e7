//! A kernel written in Rust: the variant of it that a device and a grid need, and its launch.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use frit_ir::{Capabilities, DeviceKind, MAX_GROUP_SIZE};
use frit_lang::{Definition, Lowered, Variant};
use frit_runtime::Binding;
use lru::LruCache;
use smallvec::SmallVec;

use super::arguments::Passed;
use super::binding::{Bound, Launch, Placed};
use super::grid::{LocalSize, Sides, USUAL_GROUP_SIZE};
use super::{Grid, Limits, printing};
use crate::error::Call;
use crate::graph::lock;
use crate::kernel::{Parameter, ParameterKind};
use crate::{Device, Error, Result, Shape};

/// The parameters of a kernel: a variant has a bit for each.
const MOST_PARAMETERS: usize = u64::BITS as usize;
/// The variants of a kernel that are kept in IR. A program uses a few for each device.
const MOST_VARIANTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// One instance of a [`#[kernel]`](macro@crate::kernel), as `saxpy::def::<f32>()` gives it for a [`Program`](super::Program).
#[derive(Clone, Copy)]
pub struct Def(pub(crate) &'static Kernel);

#[doc(hidden)]
pub struct Kernel {
    pub(super) definition: Definition,
    pub(super) parameters: Vec<Parameter>,
    local_size: Option<Sides>,
    pub(super) simd_width: Option<u32>,
    variants: Mutex<LruCache<Variant, Arc<Lowered>, foldhash::fast::RandomState>>,
}

/// A launch's variant and work-groups.
pub(super) struct Shaped {
    pub variant: Variant,
    pub counts: [u64; 3],
    pub groups: u32,
}

#[doc(hidden)]
impl Kernel {
    pub fn new(definition: Definition, parameters: Vec<Parameter>) -> Self {
        let variants = LruCache::with_hasher(MOST_VARIANTS, Default::default()).into();
        Self { definition, parameters, local_size: None, simd_width: None, variants }
    }

    pub fn local_size(self, size: impl Shape) -> Self {
        Self { local_size: Some(Sides::new(size)), ..self }
    }

    pub fn simd_width(self, width: usize) -> Self {
        Self { simd_width: Some(width.try_into().unwrap_or(u32::MAX)), ..self }
    }

    pub(super) fn name(&self) -> &str {
        &self.definition.name
    }

    fn mistake(&self, reason: impl fmt::Display) -> Error {
        Error::Kernel(format!("kernel {} can't be built: {reason}", self.name()))
    }

    fn refusal(&self, device: &frit_runtime::Device, reason: impl fmt::Display) -> String {
        format!("kernel {} can't run on {}: {reason}", self.name(), device.name())
    }

    /// The local size that it requires, or what is wrong with its declaration.
    pub(super) fn required_size(&self) -> Result<Option<[u32; 3]>> {
        if self.parameters.len() > MOST_PARAMETERS {
            return Err(self.mistake(format_args!("it has over {MOST_PARAMETERS} parameters")));
        } else if let Some(width) = self.simd_width.filter(|width| !width.is_power_of_two() || *width > 64) {
            return Err(self.mistake(format_args!("a SIMD width is a power of two up to 64, not {width}")));
        }
        self.local_size.map(|size| size.as_local_size()).transpose().map_err(|reason| self.mistake(reason))
    }

    /// The variant for a device, with checks and with the usual arguments; or why the device has none.
    fn variant(&self, device: &Capabilities, rank: usize, size: Option<[u32; 3]>) -> Result<Variant, String> {
        let Capabilities { sub_group_sizes: widths, max_group_shape, max_group_size, .. } = device;
        let local_size = size.unwrap_or_else(|| LocalSize::usual(rank, device.sure_group_size.min(USUAL_GROUP_SIZE)));
        let items = local_size.iter().product::<u32>();
        let shown = LocalSize(local_size);
        if items > *max_group_size {
            return Err(format!(
                "a local size of {shown} is {items} work-items, and the device allows {max_group_size}"
            ));
        } else if let Some(axis) = (0..3).find(|&axis| local_size[axis] > max_group_shape[axis]) {
            let most = max_group_shape[axis];
            return Err(format!("a local size of {shown} is over the device's {most} in dimension {axis}"));
        } else if let Some(width) = self.simd_width.filter(|width| !widths.contains(width)) {
            return Err(format!("it needs a SIMD width of {width}, and the device has {widths:?}"));
        }
        // Two vectors hide each other's latency, and leave registers enough. A row of them is consecutive memory.
        let best = match device.kind {
            DeviceKind::Cpu => (2 * device.register_lanes).max(16),
            _ => 32,
        };
        let fitting = || widths.iter().copied().rev().filter(|&width| width <= best.min(items.next_power_of_two()));
        let chosen = fitting().find(|&width| shown.rank() == 1 || local_size[0].is_multiple_of(width));
        let simd_width = self.simd_width.or(chosen).or(fitting().next()).unwrap_or(widths[0]);
        let is_simd = device.is_simd();
        Ok(Variant { local_size, simd_width, rank, indirect: 0, checked: true, is_simd, is_narrow: !is_simd })
    }

    pub(super) fn lowered(&self, variant: &Variant) -> Result<Arc<Lowered>> {
        if let Some(known) = lock(&self.variants).get(variant) {
            return Ok(known.clone());
        }
        let lowered =
            Arc::new(self.definition.kernel(&self.parameters, variant).map_err(|reason| self.mistake(reason))?);
        lock(&self.variants).put(*variant, lowered.clone());
        Ok(lowered)
    }

    /// The kernel as a launch on a common GPU would have it, which shows its mistakes, its local memory, and the
    /// dimensions that it uses.
    pub(super) fn nominal(&self) -> Result<Arc<Lowered>> {
        let required = self.required_size()?;
        let lowered = |rank: usize| {
            let rank = rank.max(required.map_or(1, |size| LocalSize(size).rank()));
            // A size that no device allows is each device's refusal, and no mistake.
            let possible = required.filter(|size| size.iter().product::<u32>() <= MAX_GROUP_SIZE);
            let local_size = possible.unwrap_or_else(|| LocalSize::usual(rank, USUAL_GROUP_SIZE));
            let simd_width = self.simd_width.unwrap_or(32);
            self.lowered(&Variant {
                local_size,
                simd_width,
                rank,
                indirect: 0,
                checked: true,
                is_simd: false,
                is_narrow: true,
            })
        };
        lowered(lowered(1)?.dimensions)
    }

    fn compiled(
        &self,
        device: &frit_runtime::Device,
        variant: &Variant,
        lowered: &Lowered,
    ) -> Result<Arc<frit_runtime::Function>> {
        let Variant { local_size: [x, y, z], simd_width, rank, indirect, checked, is_simd: _, is_narrow } = *variant;
        // The key of a fused kernel starts with a `bool`, so none starts like this.
        let address = std::ptr::from_ref(self).addr() as u64;
        let flags = u64::from(checked) | u64::from(is_narrow) << 1;
        let key = [u64::MAX, address, x.into(), y.into(), z.into(), simd_width.into(), rank as u64, indirect, flags];
        device.function(bytemuck::cast_slice(&key), || lowered.kernel.clone()).map_err(|error| match error {
            frit_runtime::Error::Compile { reason, .. } => Error::Kernel(self.refusal(device, reason)),
            error => Error::of_device(error),
        })
    }

    /// Compiles the kernel for its usual launch.
    pub(super) fn limits(&self, device: &frit_runtime::Device) -> Result<Limits> {
        let required = self.required_size()?;
        let rank = self.nominal()?.dimensions.max(required.map_or(1, |size| LocalSize(size).rank()));
        let variant = self.variant(device.capabilities(), rank, required);
        let variant = variant.map_err(|reason| Error::Kernel(self.refusal(device, reason)))?;
        let compiled = self.compiled(device, &variant, &*self.lowered(&variant)?)?.limits();
        Ok(Limits::new(compiled, device.capabilities(), variant.local_size, variant.simd_width))
    }

    pub(super) fn shaped(&self, device: &frit_runtime::Device, grid: Grid, call: Call) -> Result<Shaped> {
        let refusal = |reason| call.error(Error::Kernel, format_args!("{},", self.refusal(device, reason)));
        let (rank, size) = grid.resolve(self.required_size()?).map_err(refusal)?;
        let mut variant = self.variant(device.capabilities(), rank, size).map_err(refusal)?;
        let counts = grid.group_counts(variant.local_size);
        variant.is_narrow &= (0..3).all(|axis| counts[axis] <= Variant::NARROW / u64::from(variant.local_size[axis]));
        match i32::try_from(counts.iter().fold(1u64, |groups, &count| groups.saturating_mul(count))) {
            Ok(groups) => Ok(Shaped { variant, counts, groups: groups.cast_unsigned() }),
            Err(_) => Err(refusal(format!("{:?} work-groups are more than {} in all", &counts[..rank], i32::MAX))),
        }
    }

    /// Lists the scalar arguments, and fits the variant to the arrays.
    pub(super) fn scalars(&self, shaped: &mut Shaped, arguments: &[Bound]) -> SmallVec<[u64; 24]> {
        let mut scalars = SmallVec::new();
        for (nth, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            let Placed { buffer, layout, dtype } = match argument {
                Bound::Scalar(bits) => {
                    scalars.push(*bits);
                    continue;
                }
                Bound::Array(placed) => placed,
            };
            let mut sizes = layout.shape.iter().copied().chain([buffer.len() / dtype.size()]);
            shaped.variant.is_narrow &= sizes.all(|size| size as u64 <= Variant::NARROW);
            let is_indirect = match parameter.kind {
                ParameterKind::Slice => {
                    scalars.push(layout.shape.iter().product::<usize>() as u64);
                    false
                }
                ParameterKind::View(_) => {
                    scalars.extend(layout.shape.iter().map(|&extent| extent as u64));
                    scalars.extend(layout.strides.iter().map(|&stride| stride as u64));
                    layout.shape.last().is_some_and(|&extent| extent > 1) && layout.strides.last() != Some(&1)
                }
                _ => true,
            };
            shaped.variant.indirect |= u64::from(is_indirect) << nth;
        }
        scalars.extend_from_slice(&shaped.counts[..shaped.variant.rank]);
        scalars
    }

    /// The error for the number that a launch has left in its status word.
    pub(super) fn bad_index(&self, lowered: &Lowered, status: u32, call: Call) -> Error {
        call.error(Error::Index, format_args!("kernel {} indexed {}", self.name(), lowered.checks[status as usize - 1]))
    }

    /// # Safety
    ///
    /// The launch is `checked`, or its indices are in bounds.
    pub(super) unsafe fn launch(&'static self, launch: Launch, grid: Grid, checked: bool, call: Call) -> Result<()> {
        let device = launch.queue.device;
        let mut shaped = self.shaped(device, grid, call)?;
        shaped.variant.checked = checked;
        let queue = Device::at(launch.queue);
        let mut printed = None;
        launch.run(|evaluator, arguments| {
            let scalars = self.scalars(&mut shaped, arguments);
            let lowered = self.lowered(&shaped.variant)?;
            let function = self.compiled(device, &shaped.variant, &lowered)?;
            let items = u64::from(shaped.groups) * u64::from(shaped.variant.group_size());
            let has_status = !lowered.checks.is_empty();
            let work = lowered.work.saturating_mul(items);
            printed = printing::buffer(&lowered, device)?.map(|buffer| (lowered.clone(), buffer));
            let for_prints = printed.as_ref().map(|(_, buffer)| Binding { buffer, offset: 0 });
            let queue_kernel = |status: Option<Binding<'_>>| {
                let buffers: SmallVec<[Binding; 8]> = arguments
                    .iter()
                    .filter_map(Bound::binding)
                    .chain(printing::in_order(&lowered, status, for_prints))
                    .collect();
                // SAFETY: the extents and strides that the kernel gets are those of the buffers' layouts, and it stays
                // within them, by its checks or by the caller's promise. Nothing else refers to what it writes.
                unsafe { device.launch(&function, shaped.groups, &buffers, &scalars, work) }.map_err(Error::of_device)
            };
            if !has_status {
                return queue_kernel(None).map(|()| None);
            }
            let checks = lowered.clone();
            let explain = Box::new(move |status: u64| self.bad_index(&checks, status as u32, call)) as _;
            Ok(evaluator.launch_with_statuses(|_, status| queue_kernel(Some(status)), [explain].into_iter())?.next())
        })?;
        printed.map_or(Ok(()), |printed| printing::show(self.name(), queue.0, printed))
    }
}

#[doc(hidden)]
impl Def {
    #[track_caller]
    pub fn launch(self, grid: Grid, arguments: &mut [Passed<'_>]) -> Result<()> {
        let call = Call::new("launch");
        // SAFETY: it is checked.
        unsafe { self.0.launch(Launch::new(self.0.name(), &self.0.parameters, arguments, call)?, grid, true, call) }
    }

    /// # Safety
    ///
    /// Every index is in bounds.
    #[track_caller]
    pub unsafe fn launch_unchecked(self, grid: Grid, arguments: &mut [Passed<'_>]) -> Result<()> {
        let call = Call::new("launch_unchecked");
        // SAFETY: the caller's promise.
        unsafe { self.0.launch(Launch::new(self.0.name(), &self.0.parameters, arguments, call)?, grid, false, call) }
    }

    #[track_caller]
    pub fn check(self, grid: Grid, arguments: &mut [Passed<'_>]) -> Result<()> {
        let call = Call::new("check");
        self.0.check(Launch::new(self.0.name(), &self.0.parameters, arguments, call)?, grid, call)
    }
}

impl fmt::Debug for Def {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Def").field(&self.0.name()).finish()
    }
}
