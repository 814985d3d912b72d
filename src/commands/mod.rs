//! The `dpu` command: arguments and output. The built-in accelerators bring their own commands.

// The agent's modules also have what `dpu serve` and `dpu run` need of them.
#![cfg_attr(not(feature = "sim"), allow(dead_code, unused_imports))]

mod agent;
#[cfg(feature = "sim")]
mod bench;
#[cfg(feature = "sim")]
mod build;
mod card;
#[cfg(feature = "sim")]
mod check;
mod process;
mod rmt;
#[cfg(feature = "sim")]
mod traffic;

use std::process::ExitCode;

use clap::{Args, FromArgMatches};
use dpu_builtin::Config;
use dpu_cli::{Common, Exit, Flags, Subcommand, Usage, console};
use dpu_hw::NodeBuilder;

const USAGE_STATUS: u8 = 2;

/// Runs the `dpu` command, with this process's arguments, on the node that `builder` makes of the
/// configuration. The status is 0 when done, 1 after a failure and 2 for wrong usage.
///
/// It is meant to be all of `main`: it handles the signals that end a program, to remove
/// unfinished files, and it overwrites the value of `--key` in the process's command line.
///
/// ```no_run
/// use dpu_direct::NodeBuilder;
///
/// fn main() -> std::process::ExitCode {
///     dpu_direct::run(NodeBuilder::with_builtin)
/// }
/// ```
pub fn run(builder: impl FnOnce(Config) -> NodeBuilder) -> ExitCode {
    #[cfg(feature = "sim")]
    if process::guardian::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    let Subcommand { command, run } = program();
    #[cfg(feature = "sim")]
    let matches = dpu_cli::remote::parse(command, process::command_line::take());
    #[cfg(not(feature = "sim"))]
    let matches = command.try_get_matches();
    let matches = matches.unwrap_or_else(|error| error.exit());
    let flags = Flags::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    #[cfg(feature = "sim")]
    let flags = match matches.subcommand_name() {
        Some("check") => check::with_default_config(flags),
        _ => flags,
    };
    hdl_files::inputs::start_recording();
    process::signals::watch();
    #[cfg(embedded_model)]
    dpu_cli::model::EMBEDDED.get_or_init(|| {
        (env!("DPU_MODEL_FINGERPRINT"), include_bytes!(concat!(env!("OUT_DIR"), "/model.so")))
    });

    let path = flags.config.clone();
    let configured = || Ok(builder(path.map(Config::load).transpose()?.unwrap_or_default()));
    let common = Common::new(flags, configured);
    #[cfg(feature = "sim")]
    let common =
        common.with_neighbours(dpu_builtin::kits().into_iter().filter_map(|kit| kit.neighbour));
    let outcome = run(&matches, &common);
    // Only now is it known that nothing which a killed run left is an input of this one.
    hdl_files::scratch::sweep(&std::env::temp_dir());
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if let Some(&Exit(status)) = error.downcast_ref() {
        return status.into();
    }
    console::note(format!("error: {error:#}"));
    if error.is::<Usage>() { ExitCode::from(USAGE_STATUS) } else { ExitCode::FAILURE }
}

/// The commands that generate or simulate a node, or are its clients.
#[cfg(feature = "sim")]
fn development() -> Vec<Subcommand> {
    let mut commands = vec![
        Subcommand::new("new", build::new::run),
        Subcommand::new("check", check::run),
        Subcommand::new("generate", build::generate::run),
        Subcommand::new("synth", build::synth::run),
    ];
    commands.extend(dpu_builtin::kits().into_iter().flat_map(|kit| kit.commands));
    commands.extend([
        Subcommand::new("call", traffic::call::run),
        Subcommand::group("bench", "Measure the node", bench::benchmarks()),
        Subcommand::new("replay", traffic::replay::run),
        Subcommand::new("run", traffic::run::run),
        Subcommand::new("serve", traffic::serve::run),
    ]);
    commands
}

/// All commands, in the order of the help.
fn program() -> Subcommand {
    let mut commands = Vec::new();
    #[cfg(feature = "sim")]
    commands.extend(development());
    commands.extend([
        Subcommand::new("rmt", rmt::run),
        Subcommand::new("card", card::run),
        Subcommand::new("agent", agent::run::run),
        Subcommand::new("tenant", agent::tenant::run),
        Subcommand::new("manifest", agent::manifest::run),
        Subcommand::new("completions", process::completions::run),
    ]);
    let about = env!("CARGO_PKG_DESCRIPTION");
    let Subcommand { command, run } = Subcommand::group("dpu", about, commands);
    Subcommand { command: Flags::augment_args(command).version(env!("CARGO_PKG_VERSION")), run }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_arguments_are_consistent() {
        super::program().command.debug_assert();
    }
}
