//! Finds every file that compiling a unit may read, without compiling it.
//!
//! It errs on one side only. Conditions are ignored, and each name is looked for in every place where some compiler
//! would look, so a new file that shadows another is found too. Where a macro gives the name, it says that it can't know.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::Unit;
use super::source::{BYTE_ORDER_MARK, with_line_feeds};

const FOLDER_OPTIONS: [&str; 6] = ["-I", "--include-path", "--include-directory", "-isystem", "-iquote", "-idirafter"];
const FILE_OPTIONS: [&str; 4] = ["--pre-include", "--include", "-include", "-imacros"];
/// Parts of the options through which a compiler reads files in other ways.
const OPAQUE_OPTIONS: [&str; 8] = ["@", "-X", "-Wp,", "-iwith", "-isysroot", "-ivfs", "--options-file", "-optf"];
const INCLUDING_DIRECTIVES: [&str; 4] = ["include", "include_next", "import", "embed"];

#[derive(Default, PartialEq)]
pub(super) struct Includes {
    /// The hash of each file, by the path at which it was found.
    pub contents: BTreeMap<PathBuf, [u8; 32]>,
    /// When each was written, which shows an edit that was undone.
    times: Vec<Option<SystemTime>>,
    pub are_all_known: bool,
    /// Lines for the end of a failed compilation's log.
    pub remarks: String,
}

impl Includes {
    pub(super) fn of(unit: &Unit) -> Self {
        let mut found = Self { are_all_known: true, ..Self::default() };
        if !unit.language.is_preprocessed() {
            return found;
        }
        let folder_of = |path: &str| Path::new(path).parent().map(PathBuf::from).unwrap_or_default();
        let mut folders = BTreeSet::from([PathBuf::new(), folder_of(&unit.name())]);
        let mut wanted = Vec::new();
        for words in [unit.options.clone(), split(&unit.options.join(" "))] {
            folders.extend(values(&words, &FOLDER_OPTIONS).map(PathBuf::from));
            wanted.extend(values(&words, &FILE_OPTIONS).map(|name| (PathBuf::new(), name.to_owned())));
            found.are_all_known &= !words.iter().any(|word| OPAQUE_OPTIONS.iter().any(|start| word.starts_with(start)));
        }
        found.scan(&unit.code, Path::new(""), &mut wanted);
        unit.headers.iter().for_each(|(name, text)| found.scan(text, &folder_of(name), &mut wanted));

        let mut tried = BTreeSet::new();
        let mut scanned = BTreeSet::new();
        while let Some((beside, name)) = wanted.pop() {
            for path in folders.iter().chain([&beside]).map(|folder| folder.join(&name)) {
                if tried.insert(path.clone())
                    && let Some(text) = found.read(&path)
                {
                    // Paths such as `../a/b.h` grow without end where headers include each other, and real ones don't.
                    let beside = path.parent().unwrap_or(&path);
                    if scanned.insert((Path::new(".").join(beside).canonicalize().ok(), found.contents[&path])) {
                        found.scan(&text, beside, &mut wanted);
                    }
                }
            }
        }
        found
    }

    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        let metadata = fs::metadata(path).ok().filter(|metadata| !metadata.is_dir())?;
        let text = metadata.is_file().then(|| fs::read(path).ok()).flatten();
        self.are_all_known &= text.as_ref().is_some_and(|text| !text.contains(&0));
        let text = text?;
        let shown = path.display();
        if text.starts_with(BYTE_ORDER_MARK) {
            self.remarks += &format!("\nnote: {shown} starts with a byte order mark, which NVRTC refuses in a header");
        } else if text.contains(&0) {
            self.remarks += &format!("\nnote: {shown} has zero bytes; if it is UTF-16, save it as UTF-8");
        }
        self.contents.insert(path.into(), Sha256::digest(&text).into());
        self.times.push(metadata.modified().ok());
        Some(text)
    }

    fn scan(&mut self, text: &[u8], folder: &Path, wanted: &mut Vec<(PathBuf, String)>) {
        let (names, are_all) = names_in(text);
        self.are_all_known &= are_all;
        wanted.extend(names.into_iter().map(|name| (folder.into(), name)));
    }
}

/// The words of a command line, without its quotes.
fn split(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = line.split(move |letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

/// What follows any of these options, in the same word or the next.
fn values<'a>(words: &'a [String], options: &'a [&str]) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().flat_map(move |(place, word)| {
        options.iter().filter_map(move |option| match word.trim().strip_prefix(option)? {
            "" => words.get(place + 1).map(String::as_str),
            value => Some(value.strip_prefix('=').unwrap_or(value).trim()),
        })
    })
}

