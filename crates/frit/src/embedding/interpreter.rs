//! Living under an interpreter with a global lock, whose other threads should run while we work or wait.
//!
//! A thread takes the interpreter's lock back while it holds an evaluator's. That can't deadlock, since no thread waits
//! for an evaluator with the interpreter's lock in hand.

use std::cell::Cell;
use std::sync::OnceLock;

pub struct Interpreter {
    /// Runs some work without the interpreter's lock.
    pub allow_threads: fn(&mut dyn FnMut()),
    /// Whether a signal waits for its handler. It is asked under frit's locks, and must run none of the user's code.
    pub is_signalled: fn() -> bool,
    /// Runs that handler, and says whether the work should be given up.
    pub handle_signal: fn() -> bool,
    /// The program's present line, as `file:number`. It too is asked under frit's locks.
    pub line: fn() -> Option<String>,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

thread_local!(static ALLOWS_THREADS: Cell<bool> = const { Cell::new(false) });

/// Only the first call counts.
pub fn set_interpreter(interpreter: Interpreter) {
    INTERPRETER.get_or_init(|| interpreter);
}

/// Waits for all evaluations to end, and lets none begin while the answer lives, so that the process can fork.
/// Meanwhile this thread must use no array.
pub fn stand_still() -> Box<dyn std::any::Any> {
    Box::new(crate::graph::stand_still())
}

/// Waits for the work that devices have been given, so that their drivers can be unloaded. It calls no interpreter.
pub fn drain_devices() {
    crate::graph::drain_devices();
}

#[inline]
pub(crate) fn interruption() -> Option<fn() -> bool> {
    INTERPRETER.get().map(|interpreter| interpreter.is_signalled)
}

pub(crate) fn interpreters_line() -> Option<String> {
    INTERPRETER.get().and_then(|interpreter| (interpreter.line)())
}

/// Runs the handler of the signal that has interrupted some work, and says whether that work should go on.
pub(crate) fn goes_on_after_signal() -> bool {
    // The handler has the interpreter's lock, and may call us.
    let allowed_threads = ALLOWS_THREADS.replace(false);
    let goes_on = INTERPRETER.get().is_some_and(|interpreter| !(interpreter.handle_signal)());
    ALLOWS_THREADS.set(allowed_threads);
    goes_on
}

/// Runs `work`, and if it `is_long` lets an interpreter run meanwhile.
#[inline]
pub(crate) fn allow_threads<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            ALLOWS_THREADS.set(false);
        }
    }
    let Some(interpreter) = INTERPRETER.get().filter(|_| is_long && !ALLOWS_THREADS.replace(true)) else {
        return work();
    };
    let _restore = Restore;
    let mut work = Some(work);
    let mut result = None;
    (interpreter.allow_threads)(&mut || result = work.take().map(|work| work()));
    result.expect("the interpreter runs the work once")
}
