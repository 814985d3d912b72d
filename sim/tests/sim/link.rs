//! The link's timing, its faults and its capture.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor};
use std::rc::Rc;

use dpu_client_core::Transport;
use dpu_client_core::transport::Access;
use dpu_sim::network::{
    BEAT_BYTES, Direction, Fate, LinkConfig, NODE, Network, RxBeat, client_host,
};
use dpu_sim::rnic::RnicConfig;
use dpu_sim::time::Picos;
use dpu_sim::wire::{Frame, Opcode, Packet, Psn};
use pcap_file::pcap::{PcapReader, PcapTsResolution};

use crate::requester::{pattern, peer, reth, roce};

pub type Timed = Vec<(Picos, Vec<u8>)>;

pub fn clean_network() -> Network {
    Network::new(LinkConfig::default()).unwrap()
}

/// Records the frames that enter the link in one direction, and gives them all one fate.
pub fn log_frames(network: &mut Network, watched: Direction, fate: Fate) -> Rc<RefCell<Timed>> {
    let log = Rc::new(RefCell::new(Vec::new()));
    let (entries, clock) = (Rc::clone(&log), network.clock().clone());
    network.set_hook(move |direction, _, frame| {
        if direction != watched {
            return Fate::Pass;
        }
        entries.borrow_mut().push((clock.get(), frame.clone()));
        fate
    });
    log
}

pub fn send_from_node(network: &mut Network, frame: &[u8]) {
    for (index, bytes) in frame.chunks(BEAT_BYTES).enumerate() {
        while !network.tx_ready() {
            network.advance(network.clock().get() + Picos::CYCLE);
        }
        let beat = RxBeat { bytes, last: (index + 1) * BEAT_BYTES >= frame.len() };
        let mut data = [0xcc; BEAT_BYTES];
        data[..bytes.len()].copy_from_slice(bytes);
        network.push_tx_beat(&data, beat.keep(), beat.last);
    }
}

/// Runs until nothing is left to happen, and returns what the node got, with the time of each
/// frame's first beat.
pub fn settle(network: &mut Network) -> Timed {
    let mut frames = Timed::new();
    let mut is_first = true;
    while let Some(time) = network.next_event() {
        network.advance(time);
        if let Some(beat) = network.rx_beat() {
            if std::mem::replace(&mut is_first, beat.last) {
                frames.push((time, Vec::new()));
            }
            frames.last_mut().unwrap().1.extend(beat.bytes);
            network.take_rx_beat();
        }
    }
    frames
}

#[test]
fn frames_are_padded_charged_and_delayed() {
    let mut network = clean_network();
    network.inject(vec![1]);
    network.inject(pattern(1000));
    let padded = [&[1][..], &[0; 59]].concat();
    let expected = [(Picos(1_006_720), padded), (Picos(1_006_720 + 81_920), pattern(1000))];
    assert_eq!(settle(&mut network), expected);
}

#[test]
fn clients_share_the_wire_evenly_and_fill_it() {
    const LENGTH: usize = 64 * 4096;
    let mut network = clean_network();
    let mut transports = Vec::new();
    for _ in 0..3 {
        let rnic = network.add_client(RnicConfig::default());
        let mut transport = rnic.open();
        transport.connect(peer(0, 4096)).unwrap();
        send_from_node(&mut network, &Frame::arp_reply(NODE, rnic.host()).to_bytes());
        let input = transport.register(pattern(LENGTH).into(), 0..LENGTH, Access::RemoteRead);
        let read = Packet {
            reth: Some(reth(&input.unwrap(), 0, LENGTH as u32)),
            ..Packet::new(Opcode::READ_REQUEST, transport.endpoint().rc_qpn, Psn::new(0))
        };
        send_from_node(&mut network, &Frame::roce(NODE, rnic.host(), read).to_bytes());
        transports.push(transport);
    }
    let mut frames = settle(&mut network);
    frames.retain(|(_, frame)| roce(frame).is_some());
    assert_eq!(frames.len(), 3 * 64);
    for turns in frames[6..180].windows(3) {
        let mut senders: Vec<_> = turns.iter().map(|(_, frame)| frame[11]).collect();
        senders.sort();
        assert_eq!(senders, [2, 3, 4]);
        assert_eq!(turns[1].0 - turns[0].0, Picos((4096 + 58 + 24) * 80));
    }
    assert_eq!(network.counters().rx_overflows, 0);
}

