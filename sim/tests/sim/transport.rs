//! The RNIC as the driver sees it, and its address resolution.

use dpu_client_core::transport::{Access, Completion, RcPeer, TransportError};
use dpu_client_core::{Buffer, Transport};
use dpu_sim::network::{Direction, Fate, LinkConfig, NODE, Network};
use dpu_sim::rnic::{Discard, RnicConfig, Violation};
use dpu_sim::wire::{Aeth, Deth, Frame, Opcode, Packet, Psn, Reth};

use crate::link::{log_frames, send_from_node, settle};
use crate::requester::{NODE_QPN, NODE_UD, Requester, pattern, peer, reth, roce};

#[test]
fn a_registered_range_is_written_in_place() {
    let mut node = Requester::new();
    let bytes = vec![0u8; 8];
    let address = bytes.as_ptr();
    let region = node.transport.register(bytes.into(), 3..5, Access::RemoteWrite).unwrap();
    assert_eq!(region.address % 4096, 3);
    node.write(Opcode::WRITE_ONLY, 0, reth(&region, 0, 2), &[1, 2]);
    node.write(Opcode::WRITE_ONLY, 1, reth(&region, 2, 1), &[3]);
    assert_eq!(node.acks(), [(Aeth::ACK, 0), (Aeth::NAK_ACCESS, 1)]);
    assert!(node.rnic.holds_buffers());
    let buffer = node.transport.deregister(region).unwrap();
    assert_eq!((buffer.as_ptr(), &*buffer), (address, &[0, 0, 0, 1, 2, 0, 0, 0][..]));
    assert!(!node.rnic.holds_buffers());
}

#[test]
fn a_region_belongs_to_one_connection() {
    let mut node = Requester::new();
    let mut other = node.rnic.open();
    let foreign = other.register(pattern(4).into(), 0..4, Access::RemoteRead).unwrap();
    node.read(0, reth(&foreign, 0, 4));
    assert_eq!(node.rnic.counters().violations, [(Violation::Rkey, 1)].into());
    assert!(matches!(node.transport.deregister(foreign), Err(TransportError::UnknownRegion)));
    drop(other);
    assert!(!node.rnic.holds_buffers());
}

#[test]
fn bad_calls_name_their_cause() {
    let config = RnicConfig { queue_depth: 1, ..Default::default() };
    let mut transport = Requester::with(config, peer(0, 256)).transport;
    let refused =
        transport.register(Buffer::read_only([1]), 0..1, Access::RemoteWrite).unwrap_err();
    assert!(matches!(refused.cause, TransportError::ReadOnly));
    let refused = transport.register(refused.buffer, 0..2, Access::RemoteRead).unwrap_err();
    assert_eq!(refused.cause.to_string(), "bytes 0..2 do not lie inside a buffer of 1 bytes");

    let too_long = transport.post_send(NODE_UD, &[0; 4097]);
    assert!(matches!(too_long, Err(TransportError::DatagramTooLong(4097))));
    transport.post_send(NODE_UD, &[]).unwrap();
    assert!(matches!(transport.post_send(NODE_UD, &[]), Err(TransportError::QueueFull)));
    transport.post_receive().unwrap();
    assert!(matches!(transport.post_receive(), Err(TransportError::QueueFull)));
    assert!(matches!(transport.connect(peer(0, 256)), Err(TransportError::AlreadyConnected)));
    let too_large = transport.connect(RcPeer { qpn: 1 << 24, ..peer(0, 256) });
    assert!(matches!(too_large, Err(TransportError::BadNumber(_))));
}

#[test]
fn abort_silences_and_flushes_for_good() {
    let mut node = Requester::new();
    let input = node.lend(pattern(4), Access::RemoteRead);
    node.transport.post_receive().unwrap();
    node.read(0, reth(&input, 0, 4));
    node.transport.abort().unwrap();
    node.transport.post_receive().unwrap();
    node.read(1, reth(&input, 0, 4));
    assert_eq!(node.acks(), []);
    assert_eq!(node.completions(), [Completion::Flushed; 2]);

    let again = node.transport.connect(peer(100, 256));
    assert!(matches!(again, Err(TransportError::AlreadyConnected)));
}

