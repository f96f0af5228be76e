//! One workspace's tabs and panes, and every change to them. It does no IO.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zynk_protocol::ids::{PaneId, TabId, TerminalId, WorkspaceId};
use zynk_protocol::info::team::Project;
use zynk_protocol::layout::{Axis, Layout, MAX_DEPTH, RATIOS};
use zynk_protocol::topology::{Float, Length, Pane, RightClick, Tab, Workspace};
use zynk_protocol::{Error, Result};

use crate::pane::Board;

/// Where a pane goes.
#[derive(Clone)]
pub(crate) enum Place {
    Tab { label: Option<String> },
    Split { target: PaneId, axis: Axis, ratio: f32 },
    Float { over: PaneId, width: Length, height: Length, popup: bool },
}

impl Place {
    pub(crate) fn split(target: PaneId, axis: Axis, ratio: Option<f32>) -> Result<Self> {
        let ratio = ratio.unwrap_or(0.5);
        if !(ratio > 0.0 && ratio < 1.0) {
            return Err(Error::new("invalid_ratio", format!("{ratio} is no share of a split"))
                .next("give a ratio between 0 and 1"));
        }
        Ok(Self::Split { target, axis, ratio: ratio.clamp(*RATIOS.start(), *RATIOS.end()) })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Desk {
    pub(crate) workspace: Workspace,
    /// How many ids were ever given out, so that none is given twice.
    tabs_made: u32,
    panes_made: u32,
    pub(crate) project: Option<Arc<Project>>,
    #[serde(skip)]
    pub(crate) board: Board,
}

/// Moves an item in front of the one that now has the index `before`.
fn reorder<T>(items: &mut Vec<T>, from: usize, before: usize) -> Result<()> {
    if before > items.len() {
        return Err(Error::invalid_params(format!("insert_index must be from 0 to {}", items.len())));
    }
    let item = items.remove(from);
    items.insert(before - usize::from(before > from), item);
    Ok(())
}

impl Desk {
    pub(super) fn new(id: WorkspaceId, session: String, label: String, cwd: String) -> Self {
        let active_tab = TabId { workspace: id, number: 1 };
        let workspace = Workspace {
            id,
            session,
            label,
            cwd,
            git: None,
            checkout: None,
            project: None,
            tokens: Default::default(),
            tabs: Vec::new(),
            active_tab,
            panes: Vec::new(),
        };
        Self { workspace, tabs_made: 0, panes_made: 0, project: None, board: Board::default() }
    }

    pub(crate) fn tab(&mut self, id: TabId) -> Result<&mut Tab> {
        self.workspace.tabs.iter_mut().find(|tab| tab.id == id).ok_or_else(|| Error::not_found("tab", id))
    }

    pub(crate) fn pane(&mut self, id: PaneId) -> Result<&mut Pane> {
        self.workspace.panes.iter_mut().find(|pane| pane.id == id).ok_or_else(|| Error::not_found("pane", id))
    }

    pub(crate) fn tab_of(&mut self, pane: PaneId) -> Result<&mut Tab> {
        let tab = self.pane(pane)?.tab;
        self.tab(tab)
    }

    /// Gives out the ids for a pane that is about to be put there.
    pub(super) fn reserve(&mut self, place: &Place, terminal: TerminalId) -> Result<Pane> {
        let workspace = self.workspace.id;
        let tab = match *place {
            Place::Split { target: beside, .. } | Place::Float { over: beside, .. } => self.pane(beside)?.tab,
            Place::Tab { .. } => {
                self.tabs_made += 1;
                TabId { workspace, number: self.tabs_made }
            }
        };
        self.panes_made += 1;
        let id = PaneId { workspace, number: self.panes_made };
        Ok(Pane {
            id,
            tab,
            terminal,
            label: None,
            name: None,
            right_click: RightClick::Zynk,
            stays: false,
            briefed: false,
            parent: None,
            facts: Arc::default(),
        })
    }

    pub(super) fn insert(&mut self, pane: Pane, place: Place) -> Result<()> {
        match place {
            Place::Tab { label } => {
                let layout = Layout::Pane(pane.id);
                self.workspace.tabs.push(Tab {
                    id: pane.tab,
                    label,
                    layout,
                    floats: Vec::new(),
                    focused: pane.id,
                    zoomed: None,
                });
            }
            Place::Split { target, axis, ratio } => {
                let tab = self.tab(pane.tab)?;
                let refuse =
                    |cause: String| Error::new("pane_split_failed", cause).next("split another pane, or open a tab");
                if tab.layout.panes().len() >= MAX_DEPTH {
                    return Err(refuse(format!("a tab holds at most {MAX_DEPTH} panes")));
                }
                tab.layout
                    .split(target, pane.id, axis, ratio)
                    .ok_or_else(|| refuse(format!("{target} is not a tiled pane")))?;
                tab.zoomed = None;
            }
            Place::Float { width, height, popup, .. } => {
                self.tab(pane.tab)?.floats.push(Float { pane: pane.id, width, height, offset: (0, 0), popup });
            }
        }
        self.workspace.panes.push(pane);
        Ok(())
    }

    /// Takes a pane out. A tab goes with its last pane.
    pub(crate) fn remove(&mut self, id: PaneId) -> Result<Pane> {
        let pane = self.pane(id)?.clone();
        let tab = self.tab(pane.tab)?;
        let heir = match tab.floats.extract_if(.., |float| float.pane == id).count() {
            0 => tab.layout.remove(id).or_else(|| {
                // The last tiled pane leaves its place to a floating one.
                tab.layout = Layout::Pane(tab.floats.pop()?.pane);
                tab.layout.panes().pop()
            }),
            _ => tab.floats.last().map(|float| float.pane).or(tab.zoomed).or(tab.layout.panes().first().copied()),
        };
        tab.zoomed.take_if(|zoomed| *zoomed == id);
        match heir {
            Some(heir) if tab.focused == id => tab.focused = heir,
            Some(_) => {}
            None => self.remove_tab(pane.tab)?,
        }
        self.workspace.panes.retain(|pane| pane.id != id);
        Ok(pane)
    }

    pub(crate) fn remove_tab(&mut self, id: TabId) -> Result<()> {
        self.tab(id)?;
        let workspace = &mut self.workspace;
        let index = workspace.tab_number(id) - 1;
        workspace.tabs.remove(index);
        workspace.panes.retain(|pane| pane.tab != id);
        if workspace.active_tab == id {
            workspace.active_tab = workspace.tabs.get(index.saturating_sub(1)).map_or(id, |tab| tab.id);
        }
        Ok(())
    }

    pub(crate) fn move_tab(&mut self, id: TabId, before: usize) -> Result<()> {
        self.tab(id)?;
        let from = self.workspace.tab_number(id) - 1;
        reorder(&mut self.workspace.tabs, from, before)
    }

    /// A floating pane comes to the top, and a zoom ends if it would hide the pane.
    pub(super) fn focus(&mut self, id: PaneId) -> Result<()> {
        let tab = self.tab_of(id)?;
        tab.focused = id;
        match tab.floats.iter().position(|float| float.pane == id) {
            Some(index) => tab.floats[index..].rotate_left(1),
            None => tab.zoomed = tab.zoomed.filter(|zoomed| *zoomed == id),
        }
        self.workspace.active_tab = tab.id;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn desk() -> Desk {
        Desk::new(WorkspaceId(1), "default".into(), "work".into(), "/".into())
    }

    fn add(desk: &mut Desk, place: Place) -> PaneId {
        let pane = desk.reserve(&place, TerminalId::random()).expect("ids");
        desk.insert(pane.clone(), place).expect("a place");
        pane.id
    }

    #[test]
    fn ids_are_never_given_twice() {
        let mut desk = desk();
        add(&mut desk, Place::Tab { label: None });
        let second = add(&mut desk, Place::Tab { label: None });
        desk.focus(second).and_then(|()| desk.remove(second)).expect("a pane");
        assert_eq!(desk.workspace.active_tab.to_string(), "w1:t1");
        let third = add(&mut desk, Place::Tab { label: None });
        assert_eq!((third.to_string(), desk.workspace.tabs[1].id.to_string()), ("w1:p3".into(), "w1:t3".into()));
    }

    #[test]
    fn a_floating_pane_outlives_the_last_tiled_one() {
        let mut desk = desk();
        let tiled = add(&mut desk, Place::Tab { label: None });
        let (width, height) = (Length::Percent(50), Length::Cells(9));
        let floating = add(&mut desk, Place::Float { over: tiled, width, height, popup: false });
        desk.remove(tiled).expect("a pane");
        let tab = &desk.workspace.tabs[0];
        assert_eq!((&tab.layout, tab.focused, tab.floats.len()), (&Layout::Pane(floating), floating, 0));
    }

    #[test]
    fn an_item_moves_in_front_of_the_index() {
        let moved = |from, before| {
            let mut items = vec!['a', 'b', 'c'];
            reorder(&mut items, from, before).ok().map(|()| String::from_iter(items))
        };
        assert_eq!(
            [moved(0, 2), moved(0, 3), moved(2, 0), moved(0, 4)],
            [Some("bac".into()), Some("bca".into()), Some("cab".into()), None]
        );
    }
}
