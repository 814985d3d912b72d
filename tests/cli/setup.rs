//! `--setup`: what its keys do to the node, and what is said of mistakes.

use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_sim::network::{NODE, client_host};
use dpu_sim::wire::{Aeth, Body, Frame, Host, Opcode, Packet, Psn, Reth};

use super::pcap::{self, Replayed, qp_table, region_table, roce, untimed};
use super::*;

const ELSEWHERE: Host =
    Host { mac: [0xb8, 0x59, 0x9f, 0xab, 0xcd, 0xef], ip: Ipv4Addr::new(198, 51, 100, 7) };

fn request(to: Host, opcode: Opcode, qp: u32, rkey: u32, address: u64) -> Vec<u8> {
    let mut packet = Packet::new(opcode, qp, Psn::new(0));
    (packet.reth, packet.bth.ack_req) = (Some(Reth { address, rkey, length: 4 }), true);
    packet.payload = if opcode.is_write() { b"data" } else { b"" };
    Frame::roce(client_host(0), to, packet).to_bytes()
}

fn play(setup: &str, frames: impl IntoIterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    untimed(Replayed::new(setup, &pcap::spaced(Duration::from_micros(2), frames), &[]).to_wire)
}

#[test]
fn addresses_rights_and_domains_reach_the_node_however_the_file_is_saved() {
    let (peer, high) = (client_host(0), 0xffff_8000_0000_0000);
    let setup = [
        format!("version = 1\n{}dscp = 26\necn = false\n", pcap::network_table(ELSEWHERE)),
        format!("[[region]]\nrkey = 1\naddress = {high}\nlength = '1 KiB'\naccess = ['read']\n"),
        region_table(2, 0, 64) + "domain = 9\n",
        [2, 3, 4].map(|number| qp_table(number, peer)).concat(),
        qp_table(5, peer) + "domain = 9\n",
    ]
    .concat();
    let requests = [
        request(ELSEWHERE, Opcode::READ_REQUEST, 2, 1, high + 1020),
        request(ELSEWHERE, Opcode::WRITE_ONLY, 3, 1, high),
        request(ELSEWHERE, Opcode::WRITE_ONLY, 4, 2, 0),
        request(ELSEWHERE, Opcode::WRITE_ONLY, 5, 2, 0),
    ];
    let replies = play(&setup, requests.clone());
    let syndromes: Vec<_> =
        replies.iter().map(|it| roce(it).unwrap().aeth.unwrap().syndrome).collect();
    assert_eq!(syndromes, [Aeth::ACK, Aeth::NAK_ACCESS, Aeth::NAK_ACCESS, Aeth::ACK]);
    assert_eq!(roce(&replies[0]).unwrap().payload, [0; 4]);
    let Ok(Frame { source, body: Body::Roce(ip, _), .. }) = Frame::parse(&replies[0]) else {
        panic!()
    };
    assert_eq!((source, ip.source, ip.tos), (ELSEWHERE.mac, ELSEWHERE.ip, 26 << 2));

    let shouted = setup.to_uppercase().replace("FALSE", "false").replace(':', "-");
    assert_eq!(play(&format!("\u{feff}{}", shouted.replace('\n', "\r\n")), requests), replies);
}

#[test]
fn arp_is_answered_by_the_node_unless_the_host_has_its_address() {
    let asking = Frame::arp_request(client_host(0), NODE.ip).to_bytes();
    let frames = [asking, request(NODE, Opcode::WRITE_ONLY, 2, 1, 0)];
    let frames = pcap::spaced(Duration::from_micros(2), frames);
    let rest = region_table(1, 0, 64) + &qp_table(2, client_host(0));
    for (shares, expected) in [(false, [1, 0, 1]), (true, [0, 1, 1])] {
        let setup = format!("[network]\nshares_address = {shares}\n{rest}");
        let replayed = Replayed::new(&setup, &frames, &[]);
        let fates = ["rx_answered", "rx_forwarded", "rx_requests"].map(|it| replayed.count(it));
        assert_eq!(fates, expected);
    }
}

#[test]
fn a_vlan_s_tag_is_expected_and_sent() {
    let setup = "[network]\nvlan = 0x123\npriority = 3\n".to_owned()
        + &region_table(1, 0, 64)
        + &qp_table(2, client_host(0));
    let plain = request(NODE, Opcode::WRITE_ONLY, 2, 1, 0);
    let tagged = [&plain[..12], &[0x81, 0, 0x01, 0x23], &plain[12..]].concat();
    let [reply] = &play(&setup, [plain, tagged])[..] else { panic!("not one reply") };
    assert_eq!(reply[12..16], [0x81, 0, 0x61, 0x23]);
    assert_eq!(roce(&[&reply[..12], &reply[16..]].concat()).unwrap().bth.opcode, Opcode::ACK);
}

