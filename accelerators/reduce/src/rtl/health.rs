//! What each group has under way, and what has gone wrong with it.

use dpu_abi::hverb::WrittenSig;
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_reduce_host::abi::{Capacity, Change, GroupCommandSig, SLOT_BYTES};
use hdl_gen::prelude::*;

use crate::rtl::messages::{Group, MemberSig, Turn};

/// The top bit of each count says that the group may have no more. The limits are enough for line
/// rate even in single blocks, and two groups that are stuck leave some to a third.
#[derive(Bundle, Clone, Copy)]
pub struct Standing {
    /// The parts in its line.
    pub parts: U<{ Turn::WIDTH + 1 }>,
    /// Its READs that are not complete.
    pub reads: U<6>,
    /// Its WRITEs that are not acknowledged.
    pub writes: U<6>,
    /// A member has died or left, or it has never been formed.
    pub is_lost: bool,
}

impl StandingSig {
    /// Whether the group may make a READ of `length` bytes. Long ones stop at half the limit.
    pub fn may_read(self, length: UInt) -> Bool {
        let is_long = length.gt(SLOT_BYTES / 2);
        !self.reads.top_bit() & !(is_long & self.reads.bit(self.reads.width() - 2))
    }
}

pub fn standing_of(standings: &[StandingSig], group: UInt) -> StandingSig {
    group.resize(index_width(standings.len())).choose(standings)
}

/// What changes a standing. Most are just a group.
#[derive(Clone, Copy, Signal)]
pub struct Doings {
    pub changes: Flow<GroupCommandSig>,
    pub members: Flow<MemberSig>,
    pub reads_made: Flow<UInt>,
    /// With whether it failed.
    pub reads_ended: Flow<(UInt, Bool)>,
    pub parts_made: Flow<UInt>,
    pub parts_sent: Flow<UInt>,
    pub writes_made: Flow<UInt>,
    pub written: Flow<WrittenSig>,
}

/// Every group's standing. Latency 1, but 3 for `written`.
#[module]
pub fn reduce_health(sizes: &Sizes, capacity: &Capacity, doings: Doings) -> Vec<StandingSig> {
    let Doings { changes, members, written, reads_ended, .. } = doings;
    let width = index_width(capacity.groups as usize);
    let by_request = Ram::like(uint(width, 0), sizes.slots as usize);
    let member = members.payload;
    let slot = by_request.wrap(member.handle.slot);
    by_request.write(members.valid, slot, member.group.resize(width));
    let writer = by_request.read(written.valid, by_request.wrap(written.payload.handle.slot));
    // Too small an output loses no member, and the desk knows of it by itself.
    let notices = written.stage().map(|it| (writer, it.failed & it.status.ne(Status::Overflow)));
    let notices = notices.stage();
    let (writer, has_failed) = notices.payload;

    let standing = |group: u32| {
        let is_own = |it: Flow<UInt>| it.valid & it.payload.resize(width).eq(group);
        let ends_read = is_own(reads_ended.map(|(group, _)| group));
        let ends_write = is_own(Flow::new(notices.valid, writer));
        let standing = reg(StandingSig { is_lost: true.constant(), ..Standing::zeros() });
        count(standing.parts, is_own(doings.parts_made), is_own(doings.parts_sent));
        count(standing.reads, is_own(doings.reads_made), ends_read);
        count(standing.writes, is_own(doings.writes_made), ends_write);

        let is_changed = is_own(changes.map(|it| it.group.resize(Group::WIDTH)));
        standing.is_lost.set_when(is_changed, changes.payload.change.ne(Change::Form));
        let loses = (ends_read & reads_ended.payload.1) | (ends_write & has_failed);
        standing.is_lost.set_when(loses, true);
        standing
    };
    (0..capacity.groups).map(standing).collect()
}

fn count(level: UInt, rises: Bool, falls: Bool) {
    // One adder: the step is 1, or all ones.
    let step = concat([uint(1, 1), falls.pack().repeat(level.width() - 1)]);
    level.set_when(rises ^ falls, level + step);
}
