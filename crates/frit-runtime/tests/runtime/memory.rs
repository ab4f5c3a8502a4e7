//! Buffers, the counters and the memory limit, on real devices.

use frit_ir::DType;
use frit_runtime::{Device, Error, testing};

use crate::samples::{check_steps, download, launch_step, step, upload};
use frit_runtime::testing::isolated;

const MIB: usize = 1 << 20;

#[test]
fn bytes_come_back_as_they_were_written() {
    let mut rng = fastrand::Rng::with_seed(3);
    for device in testing::devices() {
        for len in [0, 1, 63, 4097, 2 * MIB - 1, 2 * MIB, 9 * MIB + 5] {
            let mut buffer = device.allocate(len).unwrap();
            let mut expected = vec![0; len];
            for part in [0..len, len / 3..len - len / 5, len..len] {
                rng.fill(&mut expected[part.clone()]);
                buffer.write(part.start, &expected[part]).unwrap();
            }
            for part in [0..len, len / 7..len / 2, len..len] {
                let mut found = vec![0; part.len()];
                buffer.read(part.start, &mut found).unwrap();
                assert!(found == expected[part], "{buffer:?}");
            }
        }
    }
}

#[test]
#[should_panic(expected = "are outside")]
fn a_read_past_the_end_panics_although_the_block_is_larger() {
    let _ = Device::open("host").unwrap().allocate(10).unwrap().read(8, &mut [0; 3]);
}

#[test]
fn the_simulated_gpu_poisons_reused_buffers() {
    let device = Device::open("simulated-gpu").unwrap();
    drop(upload(device, DType::U8, &[0; 5000]));
    assert_eq!(download(&device.allocate(5000).unwrap(), DType::U8), [0xff; 5000]);
}

#[test]
fn the_counters_follow_the_buffers() {
    isolated(&[], || {
        for device in testing::devices() {
            let usage = || (device.stats().live_bytes, device.stats().peak_bytes, device.stats().pooled_bytes);
            let small = device.allocate(100).unwrap();
            let large = device.allocate(4 * MIB).unwrap();
            drop(large);
            assert_eq!(usage(), (100, 4 * MIB + 100, 4 * MIB));
            device.reset_peak();
            device.trim();
            assert_eq!((usage(), device.live_bytes()), ((small.len(), 100, 0), 100));
        }
    });
}

#[test]
fn going_over_the_limit_leaves_the_device_usable() {
    isolated(&[("FRIT_MEMORY_LIMIT", "64MiB")], || {
        for device in testing::devices() {
            let old = upload(device, DType::U8, &[1, 2, 3]);
            let message = device.allocate(128 * MIB).unwrap_err().to_string();
            let sizes =
                "asked for 134217728 bytes (128 MiB) with 3 bytes in use, and the limit is 67108864 bytes (64 MiB)";
            assert!(message.contains(sizes) && message.contains(device.name()), "{message}");
            for size in [10, 12, 14, 60, 11] {
                drop(device.allocate(size * MIB).unwrap());
                assert!(device.stats().pooled_bytes + old.len() <= device.memory_limit());
            }
            check_steps(device, 10);
            assert_eq!(download(&old, DType::U8), [1, 2, 3]);
            device.set_memory_limit(None);
            assert_eq!(device.allocate(128 * MIB).unwrap().len(), 128 * MIB);
        }
    });
}

#[test]
fn absurd_requests_are_errors() {
    for device in testing::devices() {
        for bytes in [device.memory_limit().saturating_add(1), isize::MAX as usize, usize::MAX - 1, usize::MAX] {
            assert!(matches!(device.allocate(bytes), Err(Error::OutOfMemory { requested, .. }) if requested == bytes));
        }
        check_steps(device, 3);
    }
}

#[test]
fn memory_may_be_freed_under_queued_work() {
    for device in testing::devices() {
        let function = step(device, 0);
        for _ in 0..4 {
            launch_step(device, &function, &device.allocate(3 * MIB).unwrap(), 0);
            device.trim();
        }
        device.synchronize().unwrap();
        check_steps(device, 3);
    }
}

/// The cgroups are files of the test's own, which a private mount puts in the place of the system's.
#[cfg(target_os = "linux")]
#[test]
fn the_host_s_limit_is_that_of_the_process_s_own_cgroup() {
    const CHILD: &str = "FRIT_TEST_CGROUP";
    const SCRIPT: &str = r#"
        mount -t tmpfs none /proc && cp -r "$FRIT_TEST_CGROUP"/proc/* /proc && mv /proc/pid /proc/$$ &&
        exec "$0" --exact "$1" --nocapture
    "#;
    if std::env::var_os(CHILD).is_some() {
        return println!("limit {}", Device::open("host").unwrap().memory_limit());
    }
    if testing::skips_when_emulated("cgroups") {
        return;
    }
    let unshare = || {
        let mut command = std::process::Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c"]);
        command
    };
    if !unshare().arg("mount -t tmpfs none /proc").output().is_ok_and(|output| output.status.success()) {
        return testing::skip("cgroups", "this user can't make a private mount");
    }
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    for (name, real) in [("meminfo", "meminfo"), ("stat", "stat"), ("uptime", "uptime"), ("pid/stat", "self/stat")] {
        write(&format!("proc/{name}"), &std::fs::read_to_string(format!("/proc/{real}")).unwrap());
    }
    write("proc/pid/cgroup", "0::/job/step\n");
    write("proc/pid/mountinfo", &format!("30 20 0:26 / {}/cgroup rw - cgroup2 cgroup2 rw\n", folder.path().display()));
    for (group, limit) in [("", "max"), ("job", "314572800"), ("job/step", "max")] {
        write(&format!("cgroup/{group}/memory.max"), limit);
        write(&format!("cgroup/{group}/memory.current"), "4096");
        write(&format!("cgroup/{group}/memory.stat"), "anon 4096\n");
    }
    let mut child = unshare();
    child.arg(SCRIPT).arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = child.env(CHILD, folder.path()).env_remove("FRIT_MEMORY_LIMIT").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("limit {}\n", 300 * MIB)), "{output:?}");
}
