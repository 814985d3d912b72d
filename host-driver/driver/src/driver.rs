//! What an accelerator does inside the agent.

use std::ops::Range;

use dpu_abi::sizes::Mtu;
use dpu_protocol::{Control, Reason, Refusal};
use serde_json::Value;

use crate::{Limits, Metrics, Quota, Saved, Window};

/// What a driver's methods give. A refusal goes to the client, and to the agent's log.
pub type Outcome<T = ()> = Result<T, Refusal>;

/// Tells tenants apart. One that is revoked and created again under its name has another.
pub type TenantId = [u8; 32];

/// A connection, and whose it is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    /// Its number, which the hardware sees in each request. A later connection may have it again.
    pub connection: u16,
    /// Its tenant.
    pub tenant: TenantId,
    /// The name by which people know that tenant.
    pub name: String,
    limits: Limits,
    pub(crate) slots: Range<u32>,
    pub(crate) mtu: Mtu,
}

impl Caller {
    #[doc(hidden)]
    pub fn new(
        (connection, slots, mtu): (u16, Range<u32>, Mtu),
        (tenant, name, limits): (TenantId, String, Limits),
    ) -> Self {
        Self { connection, tenant, name, limits, slots, mtu }
    }

    #[doc(hidden)]
    pub fn mtu(&self) -> Mtu {
        self.mtu
    }

    #[doc(hidden)]
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// What its tenant was allowed of `quota` when it connected; `None` if there is no limit.
    pub fn limit(&self, quota: &Quota) -> Option<u64> {
        quota.limit_in(&self.limits)
    }
}

/// Keeps an accelerator's state for connections and tenants, in the agent and in the hardware.
///
/// The agent makes a new driver when it starts and after each reset of the node, and calls it from
/// one thread, so no method may wait for long. No request passes through it.
#[allow(unused_variables)]
pub trait Driver: Send {
    /// Ends all that an earlier agent's clients left in the hardware. It comes before
    /// [`start`](Self::start), unless the node has been reset since, while their last requests are
    /// still draining. By default it disconnects every connection number.
    fn take_over(&mut self, window: &mut Window) -> Outcome {
        (0..window.sizes().queue_pairs).try_for_each(|it| self.disconnect(window, it as u16))
    }

    /// Makes the idle accelerator ready for its first connection. A reset does not clear a RAM, so
    /// it must erase whatever the hardware keeps for tenants.
    fn start(&mut self, window: &mut Window) -> Outcome {
        Ok(())
    }

    /// Gives all that the next agent's driver needs to go on. It is asked after each change, so keep
    /// it small. If it gives `None`, as it does by default, the next agent adopts nothing of the node.
    fn save(&self) -> Option<Saved> {
        None
    }

    /// Goes on from what an earlier agent's driver has [`saved`](Self::save), in place of
    /// [`take_over`](Self::take_over) and [`start`](Self::start). That agent had these `connections`,
    /// and their requests are running.
    ///
    /// If it was killed in a call, the hardware is ahead of `saved` by a part of that call. The call
    /// is then made again, or its connection is disconnected. But a hostile client need not repeat a
    /// control call, so take away any right that half of one could have left.
    ///
    /// After a refusal the agent starts the whole node afresh, with new drivers.
    fn adopt(&mut self, window: &mut Window, saved: &Saved, connections: &[u16]) -> Outcome {
        Ok(())
    }

    /// Sets up a connection that may call the accelerator, before its first request can arrive.
    ///
    /// After [`Reason::Exhausted`] the connection is made without this accelerator, if it has
    /// another. Any other refusal is that of the whole connection.
    fn connect(&mut self, window: &mut Window, caller: &Caller) -> Outcome {
        Ok(())
    }

    /// Does one of the [calls](crate::HostHalf::calls) of a connection that may call the
    /// accelerator, and gives the answer. [`Reason::Malformed`] also ends the session.
    fn control(&mut self, window: &mut Window, caller: &Caller, call: &Control) -> Outcome<Value> {
        Err(Reason::Unsupported.because("the accelerator's driver does not have this call"))
    }

    /// Erases what a connection number holds, once the node admits no more of its requests: it was
    /// released, its lease ran out, or its tenant was revoked.
    ///
    /// It is also called before a number is given out, since a reset does not clear a RAM. So it
    /// must accept a number that it does not know. After a refusal it is called again, and the
    /// number stays taken meanwhile.
    fn disconnect(&mut self, window: &mut Window, connection: u16) -> Outcome {
        Ok(())
    }

    /// Notes that the node holds no more requests of a connection that has been disconnected.
    fn drained(&mut self, connection: u16) {}

    /// Erases what revoked tenants hold. They have been disconnected. The same ones are named again
    /// and again, so it must cost little for a tenant that holds nothing.
    fn revoke(&mut self, window: &mut Window, tenants: &[TenantId]) -> Outcome {
        Ok(())
    }

    /// Goes on with what [`revoke`](Self::revoke) left unfinished, and tells how many things are
    /// still to do. It is called before each connection, and while it gives more than zero.
    fn tidy(&mut self, window: &mut Window) -> Outcome<usize> {
        Ok(0)
    }

    /// Adds to the agent's `/metrics`.
    fn metrics(&mut self, window: &mut Window, metrics: &mut Metrics) -> Outcome {
        Ok(())
    }

    /// Says what the idle accelerator still holds, and should not. That fails a simulation. Its
    /// clients may still be connected.
    fn leak(&mut self, window: &mut Window) -> Outcome<Option<String>> {
        Ok(None)
    }
}

/// The driver of an accelerator that keeps nothing for connections or tenants.
impl Driver for () {
    fn save(&self) -> Option<Saved> {
        Some(Saved::of(self))
    }
}
