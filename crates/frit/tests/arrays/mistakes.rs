//! A mistake never panics. It travels with the array, and names the operation, the shapes and the caller's line.

use frit::Error;
use frit::prelude::*;

use crate::harness::*;

/// Checks the kind of an error, and that it has these words and blames this operation on the line of the macro call.
macro_rules! refused {
    ($result:expr, $kind:ident in $operation:literal $(, $word:expr)*) => {{
        let error = $result.unwrap_err();
        assert!(matches!(error, Error::$kind(_)), "{error}");
        assert_says(&error, &[&format!("in {} ({}:{})", $operation, file!(), line!()) $(, $word)*]);
    }};
}

#[test]
fn shapes_that_do_not_fit() {
    on_each_device(|device| {
        let x = positions(&[3, 4], device);
        let y = positions(&[5], device);
        refused!((&x + &y).check(), Shape in "add", "shapes [3, 4] and [5] don't broadcast");
        refused!(x.as_any().maximum(y.as_any()).check(), Shape in "maximum", "[3, 4]", "[5]");
        refused!(x.gt(0).select(1, &y).check(), Shape in "select", "[3, 4]", "[5]");
        refused!(x.pow(&y).check(), Shape in "pow", "[3, 4]", "[5]");
        refused!(x.broadcast_to([4]).check(), Shape in "broadcast_to", "[3, 4]", "[4]");
        refused!(x.reshape([5, -1]).check(), Shape in "reshape", "[3, 4]", "[5, -1]");
        refused!(x.reshape([0, -1]).check(), Shape in "reshape", "[0, -1]");
        refused!(x.reshape([-1, -1]).check(), Shape in "reshape", "[-1, -1]");
        refused!(x.squeeze(0).check(), Shape in "squeeze", "[3, 4]");
        refused!(x.slice(s![..0]).max(0).check(), Shape in "max", "[0, 4]");
        refused!(x.item(), Shape in "item", "[3, 4]");
        refused!(x.copy_to(&mut [0; 5]), Shape in "copy_to", "[3, 4]", "5");
        refused!(Array::from_slice(&[1, 2], [3], device).check(), Shape in "from_slice", "2", "[3]");
        refused!(Array::from_vec(vec![1], [0], device).check(), Shape in "from_vec", "[0]");
        refused!(Array::<u8>::zeros([2, -3], device).check(), Shape in "zeros", "[2, -3]");
        refused!(Array::arange(0, 5, 0, device).check(), Shape in "arange");
        refused!(Array::arange(0.0, f64::NAN, 1.0, device).check(), Shape in "arange", "NaN");
        let mut row = x.slice(s![0]);
        refused!({ row += &x; row.check() }, Shape in "add_assign", "[3, 4]", "[4]");
    });
}

#[test]
fn a_method_made_of_others_takes_the_blame_itself() {
    on_each_device(|device| {
        let x = Array::<f32>::ones([3, 4], device);
        let y = Array::<f32>::ones([5], device);
        refused!(x.std(2).check(), Axis in "std", "[3, 4]");
        refused!(x.clip(0.0, &y).check(), Shape in "clip", "[3, 4]", "[5]");
        refused!(x.allclose(&y, 0.0, 0.0), Shape in "allclose", "[3, 4]", "[5]");
        let mut z = x.clone();
        refused!({ z.update(s![7], |row| row); z.check() }, Index in "update", "7", "[3, 4]");
    });
}

#[test]
fn axes_and_indices_that_do_not_exist() {
    on_each_device(|device| {
        let x = positions(&[3, 4], device);
        for far in [4, -5, isize::MAX, isize::MIN] {
            let words = &far.to_string();
            refused!(x.sum(far).check(), Axis in "sum", words, "[3, 4]");
            refused!(x.argmax(keep([0, far])).check(), Axis in "argmax", words, "[3, 4]");
            refused!(x.flip(far).check(), Axis in "flip", words, "[3, 4]");
            refused!(x.roll(1, far).check(), Axis in "roll", words, "[3, 4]");
            refused!(x.expand_dims(far).check(), Axis in "expand_dims", words, "[3, 4]");
            refused!(x.permute_dims([0, far]).check(), Axis in "permute_dims", words, "[3, 4]");
            refused!(x.slice(s![.., far]).check(), Index in "slice", words, "axis 1", "[3, 4]");
        }
        refused!(x.sum([1, -1]).check(), Axis in "sum", "twice");
        refused!(x.sum(..).sum(0).check(), Axis in "sum", "[]");
        refused!(x.permute_dims([1]).check(), Axis in "permute_dims", "[3, 4]");
        refused!(x.slice(s![usize::MAX]).check(), Index in "slice", "[3, 4]");
        refused!(x.slice(s![..0]).slice(s![0]).check(), Index in "slice", "[0, 4]");
        refused!(x.slice(s![0, 0, 0]).check(), Index in "slice", "too many", "[3, 4]");
        refused!(x.slice(s![..., 0, ...]).check(), Index in "slice", "ellipsis");
        refused!(x.slice(s![..;0]).check(), Index in "slice", "step");
    });
}

