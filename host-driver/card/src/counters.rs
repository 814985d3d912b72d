//! Follows frames through the card, stage by stage.

use std::collections::BTreeMap;

use dpu_abi::counters::Counter;
use dpu_abi::opennic as plugin;
use dpu_abi::shell::{adapter, cmac};
use dpu_driver::Registers;
use hdl_gen::Variants;
use hdl_gen::regmap::Ro;

use super::{Card, Result};

/// The frames that have reached one stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub name: &'static str,
    pub frames: u64,
    /// What was dropped there, or what else became of them.
    pub fates: Vec<(String, u64)>,
}

/// The stages count from different moments: the CMAC from the previous reading, the node from its
/// reset, the adapter from the shell's, and the plugin from the card's programming.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counters {
    /// From the wire to the host.
    pub inbound: Vec<Stage>,
    /// From the host to the wire.
    pub outbound: Vec<Stage>,
    /// All of the node's counters, by their names in `snake_case`.
    pub node: BTreeMap<String, u64>,
}

impl Card<'_> {
    /// Reads every counter, one after another.
    pub fn counters(&mut self) -> Result<Counters> {
        self.write_port(cmac::LATCH_COUNTS, 1)?;
        let mut node = BTreeMap::new();
        for counter in Counter::ALL {
            node.insert(counter.snake_name(), self.count(counter.register())?);
        }
        let named = |counter: &Counter| (counter.snake_name(), node[&counter.snake_name()]);
        let of_node = |total: Counter, fates: Vec<(String, u64)>| Stage {
            name: "node",
            frames: named(&total).1,
            fates,
        };
        let fates = Counter::frame_fates().map(|it| named(&it));

        let drops = [("errors", adapter::RECEIVE_ERRORS), ("overflows", adapter::RECEIVE_DROPS)];
        let inbound = vec![
            self.shell_stage("cmac", cmac::FRAMES_RECEIVED, &[("bad_fcs", cmac::BAD_FCS)])?,
            self.shell_stage("adapter", adapter::RECEIVED, &drops)?,
            self.plugin_stage("plugin", plugin::FROM_WIRE, &[("in_reset", plugin::RESET_DROPS)])?,
            of_node(Counter::RxFrames, fates.collect()),
            self.plugin_stage("host", plugin::TO_HOST, &[("too_long", plugin::TO_HOST_TOO_LONG)])?,
        ];
        let too_long = [("too_long", plugin::TO_WIRE_TOO_LONG)];
        let outbound = vec![
            self.plugin_stage("host", plugin::FROM_HOST, &[])?,
            of_node(
                Counter::TxFrames,
                [Counter::TxForwarded, Counter::TxHeldDrops].iter().map(named).collect(),
            ),
            self.plugin_stage("plugin", plugin::TO_WIRE, &too_long)?,
            self.shell_stage("adapter", adapter::SENT, &[("no_port", adapter::SEND_DROPS)])?,
            self.shell_stage("cmac", cmac::FRAMES_SENT, &[])?,
        ];
        Ok(Counters { inbound, outbound, node })
    }

    fn shell_stage(
        &mut self,
        name: &'static str,
        total: u32,
        fates: &[(&str, u32)],
    ) -> Result<Stage> {
        stage(name, total, fates, |offset| {
            Ok(self.bus.count(Ro::at(self.port.register(offset)))?)
        })
    }

    fn plugin_stage(
        &mut self,
        name: &'static str,
        total: Ro<u64>,
        fates: &[(&str, Ro<u64>)],
    ) -> Result<Stage> {
        stage(name, total, fates, |register| Ok(self.count(register)?))
    }
}

fn stage<R: Copy>(
    name: &'static str,
    total: R,
    fates: &[(&str, R)],
    mut count: impl FnMut(R) -> Result<u64>,
) -> Result<Stage> {
    let frames = count(total)?;
    let fates = fates.iter().map(|&(fate, register)| Ok((fate.to_owned(), count(register)?)));
    Ok(Stage { name, frames, fates: fates.collect::<Result<_>>()? })
}
