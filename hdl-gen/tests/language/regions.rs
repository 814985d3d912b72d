//! Regions, and the rule for the paths between them.

use hdl_gen::prelude::*;
use hdl_gen::{Border, Embedded, Error, ErrorKind, Region, reset_tree};

const FAR: Region = Region::new("far");
const BORDER: Border = Border { from: Region::MAIN, to: FAR };

#[module]
fn register(x: Bool) -> Bool {
    x.sample(true.constant())
}

#[module]
fn inverted(x: Bool) -> Bool {
    (!x).sample(true.constant())
}

#[module]
fn enabled(x: Bool) -> Bool {
    x.sample(toggle())
}

fn toggle() -> Bool {
    let phase = reg(false);
    phase.set(!phase);
    phase
}

#[module]
fn staged(x: Stream<UInt>) -> Stream<UInt> {
    x.cut()
}

#[module]
fn stored(x: Bool) -> UInt {
    let words = Ram::<u8>::block(256);
    words.write(x, u8::zeros(), 1);
    words.read(true.constant(), u8::zeros())
}

/// A design in which `far` is given what comes out of a register in the main region.
fn across<T: Interface>(far: impl FnOnce(Bool) -> T) -> Result<Design, Error> {
    Design::new("top", || {
        let near = register(input::<bool>("x"));
        output("y", FAR.run(|| far(near)));
    })
}

#[test]
fn a_path_between_regions_runs_straight_from_register_to_register() {
    across(register).unwrap();
    let faults = [
        across(inverted),
        across(enabled),
        across(stored),
        across(|x| register(!x)),
        across(|x| reset_when(x, || staged(Stream::new(true.constant(), u8::zeros())))),
        Design::new("top", || {
            let near = staged(input_stream::<u8>("x"));
            output("y", FAR.run(|| staged(near)));
        }),
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        let error = fault.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Border, "{index}: {error}");
        assert!(error.message.contains("not straight from a register to a register"), "{error}");
    }
}

fn linked() -> Design {
    let describe = || {
        let arrived = BORDER.stream(staged(input_stream::<u8>("x")));
        output("y", BORDER.back().urgent_stream(FAR.run(|| staged(arrived))));
        reset_tree();
    };
    Design::new("linked", describe).unwrap()
}

fn regions_of<'a>(design: &'a Design, word: &str) -> Vec<&'a str> {
    let found = design.placements().iter().filter(|it| it.path.contains(word));
    found.map(|it| &it.region[..]).collect()
}

#[test]
fn each_end_of_a_link_and_each_trunk_of_the_reset_has_its_place() {
    let design = linked();
    assert_eq!(regions_of(&design, "staged"), ["main", "far"]);
    assert_eq!(regions_of(&design, "link_sender"), ["main", "far"]);
    assert_eq!(regions_of(&design, "link_receiver"), ["far", "main"]);
    assert_eq!(regions_of(&design, "trunk"), ["far", "main"]);
}

#[test]
fn the_regions_of_an_embedded_design_are_within_its_own() {
    let inner = linked();
    let describe = || {
        for region in [Region::MAIN, Region::new("second")] {
            let node = region.run(|| Embedded::new("node", &inner));
            node.port::<u8>("x").set(0);
            ["x_valid", "y_ready"].into_iter().for_each(|it| node.port::<bool>(it).set(false));
        }
    };
    let design = Design::with_prefix("outer_", "top", describe).unwrap();
    assert_eq!(regions_of(&design, "staged"), ["main", "far", "second", "second_far"]);
    assert!(design.placements()[0].path.starts_with("u_node_1/u_"));
}

#[test]
fn a_deep_memory_that_is_read_in_a_cycle_is_listed_and_has_no_cascade() {
    let design = |read: fn(Ram<u64>, Bool, UInt) -> UInt| {
        Design::new("top", || {
            let (go, address) = (input::<bool>("go"), input::<U<15>>("address"));
            let words = Ram::<u64>::ultra(5 * 4096);
            words.write(go, address, input::<u64>("word"));
            output("y", read(words, go, address));
        })
    };
    let (banked, cascaded) = (design(Ram::read).unwrap(), design(Ram::fetch).unwrap());
    assert_eq!(Vec::from_iter(banked.banked_memories().iter().map(|it| it.rows)), [5]);
    assert!(banked.files()[0].text.contains("cascade_height = 1"));
    assert!(cascaded.banked_memories().is_empty());
    assert!(cascaded.files()[0].text.contains("cascade_height = 8"));
    let both = design(|words, go, at| words.read(go, at) ^ words.fetch(go, at));
    assert!(both.unwrap_err().message.contains("`read` or `fetch`, not both"));
}
