//! The accelerators' drivers, and when the agent calls them.

use dpu_abi::registers::HOST_HALVES;
use dpu_driver::{
    Caller, Control, Driver, HostHalf, HostHalves, Outcome, Reason, RegisterBus, Registers,
    TenantId, Value, Window, in_window,
};

use super::{Agent, AgentError, Result};

/// As JSON. It leaves room for the rest of the message.
const MAX_ANSWER_BYTES: usize = 4000;

/// An accelerator that has a host half.
pub(super) struct Driven {
    index: u8,
    half: HostHalf,
    pub driver: Box<dyn Driver>,
}

impl Driven {
    fn calls(&self) -> impl Iterator<Item = &'static str> {
        let HostHalf { calls, releases, .. } = self.half;
        calls.iter().chain(releases.iter().filter(|name| !calls.contains(name))).copied()
    }
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    pub fn host_halves(&self) -> &HostHalves {
        &self.host_halves
    }

    /// The accelerator that one must be allowed to make a control call; none for a release.
    pub fn needed_for(&self, call: &Control) -> Result<Option<&str>> {
        let driven = &self.drivers[self.driver_for(call)?];
        Ok((!driven.half.releases.contains(&call.name())).then(|| self.name_of(driven)))
    }

    /// Has a driver do a control call of a connection.
    pub fn control(&mut self, connection: u16, call: &Control) -> Result<Value> {
        let place = self.driver_for(call)?;
        let held = self.books.callers.get(&connection).cloned();
        let (caller, allowed) = held.ok_or(AgentError::UnknownConnection(connection))?;
        let outcome = match allowed.contains(&self.drivers[place].index) {
            true => self.drive(place, |driver, window| driver.control(window, &caller, call)),
            false => self.needed_for(call)?.map_or(Ok(Value::Null), |name| {
                let problem = format!("the connection may not call the accelerator `{name}`");
                Err(Reason::Forbidden.because(problem))
            }),
        };
        let outcome = outcome.and_then(|answer| {
            let problem = format!("the driver's answer has more than {MAX_ANSWER_BYTES} bytes");
            let fits = answer.to_string().len() <= MAX_ANSWER_BYTES;
            if fits { Ok(answer) } else { Err(Reason::NodeFailed.because(problem)) }
        });
        if let (Ok(answer), Some(standing)) = (&outcome, self.books.standing.get_mut(&connection)) {
            standing.progress.calls += 1;
            standing.progress.had_value = !answer.is_null();
        }
        self.record(connection)?;
        Ok(outcome?)
    }

    /// Has the drivers erase what these tenants hold. Revoke their connections first. After an
    /// error, do it again.
    pub fn revoke_tenants(&mut self, tenants: &[TenantId]) -> Result<()> {
        let revoked = self.each_driver(|driver, window| driver.revoke(window, tenants));
        revoked.and(self.record_fixtures())
    }

    /// The accelerators' counters, each named after its accelerator and then itself.
    pub fn accelerator_counters(&mut self) -> Result<Vec<(String, u64)>> {
        let mut counts = Vec::new();
        for Driven { index, half, .. } in &self.drivers {
            for &(name, register) in &half.counters {
                let name = format!("{}_{name}", self.accelerators[usize::from(*index)]);
                counts.push((name, self.bus.count(in_window(*index, register))?));
            }
        }
        Ok(counts)
    }

    /// Lets `act` use every driver. One that fails does not keep the others from their turn.
    pub fn each_driver<T>(
        &mut self,
        mut act: impl FnMut(&mut dyn Driver, &mut Window) -> Outcome<T>,
    ) -> Result<Vec<T>> {
        let outcomes = Vec::from_iter((0..self.drivers.len()).map(|it| self.drive(it, &mut act)));
        Ok(outcomes.into_iter().collect::<Outcome<_>>()?)
    }

    /// Makes a new driver for each accelerator that has a host half.
    pub(super) fn make_drivers(&mut self) -> Result<()> {
        let needed = self.bus.get(HOST_HALVES)?;
        self.drivers.clear();
        for (index, name) in (0..).zip(&self.accelerators) {
            match self.host_halves.of(name).cloned() {
                Some(half) => self.drivers.push(Driven { index, driver: (half.driver)(), half }),
                // Nobody would erase what the right agent's clients have left in it.
                None if needed >> index & 1 == 1 => return Err(AgentError::NoDriver(name.clone())),
                None => {}
            }
        }
        Ok(())
    }

    /// Sets a connection up in its `accelerators`, and takes out those that have no room for it: a
    /// tenant must not be turned away for one that it does not use.
    pub(super) fn connect_drivers(
        &mut self,
        caller: &Caller,
        accelerators: &mut Vec<(String, u8)>,
    ) -> Result<()> {
        self.declined.clear();
        self.disconnect_drivers(caller.connection)?;
        for place in 0..self.drivers.len() {
            let index = self.drivers[place].index;
            let Some(wanted) = accelerators.iter().position(|it| it.1 == index) else { continue };
            match self.drive(place, |driver, window| driver.connect(window, caller)) {
                Err(refusal) if refusal.reason == Reason::Exhausted && accelerators.len() > 1 => {
                    let (name, _) = accelerators.remove(wanted);
                    self.declined.push(format!("it may not call `{name}`: {refusal}"));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    pub(super) fn disconnect_drivers(&mut self, connection: u16) -> Result<()> {
        self.each_driver(|driver, window| driver.disconnect(window, connection)).map(drop)
    }

    /// What a grant says of the errors of its `accelerators`.
    pub(super) fn errors_of(&self, accelerators: &[(String, u8)]) -> Vec<(u8, u32, String)> {
        let granted =
            self.drivers.iter().filter(|it| accelerators.iter().any(|own| own.1 == it.index));
        let errors = granted.flat_map(|it| it.half.errors.iter().map(|error| (it.index, error)));
        errors.map(|(index, &(code, message))| (index, code, message.into())).collect()
    }

    fn driver_for(&self, call: &Control) -> Result<usize> {
        let named = call.accelerator().map(|name| self.index_of(name));
        // The client wrote the name, so it must reach no log.
        let absent = |_| Reason::Invalid.because("the node has no accelerator of that name");
        let named = named.transpose().map_err(absent)?;
        let is_meant = |it: &Driven| named.is_none_or(|index| index == it.index);
        let has_it = |it: &Driven| is_meant(it) && it.calls().any(|name| name == call.name());
        self.drivers.iter().position(has_it).ok_or_else(|| {
            let meant = self.drivers.iter().filter(|it| is_meant(it));
            let known = Vec::from_iter(meant.flat_map(Driven::calls)).join(", ");
            let problem = format!("the agent does not know this call, only these: [{known:.1000}]");
            Reason::Unsupported.because(problem).into()
        })
    }

    pub(super) fn name_of(&self, driven: &Driven) -> &str {
        &self.accelerators[usize::from(driven.index)]
    }

    pub(super) fn drive<T>(
        &mut self,
        place: usize,
        act: impl FnOnce(&mut dyn Driver, &mut Window) -> T,
    ) -> T {
        let Driven { index, driver, .. } = &mut self.drivers[place];
        act(
            &mut **driver,
            &mut Window::new(&mut &mut self.bus, *index, &self.sizes, &mut *self.random),
        )
    }
}
