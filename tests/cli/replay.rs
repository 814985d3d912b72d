//! `dpu replay`: the host's port, time, and captures as people save them.

use std::time::Duration;

use dpu_sim::network::{NODE, client_host, wire_time};
use dpu_sim::wire::{Body, Frame};

use super::pcap::{self, Layout, Replayed, Timed, untimed};
use super::*;

const EPOCH: Duration = Duration::from_secs(1_700_000_000);

/// A frame of an experimental EtherType, to the node's address, whose bytes show its `mark`.
fn other_frame(mark: u8, length: usize) -> Vec<u8> {
    let header = [&NODE.mac[..], &client_host(0).mac, &[0x88, 0xb5]].concat();
    header.into_iter().chain((0..).map(|index: u32| mark ^ index as u8)).take(length).collect()
}

fn sample() -> Vec<Timed> {
    let at = |micros: u64| EPOCH + Duration::from_micros(micros);
    [(999_999, 60), (1_000_001, 61), (1_000_004, 1514)]
        .map(|(micros, length)| (at(micros), other_frame(length as u8, length)))
        .into()
}

/// Checks that the frames came out unchanged, each within a microsecond of its input.
#[track_caller]
fn assert_passed(output: &[Timed], input: &[Timed]) {
    assert_eq!(untimed(output.to_vec()), untimed(input.to_vec()));
    for ((left, _), (entered, _)) in output.iter().zip(input) {
        assert!((*entered..*entered + Duration::from_micros(1)).contains(left), "{left:?}");
    }
}

fn block(layout: Layout, kind: u32, words: &[u32], bytes: &[u8]) -> Vec<u8> {
    let mut body = [layout.words(words), bytes.to_vec()].concat();
    body.resize(body.len().next_multiple_of(4), 0);
    let length = body.len() as u32 + 12;
    [layout.words(&[kind, length]), body, layout.words(&[length])].concat()
}

fn section(layout: Layout) -> Vec<u8> {
    block(layout, 0x0a0d0d0a, &[0x1a2b3c4d, layout.halves(1, 0), !0, !0], &[])
}

fn interface(layout: Layout, link_type: u32, resolution: u8) -> Vec<u8> {
    block(layout, 1, &[layout.halves(link_type, 0), 0, layout.halves(9, 1)], &[resolution])
}

fn packet(layout: Layout, interface: u32, ticks: u128, frame: &[u8]) -> Vec<u8> {
    let length = frame.len() as u32;
    block(layout, 6, &[interface, (ticks >> 32) as u32, ticks as u32, length, length], frame)
}

#[test]
fn frames_that_are_not_the_node_s_cross_it_both_ways_among_its_own() {
    let lengths = [60, 63, 64, 65, 127, 128, 129, 1514, 4200, 8192];
    let frames = |mark: u8| lengths.map(|length| other_frame(mark, length));
    let asking = |ip| Frame::arp_request(client_host(0), ip).to_bytes();
    let mut for_host = frames(1).to_vec();
    for_host.push([asking(client_host(1).ip), vec![0; 18]].concat());
    let wire = [&for_host[..5], &[asking(NODE.ip)], &for_host[5..]].concat();
    let gap = Duration::from_micros(1);
    let replayed = Replayed::new("", &pcap::spaced(gap, wire), &pcap::spaced(gap, frames(2)));

    assert_eq!(untimed(replayed.to_host.clone()), for_host);
    let is_arp =
        |frame: &Vec<u8>| matches!(Frame::parse(frame).map(|it| it.body), Ok(Body::Arp(_)));
    let (answers, from_host): (Vec<_>, Vec<_>) =
        untimed(replayed.to_wire.clone()).into_iter().partition(is_arp);
    assert_eq!((answers.len(), from_host), (1, frames(2).to_vec()));
    let counts = ["rx_forwarded", "tx_forwarded", "rx_answered"].map(|it| replayed.count(it));
    assert_eq!(counts, [11, 10, 1]);
}

#[test]
fn frames_of_one_instant_keep_their_order_and_go_at_line_rate() {
    let burst = pcap::spaced(Duration::ZERO, (0..200).map(|mark| other_frame(mark, 1000)));
    let replayed = Replayed::new("", &burst, &burst);
    for output in [replayed.to_wire, replayed.to_host] {
        let span = (output[199].0 - output[0].0).as_nanos() as u64;
        assert!(span.abs_diff((wire_time(1000) * 199).as_nanos()) <= 4, "{span} ns");
        assert_eq!(untimed(output), untimed(burst.clone()));
    }
}

