//! The ways to a node: straight over UDP, through other members, and through `ssh`.

use std::sync::Arc;
use std::time::Duration;

use quinn::{Connection, Endpoint, RecvStream, SendStream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use zynk_protocol::calls::Request;
use zynk_protocol::calls::node::Tunnel;
use zynk_protocol::ids::NodeId;
use zynk_protocol::link::{Purpose, Route};
use zynk_protocol::{Error, Result, frame, quic, ssh, text};

use super::address::MAX_ADDRESSES;
use super::{Mesh, handshake};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Way {
    Udp(String),
    /// Every node after this one.
    Relay(Vec<NodeId>),
    Ssh(ssh::Target),
}

pub(super) fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new("node_unreachable", text::line(&cause.to_string(), 400))
}

impl Way {
    pub(crate) fn route(&self) -> Route {
        match self {
            Self::Udp(_) => Route::Direct,
            Self::Relay(_) => Route::Relay,
            Self::Ssh(_) => Route::Ssh,
        }
    }

    pub(super) fn to(addresses: &[String]) -> Vec<Self> {
        let way = |address: &String| {
            if address.starts_with(ssh::SCHEME) {
                address.parse().ok().map(Self::Ssh)
            } else {
                Some(Self::Udp(address.clone()))
            }
        };
        addresses.iter().filter_map(way).take(3 * MAX_ADDRESSES).collect()
    }

    /// How long better routes get before this one is tried too, and how long it may then take.
    fn timing(&self) -> (Duration, Duration) {
        let (start, limit) = match self {
            Self::Udp(_) => (0, 5000),
            Self::Relay(_) => (300, 8000),
            Self::Ssh(_) => (1000, 20_000),
        };
        (Duration::from_millis(start), Duration::from_millis(limit))
    }
}

/// The first success, or else the last failure.
async fn first<T: 'static>(mut tries: JoinSet<Result<T>>, mut failure: Error) -> Result<T> {
    while let Some(outcome) = tries.join_next().await {
        match outcome.map_err(Error::internal).flatten() {
            Ok(found) => return Ok(found),
            // Silence says the least.
            Err(error) if error.code == "timeout" => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

impl Mesh {
    /// Every way that is known to a member, the best first.
    pub(crate) fn ways(&self, node: NodeId) -> Vec<Way> {
        let mut ways =
            self.store.roster().members.get(&node).map(|member| Way::to(&member.addresses)).unwrap_or_default();
        let peer = self.peers.borrow().get(&node).cloned().unwrap_or_default();
        ways.extend(peer.seen_at.map(|address| Way::Udp(address.to_string())).filter(|seen| !ways.contains(seen)));
        ways.extend((peer.path.len() > 1).then_some(Way::Relay(peer.path)));
        ways.sort_by_key(Way::route);
        ways
    }

    /// Tries every way, and keeps the first by which `node` proves its key.
    pub(super) async fn reach(self: &Arc<Self>, node: NodeId, ways: Vec<Way>) -> Result<Connection> {
        let addresses: Vec<_> = ways
            .iter()
            .filter_map(|way| if let Way::Udp(address) = way { Some(address.as_str()) } else { None })
            .collect();
        let silence = broken(format!("the node does not answer at {}", addresses.join(", "))).next(
            "check that it runs and that UDP can pass, or go through SSH with `zynk node join TICKET --ssh HOST`",
        );
        let (mut tries, earliest) = (JoinSet::new(), ways.iter().map(|way| way.timing().0).min().unwrap_or_default());
        for way in ways {
            let mesh = self.clone();
            tries.spawn(async move {
                if way.timing().0 > earliest {
                    tokio::time::sleep(way.timing().0 - earliest).await;
                }
                mesh.try_way(node, &way).await
            });
        }
        first(tries, silence).await
    }

    pub(crate) async fn try_way(self: &Arc<Self>, node: NodeId, way: &Way) -> Result<Connection> {
        let connect = async {
            let (endpoint, addresses) = match way {
                Way::Udp(address) => {
                    let endpoint =
                        self.endpoint.borrow().clone().ok_or_else(|| broken("this node has no open port"))?;
                    let found = tokio::net::lookup_host(address)
                        .await
                        .map_err(|cause| broken(format!("{address}: {cause}")))?;
                    (endpoint, found.take(4).collect())
                }
                Way::Relay(path) => {
                    let (send, receive) = self.open_tunnel(path).await?;
                    (self.tunnels()?, vec![self.switch.plug(Route::Relay, receive, send, ())])
                }
                Way::Ssh(target) => {
                    let bridge = ssh::Bridge::open(target, ssh::Login::Route, &Request::line_of(&Tunnel {})).await;
                    let bridge = bridge.map_err(|error| Error { code: "node_unreachable".into(), ..error })?;
                    (self.tunnels()?, vec![bridge.into_tunnel(&self.switch).await?])
                }
            };
            let mut dials = JoinSet::new();
            for dial in addresses.into_iter().filter_map(|address| {
                endpoint.connect_with(self.identity.client_config(node), address, quic::SERVER_NAME).ok()
            }) {
                dials.spawn(async {
                    dial.await
                        .map_err(|cause| broken(format!("another node, or another program, answers there: {cause}")))
                });
            }
            first(dials, Error::new("timeout", "this node's port cannot reach that kind of address")).await
        };
        tokio::time::timeout(way.timing().1, connect).await.map_err(|_| Error::new("timeout", "no answer"))?
    }

    /// The endpoint of every link that is not direct.
    fn tunnels(self: &Arc<Self>) -> Result<Endpoint> {
        if let Some(endpoint) = self.tunnels.get() {
            return Ok(endpoint.clone());
        }
        let endpoint = self.switch.endpoint(Some(self.server_config()))?;
        tokio::spawn(handshake::accept_all(self.clone(), endpoint.clone()));
        Ok(self.tunnels.get_or_init(|| endpoint).clone())
    }

    /// Lets whoever is at the other end of a stream call this node, as they could at its UDP port.
    pub(crate) fn answer_on(
        self: &Arc<Self>,
        route: Route,
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) {
        self.tunnels().map(|_| self.switch.plug(route, reader, writer, ())).ok();
    }

    async fn open_tunnel(&self, path: &[NodeId]) -> Result<(SendStream, RecvStream)> {
        let (&next, rest) = path.split_first().ok_or_else(|| broken("there is no path"))?;
        let link =
            self.link(next).filter(|link| link.route != Route::Relay && self.store.roster().guest(next).is_none());
        let (mut send, receive) =
            link.ok_or_else(|| self.unreachable(next))?.connection.open_bi().await.map_err(broken)?;
        frame::write(&mut send, &Purpose::Tunnel(rest.to_vec())).await.map_err(broken)?;
        Ok((send, receive))
    }

    /// Serves a member's tunnel: it ends here, or is passed on unread.
    pub(super) async fn relay(self: &Arc<Self>, path: Vec<NodeId>, mut send: SendStream, mut receive: RecvStream) {
        if path.is_empty() {
            return self.answer_on(Route::Relay, receive, send);
        }
        let Ok((mut onward, mut back)) = self.open_tunnel(&path).await else { return };
        let _ = tokio::select! {
            ended = tokio::io::copy(&mut receive, &mut onward) => ended,
            ended = tokio::io::copy(&mut back, &mut send) => ended,
        };
    }
}
