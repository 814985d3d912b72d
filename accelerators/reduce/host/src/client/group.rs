//! A connection's place in its group.

use std::time::Duration;

use dpu_client_core::procedure::Subject;
use dpu_client_core::{Client, Connection, Control, ControlError, Status, Transport};
use dpu_protocol::{Reason, Refusal, check_name};

use crate::abi;

/// All collectives have this one, since a member takes part in one round at a time.
pub(super) const SUBJECT: Subject = Subject { accelerator: abi::NAME, key: Vec::new() };

/// The place in a group that the agent has given a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    /// Its number among the members, from 0.
    pub rank: usize,
    /// How many members the group has.
    pub size: usize,
}

/// What a client keeps. It counts its rounds as the node does.
#[derive(Default)]
pub(super) struct Group {
    pub membership: Option<Membership>,
    pub next_round: u32,
}

impl Membership {
    /// The control call that asks for this place in the tenant's group `name`.
    pub fn call(self, name: &str) -> Control {
        let call = Control::new(abi::NAME, abi::JOIN).with("name", name);
        call.with("rank", self.rank).with("size", self.size)
    }

    /// Takes the place up, once the agent has given it.
    ///
    /// # Panics
    ///
    /// If a collective of an earlier group has not ended. Its resend could count in the new one.
    pub fn take_up(self, client: &mut Client<impl Transport + ?Sized>) {
        assert!(!client.is_busy(&SUBJECT), "a collective of the former group has not ended");
        *client.states().get() = Group { membership: Some(self), next_round: 0 };
    }
}

/// Starts no more rounds, and gives the control call that ends the one in flight.
pub fn resign(client: &mut Client<impl Transport + ?Sized>, now: Duration) -> Control {
    client.states().get::<Group>().membership = None;
    client.withdraw(&SUBJECT, &Status::MemberLost.into(), now);
    Control::new(abi::NAME, abi::LEAVE)
}

/// Joins on each of the connection's nodes, or on none.
pub fn join(connection: &Connection, name: &str, place: Membership) -> Result<(), ControlError> {
    let nodes = connection.nodes();
    let invalid = |problem| ControlError::Refused(Reason::Invalid.because(problem));
    // Members whose lists of nodes differ thus never meet, and cannot add up different stretches.
    let suffix = |node: usize| match nodes.len() {
        1 => String::new(),
        count => format!(".{}of{count}", node + 1),
    };
    check_name("group", name).map_err(invalid)?;
    let longest = suffix(nodes.len() - 1);
    check_name("group", &format!("{name}{longest}"))
        .map_err(|it| invalid(format!("{it}; with these nodes that includes `{longest}`")))?;
    connection.exclusively(|| {
        // The first node comes last, since its membership lets collectives be divided.
        for (index, node) in nodes.iter().enumerate().rev() {
            outlast_former_group(node);
            if let Err(error) = node.control(&place.call(&format!("{name}{}", suffix(index)))) {
                nodes[index + 1..].iter().for_each(|joined| drop(leave_node(joined)));
                return Err(at_node(connection.address_of(index), error));
            }
            node.with_client(|client, _| place.take_up(client));
        }
        Ok(())
    })
}

/// Leaves on each node. A further one that is lost has no group left to leave.
pub fn leave(connection: &Connection) -> Result<(), ControlError> {
    connection.exclusively(|| {
        let leave = |(index, node): (usize, &Connection)| match leave_node(node) {
            Err(_) if index > 0 && node.error().is_some() => Ok(()),
            outcome => outcome.map_err(|error| at_node(connection.address_of(index), error)),
        };
        Vec::from_iter(connection.nodes().into_iter().enumerate().map(leave)).into_iter().collect()
    })
}

fn leave_node(node: &Connection) -> Result<(), ControlError> {
    let call = node.with_client(resign);
    if node.accelerators().iter().any(|name| name == abi::NAME) {
        node.control(&call)?;
    }
    outlast_former_group(node);
    Ok(())
}

/// Adds which of several nodes it was.
fn at_node(address: Option<&str>, mut error: ControlError) -> ControlError {
    use ControlError::{Ended, Lost, Refused};
    if let (
        Some(address),
        Lost(text) | Refused(Refusal { message: text, .. }) | Ended(Refusal { message: text, .. }),
    ) = (address, &mut error)
    {
        *text = format!("{text} (node {address})");
    }
    error
}

/// Waits until no collective is in flight for a group that the connection has left.
fn outlast_former_group(connection: &Connection) {
    connection.wait_until(|client| {
        client.states().get::<Group>().membership.is_some() || !client.is_busy(&SUBJECT)
    });
}