#[test]
fn frames_are_sorted_by_time_and_keep_gaps_of_any_length() {
    let gaps = [0, 1, 3000, 86_400, 40 * 365 * 86_400].map(Duration::from_secs);
    let frames: Vec<_> = gaps.into_iter().zip((0..).map(|mark| other_frame(mark, 60))).collect();
    let shuffled = [3, 0, 4, 2, 1].map(|index| frames[index].clone());
    let replayed = Replayed::new("", &shuffled, &sample());
    assert_passed(&replayed.to_host, &frames);
    assert_passed(&replayed.to_wire, &sample());
}

#[test]
fn the_node_soon_sleeps_between_frames_that_are_far_apart() {
    let frames = pcap::spaced(Duration::from_secs(1), (0..20).map(|mark| other_frame(mark, 60)));
    let cycles = |frames: &[Timed]| {
        let replayed = Replayed::new("", frames, &[]);
        assert_passed(&replayed.to_host, frames);
        number(&replayed.report, "/evaluated_cycles")
    };
    let each = (cycles(&frames) - cycles(&frames[..10])) / 10.0;
    assert!(each < 1700.0, "{each} cycles a frame");
}

#[test]
fn it_ends_on_time_though_a_peer_never_answers() {
    let folder = Folder::new();
    let setup = pcap::qp_table(0x12, client_host(0))
        + "recv_psn = 0x14d333\nmtu = 1024\naccelerator = 'echo'\ntimeout_us = 1000";
    folder.write("setup", setup);
    let send = pcap::capture("rc_pingpong").into_iter().take(3);
    folder.write("in", Layout::USUAL.write(&pcap::spaced(Duration::ZERO, send)));
    let replayed = Replayed::run(&folder, "--setup setup --from-wire in --linger 2500 --pcap both");
    assert_eq!((replayed.count("timeouts"), replayed.count("qp_failures")), (2, 0));
    assert_eq!(replayed.to_wire.len(), 1 + 3 + 2, "an ACK, the echo and two probes");
    assert_eq!(pcap::read(&folder.read("both")).len(), 3 + replayed.to_wire.len());
    assert!((2_500_000.0..2_502_000.0).contains(&number(&replayed.report, "/sim_ns")));
}

#[test]
fn every_flag_is_optional_and_frames_that_are_too_long_are_counted() {
    let folder = Folder::new();
    assert_eq!(number(&folder.dpu("replay").json(), "/counters/rx_frames"), 0.0);
    let frames = [9000, 20_000, 60].map(|length| other_frame(0, length));
    let frames = pcap::spaced(Duration::from_micros(3), frames);
    let replayed = Replayed::new("", &frames, &frames);
    assert_eq!(number(&replayed.report, "/frames/too_long"), 4.0);
    assert_passed(&replayed.to_wire, &frames[2..]);
    assert_passed(&replayed.to_host, &frames[2..]);
}

#[test]
fn every_form_of_capture_gives_the_same_frames_at_the_same_times() {
    let (folder, frames) = (Folder::new(), sample());
    let (little, big) = (Layout::USUAL, Layout { is_big_endian: true, ..Layout::USUAL });
    folder.write("little-nano", little.write(&frames));
    folder.write("big-nano", big.write(&frames));
    folder.write("little-micro", Layout { has_nanoseconds: false, ..little }.write(&frames));
    folder.write("big-micro", Layout { has_nanoseconds: false, ..big }.write(&frames));
    let with_fcs = frames.iter().map(|(time, frame)| (*time, [&frame[..], &[0xfc; 4]].concat()));
    let with_fcs: Vec<_> = with_fcs.collect();
    folder.write("fcs", Layout { link_type: 0x2400_0001, ..little }.write(&with_fcs));
    let words = "-F pcapng -a 2:comment little-nano wireshark";
    folder.command("editcap", words).succeeds();

    let [(first, a), (second, b), (third, c)] = &frames[..] else { unreachable!() };
    let sections = [
        section(big),
        interface(big, 1, 9),
        // An interface without frames may be of any type.
        interface(big, 113, 6),
        interface(big, 1, 6),
        packet(big, 2, third.as_micros(), c),
        block(big, 0x7777, &[1, 2], &[]),
        packet(big, 0, first.as_nanos(), a),
        section(little),
        interface(little, 1, 0x80 | 29),
        packet(little, 0, (second.as_nanos() << 29).div_ceil(1_000_000_000), b),
    ];
    folder.write("sections", sections.concat());

    for (wire, host) in [
        ("little-nano", "big-micro"),
        ("little-micro", "big-nano"),
        ("wireshark", "fcs"),
        ("sections", "wireshark"),
    ] {
        let replayed = Replayed::run(&folder, &format!("--from-wire {wire} --from-host {host}"));
        assert_passed(&replayed.to_host, &frames);
        assert_passed(&replayed.to_wire, &frames);
    }
}

