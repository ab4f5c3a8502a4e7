//! Alternates the statements of independent pieces of code. A CPU looks only a few dozen waiting instructions ahead, so it
//! overlaps long chains only if they come side by side.

use super::Builder;
use crate::Value;

impl Builder {
    /// Runs `code` on each item, and lets what it writes for them take turns. That code must have no effects.
    pub fn interleave<T>(&self, items: impl IntoIterator<Item = T>, mut code: impl FnMut(T)) {
        let written = || self.0.borrow().blocks.last().expect("a block is open").stmts.len();
        let start = written();
        let first_value = self.0.borrow().definitions.len();
        let write = |item| {
            let before = written();
            code(item);
            written() - before
        };
        let lens: Vec<usize> = items.into_iter().map(write).collect();
        if lens.iter().all(|&len| len < 2) {
            return;
        }

        // A statement's turn follows that of its piece's previous one, and those of what it shares with earlier pieces.
        let state = &mut *self.0.borrow_mut();
        let mut turns = vec![0; state.definitions.len() - first_value];
        let own = |value: Value| value.index().checked_sub(first_value);
        let stmts = &mut state.blocks.last_mut().expect("a block is open").stmts;
        let mut pieces = stmts.split_off(start).into_iter();
        let mut ordered = Vec::new();
        for len in lens {
            let mut turn = 0;
            for stmt in pieces.by_ref().take(len) {
                stmt.visit_uses(&mut |value| turn = turn.max(own(value).map_or(0, |own| turns[own])));
                turn += 1;
                stmt.results().iter().filter_map(|&result| own(result)).for_each(|own| turns[own] = turn);
                ordered.push((turn, stmt));
            }
        }
        ordered.sort_by_key(|&(turn, _)| turn);
        stmts.extend(ordered.into_iter().map(|(_, stmt)| stmt));
    }
}
