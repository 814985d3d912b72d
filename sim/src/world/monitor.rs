//! Measures requests at their clients, at the node's port, and by the node's trace.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dpu_abi::raap::{Completion, RequestHeader};
use dpu_abi::trace::Point;
use dpu_client_core::{Ack, CallError, Status};
use dpu_protocol::handshake::Grant;
use hdl_gen::Bundle;

use super::Result;
use super::fairness::Contest;
use super::report::Samples;
use super::split::{Split, Splits};
use super::timeline::{Stages, Timeline};
use super::trace::Sighting;
use crate::network::{Direction, client_index, wire_time};
use crate::time::Picos;
use crate::wire::{Body, Frame, Opcode, Packet, Psn};

/// It keeps one record for each credit, so its memory does not grow with the run.
#[derive(Default)]
pub(super) struct Monitor {
    connections: BTreeMap<usize, Connection>,
    /// The latest client of each of the node's connections.
    clients: HashMap<u16, usize>,
    /// The client and the credit of the call in each slot.
    calls: HashMap<u16, (usize, usize)>,
    pub link_delay: Picos,
    timeline: Option<Timeline>,
    /// The first posting, and the latest ack.
    busy: Option<(Picos, Picos)>,
    /// Rises with each posting, each ack, and each request packet of the node that is no resend.
    pub progress: u64,
    pub written_bytes: u64,
    pub client_latency: Samples,
    pub node_latency: Samples,
    pub splits: Splits,
    pub contest: Contest,
    /// The clients whose requests count only as progress.
    pub left_out: BTreeSet<usize>,
}

struct Connection {
    mtu: u32,
    /// That of the node's first packet, on each queue pair.
    first_psn: Psn,
    /// The node has sent all PSNs before this one, by the number of the client's queue pair.
    next_psns: BTreeMap<u32, Psn>,
    credits: Vec<Track>,
}

/// The request that a credit carries, or will carry next.
#[derive(Clone, Default)]
struct Track {
    sequence: u32,
    stages: Stages,
    input_rkey: Option<u32>,
    /// The PSN of the last response to its latest READ.
    last_data_psn: Option<Psn>,
}

impl Monitor {
    pub fn new(timeline: Option<Timeline>) -> Self {
        Self { timeline, ..Self::default() }
    }

    pub fn watch(&mut self, client: usize, grant: &Grant, credits: usize) {
        let (mtu, first_psn) = (grant.peer.mtu.bytes() as u32, Psn::new(grant.peer.receive_psn));
        let credits = vec![Track::default(); credits];
        self.connections
            .insert(client, Connection { mtu, first_psn, next_psns: BTreeMap::new(), credits });
        self.clients.insert(grant.connection, client);
    }

    /// Notes what the node's trace shows. A call that is delivered again counts from then.
    pub fn sight(&mut self, Sighting { point, slot, caller, time }: Sighting) -> Option<()> {
        if point == Point::Admitted {
            self.calls.remove(&slot);
            self.calls.insert(slot, (*self.clients.get(&caller.connection)?, caller.credit.into()));
        }
        let &(client, credit) = self.calls.get(&slot)?;
        let stages = &mut self.connections.get_mut(&client)?.credits.get_mut(credit)?.stages;
        match point {
            Point::Admitted => stages.admitted = Some(time),
            Point::Delivered(_) => stages.delivered = Some(time),
            Point::Answered(_) => stages.answered = Some(time),
            Point::Posted => {
                stages.posted = Some(time);
                self.calls.remove(&slot);
            }
        }
        Some(())
    }

