//! The connection manager on a card whose host has no driver, and so takes no frame.

use std::time::Duration;

use dpu_agent::service::{Issued, Linux, Options, Service};
use dpu_agent::{Listener, Region, Setup};
use dpu_sim::World;
use dpu_sim::network::{NODE, client_host};
use dpu_sim::wire::{Body, Deth, Frame, Opcode, Packet, Psn, Reth};

use super::{card_with, micros};

const PORT: [u8; 2] = [0x1c, 0x06];

/// Sends a packet, lets the agent read its mail, and gives the payload of the one answer.
fn ask(world: &mut World, service: &mut Service, packet: Packet) -> Vec<u8> {
    world.send_from_wire(Frame::roce(client_host(0), NODE, packet).to_bytes());
    world.run_for(micros(5)).unwrap();
    world.with_agent(|agent| Ok(service.read_mail(agent, Duration::ZERO))).unwrap();
    world.run_for(micros(5)).unwrap();
    let frame = world.take_for_wire().unwrap().frame;
    assert_eq!(world.take_for_wire(), None);
    let Body::Roce(_, answer) = Frame::parse(&frame).unwrap().body else { panic!("not RoCE") };
    answer.payload.to_vec()
}

/// The same for a message of the connection manager, of which it gives the attribute and the data.
fn tell(world: &mut World, service: &mut Service, attribute: u8, data: &[u8]) -> (u8, Vec<u8>) {
    let mut mad = [&[1, 7, 2, 3][..], &[0; 13], &[attribute], &[0; 6], data].concat();
    mad.resize(256, 0);
    let mut packet = Packet::new(Opcode::UD_SEND, 1, Psn::new(0));
    (packet.deth, packet.payload) = (Some(Deth { qkey: 0x8001_0000, source_qpn: 1 }), &mad);
    let answer = ask(world, service, packet);
    (answer[17], answer[24..].to_vec())
}

#[test]
fn a_peer_connects_through_the_registers_alone_and_reaches_its_region() {
    let world = &mut card_with(|options| options.is_open = true).world;
    world.set_host_ready(false).unwrap();
    let service =
        &mut Service::new(&Issued::new("agent").identity, Options::default(), Linux::default());
    let mut request = [0; 52];
    (request[3], request[34], request[39], request[50]) = (5, 0x34, 1, 0x30);
    request[12..16].copy_from_slice(&[1, 6, PORT[0], PORT[1]]);
    assert_eq!(tell(world, service, 0x10, &request).0, 0x12, "nothing listens by default");

    let mut listener = Listener::new(u16::from_be_bytes(PORT));
    (listener.networks, listener.domain) = (vec!["192.0.2.0/24".parse().unwrap()], Some(3));
    let regions = vec![Region { domain: 3, ..Region::new(9, 0x1000, 64) }];
    world
        .set_up(&Setup { regions, listeners: vec![listener], ..Setup::new(NODE.mac, NODE.ip) })
        .unwrap();
    let (attribute, reply) = tell(world, service, 0x10, &request);
    assert_eq!(attribute, 0x13);

    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte));
    let reth =
        Reth { address: number(&reply[36..44]).into(), rkey: number(&reply[44..48]), length: 4 };
    let verb = |opcode, index, payload| {
        let mut packet =
            Packet::new(opcode, number(&reply[12..15]), Psn::new(number(&reply[20..23]) + index));
        (packet.reth, packet.payload, packet.bth.ack_req) = (Some(reth), payload, true);
        packet
    };
    ask(world, service, verb(Opcode::WRITE_ONLY, 0, b"data"));
    assert_eq!(ask(world, service, verb(Opcode::READ_REQUEST, 1, b"")), b"data");

    assert_eq!(tell(world, service, 0x15, &[&reply[4..8], &reply[..4]].concat()).0, 0x16);
    assert_eq!(world.with_agent(|agent| Ok(agent.vacancy().queue_pairs)).unwrap(), 1024);
}