#[test]
fn queue_pairs_take_turns_packet_by_packet() {
    let mut node = Requester::new();
    let mut other = node.rnic.open();
    other.connect(RcPeer { qpn: 0x99, ..peer(0, 256) }).unwrap();
    let first = node.lend(pattern(768), Access::RemoteRead);
    let second = other.register(pattern(512).into(), 0..512, Access::RemoteRead).unwrap();
    node.read(0, reth(&first, 0, 768));
    let read = Packet::new(Opcode::READ_REQUEST, other.endpoint().rc_qpn, Psn::new(0));
    node.send(Packet { reth: Some(reth(&second, 0, 512)), ..read });
    other.post_send(NODE_UD, b"one").unwrap();
    other.post_send(NODE_UD, b"two").unwrap();

    let replies = node.replies();
    let order: Vec<_> = replies.iter().map(|frame| roce(frame).unwrap().bth.qpn).collect();
    assert_eq!(order, [NODE_QPN, 0x99, 1, NODE_QPN, 0x99, 1, NODE_QPN]);
    let datagram = roce(&replies[5]).unwrap();
    let deth = Deth { qkey: NODE_UD.qkey, source_qpn: other.endpoint().ud_qpn };
    assert_eq!((datagram.deth, datagram.bth.psn.get()), (Some(deth), 1));
    assert_eq!(datagram.payload, b"two");
}

#[test]
fn arp_is_answered_and_a_damaged_reply_is_not_believed() {
    let mut node = Requester::new();
    let client = node.rnic.host();
    node.rnic.receive(&Frame::arp_request(NODE, client.ip).to_bytes());
    assert_eq!(node.replies(), [Frame::arp_reply(client, NODE).to_bytes()]);

    let mut damaged = Frame::arp_reply(NODE, client).to_bytes();
    damaged[24] ^= 1;
    node.rnic.receive(&damaged);
    node.transport.post_send(NODE_UD, &[]).unwrap();
    assert_eq!(node.replies()[0][..6], NODE.mac);
    assert_eq!(node.rnic.counters().discards, [(Discard::InconsistentArp, 1)].into());
}

#[test]
fn arp_backs_off_gives_up_and_starts_again_with_the_next_send() {
    let mut network = Network::new(LinkConfig::default()).unwrap();
    let rnic = network.add_client(RnicConfig::default());
    let mut transport = rnic.open();
    let log = log_frames(&mut network, Direction::ToNode, Fate::Drop);
    transport.post_send(NODE_UD, b"lost").unwrap();
    settle(&mut network);
    let times: Vec<_> = log.take().iter().map(|(time, _)| time.as_nanos()).collect();
    assert_eq!((times.len(), &times[..3]), (12, &[500, 10_500, 30_500][..]));
    assert_eq!(rnic.counters().discards, [(Discard::Unreachable, 1)].into());

    transport.post_send(NODE_UD, b"found").unwrap();
    network.advance(network.clock().get() + RnicConfig::default().memory_latency);
    send_from_node(&mut network, &Frame::arp_reply(NODE, rnic.host()).to_bytes());
    settle(&mut network);
    let log = log.take();
    assert_eq!((log.len(), roce(&log[1].1).unwrap().payload), (2, &b"found"[..]));
}

#[test]
fn only_clients_with_completions_interrupt() {
    let mut network = Network::new(LinkConfig::default()).unwrap();
    let rnics: Vec<_> = (0..1024).map(|_| network.add_client(RnicConfig::default())).collect();
    let mut transport = rnics[700].open();
    transport.connect(peer(0, 256)).unwrap();
    transport.post_receive().unwrap();
    let write = Packet {
        reth: Some(Reth { address: 0, rkey: 0, length: 0 }),
        immediate: Some(3),
        ..Packet::new(Opcode::WRITE_ONLY_IMM, transport.endpoint().rc_qpn, Psn::new(0))
    };
    send_from_node(&mut network, &Frame::roce(NODE, rnics[700].host(), write).to_bytes());
    settle(&mut network);
    assert_eq!((network.take_interrupt(), network.take_interrupt()), (Some(700), None));
    assert_eq!(transport.poll().unwrap(), Some(Completion::Received { immediate: 3, length: 0 }));
    assert_eq!(network.counters().rnics.rx_frames, 1);
}
