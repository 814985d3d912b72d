//! The wrapper, through the box's ports. The rig checks sizes, routes and gaps on every beat.

mod rig;

use dpu_abi::opennic::{self as map, Lanes, PORT_STRIDE, PORTS, Plugin};
use dpu_abi::sizes::Mtu;
use rand::Rng;

use self::rig::{FRESH, Frame, Rig, SCRATCH, TO_HOST, TO_WIRE};
use super::{Options, SecondPort};

const TWO_NODES: Options = Options { mtu: Mtu::B1024, second_port: SecondPort::Node };

fn noise(rig: &mut Rig, lengths: impl IntoIterator<Item = usize>) -> Vec<Frame> {
    lengths.into_iter().map(|length| (0..length).map(|_| rig.random.random()).collect()).collect()
}

fn send_everywhere(rig: &mut Rig, frames: &[Frame], stalls: f64) {
    for path in rig.paths.iter_mut().flatten() {
        path.unsent.extend(frames.iter().cloned());
        (path.idle, path.backpressure) = (stalls, stalls);
    }
}

#[test]
fn frames_leave_with_their_true_size_and_padded_with_zeros() {
    let mut rig = Rig::new(Options::DEFAULT, 1);
    let frames = noise(&mut rig, (1..200).chain([3071, 60, 3072, 3072, 61]));
    send_everywhere(&mut rig, &frames, 0.3);
    rig.drain();
    let padded = frames.iter().map(|it| [it, &[0; 60][it.len().min(60)..]].concat());
    let padded: Vec<_> = padded.collect();
    assert!(rig.paths.iter().flatten().all(|path| path.received == padded));
    for port in 0..PORTS {
        for counter in [map::FROM_WIRE, map::TO_WIRE, map::FROM_HOST, map::TO_HOST] {
            assert_eq!(rig.read(port, counter), frames.len() as u64);
        }
    }
    hdl_testbench::lint(&rig.design).unwrap();
}

#[test]
fn frames_that_the_shell_could_not_hold_are_dropped_and_counted() {
    for (options, most) in [(Options::DEFAULT, [3072, 4288]), (TWO_NODES, [3072, 1600])] {
        let mut rig = Rig::new(options, 2);
        let frames = noise(&mut rig, [1600, 1601, 3072, 3073, 4178, 4288, 4289, 64, 9600, 100]);
        send_everywhere(&mut rig, &frames, 0.2);
        rig.drain();
        for (direction, counter) in
            [(TO_HOST, map::TO_HOST_TOO_LONG), (TO_WIRE, map::TO_WIRE_TOO_LONG)]
        {
            let (fit, others): (Vec<_>, Vec<_>) =
                frames.iter().cloned().partition(|frame| frame.len() <= most[direction]);
            for port in 0..PORTS {
                assert!(rig.paths[direction][port].received == fit);
                assert_eq!(rig.read(port, counter), others.len() as u64);
            }
        }
    }
}

#[test]
fn the_longest_frame_fits_the_adapters_buffer_at_every_mtu() {
    for &mtu in hdl_gen::Variants::ALL {
        let options = Options { mtu, ..Options::DEFAULT };
        let buffer_beats = (options.least_max_pkt_len() * 3 / 2 / 64).next_power_of_two();
        assert!(options.max_to_wire_beats() < buffer_beats, "{mtu:?}");
    }
    assert_eq!(Options::DEFAULT.least_max_pkt_len(), 4182);
}

#[test]
fn every_lane_moves_a_beat_a_cycle() {
    let write_of_64_bytes = 138;
    for (length, count) in [(60, 2000), (write_of_64_bytes, 1000), (3072, 40), (4170, 40)] {
        let mut rig = Rig::new(Options::DEFAULT, 3);
        let frames = noise(&mut rig, vec![length; count]);
        send_everywhere(&mut rig, &frames, 0.0);
        // The last frame is stored before it leaves, and passes a link at each end.
        let cycles = (count + 1) * length.div_ceil(64) + 18;
        rig.run(cycles as u64 / 2);
        let lanes = rig.paths.iter().enumerate();
        let lanes = lanes.filter(|&(to, _)| to == TO_WIRE || length <= map::MAX_TO_HOST_BYTES);
        assert!(lanes.flat_map(|it| it.1).all(|path| path.received == frames), "{length} bytes");
    }
}

#[test]
fn a_reset_in_mid_frame_leaves_only_whole_frames_and_spares_the_other_port() {
    for (port, other) in [(0, 1), (1, 0)] {
        let mut rig = Rig::new(Options::DEFAULT, 4 + port as u64);
        let lengths: Vec<_> = (0..500).map(|_| rig.random.random_range(60..3000)).collect();
        let frames = noise(&mut rig, lengths);
        send_everywhere(&mut rig, &frames, 0.2);
        let (resets, mut torn) = (40, [[0; 2]; 2]);
        for _ in 0..resets {
            let pause = rig.random.random_range(60..160);
            rig.run(pause);
            for (count, path) in torn.iter_mut().zip(rig.paths.iter().map(|it| &it[port])) {
                count[0] += usize::from(path.sent_bytes > 0);
                count[1] += usize::from(!path.arriving.is_empty());
            }
            rig.pulse("mod_rstn", 1 << port);
            assert_eq!(rig.get("mod_rst_done"), 0xffff ^ (1 << port));
            rig.await_reset();
        }
        assert!(torn.iter().flatten().all(|&count| count >= 10), "in mid-frame: {torn:?}");
        rig.drain();

        let mut lost = 0;
        for paths in &rig.paths {
            assert!(paths[other].received == frames);
            let (received, mut sent) = (&paths[port].received, frames.iter());
            assert!(received.iter().all(|frame| sent.any(|it| it == frame)), "a frame was torn");
            assert!(received.ends_with(&frames[480..]));
            lost += (frames.len() - received.len()) as u64;
        }
        // The rest had gone into the node whole.
        let dropped = rig.read(port, map::RESET_DROPS);
        assert!((lost - 4 * resets..=lost).contains(&dropped), "{dropped} of {lost}");
        assert_eq!([port, other].map(|it| rig.read(it, map::RESETS)), [resets as u32, 0]);
    }
}

