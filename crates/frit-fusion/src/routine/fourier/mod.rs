//! Fourier transforms along one axis: by the device's library, or by Stockham's algorithm in a pass or a few.
//!
//! In a pass, a work-group takes a few lines from memory, transforms them in stages of butterflies with an exchange through local
//! memory between two, and stores them. The passes of a long transform are the stages of the same algorithm on a larger scale.
//! The inverse swaps the real and the imaginary parts before and after. Real elements have zeros for their imaginary parts:
//! that wastes arithmetic, which a GPU has to spare, and no access to memory.

mod butterfly;
mod plan;

use frit_ir::{DType, Domain, MemoryId, Transform, Value, Values};

use super::field::{Field, Number};
use super::port::Run;
use super::{Array, Callee, Launches, LibraryTask, Task, Writer};
use crate::lower::Site;
use crate::size::Size;
use plan::Pass;
pub use plan::fourier_roots;

/// The banks of local memory.
const BANKS: usize = 32;

#[derive(Debug, Hash)]
pub(super) struct Fourier {
    transform: Transform,
    real: DType,
    len: usize,
    is_column: bool,
    pass: Pass,
    /// Where the fine roots start in the table.
    fine_roots: usize,
    /// Whether local memory has room for both parts at once.
    has_two_planes: bool,
}

impl Launches<'_> {
    /// The operands are the source, and a table unless the library does the work. `len` is that of the whole transform.
    pub(super) fn fourier(&mut self, transform: Transform, operands: &[Array], result: &Array, extents: [Size; 3]) {
        let [outer, len, inner] = extents;
        let real = result.dtype.real();
        let [source, table] = operands else {
            let task = LibraryTask::Fourier(transform, real);
            self.add(Callee::Library(task), Size::ZERO, [&[&operands[0]], &[result]], &extents);
            return self.add_work(result.len.saturating_mul(len.log2_ceil()));
        };
        let len = len.fixed() as usize;
        let is_column = inner > 1;
        let passes = plan::passes(len, is_column, real, self.device).expect("the length has a table");
        let fine_roots = passes.iter().map(|pass| pass.len).sum();
        let step = 1 << plan::shift(len);
        let roots = fine_roots + if passes.len() > 1 { step + len.div_ceil(step) } else { 0 };
        assert!(table.len == roots, "the table is this transform's");
        let mut from = source.clone();
        for pass in passes {
            let is_last = pass.done * pass.len == len;
            let to = if is_last { result.clone() } else { self.temporary(table.dtype, outer * len * inner) };
            let lines = outer * inner * (len / pass.len);
            let grid =
                (lines.div_ceil(pass.lines), (pass.items * pass.lines).next_multiple_of(self.geometry.lanes as usize));
            let has_two_planes = 4 * pass.lines * pass.pitch() * real.size() <= self.device.usual_local_bytes();
            let task = Fourier { transform, real, len, is_column, pass, fine_roots, has_two_planes };
            self.launch(Task::Fourier(task), grid, &[&from, table], &[&to], &[lines, inner]);
            from = to;
        }
    }
}

impl Pass {
    /// After the stage that has this radix and follows so much work: the elements between two gaps in local memory, and the gap.
    /// Without those, a stage's stores would meet in a few banks.
    fn padding(done: usize, radix: usize) -> Option<(usize, usize)> {
        let block = done * radix;
        let is_needed = done < BANKS && radix >= 4 && radix.is_multiple_of(2);
        is_needed.then_some((if block.is_power_of_two() { block.max(BANKS) } else { block }, done))
    }

    /// The distance between two lines in local memory, at which those of a sub-group lie in different banks.
    fn pitch(&self) -> usize {
        let mut done = 1;
        let mut longest = self.len;
        for &radix in &self.radices[..self.radices.len() - 1] {
            longest =
                longest.max(Self::padding(done, radix).map_or(0, |(block, gap)| self.len + self.len / block * gap));
            done *= radix;
        }
        let offset = if self.goes_across[0] { (BANKS / self.lines).max(1) } else { self.items } % BANKS;
        if self.lines == 1 { longest } else { longest + (offset + BANKS - longest % BANKS) % BANKS }
    }
}

/// A work-item's part in a stage.
#[derive(Clone, Copy)]
struct Role {
    /// Its line in the work-group, and its place among that line's work-items.
    line: Value,
    item: Value,
    /// Whether it has a line at all.
    is_needed: Value,
}

/// A line of the whole launch.
struct Line {
    exists: Value,
    outer: Value,
    /// Its first element's place along the axis as it is loaded.
    start: Value,
    column: Value,
}

struct Kernel<'a> {
    own: &'a Fourier,
    w: &'a Writer<'a>,
    f: Field<'a>,
    roots: MemoryId,
    lines: Value,
    inner: Value,
}

