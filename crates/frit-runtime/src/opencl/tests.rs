//! What the back end does with its driver's refusals and limits, which no kernel of ours reaches.

use frit_ir::{Builder, DType, Type, Verified};

use super::{Context, Program, installation};
use crate::{Binding, Device, testing};

fn device() -> Option<&'static Device> {
    testing::devices().into_iter().find(|device| device.name().starts_with("opencl"))
}

#[test]
fn a_failed_build_gives_the_driver_s_log() {
    if device().is_some() {
        let (driver, devices) = installation().unwrap();
        let context = Context::open(driver, &devices[0], "opencl:0".into()).unwrap();
        let message =
            Program::from_source(context, b"__kernel void f() { abacus = 1; }", "").err().unwrap().to_string();
        assert!(message.contains("clBuildProgram") && message.contains("abacus"), "{message}");
    }
}

#[test]
fn a_binary_runs_without_its_source_and_a_bad_one_is_refused() {
    let Some(device) = device() else { return };
    let size = device.capabilities().sub_group_sizes[0];
    let b = Builder::new("seven", size, size);
    b.store(b.buffer(DType::U8, true), b.local_id(), None, b.int(Type::U32, 7));
    let kernel = Verified::new(b.finish()).unwrap();
    let binary = device.shared.backend.compile(&kernel).unwrap();
    // SAFETY: the binary is this kernel's, or no driver's at all.
    let load = |binary: &[u8]| unsafe { device.shared.backend.load(&kernel, binary) };
    assert!(load(&[]).is_err() && load(&[0x55; 256]).is_err());

    // The first takes the program that the compiler built, and the second has only the binary.
    for executable in [load(&binary).unwrap(), load(&binary).unwrap()] {
        let mut buffer = device.allocate(size as usize).unwrap();
        let mut bytes = vec![0; size as usize];
        buffer.write(0, &bytes).unwrap();
        // SAFETY: there is an element for each work-item.
        unsafe { executable.launch(&*device.open_queue().queue, 1, &[Binding { buffer: &buffer, offset: 0 }], &[], 0) }
            .unwrap();
        buffer.read(0, &mut bytes).unwrap();
        assert_eq!(bytes, vec![7; size as usize]);
    }
}
