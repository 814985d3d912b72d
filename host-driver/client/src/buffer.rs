//! Memory that can be lent to a node.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::DmaBuf;

/// Owned memory that can be lent to a node: a `Vec<u8>`, a mapped file, or anything else that
/// holds bytes. It can also be a [`DmaBuf`], of whose bytes it shows none.
///
/// Lending moves the buffer, and it comes back only when the node can no longer reach it. Nothing
/// is borrowed, so not even [`std::mem::forget`] can free memory that is in use. The bytes stay at
/// one address, and are not cleared on the way.
///
/// ```
/// # use dpu_client_core::{Buffer, Connection, Request};
/// fn first_byte(connection: &Connection, buffer: Buffer) -> u8 {
///     let ack = connection.call(Request::new("upper").output(buffer));
///     ack.output.unwrap()[0]
/// }
/// ```
///
/// Touching it in between does not compile:
///
/// ```compile_fail,E0382
/// # use dpu_client_core::{Buffer, Connection, Request};
/// fn first_byte(connection: &Connection, buffer: Buffer) -> u8 {
///     connection.async_post_req(Request::new("upper").output(buffer));
///     buffer[0]
/// }
/// ```
pub struct Buffer {
    /// Standing registrations, which must end before the memory does.
    attached: Vec<Arc<dyn Send + Sync>>,
    /// Where the bytes were when those were made.
    attached_at: usize,
    memory: Memory,
}

enum Memory {
    ReadOnly(Box<dyn Readable>),
    Writable(Box<dyn Writable>),
    Device(Box<DmaBuf>),
}

trait Readable: AsRef<[u8]> + Any + Send {}
impl<T: AsRef<[u8]> + Any + Send> Readable for T {}

trait Writable: Readable + AsMut<[u8]> {}
impl<T: Readable + AsMut<[u8]>> Writable for T {}

impl Buffer {
    /// Wraps memory that can serve as an input or an output.
    pub fn new(memory: impl AsRef<[u8]> + AsMut<[u8]> + Send + 'static) -> Self {
        Self { attached: Vec::new(), attached_at: 0, memory: Memory::Writable(Box::new(memory)) }
    }

    /// Wraps memory that can serve only as an input, such as an `Arc<[u8]>` that many requests
    /// share.
    pub fn read_only(memory: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self { attached: Vec::new(), attached_at: 0, memory: Memory::ReadOnly(Box::new(memory)) }
    }

    /// How many bytes it has, even if the CPU cannot reach them.
    pub fn len(&self) -> usize {
        self.dma_buf().map_or_else(|| self.deref().len(), |it| it.offsets().len())
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its memory, if that is another device's.
    pub fn dma_buf(&self) -> Option<&DmaBuf> {
        if let Memory::Device(memory) = &self.memory { Some(memory) } else { None }
    }

    /// The bytes for writing, unless the buffer is read-only or a dma-buf.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let Memory::Writable(memory) = &mut self.memory else { return None };
        let bytes = (**memory).as_mut();
        // Memory that is copied on writing has left its registered pages, which may now be freed.
        if bytes.as_ptr().addr() != self.attached_at {
            self.attached.clear();
        }
        Some(bytes)
    }

    /// Unwraps the memory, or gives the buffer back if it does not hold a `T`. Unwrapping ends
    /// the buffer's standing registrations.
    pub fn into_inner<T: Any>(self) -> Result<T, Self> {
        let memory: &dyn Any = match &self.memory {
            Memory::ReadOnly(memory) => &**memory,
            Memory::Writable(memory) => &**memory,
            Memory::Device(memory) => &**memory,
        };
        if !memory.is::<T>() {
            return Err(self);
        }
        let memory: Box<dyn Any> = match self.memory {
            Memory::ReadOnly(memory) => memory,
            Memory::Writable(memory) => memory,
            Memory::Device(memory) => memory,
        };
        Ok(*memory.downcast().expect("the type was checked above"))
    }

    /// Keeps `registration` until the buffer is dropped or unwrapped.
    pub(crate) fn attach(&mut self, registration: Arc<dyn Send + Sync>) {
        if let Some(memory) = self.dma_buf() {
            return memory.attach(registration);
        }
        self.attached_at = self.as_ptr().addr();
        if !self.attached.iter().any(|other| Arc::ptr_eq(other, &registration)) {
            self.attached.push(registration);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::ReadOnly(memory) => (**memory).as_ref(),
            Memory::Writable(memory) => (**memory).as_ref(),
            Memory::Device(_) => &[],
        }
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes)
    }
}

impl From<DmaBuf> for Buffer {
    fn from(memory: DmaBuf) -> Self {
        Self { attached: Vec::new(), attached_at: 0, memory: Memory::Device(Box::new(memory)) }
    }
}

// The contents may be secret, and may be gigabytes long.
impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_comes_back_at_the_same_address() {
        let bytes = vec![1u8, 2, 3];
        let address = bytes.as_ptr();
        let mut buffer = Buffer::from(bytes);
        buffer.bytes_mut().unwrap()[1] = 9;
        let buffer = buffer.into_inner::<String>().unwrap_err();
        let bytes: Vec<u8> = buffer.into_inner().unwrap();
        assert_eq!((bytes.as_ptr(), &bytes[..]), (address, &[1, 9, 3][..]));
    }

    #[test]
    fn a_registration_ends_when_its_bytes_move() {
        struct CopyOnWrite(Arc<[u8]>);
        impl AsRef<[u8]> for CopyOnWrite {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        impl AsMut<[u8]> for CopyOnWrite {
            fn as_mut(&mut self) -> &mut [u8] {
                Arc::make_mut(&mut self.0)
            }
        }
        let (shared, registration) = (Arc::<[u8]>::from([7, 8]), Arc::new(()));
        let mut buffer = Buffer::new(CopyOnWrite(shared.clone()));
        // Only the first write makes a copy.
        for holders in [1, 2] {
            buffer.attach(registration.clone());
            buffer.bytes_mut().unwrap()[0] = 9;
            assert_eq!(Arc::strong_count(&registration), holders);
        }
        assert_eq!((&*shared, &*buffer), (&[7, 8][..], &[9, 8][..]));
    }

    #[test]
    fn shared_memory_cannot_be_written() {
        let mut buffer = Buffer::read_only(Arc::<[u8]>::from([7, 8]));
        assert_eq!(buffer.bytes_mut(), None);
        assert_eq!(*buffer, [7, 8]);
        assert_eq!(format!("{buffer:?}"), "Buffer(2 bytes)");
        assert!(buffer.into_inner::<Arc<[u8]>>().is_ok());
    }
}
