//! The cache's flags, lifetimes, versions, counters and batches.

use std::ffi::c_void;
use std::slice;
use std::time::Duration;

use dpu_host_driver::{KvItem, Request, RequestError};

use crate::arguments::{Foreign, not_null};
use crate::dpu_connection;
use crate::status::{DPU_ERROR_NOT_FOUND, DPU_ERROR_OVERFLOW, DPU_OK, Failure, Status, guard};

/// For dpu_kv_store: in any case.
pub const DPU_KV_SET: u32 = 0;
/// Only if the key has no value; otherwise DPU_ERROR_EXISTS.
pub const DPU_KV_ADD: u32 = 1;
/// Only if it has one; otherwise DPU_ERROR_NOT_FOUND.
pub const DPU_KV_REPLACE: u32 = 2;
/// Only if that has the item's version; otherwise DPU_ERROR_CHANGED or DPU_ERROR_NOT_FOUND.
pub const DPU_KV_COMPARE_AND_SWAP: u32 = 3;

/// A key and its value. Start from zeros.
#[repr(C)]
pub struct dpu_kv_item {
    pub key: *const c_void,
    pub key_length: usize,
    /// A store only reads it.
    pub value: *mut c_void,
    pub length: usize,
    /// The room at value, for a get.
    pub capacity: usize,
    /// It changes whenever the value is stored or counted.
    pub version: u64,
    /// How long it lasts from now, or 0 for ever.
    pub lifetime_ms: u64,
    /// Any number, which comes back with the value.
    pub flags: u32,
    /// After a get: DPU_OK, DPU_ERROR_NOT_FOUND, or DPU_ERROR_OVERFLOW if length is over capacity.
    pub status: Status,
}

fn lifetime(milliseconds: u64) -> Option<Duration> {
    (milliseconds > 0).then(|| Duration::from_millis(milliseconds))
}

impl dpu_connection {
    /// The item as a request leaves it, which must give no long value.
    fn item_after(&self, request: Request) -> Result<KvItem, Failure> {
        let ack = self.nodes.call(self.with_flags(request.kv_item().output(vec![0; 64])));
        let length = ack.result?;
        let item = ack.output.and_then(|output| KvItem::decode(&output[..length]).next()?);
        Ok(item.ok_or(RequestError::AcceleratorFault)?)
    }
}

/// Looks up any number of keys, in as few requests as hold them, and fills in each item. Only a
/// failure of the whole call is its status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_get_items(
    connection: *mut dpu_connection,
    items: *mut dpu_kv_item,
    count: usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        if count == 0 {
            return Ok(DPU_OK);
        }
        let items = slice::from_raw_parts_mut(not_null(items, "the items")?.as_ptr(), count);
        let keys = items.iter().map(|item| Foreign::new(item.key, item.key_length, "a key"));
        let found = handle.nodes.kv_get_many(&keys.collect::<Result<Vec<_>, _>>()?)?;
        for (item, found) in items.iter_mut().zip(found) {
            let Some(KvItem { value, flags, version, lifetime, .. }) = found else {
                (item.status, item.length) = (DPU_ERROR_NOT_FOUND, 0);
                continue;
            };
            let mut room = Foreign::new(item.value, item.capacity, "a value")?;
            let copied = room.as_mut().get_mut(..value.len()).map(|it| it.copy_from_slice(&value));
            item.status = copied.map_or(DPU_ERROR_OVERFLOW, |()| DPU_OK);
            item.lifetime_ms = lifetime.map_or(0, |it| it.as_micros().div_ceil(1000) as u64);
            (item.length, item.flags, item.version) = (value.len(), flags, version);
        }
        Ok(DPU_OK)
    })
}

/// Stores an item's value, flags and lifetime on a condition, such as DPU_KV_ADD. If that succeeds,
/// it gives the item its new version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_store(
    connection: *mut dpu_connection,
    condition: u32,
    item: *mut dpu_kv_item,
) -> Status {
    // SAFETY: the caller's; the call waits for its ack.
    guard(|| unsafe {
        let (handle, item) =
            (dpu_connection::get(connection)?, not_null(item, "the item")?.as_mut());
        let key = Foreign::new(item.key, item.key_length, "the key")?;
        let value = handle.input(Foreign::new(item.value, item.length, "the value")?)?;
        let request = match condition {
            DPU_KV_SET => Request::kv_set(key, value),
            DPU_KV_ADD => Request::kv_add(key, value),
            DPU_KV_REPLACE => Request::kv_replace(key, value),
            DPU_KV_COMPARE_AND_SWAP => Request::kv_set(key, value).kv_if_version(item.version),
            _ => return Err(Failure::argument(format!("the condition cannot be {condition}"))),
        };
        let request = request.kv_flags(item.flags).kv_lifetime(lifetime(item.lifetime_ms));
        item.version = handle.item_after(request)?.version;
        Ok(DPU_OK)
    })
}

/// Gives a key a new lifetime; 0 is for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_touch(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    lifetime_ms: u64,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let request = Request::kv_touch(Foreign::new(key, key_length, "the key")?);
        Ok(dpu_connection::get(connection)?
            .call(request.kv_lifetime(lifetime(lifetime_ms)), &mut 0))
    })
}

unsafe fn count(
    connection: *mut dpu_connection,
    request: Request,
    result: *mut u64,
) -> Result<Status, Failure> {
    // SAFETY: the caller's.
    unsafe {
        let digits = dpu_connection::get(connection)?.item_after(request)?.value;
        let number =
            String::from_utf8_lossy(&digits).parse().or(Err(RequestError::AcceleratorFault))?;
        if !result.is_null() {
            result.write(number);
        }
    }
    Ok(DPU_OK)
}

/// Adds to a value that is a decimal number, and wraps around at 2^64. *result is the sum, unless
/// result is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_increment(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    amount: u64,
    result: *mut u64,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        count(
            connection,
            Request::kv_increment(Foreign::new(key, key_length, "the key")?, amount),
            result,
        )
    })
}

/// The same downwards, but it stops at zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_decrement(
    connection: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    amount: u64,
    result: *mut u64,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        count(
            connection,
            Request::kv_decrement(Foreign::new(key, key_length, "the key")?, amount),
            result,
        )
    })
}

/// Removes all of the tenant's keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_kv_flush(connection: *mut dpu_connection) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe { Ok(dpu_connection::get(connection)?.call(Request::kv_flush(), &mut 0)) })
}
