//! `dpu serve`, with the test as its peer.

#[path = "../softroce/lines.rs"]
pub mod lines;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use dpu_sim::network::NODE;
use dpu_sim::wire::{Body, Frame, Host, Opcode, Packet, Psn, Reth};

use super::*;
use lines::Lines;

const PEER: Host = Host { mac: [2, 0, 0, 0, 0, 2], ip: Ipv4Addr::new(192, 0, 2, 2) };
/// Only a hang lasts this long.
const PATIENCE: Duration = Duration::from_secs(120);
const REGION: &str =
    "[[region]]\nrkey = 7\naddress = 0\nlength = 1048576\naccess = ['read', 'write']\n";

fn queue_pair(number: u32, keys: &str) -> String {
    let peer = "peer_ip = '192.0.2.2'\npeer_mac = '02:00:00:00:00:02'\npeer_qp = 0x34";
    format!("[[qp]]\nnumber = {number}\n{peer}\n{keys}\n")
}

pub struct Server {
    process: Child,
    messages: Lines,
}

impl Server {
    pub fn start(folder: &Folder, flags: &str) -> Self {
        Self::of(&mut folder.dpu(&format!("serve --socket cable --json {flags}")))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let server = Self { messages: Lines::of("node", process.stderr.take().unwrap()), process };
        server.says("listening");
        server
    }

    /// Waits for a line with these words, and returns all that it said until then.
    pub fn says(&self, words: &str) -> String {
        self.messages.through(|line| line.contains(words)).join("\n")
    }

    fn signal(&self, name: &str) {
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -s {name} {}", self.process.id()))
            .succeeds();
    }

    fn stop_with(mut self, signal: &str) -> String {
        self.signal(signal);
        let output = io::read_to_string(self.process.stdout.take().unwrap()).unwrap();
        assert!(self.process.wait().unwrap().success());
        output
    }

