//! An accelerator's host half, by the example `mask`: only the public interface, and the real agent.

use std::thread;
use std::time::Duration;

use dpu_abi::sizes::Mtu;
use dpu_agent::service::{Linux, Options, Server, Store, Tenant};
use dpu_agent::{Agent, AgentError, Policy};
use dpu_client_core::connection::Session;
use dpu_client_core::handshake::Applicant;
use dpu_client_core::{Client, Timing};
use dpu_direct::host::{HostHalf, Quota};
use dpu_direct::{
    Accelerator, Config, Control, ControlError, HverbIn, HverbOut, NodeBuilder, Reason, Request,
    RequestError, Secret, Sizes, StreamCore,
};
use dpu_driver::HostHalves;
use dpu_protocol::session::Credentials;
use dpu_sim::network::NODE;
use dpu_sim::rnic::{RnicConfig, SimTransport};
use dpu_sim::time::Picos;
use dpu_sim::{Bench, World, WorldOptions};
use hdl_gen::UInt;
use hdl_gen::regmap::{CsrBusSig, Ro};
use hdl_testbench::verilator::{BuildOptions, Library, Sources};
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use crate::call::in_project;
use crate::{Folder, Run, count, mask, number, tail};

/// Only against hangs.
const PATIENCE: Duration = Duration::from_secs(600);
const SECRET: &[u8; 8] = b"a secret";

/// The example's program, with the configuration whose model all these tests share.
fn own_node(folder: &Folder, words: &str) -> std::process::Command {
    let mut command = folder.example("own-node", words);
    command.arg("--config").arg(in_project("examples/small.toml"));
    command
}

/// The example's node, and its agent on loopback.
struct Site {
    world: World,
    server: Server,
    address: String,
    store: Store,
    folder: Folder,
}

struct Member {
    session: Session,
    client: Client<SimTransport>,
}

impl Site {
    fn new() -> Self {
        let config = Config::load(in_project("examples/small.toml")).unwrap();
        let count = StreamCore::new::<u8>("count", count::count_bytes).shared();
        let builder = NodeBuilder::new(config).accelerator(count).accelerator(tail::Tail);
        let node = builder.accelerator(mask::Mask).build().unwrap();
        let library = Library::build(&Sources::from(node.design()), &BuildOptions::default());
        let world = World::new(&library.unwrap(), node.host_halves(), &WorldOptions::default());
        let folder = Folder::new();
        let store = Store::open(&folder.path("state"), node.host_halves().quotas()).unwrap();
        let options = Options { lease: PATIENCE, handshake_timeout: PATIENCE, ..<_>::default() };
        let mut server = Server::new(store.clone(), options, Linux::default()).unwrap();
        let address = server.listen("127.0.0.1:0".parse().unwrap()).unwrap().to_string();
        Self { world: world.unwrap(), server, address, store, folder }
    }

    fn create(&self, name: &str, change: impl FnOnce(&mut Tenant)) -> Credentials {
        let mut tenant = Tenant::new(name);
        tenant.addresses = vec!["192.0.2.0/24".parse().unwrap()];
        change(&mut tenant);
        self.store.create(tenant, &self.folder.path(name)).unwrap();
        Credentials::load(self.folder.path(name)).unwrap()
    }

