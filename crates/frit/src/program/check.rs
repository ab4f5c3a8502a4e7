//! The checking mode: a launch in the interpreter, on copies of the buffers.

use frit_ir::{BufferBytes, Race, RaceKind, Verified, WorkItem, find_races};
use frit_runtime::Binding;

use super::Grid;
use super::binding::{Bound, Launch};
use super::def::{Kernel, Shaped};
use super::grid::LocalSize;
use crate::error::{Call, refuse};
use crate::{Error, Result};

impl Kernel {
    pub(super) fn check(&self, launch: Launch, grid: Grid, call: Call) -> Result<()> {
        let mut shaped = self.shaped(launch.queue.device, grid, call)?;
        launch.run(|_, arguments| {
            let scalars = self.scalars(&mut shaped, arguments);
            let lowered = self.lowered(&shaped.variant)?;
            let kernel = Verified::new(lowered.kernel.clone()).expect("lowering has verified it");

            let mut copies = Vec::new();
            let mut status = [0; size_of::<u32>()];
            for Binding { buffer, offset } in arguments.iter().filter_map(Bound::binding) {
                let mut bytes = vec![0; buffer.len()];
                buffer.read(0, &mut bytes).map_err(Error::of_device)?;
                copies.push((bytes, offset as usize));
            }
            let buffers = copies.iter_mut().map(|(bytes, origin)| BufferBytes { bytes, origin: *origin });
            // What it prints is left out.
            let mut printed = lowered.prints.words().map(|words| vec![0; 4 * words]);
            let own = super::printing::in_order(&lowered, Some(&mut status[..]), printed.as_deref_mut());
            let mut buffers: Vec<_> = buffers.chain(own.map(|bytes| BufferBytes { bytes, origin: 0 })).collect();
            let races = find_races(&kernel, 0..shaped.groups, &scalars, &mut buffers);
            let races = races.map_err(|fault| Error::Kernel(fault.to_string()))?;

            if status != [0; size_of::<u32>()] {
                return Err(self.bad_index(&lowered, u32::from_le_bytes(status), call));
            }
            let named = |race: &Race| lowered.memories.iter().find(|(id, _)| *id == race.memory);
            let races: Vec<_> =
                races.iter().filter_map(|race| Some(describe(race, &named(race)?.1, &shaped))).collect();
            if !races.is_empty() {
                refuse!(call, Race, "kernel {} races: {},", self.name(), races.join("; "));
            }
            Ok(None)
        })
    }
}

fn describe(race: &Race, memory: &str, shaped: &Shaped) -> String {
    let size = shaped.variant.local_size;
    let who = |item: WorkItem| {
        let local = item.local.into();
        let group = item.group.into();
        let local = position(local, &size.map(u64::from)[..LocalSize(size).rank()]);
        format!("work-item {local} of group {}", position(group, &shaped.counts[..shaped.variant.rank]))
    };
    let [first, second] = race.items.map(who);
    let element = format!("element {} of {memory}", race.index);
    let between = if race.items[0].group == race.items[1].group { ", with no barrier between" } else { "" };
    match race.kind {
        RaceKind::WriteWrite => format!("{first} and {second} both write {element}{between}"),
        RaceKind::ReadWrite => format!("{first} reads {element}, which {second} writes{between}"),
        RaceKind::AtomicPlain => format!("{first} uses {element} atomically, and {second} doesn't{between}"),
    }
}

/// The ids of the nth item of a grid.
fn position(nth: u64, sides: &[u64]) -> String {
    let ids: Vec<u64> =
        sides.iter().scan(nth, |rest, side| Some(std::mem::replace(rest, *rest / side) % side)).collect();
    if let [id] = ids[..] { id.to_string() } else { format!("{ids:?}") }
}
