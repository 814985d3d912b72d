//! One running instance of a design.

#![allow(unsafe_code)]

use std::{
    env,
    ffi::{CStr, CString},
    fs::File,
    path::{Path, PathBuf},
    ptr::NonNull,
    slice,
};

use super::{Error, Library, Result, WaveFormat, ffi::hdl_model};

const _: () = assert!(cfg!(target_endian = "little"), "ports are accessed as little-endian bytes");

/// A port of the models of one [`Library`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PortId(usize);

/// Where Verilator keeps a port's value. It relies on the bits above the width being zero.
struct Storage {
    data: *mut u8,
    width: usize,
    /// The port's bits among the lowest 64.
    mask: u64,
    is_input: bool,
}

/// A running design. Registers and memories start with random values, and inputs with zero.
///
/// Outputs follow the inputs only after [`eval`](Self::eval) or [`tick`](Self::tick). Once either
/// has failed, it keeps failing.
pub struct Model {
    library: Library,
    raw: NonNull<hdl_model>,
    ports: Vec<Storage>,
    /// The clock that ticked last, and whether it was low in the latest evaluation.
    clock: Option<(PortId, bool)>,
    /// What `$time` gives, in picoseconds.
    time: u64,
    wave: Option<PathBuf>,
}

// SAFETY: the C++ model belongs to this value alone, and the shim makes it the calling thread's
// context in every call that needs one.
unsafe impl Send for Model {}

impl Model {
    /// Makes an instance, whose initial state `seed` decides.
    pub fn new(library: &Library, seed: u64) -> Result<Self> {
        // Verilator takes a positive `int`: zero would ask it for a seed of its own.
        let seed = (seed % i32::MAX as u64) as i32 + 1;
        // SAFETY: the seed is positive.
        let raw = NonNull::new(unsafe { library.shim().hdl_new(seed) })
            .ok_or_else(|| Error::Load("out of memory".into()))?;
        let ports = (0..).zip(library.ports()).map(|(index, port)| Storage {
            // SAFETY: the model is live, and the index is within the library's own port table.
            data: unsafe { library.shim().hdl_port_data(raw.as_ptr(), index) }.cast(),
            width: port.width,
            mask: u64::MAX >> 64_usize.saturating_sub(port.width),
            is_input: port.is_input,
        });
        let ports = ports.collect();
        let mut model =
            Self { library: library.clone(), raw, ports, clock: None, time: 0, wave: None };
        for (index, _) in library.ports().iter().enumerate().filter(|(_, port)| port.is_input) {
            model.set_u64(PortId(index), 0);
        }
        if env::var_os("HDL_NO_SKIP").is_some_and(|value| !value.is_empty() && value != "0") {
            model.set_skipping(false);
        }
        Ok(model)
    }

    /// Chooses whether logic at rest is skipped, as it is at first. That changes no result.
    ///
    /// Returns the reason if this model cannot skip at all.
    pub fn set_skipping(&mut self, skips: bool) -> Option<String> {
        // SAFETY: the model is live, and the shim returns null or a string literal.
        unsafe {
            let reason = self.library.shim().hdl_set_skipping(self.raw.as_ptr(), skips);
            (!reason.is_null()).then(|| CStr::from_ptr(reason).to_string_lossy().into_owned())
        }
    }

    /// Drops what the design prints, which otherwise goes to standard error.
    pub fn mute(&mut self) {
        // SAFETY: the model is live.
        unsafe { self.library.shim().hdl_set_muted(self.raw.as_ptr(), true) }
    }

    /// Sets the time of the evaluations from now on, as `$time` gives it.
    #[inline]
    pub fn set_time(&mut self, picoseconds: u64) {
        self.time = picoseconds;
    }

    /// Looks a port up by name.
    pub fn port(&self, name: &str) -> Option<PortId> {
        self.library.ports().iter().position(|port| port.name == name).map(PortId)
    }

    /// A port's width in bits.
    #[inline]
    pub fn width(&self, port: PortId) -> usize {
        self.ports[port.0].width
    }

    /// Drives an input with `value`, cut or zero-extended to its width.
    ///
    /// # Panics
    /// If the port is an output.
    #[inline]
    pub fn set_u64(&mut self, port: PortId, value: u64) {
        let &Storage { data, width, mask, .. } = self.input(port);
        let value = value & mask;
        // SAFETY: Verilator stores a port in the smallest of these integers that holds it.
        unsafe {
            match width {
                ..=8 => data.write(value as u8),
                9..=16 => data.cast::<u16>().write(value as u16),
                17..=32 => data.cast::<u32>().write(value as u32),
                33..=64 => data.cast::<u64>().write(value),
                _ => self.write_bytes(port, &value.to_le_bytes()),
            }
        }
    }

    /// A port's value, or its lowest 64 bits.
    #[inline]
    pub fn get_u64(&self, port: PortId) -> u64 {
        let Storage { data, width, mask, .. } = self.ports[port.0];
        // SAFETY: as in `set_u64`; a wider port is at least three 32-bit words.
        mask & unsafe {
            match width {
                ..=8 => data.read().into(),
                9..=16 => data.cast::<u16>().read().into(),
                17..=32 => data.cast::<u32>().read().into(),
                _ => data.cast::<u64>().read_unaligned(),
            }
        }
    }

    /// Drives an input with `bytes`, byte 0 in bits 7:0, cut or zero-extended to its width.
    ///
    /// # Panics
    /// If the port is an output.
    #[inline]
    pub fn write_bytes(&mut self, port: PortId, bytes: &[u8]) {
        let &Storage { data, width, .. } = self.input(port);
        // SAFETY: the storage holds at least `width` bits, and `self` is borrowed exclusively.
        copy_bits(bytes, unsafe { slice::from_raw_parts_mut(data, width.div_ceil(8)) }, width);
    }