#[test]
fn arrays_that_would_be_too_large() {
    on_each_device(|device| {
        let mut deep = Array::<u8>::ones([1; 32], device);
        refused!(Array::<u8>::ones([1; 33], device).check(), Size in "ones", "32", "33");
        refused!(deep.expand_dims(0).check(), Size in "expand_dims", "33");
        refused!(deep.slice(s![NewAxis]).check(), Size in "slice", "33");
        refused!(deep.reshape([1; 33]).check(), Size in "reshape", "33");
        refused!(deep.broadcast_to([1; 33]).check(), Size in "broadcast_to", "33");
        refused!(deep.try_assign(s![NewAxis], 0), Size in "try_assign", "33");
        refused!(deep.broadcast_to([4; 32]).check(), Size in "broadcast_to", "too large");
        refused!(Array::<u8>::ones([1u64 << 56], device).cast::<f64>().check(), Size in "cast", "too large");
        refused!(Array::arange(0, u64::MAX, 1, device).check(), Size in "arange", "too large");
        refused!(Array::arange(0.0, f64::INFINITY, 1.0, device).check(), Size in "arange", "too large");
        refused!(Array::linspace(0.0, 1.0, usize::MAX, device).check(), Size in "linspace", "too large");
    });
}

#[test]
fn types_that_do_not_fit() {
    on_each_device(|device| {
        let [flags, mut bytes, floats] = [DType::Bool, DType::U8, DType::F32].map(|t| AnyArray::ones([2], t, device));
        refused!((&bytes + &floats).check(), Type in "add", "u8", "f32", "cast");
        refused!((&bytes * 0.5).check(), Type in "mul", "u8", "f64");
        refused!((&bytes + 256).check(), Type in "add", "256", "u8");
        refused!(bytes.lt(-1).check(), Type in "lt", "-1", "u8");
        refused!(bytes.sin().check(), Type in "sin", "floats", "u8");
        refused!(bytes.mean(..).check(), Type in "mean", "floats", "u8");
        refused!(bytes.pow(0.5).check(), Type in "pow", "u8");
        refused!(bytes.select(1, 2).check(), Type in "select", "bool", "u8");
        refused!(bytes.try_assign(s![0], floats.sum(..)), Type in "try_assign", "u8", "f32");
        refused!((&floats << 1).check(), Type in "shl", "integers", "f32");
        refused!((!&floats).check(), Type in "not", "f32");
        refused!((-&flags).check(), Type in "neg", "numbers", "bool");
        refused!(flags.select(&bytes, &floats).check(), Type in "select", "u8", "f32");
        refused!(floats.typed::<f64>().check(), Type in "typed", "f32", "f64");
    });
}

#[test]
fn arrays_on_two_devices() {
    with_devices(|devices| {
        let other = |device: &Device| if device.name() == "host:portable" { "simulated-gpu" } else { "host:portable" };
        for (here, there) in devices.iter().map(|device| (device, Device::open(other(device)).unwrap())) {
            let mut x = positions(&[2], here);
            let y = positions(&[2], &there);
            refused!((&x - &y).check(), MixedDevices in "sub", here.name(), there.name(), "to_device");
            refused!(x.gt(0).select(&x, y.max(..)).check(), MixedDevices in "select");
            refused!(x.try_assign(s![..], &y), MixedDevices in "try_assign");
            assert!(matches!(x.array_equal(&y), Err(Error::MixedDevices(_))));
        }
    });
}

#[test]
fn the_first_mistake_comes_out_of_everything_made_from_it() {
    on_each_device(|device| {
        let good = Array::<f32>::ones([3], device);
        let first = good.reshape([2]);
        let mut later = good.clone();
        later.assign(s![..0], (&good + first.exp()).sum(7));
        later += 1.0;
        let later = later.slice(s![..0]).zeros_like().pow(0.0).to_device(device);
        let message = first.check().unwrap_err().to_string();
        let errors = [
            later.check().err(),
            later.shape().err(),
            later.device().err(),
            later.as_any().dtype().err(),
            later.to_vec().err(),
            later.item().err(),
            later.copy_to(&mut []).err(),
            good.array_equal(&later).err(),
            good.allclose(&later, 0.0, 0.0).err(),
            frit::eval((&good, &later)).err(),
            frit::explain(&later).err(),
        ];
        for error in errors {
            assert_eq!(format!("{:?}", error.unwrap()), message);
        }
        assert!(later.to_string().contains(&message) && format!("{later:?}").contains(&message));
        assert_elements(&good, [1.0; 3]);
    });
}

#[test]
fn a_refused_try_assign_leaves_the_array_as_it_was() {
    on_each_device(|device| {
        let mut x = positions(&[3, 4], device);
        let y = positions(&[5], device);
        refused!(x.try_assign(s![3], 0), Index in "try_assign", "3", "[3, 4]");
        refused!(x.try_assign(s![0], &y), Shape in "try_assign", "[5]", "[4]");
        refused!(x.try_assign(s![0], x.clone()), Shape in "try_assign", "[3, 4]", "[4]");
        refused!(x.try_assign(s![..0], &y), Shape in "try_assign", "[5]", "[0, 4]");
        refused!(x.try_assign(s![0], y.sum(1).cast()), Axis in "sum");
        assert_elements(&x, 0..12);
        refused!({ x.assign(s![0], &y); x.check() }, Shape in "assign", "[5]", "[4]");
    });
}