#[test]
fn a_queue_pair_s_first_psn_time_out_and_retries_reach_the_wire() {
    let keys = "accelerator = 'echo'\nsend_psn = 0xabcdef\ntimeout_us = 300\nretries = 2\n";
    let mut send = Packet::new(Opcode::SEND_ONLY, 2, Psn::new(0));
    send.payload = b"data";
    let send = (Duration::ZERO, Frame::roce(client_host(0), NODE, send).to_bytes());
    let sent = Replayed::new(&(qp_table(2, client_host(0)) + keys), &[send], &[]).to_wire;
    let is_echo = |frame: &[u8]| roce(frame).unwrap().bth.opcode == Opcode::SEND_ONLY;
    let echoes: Vec<_> = sent.iter().filter(|(_, frame)| is_echo(frame)).collect();
    assert_eq!(echoes.len(), 3);
    assert!(echoes.iter().all(|(_, frame)| roce(frame).unwrap().bth.psn.get() == 0xabcdef));
    for (pair, back_off) in echoes.windows(2).zip([0, 65]) {
        let gap = (pair[1].0 - pair[0].0).as_micros() - back_off;
        assert!((298..320).contains(&gap), "{gap} µs");
    }
}

#[test]
fn a_cnp_has_a_dscp_of_its_own() {
    let setup = "[network]\ndscp = 26\ncnp_dscp = 41\n".to_owned() + &qp_table(2, client_host(0));
    let send = Packet::new(Opcode::SEND_ONLY, 2, Psn::new(0));
    let mut marked = Frame::roce(client_host(0), NODE, send);
    let Body::Roce(ip, _) = &mut marked.body else { panic!() };
    ip.tos |= 0b11;
    let replies = play(&setup, [marked.to_bytes()]);
    let cnp = replies.iter().find(|it| roce(it).unwrap().bth.opcode == Opcode::CNP).unwrap();
    let Body::Roce(ip, _) = Frame::parse(cnp).unwrap().body else { panic!() };
    assert_eq!(ip.tos >> 2, 41);
}

#[test]
fn the_parameters_of_congestion_control_reach_the_node() {
    let folder = Folder::new();
    let cuts = |keys: &str| {
        folder.write("setup", format!("[congestion]\n{keys}"));
        let words = "bench congestion --settle 0 --measure 100 --cnp-interval 4 --setup setup";
        number(&folder.dpu(words).json(), "/counters/rate_cuts")
    };
    assert!(cuts("cut_period_us = 4") > 2.0 * cuts("cut_period_us = 200"));
    assert_eq!(cuts("obeys_cnps = false"), 0.0);
}

#[test]
fn a_benchmark_uses_what_a_set_up_leaves() {
    let folder = Folder::new();
    folder.write("setup", region_table(1, 0, 900_001) + &qp_table(0x12, ELSEWHERE));
    let bench = |words: &str| folder.dpu(&format!("bench rdma --op write --setup setup {words}"));
    let report = bench("--size 8KiB --messages 24 --qps 20 --clients 3").json();
    assert_eq!([&report["requests"], &report["mismatches"]], [24, 0]);
    assert!(number(&report, "/node_latency_ns/p50") > 0.0);
    folder.refuses(&mut bench("--size 64 --messages 1 --qps 1024"), 1, "has 1023 to spare");
    folder.refuses(&mut bench("--size 256KiB --messages 1"), 1, "no room for 262144 bytes");
}

#[test]
fn clients_find_a_node_that_a_set_up_has_moved() {
    let folder = Folder::with_input(5000);
    // It takes the first client's addresses, and the gate's usual QP number.
    folder.write("setup", pcap::network_table(client_host(0)) + &qp_table(0x11, ELSEWHERE));
    folder.aes("in -o out --setup setup").succeeds();
    assert_eq!(folder.read("out"), folder.openssl(KEY_128, IV));
    folder.dpu("bench congestion --flows 2 --settle 0 --measure 20 --setup setup").succeeds();

    folder.refuses(&mut folder.aes("in -o setup --setup setup"), 2, "are the same file");
    folder.write("setup", "[network]\nvlan = 5");
    folder.refuses(&mut folder.aes("in -o out --setup setup"), 1, "setup:2: `vlan`: the simulated");
}

