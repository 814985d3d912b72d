//! Pools of nodes that are processes of their own, and so can be killed or cut off.

use std::cell::Cell;
use std::env;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use ::aes::cipher::{KeyIvInit, StreamCipher};
use dpu_direct::{Connection, ConnectionError, Pool, PoolOptions, Request, RequestError};
use dpu_kv_host::client::Calls;

use super::*;
use crate::agent::{PATIENCE, Running};
use crate::call::in_project;
use crate::serve::Server;

const KEY: [u8; 16] = [7; 16];

/// Nodes that share their tenant. Clients reach each through a link, which can be taken away.
struct Site(Folder, usize);

impl Site {
    fn new(nodes: usize) -> Self {
        let site = Self(Folder::new(), nodes);
        site.0.dpu("tenant create alice --state state").succeeds();
        (0..nodes).for_each(|node| site.plug_in(node));
        site
    }

    fn plug_in(&self, node: usize) {
        symlink(format!("node-{node}"), self.0.path(&format!("link-{node}"))).unwrap();
    }

    fn unplug(&self, node: usize) {
        fs::remove_file(self.0.path(&format!("link-{node}"))).unwrap();
    }

    fn start(&self, node: usize, flags: &str) -> Server {
        Server::of(&mut self.0.dpu(&format!("serve --state state --programs node-{node} {flags}")))
    }

    fn list(&self) -> String {
        let address = |node| format!("sim:{}", self.0.path(&format!("link-{node}")).display());
        Vec::from_iter((0..self.1).map(address)).join(",")
    }

    fn pool(&self, change: impl FnOnce(&mut PoolOptions)) -> Pool {
        let mut options = PoolOptions::default();
        change(&mut options);
        Pool::connect_with(&self.list(), self.0.path("alice.credentials"), &options).unwrap()
    }

    /// `dpu kv`, as a process that lasts for one operation.
    fn kv(&self, words: &str) -> Command {
        let mut command = self.0.dpu(&format!("kv {words} --credentials alice.credentials"));
        command.arg("--node").arg(self.list());
        command
    }
}

fn key_at(pool: &Pool, node: usize) -> String {
    (0..).map(|number| format!("key-{number}")).find(|key| pool.kv_home(key) == node).unwrap()
}

#[track_caller]
fn until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came to that");
        thread::sleep(Duration::from_millis(10));
    }
}

fn is_down<T>(outcome: &Result<T, RequestError>) -> bool {
    use RequestError::{NotSent, OutcomeUnknown};
    matches!(outcome, Err(NotSent(it) | OutcomeUnknown(it)) if matches!(it, ConnectionError::NodeDown { .. }))
}

