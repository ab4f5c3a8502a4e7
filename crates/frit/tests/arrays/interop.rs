//! Memory that is shared with the application. Its part is played by a second array in the same memory, or by a pointer.

use std::sync::Arc;

use frit::Loan;
use frit::prelude::*;

use crate::harness::*;

fn has_addresses(device: &Device) -> bool {
    !device.name().starts_with("opencl")
}

fn on_each_sharing_device(mut test: impl FnMut(&Device)) {
    on_each_device(|device| {
        if has_addresses(device) {
            test(device)
        }
    });
}

fn lend<T: Element>(array: &mut Array<T>) -> Loan {
    // SAFETY: each test uses its memory from one thread, and through one queue.
    unsafe { array.lend() }.unwrap()
}

/// An array in a loan's memory, from an element on.
fn wrap<T: Element>(loan: &Arc<Loan>, first: usize, shape: &[usize], device: &Device) -> Array<T> {
    // SAFETY: as above, and the tests stay inside the loan.
    unsafe { Array::from_raw(loan.as_ptr().cast::<T>().wrapping_add(first), shape, device, loan.clone()) }
}

/// Two arrays in the same memory, which holds its positions: one that is lent, and one that wraps it.
fn pair(len: usize, device: &Device) -> [Array<i32>; 2] {
    let mut lent = positions(&[len], device);
    let wrapped = wrap(&Arc::new(lend(&mut lent)), 0, &[len], device);
    [lent, wrapped]
}

#[test]
fn nothing_made_from_a_shared_array_sees_a_later_write() {
    type Make = fn(&Array<i32>, &Device) -> Array<i32>;
    let makers: [Make; 14] = [
        |x, _| x.clone(),
        |x, _| x + 0,
        |x, _| x.cast(),
        |x, _| x.pow(1),
        |x, _| x.reshape([3, -1]).flatten(),
        |x, _| x.slice(s![..]),
        |x, _| x.roll(0, 0),
        |x, _| x.flip(0).flip(0),
        |x, _| x.expand_dims(1).max(1),
        |x, _| x.broadcast_to([1 << 20, 1 << 20, 33]).slice(s![7, 9]),
        |x, device| x.to_device(device),
        |x, device| (Array::<i32>::zeros([2, 1], device) + x).slice(s![1]),
        |x, _| {
            let mut y = x.zeros_like();
            y.assign(s![..], x);
            y
        },
        |x, _| {
            let mut y = Array::zeros([2, 33], &x.device().unwrap());
            y.assign(s![1..], x);
            y += x - x;
            y.slice(s![1])
        },
    ];
    on_each_sharing_device(|device| {
        for (make, side) in makers.iter().flat_map(|make| [(make, 0), (make, 1)]) {
            let mut both = pair(33, device);
            let mut made = make(&both[side], device);
            both[1 - side] += 100;
            assert_elements(&made, 0..33);
            made += 1;
            assert_elements(&made, 1..34);
            assert_elements(&both[side], 100..133);
        }
    });
}

#[test]
fn every_write_goes_into_the_shared_memory() {
    let writes: [fn(&mut Array<i32>); 9] = [
        |x| *x *= 3,
        |x| x.assign(s![..], 7),
        |x| x.assign(s![..], x.flip(0)),
        |x| x.assign(s![1..], x.slice(s![..-1])),
        |x| x.assign(s![..;2], -1),
        |x| x.assign(s![3..3], -1),
        |x| x.update(s![5], |x| x + 1000),
        |x| *x -= x.sum(..).cast::<i32>(),
        |x| {
            let mut y = x.zeros_like();
            y.assign(s![2], 5);
            *x += y;
        },
    ];
    on_each_sharing_device(|device| {
        for (len, side) in [(9, 0), (large(device), 1)] {
            let mut both = pair(len, device);
            let mut plain = positions(&[len], device);
            for write in writes.iter().cycle().skip(1).step_by(2).take(writes.len()) {
                write(&mut both[side]);
                write(&mut plain);
                assert_elements(&both[1 - side], plain.to_vec().unwrap());
                both[1 - side] += positions(&[len], device);
                plain += positions(&[len], device);
            }
            assert!(both[side].try_assign(s![..], positions(&[2], device)).is_err());
            assert_elements(&both[side], plain.to_vec().unwrap());
        }
        let mut lone = Array::<i32>::full([0usize; 0], 4, device);
        let seen = wrap::<i32>(&Arc::new(lend(&mut lone)), 0, &[], device);
        lone += 1;
        assert_eq!(seen.item().unwrap(), 5);
    });
}

