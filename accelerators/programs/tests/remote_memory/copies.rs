//! Copies between every kind of memory, and their notifications.

use dpu_abi::regions::RegionFault;
use dpu_abi::sizes::Mtu;
use dpu_client_core::SharedMemory;
use dpu_regions_host::calls::{Sharing, Storage};
use dpu_regions_host::client::{copy, export, notifying, read, wait, withdraw, write};
use dpu_regions_host::workload::Owned;
use dpu_sim::rnic::Style;
use rand::Rng;

use crate::scene::{KIB, MIB, STORAGES, Scene, region_fault};

/// Reads, writes and copies of all lengths and alignments, several at a time, against a model.
fn random_copies(mut scene: Scene, rounds: usize) {
    const LANES: usize = 4;
    const LANE_BYTES: usize = 24 * KIB;
    let homes =
        [("a", Storage::Host), ("b", Storage::Host), ("c", Storage::Sram), ("d", Storage::Memory)];
    let mut models = homes.map(|_| scene.bytes(LANES * LANE_BYTES));
    let regions: [Owned; 4] =
        std::array::from_fn(|at| scene.region(homes[at].0, homes[at].1, &models[at]));
    let callers = [(); LANES].map(|()| scene.connect("caller"));
    for _ in 0..rounds {
        let mut results = Vec::new();
        for (lane, caller) in callers.into_iter().enumerate() {
            let longest = 20_000 >> scene.random.random_range(0..10);
            let length = scene.random.random_range(0..=longest);
            let [from, to] = [(); 2]
                .map(|()| lane * LANE_BYTES + scene.random.random_range(0..LANE_BYTES - length));
            let source = scene.random.random_range(0..5);
            let destination = (source + scene.random.random_range(1..5)) % 5;
            let bytes =
                models.get(source).map_or(scene.bytes(length), |it| it[from..][..length].to_vec());
            if let Some(model) = models.get_mut(destination) {
                model[to..][..length].copy_from_slice(&bytes);
            }
            let place = |index: usize, offset: usize| {
                regions.get(index).map(|it| it.region.at(offset as u32))
            };
            let (request, result) = match (place(source, from), place(destination, to)) {
                (Some(from), Some(to)) => (copy(from, to, length as u32), Vec::new()),
                (Some(from), None) => (read(from, length as u32).output(vec![0; length]), bytes),
                (None, to) => (write(to.unwrap()).input(bytes), Vec::new()),
            };
            scene.post(caller, request);
            results.push(result);
        }
        for (caller, result) in callers.into_iter().zip(results) {
            assert!(
                scene.result(caller).unwrap() == result,
                "a wrong read of {} bytes",
                result.len()
            );
        }
    }
    for (owned, model) in regions.iter().zip(models) {
        assert!(scene.contents(owned) == model, "{:?}", owned.region);
    }
    scene.finish(regions);
}

fn faulty(seed: u64, chance: f64, mtu: usize) -> Scene {
    let mut scene = Scene::with_faults(seed, chance);
    scene.options.mtu = Mtu::from_size(mtu).unwrap();
    scene.options.rnic = scene.options.rnic.styled(Style::ALL[seed as usize % 3]);
    scene
}

#[test]
fn any_bytes_go_from_any_memory_to_any_other() {
    random_copies(Scene::new(), 40);
}

#[test]
fn a_faulty_link_changes_no_copy() {
    (0..3).for_each(|seed| random_copies(faulty(seed, 0.01, 256 << (2 * seed)), 12));
}

#[test]
#[ignore = "a soak"]
fn copies_soak() {
    (10..25).for_each(|seed| random_copies(faulty(seed, 0.03, 256 << (seed % 5)), 40));
}

/// Copies from host A to host B on C's order, and gives the Gb/s from C's post to its ack.
fn large_copy(mut scene: Scene, length: usize) -> f64 {
    let bytes = scene.bytes(length);
    let regions = [("a", &bytes), ("b", &vec![0; length])]
        .map(|(it, bytes)| scene.region(it, Storage::Host, bytes));
    let caller = scene.connect("caller");
    scene.world.settle().unwrap();
    let start = scene.world.now();
    scene
        .call(caller, copy(regions[0].region.at(0), regions[1].region.at(0), length as u32))
        .unwrap();
    let rate = 8.0 * length as f64 / (scene.world.now() - start).as_nanos() as f64;
    assert!(scene.contents(&regions[1]) == bytes);
    scene.finish(regions);
    rate
}

#[test]
fn eight_mib_go_between_two_hosts_at_the_lines_rate() {
    let rate = large_copy(Scene::new(), 8 * MIB);
    assert!(rate >= 94.0, "{rate} Gb/s");
}

