//! Tenants that come from the agent's folder, and reach it over loopback.

use std::thread;
use std::time::Duration;

use dpu_abi::sizes::Mtu;
use dpu_agent::service::{Linux, Options, Server, Store, Tenant};
use dpu_client_core::connection::Session;
use dpu_client_core::handshake::Applicant;
use dpu_client_core::{Client, Timing};
use dpu_protocol::session::Credentials;
use dpu_sim::rnic::{RnicConfig, SimTransport};
use tempfile::TempDir;

use super::*;

/// Only against hangs.
const PATIENCE: Duration = Duration::from_secs(600);

struct Site {
    world: World,
    server: Server,
    address: String,
    store: Store,
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let store =
            Store::open(&folder.path().join("state"), dpu_builtin::host_halves().quotas()).unwrap();
        let mut options = Options::default();
        (options.lease, options.handshake_timeout) = (PATIENCE, PATIENCE);
        let mut server = Server::new(store.clone(), options, Linux::default()).unwrap();
        let address = server.listen("127.0.0.1:0".parse().unwrap()).unwrap().to_string();
        Self { world: world(), server, address, store, folder }
    }

    fn create(&self, name: &str, max_kv_bytes: Option<u64>) -> Credentials {
        let (mut tenant, path) = (Tenant::new(name), self.folder.path().join(name));
        (tenant.addresses, tenant.limits) =
            (vec!["192.0.2.0/24".parse().unwrap()], limits(max_kv_bytes));
        self.store.create(tenant, &path).unwrap();
        let credentials = Credentials::load(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        credentials
    }

    /// Makes one request on a connection of its own.
    fn call(&mut self, tenant: &Credentials, request: Request) -> Result<usize, RequestError> {
        let Self { world, server, address, .. } = self;
        let rnic = world.network().add_client(RnicConfig::default());
        let applicant = Applicant::new(Box::new(rnic.open()), 1, Mtu::MAX).unwrap();
        let application = *applicant.application();
        let (_session, grant) = thread::scope(|scope| {
            let applying = scope.spawn(|| {
                let mut session = Session::open_as(address, tenant, None, PATIENCE).unwrap();
                session.apply(&application).map(|grant| (session, grant)).unwrap()
            });
            while !applying.is_finished() {
                world.with_agent(|agent| Ok(server.turn(agent, Duration::from_millis(1)))).unwrap();
            }
            applying.join().unwrap()
        });
        let mut client: Client<SimTransport> = applicant.accept(grant, Timing::default()).unwrap();
        client.async_post_req(request, world.now().into());
        loop {
            world.run_for(micros(1)).unwrap();
            if let Some(ack) = client.async_ack_req(world.now().into()) {
                return ack.convert().result;
            }
        }
    }

    fn metrics(&mut self) -> String {
        self.world.with_agent(|agent| Ok(self.server.service().metrics(agent))).unwrap()
    }
}

#[test]
fn keys_outlast_sessions_but_not_their_tenant() {
    let mut site = Site::new();
    let (alice, bob) = (site.create("alice", Some(1024)), site.create("bob", None));
    site.call(&alice, Request::kv_set("key", value(1, 1000))).unwrap();
    site.call(&bob, Request::kv_set("key", value(2, 2000))).unwrap();
    let too_much = site.call(&alice, Request::kv_set("key", value(3, 2000)));
    assert!(matches!(too_much, Err(RequestError::NoRoom)), "{too_much:?}");
    assert_eq!(site.call(&alice, lookup("key")).unwrap(), 1000);
    assert!(site.metrics().contains("dpu_kv_bytes{tenant=\"alice\"} 1152\n"));

    std::fs::remove_file(site.folder.path().join("state/tenants.json")).unwrap();
    assert_eq!(site.call(&alice, lookup("key")).unwrap(), 1000);

    site.store.revoke("alice").unwrap();
    let namesake = site.create("alice", None);
    let found = site.call(&namesake, lookup("key"));
    assert!(matches!(found, Err(RequestError::NotFound)), "{found:?}");
    assert_eq!(site.call(&bob, lookup("key")).unwrap(), 2000);
    assert!(site.metrics().contains("dpu_kv_bytes{tenant=\"bob\"} 2176\n"));
    assert_eq!(pages_in_use(&mut site.world), 17);
}
