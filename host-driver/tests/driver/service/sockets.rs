//! The real client against the real server, over loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use dpu_aes_host::abi::Mode;
use dpu_aes_host::client::load_key;
use dpu_agent::service::Tenant;
use dpu_client_core::ControlError;
use dpu_client_core::connection::Session;
use dpu_protocol::Reason;

use super::bench::{HELLO, metric};
use super::rig::{PATIENCE, Rig};
use super::{ALL_FREE, application, big_tenant, held};

fn ending(session: &mut Session) -> Reason {
    match session.keep_alive(PATIENCE) {
        Err(ControlError::Ended(refusal)) => refusal.reason,
        other => panic!("{other:?}"),
    }
}

fn all_becomes_free(rig: &Rig) {
    rig.until(|_, agent| agent.vacancy() == ALL_FREE);
    assert_eq!(rig.ask(|_, agent| held(agent.bus())), [0; 3]);
    assert_eq!(metric(&rig.metrics(), "sessions{tenant=\"alice\"}"), 0);
}

#[test]
fn a_thousand_connections_are_held_at_once() {
    let rig = Rig::start(|_| ());
    let credentials = rig.create(big_tenant("alice"));
    let connect = |number: u32| {
        let mut session = rig.open(&credentials).unwrap();
        session.apply(&application(0x100 + number, 4)).unwrap();
        session.control(&load_key(Mode::Ctr, &[1; 32])).unwrap();
        session
    };
    let mut sessions: Vec<Session> = thread::scope(|scope| {
        let batch =
            |first: u32| scope.spawn(move || Vec::from_iter((first..first + 20).map(connect)));
        let threads: Vec<_> = (0..1000).step_by(20).map(batch).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(rig.ask(|_, agent| held(agent.bus())), [1000; 3]);
    sessions.iter_mut().for_each(|session| session.renew().unwrap());
    let page = rig.metrics();
    assert_eq!(metric(&page, "connections{tenant=\"alice\"}"), 1000);
    assert_eq!((metric(&page, "free_queue_pairs"), metric(&page, "free_slots")), (24, 96));
    drop(sessions);
    all_becomes_free(&rig);
}

#[test]
fn a_thousand_rounds_of_connect_and_kill_leave_every_resource_free() {
    let rig = Rig::start(|_| ());
    let credentials = rig.create(big_tenant("alice"));
    for round in 0..1000 {
        let mut session = rig.open(&credentials).unwrap();
        session.apply(&application(0x100 + round, 1 + round as usize % 64)).unwrap();
        session.control(&load_key(Mode::Ctr, &[1; 16])).unwrap();
        // What the kernel does for a killed process: it closes the socket, or resets it.
        if round % 2 == 0 {
            rustix::net::sockopt::set_socket_linger(&session, Some(Duration::ZERO)).unwrap();
        }
    }
    all_becomes_free(&rig);
    assert_eq!(metric(&rig.metrics(), "grants_total"), 1000);
    rig.open(&credentials).unwrap().apply(&application(0x21, 4096)).unwrap();
}

#[test]
fn the_store_is_followed_while_the_agent_runs() {
    let rig = Rig::start(|_| ());
    let (alice, bob) = (rig.create(big_tenant("alice")), rig.create(big_tenant("bob")));
    let (mut revoked, mut kept) = (rig.open(&alice).unwrap(), rig.open(&bob).unwrap());
    revoked.apply(&application(0x21, 4)).unwrap();
    rig.store.revoke("alice").unwrap();
    assert_eq!(ending(&mut revoked), Reason::Revoked);
    assert!(matches!(revoked.renew(), Err(ControlError::Ended(_))));
    let refusal = rig.open(&alice).err().unwrap();
    assert_eq!(refusal.to_string(), "the agent refused: the tenant has been revoked");
    all_becomes_free(&rig);

    std::fs::write(rig.path("state/tenants.json"), "{").unwrap();
    rig.until(|server, _| server.service().take_log().iter().any(|it| it.contains("stay as")));
    kept.apply(&application(0x21, 4)).unwrap();
    rig.ask(|server, agent| server.stop(agent));
    assert_eq!(ending(&mut kept), Reason::Stopping);
    all_becomes_free(&rig);
}

#[test]
fn a_client_renews_its_lease_while_it_listens() {
    let rig = Rig::start(|options| options.lease = Duration::from_secs(3));
    let mut session = rig.open(&rig.create(big_tenant("alice"))).unwrap();
    let due = session.renewal_due();
    session.keep_alive(Duration::from_millis(1100)).unwrap();
    assert!(session.renewal_due() > due);
}

#[test]
fn a_client_names_a_wrong_a_silent_and_an_absent_agent() {
    let (rig, other) = (Rig::start(|_| ()), Rig::start(|_| ()));
    let credentials = other.create(Tenant::new("alice"));
    assert_eq!(rig.open(&credentials).err(), Some(ControlError::WrongAgent));

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, timeout) = (silent.local_addr().unwrap().to_string(), Duration::from_millis(50));
    let open = |address: &str| Session::open_as(address, &credentials, None, timeout).err();
    assert_eq!(open(&address), Some(ControlError::TimedOut(timeout)));
    assert!(matches!(open("127.0.0.1:no"), Some(ControlError::Unreachable { .. })));
}

#[test]
fn stalled_and_wrong_clients_keep_nobody_waiting() {
    let rig = Rig::start(|options| options.max_strangers = 16);
    let credentials = rig.create(big_tenant("alice"));
    let dial = |_| TcpStream::connect(&rig.address).unwrap();
    let (stalled, mut wrong): (Vec<_>, _) = ((0..100).map(dial).collect(), dial(0));
    wrong.set_read_timeout(Some(PATIENCE)).unwrap();
    wrong.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    wrong.read_to_end(&mut Vec::new()).unwrap();
    rig.open(&credentials).unwrap().apply(&application(0x21, 1)).unwrap();
    assert_eq!((&stalled[0]).read(&mut [0]).unwrap(), 0);
    assert!(rig.http("POST / HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
    assert!(rig.metrics().contains("\ndpu_node_whitelist_drops_total 0\n"));
}

#[test]
fn openssl_is_a_client_with_the_same_file_and_none_without_it() {
    let rig = Rig::start(|_| ());
    rig.create(Tenant::new("alice"));
    let first_answer = |flags: &[&str]| {
        let mut client = Command::new("openssl")
            .args(["s_client", "-quiet", "-verify_return_error", "-connect", &rig.address])
            .args(flags.iter().flat_map(|flag| [flag.into(), rig.path("alice")]))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let _ = client.stdin.take().unwrap().write_all(HELLO.as_bytes());
        let answer = BufReader::new(client.stdout.take().unwrap()).lines().next();
        client.kill().and_then(|()| client.wait()).unwrap();
        answer.map(Result::unwrap)
    };
    let welcome = first_answer(&["-CAfile", "-cert"]).unwrap();
    assert!(welcome.starts_with("{\"type\":\"welcome\",\"version\":1,\"tenant\":\"alice\""));
    assert_eq!(first_answer(&["-CAfile"]), None);
}
