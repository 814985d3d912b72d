//! What is on which die, and the rules of `dpu synth` that need no mapping.

use dpu_hw::opennic::{BOARDS, Board};

use super::*;

const SMALL: &str = "builtin = ['echo']";

/// The dies that have an instance whose path ends so.
fn dies_of(folder: &Folder, board: &Board, end: &str) -> Vec<usize> {
    let placed = board.place(folder.node.plugin()).into_iter();
    placed.filter(|(_, paths)| paths.iter().any(|it| it.ends_with(end))).map(|it| it.0).collect()
}

fn has_links(folder: &Folder) -> bool {
    folder.node.design().files().iter().any(|file| file.name.contains("link"))
}

#[test]
fn the_default_nodes_accelerators_are_on_the_die_beside_it() {
    let folder = Folder::new("");
    for board in &BOARDS {
        let [home, beside] = board.floorplan.nodes[0];
        for (blocks, die) in
            [(["roce", "rmt", "gate", "noc"], home), (["aes", "echo", "kv", "reduce"], beside)]
        {
            for block in blocks {
                assert_eq!(dies_of(&folder, board, &format!("u_node/u_{block}")), [die]);
            }
        }
    }
}

#[test]
fn a_small_node_has_one_die_and_no_links_unless_it_asks() {
    let folder = Folder::new(SMALL);
    assert!(!has_links(&folder));
    assert!(
        BOARDS
            .iter()
            .all(|board| dies_of(&folder, board, "u_node") == [board.floorplan.nodes[0][0]])
    );
    assert!(has_links(&Folder::new(&format!("{SMALL}\n[floorplan]\ndies = 2"))));
    assert!(!has_links(&Folder::new("[floorplan]\ndies = 1")));
}

#[test]
fn two_default_nodes_have_the_four_dies_of_a_u250() {
    let (folder, board) = (Folder::new(TWO_NODES), Board::named("u250").unwrap());
    assert_eq!(dies_of(&folder, &board, "u_roce"), [1, 2]);
    assert_eq!(dies_of(&folder, &board, "u_kv"), [0, 3]);
    let has_floorplan = |board: &str| folder.path().join(format!("floorplan/{board}.xdc")).exists();
    assert_eq!(["au50", "au55c", "au250"].map(has_floorplan), [false, false, true]);
}

#[test]
fn a_cache_that_no_die_holds_gets_no_floorplan() {
    assert!(!Folder::new("[kv]\nbytes = '16 MiB'").path().join("floorplan").exists());
}

#[test]
fn every_deep_memory_has_a_pipeline_but_the_responders_two_rings() {
    let folder = Folder::new("");
    let banked = folder.node.plugin().banked_memories();
    assert!(
        banked.len() == 2 && banked.iter().all(|it| it.rows == 4 && it.name.contains("sequencer")),
        "{banked:?}"
    );
}
