//! Forking, exiting, and a driver that isn't what it should be.

use std::cell::RefCell;
use std::sync::Mutex;

use frit_runtime::{Buffer, Device, testing};

use crate::samples::{MUCH_WORK, launch_step, step};
#[cfg(unix)]
use crate::samples::{check_steps, step_kernel};
use frit_runtime::testing::isolated;

/// Runs `body` in a forked child, which is ended if it hangs, and says if it succeeded.
#[cfg(unix)]
fn succeeds_after_fork(body: impl FnOnce()) -> bool {
    // SAFETY: the child runs only `body`, and leaves without the parent's exit handlers.
    unsafe {
        let child = libc::fork();
        let mut status = -1;
        if child == 0 {
            libc::alarm(60);
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err().into());
        }
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

#[cfg(unix)]
#[test]
fn after_a_fork_the_host_works_and_a_used_gpu_refuses() {
    use std::sync::atomic::{AtomicBool, Ordering};

    isolated(&[("FRIT_THREADS", "3")], || {
        for device in testing::devices() {
            check_steps(device, 40);
            let done = AtomicBool::new(false);
            let mut inherited = device.allocate(1000).ok();
            let mut in_child = || {
                if device.name().starts_with("cuda") || device.name().starts_with("opencl") {
                    let mut errors = vec![device.allocate(64).err(), device.synchronize().err()];
                    errors.push(device.function(b"in a child", || step_kernel(device, 0)).err());
                    errors.extend(device.name().starts_with("cuda").then(|| Device::all().err()));
                    assert!(errors.into_iter().all(|error| error.unwrap().to_string().contains("forked")));
                    check_steps(Device::open("host").unwrap(), 40);
                } else {
                    check_steps(device, 40);
                    assert!(succeeds_after_fork(|| check_steps(device, 40)));
                }
                inherited = None;
            };
            // Another thread keeps the locks and the workers busy while we fork.
            let succeeded = std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !done.load(Ordering::Relaxed) {
                        launch_step(device, &step(device, 1), &device.allocate(1024).unwrap(), MUCH_WORK);
                    }
                });
                let succeeded = (0..20).all(|_| succeeds_after_fork(&mut in_child));
                done.store(true, Ordering::Relaxed);
                succeeded
            });
            assert!(succeeded, "{device:?}");
            check_steps(device, 40);
        }
    });
}

#[test]
fn exit_is_quiet_with_buffers_held_and_work_queued() {
    /// Works while its thread ends.
    struct Late(&'static Device, Buffer);

    impl Drop for Late {
        fn drop(&mut self) {
            launch_step(self.0, &step(self.0, 0), &self.1, MUCH_WORK);
        }
    }

    static HELD: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());
    thread_local!(static LATE: RefCell<Vec<Late>> = const { RefCell::new(Vec::new()) });
    isolated(&[], || {
        for device in testing::devices() {
            LATE.with_borrow_mut(|late| late.push(Late(device, device.allocate(1 << 16).unwrap())));
            let buffer = device.allocate(1 << 18).unwrap();
            (0..20).for_each(|_| launch_step(device, &step(device, 0), &buffer, MUCH_WORK));
            HELD.lock().unwrap().push(buffer);
        }
    });
}

/// The path of a library that loads, and has none of a driver's functions.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn c_library() -> String {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap().into()
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_driver_that_lacks_a_function_is_an_error_and_the_host_works() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(c_library(), folder.path().join("libcuda.so.1")).unwrap();
    isolated(&[("LD_LIBRARY_PATH", folder.path().to_str().unwrap())], || {
        for error in [Device::open("cuda").err(), Device::preferred().err(), Device::all().err()] {
            let message = error.unwrap().to_string();
            assert!(message.contains("has no cuInit") && message.contains("FRIT_DEVICE=host"), "{message}");
        }
        check_steps(Device::open("host").unwrap(), 3);
    });
}
