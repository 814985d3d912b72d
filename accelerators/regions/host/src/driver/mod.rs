//! Tenants' regions: their names, their rights and their ends.
//!
//! A region is withdrawn in two steps. Its entry is struck at once, so that no verb starts. Its
//! handles, its memory and its index are given back once those that had started have ended.

mod pages;
mod record;

use std::collections::BTreeMap;

use dpu_abi::raap::RemoteBuffer;
use dpu_driver::{
    Caller, Control, Driver, HostHalf, Metrics, Outcome, Quota, Reason, Saved, Seats, TenantId,
    Value, Window,
};
use dpu_protocol::check_name;
use hdl_gen::U;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::record::{Record, strike};
use crate::abi::{self, Binding, INDEX_BITS, PATHS, PathCommand, Seat, TENANTS};
use crate::calls::{self, Registration, Sharing, Storage};

pub const REGIONS: Quota =
    Quota::new("max_regions", "The most regions that it may have at once").by_default(16);
pub const SRAM_BYTES: Quota =
    Quota::new("max_region_sram", "The most bytes of the node's SRAM in its regions");
pub const MEMORY_BYTES: Quota =
    Quota::new("max_region_memory", "The most bytes of the node's external memory in its regions");

/// The hardware gets to a binding, or through the verbs of closed QPs, in far fewer looks.
const MAX_POLLS: usize = 10_000;
/// So many regions fit one answer, whatever their names.
const LISTED: usize = 16;

pub fn host_half() -> HostHalf {
    use calls::*;
    HostHalf::new(Regions::default)
        .calls(&[EXPORT, ADD_PATH, CREATE, OPEN, LIST, WITHDRAW, CREDITS])
        .releases(&[WITHDRAW, CREDITS])
        .quotas(&[REGIONS, SRAM_BYTES, MEMORY_BYTES])
        .counter("verbs", abi::VERBS)
        .counter("refusals", abi::REFUSALS)
        .counter("notifications", abi::NOTIFICATIONS)
        .waiting(abi::WAITING)
}

#[derive(Default, Serialize, Deserialize)]
struct Regions {
    seats: Seats,
    /// By their indices.
    records: BTreeMap<u8, Record>,
    /// Rises with each region, and makes the high bits of its number.
    serial: u32,
}

impl Driver for Regions {
    fn take_over(&mut self, window: &mut Window) -> Outcome {
        (0..window.sizes().queue_pairs).try_for_each(|it| seat(window, it as u16, None))?;
        indices(window)?.try_for_each(|index| remove_at_once(window, index))
    }

    fn start(&mut self, window: &mut Window) -> Outcome {
        // A number that a client has kept from an earlier agent must find nothing.
        let mut serial = [0; 4];
        window.randomise(&mut serial);
        self.serial = u32::from_le_bytes(serial);
        Ok(())
    }

    fn save(&self) -> Option<Saved> {
        Some(Saved::of(self))
    }

    /// A region whose handles are not those on record was in the middle of a change, and is withdrawn.
    fn adopt(&mut self, window: &mut Window, saved: &Saved, connections: &[u16]) -> Outcome {
        *self = saved.read()?;
        self.seats.keep_only(connections);
        for index in indices(window)? {
            let Some(record) = self.records.get_mut(&index) else {
                remove_at_once(window, index)?;
                continue;
            };
            for path in 0..PATHS {
                let is_bound = window.command(abi::PATH, path_command(index, path, false))?;
                record.is_withdrawn |= is_bound != (path < record.paths.len());
            }
            record.is_withdrawn |= record.paths.iter().any(|it| !connections.contains(&it.0));
            record.publish(window, &self.seats)?;
        }
        self.tidy(window).map(drop)
    }

    fn connect(&mut self, window: &mut Window, caller: &Caller) -> Outcome {
        let taken = self.seats.take(caller, TENANTS, |_| false)?;
        if taken.is_new {
            // The seat's bit must now stand for this tenant's rights, and for nobody else's.
            self.records.values().try_for_each(|it| it.publish(window, &self.seats))?;
        }
        seat(window, caller.connection, Some(taken.number))
    }

