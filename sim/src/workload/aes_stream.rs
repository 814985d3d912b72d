//! Sends a stream of any length through AES-CTR, in bounded memory.

use std::collections::VecDeque;
use std::io::{Read, Write};

use dpu_host_driver::transport::Mtu;
use dpu_host_driver::{Request, RequestId};

use super::meter::Meter;
use super::{Totals, WorkloadError, reclaim, result_length};
use crate::world::{ConnectOptions, World};

const BLOCK_BYTES: usize = 16;
/// The size of every request but the last.
const REQUEST_BYTES: usize = 8 << 20;
/// Enough to keep the link busy while one request is being replaced.
const IN_FLIGHT: usize = 3;

/// One stream's key and first counter block.
pub struct AesStream<'a> {
    key: &'a [u8],
    iv: [u8; 16],
}

/// A part of the stream that has been posted, and not yet written out.
struct Piece {
    id: RequestId,
    length: usize,
    /// The input and the result, once the request has finished.
    buffers: Option<[Vec<u8>; 2]>,
}

impl<'a> AesStream<'a> {
    /// `key` has 16 or 32 bytes.
    pub fn new(key: &'a [u8], iv: [u8; 16]) -> Self {
        Self { key, iv }
    }

    /// Connects a client, and encrypts all of `input` to `output`. Even an empty input makes a
    /// request. `progress` is told, every so often, how many bytes the node has written.
    pub fn run(
        &self,
        world: &mut World,
        mtu: Mtu,
        mut input: impl Read,
        mut output: impl Write,
        progress: impl FnMut(u64),
    ) -> Result<Totals, WorkloadError> {
        let client =
            world.connect(&ConnectOptions { credits: IN_FLIGHT, mtu, ..<_>::default() })?;
        world.load_aes_key(client, self.key)?;
        world.settle()?;

        let (mut meter, mut totals) = (Meter::start(world, progress), Totals::default());
        let mut spare = vec![[Vec::new(), Vec::new()]; IN_FLIGHT];
        let mut pieces = VecDeque::<Piece>::new();
        let (mut offset, mut at_end) = (0, false);
        loop {
            while !at_end && let Some([mut text, mut result]) = spare.pop() {
                let length = read_piece(&mut input, &mut text)?;
                at_end = length < REQUEST_BYTES;
                if length > 0 || offset == 0 {
                    result.resize(length, 0);
                    let request = Request::aes_ctr(self.counter_at(offset));
                    let id = world.async_post_req(client, request.input(text).output(result));
                    pieces.push_back(Piece { id, length, buffers: None });
                    offset += length as u64;
                }
            }

            let Some((_, ack)) = meter.next_ack(world)? else { break };
            let actual = result_length(world, &ack)?;
            let piece = pieces.iter_mut().find(|piece| piece.id == ack.id);
            let piece = piece.expect("every ack answers a request that was posted");
            if actual != piece.length {
                return Err(WorkloadError::Length { expected: piece.length, actual });
            }
            piece.buffers = Some([ack.input, ack.output].map(reclaim));

            // Requests finish in any order, and the stream is written in its own.
            while let Some([text, result]) = pieces.front_mut().and_then(|it| it.buffers.take()) {
                pieces.pop_front();
                output.write_all(&result).map_err(WorkloadError::Write)?;
                totals.add(result.len());
                spare.push([text, result]);
            }
        }
        output.flush().map_err(WorkloadError::Write)?;
        Ok(totals)
    }

    fn counter_at(&self, offset: u64) -> [u8; 16] {
        let blocks = u128::from(offset / BLOCK_BYTES as u64);
        u128::from_be_bytes(self.iv).wrapping_add(blocks).to_be_bytes()
    }
}

/// Reads a whole request's worth, however few bytes a pipe gives at a time.
fn read_piece(input: impl Read, text: &mut Vec<u8>) -> Result<usize, WorkloadError> {
    text.clear();
    text.reserve_exact(REQUEST_BYTES);
    input.take(REQUEST_BYTES as u64).read_to_end(text).map_err(WorkloadError::Read)
}