#[test]
fn a_mistake_is_reported_with_its_file_its_line_and_its_key() {
    // Each of these has five lines.
    let qp = |number| qp_table(number, client_host(0));
    let region = |rkey, length| region_table(rkey, 0, length);
    let echoing = |number| qp(number) + "accelerator = 'echo'\n";
    let listener =
        |keys| format!("[[listener]]\nport = 7\nnetworks = ['192.0.2.0/24']\n{keys}\n\n");
    let cases: [(String, &str); _] = [
        ("future = 1\nversion = 2".into(), "2: `version` must be 1, not 2"),
        ("\n[network".into(), "2: not valid TOML"),
        ("\n[[queue_pair]]".into(), "2: unknown key `queue_pair`"),
        ("ip = '192.0.2.1'".into(), "1: `ip` belongs under `[network]`"),
        ("[qp]\nnumber = 2".into(), "1: each `qp` must be written as `[[qp]]`"),
        ("[[network]]".into(), "1: `network` must be written as `[network]`"),
        ("[network]\nip = '192.0.2.256'".into(), "2: `ip` must be an IPv4 address"),
        ("[network]\nmac = '02:00:00:00:01'".into(), "2: `mac` must be a MAC address"),
        ("[network]\ndscp = 64".into(), "2: `dscp` must be a number from 0 to 63, not 64"),
        ("[network]\npriority = 3".into(), "2: `priority` is part of a VLAN tag"),
        (
            "[congestion]\ncut_period_us = 262".into(),
            "2: `cut_period_us` must be a number from 1 to",
        ),
        ("[congestion]\nalpha_divisor = 3".into(), "2: `alpha_divisor` must be a power of two"),
        ("[network]\necn = 1".into(), "2: `ecn` must be true or false, not 1"),
        (qp(2) + "\n[[qp]]\nnumber = 3", "7: this table lacks `peer_ip`"),
        (qp(2) + "psn = 1", "6: unknown key `psn`"),
        (qp(2) + "MTU = 256\nmtu = 256", "7: `mtu` is set twice"),
        (qp(2) + "mtu = 256\nmtu = 256", "7: not valid TOML: duplicate key, in `mtu = 256`"),
        (qp(2) + "mtu = 1500", "6: `mtu` must be a power of two from 256 to 4096, not 1500"),
        (qp(2) + "recv_psn = 0x1000000", "6: `recv_psn` must be a number from 0 to 0xffffff"),
        (qp(2) + "retries = -1", "6: `retries` must be a number from 0 to 31, not -1"),
        (qp(2) + "type = 'uc'", "6: `type` must be \"rc\" or \"ud\""),
        (qp(2) + "type = 'ud'", "1: this table lacks `qkey`"),
        (qp(2) + "qkey = 1", "6: `qkey` needs `type = \"ud\"`"),
        (qp(2) + "peer_rkey = 1", "6: `peer_rkey` needs `accelerator`"),
        (echoing(2) + "peer_rkey = 1", "1: this table lacks `peer_address`"),
        (qp(1), "2: `number` must be a number from 2 to 0xfffffe, not 1"),
        (region(1, 0), "4: `length` must be a size"),
        (
            region(1, 8).replace("'write'", "\n'exec'"),
            "6: `access` must be \"read\" or \"write\" or",
        ),
        ("[[listener]]\nport = 7\ndomain = 0".into(), "1: this table lacks `networks`"),
        (listener("domain = 0").replace("'192.0.2.0/24'", ""), "3: `networks` is empty"),
        (listener("domain = 0").replace(".0/", ".1/"), "3: `networks` must be an IPv4 address, or"),
        (listener(""), "1: a listener needs a `domain` of regions"),
        // The agent finds these.
        (listener("domain = 0").repeat(2), "7: `port`: another listener has the port 7"),
        (listener("accelerator = 'des'"), "4: `accelerator`: the node has no accelerator named"),
        (qp(2) + &qp(2), "7: `number`: queue pair 0x2 exists already"),
        (qp(2) + &qp(0x402), "7: `number`: queue pairs 0x402 and 0x2 would share"),
        (qp(2) + "accelerator = 'des'", "6: `accelerator`: the node has no accelerator named"),
        (region(1, 8) + &region(1, 8), "7: `rkey`: another region has the rkey 0x1"),
        (region(1, 8) + &region(2, 1 << 20), "9: `length`: the shared SRAM has no room"),
        (region_table(1, u64::MAX, 2), "4: `length`: a region's last address"),
        ((0..17).map(|rkey| region(rkey, 8)).collect(), "82: `rkey`: the node has only 16"),
        // Only the running node shows these.
        (echoing(2) + &region(1, 1 << 20), "10: `length`: the shared SRAM has no room"),
        (
            listener("accelerator = 'echo'") + &region(1, 1 << 20),
            "9: `length`: the shared SRAM has no",
        ),
        ((2..11).map(echoing).collect(), "54: `accelerator`: the accelerator `echo` cannot serve"),
    ];
    let folder = Folder::new();
    let mut replay = folder.dpu("replay --to-wire out --pcap both --setup");
    folder.refuses(replay.arg("my setup"), 1, "my setup: cannot read the set-up");
    for (text, message) in cases {
        folder.write("my setup", text);
        folder.refuses(&mut replay, 1, &format!("my setup:{message}"));
    }
}