/// The files that a text includes or asks after, and whether that is sure to be all of them.
///
/// Comments and strings aren't told from code, since a mistake in that could hide a directive.
fn names_in(text: &[u8]) -> (Vec<String>, bool) {
    let text = with_line_feeds(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text));
    let text = String::from_utf8_lossy(&text).replace("??=", "#").replace("%:", "#").replace("??/", "\\");
    // Compilers allow blanks between a backslash and the end of its line.
    let spliced = text.split_inclusive('\n').map(|line| line.trim_end().strip_suffix('\\').unwrap_or(line));
    let text: String = spliced.collect();

    let mut names = Vec::new();
    let mut are_all = true;
    for (place, _) in text.match_indices('#') {
        let before = text[..place].trim_end_matches(|letter: char| letter.is_whitespace() && letter != '\n');
        if !(before.is_empty() || before.ends_with('\n') || before.ends_with("*/")) {
            continue;
        }
        let rest = after_blanks(&text[place + 1..]);
        let (directive, rest) = rest.split_at(rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len()));
        if INCLUDING_DIRECTIVES.contains(&directive) {
            let name = file_name(rest);
            are_all &= name.is_some();
            names.extend(name);
        } else if matches!(directive, "if" | "elif" | "define") {
            // Libraries wrap `__has_include` in macros of their own, so any name in brackets counts.
            let line = &rest[..line_len(rest)];
            for (bracket, _) in line.match_indices('(') {
                let callee = line[..bracket].trim_end().trim_end_matches("_next");
                let name = file_name(&line[bracket + 1..]);
                are_all &= name.is_some() || directive == "define" || !callee.ends_with("__has_include");
                names.extend(name);
            }
        }
    }
    // A name that isn't UTF-8 was changed above.
    are_all &= !names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER));
    // Some compilers take Windows' separator everywhere.
    let with_slashes = names.iter().filter(|name| name.contains('\\')).map(|name| name.replace('\\', "/"));
    (with_slashes.chain(names.iter().cloned()).collect(), are_all)
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The length of a directive's line, which goes on where a comment spans its end.
fn line_len(text: &str) -> usize {
    let mut len = 0;
    loop {
        let line = text[len..].lines().next().unwrap_or_default();
        match line.find("/*").and_then(|start| Some(start + 2 + text[len + start + 2..].find("*/")?)) {
            Some(end) => len += end + 2,
            None => return len + line.len(),
        }
    }
}

fn after_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|letter: char| letter.is_whitespace() && letter != '\n');
        match text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

/// The `"name"` or `<name>` with which a text starts.
fn file_name(text: &str) -> Option<String> {
    let line = after_blanks(text).lines().next()?;
    let quoted = |open, close| Some(line.strip_prefix(open)?.split_once(close)?.0.to_owned());
    quoted('"', '"').or_else(|| quoted('<', '>'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_directive_is_found() {
        for text in [
            "#include \"a.h\"",
            "\u{feff}#include<a.h>\r\n",
            "int x; // it's\r\t#  include_next <a.h>",
            "/* one\ntwo */ # /* three\n */ include /**/ \"a.h\"",
            "#inc\\\nlude \\ \r\n \"a.\\\nh\"",
            "%:import <a.h>",
            "??=embed \"a.h\"",
            "#if 0\n#include \"a.h\"\n#endif",
            "#if defined(__has_include) && __has_include ( <a.h> )",
            "#define HAS(x) __has_include(x)\n#elif /* one\ntwo */ HAS(\"a.h\")",
            "// #include NAME\n * #include <b.h>\n#include <a.h>",
        ] {
            assert_eq!(names_in(text.as_bytes()), (vec!["a.h".into()], true), "{text:?}");
        }
        for text in [&b"#include NAME"[..], b"#include STRING(a.h)", b"#if __has_include(NAME)", b"#include \"\xe9.h\""]
        {
            assert!(!names_in(text).1, "{text:?}");
        }
    }

    #[test]
    fn every_spelling_of_an_option_is_found() {
        let words = split(r#"-Ia -I b -I "c d" -DX=1 --include-path=e -I"f g" -isystem h"#);
        assert!(values(&words, &FOLDER_OPTIONS).eq(["a", "b", "c d", "e", "f g", "h"]));
    }
}
