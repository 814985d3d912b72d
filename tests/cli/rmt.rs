//! `--rmt` and `dpu rmt`, with the programs of `examples/rmt`.

use std::net::Ipv4Addr;

use dpu_sim::network::{NODE, client_host};
use dpu_sim::wire::{Body, Frame, Host};
use serde_json::json;

use super::*;
use crate::agent::Running;
use crate::serve::{Peer, Server};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/rmt");

fn with_examples(folder: Folder) -> Folder {
    for example in fs::read_dir(EXAMPLES).unwrap().map(Result::unwrap) {
        fs::copy(example.path(), folder.path("").join(example.file_name())).unwrap();
    }
    folder
}

#[test]
fn every_example_gives_the_frames_that_scapy_builds() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/rmt_examples.py");
    let arguments = [script, env!("CARGO_BIN_EXE_dpu"), EXAMPLES];
    Folder::new().command("/usr/bin/python3", "").args(arguments).succeeds();
}

#[test]
fn aes_and_kv_are_right_through_a_tunnel_and_through_nat() {
    let folder = with_examples(Folder::with_input(100_001));
    for (program, source) in [("vxlan", "198.51.100.1,192.0.2.1"), ("nat", "203.0.113.1")] {
        let flags = format!("--rmt {program}.toml --mtu 1024 {ALL_FAULTS}");
        folder.aes(&format!("in -o out --pcap run.pcap {flags}")).succeeds();
        assert!(folder.read("out") == folder.openssl(KEY_128, IV), "{program}");
        let writes = "-n -r run.pcap -T fields -e ip.src -Y infiniband.bth.opcode==11";
        assert!(folder.command("tshark", writes).text().lines().any(|line| line == source));

        let kv = format!("bench kv --workload a --records 50 --ops 300 --clients 2 {flags}");
        let report = folder.dpu(&kv).json();
        assert_eq!((number(&report, "/mismatches"), number(&report, "/hit_rate")), (0.0, 1.0));
    }
}

#[test]
fn aes_keeps_its_rate_in_a_tunnel() {
    let folder = with_examples(Folder::new());
    let report = folder.dpu("bench aes --size 1MiB --requests 3 --rmt vxlan.toml").json();
    assert_eq!(number(&report, "/mismatches"), 0.0);
    assert!(number(&report, "/goodput_gbps") >= 92.0, "{report}");
}

#[test]
fn answers_are_quick_in_a_tunnel() {
    let folder = with_examples(Folder::new());
    for (bench, most_ns) in [
        ("kv --workload c --records 20 --ops 20 --value-size 64 --clients 1 --depth 1", 540.0),
        ("rdma --op write --size 64 --messages 40", 400.0),
    ] {
        let report = folder.dpu(&format!("bench {bench} --rmt vxlan.toml")).json();
        assert!(number(&report, "/node_latency_ns/max") <= most_ns, "{report}");
    }
}

#[test]
fn a_program_is_checked_without_a_node() {
    let folder = with_examples(Folder::with_input(1));
    let report = folder.dpu("rmt check nat.toml").json();
    assert_eq!(report["tables"][3]["name"], "egress.arp");
    assert_eq!(number(&report, "/tables/3/first_stage"), 1.0);

    folder.write("bad.toml", "[ingress.a]\nentries = [{ ipv4.dts = 1, do = 'drop' }]");
    let cause = "bad.toml:2: `ingress.a.entries.ipv4.dts`: in `ipv4` there is no field `dts`";
    folder.refuses(&mut folder.dpu("rmt check bad.toml"), 1, cause);
    folder.refuses(&mut folder.aes("in -o out --rmt bad.toml"), 1, cause);
    folder.refuses(&mut folder.aes("in -o nat.toml --rmt nat.toml"), 2, "are the same file");
    folder.refuses(&mut folder.dpu("rmt list --control none"), 1, "cannot reach `dpu serve`");
}

#[test]
fn every_command_refuses_a_program_without_tables() {
    let folder = Folder::with_input(1);
    let capture = concat!(env!("CARGO_MANIFEST_DIR"), "/sim/tests/captures/rc_pingpong.pcap");
    fs::copy(capture, folder.path("in.pcap")).unwrap();
    for text in ["", "# [ingress.a]\n", "version = 1\n[constants]\na = 1\n[ingress]\n"] {
        folder.write("empty.toml", text);
        let refuses = |mut command| folder.refuses(&mut command, 1, "empty.toml has no tables");
        refuses(folder.aes("in -o out --rmt empty.toml"));
        for words in [
            "rmt check",
            "rmt load",
            "replay --from-wire in.pcap --rmt",
            "serve --socket cable --state state --rmt",
            "agent --card sim --state state --rmt",
            "call echo in -o out --rmt",
            "bench aes --size 1 --requests 1 --rmt",
            "bench kv --workload c --records 1 --ops 1 --rmt",
        ] {
            refuses(folder.dpu(&format!("{words} empty.toml")));
        }
    }
}

/// Who of `askers` is the first to get an answer for `address`. The node answers in order, so all
/// before that one were dropped.
fn first_answered(peer: &Peer, askers: &[Host], address: Ipv4Addr) -> Host {
    askers.iter().for_each(|&asker| peer.send(Frame::arp_request(asker, address)));
    let answer = peer.receive();
    let Body::Arp(arp) = Frame::parse(&answer).unwrap().body else { panic!("not ARP") };
    assert_eq!(arp.sender.ip, address);
    arp.target
}

