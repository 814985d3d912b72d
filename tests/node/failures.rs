//! Requests and clients that fail, beside others that must not notice.

use dpu_client_core::{CallError, Status};
use dpu_host_driver::Request;
use dpu_sim::network::{Direction, Fate, client_host};
use dpu_sim::time::Picos;
use dpu_sim::wire::{Body, Frame};
use dpu_sim::{ClientId, ConnectOptions};
use rand::Rng;

use crate::scene::{KIB, MIB, Scene, gigabits};

/// The error of a request that fails, and must leave no trace of its input in its output.
fn error_of(
    scene: &mut Scene,
    client: ClientId,
    request: Request,
    lengths: [usize; 2],
) -> CallError {
    scene
        .world
        .async_post_req(client, request.input(vec![7; lengths[0]]).output(vec![0; lengths[1]]));
    let ack = scene.world.poll_ack_req(client).unwrap().unwrap();
    let error = ack.result.unwrap_err();
    let is_untouched = ack.output.unwrap().iter().all(|&byte| byte == 0);
    assert!(is_untouched || matches!(error, CallError::Overflow { .. }));
    error
}

#[test]
fn a_failed_request_names_its_cause_and_leaves_its_connection_working() {
    let mut scene = Scene::new();
    let (client, keyless) =
        (scene.connect(), scene.world.connect(&ConnectOptions::default()).unwrap());
    let aes = || Request::aes_ctr([0; 16]);
    for length in [1, 5000, 20_000, MIB] {
        let error = error_of(&mut scene, keyless, aes(), [length; 2]);
        assert!(matches!(error, CallError::Status(Status::NoKey)), "{error}");
        for body in [vec![], vec![0; 23], vec![9; 24], vec![0; 200]] {
            let error = error_of(&mut scene, client, aes().body(body), [length; 2]);
            assert!(matches!(error, CallError::Status(Status::BadArguments)), "{error}");
        }
        for capacity in [0, length / 3, length - 1] {
            let error = error_of(&mut scene, client, aes(), [length, capacity]);
            assert!(
                matches!(error, CallError::Overflow { needed, .. } if needed == length),
                "{error}"
            );
        }
        scene.post(client, length);
        scene.complete(client);
    }
    assert_eq!(scene.world.finish().unwrap().counters["verb_violations"], 0);
}

#[test]
fn a_stranger_gets_no_reply() {
    let mut scene = Scene::new();
    let client =
        scene.connect_with(|options| options.timing.timeout = std::time::Duration::from_millis(1));
    scene.world.settle().unwrap();
    scene.world.network().set_hook(|direction, _, bytes| {
        assert_eq!(direction, Direction::ToNode);
        let mut frame = Frame::parse(bytes).unwrap();
        let Body::Roce(_, packet) = &mut frame.body else { panic!("only requests are sent") };
        let mut request = packet.payload.to_vec();
        request[16] ^= 1; // The token.
        packet.payload = &request;
        *bytes = frame.to_bytes();
        Fate::Pass
    });
    let error = error_of(&mut scene, client, Request::aes_ctr([0; 16]), [64; 2]);
    assert!(matches!(error, CallError::OutcomeUnknown(_)), "{error}");
    let counters = scene.world.finish().unwrap().counters;
    assert!(counters["whitelist_drops"] > 0);
    assert_eq!((counters["whitelist_drops"], counters["requests"]), (counters["rx_datagrams"], 0));
}

#[test]
fn a_client_that_dies_stalls_only_itself_and_frees_everything() {
    let mut scene = Scene::new();
    let (dying, healthy) = (scene.connect(), scene.connect());
    (0..8).for_each(|_| scene.post(dying, MIB));
    scene.world.run_for(Picos::from_nanos(30_000)).unwrap();
    let mac = client_host(dying.index()).mac;
    scene.world.network().set_hook(move |_, _, frame| {
        if frame[..6] == mac || frame[6..12] == mac { Fate::Drop } else { Fate::Pass }
    });

    let start = scene.world.now();
    scene.post(healthy, 4 * MIB);
    scene.complete(healthy);
    let rate = gigabits(4 * MIB, scene.world.now() - start);
    assert!(rate > 70.0, "{rate} Gb/s");

    while let Some(ack) = scene.world.poll_ack_req(dying).unwrap() {
        assert!(matches!(ack.result, Err(CallError::OutcomeUnknown(_))));
        assert!(ack.input.is_some() && ack.output.is_some());
    }
    let counters = scene.world.finish().unwrap().counters;
    assert_eq!((counters["qp_failures"], counters["completions"]), (1, 9));
}

#[test]
fn connections_are_revoked_in_mid_transfer_and_reused() {
    let mut scene = Scene::new();
    let neighbour = scene.connect();
    // With all other queue pairs taken, the agent must give out the same one every time.
    (2..1024).for_each(|_| _ = scene.connect_with(|options| options.credits = 1));
    let mut indices = std::collections::BTreeSet::new();
    for _ in 0..100 {
        let client = scene.connect();
        indices.insert(scene.world.grant(client).connection);
        scene.post(client, 100);
        scene.complete(client);
        scene.post(neighbour, 8 * KIB);
        (0..3).for_each(|_| scene.post(client, 64 * KIB));
        let lifetime = Picos::from_nanos(scene.random.random_range(0..12_000));
        scene.world.run_for(lifetime).unwrap();
        scene.world.disconnect(client).unwrap();
        assert_eq!(std::iter::from_fn(|| scene.world.async_ack_req(client)).count(), 3);
        scene.complete(neighbour);
        let mut is_free = || scene.world.with_agent(|agent| agent.reclaim()).unwrap() == 0;
        assert!((0..100).any(|_| is_free()), "the connection never drains");
    }
    assert_eq!(indices.len(), 1);
    let counters = scene.world.finish().unwrap().counters;
    assert_eq!(counters["requests"], counters["completions"]);
}
