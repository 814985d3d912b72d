//! Who can reach which bytes, and for how long.

use dpu_abi::regions::RegionFault::{Forbidden, NoRegion, OutOfBounds};
use dpu_client_core::{Rights, SharedMemory};
use dpu_regions_host::calls::{Sharing, Storage};
use dpu_regions_host::client::{self, read, write};

use crate::assembly::{FETCH_ADD, calling, words};
use crate::scene::{KIB, STORAGES, Scene, region_fault};

#[test]
fn a_tenant_can_do_what_the_owner_has_allowed_it_and_no_more() {
    for storage in STORAGES {
        let mut scene = Scene::new();
        let tenants =
            [("reader", Rights::READ), ("writer", Rights::WRITE), ("adder", Rights::ATOMIC)];
        let sharing = tenants.iter().fold(Sharing::default(), |all, it| all.with(it.0, it.1));
        let owned = scene.shared("owner", (storage, 1), &sharing, &[0; 1000]);
        let region = owned.region.clone();
        for (index, tenant) in ["reader", "writer", "adder", "stranger"].into_iter().enumerate() {
            let client = scene.connect(tenant);
            let found = client::open(scene.line(client), "owner/data").ok();
            assert_eq!(found.map(|it| it.rights), tenants.get(index).map(|it| it.1));
            let add = scene.load(client, "add", &calling(FETCH_ADD));
            let arguments = words([region.number.into(), 8, 1, 0]);
            let requests = [
                read(region.at(0), 8).output(vec![0; 8]),
                write(region.at(0)).input(vec![9; 1]),
                dpu_programs_host::client::run(add, &arguments).output(vec![0; 8]),
            ];
            for (kind, request) in requests.into_iter().enumerate() {
                let result = scene.call(client, request);
                match (kind == index, tenant) {
                    (true, _) => _ = result.unwrap(),
                    (_, "stranger") => assert_eq!(region_fault(result), NoRegion),
                    _ => assert_eq!(region_fault(result), Forbidden),
                }
            }
        }
        for (offset, length) in [(993, 8), (1001, 1), (u32::MAX, 2), (0, 9000)] {
            let request = write(region.at(offset)).input(vec![5; length]);
            assert_eq!(region_fault(scene.call(owned.owner, request)), OutOfBounds);
        }
        assert_eq!(scene.contents(&owned), [words([9, 1]), vec![0; 984]].concat());
        scene.finish([owned]);
    }
}

#[test]
fn a_new_region_has_neither_the_number_nor_the_bytes_of_an_old_one() {
    for storage in [Storage::Sram, Storage::Memory] {
        let mut scene = Scene::new();
        let old = scene.region("old", storage, &[0xff; 12 * KIB]);
        let stale = old.region.at(0);
        old.withdraw(&mut scene.world).unwrap();
        let caller = scene.connect("caller");
        let sharing = Sharing::default();
        let new = client::create(scene.line(caller), "new", 12 << 10, storage, &sharing).unwrap();
        let whole = |start| read(start, 12 << 10).output(vec![1; 12 * KIB]);
        assert!(scene.call(caller, whole(new.at(0))).unwrap() == [0; 12 * KIB]);
        assert_eq!(region_fault(scene.call(caller, whole(stale))), NoRegion);
        scene.finish([]);
    }
}

#[test]
fn an_export_ends_with_its_connection_which_can_then_be_used_again() {
    let mut scene = Scene::new();
    let (caller, memory) = (scene.connect("caller"), SharedMemory::new(KIB).unwrap());
    // There are fewer regions and queue pairs than this.
    for round in 0..70 {
        let owner = scene.connect("caller");
        let region = client::export(scene.line(owner), "data", &memory, &<_>::default()).unwrap();
        scene.call(caller, write(region.at(0)).input(vec![round])).unwrap();
        scene.world.disconnect(owner).unwrap();
        assert_eq!(
            region_fault(scene.call(caller, write(region.at(0)).input(vec![255]))),
            NoRegion
        );
        assert_eq!(memory.to_vec()[0], round);
    }
    scene.world.with_agent(|agent| agent.reclaim()).unwrap();
    assert_eq!(client::list(scene.line(caller)).unwrap(), []);
    scene.finish([]);
}

#[test]
fn a_restarted_node_has_no_regions() {
    let mut scene = Scene::new();
    let old = STORAGES.map(|storage| scene.region(&storage.to_string(), storage, &[1; 64]));
    scene.world.restart_agent().unwrap();
    let caller = scene.connect("caller");
    for owned in old {
        let request = read(owned.region.at(0), 8).output(vec![0; 8]);
        assert_eq!(region_fault(scene.call(caller, request)), NoRegion);
    }
    scene.finish([]);
}