impl Fourier {
    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let pass = &self.pass;
        let complex = if self.real == DType::F32 { DType::ComplexF32 } else { DType::ComplexF64 };
        let [is_first, is_last] = [pass.done == 1, pass.done * pass.len == self.len];
        let Transform { domain, is_inverse, scale } = self.transform;
        let [lines, inner] = w.arguments();
        let source = w.operand(0, if is_first && domain == Domain::FromReal { self.real } else { complex });
        let roots = b.buffer(self.real, false);
        let result = w.result(if is_last && domain == Domain::ToReal { self.real } else { complex });
        let f = Field { b, dtype: complex };
        let k = Kernel { own: self, w, f, roots, lines, inner: if self.is_column { inner } else { w.int(1) } };
        let swapped = |z: Number| if is_inverse { Number { re: z.im, im: z.re } } else { z };

        let mut role = k.role(pass.goes_across[0]);
        let line = k.line(role);
        let mut elements = Vec::new();
        for (place, exists) in k.inputs(role, pass.radices[0]) {
            let along = w.at(place, k.int(self.len / pass.len), line.start);
            let is_half = is_first && domain == Domain::ToReal;
            let mirror = b.sub(k.int(self.len), along);
            let (own, extent) = if is_half { (b.min(along, mirror), self.len / 2 + 1) } else { (along, self.len) };
            let mut z = f.of_parts(&source.load(w, &[k.site(&line, own, extent, exists)], Run::WHOLE)[0]);
            if is_half {
                let is_real = b.or(b.eq(along, w.int(0)), b.eq(along, mirror));
                z.im = b.select(is_real, f.float(0.0), b.select(b.lt(mirror, along), b.neg(z.im), z.im));
            }
            elements.push(if is_first { swapped(z) } else { f.mul(z, k.root_between_passes(&line, place)) });
        }

        let planes: Vec<MemoryId> = (0..if pass.radices.len() == 1 { 0 } else { 1 + usize::from(self.has_two_planes) })
            .map(|_| b.local(self.real, (pass.lines * pass.pitch()) as u32))
            .collect();
        let mut done = 1;
        for (nth, &radix) in pass.radices.iter().enumerate() {
            elements = k.stage(role, done, radix, &elements);
            if let Some(&next) = pass.radices.get(nth + 1) {
                let next_role = k.role(pass.goes_across[usize::from(nth + 2 == pass.radices.len())]);
                elements = k.exchanged(&planes, [role, next_role], done, [radix, next], &elements);
                (role, done) = (next_role, done * radix);
            }
        }

        let line = k.line(role);
        let (block, within) = w.divide(line.start, k.int(pass.done));
        let first = w.at(block, k.int(pass.done * pass.len), within);
        let factor = scale.factor(self.len);
        let extent = if is_last && domain == Domain::FromReal { self.len / 2 + 1 } else { self.len };
        let radix = pass.radices[pass.radices.len() - 1];
        for (nth, ((place, exists), z)) in k.inputs(role, radix).zip(elements).enumerate() {
            if nth % radix * (self.len / radix) >= extent {
                continue;
            }
            let along = w.at(place, k.int(pass.done), first);
            let exists = if extent < self.len { b.and(exists, b.lt(along, k.int(extent))) } else { exists };
            let z = if is_last && factor != 1.0 { f.scaled(z, f.float(factor)) } else { z };
            let mut z = if is_last { swapped(z) } else { z };
            if extent < self.len {
                let is_real = b.or(b.eq(along, w.int(0)), b.eq(b.add(along, along), k.int(self.len)));
                z.im = b.select(is_real, f.float(0.0), z.im);
            }
            let parts = if is_last && domain == Domain::ToReal { Values::from_elem(z.re, 1) } else { f.parts(z) };
            result.store_whole(w, k.site(&line, along, extent, exists), parts);
        }
    }
}

