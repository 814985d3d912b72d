//! Tenants' programs, and their places in the program store.
//!
//! Each word of the store has a tag that names its tenant and its program. So a word can be given to
//! another program at any moment: a run that comes to it is stopped.

use std::collections::BTreeMap;

use dpu_driver::{
    Caller, Control, Driver, HostHalf, Metrics, Outcome, Quota, Reason, Saved, Seats, Secret,
    TenantId, Value, Window,
};
use dpu_protocol::{check_name, hexadecimal};
use hdl_gen::U;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::abi::{self, Budget, Instruction, Seat, Store, TENANTS, Tag};
use crate::calls::{self, Program};
use crate::loader::{MAX_SLOTS, SLOT_BYTES, translate};

pub const INSTRUCTIONS: Quota =
    Quota::new("max_program_instructions", "The most instructions in all its programs")
        .by_default(1024);
pub const STEPS: Quota =
    Quota::new("max_program_steps", "The most instructions that one request may run")
        .by_default(16_384);
pub const VERBS: Quota =
    Quota::new("max_program_verbs", "The most verbs that one request may make").by_default(256);
pub const BYTES: Quota =
    Quota::new("max_program_bytes", "The most bytes that one request may move").by_default(1 << 20);

/// So many programs fit one answer, whatever their names.
const LISTED: usize = 24;

pub fn host_half() -> HostHalf {
    HostHalf::new(Programs::default)
        .calls(&[calls::LOAD, calls::LIST, calls::UNLOAD])
        .releases(&[calls::UNLOAD])
        .quotas(&[INSTRUCTIONS, STEPS, VERBS, BYTES])
        .counter("runs", abi::RUNS)
        .counter("steps", abi::STEPS)
        .counter("faults", abi::FAULTS)
}

#[derive(Default, Serialize, Deserialize)]
struct Programs {
    seats: Seats,
    /// By their first words.
    loaded: BTreeMap<u16, Loaded>,
    /// That of the latest program. None has zero, so neither has a request without a body.
    serial: u16,
    /// What has come so far of the code that each connection is loading.
    #[serde(skip)]
    uploads: BTreeMap<u16, Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
struct Loaded {
    #[serde(with = "hexadecimal")]
    tenant: TenantId,
    program: Program,
}

impl Driver for Programs {
    /// That also stops the programs that are running.
    fn take_over(&mut self, window: &mut Window) -> Outcome {
        self.erase_gaps(window)
    }

    fn start(&mut self, window: &mut Window) -> Outcome {
        let mut serial = [0; 2];
        window.randomise(&mut serial);
        self.serial = u16::from_le_bytes(serial);
        self.erase_gaps(window)
    }

    fn save(&self) -> Option<Saved> {
        Some(Saved::of(self))
    }

    fn adopt(&mut self, window: &mut Window, saved: &Saved, connections: &[u16]) -> Outcome {
        *self = saved.read()?;
        self.seats.keep_only(connections);
        self.erase_gaps(window)
    }

    /// The seat stays in the hardware until the number's next connection replaces it.
    fn connect(&mut self, window: &mut Window, caller: &Caller) -> Outcome {
        let has_programs = |tenant: &TenantId| self.loaded.values().any(|it| it.tenant == *tenant);
        let tenant = U::new(self.seats.take(caller, TENANTS, has_programs)?.number.into());
        let budget = Budget {
            bytes: limit(caller, &BYTES),
            steps: limit(caller, &STEPS),
            verbs: limit(caller, &VERBS),
        };
        window.command(abi::SEAT, Seat { connection: caller.connection, tenant, budget })
    }

    fn control(&mut self, window: &mut Window, caller: &Caller, call: &Control) -> Outcome<Value> {
        if call.name() == calls::LIST {
            let after: Option<String> = call.argument("after")?;
            let own = self.of(&caller.tenant).filter(|it| Some(&it.name) > after.as_ref());
            let mut programs = Vec::from_iter(own);
            programs.sort_by_key(|it| &it.name);
            return Ok(json!(programs[..programs.len().min(LISTED)]));
        }
        let name: String = call.argument("name")?;
        check_name("program", &name).map_err(|problem| Reason::Invalid.because(problem))?;
        if call.name() == calls::UNLOAD {
            return self.unload_if(window, |it| it.is(caller, &name)).map(Value::from);
        }
        match self.receive(caller, call)? {
            Some(code) => Ok(json!(self.load(window, caller, name, &code)?)),
            None => Ok(Value::Null),
        }
    }

    fn disconnect(&mut self, _: &mut Window, connection: u16) -> Outcome {
        self.uploads.remove(&connection);
        Ok(())
    }

    fn drained(&mut self, connection: u16) {
        self.seats.leave(connection);
    }

    fn revoke(&mut self, window: &mut Window, tenants: &[TenantId]) -> Outcome {
        self.unload_if(window, |it| tenants.contains(&it.tenant)).map(drop)
    }

    fn metrics(&mut self, window: &mut Window, metrics: &mut Metrics) -> Outcome {
        let busy = window.get(abi::BUSY_THREADS)?.into();
        metrics.one("programs_busy_threads", "Threads that run a request", busy);
        let help = "Words of the program store";
        metrics.by_tenant("agent_program_instructions", help, |it| self.words_of(it));
        Ok(())
    }