#[test]
fn gzip_and_the_options_and_blocks_that_wireshark_reads_are_played() {
    let (folder, frames) = (Folder::new(), sample());
    for layout in [Layout::USUAL, Layout { is_big_endian: true, ..Layout::USUAL }] {
        let option = |code: u32, value: &[u8]| {
            let mut bytes = layout.words(&[layout.halves(code, value.len() as u32)]);
            bytes.extend(value);
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            bytes
        };
        let (latin, end) = (option(1, b"Gr\xf6\xdfe"), option(0, &[]));
        let order = if layout.is_big_endian { u64::to_be_bytes } else { u64::to_le_bytes };
        let picoseconds = [option(9, &[12]), option(14, &order(EPOCH.as_secs()))].concat();
        // An address and a speed of the wrong lengths, and a vendor's own.
        let odd = [option(6, &[2; 8]), option(8, &[1; 4]), option(2988, b"1234")];
        let mut blocks = vec![
            block(layout, 0x0a0d0d0a, &[0x1a2b3c4d, layout.halves(1, 2), !0, !0], &latin),
            block(layout, 1, &[layout.halves(1, 0), 0], &[odd.concat(), picoseconds].concat()),
            // Names, secrets, statistics and a vendor's block.
            block(layout, 4, &[0], &latin),
            block(layout, 10, &[0x544c534b, 4], b"#ab\n"),
            block(layout, 5, &[0, 0, 0], &latin),
            block(layout, 0xbad, &[32473], b"data"),
        ];
        for (index, (time, frame)) in frames.iter().enumerate() {
            let (ticks, length) =
                ((*time - EPOCH).as_nanos() as u64 * 1000, frame.len() as u32 + 4);
            let mut rest = [&frame[..], &[0xfc; 4]].concat();
            rest.resize(rest.len().next_multiple_of(4), 0);
            let has_fcs = option(2, &layout.words(&[4 << 5]));
            rest.extend([&latin[..], &has_fcs, &option(2989, b"1234 odd"), &end].concat());
            let kind = if index == 1 { 2 } else { 6 };
            let words = [0, (ticks >> 32) as u32, ticks as u32, length, length];
            blocks.push(block(layout, kind, &words, &rest));
        }
        folder.write("odd", blocks.concat());
        let lengths = folder.command("tshark", "-r odd -Y eth -T fields -e frame.len").text();
        assert_eq!(Vec::from_iter(lengths.lines()), ["64", "65", "1518"]);

        // As when two packed files are joined, there are two members.
        let classic = layout.write(&frames);
        folder.write("start", &classic[..50]);
        folder.write("end", &classic[50..]);
        folder.write("packed", folder.command("gzip", "-c start end").succeeds().stdout);
        let replayed = Replayed::run(&folder, "--from-wire odd --from-host packed");
        assert_passed(&replayed.to_host, &frames);
        assert_passed(&replayed.to_wire, &frames);
    }
}

