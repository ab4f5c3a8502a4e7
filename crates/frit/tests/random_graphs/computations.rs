//! Random computations with writes and control flow give the interpreter's results on every device, and read back from
//! their text as they were.

use std::fmt::Write;

use fastrand::Rng;
use frit::embedding::{Computation, run};
use frit::prelude::*;
use frit_runtime::testing;

use crate::{devices, seeds};

const PARALLEL_TURNS: usize = 3;

/// A region's text, and its vectors and scalars of `i32`, whose sums are the same in any order.
struct Region<'a> {
    text: String,
    values: usize,
    vectors: Vec<usize>,
    singles: Vec<usize>,
    whole: &'a mut Whole,
}

struct Whole {
    rng: Rng,
    len: usize,
    scalars: Vec<u64>,
    checks: usize,
    /// Whether it may have operations that don't fit in registers.
    uses_memory: bool,
}

impl<'a> Region<'a> {
    /// A region that takes two vectors and two scalars, after the number of a turn if it `is_parallel`.
    fn new(whole: &'a mut Whole, is_parallel: bool) -> Self {
        let mut this = Self { text: String::new(), values: 0, vectors: Vec::new(), singles: Vec::new(), whole };
        let turn = is_parallel.then(|| this.add("i64[]", "parameter read"));
        (0..2).for_each(|_| this.vector("parameter read"));
        (0..2).for_each(|_| this.single("parameter read"));
        turn.inspect(|turn| this.single(&format!("cast %{turn}")));
        this
    }

    fn add(&mut self, type_: &str, operation: &str) -> usize {
        let colon = if type_.is_empty() { "" } else { ": " };
        writeln!(self.text, "%{}{colon}{type_} = {operation}", self.values).unwrap();
        self.values += 1;
        self.values - 1
    }

    fn vector(&mut self, operation: &str) {
        let id = self.add(&format!("i32[{}]", self.whole.len), operation);
        self.vectors.push(id);
    }

    fn single(&mut self, operation: &str) {
        let id = self.add("i32[]", operation);
        self.singles.push(id);
    }

    fn scalar(&mut self, value: u64) -> usize {
        self.whole.scalars.push(value);
        self.whole.scalars.len() - 1
    }

    fn constant(&mut self, value: u64) -> usize {
        let number = self.scalar(value);
        self.add("i32[]", &format!("scalar number [{number}]"))
    }

    /// Two vectors and two scalars, with a liking for late ones.
    fn picks(&mut self) -> [usize; 4] {
        let rng = &mut self.whole.rng;
        [&self.vectors, &self.vectors, &self.singles, &self.singles]
            .map(|ids| ids[rng.usize(..ids.len()).max(rng.usize(..ids.len()))])
    }

    fn fill(mut self, depth: usize) -> Self {
        (0..self.whole.rng.usize(1..7)).for_each(|_| self.operation(depth));
        self
    }

    fn returning(mut self, results: impl FnOnce(&mut Self) -> Vec<usize>) -> String {
        let results: String = results(&mut self).iter().map(|id| format!(" %{id}")).collect();
        format!("{}return{results}\n", self.text)
    }

    fn operation(&mut self, depth: usize) {
        let [a, b, x, y] = self.picks();
        let len = self.whole.len;
        let rng = &mut self.whole.rng;
        let op = rng.choice(["add", "sub", "mul", "bitxor", "maximum"]).unwrap();
        let count = rng.usize(2..len / 2 + 1) * rng.usize(1..3) - 1;
        let [from, to] = [(); 2].map(|()| rng.usize(..=len - count));
        match rng.u8(..if depth > 0 { 14 } else { 10 }) {
            0 => self.vector(&format!("{op} %{a} %{b}")),
            1 => self.vector(&format!("{op} %{a} %{x}")),
            2 => self.single(&format!("{op} %{x} %{y}")),
            3 => self.single(&format!("sum %{a} axes [0]")),
            4 => self.vector(&format!("roll %{a} axis [0] shift [{from}]")),
            7 if self.whole.uses_memory => self.vector(&format!("cumulative_sum %{a} axis [0]")),
            8 | 9 if self.whole.uses_memory => {
                let extent = self.constant(len as u64);
                let wrapped = self.add(&format!("i32[{len}]"), &format!("rem %{b} %{extent}"));
                let positions = self.add(
                    &format!("i32[{len}]"),
                    &format!("index %{wrapped} extent [{len}] check [{}]", self.whole.checks),
                );
                self.whole.checks += 1;
                match from % 2 {
                    0 => self.vector(&format!("gather %{a} %{positions} start [0] axes [0] steps [0] chosen [0]")),
                    _ => self.vector(&format!("scatter %{a} %{b} %{wrapped} add")),
                }
            }
            5..10 => {
                let part = self.add(&format!("i32[{count}]"), &format!("view %{b} start [{from}] axes [0] steps [1]"));
                let changed = self.add(&format!("i32[{count}]"), &format!("{op} %{part} %{x}"));
                self.vector(&format!("update %{a} %{changed} start [{to}] axes [0] steps [1]"));
            }
            kind => self.control(kind, depth - 1, [a, b, x, y]),
        }
    }

