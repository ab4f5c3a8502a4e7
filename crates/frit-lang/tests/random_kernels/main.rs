//! Seeded random kernels, full of divergent control flow and bad indices, do on every device what their text says.
//!
//! `FRIT_TEST_SEEDS` asks for a longer run.

mod generate;
mod naive;

use frit_ir::DType;
use frit_lang::Variant;
use frit_lang::syntax::{Parameter, ParameterKind};
use frit_runtime::{Binding, Buffer, Device, testing};

/// The work-groups along dimension 0.
const GROUPS: u32 = 3;

fn upload(device: &'static Device, bytes: &[u8]) -> Buffer {
    let mut buffer = device.allocate(bytes.len()).unwrap();
    buffer.write(0, bytes).unwrap();
    buffer
}

fn download<T: bytemuck::Pod>(buffer: &Buffer, len: usize) -> Vec<T> {
    let mut elements = vec![T::zeroed(); len];
    buffer.read(0, bytemuck::cast_slice_mut(&mut elements)).unwrap();
    elements
}

fn check(device: &'static Device, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let definition = generate::kernel(&mut rng);
    let table: Vec<u32> = (0..37).map(|_| rng.u32(..) >> rng.u32(..32)).collect();
    let scalar = rng.u64(..) >> rng.u32(..64);
    let local_size = rng.choice([[64, 1, 1], [5, 1, 1], [8, 5, 1]]).unwrap();
    let items = (0..local_size[1]).flat_map(|y| (0..GROUPS * local_size[0]).map(move |x| [x, y]));
    let (expected, faults): (Vec<u64>, Vec<bool>) =
        items.map(|id| naive::run(&definition, &table, scalar, id, local_size[0], GROUPS)).unzip();

    let has = device.capabilities();
    let simd_width = rng.choice(has.sub_group_sizes.iter().copied()).unwrap();
    let checked = faults.contains(&true) || rng.bool();
    let variant = Variant {
        local_size,
        simd_width,
        rank: 2,
        indirect: 0,
        checked,
        is_simd: has.is_simd(),
        is_narrow: rng.bool(),
    };
    let parameters = [
        Parameter::new("table", DType::U32, ParameterKind::Slice, false),
        Parameter::new("out", DType::U64, ParameterKind::Slice, true),
        Parameter::new("scalar", DType::U64, ParameterKind::Scalar, false),
    ];
    let context = format!("seed {seed} on {}", device.name());
    let lowered = definition.kernel(&parameters, &variant).unwrap_or_else(|reason| panic!("{context}: {reason}"));
    let function = device.function(&seed.to_le_bytes(), || lowered.kernel.clone()).expect(&context);

    let buffers =
        [bytemuck::cast_slice(&table), &vec![0; 8 * expected.len()], &[0; 4]].map(|bytes| upload(device, bytes));
    let bindings = buffers.each_ref().map(|buffer| Binding { buffer, offset: 0 });
    let scalars = [table.len() as u64, expected.len() as u64, scalar, GROUPS.into(), 1];
    let bound = 2 + usize::from(!lowered.checks.is_empty());
    // SAFETY: the lengths are the buffers', and the kernel is checked unless all its indices are in bounds.
    unsafe { device.launch(&function, GROUPS, &bindings[..bound], &scalars, 0) }.expect(&context);
    assert_eq!(download::<u64>(&buffers[1], expected.len()), expected, "{context}");
    assert_eq!(download::<u32>(&buffers[2], 1) != [0], faults.contains(&true), "a bad index, in {context}");
}

#[test]
fn random_kernels_do_what_their_text_says() {
    for device in testing::devices() {
        let usual = if testing::compiles_slowly(device.name()) { 30 } else { 300 };
        testing::given_seeds().unwrap_or(0..usual).for_each(|seed| check(device, seed));
    }
}

/// Intel's runtime for CPUs would run no work-item of this kernel.
#[test]
fn a_branch_on_the_index_skips_only_its_own_work_items() {
    for device in testing::devices() {
        check(device, 6_001_369);
    }
}
