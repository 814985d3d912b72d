//! The clients' software. Each runs only when it is called, interrupted, or due by its timer.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use dpu_client_core::{Ack, Client, Request, RequestId};
use dpu_protocol::Refusal;
use dpu_protocol::handshake::Grant;

use super::monitor::Monitor;
use super::timeline::Timeline;
use crate::network::{Network, client_index};
use crate::rnic::{Rnic, SimTransport};
use crate::time::{Picos, SimClock};

type Driver = Client<SimTransport>;

/// Names a client of one [`World`](super::World).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(usize);

impl ClientId {
    /// The index of its RNIC, as [`client_host`](crate::network::client_host) takes it. Clients
    /// count up from zero.
    pub fn index(self) -> usize {
        self.0
    }
}

pub(super) struct Clients {
    clock: SimClock,
    pub monitor: Rc<RefCell<Monitor>>,
    seats: BTreeMap<ClientId, Seat>,
    timers: BTreeSet<(Picos, ClientId)>,
    /// The first of `timers`, which every cycle asks for.
    next_timer: Picos,
    /// The acks that have not been taken, oldest first.
    acks: VecDeque<(ClientId, Ack)>,
    unfinished: usize,
    /// Whether an RNIC that has no driver here has had a completion.
    pub is_other_interrupted: bool,
}

struct Seat {
    /// Absent while it is checked out, to wait by itself.
    driver: Option<Driver>,
    missed_interrupt: bool,
    /// Why the agent has ended its session, until the driver has been told.
    dismissal: Option<Refusal>,
    timer: Option<Picos>,
    /// Until then its CPU computes, and takes no interrupt.
    free_at: Picos,
    rnic: Rnic,
    grant: Grant,
}

impl Clients {
    pub fn new(network: &mut Network, timeline: Option<Timeline>) -> Self {
        let monitor = Rc::new(RefCell::new(Monitor::new(timeline)));
        let tapped = Rc::clone(&monitor);
        network
            .add_tap(move |direction, time, frame| tapped.borrow_mut().see(direction, time, frame));
        Self {
            clock: network.clock().clone(),
            monitor,
            seats: BTreeMap::new(),
            timers: BTreeSet::new(),
            next_timer: Picos::NEVER,
            acks: VecDeque::new(),
            unfinished: 0,
            is_other_interrupted: false,
        }
    }

    pub fn add(&mut self, driver: Driver, rnic: Rnic, grant: Grant, credits: usize) -> ClientId {
        let id = ClientId(client_index(rnic.host().ip));
        self.monitor.borrow_mut().watch(id.0, &grant, credits);
        let (driver, free_at) = (Some(driver), Picos::ZERO);
        let seat = Seat {
            driver,
            missed_interrupt: false,
            dismissal: None,
            timer: None,
            free_at,
            rnic,
            grant,
        };
        self.seats.insert(id, seat);
        id
    }

    pub fn grant(&self, id: ClientId) -> &Grant {
        &self.seats[&id].grant
    }

    pub fn post(&mut self, id: ClientId, request: Request) -> RequestId {
        self.unfinished += 1;
        self.monitor.borrow_mut().posted(id.0, self.clock.get());
        self.call(id, |driver, now| driver.async_post_req(request, now))
    }

    /// Lets `act` use a driver at the present time, and polls it afterwards.
    pub fn call<R>(&mut self, id: ClientId, act: impl FnOnce(&mut Driver, Duration) -> R) -> R {
        let mut driver = self.check_out(id);
        let outcome = act(&mut driver, self.clock.get().into());
        self.check_in(id, driver, None);
        outcome
    }

    /// Its next poll is at the end of `span`.
    pub fn occupy(&mut self, id: ClientId, span: Picos) {
        let (driver, free_at) = (self.check_out(id), self.clock.get() + span);
        self.timers.insert((free_at, id));
        self.find_next_timer();
        let seat = self.seat(id);
        (seat.driver, seat.timer, seat.free_at) = (Some(driver), Some(free_at), free_at);
    }

    pub fn free_at(&self, id: ClientId) -> Picos {
        self.seats[&id].free_at
    }

    pub fn close(&mut self, id: ClientId) {
        self.call(id, Driver::close);
    }

