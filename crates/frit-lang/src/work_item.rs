//! A work-item's ids and sizes in three dimensions, from the IR's one.
//!
//! A work-group is filled up to whole sub-groups. The work-items that this adds run like the others, but write nothing.

use frit_ir::{DType, Range, Type, Value};

use crate::Variant;
use crate::expression::{Lowering, Outcome};
use crate::held::{Held, Scalar, UNIT};

#[derive(Clone, Copy)]
pub(crate) struct WorkItem {
    /// The work-items in a group, without those that fill it up.
    pub count: u32,
    pub width: u32,
    pub is_simd: bool,
    /// Whether this is one of the user's work-items.
    pub real: Value,
    /// Its index in the group, as an `I32`.
    pub linear: Value,
    local_size: [u32; 3],
    /// These are `U64`, by dimension.
    local_id: [Value; 3],
    group_id: [Value; 3],
    group_count: [Value; 3],
}

/// Whether a built-in function needs other work-items to call it too.
pub(crate) fn is_collective(name: &str) -> bool {
    let is_question = matches!(name, "sub_group::id" | "sub_group::lane" | "sub_group::size");
    name == "barrier" || (name.contains("_group::") && !is_question)
}

impl Lowering<'_> {
    /// Adds the group counts as the last scalar arguments, and works out the ids.
    pub fn start_work_item(&mut self, variant: &Variant) {
        let b = self.b;
        let &Variant { local_size, simd_width: width, is_simd, .. } = variant;
        let count = local_size.iter().product();
        let wide = |x| b.convert(Type::U64, x);
        let int = |x: u32| b.int(Type::I32, x.into());
        let linear = b.local_id();
        let lane = b.lane_id();
        let sub_group = b.sub_group_id();
        let group = b.group_id();
        let padded = variant.group_size();
        for (id, limit) in [(linear, padded), (lane, width), (sub_group, padded / width), (group, i32::MAX as u32)] {
            self.bound(id, Range::new(0, i128::from(limit) - 1));
        }
        let sub_group = if padded == width { int(0) } else { sub_group };
        let counts: [Value; 3] =
            std::array::from_fn(|axis| if axis < variant.rank { b.scalar(Type::I32) } else { int(1) });
        let most_groups = |side: u32| -> i128 {
            if variant.is_narrow { (Variant::NARROW / u64::from(side)).into() } else { i32::MAX.into() }
        };
        counts.iter().zip(local_size).for_each(|(&count, side)| self.bound(count, Range::new(1, most_groups(side))));

        // On a CPU the first id has to be a scalar plus the lane, for its accesses to be vectors.
        let last = local_size.iter().rposition(|&size| size > 1).unwrap_or(0);
        let is_by_lanes = is_simd && (last == 0 || local_size[0].is_multiple_of(width));
        let first = if is_by_lanes { b.mul(sub_group, int(width)) } else { linear };
        let mut local_id = self.digits(first, local_size.map(int), last).map(wide);
        if is_by_lanes {
            local_id[0] = b.add(local_id[0], wide(lane));
            self.bound(local_id[0], Range::new(0, i128::from(if last == 0 { padded } else { local_size[0] }) - 1));
        }
        let group_id = self.digits(group, counts, variant.rank - 1);
        group_id.iter().zip(local_size).for_each(|(&id, side)| self.bound(id, Range::new(0, most_groups(side) - 1)));
        let group_id = group_id.map(wide);
        let group_count = counts.map(wide);
        let real = self.less(linear, int(count));
        self.work_item =
            Some(WorkItem { count, width, is_simd, real, linear, local_size, local_id, group_id, group_count });
    }

    /// The position of the nth item in a grid whose `last` dimension has no end.
    fn digits(&self, mut nth: Value, sizes: [Value; 3], last: usize) -> [Value; 3] {
        let mut digits = [self.b.int(Type::I32, 0); 3];
        for axis in 0..last {
            (nth, digits[axis]) = self.divide(DType::I32, nth, sizes[axis]);
        }
        digits[last] = nth;
        digits
    }

    pub fn work_item(&self, what: &str) -> Outcome<WorkItem> {
        let advice = "needs work-groups, which `map` doesn't have: write a #[frit::kernel]";
        self.work_item.map_or_else(|| self.refuse(format_args!("{what} {advice}")), Ok)
    }

    /// Whether this is one of the user's work-items, if the group has others.
    pub fn padding(&self) -> Option<Value> {
        self.work_item.map(|item| item.real).filter(|&real| self.b.as_constant(real).is_none())
    }

    pub fn builtin(&mut self, name: &str, arguments: &[Scalar]) -> Outcome {
        let b = self.b;
        let item = self.work_item(&format!("`{name}`"))?;
        let size = |value| Ok(Held::scalar(DType::U64, b.convert(Type::U64, value)));
        match name {
            "barrier" => {
                b.barrier();
                return Ok(UNIT);
            }
            "sub_group::id" => return size(b.sub_group_id()),
            "sub_group::lane" => return size(b.lane_id()),
            "sub_group::size" => return size(self.size(item.width as usize)),
            _ if is_collective(name) => return self.collective(item, name, arguments),
            _ => {}
        }
        let Some(axis) = b.as_constant(arguments[0].value).filter(|&axis| axis < 3).map(|axis| axis as usize) else {
            return self.refuse(format_args!("the dimension of `{name}` must be a constant: 0, 1 or 2"));
        };
        self.dimensions = self.dimensions.max(axis + 1);
        let local_size = self.size(item.local_size[axis] as usize);
        size(match name {
            "local_id" => item.local_id[axis],
            "local_size" => local_size,
            "group_id" => item.group_id[axis],
            "group_count" => item.group_count[axis],
            "global_id" => b.add(b.mul(item.group_id[axis], local_size), item.local_id[axis]),
            "global_size" => b.mul(item.group_count[axis], local_size),
            _ => unreachable!("{name} isn't built in"),
        })
    }
}
