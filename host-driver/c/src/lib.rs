//! The client of a DPU-Direct node, as a C library.
//!
//! `tests/header.rs` generates `include/dpu_client.h` from the public items. Their comments are the
//! manual for C.

#![allow(unsafe_code, reason = "all of it is a C interface")]
#![allow(non_camel_case_types, reason = "the names are those of the header")]
#![allow(clippy::missing_safety_doc, reason = "pointers are null, or as the header describes")]

mod arguments;
mod chain;
mod collective;
mod dma_buf;
mod gcm;
mod kv;
mod kv_items;
mod pool;
mod regions;
mod simulation;
mod status;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use dpu_aes_host::abi as aes;
use dpu_host_driver::{
    Ack, Buffer, ConnectOptions, Connection, ControlError, Request, RequestError, RequestId,
};
use hdl_gen::{Bundle, U};

use arguments::*;
use pool::Nodes;
use status::*;

/// A role of registered memory: the node may read it.
pub const DPU_INPUT: u32 = 1;
/// The node may write it.
pub const DPU_OUTPUT: u32 = 2;

/// The length of what dpu_aes_ctr_body makes.
pub const DPU_AES_CTR_BODY_BYTES: usize = 24;
const _: () = assert!(DPU_AES_CTR_BODY_BYTES == aes::Arguments::BYTES);

pub struct dpu_connection {
    nodes: Nodes,
    /// The context of each posted request, as an address.
    contexts: Mutex<HashMap<RequestId, usize>>,
    /// Those of its options.
    flags: u64,
    dma_bufs: RwLock<dma_buf::DmaBufs>,
}

pub struct dpu_registration(#[expect(dead_code, reason = "it is kept for its end")] Box<dyn Send>);

impl dpu_connection {
    fn into_raw(nodes: impl Into<Nodes>, flags: u64) -> *mut Self {
        let (contexts, dma_bufs) = Default::default();
        Box::into_raw(Box::new(Self { nodes: nodes.into(), contexts, flags, dma_bufs }))
    }

    unsafe fn get<'a>(pointer: *const Self) -> Result<&'a Self, Failure> {
        // SAFETY: it is not null, so it came from `into_raw` and has not been freed.
        Ok(unsafe { not_null(pointer, "the connection")?.as_ref() })
    }

    fn contexts(&self) -> MutexGuard<'_, HashMap<RequestId, usize>> {
        self.contexts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The registration lasts for as long as the buffer.
    fn register(&self, mut buffer: Buffer, roles: u32) -> Result<Buffer, Failure> {
        if !(DPU_INPUT..=DPU_INPUT | DPU_OUTPUT).contains(&roles) {
            return Err(Failure::argument("the roles must be DPU_INPUT, DPU_OUTPUT or both"));
        }
        if roles & DPU_INPUT != 0 {
            self.connection()?.register_input(&mut buffer)?;
        }
        if roles & DPU_OUTPUT != 0 {
            self.connection()?.register_output(&mut buffer)?;
        }
        Ok(buffer)
    }

    fn with_flags(&self, request: Request) -> Request {
        if self.flags & u64::from(DPU_UNORDERED) == 0 { request } else { request.unordered() }
    }

    /// `length` is null, or the place for the result's.
    unsafe fn call(&self, request: Request, length: *mut usize) -> Status {
        let (status, bytes) = outcome(self.nodes.call(self.with_flags(request)));
        if !length.is_null() {
            // SAFETY: the caller's.
            unsafe { length.write(bytes) };
        }
        status
    }

    fn post(&self, request: Request, context: *mut c_void) -> Result<(), Failure> {
        // Locked first, because another thread may take the ack before the post has returned.
        let mut contexts = self.contexts();
        let id = self.connection()?.async_post_req(self.with_flags(request));
        contexts.insert(id, context.expose_provenance());
        Ok(())
    }
}

/// A request's status and length. An error becomes the thread's latest.
fn outcome(Ack { result, diagnosis, .. }: Ack) -> (Status, usize) {
    match result {
        Ok(length) => (DPU_OK, length),
        Err(error @ RequestError::Overflow { needed, .. }) => {
            (Failure::from(error).report(), needed)
        }
        Err(error) => {
            let mut failure = Failure::from(error);
            failure.1.extend(diagnosis.map(|it| format!(": {it}")));
            (failure.report(), 0)
        }
    }
}

/// Connects to the agent at "HOST" or "HOST:PORT", or to the simulated node at "sim:PATH".
/// `credentials` is the path of a tenant's file. If either is null, it comes from the variable
/// DPU_NODE or DPU_CREDENTIALS, which `dpu run` sets. `options` may be null. After a failure, *connection is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_connect(
    address: *const c_char,
    credentials: *const c_char,
    options: *const dpu_options,
    connection: *mut *mut dpu_connection,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let place = not_null(connection, "the place for the connection")?;
        place.write(ptr::null_mut());
        let (address, credentials, options, flags) = settings(address, credentials, options)?;
        let connection = Connection::connect_with(&address, credentials, &options)?;
        place.write(dpu_connection::into_raw(connection, flags));
        Ok(DPU_OK)
    })
}

