//! The node in the place of a Linux Soft-RoCE responder: given the same requests, it must give the
//! same replies.
//!
//! Replies are compared by opcode, QP, P_Key, PSN, syndrome, MSN, atomic result, payload and length.
//! The protocol leaves a responder these choices, and the comparison allows no other difference:
//!
//! - The IP ID, TOS and TTL, the UDP source port, MigReq, and the bytes of the pad.
//! - Whether to acknowledge a packet that has no AckReq. Linux does so for every duplicate.
//! - Whether a READ that is asked for again from its middle resumes with a First or an Only, as
//!   the specification has it, or with a Middle or a Last, as Linux does.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use dpu_sim::network::{NODE, client_host};
use dpu_sim::wire::{Aeth, Body, Frame, Host, Opcode, Packet, Psn, Reth};

use super::pcap::{self, Replayed, roce};

/// Through this queue pair the test gives the node's memory the contents that Linux's had.
const LOADER_QP: u32 = 0x300;
const MTU: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Reply {
    opcode: Opcode,
    qp: u32,
    partition: u16,
    psn: Psn,
    aeth: Option<Aeth>,
    original: Option<u64>,
    length: usize,
    payload: Vec<u8>,
}

impl Reply {
    fn of(frame: &[u8]) -> Self {
        let Packet { bth, aeth, original, payload, .. } = roce(frame).unwrap();
        let (opcode, qp, partition, psn) = (bth.opcode, bth.qpn, bth.pkey, bth.psn);
        let (length, payload) = (frame.len(), payload.to_vec());
        Self { opcode, qp, partition, psn, aeth, original, length, payload }
    }

    /// As the first reply to a READ that was asked for again, after one message in all.
    fn restart(&mut self) {
        if self.opcode == Opcode::READ_MIDDLE {
            (self.opcode, self.length) = (Opcode::READ_FIRST, self.length + 4);
            self.aeth = Some(Aeth { syndrome: Aeth::ACK, msn: 1 });
        } else {
            assert_eq!(std::mem::replace(&mut self.opcode, Opcode::READ_ONLY), Opcode::READ_LAST);
        }
    }
}

/// One side of a capture. Frames are numbered from 1, as in the captures' README.
struct Exchange {
    name: &'static str,
    frames: Vec<Vec<u8>>,
    node: Host,
    peer: Host,
    /// The requests, in the order in which they reached Linux.
    requests: Vec<usize>,
    replies: BTreeMap<usize, Reply>,
    /// ACKs of packets that did not ask for one.
    optional: BTreeSet<usize>,
    /// The rkey that is valid, if it is not the one that is used.
    rkey: Option<u32>,
}

impl Exchange {
    fn new(name: &'static str) -> Self {
        Self::between(name, NODE, client_host(0))
    }

    fn between(name: &'static str, node: Host, peer: Host) -> Self {
        let frames = pcap::capture(name);
        let (mut requests, mut replies) = (Vec::new(), BTreeMap::new());
        for (number, frame) in (1..).zip(&frames) {
            let opcode = roce(frame).map(|packet| packet.bth.opcode).filter(|it| it.is_rc());
            match (opcode.map(Opcode::is_response), frame[..6] == node.mac) {
                (Some(false), true) => requests.push(number),
                (Some(true), false) => drop(replies.insert(number, Reply::of(frame))),
                _ => {}
            }
        }
        Self { name, frames, node, peer, requests, replies, optional: BTreeSet::new(), rkey: None }
    }

    fn losing(mut self, request: usize) -> Self {
        self.requests.retain(|&number| number != request);
        self
    }

    fn with_optional(self, acks: impl IntoIterator<Item = usize>) -> Self {
        Self { optional: acks.into_iter().collect(), ..self }
    }

    fn restarting_at(mut self, reply: usize) -> Self {
        self.replies.get_mut(&reply).unwrap().restart();
        self
    }

