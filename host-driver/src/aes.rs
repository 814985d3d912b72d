//! The calls of the AES accelerator.

use dpu_aes_host::abi::Mode;
use dpu_aes_host::client;

use crate::{Connection, ControlError, Request};

impl Connection {
    /// Loads the connection's AES key of 16 or 32 bytes for counter mode, through the agent. It
    /// replaces the former key at once, for requests in flight too.
    pub fn load_aes_key(&self, key: &[u8]) -> Result<(), ControlError> {
        self.control(&client::load_key(Mode::Ctr, key)).map(drop)
    }

    /// The same for GCM. A connection's first key decides its mode, and the agent refuses a key for
    /// the other. Never use one key in both: counter mode would reveal GCM's hash key.
    pub fn load_aes_gcm_key(&self, key: &[u8]) -> Result<(), ControlError> {
        self.control(&client::load_key(Mode::Gcm, key)).map(drop)
    }
}

impl Request {
    /// AES in counter mode under the connection's key, which both encrypts and decrypts.
    ///
    /// `iv` is the first counter block, as in OpenSSL. The result is as long as the input.
    pub fn aes_ctr(iv: [u8; 16]) -> Self {
        Self(client::ctr(iv))
    }

    /// Encrypts with AES-GCM under the connection's GCM key. The result is the ciphertext and then
    /// its tag, so it is 16 bytes longer than the input. Never use an `iv` twice with one key.
    ///
    /// The tag also vouches for `associated` data. If there is any, the input is copied.
    pub fn aes_gcm_encrypt(iv: [u8; 12], associated: impl Into<Vec<u8>>) -> Self {
        Self(client::gcm_encrypt(iv, associated))
    }

    /// Decrypts what [`aes_gcm_encrypt`](Self::aes_gcm_encrypt) gave.
    ///
    /// The node sends plaintext before it can check the tag, so it writes to a buffer that the
    /// library owns. After a good tag that is copied to the output, or becomes the ack's output if
    /// none was lent. After [`BadTag`](crate::RequestError::BadTag) or any other error it is wiped, and
    /// the output is untouched.
    pub fn aes_gcm_decrypt(iv: [u8; 12], associated: impl Into<Vec<u8>>) -> Self {
        Self(client::gcm_decrypt(iv, associated))
    }
}
