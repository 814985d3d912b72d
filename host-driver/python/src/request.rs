//! Requests, while Python puts them together.

use std::sync::Mutex;
use std::time::Duration;

use dpu_host_driver::{ArgumentValue, Element, KeyCount, KvItem, Operator, Place, Request};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::errors::Raise;
use crate::memory;

/// A request that has not been posted. Each method uses it up.
#[pyclass(frozen, module = "dpu_direct._native")]
pub struct Draft(Mutex<Option<Request>>);

impl From<Request> for Draft {
    fn from(request: Request) -> Self {
        Self(Mutex::new(Some(request)))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        drop(self.0.get_mut().map(Option::take));
        Python::try_attach(memory::release_ended);
    }
}

impl Draft {
    pub fn take(&self) -> PyResult<Request> {
        let request = self.0.lock().ok().and_then(|mut it| it.take());
        request.ok_or_else(|| PyValueError::new_err("the request has been used"))
    }
}

fn fixed<const N: usize>(iv: &[u8]) -> PyResult<[u8; N]> {
    let wrong = |_| PyValueError::new_err(format!("the IV has {N} bytes, not {}", iv.len()));
    iv.try_into().map_err(wrong)
}

fn place((region, offset): (u32, u32)) -> Place {
    Place { region, offset }
}

fn operator_of(name: &str) -> PyResult<Operator> {
    match name {
        "sum" => Ok(Operator::Sum),
        "min" => Ok(Operator::Min),
        "max" => Ok(Operator::Max),
        "average" | "avg" => Ok(Operator::Average),
        _ => Err(PyValueError::new_err(format!("op is sum, min, max or average, not `{name}`"))),
    }
}

fn element_of(name: &str) -> PyResult<Element> {
    name.parse::<Element>().map_err(|error| PyTypeError::new_err(error.to_string()))
}

#[pymethods]
impl Draft {
    #[new]
    fn new(accelerator: String, body: &[u8]) -> Self {
        Request::new(accelerator).body(body).into()
    }

    #[staticmethod]
    fn aes_ctr(iv: &[u8]) -> PyResult<Self> {
        Ok(Request::aes_ctr(fixed(iv)?).into())
    }

    #[staticmethod]
    fn aes_gcm_encrypt(iv: &[u8], associated: &[u8]) -> PyResult<Self> {
        Ok(Request::aes_gcm_encrypt(fixed(iv)?, associated).into())
    }

    #[staticmethod]
    fn aes_gcm_decrypt(iv: &[u8], associated: &[u8]) -> PyResult<Self> {
        Ok(Request::aes_gcm_decrypt(fixed(iv)?, associated).into())
    }

    #[staticmethod]
    fn kv_get(key: &[u8]) -> Self {
        Request::kv_get(key).into()
    }

