//! Peers that fall silent for a while or for good, and READs that come late.

use dpu_client_core::{CallError, Status};
use dpu_host_driver::{ConnectionError, ControlError, Request};
use dpu_protocol::Reason;
use dpu_sim::network::{Fate, Outage};
use dpu_sim::time::Picos;
use dpu_sim::wire::{Body, Frame, Opcode};

use crate::scene::{KIB, Scene};

fn micros(count: u64) -> Picos {
    Picos::from_nanos(1000 * count)
}

fn with_outage(length: Picos) -> Scene {
    Scene::with(|options| options.link.outage = Some(Outage { start: micros(10), length }))
}

#[test]
fn a_client_outlasts_more_than_a_second_of_silence() {
    let mut scene = with_outage(micros(1_300_000));
    let client = scene.connect();
    scene.world.settle().unwrap();
    scene.post(client, 256 * KIB);
    let report = scene.finish();
    assert_eq!(report.counters["qp_failures"], 0);
    assert!(report.span < micros(1_370_000), "the back-off has a limit");
}

#[test]
fn a_client_that_is_given_up_is_told_why_within_200_ms() {
    let mut scene = with_outage(micros(3_000_000));
    let client = scene.connect();
    scene.world.settle().unwrap();
    scene.post(client, 256 * KIB);
    scene.world.run_for(micros(1_400_000)).unwrap();
    assert_eq!(scene.world.counters().unwrap()["qp_failures"], 0);
    let ack = scene.world.poll_ack_req(client).unwrap().unwrap();
    assert!(Picos::from(ack.latency) < micros(1_600_000));
    let Err(CallError::OutcomeUnknown(ConnectionError::Control(ControlError::Ended(why)))) =
        ack.result
    else {
        panic!("{:?}", ack.result)
    };
    assert_eq!(why.reason, Reason::ConnectionFailed);
    assert!(why.message.contains("none of its retries was answered"), "{why}");
    scene.world.finish().unwrap();
}

#[test]
fn a_copy_of_a_read_that_outlasts_its_request_harms_nothing() {
    for lateness in [0, 20, 900_000].map(micros) {
        let mut scene = Scene::new();
        let client = scene.connect();
        scene.world.network().set_hook(move |_, _, frame| {
            match Frame::parse(frame).unwrap().body {
                Body::Roce(_, packet) if packet.bth.opcode == Opcode::READ_REQUEST => {
                    Fate::Duplicate(lateness)
                }
                _ => Fate::Pass,
            }
        });
        // A request that the accelerator refuses ends with an empty READ too.
        scene.world.async_post_req(client, Request::new("aes").input(vec![1; 100]));
        let refused = scene.world.poll_ack_req(client).unwrap().unwrap().result;
        assert!(matches!(refused, Err(CallError::Status(Status::BadArguments))));
        scene.world.settle().unwrap();
        for length in [0, 1, 5000, 40 * KIB, 0] {
            scene.post(client, length);
            scene.complete(client);
            scene.world.settle().unwrap();
        }
        let report = scene.world.finish().unwrap();
        assert_eq!(report.counters["qp_failures"], 0);
        assert!(report.network.rnics.read_retries >= 6, "the copies were served");
    }
}
