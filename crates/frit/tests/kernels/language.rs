//! The syntax. Each func runs in a kernel and as plain Rust, on arguments that make neighbours take different paths.

use frit::prelude::*;

use crate::harness::{assert_elements, on_each_device, tabulated};

const LEN: usize = 333;

/// Makes each `fn(u32) -> u32` a func, and a test that it is the same in a kernel as in Rust.
macro_rules! same_as_rust {
    ($(fn $name:ident($($parameter:tt)*) -> u32 $body:block)*) => {$(
        mod $name {
            use super::*;

            #[frit::func]
            fn subject($($parameter)*) -> u32 $body

            #[frit::kernel]
            fn each(x: &mut [u32]) {
                if global_id(0) < x.len() {
                    x[global_id(0)] = subject(x[global_id(0)]);
                }
            }

            #[test]
            fn is_as_in_rust() {
                let argument = |i| i as u32 * 37 % 101;
                on_each_device(|device| {
                    let mut x = tabulated(&[LEN], device, argument);
                    each::launch(Grid::items(LEN), &mut x).unwrap();
                    assert_elements(&x, (0..LEN).map(argument).map(subject));
                });
            }
        }
    )*};
}

const PRIMES: [u32; 5] = [2, 3, 5, 7, 11];
const PAIR: (u32, [bool; 2]) = (9, [true, false]);

#[frit::func]
fn swap<T: Scalar>(a: &mut T, b: &mut T) {
    (*a, *b) = (*b, *a);
}

#[frit::func]
fn horner<T: Number, const N: usize>(coefficients: [T; N], x: T) -> T {
    let mut sum = T::ZERO;
    for i in (0..N).rev() {
        sum = sum * x + coefficients[i];
    }
    sum
}

#[frit::func]
fn count_up(counter: &mut u32, gives: bool) -> bool {
    *counter += 1;
    gives
}

#[frit::func]
fn total(elements: &[u32]) -> u32 {
    let mut sum = 0;
    for i in 0..elements.len() {
        sum += elements[i];
    }
    sum
}

same_as_rust! {
    fn branches(n: u32) -> u32 {
        let late;
        if n < 10 {
            late = n * 2;
        } else if n < 50 && n != 20 || n == 77 {
            late = n + 1000;
        } else {
            let n = n / 3;
            late = if n > 25 { n } else { 0 };
        }
        late + u32::from(!((n < 30) ^ (n & 1 == 1)))
    }

    fn while_loops(mut n: u32) -> u32 {
        let mut steps = 0;
        while n > 1 {
            n = if n & 1 == 0 { n >> 1 } else { 3 * n + 1 };
            steps += 1;
        }
        steps
    }

    fn early_returns(n: u32) -> u32 {
        if n < 2 {
            return 0;
        }
        for divisor in 2..n {
            if divisor * divisor > n {
                break;
            } else if n.is_multiple_of(divisor) {
                return divisor;
            }
        }
        n
    }

    fn labelled_jumps(n: u32) -> u32 {
        let mut sum = 0;
        'rows: for row in 0..n % 13 {
            for column in 0..=row {
                if (row + column) % 5 == n % 5 {
                    continue 'rows;
                } else if column == 2 {
                    continue;
                } else if sum > 3 * n {
                    break 'rows;
                }
                sum += row * column + 1;
            }
            sum += 7;
        }
        let bonus = 'found: {
            if sum > 100 {
                break 'found 1;
            }
            sum += 3;
            2
        };
        sum * 4 + bonus
    }

    fn loops_with_values(n: u32) -> u32 {
        let mut i = 0;
        let (root, rest) = loop {
            if (i + 1) * (i + 1) > n {
                break (i, n - i * i);
            }
            i += 1;
        };
        root * 100 + rest
    }

    fn ranges(n: u32) -> u32 {
        let mut hash = 0u32;
        for i in (3..n).step_by(7) {
            hash = hash.wrapping_mul(31) ^ i;
        }
        for i in (n / 2..=n).rev().step_by(n as usize % 4 + 1) {
            hash = hash.wrapping_mul(31) ^ i;
        }
        for i in (n as u8 + 150)..=u8::MAX {
            hash = hash.wrapping_mul(31) ^ u32::from(i);
        }
        for i in (-(n as i32)..3).rev() {
            hash = hash.wrapping_mul(31) ^ i as u32;
        }
        for _ in (u64::MAX - u64::from(n)..u64::MAX).step_by(40) {
            hash = hash.wrapping_add(1);
        }
        hash
    }

    fn short_circuits(n: u32) -> u32 {
        let mut calls = 0;
        let holds = count_up(&mut calls, n > 20) && count_up(&mut calls, n > 40) || count_up(&mut calls, n < 5);
        calls * 2 + holds as u32
    }

    fn arrays_and_tuples(n: u32) -> u32 {
        let mut digits = [0u32; 6];
        let mut nested = ([[1u32; 2]; 3], (n, false));
        for i in 0..n as usize {
            digits[i * i % 6] += PRIMES[i % PRIMES.len()];
            nested.0[i % 3][i & 1] ^= digits[i % 6];
            nested.1.1 = !nested.1.1;
        }
        let ([first, _, last], (again, is_odd)) = nested;
        total(&digits) + first[1] + last[0] + again + u32::from(is_odd == PAIR.1[n as usize % 2]) * PAIR.0
    }

    fn references(n: u32) -> u32 {
        let (mut a, mut b, mut row) = (n, 50, [n, 1, 2]);
        if a > b {
            swap(&mut a, &mut b);
        }
        let chosen = &mut row[n as usize % 3];
        for _ in 0..n % 40 {
            *chosen += a;
        }
        horner(row, 3) + 1000 * b
    }

    fn casts(n: u32) -> u32 {
        const SCALE: f32 = 7.3;
        let x = (n as f32 - 40.0) * SCALE;
        let narrow = (x as i8 as u32) ^ u32::from(x as u8) ^ (x as i32 as u16 as u32) ^ (x as usize as u32);
        narrow ^ ((n as i64 - 50) << 35 >> 33) as u32 ^ (f64::from(x) / 3.0).cast::<u32>() ^ horner([1.0, x], 0.5) as u32
    }
}

