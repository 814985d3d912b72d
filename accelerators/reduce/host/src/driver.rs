//! Tenants' groups of connections.
//!
//! A group lasts while it has a member. The first to leave breaks it for the others, and that frees
//! its name.

use std::collections::BTreeMap;

use dpu_abi::sizes::PAGE_BYTES;
use dpu_driver::{
    Caller, Control, Driver, HostHalf, Metrics, Outcome, Quota, Reason, Saved, TenantId, Value,
    Window,
};
use dpu_protocol::check_name;
use hdl_gen::U;

use crate::abi::{self, Change, GroupCommand, MAX_MEMBERS, Seat};

/// A broken group counts until all have left it.
pub const GROUPS: Quota =
    Quota::new("max_groups", "The most groups for collectives that it may have at once")
        .by_default(4);

/// The pages of the replay store that a merge keeps, besides the one that each member does.
const MERGE_PAGES: usize = abi::SLOT_BYTES / PAGE_BYTES;

pub fn host_half() -> HostHalf {
    HostHalf::new(Groups::default)
        .calls(&[abi::JOIN, abi::LEAVE])
        .releases(&[abi::LEAVE])
        .quotas(&[GROUPS])
        .counter("collectives", abi::COLLECTIVES)
        .counter("failures", abi::FAILURES)
        .counter("passed_pairs", abi::PASSED_PAIRS)
        .waiting(abi::WAITING)
}

/// By their numbers in the node.
#[derive(Default)]
struct Groups(Vec<Group>);

/// Its number is free while it has no members.
#[derive(Clone, Default)]
struct Group {
    tenant: TenantId,
    name: String,
    size: usize,
    /// The rank of each connection.
    members: BTreeMap<u16, usize>,
    is_broken: bool,
}

impl Driver for Groups {
    /// The requests of an earlier agent's groups would otherwise wait out their deadlines.
    fn take_over(&mut self, window: &mut Window) -> Outcome {
        (0..window.sizes().queue_pairs).try_for_each(|it| unseat(window, it as u16))?;
        (0..count_groups(window)?).try_for_each(|number| break_up(window, number))
    }

    fn start(&mut self, window: &mut Window) -> Outcome {
        self.0 = vec![Group::default(); count_groups(window)?];
        Ok(())
    }

    fn save(&self) -> Option<Saved> {
        let formed = self.0.iter().enumerate().filter(|(_, it)| !it.members.is_empty());
        let formed = formed
            .map(|(number, it)| (number, it.tenant, &it.name, it.size, &it.members, it.is_broken));
        Some(Saved::of(&Vec::from_iter(formed)))
    }

    fn adopt(&mut self, window: &mut Window, saved: &Saved, connections: &[u16]) -> Outcome {
        self.start(window)?;
        for (number, tenant, name, size, members, is_broken) in saved.read::<Vec<_>>()? {
            let absent = Reason::NodeFailed.because("the reducer has fewer groups than it had");
            *self.0.get_mut::<usize>(number).ok_or(absent)? =
                Group { tenant, name, size, members, is_broken };
        }
        // Half a join leaves a seat in a group whose number another tenant could get.
        let mut outsiders = connections.iter().filter(|&&it| self.group_of(it).is_none());
        outsiders.try_for_each(|&it| unseat(window, it))
    }

    fn control(&mut self, window: &mut Window, caller: &Caller, call: &Control) -> Outcome<Value> {
        if call.name() == abi::LEAVE {
            return self.disconnect(window, caller.connection).map(Value::from);
        }
        let name: String = call.argument("name")?;
        let (rank, size) = (call.argument("rank")?, call.argument("size")?);
        self.check_newcomer(caller, &name, rank, size).map_err(|it| Reason::Invalid.because(it))?;
        let is_open = |it: &Group| {
            it.is_of(&caller.tenant) && !it.is_broken && it.name.eq_ignore_ascii_case(&name)
        };
        let number = match self.0.iter().position(is_open) {
            Some(number) => number,
            None => self.form(window, caller, name, size)?,
        };
        self.0[number].admit(caller.connection, rank, size)?;
        let (connection, rank) = (caller.connection, U::new(rank as u128));
        window.order(abi::SEAT, Seat { connection, group: number as u8, rank, is_member: true })?;
        Ok(Value::Null)
    }

    fn disconnect(&mut self, window: &mut Window, connection: u16) -> Outcome {
        let Some(number) = self.group_of(connection) else { return Ok(()) };
        self.0[number].is_broken = true;
        break_up(window, number)?;
        unseat(window, connection)?;
        self.0[number].members.remove(&connection);
        Ok(())
    }