    fn control(&mut self, window: &mut Window, caller: &Caller, call: &Control) -> Outcome<Value> {
        if call.name() == calls::LIST {
            let seen = self.records.values().filter_map(|it| it.seen_by(caller));
            let after: Option<String> = call.argument("after")?;
            let mut regions = Vec::from_iter(seen.filter(|it| Some(&it.name) > after.as_ref()));
            regions.sort_by(|one, other| one.name.cmp(&other.name));
            return Ok(json!(regions[..regions.len().min(LISTED)]));
        }
        if call.name() == calls::CREDITS {
            self.tidy(window)?;
            let paths = self.records.values().flat_map(|it| &it.paths);
            return Ok(paths
                .filter(|path| path.0 == caller.connection)
                .map(|path| path.1)
                .collect());
        }
        let name: String = call.argument("name")?;
        let (owner, own_name) = name.split_once('/').unwrap_or((&caller.name, &name));
        check_name("tenant", owner)
            .and(check_name("region", own_name))
            .map_err(|problem| Reason::Invalid.because(problem))?;
        if call.name() == calls::OPEN {
            let mut seen = self.records.values().filter_map(|it| it.seen_by(caller));
            let name = format!("{owner}/{own_name}");
            let region = seen.find(|it| it.name.eq_ignore_ascii_case(&name));
            let problem = format!("there is no region `{name}` in which the tenant has a right");
            return Ok(json!(region.ok_or(Reason::Invalid.because(problem))?));
        }
        if !owner.eq_ignore_ascii_case(&caller.name) {
            return Err(Reason::Forbidden.because("only its owner's tenant may change a region"));
        }
        let index = match call.name() {
            calls::EXPORT => self.export(window, caller, own_name, call)?,
            calls::CREATE => self.create(window, caller, own_name, call)?,
            calls::ADD_PATH => self.add_path(window, caller, own_name, call.argument("memory")?)?,
            _ => return self.withdraw(window, caller, own_name).map(Value::from),
        };
        self.records[&index].publish(window, &self.seats)?;
        Ok(json!(self.records[&index].with_rights(self.records[&index].sharing.own)))
    }

    fn disconnect(&mut self, window: &mut Window, connection: u16) -> Outcome {
        seat(window, connection, None)?;
        self.withdraw_if(window, |it| it.paths.iter().any(|path| path.0 == connection))
    }

    fn drained(&mut self, connection: u16) {
        self.seats.leave(connection);
    }

    fn revoke(&mut self, window: &mut Window, tenants: &[TenantId]) -> Outcome {
        self.withdraw_if(window, |it| tenants.contains(&it.tenant))
    }

    fn tidy(&mut self, window: &mut Window) -> Outcome<usize> {
        let withdrawn = self.records.iter().filter(|it| it.1.is_withdrawn).map(|it| *it.0);
        let mut left = 0;
        for index in Vec::from_iter(withdrawn) {
            match retire(window, index)? {
                true => drop(self.records.remove(&index)),
                false => left += 1,
            }
        }
        Ok(left)
    }

    fn metrics(&mut self, window: &mut Window, metrics: &mut Metrics) -> Outcome {
        let free = window.get(abi::CAPACITY)?.regions as usize - self.records.len();
        metrics.one("agent_free_regions", "Regions that can be exported or created", free as u64);
        metrics.by_tenant("agent_regions", "Regions", |it| self.of(it).count() as u64);
        Ok(())
    }
}

impl Regions {
    fn export(
        &mut self,
        window: &mut Window,
        caller: &Caller,
        name: &str,
        call: &Control,
    ) -> Outcome<u8> {
        let (memory, sharing): (Registration, _) =
            (call.argument("memory")?, call.argument("sharing")?);
        if let Some(index) = self.already_bound(caller, name, memory) {
            return Ok(index);
        }
        let (index, mut record) = self.prepare(window, caller, name, memory.length, sharing)?;
        bind(window, caller, index, &mut record, memory)?;
        self.records.insert(index, record);
        Ok(index)
    }

