//! `dpu synth --board`: how much of a card the plugin takes.

use dpu_hw::opennic::{BOARDS, Board, Resources};
use hdl_synth::Area;
use serde_json::{Value, json};

/// The board that a flag names.
pub fn parse(name: &str) -> Result<Board, String> {
    let names = || BOARDS.map(|board| board.short_name()).join(", ");
    Board::named(name).ok_or_else(|| format!("the boards are {}", names()))
}

/// The JSON key of each resource, and the percentage of `room` that `area` takes.
fn shares(area: &Area, room: &Resources) -> [(&'static str, f64); 4] {
    let share = |used: f64, room: u64| (1000.0 * used / room as f64).round() / 10.0;
    [
        ("luts", share(area.total_luts as f64, room.luts)),
        ("ffs", share(area.ffs as f64, room.ffs)),
        ("bram36", share(area.bram36, room.bram36)),
        ("uram", share(area.uram as f64, room.uram)),
    ]
}

pub fn to_json(area: &Area, board: &Board) -> Value {
    let of = |room| Value::from_iter(shares(area, room));
    json!({ "name": board.name, "die_percent": of(&board.die), "board_percent": of(&board.whole) })
}

pub fn to_text(area: &Area, board: &Board) -> String {
    let row = |name: &str, room| {
        let shares = shares(area, room).map(|(_, share)| format!("{share:7.1}%"));
        format!("{name:16} {}", shares.join(" "))
    };
    let title = format!("Share of a {}", board.short_name().to_uppercase());
    let rows = [row("One die", &board.die), row("The whole board", &board.whole)];
    let caveat = "The shell comes on top.";
    format!("\n{title:16}     LUTs      FFs   BRAM36     URAM\n{}\n{caveat}", rows.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_of_one_die_and_of_the_board() {
        let mut area = Area::default();
        (area.total_luts, area.ffs, area.bram36, area.uram) = (92_000, 73_600, 141.0, 320);
        let board = parse("U50").unwrap();
        let expected = json!({
            "name": "au50",
            "die_percent": {"luts": 25.0, "ffs": 10.0, "bram36": 25.0, "uram": 105.3},
            "board_percent": {"luts": 10.6, "ffs": 4.2, "bram36": 10.5, "uram": 50.0},
        });
        assert_eq!(to_json(&area, &board), expected);
        assert!(
            to_text(&area, &board).contains("One die             25.0%    10.0%    25.0%   105.3%")
        );
        assert_eq!(parse("au55c").unwrap().ports, 2);
        assert_eq!(parse("u51").unwrap_err(), "the boards are u50, u55c, u200, u250, u280");
    }
}