#[test]
fn one_of_four_nodes_is_killed_and_restarted_under_load() {
    const VICTIM: usize = 2;
    let site = Site::new(4);
    let mut nodes = Vec::from_iter((0..4).map(|node| Some(site.start(node, ""))));
    let (writer, reader) = (site.pool(|_| ()), site.pool(|_| ()));
    let strict = site.pool(|it| it.reports_outages = true);
    writer.load_aes_key(&KEY).unwrap();
    let keys = Vec::from_iter((0..4).map(|node| key_at(&writer, node)));
    keys.iter().for_each(|key| writer.kv_set(key, "0").unwrap());
    // For each key, the latest number whose writing has begun, and the latest whose writing has ended.
    let [begun, ended] = [(); 2].map(|()| [0; 4].map(AtomicU64::new));
    let (rounds, is_over) = ([0; 3].map(AtomicU64::new), AtomicBool::new(false));
    let write = |round: u64| {
        for (node, key) in keys.iter().enumerate() {
            begun[node].store(round, SeqCst);
            let outcome = writer.kv_set(key, round.to_string());
            assert!(outcome.is_ok() || node == VICTIM && is_down(&outcome), "{outcome:?}");
            ended[node].store(round, SeqCst);
        }
    };
    let read = |_| {
        let least = ended.each_ref().map(|it| it.load(SeqCst));
        for (node, item) in reader.kv_get_many(&keys).unwrap().into_iter().enumerate() {
            let number = item.map(|it| String::from_utf8(it.value).unwrap().parse().unwrap());
            let fresh = least[node]..=begun[node].load(SeqCst);
            assert!(number.map_or(node == VICTIM, |it| fresh.contains(&it)), "{node}: {number:?}");
        }
    };
    let encrypt = |round: u64| {
        let (iv, mut text) = (u128::from(round).to_be_bytes(), vec![round as u8; 2000]);
        let request = |_| Request::aes_ctr(iv).input(text.clone()).output(vec![0; 2000]);
        let acks = writer.call_all((0..4).map(request));
        ctr::Ctr128BE::<::aes::Aes128>::new(&KEY.into(), &iv.into()).apply_keystream(&mut text);
        for ack in acks {
            assert_eq!((ack.result.unwrap(), &*ack.output.unwrap()), (2000, &text[..]));
        }
    };
    thread::scope(|scope| {
        let works: [&(dyn Fn(u64) + Sync); 3] = [&write, &read, &encrypt];
        let loads = Vec::from_iter(works.into_iter().zip(&rounds).map(|(work, rounds)| {
            let is_over = &is_over;
            scope.spawn(move || {
                while !is_over.load(SeqCst) {
                    work(rounds.fetch_add(1, SeqCst) + 1);
                }
            })
        }));
        let let_all_work = || {
            for (rounds, load) in rounds.iter().zip(&loads) {
                let enough = rounds.load(SeqCst) + 4;
                until(|| rounds.load(SeqCst) >= enough || load.is_finished());
            }
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let_all_work();
            nodes[VICTIM] = None;
            let_all_work();
            assert_eq!(reader.kv_get(&keys[VICTIM]).unwrap(), None);
            assert!(is_down(&strict.kv_get(&keys[VICTIM])) && is_down(&strict.kv_get_many(&keys)));
            nodes[VICTIM] = Some(site.start(VICTIM, ""));
            until(|| reader.kv_get(&keys[VICTIM]).unwrap().is_some());
            let_all_work();
        }));
        is_over.store(true, SeqCst);
        outcome.unwrap_or_else(|cause| resume_unwind(cause));
    });
    let connections = Vec::from_iter(writer.nodes().iter().map(|it| it.connections));
    assert_eq!(connections, [1, 1, 2, 1]);
    // Only a node that has its key again can serve this.
    let _survivor = nodes.swap_remove(VICTIM);
    nodes.clear();
    encrypt(0);
}

#[test]
fn a_value_that_an_ended_process_failed_to_replace_is_served_to_nobody() {
    let site = Site::new(2);
    let _nodes = [0, 1].map(|node| site.start(node, ""));
    let connected = site.pool(|_| ());
    let [kept, key] = [0, 1].map(|node| key_at(&connected, node));
    connected.kv_set(&kept, "kept").unwrap();
    let fail_to_replace = || {
        connected.kv_set(&key, "old").unwrap();
        assert_eq!(site.kv(&format!("get {key}")).text(), "old");
        site.unplug(1);
        site.0.refuses(&mut site.kv(&format!("set {key} new")), 1, "link-1 is down");
        site.plug_in(1);
    };
    // This pool has never lost the node.
    fail_to_replace();
    assert_eq!(connected.kv_get(&key).unwrap(), None);

    // Nor has this one, which is new. The node itself still has the value.
    fail_to_replace();
    let (address, credentials) = (site.0.path("node-1"), site.0.path("alice.credentials"));
    let direct = Connection::connect(&format!("sim:{}", address.display()), credentials).unwrap();
    assert_eq!(direct.kv_get(&key).unwrap().unwrap(), b"old");
    assert_eq!(site.pool(|_| ()).kv_get(&key).unwrap(), None);

    // An outage in which nothing was to change costs nothing.
    connected.kv_set(&key, "same").unwrap();
    site.unplug(1);
    let reading = site.pool(|_| ());
    assert_eq!(reading.kv_get(&key).unwrap(), None);
    site.0.refuses(&mut site.kv(&format!("get {key} --json")), 1, "link-1 is down");
    site.plug_in(1);
    until(|| reading.nodes()[1].outage.is_none());
    assert_eq!(reading.kv_get(&key).unwrap().unwrap(), b"same");
    assert_eq!(reading.kv_get(&kept).unwrap().unwrap(), b"kept");
}

