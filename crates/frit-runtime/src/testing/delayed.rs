//! `delayed-gpu`: a GPU whose queues do their work as late, and as far out of turn, as they are allowed to.
//!
//! Work runs when something waits for it, or now and then in a queue that is drawn at random. Its kernels are a GPU's, in the
//! host's machine code. It wants pinned memory, as CUDA does.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use frit_ir::{Capabilities, Verified};

use crate::backend::{Allocation, Allocator, Backend, Executable, Marker, Missing, Place, Queue};
use crate::buffer::{Arguments, pack};
use crate::queue::lock;
use crate::{Binding, Error, host};

pub(crate) const NAME: &str = "delayed-gpu";

enum Command {
    Run(Box<dyn FnOnce() + Send>),
    Follow(Position),
}

/// The moment when a queue has done so many commands.
#[derive(Clone, Copy)]
struct Position {
    queue: usize,
    commands: usize,
}

/// For each queue, the commands that it has done and those that are left.
struct Machine {
    queues: Vec<(usize, VecDeque<Command>)>,
    rng: fastrand::Rng,
}

fn machine() -> MutexGuard<'static, Machine> {
    static MACHINE: Mutex<Machine> = Mutex::new(Machine { queues: Vec::new(), rng: fastrand::Rng::with_seed(1) });
    lock(&MACHINE)
}

impl Machine {
    fn end_of(&self, queue: usize) -> Position {
        let (done, left) = &self.queues[queue];
        Position { queue, commands: done + left.len() }
    }

    fn has_reached(&self, position: Position) -> bool {
        self.queues[position.queue].0 >= position.commands
    }

    fn reach(&mut self, position: Position) {
        while !self.has_reached(position) {
            if let Some(&Command::Follow(other)) = self.queues[position.queue].1.front() {
                self.reach(other);
            }
            let (done, left) = &mut self.queues[position.queue];
            *done += 1;
            if let Some(Command::Run(work)) = left.pop_front() {
                work();
            }
        }
    }

    /// Has some queue that has work do all of it.
    fn hurry(&mut self) {
        let busy: Vec<usize> = (0..self.queues.len()).filter(|&queue| !self.queues[queue].1.is_empty()).collect();
        if let Some(queue) = self.rng.choice(busy) {
            self.reach(self.end_of(queue));
        }
    }

    fn push(&mut self, queue: usize, command: Command) {
        self.queues[queue].1.push_back(command);
        if self.rng.u8(..8) == 0 {
            self.hurry();
        }
    }

    fn finish(&mut self) {
        (0..self.queues.len()).for_each(|queue| self.reach(self.end_of(queue)));
    }
}

struct Stamp(Position, Arc<Mutex<Instant>>);

impl Stamp {
    fn of(marker: &dyn Marker) -> &Self {
        (marker as &dyn Any).downcast_ref().expect("the marker is this device's")
    }
}

impl Marker for Stamp {
    fn is_done(&self) -> Result<bool, Error> {
        let mut machine = machine();
        if machine.rng.u8(..8) == 0 {
            machine.hurry();
        }
        Ok(machine.has_reached(self.0))
    }

    fn wait(&self) -> Result<(), Error> {
        machine().reach(self.0);
        Ok(())
    }

    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration, Error> {
        let start = *lock(&Self::of(earlier).1);
        Ok(lock(&self.1).saturating_duration_since(start))
    }
}

struct Line(usize);

impl Line {
    fn open() -> Arc<dyn Queue> {
        let mut machine = machine();
        machine.queues.push(Default::default());
        Arc::new(Self(machine.queues.len() - 1))
    }

    /// # Safety
    ///
    /// Both ranges stay valid until the copy has run.
    unsafe fn copy(&self, from: usize, to: usize, bytes: usize) -> Result<(), Error> {
        let source = std::ptr::with_exposed_provenance::<u8>;
        let target = std::ptr::with_exposed_provenance_mut;
        // SAFETY: the caller's promise.
        machine().push(self.0, Command::Run(Box::new(move || unsafe { source(from).copy_to(target(to), bytes) })));
        Ok(())
    }
}

