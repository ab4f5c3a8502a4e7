//! Tells a trace which of the program's lines each event belongs to. Without a trace, none of this runs.
//!
//! An event has the line at which it happened. An evaluation also has the lines that built its operations, each with an
//! estimate of its share of the work.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;

use frit_runtime::Lines;

use crate::embedding::interpreters_line;

thread_local! {
    static LAST_CALL: Cell<Option<&'static Location<'static>>> = const { Cell::new(None) };
    static SHARES: RefCell<BTreeMap<String, f64>> = const { RefCell::new(BTreeMap::new()) };
}

/// Notes where an operation is called, unless that is inside frit.
#[cold]
pub(crate) fn note_call(location: &'static Location<'static>) {
    let own_folder = file!().trim_end_matches("lines.rs");
    if !location.file().starts_with(own_folder) {
        LAST_CALL.set(Some(location));
    }
}

/// The program's present line, as `file:number`.
#[cold]
pub(crate) fn current() -> Option<String> {
    interpreters_line().or_else(|| LAST_CALL.get().map(|call| format!("{}:{}", call.file(), call.line())))
}

/// Shares the events that follow among some lines, by their work.
#[cold]
pub(crate) fn share<'a>(work: impl Iterator<Item = (&'a str, f64)>) {
    let mut shares = BTreeMap::<String, f64>::new();
    work.for_each(|(line, work)| *shares.entry(line.into()).or_default() += work);
    let total: f64 = shares.values().sum();
    shares.values_mut().for_each(|share| *share /= total);
    SHARES.set(shares);
}

pub(crate) fn of_event() -> Lines {
    Lines { line: current(), shares: SHARES.with_borrow(Clone::clone) }
}
