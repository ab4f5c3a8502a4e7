//! A kernel with its inputs. Its text is the kernel's, and then a comment with the launch, in hexadecimal. A buffer's
//! length comes before its elements, of which the last repeats to the end.
//!
//! ```text
//! //> groups 2
//! //> scalars 3f800000 7
//! //> buffer 80 1 ff 0
//! ```

use std::error::Error;
use std::fmt;
use std::str::FromStr;

use crate::{Verified, interpret};

/// A kernel and a launch of it.
#[derive(Clone, Debug)]
pub struct Case {
    /// The kernel, whose name holds the seed.
    pub kernel: Verified,
    /// The number of work-groups.
    pub groups: u32,
    /// The bits of each scalar argument.
    pub scalars: Vec<u64>,
    /// The raw bits of each buffer's elements before the launch. None is empty. Index 0 must be aligned to 16 bytes.
    pub buffers: Vec<Vec<u64>>,
}

impl Case {
    /// The buffers after the interpreter has run the launch.
    pub fn expected(&self) -> Vec<Vec<u64>> {
        let mut buffers = self.buffers.clone();
        interpret(&self.kernel, 0..self.groups, &self.scalars, &mut buffers).expect("a random kernel doesn't fault");
        buffers
    }

    /// Compares the buffers after a launch with [`expected`](Self::expected), and describes the first difference.
    ///
    /// The kernel replaces each NaN with unspecified bits by a fixed one, so those that remain must match too.
    pub fn check(&self, found: &[Vec<u64>]) -> Result<(), String> {
        let name = &self.kernel.name;
        let expected = self.expected();
        if !found.iter().map(Vec::len).eq(expected.iter().map(Vec::len)) {
            return Err(format!("{name}: the buffers differ in number or length from the case's"));
        }
        for ((memory, found), expected) in self.kernel.buffers().zip(found).zip(&expected) {
            if let Some(index) = found.iter().zip(expected).position(|(found, expected)| found != expected) {
                let dtype = self.kernel.memory(memory).dtype();
                let found = found[index];
                let expected = expected[index];
                return Err(format!("{name}: the {dtype} {memory}[{index}] is {found:#x} instead of {expected:#x}"));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |numbers: &[u64]| numbers.iter().map(|number| format!(" {number:x}")).collect::<String>();
        writeln!(f, "{}//> groups {:x}\n//> scalars{}", *self.kernel, self.groups, words(&self.scalars))?;
        self.buffers.iter().try_for_each(|buffer| {
            let len = buffer.windows(2).rposition(|pair| pair[0] != pair[1]).map_or(1, |last| last + 2);
            writeln!(f, "//> buffer {:x}{}", buffer.len(), words(&buffer[..len]))
        })
    }
}

impl FromStr for Case {
    type Err = Box<dyn Error>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut case = Self { kernel: Verified::new(text.parse()?)?, groups: 1, scalars: vec![], buffers: vec![] };
        for line in text.lines().filter_map(|line| line.strip_prefix("//>")) {
            let mut words = line.split_whitespace();
            let name = words.next();
            let numbers = words.map(|word| u64::from_str_radix(word, 16)).collect::<Result<Vec<_>, _>>()?;
            match (name, &numbers[..]) {
                (Some("groups"), &[groups]) => case.groups = groups.try_into()?,
                (Some("scalars"), _) => case.scalars = numbers,
                (Some("buffer"), &[len, ref first @ .., last]) => {
                    case.buffers
                        .push(first.iter().copied().chain(std::iter::repeat(last)).take(len as usize).collect());
                }
                _ => return Err(format!("{line:?} is no part of a launch").into()),
            }
        }
        Ok(case)
    }
}
