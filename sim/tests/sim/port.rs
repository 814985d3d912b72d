//! The buffers at the node's port.

use dpu_sim::network::{Direction, Fate, wire_time};
use dpu_sim::time::Picos;

use crate::link::{clean_network, log_frames, send_from_node, settle};
use crate::requester::pattern;

#[test]
fn a_frame_is_offered_once_whole_and_a_beat_a_cycle() {
    let mut network = clean_network();
    network.inject(pattern(67));
    let arrival = Picos::from_nanos(1000) + wire_time(67);
    network.advance(arrival - Picos(1));
    assert_eq!(network.rx_beat(), None);
    network.advance(arrival);
    assert_eq!(network.rx_beat().map(|beat| (beat.keep(), beat.last)), Some((u64::MAX, false)));
    network.take_rx_beat();
    assert_eq!((network.rx_beat(), network.next_event()), (None, Some(arrival + Picos::CYCLE)));
    network.advance(arrival + Picos::CYCLE);
    let beat = network.rx_beat().unwrap();
    assert_eq!((beat.bytes, beat.keep(), beat.last), (&[64, 65, 66][..], 0b111, true));
}

#[test]
fn a_stalled_node_loses_whole_frames() {
    let mut network = clean_network();
    for length in [4096, 4097, 4032, 65, 64, 60] {
        network.inject(pattern(length));
    }
    network.advance(Picos::from_nanos(10_000));
    let frames: Vec<_> = settle(&mut network).into_iter().map(|(_, frame)| frame).collect();
    assert_eq!(frames, [4096, 4032, 64].map(pattern));
    assert_eq!(network.counters().rx_overflows, 3);
}

#[test]
fn a_node_that_always_sends_is_held_to_line_rate_without_gaps() {
    for length in [60, 65, 1082, 4174] {
        let mut network = clean_network();
        let log = log_frames(&mut network, Direction::FromNode, Fate::Pass);
        (0..1000).for_each(|_| send_from_node(&mut network, &pattern(length)));
        let unsent = 1000 - log.borrow().len();
        assert!(unsent * length <= 8192, "{unsent} frames of {length} bytes are buffered");
        settle(&mut network);

        let log = log.take();
        let beats = length.div_ceil(64) as u64;
        assert_eq!((log.len(), log[0].0), (1000, Picos::CYCLE * (beats - 1)));
        let period = wire_time(length).max(Picos::CYCLE * beats);
        assert!(log.windows(2).all(|pair| pair[1].0 - pair[0].0 == period), "{length} bytes");
        assert!(log.iter().all(|(_, frame)| *frame == pattern(length)));
    }
}

#[test]
fn malformed_frames_are_counted_and_spare_the_next() {
    let mut network = clean_network();
    let log = log_frames(&mut network, Direction::FromNode, Fate::Pass);
    let beats = [(u64::MAX, false), (1, false), (1, true), (0b101, true), (0, true)];
    for (cycle, (keep, last)) in (0..).zip(beats) {
        network.advance(Picos::CYCLE * cycle);
        network.push_tx_beat(&[0; 64], keep, last);
    }
    send_from_node(&mut network, &pattern(8193));
    send_from_node(&mut network, &pattern(8192));
    settle(&mut network);
    let sent: Vec<_> = log.take().into_iter().map(|(_, frame)| frame).collect();
    assert_eq!((sent, network.counters().tx_malformed), (vec![pattern(8192)], 4));
}
