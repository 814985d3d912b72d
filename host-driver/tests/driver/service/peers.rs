//! A peer's connection manager and perftest, built and read byte by byte.

use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::registers::{QpAction, QpCommand};
use dpu_agent::service::{Hop, Options, Prefix};
use dpu_agent::{Listener, Setup};

use super::bench::Bench;
use super::{ALL_FREE, held};
use crate::mock_node::Given;

pub const REQ: u8 = 0x10;
pub const MRA: u8 = 0x11;
pub const REJ: u8 = 0x12;
pub const REP: u8 = 0x13;
pub const RTU: u8 = 0x14;
pub const DREQ: u8 = 0x15;
pub const DREP: u8 = 0x16;

pub const PORT: u16 = 7174;
pub const PEER: [u8; 4] = [192, 0, 2, 2];
pub const PEER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
pub const PEER_PSN: u32 = 0x12_3456;
/// A sixteenth of the default lease.
pub const STEP: Duration = Duration::from_millis(1875);

pub fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

pub fn network(text: &str) -> Vec<Prefix> {
    vec![text.parse().unwrap()]
}

pub fn listener() -> Listener {
    Listener { networks: network("192.0.2.0/28"), domain: Some(7), ..Listener::new(PORT) }
}

pub fn setup(listeners: &[Listener]) -> Setup {
    let setup = Setup::new([2, 0, 0, 0, 0, 1], Ipv4Addr::new(192, 0, 2, 1));
    Setup { listeners: listeners.to_vec(), ..setup }
}

/// As the node's mailbox has it: without a pad or an ICRC.
pub fn roce(from: [u8; 4], opcode: u8, qp: u32, psn: u32, body: &[u8]) -> Vec<u8> {
    let ip = [[0x45, 0, 0, 0], [0; 4], [64, 17, 0, 0], from, [192, 0, 2, 1]];
    let bth = [[opcode, 0, 0xff, 0xff], qp.to_be_bytes(), (psn & 0xff_ffff).to_be_bytes()];
    let (ethernet, udp) = ([&[2, 0, 0, 0, 0, 1], &PEER_MAC[..], &[8, 0]].concat(), [0; 8]);
    [&ethernet, ip.as_flattened(), &udp, bth.as_flattened(), body].concat()
}

pub fn mad(from: [u8; 4], attribute: u8, data: &[u8]) -> Vec<u8> {
    let mut body = vec![0x80, 1, 0, 0, 0, 0, 0, 1, 1, 7, 2, 3, 0, 0, 0, 0];
    body.extend([9; 8].iter().chain(&[0, attribute, 0, 0, 0, 0, 0, 0]).chain(data));
    body.resize(8 + 256, 0);
    roce(from, 0x64, 1, 0, &body)
}

/// The data of a REQ from the queue pair `id`, with an MTU of 2,048 and no limit on RNR NAKs.
pub fn request(id: u32, port: u16) -> [u8; 232] {
    let mut data = [0; 232];
    data[..4].copy_from_slice(&id.to_be_bytes());
    data[12..16].copy_from_slice(&(0x0106_0000 + u32::from(port)).to_be_bytes());
    data[32..36].copy_from_slice(&(id << 8 | 4).to_be_bytes());
    data[44..48].copy_from_slice(&(PEER_PSN << 8).to_be_bytes());
    (data[39], data[50]) = (128, 0x47);
    data
}

/// The start of a message that follows this REP.
pub fn ids(reply: &[u8]) -> Vec<u8> {
    [&reply[4..8], &reply[..4]].concat()
}

impl Bench {
    pub fn listening(listeners: &[Listener]) -> Self {
        let mut bench = Self::new();
        bench.agent.load(&setup(listeners)).unwrap();
        bench
    }

    pub fn with_perftest(networks: &str, hops: &[Hop]) -> Self {
        Self::with(Options { perftest: network(networks), ..Options::default() }, hops.to_vec())
    }

    /// Gives the frames that have been sent by the time that this one is dealt with.
    pub fn mail(&mut self, frame: Vec<u8>) -> Vec<Vec<u8>> {
        self.agent.bus_mut().mail.push_back(frame);
        assert!(self.service.read_mail(&mut self.agent, self.now));
        std::mem::take(&mut self.agent.bus_mut().sent)
    }

    /// The attribute and the data of each answer.
    pub fn tell(&mut self, attribute: u8, data: &[u8]) -> Vec<(u8, Vec<u8>)> {
        messages(self.mail(mad(PEER, attribute, data)))
    }

    /// The same, of what the passing of a step causes.
    pub fn step(&mut self) -> Vec<(u8, Vec<u8>)> {
        self.pass(STEP);
        messages(std::mem::take(&mut self.agent.bus_mut().sent))
    }

    /// The data of the REP.
    #[track_caller]
    pub fn connect_peer(&mut self, request: &[u8]) -> Vec<u8> {
        let [(REP, reply)] = &self.tell(REQ, request)[..] else { panic!("there is no REP") };
        reply.clone()
    }

    /// The reason in the REJ.
    #[track_caller]
    pub fn rejection(&mut self, request: &[u8]) -> u32 {
        let [(REJ, data)] = &self.tell(REQ, request)[..] else { panic!("there is no REJ") };
        assert_eq!(data[4..8], request[..4]);
        number(&data[10..12])
    }

    pub fn latest_opening(&self) -> QpCommand {
        let found = self.agent.bus().given.iter().rev().find_map(|given| match given {
            Given::QueuePair(command) if command.action == QpAction::Open => Some(*command),
            _ => None,
        });
        found.unwrap()
    }

    /// How many are open in the node. The agent's books must agree.
    #[track_caller]
    pub fn queue_pairs(&self) -> usize {
        let open = held(self.agent.bus())[1];
        assert_eq!(self.agent.vacancy().queue_pairs, ALL_FREE.queue_pairs - open);
        open
    }
}

fn messages(frames: Vec<Vec<u8>>) -> Vec<(u8, Vec<u8>)> {
    let message = |frame: Vec<u8>| {
        assert_eq!((frame.len(), &frame[..6], &frame[30..34]), (322, &PEER_MAC[..], &PEER[..]));
        assert_eq!(frame[70..78], [9; 8], "the transaction's ID");
        (frame[79], frame[86..318].to_vec())
    };
    frames.into_iter().map(message).collect()
}
