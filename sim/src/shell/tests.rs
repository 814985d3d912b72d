//! The model has the real shell's faults. Without them, a plugin that passes in it proves little.

use dpu_abi::shell::{adapter, cmac};

use super::*;
use crate::network::LinkConfig;

struct Rig {
    shell: Shell,
    network: Network,
    now: Picos,
}

impl Rig {
    /// A shell whose port is up, in loopback.
    fn new(max_pkt_len: usize) -> Self {
        let shell = Shell::new(ShellOptions { max_pkt_len, ..ShellOptions::default() });
        let network = Network::new(LinkConfig::default()).unwrap();
        let mut rig = Self { shell, network, now: Picos::ZERO };
        for register in [cmac::LOOPBACK, cmac::RX_CONTROL, cmac::TX_CONTROL] {
            rig.shell.write(register, 1, rig.now).unwrap();
        }
        rig.run(3000);
        rig
    }

    fn run(&mut self, cycles: usize) {
        for _ in 0..cycles {
            self.now = self.now + Picos::CYCLE;
            self.shell.advance(self.now, &mut self.network);
        }
    }

    fn read(&mut self, offset: u32) -> u32 {
        self.shell.read(offset, self.now).unwrap()
    }

    /// Gives the shell a frame, and tells whether it took all of it.
    fn send_as(&mut self, length: usize, size: u16, destination: u16) -> bool {
        let (bytes, labels) = (vec![0; length], Labels { size, source: 0, destination });
        for (index, part) in bytes.chunks(BEAT_BYTES).enumerate() {
            self.run(100);
            if !self.shell.tx_ready() {
                return false;
            }
            let last = (index + 1) * BEAT_BYTES >= length;
            let keep = RxBeat { bytes: part, last }.keep();
            self.shell.push_tx_beat(&Transfer { data: [0; BEAT_BYTES], keep, last, labels });
        }
        true
    }

    fn send(&mut self, length: usize) -> bool {
        self.send_as(length, length as u16, WIRE)
    }

    /// The length and the label of each frame that comes back.
    fn receive(&mut self) -> Vec<(usize, u16)> {
        let (mut frames, mut length) = (Vec::new(), 0);
        for _ in 0..500 {
            self.run(1);
            let Some((beat, labels)) = self.shell.rx_beat() else { continue };
            length += beat.bytes.len();
            frames.extend(beat.last.then(|| (std::mem::take(&mut length), labels.size)));
            self.shell.take_rx_beat();
        }
        frames
    }
}

#[test]
fn frames_after_a_bad_one_get_the_size_of_an_earlier_frame() {
    let mut rig = Rig::new(1518);
    rig.shell.set_fault(|it| if it.len() == 200 { Reception::BadFcs } else { Reception::Good });
    assert!([100, 200, 300, 400].into_iter().all(|length| rig.send(length)));
    assert_eq!(rig.receive(), [(100, 100), (300, 200), (400, 300)]);
    assert_eq!((rig.read(adapter::RECEIVE_ERRORS), rig.shell.mislabelled_frames()), (1, 2));
    assert_eq!(rig.shell.breach(), None);
}

#[test]
fn a_frame_that_breaks_a_rule_is_dropped_or_cut_and_noted() {
    for (length, size, destination, arrives, rule) in [
        (100, 100, HOST, vec![], "tuser_dst"),
        (42, 42, WIRE, vec![], "shorter than 60"),
        (100, 70, WIRE, vec![(70, 70)], "tuser_size"),
    ] {
        let mut rig = Rig::new(1518);
        assert!(rig.send_as(length, size, destination));
        assert_eq!(rig.receive(), arrives);
        assert!(rig.shell.breach().unwrap().contains(rule));
        assert_eq!(rig.read(adapter::SEND_DROPS), u32::from(destination != WIRE));
    }
}

#[test]
fn a_frame_beyond_the_buffer_hangs_transmission_until_a_reset() {
    assert!(Rig::new(2731).send(4170));
    let mut rig = Rig::new(1518);
    assert!(rig.send(4096) && !rig.send(4170) && !rig.send(60));
    rig.shell.write(map::SHELL_RESET, PORT.adapter_reset(), rig.now).unwrap();
    assert!(rig.send(60));
}

#[test]
fn the_status_is_latched_and_holes_do_not_answer() {
    let mut rig = Rig::new(1518);
    assert_eq!([(); 3].map(|()| rig.read(cmac::RX_STATUS)), [0xc0, 0x3, 0x3]);
    assert_eq!(rig.read(Port(1).register(cmac::VERSION)), 0xc100_0024);
    assert_eq!(rig.shell.read(0x6000, rig.now), None);
}

#[test]
fn a_reset_is_a_pulse_of_one_cycle_and_waits_for_the_one_before() {
    let Rig { mut shell, now, .. } = Rig::new(1518);
    (0..200).for_each(|_| _ = shell.clock_resets(u16::MAX));
    for expected in [[1, 0, 0], [0; 3]] {
        shell.write(map::USER_RESET, 1, now).unwrap();
        assert_eq!([(); 3].map(|()| shell.clock_resets(!1).modules), expected);
        assert_eq!(shell.read(map::SYSTEM_RESET_DONE, now), Some(0));
    }
    shell.clock_resets(u16::MAX);
    assert_eq!(shell.read(map::USER_RESET_DONE, now), Some(u32::MAX));
}
