//! Links to the other nodes: who may connect, how each is reached, keeping the logs in step, and carrying calls.

mod address;
mod chart;
mod doubts;
mod handshake;
mod link;
mod liveness;
mod membership;
mod passes;
mod peer;
mod port;
mod settings;
pub(crate) mod sync;
mod trust;
mod views;
mod ways;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use quinn::{Connection, Endpoint, RecvStream, SendStream};
use tokio::sync::{Mutex, Semaphore, mpsc, watch};
use zynk_protocol::config::NodeConfig;
use zynk_protocol::ids::NodeId;
use zynk_protocol::link::{Probe, Purpose, Route, SignedBeacon};
use zynk_protocol::quic::Identity;
use zynk_protocol::topology::{NodeView, Topology};
use zynk_protocol::udp::Urgency;
use zynk_protocol::{Error, Result, frame, tunnel};

pub(crate) use doubts::Doubts;
pub(crate) use settings::load_identity;
pub(crate) use trust::{Access, removed};
pub(crate) use ways::Way;

use crate::actor::{Handle, Supervisor};
use crate::store::Store;
use membership::Membership;
use peer::Peer;
use settings::Settings;

/// The reason with which a node closes its links when it stops.
const STOPPING: &[u8] = b"stopping";
/// How many members that no path leads to are dialled at a time.
const MAX_SEEKING: usize = 16;

/// A stream on which another node sends calls. Whoever takes it from the mesh checks their rights.
pub(crate) struct Visit {
    /// `None` for a client with a pass.
    pub(crate) from: Option<NodeId>,
    pub(crate) send: SendStream,
    pub(crate) receive: RecvStream,
}

/// What the mesh needs from the layers above it.
pub(crate) struct Ports {
    pub(crate) topology: watch::Receiver<Arc<Topology>>,
    pub(crate) config: watch::Receiver<Arc<NodeConfig>>,
    pub(crate) visits: mpsc::Sender<Visit>,
}

#[derive(Clone)]
pub(crate) struct Linked {
    pub(crate) connection: Connection,
    pub(crate) route: Route,
}

#[derive(Clone, Default)]
pub(crate) struct PeerState {
    pub(crate) link: Option<Linked>,
    /// The members through which it can be reached, and itself. Empty if there is no way.
    pub(crate) path: Vec<NodeId>,
    /// The failure detector has given it up.
    down: bool,
    /// As last heard. It stays when the node goes.
    pub(crate) topology: Arc<Topology>,
    withholds_control: bool,
    guests: Vec<NodeView>,
    /// Where it was last heard from, which a NAT may make different from what it advertises.
    seen_at: Option<SocketAddr>,
    pub(crate) exchange: Option<watch::Receiver<sync::Exchange>>,
    pub(crate) problem: Option<Error>,
}

impl PeerState {
    fn is_online(&self) -> bool {
        // A path of one step is a link, and may not yet have been redrawn.
        (self.link.is_some() || self.path.len() > 1) && !self.down
    }
}

pub(crate) struct Mesh {
    identity: Arc<Identity>,
    store: Store,
    supervisor: Supervisor,
    ports: Ports,
    folder: PathBuf,
    settings: watch::Sender<Settings>,
    endpoint: watch::Sender<Option<Endpoint>>,
    switch: Arc<tunnel::Switch>,
    tunnels: OnceLock<Endpoint>,
    seeking: Semaphore,
    /// Held from admitting a ticket's issuer until its peer actor has the link, so that it dials no second one.
    joining: Mutex<()>,
    actors: Mutex<HashMap<NodeId, Handle<Peer>>>,
    membership: OnceLock<Handle<Membership>>,
    beacons: watch::Sender<BTreeMap<NodeId, Arc<SignedBeacon>>>,
    /// For each member, what to do about a link, and whether a path leads there.
    needs: watch::Sender<BTreeMap<NodeId, (chart::Need, bool)>>,
    guests_changed: watch::Sender<()>,
    pub(crate) peers: watch::Sender<BTreeMap<NodeId, PeerState>>,
    /// Signalled when its pause begins or ends.
    pub(crate) doubts: watch::Sender<Doubts>,
    /// Whether a client is showing the mesh.
    pub(crate) watched: watch::Sender<bool>,
    pub(crate) urgency: Urgency,
}

impl Mesh {
    pub(crate) async fn new(
        folder: PathBuf,
        identity: Arc<Identity>,
        store: Store,
        supervisor: Supervisor,
        ports: Ports,
    ) -> Result<Arc<Self>> {
        let mesh = Arc::new(Self {
            settings: watch::Sender::new(Settings::load(&folder)?),
            identity,
            store,
            supervisor,
            ports,
            folder,
            endpoint: Default::default(),
            switch: tunnel::Switch::new(),
            tunnels: OnceLock::new(),
            seeking: Semaphore::new(MAX_SEEKING),
            joining: Mutex::default(),
            actors: Default::default(),
            membership: OnceLock::new(),
            beacons: Default::default(),
            needs: Default::default(),
            guests_changed: Default::default(),
            peers: Default::default(),
            doubts: Default::default(),
            watched: Default::default(),
            urgency: Default::default(),
        });
        let own = mesh.clone();
        let _ = mesh
            .membership
            .set(mesh.supervisor.spawn("membership".into(), move |me| Membership::new(me, own.clone())).await);
        Ok(mesh)
    }