    /// Tells the client that has `connection` why it has ended, as soon as its software runs.
    pub fn dismiss(&mut self, connection: u16, refusal: Refusal) {
        // Earlier holders of the connection have closed.
        let holder = self.seats.iter_mut().rev().find(|(_, it)| it.grant.connection == connection);
        if let Some((&id, seat)) = holder {
            seat.dismissal = Some(refusal);
            self.interrupt(id.0);
        }
    }

    pub fn is_dismissed(&self, id: ClientId) -> bool {
        self.seats[&id].dismissal.is_some()
    }

    pub fn close_all(&mut self) {
        let ids: Vec<_> = self.seats.keys().copied().collect();
        ids.into_iter().for_each(|id| self.close(id));
    }

    pub fn take_ack(&mut self, id: ClientId) -> Option<Ack> {
        let oldest = self.acks.iter().position(|(owner, _)| *owner == id)?;
        self.acks.remove(oldest).map(|(_, ack)| ack)
    }

    pub fn take_any_ack(&mut self) -> Option<(ClientId, Ack)> {
        self.acks.pop_front()
    }

    pub fn has_ack(&self) -> bool {
        !self.acks.is_empty()
    }

    /// How many requests have no ack yet.
    pub fn unfinished(&self) -> usize {
        self.unfinished
    }

    pub fn outstanding(&self) -> usize {
        self.unfinished + self.acks.len()
    }

    pub fn holding_buffers(&self) -> usize {
        self.seats.values().filter(|seat| seat.rnic.holds_buffers()).count()
    }

    /// Takes a driver out of the world's care.
    pub fn check_out(&mut self, id: ClientId) -> Driver {
        let seat = self.seat(id);
        let driver = seat.driver.take().expect("a driver is checked out by one caller at a time");
        if let Some(timer) = seat.timer.take() {
            self.timers.remove(&(timer, id));
        }
        self.find_next_timer();
        driver
    }

    /// Takes a driver back and polls it. `taken` is an ack that it has just given.
    pub fn check_in(&mut self, id: ClientId, mut driver: Driver, taken: Option<Ack>) {
        let now = self.clock.get();
        if let Some(refusal) = self.seat(id).dismissal.take() {
            driver.dismiss(refusal, now.into());
        }
        for ack in taken.into_iter().chain(std::iter::from_fn(|| driver.async_ack_req(now.into())))
        {
            self.monitor.borrow_mut().acked(id.0, &ack, now);
            self.unfinished -= 1;
            self.acks.push_back((id, ack));
        }
        let timer = driver.next_deadline().map(Picos::from);
        self.timers.extend(timer.map(|time| (time, id)));
        self.find_next_timer();
        let seat = self.seat(id);
        (seat.driver, seat.timer) = (Some(driver), timer);
    }

    /// Whether the RNIC of a driver that is checked out has had news since the last call.
    pub fn take_missed_interrupt(&mut self, id: ClientId) -> bool {
        std::mem::take(&mut self.seat(id).missed_interrupt)
    }

    /// Serves the RNIC of this index. Those of tests and of programs have no driver here.
    pub fn interrupt(&mut self, index: usize) {
        match self.seats.get_mut(&ClientId(index)) {
            Some(seat) if seat.free_at > self.clock.get() => {}
            Some(Seat { driver: Some(_), .. }) => self.poll(ClientId(index)),
            Some(seat) => seat.missed_interrupt = true,
            None => self.is_other_interrupted = true,
        }
    }

    #[inline]
    pub fn next_timer(&self) -> Picos {
        self.next_timer
    }

    pub fn meet_timers(&mut self) {
        while let Some(&(_, id)) = self.timers.first().filter(|timer| timer.0 <= self.clock.get()) {
            self.poll(id);
        }
    }

    fn poll(&mut self, id: ClientId) {
        let driver = self.check_out(id);
        self.check_in(id, driver, None);
    }

    fn find_next_timer(&mut self) {
        self.next_timer = self.timers.first().map_or(Picos::NEVER, |&(time, _)| time);
    }

    fn seat(&mut self, id: ClientId) -> &mut Seat {
        self.seats.get_mut(&id).expect("a client belongs to the world that connected it")
    }
}
