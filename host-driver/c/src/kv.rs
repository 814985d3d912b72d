//! The key-value cache.

use std::ffi::c_void;

use dpu_host_driver::Request;

use crate::arguments::Foreign;
use crate::dpu_connection;
use crate::status::{DPU_OK, Failure, Status, guard};

pub const DPU_KV_MAX_KEY_BYTES: usize = 64;
pub const DPU_KV_MAX_VALUE_BYTES: usize = 4096;
const _: () = assert!(DPU_KV_MAX_KEY_BYTES == Request::KV_MAX_KEY_BYTES);
const _: () = assert!(DPU_KV_MAX_VALUE_BYTES == Request::KV_MAX_VALUE_BYTES);

unsafe fn get(
    handle: &dpu_connection,
    key: *const c_void,
    key_length: usize,
    value: *mut c_void,
    capacity: usize,
) -> Result<Request, Failure> {
    // SAFETY: the caller's; C leaves the value alone until the ack.
    unsafe {
        let room = handle.output(Foreign::new(value, capacity, "the value")?)?;
        Ok(Request::kv_get(Foreign::new(key, key_length, "the key")?).output(room))
    }
}

unsafe fn set(
    handle: &dpu_connection,
    key: *const c_void,
    key_length: usize,
    value: *const c_void,
    length: usize,
) -> Result<Request, Failure> {
    // SAFETY: the caller's; C leaves the value alone until the ack.
    unsafe {
        let value = handle.input(Foreign::new(value, length, "the value")?)?;
        Ok(Request::kv_set(Foreign::new(key, key_length, "the key")?, value))
    }
}

unsafe fn delete(key: *const c_void, key_length: usize) -> Result<Request, Failure> {
    // SAFETY: the caller's.
    Ok(Request::kv_delete(unsafe { Foreign::new(key, key_length, "the key")? }))
}

/// Keys and values are bytes, not strings. A get or a delete of a key that is not there gives
/// DPU_ERROR_NOT_FOUND. *length is as in dpu_call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_get(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    value: *mut c_void,
    capacity: usize,
    length: *mut usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        Ok(handle.call(get(handle, key, key_length, value, capacity)?, length))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_set(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    value: *const c_void,
    length: usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        Ok(handle.call(set(handle, key, key_length, value, length)?, &mut 0))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_delete(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe { Ok(dpu_connection::get(connection)?.call(delete(key, key_length)?, &mut 0)) })
}

/// The same without waiting, like dpu_async_post_req. The key is copied, and the value belongs to
/// the node until the ack has been taken. A connection's operations on one key take effect in the
/// order of their posting, unless it was made with DPU_UNORDERED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_post_get(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    value: *mut c_void,
    capacity: usize,
    context: *mut c_void,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        handle.post(get(handle, key, key_length, value, capacity)?, context)?;
        Ok(DPU_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_post_set(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    value: *const c_void,
    length: usize,
    context: *mut c_void,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        handle.post(set(handle, key, key_length, value, length)?, context)?;
        Ok(DPU_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_post_delete(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    context: *mut c_void,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        dpu_connection::get(connection)?.post(delete(key, key_length)?, context)?;
        Ok(DPU_OK)
    })
}
