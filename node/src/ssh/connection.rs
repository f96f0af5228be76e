//! Takes connections, checks their keys, and turns down every request but a session.

use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use russh::keys::{Algorithm, PublicKey};
use russh::server::{Auth, ChannelOpenHandle, Handler, Msg, PublicKeyOffer, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::access::fingerprint;
use super::{Shared, session};

const MAX_CONNECTIONS: usize = 256;
const MAX_HANDSHAKES: usize = 64;
const MAX_HANDSHAKES_OF_ONE: usize = 8;
const HANDSHAKE: Duration = Duration::from_secs(30);

struct Visitor {
    shared: Arc<Shared>,
    /// The fingerprint that it has proved, and whether that was read-only then.
    proved: watch::Sender<Option<(String, bool)>>,
    sessions: JoinSet<()>,
}

pub(super) async fn accept_all(listener: TcpListener, shared: Arc<Shared>) {
    let (mut connections, mut handshakes) = (JoinSet::new(), Vec::<Weak<IpAddr>>::new());
    loop {
        let Ok((stream, from)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        handshakes.retain(|handshake| handshake.strong_count() > 0);
        let own = handshakes.iter().filter(|other| other.upgrade().is_some_and(|other| *other == from.ip())).count();
        if connections.len() < MAX_CONNECTIONS && handshakes.len() < MAX_HANDSHAKES && own < MAX_HANDSHAKES_OF_ONE {
            let handshake = Arc::new(from.ip());
            handshakes.push(Arc::downgrade(&handshake));
            connections.spawn(serve(stream, shared.clone(), handshake));
        }
    }
}

/// A connection ends with the rights under which it began.
async fn serve(stream: TcpStream, shared: Arc<Shared>, handshake: Arc<IpAddr>) {
    let ((proved, mut proof), mut access, _) = (watch::channel(None), shared.access.clone(), stream.set_nodelay(true));
    let (config, visitor) = (shared.config.clone(), Visitor { shared, proved, sessions: JoinSet::new() });
    let talk = async { russh::server::start_stream(config, stream, visitor).await?.1.await };
    let stay = async {
        let (key, read_only) =
            tokio::time::timeout(HANDSHAKE, proof.wait_for(Option::is_some)).await.ok()?.ok()?.clone()?;
        tracing::info!("ssh key {key} logs in from {handshake}");
        drop(handshake);
        access.wait_for(|access| access.is_read_only(&key) != Some(read_only)).await.ok().map(drop)
    };
    tokio::select! { _ = talk => {}, _ = stay => {} }
}

impl Visitor {
    /// Signatures with SHA-1 do not count.
    fn listed(&self, key: &PublicKey, algorithm: &Algorithm) -> Option<(String, bool)> {
        let key = fingerprint(key);
        let read_only = self.shared.access.borrow().is_read_only(&key)?;
        (*algorithm != Algorithm::Rsa { hash: None }).then_some((key, read_only))
    }
}

impl Handler for Visitor {
    type Error = russh::Error;

    async fn auth_publickey_offered(&mut self, _: &str, offer: PublicKeyOffer<'_>) -> Result<Auth, Self::Error> {
        Ok(self.listed(offer.public_key, offer.algorithm).map_or_else(Auth::reject, |_| Auth::Accept))
    }

    async fn auth_publickey(&mut self, _: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        self.proved.send_replace(self.listed(key.public_key, key.algorithm));
        Ok(if self.proved.borrow().is_some() { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        let read_only = self.proved.borrow().as_ref().is_none_or(|(_, read_only)| *read_only);
        reply.accept().await;
        while self.sessions.try_join_next().is_some() {}
        self.sessions.spawn(session::serve(channel, self.shared.clone(), read_only));
        Ok(())
    }

    async fn pty_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: &[(russh::Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn shell_request(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn exec_request(&mut self, channel: ChannelId, _: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn env_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_failure(channel)
    }

    async fn x11_request(
        &mut self,
        channel: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_failure(channel)
    }

    async fn subsystem_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_failure(channel)
    }
}
