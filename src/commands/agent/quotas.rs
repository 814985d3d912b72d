//! The flags of `dpu tenant` that set the accelerators' quotas: `--quota`, and the built-in ones' own.

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use dpu_cli::{usage, values};
use dpu_driver::{Limits, Quota};
use dpu_hw::{Builtins, QuotaFlag};

/// The key of each quota that is to change, and its limit, or `None` for its default. Only an update
/// has the flags that lift one.
pub struct Changes<const IS_UPDATE: bool>(Vec<(String, Option<u64>)>);

fn flags() -> impl Iterator<Item = QuotaFlag> {
    dpu_builtin::List::ALL.iter().flat_map(|builtin| builtin.quota_flags).copied()
}

/// The heading of a quota's column.
pub fn heading(quota: &Quota) -> &'static str {
    flags().find(|flag| flag.quota == *quota).map_or(quota.key, |flag| flag.heading)
}

impl<const IS_UPDATE: bool> Changes<IS_UPDATE> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What changes a tenant's limits, if all the keys are among the `known`.
    pub fn resolve(&self, known: &[Quota]) -> Result<impl FnOnce(&mut Limits)> {
        let mut changes = Vec::new();
        for (key, limit) in &self.0 {
            let Some(quota) = known.iter().find(|quota| quota.key == key) else {
                let known = known.iter().map(|it| format!("\n  {}: {}", it.key, it.meaning));
                let known = String::from_iter(known);
                return Err(usage(format!("there is no quota {key:?}, only these:{known}")));
            };
            changes.push((key.clone(), limit.filter(|&it| Some(it) != quota.default)));
        }
        Ok(|limits: &mut Limits| {
            for (key, limit) in changes {
                limits.remove(&key);
                limits.extend(limit.map(|limit| (key, limit)));
            }
        })
    }
}

impl<const IS_UPDATE: bool> Args for Changes<IS_UPDATE> {
    fn augment_args(mut command: Command) -> Command {
        for QuotaFlag { quota, name, value_name, parse, .. } in flags() {
            let default = quota.default.map_or("all".into(), |limit| limit.to_string());
            let help = format!("{} [for a new tenant: {default}]", quota.meaning);
            let flag = Arg::new(name).long(name).value_name(value_name).value_parser(parse);
            command = command.arg(flag.help(help));
            if IS_UPDATE && quota.default.is_none() {
                let lift = Arg::new(quota.key).long(format!("no-{name}")).conflicts_with(name);
                command =
                    command.arg(lift.action(ArgAction::SetTrue).help(format!("Lift --{name}")));
            }
        }
        let any = Arg::new("quota").long("quota").value_name("KEY=LIMIT").action(ArgAction::Append);
        let help =
            "Any accelerator's quota, by its key in tenants.json; the limit may be `default`";
        command.arg(any.value_parser(assignment).help(help))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const IS_UPDATE: bool> FromArgMatches for Changes<IS_UPDATE> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut changes = Vec::from_iter(matches.get_many("quota").into_iter().flatten().cloned());
        for QuotaFlag { quota, name, .. } in flags() {
            let limit = matches.get_one(name).copied();
            if limit.is_some()
                || IS_UPDATE && quota.default.is_none() && matches.get_flag(quota.key)
            {
                changes.push((quota.key.into(), limit));
            }
        }
        Ok(Self(changes))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|changes| *self = changes)
    }
}

fn assignment(text: &str) -> Result<(String, Option<u64>), &'static str> {
    let text = text.to_ascii_lowercase();
    let (key, limit) = text.split_once('=').ok_or("expected KEY=LIMIT, such as max_secrets=8")?;
    let limit = (limit.trim() != "default").then(|| values::size(limit)).transpose();
    let limit = limit.map_err(|_| "the limit is a whole number such as 8 or 4KiB, or `default`")?;
    Ok((key.trim().into(), limit))
}
