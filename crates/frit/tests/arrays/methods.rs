//! Every method and operator once, on `Array<T>` and on `AnyArray`, with values that are known by hand.

use frit::prelude::*;

use crate::harness::*;

/// Checks expressions of some arrays as they are, and again with those arrays as `AnyArray`s.
macro_rules! on_both {
    ($($array:ident),+: $($result:expr => $expected:expr;)+) => {{
        let ($($array,)+) = ($(&$array,)+);
        $(assert_elements(&$result, $expected);)+
        let ($($array,)+) = ($($array.as_any(),)+);
        $(assert_elements(&$result.typed(), $expected);)+
    }};
}

#[test]
fn arrays_are_made() {
    on_each_device(|device| {
        assert_tabulates(&Array::zeros([2, 3], device), &[2, 3], |_| 0u16);
        assert_tabulates(&Array::ones((2usize, 3), device), &[2, 3], |_| true);
        assert_tabulates(&Array::full((), -2i8, device), &[], |_| -2);
        assert_tabulates(&AnyArray::zeros(2, DType::Bool, device).typed(), &[2], |_| false);
        assert_tabulates(&AnyArray::ones(vec![1, 2], DType::F64, device).typed(), &[1, 2], |_| 1.0);
        assert_elements(&Array::arange(2u8, 255, 100, device), [2, 102, 202]);
        assert_elements(&Array::arange(100i8, -128, -100, device), [100, 0, -100]);
        assert_elements(&Array::arange(i8::MIN, i8::MAX, 1, device), i8::MIN..i8::MAX);
        assert_elements(&Array::arange(5, 2, 1, device), []);
        assert_elements(&Array::arange(1.0f32, 2.0, 0.25, device), [1.0, 1.25, 1.5, 1.75]);
        assert_elements(&Array::linspace(1.0, -1.0, 5, device), [1.0, 0.5, 0.0, -0.5, -1.0]);
        assert_elements(&Array::linspace(0.0f32, 0.1, 42, device).slice(s![-1]), [0.1]);
        assert_elements(&Array::linspace(3.0, 4.0, 1, device), [3.0]);
        assert_elements(&Array::linspace(3.0, 4.0, 0, device), []);
        let x = vector(&[5.0f32, f32::NAN], device);
        on_both! { x:
            x.zeros_like() => [0f32; 2];
            x.ones_like() => [1f32; 2];
        }
    });
}

#[test]
fn arrays_are_asked_and_read() {
    on_each_device(|device| {
        let x = positions(&[2, 3], device);
        let any = AnyArray::from(x.clone());
        let expected = (vec![2, 3], 2, 6, device.clone());
        assert_eq!((x.shape().unwrap(), x.ndim().unwrap(), x.size().unwrap(), x.device().unwrap()), expected);
        assert_eq!((any.shape().unwrap(), any.ndim().unwrap(), any.size().unwrap(), any.device().unwrap()), expected);
        assert_eq!(any.dtype().unwrap(), DType::I32);
        any.check().unwrap();

        let mut row = [0; 3];
        x.slice(s![1]).copy_to(&mut row).unwrap();
        assert_eq!(row, [3, 4, 5]);
        assert_eq!(x.slice(s![1.., 2..]).item().unwrap(), 5);

        assert!(x.array_equal(&(&x + 0)).unwrap() && any.array_equal(&any).unwrap());
        assert!(!x.array_equal(&x.minimum(4)).unwrap() && !any.array_equal(&any.reshape([1, 2, 3])).unwrap());
        let is_close = |a: f64, b: f64, relative, absolute| {
            let [a, b] = [vector(&[a, b], device), Array::full((), b, device)];
            let answer = a.allclose(&b, relative, absolute).unwrap();
            assert_eq!(a.as_any().allclose(b.as_any(), relative, absolute).unwrap(), answer);
            answer
        };
        assert!(is_close(90.0, 100.0, 0.1, 0.0) && !is_close(100.0, 90.0, 0.1, 0.0));
        assert!(is_close(0.5, 0.0, 0.0, 0.5) && !is_close(0.5, 0.0, 0.5, 0.0));
        assert!(is_close(f64::INFINITY, f64::INFINITY, 0.0, 0.0) && !is_close(1.0, f64::INFINITY, 0.1, 0.0));
        assert!(!is_close(f64::NAN, f64::NAN, 1.0, 1.0));
    });
}

