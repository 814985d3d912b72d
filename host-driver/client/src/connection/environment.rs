//! The node and the credentials that a program uses unless it names others.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{ConnectError, ConnectOptions};

/// Has one address, or several between commas.
pub const NODE_VARIABLE: &str = "DPU_NODE";
/// Has the path of a tenant's credentials.
pub const CREDENTIALS_VARIABLE: &str = "DPU_CREDENTIALS";

/// A variable that is empty counts as one that is not set.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

impl ConnectOptions {
    /// The address in `DPU_NODE`.
    pub fn default_address() -> Result<String, ConnectError> {
        required(NODE_VARIABLE, "an address").map(|list| list.to_string_lossy().into())
    }

    /// The path in `DPU_CREDENTIALS`.
    pub fn default_credentials() -> Result<PathBuf, ConnectError> {
        required(CREDENTIALS_VARIABLE, "credentials").map(PathBuf::from)
    }
}

fn required(name: &str, what: &str) -> Result<OsString, ConnectError> {
    let advice = format!("give {what}, or start the program with `dpu run -- COMMAND`");
    variable(name).ok_or_else(|| ConnectError::BadOption(format!("{name} is not set; {advice}")))
}

/// The addresses in a list, of which there is always a first.
pub fn addresses(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

/// The same, if none is empty and none comes twice.
pub fn distinct_addresses(list: &str) -> Result<Vec<&str>, ConnectError> {
    let all = Vec::from_iter(addresses(list));
    if all.contains(&"") {
        return Err(ConnectError::BadOption(format!("the list `{list}` has an empty address")));
    }
    match all.iter().enumerate().find(|&(place, it)| all[..place].contains(it)) {
        Some((_, twice)) => {
            Err(ConnectError::BadOption(format!("the list of nodes has {twice} twice")))
        }
        None => Ok(all),
    }
}
