//! A pool.

use std::path::PathBuf;
use std::sync::Arc;

use dpu_client_core::simulated;
use dpu_host_driver::{self as facade, ConnectOptions, Control, KvItem, PoolOptions, Secret};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::connection::{OfProcess, options_of, outcome};
use crate::errors::{Raise, exception};
use crate::request::Draft;
use crate::{memory, waiting};

/// An item's value, flags, version and seconds left.
type Fields = (Vec<u8>, u32, u64, Option<f64>);

#[pyclass(frozen, module = "dpu_direct._native")]
pub struct Pool {
    inner: OfProcess<Arc<facade::Pool>>,
    is_simulated: bool,
}

impl Pool {
    fn get(&self, py: Python) -> PyResult<&Arc<facade::Pool>> {
        let message = "a pool cannot be used after a fork; connect again in the child";
        self.inner.get().ok_or_else(|| exception(py, "Forked", &message))
    }

    /// A real node's time-out bounds the wait. A simulator may have been stopped, so Ctrl-C must end it.
    fn wait<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&facade::Pool) -> T + Send + 'static,
    ) -> PyResult<T> {
        let pool = self.get(py)?.clone();
        let work = move || work(&pool);
        if self.is_simulated { waiting::aside(py, work) } else { Ok(py.detach(work)) }
    }
}

#[pymethods]
impl Pool {
    #[new]
    fn new(
        py: Python,
        addresses: Option<String>,
        credentials: Option<PathBuf>,
        reports_outages: bool,
        repeatable: Vec<String>,
        options: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let (connect, mut options) = (options_of(options)?, PoolOptions::default());
        (options.connect, options.repeatable) = (connect, repeatable);
        options.reports_outages = reports_outages;
        let list = addresses.map_or_else(ConnectOptions::default_address, Ok);
        let list = list.map_err(|error| error.raise(py))?;
        let is_simulated = list.starts_with(simulated::PREFIX);
        let pool = waiting::aside(py, move || {
            let credentials = credentials.map_or_else(ConnectOptions::default_credentials, Ok)?;
            facade::Pool::connect_with(&list, credentials, &options)
        })?;
        let inner = OfProcess::new(pool.map_err(|error| error.raise(py))?.into());
        Ok(Self { inner, is_simulated })
    }

    /// Gives the outcome or the exception of each.
    fn call_all(&self, py: Python, drafts: Vec<PyRef<Draft>>) -> PyResult<Vec<Py<PyAny>>> {
        let requests = drafts.iter().map(|draft| draft.take()).collect::<PyResult<Vec<_>>>()?;
        let acks = self.wait(py, |pool| pool.call_all(requests))?.into_iter();
        Ok(acks
            .map(|ack| outcome(py, ack).unwrap_or_else(|it| it.into_value(py).into_any()))
            .collect())
    }

    fn kv_get_many(&self, py: Python, keys: Vec<Vec<u8>>) -> PyResult<Vec<Option<Fields>>> {
        let items = self.wait(py, move |pool| pool.kv_get_many(&keys))?;
        let fields = |KvItem { value, flags, version, lifetime, .. }| {
            (value, flags, version, lifetime.map(|it| it.as_secs_f64()))
        };
        Ok(items.map_err(|it| it.raise(py))?.into_iter().map(|item| item.map(fields)).collect())
    }

    fn kv_home(&self, py: Python, key: &[u8]) -> PyResult<usize> {
        Ok(self.get(py)?.kv_home(key))
    }

    /// Takes JSON.
    fn load(&self, py: Python, call: &str) -> PyResult<()> {
        let call = Control::from_json(call.as_bytes());
        let call = call.map_err(|error| PyValueError::new_err(error.to_string()))?;
        self.wait(py, move |pool| pool.load(&call))?.map_err(|error| error.raise(py))
    }

    fn load_aes_key(&self, py: Python, key: &[u8]) -> PyResult<()> {
        let key = Secret::new(key);
        self.wait(py, move |pool| pool.load_aes_key(&key))?.map_err(|error| error.raise(py))
    }

    fn load_aes_gcm_key(&self, py: Python, key: &[u8]) -> PyResult<()> {
        let key = Secret::new(key);
        self.wait(py, move |pool| pool.load_aes_gcm_key(&key))?.map_err(|error| error.raise(py))
    }

    fn nodes(&self, py: Python) -> PyResult<Vec<(String, Option<String>, u64)>> {
        let nodes = self.wait(py, facade::Pool::nodes)?.into_iter();
        Ok(nodes.map(|node| (node.address, node.outage, node.connections)).collect())
    }

    /// In the child of a `fork` it does nothing.
    fn close(&self, py: Python) -> PyResult<()> {
        let Some(pool) = self.inner.get().cloned() else { return Ok(()) };
        waiting::aside(py, move || pool.close())?;
        memory::release_ended(py);
        Ok(())
    }
}