    /// Notes a frame whose first bit passes the port at `time`.
    pub fn see(&mut self, direction: Direction, time: Picos, frame: &[u8]) {
        let Ok(Frame { body: Body::Roce(ip, packet), .. }) = Frame::parse(frame) else { return };
        let client = if direction == Direction::ToNode { ip.source } else { ip.destination };
        let Some(connection) = self.connections.get_mut(&client_index(client)) else { return };
        // Following READs searches all credits, so it is done only when it is wanted.
        let follows_reads = self.timeline.is_some();
        match (direction, packet.bth.opcode) {
            (Direction::ToNode, Opcode::UD_SEND) => connection.request(time, packet.payload),
            (Direction::ToNode, Opcode::READ_LAST | Opcode::READ_ONLY) if follows_reads => {
                connection.read_ends(time, packet.bth.psn);
            }
            (Direction::FromNode, opcode) if connection.is_new(&packet) => {
                self.progress += 1;
                self.written_bytes += packet.payload.len() as u64;
                self.contest.written(client_index(client), packet.payload.len());
                match (packet.immediate, packet.reth) {
                    (Some(immediate), _) => {
                        connection.final_write(time, wire_time(frame.len()), immediate);
                    }
                    (None, Some(reth)) if opcode == Opcode::READ_REQUEST && follows_reads => {
                        connection.read(time, packet.bth.qpn, reth.rkey);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub fn posted(&mut self, client: usize, now: Picos) {
        self.progress += 1;
        if self.left_out.contains(&client) {
            return;
        }
        self.contest.posted(client);
        self.busy.get_or_insert((now, now));
    }

    pub fn acked(&mut self, client: usize, ack: &Ack, now: Picos) {
        self.progress += 1;
        if self.left_out.contains(&client) {
            return;
        }
        self.contest.acked(client);
        self.busy = self.busy.map(|(first, _)| (first, now));
        let connection = self.connections.get_mut(&client);
        let stages = connection.zip(ack.credit).map_or_else(Stages::default, |(it, credit)| {
            let track = &mut it.credits[usize::from(credit)];
            let next = Track { sequence: track.sequence.wrapping_add(1), ..Track::default() };
            std::mem::replace(track, next).stages
        });
        let split = Split::of(&stages, ack.latency.into(), self.link_delay);
        // A miss is an answer too.
        if matches!(ack.result, Ok(_) | Err(CallError::Status(Status::NotFound))) {
            self.client_latency.add(ack.latency.into());
            split.iter().for_each(|split| self.splits.add(split));
            if let Some((arrived, sent)) = stages.arrived.zip(stages.final_write) {
                self.node_latency.add(sent.max(arrived) - arrived);
            }
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.add(client, ack, &stages, split, now);
        }
    }

    pub fn span(&self) -> Picos {
        self.busy.map_or(Picos::ZERO, |(first, last)| last - first)
    }

    pub fn close_timeline(&mut self) -> Result<()> {
        self.timeline.take().map_or(Ok(()), Timeline::finish)
    }
}

impl Connection {
    fn request(&mut self, time: Picos, payload: &[u8]) {
        let Some(header) = RequestHeader::from_bytes(payload) else { return };
        let Some(track) = self.credits.get_mut(usize::from(header.credit)) else { return };
        // A request may go on with another round, and has one ack for all.
        if track.stages.final_write.is_some() && header.sequence == track.sequence.wrapping_add(1) {
            (track.sequence, track.stages.final_write) = (header.sequence, None);
        }
        if track.sequence == header.sequence {
            track.stages.arrived.get_or_insert(time);
            track.input_rkey = (header.input.length > 0).then_some(header.input.rkey);
        }
    }

    /// Whether a packet of the node is a request that it has not sent before.
    fn is_new(&mut self, packet: &Packet) -> bool {
        let (opcode, psn) = (packet.bth.opcode, packet.bth.psn);
        let next_psn = self.next_psns.entry(packet.bth.qpn).or_insert(self.first_psn);
        if opcode.is_response() || psn.is_before(*next_psn) {
            return false;
        }
        let read = packet.reth.filter(|_| opcode == Opcode::READ_REQUEST);
        *next_psn = psn + read.map_or(1, |reth| reth.length.div_ceil(self.mtu).max(1));
        true
    }

    /// Notes the READ that took the latest PSNs.
    fn read(&mut self, time: Picos, qpn: u32, rkey: u32) {
        if let Some(track) = self.credits.iter_mut().find(|it| it.input_rkey == Some(rkey)) {
            track.stages.first_read.get_or_insert(time);
            track.last_data_psn = Some(self.next_psns[&qpn].previous());
        }
    }

    fn read_ends(&mut self, time: Picos, psn: Psn) {
        if let Some(track) = self.credits.iter_mut().find(|it| it.last_data_psn == Some(psn))
            && track.stages.final_write.is_none()
        {
            track.stages.last_data = Some(time);
        }
    }

    fn final_write(&mut self, time: Picos, takes: Picos, immediate: u32) {
        if let Some(completion) = Completion::from_bytes(&immediate.to_le_bytes())
            && let Some(track) = self.credits.get_mut(completion.credit.get() as usize)
        {
            track.stages.final_write.get_or_insert(time);
            track.stages.final_write_takes = takes;
        }
    }
}

#[cfg(test)]
mod tests {
    use dpu_abi::raap::{RemoteBuffer, Status};
    use hdl_gen::U;

    use super::*;
    use crate::network::{NODE, client_host};
    use crate::wire::{Aeth, Deth, Reth};

    #[test]
    fn stages_ignore_resends_and_the_credits_former_requests() {
        let folder = tempfile::tempdir().unwrap();
        let mut monitor = Monitor::new(Some(Timeline::create(&folder.path().join("t")).unwrap()));
        let credits = vec![Track { sequence: 5, ..Track::default() }; 2];
        let start = Psn::new(0xff_fffe);
        monitor.connections.insert(
            0,
            Connection { mtu: 256, first_psn: start, next_psns: BTreeMap::new(), credits },
        );

        let input = RemoteBuffer { address: 0, rkey: 9, length: 600 };
        let [stale, header] = [4, 5]
            .map(|sequence| RequestHeader { credit: 1, sequence, input, ..Default::default() })
            .map(|header| header.to_bytes());
        let deth = Some(Deth { qkey: 0, source_qpn: 0 });
        let request = |payload| Packet { deth, payload, ..Packet::new(Opcode::UD_SEND, 0, start) };
        let reth = Some(Reth { address: 0, rkey: 9, length: 600 });
        let read = Packet { reth, ..Packet::new(Opcode::READ_REQUEST, 0, start) };
        let aeth = Some(Aeth { syndrome: Aeth::ACK, msn: 0 });
        let data = Packet { aeth, ..Packet::new(Opcode::READ_LAST, 0, start + 2) };
        let (credit, length) = (U::new(1), U::new(8));
        let completion = Completion { credit, status: Status::Ok, reserved: false, length };
        let immediate = Some(u32::from_le_bytes(completion.to_bytes().try_into().unwrap()));
        let write = Packet::new(Opcode::WRITE_ONLY_IMM, 0, start + 3);
        let write = Packet { reth, immediate, payload: &[0; 8], ..write };

        let requests = [request(&stale), request(&header), request(&header)];
        for (time, packet) in (0..).zip([&requests[..], &[read, read, data, write, write]].concat())
        {
            let (direction, frame) = match packet.reth {
                Some(_) => (Direction::FromNode, Frame::roce(NODE, client_host(0), packet)),
                None => (Direction::ToNode, Frame::roce(client_host(0), NODE, packet)),
            };
            monitor.see(direction, Picos(time), &frame.to_bytes());
        }
        let Stages { arrived, first_read, last_data, final_write, .. } =
            monitor.connections[&0].credits[1].stages;
        assert_eq!(
            [arrived, first_read, last_data, final_write],
            [1, 3, 5, 6].map(Picos).map(Some)
        );
        assert_eq!((monitor.progress, monitor.written_bytes), (2, 8));
    }
}
