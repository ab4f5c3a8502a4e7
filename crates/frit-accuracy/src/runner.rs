//! Runs a math function on a device, a batch at a time.

use std::sync::Arc;

use frit_ir::{Builder, Kernel, Type};
use frit_runtime::{Binding, Buffer, Device, Error};

use crate::{Float, Function};

/// The most operands in a batch: few enough to stay in a core's cache, and a multiple of every group size.
pub const BATCH: usize = 1 << 14;

/// A compiled function and its buffers.
pub struct Runner<T> {
    device: &'static Device,
    compiled: Arc<frit_runtime::Function>,
    group_size: u32,
    input: Buffer,
    output: Buffer,
    results: Vec<T>,
}

fn kernel<T: Float>(function: &Function, group_size: u32, sub_group_size: u32) -> Kernel {
    let b = Builder::new(function.name, group_size, sub_group_size);
    let input = b.buffer(T::DTYPE, false);
    let output = b.buffer(T::DTYPE, true);
    let index = b.add(b.mul(b.group_id(), b.int(Type::I32, group_size.into())), b.local_id());
    let [x, y] = [0, BATCH as i64].map(|start| b.load(input, b.add(index, b.int(Type::I32, start)), None));
    b.store(output, index, None, (function.build)(&b, x, y));
    b.finish()
}

impl<T: Float> Runner<T> {
    /// Compiles a function.
    pub fn new(device: &'static Device, function: &Function) -> Result<Self, Error> {
        let capabilities = device.capabilities();
        let sub_group_size = *capabilities.sub_group_sizes.last().expect("a device has a sub-group size");
        let group_size = if capabilities.is_simd() { sub_group_size } else { capabilities.max_group_size.min(256) };
        let key = format!("accuracy {} {}", function.name, T::DTYPE);
        let compiled = device.function(key.as_bytes(), || kernel::<T>(function, group_size, sub_group_size))?;
        let bytes = BATCH * size_of::<T>();
        let input = device.allocate(2 * bytes)?;
        let output = device.allocate(bytes)?;
        Ok(Self { device, compiled, group_size, input, output, results: Vec::new() })
    }

    /// The results for up to [`BATCH`] first operands, and as many second ones if the function takes them.
    pub fn run(&mut self, first: &[T], second: &[T]) -> Result<&[T], Error> {
        assert!(first.len() <= BATCH, "a batch has at most {BATCH} operands");
        self.input.write(0, bytemuck::cast_slice(first))?;
        self.input.write(BATCH * size_of::<T>(), bytemuck::cast_slice(second))?;
        let buffers = [&self.input, &self.output].map(|buffer| Binding { buffer, offset: 0 });
        let groups = (first.len() as u32).div_ceil(self.group_size);
        // SAFETY: the groups cover at most a batch, for which both buffers have room, and no other thread has them.
        unsafe { self.device.launch(&self.compiled, groups, &buffers, &[], 0)? };
        self.results.resize(first.len(), T::zeroed());
        self.output.read(0, bytemuck::cast_slice_mut(&mut self.results))?;
        Ok(&self.results)
    }
}
