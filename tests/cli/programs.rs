//! `dpu serve` for programs, with this test as the program.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use dpu_direct::{
    ConnectError, ConnectOptions, Connection, Element, Operator, Request, RequestError,
};

use super::*;
use crate::serve::Server;

struct Site {
    server: Server,
    folder: Folder,
}

impl Site {
    fn start(limits: &str) -> Self {
        let folder = Folder::new();
        folder.dpu(&format!("tenant create alice --state state {limits}")).succeeds();
        Self { server: Server::of(&mut folder.dpu("serve --state state --json")), folder }
    }

    fn address(&self) -> String {
        format!("sim:{}", self.folder.path("state/node.socket").display())
    }

    fn connect_with(&self, options: &ConnectOptions) -> Result<Connection, ConnectError> {
        Connection::connect_with(&self.address(), self.folder.path("alice.credentials"), options)
    }

    fn connect(&self) -> Connection {
        self.connect_with(&ConnectOptions::default()).unwrap()
    }
}

fn sum() -> Request {
    Request::all_reduce(Operator::Sum, Element::I32).input(vec![1; 4]).output(vec![0; 4])
}

fn echo(length: usize) -> Request {
    Request::new("echo").input(vec![7; length]).output(vec![0; length])
}

#[test]
fn the_time_and_the_counters_are_the_nodes_however_slow_the_program_is() {
    let site = Site::start("");
    let connection = site.connect();
    let completions = || connection.simulated_counters().unwrap().unwrap()["completions"];
    let time = || connection.simulated_time().unwrap().unwrap();
    let before = completions();
    // A busy machine can stretch any one pause until it counts.
    let spans = (0..5).map(|_| {
        let start = time();
        thread::sleep(Duration::from_millis(5));
        let ack = connection.call(echo(1000));
        (time() - start, ack.latency)
    });
    let (span, latency) = spans.min().unwrap();
    assert!(latency <= span && span < Duration::from_micros(10), "{span:?} {latency:?}");
    assert_eq!(completions() - before, 5);
}

#[test]
fn a_slow_simulator_causes_no_time_out() {
    let (site, mut options) = (Site::start(""), ConnectOptions::default());
    // The node needs 0.1 ms, and the simulator a thousand times that.
    options.timeout = Duration::from_millis(2);
    let ack = site.connect_with(&options).unwrap().call(echo(1 << 20));
    assert_eq!(ack.result.unwrap(), 1 << 20);
    assert!(ack.output.unwrap().iter().all(|&byte| byte == 7));
}

#[test]
fn a_late_member_misses_the_deadline() {
    let site = Site::start("");
    let (connection, deadline) = (site.connect(), Duration::from_millis(50));
    connection.join_group("pair", 0, 2).unwrap();
    let ack = connection.call(sum().deadline(deadline));
    assert!(matches!(ack.result, Err(RequestError::DeadlineMissed)), "{ack:?}");
    assert!((deadline..2 * deadline).contains(&ack.latency), "{ack:?}");
}

#[test]
fn a_killed_process_frees_its_connection() {
    let site = Site::start("--connections 1");
    let mut bench = site.folder.dpu("bench aes --size 64KiB --requests 1000000");
    bench.env("DPU_NODE", site.address()).env("DPU_CREDENTIALS", "alice.credentials");
    let mut bench = bench.stdout(Stdio::null()).spawn().unwrap();
    site.server.says("connection");
    let refusal = site.connect_with(&ConnectOptions::default()).unwrap_err().to_string();
    assert!(refusal.contains("connections"), "{refusal}");

    bench.kill().unwrap();
    bench.wait().unwrap();
    let mut attempts = (0..1000).map(|_| site.connect_with(&ConnectOptions::default()));
    assert_eq!(attempts.find_map(Result::ok).unwrap().call(echo(100)).result.unwrap(), 100);
    // It fails unless the node is idle, and every frame accounted for.
    site.server.stop();
}

#[test]
fn a_node_that_is_killed_in_mid_call_is_named_as_the_cause() {
    let site = Site::start("");
    let connection = site.connect();
    connection.async_post_req(echo(64 << 20));
    drop(site.server);
    let ack = connection.poll_ack_req().unwrap();
    assert!(matches!(ack.result, Err(RequestError::OutcomeUnknown(_))), "{ack:?}");
    assert!(ack.result.unwrap_err().to_string().contains("simulat"));
    assert!(matches!(connection.call(echo(1)).result, Err(RequestError::NotSent(_))));
}

/// Connects as another user, and prints what the node says.
const STRANGER: &str = "
import os, socket
os.chdir('state')
os.setuid(65534)
line = socket.socket(socket.AF_UNIX)
line.settimeout(120)
line.connect('node.socket')
print(line.recv(1))
";

#[test]
fn only_the_same_user_is_admitted() {
    let Site { server: _server, folder } = Site::start("");
    assert_eq!(folder.mode("state/node.socket"), 0o600);
    if rustix::process::getuid().is_root() {
        folder.set_mode("state", 0o711);
        folder.set_mode("state/node.socket", 0o666);
        assert_eq!(folder.command("/usr/bin/python3", "-c").arg(STRANGER).text(), "b''\n");
    }
}
