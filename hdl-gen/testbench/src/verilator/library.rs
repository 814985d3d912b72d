//! A model's shared library, loaded into this process.

#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    fmt, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use super::{BuildOptions, Error, Port, Result, Sources, ffi::Shim, link::Recipe};

/// A compiled design, from which any number of [`Model`](super::Model)s are made. Cheap to clone.
#[derive(Clone)]
pub struct Library(Arc<Loaded>);

struct Loaded {
    shim: Shim,
    path: PathBuf,
    ports: Vec<Port>,
}

impl Library {
    /// Builds the design, or finds it in the cache.
    pub fn build(sources: &Sources, options: &BuildOptions) -> Result<Self> {
        Self::load(Recipe::new(sources, options)?.library()?)
    }

    /// Whether [`Library::build`] would have nothing to compile.
    pub fn is_cached(sources: &Sources, options: &BuildOptions) -> Result<bool> {
        Ok(Recipe::new(sources, options)?.is_cached())
    }

    /// Whether it would have only some of [`BuildOptions::parts`] to compile, if anything.
    pub fn is_cached_but_for_parts(sources: &Sources, options: &BuildOptions) -> Result<bool> {
        Ok(Recipe::new(sources, options)?.has_main())
    }

    /// Loads what [`Library::bytes`] returned, without any tool or the cache. The library stays
    /// loaded until the process ends.
    ///
    /// The bytes run as part of this program, so they must come from the same version of this crate.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        // The loader knows a library by its path, so each file stays open to keep its path its own.
        static LOADED: Mutex<Vec<(Library, fs::File)>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((same, _)) = loaded.iter().find(|it| it.0.bytes().is_ok_and(|it| it == bytes)) {
            return Ok(same.clone());
        }
        let (file, path) = loadable_file(bytes).map_err(|cause| Error::Load(cause.to_string()))?;
        let library = Self::load(path)?;
        loaded.push((library.clone(), file));
        Ok(library)
    }

    fn load(path: PathBuf) -> Result<Self> {
        // SAFETY: the file was built from shim.cpp, whose initialisers only set up its own statics.
        let shim = unsafe { Shim::new(&path) }.map_err(|cause| Error::Load(cause.to_string()))?;
        let mut ports = Vec::new();
        // SAFETY: the table is static, its names are C strings, and a null name ends it.
        unsafe {
            let mut entry = shim.hdl_ports();
            while !(*entry).name.is_null() {
                let name = CStr::from_ptr((*entry).name).to_string_lossy().into_owned();
                let (width, is_input) = ((*entry).width as usize, (*entry).is_input);
                ports.push(Port { name, width, is_input });
                entry = entry.add(1);
            }
        }
        Ok(Self(Arc::new(Loaded { shim, path, ports })))
    }

    /// The shared library's file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The shared library's content.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        fs::read(self.path()).map_err(Error::file(self.path()))
    }

    /// The top module's ports, in the order of [`Sources::ports`].
    pub fn ports(&self) -> &[Port] {
        &self.0.ports
    }

    #[inline]
    pub(super) fn shim(&self) -> &Shim {
        &self.0.shim
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Library").field(&self.path()).finish()
    }
}

/// A file in memory, so that no folder need be writable.
#[cfg(target_os = "linux")]
fn loadable_file(bytes: &[u8]) -> io::Result<(fs::File, PathBuf)> {
    use rustix::fs::{MemfdFlags, memfd_create};
    use std::{io::Write, os::fd::AsRawFd};

    let mut file = fs::File::from(memfd_create("verilated-model", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, path.into()))
}

#[cfg(not(target_os = "linux"))]
fn loadable_file(bytes: &[u8]) -> io::Result<(fs::File, PathBuf)> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    Ok(file.keep()?)
}
