//! The codec on frames that the captures lack.

use dpu_sim::network::{NODE, client_host};
use dpu_sim::wire::{Body, Echo, Frame, Ipv4, Opcode, Packet, ParseError, Psn, Udp};

use crate::requester::pattern;

#[test]
fn frames_survive_padding_and_are_refused_when_cut_short() {
    let client = client_host(0);
    let ip = Ipv4::new(client.ip, NODE.ip);
    for length in 0..=70 {
        let payload = &pattern(length)[..];
        let send = Packet::new(Opcode::SEND_ONLY_IMM, 0xab_cdef, Psn::new(0x12_3456));
        for body in [
            Body::Echo(ip, Echo { is_reply: length % 3 == 0, id: 7, sequence: 9, payload }),
            Body::Udp(ip, Udp { source_port: 1, destination_port: 53, payload }),
            Body::Roce(ip, Packet { immediate: Some(5), payload, ..send }),
            Frame::arp_reply(client, NODE).body,
        ] {
            let frame = Frame { destination: NODE.mac, source: client.mac, body };
            let mut bytes = frame.to_bytes();
            for cut in 0..bytes.len() {
                assert_eq!(Frame::parse(&bytes[..cut]), Err(ParseError::Length));
            }
            bytes.extend([0xaa; 18]);
            assert_eq!(Frame::parse(&bytes), Ok(frame));
        }
    }
}

#[test]
fn a_damaged_ping_fails_its_checksum() {
    let echo = Echo { is_reply: false, id: 1, sequence: 2, payload: b"odd" };
    let body = Body::Echo(Ipv4::new(NODE.ip, NODE.ip), echo);
    let mut bytes = Frame { destination: NODE.mac, source: NODE.mac, body }.to_bytes();
    *bytes.last_mut().unwrap() ^= 1;
    assert_eq!(Frame::parse(&bytes), Err(ParseError::IcmpChecksum));
}
