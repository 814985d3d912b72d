//! A long request in counter mode, spread over a connection's stripes. GCM's hash runs through the
//! whole text, so its requests stay whole.

use dpu_client_core::procedure::{Division, Loan, Procedure, Sliced};
use dpu_client_core::transport::Access;
use dpu_client_core::{Ack, Buffer};
use hdl_gen::Bundle;

use crate::abi::Arguments;
use crate::client::ctr;

const BLOCK_BYTES: usize = 16;
/// Shares are multiples of this, but for the last. Shorter ones would gain too little for their requests.
const SHARE_UNIT: usize = 64 << 10;

pub struct Ctr;

impl Procedure for Ctr {
    /// A request that will fail stays whole, and so fails as on any connection.
    fn stripe(&self, stripes: usize, body: &[u8], lent: &mut [Loan; 2]) -> Option<Division> {
        let first = Arguments::from_bytes(body)?.counter;
        let length = lent[0].bytes().ok()?.len();
        let is_sound =
            body == Arguments::ctr(first).to_bytes() && lent[1].bytes_mut().ok()?.len() >= length;
        if !is_sound || length < 2 * SHARE_UNIT {
            return None;
        }
        let share_bytes = length.div_ceil(stripes).next_multiple_of(SHARE_UNIT);
        let starts = (0..length).step_by(share_bytes);
        let lengths = starts.clone().map(|start| share_bytes.min(length - start));
        let [input, output] = std::mem::take(lent);
        let (input, inputs) = Sliced::cut(input, Access::RemoteRead, lengths.clone());
        let (output, outputs) = Sliced::cut(output, Access::RemoteWrite, lengths);

        let share = |(start, (input, output)): (usize, (Buffer, Buffer))| {
            let counter = u128::from_be_bytes(first).wrapping_add((start / BLOCK_BYTES) as u128);
            ctr(counter.to_be_bytes()).input(input).output(output)
        };
        let unite = move |acks: Vec<Ack>| {
            // Each slice goes with its ack, and the buffers rejoin only after the last.
            let results = Vec::from_iter(acks.into_iter().map(|ack| ack.result));
            (results.into_iter().sum(), [input, output].map(|it| Some(it.rejoin()?.buffer)))
        };
        let shares = starts.zip(inputs.into_iter().zip(outputs)).map(share).collect();
        Some(Division { shares, unite: Box::new(unite) })
    }
}
