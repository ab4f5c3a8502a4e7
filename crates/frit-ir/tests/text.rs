//! The text form and the verifier.
//!
//! Each case in `tests/files` is a title, a kernel and a line `=> outcome`: the error, or else the values that aren't
//! uniform across the launch. A kernel without a first line gets [`HEADER`]. `FRIT_BLESS=1` rewrites the outcomes.

use std::fs;

use fastrand::Rng;
use frit_ir::*;

const HEADER: &str = "kernel k group 8 sub_group 4\n";
/// Damaging a longer text finds no more, and takes longer.
const SHORT_TEXT: usize = 6000;

fn outcome(text: &str) -> Result<String, Box<dyn std::error::Error>> {
    let kernel: Kernel = text.parse()?;
    assert_eq!(kernel.to_string(), text);
    let kernel = Verified::new(kernel)?;
    let mut outcome = String::from("valid");
    for level in [Uniformity::Group, Uniformity::SubGroup, Uniformity::Varying] {
        let values = (0..kernel.types.len() as u32).map(Value).filter(|&value| kernel.uniformity(value) == level);
        let values: Vec<String> = values.map(|value| value.to_string()).collect();
        if !values.is_empty() {
            outcome += &format!("; {level:?} {}", values.join(" "));
        }
    }
    Ok(outcome)
}

#[test]
fn files_have_their_outcomes() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files")).unwrap() {
        let path = entry.unwrap().path();
        let mut blessed = Vec::new();
        let bless = std::env::var_os("FRIT_BLESS").is_some();
        for case in fs::read_to_string(&path).unwrap().replace('\r', "").split("\n\n") {
            let (title, rest) = case.split_once('\n').unwrap();
            let (code, expected) = rest.split_once("=> ").unwrap();
            let header = if code.starts_with("kernel") { "" } else { HEADER };
            let found = outcome(&format!("{header}{code}")).unwrap_or_else(|error| error.to_string());
            if !bless {
                assert_eq!(found, expected.trim_end(), "{} {title}", path.display());
            }
            blessed.push(format!("{title}\n{code}=> {found}\n"));
        }
        if bless {
            fs::write(&path, blessed.join("\n")).unwrap();
        }
    }
}

#[test]
fn random_kernels_survive_a_round_trip() {
    for seed in 0..200 {
        let case = random::case(seed, 8, 4);
        let text = case.kernel.to_string();
        let parsed = Verified::new(text.parse().unwrap()).unwrap();
        assert_eq!(parsed.to_string(), text);
        assert_eq!(Kernel { types: case.kernel.types.clone(), ..(*parsed).clone() }, *case.kernel);
    }
}

#[test]
fn comments_and_spacing_are_ignored() {
    let loose = "\n// A title.\r\n\tkernel k  group 8 sub_group 4 // Sizes.\n\nv0:i32=const 0x10\nv1 : i32 = add v0,v0";
    let expected = format!("{HEADER}v0: i32 = const 16\nv1: i32 = add v0, v0\n");
    assert_eq!(loose.parse::<Kernel>().unwrap().to_string(), expected);
    let error = format!("{loose}\n\n?").parse::<Kernel>().unwrap_err();
    assert_eq!(error.to_string(), "line 8: expected a statement, but found `?`");
    assert_eq!(
        "".parse::<Kernel>().unwrap_err().to_string(),
        "line 1: expected `kernel`, but found the end of the text"
    );
}

fn damage(rng: &mut Rng, text: &str) -> String {
    let separator = rng.choice(['\n', ' ', ' ']).unwrap();
    let mut pieces: Vec<&str> = text.split_inclusive(separator).collect();
    let here = rng.usize(..pieces.len());
    let there = rng.usize(..pieces.len());
    let alike = pieces[there..].iter().copied().find(|piece| piece.chars().next() == pieces[here].chars().next());
    match rng.u32(..8) {
        0 => pieces.truncate(here),
        1 => pieces[here] = rng.choice(["", "é\u{2003}", "v4000000 ", "m99[v0] ", "{\n", "}\n", "-1 "]).unwrap(),
        2..=3 => pieces.swap(here, there),
        _ => pieces[here] = alike.unwrap_or(""),
    }
    pieces.concat()
}

#[test]
fn damaged_kernels_are_rejected_or_still_print_as_they_parse() {
    let mut rng = Rng::with_seed(1);
    let mut counts = [0; 3];
    for seed in 0..150 {
        let text = random::case(seed, 8, 4).kernel.to_string();
        if text.len() > SHORT_TEXT {
            continue;
        }
        for _ in 0..40 {
            let Ok(kernel) = damage(&mut rng, &text).parse::<Kernel>() else {
                counts[0] += 1;
                continue;
            };
            assert_eq!(kernel.to_string().parse().as_ref(), Ok(&kernel));
            counts[1 + usize::from(Verified::new(kernel).is_ok())] += 1;
        }
    }
    assert!(counts.iter().all(|&count| count > 200), "unparsed, invalid, valid: {counts:?}");
}

#[test]
fn values_without_types_are_rejected_and_printed() {
    for seed in 0..50 {
        let mut kernel: Kernel = random::case(seed, 8, 4).kernel.to_string().parse().unwrap();
        kernel.types.truncate(Rng::with_seed(seed).usize(..kernel.types.len()));
        assert!(kernel.to_string().contains(": ?"));
        assert!(Verified::new(kernel).unwrap_err().to_string().ends_with("has no type"));
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| {
        let opening = "loop {\n} while v0 {\n".repeat(depth);
        let closing = "}\n".repeat(depth);
        format!("{HEADER}v0: bool = const false\n{opening}{closing}").parse::<Kernel>()
    };
    let error = nested(100_000).unwrap_err();
    assert_eq!(error.to_string(), "line 259: expected at most 128 nested blocks, but found `{`");

    let mut kernel = nested(128).unwrap();
    Verified::new(kernel.clone()).unwrap();
    let then = Region { stmts: kernel.body.split_off(1), yields: Values::new() };
    kernel.body.push(Stmt::If { condition: Value(0), then, otherwise: Region::default(), results: Values::new() });
    assert_eq!(Verified::new(kernel).unwrap_err().to_string(), "kernel k is invalid: blocks nest more than 128 deep");
}
