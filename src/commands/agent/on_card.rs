//! The agent of a card that runs the OpenNIC shell.

use anyhow::{Context, Result};
use dpu_agent::AnyAgent;
use dpu_agent::service::Server;
use dpu_card::{Card, CardError, Keeper, LinkState, Role};
use dpu_cli::{Common, console};

use super::run::{Arguments, Attended, Duty, Node, Surroundings};

pub fn run(arguments: &Arguments, common: &Common) -> Result<Attended> {
    let (given, device) = (arguments.program()?, arguments.choice.device()?);
    let name = device.as_ref().map_or("sim".into(), |device| device.address.to_string());
    let (succession, kept) = (arguments.succession(&name)?, arguments.kept(name)?);
    let interface = device.as_ref().and_then(|device| device.interfaces.first().cloned());
    // Only the card's lock makes sure that no other agent still changes what is kept.
    let attend = |card: &mut Card| {
        let (is_guarded, max_mtu) = (card.is_guarded()?, card.mtu()?);
        let around = Surroundings { is_guarded, max_mtu, interface, has_programs: false };
        let host_halves = common.host_halves()?;
        let duty = Duty::prepare(arguments, card, around, &host_halves, given, kept)?;
        // A simulation has started the node, and a reset is much quicker than the sweep. It is also
        // all that clears the SRAM, of which perftest's clients will read a part.
        if arguments.choice.is_simulated() || arguments.service.has_perftest() {
            card.reset_node()?;
        }
        let (setup, program) = (duty.setup.clone(), duty.program.clone());
        let keeper =
            Keeper::start(card, host_halves, setup, program, arguments.fec, succession.as_ref());
        let keeper = keeper.map_err(|cause| match cause {
            CardError::Setup(refusal) => duty.explain(refusal),
            other => other.into(),
        })?;
        duty.attend(&mut OnCard { keeper, link: LinkState::Up })
    };
    let Some(device) = &device else {
        return arguments.choice.with_card(Role::Agent, common, attend);
    };
    let is_taken = |error: &CardError| matches!(error, CardError::InUse(_));
    attend(&mut arguments.claim(|| device.open(Role::Agent), is_taken)?)
}

struct OnCard<'a, 'bus> {
    keeper: Keeper<'a, 'bus>,
    /// As it was last reported.
    link: LinkState,
}

const LOST: &str = "the agent has lost its card";

impl Node for OnCard<'_, '_> {
    fn agent(&mut self) -> &mut AnyAgent<'_> {
        self.keeper.agent()
    }

    fn recover(&mut self, server: &mut Server) -> Result<bool> {
        self.keeper.recover(|| server.node_was_reset()).context(LOST)
    }

    fn report_link(&mut self) -> Result<()> {
        let link = self.keeper.agent().bus_mut().link_between_tools().context(LOST)?;
        if let Some(link) = link.filter(|link| link.state != self.link) {
            self.link = link.state;
            let state = if link.state == LinkState::Up { "up" } else { "down" };
            console::log(format!("the link is {state}: {link}"));
        }
        Ok(())
    }
}