#[test]
fn integer_operations() {
    on_each_device(|device| {
        let a = vector(&[-7, 2, 12], device);
        let b = vector(&[3, 2, 5], device);
        on_both! { a, b:
            a + b => [-4, 4, 17];
            a - b => [-10, 0, 7];
            a * b => [-21, 4, 60];
            a / b => [-2, 1, 2];
            a % b => [-1, 0, 2];
            a & b => [1, 2, 4];
            a | b => [-5, 2, 13];
            a ^ b => [-6, 0, 9];
            a << b => [-56, 8, 384];
            a >> b => [-1, 0, 0];
            -a => [7, -2, -12];
            !a => [6, -3, -13];
            10 - a => [17, 8, -2];
            1 << b.clone() => [8, 4, 32];
            a.floor_div(b) => [-3, 1, 2];
            a.remainder(b) => [2, 0, 2];
            a.pow(b) => [-343, 4, 248_832];
            a.abs() => [7, 2, 12];
            a.sign() => [-1, 1, 1];
            a.minimum(b) => [-7, 2, 5];
            a.maximum(b) => [3, 2, 12];
            a.clip(0, b) => [0, 2, 5];
            a.eq(b) => [false, true, false];
            a.ne(b) => [true, false, true];
            a.lt(b) => [true, false, false];
            a.le(b) => [true, true, false];
            a.gt(b) => [false, false, true];
            a.ge(b) => [false, true, true];
            a.lt(b).select(b, 9) => [3, 9, 9];
            a.lt(b).select(1, 9) => [1, 9, 9];
        }
        assert_elements(&a.as_any().cast(DType::U8).typed(), [249u8, 2, 12]);
    });
}

#[test]
fn assigning_operators() {
    macro_rules! steps {
        ($x:expr, $b:expr) => {{
            let (mut x, b) = ($x, $b);
            x += b;
            x *= 7;
            x -= b;
            x /= 2;
            x %= 50;
            x <<= 3;
            x |= 10;
            x >>= 1;
            x ^= b;
            x &= 123;
            x
        }};
    }
    on_each_device(|device| {
        let a = vector(&[-7, 2, 12], device);
        let b = vector(&[3, 2, 5], device);
        on_both! { a, b: steps!(a.clone(), b) => [(-7, 3), (2, 2), (12, 5)].map(|(a, b): (i32, i32)| steps!(a, b)); }
    });
}

#[test]
fn boolean_operations() {
    on_each_device(|device| {
        let p = vector(&[false, false, true, true], device);
        let q = vector(&[false, true, false, true], device);
        on_both! { p, q:
            p & q => [false, false, false, true];
            p | q => [false, true, true, true];
            p ^ q => [false, true, true, false];
            !p => [true, true, false, false];
            true ^ q => [true, false, true, false];
            p.lt(q) => [false, true, false, false];
            p.minimum(q) => [false, false, false, true];
            p.maximum(q) => [false, true, true, true];
            p.select(q, true) => [true, true, false, true];
            p.sum(..) => [2i64];
            p.prod(..) => [0i64];
            p.max(..) => [true];
            q.argmax(..) => [1i64];
        }
    });
}

#[test]
fn exact_float_operations() {
    const INFINITY: f64 = f64::INFINITY;
    on_each_device(|device| {
        let a = vector(&[-2.5, 1.5, 6.25], device);
        let b = vector(&[2.0, -1.0, 0.5], device);
        let special = vector(&[-0.0, INFINITY, f64::NAN.copysign(1.0)], device);
        on_both! { a, b, special:
            (a + b) * b - a / b => [0.25, 1.0, -9.125];
            a % b => [-0.5, 0.5, 0.25];
            1.0 / b => [0.5, -1.0, 2.0];
            a.floor_div(b) => [-2.0, -2.0, 12.0];
            a.remainder(b) => [1.5, -0.5, 0.25];
            a.mul_add(b, 1.0) => [-4.0, -0.5, 4.125];
            a.abs() => [2.5, 1.5, 6.25];
            a.sign() => [-1.0, 1.0, 1.0];
            a.copysign(b) => [2.5, -1.5, 6.25];
            a.floor() => [-3.0, 1.0, 6.0];
            a.ceil() => [-2.0, 2.0, 7.0];
            a.trunc() => [-2.0, 1.0, 6.0];
            a.round() => [-2.0, 2.0, 6.0];
            a.sqrt() => [f64::NAN, 1.5f64.sqrt(), 2.5];
            special.is_nan() => [false, false, true];
            special.is_finite() => [true, false, false];
            special.is_infinite() => [false, true, false];
            special.signbit() => [true, false, false];
        }
    });
}

