//! What each action does. Nearly all are calls, the same that a script would make.

use zynk_protocol::calls::agent::AgentRename;
use zynk_protocol::calls::pane::*;
use zynk_protocol::calls::workspace::*;
use zynk_protocol::layout::{Axis, Direction};
use zynk_protocol::topology::{RightClick, Tab, Workspace};

use super::app::{App, Mode};
use super::config::keys::{Action, Runs};
use super::links::Then;
use super::place::{Located, Spot};

/// The item `step` places from the one that passes the test, going around.
fn step_from<T>(items: Vec<T>, is_current: impl Fn(&T) -> bool, step: isize) -> Option<T> {
    let from = items.iter().position(is_current).map_or(step.min(0) - step, |index| index as isize);
    let index = (from + step).checked_rem_euclid(items.len() as isize)?;
    items.into_iter().nth(index as usize)
}

fn direction(action: Action) -> Direction {
    use Action::*;
    match action {
        FocusLeft | SwapLeft | ResizeLeft => Direction::Left,
        FocusUp | SwapUp | ResizeUp => Direction::Up,
        FocusDown | SwapDown | ResizeDown => Direction::Down,
        _ => Direction::Right,
    }
}

impl App {
    /// `index` is the number, from zero, of an action that takes one.
    pub(super) fn act(&mut self, action: Action, index: usize) {
        use Action::*;
        match action {
            Detach => self.ended = Some(Ok("detached")),
            ReloadConfig => self.reload_everywhere(),
            Help => self.open_help(),
            Settings => self.open_settings(0),
            Goto => self.open_navigator(),
            Messages if self.mail.is_some() => self.mail = None,
            Messages => {
                let unread = self.take_mail_toast();
                self.open_mail(unread);
            }
            History => self.links.call(None, &zynk_protocol::calls::team::History { filter: None }, Then::Pick),
            WorkspacePicker => self.open_workspace_picker(),
            ToggleSidebar => self.view.sidebar.collapsed ^= true,
            ResizeMode => self.mode = Mode::Resize,
            CopyMode => self.enter_copy_mode(),
            Attention if self.place.most_in_need().is_none() => self.toast("No agent is waiting for you", ""),
            _ => {
                let Some(here) = self.place.here() else { return };
                match self.destination(here, action, index) {
                    Some(spot) => self.go(spot),
                    None => self.change(here.spot(), action),
                }
            }
        }
        self.view.refresh(false);
    }

    /// For an action that only moves the focus, where to, if anywhere.
    fn destination(&self, here: Located, action: Action, index: usize) -> Option<Option<Spot>> {
        use Action::*;
        let (place, node) = (&self.place, here.node.id);
        let step =
            if matches!(action, PreviousAgent | PreviousWorkspace | PreviousTab | CyclePrevious) { -1 } else { 1 };
        let agents = || {
            place
                .agents(self.config.ui.agent_panel_sort)
                .iter()
                .filter(|at| at.node.control)
                .map(Located::spot)
                .collect::<Vec<_>>()
        };
        let workspaces = || place.workspaces().map(|(node, workspace)| (node.id, workspace.id)).collect::<Vec<_>>();
        let in_workspace = |(node, workspace)| place.in_workspace(node, workspace);
        let in_tab = |tab: &Tab| place.in_tab(node, tab.id);
        let (tab, at_pane) = (here.tab()?, |pane| Spot { node, pane });
        // A popup keeps the keyboard within its tab.
        let is_free = !tab.floats.iter().any(|float| float.popup);
        Some(match action {
            Attention => place.most_in_need(),
            OpenNotification => self.alerts.last_target.filter(|spot| place.locate(*spot).is_some()),
            LastPane => place.before(),
            PreviousAgent | NextAgent => step_from(agents(), |spot| *spot == here.spot(), step),
            FocusAgent => agents().get(index).copied(),
            PreviousWorkspace | NextWorkspace => {
                step_from(workspaces(), |own| *own == (node, here.workspace.id), step).and_then(in_workspace)
            }
            SwitchWorkspace => workspaces().get(index).copied().and_then(in_workspace),
            PreviousTab | NextTab => {
                step_from(here.workspace.tabs.iter().collect(), |other| other.id == tab.id, step).and_then(in_tab)
            }
            SwitchTab => here.workspace.tabs.get(index).and_then(in_tab),
            CycleNext | CyclePrevious => {
                // Floating panes are restacked as they are focused, so they go by id.
                let mut panes = tab.panes();
                panes[tab.layout.panes().len()..].sort();
                step_from(panes, |pane| *pane == here.pane.id, step).filter(|_| is_free).map(at_pane)
            }
            FocusLeft | FocusDown | FocusUp | FocusRight => {
                let tiled = tab.layout.panes();
                let beside = if tiled.contains(&here.pane.id) {
                    tab.layout.neighbor(here.pane.id, direction(action))
                } else {
                    tiled.first().copied()
                };
                beside.filter(|_| is_free).map(at_pane)
            }
            _ => return None,
        })
    }

