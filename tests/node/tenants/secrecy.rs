//! No tenant's key or data reaches another.
//!
//! Each tenant has a mark: a byte that fills its key and its counter block, and by turns its input
//! or its result. None of a tenant's bytes is the other's mark, so one byte that strays is found.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use aes::cipher::{KeyIvInit, StreamCipher};
use dpu_abi::counters::Counter;
use dpu_abi::raap::{MAX_BODY_BYTES, PROBE};
use dpu_abi::registers::{self, ACCELERATOR_WINDOW_BYTES, accelerator_window};
use dpu_aes_host::abi::{KeyKind, LOAD_KEY, LoadKey, Mode};
use dpu_aes_host::client::load_key;
use dpu_agent::Region;
use dpu_client_core::{CallError, Status};
use dpu_driver::{RegisterBus, Registers};
use dpu_host_driver::{Request, RequestId};
use dpu_sim::network::{Direction, Fate, NODE, client_host};
use dpu_sim::time::Picos;
use dpu_sim::wire::{Aeth, AtomicEth, Body, Frame, Mac, Opcode, Packet, Psn, Reth};
use dpu_sim::{ClientId, ConnectOptions, World};
use hdl_gen::regmap::Command;
use rand::Rng;

use super::raw_client::RawClient;
use super::{count, disconnect, micros, packet_of, reclaim_all};
use crate::scene::{KIB, MIB, Scene};

/// Each is the other's complement, and neither is in any length that a receipt holds here.
const MARKS: [u8; 2] = [0xa5, 0x5a];

/// A node of which every frame is searched.
struct Watched {
    scene: Scene,
    wire: Rc<RefCell<Wire>>,
}

#[derive(Default)]
struct Wire {
    marks: BTreeMap<Mac, u8>,
    searched: usize,
    /// The latest frames for the node, and the node's latest READ.
    inbound: VecDeque<Vec<u8>>,
    latest_read: Option<Psn>,
    /// What to do to the next READ response that ends its READ.
    sabotage: Option<fn(&mut Packet)>,
}

struct Tenant {
    client: ClientId,
    mark: u8,
    results: BTreeMap<RequestId, Vec<u8>>,
}

impl Wire {
    fn search(&mut self, bytes: &[u8]) {
        let frame = Frame::parse(bytes).unwrap();
        // This covers the pad, the reserved fields and whatever fills a short frame.
        let mut clean = frame.to_bytes();
        clean.resize(clean.len().max(60), 0);
        assert_eq!(bytes, clean, "a frame has bytes that none of its fields explains");

        let Body::Roce(_, packet) = frame.body else { return };
        let foreign = !self.marks[&frame.destination];
        assert!(!packet.payload.contains(&foreign), "another tenant's byte in {packet:x?}");
        assert!(!bytes.windows(4).any(|word| word == [foreign; 4]), "in a header of {packet:x?}");
        self.searched += 1;
        if packet.bth.opcode == Opcode::READ_REQUEST {
            self.latest_read = Some(packet.bth.psn);
        }
    }

    fn pass_in(&mut self, bytes: &mut Vec<u8>) {
        let mut frame = Frame::parse(bytes).unwrap();
        let Body::Roce(_, packet) = &mut frame.body else { return };
        if matches!(packet.bth.opcode, Opcode::READ_LAST | Opcode::READ_ONLY)
            && let Some(sabotage) = self.sabotage.take()
        {
            sabotage(packet);
            *bytes = frame.to_bytes();
        }
        self.inbound.push_front(bytes.clone());
        self.inbound.truncate(12);
    }
}

impl Watched {
    fn new() -> Self {
        let (mut scene, wire) = (Scene::new(), Rc::new(RefCell::new(Wire::default())));
        let watcher = Rc::clone(&wire);
        scene.world.network().set_hook(move |direction, _, frame| {
            match direction {
                Direction::FromNode => watcher.borrow_mut().search(frame),
                Direction::ToNode => watcher.borrow_mut().pass_in(frame),
            }
            Fate::Pass
        });
        Self { scene, wire }
    }