/// The address, the credentials, the options and their flags, each with its default.
unsafe fn settings(
    address: *const c_char,
    credentials: *const c_char,
    options: *const dpu_options,
) -> Result<(String, PathBuf, ConnectOptions, u64), Failure> {
    // SAFETY: the caller's.
    unsafe {
        let address = match address.is_null() {
            true => ConnectOptions::default_address()?,
            false => text(address, "the address")?.into(),
        };
        let credentials = match credentials.is_null() {
            true => ConnectOptions::default_credentials()?,
            false => OsStr::from_bytes(CStr::from_ptr(credentials).to_bytes()).into(),
        };
        let given = (!options.is_null()).then(|| read(options, "the options")).transpose()?;
        let (options, flags) = match given {
            Some(given) => (given.convert()?, given.flags),
            None => (ConnectOptions::default(), 0),
        };
        Ok((address, credentials, options, flags))
    }
}

/// Ends the node's access to all memory. Every unfinished request gets an ack with an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_close(connection: *mut dpu_connection) -> Status {
    guard(|| {
        // SAFETY: the caller's.
        unsafe { dpu_connection::get(connection)? }.nodes.close();
        Ok(DPU_OK)
    })
}

/// Closes a connection and frees it, with the acks that were not taken. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_disconnect(connection: *mut dpu_connection) {
    // SAFETY: the caller's.
    unsafe { free(connection) }
}

/// Loads the connection's key of 16 or 32 bytes for AES-CTR. It replaces the former key at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_load_aes_key(
    connection: *mut dpu_connection,
    key: *const c_void,
    length: usize,
) -> Status {
    // SAFETY: the caller's.
    unsafe { load_key(connection, key, length, Nodes::load_aes_key) }
}

unsafe fn load_key(
    connection: *mut dpu_connection,
    key: *const c_void,
    length: usize,
    load: fn(&Nodes, &[u8]) -> Result<(), ControlError>,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        if ![16, 32].contains(&length) {
            return Err(Failure::argument(format!("a key has 16 or 32 bytes, not {length}")));
        }
        load(&handle.nodes, Foreign::new(key, length, "the key")?.as_ref())?;
        Ok(DPU_OK)
    })
}

/// Registers memory once, for all requests whose input or output lies inside it. Any other input is
/// copied, and any other output is registered for each request, which is slow on most NICs. `roles`
/// is DPU_INPUT, DPU_OUTPUT or both. The node keeps that right between requests.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_register(
    connection: *mut dpu_connection,
    memory: *mut c_void,
    length: usize,
    roles: u32,
    registration: *mut *mut dpu_registration,
) -> Status {
    // SAFETY: the caller's; the memory is written only if it is an output.
    guard(|| unsafe {
        let place = not_null(registration, "the place for the registration")?;
        place.write(ptr::null_mut());
        let handle = dpu_connection::get(connection)?;
        let buffer =
            handle.register(Buffer::new(Foreign::new(memory, length, "the memory")?), roles)?;
        place.write(Box::into_raw(Box::new(dpu_registration(Box::new(buffer)))));
        Ok(DPU_OK)
    })
}

