//! The mesh as this client sees it, and the client's own place in it. It does no IO.

use std::cmp::{Ordering, Reverse};
use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use zynk_protocol::calls::agent::ViewSet;
use zynk_protocol::ids::{NodeId, PaneId, TabId, WorkspaceId};
use zynk_protocol::topology::{AgentStatus, NodeView, Pane, Tab, Workspace};
use zynk_protocol::view::{Known, Property};

use super::config::ui::AgentSort;

const MAX_HISTORY: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Spot {
    pub(super) node: NodeId,
    pub(super) pane: PaneId,
}

/// A pane with all that holds it.
#[derive(Clone, Copy)]
pub(super) struct Located<'a> {
    pub(super) node: &'a NodeView,
    pub(super) workspace: &'a Workspace,
    pub(super) pane: &'a Pane,
}

impl<'a> Located<'a> {
    pub(super) fn spot(&self) -> Spot {
        Spot { node: self.node.id, pane: self.pane.id }
    }

    pub(super) fn tab(&self) -> Option<&'a Tab> {
        self.workspace.tab(self.pane.tab)
    }

    /// Nothing is known of an agent whose node cannot be reached.
    pub(super) fn status(&self) -> AgentStatus {
        if self.node.online { self.pane.facts.status } else { AgentStatus::Unknown }
    }

    fn property(&self, property: &Property) -> Value {
        let (Pane { id, tab, facts, .. }, status) = (self.pane, self.status());
        match property {
            Property::Token { token } => json!(facts.metadata.tokens.get(token)),
            Property::Known(known) => match known {
                Known::Status => json!(status),
                Known::Attention => json!(status as u8),
                Known::Seen => json!(status != AgentStatus::Done),
                Known::WorkspaceId => json!(id.workspace),
                Known::TabId => json!(tab),
                Known::PaneId => json!(id),
                Known::Agent => json!(facts.agent),
                Known::StateChangeSeq => json!(facts.status_seq),
                Known::WorkspaceOrder => {
                    json!(self.node.topology.workspaces.iter().position(|own| own.id == id.workspace))
                }
                Known::TabOrder => json!(self.workspace.tab_number(*tab)),
                Known::PaneOrder => json!(id.number),
            },
        }
    }

    /// What the pane is best known as.
    pub(super) fn title(&self) -> &'a str {
        let Pane { name, label, facts, .. } = self.pane;
        [name, &facts.metadata.display_agent, label, &facts.agent]
            .into_iter()
            .flatten()
            .next()
            .unwrap_or(&facts.program)
    }
}

/// The same items, each followed by its children. Those whose parent is not among them keep their places.
fn nested<T: Copy, K: Eq + std::hash::Hash>(
    items: Vec<T>,
    parent: impl Fn(&T) -> Option<K>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let (known, mut children): (HashSet<_>, HashMap<_, Vec<_>>) = (items.iter().map(&key).collect(), HashMap::new());
    items
        .iter()
        .rev()
        .for_each(|item| children.entry(parent(item).filter(|parent| known.contains(parent))).or_default().push(*item));
    let (mut open, mut ordered) = (children.remove(&None).unwrap_or_default(), Vec::new());
    while let Some(item) = open.pop() {
        open.extend(children.remove(&Some(key(&item))).unwrap_or_default());
        ordered.push(item);
    }
    // Only a circle of parents leaves any.
    ordered.into_iter().chain(children.into_values().flatten()).collect()
}

pub(super) struct Place {
    /// The client's own node comes first.
    pub(super) nodes: Vec<NodeView>,
    session: String,
    /// What a script has chosen for the list of agents.
    pub(super) view: Option<ViewSet>,
    /// Where the focus has been, the present last, each with the tab that it was in.
    history: Vec<(Spot, TabId)>,
}

impl Place {
    pub(super) fn new(session: String) -> Self {
        Self { nodes: Vec::new(), session, view: None, history: Vec::new() }
    }

