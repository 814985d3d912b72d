//! Makes keys and certificates, and writes the files that hold secrets. A client only reads them.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use dpu_protocol::session::identity::{FILE_VERSION, private_key, read_small};
use dpu_protocol::session::manifest::{Manifest, Signer};
use dpu_protocol::session::{Credentials, FileError, Identity};
use hdl_files::Draft;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{CertificateParams, DnType, KeyPair};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::Ed25519KeyPair;
use rustls::pki_types::PrivatePkcs8KeyDer;
use zeroize::Zeroizing;

type PrivateKey = Zeroizing<PrivatePkcs8KeyDer<'static>>;

/// A new identity, with the key that its file needs.
pub struct Issued {
    pub identity: Identity,
    key: PrivateKey,
}

impl Issued {
    /// Makes a key, and a self-signed certificate for `name` that lasts until the year 4096.
    pub fn new(name: &str) -> Self {
        let (key, mut parameters) = (generate_key(), CertificateParams::default());
        parameters.distinguished_name.push(DnType::CommonName, name);
        let pair = Zeroizing::new(KeyPair::try_from(&*key).expect("the key is Ed25519"));
        let certificate = parameters.self_signed(&*pair).expect("any name can be signed");
        let identity = Identity::new(&key, certificate.into()).expect("it is of this key");
        Self { identity, key }
    }

    /// Writes an agent's new file.
    pub(super) fn save(&self, path: &Path) -> Result<(), FileError> {
        write_private(path, &to_pem(Identity::KIND, &self.sections()), false)
    }

    /// Drafts a tenant's file, with which it reaches `agent`.
    pub(super) fn credentials(&self, agent: &Identity, path: &Path) -> Result<Draft, FileError> {
        let [key, own] = self.sections();
        draft(path, &to_pem(Credentials::KIND, &[key, own, ("CERTIFICATE", agent.certificate())]))
    }

    fn sections(&self) -> [(&str, &[u8]); 2] {
        [("PRIVATE KEY", self.key.secret_pkcs8_der()), ("CERTIFICATE", self.identity.certificate())]
    }
}

/// The key that signs manifests.
pub struct SigningKey {
    key: PrivateKey,
    pair: Ed25519KeyPair,
}

impl SigningKey {
    pub fn generate() -> Self {
        Self::new(generate_key()).expect("the key is Ed25519")
    }

    /// Reads any Ed25519 private key in PEM, such as OpenSSL's.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let key = private_key(&read_small(path)?).and_then(Self::new);
        key.map_err(|cause| FileError::invalid(path, cause))
    }

    fn new(key: PrivateKey) -> Result<Self, &'static str> {
        let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(key.secret_pkcs8_der());
        Ok(Self { pair: pair.map_err(|_| "its private key is not an Ed25519 key")?, key })
    }

    /// Writes a new file that only its owner can read, and its public half as another. If the
    /// process is killed in between, the next sweep removes that half again.
    pub fn save(&self, private: &Path, public: &Path) -> Result<(), FileError> {
        let secret = to_pem("dpu-signing-key", &[("PRIVATE KEY", self.key.secret_pkcs8_der())]);
        let key = draft(private, &secret)?;
        let half =
            draft(public, &to_pem("dpu-signer", &[("PUBLIC KEY", &self.signer().to_der())]))?;
        let _ = fs::set_permissions(half.path(), half.usual_permissions());
        key.commit_companion(half).map_err(FileError::at(public))?;
        commit(key, false)
    }

    pub fn signer(&self) -> Signer {
        Signer::of(&self.pair)
    }

    pub fn sign(&self, library: &Path) -> Result<Manifest, FileError> {
        Manifest::sign(library, &self.pair)
    }
}

/// An Ed25519 key in version 1 of PKCS #8 (RFC 8410). `rcgen` and `ring` generate only version 2,
/// which OpenSSL 3.0 cannot read.
fn generate_key() -> PrivateKey {
    const PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    let mut der = [PREFIX, &[0; 32]].concat();
    let seed = &mut der[PREFIX.len()..];
    SystemRandom::new().fill(seed).expect("the operating system has random numbers");
    Zeroizing::new(der.into())
}

/// PEM sections under a heading, which other readers of PEM skip.
fn to_pem(kind: &str, sections: &[(&str, &[u8])]) -> Zeroizing<Vec<u8>> {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    let encode = |&(label, der): &(&str, &[u8])| pem::encode_config(&Pem::new(label, der), config);
    let text = Zeroizing::new(sections.iter().map(encode).collect::<String>());
    Zeroizing::new([kind, " ", FILE_VERSION, "\n", &text].concat().into_bytes())
}

/// Writes a file that only its owner can read. After a crash it is whole, or as it was before.
pub(super) fn write_private(path: &Path, bytes: &[u8], replace: bool) -> Result<(), FileError> {
    commit(draft(path, bytes)?, replace)
}

/// The first half of [`write_private`].
pub(super) fn draft(path: &Path, bytes: &[u8]) -> Result<Draft, FileError> {
    Draft::of(path, bytes).map_err(FileError::at(path))
}

/// Its second half.
pub(super) fn commit(draft: Draft, replace: bool) -> Result<(), FileError> {
    let target = draft.target().to_owned();
    let renamed = if replace { draft.commit() } else { draft.commit_new() };
    renamed.and_then(|()| sync_name(&target)).map_err(FileError::at(&target))
}

/// Makes a file's name survive a loss of power. `path` is absolute.
pub(super) fn sync_name(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