    /// Asks for a name or a confirmation where the action needs one, and then carries it out.
    pub(super) fn change(&mut self, spot: Spot, action: Action) {
        use Action::*;
        let (Some(at), ui) = (self.place.locate(spot), &self.config.ui) else { return };
        let doomed = at.workspace.panes.iter().filter(|pane| match action {
            ClosePane => pane.id == at.pane.id,
            CloseTab => pane.tab == at.pane.tab,
            _ => action == CloseWorkspace,
        });
        let running: Vec<_> = doomed
            .filter(|pane| !pane.facts.at_shell && pane.facts.exit.is_none())
            .map(|pane| Located { pane, ..at }.title())
            .collect();
        let (title, text) = match action {
            NewTab if ui.prompt_new_tab_name => ("new tab", None),
            NewWorkspace if ui.prompt_new_workspace_name => ("new workspace", None),
            NewWorktree => ("branch of the new worktree", None),
            RemoveWorktree => {
                return self.confirm(format!("delete the worktree of {}?", at.workspace.label), spot, action);
            }
            RenameWorkspace => ("rename workspace", Some(at.workspace.label.clone())),
            RenameTab => ("rename tab", at.tab().and_then(|tab| tab.label.clone())),
            RenamePane => ("rename pane", at.pane.label.clone()),
            NameAgent => ("agent's address", at.pane.name.clone()),
            _ if ui.confirm_close && !running.is_empty() => {
                return self.confirm(format!("end {}?", running.join(", ")), spot, action);
            }
            CloseWorkspace if ui.confirm_close => {
                return self.confirm(format!("close {}?", at.workspace.label), spot, action);
            }
            _ => return self.carry_out(spot, action, None),
        };
        self.prompt(title, text.unwrap_or_default(), Some((spot, action)));
    }

