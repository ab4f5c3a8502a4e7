//! A small executable for the host, with all its sizes and scalars filled in. Running it takes only the addresses of its
//! operands and of its result: no node, no lock and no lookup.

use std::sync::Arc;

use frit_fusion::{Argument, Binding, Launch, Place, Step};
use frit_ir::LibraryCall;
use frit_runtime::{Activity, Buffer, Device, Function};
use smallvec::SmallVec;

use super::Compiled;
use crate::{Error, Result};

/// The bytes of all temporaries, which are on the stack.
const MOST_TEMPORARY_BYTES: usize = 64 << 10;
const MOST_CHECKS: usize = 8;
const MOST_ARGUMENTS: usize = 128;
const LINE: usize = 64;

/// A list of calls, on operands of fixed types and layouts.
pub struct Immediate {
    device: &'static Device,
    calls: Vec<Call>,
    operands: usize,
    /// The arrays that it reads besides its operands.
    _constants: Vec<Arc<Buffer>>,
    has_temporaries: bool,
}

struct Call {
    callee: Callee,
    pointers: Vec<(Base, i64)>,
    scalars: Vec<u64>,
    title: String,
    bytes_read: usize,
}

enum Callee {
    Kernel(Arc<Function>, usize),
    Library(LibraryCall),
}

/// What a buffer argument's offset counts from.
#[derive(Clone, Copy)]
enum Base {
    Operand(usize),
    Result,
    Temporaries,
    Statuses,
    Zero,
}

#[repr(C, align(64))]
struct Temporaries([u8; MOST_TEMPORARY_BYTES]);

impl Immediate {
    /// Fills in an executable whose parameters are so many operands and then some constants, all borrowed, and which has
    /// one result. There is no answer if it costs more than `most_cost`, is too large, or isn't a plain list of launches.
    pub(crate) fn new(
        device: &'static Device,
        (compiled, binding): (&Compiled, &Binding),
        (operands, constants): (usize, Vec<Arc<Buffer>>),
        scalars: &[u64],
        most_cost: u64,
    ) -> Result<Option<Self>> {
        let executable = &compiled.executable;
        let &[result] = &executable.results[..] else { return Ok(None) };
        let mut bases: Vec<(Base, i64)> = (0..operands).map(|nth| (Base::Operand(nth), 0)).collect();
        bases.extend(constants.iter().map(|buffer| (Base::Zero, buffer.host_address().unwrap_or_default() as i64)));
        if !device.has_machine_code() || binding.of(executable.cost) as u64 > most_cost || result.index() < bases.len()
        {
            return Ok(None);
        }
        let mut temporary_bytes = 0;
        for &bytes in &executable.allocations {
            let is_result = bases.len() == result.index();
            bases.push(if is_result { (Base::Result, 0) } else { (Base::Temporaries, temporary_bytes as i64) });
            temporary_bytes += if is_result { 0 } else { binding.count(bytes).next_multiple_of(LINE) };
        }
        if temporary_bytes > MOST_TEMPORARY_BYTES {
            return Ok(None);
        }

        let functions = compiled.functions(device, binding)?;
        let call = |launch: &Launch| {
            let pointer = |&(place, offset): &(Place, _)| match place {
                Place::Buffer(id) => Some((bases[id.index()].0, bases[id.index()].1 + binding.of(offset))),
                Place::Status(check) => {
                    (check.index() < MOST_CHECKS).then(|| (Base::Statuses, 8 * check.index() as i64))
                }
            };
            let scalar = |argument: &Argument| match *argument {
                Argument::Size(size, ty) => Some(binding.of(size) as u64 & ty.ones()),
                Argument::Scalar(scalar) => Some(scalars[scalar.index()]),
                _ => None,
            };
            let scalars: Vec<u64> = launch.scalars.iter().map(scalar).collect::<Option<_>>()?;
            let code = &executable.codes[launch.code];
            let callee = match &functions[launch.code.index()] {
                Some(function) => Callee::Kernel(function.clone(), binding.count(launch.groups)),
                None => Callee::Library(code.library_call(&scalars)?),
            };
            let pointers = launch.buffers.iter().map(pointer).collect::<Option<Vec<_>>>()?;
            let bytes_read = binding.count(launch.bytes_read);
            (pointers.len() + scalars.len() <= MOST_ARGUMENTS).then(|| Call {
                callee,
                pointers,
                scalars,
                title: code.title(),
                bytes_read,
            })
        };
        let calls =
            executable.steps.iter().map(|step| if let Step::Launch(launch) = step { call(launch) } else { None });
        let has_temporaries = temporary_bytes > 0;
        Ok(calls.collect::<Option<_>>().map(|calls| Self {
            device,
            calls,
            operands,
            _constants: constants,
            has_temporaries,
        }))
    }

    /// Computes the result, and says whether all indices were in range.
    ///
    /// # Safety
    ///
    /// Each operand is the address of an array like its placeholder, and `result` that of room for the result, which
    /// overlaps none of them. All are aligned for their elements, and no other thread writes to them meanwhile.
    #[inline]
    pub unsafe fn run(&self, operands: &[usize], result: usize) -> Result<bool> {
        assert_eq!(operands.len(), self.operands);
        // SAFETY: the caller's promises.
        unsafe {
            if self.has_temporaries {
                self.run_with_temporaries(operands, result)
            } else {
                self.run_in(operands, result, 0)
            }
        }
    }

    /// Its large frame takes time to set up.
    #[inline(never)]
    unsafe fn run_with_temporaries(&self, operands: &[usize], result: usize) -> Result<bool> {
        let mut temporaries = std::mem::MaybeUninit::<Temporaries>::uninit();
        // SAFETY: the caller's promises. A kernel reads only those temporaries that an earlier one has written.
        unsafe { self.run_in(operands, result, temporaries.as_mut_ptr().expose_provenance()) }
    }

    #[inline]
    unsafe fn run_in(&self, operands: &[usize], result: usize, temporaries: usize) -> Result<bool> {
        let mut statuses = [0u64; MOST_CHECKS];
        let first_status = statuses.as_mut_ptr().expose_provenance();
        for call in &self.calls {
            let mut arguments = SmallVec::<[u64; MOST_ARGUMENTS]>::new();
            for &(base, offset) in &call.pointers {
                let start = match base {
                    Base::Operand(nth) => operands[nth],
                    Base::Result => result,
                    Base::Temporaries => temporaries,
                    Base::Statuses => first_status,
                    Base::Zero => 0,
                };
                arguments.push((start as u64).wrapping_add_signed(offset));
            }
            call.scalars.iter().for_each(|&scalar| arguments.push(scalar));
            // SAFETY: the caller's promises. The kernels mask every access outside the computation's arrays.
            let work = || unsafe {
                match &call.callee {
                    Callee::Kernel(function, groups) => {
                        self.device.call(function, *groups, &arguments);
                        Ok(())
                    }
                    Callee::Library(work) => self.device.call_library_at(work, &arguments[..call.pointers.len()]),
                }
            };
            let describe = || (call.title.clone(), call.bytes_read);
            self.device.traced(Activity::Kernel, describe, work).map_err(Error::of_device)?;
        }
        Ok(statuses == [0; MOST_CHECKS])
    }
}
