//! Chains, against the `aes-gcm` crate and OpenSSL.

use std::env;

use aes_gcm::Aes128Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use dpu_abi::sizes::Mtu;
use dpu_aes_host::abi::{GcmArguments, Mode};
use dpu_aes_host::client::load_key;
use dpu_client_core::CallError;
use dpu_direct::{Config, NodeBuilder, Request};
use dpu_sim::network::{Fate, client_host};
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World, WorldOptions};
use hdl_gen::Bundle;
use rand::Rng;

use super::*;
use crate::call::in_project;
use crate::containment::{call, result};
use crate::hls::{CONFIG, world};

const NONCE: [u8; 12] = *b"twelve bytes";

// The modes of `link.sv`.
const COPY: u8 = 0;
const ADD_ONE: u8 = 1;
const SIEVE: u8 = 2;
const FAIL: u8 = 3;
const DEAF: u8 = 4;
const NO_END: u8 = 5;
const BABBLE: u8 = 6;
const EARLY: u8 = 7;

/// What `link.sv` makes of `input` in one of its first three modes.
fn linked(mode: u8, input: &[u8]) -> Vec<u8> {
    let kept = input.iter().filter(|byte| mode != SIEVE || *byte & 1 == 1);
    kept.map(|byte| byte.wrapping_add((mode == ADD_ONE).into())).collect()
}

fn sealed(key: &[u8], text: &[u8], associated: &[u8]) -> Vec<u8> {
    let payload = Payload { msg: text, aad: associated };
    Aes128Gcm::new_from_slice(key).unwrap().encrypt(&NONCE.into(), payload).unwrap()
}

fn key_of(client: ClientId) -> [u8; 16] {
    [client.index() as u8; 16]
}

/// A client that has a GCM key of its own.
fn connect(world: &mut World, options: &ConnectOptions) -> ClientId {
    let client = world.connect(options).unwrap();
    world.control(client, &load_key(Mode::Gcm, &key_of(client))).unwrap();
    client
}

fn quiet_world<const CLIENTS: usize>() -> (World, [ClientId; CLIENTS]) {
    let mut world = world(&WorldOptions::default());
    let clients = [(); CLIENTS].map(|()| connect(&mut world, &ConnectOptions::default()));
    (world, clients)
}

fn lend(request: Request, input: &[u8]) -> Request {
    request.input(input.to_vec()).output(vec![0; input.len() + 100])
}

fn seal(wide: u8, input: &[u8]) -> Request {
    let request = Request::new("seal").step(Request::new("wide").body([wide]));
    lend(request.step(Request::aes_gcm_encrypt(NONCE, [])), input)
}

fn with_cores(chain: Request, wide: u8, narrow: u8, input: &[u8]) -> Request {
    let cores = [("wide", wide), ("narrow", narrow)].map(|it| Request::new(it.0).body([it.1]));
    lend(cores.into_iter().fold(chain, Request::step), input)
}

fn open(wide: u8, narrow: u8, input: &[u8], associated: &[u8]) -> Request {
    let chain = Request::new("open").step(Request::aes_gcm_decrypt(NONCE, associated));
    with_cores(chain, wide, narrow, input)
}

fn back(narrow: u8, wide: u8, input: &[u8]) -> Request {
    with_cores(Request::new("back"), wide, narrow, input)
}

impl Folder {
    /// The flags that give the step `aes` this body, and the usual key for that `usage`.
    fn aes_step(&self, usage: &str, body: &[u8]) -> String {
        let call = serde_json::json!({
            "accelerator": "aes", "type": "load_key", "usage": usage, "key": KEY_128
        });
        self.write("key.json", call.to_string());
        format!("--control key.json --step aes={}", hex::encode(body))
    }
}

#[test]
fn a_wide_core_and_gcm_run_at_line_rate() {
    let folder = Folder::with_input(8 << 20);
    let gcm = folder.aes_step("aes_gcm", &GcmArguments::new(NONCE, 0, None).to_bytes());
    let report = folder.styles(&format!("call seal in -o out --step wide=01 {gcm}")).json();
    let text = linked(ADD_ONE, &folder.read("in"));
    assert!(folder.read("out") == sealed(&hex::decode(KEY_128).unwrap(), &text, &[]));
    assert!(number(&report, "/goodput_gbps") >= 93.0, "{report}");
}

