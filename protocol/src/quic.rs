//! QUIC with mutual TLS on raw Ed25519 keys (RFC 7250). There are no certificates and no authorities.

use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::sign::any_eddsa_type;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, SignatureScheme};

use crate::ids::NodeId;

const ALPN: &[u8] = b"zynk";
/// TLS wants a name, though only the key is checked.
pub const SERVER_NAME: &str = "zynk";
const KEEP_ALIVE: Duration = Duration::from_secs(3);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// The DER that precedes an Ed25519 key in a SubjectPublicKeyInfo (RFC 8410).
const SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// A node's private key.
pub struct Identity {
    pair: Ed25519KeyPair,
    tls: Arc<CertifiedKey>,
    id: NodeId,
}

impl Identity {
    /// A new key, as PKCS#8.
    pub fn generate() -> Vec<u8> {
        let document = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new());
        document.expect("the system has a random number generator").as_ref().to_vec()
    }

    pub fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_pkcs8(der).ok()?;
        let id = NodeId(pair.public_key().as_ref().try_into().ok()?);
        let signer = any_eddsa_type(&PrivatePkcs8KeyDer::from(der)).ok()?;
        let tls = Arc::new(CertifiedKey::new(vec![[SPKI_PREFIX, &id.0].concat().into()], signer));
        Some(Self { pair, tls, id })
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.pair.sign(message).as_ref().to_vec()
    }

    /// Accepts any caller that proves a key. What that key may do is decided after the handshake.
    ///
    /// `is_pass` judges the [`pass_name`] that a client gives, so that it learns of a void pass in one round trip.
    pub fn server_config(&self, is_pass: impl Fn(&str) -> bool + Send + Sync + 'static) -> quinn::ServerConfig {
        let mut tls = rustls::ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("ring supports TLS 1.3")
            .with_client_cert_verifier(Arc::new(KeyCheck { pinned: None }))
            .with_cert_resolver(Arc::new(Answerer { key: self.tls.clone(), is_pass: Box::new(is_pass) }));
        tls.alpn_protocols = vec![ALPN.to_vec()];
        tls.send_tls13_tickets = 0;
        let crypto = QuicServerConfig::try_from(tls).expect("ring has QUIC's initial cipher");
        let mut config = quinn::ServerConfig::with_crypto(Arc::new(crypto));
        config.transport_config(transport(Allowance::STRANGER)).max_incoming(256);
        config
    }

    /// Connects only to the holder of `peer`.
    pub fn client_config(&self, peer: NodeId) -> quinn::ClientConfig {
        let mut tls = rustls::ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("ring supports TLS 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(KeyCheck { pinned: Some(peer) }))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.tls.clone())));
        tls.alpn_protocols = vec![ALPN.to_vec()];
        let crypto = QuicClientConfig::try_from(tls).expect("ring has QUIC's initial cipher");
        let mut config = quinn::ClientConfig::new(Arc::new(crypto));
        config.transport_config(transport(Allowance::TRUSTED));
        config
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without cmake")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// How many bytes the other end may have waiting unread, and how many streams open.
#[derive(Clone, Copy)]
pub struct Allowance {
    bytes: u32,
    streams: u32,
}

impl Allowance {
    const STRANGER: Self = Self { bytes: 128 << 10, streams: 100 };
    pub const GUEST: Self = Self { bytes: 8 << 20, streams: 100 };
    /// More than the streams' own windows add up to, so that those which nobody reads hold up no other.
    pub const TRUSTED: Self = Self { bytes: u32::MAX, streams: 1024 };

    pub fn give(self, connection: &quinn::Connection) {
        connection.set_receive_window(self.bytes.into());
        connection.set_max_concurrent_bi_streams(self.streams.into());
    }
}

fn transport(allowance: Allowance) -> Arc<quinn::TransportConfig> {
    let mut transport = quinn::TransportConfig::default();
    transport
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(IDLE_TIMEOUT.try_into().ok())
        .receive_window(allowance.bytes.into())
        .max_concurrent_bidi_streams(allowance.streams.into())
        .datagram_receive_buffer_size(Some(64 << 10))
        .datagram_send_buffer_size(64 << 10);
    Arc::new(transport)
}

pub fn verify(signer: NodeId, message: &[u8], signature: &[u8]) -> bool {
    UnparsedPublicKey::new(&ED25519, signer.0).verify(message, signature).is_ok()
}

/// The key that the other end proved in the handshake.
pub fn peer_of(connection: &quinn::Connection) -> Option<NodeId> {
    let keys = connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?;
    key_in(keys.first()?).ok()
}

fn key_in(spki: &[u8]) -> Result<NodeId, rustls::Error> {
    let key = spki.strip_prefix(SPKI_PREFIX).and_then(|key| key.try_into().ok());
    key.map(NodeId).ok_or(CertificateError::BadEncoding.into())
}

/// The server name under which the client with this key calls.
pub fn pass_name(key: NodeId) -> String {
    format!("{}.pass", &key.to_string()[..16])
}

struct Answerer {
    key: Arc<CertifiedKey>,
    is_pass: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

impl std::fmt::Debug for Answerer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Answerer")
    }
}

impl ResolvesServerCert for Answerer {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        hello.server_name().filter(|name| *name == SERVER_NAME || (self.is_pass)(name)).map(|_| self.key.clone())
    }

    fn only_raw_public_keys(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct KeyCheck {
    pinned: Option<NodeId>,
}

impl KeyCheck {
    fn check(&self, spki: &[u8]) -> Result<(), rustls::Error> {
        let key = key_in(spki)?;
        match self.pinned {
            Some(pinned) if pinned != key => Err(CertificateError::ApplicationVerificationFailure.into()),
            _ => Ok(()),
        }
    }
}

/// The methods that rustls asks of both verifiers.
macro_rules! proves_a_raw_key {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            spki: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let valid = signed.scheme == SignatureScheme::ED25519 && verify(key_in(spki)?, message, signed.signature());
            valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for KeyCheck {
    fn verify_server_cert(
        &self,
        spki: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check(spki).map(|()| ServerCertVerified::assertion())
    }

    proves_a_raw_key!();
}

impl ClientCertVerifier for KeyCheck {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        spki: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.check(spki).map(|()| ClientCertVerified::assertion())
    }

    proves_a_raw_key!();
}
