//! Memory that can be exported, and what the calls on regions take and give.

#![allow(unsafe_code, reason = "the buffer protocol takes a pointer and a length")]

use std::collections::BTreeMap;
use std::ffi::c_int;

use dpu_host_driver::{self as facade, ExportError, LoadError, Program, Region, Rights, Sharing};
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::Raise;

/// Zeros that can be exported. `memoryview` and NumPy see them in place.
#[pyclass(frozen, module = "dpu_direct._native")]
pub struct SharedMemory(pub facade::SharedMemory);

#[pymethods]
impl SharedMemory {
    #[new]
    fn new(length: usize) -> PyResult<Self> {
        Ok(Self(facade::SharedMemory::new(length)?))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    unsafe fn __getbuffer__(
        this: Bound<Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let (start, length) = (this.get().0.as_ptr().cast(), this.get().0.len() as isize);
        // SAFETY: the view keeps this object alive, and that its mapping.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// Those of `dpu_direct.Region`.
pub type RegionFields = (String, u32, u32, String, String);
/// Those of `dpu_direct.Program`.
pub type ProgramFields = (String, u32, u32);

pub fn region_fields(Region { name, number, length, rights, storage, .. }: Region) -> RegionFields {
    (name, number, length, rights.to_string(), storage.to_string())
}

pub fn program_fields(Program { name, number, instructions, .. }: Program) -> ProgramFields {
    (name, number, instructions)
}

pub fn sharing_of(own: &str, others: BTreeMap<String, String>) -> PyResult<Sharing> {
    let parse =
        |text: &str| text.parse::<Rights>().map_err(|it| PyValueError::new_err(it.to_string()));
    let own = Sharing::new(parse(own)?);
    others.into_iter().try_fold(own, |all, (tenant, rights)| Ok(all.with(tenant, parse(&rights)?)))
}

impl Raise for ExportError {
    fn saying(&self, py: Python, message: &dyn std::fmt::Display) -> PyErr {
        match self {
            Self::Ended(cause) => cause.saying(py, message),
            Self::Transport(cause) => cause.saying(py, message),
            Self::Control(cause) => cause.saying(py, message),
            _ => crate::errors::exception(py, "BadOption", message),
        }
    }
}

impl Raise for LoadError {
    fn saying(&self, py: Python, message: &dyn std::fmt::Display) -> PyErr {
        match self {
            Self::Control(cause) => cause.saying(py, message),
            _ => crate::errors::exception(py, "BadProgram", message),
        }
    }
}
