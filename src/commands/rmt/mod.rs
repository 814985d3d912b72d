//! `dpu rmt`: programs of the match-action pipeline, and their entries on a running node.

mod control;
mod kept;
mod listing;

use std::path::PathBuf;

use anyhow::{Context, Result};
use dpu_cli::program::{read, read_tables};
use dpu_cli::{Common, console};
use dpu_rmt_program::Compiled;
use serde_json::json;

pub use control::{Control, Errand, deliver_calls};
pub use kept::Kept;

use crate::commands::agent::tenant::State;
use control::Call;

/// Check and load match-action programs, and change their entries on a running node
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    control: Control,
    #[command(flatten)]
    state: State,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Compile a program for the node of --config, and show what each table takes
    Check { file: PathBuf },
    /// Replace a running node's program, from one frame to the next
    Load { file: PathBuf },
    /// Go back to the default program, which has no tables
    Unload,
    /// Add an entry to a table of the running program
    Add {
        #[command(flatten)]
        entry: Entry,
        /// Its action, such as `drop` or `ipv4.dst = 192.0.2.9; to host`
        #[arg(long = "do", value_name = "STATEMENTS")]
        action: String,
    },
    /// Remove the entry that has just these keys and values
    Remove(Entry),
    /// Show the running program's entries, and how many frames each has taken
    List {
        /// Only this table
        table: Option<String>,
    },
}

#[derive(clap::Args)]
struct Entry {
    /// NAME, ingress.NAME or egress.NAME
    table: String,
    /// What it matches, such as `ipv4.src=192.0.2.0/24` or `tcp.dst=80,443`
    #[arg(value_name = "KEY=VALUE")]
    keys: Vec<String>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let ask = |call| arguments.control.ask(&arguments.state, &call);
    let done = |text: &str| (json!({ "done": true }), text.to_owned());
    let (json, text) = match &arguments.action {
        Action::Check { file } => {
            let (_, Compiled { usage, .. }) = read(file, common.builder()?.rmt_sizes())?;
            (listing::usage(&usage), listing::usage_text(&usage))
        }
        Action::Load { file } => {
            let (text, name) = (read_tables(file)?.text().to_owned(), file.display());
            ask(Call::Load { text }).with_context(|| format!("cannot load {name}"))?;
            done("Loaded.")
        }
        Action::Unload => ask(Call::Load { text: String::new() }).map(|_| done("Unloaded."))?,
        Action::Add { entry: Entry { table, keys }, action } => {
            ask(Call::Add { table: table.clone(), keys: keys.clone(), action: action.clone() })?;
            done("Added.")
        }
        Action::Remove(Entry { table, keys }) => {
            ask(Call::Remove { table: table.clone(), keys: keys.clone() })?;
            done("Removed.")
        }
        Action::List { table } => {
            let tables = ask(Call::List { table: table.clone() })?;
            let text = listing::tables_text(&tables);
            (tables, text)
        }
    };
    if common.json { console::print(json) } else { console::print(text) }
}