    /// Linux's input and output lay 1 MiB apart under one rkey, which is more than the default SRAM
    /// spans. So the WRITE's address moves closer; no reply shows an address.
    fn with_buffers_together(mut self) -> Self {
        for bytes in &mut self.frames {
            let mut frame = Frame::parse(bytes).unwrap();
            if let Body::Roce(_, Packet { bth, reth: Some(reth), .. }) = &mut frame.body
                && bth.opcode.is_write()
            {
                reth.address -= 0xf_0000;
                *bytes = frame.to_bytes();
            }
        }
        self
    }

    fn packets(&self) -> impl Iterator<Item = Packet<'_>> {
        self.requests.iter().map(|number| roce(&self.frames[number - 1]).unwrap())
    }

    fn setup(&self) -> String {
        let first = self.packets().next().unwrap().bth;
        let mut setup = pcap::network_table(self.node) + &pcap::qp_table(LOADER_QP, self.peer);
        setup += &pcap::qp_table(first.qpn, self.peer);
        setup += &format!("recv_psn = {}\nmtu = {MTU}\n", first.psn.get());
        let mut regions = BTreeMap::new();
        for Reth { address, rkey, length } in self.packets().filter_map(target) {
            let (start, end) = regions.entry(self.rkey.unwrap_or(rkey)).or_insert((address, 0));
            (*start, *end) = (address.min(*start), (address + u64::from(length)).max(*end));
        }
        for (rkey, (start, end)) in regions.into_iter().filter(|(_, (start, end))| start < end) {
            setup += &pcap::region_table(rkey, start, end - start);
        }
        setup
    }

    /// The requests, each new READ and atomic after WRITEs of what Linux found in its memory.
    fn input(&self) -> Vec<Vec<u8>> {
        let (mut input, mut loaded, mut loader_psn) = (Vec::new(), BTreeSet::new(), Psn::new(0));
        for (request, number) in self.packets().zip(&self.requests) {
            let opcode = request.bth.opcode;
            let read = target(request).filter(|_| !opcode.is_write());
            for (index, start) in (0..).zip((0..read.map_or(0, |it| it.length)).step_by(MTU)) {
                let (read, psn) = (read.unwrap(), request.bth.psn + index);
                if !loaded.insert(psn.get()) {
                    continue;
                }
                let reply = self.replies.values().find(|reply| reply.psn == psn).unwrap();
                let data =
                    reply.original.map_or(reply.payload.clone(), |it| it.to_le_bytes().into());
                let (address, length) = (read.address + u64::from(start), data.len() as u32);
                let mut write = Packet::new(Opcode::WRITE_ONLY, LOADER_QP, loader_psn);
                (write.reth, write.payload) = (Some(Reth { address, length, ..read }), &data);
                input.push(Frame::roce(self.peer, self.node, write).to_bytes());
                loader_psn = loader_psn + 1;
            }
            input.push(self.frames[number - 1].clone());
        }
        input
    }

    fn check(self) {
        let input = pcap::spaced(Duration::from_micros(2), self.input());
        let replayed = Replayed::new(&self.setup(), &input, &[]);
        let ours = replayed.to_wire.iter().map(|(_, frame)| {
            let addresses = [&frame[..12], &frame[26..34]].concat();
            let (from, to) = (self.node, self.peer);
            assert_eq!(
                addresses,
                [&to.mac[..], &from.mac, &from.ip.octets(), &to.ip.octets()].concat()
            );
            Reply::of(frame)
        });
        let mut ours: VecDeque<_> = ours.filter(|reply| reply.qp != LOADER_QP).collect();
        let mut required = self.replies.len() - self.optional.len();
        assert_ne!(required, 0);
        for (number, linux) in &self.replies {
            if !self.optional.contains(number) {
                assert_eq!(ours.pop_front().as_ref(), Some(linux), "{}, frame {number}", self.name);
                required -= 1;
            } else if ours.len() > required && ours.front() == Some(linux) {
                ours.pop_front();
            }
        }
        assert_eq!(ours, [], "{}: replies that Linux did not send", self.name);
    }
}

