//! The RNIC's port: it sorts arriving frames, and shares the wire among the queue pairs.

use std::collections::{BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::rc::Rc;

use dpu_client_core::transport::Completion;

use super::connection::{Connection, Qp, Service};
use super::memory::RegionNames;
use super::neighbours::Neighbours;
use super::requester::Failure;
use super::responder::Context;
use super::shared_port::Share;
use super::{Arrival, Counters, Discard, Event, RnicConfig, Violation, dcqcn};
use crate::time::{Picos, SimClock};
use crate::wire::{Arp, BROADCAST, Body, Deth, Frame, Host, Ipv4, Opcode, Packet, ParseError};

pub(super) struct Device {
    pub host: Host,
    pub config: RnicConfig,
    pub clock: SimClock,
    pub counters: Counters,
    pub connections: Vec<Connection>,
    pub neighbours: Neighbours,
    pub region_names: RegionNames,
    /// The events of all plain queue pairs, each with the time from which software can see it.
    pub events: VecDeque<(Picos, u32, Event)>,
    /// Whether a completion has become visible since this was last cleared.
    pub interrupt: bool,
    /// Tells the network that software has given the RNIC work.
    pub doorbell: Box<dyn Fn()>,
    /// Its part of a port, unless it has one to itself.
    pub share: Option<Share>,
    /// Accesses to host memory under way. All take equally long, so they end in order.
    accesses: VecDeque<(Picos, Wake)>,
    /// The connections that wait for a time.
    alarms: BTreeSet<(Picos, usize)>,
    /// The queue pairs that wait for the wire, in the order of their turns.
    line: VecDeque<Qp>,
    /// CNPs, which pass that line and which no rate holds back.
    cnps: VecDeque<Vec<u8>>,
}

/// Who waits for an access to host memory.
#[derive(Clone, Copy)]
pub(super) enum Wake {
    Sender(Qp),
    Software,
}

impl Device {
    pub fn new(host: Host, config: RnicConfig, clock: SimClock) -> Self {
        Self {
            host,
            config,
            clock,
            counters: Counters::default(),
            connections: Vec::new(),
            neighbours: Neighbours::new(host),
            region_names: RegionNames::new(host.ip),
            events: VecDeque::new(),
            interrupt: false,
            doorbell: Box::new(|| ()),
            share: None,
            accesses: VecDeque::new(),
            alarms: BTreeSet::new(),
            line: VecDeque::new(),
            cnps: VecDeque::new(),
        }
    }

    /// Starts an access to host memory, and returns when it will end.
    pub fn access_memory(&mut self, wake: Wake) -> Picos {
        let end = self.clock.get() + self.config.memory_latency;
        self.accesses.push_back((end, wake));
        end
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.counters.rx_frames += 1;
        let frame = match Frame::parse(bytes) {
            Ok(frame) => frame,
            Err(ParseError::RoceLayout) => return self.counters.violation(Violation::Layout),
            Err(error) => return self.counters.discard(Discard::Unparsable(error)),
        };
        let is_for_us = frame.destination == self.host.mac;
        match frame.body {
            Body::Arp(arp)
                if arp.target.ip == self.host.ip
                    && (is_for_us || frame.destination == BROADCAST) =>
            {
                self.receive_arp(&frame, &arp);
            }
            Body::Roce(ip, packet) if is_for_us && ip.destination == self.host.ip => {
                if let Err(violation) = self.receive_roce(&ip, &packet) {
                    self.counters.violation(violation);
                }
            }
            Body::Echo(..) | Body::Udp(..) if is_for_us => {
                self.counters.discard(Discard::NoListener);
            }
            _ => self.counters.discard(Discard::NotAddressedHere),
        }
    }

    fn receive_arp(&mut self, frame: &Frame, arp: &Arp) {
        // ARP has no checksum, so without this a corrupted address would be cached for good.
        if arp.sender.mac != frame.source {
            self.counters.discard(Discard::InconsistentArp);
        } else if self.neighbours.receive(arp) {
            self.wake_all();
        }
    }

    fn receive_roce(&mut self, ip: &Ipv4, packet: &Packet) -> Result<(), Violation> {
        let bth = packet.bth;
        if bth.version != 0 {
            return Err(Violation::Version);
        }
        if bth.pkey & 0x7fff != 0x7fff {
            return Err(Violation::PartitionKey);
        }
        let qp = Qp::from_number(bth.qpn)
            .filter(|qp| qp.connection < self.connections.len())
            .ok_or(Violation::UnknownQp)?;
        match qp.service {
            Service::Rc if bth.opcode.is_rc() || bth.opcode == Opcode::CNP => {
                self.receive_rc(qp, ip, packet)?;
                self.attend(qp);
            }
            Service::Ud if packet.deth.is_some() => self.counters.discard(Discard::NoListener),
            _ => return Err(Violation::UnknownQp),
        }
        Ok(())
    }

    fn receive_rc(&mut self, qp: Qp, ip: &Ipv4, packet: &Packet) -> Result<(), Violation> {
        let (now, connection) = (self.clock.get(), &mut self.connections[qp.connection]);
        let (Some(responder), false) = (&mut connection.responder, connection.failed) else {
            self.counters.discard(Discard::QpNotReady);
            return Ok(());
        };
        if ip.source != responder.peer.ip {
            return Err(Violation::WrongSource);
        }
        if packet.bth.opcode == Opcode::CNP {
            self.counters.rx_cnps += 1;
            if self.config.obeys_cnps {
                connection.rate.receive_cnp(now);
            }
            return Ok(());
        }
        if ip.is_marked() {
            self.counters.ecn_marks += 1;
            if connection.rate.answers_mark(now, self.config.cnp_interval)
                && let Some(to) = self.neighbours.resolve(ip.source, now)
            {
                self.cnps.push_back(dcqcn::cnp(self.host, to, responder.peer.qpn));
            }
        }
        if packet.bth.opcode.is_response() {
            let requester = connection.requester.as_mut().ok_or(Violation::UnexpectedResponse)?;
            match requester.receive(packet, now, &mut self.counters) {
                Ok(()) => self.report_finished(qp.connection),
                Err(failure) => self.fail(qp.connection, Some(failure)),
            }
            return Ok(());
        }
        let memory = Rc::clone(&connection.memory);
        let mut context = Context {
            config: &self.config,
            counters: &mut self.counters,
            memory: &mut memory.borrow_mut(),
            receives: &mut connection.receives,
            accepts_sends: connection.is_plain,
            ready_at: now + self.config.memory_latency,
        };
        let completion = responder.receive(packet, &mut context);
        if responder.responds_at(context.ready_at) {
            self.access_memory(Wake::Sender(qp));
        }
        if let Some(completion) = completion {
            self.complete(qp.connection, completion);
        }
        Ok(())
    }

    /// Tells software, through the queue of its transport or the one that plain queue pairs share.
    fn complete(&mut self, index: usize, event: Event) {
        let visible_at = self.access_memory(Wake::Software);
        let is_fatal = matches!(event, Event::Refused(_));
        let connection = &mut self.connections[index];
        if connection.is_plain {
            self.events.push_back((visible_at, Qp::rc(index).number(), event));
        } else {
            connection.completions.push_back((visible_at, for_transport(event)));
        }
        if is_fatal {
            self.fail(index, None);
        }
    }

    fn report_finished(&mut self, index: usize) {
        let Some(requester) = &mut self.connections[index].requester else { return };
        for event in std::mem::take(&mut requester.finished) {
            self.complete(index, event);
        }
    }

    /// Puts an RC queue pair in its error state, or flushes what was posted since.
    pub fn fail(&mut self, index: usize, failure: Option<Failure>) {
        let connection = &mut self.connections[index];
        connection.failed = true;
        if let Some(requester) = &mut connection.requester {
            requester.flush(failure);
        }
        let unused = connection.receives.drain(..).count();
        self.report_finished(index);
        (0..unused).for_each(|_| self.complete(index, Event::ReceiveFlushed));
        self.attend(Qp::rc(index));
    }

    /// Does all that has fallen due, short of sending.
    pub fn catch_up(&mut self) {
        let now = self.clock.get();
        while let Some(frame) = self.share.as_mut().and_then(|share| share.take_arrival(now)) {
            self.receive(&frame);
        }
        while let Some((_, wake)) = self.accesses.pop_front_if(|(end, _)| *end <= now) {
            match wake {
                Wake::Sender(qp) => self.attend(qp),
                Wake::Software => self.interrupt = true,
            }
        }
        while let Some(&(_, index)) = self.alarms.first().filter(|alarm| alarm.0 <= now) {
            let requester = self.connections[index].requester.as_mut();
            match requester.map_or(Ok(()), |it| it.meet_deadline(now, &mut self.counters)) {
                Ok(()) => self.attend(Qp::rc(index)),
                Err(failure) => self.fail(index, Some(failure)),
            }
        }
        for ip in self.neighbours.retry(now) {
            self.give_up_on(ip);
        }
    }

    fn give_up_on(&mut self, ip: Ipv4Addr) {
        let (mut lost, mut stranded) = (0, Vec::new());
        for (index, connection) in self.connections.iter_mut().enumerate() {
            lost += connection.datagrams.iter().filter(|datagram| datagram.peer.ip == ip).count();
            connection.datagrams.retain(|datagram| datagram.peer.ip != ip);
            if let Some(responder) = connection.responder.as_mut().filter(|rc| rc.peer.ip == ip) {
                lost += responder.abandon();
                let requester = connection.requester.as_ref().filter(|it| it.unfinished() > 0);
                stranded.extend(requester.map(|requester| (index, requester.exhausted())));
            }
        }
        (0..lost).for_each(|_| self.counters.discard(Discard::Unreachable));
        stranded.into_iter().for_each(|(index, failure)| self.fail(index, Some(failure)));
        self.wake_all();
    }

    fn wake_all(&mut self) {
        for connection in 0..self.connections.len() {
            self.attend(Qp::ud(connection));
            self.attend(Qp::rc(connection));
        }
    }

    /// Puts a queue pair in line if it has something to send, and sets its alarm.
    pub fn attend(&mut self, qp: Qp) {
        let (now, connection) = (self.clock.get(), &mut self.connections[qp.connection]);
        if connection.is_ready(qp.service, now)
            && !std::mem::replace(&mut connection.in_line[qp.service as usize], true)
        {
            self.line.push_back(qp);
        }
        let alarm = connection.deadline(now);
        if alarm != connection.alarm {
            if let Some(old) = std::mem::replace(&mut connection.alarm, alarm) {
                self.alarms.remove(&(old, qp.connection));
            }
            self.alarms.extend(alarm.map(|new| (new, qp.connection)));
        }
    }

    pub fn wants_wire(&self) -> bool {
        self.has_frame() && self.port_busy_until().is_none()
    }

    fn port_busy_until(&self) -> Option<Picos> {
        self.share.as_ref().map(Share::may_send_at).filter(|&time| time > self.clock.get())
    }

    fn has_frame(&self) -> bool {
        !self.line.is_empty() || !self.cnps.is_empty() || self.neighbours.has_frame()
    }

    pub fn next_deadline(&self) -> Option<Picos> {
        let access = self.accesses.front().map(|&(end, _)| end);
        let alarm = self.alarms.first().map(|&(time, _)| time);
        let arrival = self.share.as_ref().and_then(Share::next_arrival);
        let turn = self.port_busy_until().filter(|_| self.has_frame());
        [access, alarm, self.neighbours.next_deadline(), arrival, turn].into_iter().flatten().min()
    }

    pub fn transmit(&mut self) -> Option<Vec<u8>> {
        let frame = self.port_busy_until().is_none().then(|| self.next_frame())??;
        self.share.iter().for_each(|share| share.send(self.clock.get(), &frame));
        Some(frame)
    }

    fn next_frame(&mut self) -> Option<Vec<u8>> {
        loop {
            self.catch_up();
            if let Some(frame) = self.neighbours.next_frame().or_else(|| self.cnps.pop_front()) {
                return Some(frame);
            }
            let qp = self.line.pop_front()?;
            self.connections[qp.connection].in_line[qp.service as usize] = false;
            let frame = match qp.service {
                Service::Ud => self.next_datagram(qp),
                Service::Rc => self.next_rc_frame(qp),
            };
            // Without a frame it waits for ARP or for memory, either of which wakes it again.
            if frame.is_some() {
                self.attend(qp);
                return frame;
            }
        }
    }

    fn next_datagram(&mut self, qp: Qp) -> Option<Vec<u8>> {
        let (now, connection) = (self.clock.get(), &mut self.connections[qp.connection]);
        let peer = connection.datagrams.front()?.peer;
        let to = self.neighbours.resolve(peer.ip, now)?;
        let datagram = connection.datagrams.pop_front_if(|next| next.ready_at <= now)?;
        let packet = Packet {
            deth: Some(Deth { qkey: peer.qkey, source_qpn: qp.number() }),
            payload: &datagram.payload,
            ..Packet::new(Opcode::UD_SEND, peer.qpn, connection.datagram_psn)
        };
        connection.datagram_psn = connection.datagram_psn + 1;
        Some(Frame::roce(self.host, to, packet).to_bytes())
    }

    /// Responses go before requests.
    fn next_rc_frame(&mut self, qp: Qp) -> Option<Vec<u8>> {
        let (now, connection) = (self.clock.get(), &mut self.connections[qp.connection]);
        let responder = connection.responder.as_mut()?;
        let to = self.neighbours.resolve(responder.peer.ip, now)?;
        let (counters, memory) = (&mut self.counters, Rc::clone(&connection.memory));
        let memory = memory.borrow();
        let packet = match responder.next_packet(now, &memory, counters) {
            Ok(Some(response)) => response,
            Ok(None) => connection.requester.as_mut()?.next_packet(now, counters)?,
            Err(fault) => {
                if !connection.failed {
                    self.complete(qp.connection, Event::Refused(fault));
                }
                return self.next_rc_frame(qp);
            }
        };
        let frame = dcqcn::markable(self.host, to, packet);
        connection.rate.send(now, frame.len());
        Some(frame)
    }
}

fn for_transport(event: Event) -> Completion {
    match event {
        Event::Received(Arrival::Write { length, immediate }) => {
            Completion::Received { immediate, length }
        }
        Event::ReceiveFlushed => Completion::Flushed,
        Event::Refused(fault) => Completion::Failed(fault),
        Event::Received(_) | Event::Finished { .. } => {
            unreachable!("a transport makes no RC requests, and accepts no SENDs")
        }
    }
}