#[test]
#[ignore = "three large copies with many time-outs"]
fn eight_mib_arrive_whole_under_every_fault() {
    (0..3).for_each(|seed| _ = large_copy(faulty(seed, 0.01, 4096), 8 * MIB));
}

#[test]
fn an_owner_is_notified_only_once_the_bytes_are_there() {
    let mut scene = Scene::with_faults(1, 0.01);
    let owned = scene.region("owner", Storage::Host, &[0; 64 * KIB]);
    let caller = scene.connect("caller");
    let (number, start) = (owned.region.number, owned.region.at(0));
    for _ in 0..4 {
        scene.post(owned.owner, wait(number));
        scene.call(caller, write(start).input(vec![1; 100])).unwrap();
        scene.run_for(10);
        assert!(scene.world.async_ack_req(owned.owner).is_none(), "a plain write wakes nobody");
        let bytes = scene.bytes(64 * KIB);
        scene.post(caller, notifying(write(start).input(bytes.clone())));
        scene.result(owned.owner).unwrap();
        assert!(scene.contents(&owned) == bytes);
        scene.result(caller).unwrap();
    }
    // A notification is kept for the next wait, which no other connection can take.
    scene.call(caller, notifying(write(start).input(vec![2; 8]))).unwrap();
    assert_eq!(region_fault(scene.call(caller, wait(number))), RegionFault::Forbidden);
    scene.call(owned.owner, wait(number)).unwrap();

    let owner = owned.owner;
    scene.post(owner, wait(number));
    scene.run_for(200);
    owned.withdraw(&mut scene.world).unwrap();
    assert_eq!(region_fault(scene.result(owner)), RegionFault::NoRegion);
    scene.finish([]);
}

#[test]
fn a_withdrawal_of_their_source_ends_the_copies_under_way() {
    for storage in STORAGES {
        let mut scene = Scene::new();
        let source = scene.region("source", storage, &[7; 128 * KIB]);
        let destination = scene.region("destination", Storage::Host, &[0; 128 * KIB]);
        scene.options.credits = 16;
        let caller = scene.connect("caller");
        for _ in 0..16 {
            scene.post(caller, copy(source.region.at(0), destination.region.at(0), 128 << 10));
        }
        scene.run_for(10);
        source.withdraw(&mut scene.world).unwrap();
        let last = (0..16).map(|_| scene.result(caller)).filter(Result::is_err).last();
        assert_eq!(region_fault(last.unwrap()), RegionFault::NoRegion);
        scene.finish([destination]);
    }
}

#[test]
fn nothing_is_written_to_an_export_after_its_withdrawal() {
    let mut scene = Scene::with_faults(2, 0.01);
    let [source, destination] =
        [("a", 7), ("b", 0)].map(|(it, byte)| scene.region(it, Storage::Host, &[byte; 512 * KIB]));
    let (caller, memory) = (scene.connect("caller"), destination.memory.clone().unwrap());
    scene.post(caller, copy(source.region.at(0), destination.region.at(0), 512 << 10));
    scene.run_for(20);
    destination.withdraw(&mut scene.world).unwrap();
    let left = memory.to_vec();
    assert!(left.contains(&7) && left.contains(&0), "the copy was under way");
    assert_eq!(region_fault(scene.result(caller)), RegionFault::NoRegion);
    scene.world.settle().unwrap();
    assert!(memory.to_vec() == left);
    scene.finish([source]);
}

#[test]
fn an_offset_that_wraps_around_changes_nothing() {
    let mut scene = Scene::new();
    let regions = [("a", Storage::Host), ("b", Storage::Sram)]
        .map(|it| scene.region(it.0, it.1, &[0; 16 * KIB]));
    let caller = scene.connect("caller");
    for owned in &regions {
        let request = write(owned.region.at(0xffff_e000)).input(vec![1; 8196]);
        assert_eq!(region_fault(scene.call(caller, request)), RegionFault::OutOfBounds);
        assert!(scene.contents(owned) == [0; 16 * KIB]);
    }
    scene.finish(regions);
}

#[test]
fn a_withdrawal_by_another_connection_gives_the_exporter_its_credit_back() {
    let mut scene = Scene::new();
    scene.options.credits = 2;
    let [exporter, other] = ["owner"; 2].map(|tenant| scene.connect(tenant));
    let memory = SharedMemory::new(64).unwrap();
    for _ in 0..3 {
        export(scene.line(exporter), "data", &memory, &Sharing::default()).unwrap();
        withdraw(scene.line(other), "data").unwrap();
    }
    withdraw(scene.line(exporter), "data").unwrap();
    scene.finish([]);
}
