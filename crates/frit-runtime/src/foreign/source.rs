//! A source as the user gives it, and as a compiler gets it.

use std::fmt;
use std::path::{Component, Path};

use crate::cache::Key;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// With which DOS ended a text file, and `copy` on Windows still does.
const END_OF_FILE: u8 = 0x1a;

/// What a source is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    /// Compiled by NVRTC.
    CudaCpp,
    /// Compiled by NVIDIA's driver.
    Ptx,
    /// Compiled already, for one kind of NVIDIA GPU.
    Cubin,
    /// Compiled by an OpenCL driver.
    OpenClC,
}

impl Language {
    /// Every language.
    pub const ALL: [Self; 4] = [Self::CudaCpp, Self::Ptx, Self::Cubin, Self::OpenClC];

    /// The kind of device that runs it, for messages.
    pub fn home(self) -> &'static str {
        if self == Self::OpenClC { "an OpenCL device" } else { "a CUDA device" }
    }

    /// The usual ending of a file's name.
    pub fn extension(self) -> &'static str {
        match self {
            Self::CudaCpp => "cu",
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
            Self::OpenClC => "cl",
        }
    }

    pub(super) fn is_preprocessed(self) -> bool {
        matches!(self, Self::CudaCpp | Self::OpenClC)
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CudaCpp => "CUDA C++",
            Self::Ptx => "PTX",
            Self::Cubin => "a cubin",
            Self::OpenClC => "OpenCL C",
        })
    }
}

/// Code, with all that its compiler is told.
#[derive(Clone, Debug)]
pub struct Source {
    /// What it is written in.
    pub language: Language,
    /// The file that it was read from, beside which its headers are looked for.
    pub path: Option<String>,
    /// The file's bytes.
    pub code: Vec<u8>,
    /// The compiler's options.
    pub options: Vec<String>,
    /// Macros, with their values.
    pub defines: Vec<(String, String)>,
    /// Headers in memory, by the names with which they are included.
    pub headers: Vec<(String, Vec<u8>)>,
}

/// A source and the functions that are wanted of it. Unless `code` is a cubin, no part has a zero byte.
#[derive(Clone, Hash)]
pub(crate) struct Unit {
    pub language: Language,
    pub path: Option<String>,
    /// It starts with the defines.
    pub code: Vec<u8>,
    /// The lines that the defines take.
    pub added_lines: usize,
    pub options: Vec<String>,
    /// Their names are distinct, and paths that stay inside a folder.
    pub headers: Vec<(String, Vec<u8>)>,
    pub functions: Vec<String>,
}

impl Unit {
    pub(crate) fn new(source: &Source, functions: &[&str]) -> Result<Self, String> {
        let Source { language, path, code, options, defines, headers } = source;
        if !language.is_preprocessed() && options.len() + defines.len() + headers.len() > 0 {
            return Err(format!("{language} takes no options, defines or headers"));
        }
        let defined = defines.iter().flat_map(|(name, value)| [name, value]);
        let words = options.iter().chain(path).chain(defined).chain(headers.iter().map(|(name, _)| name));
        let mut words = words.map(String::as_str).chain(functions.iter().copied());
        if let Some(word) = words.find(|word| word.contains(['\0', '\n', '\r'])) {
            return Err(format!("{word:?} has a line break or a zero byte, which no name, option or define may have"));
        }
        let mut unit = Self {
            language: *language,
            path: path.clone(),
            code: Vec::new(),
            added_lines: 0,
            options: options.clone(),
            headers: Vec::new(),
            functions: functions.iter().map(|&name| name.into()).collect(),
        };
        for (name, header) in headers {
            let parts: Vec<_> = Path::new(name).components().collect();
            if parts.is_empty() || !parts.iter().all(|part| matches!(part, Component::Normal(_))) {
                return Err(format!("a header's name is a relative path without `.` or `..`, and {name:?} isn't"));
            } else if unit.headers.iter().any(|(known, _)| Path::new(known) == Path::new(name)) {
                return Err(format!("it has two headers named {name}"));
            }
            unit.headers.push((name.clone(), plain_text(name, header)?));
        }
        for (name, value) in defines {
            // The empty line keeps a value that ends with a backslash from swallowing what follows.
            unit.code.extend(format!("#define {name} {value}\n\n#line 1\n").bytes());
        }
        unit.added_lines = unit.code.iter().filter(|&&byte| byte == b'\n').count();
        match language {
            Language::Cubin => unit.code.clone_from(code),
            _ => unit.code.extend(plain_text(&unit.name(), code)?),
        }
        Ok(unit)
    }

    /// What messages call it.
    pub(crate) fn name(&self) -> String {
        self.path.clone().unwrap_or_else(|| format!("source.{}", self.language.extension()))
    }

    /// The same unit, with a text that no other key's has.
    pub(super) fn stamped(&self, key: Key) -> Self {
        let mut stamped = self.clone();
        if self.language.is_preprocessed() {
            stamped.code.extend(format!("\n\n// {}\n", key.to_hex()).bytes());
        }
        stamped
    }
}

/// A file without what editors add and some compiler refuses. Bytes above ASCII stay, whatever their encoding.
fn plain_text(name: &str, bytes: &[u8]) -> Result<Vec<u8>, String> {
    if [b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| bytes.starts_with(*mark)) {
        return Err(format!("{name} is in UTF-16; save it as UTF-8"));
    }
    let mut bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    while let [rest @ .., 0 | END_OF_FILE] = bytes {
        bytes = rest;
    }
    let text = with_line_feeds(bytes);
    match text.iter().position(|&byte| byte == 0) {
        None => Ok(text),
        Some(zero) => {
            let line = text[..zero].split(|&byte| byte == b'\n').count();
            Err(format!("{name} has a zero byte in line {line}; remove it, or if the file is UTF-16, save it as UTF-8"))
        }
    }
}

/// A text whose lines end as on Unix.
pub(super) fn with_line_feeds(text: &[u8]) -> Vec<u8> {
    let kept = text.iter().enumerate().filter(|&(place, _)| !text[place..].starts_with(b"\r\n"));
    kept.map(|(_, &byte)| if byte == b'\r' { b'\n' } else { byte }).collect()
}
