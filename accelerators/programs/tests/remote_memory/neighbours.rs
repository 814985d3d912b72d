//! What one tenant's misfortune or malice costs another.

use dpu_abi::regions::RegionFault;
use dpu_client_core::Rights;
use dpu_programs_host::abi::{MEMORY_ADDRESS, ProgramFault};
use dpu_programs_host::client::{self, run};
use dpu_programs_host::workload::{Image, Structure};
use dpu_regions_host::calls::{Sharing, Storage};
use dpu_regions_host::client::{copy as copy_request, withdraw};
use dpu_sim::network::Fate;
use dpu_sim::time::Picos;

use crate::assembly::*;
use crate::scene::{KIB, Scene, bytes_of, code_of, region_fault};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Neighbour {
    Absent,
    Looping,
    Wild,
    OutOfBounds,
    Withdrawn,
    OwnerDies,
}

/// Loses all frames from now on to and from the host of a region's owner, which is the latest client.
fn kill_latest_host(scene: &mut Scene) {
    let next = scene.world.add_rnic(<_>::default()).host().ip;
    let dead = (next.to_bits() - 1).to_be_bytes();
    scene.world.network().set_hook(move |_, _, frame| {
        if frame[26..34].chunks(4).any(|it| it == dead) { Fate::Drop } else { Fate::Pass }
    });
}

/// The lookups a microsecond that a tenant makes, while another keeps 64 requests in flight.
fn rate_beside(neighbour: Neighbour) -> f64 {
    const LOOKUPS: usize = 600;
    let mut scene = Scene::new();
    scene.options.credits = 64;
    let image = Image::new(Structure::Hash, 100, 64, &mut scene.random);
    let table = scene.shared(
        "owner",
        (Storage::Host, 4),
        &Sharing::default().with("caller", Rights::READ),
        &image.bytes,
    );
    let [caller, other] = ["caller", "other"].map(|tenant| scene.connect(tenant));
    let lookup =
        client::load(scene.line(caller), "hash", Structure::Hash.object(), None).unwrap().number;
    let doomed = scene.shared(
        "doomed",
        (Storage::Host, 1),
        &Sharing::default().with("other", Rights::READ),
        &[0; 64],
    );
    let of_program = |fault| ProgramFault::FIRST_CODE + fault as u32;
    let of_region = |fault| RegionFault::FIRST_CODE + fault as u32;
    let (code, offset, error) = match neighbour {
        Neighbour::Looping => (jump(-1), 0, of_program(ProgramFault::OutOfSteps)),
        Neighbour::Wild => (store(0, 0, 0), 0, of_program(ProgramFault::BadAddress)),
        Neighbour::OutOfBounds => (calling(READ), 60, of_region(RegionFault::OutOfBounds)),
        Neighbour::Withdrawn => (calling(READ), 0, of_region(RegionFault::NoRegion)),
        _ => (calling(READ), 0, of_region(RegionFault::OwnerLost)),
    };
    let program = scene.load(other, "wrong", &[code, done()].concat());
    let wrong =
        || run(program, &words([doomed.region.number.into(), offset, MEMORY_ADDRESS + 512, 8]));
    scene.world.settle().unwrap();
    if neighbour == Neighbour::OwnerDies {
        kill_latest_host(&mut scene);
    }
    if neighbour == Neighbour::Withdrawn {
        withdraw(scene.line(doomed.owner), "data").unwrap();
    }
    // A loop that runs to its end takes long to simulate.
    let depth = match neighbour {
        Neighbour::Absent => 0,
        Neighbour::Looping => 24,
        _ => 64,
    };
    (0..depth).for_each(|_| scene.post(other, wrong()));
    scene.run_for(20);

    let (key, value) = &image.values[0];
    let find = || run(lookup, &image.arguments(table.region.number, *key)).output(vec![0; 64]);
    (0..LOOKUPS).for_each(|_| scene.post(caller, find()));
    let (start, mut found) = (scene.world.now(), 0);
    while found < LOOKUPS {
        let (client, ack) = scene.world.next_ack(Picos::from_nanos(1_000_000)).unwrap().unwrap();
        if client == caller {
            assert_eq!(bytes_of(ack).unwrap(), image.value(value));
            found += 1;
        } else {
            assert_eq!(code_of(bytes_of(ack)), error);
            scene.post(other, wrong());
        }
    }
    let rate = 1e3 * LOOKUPS as f64 / (scene.world.now() - start).as_nanos() as f64;
    let errors = Vec::from_iter((0..depth).map(|_| code_of(scene.result(other))));
    assert!(errors.iter().all(|&it| it == error), "{errors:?}");
    scene.world.disconnect(doomed.owner).unwrap();
    scene.finish([table]);
    rate
}

#[test]
fn a_tenant_keeps_its_rate_beside_any_neighbour() {
    use Neighbour::*;
    let [alone, others @ ..] =
        [Absent, Looping, Wild, OutOfBounds, Withdrawn, OwnerDies].map(rate_beside);
    let shares = others.map(|rate| rate / alone);
    assert!(shares.iter().all(|&it| it >= 0.95), "{shares:?} of {alone} M/s");
}

#[test]
fn a_dead_owner_holds_up_no_copy_between_others() {
    let mut scene = Scene::new();
    let sharing = Sharing::default().with("other", Rights::READ | Rights::WRITE);
    let [from, to] = ["a", "b"].map(|it| scene.region(it, Storage::Host, &[3; 512 * KIB]));
    let alive = scene.shared("c", (Storage::Host, 1), &sharing, &[0; 512 * KIB]);
    let [caller, other] = ["caller", "other"].map(|tenant| scene.connect(tenant));
    let doomed = scene.shared("doomed", (Storage::Host, 1), &sharing, &[0; 512 * KIB]);
    scene.world.settle().unwrap();
    let time = |scene: &mut Scene| {
        let start = scene.world.now();
        scene.call(caller, copy_request(from.region.at(0), to.region.at(0), 512 << 10)).unwrap();
        (scene.world.now() - start).as_nanos() as f64
    };
    let alone = time(&mut scene);
    kill_latest_host(&mut scene);
    let ends = [alive.region.at(0), doomed.region.at(0)];
    (0..4)
        .for_each(|it| scene.post(other, copy_request(ends[it % 2], ends[1 - it % 2], 512 << 10)));
    scene.run_for(50);
    let beside = time(&mut scene);
    assert!(alone / beside >= 0.95, "{beside} ns instead of {alone} ns");
    (0..4).for_each(|_| assert_eq!(region_fault(scene.result(other)), RegionFault::OwnerLost));
    scene.world.disconnect(doomed.owner).unwrap();
    scene.finish([from, to, alive]);
}
