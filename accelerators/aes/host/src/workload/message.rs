//! Sends a stream through AES-GCM. One tag covers it all, so it is one request, and held in memory.

use std::io::{ErrorKind, Read, Write};

use dpu_client_core::{CallError, Status};
use dpu_workload::{Target, Totals, WorkloadError, reclaim};

use crate::abi::{GCM_IV_BYTES, GCM_TAG_BYTES, Mode};
use crate::client;

#[derive(Debug, thiserror::Error)]
enum MessageError {
    #[error(
        "the authentication tag does not match: the input was changed, or the key, the IV or the \
         associated data is wrong"
    )]
    BadTag,
    #[error("the input has {0} bytes, which is too short to end in a 16-byte tag")]
    NoTag(u64),
    #[error("a GCM message is held in memory, and has at most {} GiB", AesMessage::MAX_BYTES >> 30)]
    TooLong,
}

impl From<MessageError> for WorkloadError {
    fn from(error: MessageError) -> Self {
        Self::Own(error.into())
    }
}

/// One message's key, IV and associated data.
pub struct AesMessage<'a> {
    /// 16 or 32 bytes.
    pub key: &'a [u8],
    pub iv: [u8; GCM_IV_BYTES],
    pub associated: &'a [u8],
    pub decrypts: bool,
    /// The input's length, if that is known.
    pub length: Option<u64>,
}

impl AesMessage<'_> {
    /// The longest text.
    pub const MAX_BYTES: u64 = 1 << 30;

    /// The length of the text in an input of `length` bytes, if that can be a message.
    pub fn text_length(&self, length: u64) -> Result<usize, WorkloadError> {
        let tag = if self.decrypts { GCM_TAG_BYTES as u64 } else { 0 };
        match length.checked_sub(tag) {
            None => Err(MessageError::NoTag(length).into()),
            Some(text) if text > Self::MAX_BYTES => Err(MessageError::TooLong.into()),
            Some(text) => Ok(text as usize),
        }
    }

    /// Connects a client, and encrypts or decrypts all of `input`. Nothing is written to `output`
    /// unless the tag is good. The totals count the text, without the tag.
    pub fn run(
        &self,
        target: &mut dyn Target,
        input: &mut dyn Read,
        output: &mut dyn Write,
    ) -> Result<Totals, WorkloadError> {
        let bytes = hdl_files::read_all(input, self.length, Self::MAX_BYTES + GCM_TAG_BYTES as u64);
        let bytes = bytes.map_err(|cause| match cause.kind() {
            ErrorKind::FileTooLarge => MessageError::TooLong.into(),
            _ => WorkloadError::Read(cause),
        })?;
        let text_length = self.text_length(bytes.len() as u64)?;
        let (request, expected) = if self.decrypts {
            (client::gcm_decrypt(self.iv, self.associated), text_length)
        } else {
            let length = text_length + GCM_TAG_BYTES;
            (client::gcm_encrypt(self.iv, self.associated).output(vec![0; length]), length)
        };

        let client = target.connect(1, &[client::load_key(Mode::Gcm, self.key)])?;
        target.start()?;
        target.post(client, request.input(bytes));
        let mut totals = Totals::default();
        while let Some((_, ack)) = target.next_ack()? {
            let actual = ack.result.map_err(|cause| match cause {
                CallError::Status(Status::BadTag) => MessageError::BadTag.into(),
                cause => target.explain(cause),
            })?;
            if actual != expected {
                return Err(WorkloadError::Length { expected, actual });
            }
            output.write_all(&reclaim(ack.output)).map_err(WorkloadError::Write)?;
            totals.add(text_length);
        }
        output.flush().map_err(WorkloadError::Write)?;
        Ok(totals)
    }
}
