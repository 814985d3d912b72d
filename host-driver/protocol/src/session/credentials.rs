//! A tenant's credentials file.

use std::fmt;
use std::path::Path;

use rustls::pki_types::CertificateDer;

use super::identity::read_small;
use super::{FileError, Identity};

/// All that a tenant needs to reach one agent: its own key and certificate, and the agent's
/// certificate. `dpu tenant create` makes them.
#[derive(Clone)]
pub struct Credentials {
    pub(super) tenant: Identity,
    pub(super) agent: CertificateDer<'static>,
}

impl Credentials {
    /// The first word of the file.
    #[doc(hidden)]
    pub const KIND: &str = "dpu-credentials";

    /// Reads a credentials file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let invalid = |cause: &str| FileError::invalid(path, format!("no credentials: {cause}"));
        let (tenant, agent) =
            Identity::from_pem(&read_small(path)?, Self::KIND).map_err(|cause| invalid(&cause))?;
        let agent = agent.ok_or_else(|| invalid("it lacks the agent's certificate"))?;
        Ok(Self { tenant, agent })
    }

    #[doc(hidden)]
    pub fn new(tenant: Identity, agent: &Identity) -> Self {
        Self { tenant, agent: agent.certificate().clone() }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials(..)")
    }
}
