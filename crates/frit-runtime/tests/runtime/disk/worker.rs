//! Processes that run kernels through a disk cache, check the values, and report how they came by the code.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use frit_ir::DType;
use frit_runtime::Device;

use crate::samples::{download, group_size, launch_step, step, upload};

const JOB: &str = "FRIT_TEST_JOB";
/// The test that calls [`work_if_asked`].
const ENTRY: &str = "disk::a_second_process_compiles_nothing";
/// A user with no files and no home.
const STRANGER: libc::uid_t = 54_321;

/// A cache of a test's own. Its folder doesn't exist at first.
pub struct Scratch {
    pub root: tempfile::TempDir,
    pub folder: PathBuf,
}

#[derive(Debug, PartialEq)]
pub struct Report {
    pub compiles: usize,
    pub hits: usize,
    pub warnings: usize,
}

impl Scratch {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { folder: root.path().join("not/yet"), root }
    }

    /// A process that runs the [`step`] of each addend, after it has suffered a `hardship` if one is named.
    pub fn job(&self, device: &str, addends: Range<u32>, hardship: &str) -> Command {
        let mut command = frit_runtime::testing::this_program();
        command.args(["--exact", ENTRY, "--nocapture"]).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env(JOB, format!("{device} {} {} {hardship}", addends.start, addends.end));
        command.env("FRIT_TEST_CACHE", "1").env("FRIT_CACHE_DIR", &self.folder).env_remove("FRIT_CACHE_SIZE");
        command
    }

    pub fn run(&self, device: &str, addends: Range<u32>) -> Report {
        run(&mut self.job(device, addends, ""))
    }

    /// The files with this extension, sorted.
    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let mut paths: Vec<_> = fs::read_dir(&self.folder).unwrap().map(|item| item.unwrap().path()).collect();
        paths.retain(|path| path.extension() == Some(extension.as_ref()));
        paths.sort();
        paths
    }
}

pub fn run(job: &mut Command) -> Report {
    finish(job.spawn().unwrap())
}

pub fn finish(child: Child) -> Report {
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{}\n{stdout}\n{stderr}", output.status);
    let (_, counts) = stdout.split_once(JOB).expect("the job ran");
    let mut counts = counts.split_whitespace().map(|count| count.parse().unwrap());
    let warnings = stderr.lines().filter(|line| line.starts_with("frit: warning") && line.contains("FRIT_CACHE_DIR"));
    Report { compiles: counts.next().unwrap(), hits: counts.next().unwrap(), warnings: warnings.count() }
}

/// Does the job, if this process has one.
pub fn work_if_asked() -> bool {
    let Ok(job) = std::env::var(JOB) else { return false };
    let [device, start, end, hardship] = job.split(' ').collect::<Vec<_>>()[..] else { panic!("{job}") };
    let device = Device::open(device).unwrap();
    suffer(hardship);
    let len = u64::from(group_size(device));
    for addend in start.parse().unwrap()..end.parse().unwrap() {
        let buffer = upload(device, DType::U32, &vec![1; len as usize]);
        launch_step(device, &step(device, addend), &buffer, 0);
        assert!(download(&buffer, DType::U32).into_iter().eq((0..len).map(|i| 3 + i + u64::from(addend))));
    }
    println!("{JOB} {} {}", device.stats().compiles, device.stats().disk_hits);
    true
}

pub fn is_root() -> bool {
    // SAFETY: the call has no precondition.
    unsafe { libc::geteuid() == 0 }
}

fn suffer(hardship: &str) {
    let limit = |resource, bytes| {
        // SAFETY: the pointer is to a temporary that outlives the call.
        assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) }, 0);
    };
    match hardship {
        "" => {}
        "small-files" => limit(libc::RLIMIT_FSIZE, 64),
        "full-disk" => intercept(libc::SYS_write, libc::SECCOMP_RET_ERRNO | libc::ENOSPC as u32),
        "killed" => {
            limit(libc::RLIMIT_CORE, 0);
            intercept(libc::SYS_renameat, libc::SECCOMP_RET_TRAP);
            #[cfg(target_arch = "x86_64")]
            intercept(libc::SYS_rename, libc::SECCOMP_RET_TRAP);
        }
        // Permissions don't bind root, who therefore gives the folder to a stranger and becomes that user.
        "unprivileged" if is_root() => {
            if let Some(folder) = std::env::var_os("FRIT_CACHE_DIR") {
                let files = fs::read_dir(&folder).unwrap().map(|item| item.unwrap().path());
                for path in files.chain([folder.into()]) {
                    std::os::unix::fs::chown(path, Some(STRANGER), None).unwrap();
                }
            }
            // SAFETY: the call has no precondition.
            assert_eq!(unsafe { libc::setuid(STRANGER) }, 0);
        }
        "unprivileged" => {}
        _ => panic!("there is no hardship {hardship}"),
    }
}

/// Has Linux answer one of this thread's system calls with `action`, unless its first argument is stdout or stderr.
fn intercept(call: libc::c_long, action: u32) {
    let instruction = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let mut filter = [
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 0, 3),
        load(std::mem::offset_of!(libc::seccomp_data, args)),
        instruction(libc::BPF_JMP | libc::BPF_JGT, libc::STDERR_FILENO as u32, 0, 1),
        instruction(libc::BPF_RET, action, 0, 0),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program is whole, and the kernel copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &raw const program), 0);
    }
}
