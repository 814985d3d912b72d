//! What a pool needs of a request: to look at it, to refuse it, and to make it a second time.

use std::ops::Range;
use std::time::Duration;

use super::request::Part;
use super::{Ack, CallError, Request, RequestId};

/// All of a request but its buffers, which its ack gives back.
pub struct Recipe {
    bare: Request,
    /// Those of its input and its output.
    ranges: [Option<Range<usize>>; 2],
    spares_input: bool,
}

impl Request {
    pub fn accelerator(&self) -> &str {
        &self.accelerator
    }

    /// Its body as it was given, which its procedure may yet add to.
    pub fn given_body(&self) -> &[u8] {
        &self.body
    }

    /// The ack of a request that is never posted. A flaw of its own comes before `error`.
    pub fn refuse(self, error: CallError) -> Ack {
        let [input, output] = [self.input, self.output].map(|part| Some(part?.buffer));
        let (id, result) = (RequestId(0), Err(self.flaw.unwrap_or(error)));
        Ack { id, result, diagnosis: None, input, output, latency: Duration::ZERO, credit: None }
    }

    /// The same without its buffers, if its procedure can be copied.
    pub fn bare_copy(&self) -> Option<Self> {
        Some(Self {
            accelerator: self.accelerator.clone(),
            body: self.body.clone(),
            arguments: self.arguments.clone(),
            input: None,
            output: None,
            flaw: self.flaw.clone(),
            procedure: self.procedure.copy()?,
        })
    }

    pub(crate) fn lent_bytes(&self) -> usize {
        [&self.input, &self.output].into_iter().flatten().map(|part| part.range.len()).sum()
    }

    pub(crate) fn recipe(&self) -> Option<Recipe> {
        let parts = [&self.input, &self.output].map(Option::as_ref);
        let places = parts.map(|it| Some(it?.buffer.get(it?.range.clone())?.as_ptr_range()));
        // C and Python can lend the same memory twice.
        let overlaps = matches!(places, [Some(one), Some(other)] if one.start < other.end && other.start < one.end);
        let ranges = parts.map(|part| Some(part?.range.clone()));
        Some(Recipe { bare: self.bare_copy()?, ranges, spares_input: !overlaps })
    }
}

impl Recipe {
    pub fn accelerator(&self) -> &str {
        self.bare.accelerator()
    }

    /// Whether a part of a result leaves the input as it was.
    pub fn spares_input(&self) -> bool {
        self.spares_input
    }

    /// The request again, with the buffers of its `ack`, unless the device has withheld one.
    pub fn remake(&self, ack: &mut Ack) -> Option<Request> {
        let (bare, buffers) = (self.bare.bare_copy()?, [&mut ack.input, &mut ack.output]);
        if buffers
            .iter()
            .zip(&self.ranges)
            .any(|(buffer, range)| buffer.is_some() != range.is_some())
        {
            return None;
        }
        let [input, output] = buffers.map(Option::take);
        let part = |buffer: Option<_>, at: usize| {
            Some(Part { buffer: buffer?, range: self.ranges[at].clone()? })
        };
        Some(Request { input: part(input, 0), output: part(output, 1), ..bare })
    }
}
