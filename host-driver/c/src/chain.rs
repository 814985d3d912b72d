//! The functions for chains.

use std::ffi::{c_char, c_void};

use dpu_abi::raap::{MAX_BODY_BYTES, MAX_STEPS};

use super::gcm::dpu_aes_gcm_request;
use super::*;

/// The arguments of one step, which are copied. A step that is not named gets none.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_step {
    pub size: usize,
    pub accelerator: *const c_char,
    pub body: *const c_void,
    pub body_length: usize,
    /// If it is not null, it stands for the three fields above. Only its direction, IV and
    /// associated data count. The chain's output is untouched unless the tag is good.
    pub aes_gcm: *const dpu_aes_gcm_request,
}

impl dpu_step {
    unsafe fn convert(self) -> Result<Request, Failure> {
        if self.body_length > MAX_BODY_BYTES {
            return Err(RequestError::BodyTooLong(self.body_length).into());
        }
        // SAFETY: the caller's.
        unsafe {
            if !self.aes_gcm.is_null() {
                return read(self.aes_gcm, "a step's AES-GCM request")?.without_buffers();
            }
            let request = Request::new(text(self.accelerator, "a step's accelerator")?.to_owned());
            Ok(request.body(Foreign::new(self.body, self.body_length, "a step's body")?.as_ref()))
        }
    }
}

/// The array's elements are as large as its first one says.
unsafe fn with_steps(
    mut request: Request,
    steps: *const dpu_step,
    count: usize,
) -> Result<Request, Failure> {
    if count > MAX_STEPS {
        return Err(Failure::argument(format!("a chain has {MAX_STEPS} steps at most")));
    }
    for index in 0..count {
        // SAFETY: the caller's.
        request = request.step(unsafe {
            let step = steps.byte_add(index * size_of_given(steps, "the steps")?);
            read(step, "a step")?.convert()?
        });
    }
    Ok(request)
}

/// As dpu_call, for a chain, with the arguments of `count` of its steps. A failure has the status
/// that the step alone would give, and dpu_last_error names the step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_chain_call(
    connection: *mut dpu_connection,
    request: *const dpu_request,
    steps: *const dpu_step,
    count: usize,
    length: *mut usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        let request = read(request, "the request")?.convert(handle)?;
        Ok(handle.call(with_steps(request, steps, count)?, length))
    })
}

/// The same as dpu_async_post_req.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_chain_post(
    connection: *mut dpu_connection,
    request: *const dpu_request,
    steps: *const dpu_step,
    count: usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, given) = (dpu_connection::get(connection)?, read(request, "the request")?);
        handle.post(with_steps(given.convert(handle)?, steps, count)?, given.context)?;
        Ok(DPU_OK)
    })
}