#[test]
fn a_mark_outlasts_the_flushing_of_its_witness() {
    let site = Site::new(2);
    let _nodes = [0, 1].map(|node| site.start(node, ""));
    let impatient = || site.pool(|it| it.connect.timeout = Duration::from_millis(200));
    let keys = [0, 1].map(|node| key_at(&impatient(), node));
    keys.iter().for_each(|key| impatient().kv_set(key, "old").unwrap());
    for (node, key) in keys.iter().enumerate() {
        site.unplug(node);
        assert!(is_down(&impatient().kv_set(key, "new")));
        site.plug_in(node);
    }
    assert_eq!(keys.each_ref().map(|key| impatient().kv_get(key).unwrap()), [None, None]);
}

#[test]
fn a_mark_outlasts_the_eviction_of_all_around_it() {
    let site = Site::new(2);
    site.0.dpu("tenant update alice --state state --kv-quota 32KiB").succeeds();
    let _nodes = [0, 1].map(|node| site.start(node, ""));
    let impatient = || site.pool(|it| it.connect.timeout = Duration::from_millis(200));
    let key = key_at(&impatient(), 1);
    impatient().kv_set(&key, "old").unwrap();
    site.unplug(1);
    assert!(is_down(&impatient().kv_set(&key, "new")));
    let busy = impatient();
    let others = (0..).map(|number| format!("{number}")).filter(|it| busy.kv_home(it) == 0);
    let others = Vec::from_iter(others.take(96));
    for some in others.chunks(4) {
        some.iter().for_each(|other| busy.kv_set(other, [0; 1000]).unwrap());
        thread::sleep(Duration::from_millis(100));
        assert_eq!(busy.kv_get(&key).unwrap(), None);
    }
    assert_eq!(busy.kv_get(&others[0]).unwrap(), None);
    drop(busy);
    site.plug_in(1);
    assert_eq!(impatient().kv_get(&key).unwrap(), None);
}

#[test]
fn an_agent_that_is_late_costs_a_new_process_nothing_and_a_lone_node_that_returns_is_flushed() {
    let site = Site::new(1);
    let _node = site.start(0, "--registers registers");
    let words = "agent --registers registers --metrics 127.0.0.1:0";
    let agent = || Running::start(&site.0, words);
    let mut early = agent();
    site.kv("set kept value").succeeds();
    // The running agent writes to the site's folder at any time.
    let other = Folder::new();
    let mut standby = other.dpu("agent --standby --setup absent.toml --registers");
    other.refuses(standby.arg(site.0.path("registers")), 1, "absent.toml");
    other.refuses(&mut other.dpu("agent --registers absent"), 1, "cannot use --registers absent");
    early.stop();
    let refusal = Connection::connect(&site.list(), site.0.path("alice.credentials")).err();
    assert!(refusal.unwrap().to_string().starts_with("cannot reach an agent"));
    let (mut first, pool) = thread::scope(|scope| {
        let pool = scope.spawn(|| site.pool(|it| it.reports_outages = true));
        thread::sleep(Duration::from_millis(100));
        (agent(), pool.join().unwrap())
    });
    pool.kv_set("key", "old").unwrap();
    assert_eq!(pool.kv_get("kept").unwrap().unwrap(), b"value");

    let mut gateway = site.0.dpu("gateway --listen 127.0.0.1:0 --credentials alice.credentials");
    let mut gateway =
        gateway.arg("--node").arg(site.list()).stderr(Stdio::piped()).spawn().unwrap();
    let (lines, log) = std::sync::mpsc::channel();
    let said = BufReader::new(gateway.stderr.take().unwrap()).lines().map_while(Result::ok);
    thread::spawn(move || said.for_each(|line| drop(lines.send(line))));
    let says =
        |words| std::iter::from_fn(|| log.recv_timeout(PATIENCE).ok()).any(|it| it.contains(words));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        assert!(says("listening"));
        first.stop_with("INT");
        until(|| is_down(&pool.kv_get("key")));
        let _second = agent();
        until(|| pool.nodes()[0].outage.is_none());
        assert_eq!(pool.kv_get("key").unwrap(), None);
        assert!(says("as it may have missed a change"));
    }));
    gateway.kill().and_then(|()| gateway.wait()).unwrap();
    outcome.unwrap_or_else(|cause| resume_unwind(cause));
}

