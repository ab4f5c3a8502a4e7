//! Reads a cubin, which is an ELF file: whether it is whole, its kernels, their parameters' sizes, and the work-group
//! sizes that they require. The driver takes an image without its length, and tells the last two only in part.

use crate::foreign::{Class, Entry, Passing, Slot};

/// ELF, 64-bit, little-endian.
const MAGIC: &[u8] = b"\x7fELF\x02\x01";
const MACHINE_CUDA: usize = 190;
const SECTION_WITHOUT_BYTES: usize = 8;
/// With a kernel's symbol after it, the name of the section that lists its attributes.
const ATTRIBUTES: &[u8] = b".nv.info.";

const SYMBOL_BYTES: usize = 24;
const SYMBOL_FUNCTION: u8 = 2;
/// NVIDIA's flag in a symbol's `st_other`.
const SYMBOL_KERNEL: u8 = 0x10;

/// The format of an attribute whose last two bytes give the length of what follows. Others end there.
const FORMAT_SIZED: u8 = 4;
const REQUIRED_THREADS: u8 = 0x10;
const PARAMETER: u8 = 0x17;
const PARAMETER_BYTES: u8 = 0x19;

fn part(bytes: &[u8], start: usize, len: usize) -> Option<&[u8]> {
    bytes.get(start..)?.get(..len)
}

fn number(bytes: &[u8], start: usize, len: usize) -> Option<usize> {
    part(bytes, start, len)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)).try_into().ok()
}

/// Every kernel of a cubin.
pub(super) fn entries(cubin: &[u8]) -> Result<Vec<Entry>, String> {
    if !cubin.starts_with(MAGIC) || number(cubin, 18, 2) != Some(MACHINE_CUDA) {
        return Err(
            "it isn't a cubin; `nvcc -cubin` makes one, and `cuobjdump -xelf all` takes them out of a fatbin".into()
        );
    }
    let sections = sections(cubin).ok_or("the cubin is cut short or damaged")?;
    let kernels = sections.into_iter().filter_map(|(name, bytes)| Some((name.strip_prefix(ATTRIBUTES)?, bytes)));
    Ok(kernels.map(|(symbol, attributes)| entry(String::from_utf8_lossy(symbol).into(), attributes)).collect())
}

/// Whether a cubin has a function that isn't a kernel, be it the program's or one that the compiler has added.
pub(super) fn may_call(cubin: &[u8]) -> bool {
    let symbols = sections(cubin).and_then(|sections| sections.into_iter().find(|(name, _)| *name == b".symtab"));
    let is_callee = |symbol: &[u8; SYMBOL_BYTES]| symbol[4] & 0xf == SYMBOL_FUNCTION && symbol[5] & SYMBOL_KERNEL == 0;
    symbols.is_none_or(|(_, symbols)| symbols.as_chunks().0.iter().any(is_callee))
}

/// The name and the bytes of each section, if all that the file's headers point to is inside it.
fn sections(elf: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let table = |start, size, count| {
        let size = number(elf, size, 2)?;
        let count = number(elf, count, 2)?;
        Some(part(elf, number(elf, start, 8)?, size * count)?.chunks(size.max(1)))
    };
    for segment in table(32, 54, 56)? {
        part(elf, number(segment, 8, 8)?, number(segment, 32, 8)?)?;
    }
    let headers: Vec<&[u8]> = table(40, 58, 60)?.collect();
    let contents = |header| {
        let bytes = part(elf, number(header, 24, 8)?, number(header, 32, 8)?);
        // Besides the standard one, NVIDIA has types of its own for the memory that a kernel reserves.
        let kind = number(header, 4, 4)?;
        bytes.or((kind == SECTION_WITHOUT_BYTES || kind >> 28 == 7 && kind & 0xff != 0).then_some(&[][..]))
    };
    let names = contents(*headers.get(number(elf, 62, 2)?)?)?;
    let name = |header| names.get(number(header, 0, 4)?..)?.split(|&byte| byte == 0).next();
    headers.iter().map(|&header| Some((name(header)?, contents(header)?))).collect()
}

fn entry(symbol: String, mut attributes: &[u8]) -> Entry {
    let mut required_group_size = None;
    let mut parameters = Vec::new();
    let mut total = 0;
    while let Some((&[format, attribute, low, high], rest)) = attributes.split_first_chunk() {
        let short = usize::from(u16::from_le_bytes([low, high]));
        let Some((value, rest)) = rest.split_at_checked(if format == FORMAT_SIZED { short } else { 0 }) else { break };
        attributes = rest;
        let field = |start, len| number(value, start, len).unwrap_or(0);
        match attribute {
            REQUIRED_THREADS => required_group_size = Some([0, 4, 8].map(|start| field(start, 4).max(1) as u32)),
            // Its place in the list, its offset, and its size in the top 14 bits of a word.
            PARAMETER => parameters.push((field(4, 2), field(6, 2), field(8, 4) >> 18)),
            PARAMETER_BYTES => total = short,
            _ => {}
        }
    }
    parameters.sort_unstable();
    // NVIDIA doesn't document these attributes, so they count only if they add up.
    let add_up = parameters.iter().map(|&(place, ..)| place).eq(0..parameters.len())
        && parameters.last().map_or(0, |&(_, offset, bytes)| offset + bytes) == total;
    let slot = |&(.., bytes): &(_, _, _)| Slot { passing: Passing::ValueOrPointer, class: Class::Unknown, bytes };
    Entry { symbol, parameters: add_up.then(|| parameters.iter().map(slot).collect()), required_group_size }
}