/// Call it before freeing the memory, once no request uses that. It may follow dpu_disconnect, and
/// waits until 10 ms after the latest request that read the memory. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_deregister(registration: *mut dpu_registration) {
    // SAFETY: the caller's.
    unsafe { free(registration) }
}

/// Makes the body with which "aes" encrypts or decrypts in counter mode, as OpenSSL does.
/// cbindgen:ptrs-as-arrays=[[iv; 16], [body; DPU_AES_CTR_BODY_BYTES]]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_aes_ctr_body(iv: *const u8, body: *mut u8) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let counter = not_null(iv, "the IV")?.cast().read();
        let arguments = aes::Arguments { mode: aes::Arguments::CTR, reserved: U::ZERO, counter };
        let mut body = not_null(body, "the body")?.cast::<[u8; DPU_AES_CTR_BODY_BYTES]>();
        body.as_mut().copy_from_slice(&arguments.to_bytes());
        Ok(DPU_OK)
    })
}

/// Makes a request, and waits for its end. *length, unless `length` is null, gets the result's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_call(
    connection: *mut dpu_connection,
    request: *const dpu_request,
    length: *mut usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        Ok(handle.call(read(request, "the request")?.convert(handle)?, length))
    })
}

/// Posts a request without waiting. After DPU_OK, exactly one ack follows, whatever goes wrong.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_async_post_req(
    connection: *mut dpu_connection,
    request: *const dpu_request,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, given) = (dpu_connection::get(connection)?, read(request, "the request")?);
        handle.post(given.convert(handle)?, given.context)?;
        Ok(DPU_OK)
    })
}

/// Takes the oldest ack, whichever thread posted its request, or gives DPU_NO_ACK at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_async_ack_req(
    connection: *mut dpu_connection,
    ack: *mut dpu_ack,
) -> Status {
    // SAFETY: the caller's.
    unsafe { dpu_poll_ack_req(connection, ack, 0) }
}

/// The same, but it waits for up to `timeout_ms`. If that is negative, it waits until there is an
/// ack, and DPU_NO_ACK means that those of all posted requests have been taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_poll_ack_req(
    connection: *mut dpu_connection,
    ack: *mut dpu_ack,
    timeout_ms: i32,
) -> Status {
    // SAFETY: the caller's; the ack has as many bytes as it says, which are at least ours.
    guard(|| unsafe {
        let (handle, size) = (dpu_connection::get(connection)?, size_of_given(ack, "the ack")?);
        let taken = match u64::try_from(timeout_ms).map(Duration::from_millis) {
            Ok(timeout) => handle.connection()?.poll_ack_req_timeout(timeout),
            Err(_) => handle.connection()?.poll_ack_req(),
        };
        let Some(taken) = taken else { return Ok(DPU_NO_ACK) };
        let context = handle.contexts().remove(&taken.id).unwrap_or_default();
        let context = ptr::with_exposed_provenance_mut(context);
        let latency_ns = taken.latency.as_nanos() as u64;
        let (status, length) = outcome(taken);
        ack.cast::<u8>().write_bytes(0, size);
        ack.write(dpu_ack { size, context, length, latency_ns, status, reserved: 0 });
        Ok(DPU_OK)
    })
}

unsafe fn free<T>(object: *mut T) {
    guard(|| {
        // SAFETY: it is null, or came from `Box::into_raw` and is freed once.
        drop((!object.is_null()).then(|| unsafe { Box::from_raw(object) }));
        Ok(DPU_OK)
    });
}