/// The memory that a request names.
fn target(request: Packet<'_>) -> Option<Reth> {
    request.reth.or(request.atomic.map(|it| Reth { address: it.address, rkey: it.rkey, length: 8 }))
}

#[test]
fn writes_reads_sends_and_atomics_get_linux_s_replies() {
    for name in [
        "write_imm_zero_length",
        "perftest_write_bw",
        "perftest_read_bw",
        "perftest_send_bw",
        "perftest_atomic_fetch_add",
        "perftest_atomic_cmp_swap",
    ] {
        Exchange::new(name).check();
    }
}

#[test]
fn a_read_and_a_write_get_linux_s_replies_across_the_psn_wrap() {
    for name in ["dpu_direct_exchange", "psn_wrap_in_read", "psn_wrap_in_write"] {
        Exchange::new(name).with_buffers_together().check();
    }
}

#[test]
fn the_node_can_answer_for_either_end_of_a_dialogue() {
    for name in ["rc_pingpong", "rping_cm"] {
        Exchange::new(name).check();
        Exchange::between(name, client_host(0), NODE).check();
    }
}

#[test]
fn lost_and_swapped_writes_get_linux_s_naks_and_acks() {
    Exchange::new("loss_write_middle").losing(4).check();
    Exchange::new("loss_write_last").losing(10).with_optional(21..=29).check();
    Exchange::new("loss_write_ack").with_optional(22..=30).check();
    let mut swapped = Exchange::new("reorder_write").with_optional([20]);
    swapped.requests.swap(3, 4);
    swapped.check();
}

#[test]
fn a_read_that_is_asked_for_again_gets_linux_s_data() {
    Exchange::new("loss_read_middle").restarting_at(15).check();
    Exchange::new("loss_read_last").restarting_at(13).check();
}

#[test]
fn a_wrong_rkey_gets_linux_s_nak() {
    Exchange { rkey: Some(0x21b), ..Exchange::new("nak_bad_rkey") }.check();
}

/// Linux's RNR NAKs came from a program that was slow to post a receive, which the node is not. So
/// only the attempt that found one is played.
#[test]
fn a_write_that_finds_a_receive_gets_linux_s_ack() {
    let mut exchange = Exchange::new("rnr_nak_write_imm");
    exchange.requests = vec![1, 2, 13];
    exchange.replies.retain(|&number, _| number == 14);
    exchange.check();
}

/// A server's SENDs are its program's and not the protocol's, but `echo` does as these programs do.
#[test]
fn with_echo_the_node_sends_all_that_a_pingpong_server_sent() {
    let datagrams = "number = 0x11\ntype = 'ud'\nqkey = 0x11111111\nsend_psn = 0xf71669";
    let connected = "number = 0x12\nrecv_psn = 0x14d333\nsend_psn = 0x160565";
    for (name, keys, peer_qp) in
        [("ud_pingpong", datagrams, 0x11), ("rc_pingpong", connected, 0x12)]
    {
        let setup = format!(
            "[[qp]]\n{keys}\npeer_qp = {peer_qp}\nmtu = {MTU}\naccelerator = 'echo'\n\
             peer_ip = '192.0.2.2'\npeer_mac = '02:00:00:00:00:02'"
        );
        let (input, linux): (Vec<_>, Vec<_>) =
            pcap::capture(name).into_iter().partition(|frame| frame[..6] == NODE.mac);
        let replayed = Replayed::new(&setup, &pcap::spaced(Duration::from_micros(5), input), &[]);
        let view = |frames: &[Vec<u8>]| -> Vec<_> {
            frames.iter().map(|frame| (Reply::of(frame), roce(frame).unwrap().deth)).collect()
        };
        assert_eq!(view(&pcap::untimed(replayed.to_wire)), view(&linux), "{name}");
    }
}