fn math_functions<T: Float>(epsilon: f64, device: &Device) {
    const X: [f64; 4] = [0.25, -0.75, 1.5, 3.0];
    const Y: [f64; 4] = [1.5, 3.0, -0.5, 2.25];
    let [x, y] = [X, Y].map(|elements| vector(&elements, device).cast::<T>());
    let check = |name: &str, results: [AnyArray; 2], expected: fn(f64, f64) -> f64| {
        for result in results {
            for (i, actual) in result.typed::<T>().cast::<f64>().to_vec().unwrap().into_iter().enumerate() {
                let expected = expected(X[i], Y[i]);
                let is_near = (actual - expected).abs() <= 5.0 * epsilon * expected.abs();
                assert!(is_near || actual.is_nan() && expected.is_nan(), "{name} gives {actual}, not {expected}");
            }
        }
    };
    macro_rules! functions {
        ($($unary:ident)*; $($binary:ident)*) => {
            $(check(stringify!($unary), [x.$unary().into(), x.as_any().$unary()], |x, _| libm::$unary(x));)*
            $(check(stringify!($binary), [x.$binary(&y).into(), x.as_any().$binary(y.as_any())], libm::$binary);)*
        };
    }
    functions!(
        sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc;
        hypot atan2 pow
    );
}

#[test]
fn each_math_method_is_the_function_of_its_name() {
    on_each_device(|device| {
        math_functions::<f32>(f32::EPSILON.into(), device);
        math_functions::<f64>(f64::EPSILON, device);
    });
}

#[test]
fn reductions() {
    on_each_device(|device| {
        let x = Array::from_slice(&[1u8, 200, 0, 100, 3, 0], [2, 3], device);
        let y = Array::from_slice(&[1.0f32, 1.0, 1.0, 5.0, 0.0, 0.0, 0.0, 8.0], [2, 4], device);
        on_both! { x, y:
            x.sum(..) => [304u64];
            x.sum(()) => [1u64, 200, 0, 100, 3, 0];
            x.prod(0) => [100u64, 600, 0];
            x.min(0) => [1u8, 3, 0];
            x.max(-1) => [200u8, 100];
            x.argmin(0) => [0i64, 1, 0];
            x.argmax(1) => [1i64, 0];
            x.any(0) => [true, true, false];
            y.all(1) => [true, false];
            y.mean(1) => [2f32, 2.0];
            y.var(1) => [3f32, 12.0];
            y.std(0) => [0.5f32, 0.5, 0.5, 1.5];
            y.var_corrected(1, 1.0) => [4f32, 16.0];
            y.std_corrected(1, 1.0) => [2f32, 4.0];
        }
        let z = positions(&[2, 3, 4], device);
        assert_tabulates(&z.sum([0, 2]), &[3], |i| [60, 92, 124][i]);
        assert_tabulates(&z.max(keep([-1, 0])), &[1, 3, 1], |i| [15, 19, 23][i]);
        assert_tabulates(&z.argmax(keep(..)), &[1, 1, 1], |_| 23);
    });
}

#[test]
fn views() {
    on_each_device(|device| {
        let x = positions(&[2, 1, 3], device);
        macro_rules! views {
            ($($method:ident $arguments:tt => $shape:expr, $expected:expr;)*) => {$(
                assert_eq!(x.$method $arguments.shape().unwrap(), $shape);
                on_both! { x: x.$method $arguments => $expected; }
            )*};
        }
        views! {
            slice(s![1, .., ..;2]) => [1, 2], [3, 5];
            transpose() => [3, 1, 2], [0, 3, 1, 4, 2, 5];
            permute_dims([-1, 0, 1]) => [3, 2, 1], [0, 3, 1, 4, 2, 5];
            reshape([3, -1]) => [3, 2], 0..6;
            flatten() => [6], 0..6;
            broadcast_to([1, 2, 2, 3]) => [1, 2, 2, 3], [0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5];
            expand_dims(-1) => [2, 1, 3, 1], 0..6;
            squeeze(..) => [2, 3], 0..6;
            flip(0) => [2, 1, 3], [3, 4, 5, 0, 1, 2];
            roll(-4, -1) => [2, 1, 3], [1, 2, 0, 4, 5, 3];
        }
    });
}

#[test]
fn writes() {
    macro_rules! written {
        ($x:ident) => {{
            let mut y = $x.clone();
            y.assign(s![.., 0], 9);
            y.try_assign(s![0, 1..], $x.slice(s![1.., ..2])).unwrap();
            y.update(s![1, ..;2], |part| part * 10);
            y
        }};
    }
    on_each_device(|device| {
        let x = positions(&[2, 3], device);
        on_both! { x: written!(x) => [9, 3, 4, 90, 4, 50]; }
    });
}

#[test]
fn a_scalar_takes_the_type_of_an_any_array() {
    on_each_device(|device| {
        let ones = |dtype| AnyArray::ones([1], dtype, device);
        assert_elements(&(ones(DType::I8) + -128).typed(), [-127i8]);
        assert_elements(&(ones(DType::I64) * -3i8).typed(), [-3i64]);
        assert_elements(&(ones(DType::U64) + 7).typed(), [8u64]);
        assert_elements(&(ones(DType::F32) * 0.1).typed(), [0.1f32]);
        assert_elements(&(2 - ones(DType::F64)).typed(), [1.0]);
    });
}