#[test]
fn frames_are_delivered_by_mac() {
    let mut network = clean_network();
    let rnics = [(); 2].map(|()| network.add_client(RnicConfig::default()));
    send_from_node(&mut network, &Frame::arp_request(NODE, client_host(1).ip).to_bytes());
    send_from_node(&mut network, &Frame::arp_reply(NODE, client_host(0)).to_bytes());
    send_from_node(&mut network, &Frame::arp_reply(NODE, client_host(0)).to_bytes());
    send_from_node(&mut network, &Frame::arp_reply(NODE, client_host(2)).to_bytes());
    let frames = settle(&mut network);
    assert_eq!(rnics.map(|rnic| rnic.counters().rx_frames), [3, 1]);
    assert_eq!((frames.len(), network.counters().unclaimed), (1, 1));
    assert_eq!(frames[0].0, Picos(2 * 1_006_720));
    assert_eq!(Frame::parse(&frames[0].1), Ok(Frame::arp_reply(client_host(1), NODE)));
}

#[test]
fn a_hook_drops_delays_doubles_and_alters() {
    let mut network = clean_network();
    network.set_hook(|_, index, frame| {
        frame[0] += 10;
        [Fate::Drop, Fate::Delay(Picos(1)), Fate::Pass, Fate::Duplicate(Picos::ZERO)]
            [index as usize]
    });
    (0..4).for_each(|number| network.inject(vec![number]));
    let order: Vec<_> = settle(&mut network).iter().map(|(_, frame)| frame[0]).collect();
    assert_eq!(order, [12, 11, 13, 13]);
}

fn numbered(number: u32) -> Vec<u8> {
    number.to_be_bytes().repeat(16)
}

fn faulty_run(seed: u64) -> (Timed, Network) {
    let mut config = LinkConfig::default();
    (config.loss, config.reorder, config.duplicate, config.corrupt) = (0.05, 0.05, 0.05, 0.05);
    config.seed = seed;
    let mut network = Network::new(config).unwrap();
    (0..4000).for_each(|number| send_from_node(&mut network, &numbered(number)));
    (0..4000).for_each(|number| network.inject(numbered(number)));
    (settle(&mut network), network)
}

#[test]
fn seeded_faults_strike_both_ways_at_their_rates() {
    let (frames, network) = faulty_run(1);
    assert_eq!(frames, faulty_run(1).0);
    assert_ne!(frames, faulty_run(2).0);

    let counters = network.counters();
    assert_ne!(counters.to_node, counters.from_node);
    for (link, arrived) in
        [(counters.to_node, frames.len() as u64), (counters.from_node, counters.unclaimed)]
    {
        assert_eq!(arrived, 4000 - link.lost + link.duplicated);
        for count in [link.lost, link.reordered, link.duplicated, link.corrupted] {
            assert!((140..260).contains(&count), "{link:?}");
        }
    }
    let (intact, damaged): (Vec<_>, Vec<_>) =
        frames.iter().map(|(_, frame)| frame).partition(|frame| **frame == frame[..4].repeat(16));
    assert!(damaged.len() as u64 >= counters.to_node.corrupted);
    assert!(intact.windows(2).filter(|pair| pair[0] > pair[1]).count() > 100);
    assert!(frames.windows(2).all(|pair| pair[1].0 - pair[0].0 >= Picos(88 * 80)));
}

#[test]
fn impossible_links_are_refused() {
    let refusal = |spoil: fn(&mut LinkConfig)| {
        let mut config = LinkConfig::default();
        spoil(&mut config);
        Network::new(config).err().unwrap().to_string()
    };
    assert_eq!(refusal(|c| c.loss = 1.5), "the loss chance must be from 0 to 1, not 1.5");
    assert_eq!(
        refusal(|c| c.corrupt = f64::NAN),
        "the corrupt chance must be from 0 to 1, not NaN"
    );
    assert_eq!(refusal(|c| c.delay = Picos::NEVER), "the link delay must be at most 1000000000 ns");
}

#[test]
fn the_capture_interleaves_both_directions_by_first_bit() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut network = clean_network();
    network.start_capture(file.reopen().unwrap());
    network.inject(vec![1; 4000]);
    network.advance(Picos::from_nanos(100));
    send_from_node(&mut network, &[2; 42]);
    network.advance(Picos::from_nanos(1100));
    send_from_node(&mut network, &[3; 64]);
    network.inject(vec![4; 60]);
    settle(&mut network);
    network.finish_capture().unwrap();

    let reader = PcapReader::new(File::open(file.path()).unwrap()).unwrap();
    assert_eq!(reader.header().ts_resolution, PcapTsResolution::NanoSecond);
    let packets = reader.into_iter().map(Result::unwrap);
    let seen: Vec<_> = packets.map(|p| (p.timestamp().as_nanos(), p.data()[0], p.len())).collect();
    assert_eq!(seen, [(100, 2, 60), (1000, 1, 4000), (1100, 3, 64), (2100, 4, 60)]);
}

#[test]
fn a_full_disk_is_reported_when_the_capture_ends() {
    for frames in [1, 100] {
        let mut network = clean_network();
        network.start_capture(Cursor::new([0; 100]));
        (0..frames).for_each(|_| network.inject(pattern(1000)));
        assert_eq!(settle(&mut network).len(), frames);
        assert_eq!(network.finish_capture().unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}
