//! Sends a stream of any length through AES-CTR, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use dpu_client_core::transport::Access;
use dpu_client_core::{Buffer, RequestId};
use dpu_workload::{Target, Totals, WorkloadError, reclaim, writable};

use crate::abi::{BLOCK_BYTES, Mode};
use crate::client;

/// One stream's key and first counter block.
pub struct AesStream<'a> {
    /// 16 or 32 bytes.
    pub key: &'a [u8],
    pub iv: [u8; 16],
}

/// A part of the stream that has been posted, and not yet written out.
struct Piece {
    id: RequestId,
    length: usize,
    /// The input and the result, once the request has finished.
    buffers: Option<[Buffer; 2]>,
}

impl AesStream<'_> {
    /// Connects a client, and encrypts all of `input` to `output`. Even an empty input makes a
    /// request.
    pub fn run(
        &self,
        target: &mut dyn Target,
        mut input: &mut dyn Read,
        output: &mut dyn Write,
    ) -> Result<Totals, WorkloadError> {
        let (request_bytes, in_flight) = target.stream_shape();
        let client = target.connect(in_flight, &[client::load_key(Mode::Ctr, self.key)])?;
        let mut spare = Vec::new();
        for _ in 0..in_flight {
            let [mut text, mut result] = [(); 2].map(|()| Buffer::from(vec![0; request_bytes]));
            target.register(client, &mut text, Access::RemoteRead)?;
            target.register(client, &mut result, Access::RemoteWrite)?;
            spare.push([text, result]);
        }
        target.start()?;

        let (mut pieces, mut totals) = (VecDeque::<Piece>::new(), Totals::default());
        let (mut offset, mut at_end) = (0, false);
        loop {
            while !at_end && let Some([mut text, result]) = spare.pop() {
                let length = fill(&mut input, writable(&mut text)).map_err(WorkloadError::Read)?;
                at_end = length < request_bytes;
                if length > 0 || offset == 0 {
                    let request = client::ctr(self.counter_at(offset));
                    let request = request.input_range(text, 0..length);
                    let id = target.post(client, request.output_range(result, 0..length));
                    pieces.push_back(Piece { id, length, buffers: None });
                    offset += length as u64;
                }
            }

            let Some((_, ack)) = target.next_ack()? else { break };
            let actual = ack.result.map_err(|cause| target.explain(cause))?;
            let piece = pieces.iter_mut().find(|piece| piece.id == ack.id);
            let piece = piece.expect("every ack answers a request that was posted");
            if actual != piece.length {
                return Err(WorkloadError::Length { expected: piece.length, actual });
            }
            piece.buffers = Some([ack.input, ack.output].map(reclaim));

            // Requests finish in any order, and the stream is written in its own.
            while let Some(Piece { length, buffers: Some([text, result]), .. }) =
                pieces.pop_front_if(|piece| piece.buffers.is_some())
            {
                output.write_all(&result[..length]).map_err(WorkloadError::Write)?;
                totals.add(length);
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
fn fill(mut input: impl Read, text: &mut [u8]) -> io::Result<usize> {
    let mut length = 0;
    while length < text.len() {
        match input.read(&mut text[length..]) {
            Ok(0) => break,
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(length)
}