    fn leak(&mut self, window: &mut Window) -> Outcome<Option<String>> {
        let busy = window.get(abi::BUSY_THREADS)?;
        Ok((busy > 0).then(|| format!("busy threads of programs: {busy}, not 0")))
    }
}

impl Programs {
    /// Takes a part of a program's code, and gives all of it with the last.
    fn receive(&mut self, caller: &Caller, call: &Control) -> Outcome<Option<Vec<u8>>> {
        let (offset, length): (usize, usize) = (call.argument("offset")?, call.argument("length")?);
        let part: Secret = call.argument("code")?;
        let mut code = self.uploads.remove(&caller.connection).unwrap_or_default();
        code.truncate(offset);
        if length > MAX_SLOTS * SLOT_BYTES {
            return Err(
                Reason::Invalid.because(format!("a program has at most {MAX_SLOTS} instructions"))
            );
        } else if code.len() != offset {
            return Err(Reason::Conflict.because("the earlier parts of the code are missing"));
        }
        code.extend_from_slice(&part);
        if code.len() >= length {
            return Ok(Some(code));
        }
        self.uploads.insert(caller.connection, code);
        Ok(None)
    }

    /// An earlier program of the name stays if this one is refused.
    fn load(
        &mut self,
        window: &mut Window,
        caller: &Caller,
        name: String,
        code: &[u8],
    ) -> Outcome<Program> {
        let words = translate(code).map_err(|problem| Reason::Invalid.because(problem))?;
        let count = words.len() as u32;
        let others = self.of(&caller.tenant).filter(|it| !it.name.eq_ignore_ascii_case(&name));
        let wanted = u64::from(others.map(|it| it.instructions).sum::<u32>() + count);
        if let Some(most) = caller.limit(&INSTRUCTIONS).filter(|&most| wanted > most) {
            let problem = format!(
                "the tenant's programs would have {wanted} instructions, and may have {most}"
            );
            return Err(Reason::Quota.because(problem));
        }
        let gaps = self.gaps(window, |it| it.is(caller, &name))?;
        let Some(&(entry, _)) = gaps.iter().find(|gap| gap.1 >= count) else {
            let longest = gaps.iter().map(|gap| gap.1).max().unwrap_or(0);
            let problem =
                format!("the node has room for a program of {longest} instructions, not {count}");
            return Err(Reason::Exhausted.because(problem));
        };
        let seat = self.seats.of(&caller.tenant).expect("a connection's tenant has a seat");

        self.unload_if(window, |it| it.is(caller, &name))?;
        self.serial = self.serial % u16::MAX + 1;
        let tag = Tag { serial: self.serial, tenant: U::new(seat.into()) };
        for (place, word) in words.into_iter().enumerate().rev() {
            let (address, instruction) = (entry + place as u16, word.placed_at(entry));
            window
                .command(abi::STORE, Store { first: address, last: address, tag, instruction })?;
        }
        let number = u32::from(self.serial) << 16 | u32::from(entry);
        let program = Program { name, number, instructions: count };
        self.loaded.insert(entry, Loaded { tenant: caller.tenant, program: program.clone() });
        Ok(program)
    }

    /// Tells whether any program was meant.
    fn unload_if(
        &mut self,
        window: &mut Window,
        is_meant: impl Fn(&Loaded) -> bool,
    ) -> Outcome<bool> {
        let meant = self.loaded.iter().filter(|it| is_meant(it.1));
        let meant = Vec::from_iter(meant.map(|(&entry, it)| (entry, it.program.instructions)));
        for &(entry, count) in &meant {
            erase(window, entry, count)?;
            self.loaded.remove(&entry);
        }
        Ok(!meant.is_empty())
    }

    /// The start and the length of each run of words that is free, or will be once some programs go.
    fn gaps(
        &self,
        window: &mut Window,
        goes: impl Fn(&Loaded) -> bool,
    ) -> Outcome<Vec<(u16, u32)>> {
        let end = window.get(abi::CAPACITY)?.instructions.min(MAX_SLOTS as u32);
        let staying = self.loaded.iter().filter(|it| !goes(it.1));
        let taken = staying.map(|(&entry, it)| (u32::from(entry), it.program.instructions));
        let gaps = taken.chain([(end, 0)]).scan(0, |start, (entry, count)| {
            let gap = (*start as u16, entry.saturating_sub(*start));
            *start = entry + count;
            Some(gap)
        });
        Ok(gaps.filter(|gap| gap.1 > 0).collect())
    }

    fn erase_gaps(&self, window: &mut Window) -> Outcome {
        let gaps = self.gaps(window, |_| false)?;
        gaps.into_iter().try_for_each(|(start, count)| erase(window, start, count))
    }

    fn of(&self, tenant: &TenantId) -> impl Iterator<Item = &Program> {
        self.loaded.values().filter(move |it| it.tenant == *tenant).map(|it| &it.program)
    }

    fn words_of(&self, tenant: &TenantId) -> u64 {
        self.of(tenant).map(|it| u64::from(it.instructions)).sum()
    }
}

impl Loaded {
    fn is(&self, caller: &Caller, name: &str) -> bool {
        self.tenant == caller.tenant && self.program.name.eq_ignore_ascii_case(name)
    }
}

/// A limit that the hardware cannot count to is as high as it can.
fn limit<const BITS: usize>(caller: &Caller, quota: &Quota) -> U<BITS> {
    U::new(u128::from(caller.limit(quota).unwrap_or(u64::MAX)).min((1 << BITS) - 1))
}

fn erase(window: &mut Window, first: u16, count: u32) -> Outcome {
    let (last, tag) = (first + (count - 1) as u16, Tag { serial: 0, tenant: U::ZERO });
    window.command(abi::STORE, Store { first, last, tag, instruction: Instruction::VACANT })
}