#[test]
fn a_cooked_capture_gets_the_ethernet_headers_that_its_frames_had() {
    let (folder, layout, gap) = (Folder::new(), Layout::USUAL, Duration::from_micros(5));
    let mut exchange = pcap::capture("ud_pingpong");
    let host = exchange[0][..6].to_vec();
    let mut multicast = exchange[0].clone();
    multicast[..6].copy_from_slice(&[0x01, 0x00, 0x5e, 0x01, 0x02, 0x03]);
    multicast[30..34].copy_from_slice(&[239, 129, 2, 3]);
    let asking = [Frame::arp_request(client_host(7), client_host(8).ip).to_bytes(), vec![0; 18]];
    exchange.extend([multicast, asking.concat()]);
    let cook = |link_type: u32, frames: &[Vec<u8>]| {
        let cooked = frames.iter().map(|frame| {
            let (source, protocol) = (&frame[6..12], &frame[12..14]);
            let direction = match frame[0] {
                0xff => 1,
                0x01 => 2,
                _ if source == host => 4,
                _ => 0,
            };
            match link_type {
                113 => [&[0, direction, 0, 1, 0, 6], source, &[0, 0], &frame[12..]].concat(),
                _ => {
                    let middle = [0, 0, 0, 0, 0, 2, 0, 1, direction, 6];
                    [protocol, &middle, source, &[0, 0], &frame[14..]].concat()
                }
            }
        });
        Layout { link_type, ..layout }.write(&pcap::spaced(gap, cooked))
    };
    folder.write("setup", pcap::network_table(client_host(9)));
    folder.write("first", cook(113, &exchange));
    folder.write("classic", cook(276, &exchange));
    folder.command("editcap", "-F pcapng classic second").succeeds();
    let datagrams = |name| folder.command("tshark", "-Y udp -r").arg(name).text().lines().count();
    assert_eq!(["first", "second"].map(datagrams), [exchange.len() - 1; 2]);
    let replayed = Replayed::run(&folder, "--setup setup --from-wire first --from-host second");
    assert_eq!(untimed(replayed.to_host), exchange);
    assert_eq!(untimed(replayed.to_wire), exchange);

    // The host never sent, so the node stands in for it.
    folder.write("first", cook(113, &exchange[..1]));
    let replayed = Replayed::run(&folder, "--setup setup --from-wire first");
    assert_eq!(untimed(replayed.to_host), [[&client_host(9).mac, &exchange[0][6..]].concat()]);
}

#[test]
fn a_file_that_cannot_be_played_is_refused_with_its_cause() {
    let (folder, layout) = (Folder::new(), Layout::USUAL);
    let classic = layout.write(&sample());
    folder.write("good", &classic);
    folder.write("out", "precious");
    let editcap =
        |words: &str| folder.command("editcap", &format!("{words} good -")).succeeds().stdout;
    let modern = editcap("-F pcapng");
    let mut mismatched = modern.clone();
    *mismatched.last_mut().unwrap() ^= 1;
    let stranger = [section(layout), packet(layout, 3, 0, &[0; 60])].concat();
    for (bytes, cause) in [
        (Vec::new(), "the file is empty"),
        (b"hello, world, this is no capture".to_vec(), "it is neither a pcap nor a pcapng file"),
        (
            b"\x28\xb5\x2f\xfd and so on".to_vec(),
            "it is neither a pcap nor a pcapng file; if it is compressed, only gzip is unpacked",
        ),
        (folder.command("gzip", "-c good").succeeds().stdout[..99].to_vec(), "the file is cut off"),
        (classic[..20].to_vec(), "the file is cut off (truncated) before the end of its first"),
        (classic[..24 + 76 + 5].to_vec(), "the file is cut off (truncated) after frame 1"),
        (classic[..classic.len() - 1].to_vec(), "the file is cut off (truncated) after frame 2"),
        (modern[..modern.len() - 1].to_vec(), "the file is cut off (truncated) after frame 2"),
        (editcap("-F pcap -s 96"), "frame 3 is truncated to 96 of its 1514 bytes"),
        (editcap("-F pcapng -s 60"), "frame 2 is truncated to 60 of its 61 bytes"),
        (editcap("-F pcap -T linux-sll"), "the file cannot be understood before the end"),
        (editcap("-F pcapng -T rawip"), "its link type is RAW (101), not Ethernet"),
        (mismatched, "the file cannot be understood after frame 2"),
        (stranger, "the file cannot be understood before the end of its first frame"),
    ] {
        folder.write("bad", bytes);
        let mut command = folder.dpu("replay --from-wire good --from-host bad --to-wire out");
        folder.refuses(command.args(["--to-host", "new"]), 1, &format!("cannot read bad: {cause}"));
    }
    for (words, status, cause) in [
        ("--from-wire absent --to-wire out", 1, "cannot read absent"),
        ("--from-wire good --to-wire out --to-host /dev/full", 1, "cannot write /dev/full"),
        ("--from-wire good --to-host good", 2, "--to-host and --from-wire are the same file"),
        ("--to-wire out --to-host ./out", 2, "--to-host and --to-wire are the same file"),
        ("--from-wire - --from-host -", 2, "cannot both use standard input"),
        ("--to-wire - --json", 2, "cannot both use standard output"),
        ("--timeline new", 2, "--timeline shows"),
    ] {
        folder.refuses(&mut folder.dpu(&format!("replay {words}")), status, cause);
    }
}
