//! The nodes of the mesh as callers, clients and peers see them.

use std::sync::Arc;

use zynk_protocol::ids::NodeId;
use zynk_protocol::log::Role;
use zynk_protocol::topology::{Facts, NodeView, Topology};
use zynk_protocol::{Result, address};

use super::{Access, Mesh};
use crate::store::Member;

/// Keeps a beacon within its limit.
const MAX_AGENTS: usize = 300;

/// What any member may know: who can be written to, and their state.
pub(super) fn agents_only(topology: &Topology) -> Topology {
    let (mut reduced, mut room) = (Topology { recent: Vec::new(), ..topology.clone() }, MAX_AGENTS);
    for workspace in &mut reduced.workspaces {
        (workspace.label, workspace.cwd, workspace.git, workspace.tokens, workspace.tabs) = Default::default();
        (workspace.checkout, workspace.project) = (None, None);
        workspace.panes.retain(|pane| pane.is_participant());
        workspace.panes.truncate(room);
        room -= workspace.panes.len();
        workspace.active_tab = workspace.panes.first().map_or(workspace.active_tab, |pane| pane.tab);
        for pane in &mut workspace.panes {
            pane.parent.iter_mut().for_each(|parent| parent.session = None);
            let Facts { is_agent, status, hold, waiting, steerable, .. } = *pane.facts;
            let agent = pane.facts.agent.clone();
            (pane.facts, pane.label) =
                (Arc::new(Facts { is_agent, status, hold, waiting, steerable, agent, ..Facts::default() }), None);
        }
    }
    reduced.workspaces.retain(|workspace| !workspace.panes.is_empty());
    reduced
}

impl Mesh {
    fn view(&self, id: NodeId, member: &Member, own: &Arc<Topology>) -> NodeView {
        let peers = self.peers.borrow();
        let (is_me, peer, is_guest) = (id == self.id(), peers.get(&id), member.guest.is_some());
        NodeView {
            id,
            name: member.address.clone(),
            role: member.role,
            online: is_me || peer.is_some_and(super::PeerState::is_online),
            control: is_me
                || (member.control || is_guest)
                    && self.store.roster().host.is_none()
                    && peer.is_none_or(|peer| !peer.withholds_control),
            topology: if is_me { own.clone() } else { peer.map(|peer| peer.topology.clone()).unwrap_or_default() },
        }
    }

    /// The guests of other members, each with its issuer. Their names give way to all others.
    fn other_guests(&self) -> Vec<(NodeId, NodeView)> {
        let (roster, peers) = (self.store.roster(), self.peers.borrow());
        let all = || {
            peers
                .iter()
                .filter(|(_, peer)| peer.link.is_some())
                .flat_map(|(host, peer)| peer.guests.iter().map(move |guest| (*host, guest)))
        };
        let guest = |(host, guest): (NodeId, &NodeView)| {
            let given = guest.name.split('~').next().filter(|name| address::is_name(name)).unwrap_or("guest");
            let is_taken = roster.members.values().any(|member| member.profile.name == given)
                || all().any(|(_, other)| other.id != guest.id && other.name.split('~').next() == Some(given));
            let name = if is_taken { format!("{given}~{}", guest.id.short()) } else { given.to_owned() };
            (host, NodeView { name, role: Role::Guest, ..guest.clone() })
        };
        all().filter(|(_, guest)| !roster.members.contains_key(&guest.id)).map(guest).collect()
    }

    /// Every node: this one first, then the members by name, then the guests.
    pub(crate) fn views(&self, own: Arc<Topology>) -> Vec<NodeView> {
        let roster = self.store.roster();
        let members = roster.members.iter().map(|(id, member)| self.view(*id, member, &own));
        let mut views: Vec<_> = members.chain(self.other_guests().into_iter().map(|(_, guest)| guest)).collect();
        views.sort_by_cached_key(|view| (view.id != self.id(), view.role == Role::Guest, view.name.clone()));
        views
    }

    /// This node and its guests, as far as a peer may see them.
    pub(super) fn views_for(&self, peer: NodeId) -> Vec<NodeView> {
        let (roster, access, own) = (self.store.roster(), self.access(peer), self.ports.topology.borrow().clone());
        let guests = roster.members.iter().filter(|(_, member)| member.guest.is_some() && access != Access::Guest);
        let reduce = |view: NodeView| match access {
            Access::Control => view,
            Access::Messages if view.id == self.id() => {
                NodeView { control: false, topology: agents_only(&view.topology).into(), ..view }
            }
            _ => NodeView { control: false, topology: Arc::default(), ..view },
        };
        roster
            .members
            .get_key_value(&self.id())
            .into_iter()
            .chain(guests)
            .map(|(id, member)| reduce(self.view(*id, member, &own)))
            .collect()
    }

    /// The node that a name means, which may be another member's guest.
    pub(crate) fn find(&self, name: &str) -> Result<NodeId> {
        self.store.roster().find(name).or_else(|error| {
            let is_meant = |guest: &NodeView| guest.name == name || guest.id.to_string() == name;
            self.other_guests().into_iter().find_map(|(_, guest)| is_meant(&guest).then_some(guest.id)).ok_or(error)
        })
    }

    pub(crate) fn name_of(&self, node: NodeId) -> String {
        let guest = self.other_guests().into_iter().find(|(_, guest)| guest.id == node);
        guest.map_or_else(|| self.store.roster().name_of(node), |(_, guest)| guest.name)
    }

    /// The member through which another member's guest is reached.
    pub(crate) fn issuer_of(&self, node: NodeId) -> Option<NodeId> {
        self.other_guests().into_iter().find_map(|(host, guest)| (guest.id == node).then_some(host))
    }
}