#[test]
fn values_that_a_batch_withholds_take_one_more_round() {
    struct Counted(dpu_kv_host::pool::Pool, Cell<usize>);
    impl Calls for Counted {
        fn call_all(&self, requests: Vec<dpu_client_core::Request>) -> Vec<dpu_client_core::Ack> {
            self.1.update(|rounds| rounds + 1);
            self.0.call_all(requests)
        }
    }

    let site = Site::new(1);
    let (_node, pool) = (site.start(0, ""), site.pool(|_| ()));
    let keys = Vec::from_iter((0..20).map(|number| [number]));
    keys.iter().for_each(|key| pool.kv_set(key, key.repeat(4096)).unwrap());
    let (list, credentials) = (site.list(), site.0.path("alice.credentials"));
    let bare = dpu_kv_host::pool::Pool::connect(&list, &credentials, &PoolOptions::default());
    let counted = Counted(bare.unwrap(), Cell::new(0));
    let items = counted.fetch_many(&Vec::from_iter(keys.iter().map(|it| &it[..]))).unwrap();
    assert!(keys.iter().zip(items).all(|(key, item)| item.unwrap().value == key.repeat(4096)));
    assert_eq!(counted.1.get(), 2);
}

#[test]
fn a_silent_node_holds_up_no_others_keys_and_only_harmless_requests_are_repeated() {
    let site = Site::new(2);
    let _nodes = [site.start(0, ""), site.start(1, "--outage 0:1000000000")];
    let patient = site.pool(|it| it.connect.timeout = 10 * PATIENCE);
    patient.kv_set(key_at(&patient, 0), "value").unwrap();
    assert_eq!(patient.nodes()[1].outage, None);

    for (repeatable, lost) in [(vec![], 1), (vec!["echo".into()], 0)] {
        let timeout = Duration::from_millis(200);
        let pool = site.pool(|it| (it.connect.timeout, it.repeatable) = (timeout, repeatable));
        let echo = |_| Request::new("echo").input_range(vec![1, 2, 3], 1..3).output(vec![0; 2]);
        let (failed, done): (Vec<_>, Vec<_>) =
            pool.call_all((0..2).map(echo)).into_iter().partition(|it| it.result.is_err());
        assert!(done.into_iter().all(|it| *it.output.unwrap() == [2, 3]));
        assert!(failed.iter().all(|it| matches!(it.result, Err(RequestError::OutcomeUnknown(_)))));
        assert_eq!(failed.len(), lost);
    }
}

#[test]
fn a_program_in_c_uses_a_pool() {
    let (folder, library) = (Folder::new(), env::current_exe().unwrap().with_file_name(""));
    let mut compile = folder.command("cc", "-o program -I");
    compile.arg(in_project("host-driver/c/include")).arg(in_project("tests/cli/pools.c"));
    compile.arg(library.join("libdpu_client.so")).succeeds();
    fs::copy(library.join("libdpu_client.so"), folder.path("libdpu_client.so.1")).unwrap();
    let said = folder.dpu("run --nodes 2 -- ./program").env("LD_LIBRARY_PATH", ".").text();
    assert_eq!(said, "this call needs a connection, not a pool\n");
}
