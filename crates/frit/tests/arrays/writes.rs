//! Each way of evaluating an assignment gives the right values at the cost that it promises, and no write ever shows
//! through another array.

use frit::prelude::*;
use frit::{Error, Slice};

use crate::harness::*;

const ROWS: usize = 41;

/// Assigns twice the `source` rows to the `target` rows.
struct Write {
    target: Slice,
    source: Slice,
    /// The row that a row is written from, if it is written.
    origin: fn(usize) -> Option<usize>,
    /// The launches, and the rows of new memory, when nothing else refers to the array.
    cost: (usize, usize),
}

fn writes() -> [Write; 8] {
    let write = |[target]: [Slice; 1], [source]: [Slice; 1], cost, origin| Write { target, source, origin, cost };
    [
        // In place: the source is outside the region, or at the very index written.
        write(s![1..3], s![7..9], (1, 0), |row| (1..3).contains(&row).then_some(row + 6)),
        write(s![1..], s![1..], (1, 0), |row| (row > 0).then_some(row)),
        write(s![..;3], s![..;3], (1, 0), |row| (row % 3 == 0).then_some(row)),
        // Through a temporary: a small overlap, or one with steps.
        write(s![1..4], s![..3], (2, 3), |row| (1..4).contains(&row).then(|| row - 1)),
        write(s![3..0;-1], s![1..4], (2, 3), |row| (1..4).contains(&row).then(|| 4 - row)),
        write(s![2..;2], s![..-2;2], (2, 20), |row| (row > 0 && row % 2 == 0).then(|| row - 2)),
        // One selection into a second buffer: a large overlap.
        write(s![1..], s![..-1], (1, ROWS), |row| row.checked_sub(1)),
        write(s![..;-1], s![..], (1, ROWS), |row| Some(ROWS - 1 - row)),
    ]
}

impl Write {
    fn apply(&self, x: &mut Array<i32>) {
        println!("{:?} from {:?}", self.target, self.source);
        x.assign([self.target], x.slice([self.source]) * 2);
    }

    #[track_caller]
    fn check(&self, x: &Array<i32>, columns: usize) {
        let element = |i| (self.origin)(i / columns).map_or(i, |row| 2 * (row * columns + i % columns)) as i32;
        assert_tabulates(x, &[ROWS, columns], element);
    }
}

fn columns(device: &Device) -> usize {
    sized(device, 10_007, 257)
}

#[test]
fn a_write_to_a_dying_array_takes_the_cheapest_safe_way() {
    alone_on_each_device(|device| {
        let columns = columns(device);
        for write in writes() {
            let mut x = positions(&[ROWS, columns], device);
            write.apply(&mut x);
            let (kernels, rows) = write.cost;
            assert_eq!(explained(&x).kernels, kernels);
            let extra = extra_bytes(device, || assert_eq!(launches(device, || frit::eval(&x).unwrap()), kernels));
            assert!(extra <= rows * columns * 4 * 5 / 4, "{extra} bytes for {rows} rows");
            write.check(&x, columns);
        }
    });
}

#[test]
fn a_write_never_shows_through_what_was_made_before() {
    type Reader = fn(&Array<i32>) -> Array<i32>;
    let readers: [Reader; 8] = [
        Array::clone,
        |x| x.slice(s![2]),
        |x| x.slice(s![.., 1]) + 1,
        |x| x.slice(s![1..]).slice(s![1]),
        |x| x.transpose(),
        |x| x.max(1),
        |x| x - 1,
        // Evaluated, it shares the buffer.
        |x| Some(x.flatten()).inspect(|flat| frit::eval(flat).unwrap()).unwrap(),
    ];
    on_each_device(|device| {
        let columns = columns(device);
        for (number, reader) in readers.iter().enumerate() {
            println!("reader {number}");
            let expected = reader(&positions(&[ROWS, columns], device)).to_vec().unwrap();
            for write in writes() {
                for (is_pending, together) in [(false, false), (false, true), (true, false)] {
                    let mut x = positions(&[ROWS, columns], device);
                    if is_pending {
                        x += 0;
                    }
                    let earlier = reader(&x);
                    write.apply(&mut x);
                    if together {
                        frit::eval((&earlier, &x)).unwrap();
                    }
                    write.check(&x, columns);
                    assert_elements(&earlier, expected.iter().copied());
                }
            }
        }
    });
}

