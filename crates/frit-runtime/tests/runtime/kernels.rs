//! Every device computes what the interpreter does.

use frit_ir::random::{self, Case};
use frit_ir::{Approximate, Atomic, Binary, Builder, Compare, DType, Type, Unary, Value, Verified, fast, number};
use frit_runtime::{Device, testing};

use crate::samples::{group_size, kernel, run};

/// Fails with the first few cases that differ. They run on all cores, since a GPU's compiler is slow.
pub fn check_all(device: &'static Device, count: usize, case: impl Fn(usize) -> Case + Sync) {
    let threads = std::thread::available_parallelism().unwrap().get();
    let fails = |case: &Case| case.check(&run(device, case)).is_err();
    let check = |index| {
        let case = case(index);
        let difference = case.check(&run(device, &case)).err()?;
        Some(if testing::shrinks() {
            case.shrunk(fails).to_string()
        } else {
            format!("{difference}\n{}", *case.kernel)
        })
    };
    let mut failures: Vec<String> = std::thread::scope(|scope| {
        let share = |first| scope.spawn(move || (first..count).step_by(threads).filter_map(check).collect::<Vec<_>>());
        (0..threads).map(share).collect::<Vec<_>>().into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    failures.sort_by_key(String::len);
    let smallest = failures[..failures.len().min(8)].join("\n");
    assert!(failures.is_empty(), "{} of {count} differ on {device:?}. The smallest:\n{smallest}", failures.len());
}

/// The case for a seed, or for a later one where the kernel has more arguments than the device takes.
pub fn random_case(device: &Device, seed: u64) -> Case {
    let capabilities = device.capabilities();
    let mut rng = fastrand::Rng::with_seed(seed);
    let sub_group = *rng.choice(&capabilities.sub_group_sizes).unwrap();
    let group = sub_group << rng.u32(..4);
    let case = random::case(seed, group.min(capabilities.max_group_size), sub_group);
    let fits = capabilities.bytes_of_arguments(case.buffers.len(), case.scalars.len()) <= capabilities.argument_bytes;
    if fits { case } else { random_case(device, seed + (1 << 32)) }
}

/// `FRIT_TEST_SEEDS` asks for a longer run.
#[test]
fn random_kernels_agree_with_the_interpreter() {
    for device in testing::devices() {
        let usual = if testing::compiles_slowly(device.name()) { 20 } else { 200 };
        let seeds = testing::given_seeds().unwrap_or(0..usual);
        check_all(device, seeds.clone().count(), |index| random_case(device, seeds.start + index as u64));
    }
}

/// Puts a number in the place of a NaN, whose bits are unspecified.
pub fn without_nan(b: &Builder, x: Value) -> Value {
    b.select(number::is_nan(b, x), b.float(b.type_of(x), 12345.0), x)
}

/// Every primitive on two values of one type, with what is unspecified taken out.
fn primitives(b: &Builder, x: Value, y: Value) -> Vec<Value> {
    use Binary::*;
    let ty = b.type_of(x);
    let dtype = b.type_of(x).dtype();
    let mut results = vec![b.binary(Add, x, y), b.binary(Sub, x, y), b.binary(Mul, x, y), number::div(b, dtype, x, y)];
    results.extend([Min, Max].map(|op| b.binary(op, x, y)));
    results.extend([Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le].map(|op| b.compare(op, x, y)));
    results.extend(DType::NATIVE.iter().map(|&to| number::cast(b, dtype, to, x)));
    if ty.is_float() {
        results.extend([Unary::Sqrt, Unary::Floor, Unary::Ceil, Unary::Trunc, Unary::Round].map(|op| b.unary(op, x)));
        results.extend([b.mul_add(x, y, b.neg(x)), b.add(b.mul(x, y), b.abs(y))]);
    } else {
        results.extend([number::shl(b, dtype, x, y), number::shr(b, dtype, x, y), b.unary(Unary::Not, x)]);
        results.extend((!ty.is_signed()).then(|| b.binary(MulHigh, x, y)));
    }
    for result in results.iter_mut().filter(|result| b.type_of(**result).is_float()) {
        *result = without_nan(b, *result);
    }
    // These keep a NaN's bits.
    results.extend([b.neg(x), number::abs(b, dtype, x), b.select(b.lt(x, y), y, b.neg(number::abs(b, dtype, x)))]);
    results
}

/// Applies the primitives to all pairs of awkward elements, or to each of them and a constant on either side.
fn awkward_case(device: &Device, ty: Type, constant: Option<u64>) -> Case {
    let elements = random::awkward_elements(ty.dtype());
    let count = if constant.is_some() { elements.len() } else { elements.len().pow(2) };
    let len = count.next_multiple_of(group_size(device) as usize);
    let operand = |stride: usize| (0..len).map(|i| elements[i / stride % elements.len()]).collect();
    let mut buffers: Vec<Vec<u64>> = vec![operand(1), operand(elements.len())];
    let kernel = kernel(device, |b, i| {
        let [x, y] = [(); 2].map(|()| b.load(b.buffer(ty.dtype(), false), i, None));
        let pairs = constant.map(|bits| b.constant(ty, bits)).map_or(vec![(x, y)], |c| vec![(x, c), (c, x)]);
        // Results of one type share a buffer, since some devices take few arguments.
        let mut results: Vec<Value> = pairs.into_iter().flat_map(|(x, y)| primitives(b, x, y)).collect();
        results.sort_by_key(|&result| b.type_of(result) as u8);
        for alike in results.chunk_by(|&x, &y| b.type_of(x) == b.type_of(y)) {
            let output = b.buffer(b.type_of(alike[0]).dtype(), true);
            for (start, &result) in (0..).step_by(len).zip(alike) {
                b.store(output, b.add(i, b.int(Type::I32, start)), None, result);
            }
            buffers.push(vec![0; alike.len() * len]);
        }
    });
    let groups = len as u32 / group_size(device);
    Case { kernel: Verified::new(kernel).unwrap(), groups, scalars: Vec::new(), buffers }
}

/// A device's compiler has special cases for constants such as these.
fn special_constants(ty: Type) -> Vec<u64> {
    let floats = [0.0, -0.0, 1.0, -1.0, 2.0, 3.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    match ty {
        Type::F32 => floats.map(|x| u64::from((x as f32).to_bits())).into(),
        Type::F64 => floats.map(f64::to_bits).into(),
        _ => vec![0, 1, 2, 7, 31, ty.ones(), ty.ones() / 2, ty.ones() / 2 + 1],
    }
}

#[test]
fn primitives_agree_on_awkward_operands() {
    let types = [Type::I32, Type::I64, Type::U32, Type::U64, Type::F32, Type::F64];
    let with_constants = |ty| special_constants(ty).into_iter().map(Some).chain([None]).map(move |bits| (ty, bits));
    let variants: Vec<(Type, Option<u64>)> = types.into_iter().flat_map(with_constants).collect();
    for device in testing::devices() {
        check_all(device, variants.len(), |index| awkward_case(device, variants[index].0, variants[index].1));
    }
}

/// Rounding the `f64` result to `f32` is correct for these two operations. A real GPU, where they are sequences of
/// ours, tries every operand of the root and as many pairs.
#[test]
fn f32_quotients_and_roots_are_correctly_rounded() {
    for device in testing::devices() {
        let items: u64 = if device.name().starts_with("cuda") { 1 << 32 } else { 1 << 18 };
        let kernel = kernel(device, |b, i| {
            let word = |x| b.int(Type::U32, x);
            let x = b.mul(b.bitcast(Type::U32, i), word(0x9e37_79b1));
            let y = b.mul(b.xor(x, b.shr(x, word(15))), word(0x2c1b_3c6d));
            let [x, y] = [x, y].map(|bits| b.bitcast(Type::F32, bits));
            let [wide_x, wide_y] = [x, y].map(|operand| b.convert(Type::F64, operand));
            for (found, wide) in [(b.div(x, y), b.div(wide_x, wide_y)), (b.sqrt(x), b.sqrt(wide_x))] {
                let results = [found, b.convert(Type::F32, wide)];
                let [found, expected] = results.map(|result| b.bitcast(Type::U32, without_nan(b, result)));
                b.store(b.buffer(DType::F32, true), b.int(Type::I32, 0), Some(b.ne(found, expected)), x);
            }
        });
        let kernel = Verified::new(kernel).unwrap();
        let groups = (items / u64::from(group_size(device))) as u32;
        let case = Case { kernel, groups, scalars: Vec::new(), buffers: vec![vec![1]; 2] };
        assert_eq!(run(device, &case), case.buffers, "the left has operands that go wrong on {device:?}");
    }
}

#[test]
fn approximations_keep_their_bound() {
    use Approximate::*;
    const COUNT: usize = 1 << 14;
    let spread = |low: f64, high: f64| (0..COUNT).map(move |i| low + (high - low) * i as f64 / (COUNT - 1) as f64);
    for device in testing::devices() {
        for op in [Rsqrt, Recip, Sqrt, Exp2, Log2, Sin, Cos] {
            let operands: Vec<f64> = match op {
                Exp2 => spread(-125.0, 125.0).collect(),
                Sin | Cos => spread(-314.0, 314.0).collect(),
                _ => spread(-125.0, 125.0).map(f64::exp2).collect(),
            };
            let (function, least_scale): (fn(f64) -> f64, f64) = match op {
                Rsqrt => (|x| x.sqrt().recip(), 0.0),
                Recip => (f64::recip, 0.0),
                Sqrt => (f64::sqrt, 0.0),
                Exp2 => (f64::exp2, 0.0),
                Log2 => (f64::log2, 1.0),
                Sin => (f64::sin, 1.0),
                Cos => (f64::cos, 1.0),
            };
            let kernel = kernel(device, |b, i| {
                let x = b.buffer(DType::F32, true);
                b.store(x, i, None, b.approximate(op, b.load(x, i, None)));
            });
            let kernel = Verified::new(kernel).unwrap();
            let groups = COUNT as u32 / group_size(device);
            let buffers = vec![operands.iter().map(|&x| (x as f32).to_bits().into()).collect()];
            let found = run(device, &Case { kernel, groups, scalars: Vec::new(), buffers }).remove(0);
            for (x, found) in operands.into_iter().map(|x| x as f32).zip(found) {
                let found = f64::from(f32::from_bits(found as u32));
                let exact = function(x.into());
                let is_close = (found - exact).abs() <= fast::ERROR * exact.abs().max(least_scale);
                assert!(is_close, "{op:?}({x}) is {found} instead of {exact} on {device:?}");
            }
        }
    }
}

/// Each group fills its local memory and reads it backwards, and all groups add what they read to a few totals.
#[test]
fn the_largest_groups_share_much_local_memory() {
    for device in testing::devices() {
        let capabilities = device.capabilities();
        let size = capabilities.sure_group_size;
        let len = capabilities.local_memory_bytes.min(128 << 10) as u32 / 4;
        for &width in &capabilities.sub_group_sizes {
            let b = Builder::new("largest", size, width);
            let local = b.local(DType::I32, len);
            let totals = b.buffer(DType::I32, true);
            let int = |number: u32| b.int(Type::I32, number.into());
            let steps = [b.local_id(), int(len), int(size)];
            b.for_loop(steps, &[], |i, _| {
                b.store(local, i, None, b.mul(i, b.add(i, b.group_id())));
                []
            });
            b.barrier();
            let read = |i| b.mul(i, b.load(local, b.sub(int(len - 1), i), None));
            let sum = b.for_loop(steps, &[int(0)], |i, sum| [b.add(sum[0], read(i))])[0];
            b.atomic(Atomic::Add, totals, b.and(b.local_id(), int(3)), None, sum);
            let kernel = Verified::new(b.finish()).unwrap();
            let case = Case { kernel, groups: 16, scalars: Vec::new(), buffers: vec![vec![0; 4]] };
            assert_eq!(case.check(&run(device, &case)), Ok(()), "sub-groups of {width} on {device:?}");
        }
    }
}

#[test]
fn a_kernel_may_use_every_argument() {
    for device in testing::devices() {
        let count = (device.capabilities().argument_bytes - device.capabilities().buffer_argument_bytes) as u64 / 8;
        let kernel = kernel(device, |b, i| {
            let mix = |sum, _| b.add(b.mul(sum, b.int(Type::U64, 3)), b.scalar(Type::U64));
            b.store(b.buffer(DType::U64, true), i, None, (0..count).fold(b.convert(Type::U64, i), mix));
        });
        let kernel = Verified::new(kernel).unwrap();
        let buffers = vec![vec![0; group_size(device) as usize]];
        let case = Case { kernel, groups: 1, scalars: (0..count).map(|x| x << 31 | x).collect(), buffers };
        case.check(&run(device, &case)).unwrap();
    }
}
