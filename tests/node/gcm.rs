//! AES-GCM through the whole node, against the `aes-gcm` crate.

use std::collections::BTreeMap;

use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::{Aes128Gcm, Aes256Gcm};
use dpu_abi::sizes::Mtu;
use dpu_aes_host::abi::{self as aes, GcmArguments, Mode};
use dpu_aes_host::client::load_key;
use dpu_client_core::{Ack, CallError, Status};
use dpu_host_driver::{Request, RequestId};
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, Report};
use hdl_gen::{Bundle, U};
use rand::{Rng, RngCore};

use crate::scene::{KIB, MIB, MTUS, Scene, gigabits};

/// What an output holds where nothing was written.
const GUARD: u8 = 0xa5;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Encrypt,
    Decrypt,
    /// Decrypts a message in which one bit has changed.
    Forge,
}

struct Clients {
    scene: Scene,
    keys: BTreeMap<ClientId, Vec<u8>>,
    /// The result of each request in flight, or none if its tag is bad.
    expected: BTreeMap<(ClientId, RequestId), Option<Vec<u8>>>,
}

impl Clients {
    fn new(scene: Scene) -> Self {
        Self { scene, keys: BTreeMap::new(), expected: BTreeMap::new() }
    }

    /// Clients alternate between 128- and 256-bit keys.
    fn connect(&mut self, mtu: usize) -> ClientId {
        let options = ConnectOptions { mtu: Mtu::from_size(mtu).unwrap(), ..Default::default() };
        let client = self.scene.world.connect(&options).unwrap();
        let key = self.random_bytes(16 << (client.index() % 2));
        self.scene.world.control(client, &load_key(Mode::Gcm, &key)).unwrap();
        self.keys.insert(client, key);
        client
    }

    fn random_bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.scene.random.fill_bytes(&mut bytes);
        bytes
    }

    fn post(&mut self, client: ClientId, kind: Kind, associated: usize, length: usize) {
        let (associated, plain) = (self.random_bytes(associated), self.random_bytes(length));
        let (iv, key): ([u8; 12], _) = (self.scene.random.random(), &self.keys[&client][..]);
        let payload = Payload { msg: &plain, aad: &associated };
        let mut sealed = match key.len() {
            16 => Aes128Gcm::new(key.into()).encrypt(&iv.into(), payload).unwrap(),
            _ => Aes256Gcm::new(key.into()).encrypt(&iv.into(), payload).unwrap(),
        };
        if kind == Kind::Forge {
            sealed[self.scene.random.random_range(0..length + 16)] ^= 4;
        }
        let (request, result) = match kind {
            Kind::Encrypt => (Request::aes_gcm_encrypt(iv, associated).input(plain), sealed),
            _ => (Request::aes_gcm_decrypt(iv, associated).input(sealed), plain),
        };
        let id = self.scene.world.async_post_req(client, request.output(vec![GUARD; length + 32]));
        self.expected.insert((client, id), Some(result).filter(|_| kind != Kind::Forge));
    }

    /// Runs until a request ends, checks it, and tells whose it was.
    fn next(&mut self) -> ClientId {
        loop {
            let next = self.scene.world.next_ack(Picos::from_nanos(1_000_000)).unwrap();
            let Some((client, Ack { id, result, output, .. })) = next else { continue };
            let mut expected = self.expected.remove(&(client, id)).expect("one ack a request");
            match &expected {
                Some(bytes) => assert_eq!(result.unwrap(), bytes.len()),
                None => {
                    assert!(matches!(result, Err(CallError::Status(Status::BadTag))), "{result:?}")
                }
            }
            let (output, expected) = (output.unwrap(), expected.get_or_insert_default());
            expected.resize(output.len(), GUARD);
            assert!(output[..] == expected[..], "a wrong output of {} bytes", output.len());
            return client;
        }
    }

    fn finish(mut self) -> Report {
        while !self.expected.is_empty() {
            self.next();
        }
        let report = self.scene.world.finish().unwrap();
        assert_eq!(report.counters["verb_violations"], 0);
        report
    }
}

#[test]
fn lengths_around_a_page_a_packet_a_chunk_and_the_longest_immediate() {
    let mut clients = Clients::new(Scene::new());
    for mtu in [256, 4096] {
        let client = clients.connect(mtu);
        let edges = [240, 256, 4096, 16 * KIB - 17, 16 * KIB].map(|n| [n - 1, n, n + 1]);
        for length in [0, 1].into_iter().chain(edges.concat()) {
            for (kind, associated) in [(Kind::Encrypt, 0), (Kind::Encrypt, 13), (Kind::Decrypt, 0)]
            {
                clients.post(client, kind, associated, length);
            }
        }
        for (associated, length) in [(256, 0), (4096, 1), (16 * KIB, 0), (16 * KIB + 1, 300)] {
            clients.post(client, Kind::Encrypt, associated, length);
            clients.post(client, Kind::Decrypt, associated, length);
        }
    }
    assert_eq!(clients.finish().counters["retransmits"], 0);
}