    fn connect_without_key(&mut self, mark: u8) -> Tenant {
        let client = self.scene.world.connect(&ConnectOptions::default()).unwrap();
        self.wire.borrow_mut().marks.insert(client_host(client.index()).mac, mark);
        Tenant { client, mark, results: BTreeMap::new() }
    }

    fn connect(&mut self, mark: u8) -> Tenant {
        let tenant = self.connect_without_key(mark);
        self.scene.world.control(tenant.client, &load_key(Mode::Ctr, &[mark; 32])).unwrap();
        tenant
    }

    /// Leaves `mark` in every page of the inbox, in the outbox and the replay store, and in all of
    /// the bodies of the slots that the next tenant will get.
    fn soil(&mut self, mark: u8) {
        let mut tenant = self.connect(mark);
        let world = &mut self.scene.world;
        tenant.post(world, MIB, true);
        tenant.complete(world);
        tenant.post(world, 256 * KIB, false);
        tenant.complete(world);
        for _ in 0..8 {
            let request = Request::aes_ctr([mark; 16]).body(vec![mark; MAX_BODY_BYTES]);
            world.async_post_req(tenant.client, request);
        }
        while world.poll_ack_req(tenant.client).unwrap().is_some() {}
        disconnect(world, tenant.client);
        reclaim_all(world);
    }

    fn finish(self, least_frames: usize) {
        self.scene.world.finish().unwrap();
        let searched = self.wire.borrow().searched;
        assert!(searched >= least_frames, "only {searched} frames");
    }
}

impl Tenant {
    /// A request, and its result.
    fn request(&self, length: usize, marks_input: bool) -> (Request, Vec<u8>) {
        let (mark, mut keystream) = (self.mark, vec![0; length]);
        ctr::Ctr128BE::<aes::Aes256>::new(&[mark; 32].into(), &[mark; 16].into())
            .apply_keystream(&mut keystream);
        let pair = |key: u8| if mark ^ key == !mark { (0, key) } else { (mark, mark ^ key) };
        let (marked, other): (Vec<u8>, Vec<u8>) = keystream.into_iter().map(pair).unzip();
        let (input, result) = if marks_input { (marked, other) } else { (other, marked) };
        (Request::aes_ctr([mark; 16]).input(input).output(vec![0; length]), result)
    }

    fn post(&mut self, world: &mut World, length: usize, marks_input: bool) {
        let (request, result) = self.request(length, marks_input);
        self.results.insert(world.async_post_req(self.client, request), result);
    }

    fn complete(&mut self, world: &mut World) {
        while let Some(ack) = world.poll_ack_req(self.client).unwrap() {
            ack.result.unwrap();
            assert!(ack.output.unwrap()[..] == self.results.remove(&ack.id).unwrap()[..]);
        }
    }

    fn error_of(&self, world: &mut World, request: Request) -> CallError {
        world.async_post_req(self.client, request);
        world.poll_ack_req(self.client).unwrap().unwrap().result.unwrap_err()
    }
}

#[test]
fn no_length_shows_what_a_buffer_held_before_or_holds_beside_it() {
    let mut node = Watched::new();
    node.soil(MARKS[0]);
    let (mut tenant, mut neighbour) = (node.connect(MARKS[1]), node.connect(MARKS[0]));
    let world = &mut node.scene.world;
    let edges = [256, 4096, 16 * KIB].into_iter().flat_map(|edge| edge - 3..edge + 4);
    for length in (0..=130).chain(edges) {
        neighbour.post(world, 4096, length % 2 == 0);
        tenant.post(world, length, length % 3 == 0);
    }
    tenant.complete(world);
    neighbour.complete(world);
    node.finish(1000);
}

