//! `dpu tenant`, `dpu manifest` and `dpu agent`.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use dpu_abi::sizes::Mtu;
use dpu_aes_host::abi::Mode;
use dpu_aes_host::client::load_key;
use dpu_client_core::ControlError;
use dpu_client_core::connection::Session;
use dpu_client_core::transport::Endpoint;
use dpu_protocol::Reason;
use dpu_protocol::handshake::{Application, Token, Withheld};
use dpu_protocol::session::Credentials;
use dpu_protocol::session::manifest::Attestation;
use serde_json::json;

use crate::call::in_project;
use crate::{Folder, Run};

pub const PATIENCE: Duration = Duration::from_secs(120);
const APPLICATION: Application = Application {
    stripes: None,
    endpoint: Endpoint {
        mac: [2, 0, 0, 0, 0, 2],
        ip: std::net::Ipv4Addr::new(192, 0, 2, 2),
        ud_qpn: 0x20,
        rc_qpn: 0x21,
        max_reads: 16,
    },
    credits: 4,
    mtu: Mtu::MAX,
    receipts_address: 0x1000,
    receipts_rkey: 1,
};

/// A command whose agent is ready. It is killed when dropped.
pub struct Running {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
    pub address: String,
}

impl Running {
    pub fn start(folder: &Folder, words: &str) -> Self {
        Self::of(&mut folder.dpu(&format!("{words} --state state --listen 127.0.0.1:0")))
    }

    fn of(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let address = log.find_map(|it| Some(it.ok()?.strip_prefix("the agent is at ")?.into()));
        Self { child, log, address: address.expect("the agent did not start") }
    }

    fn open(&self, folder: &Folder, library: Option<Attestation>) -> Result<Session, ControlError> {
        let credentials = Credentials::load(folder.path("alice.credentials")).unwrap();
        Session::open_as(&self.address, &credentials, library, PATIENCE)
    }

    /// Reads its log up to a line that has `words`.
    pub fn await_line(&mut self, words: &str) {
        assert!(self.log.any(|line| line.unwrap().contains(words)), "it never said `{words}`");
    }

    /// Stops it by a signal, and gives the rest of its log.
    pub fn stop(&mut self) -> String {
        self.stop_with("TERM")
    }