#[test]
fn counter_mode_in_a_chain_is_openssls_under_every_fault() {
    let folder = Folder::with_input(300_001);
    let body = [vec![0; 8], hex::decode(IV).unwrap()].concat();
    let ctr = folder.aes_step("aes_ctr", &body);
    folder.styles(&format!("call seal in -o out {ctr} {ALL_FAULTS}")).succeeds();
    assert!(folder.read("out") == folder.openssl(KEY_128, IV));
}

#[test]
fn four_clients_that_take_turns_keep_a_wide_core_busy() {
    let folder = Folder::with_input(64 << 10);
    let report = folder.styles("bench call wide --input in --clients 4 --requests 48").json();
    assert!(number(&report, "/goodput_gbps") >= 85.0, "{report}");
}

/// Clients of every MTU call all chains and all their steps at once.
fn mixed_traffic(seed: u64, chance: f64, rounds: usize) {
    let mut options = WorldOptions::default();
    let link = &mut options.link;
    (link.seed, link.loss, link.reorder, link.duplicate, link.corrupt) =
        (seed, chance, chance, chance, chance);
    let (mut world, mut random) = (world(&options), ChaCha8Rng::seed_from_u64(seed));
    let clients =
        Vec::from_iter([Mtu::B256, Mtu::B1024, Mtu::B2048, Mtu::B4096, Mtu::B4096].map(|mtu| {
            connect(&mut world, &ConnectOptions { mtu, credits: 8, ..ConnectOptions::default() })
        }));
    let mut expected = BTreeMap::new();
    for &client in clients.iter().cycle().take(rounds * clients.len()) {
        let length = match random.random_range(0..3) {
            0 => 64 * random.random_range(0..70),
            _ => random.random_range(0..40_000) >> random.random_range(0..12),
        };
        let (mut text, key) = (vec![0; length], key_of(client));
        random.fill_bytes(&mut text);
        let [first, second] = [(); 2].map(|()| random.random_range(COPY..=SIEVE));
        let (once, associated) =
            (linked(first, &text), &text[..length.min(70 * usize::from(second))]);
        let twice = linked(second, &once);
        let (request, right) = match random.random_range(0..8) {
            0 | 1 => (seal(first, &text), sealed(&key, &once, &[])),
            2 | 3 => (open(first, second, &sealed(&key, &text, associated), associated), twice),
            4 => (back(first, second, &text), twice),
            5 => (lend(Request::aes_gcm_encrypt(NONCE, []), &text), sealed(&key, &text, &[])),
            6 => (lend(Request::new("wide").body([first]), &text), once),
            _ => (lend(Request::new("narrow").body([first]), &text), once),
        };
        expected.insert((client, world.async_post_req(client, request)), right);
    }
    for client in clients {
        while let Some(ack) = world.poll_ack_req(client).unwrap() {
            let (length, right) =
                (ack.result.unwrap(), expected.remove(&(client, ack.id)).unwrap());
            assert!(ack.output.unwrap()[..length] == right, "{:?} with seed {seed}", ack.id);
        }
    }
    assert!(expected.is_empty());
    assert_eq!(world.finish().unwrap().counters["retransmits"] > 0, chance > 0.0);
}

#[test]
fn chains_and_their_steps_serve_many_clients_under_every_fault() {
    mixed_traffic(1, 0.0, 20);
    mixed_traffic(2, 0.02, 30);
}

#[test]
#[ignore = "a soak of some minutes"]
fn soak() {
    (100..130).for_each(|seed| mixed_traffic(seed, [0.003, 0.01, 0.05][seed as usize % 3], 100));
}

