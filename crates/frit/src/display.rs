//! Prints arrays as NumPy does: nested brackets, aligned columns, and only the edges of a large one.

use std::fmt::{self, Write};

use crate::element::with_element;
use crate::{AnyArray, Array, Element, Result};

/// An array with more elements than this shows only its edges.
const MOST_ELEMENTS: usize = 1000;
/// The items shown at each end of an axis.
const EDGE: usize = 3;

/// The positions shown along an axis; `None` stands for those left out.
fn shown(extent: usize, is_large: bool) -> Vec<Option<usize>> {
    match is_large && extent > 2 * EDGE {
        true => (0..EDGE).map(Some).chain([None]).chain((extent - EDGE..extent).map(Some)).collect(),
        false => (0..extent).map(Some).collect(),
    }
}

/// The text of each element that is shown, in order.
fn texts<T: Element>(array: &AnyArray, axes: &[Vec<Option<usize>>], precision: Option<usize>) -> Result<Vec<String>> {
    let mut positions = vec![0];
    for (shown, extent) in axes.iter().zip(array.shape()?) {
        positions = positions
            .iter()
            .flat_map(|outer| shown.iter().flatten().map(move |index| outer * extent + index))
            .collect();
    }
    let mut texts = Vec::new();
    for run in positions.chunk_by(|a, b| a + 1 == *b) {
        let mut elements = vec![T::default(); run.len()];
        array.read_from(run[0], &mut elements)?;
        texts.extend(elements.iter().map(|element| match precision {
            Some(precision) if T::DTYPE.real().is_float() => format!("{element:.precision$}"),
            _ if T::DTYPE.is_complex() => format!("{element}"),
            _ => format!("{element:?}"),
        }));
    }
    Ok(texts)
}

fn write_nested<'a>(
    out: &mut impl Write,
    axes: &[Vec<Option<usize>>],
    depth: usize,
    width: usize,
    texts: &mut impl Iterator<Item = &'a String>,
) -> fmt::Result {
    let Some((shown, inner)) = axes.split_first() else {
        return write!(out, "{:>width$}", texts.next().ok_or(fmt::Error)?);
    };
    out.write_char('[')?;
    for (nth, index) in shown.iter().enumerate() {
        match inner.len() {
            _ if nth == 0 => {}
            0 => out.write_str(", ")?,
            lines => write!(out, ",{}{}", "\n".repeat(lines), " ".repeat(depth + 1))?,
        }
        match index {
            Some(_) => write_nested(out, inner, depth + 1, width, texts)?,
            None => out.write_str("...")?,
        }
    }
    out.write_char(']')
}

/// Evaluates the array, and shows its elements or its error. A precision, as in `{:.3}`, applies to floats.
impl fmt::Display for AnyArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let contents = self.node().and_then(|node| {
            let shape = if node.size() == 0 { &[0] } else { &node.shape[..] };
            let axes: Vec<_> = shape.iter().map(|&extent| shown(extent, node.size() > MOST_ELEMENTS)).collect();
            Ok((with_element!(node.dtype, T => texts::<T>(self, &axes, f.precision()))?, axes))
        });
        match contents {
            Ok((texts, axes)) => {
                write_nested(f, &axes, 0, texts.iter().map(String::len).max().unwrap_or(0), &mut texts.iter())
            }
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// Shows the type, the shape and the device, and evaluates nothing.
impl fmt::Debug for AnyArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node() {
            Ok(node) => write!(f, "Array({} {:?} on {})", node.dtype, node.shape, node.queue.name()),
            Err(error) => write!(f, "Array(<{error}>)"),
        }
    }
}

/// Evaluates the array, and shows its elements or its error. A precision, as in `{:.3}`, applies to floats.
impl<T: Element> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_any(), f)
    }
}

/// Shows the type, the shape and the device, and evaluates nothing.
impl<T: Element> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_any(), f)
    }
}