#[test]
fn a_host_that_stalls_in_mid_frame_holds_up_neither_the_wire_nor_a_reset() {
    let mut rig = Rig::new(Options::DEFAULT, 6);
    let frames = noise(&mut rig, [750; 20]);
    send_everywhere(&mut rig, &frames, 0.0);
    while rig.paths[TO_HOST][0].arriving.is_empty() {
        rig.run(1);
    }
    rig.paths[TO_HOST][0].backpressure = 1.0;
    rig.run(400);
    assert!(rig.paths[TO_WIRE][0].received == frames);
    assert_eq!(rig.read(0, map::LANES), Lanes { to_wire_stalled: false, to_host_stalled: true });

    rig.pulse("mod_rstn", 1);
    rig.await_reset();
    rig.paths[TO_HOST][0].backpressure = 0.0;
    rig.drain();
    let received = &rig.paths[TO_HOST][0].received;
    assert!(received.starts_with(&frames[..4]) && received.ends_with(&frames[19..]));
    assert!(received.iter().all(|frame| frames.contains(frame)));
}

#[test]
fn a_system_reset_starts_every_lane_afresh() {
    let mut rig = Rig::new(Options::DEFAULT, 7);
    let frames = noise(&mut rig, [3000; 5]);
    send_everywhere(&mut rig, &frames, 0.0);
    rig.run(40);
    assert!(rig.paths.iter().flatten().all(|it| it.sent_bytes > 0 && !it.arriving.is_empty()));
    rig.set("mod_rstn", 0);
    rig.pulse("box_rstn", 1);
    rig.set("mod_rstn", 0xffff);
    assert_eq!(rig.get("mod_rst_done"), 0xfffc);
    rig.reset_shell();
    rig.await_reset();
    send_everywhere(&mut rig, &frames, 0.0);
    rig.drain();
    assert!(rig.paths.iter().flatten().all(|path| path.received == frames));
    assert_eq!([0, 1].map(|port| rig.read(port, map::RESETS)), [1, 1]);
}

#[test]
fn each_node_has_its_own_window() {
    let [own, first, seventeenth] = SCRATCH;
    for (options, windows) in [
        (Options::DEFAULT, vec![own, first, seventeenth]),
        (TWO_NODES, vec![own, first, own + PORT_STRIDE, first + PORT_STRIDE]),
    ] {
        let mut rig = Rig::new(options, 8);
        for address in [0x20, PORT_STRIDE + own, map::PLUGIN.offset, 0xf_fffc]
            .into_iter()
            .chain(windows.clone())
        {
            rig.write(address, !address);
        }
        for &address in &windows {
            assert_eq!(rig.read_word(address), !address);
        }
        let has_second = options == TWO_NODES;
        assert_eq!(rig.read_word(PORT_STRIDE + own) != 0, has_second);
        assert_eq!([0x20, 0x3_fffc, 0xf_fffc].map(|address| rig.read_word(address)), [0; 3]);
        let plugins = [true, has_second].map(|has_node| Plugin { mtu: options.mtu, has_node });
        assert_eq!([0, 1].map(|port| rig.read(port, map::PLUGIN)), plugins);

        rig.pulse("mod_rstn", 2);
        rig.await_reset();
        assert_eq!(rig.read_word(own), !own);
        assert_eq!(rig.read_word(PORT_STRIDE + own), if has_second { FRESH } else { 0 });
    }
}

#[test]
fn every_access_is_answered_whenever_a_reset_comes() {
    let mut rig = Rig::new(Options::DEFAULT, 9);
    for line in ["mod_rstn", "box_rstn"] {
        for cycle in (0..24).chain(0..24) {
            rig.write(SCRATCH[0], 0xabcd);
            let word = rig.read_despite(SCRATCH[0], Some((cycle, line)));
            assert!([0, 0xabcd].contains(&word), "{word:#x}");
            // Some of these meet the end of the reset.
            while rig.get("mod_rst_done") != 0xffff {
                rig.write(SCRATCH[1], 1);
                assert!([0, FRESH].contains(&rig.read_word(SCRATCH[0])));
            }
        }
    }
    rig.set("mod_rstn", 0);
    rig.write(SCRATCH[0], 1);
    assert_eq!((rig.read_word(SCRATCH[0]), rig.read(0, map::PLUGIN).has_node), (0, true));
    rig.set("mod_rstn", 0xffff);
    rig.await_reset();
    assert_eq!(rig.read_word(SCRATCH[0]), FRESH);
}
