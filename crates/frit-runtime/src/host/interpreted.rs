//! Runs kernels in the IR's interpreter, which checks every access against its buffer.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use frit_ir::{Buffers, Capabilities, DType, Verified};

use super::{Target, workers};
use crate::backend::{Executable, Queue};
use crate::{Binding, Error};

/// About how many times longer the interpreter takes than machine code.
const SLOWDOWN: u64 = 64;

pub(super) struct Portable;

impl Target for Portable {
    fn name(&self) -> &'static str {
        "portable"
    }

    fn title(&self) -> &'static str {
        "interpreted"
    }

    fn identity(&self) -> Option<Vec<String>> {
        None
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::cpu(16, 32)
    }

    /// The interpreter runs the IR itself, so its binary is empty.
    fn compile(&self, _: &Verified) -> Result<Vec<u8>, String> {
        Ok(Vec::new())
    }

    unsafe fn load(&self, kernel: &Verified, _: &[u8]) -> Result<Box<dyn Executable>, Error> {
        say_so_if_unasked();
        Ok(Box::new(Interpreted(kernel.clone())))
    }
}

/// Whoever has a CPU without a code generator is told once.
fn say_so_if_unasked() {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    let is_asked = || super::chosen().is_ok_and(|chosen| chosen.is_some());
    if !HAS_SAID.swap(true, Relaxed) && super::members().is_ok_and(|members| members.len() == 1) && !is_asked() {
        crate::notice(format_args!(
            "this CPU has neither AVX2 nor NEON, so kernels are interpreted, which is far slower; FRIT_HOST_ISA=portable accepts that"
        ));
    }
}

struct Interpreted(Verified);

impl Executable for Interpreted {
    unsafe fn launch(
        &self,
        _: &dyn Queue,
        groups: u32,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        work: u64,
    ) -> Result<(), Error> {
        workers::spread(groups as usize, work.saturating_mul(SLOWDOWN), &|groups| {
            frit_ir::interpret(&self.0, groups.start as u32..groups.end as u32, scalars, &mut Checked(buffers))
                .map_err(|fault| Error::Fault { reason: fault.to_string() })
        })
    }
}

/// A launch's buffers. Accesses are atomic, because work-groups on different threads may store to one element.
struct Checked<'a>(&'a [Binding<'a>]);

impl Checked<'_> {
    /// The address of an element of `size` bytes, if it is aligned and inside its buffer.
    fn locate(&self, buffer: usize, index: i64, size: usize) -> Option<usize> {
        let Binding { buffer, offset } = self.0[buffer];
        let position = usize::try_from(i128::from(index) * size as i128 + offset as i128).ok()?;
        let inside = position.checked_add(size)? <= buffer.len() && position & (size - 1) == 0;
        inside.then(|| buffer.handle() as usize + position)
    }
}

/// Evaluates `$body` with `$element` as the atomic of `$size` bytes at `$address`.
macro_rules! with_element {
    ($address:expr, $size:expr, $element:ident => $body:expr) => {
        with_element!($address, $size, $element => $body; 1: AtomicU8, 2: AtomicU16, 4: AtomicU32, _: AtomicU64)
    };
    ($address:expr, $size:expr, $element:ident => $body:expr; $($bytes:tt: $atomic:ty),*) => {
        match $size {$(
            $bytes => {
                // SAFETY: `locate` gives only aligned addresses inside a buffer that the launch borrows.
                let $element = unsafe { <$atomic>::from_ptr(with_exposed_provenance_mut($address)) };
                $body
            }
        )*}
    };
}

#[allow(clippy::useless_conversion, reason = "one body serves all widths")]
impl Buffers for Checked<'_> {
    fn load(&mut self, buffer: usize, index: i64, dtype: DType) -> Option<u64> {
        let address = self.locate(buffer, index, dtype.size())?;
        Some(with_element!(address, dtype.size(), element => element.load(Relaxed).into()))
    }

    fn store(&mut self, buffer: usize, index: i64, dtype: DType, bits: u64) -> Option<()> {
        let address = self.locate(buffer, index, dtype.size())?;
        with_element!(address, dtype.size(), element => element.store(bits as _, Relaxed));
        Some(())
    }

    fn update(&mut self, buffer: usize, index: i64, dtype: DType, new: &dyn Fn(u64) -> u64) -> Option<u64> {
        let address = self.locate(buffer, index, dtype.size())?;
        Some(
            with_element!(address, dtype.size(), element => element.update(Relaxed, Relaxed, |old| new(old.into()) as _).into()),
        )
    }

    fn is_aligned(&self, buffer: usize, index: i64, dtype: DType, len: usize) -> bool {
        let start = self.0[buffer].offset as i64 + self.0[buffer].buffer.misalignment() as i64;
        let position = index.wrapping_mul(dtype.size() as i64).wrapping_add(start);
        position % (dtype.size() * len) as i64 == 0
    }
}