    /// Fills `bytes` with a port's value, bits 7:0 first, cut or zero-extended to fit.
    #[inline]
    pub fn read_bytes(&self, port: PortId, bytes: &mut [u8]) {
        let Storage { data, width, .. } = self.ports[port.0];
        // SAFETY: the storage holds at least `width` bits, and changes only through `&mut self`.
        copy_bits(unsafe { slice::from_raw_parts(data, width.div_ceil(8)) }, bytes, width);
    }

    #[inline]
    fn input(&self, port: PortId) -> &Storage {
        let storage = &self.ports[port.0];
        assert!(storage.is_input, "`{}` is an output", self.library.ports()[port.0].name);
        storage
    }

    /// Lets the design react to its inputs.
    #[inline]
    pub fn eval(&mut self) -> Result<()> {
        self.clock = self.clock.map(|(clock, _)| (clock, self.get_u64(clock) == 0));
        // SAFETY: the model is live, and no reference into its ports outlives an accessor.
        if unsafe { self.library.shim().hdl_eval(self.raw.as_ptr(), self.time) } {
            Ok(())
        } else {
            Err(Error::from_model_output(&self.failure()))
        }
    }

    /// Runs one cycle: the clock rises with the inputs as they are, and the outputs settle.
    ///
    /// The falling edge is left for the next evaluation. So a cycle takes two evaluations, even
    /// if the caller makes one of them to see how the outputs answer new inputs.
    #[inline]
    pub fn tick(&mut self, clock: PortId) -> Result<()> {
        self.tick_at(clock, self.time, self.time)
    }

    /// The same, with the times at which the clock falls and rises.
    #[inline]
    pub fn tick_at(&mut self, clock: PortId, low_ps: u64, high_ps: u64) -> Result<()> {
        if self.clock != Some((clock, true)) {
            self.time = low_ps;
            self.clock = Some((clock, false));
            self.set_u64(clock, 0);
            self.eval()?;
        }
        self.time = high_ps;
        self.set_u64(clock, 1);
        let result = self.eval();
        self.set_u64(clock, 0);
        result
    }

    /// Like [`tick_at`](Self::tick_at), and records both halves of the cycle, even one that fails.
    pub fn tick_recorded(&mut self, clock: PortId, low_ps: u64, high_ps: u64) -> Result<()> {
        let result = [(0, low_ps), (1, high_ps)].into_iter().try_for_each(|(level, time)| {
            self.time = time;
            self.set_u64(clock, level);
            let evaluated = self.eval();
            evaluated.and(self.record(time))
        });
        self.set_u64(clock, 0);
        result
    }

    /// Starts the model's one waveform file, in the format that the library was built for.
    pub fn open_wave(&mut self, path: &Path) -> Result<()> {
        let error = |cause: String| Error::Wave { path: path.into(), cause };
        let wanted = WaveFormat::from_path(path)?.extension();
        // SAFETY: the shim returns a string literal.
        let built_for = unsafe { CStr::from_ptr(self.library.shim().hdl_wave_format()) };
        if built_for.to_bytes() != wanted.as_bytes() {
            return Err(error(format!("the model was not built to write .{wanted} files")));
        }
        if let Some(earlier) = &self.wave {
            return Err(error(format!("the model already has {}", earlier.display())));
        }
        let name = CString::new(path.as_os_str().as_encoded_bytes());
        let name = name.map_err(|cause| error(cause.to_string()))?;
        // Verilator would not say why a file cannot be made.
        File::create(path).map_err(|cause| error(cause.to_string()))?;
        self.wave = Some(path.into());
        // SAFETY: the model is live, and `name` outlives the call.
        let done = unsafe { self.library.shim().hdl_wave_open(self.raw.as_ptr(), name.as_ptr()) };
        self.wave_result(done)
    }

    /// Adds the state of the latest evaluation to the waveform, if one is open. Times must rise.
    pub fn record(&mut self, picoseconds: u64) -> Result<()> {
        // SAFETY: the model is live.
        let done = unsafe { self.library.shim().hdl_wave_record(self.raw.as_ptr(), picoseconds) };
        self.wave_result(done)
    }

    /// Completes the waveform. Dropping the model does so too, but cannot report a failure.
    pub fn close_wave(&mut self) -> Result<()> {
        // SAFETY: the model is live.
        let done = unsafe { self.library.shim().hdl_wave_close(self.raw.as_ptr()) };
        self.wave_result(done)
    }

    fn wave_result(&self, done: bool) -> Result<()> {
        match &self.wave {
            Some(path) if !done => Err(Error::Wave { path: path.clone(), cause: self.failure() }),
            _ => Ok(()),
        }
    }

    #[cold]
    fn failure(&self) -> String {
        // SAFETY: the model is live, and its C string is copied before anything can change it.
        let text = unsafe { CStr::from_ptr(self.library.shim().hdl_failure(self.raw.as_ptr())) };
        text.to_string_lossy().into_owned()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: the model came from this library's `hdl_new`, and is never used again.
        unsafe { self.library.shim().hdl_delete(self.raw.as_ptr()) }
    }
}

/// Copies as much of `from` as fits, and clears the rest of `to` and its bits from `width` up to
/// the next whole byte.
#[inline]
fn copy_bits(from: &[u8], to: &mut [u8], width: usize) {
    let (copied, rest) = to.split_at_mut(from.len().min(to.len()));
    copied.copy_from_slice(&from[..copied.len()]);
    rest.fill(0);
    if let Some(partial) = to.get_mut(width / 8) {
        *partial &= (1 << (width % 8)) - 1;
    }
}