    pub fn stop_with(&mut self, signal: &str) -> String {
        let kill = format!("kill -s {signal} {}", self.child.id());
        Command::new("sh").arg("-c").arg(kill).succeeds();
        let log = Vec::from_iter(self.log.by_ref().map(Result::unwrap)).join("\n");
        assert!(self.child.wait().unwrap().success(), "{log}");
        log
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn with_alice() -> Folder {
    let folder = Folder::new();
    folder.dpu("tenant create alice --address 192.0.2.2 --state state").succeeds();
    folder
}

fn ending(session: &mut Session) -> Reason {
    match session.keep_alive(PATIENCE) {
        Err(ControlError::Ended(refusal)) => refusal.reason,
        other => panic!("{other:?}"),
    }
}

#[test]
fn tenants_are_created_listed_and_revoked_without_a_node() {
    let folder = with_alice();
    let tenant = |words: &str| {
        let mut command = folder.dpu(&format!("tenant {words} --config absent.toml"));
        command.env("DPU_STATE", "state");
        command
    };
    let made =
        tenant("create bob --accelerators AES,echo --connections 2 --slots 8 --groups 1 -o b")
            .json();
    assert_eq!(made["tenant"]["accelerators"], json!(["aes", "echo"]));
    Credentials::load(folder.path("b")).unwrap();
    tenant("revoke BOB").succeeds();
    assert_eq!(
        tenant("list").text(),
        "Tenant  State    Connections  Slots  Groups  Accelerators  Addresses\n\
         alice   active   64           2048   4       all           192.0.2.2/32\n\
         bob     revoked  2            8      1       aes,echo\n"
    );
    assert_eq!(tenant("list").json()["tenants"][1]["revoked"], true);
    for (words, status, cause) in [
        ("create alice -o other", 1, "tenant named `alice` already"),
        ("create carol -o b", 1, "never overwritten"),
        ("create carol -o absent/file", 1, "absent/file"),
        ("revoke carol", 1, "no tenant named `carol`"),
        ("create carol -o -", 2, "only to a file"),
        ("create ../carol", 2, "a tenant's name is"),
        ("create carol --slots 0", 2, "--slots"),
        ("create carol --address 192.0.2.1/24", 2, "host bits"),
    ] {
        folder.refuses(&mut tenant(words), status, cause);
    }
}

#[test]
fn an_update_changes_only_the_limits_that_it_is_given() {
    let folder = Folder::new();
    let tenant = |words: &str| folder.dpu(&format!("tenant {words} --state state"));
    let notes = |words: &str| String::from_utf8(tenant(words).succeeds().stderr).unwrap();
    let limits = "--accelerators aes,ase --connections 100 --kv-quota 1KiB --address 192.0.2.2";
    let said = notes(&format!("create alice {limits}"));
    assert!(said.starts_with("alice may call `ase`, which the default node lacks"), "{said}");
    let mut expected = tenant("list").json()["tenants"][0].take();
    assert_eq!(expected["max_slots"], 3200);

    for (words, key, value) in [
        ("--connections 200", "max_connections", json!(200)),
        ("--slots 9", "max_slots", json!(9)),
        ("--groups 2", "max_groups", json!(2)),
        ("--kv-quota 2KiB", "max_kv_bytes", json!(2048)),
        ("--address 198.51.100.0/24", "addresses", json!(["198.51.100.0/24"])),
        ("--no-address", "addresses", json!([])),
        ("--all-accelerators", "accelerators", json!(null)),
    ] {
        expected[key] = value;
        assert_eq!(tenant(&format!("update ALICE {words}")).json()["tenant"], expected);
    }
    expected.as_object_mut().unwrap().remove("max_kv_bytes");
    tenant("update alice --no-kv-quota").succeeds();
    assert_eq!(tenant("list").json()["tenants"], json!([expected]));

    assert!(notes("update alice --slots 64").contains("enough for 2 of its 200 connections"));
    folder.write("node.toml", "builtin = ['echo']\n[rmt]\nenabled = false");
    let said = notes("update alice --accelerators aes,echo --config node.toml");
    assert_eq!(said, "alice may call `aes`, which the node lacks; it has echo\n");
    folder.refuses(&mut tenant("update alice"), 2, "give a limit");
    folder.refuses(&mut tenant("update alice --kv-quota 1 --no-kv-quota"), 2, "cannot be used");
    folder.refuses(&mut tenant("update bob --slots 1"), 1, "no tenant named `bob`");
}

#[test]
fn one_changed_byte_fails_a_manifest() {
    let folder = Folder::with_input(100_000);
    for words in ["keygen key", "keygen other", "sign --key key in", "verify --signer key.pub in"] {
        folder.dpu(&format!("manifest {words}")).json();
    }
    let refuses = |words, status, cause| {
        folder.refuses(&mut folder.dpu(&format!("manifest {words}")), status, cause);
    };
    refuses("keygen key", 1, "never overwritten");
    refuses("sign --key key.pub in", 1, "no whole private key");
    refuses("sign --key key in -o in", 2, "--out");
    refuses("verify --signer other.pub in", 1, "not trusted");
    let mut bytes = folder.read("in");
    bytes[50_000] ^= 1;
    folder.write("in", bytes);
    refuses("verify --signer key.pub in", 1, "the library differs");
}

#[test]
fn the_agent_requires_a_manifest_follows_its_tenants_and_logs_no_secret() {
    let folder = with_alice();
    folder.write("library", "code");
    folder.dpu("manifest keygen key").succeeds();
    folder.dpu("manifest sign --key key library").succeeds();
    let library = Attestation::of(&folder.path("library"), &folder.path("library.manifest"));
    let words = "agent --card sim --metrics 127.0.0.1:0 --require-manifest key.pub";
    let mut agent = Running::start(&folder, words);
    let unsigned = agent.open(&folder, None).err();
    assert!(matches!(unsigned, Some(ControlError::Refused(it)) if it.reason == Reason::Integrity));

    let mut session = agent.open(&folder, Some(library.unwrap())).unwrap();
    let Token(token) = session.apply(&APPLICATION).unwrap().token;
    session.control(&load_key(Mode::Ctr, &[0xab; 16])).unwrap();
    folder.dpu("tenant revoke alice --state state").succeeds();
    assert_eq!(ending(&mut session), Reason::Revoked);
    let log = agent.stop();
    assert!(log.contains("of alice at 127.0.0.1: ended: the tenant has been revoked"), "{log}");
    assert!(
        ["abab".into(), format!("{token:x}"), token.to_string()].iter().all(|it| !log.contains(it))
    );
}

#[test]
fn a_cores_tenant_outlasts_a_killed_agent_and_another_is_told_why() {
    let folder = with_alice();
    folder.dpu("tenant create bob --address 192.0.2.2 --state state").succeeds();
    let start = || {
        let mut serve = folder.dpu("serve --socket cable --state state --listen 127.0.0.1:0");
        Running::of(serve.arg("--config").arg(in_project("tests/cli/cores/node.toml")))
    };
    let withheld = |serve: &Running, tenant: &str| {
        let credentials = Credentials::load(folder.path(&format!("{tenant}.credentials"))).unwrap();
        let mut session = Session::open_as(&serve.address, &credentials, None, PATIENCE).unwrap();
        let grant = session.apply(&APPLICATION).unwrap();
        session.release().unwrap();
        assert_eq!(grant.accelerators.len() + grant.withheld.len(), 4);
        grant.withheld
    };
    let because = |reason| [("keeper".to_owned(), reason)];
    assert_eq!(withheld(&start(), "alice"), []);

    let mut serve = start();
    assert_eq!(withheld(&serve, "bob"), because(Withheld::Taken));
    serve.await_line("it may not call `keeper`, which is not shared: it serves alice");
    assert_eq!(withheld(&serve, "alice"), []);
    folder.dpu("tenant revoke alice --state state").succeeds();
    assert_eq!(withheld(&serve, "bob"), because(Withheld::Uncleared));
    serve.stop();
    assert_eq!(withheld(&start(), "bob"), []);
}

#[test]
fn serve_has_an_agent_whose_tokens_do_not_follow_the_seed() {
    let folder = with_alice();
    let tokens = [0, 1].map(|_| {
        let mut serve = Running::start(&folder, "serve --socket cable --seed 1");
        let mut session = serve.open(&folder, None).unwrap();
        let token = session.apply(&APPLICATION).unwrap().token;
        serve.stop();
        assert_eq!(ending(&mut session), Reason::Stopping);
        token
    });
    assert!(tokens[0] != tokens[1]);
}

/// A client in another language, written from `docs/raap.md`. It names a false Ethernet address.
const PYTHON_CLIENT: &str = r#"
import json, socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname = False
context.load_cert_chain('alice.credentials')
context.load_verify_locations('alice.credentials')

def call(session: ssl.SSLSocket, **message: object) -> str:
    session.sendall(json.dumps(message).encode() + b'\n')
    answer = json.loads(session.makefile().readline())
    return answer.get('reason', answer['type'])

def apply(ip: str) -> ssl.SSLSocket:
    session = context.wrap_socket(socket.create_connection(('192.0.2.1', 4792), timeout=120))
    endpoint = dict(mac='ffffffffffff', ip=ip, ud_qpn=32, rc_qpn=33, max_reads=16)
    print(call(session, type='hello', version=1), call(session, type='apply', endpoint=endpoint,
          credits=8, mtu=1024, receipts_address='0' * 16, receipts_rkey=1))
    return session

apply('192.0.2.77').close()
print(call(apply('192.0.2.3'), type='load_key', usage='aes_ctr', key='00' * 16))
try:
    socket.create_connection(('192.0.2.1', 80), timeout=120)
except ConnectionRefusedError:
    print('closed')
"#;

#[test]
fn linux_reaches_the_agent_of_serve_through_the_cable() {
    let folder = with_alice();
    let isolated =
        |words: &str| folder.command("unshare", &format!("--map-root-user --net {words}"));
    if !isolated("ip tuntap add dpu0 mode tap").output().is_ok_and(|it| it.status.success()) {
        // The test harness would hide what `eprintln!` prints.
        let reason = "skipping the agent behind --tap: no TAP device can be made in a namespace";
        return writeln!(std::io::stderr(), "{reason}").unwrap();
    }
    let words = "serve --tap dpu0 --state state --listen 192.0.2.1";
    let mut serve =
        Running::of(isolated("").arg(env!("CARGO_BIN_EXE_dpu")).args(words.split_whitespace()));
    let enter = format!("--target {} --user --net --preserve-credentials", serve.child.id());
    let beside = |words: &str| folder.command("nsenter", &format!("{enter} {words}"));
    beside("ip address add 192.0.2.3/24 dev dpu0").succeeds();
    beside("ip link set dpu0 up").succeeds();
    let answers = beside("/usr/bin/python3 -c").arg(PYTHON_CLIENT).text();
    assert_eq!(answers, "welcome forbidden\nwelcome grant\ndone\nclosed\n");
    let is_gone = |line: String| line.ends_with("Z session 1 of alice at 192.0.2.3: closed");
    assert!(serve.log.by_ref().map(Result::unwrap).any(is_gone));
    serve.stop();
}

#[test]
#[ignore = "two million cycles of register traffic; the driver's tests do the same on a mock node"]
fn the_rtl_holds_a_thousand_connections_and_frees_a_thousand_more() {
    let folder = Folder::new();
    let words = "tenant create alice --connections 2000 --slots 4096 --address 192.0.2.2";
    folder.dpu(words).args(["--state", "state"]).succeeds();
    let mut agent = Running::start(&folder, "agent --card sim --metrics 127.0.0.1:0 --lease 3600");
    let (credentials, address) = (folder.path("alice.credentials"), agent.address.clone());
    let credentials = Credentials::load(credentials).unwrap();
    let connect = |rc_qpn: u32, credits: usize| {
        let mut session = Session::open_as(&address, &credentials, None, PATIENCE).unwrap();
        let endpoint = Endpoint { rc_qpn, ..APPLICATION.endpoint };
        session.apply(&Application { endpoint, credits, ..APPLICATION }).unwrap();
        session.control(&load_key(Mode::Ctr, &[1; 16])).unwrap();
        session
    };
    std::thread::scope(|scope| {
        scope.spawn(|| agent.log.by_ref().count());
        let outcome = scope.spawn(|| {
            let held = Vec::from_iter((0x100..0x100 + 1000).map(|number| connect(number, 4)));
            held.into_iter().for_each(|mut session| session.release().unwrap());
            (0x1000..0x1000 + 1000).for_each(|number| drop(connect(number, 4)));
            // These take every slot and every queue pair.
            Vec::from_iter((0x2000..0x2000 + 1024).map(|number| connect(number, 4)))
        });
        let outcome = outcome.join();
        agent.child.kill().unwrap();
        assert_eq!(outcome.unwrap().len(), 1024);
    });
}

#[test]
fn the_agent_of_a_card_serves_perftest_where_it_listens() {
    let folder = Folder::new();
    folder.refuses(&mut folder.dpu("serve --perftest"), 2, "--perftest needs --socket or --tap");
    folder.refuses(&mut folder.dpu("agent --card sim --perftest=192.0.2.1/24"), 2, "host bits");

    // perftest's port is fixed, so this test has an address of its own.
    let host = format!("127.1.{}.{}", std::process::id() >> 8 & 0xff, std::process::id() & 0xff);
    let mut agent = Running::of(&mut folder.dpu(&format!(
        "agent --card sim --state state --listen {host}:0 --metrics 127.0.0.1:0 --perftest \
         --next-hop 192.0.2.2=02:00:00:00:00:02"
    )));
    let mut client = TcpStream::connect((host, 18515)).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    let gid = "00:".repeat(10) + "ff:ff:c0:00:02";
    let record = format!("0000:0001:000034:000000:00000001:0000000000001000:{gid}:02:00000000:\0");
    let mut answer = Vec::new();
    for message in [&format!("{:\0<16}", "6.06"), "\0\0\x10\0", "\0\0\0\x40", "5\0", &record] {
        client.write_all(message.as_bytes()).unwrap();
        answer.resize(message.len(), 0);
        client.read_exact(&mut answer).unwrap();
    }
    assert!(String::from_utf8(answer).unwrap().contains(&format!("{gid}:01:")));
    agent.await_line("peer 192.0.2.2 on port 18515: connected to queue pair");
    assert!(agent.stop().contains("ended: the agent is stopping"));
}