#[frit::kernel]
fn positions(out: &mut View<u64, 4>) {
    let [depth, height, width, _] = out.shape();
    let (x, y, z) = (global_id(0), global_id(1), global_id(2));
    if x < width && y < height && z < depth {
        for axis in 0..3 {
            let ids = [global_id(axis), local_id(axis), group_id(axis)];
            let sizes = [global_size(axis), local_size(axis), group_count(axis)];
            for i in 0..3 {
                out[[z, y, x, axis]] = out[[z, y, x, axis]] << 16 | (ids[i] << 8 | sizes[i]) as u64;
            }
        }
    }
}

#[test]
fn ids_and_sizes_in_three_dimensions() {
    on_each_device(|device| {
        for size in [[32, 2, 2], [5, 3, 2], [1, 1, 7], [9, 1, 1]] {
            let extents = [37usize, 5, 9];
            let mut out = Array::<u64>::zeros([9, 5, 37, 3], device);
            positions::launch(Grid::items(extents).local_size(size), &mut out).unwrap();
            let expected = (0..9 * 5 * 37 * 3).map(|at| {
                let (axis, item) = (at % 3, at / 3);
                let (id, size) = ([item % 37, item / 37 % 5, item / 37 / 5][axis], size[axis]);
                let count = extents[axis].div_ceil(size);
                [id, count * size, id % size, size, id / size, count]
                    .iter()
                    .fold(0, |bits, &byte| bits << 8 | byte as u64)
            });
            assert_elements(&out, expected);
        }
    });
}

#[frit::kernel]
fn undefined_in_rust(x: &[i32], y: &[i32], out: &mut View<i32, 2>) {
    let i = global_id(0);
    if i < x.len() {
        let results = [x[i] / y[i], x[i] % y[i], x[i] + y[i], x[i] << y[i], x[i] >> y[i], -x[i]];
        for nth in 0..results.len() {
            out[[i, nth]] = results[nth];
        }
    }
}

#[test]
fn what_rust_would_panic_on_follows_the_number_rules() {
    const MIN: i32 = i32::MIN;
    on_each_device(|device| {
        let [x, y] = [[MIN, 5, -8], [-1, 0, 40]].map(|list| Array::from_slice(&list, [3], device));
        let mut out = Array::<i32>::zeros([3, 6], device);
        undefined_in_rust::launch(Grid::items(3), &x, &y, &mut out).unwrap();
        assert_elements(&out, [[MIN, 0, i32::MAX, 0, -1, MIN], [0, 0, 5, 5, 5, -5], [0, -8, 32, 0, -1, 8]].concat());
    });
}