#[test]
fn changes_outlast_a_kill_and_an_edit_of_the_file() {
    let (folder, [a, b]) = (with_examples(Folder::new()), [0, 1].map(client_host));
    let flags = "--state state --listen 127.0.0.1:0";
    // Dropping a server kills it.
    let start = |more: &str| Server::start(&folder, &format!("{flags} {more}"));
    let rmt = |words: &str| folder.dpu(&format!("rmt {words} --state state"));
    let answered = |address| first_answered(&Peer::connect(&folder), &[a, b], address);
    let refuses = |cause: &str| {
        let words = format!("serve --socket cable {flags} --rmt firewall.toml");
        let output = folder.dpu(&words).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(cause), "{message}");
    };
    let server = start("--rmt firewall.toml");
    rmt("add blocked arp.sender_ip=192.0.2.2 --do drop").succeeds();
    rmt("remove allowed icmp=true").succeeds();
    let (listing, text) = (rmt("list").text(), folder.text("firewall.toml"));
    drop(server);

    folder.write("edited.toml", format!("{text}\n# Edited."));
    for more in ["--rmt firewall.toml", "", "--rmt edited.toml"] {
        let _server = start(more);
        assert_eq!((rmt("list").text(), answered(NODE.ip)), (listing.clone(), b), "{more}");
    }
    folder.write("firewall.toml", text.replace("ingress.blocked", "ingress.barred"));
    refuses("there is no table `ingress.blocked`");

    let server = start("--rmt firewall.toml --forget-rmt");
    assert_eq!(answered(NODE.ip), a);
    rmt("load nat.toml").succeeds();
    drop(server);
    let server = start("--rmt firewall.toml");
    assert_eq!(answered(Ipv4Addr::new(203, 0, 113, 1)), a);
    drop(server);
    folder.write("firewall.toml", &text);
    refuses("it came from `dpu rmt load`");

    let server = start("");
    fs::rename(folder.path("state"), folder.path("away")).unwrap();
    folder.refuses(&mut folder.dpu("rmt unload --state away"), 1, "cannot keep the RMT program");
    fs::rename(folder.path("away"), folder.path("state")).unwrap();
    assert!(rmt("list").text().contains("ingress.nat"));
    rmt("unload").succeeds();
    drop(server);
    for (more, words) in [("", "has no tables"), ("--rmt firewall.toml", "ingress.allowed")] {
        let _server = start(more);
        assert!(rmt("list").text().contains(words), "{more}");
    }

    let record = folder.text("state/rmt-serve.json");
    folder.write("state/rmt-serve.json", record.replace("\"version\": 1", "\"version\": 2"));
    refuses("it has version 2");
}

#[test]
fn entries_and_programs_change_on_a_running_node() {
    let folder = with_examples(Folder::new());
    let server = Server::start(&folder, "--rmt firewall.toml --control control");
    let rmt = |words: &str| folder.dpu(&format!("rmt {words} --control control"));
    let (peer, [a, b, c]) = (Peer::connect(&folder), [0, 1, 2].map(client_host));
    let first_answered = |askers: &[Host], address| first_answered(&peer, askers, address);
    assert_eq!(first_answered(&[a], NODE.ip), a);

    // The first entry gives the table its key, and the second is written alone.
    rmt("add blocked arp.sender_ip=192.0.2.2 --do drop").succeeds();
    assert_eq!(first_answered(&[a, b], NODE.ip), b);
    rmt("add blocked arp.sender_ip=192.0.2.3 --do drop").succeeds();
    assert_eq!(first_answered(&[a, b, c], NODE.ip), c);
    rmt("remove blocked arp.sender_ip=192.0.2.2").succeeds();
    assert_eq!(first_answered(&[b, a], NODE.ip), a);
    let blocked = &rmt("list blocked").json()["tables"][0];
    let entry = json!({ "match": ["arp.sender_ip=192.0.2.3"], "do": "drop", "hits": 2 });
    assert_eq!((&blocked["entries"], &blocked["default"]["hits"]), (&json!([entry]), &json!(4)));

    folder.write("big.toml", "[egress.a]\n[egress.b]\n[egress.c]");
    folder.refuses(&mut rmt("load big.toml"), 1, "line 3: `egress.c`: no stage is left");
    folder.write("empty.toml", "");
    folder.refuses(&mut rmt("load empty.toml"), 1, "empty.toml has no tables");
    folder.refuses(&mut rmt("remove blocked arp=true"), 1, "there is no entry for `arp=true`");
    assert_eq!(first_answered(&[b, a], NODE.ip), a);

    rmt("load nat.toml").succeeds();
    assert_eq!(first_answered(&[b], Ipv4Addr::new(203, 0, 113, 1)), b);
    rmt("unload").succeeds();
    assert_eq!(first_answered(&[b], NODE.ip), b);
    assert_eq!(number(&server.stop(), "/counters/rx_program_drops"), 5.0);
    assert!(!folder.path("control").exists());
}

#[test]
fn the_agent_of_a_card_loads_a_program_changes_it_and_hands_it_on() {
    let folder = with_examples(Folder::new());
    let mut agent =
        Running::start(&folder, "agent --card sim --metrics 127.0.0.1:0 --rmt nat.toml");
    let add = "rmt --state state add ingress.nat ipv4.dst=203.0.113.2 --do ipv4.dst=192.0.2.9";
    folder.dpu(add).succeeds();
    let listing = folder.dpu("rmt --state state list ingress.nat").text();
    assert!(
        listing.contains("ingress.nat  0     ipv4.dst=203.0.113.2  ipv4.dst=192.0.2.9"),
        "{listing}"
    );
    assert!(agent.stop().contains("an entry was added to `ingress.nat`"));

    let _successor = Running::start(&folder, "agent --card sim --metrics 127.0.0.1:0");
    assert_eq!(folder.dpu("rmt --state state list ingress.nat").text(), listing);
}
