//! A healthy client beside dead and broken ones.

use dpu_abi::counters::Counter;
use dpu_client_core::Transport;

use super::crowd::{Crowd, Load};
use super::raw_client::RawClient;
use super::{count, micros};
use crate::scene::{KIB, MIB};

const BULK: Load = Load { size: MIB, depth: 2 };

/// The rate of a client that has the node to itself, in Gb/s.
fn rate_alone(load: Load) -> f64 {
    let mut crowd = Crowd::new();
    let client = crowd.join(load);
    crowd.start(&[client]);
    crowd.run_for(micros(30));
    crowd.measure_for(micros(70)).goodput(client)
}

/// It serves its credits as it should, and for each also asks for slots that are busy or not its own.
struct Greedy {
    client: RawClient,
    sequences: [u32; RawClient::CREDITS as usize],
}

impl Greedy {
    fn new(crowd: &mut Crowd) -> Self {
        let mut client = RawClient::connect(&mut crowd.world, 256, |_| ());
        (0..RawClient::CREDITS).for_each(|_| client.transport.post_receive().unwrap());
        Self { client, sequences: Default::default() }
    }

    fn ask(&mut self, crowd: &mut Crowd) {
        while let Some((credit, _)) = self.client.answer() {
            self.sequences[usize::from(credit)] += 1;
            self.client.transport.post_receive().unwrap();
        }
        for (credit, &sequence) in (0..).zip(&self.sequences) {
            let (busy, foreign) = ((credit, sequence + 1), (credit + RawClient::CREDITS, 0));
            for (credit, sequence) in [(credit, sequence), busy, foreign] {
                self.client.send(&mut crowd.world, self.client.request(credit, sequence));
            }
        }
    }
}

#[test]
fn a_healthy_client_keeps_its_rate_beside_three_broken_ones() {
    // After each RNR NAK the node resends a packet: every 10 µs, or every 1.28 ms.
    for (load, rnr_timer) in [(BULK, 1), (BULK, 14), (Load { size: 4 * KIB, depth: 64 }, 14)] {
        let mut crowd = Crowd::new();
        let (healthy, dying) = (crowd.join(load), crowd.join(Load { size: MIB, depth: 8 }));
        let deaf = RawClient::connect(&mut crowd.world, 64 * KIB, |options| {
            (options.policy.rnr_retry_limit, options.rnic.rnr_timer) = (7, rnr_timer);
        });
        let mut greedy = Greedy::new(&mut crowd);

        // Each gets the node to itself first, and so takes all that it may.
        crowd.start(&[dying]);
        crowd.run_for(micros(30));
        crowd.kill(dying);
        for credit in 0..RawClient::CREDITS {
            deaf.send(&mut crowd.world, deaf.request(credit, 0));
        }
        crowd.run_for(micros(50));
        crowd.start(&[healthy]);
        crowd.run_for(micros(30));
        let measured = crowd.measure(|crowd| {
            for _ in 0..32 {
                greedy.ask(crowd);
                crowd.run_for(micros(8));
            }
        });

        let world = &mut crowd.world;
        assert_eq!(count(world, Counter::QpFailures), 0, "they were stuck all along");
        let signs =
            [Counter::Timeouts, Counter::RnrNaks, Counter::CreditDrops, Counter::BusySlotDrops];
        assert!(signs.iter().all(|&sign| count(world, sign) > 0));
        [deaf, greedy.client].iter().for_each(|client| client.revoke(world));
        crowd.finish();

        let (rate, alone) = (measured.goodput(healthy), rate_alone(load));
        let kept = 100.0 * rate / alone;
        println!(
            "{load:?}: {alone:.1} Gb/s alone, and {rate:.1} beside three broken clients: {kept:.1}%"
        );
        assert!(kept >= 90.0);
    }
}

