//! Shuffles and ballots, in each of the ways of [`SubGroups`]. Values travel as unsigned integers.

use frit_ir::Value;

use super::spelling::{self, reinterpret, unsigned};
use super::{Printer, SubGroups};

/// The work-item of the sub-group from which a value comes.
#[derive(Clone, Copy)]
pub(super) enum Source {
    First,
    Xor(u32),
    Lane(Value),
}

impl Printer<'_> {
    pub(super) fn lane_id(&self) -> String {
        format!("({} & {})", self.local_id(), self.kernel.sub_group_size - 1)
    }

    /// The expression for `value`, which is `a` in another work-item.
    pub(super) fn shuffle(&mut self, value: Value, a: Value, source: Source) -> String {
        self.uses_sub_groups = true;
        let ty = self.kernel.type_of(a);
        let last_lane = self.kernel.sub_group_size - 1;
        let carrier = spelling::of(ty.unsigned());
        let bits = unsigned(ty, a);
        let lane = match source {
            Source::First => "0u".into(),
            Source::Xor(lanes) => format!("({} ^ {lanes})", self.lane_id()),
            Source::Lane(lane) => format!("(as_uint({lane}) & {last_lane})"),
        };
        let received = match (self.target.sub_groups, source) {
            (SubGroups::Emulated, _) => {
                let read = format!("{carrier} {value}_bits = exchange[get_local_id(0) & ~{last_lane} | {lane}];");
                self.through_local_memory(&bits, &read);
                format!("{value}_bits")
            }
            (SubGroups::Intel, Source::First) => format!("sub_group_broadcast({bits}, 0u)"),
            (SubGroups::Intel, Source::Xor(lanes)) => format!("intel_sub_group_shuffle_xor({bits}, {lanes}u)"),
            (SubGroups::Intel, Source::Lane(_)) => format!("intel_sub_group_shuffle({bits}, {lane})"),
            (SubGroups::Warps, _) => {
                let (mode, lane) = if let Source::Xor(n) = source { ("bfly", n.to_string()) } else { ("idx", lane) };
                let shuffle_word = |shift| {
                    let word = format!("{value}_{shift}");
                    let instruction = format!("shfl.sync.{mode}.b32 %0, %0, %1, {last_lane}, 0xffffffff;");
                    emit!(self, "uint {word} = {bits} >> {shift};");
                    emit!(self, r#"__asm__ __volatile__("{instruction}" : "+r"({word}) : "r"({lane}));"#);
                    format!("({carrier}){word} << {shift}")
                };
                (0..ty.bits()).step_by(32).map(shuffle_word).collect::<Vec<_>>().join(" | ")
            }
        };
        reinterpret(ty, received)
    }

    /// The expression for `value`, which has a bit for each work-item's `vote`.
    pub(super) fn ballot(&mut self, value: Value, vote: Value) -> String {
        self.uses_sub_groups = true;
        let own = format!("(ulong){vote} << {}", self.lane_id());
        let last_lane = self.kernel.sub_group_size - 1;
        match self.target.sub_groups {
            SubGroups::Emulated => {
                emit!(self, "ulong {value}_bits = 0;");
                let gather = format!("{value}_bits |= exchange[get_local_id(0) & ~{last_lane} | i]");
                self.through_local_memory(&own, &format!("for (int i = 0; i <= {last_lane}; i++) {gather};"));
            }
            SubGroups::Intel => return format!("sub_group_reduce_add({own})"),
            SubGroups::Warps => {
                let instructions = "{ .reg .pred p; setp.ne.b32 p, %0, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }";
                emit!(self, "uint {value}_bits = {vote};");
                emit!(self, r#"__asm__ __volatile__("{instructions}" : "+r"({value}_bits));"#);
            }
        }
        format!("{value}_bits")
    }

    /// The expression for whether `flag`, which is uniform in each emulated sub-group, is set in any of them.
    pub(super) fn in_any_sub_group(&mut self, flag: &str) -> String {
        let items = self.kernel.group_size;
        let width = self.kernel.sub_group_size;
        emit!(self, "ulong {flag}_any = 0;");
        let read = format!("for (int i = 0; i < {items}; i += {width}) {flag}_any |= exchange[i];");
        self.through_local_memory(flag, &read);
        format!("{flag}_any")
    }

    /// Has the whole work-group put `own` in `exchange`, and then run the statement `read`.
    fn through_local_memory(&mut self, own: &str, read: &str) {
        emit!(self, "exchange[get_local_id(0)] = {own};");
        emit!(self, "barrier(CLK_LOCAL_MEM_FENCE);");
        emit!(self, "{read}");
        emit!(self, "barrier(CLK_LOCAL_MEM_FENCE);");
    }
}
