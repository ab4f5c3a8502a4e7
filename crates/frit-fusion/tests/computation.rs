//! The verifier and the interpreter, on computations in their text form, and the order of this crate's folders.

use std::path::Path;

use frit_fusion::{BadIndex, CheckId, Computation};

const VECTOR: &str = "%0: i32[4] = parameter read\n";

fn refusal(lines: &str) -> String {
    format!("{VECTOR}{lines}\nreturn %0").parse::<Computation>().unwrap_err().to_string()
}

#[test]
fn the_verifier_names_the_value_and_the_rule() {
    let body = |result: &str| format!("{{\n{VECTOR}%1: i32[] = sum %0 axes [0]\nreturn {result}\n}}");
    for (lines, words) in [
        ("%1: i32[4] = add %0 %1", "%1: an operand is no earlier array"),
        ("%1: i32[0] = iota", "is empty"),
        ("%1: f32[4] = add %0 %0", "add can't give f32[4]"),
        ("%1: i32[4] = sqrt %0", "sqrt can't give"),
        ("%1: i32[3] = view %0 start [2] axes [0] steps [1]", "view can't give"),
        ("%1: i32[3] = view %0 start [1] axes [0] steps [-1]", "view can't give"),
        ("%1: i32[5] = reshape %0", "reshape can't give"),
        ("%1: i32[4] = roll %0 axis [0] shift [4]", "roll can't give"),
        ("%1: i32[4] = update %0 %0 start [0] axes [0] steps [0]", "update can't give"),
        ("%1: i32[4] = sum %0 axes [0]", "sum can't give"),
        (
            "%1: i32[4] = index %0 extent [5]\n%2: i32[4] = gather %0 %1 start [0] axes [0] steps [0] chosen [0]",
            "%2: gather",
        ),
        ("%1: i32[4] = result %0 number [0]", "isn't control flow"),
        (&format!("%1 = loop %0 {}", body("%0")), "never ends"),
        (&format!("%1 = loop %0 turns [0, 1] {}", body("%1")), "the body gives"),
        (&format!("%1 = loop %0 {} {}", body("%1"), body("%0")), "the condition isn't one bool"),
        (&format!("%1 = if %0 {} {}", body("%0"), body("%0")), "the condition isn't one bool"),
        (&format!("%1 = parallel_for %0 count [2] {}", body("%0")), "a region takes"),
        (&format!("%1 = loop %0 turns [0, 1] {}", body("%7")), "in its region, a result is no array"),
        ("%1: i32[4] = frobnicate %0", "line 2 can't be read"),
    ] {
        assert!(refusal(lines).contains(words), "{lines}: {}", refusal(lines));
    }
}

#[test]
fn the_interpreter_gives_known_results() {
    let computation: Computation = "
        %0: i32[4] = parameter consume
        %1 = loop %0 turns [0, 1] {
          %0: i32[4] = parameter read
          %1: i32[3] = view %0 start [0] axes [0] steps [1]
          %2: i32[3] = cumulative_sum %1 axis [0]
          %3: i32[4] = update %0 %2 start [3] axes [0] steps [-1]
          return %3
        }
        %2: i32[4] = result %1 number [0]
        %3: i32[4] = sort %2 descending
        %4: i64[] = argmax %2 axes [0]
        %5: i32[2, 2] = reshape %2
        %6: i32[2, 2] = matmul %5 %5
        %7: i32[4] = index %0 extent [5] check [0]
        return %2 %3 %4 %6"
        .parse()
        .unwrap();
    let results = computation.interpret(&[vec![1, 2, 3, 4]], &[2]).unwrap();
    assert_eq!(results, [vec![1, 10, 7, 1], vec![10, 7, 1, 1], vec![1], vec![71, 20, 14, 71]]);
    assert_eq!(computation.interpret(&[vec![1, 2, 3, 5]], &[0]), Err(BadIndex(CheckId::new(0))));
}

#[test]
fn each_folder_imports_only_from_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = std::fs::read_to_string(source.join("lib.rs")).unwrap();
    let order: Vec<&str> = root.lines().filter_map(|line| line.strip_prefix("//! | `")?.split('`').next()).collect();
    assert_eq!(order.len(), root.lines().filter(|line| line.starts_with("mod ")).count());
    for (nth, folder) in order.iter().enumerate() {
        let mut paths = vec![source.join(folder)];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            for import in std::fs::read_to_string(&path).unwrap().split("crate::").skip(1) {
                assert!(
                    order[..=nth].iter().any(|earlier| import.starts_with(earlier)),
                    "{} imports {:.20}",
                    path.display(),
                    import
                );
            }
        }
    }
}
