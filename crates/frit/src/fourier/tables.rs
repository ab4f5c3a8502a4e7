//! The constants of a GPU's transforms, which stay on it for the next transform of the same length.

use std::sync::Mutex;

use crate::graph::lock;
use crate::placement::usual_gpu;
use crate::{AnyArray, Array, Complex, DType, Device, Result};

/// The most that are kept for a device, and their bytes. The latest two stay whatever their size.
const MOST_TABLES: usize = 64;
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Table {
    RowRoots,
    ColumnRoots,
    Chirp,
    Filter,
}

/// With the transform's length and its complex type.
type Key = (Table, usize, DType);

/// The latest last.
#[derive(Default)]
pub(crate) struct Tables(Mutex<Vec<(Key, AnyArray)>>);

impl Tables {
    pub fn clear(&self) {
        let tables = std::mem::take(&mut *lock(&self.0));
        drop(tables);
    }

    fn find(&self, key: Key) -> Option<AnyArray> {
        let mut tables = lock(&self.0);
        let place = tables.iter().rposition(|(own, _)| *own == key)?;
        tables[place..].rotate_left(1);
        tables.last().map(|(_, table)| table.clone())
    }

    fn add(&self, key: Key, table: &AnyArray) {
        let bytes = |(_, table): &(Key, AnyArray)| table.node().map_or(0, |node| node.bytes());
        let mut tables = lock(&self.0);
        tables.push((key, table.clone()));
        while tables.len() > MOST_TABLES || (tables.len() > 2 && tables.iter().map(bytes).sum::<usize>() > MOST_BYTES) {
            drop(tables.remove(0));
        }
    }
}

pub(super) fn uploaded(numbers: impl Iterator<Item = [f64; 2]>, complex: DType, device: &Device) -> AnyArray {
    if complex == DType::ComplexF32 {
        let numbers: Vec<_> = numbers.map(|[re, im]| Complex::new(re as f32, im as f32)).collect();
        Array::from_slice(&numbers, numbers.len(), device).into()
    } else {
        let numbers: Vec<_> = numbers.map(|[re, im]| Complex::new(re, im)).collect();
        Array::from_slice(&numbers, numbers.len(), device).into()
    }
}

pub(super) fn kept(device: &Device, key: Key, make: impl FnOnce() -> Result<AnyArray>) -> Result<AnyArray> {
    if let Some(table) = device.0.first().tables.find(key) {
        return Ok(table);
    }
    // One that belonged to another queue would keep that open.
    let table = make()?.to_device(&Device::at(device.0.first()));
    crate::eval(&table)?;
    device.0.first().tables.add(key, &table);
    Ok(table)
}

/// The roots of unity for the kernels, if those can transform this length.
pub(super) fn roots(device: &Device, len: usize, is_column: bool, complex: DType) -> Result<Option<AnyArray>> {
    let key = (if is_column { Table::ColumnRoots } else { Table::RowRoots }, len, complex);
    if let Some(table) = device.0.first().tables.find(key) {
        return Ok(Some(table));
    }
    let gpu = if device.0.is_host { usual_gpu() } else { device.capabilities() };
    let roots = frit_fusion::fourier_roots(len, is_column, complex.real(), gpu);
    roots.map(|roots| kept(device, key, || Ok(uploaded(roots.into_iter(), complex, device)))).transpose()
}