    #[staticmethod]
    fn kv_set(key: &[u8], value: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Request::kv_set(key, memory::readable(value)?).into())
    }

    #[staticmethod]
    fn kv_add(key: &[u8], value: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Request::kv_add(key, memory::readable(value)?).into())
    }

    #[staticmethod]
    fn kv_replace(key: &[u8], value: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Request::kv_replace(key, memory::readable(value)?).into())
    }

    #[staticmethod]
    fn kv_get_many(keys: Vec<Vec<u8>>) -> Self {
        Request::kv_get_many(&keys).into()
    }

    #[staticmethod]
    fn kv_touch(key: &[u8]) -> Self {
        Request::kv_touch(key).into()
    }

    #[staticmethod]
    fn kv_increment(key: &[u8], amount: u64) -> Self {
        Request::kv_increment(key, amount).into()
    }

    #[staticmethod]
    fn kv_decrement(key: &[u8], amount: u64) -> Self {
        Request::kv_decrement(key, amount).into()
    }

    #[staticmethod]
    fn kv_flush() -> Self {
        Request::kv_flush().into()
    }

    #[staticmethod]
    fn kv_delete(key: &[u8]) -> Self {
        Request::kv_delete(key).into()
    }

    #[staticmethod]
    fn all_reduce(operator: &str, element: &str) -> PyResult<Self> {
        Ok(Request::all_reduce(operator_of(operator)?, element_of(element)?).into())
    }

    #[staticmethod]
    fn sparse_all_reduce(element: &str) -> PyResult<Self> {
        Ok(Request::sparse_all_reduce(element_of(element)?).into())
    }

    #[staticmethod]
    fn reduce(operator: &str, element: &str, root: usize) -> PyResult<Self> {
        Ok(Request::reduce(operator_of(operator)?, element_of(element)?, root).into())
    }

    #[staticmethod]
    fn reduce_scatter(operator: &str, element: &str) -> PyResult<Self> {
        Ok(Request::reduce_scatter(operator_of(operator)?, element_of(element)?).into())
    }

    #[staticmethod]
    fn broadcast(root: usize) -> Self {
        Request::broadcast(root).into()
    }

    #[staticmethod]
    fn all_gather() -> Self {
        Request::all_gather().into()
    }

    #[staticmethod]
    fn barrier() -> Self {
        Request::barrier().into()
    }

    #[staticmethod]
    fn merge(root: usize) -> Self {
        Request::merge(root).into()
    }

    /// A collective that takes its turn only to fail for all, as one with no valid root does.
    #[staticmethod]
    fn veto() -> Self {
        Request::broadcast(Request::MAX_GROUP_SIZE).into()
    }

    /// `value` is written as for the flag `--arg`.
    #[staticmethod]
    fn region_copy(source: (u32, u32), to: (u32, u32), length: u32) -> Self {
        Request::copy(place(source), place(to), length).into()
    }

    #[staticmethod]
    fn region_read(source: (u32, u32), length: u32) -> Self {
        Request::read(place(source), length).into()
    }

    #[staticmethod]
    fn region_write(to: (u32, u32), data: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Request::write(place(to), memory::readable(data)?).into())
    }

    #[staticmethod]
    fn region_wait(region: u32) -> Self {
        Request::wait(region).into()
    }

    #[staticmethod]
    fn run_program(program: u32, arguments: &[u8]) -> Self {
        Request::run(program, arguments).into()
    }

    fn notifying(&self) -> PyResult<Self> {
        Ok(self.take()?.notifying().into())
    }

    fn argument(&self, name: &str, value: &str) -> PyResult<Self> {
        let value: ArgumentValue = value.parse().map_err(PyValueError::new_err)?;
        Ok(self.take()?.argument(name, value).into())
    }

    fn step(&self, step: &Self) -> PyResult<Self> {
        Ok(self.take()?.step(step.take()?).into())
    }

    fn input(&self, buffer: &Bound<PyAny>) -> PyResult<Self> {
        Ok(self.take()?.input(memory::readable(buffer)?).into())
    }

    /// The result is written into `buffer`, and the outcome is its length.
    fn output(&self, buffer: &Bound<PyAny>) -> PyResult<Self> {
        Ok(self.take()?.output(memory::writable(buffer)?).into())
    }

    /// The outcome is the result, of at most this length.
    fn room(&self, length: usize) -> PyResult<Self> {
        Ok(self.take()?.output(memory::room(length)?).into())
    }

    fn kv_flags(&self, flags: u32) -> PyResult<Self> {
        Ok(self.take()?.kv_flags(flags).into())
    }

    fn kv_lifetime(&self, seconds: Option<f64>) -> PyResult<Self> {
        // To memcached's users zero means for ever.
        if seconds == Some(0.0) {
            return Err(PyValueError::new_err("a lifetime is above 0 seconds, or None for ever"));
        }
        let lifetime = seconds.map(|it| duration("a lifetime", it)).transpose()?;
        Ok(self.take()?.kv_lifetime(lifetime).into())
    }

    fn kv_if_version(&self, version: u64) -> PyResult<Self> {
        Ok(self.take()?.kv_if_version(version).into())
    }

    fn kv_item(&self) -> PyResult<Self> {
        Ok(self.take()?.kv_item().into())
    }

    fn unordered(&self) -> PyResult<Self> {
        Ok(self.take()?.unordered().into())
    }

    fn deadline(&self, seconds: f64) -> PyResult<Self> {
        Ok(self.take()?.deadline(duration("a deadline", seconds)?).into())
    }
}

pub fn duration(what: &str, seconds: f64) -> PyResult<Duration> {
    let wrong = |_| PyValueError::new_err(format!("{what} cannot be {seconds} seconds"));
    Duration::try_from_secs_f64(seconds).map_err(wrong)
}

#[pyfunction]
pub fn encode_counts(py: Python, counts: Vec<(Vec<u8>, u64)>) -> PyResult<Vec<u8>> {
    let pairs = counts.iter().map(|(key, count)| KeyCount::new(key, *count));
    Ok(KeyCount::encode(pairs.collect::<Result<Vec<_>, _>>().map_err(|it| it.raise(py))?))
}

#[pyfunction]
pub fn decode_counts(result: &[u8]) -> Vec<(Vec<u8>, u64)> {
    KeyCount::decode(result).map(|pair| (pair.key().to_vec(), pair.count())).collect()
}

/// An item's value, flags, version and seconds left, and whether the result has all of the value.
type Fields = (Vec<u8>, u32, u64, Option<f64>, bool);

#[pyfunction]
pub fn decode_items(result: &[u8]) -> Vec<Option<Fields>> {
    let fields = |KvItem { value, length, flags, version, lifetime, .. }| {
        let is_whole = value.len() == length;
        (value, flags, version, lifetime.map(|it| it.as_secs_f64()), is_whole)
    };
    KvItem::decode(result).map(|item| item.map(fields)).collect()
}

#[pyfunction]
pub fn batch_length(keys: Vec<Vec<u8>>) -> usize {
    Request::kv_batch_length(&keys)
}
