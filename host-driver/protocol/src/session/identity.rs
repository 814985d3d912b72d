//! Reads Ed25519 keys and their self-signed certificates.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;
use zeroize::Zeroizing;

use crate::Fingerprint;

/// The most that a file of keys, or a manifest, may hold.
const MAX_FILE_BYTES: usize = 16 << 10;
/// The version of the files of keys.
pub const FILE_VERSION: &str = "1";

/// A file that cannot be read, written or understood. It quotes nothing of the file.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: io::Error,
}

impl FileError {
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self { path: path.into(), cause }
    }

    pub fn invalid(path: &Path, cause: impl ToString) -> Self {
        Self::at(path)(io::Error::new(io::ErrorKind::InvalidData, cause.to_string()))
    }
}

/// Who an agent or a tenant is: a key, and a certificate that only serves to carry it through TLS.
#[derive(Clone)]
pub struct Identity {
    pub(super) certified: Arc<CertifiedKey>,
}

impl Identity {
    /// The first word of an agent's file.
    pub const KIND: &str = "dpu-agent";

    /// Reads an agent's file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let parsed = Self::from_pem(&read_small(path)?, Self::KIND);
        Ok(parsed.map_err(|cause| FileError::invalid(path, cause))?.0)
    }

    /// Joins an Ed25519 key and its certificate.
    pub fn new(
        key: &PrivatePkcs8KeyDer,
        certificate: CertificateDer<'static>,
    ) -> Result<Self, &'static str> {
        let signer = rustls::crypto::ring::sign::any_eddsa_type(key);
        let signer = signer.map_err(|_| "its private key is not an Ed25519 key")?;
        let certified = CertifiedKey::new(vec![certificate], signer);
        certified.keys_match().map_err(|_| "its first certificate is not of its private key")?;
        Ok(Self { certified: Arc::new(certified) })
    }

    /// The fingerprint of its certificate.
    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint(self.certificate())
    }

    /// The certificate, which is public.
    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.certified.cert[0]
    }

    /// Reads a line with the file's kind and version, the key, its certificate, and perhaps another.
    pub(super) fn from_pem(
        text: &[u8],
        kind: &str,
    ) -> Result<(Self, Option<CertificateDer<'static>>), String> {
        check_heading(text, kind)?;
        let mut certificates = CertificateDer::pem_slice_iter(text).map_while(Result::ok);
        let own = certificates.next().ok_or("it holds no whole certificate")?;
        Ok((Self::new(&*private_key(text)?, own)?, certificates.next()))
    }
}

/// The first PKCS #8 key in a text of PEM.
pub fn private_key(text: &[u8]) -> Result<Zeroizing<PrivatePkcs8KeyDer<'static>>, &'static str> {
    let key = PrivatePkcs8KeyDer::from_pem_slice(text);
    key.map(Zeroizing::new).map_err(|_| "it holds no whole private key")
}

pub(super) fn fingerprint(certificate: &[u8]) -> Fingerprint {
    digest(&SHA256, certificate).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

fn check_heading(text: &[u8], kind: &str) -> Result<(), String> {
    let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    if !words.next().is_some_and(|word| word.eq_ignore_ascii_case(kind.as_bytes())) {
        return Err(format!("it does not begin with `{kind}`"));
    }
    match words.next() == Some(FILE_VERSION.as_bytes()) {
        true => Ok(()),
        false => Err(format!("this program reads only version {FILE_VERSION} of `{kind}` files")),
    }
}

/// Reads a small text that may be secret, into a buffer that never moves.
pub fn read_small(path: &Path) -> Result<Zeroizing<Vec<u8>>, FileError> {
    let mut text = Zeroizing::new(Vec::with_capacity(2 * MAX_FILE_BYTES));
    hdl_files::open(path)
        .map(hdl_files::decode)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text))
        .map_err(FileError::at(path))?;
    if text.len() > MAX_FILE_BYTES {
        return Err(FileError::invalid(path, format!("it has over {MAX_FILE_BYTES} bytes")));
    }
    Ok(text)
}
