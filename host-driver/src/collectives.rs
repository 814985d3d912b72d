//! The calls of the reducer: groups, and their collectives.

use std::time::Duration;

use dpu_reduce_host::client::{self, Membership};

use crate::{Connection, ControlError, Element, Operator, Request, RequestError};

impl Connection {
    /// Joins the tenant's group of this name, which has `size` members, as the one of `rank`.
    ///
    /// It does not wait for the others: the first collective does, up to its deadline. The size is
    /// from 2 to 64, and ranks count from 0. A name has up to 64 letters, digits, `-`, `_` and `.`,
    /// and its case does not matter. A connection is in one group at most.
    ///
    /// A connection to several nodes joins on each, with a suffix such as `.2of4` that counts
    /// towards the name's length. All members must list the same nodes in the same order.
    ///
    /// ```
    /// # mod stand_in { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/stand_in.rs")); }
    /// # use dpu_host_driver::Operator;
    /// # let ((connection, _), rank) = (stand_in::connect(8), 0);
    /// // Each of four workers does this.
    /// connection.join_group("training", rank, 4)?;
    /// let mut gradient = [0.25, -1.5];
    /// connection.all_reduce_f32(Operator::Sum, &mut gradient)?;
    /// assert_eq!(gradient, [1.0, -6.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join_group(&self, name: &str, rank: usize, size: usize) -> Result<(), ControlError> {
        client::join(&self.0, name, Membership { rank, size })
    }

    /// Leaves its group, if it has one, as closing the connection does too.
    ///
    /// That breaks the group: the others' unfinished and later collectives fail with
    /// [`RequestError::MemberLost`], and its own with that or [`RequestError::NoGroup`]. Its name is
    /// then free for a new one.
    pub fn leave_group(&self) -> Result<(), ControlError> {
        client::leave(&self.0)
    }

    /// Replaces `values` by their [all-reduce](Request::all_reduce) over the group. After an error
    /// they are as they were.
    ///
    /// It copies them, and has the default deadline. For more control, [`call`](Self::call) a
    /// request.
    pub fn all_reduce_i32(
        &self,
        operator: Operator,
        values: &mut [i32],
    ) -> Result<(), RequestError> {
        let request = Request::all_reduce(operator, Element::I32);
        self.replace(request, values, i32::to_le_bytes, i32::from_le_bytes)
    }

    /// The same for floats, by the rules of [`Element`].
    pub fn all_reduce_f32(
        &self,
        operator: Operator,
        values: &mut [f32],
    ) -> Result<(), RequestError> {
        let request = Request::all_reduce(operator, Element::F32);
        self.replace(request, values, f32::to_le_bytes, f32::from_le_bytes)
    }

    fn replace<T: Copy>(
        &self,
        request: Request,
        values: &mut [T],
        encode: impl Fn(T) -> [u8; 4],
        decode: impl Fn([u8; 4]) -> T,
    ) -> Result<(), RequestError> {
        let input: Vec<u8> = values.iter().flat_map(|&value| encode(value)).collect();
        let ack = self.call(request.output(vec![0; input.len()]).input(input));
        ack.result?;
        let (words, _) = ack.output.as_deref().unwrap_or_default().as_chunks();
        values.iter_mut().zip(words).for_each(|(value, &word)| *value = decode(word));
        Ok(())
    }
}

/// The collectives of the group that the connection has joined.
///
/// All members must post the same ones in the same order. A connection runs its own one at a time,
/// in the order of their posting. Each succeeds or fails for all members, even if it is one
/// member's library that finds the fault.
impl Request {
    /// The most members that a group can have. The least is two.
    pub const MAX_GROUP_SIZE: usize = dpu_reduce_host::abi::MAX_MEMBERS;
    /// A collective's [`deadline`](Self::deadline), unless one is set.
    pub const DEFAULT_DEADLINE: Duration = client::DEFAULT_DEADLINE;
    /// The longest [`deadline`](Self::deadline).
    pub const MAX_DEADLINE: Duration = client::MAX_DEADLINE;

    /// Combines the members' inputs element by element, and gives all of them the result.
    ///
    /// ```
    /// # use dpu_host_driver::{Connection, Element, Operator, Request, RequestError};
    /// fn total(connection: &Connection, count: i32) -> Result<i32, RequestError> {
    ///     let request = Request::all_reduce(Operator::Sum, Element::I32);
    ///     let ack = connection.call(request.input(count.to_le_bytes().to_vec()).output(vec![0; 4]));
    ///     ack.result?;
    ///     Ok(i32::from_le_bytes(ack.output.unwrap()[..].try_into().unwrap()))
    /// }
    /// ```
    pub fn all_reduce(operator: Operator, element: Element) -> Self {
        Self(client::all_reduce(operator, element))
    }

    /// Gives the same sums as [`all_reduce`](Self::all_reduce), but blocks of 1 KiB that are
    /// zero travel neither way. The other blocks of the input are copied.
    pub fn sparse_all_reduce(element: Element) -> Self {
        Self(client::sparse_all_reduce(element))
    }

    /// As [`all_reduce`](Self::all_reduce), but only the member of rank `root` gets the result. The
    /// others need no output, and their result is empty.
    pub fn reduce(operator: Operator, element: Element, root: usize) -> Self {
        Self(client::reduce(operator, element, root))
    }

    /// As [`all_reduce`](Self::all_reduce), but each member gets only its own piece of the result.
    ///
    /// An input is as many equal pieces as the group has members, by rank. An output needs room for
    /// one.
    pub fn reduce_scatter(operator: Operator, element: Element) -> Self {
        Self(client::reduce_scatter(operator, element))
    }

    /// Ends once all members have posted it. It needs no buffers.
    pub fn barrier() -> Self {
        Self(client::barrier())
    }

    /// Gives the input of the member of rank `root` to all others, whose outputs must have exactly
    /// its length. They need no input. The root needs no output, and its result is empty.
    pub fn broadcast(root: usize) -> Self {
        Self(client::broadcast(root))
    }

    /// Gives all members their inputs end to end, by rank. The inputs must have one length.
    pub fn all_gather() -> Self {
        Self(client::all_gather())
    }

    /// Sums the members' [`KeyCount`](crate::KeyCount)s by key, for the member of rank `root`. The inputs may differ
    /// in length.
    ///
    /// The result is in no order. A key for which the node's table has no room comes more than
    /// once, so add its counts up, and lend an output as long as all inputs together.
    pub fn merge(root: usize) -> Self {
        Self(client::merge(root))
    }

    /// Sets how long the other members have to post the collective too. Once any member's deadline
    /// has passed, it fails with [`DeadlineMissed`](crate::RequestError::DeadlineMissed). Other
    /// requests ignore it.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self(client::with_deadline(self.0, deadline))
    }
}
