//! From a QUIC connection to a link. A key that is not a member's gets nothing but the chance to show a ticket.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use quinn::{Connection, Endpoint, RecvStream, SendStream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use zynk_protocol::ids::{Incarnation, NodeId};
use zynk_protocol::link::{Hello, Join, MAX_HELLO, Welcome};
use zynk_protocol::log::{Admission, Record, Role};
use zynk_protocol::quic::Allowance;
use zynk_protocol::{Error, Result, WIRE, frame, quic, ssh, text};

use super::Mesh;
use super::ways::{Way, broken};
use crate::store::{Durability, tickets};

pub(super) const DEADLINE: Duration = Duration::from_secs(8);
const MAX_STRANGERS: usize = 256;

/// A connection whose other end is a member.
pub(super) struct Greeted {
    pub(super) connection: Connection,
    pub(super) send: SendStream,
    pub(super) receive: RecvStream,
    pub(super) incarnation: Incarnation,
    pub(super) dialled: bool,
}

async fn say(send: &mut SendStream, greeting: &impl Serialize) -> Result<()> {
    frame::write(send, &serde_json::to_string(greeting).map_err(broken)?).await.map_err(broken)
}

async fn hear<T: DeserializeOwned>(receive: &mut RecvStream) -> Result<T> {
    serde_json::from_str(&frame::read::<String>(receive, MAX_HELLO).await.map_err(broken)?).map_err(broken)
}

pub(super) async fn accept_all(mesh: Arc<Mesh>, endpoint: Endpoint) {
    let room = Arc::new(Semaphore::new(MAX_STRANGERS));
    while let Some(incoming) = endpoint.accept().await {
        // Under pressure, callers first prove their address, so forged packets cannot take all the room.
        if room.available_permits() < MAX_STRANGERS / 2 && incoming.may_retry() && !incoming.remote_address_validated()
        {
            let _ = incoming.retry();
        } else if let Ok(turn) = room.clone().try_acquire_owned() {
            let mesh = mesh.clone();
            tokio::spawn(async move {
                let _ = timeout(DEADLINE, mesh.accept(incoming)).await;
                drop(turn);
            });
        }
    }
}

impl Mesh {
    async fn accept(self: &Arc<Self>, incoming: quinn::Incoming) -> Result<()> {
        let connection = incoming.await.map_err(broken)?;
        let node = quic::peer_of(&connection).ok_or_else(|| broken("the caller has no key"))?;
        if self.store.roster().passes.get(&node).is_some_and(|expires| *expires > Timestamp::now()) {
            tokio::spawn(self.clone().serve_client(node, connection));
            return Ok(());
        }
        let (mut send, mut receive) = connection.accept_bi().await.map_err(broken)?;
        let hello: Hello = hear(&mut receive).await?;
        let incarnation = hello.incarnation;
        let welcome = self.admit(node, hello).await;
        say(&mut send, &welcome).await?;
        if welcome.is_err() {
            // Closing at once would lose the reason.
            let _ = send.finish();
            let _ = send.stopped().await;
            return Ok(());
        }
        let is_guest = self.store.roster().guest(node).is_some();
        if is_guest { Allowance::GUEST } else { Allowance::TRUSTED }.give(&connection);
        let greeted = Greeted { connection, send, receive, incarnation, dialled: false };
        self.peer(node).await.call(|peer| peer.connected(greeted)).await
    }

    async fn admit(&self, node: NodeId, hello: Hello) -> Result<Welcome> {
        let (roster, ours) = (self.store.roster(), self.profile());
        let wire = WIRE.agree(hello.wire, [&ours.name, &text::line(&hello.profile.name, 64)])?;
        let joined_as = match (hello.join, roster.members.get(&node).map(|member| member.role)) {
            _ if node == self.id() => {
                return Err(
                    Error::new("cloned_key", "both nodes have the same key").next("run `zynk node leave` on the copy")
                );
            }
            _ if roster.cuts.contains_key(&node) => {
                return Err(super::removed());
            }
            (None, Some(_)) => None,
            // The answer to its first try may have been lost.
            (Some(join), Some(role)) => Some(role.max(join.role.min(Role::MessagesOnly))),
            (Some(Join { secret, role }), None) => {
                let mut profile = hello.profile;
                profile.addresses.retain(|address| !address.starts_with(ssh::SCHEME));
                let redeem = self.store.write(Durability::Synced, move |log| {
                    let role = tickets::redeem(log, &secret, node, &profile, Timestamp::now())?
                        .max(role.min(Role::MessagesOnly));
                    if role != Role::Guest {
                        log.append(&Record::Admission(Admission { node, role, profile }), None)?;
                    }
                    Ok(role)
                });
                let role = redeem.await?;
                tracing::info!("admitted {} as {role}", self.store.roster().name_of(node));
                Some(role)
            }
            (None, None) => {
                return Err(Error::new(
                    "not_a_member",
                    "this key was never admitted, or was a guest whose time is over",
                )
                .next("join with `zynk node join TICKET`"));
            }
        };
        Ok(Welcome { wire, incarnation: self.store.origin.incarnation, profile: ours, joined_as })
    }

    pub(super) async fn dial(
        self: &Arc<Self>,
        node: NodeId,
        ways: Vec<Way>,
        join: Option<Join>,
    ) -> Result<(Greeted, Welcome)> {
        let connection = self.reach(node, ways).await?;
        let greet = async {
            let (mut send, mut receive) = connection.open_bi().await.map_err(broken)?;
            let incarnation = self.store.origin.incarnation;
            say(&mut send, &Hello { wire: WIRE, incarnation, profile: self.profile(), join }).await?;
            let welcome = hear::<Result<Welcome>>(&mut receive).await??;
            Ok((Greeted { connection, send, receive, incarnation: welcome.incarnation, dialled: true }, welcome))
        };
        timeout(DEADLINE, greet).await.map_err(|_| broken("the node connected and then said nothing"))?
    }
}
