//! `match` and structs, against the same funcs as plain Rust; and printing.

use frit::prelude::*;

use crate::harness::*;

const SEVEN: i8 = 7;

#[frit::func]
fn classify(x: i8, wide: u64) -> i32 {
    let first = match x {
        i8::MAX => 1,
        -5..-1 | -1 | SEVEN => 2,
        small @ (1 | 2) => i32::from(small) * 100,
        even if even % 2 == 0 => return -1,
        100..127 => 4,
        ..=-100 => 5,
        _ => 6,
    };
    first
        + match (wide, x > 50) {
            (0, _) => 10,
            (1..=0x8000_0000_0000_0000, true) => 20,
            (u64::MAX.., false) => 30,
            (other, _) => (other >> 60) as i32,
        }
}

#[test]
fn a_match_takes_rusts_arm() {
    on_each_device(|device| {
        let wides = [0, 1, 1 << 63, (1 << 63) + 1, u64::MAX];
        let x = tabulated(&[256, 1], device, |place| place as i8);
        assert_tabulates(&classify::map(&x, vector(&wides, device)), &[256, 5], |place| {
            classify((place / 5) as i8, wides[place % 5])
        });
    });
}

#[derive(Clone, Copy, frit::Struct)]
struct Point {
    y: f32,
    x: f32,
}

#[derive(Clone, Copy, frit::Struct)]
struct Walk<T> {
    start: Point,
    steps: [Point; 2],
    turns: T,
}

const ORIGIN: Point = Point { x: 0.5, y: 0.0 };

#[frit::func]
fn advance(point: &mut Point, Point { x, y: up }: Point) {
    point.x += x;
    point.y += 2.0 * up;
}

#[frit::func]
fn walked(walk: Walk<u8>, more: u32) -> Point {
    let mut at = Point { y: walk.start.y, ..ORIGIN };
    for turn in 0..u32::from(walk.turns) + more {
        if at.x < 9.0 {
            advance(&mut at, walk.steps[turn as usize % 2]);
        }
    }
    at
}

#[frit::kernel]
fn walk_all(out: &mut [f32], walk: Walk<u8>, scale: f32) {
    let at = walked(walk, global_id(0) as u32);
    if global_id(0) < out.len() {
        out[global_id(0)] = scale * at.x + at.y;
    }
}

#[test]
fn structs_are_variables_arguments_constants_and_results() {
    alone_on_each_device(|device| {
        let steps = [Point { x: 1.0, y: 2.0 }, Point { x: 0.25, y: -5.0 }];
        let mut out = Array::<f32>::zeros(20, device);
        for turns in [0, 3, 9] {
            let walk = Walk { start: Point { x: 8.0, y: f32::from(turns) }, steps, turns };
            let count = compiles(device, || walk_all::launch(Grid::items(20), &mut out, walk, 100.0f32).unwrap());
            assert!(turns == 0 || count == 0);
            assert_elements(&out, (0..20).map(|more| walked(walk, more)).map(|at| 100.0 * at.x + at.y));
            let (y, x) = walked::map(walk, tabulated(&[20], device, |more| more as u32));
            assert_elements(&(100.0 * x + y), out.to_vec().unwrap());
        }
        let program = Program::builder().add(walk_all::def()).build(device).unwrap();
        assert!(program.functions()[0].to_string().contains("walk.steps[1].x: f32"));
    });
}

#[frit::kernel(local_size = 3)]
fn tell(x: &[i16], extra: usize) {
    let i = global_id(0);
    if i < x.len() && x[i] != 0 {
        let half = f32::from(x[i]) * 0.5;
        println!(
            "{i}: {:+} {:#x} {half:.2} {big} {:?} {{}}",
            x[i],
            x[i + extra],
            [i > 2, true],
            big = u64::MAX - i as u64
        );
    }
}

#[frit::kernel]
fn chatter(x: &[i16]) {
    eprint!("{:.0}", if x[0] == 0 { 1e-9 } else { 2.0 });
}

#[frit::func]
fn noisy(x: f32) -> f32 {
    println!("{x}");
    x
}

/// The test runs itself again, to see what is printed.
#[test]
fn a_kernel_prints_in_the_order_of_its_work_items() {
    if std::env::var_os("PRINTING").is_some() {
        return on_each_device(|device| {
            let x = vector(&[-3i16, 0, 4, 1], device);
            tell::launch(Grid::items(4), &x, 0usize).unwrap();
            tell::check(Grid::items(4), &x, 0usize).unwrap();
            assert_says(&tell::check(Grid::items(4), &x, 1usize).unwrap_err(), &["out of bounds"]);
            chatter::launch(Grid::items(30_000), &x).unwrap();
        });
    }
    let mut child = frit_runtime::testing::this_program();
    let output = child.args(["a_kernel_prints", "--nocapture"]).env("PRINTING", "1").output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let expected = "0: -3 0xfffd -1.50 18446744073709551615 [false, true] {}\n\
        2: +4 0x4 2.00 18446744073709551613 [false, true] {}\n\
        3: +1 0x1 0.50 18446744073709551612 [true, true] {}\n";
    with_devices(|devices| {
        assert!(output.status.success() && printed.matches(expected).count() == devices.len(), "{printed}{errors}");
        assert_eq!(errors.matches("2222frit: warning: kernel chatter printed more than").count(), devices.len());
        assert_says(&noisy::map(vector(&[1.0f32], &devices[0])).check().unwrap_err(), &["can't print"]);
    });
}
