//! The example programs, on frames that are often damaged or cut short. They reach what random programs
//! seldom do. `tests/softroce` holds their results against Linux's.

use dpu_abi::rmt::Source;
use dpu_rmt_program::{Fate, Program};
use hdl_testbench::Result;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::frames::{Frame, Ipv4Frame, TCP, UDP, any_frame, ethernet};
use crate::rig::{Rig, SIZES};

const GENEVE: u16 = 6081;
const TUNNEL_ENDS: [u32; 2] = [0xc633_6402, 0xc633_6401];
const INSIDE: u32 = 0xc000_0201;
const OUTSIDE: u32 = 0xcb00_7101;

/// Gives how many frames were changed, and how many could not be mended or were found damaged.
fn run(text: &str, mut make: impl FnMut(&mut ChaCha8Rng) -> Frame) -> Result<(usize, usize)> {
    let image = Program::from_text(text).unwrap().compile(SIZES).unwrap().image;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let frames = Vec::from_iter((0..1500).map(|_| {
        let mut frame = make(&mut random);
        let at = random.random_range(0..frame.len());
        match random.random_range(0..4) {
            0 => frame.truncate(at + 1),
            1 => frame[at % 100] ^= 1 << random.random_range(0..8),
            _ => {}
        }
        (Source::Host, frame)
    }));
    let mut rig = Rig::new(SIZES)?;
    rig.load(&image)?;
    rig.bench.set_idle(rig.ports.from_wire, 0.2);
    rig.bench.set_backpressure(rig.ports.to_wire, 0.3);
    let fates = rig.check(&image, &frames)?;
    let is_changed = |(fate, sent): &(&Fate, &(Source, Frame))| matches!(fate, Fate::Forward(_, bytes) if *bytes != sent.1);
    let changed = fates.iter().zip(frames.iter().cycle()).filter(is_changed).count();
    Ok((changed, fates.iter().filter(|&fate| *fate == Fate::Unmendable).count()))
}

#[test]
fn geneve_with_options_of_any_length_does_what_the_interpreter_does() -> Result {
    let (changed, lost) = run(include_str!("../../../../examples/rmt/geneve.toml"), |random| {
        let inner = any_frame(random);
        if random.random_bool(0.2) {
            return inner;
        }
        let words = if random.random() { random.random_range(0..64) } else { 0 };
        let options = vec![1; 4 * usize::from(words)];
        let payload = [&[words, 0, 0x65, 0x58, 0, 0, 42, 0], &options[..], &inner].concat();
        let (tags, ecn) = (random.random_range(0..3), random.random_range(0..4));
        let outer = Ipv4Frame::new(UDP, GENEVE, 0);
        Ipv4Frame { tags, ecn, addresses: TUNNEL_ENDS, payload, ..outer }.bytes()
    })?;
    assert!(changed > 1800 && lost > 30, "{changed}, {lost}");
    Ok(())
}

#[test]
fn nat_of_icmp_errors_does_what_the_interpreter_does() -> Result {
    let (changed, _) = run(include_str!("../../../../examples/rmt/nat.toml"), |random| {
        let quoted = Ipv4Frame {
            addresses: [OUTSIDE, INSIDE],
            ports: [random.random(), 7],
            has_udp_checksum: random.random(),
            ..Ipv4Frame::new(*[UDP, TCP, 1].choose(random).unwrap(), 7, 30)
        };
        let quote = &quoted.bytes()[14..random.random_range(42..60)];
        let length = (28 + quote.len() as u16).to_be_bytes();
        let ip = [[0x45, 0], length, [0, 0], [0, 0], [64, 1], random.random()].concat();
        let addresses = [INSIDE, OUTSIDE].map(u32::to_be_bytes).concat();
        let icmp = [[random.random_range(3..13), 0], random.random(), [0, 0], [0, 0]].concat();
        ethernet(random.random_range(0..2), 0x0800, &[&ip, &addresses, &icmp, quote].concat())
    })?;
    assert!(changed > 2000, "{changed}");
    Ok(())
}
