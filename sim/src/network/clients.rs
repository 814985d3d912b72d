//! The clients' side of the link: their timers, and their turns on the wire.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::rc::Rc;

use super::NODE;
use super::cable::Cable;
use crate::rnic::{Rnic, RnicConfig};
use crate::time::{Picos, SimClock};
use crate::wire::{BROADCAST, Body, Frame, Host, Mac};

/// The addresses of the client with this index, which count up from the node's.
pub fn client_host(index: usize) -> Host {
    let number = index as u32 + 2;
    let [a, b, c, d] = number.to_be_bytes();
    Host { mac: [2, 0, a, b, c, d], ip: (NODE.ip.to_bits() - 1 + number).into() }
}

/// The index that a client with this address would have.
pub(crate) fn client_index(ip: Ipv4Addr) -> usize {
    ip.to_bits().wrapping_sub(client_host(0).ip.to_bits()) as usize
}

/// All RNICs. One is visited only when it has something to do, so idle ones cost nothing.
#[derive(Default)]
pub(super) struct Clients {
    clock: SimClock,
    all: Vec<Client>,
    by_mac: BTreeMap<Mac, usize>,
    deadlines: BTreeSet<(Picos, usize)>,
    /// Whom other clients can reach.
    pub have_peers: BTreeSet<usize>,
    /// Who waits for the wire.
    line: IndexQueue,
    /// Whom software has given work.
    doorbells: Rc<RefCell<IndexQueue>>,
    /// Who has completions that software has not been told of.
    pub interrupts: IndexQueue,
}

struct Client {
    rnic: Rnic,
    cable: Cable,
    deadline: Option<Picos>,
}

impl Clients {
    pub fn add(&mut self, config: RnicConfig, clock: SimClock) -> Rnic {
        let index = self.all.len();
        self.clock = clock.clone();
        let rnic = Rnic::new(client_host(index), config, clock);
        let doorbells = Rc::clone(&self.doorbells);
        rnic.set_doorbell(move || doorbells.borrow_mut().push(index));
        self.by_mac.insert(rnic.host().mac, index);
        self.all.push(Client {
            rnic: rnic.clone(),
            cable: Cable::new(config.distance),
            deadline: None,
        });
        rnic
    }

    pub fn rnics(&self) -> impl Iterator<Item = &Rnic> {
        self.all.iter().map(|client| &client.rnic)
    }

    #[inline]
    pub fn doorbell_rang(&self) -> bool {
        !self.doorbells.borrow().is_empty()
    }

    pub fn answer_doorbells(&mut self) {
        let doorbells = Rc::clone(&self.doorbells);
        while let Some(index) = doorbells.borrow_mut().pop() {
            self.visit(index);
        }
    }

    pub fn next_deadline(&self) -> Picos {
        self.deadlines.first().map_or(Picos::NEVER, |&(time, _)| time)
    }

    pub fn meet_deadline(&mut self) {
        if let Some(&(_, index)) = self.deadlines.first() {
            self.visit(index);
        }
    }

    pub fn want_wire(&self) -> bool {
        !self.line.is_empty()
    }

    /// Takes the client whose turn on the wire is next. Only a visit puts it back in line.
    pub fn next_in_line(&mut self) -> Option<usize> {
        self.line.pop()
    }

    /// Gives a client its turn. It may have nothing to send after all.
    pub fn transmit(&mut self, index: usize) -> Option<Vec<u8>> {
        let Client { rnic, cable, .. } = &mut self.all[index];
        let is_near = cable.delay == Picos::ZERO;
        let frame = if is_near { rnic.transmit() } else { cable.take_frame(self.clock.get()) };
        self.visit(index);
        frame
    }

    /// The clients that a frame addresses.
    pub fn receivers(&self, frame: &[u8]) -> Range<usize> {
        match frame.first_chunk() {
            Some(&BROADCAST) => 0..self.all.len(),
            mac => mac.and_then(|mac| self.by_mac.get(mac)).map_or(0..0, |&only| only..only + 1),
        }
    }

    /// The other client that a client's frame is for, if it is not for the node.
    pub fn neighbour_for(&self, frame: &[u8]) -> Option<usize> {
        match frame.first_chunk()? {
            &BROADCAST => {
                let Body::Arp(arp) = Frame::parse(frame).ok()?.body else { return None };
                Some(client_index(arp.target.ip)).filter(|index| self.have_peers.contains(index))
            }
            mac => self.by_mac.get(mac).copied().filter(|index| self.have_peers.contains(index)),
        }
    }

    pub fn deliver(&mut self, index: usize, frame: &[u8]) {
        if self.all[index].cable.delay > Picos::ZERO {
            return self.deliver_at(index, self.clock.get(), frame.to_vec());
        }
        self.all[index].rnic.receive(frame);
        self.visit(index);
    }

    /// The same for a frame that reaches the client's cable at `time`.
    pub fn deliver_at(&mut self, index: usize, time: Picos, frame: Vec<u8>) {
        self.all[index].cable.carry(time, frame);
        self.visit(index);
    }

    /// Lets a client do what has fallen due, and notes what it waits for.
    pub fn visit(&mut self, index: usize) {
        let (client, now) = (&mut self.all[index], self.clock.get());
        client.cable.advance(now, &client.rnic);
        let mut status = client.rnic.catch_up();
        status.deadline = status.deadline.into_iter().chain(client.cable.next_event(now)).min();
        if client.cable.delay > Picos::ZERO {
            status.wants_wire = client.cable.has_frame(now);
        }
        if status.wants_wire {
            self.line.push(index);
        }
        if status.has_new_completions {
            self.interrupts.push(index);
        }
        if status.deadline != client.deadline {
            if let Some(old) = std::mem::replace(&mut client.deadline, status.deadline) {
                self.deadlines.remove(&(old, index));
            }
            self.deadlines.extend(status.deadline.map(|new| (new, index)));
        }
    }
}

/// A first-in, first-out queue that holds each index at most once.
#[derive(Default)]
pub(super) struct IndexQueue {
    order: VecDeque<usize>,
    is_queued: Vec<bool>,
}

impl IndexQueue {
    fn push(&mut self, index: usize) {
        if self.is_queued.len() <= index {
            self.is_queued.resize(index + 1, false);
        }
        if !std::mem::replace(&mut self.is_queued[index], true) {
            self.order.push_back(index);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<usize> {
        self.order.pop_front().inspect(|&index| self.is_queued[index] = false)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
