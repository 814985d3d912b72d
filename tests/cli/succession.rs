//! `dpu agent` as a process of its own beside `dpu serve --registers`, killed and replaced under load.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use ::aes::cipher::{KeyIvInit, StreamCipher};
use dpu_direct::{
    Connection, ConnectionError, ControlError, Element, Operator, Reason, Request, RequestError,
};

use super::*;
use crate::agent::Running;
use crate::serve::Server;

const AGENT: &str = "agent --registers registers --metrics 127.0.0.1:0";
const KEY: [u8; 16] = [7; 16];

struct Site(Folder);

impl Site {
    fn connect(&self, tenant: &str) -> Connection {
        let address = format!("sim:{}", self.0.path("state/node.socket").display());
        Connection::connect(&address, self.0.path(&format!("{tenant}.credentials"))).unwrap()
    }

    fn agent(&self, flags: &str) -> Running {
        Running::start(&self.0, &format!("{AGENT} {flags}"))
    }
}

fn encrypt(connection: &Connection, round: usize) {
    let (iv, mut text) = ((round as u128).to_be_bytes(), vec![round as u8; 5000]);
    let ack = connection.call(Request::aes_ctr(iv).input(text.clone()).output(vec![0; 5000]));
    ack.result.unwrap();
    ctr::Ctr128BE::<::aes::Aes128>::new(&KEY.into(), &iv.into()).apply_keystream(&mut text);
    assert!(*ack.output.unwrap() == text);
}

fn stored(connection: &Connection, round: usize) -> Option<Vec<u8>> {
    connection.kv_get(round.to_string()).unwrap()
}

fn ending(connection: &Connection) -> Reason {
    loop {
        match connection.error() {
            Some(ConnectionError::Control(ControlError::Ended(refusal))) => return refusal.reason,
            Some(other) => panic!("{other}"),
            None => thread::sleep(Duration::from_millis(10)),
        }
    }
}

#[test]
fn no_request_fails_and_no_key_is_lost_while_agents_come_and_go() {
    let site = Site(Folder::new());
    for tenant in ["alice", "bob"] {
        site.0.dpu(&format!("tenant create {tenant} --state state")).succeeds();
    }
    let node = Server::of(&mut site.0.dpu("serve --registers registers --state state --json"));
    let first = site.agent("");
    let [cipher, cache, bob] = ["alice", "alice", "bob"].map(|tenant| site.connect(tenant));
    cipher.load_aes_key(&KEY).unwrap();
    bob.kv_set("secret", "bob's").unwrap();
    let members = [&cipher, &cache];
    (0..2).for_each(|rank| members[rank].join_group("team", rank, 2).unwrap());

    let (rounds, is_over) = ([0; 2].map(AtomicUsize::new), AtomicBool::new(false));
    let repeat = |load: usize, work: &dyn Fn(usize)| {
        while !is_over.load(Ordering::SeqCst) {
            work(rounds[load].load(Ordering::SeqCst));
            rounds[load].fetch_add(1, Ordering::SeqCst);
        }
    };
    let mut last = thread::scope(|scope| {
        let loads = [
            scope.spawn(|| repeat(0, &|round| encrypt(&cipher, round))),
            scope.spawn(|| {
                repeat(1, &|round| {
                    cache.kv_set(round.to_string(), round.to_le_bytes()).unwrap();
                    assert_eq!(stored(&cache, round / 2).unwrap(), (round / 2).to_le_bytes());
                    thread::sleep(Duration::from_millis(20));
                });
            }),
        ];
        let let_both_work = || {
            for (count, load) in rounds.iter().zip(&loads) {
                let enough = count.load(Ordering::SeqCst) + 3;
                while count.load(Ordering::SeqCst) < enough && !load.is_finished() {
                    thread::sleep(Duration::from_millis(10));
                }
            }
        };
        let last = catch_unwind(AssertUnwindSafe(|| {
            let_both_work();
            drop(first);
            let_both_work();
            site.0.dpu("tenant revoke bob --state state").succeeds();
            let mut second = thread::scope(|scope| {
                let loading = scope.spawn(|| cipher.load_aes_key(&KEY));
                let second = site.agent("");
                loading.join().unwrap().map(|()| second).unwrap()
            });
            assert_eq!(ending(&bob), Reason::Revoked);
            let_both_work();
            thread::scope(|scope| {
                let standby = scope.spawn(|| site.agent("--standby"));
                let_both_work();
                assert!(second.stop().contains("for the next agent to adopt"));
                let mut third = standby.join().unwrap();
                (0..2).for_each(|_| third.await_line("resumed connection"));
                let_both_work();
                third
            })
        }));
        is_over.store(true, Ordering::SeqCst);
        last.unwrap()
    });

    let later = site.connect("alice");
    let count = rounds[1].load(Ordering::SeqCst);
    assert!((0..count).all(|round| stored(&later, round) == Some(round.to_le_bytes().into())));
    let sum = || Request::all_reduce(Operator::Sum, Element::I32).input(vec![1; 4]);
    members.iter().for_each(|it| _ = it.async_post_req(sum().output(vec![0; 4])));
    assert!(members.iter().all(|it| *it.poll_ack_req().unwrap().output.unwrap() == [2; 4]));
    let fresh = later.call(Request::aes_ctr([0; 16]).input(vec![0; 16]).output(vec![0; 16]));
    assert!(matches!(fresh.result, Err(RequestError::NoKey)));

    // Ctrl-C ends the connections, but leaves the cache.
    last.stop_with("INT");
    assert_eq!(ending(&cipher), Reason::Stopping);
    let _agent = site.agent("");
    assert!(stored(&site.connect("alice"), 0).is_some());
    node.stop();
}