    pub fn stop(self) -> Value {
        serde_json::from_str(&self.stop_with("TERM")).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Peer(UnixStream);

impl Peer {
    pub fn connect(folder: &Folder) -> Self {
        let stream = UnixStream::connect(folder.path("cable")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(stream)
    }

    fn write(&self, bytes: &[u8]) {
        (&self.0).write_all(bytes).unwrap();
    }

    pub fn send(&self, frame: Frame) {
        self.write(&framed(&frame.to_bytes()));
    }

    fn request(&self, opcode: Opcode, psn: u32, length: u32, payload: &[u8]) {
        let mut packet = Packet::new(opcode, 0x12, Psn::new(psn));
        packet.reth = opcode.has_reth().then_some(Reth { address: 0, rkey: 7, length });
        packet.payload = payload;
        self.send(Frame::roce(PEER, NODE, packet));
    }

    pub fn receive(&self) -> Vec<u8> {
        let mut length = [0; 4];
        (&self.0).read_exact(&mut length).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        (&self.0).read_exact(&mut frame).unwrap();
        frame
    }

    /// The payload of the next packet with this opcode.
    fn receive_payload(&self, opcode: Opcode) -> Vec<u8> {
        loop {
            if let Some(payload) = payload_of(&self.receive(), opcode) {
                return payload;
            }
        }
    }

    fn expect_arp_reply(&self) {
        assert!(self.receive().starts_with(&Frame::arp_reply(NODE, PEER).to_bytes()));
    }

    fn find_the_node(&self) {
        self.send(arp_request());
        self.expect_arp_reply();
    }
}

fn arp_request() -> Frame<'static> {
    Frame::arp_request(PEER, NODE.ip)
}

fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

fn payload_of(frame: &[u8], opcode: Opcode) -> Option<Vec<u8>> {
    match Frame::parse(frame).unwrap().body {
        Body::Roce(_, packet) if packet.bth.opcode == opcode => Some(packet.payload.to_vec()),
        _ => None,
    }
}

#[test]
fn it_answers_counts_and_leaves_only_its_capture() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--pcap run.pcap");
    let peer = Peer::connect(&folder);
    peer.send(Frame::arp_request(PEER, Ipv4Addr::new(192, 0, 2, 9)));
    peer.write(&framed(&[1; 20_000]));
    framed(&arp_request().to_bytes()).iter().for_each(|&byte| peer.write(&[byte]));
    peer.expect_arp_reply();

    let report = server.stop();
    let frames = serde_json::json!({"from_wire": 3, "to_wire": 1, "undelivered": 0, "to_host": 1});
    assert_eq!(report["frames"], frames);
    assert_eq!(report["link"]["overflowed"], 1);
    assert_eq!(report["counters"]["rx_answered"], 1);
    assert!(folder.contents().keys().eq([Path::new("run.pcap")]));
    assert_eq!(folder.command("tshark", "-n -r run.pcap -Y arp").text().lines().count(), 3);
}

#[test]
fn ctrl_c_stops_it_cleanly() {
    let folder = Folder::new();
    let server = Server::of(&mut folder.dpu("serve --socket cable"));
    Peer::connect(&folder).find_the_node();
    assert!(server.stop_with("INT").contains("rx_answered 1"));
    assert!(folder.contents().is_empty());
}

#[test]
fn no_thread_runs_while_the_node_is_idle() {
    let folder = Folder::new();
    folder.write("setup.toml", queue_pair(0x12, "accelerator = 'echo'"));
    let server = Server::start(&folder, "--setup setup.toml");
    let peer = Peer::connect(&folder);
    peer.find_the_node();
    // Each thread's state, and how often it has been given a processor.
    let threads = || {
        let tasks = fs::read_dir(format!("/proc/{}/task", server.process.id())).unwrap();
        let all: String = tasks
            .map(|it| fs::read_to_string(it.unwrap().path().join("status")).unwrap())
            .collect();
        let lines =
            all.lines().filter(|it| it.starts_with("State") || it.contains("ctxt_switches"));
        lines.collect::<String>()
    };
    let is_still = || {
        let before = threads();
        thread::sleep(Duration::from_millis(600));
        threads() == before && !before.contains("running")
    };
    assert!((0..50).any(|_| is_still()));
    peer.find_the_node();
    let report = server.stop();
    assert!(number(&report, "/sim_ns") > 6e8 && number(&report, "/evaluated_cycles") < 1e5);
}

#[test]
fn a_time_out_passes_as_wall_time_does() {
    let folder = Folder::new();
    folder.write("setup.toml", queue_pair(0x12, "accelerator = 'echo'\ntimeout_us = 500000"));
    let server = Server::start(&folder, "--setup setup.toml");
    let (peer, start) = (Peer::connect(&folder), Instant::now());
    peer.request(Opcode::SEND_ONLY, 0, 0, b"never acknowledged");
    for _ in 0..2 {
        assert_eq!(peer.receive_payload(Opcode::SEND_ONLY), b"never acknowledged");
    }
    assert!(start.elapsed() > Duration::from_millis(490));
    assert!(number(&server.stop(), "/counters/timeouts") >= 1.0);
}

#[test]
fn traffic_that_keeps_the_node_awake_does_not_stop_its_timers() {
    let folder = Folder::new();
    folder.write("setup.toml", queue_pair(0x12, "accelerator = 'echo'\ntimeout_us = 20000"));
    let _server = Server::start(&folder, "--setup setup.toml");
    let peer = Peer::connect(&folder);
    peer.request(Opcode::SEND_ONLY, 0, 0, b"again");
    peer.receive_payload(Opcode::SEND_ONLY);
    // These exchanges fill less than a quarter of the time-out with simulated time.
    assert!((0..1500).any(|_| {
        peer.send(arp_request());
        payload_of(&peer.receive(), Opcode::SEND_ONLY).is_some()
    }));
}

#[test]
fn sighup_loads_a_good_set_up_and_survives_a_bad_one() {
    let folder = Folder::new();
    folder.write("setup.toml", "");
    let server = Server::start(&folder, "--setup setup.toml --pcap run.pcap");
    let peer = Peer::connect(&folder);
    let reload = |setup: &str, answer: &str| {
        folder.write("setup.toml", setup);
        server.signal("HUP");
        server.says(answer)
    };
    let region = REGION.replace("1048576", "4096");
    let good = region.clone() + &queue_pair(0x12, "");
    reload(&good, "set up");
    peer.request(Opcode::WRITE_ONLY, 0, 4, b"kept");
    let mut psns = 1..;
    let mut read = || {
        peer.request(Opcode::READ_REQUEST, psns.next().unwrap(), 4, b"");
        peer.receive_payload(Opcode::READ_ONLY)
    };
    assert_eq!(read(), b"kept");

    assert!(reload("\n[[qp]]\nnumbr = 1", "stays in force").contains("setup.toml:3"));
    assert_eq!(read(), b"kept");
    // Only the node can tell that AES takes no queue pair, and by then the address has changed.
    let moved = format!("[network]\nip = '192.0.2.7'\n{good}");
    let declined = moved + &queue_pair(0x13, "accelerator = 'aes'");
    assert!(reload(&declined, "stays in force").contains("`accelerator`"));
    assert_eq!(read(), b"kept");
    reload(&(good + &queue_pair(0x13, "")), "set up");
    assert_eq!(read(), b"kept");

    reload(&region, "set up");
    peer.request(Opcode::READ_REQUEST, 5, 4, b"");
    peer.find_the_node();
    assert_eq!(server.stop()["counters"]["rx_qp_errors"], 1);
}

#[test]
fn peers_may_leave_at_any_point_or_send_garbage() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    for (bytes, complaint) in [
        (&b""[..], "the peer has left"),
        (b"\0\0", "in the middle of a frame"),
        (b"\0\0\0\x3cshort", "in the middle of a frame"),
        (b"\0\0\0\0", "a frame of 0 bytes"),
        (b"\xff\xff\xff\xff", "a frame of 4294967295 bytes"),
    ] {
        let peer = Peer::connect(&folder);
        peer.find_the_node();
        peer.write(bytes);
        drop(peer);
        server.says(complaint);
    }
    server.signal("HUP");
    server.says("there is no --setup file");

