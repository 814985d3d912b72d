//! TLS 1.3 in which each end knows the other's certificate, so that no authority, name or clock
//! has to be trusted.

use std::net::Ipv4Addr;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, DistinguishedName,
    Error, PeerIncompatible, ServerConfig, ServerConnection, SignatureScheme,
};

use super::identity::fingerprint;
use super::{Credentials, Identity};
use crate::Fingerprint;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is light to build")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

impl Credentials {
    /// The client's end of a TLS session with the agent.
    #[doc(hidden)]
    pub fn start_tls(&self) -> ClientConnection {
        let own = SingleCertAndKey::from(Arc::clone(&self.tenant.certified));
        let mut config = ClientConfig::builder_with_provider(provider().into())
            .with_protocol_versions(&[&TLS13])
            .expect("ring has TLS 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(OnlyThisAgent(self.agent.clone())))
            .with_client_cert_resolver(Arc::new(own));
        config.resumption = Resumption::disabled();
        let no_name = ServerName::from(Ipv4Addr::UNSPECIFIED);
        ClientConnection::new(Arc::new(config), no_name).expect("the configuration is valid")
    }
}

pub fn server_config(agent: &Identity) -> Arc<ServerConfig> {
    let mut config = ServerConfig::builder_with_provider(provider().into())
        .with_protocol_versions(&[&TLS13])
        .expect("ring has TLS 1.3")
        .with_client_cert_verifier(Arc::new(AnyKeyHolder))
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(Arc::clone(&agent.certified))));
    // Every session proves its key afresh.
    config.send_tls13_tickets = 0;
    Arc::new(config)
}

/// The certificate whose key the client has proved that it holds; `None` until it has.
pub fn proven_client(tls: &ServerConnection) -> Option<Fingerprint> {
    let certificates = tls.peer_certificates().filter(|_| !tls.is_handshaking())?;
    certificates.first().map(|certificate| fingerprint(certificate))
}

/// The checks that a peer holds the key of its certificate, which both verifiers need.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOfferedOrEnabled.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = provider().signature_verification_algorithms;
            verify_tls13_signature(message, certificate, signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }
    };
}

#[derive(Debug)]
struct OnlyThisAgent(CertificateDer<'static>);

impl ServerCertVerifier for OnlyThisAgent {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match *certificate == self.0 {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    verify_signatures!();
}

/// Leaves it to the service to look the certificate up, which it does before it reads any message.
/// So a stranger and a revoked tenant are each told why they are refused.
#[derive(Debug)]
struct AnyKeyHolder;

impl ClientCertVerifier for AnyKeyHolder {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