    /// Runs the agent while a client does something.
    fn serving<T: Send>(&mut self, act: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let acting = scope.spawn(act);
            while !acting.is_finished() {
                self.turn();
            }
            acting.join().unwrap()
        })
    }

    fn turn(&mut self) {
        self.world
            .with_agent(|agent| Ok(self.server.turn(agent, Duration::from_millis(1))))
            .unwrap();
    }

    fn connect(&mut self, tenant: &Credentials) -> Member {
        let rnic = self.world.network().add_client(RnicConfig::default());
        let applicant = Applicant::new(Box::new(rnic.open()), 1, Mtu::MAX).unwrap();
        let (application, address) = (*applicant.application(), self.address.clone());
        let (grant, session) = self.serving(|| {
            let mut session = Session::open_as(&address, tenant, None, PATIENCE).unwrap();
            (session.apply(&application).unwrap(), session)
        });
        Member { session, client: applicant.accept(grant, Timing::default()).unwrap() }
    }

    fn load(&mut self, member: &mut Member, secret: &[u8]) -> Result<(), Reason> {
        let call = Control::new("mask", "load_secret").with("secret", Secret::new(secret));
        match self.serving(|| member.session.control(&call)) {
            Ok(_) => Ok(()),
            Err(ControlError::Refused(refusal)) => Err(refusal.reason),
            Err(other) => panic!("{other}"),
        }
    }

    /// What the mask makes of zeros: the connection's secret.
    fn reveal(&mut self, client: &mut Client<SimTransport>) -> Result<Vec<u8>, RequestError> {
        let request = Request::new("mask").body([0; 8]).output(vec![0; 8]);
        client.async_post_req(request, self.world.now().into());
        loop {
            self.world.run_for(Picos::from_nanos(1000)).unwrap();
            if let Some(ack) = client.async_ack_req(self.world.now().into()) {
                return Ok(ack.result.map(|_| ack.output.unwrap().to_vec())?);
            }
        }
    }

    /// Lets an agent with this host half take over, and reveals the secret of its first connection.
    fn inherit(&mut self, half: HostHalf) -> Result<Vec<u8>, RequestError> {
        let mut halves = HostHalves::default();
        halves.add("mask", half).unwrap();
        let rnic = self.world.network().add_client(RnicConfig::default());
        let applicant = Applicant::new(Box::new(rnic.open()), 1, Mtu::MAX).unwrap();
        let grant = self.world.with_agent(|old| {
            successor(old, halves)?.grant(applicant.application(), &Policy::default())
        });
        assert_eq!(grant.as_ref().unwrap().connection, 0);
        self.reveal(&mut applicant.accept(grant.unwrap(), Timing::default()).unwrap())
    }

    fn metric(&mut self, name: &str) -> u64 {
        let page = self.world.with_agent(|agent| Ok(self.server.service().metrics(agent))).unwrap();
        let value = page.lines().find_map(|line| line.strip_prefix(&format!("dpu_{name} ")));
        value.unwrap_or_else(|| panic!("no {name} in {page}")).parse().unwrap()
    }
}

fn successor(old: &mut Agent<Bench>, halves: HostHalves) -> Result<Agent<&mut Bench>, AgentError> {
    Agent::start(old.bus_mut(), NODE.mac, NODE.ip, halves, ChaCha20Rng::seed_from_u64(1))
}

fn erasing_nothing() -> HostHalf {
    HostHalf::new(|| ()).errors(mask::Mask.host_half().unwrap().errors)
}

#[track_caller]
fn has_no_secret(result: Result<Vec<u8>, RequestError>) {
    let error = result.unwrap_err();
    assert!(matches!(error, RequestError::Core { code: 1, .. }), "{error:?}");
    assert_eq!(error.to_string(), "the core reports error 1: the connection has loaded no secret");
}

#[test]
fn a_secret_serves_its_own_connection_and_is_erased_on_revocation() {
    let mut site = Site::new();
    let alice = site.create("alice", |_| ());
    let (mut first, mut second) = (site.connect(&alice), site.connect(&alice));
    assert_eq!(site.load(&mut first, b"short"), Err(Reason::Invalid));
    site.load(&mut first, SECRET).unwrap();
    assert_eq!(site.reveal(&mut first.client).unwrap(), SECRET);
    has_no_secret(site.reveal(&mut second.client));
    assert_eq!(site.metric("mask_secrets{tenant=\"alice\"}"), 1);
    assert_eq!(site.metric("mask_refused_total"), 1);

    site.store.revoke("alice").unwrap();
    site.turn();
    assert!(site.server.service().take_log().iter().all(|it| !it.contains(&hex::encode(SECRET))));
    has_no_secret(site.inherit(erasing_nothing()));
}

#[test]
fn a_secret_outlasts_its_agent_unless_the_next_one_has_the_driver() {
    for has_driver in [false, true] {
        let mut site = Site::new();
        let mut member = site.connect(&site.create("alice", |_| ()));
        site.load(&mut member, SECRET).unwrap();
        let bare = site.world.with_agent(|old| Ok(successor(old, HostHalves::default()).err()));
        assert_eq!(bare.unwrap(), Some(AgentError::NoDriver("mask".into())));
        match has_driver {
            true => has_no_secret(site.inherit(mask::Mask.host_half().unwrap())),
            // So the revocation's test would see a secret that was left.
            false => assert_eq!(site.inherit(erasing_nothing()).unwrap(), SECRET),
        }
    }
}