#[test]
fn a_failure_names_its_step_and_leaves_the_chain_working() {
    let (mut world, [client]) = quiet_world();
    let (text, key) = (vec![1; 1000], key_of(client));
    let stalled = "failed: the accelerator stalled past its time-out, and was reset: it took";
    let refused = "failed: the accelerator does not accept the request's arguments";
    let long = sealed(&key, &[1; 70_000], &[]);
    let ctr = Request::new("seal").step(Request::aes_ctr([0; 16]));
    for (request, message) in [
        (seal(FAIL, &text), "step 1 of the chain, `wide`, failed: the core reports error 1"),
        (back(COPY, FAIL, &text), "step 2 of the chain, `wide`, failed: the core reports error 1"),
        (back(FAIL, DEAF, &text), "step 1 of the chain, `narrow`, failed: the core reports"),
        (seal(DEAF, &text), &format!("`wide`, {stalled} 0 of 1000 bytes and gave none, and")),
        (back(COPY, NO_END, &text), &format!("`wide`, {stalled} 1000 bytes and gave 1000, and")),
        (back(BABBLE, COPY, &text), &format!("`narrow`, {stalled} 8 of 1000 bytes")),
        (back(BABBLE, DEAF, &text), &format!("step 2 of the chain, `wide`, {stalled} 0 bytes")),
        (seal(16, &text), &format!("step 1 of the chain, `wide`, {refused}")),
        (lend(Request::new("seal"), &text), &format!("step 2 of the chain, `aes`, {refused}")),
        (lend(ctr, &text), "`aes`, failed: the connection has no key"),
        (
            open(COPY, COPY, &long, &[]),
            "step 3 of the chain, `narrow`, failed: the input is longer",
        ),
        (back(COPY, COPY, &long), "step 1 of the chain, `narrow`, failed: the input is longer"),
        (seal(COPY, &text).output(vec![0; 1015]), "the result needs an output of 1016 bytes"),
        (seal(COPY, &text).step(Request::new("narrow")), "no chain that has a step `narrow`"),
    ] {
        let error = call(&mut world, client, request).unwrap_err().to_string();
        assert!(error.contains(message), "no `{message}` in: {error}");
        let message = call(&mut world, client, seal(COPY, &text)).unwrap();
        assert_eq!(call(&mut world, client, open(COPY, COPY, &message, &[])).unwrap(), text);
    }
    world.finish().unwrap();
}

#[test]
fn a_core_may_end_its_result_before_its_input() {
    let (mut world, [client]) = quiet_world();
    let text = Vec::from_iter((0..20_000).map(|it| it as u8));
    let alone = lend(Request::new("narrow").body([EARLY]), &text);
    assert_eq!(call(&mut world, client, alone).unwrap(), text[..8]);
    assert_eq!(call(&mut world, client, back(COPY, EARLY, &text)).unwrap(), text[..64]);
    assert_eq!(call(&mut world, client, back(EARLY, COPY, &text)).unwrap(), text[..8]);
    world.finish().unwrap();
}

#[test]
fn a_forged_message_fails_for_its_tag_and_shows_nothing() {
    let (mut world, [client, other]) = quiet_world();
    let mut forged = sealed(&key_of(client), &[1; 30_000], &[]);
    forged[29_999] ^= 1;
    let anothers = sealed(&key_of(other), &[1; 30_000], &[]);
    for (mode, message) in [(COPY, &forged), (EARLY, &forged), (DEAF, &forged), (FAIL, &anothers)] {
        world.async_post_req(client, open(mode, COPY, message, &[]));
        let ack = world.poll_ack_req(client).unwrap().unwrap();
        assert_eq!(
            ack.result.unwrap_err().to_string(),
            "step 1 of the chain, `aes`, failed: the authentication tag does not match"
        );
        assert!(ack.output.unwrap().iter().all(|&byte| byte == 0));
    }
    world.finish().unwrap();
}

#[test]
fn a_chain_is_granted_only_with_all_its_steps() {
    let (mut world, [_]) = quiet_world();
    let mut options = ConnectOptions::default();
    options.policy.tenant = [1; 32];
    let stranger = connect(&mut world, &options);
    assert_eq!(
        call(&mut world, stranger, back(COPY, COPY, b"a")).unwrap_err().to_string(),
        "the accelerator `back` serves only one tenant, and another connected first"
    );
    let message = call(&mut world, stranger, seal(COPY, b"a")).unwrap();
    assert_eq!(message, sealed(&key_of(stranger), b"a", &[]));

    options.policy.accelerators = Some(vec!["seal".into(), "aes".into()]);
    let limited = world.connect(&options).unwrap();
    assert_eq!(world.grant(limited).accelerators, [("aes".to_owned(), 0)]);
}