    fn add_path(
        &mut self,
        window: &mut Window,
        caller: &Caller,
        name: &str,
        memory: Registration,
    ) -> Outcome<u8> {
        if let Some(index) = self.already_bound(caller, name, memory) {
            return Ok(index);
        }
        let found = self.records.iter_mut().find(|it| it.1.is(caller, name) && !it.1.is_withdrawn);
        let problem = match found.filter(|it| it.1.storage == Storage::Host) {
            None => format!("the tenant has exported no region `{name}`"),
            Some((_, it)) if it.length != memory.length => {
                format!("the region has {} bytes, not {}", it.length, memory.length)
            }
            Some((_, it)) if it.paths.iter().any(|path| path.0 == caller.connection) => {
                "the connection is one of the region's paths already".into()
            }
            Some((_, it)) if it.paths.len() == PATHS => {
                format!("a region has at most {PATHS} paths")
            }
            Some((&index, it)) => return bind(window, caller, index, it, memory).map(|()| index),
        };
        Err(Reason::Invalid.because(problem))
    }

    /// The region of a call that has been done, and is made again because the agent was replaced.
    fn already_bound(&self, caller: &Caller, name: &str, memory: Registration) -> Option<u8> {
        let path = (caller.connection, memory.credit);
        let is_it =
            |it: &Record| it.is(caller, name) && !it.is_withdrawn && it.paths.contains(&path);
        self.records.iter().find(|it| is_it(it.1)).map(|it| *it.0)
    }

    fn create(
        &mut self,
        window: &mut Window,
        caller: &Caller,
        name: &str,
        call: &Control,
    ) -> Outcome<u8> {
        let (length, storage): (u32, Storage) =
            (call.argument("length")?, call.argument("storage")?);
        let (index, record) =
            self.prepare(window, caller, name, length, call.argument("sharing")?)?;
        let capacity = window.get(abi::CAPACITY)?;
        let (bytes, quota) = match storage {
            Storage::Sram => (capacity.sram_bytes, SRAM_BYTES),
            Storage::Memory => (capacity.memory_bytes, MEMORY_BYTES),
            Storage::Host => return Err(Reason::Invalid.because("a host's memory is exported")),
        };
        let held = self.of(&caller.tenant).filter(|it| it.storage == storage);
        let wanted: u64 = held.map(|it| it.length).chain([length]).map(pages::rounded).sum();
        if let Some(most) = caller.limit(&quota).filter(|&most| wanted > most) {
            let problem =
                format!("the tenant's regions would take {wanted} bytes, and may take {most}");
            return Err(Reason::Quota.because(problem));
        }
        let taken = self.records.values().filter(|it| it.storage == storage);
        let base = pages::find(bytes, taken.map(|it| (it.base, it.length)), length, storage)?;
        pages::clear(window, storage, base, length)?;
        self.records.insert(index, Record { storage, base, ..record });
        Ok(index)
    }

