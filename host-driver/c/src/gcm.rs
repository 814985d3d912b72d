//! AES-GCM's functions.

use std::ffi::c_void;

use dpu_host_driver::{Request, RequestError};

use super::*;

pub const DPU_ENCRYPT: u32 = 1;
pub const DPU_DECRYPT: u32 = 2;
pub const DPU_AES_GCM_TAG_BYTES: usize = 16;
const _: () = assert!(DPU_AES_GCM_TAG_BYTES == aes::GCM_TAG_BYTES);

/// Encrypting gives the ciphertext and then its tag, which is the input for decrypting. Never
/// encrypt twice with one key and IV. The associated data is copied; the rest is as in dpu_request.
///
/// The node decrypts into a buffer that the library owns. That is copied to the output after a good
/// tag. After DPU_ERROR_TAG or any other error it is wiped, and the output is untouched.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_aes_gcm_request {
    pub size: usize,
    /// DPU_ENCRYPT or DPU_DECRYPT.
    pub direction: u32,
    pub iv: [u8; 12],
    pub associated: *const c_void,
    pub associated_length: usize,
    pub input: *const c_void,
    pub input_length: usize,
    pub output: *mut c_void,
    pub output_capacity: usize,
    pub context: *mut c_void,
}

impl dpu_aes_gcm_request {
    unsafe fn convert(self, handle: &dpu_connection) -> Result<Request, Failure> {
        // SAFETY: the caller's; C leaves the input and the output alone until the ack.
        let (request, input, output) = unsafe {
            (
                self.without_buffers()?,
                Foreign::new(self.input, self.input_length, "the input")?,
                Foreign::new(self.output, self.output_capacity, "the output")?,
            )
        };
        Ok(request.input(handle.input(input)?).output(handle.output(output)?))
    }

    pub unsafe fn without_buffers(self) -> Result<Request, Failure> {
        let start = match self.direction {
            DPU_ENCRYPT => Request::aes_gcm_encrypt,
            DPU_DECRYPT => Request::aes_gcm_decrypt,
            _ => return Err(Failure::argument("the direction must be DPU_ENCRYPT or DPU_DECRYPT")),
        };
        if u32::try_from(self.associated_length).is_err() {
            return Err(RequestError::BufferTooLong(self.associated_length).into());
        }
        // SAFETY: the caller's.
        let associated = unsafe {
            Foreign::new(self.associated, self.associated_length, "the associated data")?
        };
        Ok(start(self.iv, associated.as_ref().to_vec()))
    }
}

/// As dpu_load_aes_key, for AES-GCM. A connection's first key decides its mode, and the agent
/// refuses a key for the other. Never use one key in both: counter mode would reveal GCM's hash
/// key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_load_aes_gcm_key(
    connection: *mut dpu_connection,
    key: *const c_void,
    length: usize,
) -> Status {
    // SAFETY: the caller's.
    unsafe { load_key(connection, key, length, Nodes::load_aes_gcm_key) }
}

/// As dpu_call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_aes_gcm_call(
    connection: *mut dpu_connection,
    request: *const dpu_aes_gcm_request,
    length: *mut usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        Ok(handle.call(read(request, "the request")?.convert(handle)?, length))
    })
}

/// As dpu_async_post_req.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_aes_gcm_post(
    connection: *mut dpu_connection,
    request: *const dpu_aes_gcm_request,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, given) = (dpu_connection::get(connection)?, read(request, "the request")?);
        handle.post(given.convert(handle)?, given.context)?;
        Ok(DPU_OK)
    })
}
