//! The RTL's ICRC check, on frames that other RoCEv2 stacks sent.

use std::env;
use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_sim::wire::Host;
use rand::Rng;

use super::pcap::{self, CAPTURES, Replayed};
use super::*;

/// What a flip of one bit of a RoCEv2 frame makes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Flip {
    /// It is no longer RoCEv2 for this node, so it is the host's.
    Foreign,
    /// It no longer says where its ICRC is.
    WrongLength,
    /// The ICRC does not cover the bit, but the IP checksum does.
    WrongChecksum,
    WrongIcrc,
    Harmless,
}

fn flip(frame: &[u8], bit: usize) -> (Flip, Vec<u8>) {
    let end_of_packet = |frame: &[u8]| 14 + usize::from(u16::from_be_bytes([frame[16], frame[17]]));
    let mut flipped = frame.to_vec();
    flipped[bit / 8] ^= 1 << (bit % 8);
    let end = end_of_packet(&flipped);
    let effect = match (bit / 8, bit % 8) {
        (0..6 | 12..15 | 21 | 23 | 30..34 | 36..38, _) | (20, ..6) => Flip::Foreign,
        _ if end > frame.len() || end % 4 != 2 => Flip::WrongLength,
        (15 | 22 | 24 | 25, _) => Flip::WrongChecksum,
        (6..12 | 40 | 41 | 46, _) => Flip::Harmless,
        (byte, _) if byte >= end_of_packet(frame) => Flip::Harmless,
        _ => Flip::WrongIcrc,
    };
    (effect, flipped)
}

type Addresses = ([u8; 6], [u8; 4]);

/// The RoCEv2 frames of all classic pcaps in a folder, by the addresses that they go to.
fn frames_by_receiver(folder: &Path) -> BTreeMap<Addresses, Vec<Vec<u8>>> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let files = paths.iter().filter(|path| path.extension().is_some_and(|it| it == "pcap"));
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (_, frame) in files.flat_map(|path| pcap::read(&fs::read(path).unwrap())) {
        if frame[12..14] == [8, 0] && frame[23] == 17 && frame[36..38] == 4791_u16.to_be_bytes() {
            let receiver = (frame[..6].try_into().unwrap(), frame[30..34].try_into().unwrap());
            found.entry(receiver).or_default().push(frame);
        }
    }
    found
}

/// Plays frames to a node that has no queue pair of theirs.
fn play(setup: &str, frames: impl IntoIterator<Item = Vec<u8>>) -> Replayed {
    let frames = pcap::spaced(Duration::from_nanos(100), frames);
    let replayed = Replayed::new(setup, &frames, &[]);
    assert_eq!(replayed.count("rx_frames"), frames.len());
    replayed
}

/// The frames that reached one of the fates that come after the ICRC check.
fn passed(replayed: &Replayed) -> usize {
    let of_datagrams = ["rx_datagrams", "rx_datagram_qp_errors", "rx_qkey_errors", "rx_mail"];
    let others = ["rx_qp_errors", "rx_cnps", "rx_unsupported"];
    of_datagrams.into_iter().chain(others).map(|fate| replayed.count(fate)).sum()
}

/// Returns how many frames it checked.
fn check_folder(folder: &Path) -> usize {
    let (mut random, mut total) = (ChaCha8Rng::seed_from_u64(0), 0);
    for ((mac, ip), frames) in frames_by_receiver(folder) {
        let setup = pcap::network_table(Host { mac, ip: Ipv4Addr::from(ip) });
        let sound = play(&setup, frames.clone());
        assert_eq!((passed(&sound), sound.count("rx_icrc_errors")), (frames.len(), 0), "{setup}");

        let mut damaged = Vec::new();
        for frame in &frames {
            // Once among the headers, once anywhere, and once in the last bytes.
            for bytes in [0..54, 0..frame.len(), frame.len() - 8..frame.len()] {
                let flips = std::iter::repeat_with(|| {
                    flip(frame, random.random_range(8 * bytes.start..8 * bytes.end))
                });
                damaged.extend(flips.take(1000).find(|it| it.0 == Flip::WrongIcrc).map(|it| it.1));
            }
        }
        let damaged = play(&setup, damaged);
        assert_eq!(damaged.count("rx_icrc_errors"), 3 * frames.len(), "{setup}");
        assert_eq!((damaged.to_wire.len(), damaged.to_host.len()), (0, 0));
        total += frames.len();
    }
    total
}

#[test]
fn every_captured_frame_passes_and_fails_with_a_covered_bit_flipped() {
    assert_eq!(check_folder(Path::new(CAPTURES)), 376);
    // Captures that cannot be kept in this repository, such as other people's of hardware NICs.
    if let Some(folder) = env::var_os("DPU_EXTRA_CAPTURES") {
        let frames = check_folder(Path::new(&folder));
        println!("{frames} frames of {} were checked", folder.display());
        assert_ne!(frames, 0);
    }
}

#[test]
fn each_bit_of_a_frame_has_the_effect_that_its_field_calls_for() {
    let write = pcap::capture("nak_bad_rkey").remove(0);
    let mut flips = BTreeMap::<_, Vec<_>>::new();
    for (effect, frame) in (0..8 * write.len()).map(|bit| flip(&write, bit)) {
        flips.entry(effect).or_default().push(frame);
    }
    for (effect, counter) in [
        (Flip::Foreign, "rx_forwarded"),
        (Flip::WrongLength, "rx_length_errors"),
        (Flip::WrongChecksum, "rx_checksum_errors"),
        (Flip::WrongIcrc, "rx_icrc_errors"),
        (Flip::Harmless, "rx_qp_errors"),
    ] {
        let replayed = play("", flips[&effect].clone());
        assert_eq!(replayed.count(counter), flips[&effect].len(), "{}", replayed.report);
    }
}

#[test]
fn frames_for_another_host_are_passed_on_unchecked_and_the_user_is_told() {
    let (folder, sound) = (Folder::new(), pcap::capture("nak_bad_rkey").remove(1));
    let frames = [flip(&sound, 8 * 55).1, sound];
    folder.write("in", pcap::Layout::USUAL.write(&pcap::spaced(Duration::ZERO, frames.clone())));
    let output = folder.dpu("replay --from-wire in --to-host out").succeeds();
    assert_eq!(pcap::untimed(pcap::read(&folder.read("out"))), frames);
    let advice = "mac = \"02:00:00:00:00:02\" and ip = \"192.0.2.2\"";
    assert!(String::from_utf8(output.stderr).unwrap().contains(advice));
}
