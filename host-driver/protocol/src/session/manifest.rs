//! The library integrity monitor: a signed digest of the file that holds the client's code.
//!
//! The client measures its own file and the agent judges. So it finds a damaged, replaced or
//! unapproved library, but not a client that lies.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use super::FileError;
use super::identity::read_small;
use crate::hexadecimal;

/// Names a manifest that does not lie beside its library.
pub const MANIFEST_VARIABLE: &str = "DPU_MANIFEST";
const VERSION: u32 = 1;
/// What is signed before the digest, so that the signature means nothing elsewhere.
const PURPOSE: &[u8] = b"dpu-manifest 1\n";
/// What precedes the 32 bytes of an Ed25519 key in a `SubjectPublicKeyInfo` (RFC 8410).
const PUBLIC_KEY_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// The public half of a key that signs manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signer(#[serde(with = "hexadecimal")] pub [u8; 32]);

/// A signer's word that a file with this digest is approved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    #[serde(with = "hexadecimal")]
    pub sha256: [u8; 32],
    pub signer: Signer,
    #[serde(with = "hexadecimal")]
    signature: [u8; 64],
}

/// A file's digest as it was measured, and its manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attestation {
    #[serde(with = "hexadecimal")]
    pub sha256: [u8; 32],
    pub manifest: Manifest,
}

/// Why a library fails the monitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IntegrityError {
    #[error("the agent requires a signed manifest, and the client's library has none")]
    Missing,
    #[error("the manifest has version {0}, and only version {VERSION} is known")]
    Version(u32),
    #[error("the manifest's signature is not valid")]
    Forged,
    #[error("the manifest was signed with a key that is not trusted")]
    Stranger,
    #[error("the library differs from the one that its manifest was signed for")]
    Changed,
}

impl Signer {
    pub fn of(key: &Ed25519KeyPair) -> Self {
        Self(key.public_key().as_ref().try_into().expect("32 bytes"))
    }

    /// Reads any Ed25519 public key in PEM.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(&read_small(path)?).ok();
        let key = der.and_then(|der| der.strip_prefix(PUBLIC_KEY_PREFIX)?.try_into().ok());
        key.map(Self).ok_or_else(|| FileError::invalid(path, "it holds no Ed25519 public key"))
    }

    pub fn to_der(self) -> Vec<u8> {
        [PUBLIC_KEY_PREFIX, &self.0].concat()
    }
}

impl Manifest {
    pub fn sign(library: &Path, key: &Ed25519KeyPair) -> Result<Self, FileError> {
        let sha256 = measure(library)?;
        let signature = key.sign(&[PURPOSE, &sha256].concat());
        let signature = signature.as_ref().try_into().expect("64 bytes");
        Ok(Self { version: VERSION, sha256, signer: Signer::of(key), signature })
    }

    /// Where a library's manifest is looked for: `.manifest` is added to its name.
    pub fn path_for(library: &Path) -> PathBuf {
        library.with_added_extension("manifest")
    }

    pub fn load(path: &Path) -> Result<Self, FileError> {
        let text = read_small(path)?;
        serde_json::from_slice(&text)
            .map_err(|error| FileError::invalid(path, format!("it is no manifest: {error}")))
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a manifest has a JSON form") + "\n"
    }
}

impl Attestation {
    pub fn of(library: &Path, manifest: &Path) -> Result<Self, FileError> {
        Ok(Self { manifest: Manifest::load(manifest)?, sha256: measure(library)? })
    }

    /// Measures the file that holds this very code, be it a program or a shared library. `None`
    /// means that it has no manifest.
    pub fn of_running_code() -> Result<Option<Self>, FileError> {
        let named = std::env::var_os(MANIFEST_VARIABLE).filter(|it| !it.is_empty());
        let library = running_file();
        let beside = || library.as_deref().ok().map(Manifest::path_for).filter(|it| it.exists());
        let manifest = named.map(PathBuf::from).or_else(beside);
        manifest.map(|manifest| Self::of(&library?, &manifest)).transpose()
    }

    /// Judges it. If no signers are listed, any will do.
    pub fn verify(&self, trusted: &[Signer]) -> Result<(), IntegrityError> {
        let Manifest { version, sha256, signer, signature } = &self.manifest;
        if *version != VERSION {
            return Err(IntegrityError::Version(*version));
        }
        UnparsedPublicKey::new(&ED25519, signer.0)
            .verify(&[PURPOSE, sha256].concat(), signature)
            .map_err(|_| IntegrityError::Forged)?;
        if !trusted.is_empty() && !trusted.contains(signer) {
            return Err(IntegrityError::Stranger);
        }
        if *sha256 == self.sha256 { Ok(()) } else { Err(IntegrityError::Changed) }
    }
}

/// The file from which this function was loaded. If that has been replaced since, the kernel adds
/// ` (deleted)` to its name, so its successor is never measured in its place. `dladdr` would not
/// tell, and names a program by its `argv[0]`.
pub fn running_file() -> Result<PathBuf, FileError> {
    use std::os::unix::ffi::OsStrExt;

    let (maps, here) = (Path::new("/proc/self/maps"), running_file as *const () as usize);
    let holder = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let [start, end] = [start, end].map(|digits| usize::from_str_radix(digits, 16).ok());
        let name = std::ffi::OsStr::from_bytes(fields.nth(4)?.trim_ascii_start());
        (start?..end?).contains(&here).then(|| PathBuf::from(name))
    };
    let text = fs::read(maps).map_err(FileError::at(maps))?;
    let file = text.split(|&byte| byte == b'\n').find_map(holder);
    file.ok_or_else(|| FileError::invalid(maps, "it does not list the running code"))
}

fn measure(path: &Path) -> Result<[u8; 32], FileError> {
    let digest = || {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (mut file, mut context) = (hdl_files::open(path)?, Context::new(&SHA256));
        let mut block = vec![0; 1 << 16];
        loop {
            match file.read(&mut block)? {
                0 => return Ok(context.finish().as_ref().try_into().expect("32 bytes")),
                count => context.update(&block[..count]),
            }
        }
    };
    digest().map_err(FileError::at(path))
}
