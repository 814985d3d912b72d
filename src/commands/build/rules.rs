//! What `dpu synth` refuses, because it would probably miss 250 MHz.
//!
//! A path between dies that has logic is not among these: no such design elaborates.

use anyhow::{Result, ensure};
use dpu_hw::dies::{MAX_LUT_PERCENT, MAX_RAM_PERCENT};
use hdl_synth::{Cascade, FanOut, Report};

use super::board::Die;

/// The most logic between two registers.
pub const MAX_LEVELS: f64 = 10.0;
/// The most loads on a net that logic drives, and on a reset.
const MAX_LOGIC_LOADS: u32 = 600;
const MAX_RESET_LOADS: u32 = 1000;
/// The most rows of UltraRAM that a multiplexer may join, in place of a cascade with stages.
const MAX_BANKS: u64 = 4;
/// A cascade needs a stage for its exit, and one for so many rows.
const ROWS_PER_STAGE: u64 = 8;

/// The most logic between two registers whose clock has `mhz`, to a quarter of a level.
pub fn max_levels(mhz: u32) -> f64 {
    (4.0 * MAX_LEVELS * 250.0 / f64::from(mhz)).floor() / 4.0
}

/// Fails if there are any `faults`, and lists them.
pub fn require_none(faults: &[String]) -> Result<()> {
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// The paths that are too deep. `limit` is that of a block, and `None` names the whole.
pub fn levels(report: &Report, limit: impl Fn(Option<&str>) -> f64) -> Vec<String> {
    if report.blocks.keys().any(|name| limit(Some(name)) != limit(None)) {
        let blocks =
            report.blocks.iter().map(|(name, block)| (name, block.levels, limit(Some(name))));
        let too_deep = blocks.filter(|(_, levels, limit)| levels > limit);
        let fault = |(name, levels, limit)| {
            format!("{name} has {levels:.2} logic levels, and its limit is {limit}")
        };
        return too_deep.map(fault).collect();
    }
    let too_deep = report.worst.first().filter(|end| end.levels > limit(None));
    Vec::from_iter(too_deep.map(|end| {
        format!(
            "the path to {} has {:.2} logic levels, and the limit is {}; --paths N lists the deepest",
            end.name,
            end.levels,
            limit(None)
        )
    }))
}

pub fn fan_out(FanOut { logic, reset, .. }: &FanOut) -> Vec<String> {
    let kinds =
        [(logic, "a net that logic drives", MAX_LOGIC_LOADS), (reset, "a reset", MAX_RESET_LOADS)];
    let too_wide = kinds.into_iter().filter(|(net, _, most)| net.loads > *most);
    too_wide
        .map(|(net, kind, most)| {
            format!("{} has {} loads, and the limit for {kind} is {most}", net.name, net.loads)
        })
        .collect()
}

pub fn cascade(cascade: &Cascade) -> Option<String> {
    let &Cascade { ref name, rows, is_banked, has_registered_addresses, stages } = cascade;
    let needed = 1 + rows.div_ceil(ROWS_PER_STAGE);
    if is_banked {
        return (rows > MAX_BANKS).then(|| {
            format!(
                "the memory {name} is {rows} UltraRAMs deep and has no stages, which only {MAX_BANKS} may \
                 lack. If it is yours, read it with `fetch`; the node's follow `queue_pairs`, `slots` and \
                 `pairs`"
            )
        });
    }
    let lack = match has_registered_addresses {
        true if stages >= needed => return None,
        true => format!("{stages} of the {needed} registers that must follow its read"),
        false => "addresses that do not come from registers of its module".to_owned(),
    };
    Some(format!("the memory {name} is a cascade of {rows} UltraRAMs, with {lack}"))
}

/// `dies` is how many each node takes.
pub fn die(die: &Die, dies: usize) -> Vec<String> {
    let more = if dies == 1 { ", or give it two dies with `[floorplan] dies = 2`" } else { "" };
    let percent = &die.percent;
    let shares = [
        ("LUTs", percent.luts, MAX_LUT_PERCENT),
        ("block RAM", percent.bram36, MAX_RAM_PERCENT),
        ("UltraRAM", percent.uram, MAX_RAM_PERCENT),
    ];
    let over = shares.into_iter().filter(|(_, share, most)| share > most);
    let fault = |(kind, share, most)| {
        format!(
            "the plugin takes {share}% of the {kind} of {}, and the limit is {most}%: make the node \
             smaller{more}",
            die.name
        )
    };
    over.map(fault).collect()
}

#[cfg(test)]
mod tests {
    use hdl_synth::{Options, ReportOptions, synthesize};

    use super::*;

    /// It keeps every rule with these numbers, and only just.
    const SOUND: &str = "module top (input logic clk, a, b, input logic [13:0] at, input logic [999:0] x,
        output logic [999:0] y, output logic [599:0] z, output logic [63:0] word, output logic late_rst);
      (* ram_style = \"ultra\" *) logic [63:0] words [16384];
      logic [13:0] address;
      logic [63:0] read, first, second;
      always_ff @(posedge clk) begin
        late_rst <= a;
        address <= at;
        if (b) words[address] <= x[63:0];
        read <= words[address];
        if (y[0]) first <= read;
        if (y[1]) second <= first;
        if (y[2] & y[3]) z <= x[599:0];
        y <= late_rst ? '0 : x;
      end
      assign word = second;
    endmodule";

    fn faults(text: &str) -> Vec<String> {
        let files = [("top.sv".to_owned(), text.to_owned())];
        let netlist = synthesize("top", &files, &Options::default(), |_| {}).unwrap();
        let report = netlist.report(&ReportOptions { worst: 1, opened: None }).unwrap();
        let cascades = report.cascades.iter().filter_map(cascade).collect();
        [levels(&report, |_| MAX_LEVELS), fan_out(&report.fan_out), cascades].concat()
    }

    #[test]
    fn each_rule_fails_on_its_planted_fault() {
        assert_eq!(faults(SOUND), [""; 0]);
        let deep = "first <= read ^ 64'(read[11:0] / read[23:12])";
        let planted = SOUND
            .replace("599:0", "600:0")
            .replace("999:0", "1000:0")
            .replace("word = second", "word = first")
            .replace("first <= read", deep);
        let found = faults(&planted);
        let expected = [
            "logic levels, and the limit is 10",
            "has 601 loads, and the limit for a net that logic drives is 600",
            "has 1001 loads, and the limit for a reset is 1000",
            "top.words is a cascade of 4 UltraRAMs, with ",
        ];
        assert_eq!(found.len(), expected.len(), "{found:#?}");
        assert!(
            found.iter().zip(expected).all(|(fault, words)| fault.contains(words)),
            "{found:#?}"
        );
    }

    #[test]
    fn only_a_few_banks_may_do_without_stages() {
        let banked = |rows| {
            let name = "top.words".to_owned();
            cascade(&Cascade {
                name,
                rows,
                is_banked: true,
                has_registered_addresses: false,
                stages: 0,
            })
        };
        assert_eq!(banked(4), None);
        assert!(banked(5).unwrap().contains("is 5 UltraRAMs deep and has no stages"));
    }
}