    fn control(&mut self, kind: u8, depth: usize, [a, b, x, y]: [usize; 4]) {
        let any_results = |region: &mut Region| region.picks()[..3].to_vec();
        let control = match kind {
            10 => {
                let holds = self.add("bool[]", &format!("lt %{x} %{y}"));
                let [then, otherwise] =
                    [(); 2].map(|()| Region::new(self.whole, false).fill(depth).returning(any_results));
                format!("if %{holds} %{a} %{b} %{x} %{y} {{\n{then}}} {{\n{otherwise}}}")
            }
            11 => {
                let turns = self.whole.rng.choice([0, 1, 2, 5, if depth == 0 { 23 } else { 3 }]).unwrap();
                let turns = self.scalar(turns);
                format!(
                    "loop %{a} %{b} %{x} %{y} turns [{turns}, 1] {{\n{}}}",
                    Region::new(self.whole, false).fill(depth).returning(any_results)
                )
            }
            12 => {
                // The first scalar counts down.
                let mask = self.constant(3);
                let counter = self.add("i32[]", &format!("bitand %{x} %{mask}"));
                let condition = Region::new(self.whole, false).returning(|region| {
                    let zero = region.constant(0);
                    vec![region.add("bool[]", &format!("gt %2 %{zero}"))]
                });
                let body = Region::new(self.whole, false).fill(depth).returning(|region| {
                    let one = region.constant(1);
                    [&region.picks()[..2], &[region.add("i32[]", &format!("sub %2 %{one}"))]].concat()
                });
                format!("loop %{a} %{b} %{counter} %{y} {{\n{condition}}} {{\n{body}}}")
            }
            _ => {
                let body = Region::new(self.whole, true).fill(depth).returning(any_results);
                let id =
                    self.add("", &format!("parallel_for %{a} %{b} %{x} %{y} count [{PARALLEL_TURNS}] {{\n{body}}}"));
                let stack = self
                    .add(&format!("i32[{PARALLEL_TURNS}, {}]", self.whole.len), &format!("result %{id} number [0]"));
                self.vector(&format!("sum %{stack} axes [0]"));
                let stack = self.add(&format!("i32[{PARALLEL_TURNS}]"), &format!("result %{id} number [2]"));
                return self.single(&format!("view %{stack} start [1] axes [] steps []"));
            }
        };
        let id = self.add("", &control);
        (0..2).for_each(|nth| self.vector(&format!("result %{id} number [{nth}]")));
        self.single(&format!("result %{id} number [2]"));
    }
}

#[test]
fn compiled_they_give_the_interpreters_results() {
    let devices = devices();
    let mut kinds = String::new();
    for seed in seeds(200, 1) {
        let mut rng = Rng::with_seed(seed);
        let len = rng.choice([5, 16, 40, 300]).unwrap();
        let mut whole = Whole { len, scalars: Vec::new(), checks: 0, uses_memory: rng.bool(), rng: rng.fork() };
        let text = Region::new(&mut whole, false).fill(2).fill(2).returning(|region| region.picks().to_vec());
        let computation: Computation = text.parse().unwrap_or_else(|error| panic!("{error} in\n{text}"));
        assert_eq!(computation.to_string().parse().as_ref(), Ok(&computation));
        kinds += &text;

        let arguments =
            [len, len, 1, 1].map(|len| std::iter::repeat_with(|| rng.i32(-9..9)).take(len).collect::<Vec<_>>());
        let bits =
            |elements: &[i32]| elements.iter().map(|&element| u64::from(element.cast_unsigned())).collect::<Vec<_>>();
        let expected =
            computation.interpret(&arguments.each_ref().map(|elements| bits(elements)), &whole.scalars).unwrap();
        for device in devices.iter().filter(|device| seed % 20 == 0 || !testing::compiles_slowly(device.name())) {
            let array = |elements: &Vec<i32>| {
                Array::from_slice(elements, &[elements.len()][..usize::from(elements.len() > 1)], device)
            };
            let arrays: Vec<Array<i32>> = arguments.iter().map(array).collect();
            let kept = rng.bool().then(|| arrays.clone());
            // SAFETY: the computation was verified as it was read, and takes just these.
            let results = unsafe {
                run(
                    &computation,
                    device,
                    arrays.into_iter().map(AnyArray::from).collect(),
                    (&whole.scalars, whole.checks),
                )
            };
            let read = |array: AnyArray| bits(&array.typed().to_vec().unwrap());
            assert_eq!(
                results.unwrap().into_iter().map(read).collect::<Vec<_>>(),
                expected,
                "seed {seed} on {device}:\n{computation}"
            );
            for (array, elements) in kept.iter().flatten().zip(&arguments) {
                assert_eq!(
                    array.to_vec().unwrap(),
                    *elements,
                    "seed {seed} on {device} changed an argument:\n{computation}"
                );
            }
        }
    }
    assert!(["= if", "= loop", "= parallel_for", "= scatter", "= gather"].iter().all(|kind| kinds.contains(kind)));
}