#[test]
fn a_call_needs_the_accelerator_and_room_in_the_quota() {
    let mut site = Site::new();
    let alice = site.create("alice", |it| _ = it.limits.insert("max_secrets".into(), 1));
    let bob = site.create("bob", |it| it.accelerators = Some(vec!["tail".into()]));
    let [mut first, mut second, mut barred] = [&alice, &alice, &bob].map(|it| site.connect(it));
    assert_eq!(site.load(&mut barred, SECRET), Err(Reason::Forbidden));
    site.load(&mut first, b"replaced").unwrap();
    site.load(&mut first, SECRET).unwrap();
    assert_eq!(site.load(&mut second, SECRET), Err(Reason::Quota));
    site.serving(|| first.session.release()).unwrap();
    site.load(&mut second, SECRET).unwrap();
    for (accelerator, reason) in [("tail", Reason::Unsupported), ("absent", Reason::Invalid)] {
        let answer =
            site.serving(|| second.session.control(&Control::new(accelerator, "load_secret")));
        assert!(matches!(answer, Err(ControlError::Refused(it)) if it.reason == reason));
    }
}

#[test]
fn the_examples_program_takes_control_calls_and_its_own_quota() {
    let folder = Folder::new();
    folder.write("in", "");
    folder.write(
        "calls",
        "\u{feff}{\r\n \"type\": \"load_secret\",\r\n \"secret\": \"00ff00ff00ff00ff\"\r\n}",
    );
    let call = "call mask in --arg 0102030405060708 -o";
    let report = own_node(&folder, &format!("{call} out --control calls")).json();
    assert_eq!(folder.read("out"), [1, 0xfd, 3, 0xfb, 5, 0xf9, 7, 0xf7]);
    assert_eq!(number(&report, "/counters/mask_refused"), 0.0);
    let without = &mut own_node(&folder, &format!("{call} none --max-output 0"));
    folder.refuses(without, 1, "error 1: the connection has loaded no secret");
    for (text, cause) in [
        ("{\n\"type\": 00ff", "calls:2: this is not JSON"),
        ("\"00ff\"", "no object"),
        (r#"{"type": "load_key"}"#, "only these: [load_secret]"),
        (r#"{"type": "load_secret"}"#, "`secret` is missing"),
        (r#"{"type": "load_secret", "secret": ["00ff"]}"#, "`secret` has the wrong type"),
    ] {
        folder.write("calls", text);
        let command = &mut own_node(&folder, &format!("{call} none --control calls"));
        assert!(!folder.refuses(command, 1, cause).contains("00ff"));
    }

    let created =
        own_node(&folder, "tenant create alice --quota max_secrets=2 --state state").json();
    assert_eq!(created["tenant"]["max_secrets"], 2);
    assert!(own_node(&folder, "tenant list --state state").text().contains("max_secrets"));
    let misspelt = &mut own_node(&folder, "tenant update alice --quota max_secret=2 --state state");
    folder.refuses(misspelt, 2, "max_secrets: The most connections");
    // A program that could not enforce the quota does not take the tenant without it.
    folder.refuses(
        &mut folder.dpu("tenant list --state state"),
        1,
        "no quota that this program knows",
    );
    own_node(&folder, "tenant update alice --quota max_secrets=default --state state").succeeds();
    folder.dpu("tenant list --state state").succeeds();
}

#[test]
fn a_host_half_that_does_not_fit_is_refused_with_the_node() {
    struct Declares(HostHalf);
    impl Accelerator for Declares {
        fn name(&self) -> &str {
            "mine"
        }

        fn host_half(&self) -> Option<HostHalf> {
            Some(self.0.clone())
        }

        fn build(&self, _: &Sizes, _: HverbIn, _: CsrBusSig) -> (HverbOut, UInt) {
            unreachable!("it is refused before")
        }
    }
    let half = || HostHalf::new(|| ());
    for (half, cause) in [
        (half().quotas(const { &[Quota::new("max_groups", "")] }), "nobody else's"),
        (half().quotas(const { &[Quota::new("revoked", "")] }), "must start with `max_`"),
        (half().counter("a} 1\n", Ro::at(0)), "is not lower-case"),
        (half().counter("a", Ro::at(0)).counter("a", Ro::at(8)), "`a` is declared twice"),
        (half().errors(&[(1, "a message of some length"); 100]), "may take 2000"),
    ] {
        let error = NodeBuilder::new(Config::default()).accelerator(Declares(half)).build();
        assert!(error.unwrap_err().to_string().contains(cause), "{cause}");
    }
}