#[test]
fn a_write_to_a_slice_leaves_the_whole() {
    on_each_device(|device| {
        let x = positions(&[4, 5], device);
        for mut part in [x.flatten(), x.slice(s![..2]).flatten()] {
            part.assign(s![1], -1);
            part *= 2;
            assert_elements(&part.slice(s![..3]), [0, -2, 4]);
        }
        assert_elements(&x, 0..20);
    });
}

#[test]
fn a_small_slice_in_use_is_copied_instead_of_the_array() {
    alone_on_each_device(|device| {
        let columns = columns(device);
        let mut x = positions(&[ROWS, columns], device);
        let first = x.slice(s![0]);
        x.assign(s![0], x.slice(s![-1]));
        x.assign(s![-1], &first);
        assert!(extra_bytes(device, || frit::eval(&x).unwrap()) <= 3 * 4 * columns);
        assert_tabulates(&x.slice(s![0]), &[columns], |i| ((ROWS - 1) * columns + i) as i32);
        assert_elements(&x.slice(s![-1]), 0..columns as i32);
        assert_elements(&first, 0..columns as i32);
    });
}

#[test]
fn a_source_that_reads_the_region_in_another_order_sees_the_old_values() {
    on_each_device(|device| {
        let n = sized(device, 1001, 101);
        for side in [n / 3, n] {
            let written = |change: fn(Array<i32>) -> Array<i32>, element: &dyn Fn(usize, usize) -> usize| {
                let mut x = positions(&[n, n], device);
                x.update(s![..side, ..side], change);
                let is_inside = |i| i / n < side && i % n < side;
                assert_tabulates(&x, &[n, n], |i| if is_inside(i) { element(i / n, i % n) } else { i } as i32);
            };
            written(|part| part.transpose(), &|row, column| column * n + row);
            written(|part| (part + 1).transpose(), &|row, column| column * n + row + 1);
            written(|part| part.roll(1, 0), &|row, column| (row + side - 1) % side * n + column);
            written(|part| &part + part.slice(s![0]), &|row, column| row * n + 2 * column);
            written(|part| &part + part.max(keep(1)), &|row, column| 2 * row * n + column + side - 1);
            written(|part| &part + part.max(..), &|row, column| (row + side - 1) * n + column + side - 1);
        }
    });
}

#[test]
fn a_write_that_runs_out_of_memory_loses_nothing() {
    alone_on_each_device(|device| {
        let columns = columns(device);
        for write in writes().into_iter().filter(|write| write.cost.1 > 0) {
            let mut x = positions(&[ROWS, columns], device);
            write.apply(&mut x);
            device.set_memory_limit(Some(device.stats().live_bytes));
            assert!(matches!(frit::eval(&x), Err(Error::OutOfMemory { .. })));
            device.set_memory_limit(None);
            write.check(&x, columns);
        }
    });
}

/// A GPU's work-item takes several runs, and the last ones have some past the end.
#[test]
fn an_update_in_place_with_a_ragged_end_happens_once() {
    on_each_device(|device| {
        let columns = sized(device, 8204, 260);
        for (rows, skipped) in (33..41).flat_map(|rows| [(rows, 0), (rows, 1), (rows, 4)]) {
            let mut x = positions(&[rows, columns], device);
            let mut wide = tabulated(&[rows, columns], device, |i| i as i64);
            x.update(s![.., skipped..], |part| part * 3);
            wide.update(s![.., skipped..], |part| part * 3);
            let element = |i| if i % columns < skipped { i } else { 3 * i };
            assert_tabulates(&x, &[rows, columns], |i| element(i) as i32);
            assert_tabulates(&wide, &[rows, columns], |i| element(i) as i64);
        }
    });
}