    /// Checks a new region, and gives it an index and a number.
    fn prepare(
        &mut self,
        window: &mut Window,
        caller: &Caller,
        name: &str,
        length: u32,
        sharing: Sharing,
    ) -> Outcome<(u8, Record)> {
        let invalid = |problem: String| Reason::Invalid.because(problem);
        sharing.tenants.keys().try_for_each(|it| check_name("tenant", it)).map_err(invalid)?;
        if length == 0 || length == u32::MAX {
            return Err(invalid("a region has at least a byte, and less than 4 GiB".into()));
        }
        self.tidy(window)?;
        if self.records.values().any(|it| it.is(caller, name) && !it.is_withdrawn) {
            return Err(
                Reason::Conflict.because(format!("the tenant has a region `{name}` already"))
            );
        }
        let held = self.of(&caller.tenant).count() as u64;
        if let Some(most) = caller.limit(&REGIONS).filter(|&most| held >= most) {
            return Err(
                Reason::Quota.because(format!("the tenant is at its quota of {most} regions"))
            );
        }
        let index = indices(window)?.find(|index| !self.records.contains_key(index));
        let problem = format!("all {} of the node's regions are in use", self.records.len());
        let index = index.ok_or(Reason::Exhausted.because(problem))?;
        // No number is zero, which stands for a request's own buffers.
        self.serial = self.serial % (u32::MAX >> INDEX_BITS) + 1;
        let number = self.serial << INDEX_BITS | u32::from(index);
        Ok((index, Record::new(caller, name, number, length, sharing)))
    }

    /// Whether no verb touches the region any more. Until then the client asks again.
    fn withdraw(&mut self, window: &mut Window, caller: &Caller, name: &str) -> Outcome<bool> {
        self.withdraw_if(window, |it| it.is(caller, name))?;
        self.tidy(window)?;
        Ok(!self.records.values().any(|it| it.is(caller, name)))
    }

    fn withdraw_if(&mut self, window: &mut Window, is_meant: impl Fn(&Record) -> bool) -> Outcome {
        for (&index, record) in self.records.iter_mut().filter(|it| is_meant(it.1)) {
            if !record.is_withdrawn {
                strike(window, index)?;
                record.is_withdrawn = true;
            }
        }
        Ok(())
    }

    fn of(&self, tenant: &TenantId) -> impl Iterator<Item = &Record> {
        self.records.values().filter(move |it| it.tenant == *tenant)
    }
}

fn indices(window: &mut Window) -> Outcome<impl Iterator<Item = u8> + use<>> {
    let count = window.get(abi::CAPACITY)?.regions;
    let count =
        u8::try_from(count).or(Err(Reason::NodeFailed.because("it has too many regions")))?;
    Ok(0..count)
}

fn seat(window: &mut Window, connection: u16, tenant: Option<u8>) -> Outcome {
    let (is_taken, tenant) = (tenant.is_some(), U::new(tenant.unwrap_or(0).into()));
    window.command(abi::SEAT, Seat { connection, tenant, is_taken })
}

fn path_command(index: u8, path: usize, ends: bool) -> PathCommand {
    PathCommand { path: (usize::from(index) * PATHS + path) as u16, ends }
}

/// Gives the region at `index` its next path.
fn bind(
    window: &mut Window,
    caller: &Caller,
    index: u8,
    record: &mut Record,
    Registration { address, rkey, length, credit }: Registration,
) -> Outcome {
    let (slot, path) =
        (caller.slot_of(credit)?, path_command(index, record.paths.len(), false).path);
    window.command(abi::EXPECT, Binding { slot, path })?;
    window.lend(caller, credit, RemoteBuffer { address, rkey, length })?;
    poll(|| Ok(!window.get(abi::IS_EXPECTING)?))?;
    record.paths.push((caller.connection, credit));
    Ok(())
}

/// Ends the handles of a region that has been struck, unless a verb on it is under way.
fn retire(window: &mut Window, index: u8) -> Outcome<bool> {
    if window.command(abi::RETIRE, index)? {
        return Ok(false);
    }
    for path in 0..PATHS {
        window.command(abi::PATH, path_command(index, path, true))?;
    }
    Ok(true)
}

/// Removes whatever an earlier agent has left at `index`.
fn remove_at_once(window: &mut Window, index: u8) -> Outcome {
    strike(window, index)?;
    poll(|| retire(window, index))
}

fn poll(mut is_done: impl FnMut() -> Outcome<bool>) -> Outcome {
    for _ in 0..MAX_POLLS {
        if is_done()? {
            return Ok(());
        }
    }
    Err(Reason::NodeFailed.because("the accelerator `regions` does not get on"))
}