#[test]
fn overlapping_arrays_read_the_old_values() {
    on_each_sharing_device(|device| {
        let len = large(device);
        let mut whole = positions(&[len + 1], device);
        let loan = Arc::new(lend(&mut whole));
        let [early, mut late] = [0, 1].map(|first| wrap::<i32>(&loan, first, &[len], device));
        late += &early;
        assert_elements(&whole, (0..=len as i32).map(|i| (2 * i - 1).max(0)));
        late.assign(s![..], &early);
        assert_elements(&whole, (0..=len as i32).map(|i| (2 * i - 3).max(0)));
    });
}

#[test]
fn shared_memory_is_pinned_and_never_copied() {
    alone_on_each_device(|device| {
        if !has_addresses(device) {
            return;
        }
        let mut x = positions(&[1000], device);
        let mut loan = None;
        assert_eq!(extra_bytes(device, || loan = Some(Arc::new(lend(&mut x)))), 0);
        let loan = loan.unwrap();
        assert_eq!(lend(&mut x).as_ptr(), loan.as_ptr());
        assert_eq!(extra_bytes(device, || assert_eq!(launches(device, || x += 1), 1)), 0);
        assert_eq!(launches(device, || drop(x.max(..))), 1, "it runs at once, and on the memory itself");

        // Neither a dying wrapper nor a dying lender gives the memory to an output, or to the pool.
        assert_elements(&(wrap::<i32>(&loan, 0, &[1000], device) * 2), (1..1001).map(|i| 2 * i));
        assert_eq!(Arc::strong_count(&loan), 1, "the owner was dropped");
        assert_elements(&(x * 3), (1..1001).map(|i| 3 * i));
        let others = [(); 3].map(|()| tabulated(&[1000], device, |_| -1));
        assert_elements(&wrap::<i32>(&loan, 0, &[1000], device), 1..1001);
        drop(others);
    });
}

#[test]
fn lending_leaves_other_arrays_alone_and_ends() {
    alone_on_each_device(|device| {
        let mut x = positions(&[50], device);
        if !has_addresses(device) {
            // SAFETY: nothing is lent or wrapped.
            let (lent, wrapped) = unsafe { (x.lend(), Array::from_raw([1].as_mut_ptr(), 1, device, ())) };
            [lent.unwrap_err(), wrapped.check().unwrap_err()]
                .iter()
                .for_each(|error| assert_says(error, &["addresses"]));
            return assert_elements(&(x + 1), 1..51);
        }
        let twin = x.clone();
        let pending = &x + 1;
        let mut reshaped = x.reshape([5, 10]);
        let loans = [lend(&mut x), lend(&mut reshaped)].map(Arc::new);
        loans.iter().for_each(|loan| wrap::<i32>(loan, 0, &[50], device).assign(s![..], 9));
        assert_elements(&twin, 0..50);
        assert_elements(&pending, 1..51);
        drop(loans);
        let work = || {
            x += 1;
            x = &x * 2 + reshaped.flatten();
        };
        assert_eq!(launches(device, work), 0, "they are lazy again");
        assert_elements(&x, [29; 50]);
        assert!(!lend(&mut Array::<f32>::zeros([0, 3], device).clone()).as_ptr().is_null());
    });
}

#[test]
fn a_long_sum_of_arrays_that_were_once_lent_is_cut_like_any_other() {
    alone_on_each_device(|device| {
        let once_lent = |_| {
            let mut term = positions(&[2], device);
            drop(lend(&mut term));
            term
        };
        if has_addresses(device) {
            let terms: Vec<_> = (0..4000).map(once_lent).collect();
            let mut total = Array::<i32>::zeros(2, device);
            assert!(launches(device, || terms.iter().for_each(|term| total += term)) > 0);
            assert_elements(&total, [0, 4000]);
        }
    });
}

