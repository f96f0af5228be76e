//! Clients that logged in by ssh once, and may then call this node over QUIC. A pass makes no member.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use zynk_protocol::ids::NodeId;
use zynk_protocol::{Result, quic};

use super::{Mesh, Visit, address};
use crate::store::{Durability, tickets};

const LIFETIME: SignedDuration = SignedDuration::from_hours(24);

impl Mesh {
    pub(super) fn server_config(&self) -> quinn::ServerConfig {
        let roster = self.store.news.roster.subscribe();
        self.identity.server_config(move |name| {
            roster
                .borrow()
                .passes
                .iter()
                .any(|(key, expires)| quic::pass_name(*key) == name && *expires > Timestamp::now())
        })
    }

    /// Returns when the pass expires, and where to use it. Without a port it still works through ssh.
    pub(crate) async fn grant(self: &Arc<Self>, key: NodeId) -> Result<(Timestamp, Vec<String>)> {
        if let Err(cause) = self.ensure_listening(&address::DEFAULTS).await {
            tracing::warn!("{cause}");
        }
        let expires = Timestamp::now() + LIFETIME;
        self.store.write(Durability::Written, move |log| tickets::grant(log, key, expires)).await?;
        tracing::info!("client {key:?} has a pass");
        Ok((expires, self.profile().addresses))
    }

    /// A connection outlasts the expiry of its pass, and ends when that is revoked.
    pub(super) async fn serve_client(self: Arc<Self>, key: NodeId, connection: quinn::Connection) {
        quic::Allowance::TRUSTED.give(&connection);
        let mut roster = self.store.news.roster.subscribe();
        let visit = async {
            while let Ok((send, receive)) = connection.accept_bi().await {
                let _ = self.ports.visits.send(Visit { from: None, send, receive }).await;
            }
        };
        tokio::select! { () = visit => {}, _ = roster.wait_for(|roster| !roster.passes.contains_key(&key)) => {} }
        connection.close(0_u8.into(), b"revoked");
    }
}