#[test]
fn a_dead_client_with_thousands_of_requests_costs_no_more_than_another() {
    let mut crowd = Crowd::new();
    let healthy = crowd.join(Load { size: 8 * MIB, depth: 1 });
    let mut dead = RawClient::connect(&mut crowd.world, 4 * KIB, |it| it.credits = 2048);
    dead.transport.abort().unwrap();
    (0..2048).for_each(|credit| dead.send(&mut crowd.world, dead.request(credit, 0)));
    crowd.world.run_for(micros(40)).unwrap();
    crowd.start(&[healthy]);
    crowd.run_for(micros(20));
    let measured = crowd.measure_for(micros(200));
    assert_eq!(count(&mut crowd.world, Counter::Requests), 2049);
    assert_eq!(count(&mut crowd.world, Counter::Completions), 0);
    let rate = measured.goodput(healthy);
    println!("{rate:.1} Gb/s beside 2,048 requests of a dead client");
    assert!(rate >= 0.9 * rate_alone(BULK));
    dead.revoke(&mut crowd.world);
    crowd.finish();
}

#[test]
fn thirty_two_dead_clients_leave_half_the_rate_within_two_milliseconds_and_all_at_last() {
    let mut crowd = Crowd::new();
    // Two requests that take turns end together, and leave the link idle for a round trip. These
    // are so long that no such gap falls into the measurements before and after.
    let healthy = crowd.join(Load { size: 4 * MIB, ..BULK });
    let small = crowd.join(Load { size: 64, depth: 1 });
    let dying: Vec<_> = (0..32).map(|_| crowd.join(Load { size: 256 * KIB, depth: 4 })).collect();
    let rate_from_start = |crowd: &mut Crowd| {
        crowd.start(&[healthy, small]);
        crowd.run_for(micros(20));
        crowd.measure_for(micros(100)).goodput(healthy)
    };
    let before = rate_from_start(&mut crowd);
    crowd.start(&dying);
    crowd.run_for(micros(100));
    dying.iter().for_each(|&client| crowd.kill(client));

    let death = crowd.world.now();
    let starved = crowd.measure_for(micros(1800));
    let relieved = crowd.measure_for(micros(200)).goodput(healthy);
    let displaced = count(&mut crowd.world, Counter::QpFailures);
    crowd.drain(&[healthy, small]);
    crowd.world.run_for(death + micros(1_000_000) - crowd.world.now()).unwrap();
    assert_eq!(count(&mut crowd.world, Counter::QpFailures), displaced, "given up needlessly");
    crowd.world.run_for(micros(600_000)).unwrap();
    assert_eq!(count(&mut crowd.world, Counter::QpFailures), 32);
    let after = rate_from_start(&mut crowd);

    let slowest = starved.latencies[&small].iter().max().unwrap().as_nanos();
    println!(
        "32 dead clients: {before:.1} Gb/s before, {:.1} for 1.8 ms, {relieved:.1} from then to 2 ms \
         with {displaced} given up early, and {after:.1} once all are; 64 bytes took {slowest} ns at most",
        starved.goodput(healthy),
    );
    assert!(relieved >= 0.5 * before && after >= 0.99 * before);
    assert!(displaced <= 16, "more were given up than the room took");
    assert!(slowest < 64_000, "a small request waited for the dead");
    crowd.finish();
}

#[test]
fn clients_whose_room_nobody_needs_outlast_a_pause_beside_a_busy_one() {
    let mut crowd = Crowd::new();
    let [busy, paused @ ..] = [(); 3].map(|()| crowd.join(BULK));
    // Each gets the node to itself first, and so takes all that it may.
    for client in paused {
        crowd.start(&[client]);
        crowd.run_for(micros(30));
        crowd.pause(client);
    }
    crowd.start(&[busy]);
    crowd.run_for(micros(1700));
    crowd.drain(&[busy]);
    paused.into_iter().for_each(|client| crowd.resume(client));
    crowd.drain(&paused);
    assert_eq!(crowd.finish().counters["qp_failures"], 0);
}

#[test]
fn an_outage_ends_no_connection_even_if_some_had_no_room_when_it_began() {
    let mut crowd = Crowd::new();
    let clients: Vec<_> = (0..48).map(|_| crowd.join(Load { size: 48 * KIB, depth: 1 })).collect();
    crowd.start(&clients);
    crowd.run_for(micros(10));
    clients.iter().for_each(|&client| crowd.pause(client));
    crowd.run_for(micros(20_000));
    clients.iter().for_each(|&client| crowd.resume(client));
    crowd.drain(&clients);
    assert_eq!(crowd.finish().counters["qp_failures"], 0);
}
