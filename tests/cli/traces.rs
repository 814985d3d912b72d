//! The pcap and the timeline, as other programs read them.

use super::*;

/// Prints how many RoCE frames there are, and how many have the ICRC that scapy computes.
const CHECK_ICRCS: &str = "
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import rdpcap

packets = [bytes(frame[IP])[: frame[IP].len] for frame in rdpcap('run.pcap') if BTH in frame]
right = 0
for packet in packets:
    rebuilt = IP(packet)
    rebuilt[BTH].icrc = None
    right += bytes(rebuilt) == packet
print(len(packets), right)
";

fn tshark(folder: &Folder, filter: &str) -> Vec<String> {
    let words = "-n -r run.pcap -o ip.check_checksum:TRUE -T fields -e infiniband.bth.opcode -Y";
    folder.command("tshark", words).arg(filter).text().lines().map(String::from).collect()
}

#[test]
fn tshark_and_scapy_accept_every_frame() {
    let folder = Folder::with_input(40_001);
    let report = folder.aes("in -o out --mtu 1024 --pcap run.pcap").json();
    let frames = number(&report, "/counters/rx_frames") + number(&report, "/counters/tx_frames");
    assert_eq!(tshark(&folder, "frame").len() as f64, frames);
    let faulty = "_ws.malformed || _ws.expert.severity >= warning || !(arp || infiniband)";
    assert_eq!(tshark(&folder, faulty), [""; 0]);

    let opcodes = tshark(&folder, "infiniband");
    let count = |wanted: &[u8]| {
        opcodes.iter().filter(|opcode| wanted.contains(&opcode.parse().unwrap())).count()
    };
    assert_eq!(count(&[100]), 1, "UD SENDs");
    assert_eq!(count(&[13, 14, 15, 16]), 40, "READ responses");
    assert_eq!(count(&[9, 11]), 1, "WRITEs with an immediate");

    let icrcs = folder.command("/usr/bin/python3", "-c").arg(CHECK_ICRCS).text();
    assert_eq!(icrcs.trim(), format!("{0} {0}", opcodes.len()));
}

#[test]
fn a_failed_run_keeps_its_pcap() {
    let folder = Folder::with_input(100);
    let output = folder.aes("in -o out --corrupt 1 --pcap run.pcap").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(folder.contents().keys().eq(["in", "run.pcap"].map(Path::new)));
    assert!(!tshark(&folder, "frame").is_empty());
}

#[test]
fn the_timeline_is_a_chrome_trace() {
    let folder = Folder::new();
    folder.dpu("bench aes --size 4KiB --requests 5 --timeline run.json").succeeds();
    let trace: Value = serde_json::from_slice(&folder.read("run.json")).unwrap();
    let events = trace.get("traceEvents").unwrap_or(&trace).as_array().unwrap();
    assert!(events.iter().all(|event| event["ph"].is_string() && event["name"].is_string()));
    assert!(events.iter().filter(|event| event["ts"].is_number()).count() >= 5);
}