    /// Keeps a peer actor for every node of the roster, and for no other.
    pub(crate) async fn keep_linked(self: Arc<Self>) {
        let mut changes = self.store.news.roster.subscribe();
        changes.mark_changed();
        while changes.changed().await.is_ok() {
            let (mut actors, roster) = (self.actors.lock().await, self.store.roster());
            for (node, actor) in actors.extract_if(|node, _| !roster.members.contains_key(node)) {
                actor.stop();
                self.peers.send_modify(|peers| drop(peers.remove(&node)));
            }
            drop(actors);
            for &node in roster.members.keys().filter(|node| **node != self.id()) {
                self.peer(node).await;
            }
        }
    }

    pub(crate) fn id(&self) -> NodeId {
        self.identity.id()
    }

    fn membership(&self) -> &Handle<Membership> {
        self.membership.get().expect("it is started with the mesh")
    }

    async fn peer(self: &Arc<Self>, node: NodeId) -> Handle<Peer> {
        let mut actors = self.actors.lock().await;
        if let Some(actor) = actors.get(&node) {
            return actor.clone();
        }
        let mesh = self.clone();
        let actor = self.supervisor.spawn(format!("peer {node:?}"), move |me| Peer::new(me, mesh.clone(), node)).await;
        actors.entry(node).or_insert(actor).clone()
    }

    fn update_peer(&self, node: NodeId, change: impl FnOnce(&mut PeerState)) {
        let Some(is_guest) = self.store.roster().members.get(&node).map(|member| member.guest.is_some()) else {
            return;
        };
        self.peers.send_modify(|peers| change(peers.entry(node).or_default()));
        self.guests_changed.send_if_modified(|()| is_guest);
    }

    pub(crate) fn link(&self, node: NodeId) -> Option<Linked> {
        self.peers.borrow().get(&node)?.link.clone()
    }

    async fn linked(&self, node: NodeId) -> Option<Linked> {
        let _ = self.peers.subscribe().wait_for(|peers| peers.get(&node).is_some_and(|peer| peer.link.is_some())).await;
        self.link(node)
    }

    pub(crate) fn is_online(&self, node: NodeId) -> bool {
        node == self.id() || self.peers.borrow().get(&node).is_some_and(PeerState::is_online)
    }

    pub(crate) fn unreachable(&self, node: NodeId) -> Error {
        let refusal = self
            .peers
            .borrow()
            .get(&node)
            .and_then(|peer| peer.problem.clone())
            .filter(|problem| problem.code != "node_unreachable");
        refusal.unwrap_or_else(|| {
            Error::new("node_unreachable", format!("node {} cannot be reached", self.name_of(node)))
                .next("see `zynk node doctor`")
        })
    }

    /// Asks for a link of its own to a member, for a while.
    pub(crate) fn want(&self, node: NodeId) {
        if node != self.id() && self.store.roster().members.len() > chart::SMALL {
            self.membership().cast(move |membership| membership.want(node));
        }
    }

    /// Opens a stream for calls to another node, or to the issuer of another member's guest.
    pub(crate) async fn visit(&self, node: NodeId) -> Result<(SendStream, RecvStream)> {
        let node = self.issuer_of(node).unwrap_or(node);
        self.want(node);
        let open = async {
            // A guest has nowhere else to turn, so it waits for an issuer that is restarting.
            let may_come = self.is_online(node)
                || self.store.roster().host == Some(node) && self.unreachable(node).code == "node_unreachable";
            let (mut send, receive) = may_come.then(|| self.linked(node))?.await?.connection.open_bi().await.ok()?;
            frame::write(&mut send, &Purpose::Calls).await.ok().map(|()| (send, receive))
        };
        tokio::time::timeout(handshake::DEADLINE, open).await.ok().flatten().ok_or_else(|| self.unreachable(node))
    }

    /// Sends a probe one step nearer to its node.
    fn pass_on(&self, probe: &Probe) {
        let next = self.peers.borrow().get(&probe.to).and_then(|peer| peer.path.first().copied());
        let _ = self
            .link(probe.to)
            .or_else(|| self.link(next?))
            .map(|link| link.connection.send_datagram(frame::encode(probe).into()));
    }

    /// Tells the peers, so that they need not wait for a timeout. Tunnels go first, since links carry them.
    pub(crate) async fn close(&self) {
        for endpoint in self.tunnels.get().cloned().into_iter().chain(self.endpoint.send_replace(None)) {
            endpoint.close(0_u8.into(), STOPPING);
            let _ = tokio::time::timeout(Duration::from_millis(5), endpoint.wait_idle()).await;
        }
    }
}