    pub(super) fn carry_out(&mut self, spot: Spot, action: Action, label: Option<String>) {
        use Action::*;
        let Some(at) = self.place.locate(spot) else { return };
        let (node, workspace, tab, cwd) =
            (spot.node, at.workspace.clone(), at.pane.tab, at.pane.facts.foreground_cwd.clone());
        let (workspace_id, tab_id, pane_id) = (workspace.id.to_string(), tab.to_string(), spot.pane.to_string());
        let pane = Some(pane_id.clone());
        match action {
            NewWorkspace => self.call(node, &WorkspaceCreate { cwd: None, label, focus: true }, Then::Focus),
            RenameWorkspace => {
                label.map_or((), |label| self.call(node, &WorkspaceRename { workspace_id, label }, Then::Continue))
            }
            NewWorktree => {
                let create = WorktreeCreate {
                    workspace_id: Some(workspace_id),
                    cwd: None,
                    branch: label,
                    base: None,
                    path: None,
                    label: None,
                    focus: true,
                };
                self.call(node, &create, Then::Focus);
            }
            OpenWorktree => self.call(node, &WorktreeList { workspace_id: Some(workspace_id), cwd: None }, Then::Pick),
            RemoveWorktree => self.call(node, &WorktreeRemove { workspace_id, force: false }, Then::Continue),
            CloseWorkspace => self.call(node, &WorkspaceClose { workspace_id }, Then::Continue),
            NewTab => self.call(
                node,
                &TabCreate { workspace_id: Some(workspace_id), cwd: None, label, focus: true },
                Then::Focus,
            ),
            RenameTab => self.call(node, &TabRename { tab_id, label: label.unwrap_or_default() }, Then::Continue),
            CloseTab => self.call(node, &TabClose { tab_id }, Then::Continue),
            MoveTabPrevious | MoveTabNext => {
                let insert_index = moved_tab_index(&workspace, workspace.tab_number(tab), action == MoveTabNext);
                self.call(node, &TabMove { tab_id, insert_index }, Then::Continue);
            }
            SplitVertical => self.split(spot, Axis::Right, Vec::new()),
            SplitHorizontal => self.split(spot, Axis::Down, Vec::new()),
            NewFloating => {
                let float = PaneFloat {
                    target_pane_id: pane,
                    cwd,
                    command: Vec::new(),
                    width: None,
                    height: None,
                    popup: false,
                    focus: true,
                };
                self.call(node, &float, Then::Focus);
            }
            ClosePane => self.call(node, &PaneClose { pane_id }, Then::Continue),
            Zoom => self.call(node, &PaneZoom { pane_id: pane, mode: Default::default() }, Then::Continue),
            RenamePane => self.call(node, &PaneRename { pane_id, label }, Then::Continue),
            NameAgent => self.call(node, &AgentRename { target: pane_id, name: label }, Then::Nothing),
            PaneToTab => {
                let destination = Destination::NewTab { workspace_id: None, label: None };
                self.call(node, &PaneMove { pane_id, destination, focus: Some(true) }, Then::Continue);
            }
            EditScrollback => self.call(node, &PaneEditHistory { pane_id }, Then::Focus),
            SwapLeft | SwapDown | SwapUp | SwapRight => {
                let swap = PaneSwap {
                    pane_id: pane,
                    direction: Some(direction(action)),
                    source_pane_id: None,
                    target_pane_id: None,
                };
                self.call(node, &swap, Then::Continue);
            }
            ResizeLeft | ResizeDown | ResizeUp | ResizeRight => {
                self.call(
                    node,
                    &PaneResize { pane_id: pane, direction: direction(action), amount: None },
                    Then::Continue,
                );
            }
            Custom(index) => self.run_custom(spot, index),
            CopyMode => self.enter_copy_mode(),
            _ => {}
        }
    }

    fn split(&mut self, spot: Spot, direction: Axis, command: Vec<String>) {
        let (target_pane_id, right_click) = (Some(spot.pane.to_string()), RightClick::Zynk);
        let split = PaneSplit {
            direction,
            workspace_id: None,
            target_pane_id,
            ratio: None,
            cwd: None,
            command,
            focus: true,
            right_click,
        };
        self.call(spot.node, &split, Then::Focus);
    }

    fn run_custom(&mut self, spot: Spot, index: usize) {
        let Some(custom) = self.config.keys.command.get(index).cloned() else { return };
        let (target_pane_id, command) =
            (Some(spot.pane.to_string()), vec!["/bin/sh".to_owned(), "-c".to_owned(), custom.command.clone()]);
        match custom.r#type {
            Runs::Shell => self.call(
                spot.node,
                &CommandRun { target_pane_id, command: custom.command, timeout_ms: None },
                Then::Nothing,
            ),
            Runs::PluginAction => {
                let context =
                    [("focused_pane_id", spot.pane.to_string()), ("invocation_source", "keybinding".to_owned())];
                let context = context.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect();
                self.call(
                    spot.node,
                    &zynk_protocol::calls::plugin::ActionInvoke { action_id: custom.command, plugin_id: None, context },
                    Then::Nothing,
                );
            }
            Runs::Pane => self.split(spot, Axis::Right, command),
            Runs::Popup => {
                let popup = PaneFloat {
                    target_pane_id,
                    cwd: None,
                    command,
                    width: custom.width,
                    height: custom.height,
                    popup: true,
                    focus: true,
                };
                self.call(spot.node, &popup, Then::Continue);
            }
        }
    }
}

/// The index in front of which the tab with this number goes, wrapping at the ends.
fn moved_tab_index(workspace: &Workspace, number: usize, forward: bool) -> usize {
    match forward {
        true => (number + 1) % (workspace.tabs.len() + 1),
        false => number.checked_sub(2).unwrap_or(workspace.tabs.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stepping_goes_around_and_starts_at_an_end_from_outside() {
        let step = |current, step| step_from(vec![1, 2, 3], |item| *item == current, step);
        assert_eq!([step(3, 1), step(1, -1), step(9, 1), step(9, -1)], [1, 3, 1, 3].map(Some));
        assert_eq!(step_from(Vec::<u8>::new(), |_| true, 1), None);
    }
}