impl Queue for Line {
    unsafe fn upload(&self, from: usize, to: Place, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.copy(from, to.address() as usize, bytes) }
    }

    unsafe fn download(&self, from: Place, to: usize, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.copy(from.address() as usize, to, bytes) }
    }

    fn is_peer(&self, other: &dyn Queue) -> bool {
        (other as &dyn Any).is::<Self>()
    }

    unsafe fn copy_from_peer(&self, _: &dyn Queue, from: Place, to: Place, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.copy(from.address() as usize, to.address() as usize, bytes) }
    }

    fn mark(&self, _is_timed: bool) -> Result<Arc<dyn Marker>, Error> {
        let time = Arc::new(Mutex::new(Instant::now()));
        let stamp = time.clone();
        let mut machine = machine();
        machine.push(self.0, Command::Run(Box::new(move || *lock(&stamp) = Instant::now())));
        Ok(Arc::new(Stamp(machine.end_of(self.0), time)))
    }

    fn follow(&self, marker: &dyn Marker) -> Result<(), Error> {
        machine().push(self.0, Command::Follow(Stamp::of(marker).0));
        Ok(())
    }

    fn synchronize(&self) -> Result<(), Error> {
        let mut machine = machine();
        let end = machine.end_of(self.0);
        machine.reach(end);
        Ok(())
    }
}

struct Kernel(Arc<dyn Executable>);

impl Executable for Kernel {
    unsafe fn launch(
        &self,
        queue: &dyn Queue,
        groups: u32,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        _: u64,
    ) -> Result<(), Error> {
        let Line(queue) = (queue as &dyn Any).downcast_ref().expect("the queue is this device's");
        let mut arguments = Arguments::new();
        pack(&mut arguments, buffers, scalars);
        let code = self.0.clone();
        // SAFETY: the caller's promises, and memory is freed only once all queues are empty.
        machine().push(*queue, Command::Run(Box::new(move || unsafe { code.run(0..groups as usize, &arguments) })));
        Ok(())
    }
}

struct Memory(#[expect(dead_code, reason = "it is only held")] Allocation);

impl Drop for Memory {
    fn drop(&mut self) {
        machine().finish();
    }
}

struct Delayed {
    host: Box<dyn Backend>,
    first: Arc<dyn Queue>,
    compute_units: u32,
}

/// Any name that starts with [`NAME`] is such a device, and they are peers. One that ends in `large` has an H100's size.
pub(crate) fn open(name: &str) -> Result<Box<dyn Backend>, Missing> {
    let best = (host::FAMILY.members)()?.remove(0);
    if best == "portable" {
        return Err(Missing::Absent("this CPU has no code generator".into()));
    }
    Ok(Box::new(Delayed {
        host: (host::FAMILY.open)(&best)?,
        first: Line::open(),
        compute_units: if name.ends_with("large") { 132 } else { 4 },
    }))
}

impl Allocator for Delayed {
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        Ok(self.host.allocate(bytes)?.map(|own| Allocation { handle: own.handle, _owner: Box::new(Memory(own)) }))
    }
}

impl Backend for Delayed {
    fn description(&self) -> String {
        format!("a simulation on {}", self.host.description())
    }

    fn identity(&self) -> Option<Vec<String>> {
        None
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::gpu(self.compute_units)
    }

    fn total_memory(&self) -> usize {
        self.host.total_memory()
    }

    fn first_queue(&self) -> Arc<dyn Queue> {
        self.first.clone()
    }

    fn new_queue(&self) -> Result<Arc<dyn Queue>, Error> {
        Ok(Line::open())
    }

    fn needs_pinning(&self) -> bool {
        true
    }

    unsafe fn pin(&self, _: usize, _: usize) -> Result<Option<Box<dyn Send + Sync>>, Error> {
        Ok(Some(Box::new(())))
    }

    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        self.host.compile(kernel)
    }

    unsafe fn load(&self, kernel: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        // SAFETY: the caller's promises.
        Ok(Box::new(Kernel(unsafe { self.host.load(kernel, binary) }?.into())))
    }

    fn reaches(&self, _: u64) -> Option<bool> {
        Some(true)
    }
}
