//! `dpu card`: tools for a card, real or simulated.

mod choice;
mod counters;
mod dump;
mod status;

use anyhow::{Result, anyhow, bail};
use dpu_card::{Card, Dump, Fec, Role};
use dpu_cli::table::table;
use dpu_cli::{Common, console};
use serde_json::{Value, json};

pub use choice::Choice;

/// Find, check and look into a card
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the PCI devices that may be cards, without touching them
    List,
    /// Say whether the card works, and if not, why
    Status,
    /// Reset and enable the 100G port, and wait for its link
    Up {
        /// Forward error correction, which must be that of the link's far end
        #[arg(long, value_name = "rs|off", default_value = "rs", value_parser = fec)]
        fec: Fec,
    },
    /// Reset the node, which fails all its connections
    Reset {
        /// Reset the whole shell, which leaves its ports down
        #[arg(long)]
        all: bool,
    },
    /// Follow frames through the card, stage by stage
    Counters,
    /// Show what a running node is doing, and what is holding it up
    Dump,
    /// Pass checked frames through the CMAC's loopback, off the network
    Selftest {
        /// The frames of each length
        #[arg(long, value_name = "N", default_value_t = 100)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..))]
        frames: u16,
    },
}

/// What a command found, in both forms, and why it fails if it does.
struct Outcome {
    text: String,
    json: Value,
    failure: Option<String>,
}

impl Outcome {
    fn done(text: String, json: Value) -> Self {
        Self { text, json, failure: None }
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { action, choice } = arguments;
    let Outcome { text, mut json, failure } = match *action {
        Action::List => status::list(choice),
        Action::Status => status::status(choice, common),
        Action::Up { fec } => choice.with_card(Role::Tool, common, |card| up(card, fec)),
        Action::Reset { all: true } => reset_shell(choice, common),
        Action::Reset { all: false } => choice.with_card(Role::Tool, common, |card| {
            card.reset_node()?;
            Ok(Outcome::done("The node has been reset.".into(), json!({ "reset": "node" })))
        }),
        Action::Counters => {
            choice.with_card(Role::Tool, common, |card| Ok(counters::show(&card.counters()?)))
        }
        Action::Dump => choice.with_card(Role::Tool, common, |card| {
            Ok(dump::show(&Dump::read(card, &common.host_halves()?)?))
        }),
        Action::Selftest { frames } => {
            choice.with_card(Role::Sole, common, |card| self_test(card, frames))
        }
    }?;
    json["simulated"] = choice.is_simulated().into();
    if common.json {
        console::print(json)?;
    } else if !text.is_empty() {
        console::print(text)?;
    }
    failure.map_or(Ok(()), |failure| Err(anyhow!(failure)))
}

pub fn fec(text: &str) -> Result<Fec, &'static str> {
    let is_named = |fec: &Fec| text.eq_ignore_ascii_case(&fec.to_string());
    [Fec::Rs, Fec::Off].into_iter().find(is_named).ok_or("expected `rs` or `off`")
}

fn up(card: &mut Card, fec: Fec) -> Result<Outcome> {
    card.bring_up(fec)?;
    let link = card.wait_for_link()?;
    Ok(Outcome::done(format!("The link is up: {link}."), json!({ "link": status::link(link) })))
}

fn reset_shell(choice: &Choice, common: &Common) -> Result<Outcome> {
    let ports = choice.device()?.map(|device| device.ports()).transpose()?;
    if let Some(driver) = ports.into_iter().flatten().find_map(|port| port.driver) {
        bail!("--all would reset the queues that the driver `{driver}` is using; unload it first");
    }
    choice.with_card(Role::Tool, common, |card| Ok(card.reset_shell()?))?;
    let text = "The shell has been reset. `dpu card up`, or an agent, brings a port up again.";
    Ok(Outcome::done(text.into(), json!({ "reset": "shell" })))
}

fn self_test(card: &mut Card, frames: u16) -> Result<Outcome> {
    let test = card.self_test(frames)?;
    let rounds = test.rounds.iter();
    let rows: Vec<_> =
        rounds.map(|it| [it.length.into(), it.sent, it.intact, it.damaged, it.lost()]).collect();
    let failure = test.fault();
    let rounds = rows.iter().map(|[length, sent, intact, damaged, lost]| {
        json!({ "length": length, "sent": sent, "intact": intact, "damaged": damaged, "lost": lost })
    });
    let json = json!({ "passed": failure.is_none(), "rounds": rounds.collect::<Value>() });
    let rows = rows.iter().map(|row| row.map(|count| count.to_string()));
    let mut text = table(["Bytes", "Sent", "Intact", "Damaged", "Lost"], rows);
    if failure.is_none() {
        text += "\n\nThe self-test passed.";
    }
    Ok(Outcome { text, json, failure: failure.map(|it| format!("the self-test failed: {it}")) })
}
