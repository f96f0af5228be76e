//! The events that lead from one topology to the next.

use std::collections::HashMap;

use serde_json::{Value, json};
use zynk_protocol::ids::{PaneId, TabId};
use zynk_protocol::info::event::EventKind::{self, *};
use zynk_protocol::topology::{Facts, Pane, Topology, Workspace};

use crate::api::describe::Describer;

type Tell<'a> = &'a mut dyn FnMut(EventKind, Value);

fn of_tab(id: TabId) -> Value {
    json!({ "tab_id": id, "workspace_id": id.workspace })
}

fn of_pane(id: PaneId) -> Value {
    json!({ "pane_id": id, "workspace_id": id.workspace })
}

pub(super) fn status(id: PaneId, facts: &Facts) -> Value {
    let shown = &facts.metadata;
    let mut data = json!({
        "pane_id": id, "workspace_id": id.workspace, "agent_status": facts.status, "agent": facts.agent, "title": shown.title,
        "display_agent": shown.display_agent, "state_labels": Some(&shown.state_labels).filter(|labels| !labels.is_empty()),
    });
    data.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    data
}

fn in_pane(before: Option<&Pane>, now: &Pane, describe: &Describer, tell: Tell) {
    let whole = || json!({ "pane": describe.pane(now.id).ok() });
    match before {
        None => tell(PaneCreated, whole()),
        Some(before)
            if (&before.label, &before.name, before.facts.revision) != (&now.label, &now.name, now.facts.revision) =>
        {
            tell(PaneUpdated, whole())
        }
        _ => {}
    }
    let (was, is) = (before.map(|pane| pane.facts.clone()).unwrap_or_default(), &now.facts);
    let (pane_id, workspace_id) = (now.id, now.id.workspace);
    match (&was.agent, &is.agent) {
        (before, Some(agent)) if *before != is.agent => {
            tell(PaneAgentDetected, json!({ "pane_id": pane_id, "workspace_id": workspace_id, "agent": agent }))
        }
        (Some(agent), None) => tell(
            PaneAgentDetected,
            json!({ "pane_id": pane_id, "workspace_id": workspace_id, "agent": agent, "released": true, "final_status": was.status }),
        ),
        _ => {}
    }
    if was.status != is.status {
        tell(PaneAgentStatusChanged, status(now.id, is));
    }
    if let (None, Some(code)) = (was.exit, is.exit) {
        tell(PaneExited, json!({ "pane_id": pane_id, "workspace_id": workspace_id, "exit_code": code }));
    }
}

/// All but what concerns its panes.
fn in_workspace(before: Option<&Workspace>, now: &Workspace, describe: &Describer, tell: Tell) {
    let whole = || json!({ "workspace": describe.workspace(now.id).ok() });
    if let Some(before) = before {
        if before.label != now.label {
            tell(WorkspaceRenamed, json!({ "workspace_id": now.id, "label": now.label }));
        }
        if before.tokens != now.tokens {
            tell(WorkspaceMetadataUpdated, whole());
        }
        if (&before.checkout, &before.project) != (&now.checkout, &now.project) {
            tell(WorkspaceUpdated, whole());
        }
    } else {
        tell(WorkspaceCreated, whole());
    }
    for tab in &now.tabs {
        match before.and_then(|before| before.tab(tab.id)) {
            None => tell(TabCreated, json!({ "tab": describe.tab(tab.id).ok() })),
            Some(was) if was.label != tab.label => {
                tell(TabRenamed, json!({ "tab_id": tab.id, "workspace_id": now.id, "label": now.tab_label(tab) }))
            }
            _ => {}
        }
    }
}

/// A pane that has moved is neither created nor closed. The call that moves it tells of that.
pub(super) fn between(before: &Topology, describe: &Describer, emit: &mut dyn FnMut(EventKind, &str, Value)) {
    let now = &*describe.topology;
    let [were, are] = [before, now].map(|all| all.panes().map(|pane| (pane.terminal, pane)).collect::<HashMap<_, _>>());
    for workspace in &now.workspaces {
        let (was, tell) = (before.workspace(workspace.id), &mut |kind, data| emit(kind, &workspace.session, data));
        if was != Some(workspace) {
            in_workspace(was, workspace, describe, tell);
            workspace.panes.iter().for_each(|pane| in_pane(were.get(&pane.terminal).copied(), pane, describe, tell));
            for tab in &workspace.tabs {
                if was.and_then(|was| was.tab(tab.id)).is_none_or(|was| {
                    (&was.layout, &was.floats, was.focused, was.zoomed)
                        != (&tab.layout, &tab.floats, tab.focused, tab.zoomed)
                }) {
                    tell(LayoutUpdated, json!({ "layout": describe.layout(tab.id).ok() }));
                }
            }
        }
        if now.focused_workspace(&workspace.session).is_some_and(|focused| focused.id == workspace.id) {
            let was = before.focused_workspace(&workspace.session);
            if was.map(|was| was.id) != Some(workspace.id) {
                tell(WorkspaceFocused, json!({ "workspace_id": workspace.id }));
            }
            if was.map(|was| was.active_tab) != Some(workspace.active_tab) {
                tell(TabFocused, of_tab(workspace.active_tab));
            }
            if let Some(pane) =
                workspace.focused_pane().filter(|pane| was.and_then(Workspace::focused_pane) != Some(*pane))
            {
                tell(PaneFocused, of_pane(pane));
            }
        }
    }
    for workspace in &before.workspaces {
        let (is, tell) = (now.workspace(workspace.id), &mut |kind, data| emit(kind, &workspace.session, data));
        workspace
            .panes
            .iter()
            .filter(|pane| !are.contains_key(&pane.terminal))
            .for_each(|pane| tell(PaneClosed, of_pane(pane.id)));
        workspace
            .tabs
            .iter()
            .filter(|tab| is.and_then(|is| is.tab(tab.id)).is_none())
            .for_each(|tab| tell(TabClosed, of_tab(tab.id)));
        if is.is_none() {
            tell(WorkspaceClosed, json!({ "workspace_id": workspace.id }));
        }
    }
}