fn check_every_alignment<T: Number>(device: &Device, shape: [usize; 2], firsts: &[usize]) {
    let len = shape[0] * shape[1];
    let numbers = |len: usize| (positions(&[len], device) % 101).cast::<T>();
    for &first in firsts {
        let mut whole = numbers(len + 32);
        let mut plain = numbers(len + 32);
        let mut x = wrap::<T>(&Arc::new(lend(&mut whole)), first, &shape, device);
        let y = plain.slice(s![first..first + len]).reshape(shape);
        let results = |x: &Array<T>| [x + x, x.transpose().abs(), x.max(1), x.min(0), x - x.max(keep(1))];
        assert!(results(&x).iter().zip(results(&y)).all(|(x, y)| x.array_equal(&y).unwrap()), "from {first}");
        x += &y;
        plain.assign(s![first..first + len], (&y + &y).flatten());
        assert!(whole.array_equal(&plain).unwrap(), "from {first}");
    }
}

#[test]
fn wrapped_memory_needs_only_its_element_s_alignment() {
    on_each_sharing_device(|device| {
        let shape = sized(device, [1024, 1024], [64, 256]);
        check_every_alignment::<f32>(device, shape, &[0, 1, 2, 7]);
        check_every_alignment::<f64>(device, shape, &[1]);
        check_every_alignment::<u8>(device, shape, &[1, 2]);
        if let Some(streamed) = device.capabilities().streaming_bytes {
            let mut whole = Array::<f32>::zeros(streamed / 4 + 2, device);
            wrap::<f32>(&Arc::new(lend(&mut whole)), 1, &[streamed / 4], device).assign(s![..], 1.0);
            assert_eq!(whole.cast::<i32>().sum(..).item().unwrap() as usize, streamed / 4);
        }
    });
}

#[cfg(unix)]
#[test]
fn the_host_touches_nothing_around_wrapped_memory() {
    const PAGE: usize = 1 << 16;
    fn check<T: Number>(page: *mut u8, device: &Device) {
        for (first, len) in [(0, 67), (PAGE / size_of::<T>() - 67, 67), (PAGE / size_of::<T>() - 3, 3)] {
            // SAFETY: the elements are in the open page, which this thread alone uses.
            let mut x = unsafe { Array::from_raw(page.cast::<T>().add(first), len, device, ()) };
            let counted = positions(&[len], device).cast::<T>();
            x.assign(s![..], &counted);
            x += x.flip(0) + x.roll(1, 0) - counted.roll(1, 0);
            x.assign(s![..;2], x.slice(s![..;-2]));
            assert_elements(&x.cast::<i32>(), vec![len as i32 - 1; len]);
        }
    }
    // SAFETY: a new mapping, of which the middle is opened.
    let page = unsafe {
        let pages =
            libc::mmap(std::ptr::null_mut(), 3 * PAGE, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
        assert_eq!(libc::mprotect(pages.add(PAGE), PAGE, libc::PROT_READ | libc::PROT_WRITE), 0);
        pages.add(PAGE).cast()
    };
    on_each_device(|device| {
        if device.name().starts_with("host") {
            [check::<u8>, check::<i16>, check::<f32>, check::<f64>].iter().for_each(|check| check(page, device));
        }
    });
}

#[test]
fn bad_addresses_and_streams_are_refused() {
    on_each_sharing_device(|device| {
        let mut x = positions(&[4], device);
        let first = lend(&mut x).as_ptr();
        // SAFETY: each is refused, or has no elements.
        let wrapped = |first, len| unsafe { AnyArray::from_raw(first, len, DType::I32, device, ()) }.check();
        assert_says(
            &wrapped(first.wrapping_byte_add(2), 1).unwrap_err(),
            &["aligned for i32", "from_raw", "interop.rs"],
        );
        assert_says(&wrapped(std::ptr::null_mut(), 1).unwrap_err(), &["4 bytes at 0x0"]);
        assert_says(&wrapped(std::ptr::without_provenance_mut(usize::MAX - 3), 2).unwrap_err(), &["8 bytes"]);
        wrapped(std::ptr::null_mut(), 0).unwrap();

        let is_cuda = device.name().starts_with("cuda");
        assert_eq!(device.cuda_stream().is_some(), is_cuda);
        // SAFETY: this is CUDA's handle for each thread's default stream.
        let refusal = unsafe { device.on_cuda_stream(std::ptr::without_provenance_mut(2)) }.unwrap_err();
        assert_says(&refusal, &[if is_cuda { "per-thread" } else { "only a CUDA device" }]);
        if is_cuda {
            assert_says(
                &wrapped(vec![0i32; 4].as_mut_ptr().cast(), 4).unwrap_err(),
                &["aren't memory that it can reach"],
            );
        }
    });
}
