//! The inner loops of typical kernels hold the vector instructions that they need, and no others.

use frit_codegen::x86::{Isa, compile, disassemble};
use frit_ir::{Builder, DType, Type, Value, Verified};

/// A loop with a masked tail over `inputs` arrays. `body` gets their elements, the mask and the loop's one variable,
/// and gives an element to store, or else the variable's next value.
fn inner_loop(
    isa: Isa,
    inputs: usize,
    stores: bool,
    body: impl Fn(&Builder, &[Value], Value, Value) -> Value,
) -> Vec<String> {
    let lanes = if isa == Isa::Avx2 { 16 } else { 32 };
    let b = Builder::new("typical", lanes, lanes);
    let inputs: Vec<_> = (0..inputs).map(|_| b.buffer(DType::F32, false)).collect();
    let output = b.buffer(DType::F32, true);
    let start = b.group_id();
    let end = b.scalar(Type::I32);
    let last = b.for_loop([start, end, b.int(Type::I32, lanes.into())], &[b.float(Type::F32, 0.0)], |base, total| {
        let index = b.add(base, b.local_id());
        let mask = b.lt(b.local_id(), b.sub(end, base));
        let elements: Vec<Value> = inputs.iter().map(|&input| b.load(input, index, Some(mask))).collect();
        let result = body(&b, &elements, mask, total[0]);
        if stores {
            b.store(output, index, Some(mask), result);
        }
        [if stores { total[0] } else { result }]
    });
    b.store(output, b.local_id(), None, last[0]);
    let kernel = Verified::new(b.finish()).expect("the kernel is valid");
    let text = disassemble(&compile(&kernel, isa).expect("the kernel is supported"));
    let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let backward_jump = |(end, line): (usize, &Vec<&str>)| {
        let start = lines[..end].iter().position(|earlier| line[1] == "jl" && earlier[0] == line[2])?;
        Some(&lines[start..=end])
    };
    let found = lines.iter().enumerate().find_map(backward_jump).expect("there is a loop");
    found.iter().map(|line| line[1].to_owned()).collect()
}

/// The vector instructions for one of a value's two registers.
fn vector_part(instructions: &[String]) -> String {
    let vector: Vec<&str> =
        instructions.iter().map(String::as_str).filter(|name| name.starts_with(['v', 'k'])).collect();
    assert!(vector.chunks(2).all(|pair| pair.len() == 2 && pair[0] == pair[1]), "{vector:?}");
    vector.into_iter().step_by(2).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_triad_is_its_loads_arithmetic_and_stores() {
    for isa in [Isa::Avx2, Isa::Avx512] {
        let instructions = inner_loop(isa, 3, true, |b, x, _, _| b.add(b.mul(x[0], x[1]), x[2]));
        assert_eq!(vector_part(&instructions), "vmovups vmovups vmovups vmulps vaddps vmovups");
        assert!(instructions.len() <= 29, "{instructions:?}");
    }
}

#[test]
fn a_masked_sum_blends_only_in_its_tail() {
    for isa in [Isa::Avx2, Isa::Avx512] {
        let sum = |b: &Builder, x: &[Value], mask, total| b.add(total, b.select(mask, x[0], b.float(Type::F32, -0.0)));
        assert_eq!(vector_part(&inner_loop(isa, 1, false, sum)), "vmovups vaddps");
    }
}

#[test]
fn a_polynomial_reads_its_coefficients_from_memory() {
    for isa in [Isa::Avx2, Isa::Avx512] {
        let horner =
            |b: &Builder, x: &[Value], _, _| (0..150).fold(x[1], |sum, _| b.mul_add(sum, x[0], b.scalar(Type::F32)));
        let expected = format!("vmovups vmovups {}vmovups", "vfmadd213ps ".repeat(150));
        assert_eq!(vector_part(&inner_loop(isa, 2, true, horner)), expected);
    }
}

#[test]
fn selects_become_masked_arithmetic() {
    let count = |b: &Builder, x: &[Value], _, total| {
        b.select(b.lt(x[0], b.scalar(Type::F32)), b.add(total, b.scalar(Type::F32)), total)
    };
    assert_eq!(vector_part(&inner_loop(Isa::Avx512, 1, false, count)), "vmovups vcmpltps vaddps");
}
