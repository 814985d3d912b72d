//! Pools, which C uses through the type of a connection.

use std::ffi::{c_char, c_void};
use std::ptr;

use dpu_host_driver::{
    Ack, Connection, ControlError, KvItem, Pool, PoolOptions, Request, RequestError,
};

use crate::arguments::{Foreign, dpu_options, not_null, text};
use crate::status::{DPU_ERROR_UNREACHABLE, DPU_OK, Failure, Status, guard};
use crate::{dpu_connection, settings};

/// For dpu_connect_pool: reading a key whose node is down gives DPU_ERROR_NOT_SENT or
/// DPU_ERROR_OUTCOME_UNKNOWN, and not DPU_ERROR_NOT_FOUND.
pub const DPU_REPORT_OUTAGES: u32 = 1;

/// What is behind a handle.
pub(crate) enum Nodes {
    Connection(Connection),
    Pool(Pool),
}

impl From<Connection> for Nodes {
    fn from(connection: Connection) -> Self {
        Self::Connection(connection)
    }
}

/// Passes on the calls that both have.
macro_rules! either {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {
        impl Nodes {$(
            pub(crate) fn $name(&self, $($argument: $kind),*) -> $result {
                match self {
                    Self::Connection(connection) => connection.$name($($argument),*),
                    Self::Pool(pool) => pool.$name($($argument),*),
                }
            }
        )*}
    };
}

either! {
    call(request: Request) -> Ack;
    kv_get_many(keys: &[Foreign]) -> Result<Vec<Option<KvItem>>, RequestError>;
    load_aes_key(key: &[u8]) -> Result<(), ControlError>;
    load_aes_gcm_key(key: &[u8]) -> Result<(), ControlError>;
    close() -> ();
}

impl dpu_connection {
    pub(crate) fn connection(&self) -> Result<&Connection, Failure> {
        match &self.nodes {
            Nodes::Connection(connection) => Ok(connection),
            Nodes::Pool(_) => Err(Failure::argument("this call needs a connection, not a pool")),
        }
    }

    fn pool(&self) -> Result<&Pool, Failure> {
        match &self.nodes {
            Nodes::Pool(pool) => Ok(pool),
            Nodes::Connection(_) => Err(Failure::argument("this call needs a pool")),
        }
    }
}

/// As dpu_connect, for the nodes whose `addresses` are between commas. It fails only if none is up.
/// The pool takes every call that waits for its result, the loading of keys, dpu_close and
/// dpu_disconnect. It cannot post, register memory or join a group.
///
/// `flags` is DPU_REPORT_OUTAGES or 0. `repeatable` is null, or has between commas the accelerators
/// besides "aes" whose requests do no harm if they run twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_connect_pool(
    addresses: *const c_char,
    credentials: *const c_char,
    options: *const dpu_options,
    flags: u32,
    repeatable: *const c_char,
    pool: *mut *mut dpu_connection,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let place = not_null(pool, "the place for the pool")?;
        place.write(ptr::null_mut());
        if flags & !DPU_REPORT_OUTAGES != 0 {
            return Err(Failure::argument(format!("a pool's flags cannot be {flags:#x}")));
        }
        let (list, credentials, connect, own_flags) = settings(addresses, credentials, options)?;
        let mut options = PoolOptions::default();
        (options.connect, options.reports_outages) = (connect, flags == DPU_REPORT_OUTAGES);
        if !repeatable.is_null() {
            let names = text(repeatable, "the repeatable accelerators")?.split(',');
            options.repeatable = names.map(|name| name.trim().into()).collect();
        }
        let made = Pool::connect_with(&list, credentials, &options)?;
        place.write(dpu_connection::into_raw(Nodes::Pool(made), own_flags));
        Ok(DPU_OK)
    })
}

/// Gives DPU_OK while the node at this place of the list, from 0, is up. While it is down it gives
/// DPU_ERROR_UNREACHABLE, and dpu_last_error says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_pool_node_status(pool: *mut dpu_connection, node: usize) -> Status {
    guard(|| {
        // SAFETY: the caller's.
        let nodes = unsafe { dpu_connection::get(pool)? }.pool()?.nodes();
        let absent = || Failure::argument(format!("the pool has no node {node}"));
        let outage = nodes.into_iter().nth(node).ok_or_else(absent)?.outage;
        outage.map_or(Ok(DPU_OK), |cause| Err(Failure(DPU_ERROR_UNREACHABLE, cause)))
    })
}

/// Gives the place in the list of the node that has a key of the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_pool_kv_home(
    pool: *mut dpu_connection,
    key: *const c_void,
    key_length: usize,
    node: *mut usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let key = Foreign::new(key, key_length, "the key")?;
        not_null(node, "the place for the node")?
            .write(dpu_connection::get(pool)?.pool()?.kv_home(key));
        Ok(DPU_OK)
    })
}
