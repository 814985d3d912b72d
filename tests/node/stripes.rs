//! One connection's work, spread over its stripes.

use dpu_agent::QueuePair;
use dpu_client_core::CallError;
use dpu_host_driver::Request;
use dpu_sim::network::{Direction, Fate, client_host};
use dpu_sim::rnic::{ReadResume, Style};
use dpu_sim::time::Picos;
use dpu_sim::wire::{Body, Frame};
use dpu_sim::{ClientId, Report};
use rand::Rng;

use crate::scene::{KIB, MIB, MTUS, Scene};

fn lossy(seed: u64) -> Scene {
    Scene::with(|options| {
        let link = &mut options.link;
        (link.seed, [link.loss, link.reorder, link.duplicate, link.corrupt]) = (seed, [0.01; 4]);
    })
}

fn striped(scene: &mut Scene) -> u64 {
    scene.world.counters().unwrap()["striped_packets"]
}

/// Runs a request that is under way until the node has been striping it for a while.
fn run_until_striped(scene: &mut Scene) {
    let before = striped(scene);
    let is_striped = |_| {
        scene.world.run_for(Picos::from_nanos(10_000)).unwrap();
        striped(scene) > before + 20
    };
    assert!((0..100).any(is_striped));
}

/// Posts a request whose result is not checked, as it is to fail.
fn post_doomed(scene: &mut Scene, client: ClientId) {
    let request = Request::aes_ctr([0; 16]).input(vec![0; 2 * MIB]).output(vec![0; 2 * MIB]);
    scene.world.async_post_req(client, request);
}

fn failure_of(scene: &mut Scene, client: ClientId) -> String {
    let error = scene.world.poll_ack_req(client).unwrap().unwrap().result.unwrap_err();
    assert!(matches!(error, CallError::OutcomeUnknown(_)), "{error}");
    error.to_string()
}

#[test]
fn a_clean_link_uses_none() {
    let mut scene = Scene::new();
    let client = scene.connect();
    assert!(scene.world.grant(client).stripes.is_some());
    scene.post(client, MIB);
    assert_eq!(scene.finish().counters["striped_packets"], 0);
}

#[test]
fn short_requests_are_spared_the_round_trip() {
    let mut scene = Scene::with(|options| options.link.loss = 0.01);
    let client = scene.connect();
    let mut run = |requests| {
        for _ in 0..requests {
            scene.post(client, 64 * KIB);
            scene.complete(client);
        }
        striped(&mut scene)
    };
    assert_eq!(run(10), run(40));
    assert!(scene.finish().counters["retransmits"] > 0);
}

#[test]
fn requests_of_any_length_are_right_at_every_mtu() {
    for (seed, mtu) in (0..).zip(MTUS) {
        let mut scene = lossy(seed);
        let client = scene.connect_at(mtu, ReadResume::Restart);
        // Short requests end the striping that long ones begin.
        for index in 0..30 {
            let most = [MIB, 1, 300, 5 * KIB, 100 * KIB, MIB][index % 6];
            let length = scene.random.random_range(0..most);
            scene.post(client, length);
        }
        let Report { counters, .. } = scene.finish();
        assert!(counters["striped_packets"] > 50, "at {mtu}: {counters:?}");
    }
}

#[test]
fn they_rest_while_another_connection_moves_bulk_data() {
    for (seed, style) in (0..).zip(Style::ALL) {
        let mut scene = lossy(seed);
        let [first, second] =
            [(); 2].map(|()| scene.connect_with(|it| it.rnic = it.rnic.styled(style)));
        scene.post(first, 5 * MIB);
        run_until_striped(&mut scene);
        scene.post(second, 100);
        scene.complete(second);
        scene.post(second, MIB);
        scene.world.run_for(Picos::from_nanos(100_000)).unwrap();
        let before = striped(&mut scene);
        scene.complete(second);
        assert_eq!(striped(&mut scene), before);
        run_until_striped(&mut scene);
        scene.finish();
    }
}

/// The request's final WRITE takes the connection's own QP, which is healthy.
#[test]
fn a_stripe_that_fails_fails_the_request() {
    for stripe in [1, 6] {
        let mut scene = lossy(stripe as u64);
        let client = scene.connect_with(|options| options.policy.retry_limit = 3);
        let deaf = scene.world.grant(client).stripes.unwrap()[stripe];
        let request = Request::aes_ctr([0; 16]).input(vec![0; 100 * KIB]);
        scene.post(client, MIB);
        scene.complete(client);
        scene.world.network().set_hook(move |direction, _, bytes| match Frame::parse(bytes) {
            Ok(Frame { body: Body::Roce(_, packet), .. })
                if direction == Direction::ToNode && packet.bth.qpn == deaf =>
            {
                Fate::Drop
            }
            _ => Fate::Pass,
        });
        scene.world.async_post_req(client, request.output(vec![0; 100 * KIB]));
        let error = failure_of(&mut scene, client);
        assert!(error.contains("none of its retries was answered"), "{error}");
        assert_eq!(scene.world.finish().unwrap().counters["qp_failures"], 1);
    }
}

#[test]
fn a_striped_client_that_dies_counts_as_silent_and_frees_everything() {
    let mut scene = lossy(1);
    let [dying, others @ ..] = [(); 3].map(|()| scene.connect());
    post_doomed(&mut scene, dying);
    run_until_striped(&mut scene);
    let mac = client_host(dying.index()).mac;
    scene.world.network().set_hook(move |_, _, frame| {
        if frame[..6] == mac || frame[6..12] == mac { Fate::Drop } else { Fate::Pass }
    });
    others.into_iter().for_each(|client| scene.post(client, MIB));
    others.into_iter().for_each(|client| scene.complete(client));
    assert!(scene.world.now() < Picos::from_nanos(3_000_000));
    assert!(failure_of(&mut scene, dying).contains("the node gave up"));

    let before = striped(&mut scene);
    scene.post(others[0], MIB);
    scene.complete(others[0]);
    assert!(striped(&mut scene) > before);
    scene.world.finish().unwrap();
}

#[test]
fn a_connection_is_revoked_while_it_is_striped() {
    let mut scene = lossy(2);
    let free = scene.world.with_agent(|agent| Ok(agent.vacancy())).unwrap();
    for _ in 0..5 {
        let client = scene.connect();
        post_doomed(&mut scene, client);
        run_until_striped(&mut scene);
        scene.world.disconnect(client).unwrap();
        failure_of(&mut scene, client);
        let mut is_free = || scene.world.with_agent(|agent| agent.reclaim()).unwrap() == 0;
        assert!((0..100).any(|_| is_free()), "the connection never drains");
    }
    assert_eq!(scene.world.with_agent(|agent| Ok(agent.vacancy())).unwrap(), free);
    scene.world.finish().unwrap();
}

#[test]
fn the_agent_takes_them_back_in_mid_request_when_their_index_is_wanted() {
    let mut scene = lossy(3);
    let client = scene.connect();
    let number = scene.world.grant(client).stripes.unwrap()[5];
    scene.post(client, 2 * MIB);
    run_until_striped(&mut scene);
    let peer = client_host(9);
    let fixed = QueuePair::new(number, peer.ip, peer.mac, 0x20);
    scene.world.with_agent(|agent| agent.open_queue_pair(&fixed)).unwrap();
    let (before, written) = (striped(&mut scene), scene.world.written_bytes());
    assert!(written < 2 * MIB as u64);
    assert_eq!(scene.finish().counters["striped_packets"], before);
}
