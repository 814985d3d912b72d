//! The rates of one connection on links that lose, reorder or are long.

use dpu_sim::network::{Direction, Fate, LinkConfig};
use dpu_sim::rnic::Style;
use dpu_sim::time::Picos;
use dpu_sim::{Report, WorldOptions};

use crate::scene::{MIB, Scene, gigabits};

fn one_request(mut scene: Scene, style: Style, stripes: bool, length: usize) -> (f64, Report) {
    let client = scene.connect_with(|it| (it.rnic, it.stripes) = (it.rnic.styled(style), stripes));
    scene.world.settle().unwrap();
    scene.post(client, length);
    let report = scene.finish();
    (gigabits(length, report.span), report)
}

/// The mean of a run in each style, each with a seed of its own.
fn mean_rate(stripes: bool, length: usize, damage: fn(&mut LinkConfig)) -> f64 {
    let rate = |(seed, style)| {
        let scene = Scene::with(|WorldOptions { link, .. }| {
            link.seed = seed;
            damage(link);
        });
        one_request(scene, style, stripes, length).0
    };
    (0..).zip(Style::ALL).map(rate).sum::<f64>() / Style::ALL.len() as f64
}

fn loses(link: &mut LinkConfig) {
    link.loss = 0.01;
}

fn has_every_fault(link: &mut LinkConfig) {
    [link.loss, link.reorder, link.duplicate, link.corrupt] = [0.01; 4];
}

#[test]
fn stripes_keep_most_of_the_rate() {
    let rates = [loses, has_every_fault, |link: &mut LinkConfig| link.reorder = 0.1];
    let rates = rates.map(|damage: fn(&mut LinkConfig)| mean_rate(true, 8 * MIB, damage));
    assert!(rates.iter().zip([85.0, 70.0, 45.0]).all(|(&rate, least)| rate >= least), "{rates:?}");
}

#[test]
fn without_them_one_percent_of_loss_leaves_three_quarters_of_the_rate() {
    let rate = mean_rate(false, 4 * MIB, loses);
    assert!(rate >= 70.0, "{rate} Gb/s");
}

#[test]
fn and_one_percent_of_every_fault_leaves_half() {
    let rate = mean_rate(false, 2 * MIB, has_every_fault);
    assert!(rate >= 46.0, "{rate} Gb/s");
}

#[test]
fn reordered_read_data_costs_next_to_nothing() {
    let mut scene = Scene::new();
    let mut frames = 0;
    scene.world.network().set_hook(move |direction, _, _| {
        frames += u64::from(direction == Direction::ToNode);
        match direction == Direction::ToNode && frames > 50 && frames % 10 == 0 {
            true => Fate::Delay(Picos::from_nanos(100 * (frames / 10 % 10 + 1))),
            false => Fate::Pass,
        }
    });
    let (rate, report) = one_request(scene, Style::Mlx5, false, 4 * MIB);
    assert!(
        rate >= 80.0 && report.counters["retransmits"] < 40,
        "{rate} Gb/s, {:?}",
        report.counters
    );
}

fn far_away(micros: u64) -> Scene {
    Scene::with(|options| options.link.delay = Picos::from_nanos(1000 * micros))
}

#[test]
fn a_lone_connection_takes_the_window_that_a_long_link_needs() {
    for (micros, least) in [(5, 90.0), (25, 35.0)] {
        let (rate, report) = one_request(far_away(micros), Style::Mlx5, true, 8 * MIB);
        assert!(rate >= least, "{rate} Gb/s with {micros} µs each way");
        assert_eq!(report.counters["retransmits"], 0);
    }
}

#[test]
fn it_gives_that_window_back_to_a_second_one() {
    let mut scene = far_away(25);
    let [first, second] = [(); 2].map(|()| scene.connect());
    scene.post(first, 4 * MIB);
    scene.world.run_for(Picos::from_nanos(300_000)).unwrap();
    let start = scene.world.now();
    scene.post(second, MIB);
    scene.complete(second);
    // A quarter of the inbox for each round trip, and one more for the request and its completion.
    let rate = gigabits(MIB, scene.world.now() - start);
    assert!(rate >= 15.0, "{rate} Gb/s");
    scene.finish();
}
