//! The actor that knows who is there: it floods this node's beacon, charts those of others, and runs the failure detector.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use zynk_protocol::ids::{Incarnation, NodeId};
use zynk_protocol::link::{Beacon, Probe, Route, SignedBeacon};

use super::chart::{Chart, Links, Need};
use super::liveness::Liveness;
use super::{Mesh, views};
use crate::actor::{Handle, State, Task};

/// The chart is drawn at most this often.
const PACE: Duration = Duration::from_millis(25);
/// How long a link that a call or a message asked for is kept.
const IN_USE: Duration = Duration::from_secs(120);
/// How long after its last sign another node with this key is taken to be running.
const TWIN: Duration = Duration::from_secs(45);
/// A beacon may come ahead of its node's admission.
const MAX_STRANGERS: usize = 256;
const MAX_HOPS: u8 = 16;

pub(super) struct Membership {
    mesh: Arc<Mesh>,
    links: Links,
    own: Option<Beacon>,
    version: u64,
    liveness: Liveness,
    linked: BTreeSet<NodeId>,
    used: BTreeMap<NodeId, Instant>,
    /// The runs with this key whose beacons had to be outnumbered.
    outnumbered: BTreeSet<Incarnation>,
    twin_until: Option<Instant>,
    drawn: Instant,
    is_stale: bool,
    _watching: Task,
}

impl Membership {
    pub(super) fn new(me: Handle<Self>, mesh: Arc<Mesh>) -> Self {
        let (mut peers, mut roster) = (mesh.peers.subscribe(), mesh.store.news.roster.subscribe());
        let (mut topology, mut watched) = (mesh.ports.topology.clone(), mesh.watched.subscribe());
        let watching = Task::spawn(async move {
            while me.call(|this| this.is_stale = true).await.is_ok() {
                let _ = tokio::select! {
                    changed = peers.changed() => changed,
                    changed = roster.changed() => changed,
                    changed = topology.changed() => changed,
                    changed = watched.changed() => changed,
                };
            }
        });
        // The clock only makes a good first guess. Where it is wrong, the number is raised.
        let version = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let mut liveness = Liveness::new(mesh.id(), fastrand::u64(..));
        liveness.live_as(version);
        let (links, own, linked, used, outnumbered) = Default::default();
        let drawn = Instant::now() - PACE;
        Self {
            mesh,
            links,
            own,
            version,
            liveness,
            linked,
            used,
            outnumbered,
            twin_until: None,
            drawn,
            is_stale: true,
            _watching: watching,
        }
    }

    pub(super) fn want(&mut self, node: NodeId) {
        self.is_stale |= self.used.insert(node, Instant::now() + IN_USE).is_none();
    }

    /// Returns false for a forgery.
    pub(super) fn hear(&mut self, signed: Arc<SignedBeacon>) -> bool {
        let (node, me) = (signed.origin.node, self.mesh.store.origin);
        let known = if node == me.node {
            Some(self.version)
        } else {
            self.mesh.beacons.borrow().get(&node).map(|known| known.version)
        };
        let has_room = known.is_some() || self.links.len() < self.mesh.store.roster().members.len() + MAX_STRANGERS;
        if known >= Some(signed.version) || signed.origin == me || !has_room {
            return true;
        }
        let Some(beacon) = signed.open() else { return false };
        self.is_stale = true;
        if node == me.node {
            // An earlier run cannot answer, so a run that has to be outnumbered twice is alive.
            if !self.outnumbered.insert(beacon.origin.incarnation) {
                self.twin_until = Some(Instant::now() + TWIN);
                self.drawn = Instant::now() + Duration::from_secs(1);
            }
            (self.version, self.own) = (self.version.max(beacon.version.saturating_add(1 << 20)), None);
            self.liveness.live_as(self.version);
            return true;
        }
        self.liveness.down.remove(&node);
        self.links.insert(node, beacon.links);
        self.mesh.beacons.send_modify(|beacons| drop(beacons.insert(node, signed)));
        self.mesh.peers.send_if_modified(|peers| {
            let unlinked = Some(peers.entry(node).or_default())
                .filter(|peer| peer.link.is_none() && peer.topology != beacon.agents);
            unlinked.map(|peer| peer.topology = beacon.agents).is_some()
        });
        true
    }

    pub(super) fn probe(&mut self, probe: Probe) {
        match probe.hops_left.checked_sub(1) {
            _ if probe.to == self.mesh.id() => self.liveness.hear(probe.from, &probe.packet),
            Some(hops_left) => self.mesh.pass_on(&Probe { hops_left, ..probe }),
            None => {}
        }
    }

