//! An agent whose card is reset under it.

use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread;
use std::time::Duration;

use dpu_abi::sizes::Mtu;
use dpu_agent::service::{Linux, Options, Server, Store, Tenant};
use dpu_agent::{Program, QueuePair, Setup};
use dpu_card::{Dump, Fec, Keeper};
use dpu_client_core::ControlError;
use dpu_client_core::connection::Session;
use dpu_client_core::transport::Endpoint;
use dpu_protocol::Reason;
use dpu_protocol::handshake::Application;
use dpu_protocol::session::Credentials;
use dpu_sim::network::{NODE, client_host};
use dpu_sim::wire::Host;

use super::card;

const PATIENCE: Duration = Duration::from_secs(120);
const TURN: Duration = Duration::from_millis(10);

/// Gets a connection, says so, and tells why it ended.
fn client(address: &str, credentials: &Credentials, granted: &Sender<()>) -> ControlError {
    let Host { mac, ip } = client_host(1);
    let endpoint = Endpoint { mac, ip, ud_qpn: 0x20, rc_qpn: 0x21, max_reads: 16 };
    let application = Application {
        endpoint,
        credits: 1,
        mtu: Mtu::MAX,
        receipts_address: 0,
        receipts_rkey: 1,
        stripes: None,
    };
    let mut session = Session::open_as(address, credentials, None, PATIENCE).unwrap();
    session.apply(&application).unwrap();
    granted.send(()).unwrap();
    session.keep_alive(PATIENCE).unwrap_err()
}

#[test]
fn the_agent_notices_a_reset_fails_its_connections_and_loads_its_state_again() {
    let folder = tempfile::tempdir().unwrap();
    let (store, path) = (
        Store::open(&folder.path().join("state"), dpu_builtin::host_halves().quotas()).unwrap(),
        folder.path().join("a"),
    );
    let mut tenant = Tenant::new("alice");
    tenant.addresses = vec!["192.0.2.0/24".parse().unwrap()];
    store.create(tenant, &path).unwrap();
    let credentials = &Credentials::load(path).unwrap();
    let options = Options {
        next_hops: vec![("192.0.2.0/24".parse().unwrap(), client_host(1).mac)],
        ..Default::default()
    };
    let mut server = Server::new(store, options, Linux::default()).unwrap();
    let address = &server.listen("127.0.0.1:0".parse().unwrap()).unwrap().to_string();

    let mut setup = Setup::new(NODE.mac, NODE.ip);
    setup.queue_pairs.push(QueuePair::new(0x12, client_host(0).ip, client_host(0).mac, 0x34));
    let outcome = card().world.with_card(|card| {
        card.reset_node()?;
        let mut keeper = Keeper::start(
            card,
            dpu_builtin::host_halves(),
            setup,
            Program::default(),
            Fec::Rs,
            None,
        )?;
        [false, true].into_iter().try_for_each(|is_whole_shell| {
            thread::scope(|scope| {
                let (granted, news) = mpsc::channel();
                let client = scope.spawn(move || client(address, credentials, &granted));
                while news.try_recv() == Err(TryRecvError::Empty) {
                    assert!(!keeper.recover(|| panic!("nothing was reset"))?);
                    server.turn(keeper.agent(), TURN);
                }
                let card = keeper.agent().bus_mut();
                assert_eq!(Dump::read(card, &dpu_builtin::host_halves())?.queue_pairs.len(), 2);
                if is_whole_shell { card.reset_shell() } else { card.reset_node() }?;
                assert!(Dump::read(card, &dpu_builtin::host_halves())?.queue_pairs.is_empty());

                assert!(keeper.recover(|| server.node_was_reset())?);
                while !client.is_finished() {
                    server.turn(keeper.agent(), TURN);
                }
                let ending = client.join().unwrap();
                assert!(
                    matches!(ending, ControlError::Ended(it) if it.reason == Reason::NodeFailed)
                );
                let card = keeper.agent().bus_mut();
                assert!(
                    Dump::read(card, &dpu_builtin::host_halves())?
                        .queue_pairs
                        .iter()
                        .map(|it| it.number)
                        .eq([0x12])
                );
                assert_eq!(card.describe()?.addresses, Some((NODE.mac, NODE.ip)));
                card.wait_for_link().map(drop)
            })
        })
    });
    outcome.unwrap();
}