#[test]
fn a_silent_client_of_a_chain_or_of_its_step_holds_the_other_up_only_briefly() {
    let wide = |input: &[u8]| lend(Request::new("wide"), input);
    let long = vec![1; 1 << 20];
    for (held, wanted) in [(seal(COPY, &long), wide(b"a")), (wide(&long), seal(COPY, b"a"))] {
        let (mut world, [silent, waiting]) = quiet_world();
        world.async_post_req(silent, held);
        world.run_for(Picos::from_nanos(20_000)).unwrap();
        let mac = client_host(silent.index()).mac;
        world.network().set_hook(move |_, _, frame| match frame[6..12] == mac {
            true => Fate::Drop,
            false => Fate::Pass,
        });
        let start = world.now();
        call(&mut world, waiting, lend(Request::aes_gcm_encrypt(NONCE, []), &[0; 9000])).unwrap();
        assert!(world.now() - start < Picos::from_nanos(20_000), "AES waits for nobody");
        call(&mut world, waiting, wanted).unwrap();
        assert!(world.now() - start < Picos::from_nanos(2_000_000));
        assert!(matches!(result(&mut world, silent), Err(CallError::OutcomeUnknown(_))));
        world.disconnect(silent).unwrap();
        world.finish().unwrap();
    }
}

#[test]
fn the_command_says_how_far_a_stalled_core_came() {
    let folder = Folder::with_input(20);
    for (words, cause) in [
        ("narrow --arg 04", "it took 0 of 20 bytes and gave none, and the node waited for it to"),
        ("narrow --arg 05", "it took 20 of 20 bytes and gave 20, and the node waited for the end"),
        ("back --step wide=04", "step 2 of the chain, `wide`, failed"),
        ("back --arg 0004", "`s_axis_tready` never rose; see `reset_active`"),
    ] {
        folder.refuses(&mut folder.styles(&format!("call {words} in -o out")), 1, cause);
    }
}

#[test]
fn a_program_in_c_calls_chains() {
    let (folder, library) = (Folder::new(), env::current_exe().unwrap().with_file_name(""));
    let mut compile = folder.command("cc", "-o program -I");
    compile.arg(in_project("host-driver/c/include")).arg(in_project("tests/cli/chains.c"));
    compile.arg(library.join("libdpu_client.so")).succeeds();
    fs::copy(library.join("libdpu_client.so"), folder.path("libdpu_client.so.1")).unwrap();
    let mut run = folder.dpu("run --config");
    run.arg(in_project(CONFIG)).args(["--", "./program"]).env("LD_LIBRARY_PATH", ".");
    let failure = "step 1 of the chain, `aes`, failed: the authentication tag does not match";
    assert_eq!(run.text(), format!("cde; {failure}\n"));
}

#[test]
fn a_step_that_needs_the_length_or_keeps_state_cannot_stand_everywhere() {
    for (steps, reason) in [
        (["wide", "scale"], "`scale` is told the length of its input"),
        (["aes", "tally"], "`tally` keeps state, and could keep what `aes` rejects"),
    ] {
        let node = NodeBuilder::with_builtin(Config::load(in_project(CONFIG)).unwrap());
        let error = node.chain("both", &steps).build().unwrap_err().to_string();
        assert!(error.contains(reason), "no `{reason}` in: {error}");
    }
}

#[test]
fn a_chain_that_cannot_be_built_is_refused_with_the_reason() {
    for (name, steps, reason) in [
        ("both", "[]", "a chain has 1 to 8 steps, not 0"),
        ("both", "['aes', 'absent']", "`absent` is not among the node's accelerators: [aes, echo"),
        ("both", "['kv', 'aes']", "`kv` is no stream accelerator"),
        ("both", "['aes', 'aes']", "`aes` comes twice"),
        ("both", "['aes', 'both']", "`both` is a chain"),
        ("kv", "['aes']", "another block has that name"),
    ] {
        let config = Config::from_toml(&format!("[[chain]]\nname = '{name}'\nsteps = {steps}"));
        let error = NodeBuilder::with_builtin(config.unwrap()).build().unwrap_err().to_string();
        assert!(error.contains(reason), "no `{reason}` in: {error}");
    }
}
