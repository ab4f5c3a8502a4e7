//! Makes chosen allocations, compilations and launches fail, on one thread.

use std::cell::RefCell;

use crate::{Device, Error};

/// What an injected failure's message says.
pub const INJECTED: &str = "the test injected this failure";

/// What can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Of a buffer.
    Allocation,
    /// Of a kernel that isn't in memory.
    Compilation,
    /// Of a kernel or a matrix product.
    Launch,
}

struct Injection {
    step: Step,
    fails: Box<dyn Fn(usize) -> bool>,
    seen: usize,
}

thread_local!(static INJECTION: RefCell<Option<Injection>> = const { RefCell::new(None) });

/// Runs `work`, in which the steps of one kind are numbered from 0 and those that `fails` chooses fail. Gives their count.
pub fn with_failures(step: Step, fails: impl Fn(usize) -> bool + 'static, work: impl FnOnce()) -> usize {
    INJECTION.set(Some(Injection { step, fails: Box::new(fails), seen: 0 }));
    work();
    INJECTION.take().expect("injections don't nest").seen
}

pub(crate) fn inject(step: Step, device: &Device) -> Result<(), Error> {
    let fails = |injection: &RefCell<Option<Injection>>| {
        injection.borrow_mut().as_mut().filter(|injection| injection.step == step).is_some_and(|injection| {
            injection.seen += 1;
            (injection.fails)(injection.seen - 1)
        })
    };
    match INJECTION.try_with(fails) {
        Ok(true) => Err(Error::Driver { call: "a step", device: device.name().into(), reason: INJECTED.into() }),
        _ => Ok(()),
    }
}
