//! Work for the AES accelerator: a stream, a message and a benchmark.

mod bench;
mod message;
mod stream;

pub use bench::{AesBench, decrypt_in_software, plain_text};
pub use message::AesMessage;
pub use stream::AesStream;