#[test]
fn no_failure_shows_what_a_buffer_held_before() {
    let mut node = Watched::new();
    node.soil(MARKS[0]);
    let mut tenant = node.connect(MARKS[1]);
    let world = &mut node.scene.world;

    // A body that stops short, in a slot whose last one was whole.
    for length in [0, 8, 23] {
        let request = tenant.request(100, true).0.body(vec![0; length]);
        assert!(matches!(tenant.error_of(world, request), CallError::Status(Status::BadArguments)));
    }
    // The second and the third are told in a receipt.
    for (length, capacity) in [(100, 99), (20_000, 0), (20_000, 5000)] {
        let request = tenant.request(length, true).0.output(vec![0; capacity]);
        assert!(matches!(tenant.error_of(world, request), CallError::Overflow { .. }));
    }

    let shorten: fn(&mut Packet) = |it| it.payload = &it.payload[..it.payload.len() / 2];
    for length in [1, 3000, 10_000] {
        node.wire.borrow_mut().sabotage = Some(shorten);
        tenant.post(world, length, true);
        tenant.complete(world);
    }
    assert_eq!(count(world, Counter::RxBadResponses), 3);

    node.wire.borrow_mut().sabotage = Some(|it| {
        (it.bth.opcode, it.payload) = (Opcode::ACK, &[]);
        it.aeth = Some(Aeth { syndrome: Aeth::NAK_ACCESS, msn: 0 });
    });
    tenant.post(world, 100_000, true);
    world.run_for(micros(20)).unwrap();
    assert_eq!(count(world, Counter::QpFailures), 1);
    disconnect(world, tenant.client);
    node.finish(400);
}

#[test]
fn a_connection_that_changes_hands_in_mid_transfer_takes_nothing_along() {
    let mut node = Watched::new();
    // With all other queue pairs taken, the agent must give out the same one every time.
    let idle = ConnectOptions { credits: 1, ..Default::default() };
    (1..1024).for_each(|_| _ = node.scene.world.connect(&idle).unwrap());
    let mut former = node.connect(MARKS[1]);
    for round in 0..20 {
        (0..4).for_each(|it| former.post(&mut node.scene.world, 64 * KIB, it % 2 == 0));
        let lifetime = Picos::from_nanos(node.scene.random.random_range(3000..15_000));
        node.scene.world.run_for(lifetime).unwrap();
        let old = node.scene.world.grant(former.client).clone();
        disconnect(&mut node.scene.world, former.client);
        reclaim_all(&mut node.scene.world);

        let mut heir = node.connect_without_key(!former.mark);
        let world = &mut node.scene.world;
        let new = world.grant(heir.client).clone();
        assert_eq!(new.connection, old.connection);
        let late: Vec<_> = node.wire.borrow().inbound.iter().cloned().collect();
        if round % 2 == 0 {
            let error = heir.error_of(world, heir.request(64, true).0);
            assert!(matches!(error, CallError::Status(Status::NoKey)), "{error}");
        }
        world.control(heir.client, &load_key(Mode::Ctr, &[heir.mark; 32])).unwrap();

        // While its READ is open come the former's last frames, and answers with the very PSN that
        // it waits for: from the former's address, and to the former's QP.
        let dropped = count(world, Counter::RxQpErrors);
        node.wire.borrow_mut().latest_read = None;
        heir.post(world, 1000, true);
        let psn = || node.wire.borrow().latest_read;
        world.run_until(|_| psn().is_some()).unwrap();
        let (aeth, payload) = (Some(Aeth { syndrome: Aeth::ACK, msn: 1 }), &[former.mark; 1000]);
        for (from, qpn) in [(former.client, new.peer.qpn), (heir.client, old.peer.qpn)] {
            let bare = Packet::new(Opcode::READ_ONLY, qpn, psn().unwrap());
            let frame =
                Frame::roce(client_host(from.index()), NODE, Packet { aeth, payload, ..bare });
            world.network().inject(frame.to_bytes());
        }
        late.into_iter().for_each(|frame| world.network().inject(frame));
        heir.complete(world);
        assert!(count(world, Counter::RxQpErrors) >= dropped + 2);
        former = heir;
    }
    node.finish(250);
}

