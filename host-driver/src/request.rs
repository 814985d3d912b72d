//! What goes into a connection.

use std::borrow::Cow;
use std::ops::Range;

use crate::{ArgumentValue, Buffer};

/// A call of an accelerator. It owns its buffers, and its [`Ack`](crate::Ack) gives them back.
///
/// ```
/// # use dpu_host_driver::Request;
/// let text = b"to be shouted".to_vec();
/// let request = Request::new("upper").output(vec![0; text.len()]).input(text);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Request(pub(crate) dpu_client_core::Request);

impl Request {
    /// A call of the accelerator of this name, so far with no body and no buffers.
    pub fn new(accelerator: impl Into<Cow<'static, str>>) -> Self {
        Self(match accelerator.into() {
            name if name == dpu_kv_host::abi::NAME => dpu_kv_host::client::request(),
            name => dpu_client_core::Request::new(name),
        })
    }

    /// Sets the accelerator's arguments, which travel inside the request: at most 200 bytes.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self(self.0.body(body))
    }

    /// Gives a core the argument that its configuration calls `name`, as in `.argument("gain", 3)`.
    /// Those that are not given are zero, or what the [`body`](Self::body) has in their place.
    pub fn argument(self, name: impl Into<String>, value: impl Into<ArgumentValue>) -> Self {
        Self(self.0.argument(name, value))
    }

    /// Gives one step of a chain its arguments: those of `step`, a request for that accelerator which
    /// has no buffers. A step that is not named gets none.
    ///
    /// ```
    /// # use dpu_host_driver::Request;
    /// let request = Request::new("seal")
    ///     .step(Request::new("deflate").body([1]))
    ///     .step(Request::aes_gcm_encrypt(*b"twelve bytes", []));
    /// ```
    pub fn step(self, step: Self) -> Self {
        Self(self.0.step(step.0))
    }

    /// Lends the input, of less than 4 GiB. The node can only read it.
    pub fn input(self, buffer: impl Into<Buffer>) -> Self {
        Self(self.0.input(buffer))
    }

    /// Lends `range` of a buffer as the input.
    pub fn input_range(self, buffer: impl Into<Buffer>, range: Range<usize>) -> Self {
        Self(self.0.input_range(buffer, range))
    }

    /// Lends room for the result, of less than 4 GiB. The node can only write it.
    pub fn output(self, buffer: impl Into<Buffer>) -> Self {
        Self(self.0.output(buffer))
    }

    /// Lends `range` of a buffer as room for the result.
    pub fn output_range(self, buffer: impl Into<Buffer>, range: Range<usize>) -> Self {
        Self(self.0.output_range(buffer, range))
    }
}

#[doc(hidden)]
impl From<Request> for dpu_client_core::Request {
    fn from(request: Request) -> Self {
        request.0
    }
}
