//! Named arguments, whose places in a body the grant tells.

use dpu_abi::arguments::{ArgumentValue, Layout};
use dpu_protocol::handshake::Grant;

use super::CallError;

/// Writes the `arguments` of a request into its `body`. An unknown `accelerator` is refused later.
pub(super) fn place(
    grant: &Grant,
    accelerator: &str,
    arguments: &[(String, ArgumentValue)],
    body: &mut Vec<u8>,
) -> Result<(), CallError> {
    if arguments.is_empty() {
        return Ok(());
    }
    let Some(&(_, index)) = grant.accelerators.iter().find(|it| it.0 == accelerator) else {
        return Ok(());
    };
    let text = grant.arguments.iter().find(|it| it.0 == index).map_or("", |it| &it.1);
    let layout = Layout::parse(text);
    let place = |(name, value): &(String, _)| layout.place(name, value, body);
    arguments.iter().try_for_each(place).map_err(CallError::own)
}