/// A connection's share of the replay store is 256 KiB.
#[test]
fn associated_data_takes_no_room_for_results() {
    let mut clients = Clients::new(Scene::new());
    let client = clients.connect(4096);
    clients.post(client, Kind::Encrypt, 300 * KIB + 200, 20 * KIB);
    for _ in 0..24 {
        clients.post(client, Kind::Decrypt, 15 * KIB + 200, 18 * KIB);
    }
    clients.finish();
}

#[test]
fn random_messages_and_forgeries_survive_every_link_fault() {
    let mut clients = Clients::new(Scene::with(|options| {
        let link = &mut options.link;
        (link.loss, link.reorder, link.duplicate, link.corrupt) = (0.01, 0.01, 0.01, 0.01);
    }));
    let ids = MTUS.map(|mtu| clients.connect(mtu));
    let kinds = [Kind::Encrypt, Kind::Decrypt, Kind::Forge];
    for (&client, kind) in ids.iter().cycle().zip(kinds.repeat(70)) {
        let [associated, length] = [8 * KIB, 64 * KIB].map(|longest| {
            let longest = longest >> clients.scene.random.random_range(0..14);
            clients.scene.random.random_range(0..longest)
        });
        clients.post(client, kind, associated, length);
    }
    let counters = clients.finish().counters;
    for exercised in ["retransmits", "rx_icrc_errors", "rx_out_of_order", "duplicate_requests"] {
        assert!(counters[exercised] > 0, "{exercised}");
    }
}

#[test]
fn a_short_message_passes_another_tenants_long_one_which_keeps_line_rate() {
    let mut clients = Clients::new(Scene::new());
    let [long, short] = [4096; 2].map(|mtu| clients.connect(mtu));
    clients.scene.world.settle().unwrap();
    clients.post(long, Kind::Decrypt, 0, 4 * MIB);
    for _ in 0..10 {
        clients.post(short, Kind::Encrypt, 20, 100);
        assert_eq!(clients.next(), short);
    }
    let rate = gigabits(4 * MIB, clients.finish().span);
    assert!(rate > 93.0, "{rate} Gb/s");
}

#[test]
fn a_failed_request_names_its_cause() {
    let mut clients = Clients::new(Scene::new());
    let (gcm, ctr) = (clients.connect(4096), clients.scene.connect());
    let mut error_of = |client, request: Request, lengths: [usize; 2]| {
        let world = &mut clients.scene.world;
        let request = request.input(vec![7; lengths[0]]).output(vec![0; lengths[1]]);
        world.async_post_req(client, request);
        let ack = world.poll_ack_req(client).unwrap().unwrap();
        let error = ack.result.unwrap_err();
        let is_untouched = ack.output.unwrap().iter().all(|&byte| byte == 0);
        assert!(is_untouched || matches!(error, CallError::Overflow { .. }));
        error
    };
    let encrypt = || Request::aes_gcm_encrypt([0; 12], [1; 70]);
    for length in [16, 100 * KIB] {
        for (client, request) in [
            (ctr, encrypt()),
            (ctr, Request::aes_gcm_decrypt([0; 12], [])),
            (gcm, Request::aes_ctr([0; 16])),
        ] {
            let error = error_of(client, request, [length, length + 16]);
            assert!(matches!(error, CallError::Status(Status::NoKey)), "{error}");
        }
        for capacity in [0, length, length + 15] {
            let error = error_of(gcm, encrypt(), [length, capacity]);
            assert!(matches!(error, CallError::Overflow { needed, .. } if needed == length + 16));
        }
    }
    let sound = GcmArguments::new([0; 12], 0, None);
    for body in [
        GcmArguments { mode: 0, ..sound }.to_bytes(),
        GcmArguments { mode: 3, ..sound }.to_bytes(),
        GcmArguments { reserved: U::new(1), ..sound }.to_bytes(),
        GcmArguments { tag: [1; 16], ..sound }.to_bytes(),
        GcmArguments { associated_length: 65, ..sound }.to_bytes(),
        GcmArguments { associated_length: u32::MAX, ..sound }.to_bytes(),
        sound.to_bytes()[..24].to_vec(),
    ] {
        let error = error_of(gcm, Request::new(aes::NAME).body(body), [127, 256]);
        assert!(matches!(error, CallError::Status(Status::BadArguments)), "{error}");
    }
    clients.post(gcm, Kind::Decrypt, 5, 5000);
    clients.finish();
}
