//! A connection, and the registrations of its buffers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{mem, process};

use dpu_client_core::simulated;
use dpu_host_driver::{self as facade, Ack, Buffer, ConnectOptions, Control};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::errors::{Raise, exception};
use crate::regions::{
    ProgramFields, RegionFields, SharedMemory, program_fields, region_fields, sharing_of,
};
use crate::request::{Draft, duration};
use crate::{memory, waiting};

/// What only the process that made it may use or drop: after a `fork`, the child has neither its
/// threads nor its pinned pages.
pub struct OfProcess<T> {
    value: Option<T>,
    process: u32,
}

impl<T> OfProcess<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: process::id() }
    }

    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process == process::id())
    }
}

impl<T> Drop for OfProcess<T> {
    fn drop(&mut self) {
        if self.get().is_none() {
            mem::forget(self.value.take());
        }
    }
}

/// Reads `dpu_direct.Options`.
pub fn options_of(given: &Bound<PyDict>) -> PyResult<ConnectOptions> {
    let mut options = ConnectOptions::default();
    for (name, value) in given {
        let wrong = |_| PyValueError::new_err(format!("the option `{name}` cannot be {value:?}"));
        match name.extract()? {
            "device" => options.device = value.extract().map_err(wrong)?,
            "port" => options.port = value.extract().map_err(wrong)?,
            "gid_index" => options.gid_index = value.extract().map_err(wrong)?,
            "mtu" => options.mtu = value.extract().map_err(wrong)?,
            "dscp" => options.dscp = value.extract().map_err(wrong)?,
            "service_level" => options.service_level = value.extract().map_err(wrong)?,
            "stripes" => options.stripes = value.extract().map_err(wrong)?,
            "credits" => options.credits = value.extract().map_err(wrong)?,
            "timeout" => {
                options.timeout = duration("the time-out", value.extract().map_err(wrong)?)?
            }
            _ => return Err(PyTypeError::new_err(format!("there is no option `{name}`"))),
        }
    }
    Ok(options)
}

#[pyclass(frozen, module = "dpu_direct._native")]
pub struct Connection {
    inner: OfProcess<Arc<facade::Connection>>,
    is_simulated: bool,
}

impl Connection {
    fn get(&self, py: Python) -> PyResult<&Arc<facade::Connection>> {
        let message = "a connection cannot be used after a fork; connect again in the child";
        self.inner.get().ok_or_else(|| exception(py, "Forked", &message))
    }

    fn ask_agent<T: Send + 'static, E: Raise + Send + 'static>(
        &self,
        py: Python,
        ask: impl FnOnce(&facade::Connection) -> Result<T, E> + Send + 'static,
    ) -> PyResult<T> {
        let connection = self.get(py)?.clone();
        let asked = waiting::aside(py, move || (connection.error(), ask(&connection)))?;
        match asked {
            (Some(end), _) => Err(end.raise(py)),
            (None, answer) => answer.map_err(|error| error.raise(py)),
        }
    }

    /// For what a NIC does at once. A simulator must answer it, and may have been stopped.
    fn briefly<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&facade::Connection) -> T + Send + 'static,
    ) -> PyResult<T> {
        let connection = self.get(py)?.clone();
        let work = move || work(&connection);
        if self.is_simulated { waiting::aside(py, work) } else { Ok(py.detach(work)) }
    }
}