    let peer = Peer::connect(&folder);
    peer.send(arp_request());
    peer.0.shutdown(Shutdown::Write).unwrap();
    peer.expect_arp_reply();
    assert_eq!(server.stop()["frames"]["from_wire"], 6);
}

#[test]
fn a_peer_that_does_not_read_only_loses_frames() {
    let folder = Folder::new();
    folder.write("setup.toml", REGION.to_owned() + &queue_pair(0x12, "mtu = 256"));
    let server = Server::start(&folder, "--setup setup.toml");
    let peer = Peer::connect(&folder);
    peer.request(Opcode::READ_REQUEST, 0, 1 << 20, b"");
    peer.0.shutdown(Shutdown::Write).unwrap();
    server.says("the peer has left");
    let report = server.stop();
    let [sent, dropped] = ["/frames/to_wire", "/frames/undelivered"].map(|it| number(&report, it));
    assert!(dropped > 0.0 && sent + dropped == 4096.0, "{report}");
}

#[test]
fn a_flood_waits_its_turn_and_meets_the_links_faults() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--loss 0.5");
    Peer::connect(&folder).write(&framed(&[1; 200]).repeat(2000));
    server.says("the peer has left");
    let report = server.stop();
    let [lost, arrived] = ["/link/lost", "/frames/to_host"].map(|it| number(&report, it));
    assert!((900.0..1100.0).contains(&lost) && lost + arrived == 2000.0, "{report}");
}

#[test]
fn it_replaces_a_stale_socket_and_nothing_else() {
    let folder = Folder::with_input(10);
    folder.write("run.pcap", "an earlier run's");
    let serve = |words: &str| folder.dpu(&format!("serve --pcap run.pcap {words}"));
    folder.refuses(&mut serve("--socket in"), 1, "it exists, and is not a socket");
    folder.refuses(&mut serve("--socket absent/cable"), 1, "cannot listen on absent/cable");
    folder.refuses(&mut serve("--socket cable --setup absent.toml"), 1, "absent.toml");
    folder.refuses(&mut serve("--socket run.pcap"), 2, "the same file");
    folder.refuses(&mut serve("--socket cable --tap dpu0"), 2, "cannot be used with");
    folder.refuses(&mut serve("--programs node --listen 127.0.0.1"), 2, "--listen needs --socket");

    let killed = Server::start(&folder, "");
    drop(killed);
    let server = Server::start(&folder, "");
    let peer = Peer::connect(&folder);
    folder.refuses(&mut serve("--socket cable"), 1, "another program is listening");
    peer.find_the_node();

    fs::remove_file(folder.path("cable")).unwrap();
    let _successor = UnixListener::bind(folder.path("cable")).unwrap();
    server.stop();
    assert!(folder.path("cable").exists());
}

/// Pings the node through the kernel, which checks the reply's addresses and its IP checksum.
const PING: &str = "
import socket
peer = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
peer.settimeout(120)
peer.sendto(bytes.fromhex('0800f7fd00010001'), ('192.0.2.1', 0))
print(peer.recv(100)[20:].hex())
";

#[test]
fn a_tap_device_makes_linux_the_peer() {
    let folder = Folder::new();
    let isolated =
        |words: &str| folder.command("unshare", &format!("--map-root-user --net {words}"));
    if !isolated("ip tuntap add dpu0 mode tap").output().is_ok_and(|it| it.status.success()) {
        // The test harness would hide what `eprintln!` prints.
        let reason = "skipping --tap: `unshare` and `ip` cannot make a TAP device in a namespace";
        return writeln!(io::stderr(), "{reason}").unwrap();
    }
    let serve = |name: &str| {
        let mut command = isolated("");
        command.arg(env!("CARGO_BIN_EXE_dpu")).args(["serve", "--tap", name]);
        command
    };
    folder.refuses(&mut serve("lo"), 1, "another kind of device");
    folder.refuses(&mut serve("a-name-that-is-too-long"), 1, "1 to 15 bytes");

    let mut server = Server::of(&mut serve("dpu0"));
    let enter = format!("--target {} --user --net --preserve-credentials", server.process.id());
    let beside = |words: &str| folder.command("nsenter", &format!("{enter} {words}"));
    beside("ip address add 192.0.2.2/24 dev dpu0").succeeds();
    beside("ip link set dpu0 up").succeeds();
    assert_eq!(beside("/usr/bin/python3 -c").arg(PING).text().trim(), "0000fffd00010001");
    beside("ip link delete dpu0").succeeds();
    server.says("may have been deleted");
    assert_eq!(server.process.wait().unwrap().code(), Some(1));
}