impl Kernel<'_> {
    fn int(&self, value: usize) -> Value {
        self.w.int(value as i64)
    }

    /// The quotient and the remainder, which take fewer instructions without a sign.
    fn divide(&self, x: Value, divisor: usize) -> (Value, Value) {
        let b = self.f.b;
        let ty = b.type_of(x);
        let quotient = b.div(b.bitcast(ty.unsigned(), x), b.int(ty.unsigned(), divisor as i64));
        let quotient = b.bitcast(ty, quotient);
        (quotient, b.sub(x, b.mul(quotient, self.int(divisor))))
    }

    fn role(&self, goes_across: bool) -> Role {
        let Pass { items, lines, .. } = self.own.pass;
        let b = self.f.b;
        let id = self.w.local_id();
        let (slow, fast) = self.divide(id, if goes_across { lines } else { items });
        let (line, item) = if goes_across { (fast, slow) } else { (slow, fast) };
        let is_full = items * lines == self.w.geometry.group as usize;
        Role { line, item, is_needed: if is_full { b.bool(true) } else { b.lt(id, self.int(items * lines)) } }
    }

    fn line(&self, role: Role) -> Line {
        let w = self.w;
        let own = self.own;
        let number = w.at(w.group_id(), self.int(own.pass.lines), role.line);
        let (rest, column) = if own.is_column { w.divide(number, self.inner) } else { (number, w.int(0)) };
        let (outer, start) =
            if own.len > own.pass.len { self.divide(rest, own.len / own.pass.len) } else { (rest, w.int(0)) };
        Line { exists: w.b.lt(number, self.lines), outer, start, column }
    }

    fn site(&self, line: &Line, along: Value, extent: usize, exists: Value) -> Site {
        let w = self.w;
        let index = w.at(w.at(line.outer, self.int(extent), along), self.inner, line.column);
        Site { coordinates: [line.outer, along, line.column], index, mask: Some(w.b.and(line.exists, exists)) }
    }

    /// The numbers of a work-item's butterflies in a stage, and whether each exists.
    fn butterflies(&self, role: Role, radix: usize) -> impl Iterator<Item = (Value, Value)> {
        let Pass { len, items, .. } = self.own.pass;
        let b = self.f.b;
        let count = len / radix;
        (0..count).step_by(items).map(move |first| {
            let number = b.add(role.item, self.int(first));
            let is_within = if first + items <= count { b.bool(true) } else { b.lt(number, self.int(count)) };
            (number, b.and(role.is_needed, is_within))
        })
    }

    /// The places in the line of their inputs, which in the last stage are those of their outputs too.
    fn inputs(&self, role: Role, radix: usize) -> impl Iterator<Item = (Value, Value)> {
        let step = self.own.pass.len / radix;
        self.butterflies(role, radix).flat_map(move |(number, exists)| {
            (0..radix).map(move |nth| (self.f.b.add(number, self.int(nth * step)), exists))
        })
    }

    fn root(&self, index: Value) -> Number {
        self.f.of_parts(&self.f.b.load_run(self.roots, self.f.b.add(index, index), None, 2))
    }

    fn root_between_passes(&self, line: &Line, place: Value) -> Number {
        let b = self.f.b;
        let own = self.own;
        let Pass { len, done, .. } = own.pass;
        let place = b.min(place, self.int(len - 1));
        let k = b.mul(b.mul(self.divide(line.start, done).1, self.int(own.len / (done * len))), place);
        let step = 1 << plan::shift(own.len);
        let (coarse, fine) = self.divide(k, step);
        let coarse = self.root(b.add(coarse, self.int(own.fine_roots + step)));
        self.f.add(self.f.mul(coarse, self.root(b.add(fine, self.int(own.fine_roots)))), coarse)
    }

    fn stage(&self, role: Role, done: usize, radix: usize, elements: &[Number]) -> Vec<Number> {
        let butterfly = |((number, _), inputs): ((Value, Value), &[Number])| {
            let mut inputs = inputs.to_vec();
            let k = self.divide(number, done).1;
            for (nth, input) in inputs.iter_mut().enumerate().skip(1).filter(|_| done > 1) {
                *input =
                    self.f.mul(*input, self.root(self.f.b.add(k, self.int(self.own.pass.first_root + nth * done))));
            }
            butterfly::transformed(self.f, &inputs)
        };
        self.butterflies(role, radix).zip(elements.chunks(radix)).flat_map(butterfly).collect()
    }

    /// The inputs of the next stage, from the outputs of one.
    fn exchanged(
        &self,
        planes: &[MemoryId],
        roles: [Role; 2],
        done: usize,
        [radix, next]: [usize; 2],
        outputs: &[Number],
    ) -> Vec<Number> {
        let b = self.f.b;
        let w = self.w;
        let pass = &self.own.pass;
        let padding = Pass::padding(done, radix);
        let address = |role: Role, place: Value| {
            let padded = padding.map_or(place, |(block, gap)| w.at(self.divide(place, block).0, self.int(gap), place));
            w.at(role.line, self.int(pass.pitch()), padded)
        };
        let mut targets = Vec::new();
        for (number, exists) in self.butterflies(roles[0], radix) {
            let (block, k) = self.divide(number, done);
            let first = address(roles[0], w.at(block, self.int(done * radix), k));
            targets.extend((0..radix).map(|nth| (b.add(first, self.int(nth * done)), Some(exists))));
        }
        let step = pass.len / next;
        let mut sources = Vec::new();
        for (number, exists) in self.butterflies(roles[1], next) {
            sources.extend((0..next).map(|nth| {
                // Whole blocks further on, the address differs by a constant.
                let (block, gap) = padding.unwrap_or((1, 0));
                let near = address(roles[1], b.add(number, self.int(nth * step % block)));
                (b.add(near, self.int(nth * step / block * (block + gap))), Some(exists))
            }));
        }
        let mut parts: Vec<Vec<Value>> = Vec::new();
        for first in (0..2).step_by(planes.len()) {
            if done > 1 || first > 0 {
                b.barrier();
            }
            for (part, &plane) in (first..).zip(planes) {
                targets.iter().zip(outputs).for_each(|(&(at, mask), z)| b.store(plane, at, mask, [z.re, z.im][part]));
            }
            b.barrier();
            parts.extend(
                planes.iter().map(|&plane| sources.iter().map(|&(at, mask)| b.load(plane, at, mask)).collect()),
            );
        }
        parts[0].iter().zip(&parts[1]).map(|(&re, &im)| Number { re, im }).collect()
    }
}
