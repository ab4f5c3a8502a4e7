//! Runs a recording: finds its plan, then compiles and allocates everything, and only then launches.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, Weak};

use frit_fusion::{Argument, Place, Plan, Step, Tape};
use frit_runtime::{Binding, Buffer, Device, Function};
use lru::LruCache;
use smallvec::SmallVec;

use super::record::Recording;
use super::{Evaluator, lock};
use crate::{Error, Result};

/// The tape entries of all cached plans together. A plan takes a few hundred bytes for each.
const MOST_ENTRIES: usize = 1 << 16;
/// The plans that are kept, however short their tapes.
const MOST_PLANS: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

pub(super) struct Planned {
    pub plan: Plan,
    /// Each step's kernel. The device's cache owns them, so its bound holds.
    functions: Mutex<Vec<Weak<Function>>>,
}

/// The plans that were used last.
pub(super) struct Plans {
    cache: LruCache<Tape, Arc<Planned>, foldhash::fast::RandomState>,
    entries: usize,
}

impl Plans {
    pub fn new() -> Self {
        Self { cache: LruCache::unbounded_with_hasher(Default::default()), entries: 0 }
    }

    pub fn get(&mut self, tape: &Tape, device: &Device) -> Arc<Planned> {
        if let Some(planned) = self.cache.get(tape) {
            return planned.clone();
        }
        let plan = Plan::new(tape, device.capabilities());
        let planned = Arc::new(Planned { functions: vec![Weak::new(); plan.steps.len()].into(), plan });
        self.cache.put(tape.clone(), planned.clone());
        self.entries += tape.len();
        while (self.entries > MOST_ENTRIES || self.cache.len() > MOST_PLANS.get())
            && let Some((oldest, _)) = self.cache.pop_lru()
        {
            self.entries -= oldest.len();
        }
        planned
    }
}

impl Planned {
    fn functions(&self, device: &Device) -> Result<SmallVec<[Arc<Function>; 4]>> {
        let compiled = |(known, step): (&mut Weak<Function>, &Step)| {
            if step.groups > i32::MAX as usize {
                let groups = step.groups;
                return Err(Error::Size(format!("an evaluation needs {groups} work-groups; the most is {}", i32::MAX)));
            }
            known.upgrade().map(Ok).unwrap_or_else(|| {
                let function = device.function(&step.key, || step.spec.lower()).map_err(Error::of_device)?;
                *known = Arc::downgrade(&function);
                Ok(function)
            })
        };
        lock(&self.functions).iter_mut().zip(&self.plan.steps).map(compiled).collect()
    }
}

impl Evaluator {
    pub(super) fn execute(&mut self, planned: &Planned, recording: Recording) -> Result<()> {
        let plan = &planned.plan;
        let slots = self.allocate(plan, &recording)?;
        if let Some(kernels) = &mut self.rehearsal {
            kernels.extend(plan.steps.iter().map(|step| (step.spec.kind(), step.summary.clone())));
        } else {
            for (step, function) in plan.steps.iter().zip(&planned.functions(self.device)?) {
                self.launch(step, function, &recording, &slots)?;
            }
        }
        let outputs: SmallVec<[_; 2]> = plan.outputs.iter().map(|&slot| slots[slot].clone()).collect();
        recording.finish(&mut self.states, &outputs);
        Ok(())
    }

    /// A new buffer; in a rehearsal, an empty one.
    pub(super) fn new_buffer(&self, bytes: usize) -> Result<Arc<Buffer>> {
        self.device.allocate(if self.rehearsal.is_some() { 0 } else { bytes }).map(Arc::new).map_err(Error::of_device)
    }

    /// A buffer for each slot: that of an input which dies, where the plan allows it, or else a new one.
    fn allocate(&self, plan: &Plan, recording: &Recording) -> Result<SmallVec<[Arc<Buffer>; 4]>> {
        let mut slots = SmallVec::<[Arc<Buffer>; 4]>::new();
        for (slot, &bytes) in plan.slots.iter().enumerate() {
            let inputs = plan.reusable.iter().filter(|pair| pair.0 == slot).map(|pair| &recording.inputs[pair.1]);
            let inputs = inputs.filter(|input| input.layout.offset == 0 && recording.target.is_none());
            let reused = inputs.map(|input| &recording.buffers[input.buffer]).find(|stored| {
                stored.dies && stored.bytes == bytes && !slots.iter().any(|taken| Arc::ptr_eq(taken, &stored.buffer))
            });
            slots.push(reused.map_or_else(|| self.new_buffer(bytes), |stored| Ok(stored.buffer.clone()))?);
        }
        Ok(slots)
    }

    fn launch(&self, step: &Step, function: &Function, recording: &Recording, slots: &[Arc<Buffer>]) -> Result<()> {
        let binding = |&(place, offset): &(Place, isize)| {
            let leaf = match place {
                Place::Slot(slot) => return Binding { buffer: &slots[slot], offset },
                Place::Input(input) => &recording.inputs[input],
                Place::Target => recording.target.as_ref().expect("a plan with a target comes from a write"),
            };
            Binding { buffer: &recording.buffers[leaf.buffer].buffer, offset: leaf.start() + offset }
        };
        let scalar = |argument: &Argument| match *argument {
            Argument::Bits(bits) => bits,
            Argument::Scalar(scalar) => recording.scalars[scalar],
        };
        let buffers: SmallVec<[Binding; 8]> = step.buffers.iter().map(binding).collect();
        let scalars: SmallVec<[u64; 24]> = step.scalars.iter().map(scalar).collect();
        // SAFETY: the plan was made for this very tape, whose layouts lie within the recording's buffers, and its
        // kernels mask every access outside them. What they write is new, or has been found to have no other reader.
        unsafe { self.device.launch(function, step.groups as u32, &buffers, &scalars, step.work) }
            .map_err(Error::of_device)
    }
}
