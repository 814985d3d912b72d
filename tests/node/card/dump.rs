//! What a dump shows, and whom it blames.

use dpu_abi::counters::Counter;
use dpu_abi::debug::AcceleratorLink;
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::raap::{self, RequestHeader, Status};
use dpu_abi::registers::{QpState, accelerator_window};
use dpu_abi::sizes::{Mtu, STRIPES, Sizes};
use dpu_agent::Policy;
use dpu_builtin::Config;
use dpu_card::{Cause, Dump};
use dpu_client_core::Transport;
use dpu_driver::Registers;
use dpu_host_driver::Request;
use dpu_hw::{Accelerator, NodeBuilder};
use dpu_protocol::handshake::Application;
use dpu_sim::network::{Direction, Fate, client_host};
use dpu_sim::rnic::RnicConfig;
use dpu_sim::{ConnectOptions, World, WorldOptions};
use hdl_gen::regmap::{CsrBusSig, RegMap, Rw};
use hdl_gen::{Bundle, UInt};
use hdl_testbench::verilator::{BuildOptions, Library, Sources};

use super::{card, micros};
use crate::scene::{KIB, MIB};

fn dump(world: &mut World) -> Dump {
    world.with_agent(|agent| Dump::read(agent.bus_mut(), &dpu_builtin::host_halves())).unwrap()
}

fn culprits(dump: &Dump) -> Vec<(Cause, String)> {
    dump.findings().into_iter().map(|it| (it.cause, it.culprit)).collect()
}

#[test]
fn a_busy_node_shows_its_work_and_has_no_culprit() {
    let mut scene = card();
    let clients = [(); 2].map(|()| scene.connect());
    for client in clients {
        scene.post(client, MIB);
        scene.world.run_for(micros(10)).unwrap();
    }
    let (grants, busy) = (clients.map(|it| scene.world.grant(it).clone()), dump(&mut scene.world));
    assert_eq!((culprits(&busy), busy.first_error, busy.busy_slots), (vec![], None, 2));
    assert!(busy.held_pages > 0 && busy.stalled_links.is_empty());
    let requests = busy.requests.iter().map(|it| (it.connection, it.accelerator));
    assert!(requests.eq(grants.iter().map(|it| (it.connection, Some(0)))), "{busy:?}");
    let between = (busy.requests[0].age - busy.requests[1].age).as_micros();
    assert!((6..=13).contains(&between), "{between} µs");

    scene.complete_all();
    scene.world.settle().unwrap();
    let idle = dump(&mut scene.world);
    assert_eq!((idle.requests.len(), idle.held_pages, idle.accelerators[0].inbox_bytes), (0, 0, 0));
    assert_eq!(idle.queue_pairs.len(), 2 * (1 + STRIPES));
    for (grant, client) in grants.iter().zip(clients) {
        let qp = idle.queue_pairs.iter().find(|it| it.connection == grant.connection).unwrap();
        assert_eq!((qp.number, qp.peer), (grant.peer.qpn, client_host(client.index()).ip));
        assert_eq!((qp.oldest_psn, qp.unsent_psn), (qp.next_psn, qp.next_psn));
        // Each 4 KiB takes a PSN to read and one to write, and the end a few more.
        let used = qp.next_psn.wrapping_sub(grant.peer.receive_psn) % (1 << 24);
        assert!((512..520).contains(&used), "{used} PSNs");
    }
    scene.finish();
}

#[test]
fn a_client_without_receives_is_named() {
    let mut scene = card();
    let healthy = scene.connect();
    let mut transport = scene.world.network().add_client(RnicConfig::default()).open();
    let endpoint = transport.endpoint();
    let application = Application {
        endpoint,
        credits: 1,
        mtu: Mtu::MAX,
        receipts_address: 0,
        receipts_rkey: 0,
        stripes: None,
    };
    let grant = scene.world.with_agent(|it| it.grant(&application, &Policy::default())).unwrap();
    transport.connect(grant.peer).unwrap();
    let (connection, token) = (grant.connection, grant.token.0);
    let header = RequestHeader { version: raap::VERSION, connection, token, ..Default::default() };
    transport.post_send(grant.gate, &header.to_bytes()).unwrap();
    scene.post(healthy, 64 * KIB);

    scene.world.settle().unwrap();
    let dump = dump(&mut scene.world);
    assert_eq!(culprits(&dump), [(Cause::NoReceives, endpoint.ip.to_string())]);
    assert_eq!(dump.first_error.unwrap().0, Counter::RnrNaks);
    let (number, state, _) = dump.first_failure.unwrap();
    assert_eq!((number, state), (grant.peer.qpn, QpState::RnrRetriesExceeded));
}