    fn draw(&mut self, now: Instant) {
        let (mesh, roster, me) = (&self.mesh, self.mesh.store.roster(), self.mesh.id());
        let members = roster
            .members
            .iter()
            .filter(|(_, member)| member.guest.is_none())
            .map(|(node, _)| *node)
            .collect::<BTreeSet<_>>();
        let routes: BTreeMap<_, _> =
            mesh.peers.borrow().iter().filter_map(|(node, peer)| Some((*node, peer.link.as_ref()?.route))).collect();
        let routes = || routes.iter().filter(|(node, _)| members.contains(node) && roster.host.is_none());
        let linked = routes().map(|(node, _)| *node).collect();
        for &node in BTreeSet::difference(&linked, &self.linked) {
            self.liveness.meet(node);
        }
        self.linked = linked;
        self.links.insert(
            me,
            routes().filter(|(_, route)| **route != Route::Relay).map(|(node, _)| (*node, false)).collect(),
        );

        let chart = Chart { me, members: &members, links: &self.links };
        let mut paths = chart.paths();
        let mut wanted = chart.neighbors(paths.keys().copied());
        self.used.retain(|_, until| *until > now);
        // A client shows the workspaces of every node, and those travel only over links.
        let shown = paths.keys().filter(|node| *mesh.watched.borrow() && roster.members[node].control);
        wanted.extend(self.used.keys().chain(shown));
        self.links.entry(me).or_default().iter_mut().for_each(|(node, kept)| *kept = wanted.contains(node));

        let chart = Chart { me, members: &members, links: &self.links };
        let need = |node: NodeId| match paths.contains_key(&node) {
            _ if wanted.contains(&node) => Need::Keep,
            false => Need::Seek,
            true if self.linked.contains(&node) && chart.is_spare(node) => Need::Spare,
            true => Need::Hold,
        };
        let needs = members.iter().map(|&node| (node, (need(node), paths.contains_key(&node)))).collect();
        mesh.needs.send_if_modified(|last| std::mem::replace(last, needs) != *last);
        mesh.peers.send_if_modified(|peers| {
            let update = |(node, peer): (&NodeId, &mut super::PeerState)| {
                let path = paths.remove(node).unwrap_or_default();
                std::mem::replace(&mut peer.path, path) != peer.path
            };
            peers.iter_mut().map(update).fold(false, |any, changed| any | changed)
        });

        let agents = Arc::new(views::agents_only(&mesh.ports.topology.borrow()));
        let beacon =
            Beacon { origin: mesh.store.origin, version: self.version, links: self.links[&me].clone(), agents };
        if self.own.as_ref() != Some(&beacon) && members.len() > 1 && roster.host.is_none() {
            self.version = self.version.saturating_add(1);
            let signed =
                SignedBeacon::sign(&mesh.identity, self.own.insert(Beacon { version: self.version, ..beacon }));
            mesh.beacons.send_modify(|beacons| drop(beacons.insert(me, signed.into())));
        }
    }
}

impl State for Membership {
    fn settle(&mut self) -> Option<Instant> {
        let (now, mesh) = (Instant::now(), self.mesh.clone());
        if mesh.store.roster().members.len() == 1 {
            return None;
        }
        let unused = self.used.values().min().copied();
        if (self.is_stale || unused.is_some_and(|until| until <= now)) && self.drawn + PACE <= now {
            (self.is_stale, self.drawn) = (false, now);
            self.draw(now);
        }
        let probe = |to, packet: &[u8]| {
            mesh.pass_on(&Probe { from: mesh.id(), to, hops_left: MAX_HOPS, packet: packet.to_vec() })
        };
        let probing = self.liveness.run(now, probe);
        mesh.peers.send_if_modified(|peers| {
            let changed = peers.iter_mut().filter(|(node, peer)| peer.down != self.liveness.down.contains(node));
            changed.map(|(_, peer)| peer.down = !peer.down).count() > 0
        });
        self.twin_until.take_if(|until| *until <= now);
        mesh.doubt(|doubts| doubts.twin = self.twin_until.is_some());
        let drawing = if self.is_stale { Some(now) } else { self.used.values().min().copied() };
        [probing, self.twin_until, drawing.map(|due| due.max(self.drawn + PACE))].into_iter().flatten().min()
    }
}