/// The result as `bytes` if it lies in memory of the library's, and otherwise its length.
pub fn outcome(
    py: Python,
    Ack { result, diagnosis, input, output, .. }: Ack,
) -> PyResult<Py<PyAny>> {
    let own = output.and_then(|buffer| buffer.into_inner::<Vec<u8>>().ok());
    drop(input);
    memory::release_ended(py);
    let details = diagnosis.map_or(String::new(), |it| format!(": {it}"));
    match (result.map_err(|error| error.saying(py, &format!("{error}{details}")))?, own) {
        (length, Some(bytes)) => PyBytes::new(py, &bytes[..length]).into_py_any(py),
        (length, None) => length.into_py_any(py),
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(
        py: Python,
        address: Option<String>,
        credentials: Option<PathBuf>,
        options: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let options = options_of(options)?;
        let address = address.map_or_else(ConnectOptions::default_address, Ok);
        let address = address.map_err(|error| error.raise(py))?;
        let is_simulated = address.starts_with(simulated::PREFIX);
        let connection = waiting::aside(py, move || {
            let credentials = credentials.map_or_else(ConnectOptions::default_credentials, Ok)?;
            facade::Connection::connect_with(&address, credentials, &options)
        })?;
        let inner = OfProcess::new(connection.map_err(|error| error.raise(py))?.into());
        Ok(Self { inner, is_simulated })
    }

    fn check_process(&self, py: Python) -> PyResult<()> {
        self.get(py).map(drop)
    }

    fn accelerators(&self, py: Python) -> PyResult<Vec<String>> {
        Ok(self.get(py)?.accelerators().to_vec())
    }

    fn call(&self, py: Python, draft: &Draft) -> PyResult<Py<PyAny>> {
        let request = draft.take()?;
        let pending = self.briefly(py, |it| it.begin_call(request))?;
        let ack = waiting::until(py, |limit| pending.wait(limit));
        py.detach(|| drop(pending));
        outcome(py, ack?.convert())
    }

    fn post(&self, py: Python, draft: &Draft) -> PyResult<u64> {
        let request = draft.take()?;
        self.briefly(py, |it| it.async_post_req(request).index())
    }

    /// Waits for a posted request, and gives its number with its outcome or its exception.
    fn take(&self, py: Python) -> PyResult<Option<(u64, Py<PyAny>)>> {
        let connection = self.get(py)?;
        Ok(py.detach(|| connection.poll_ack_req()).map(|ack| {
            let number = ack.id.index();
            (number, outcome(py, ack).unwrap_or_else(|error| error.into_value(py).into_any()))
        }))
    }

    /// Takes and gives JSON.
    fn control(&self, py: Python, call: &str) -> PyResult<String> {
        let call = Control::from_json(call.as_bytes());
        let call = call.map_err(|error| PyValueError::new_err(error.to_string()))?;
        self.ask_agent(py, move |it| it.control(&call)).map(|answer| answer.to_string())
    }

    fn load_aes_key(&self, py: Python, key: &[u8]) -> PyResult<()> {
        let key = facade::Secret::new(key);
        self.ask_agent(py, move |it| it.load_aes_key(&key))
    }

    fn load_aes_gcm_key(&self, py: Python, key: &[u8]) -> PyResult<()> {
        let key = facade::Secret::new(key);
        self.ask_agent(py, move |it| it.load_aes_gcm_key(&key))
    }

    fn export(
        &self,
        py: Python,
        name: String,
        memory: &SharedMemory,
        rights: &str,
        allow: BTreeMap<String, String>,
    ) -> PyResult<RegionFields> {
        let (memory, sharing) = (memory.0.clone(), sharing_of(rights, allow)?);
        self.ask_agent(py, move |it| it.export(&name, &memory, &sharing).map(region_fields))
    }

    fn add_path(&self, py: Python, name: String, memory: &SharedMemory) -> PyResult<RegionFields> {
        let memory = memory.0.clone();
        self.ask_agent(py, move |it| it.add_path(&name, &memory).map(region_fields))
    }

    fn create_region(
        &self,
        py: Python,
        name: String,
        length: u32,
        storage: &str,
        rights: &str,
        allow: BTreeMap<String, String>,
    ) -> PyResult<RegionFields> {
        let (storage, sharing) =
            (storage.parse().map_err(PyValueError::new_err)?, sharing_of(rights, allow)?);
        self.ask_agent(py, move |it| {
            it.create_region(&name, length, storage, &sharing).map(region_fields)
        })
    }

    fn open_region(&self, py: Python, name: String) -> PyResult<RegionFields> {
        self.ask_agent(py, move |it| it.open_region(&name).map(region_fields))
    }

    fn regions(&self, py: Python) -> PyResult<Vec<RegionFields>> {
        Ok(self.ask_agent(py, |it| it.regions())?.into_iter().map(region_fields).collect())
    }

    fn withdraw(&self, py: Python, name: String) -> PyResult<()> {
        self.ask_agent(py, move |it| it.withdraw(&name))
    }

    fn load_program(
        &self,
        py: Python,
        name: String,
        code: Vec<u8>,
        function: Option<String>,
    ) -> PyResult<ProgramFields> {
        self.ask_agent(py, move |it| {
            it.load_program(&name, &code, function.as_deref()).map(program_fields)
        })
    }

    fn programs(&self, py: Python) -> PyResult<Vec<ProgramFields>> {
        Ok(self.ask_agent(py, |it| it.programs())?.into_iter().map(program_fields).collect())
    }

    fn unload_program(&self, py: Python, name: String) -> PyResult<bool> {
        self.ask_agent(py, move |it| it.unload_program(&name))
    }

    fn join_group(&self, py: Python, name: String, rank: usize, size: usize) -> PyResult<()> {
        self.ask_agent(py, move |it| it.join_group(&name, rank, size))
    }

    fn leave_group(&self, py: Python) -> PyResult<()> {
        self.ask_agent(py, facade::Connection::leave_group)
    }

    fn register(&self, buffer: &Bound<PyAny>, is_output: bool) -> PyResult<Registration> {
        let (py, connection) = (buffer.py(), self.get(buffer.py())?);
        let mut buffer =
            if is_output { memory::writable(buffer) } else { memory::readable(buffer) }?;
        let registered = py.detach(|| match is_output {
            true => connection.register_output(&mut buffer),
            false => connection.register_input(&mut buffer),
        });
        registered.map_err(|error| error.raise(py))?;
        Ok(Registration(OfProcess::new(Mutex::new(Some(buffer)))))
    }

    fn simulated_time(&self, py: Python) -> PyResult<Option<f64>> {
        let time = self.briefly(py, facade::Connection::simulated_time)?;
        Ok(time.map_err(|error| error.raise(py))?.map(|it| it.as_secs_f64()))
    }

    fn simulated_counters(&self, py: Python) -> PyResult<Option<BTreeMap<String, u64>>> {
        self.briefly(py, facade::Connection::simulated_counters)?.map_err(|error| error.raise(py))
    }

    fn error(&self, py: Python) -> PyResult<Option<PyErr>> {
        let connection = self.get(py)?;
        Ok(py.detach(|| connection.error()).map(|error| error.raise(py)))
    }

    /// In the child of a `fork` it does nothing.
    fn close(&self, py: Python) -> PyResult<()> {
        let Some(connection) = self.inner.get().cloned() else { return Ok(()) };
        waiting::aside(py, move || connection.release())?;
        memory::release_ended(py);
        Ok(())
    }
}

/// Keeps a buffer registered until it is closed or collected.
#[pyclass(frozen, module = "dpu_direct")]
pub struct Registration(OfProcess<Mutex<Option<Buffer>>>);

impl Drop for Registration {
    fn drop(&mut self) {
        Python::try_attach(|py| self.close(py));
    }
}

#[pymethods]
impl Registration {
    /// Ends the node's standing access to the buffer.
    fn close(&self, py: Python) {
        let buffer = self.0.get().and_then(|it| it.lock().ok()?.take());
        py.detach(|| drop(buffer));
        memory::release_ended(py);
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_failure))]
    fn __exit__(&self, py: Python, _failure: &Bound<PyAny>) {
        self.close(py);
    }
}
