//! `dpu completions`.

use std::env;
use std::path::Path;

use anyhow::Result;
use clap_complete::Shell;
use dpu_cli::{Common, console};
use serde_json::json;

/// Print the script with which a shell completes these commands
#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let mut command = crate::commands::program().command;
    let name = program_name().unwrap_or_else(|| command.get_name().to_owned());
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, &name, &mut script);
    // For Bash, clap_complete 4.6 spells a hyphen in the name in two ways, which then never match.
    let [wrong, right] = ["__subcmd__", "__"].map(|hyphen| name.replace('-', hyphen));
    let script = String::from_utf8(script)?.replace(&wrong, &right);
    if common.json {
        console::print(json!({ "shell": arguments.shell.to_string(), "script": script }))
    } else {
        console::print(script.trim_end())
    }
}

/// A crate with a node of its own has this command line under its own name. The name goes into the
/// script unquoted, so only a plain one will do.
fn program_name() -> Option<String> {
    let program = env::args_os().next()?;
    let name = Path::new(&program).file_name()?.to_str()?;
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    is_plain.then(|| name.to_owned())
}
