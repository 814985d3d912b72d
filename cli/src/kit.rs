//! Commands as values, so that the program can put them together.

use anyhow::Result;
use clap::{ArgMatches, Args, Command};

use crate::Common;

type Run = Box<dyn Fn(&ArgMatches, &Common) -> Result<()>>;

/// A command's arguments, and what it does with them.
pub struct Subcommand {
    pub command: Command,
    pub run: Run,
}

impl Subcommand {
    /// The comment on `A` is its line in the help.
    pub fn new<A: Args + 'static>(name: &'static str, run: fn(&A, &Common) -> Result<()>) -> Self {
        let command = A::augment_args(Command::new(name));
        Self {
            command,
            run: Box::new(move |matches, common| run(&A::from_arg_matches(matches)?, common)),
        }
    }

    /// One that only chooses among `members`.
    pub fn group(name: &'static str, about: &'static str, members: Vec<Self>) -> Self {
        let command =
            Command::new(name).about(about).subcommand_required(true).arg_required_else_help(true);
        let command = command.subcommands(members.iter().map(|it| it.command.clone()));
        let run = move |matches: &ArgMatches, common: &Common| {
            let (name, matches) = matches.subcommand().expect("one is required");
            let chosen = members.iter().find(|it| it.command.get_name() == name);
            (chosen.expect("clap knows no others").run)(matches, common)
        };
        Self { command, run: Box::new(run) }
    }
}

/// What a built-in accelerator adds to the `dpu` command.
#[cfg(feature = "sim")]
#[derive(Default)]
pub struct Kit {
    pub commands: Vec<Subcommand>,
    /// Those under `dpu bench`.
    pub benchmarks: Vec<Subcommand>,
    /// How another accelerator's benchmark can keep this one busy.
    pub neighbour: Option<dpu_workload::Neighbour>,
}
