//! A connection's place in its group.

use std::time::Duration;

use dpu_client_core::procedure::Subject;
use dpu_client_core::{Client, Connection, Control, ControlError, Status, Transport};
use dpu_protocol::{Reason, check_name};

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

pub fn join(connection: &Connection, name: &str, place: Membership) -> Result<(), ControlError> {
    check_name("group", name).map_err(|it| ControlError::Refused(Reason::Invalid.because(it)))?;
    connection.exclusively(|| {
        outlast_former_group(connection);
        connection.control(&place.call(name))?;
        connection.with_client(|client, _| place.take_up(client));
        Ok(())
    })
}

pub fn leave(connection: &Connection) -> Result<(), ControlError> {
    connection.exclusively(|| {
        let call = connection.with_client(resign);
        if connection.accelerators().iter().any(|name| name == abi::NAME) {
            connection.control(&call)?;
        }
        outlast_former_group(connection);
        Ok(())
    })
}

/// Waits until no collective is in flight for a group that the connection has left.
fn outlast_former_group(connection: &Connection) {
    connection.wait_until(|client| {
        client.states().get::<Group>().membership.is_some() || !client.is_busy(&SUBJECT)
    });
}
