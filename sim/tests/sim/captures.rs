//! The codec and the responder against Linux Soft-RoCE.

use std::fs::{self, File};
use std::path::Path;

use dpu_client_core::Transport;
use dpu_client_core::transport::{Access, Completion, QpFault};
use dpu_sim::network::NODE;
use dpu_sim::rnic::RnicConfig;
use dpu_sim::wire::{Body, Frame, Opcode, Packet, ParseError};
use pcap_file::pcap::PcapReader;

use crate::requester::{Requester, pattern, peer, roce};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/captures");
const RKEY: u32 = 0x21b;
const INPUT: u64 = 0x2_0000_0000;
const OUTPUT: u64 = 0x2_0010_0000;
const LENGTH: usize = 10_001;

fn load(name: impl AsRef<Path>) -> Vec<Vec<u8>> {
    let file = File::open(Path::new(FOLDER).join(name).with_extension("pcap")).unwrap();
    PcapReader::new(file).unwrap().into_iter().map(|p| p.unwrap().data().to_vec()).collect()
}

#[test]
fn every_frame_passes_its_icrc_and_is_emitted_as_linux_did() {
    let paths = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let frames: Vec<_> =
        paths.filter(|path| path.extension().unwrap() == "pcap").flat_map(load).collect();
    assert_eq!(frames.len(), 380);
    for bytes in frames {
        let ours = Frame::parse(&bytes).unwrap().to_bytes();
        // The pad may hold anything, and the ICRC covers it.
        let pad = roce(&bytes).map_or(0, |packet| packet.payload.len().wrapping_neg() % 4);
        let fixed = if pad == 0 { bytes.len() } else { bytes.len() - pad - 4 };
        assert_eq!((ours.len(), &ours[..fixed]), (bytes.len(), &bytes[..fixed]));
    }
}

#[test]
fn only_the_bits_outside_the_icrc_may_flip() {
    let original = load("nak_bad_rkey").remove(0);
    for bit in 0..original.len() * 8 {
        let mut bytes = original.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let parsed = Frame::parse(&bytes);
        // The MAC addresses, the UDP checksum and the congestion bits.
        let is_free = matches!(bit / 8, 0..12 | 40 | 41 | 46);
        assert_eq!(matches!(parsed, Ok(Frame { body: Body::Roce(..), .. })), is_free, "bit {bit}");
        assert_ne!(parsed, Err(ParseError::RoceLayout), "damage was blamed on the sender");
    }
}

struct Outcome {
    completions: Vec<Completion>,
    output: Vec<u8>,
}

/// Plays a capture's requests to our RNIC, in the given order of frame numbers, and compares all
/// its replies with Linux's. A receive is posted ahead of the frame `receive_before`.
fn replay(
    name: &str,
    order: impl IntoIterator<Item = usize>,
    receive_before: usize,
    optional_replies: &[usize],
) -> Outcome {
    let frames = load(name);
    let rc_packet = |number: usize| roce(&frames[number - 1]).filter(|p| p.bth.opcode.is_rc());
    let first = (1..).find_map(rc_packet).unwrap();
    let config = RnicConfig { rnr_timer: 26, ..Default::default() };
    let mut node = Requester::with(config, peer(first.bth.psn.get(), 1024));
    let input = node.lend(pattern(LENGTH), Access::RemoteRead);
    let output = node.lend(vec![0; LENGTH], Access::RemoteWrite);

    let mut ours = Vec::new();
    for number in order {
        if number == receive_before {
            node.transport.post_receive().unwrap();
        }
        let Some(mut packet) = rc_packet(number).filter(|p| !p.bth.opcode.is_response()) else {
            continue;
        };
        packet.bth.qpn = node.transport.endpoint().rc_qpn;
        if let Some(reth) = packet.reth.as_mut().filter(|reth| reth.rkey == RKEY) {
            let (base, region) =
                if reth.address < OUTPUT { (INPUT, &input) } else { (OUTPUT, &output) };
            (reth.address, reth.rkey) = (reth.address - base + region.address, region.rkey);
        }
        node.send(packet);
        ours.extend(node.replies());
    }

    let essence = |p: Packet| (p.bth.opcode, p.bth.psn, p.aeth, p.payload.to_vec());
    let linux = (1..=frames.len())
        .filter(|number| !optional_replies.contains(number))
        .filter_map(rc_packet)
        .filter(|packet| packet.bth.opcode.is_response());
    let ours: Vec<_> = ours.iter().map(|frame| essence(roce(frame).unwrap())).collect();
    assert_eq!(ours, linux.map(essence).collect::<Vec<_>>(), "{name}");
    let completions = node.completions();
    let failed = completions.iter().any(|completion| matches!(completion, Completion::Failed(_)));
    assert_eq!(node.rnic.counters().violations.is_empty(), !failed);
    Outcome { completions, output: node.transport.deregister(output).unwrap().to_vec() }
}

fn received(immediate: u32, length: u32) -> [Completion; 1] {
    [Completion::Received { immediate, length }]
}

#[test]
fn a_whole_exchange() {
    let complement: Vec<u8> = pattern(LENGTH).iter().map(|byte| !byte).collect();
    for (name, frames) in
        [("dpu_direct_exchange", 25), ("psn_wrap_in_read", 23), ("psn_wrap_in_write", 23)]
    {
        let outcome = replay(name, 1..=frames, 1, &[]);
        assert_eq!(outcome.completions, received(0x1234_abcd, 10_001));
        assert_eq!(outcome.output, complement);
    }
}

#[test]
fn arp_and_the_datagram_decode_as_documented() {
    let frames = load("dpu_direct_exchange");
    let other = dpu_sim::network::client_host(0);
    assert_eq!(frames[0], Frame::arp_request(NODE, other.ip).to_bytes());
    assert_eq!(frames[1], Frame::arp_reply(other, NODE).to_bytes());
    let send = roce(&frames[2]).unwrap();
    let deth = send.deth.unwrap();
    assert_eq!((send.bth.opcode, send.payload.len()), (Opcode::UD_SEND, 64));
    assert_eq!((deth.qkey, deth.source_qpn), (0x1111_1111, 0x11));
}

#[test]
fn an_empty_write_needs_no_rkey() {
    assert_eq!(replay("write_imm_zero_length", [1], 1, &[]).completions, received(0xfeed, 0));
}

#[test]
fn a_wrong_rkey() {
    let failure = [Completion::Failed(QpFault::AccessViolation), Completion::Flushed];
    assert_eq!(replay("nak_bad_rkey", [1], 1, &[]).completions, failure);
}

#[test]
fn lost_and_reordered_writes() {
    let outcome = replay("loss_write_middle", (1..=19).filter(|&number| number != 4), 1, &[]);
    assert_eq!(outcome.completions, received(7, 10_001));
    let outcome = replay("reorder_write", [1, 2, 3, 5, 4].into_iter().chain(6..=21), 1, &[20]);
    assert_eq!(outcome.completions, received(7, 10_001));
}

// Linux also acknowledges duplicates that did not ask for it; those replies are the optional ones.
#[test]
fn repeated_writes() {
    let unasked: Vec<_> = (22..=30).collect();
    assert_eq!(replay("loss_write_ack", 1..=31, 1, &unasked).completions, received(7, 10_001));
    assert_eq!(replay("rnr_nak_write_imm", 1..=14, 13, &[6, 9]).completions, received(7, 2500));
}

#[test]
fn resumed_reads() {
    assert_eq!(replay("loss_read_middle", 1..=21, 1, &[]).completions, []);
    assert_eq!(replay("loss_read_last", 1..=13, 1, &[]).completions, []);
}