    pub(super) fn node(&self, id: NodeId) -> Option<&NodeView> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub(super) fn locate(&self, spot: Spot) -> Option<Located<'_>> {
        let node = self.node(spot.node)?;
        let workspace = node.topology.workspace(spot.pane.workspace)?;
        Some(Located { node, workspace, pane: workspace.pane(spot.pane)? })
    }

    /// Of a node that has no link to this one, or withholds control, only the agents are known, and no tabs.
    fn showable(&self, spot: Spot) -> Option<Located<'_>> {
        self.locate(spot).filter(|at| at.node.control && at.tab().is_some())
    }

    pub(super) fn here(&self) -> Option<Located<'_>> {
        self.showable(self.history.last()?.0)
    }

    pub(super) fn workspaces_of<'a>(&'a self, node: &'a NodeView) -> impl Iterator<Item = &'a Workspace> {
        let all: Vec<_> = node.topology.in_session(&self.session).filter(|_| node.control).collect();
        nested(all, |workspace| self.repository_of(node, workspace).map(|main| main.id), |workspace| workspace.id)
            .into_iter()
    }

    /// For a workspace in a linked worktree, the one in its repository's own folder.
    pub(super) fn repository_of<'a>(&self, node: &'a NodeView, workspace: &Workspace) -> Option<&'a Workspace> {
        let key = &workspace.checkout.as_ref().filter(|own| own.is_linked_worktree)?.repo_key;
        node.topology
            .in_session(&self.session)
            .find(|other| other.checkout.as_ref().is_some_and(|main| main.repo_key == *key && !main.is_linked_worktree))
    }

    pub(super) fn workspaces(&self) -> impl Iterator<Item = (&NodeView, &Workspace)> {
        self.nodes.iter().flat_map(|node| self.workspaces_of(node).map(move |workspace| (node, workspace)))
    }

    /// Every pane of the mesh, in any session.
    pub(super) fn panes(&self) -> impl Iterator<Item = Located<'_>> {
        self.nodes.iter().flat_map(|node| {
            let workspaces = node.topology.workspaces.iter();
            workspaces
                .flat_map(move |workspace| workspace.panes.iter().map(move |pane| Located { node, workspace, pane }))
        })
    }

    pub(super) fn agents(&self, sort: AgentSort) -> Vec<Located<'_>> {
        let mut agents: Vec<_> =
            self.panes().filter(|at| at.pane.is_participant() && at.workspace.session == self.session).collect();
        if sort == AgentSort::Priority {
            agents.sort_by_key(|at| Reverse((at.status(), at.pane.facts.status_since)));
        }
        if let Some(ViewSet { filter, sort, .. }) = &self.view {
            let here = |property: &Property| self.here().map(|at| at.property(property)).unwrap_or_default();
            agents.retain(|at| {
                filter.as_ref().is_none_or(|filter| filter.admits(&|property| at.property(property), &here))
            });
            agents.sort_by(|a, b| {
                sort.iter().fold(Ordering::Equal, |order, key| {
                    order.then_with(|| key.compare(&a.property(&key.field), &b.property(&key.field)))
                })
            });
        }
        nested(agents, |at| at.pane.parent.as_ref().map(|parent| parent.terminal), |at| at.pane.terminal)
    }

    /// The blocked agent that has waited longest, or else such a one that is done. Asking again gives the next.
    pub(super) fn most_in_need(&self) -> Option<Spot> {
        let mut waiting = self.agents(AgentSort::Spaces);
        waiting.retain(|at| at.status() >= AgentStatus::Done && at.node.control);
        waiting.sort_by_key(|at| (Reverse(at.status()), at.pane.facts.status_since));
        let here = self.here().map(|at| at.spot());
        let after_here = waiting.iter().position(|at| Some(at.spot()) == here).map_or(0, |index| index + 1);
        waiting.get(after_here).or(waiting.first()).map(Located::spot)
    }

    /// Returns whether the pane is there to be focused.
    pub(super) fn go(&mut self, spot: Spot) -> bool {
        let Some(tab) = self.showable(spot).map(|at| at.pane.tab) else { return false };
        self.history.retain(|(visited, _)| *visited != spot);
        self.history.push((spot, tab));
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
        true
    }

    /// The pane that was visited last of those that pass the test.
    fn last_visited(&self, test: impl Fn(&Located) -> bool) -> Option<Spot> {
        self.history.iter().rev().filter_map(|(spot, _)| self.showable(*spot)).find(test).map(|at| at.spot())
    }

    pub(super) fn before(&self) -> Option<Spot> {
        let here = self.here()?.spot();
        self.last_visited(|at| at.spot() != here)
    }

    /// Where the focus lands in a tab: where this client left it.
    pub(super) fn in_tab(&self, node: NodeId, id: TabId) -> Option<Spot> {
        let tab = self.node(node)?.topology.tab(id)?;
        let visited = self.last_visited(|at| (at.node.id, at.pane.tab) == (node, id)).filter(|_| tab.zoomed.is_none());
        visited.or(Some(Spot { node, pane: tab.zoomed.unwrap_or(tab.focused) }))
    }

    pub(super) fn in_workspace(&self, node: NodeId, id: WorkspaceId) -> Option<Spot> {
        let visited = self.last_visited(|at| (at.node.id, at.workspace.id) == (node, id));
        self.in_tab(
            node,
            visited
                .and_then(|spot| Some(self.locate(spot)?.pane.tab))
                .or(Some(self.node(node)?.topology.workspace(id)?.active_tab))?,
        )
    }

    pub(super) fn in_node(&self, node: &NodeView) -> Option<Spot> {
        self.in_workspace(node.id, node.topology.focused_workspace(&self.session)?.id)
    }

    /// Takes a new view of the mesh. The focus moves only if its pane has gone or is covered.
    pub(super) fn update(&mut self, nodes: Vec<NodeView>) {
        let before = std::mem::replace(&mut self.nodes, nodes);
        let Some(&(spot, tab)) = self.history.last() else { return };
        let zoomed_before =
            before.iter().find(|node| node.id == spot.node).and_then(|node| node.topology.tab(tab)?.zoomed);
        let wanted = match self.locate(spot).and_then(|at| at.tab()) {
            Some(tab) => {
                let popup = tab.floats.iter().rfind(|float| float.popup).map(|float| float.pane);
                Some(
                    popup
                        .or(tab.zoomed.filter(|_| tab.zoomed != zoomed_before))
                        .map_or(spot, |pane| Spot { pane, ..spot }),
                )
            }
            None => (self.in_tab(spot.node, tab))
                .or_else(|| self.in_workspace(spot.node, tab.workspace))
                .or_else(|| self.last_visited(|at| at.node.online))
                .or_else(|| self.in_node(self.nodes.first()?)),
        };
        wanted.map(|wanted| self.go(wanted));
    }
}