#[test]
fn a_link_that_drops_large_frames_is_told_from_a_client_that_died() {
    let mut scene = card();
    let clients = [(); 4].map(|()| scene.connect_with(|options| options.policy.retry_limit = 5));
    let [_, no_large_from, no_large_to, dead] = clients.map(|it| client_host(it.index()));
    scene.world.settle().unwrap();
    let mut frames_of_dead = 0;
    scene.world.network().set_hook(move |direction, _, frame| {
        let (to, from) = (&frame[..6], &frame[6..12]);
        frames_of_dead += usize::from(direction == Direction::ToNode && from == dead.mac);
        let is_too_large =
            frame.len() > 1514 && (from == no_large_from.mac || to == no_large_to.mac);
        if is_too_large || (from == dead.mac && frames_of_dead > 1) {
            Fate::Drop
        } else {
            Fate::Pass
        }
    });
    clients.into_iter().for_each(|client| scene.post(client, 32 * KIB));

    let expected = [
        (Cause::LargeFramesLost, no_large_from.ip.to_string()),
        (Cause::LargeFramesLost, no_large_to.ip.to_string()),
        (Cause::SilentPeer, dead.ip.to_string()),
    ];
    // While the node still tries, and once it has given up.
    for (wait, state) in [(1000, QpState::Ready), (4000, QpState::RetriesExceeded)] {
        scene.world.run_for(micros(wait)).unwrap();
        let dump = dump(&mut scene.world);
        assert_eq!(culprits(&dump), expected);
        assert_eq!(dump.queue_pairs[1].state, state);
        assert!(dump.findings()[0].explanation.contains("an MTU of at least 4192"));
    }
}

/// Returns its input, but only while its register allows.
struct Valve;

const IS_SHUT: Rw<bool> = Rw::at(0, true);

impl Accelerator for Valve {
    fn name(&self) -> &str {
        "valve"
    }

    fn containment(&self) -> Option<dpu_hw::Containment> {
        None
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let map = RegMap::new(csr);
        let is_shut = map.rw(IS_SHUT);
        let verbs = dpu_noc::interleaved::<()>(sizes, hverb, |pieces| {
            pieces.pass_when(!is_shut).map_head(|_| Status::Ok.constant()).stage()
        });
        (verbs, map.finish())
    }
}

#[test]
fn a_stuck_accelerator_is_named() {
    // The least node, whose model is quick to build.
    let sizes = "queue_pairs = 16\nslots = 16\nregions = 2\nsram_bytes = '64 KiB'";
    let config = Config::from_toml(&format!("[sizes]\n{sizes}")).unwrap();
    let node = NodeBuilder::new(config).accelerator(Valve).build().unwrap();
    let library = Library::build(&Sources::from(node.design()), &BuildOptions::default()).unwrap();
    let mut world =
        World::new(&library, &dpu_builtin::host_halves(), &WorldOptions::default()).unwrap();
    let client = world.connect(&ConnectOptions::default()).unwrap();
    let request = Request::new("valve").input(vec![1; 20 * KIB]).output(vec![0; 20 * KIB]);
    world.async_post_req(client, request);

    world.run_for(micros(100)).unwrap();
    assert_eq!(culprits(&dump(&mut world)), [], "it may only be slow");
    world.run_for(micros(950)).unwrap();
    let stuck = dump(&mut world);
    assert_eq!(culprits(&stuck), [(Cause::StuckAccelerator, "valve".to_owned())]);
    assert_eq!(stuck.accelerators[0].stalled_links, [AcceleratorLink::Segments]);
    assert!((19 * KIB..=20 * KIB).contains(&stuck.accelerators[0].inbox_bytes), "{stuck:?}");

    let register = Rw::at(accelerator_window(0) + IS_SHUT.offset, true);
    world.with_agent(|agent| Ok(agent.bus_mut().set(register, false)?)).unwrap();
    assert_eq!(world.poll_ack_req(client).unwrap().unwrap().result.unwrap(), 20 * KIB);
    let freed = dump(&mut world);
    assert!(freed.findings().is_empty() && freed.accelerators[0].stalled_links.is_empty());
    world.finish().unwrap();
}