    fn metrics(&mut self, _: &mut Window, metrics: &mut Metrics) -> Outcome {
        let free = self.0.iter().filter(|it| it.members.is_empty()).count();
        metrics.one("agent_free_groups", "Groups that can be formed", free as u64);
        metrics.by_tenant("agent_groups", "Groups that have a member", |it| self.held_by(it));
        Ok(())
    }

    fn leak(&mut self, window: &mut Window) -> Outcome<Option<String>> {
        let (free, all) = (window.get(abi::FREE_SLOTS)?, window.get(abi::CAPACITY)?.slots);
        Ok((free != all).then(|| format!("free slots of the reducer: {free}, not {all}")))
    }
}

impl Groups {
    /// Checks all that does not depend on which group a connection is to join.
    fn check_newcomer(
        &self,
        caller: &Caller,
        name: &str,
        rank: usize,
        size: usize,
    ) -> Result<(), String> {
        check_name("group", name)?;
        if !(2..=MAX_MEMBERS).contains(&size) {
            Err(format!("a group has from 2 to {MAX_MEMBERS} members, not {size}"))
        } else if self.group_of(caller.connection).is_some() {
            Err("the connection is in a group already, and must leave that first".into())
        } else if rank >= size {
            Err(format!("a group of {size} has the ranks 0 to {}, not {rank}", size - 1))
        } else {
            Ok(())
        }
    }

    /// Takes the first number that no seat names, and of which the node holds no more requests.
    fn form(
        &mut self,
        window: &mut Window,
        caller: &Caller,
        name: String,
        size: usize,
    ) -> Outcome<usize> {
        if let Some(most) = caller.limit(&GROUPS).filter(|&it| self.held_by(&caller.tenant) >= it) {
            return Err(
                Reason::Quota.because(format!("the tenant is at its quota of {most} groups"))
            );
        }
        // Pages that groups hold as they wait must leave enough for their data, or none could end.
        let live = self.0.iter().filter(|it| !it.members.is_empty()).map(|it| it.size);
        let held: usize = live.chain([size]).map(|members| members + MERGE_PAGES).sum();
        if held > window.sizes().replay_pages as usize / 2 {
            let problem =
                format!("the node's `replay_bytes` have no room for another group of {size}");
            return Err(Reason::Exhausted.because(problem));
        }
        let last_rank = U::new(size as u128 - 1);
        for (number, group) in self.0.iter_mut().enumerate() {
            let form = GroupCommand { group: number as u8, last_rank, change: Change::Form };
            if group.members.is_empty() && !window.command(abi::GROUP, form)? {
                *group = Group { tenant: caller.tenant, name, size, ..Group::default() };
                return Ok(number);
            }
        }
        let problem = format!("all {} groups of the node's reducer are in use", self.0.len());
        Err(Reason::Exhausted.because(problem))
    }

    fn group_of(&self, connection: u16) -> Option<usize> {
        self.0.iter().position(|it| it.members.contains_key(&connection))
    }

    fn held_by(&self, tenant: &TenantId) -> u64 {
        self.0.iter().filter(|it| it.is_of(tenant)).count() as u64
    }
}

impl Group {
    fn is_of(&self, tenant: &TenantId) -> bool {
        !self.members.is_empty() && self.tenant == *tenant
    }

    /// It comes before the node's seat, so that a seat which the node may have taken is cleared.
    fn admit(&mut self, connection: u16, rank: usize, size: usize) -> Outcome {
        let conflict = if size != self.size {
            format!("the group has a size of {}, not {size}", self.size)
        } else if self.members.values().any(|&it| it == rank) {
            format!("another member of the group has rank {rank}")
        } else {
            self.members.insert(connection, rank);
            return Ok(());
        };
        Err(Reason::Conflict.because(conflict))
    }
}

fn count_groups(window: &mut Window) -> Outcome<usize> {
    match window.get(abi::CAPACITY)?.groups {
        count @ ..=256 => Ok(count as usize),
        _ => Err(Reason::NodeFailed.because("the reducer's capacity is impossible")),
    }
}

fn break_up(window: &mut Window, number: usize) -> Outcome {
    let command = GroupCommand { group: number as u8, last_rank: U::ZERO, change: Change::Break };
    window.order(abi::GROUP, command)
}

fn unseat(window: &mut Window, connection: u16) -> Outcome {
    window.order(abi::SEAT, Seat { connection, group: 0, rank: U::ZERO, is_member: false })
}