#[test]
fn no_register_shows_a_key_a_token_or_data() {
    let mut node = Watched::new();
    let mut tenant = node.connect(MARKS[0]);
    let world = &mut node.scene.world;
    tenant.post(world, 5000, true);
    tenant.complete(world);
    let grant = world.grant(tenant.client).clone();
    let accelerators = grant.accelerators.len() as u32;

    let words = world.with_agent(|agent| {
        let bus = agent.bus_mut();
        // The agent wipes a command's arguments. Here they stay, as if it had crashed.
        let load = LoadKey { connection: 1, kind: KeyKind::Ctr256, key: [MARKS[0]; 32] };
        bus.command(Command::<_, ()>::at(accelerator_window(0) + LOAD_KEY.offset), load)?;
        for offset in (4..40).step_by(4) {
            bus.write(registers::WHITELIST.offset + offset, u32::from_ne_bytes([MARKS[0]; 4]))?;
        }
        let windows =
            accelerator_window(0)..accelerator_window(0) + accelerators * ACCELERATOR_WINDOW_BYTES;
        let offsets = (0..0x1_0000).chain(windows).step_by(4);
        offsets.map(|offset| Ok((offset, bus.read(offset)?))).collect::<Result<Vec<_>, _>>()
    });
    let words = words.unwrap();
    assert!(words.contains(&(registers::ID.offset, registers::MAGIC)));
    let token = [grant.token.0 as u32, (grant.token.0 >> 32) as u32];
    for (offset, word) in words {
        let is_marked = word.to_ne_bytes().windows(2).any(|pair| pair == [MARKS[0]; 2]);
        assert!(!is_marked && !token.contains(&word), "{word:#x} at {offset:#x}");
    }
    node.finish(3);
}

#[test]
fn a_clients_queue_pair_reaches_no_region_but_the_probe() {
    let mut world = Scene::new().world;
    let (rkey, address) = (0x21b, 0x1000);
    world.with_agent(|agent| agent.offer_probe()).unwrap();
    world.with_agent(|agent| agent.add_region(&Region::new(rkey, address, 4096))).unwrap();
    let replies = Rc::new(RefCell::new(Vec::new()));
    let log = Rc::clone(&replies);
    world.network().set_hook(move |direction, _, frame| match packet_of(frame) {
        Some(packet) if direction == Direction::FromNode => {
            log.borrow_mut().push((packet.bth.opcode, packet.aeth.map(|aeth| aeth.syndrome)));
            Fate::Drop
        }
        _ => Fate::Pass,
    });

    let reth = Some(Reth { address, rkey, length: 8 });
    let atomic = Some(AtomicEth { address, rkey, operand: 1, compare: 0 });
    let bare = |opcode: Opcode| Packet::new(opcode, 0, Psn::new(0));
    let probe = Some(Reth { address: PROBE.address, rkey: PROBE.rkey, length: 8 });
    let beyond_probe = probe.map(|it| Reth { length: PROBE.length + 1, ..it });
    for mut packet in [
        Packet { reth: probe, payload: &[1; 8], ..bare(Opcode::WRITE_ONLY) },
        Packet { reth: beyond_probe, ..bare(Opcode::READ_REQUEST) },
        Packet { reth, ..bare(Opcode::READ_REQUEST) },
        Packet { reth, payload: &[1; 8], ..bare(Opcode::WRITE_ONLY) },
        Packet { atomic, ..bare(Opcode::FETCH_ADD) },
        Packet { atomic, ..bare(Opcode::COMPARE_SWAP) },
    ] {
        let client = RawClient::connect(&mut world, 64, |_| ());
        // First as a duplicate, which a responder executes again if it is a READ.
        let expected = Psn::new(client.grant.peer.send_psn);
        for psn in [expected.previous(), expected] {
            (packet.bth.qpn, packet.bth.psn) = (client.grant.peer.qpn, psn);
            world.network().inject(Frame::roce(client.host, NODE, packet).to_bytes());
        }
        world.settle().unwrap();
        let replies = replies.take();
        assert!(replies.iter().all(|reply| reply.0 == Opcode::ACK), "{replies:?}");
        assert_eq!(replies.last().unwrap().1, Some(Aeth::NAK_ACCESS));
    }
    assert_eq!(world.finish().unwrap().counters["rx_access_errors"], 6);
}
