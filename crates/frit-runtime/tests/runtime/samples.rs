//! Small kernels, and ways to run them.

use std::sync::Arc;

use frit_ir::random::Case;
use frit_ir::{Builder, DType, Kernel, Type, Value};
use frit_runtime::{Binding, Buffer, Device, Function};

/// Enough work for every thread.
pub const MUCH_WORK: u64 = 1 << 40;

pub fn group_size(device: &Device) -> u32 {
    device.capabilities().sub_group_sizes[0].max(device.capabilities().register_lanes)
}

/// A kernel with one sub-group in each group. `body` gets the work-item's index in the launch.
pub fn kernel(device: &Device, body: impl FnOnce(&Builder, Value)) -> Kernel {
    let size = group_size(device);
    let b = Builder::new("sample", size, size);
    body(&b, b.add(b.mul(b.group_id(), b.int(Type::I32, size.into())), b.local_id()));
    b.finish()
}

/// `x[i] = 3 * x[i] + i + addend`, which shows a work-item that runs twice or not at all.
pub fn step_kernel(device: &Device, addend: u32) -> Kernel {
    kernel(device, |b, i| {
        let x = b.buffer(DType::U32, true);
        let tripled = b.mul(b.load(x, i, None), b.int(Type::U32, 3));
        b.store(x, i, None, b.add(b.add(tripled, b.bitcast(Type::U32, i)), b.int(Type::U32, addend.into())));
    })
}

pub fn step(device: &Device, addend: u32) -> Arc<Function> {
    device.function(format!("step {addend}").as_bytes(), || step_kernel(device, addend)).unwrap()
}

/// Launches a [`step`] over a whole buffer.
pub fn launch_step(device: &Device, function: &Function, buffer: &Buffer, work: u64) {
    let groups = buffer.len() as u32 / 4 / group_size(device);
    // SAFETY: there is an element for each work-item, and the tests share no buffer among threads.
    unsafe { device.launch(function, groups, &[Binding { buffer, offset: 0 }], &[], work) }.unwrap();
}

/// Runs two steps on all threads, and checks the result.
pub fn check_steps(device: &'static Device, groups: u32) {
    let len = u64::from(groups * group_size(device));
    let buffer = upload(device, DType::U32, &vec![1; len as usize]);
    for addend in [1, 2] {
        launch_step(device, &step(device, addend), &buffer, MUCH_WORK);
    }
    assert!(download(&buffer, DType::U32).into_iter().eq((0..len).map(|i| 4 * i + 14)), "{device:?}, {groups} groups");
}

pub fn upload(device: &'static Device, dtype: DType, elements: &[u64]) -> Buffer {
    let bytes: Vec<u8> = elements.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect();
    let mut buffer = device.allocate(bytes.len()).unwrap();
    buffer.write(0, &bytes).unwrap();
    buffer
}

pub fn download(buffer: &Buffer, dtype: DType) -> Vec<u64> {
    let mut bytes = vec![0; buffer.len()];
    buffer.read(0, &mut bytes).unwrap();
    bytes.chunks(dtype.size()).map(|bytes| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))).collect()
}

/// The buffers after a device has run a case.
pub fn run(device: &'static Device, case: &Case) -> Vec<Vec<u64>> {
    let function = device.function(case.kernel.to_string().as_bytes(), || Kernel::clone(&case.kernel)).unwrap();
    let dtypes: Vec<DType> = case.kernel.buffers().map(|id| case.kernel.memory(id).dtype()).collect();
    let buffers: Vec<Buffer> = dtypes.iter().zip(&case.buffers).map(|(&dtype, x)| upload(device, dtype, x)).collect();
    let bindings: Vec<Binding<'_>> = buffers.iter().map(|buffer| Binding { buffer, offset: 0 }).collect();
    // SAFETY: a case stays inside its buffers, which are ours alone.
    unsafe { device.launch(&function, case.groups, &bindings, &case.scalars, MUCH_WORK) }.unwrap();
    buffers.iter().zip(dtypes).map(|(buffer, dtype)| download(buffer, dtype)).collect()
}
