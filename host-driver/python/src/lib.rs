//! `dpu_direct._native`: the facade, for the Python code beside this crate to build on.
//!
//! No thread of the client ever needs the GIL, and no call here waits while it holds that.

mod connection;
mod errors;
mod memory;
mod pool;
mod regions;
mod request;
mod waiting;

#[pyo3::pymodule]
mod _native {
    use dpu_host_driver::{KeyCount, KvItem, Request};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::connection::{Connection, Registration};
    #[pymodule_export]
    use crate::pool::Pool;
    #[pymodule_export]
    use crate::regions::SharedMemory;
    #[pymodule_export]
    use crate::request::{Draft, batch_length, decode_counts, decode_items, encode_counts};

    #[pymodule_init]
    fn constants(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("KEY_COUNT_BYTES", KeyCount::BYTES)?;
        module.add("KV_MAX_BATCH_BYTES", Request::KV_MAX_BATCH_BYTES)?;
        module.add("KV_RECORD_BYTES", KvItem::RECORD_BYTES)?;
        module.add("KV_MAX_VALUE_BYTES", Request::KV_MAX_VALUE_BYTES)?;
        module.add("MAX_DEADLINE", Request::MAX_DEADLINE.as_secs_f64())
    }
}
