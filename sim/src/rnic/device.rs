//! The RNIC's port: it sorts arriving frames, and shares the wire among the queue pairs.

use std::collections::VecDeque;
use std::net::Ipv4Addr;

use dpu_host_driver::transport::Completion;

use super::connection::{Connection, Qp, Service};
use super::memory::RegionNames;
use super::neighbours::Neighbours;
use super::responder::Context;
use super::{Counters, Discard, RnicConfig, Violation};
use crate::time::{Picos, SimClock};
use crate::wire::{Arp, BROADCAST, Body, Deth, Frame, Host, Opcode, Packet, ParseError};

pub(super) struct Device {
    pub host: Host,
    pub config: RnicConfig,
    pub clock: SimClock,
    pub counters: Counters,
    pub connections: Vec<Connection>,
    pub neighbours: Neighbours,
    pub region_names: RegionNames,
    /// Whether a completion has become visible since this was last cleared.
    pub interrupt: bool,
    /// Tells the network that software has given the RNIC work.
    pub doorbell: Box<dyn Fn()>,
    /// Accesses to host memory under way. All take equally long, so they end in order.
    accesses: VecDeque<(Picos, Wake)>,
    /// The queue pairs that wait for the wire, in the order of their turns.
    line: VecDeque<Qp>,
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
            interrupt: false,
            doorbell: Box::new(|| ()),
            accesses: VecDeque::new(),
            line: VecDeque::new(),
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
                if let Err(violation) = self.receive_roce(ip.source, &packet) {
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

    fn receive_roce(&mut self, source: Ipv4Addr, packet: &Packet) -> Result<(), Violation> {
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
            Service::Rc if bth.opcode.is_rc() => return self.receive_rc(qp, source, packet),
            Service::Rc if bth.opcode == Opcode::CNP => {}
            Service::Ud if bth.opcode.has_deth() => {}
            _ => return Err(Violation::UnknownQp),
        }
        self.counters.discard(Discard::NoListener);
        Ok(())
    }

    fn receive_rc(&mut self, qp: Qp, source: Ipv4Addr, packet: &Packet) -> Result<(), Violation> {
        let connection = &mut self.connections[qp.connection];
        let (Some(responder), false) = (&mut connection.responder, connection.failed) else {
            self.counters.discard(Discard::QpNotReady);
            return Ok(());
        };
        if source != responder.peer.ip {
            return Err(Violation::WrongSource);
        }
        if packet.bth.opcode.is_response() {
            return Err(Violation::UnexpectedResponse);
        }
        let mut context = Context {
            config: &self.config,
            counters: &mut self.counters,
            memory: &mut connection.memory,
            posted_receives: &mut connection.posted_receives,
            ready_at: self.clock.get() + self.config.memory_latency,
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

    fn complete(&mut self, connection: usize, completion: Completion) {
        let visible_at = self.access_memory(Wake::Software);
        let connection = &mut self.connections[connection];
        connection.completions.push_back((visible_at, completion));
        if let Completion::Failed(_) = completion {
            connection.fail(visible_at);
        }
    }

    /// Does all that has fallen due, short of sending.
    pub fn catch_up(&mut self) {
        let now = self.clock.get();
        while let Some((_, wake)) = self.accesses.pop_front_if(|(end, _)| *end <= now) {
            match wake {
                Wake::Sender(qp) => self.join_line(qp),
                Wake::Software => self.interrupt = true,
            }
        }
        for ip in self.neighbours.retry(now) {
            self.give_up_on(ip);
        }
    }

    fn give_up_on(&mut self, ip: Ipv4Addr) {
        let mut lost = 0;
        for connection in &mut self.connections {
            lost += connection.datagrams.iter().filter(|datagram| datagram.peer.ip == ip).count();
            connection.datagrams.retain(|datagram| datagram.peer.ip != ip);
            if let Some(responder) = connection.responder.as_mut().filter(|rc| rc.peer.ip == ip) {
                lost += responder.abandon();
            }
        }
        (0..lost).for_each(|_| self.counters.discard(Discard::Unreachable));
        self.wake_all();
    }

    fn wake_all(&mut self) {
        for connection in 0..self.connections.len() {
            self.join_line(Qp::ud(connection));
            self.join_line(Qp::rc(connection));
        }
    }

    fn join_line(&mut self, qp: Qp) {
        let connection = &mut self.connections[qp.connection];
        if connection.is_ready(qp.service, self.clock.get())
            && !std::mem::replace(&mut connection.in_line[qp.service as usize], true)
        {
            self.line.push_back(qp);
        }
    }

    pub fn wants_wire(&self) -> bool {
        !self.line.is_empty() || self.neighbours.has_frame()
    }

    pub fn next_deadline(&self) -> Option<Picos> {
        let access = self.accesses.front().map(|&(end, _)| end);
        access.into_iter().chain(self.neighbours.next_deadline()).min()
    }

    pub fn transmit(&mut self) -> Option<Vec<u8>> {
        let frame = loop {
            self.catch_up();
            if let Some(frame) = self.neighbours.next_frame() {
                break frame;
            }
            let qp = self.line.pop_front()?;
            self.connections[qp.connection].in_line[qp.service as usize] = false;
            let frame = match qp.service {
                Service::Ud => self.next_datagram(qp),
                Service::Rc => self.next_response(qp),
            };
            // Without a frame it waits for ARP or for memory, either of which wakes it again.
            if let Some(frame) = frame {
                self.join_line(qp);
                break frame;
            }
        };
        self.counters.tx_frames += 1;
        Some(frame)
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

    fn next_response(&mut self, qp: Qp) -> Option<Vec<u8>> {
        let (now, connection) = (self.clock.get(), &mut self.connections[qp.connection]);
        let responder = connection.responder.as_mut()?;
        let to = self.neighbours.resolve(responder.peer.ip, now)?;
        match responder.next_packet(now, &connection.memory, &self.config, &mut self.counters) {
            Ok(packet) => Some(Frame::roce(self.host, to, packet?).to_bytes()),
            Err(fault) => {
                if !connection.failed {
                    self.complete(qp.connection, Completion::Failed(fault));
                }
                self.next_response(qp)
            }
        }
    }
}
