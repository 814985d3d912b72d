//! `dpu synth --board`: how much of a card the plugin takes, and of each of its dies.

use std::collections::BTreeMap;

use dpu_hw::opennic::{BOARDS, Board, Resources};
use hdl_synth::Area;
use serde::Serialize;
use serde_json::{Value, json};

/// What the plugin has on one die.
#[derive(Serialize)]
pub struct Die {
    pub name: String,
    #[serde(flatten)]
    pub area: Area,
    pub percent: Shares,
}

/// Percentages of some room.
#[derive(Serialize)]
pub struct Shares {
    pub luts: f64,
    pub ffs: f64,
    pub bram36: f64,
    pub uram: f64,
}

/// The board that a flag names.
pub fn parse(name: &str) -> Result<Board, String> {
    let names = || BOARDS.map(|board| board.short_name()).join(", ");
    Board::named(name).ok_or_else(|| format!("the boards are {}", names()))
}

impl Shares {
    fn new(area: &Area, room: &Resources) -> Self {
        let share = |used: f64, room: u64| (1000.0 * used / room as f64).round() / 10.0;
        Self {
            luts: share(area.total_luts as f64, room.luts),
            ffs: share(area.ffs as f64, room.ffs),
            bram36: share(area.bram36, room.bram36),
            uram: share(area.uram as f64, room.uram),
        }
    }
}

/// Adds up the `instances` on each die, whose paths `placed` has. The own logic of a module that
/// spans dies counts on the first node's.
pub fn dies(
    board: &Board,
    placed: &BTreeMap<usize, Vec<&str>>,
    instances: &[(String, Area)],
) -> Vec<Die> {
    let roots = placed
        .iter()
        .flat_map(|(&die, paths)| paths.iter().map(move |path| (format!("{path}/"), die)));
    let roots: BTreeMap<_, _> = roots.collect();
    let mut areas = BTreeMap::<usize, Area>::new();
    for (path, area) in instances {
        let around =
            roots.range(..=path.clone()).next_back().filter(|(root, _)| path.starts_with(*root));
        *areas.entry(around.map_or(board.floorplan.nodes[0][0], |(_, &die)| die)).or_default() +=
            *area;
    }
    let die = |(die, area)| Die {
        name: format!("SLR{die}"),
        area,
        percent: Shares::new(&area, &board.die),
    };
    areas.into_iter().map(die).collect()
}

pub fn to_json(area: &Area, board: &Board) -> Value {
    let of = |room| Shares::new(area, room);
    json!({ "name": board.name, "die_percent": of(&board.die), "board_percent": of(&board.whole()) })
}

pub fn to_text(area: &Area, board: &Board, dies: &[Die]) -> String {
    let row = |name: &str, Shares { luts, ffs, bram36, uram }: &Shares| {
        format!("{name:16} {luts:7.1}% {ffs:7.1}% {bram36:7.1}% {uram:7.1}%")
    };
    let title = format!("Share of a {}", board.short_name().to_uppercase());
    let rows = dies.iter().map(|die| row(&die.name, &die.percent));
    let rows =
        Vec::from_iter(rows.chain([row("The whole board", &Shares::new(area, &board.whole()))]));
    let caveat = "The shell comes on top.";
    format!("\n{title:16}     LUTs      FFs   BRAM36     URAM\n{}\n{caveat}", rows.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn area(total_luts: u64, uram: u64) -> Area {
        Area { total_luts, uram, ..Area::default() }
    }

    #[test]
    fn shares_are_of_one_die_and_of_the_board() {
        let (area, board) =
            (Area { ffs: 87_072, bram36: 168.0, ..area(108_840, 336) }, parse("U50").unwrap());
        let expected = json!({
            "name": "au50",
            "die_percent": {"luts": 25.0, "ffs": 10.0, "bram36": 25.0, "uram": 105.0},
            "board_percent": {"luts": 12.5, "ffs": 5.0, "bram36": 12.5, "uram": 52.5},
        });
        assert_eq!(to_json(&area, &board), expected);
        assert_eq!(parse("au55c").unwrap().ports, 2);
        assert_eq!(parse("u51").unwrap_err(), "the boards are u50, u55c, u200, u250, u280");
    }

    #[test]
    fn each_instance_counts_on_its_die_and_one_over_budget_is_a_fault() {
        let board = parse("u50").unwrap();
        let placed =
            BTreeMap::from([(0, vec!["u_node/u_far"]), (1, vec!["u_node/u_far_end", "u_lane"])]);
        let instances = [
            ("", area(1, 0)),
            ("u_lane/", area(10, 0)),
            ("u_node/", area(100, 0)),
            ("u_node/u_far/", area(1000, 0)),
            ("u_node/u_far/u_store/", area(10_000, 225)),
            ("u_node/u_far_end/", area(217_000, 224)),
        ];
        let dies = dies(&board, &placed, &instances.map(|(path, area)| (path.to_owned(), area)));
        assert_eq!(
            Vec::from_iter(dies.iter().map(|it| it.area)),
            [area(11_000, 225), area(217_111, 224)]
        );
        assert!(
            to_text(&area(0, 0), &board, &dies)
                .contains("SLR1                49.9%     0.0%     0.0%    70.0%")
        );
        let faults = Vec::from_iter(dies.iter().flat_map(|it| super::super::rules::die(it, 2)));
        assert!(
            faults.len() == 1 && faults[0].contains("70.3% of the UltraRAM of SLR0"),
            "{faults:?}"
        );
    }
}
