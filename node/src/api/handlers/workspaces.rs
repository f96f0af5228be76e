//! Workspaces and tabs.

use serde_json::json;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::workspace::*;
use zynk_protocol::ids::{PaneId, TabId, WorkspaceId};
use zynk_protocol::info::event::EventKind;
use zynk_protocol::info::workspace::{PaneInfo, TabInfo};
use zynk_protocol::{Error, Result};

use super::label;
use crate::api::context::Context;
use crate::workspace::{Opening, Place};

async fn opened(cx: &Context, pane: PaneId, focus: bool) -> Result<(TabInfo, PaneInfo)> {
    if focus {
        cx.focus(pane).await?;
    }
    let describe = cx.describe();
    let pane = describe.pane(pane)?;
    Ok((describe.tab(pane.tab_id.parse()?)?, pane))
}

/// Opens a workspace with a shell in it.
pub(super) async fn open(cx: &Context, cwd: String, name: Option<String>) -> Result<PaneId> {
    let id = cx.node.workspaces.add_workspace(cx.session().to_owned(), label(name), cwd.clone()).await?;
    cx.node.workspaces.open_pane(id, Place::Tab { label: None }, Opening { cwd, ..Opening::default() }).await
}

pub(crate) async fn create(cx: &Context, call: WorkspaceCreate) -> Result<Reply> {
    let cwd = cx.node.workspaces.folder(call.cwd.as_deref(), cx.pane_or_focused(None).ok().as_ref())?;
    let pane = open(cx, cwd, call.label).await?;
    let (tab, root_pane) = opened(cx, pane, call.focus).await?;
    Ok(Reply::WorkspaceCreated { workspace: cx.describe().workspace(pane.workspace)?, tab, root_pane })
}

pub(crate) async fn list(cx: &Context, _: WorkspaceList) -> Result<Reply> {
    let describe = cx.describe();
    Ok(Reply::WorkspaceList {
        workspaces: describe.listed(None)?.iter().flat_map(|workspace| describe.workspace(workspace.id)).collect(),
    })
}

fn info(cx: &Context, id: WorkspaceId) -> Result<Reply> {
    Ok(Reply::WorkspaceInfo { workspace: cx.describe().workspace(id)? })
}

pub(crate) async fn get(cx: &Context, call: WorkspaceGet) -> Result<Reply> {
    info(cx, call.workspace_id.parse()?)
}

pub(crate) async fn focus(cx: &Context, call: WorkspaceFocus) -> Result<Reply> {
    let workspace = cx.workspace(Some(&call.workspace_id))?;
    cx.focus(cx.focused_in(&workspace)?.id).await?;
    info(cx, workspace.id)
}

pub(crate) async fn rename(cx: &Context, call: WorkspaceRename) -> Result<Reply> {
    let id = call.workspace_id.parse()?;
    let label = label(Some(call.label)).ok_or_else(|| Error::invalid_params("a workspace's label cannot be empty"))?;
    cx.node.workspaces.edit(id, |desk| Ok(std::mem::replace(&mut desk.workspace.label, label))).await?;
    info(cx, id)
}

pub(crate) async fn close(cx: &Context, call: WorkspaceClose) -> Result<Reply> {
    cx.node.workspaces.close_workspace(call.workspace_id.parse()?).await.map(|()| Reply::Ok)
}

pub(crate) async fn reorder(cx: &Context, call: WorkspaceMove) -> Result<Reply> {
    let (id, all) = (cx.workspace(Some(&call.workspace_id))?.id, order(cx));
    if call.insert_index > all.len() {
        return Err(Error::invalid_params(format!("insert_index must be from 0 to {}", all.len())));
    }
    let before = all[call.insert_index..].iter().copied().find(|other| *other != id);
    rearrange(
        cx,
        vec![id],
        before,
        EventKind::WorkspaceMoved,
        json!({ "workspace_id": id, "insert_index": call.insert_index }),
    )
    .await
}

pub(crate) async fn reorder_block(cx: &Context, call: WorkspaceMoveBlock) -> Result<Reply> {
    let find = |id: &String| cx.workspace(Some(id)).map(|workspace| workspace.id);
    let (ids, before) = (
        call.workspace_ids.iter().map(find).collect::<Result<Vec<_>>>()?,
        call.before_workspace_id.as_ref().map(find).transpose()?,
    );
    if ids.is_empty()
        || ids.iter().chain(&before).collect::<std::collections::HashSet<_>>().len()
            != ids.iter().chain(&before).count()
    {
        return Err(Error::invalid_params("name at least one workspace, and none twice"));
    }
    rearrange(cx, ids, before, EventKind::WorkspaceReordered, json!(call)).await
}

fn order(cx: &Context) -> Vec<WorkspaceId> {
    cx.topology().in_session(cx.session()).map(|workspace| workspace.id).collect()
}

async fn rearrange(
    cx: &Context,
    ids: Vec<WorkspaceId>,
    before: Option<WorkspaceId>,
    kind: EventKind,
    mut data: serde_json::Value,
) -> Result<Reply> {
    let was = order(cx);
    cx.node.workspaces.move_workspaces(ids, before).await?;
    let listed = list(cx, WorkspaceList {}).await?;
    if order(cx) != was {
        data["workspaces"] = json!(listed)["workspaces"].take();
        cx.tell(kind, data);
    }
    Ok(listed)
}

pub(crate) async fn create_tab(cx: &Context, call: TabCreate) -> Result<Reply> {
    let workspace = cx.workspace(call.workspace_id.as_deref())?;
    let cwd = cx.node.workspaces.folder(call.cwd.as_deref(), cx.focused_in(&workspace).ok().as_ref())?;
    let pane = cx
        .node
        .workspaces
        .open_pane(workspace.id, Place::Tab { label: label(call.label) }, Opening { cwd, ..Opening::default() })
        .await?;
    let (tab, root_pane) = opened(cx, pane, call.focus).await?;
    Ok(Reply::TabCreated { tab, root_pane })
}

pub(crate) async fn list_tabs(cx: &Context, call: TabList) -> Result<Reply> {
    let describe = cx.describe();
    let tabs = describe.listed(call.workspace_id.as_deref())?.into_iter().flat_map(|workspace| &workspace.tabs);
    Ok(Reply::TabList { tabs: tabs.flat_map(|tab| describe.tab(tab.id)).collect() })
}

fn tab_info(cx: &Context, id: TabId) -> Result<Reply> {
    Ok(Reply::TabInfo { tab: cx.describe().tab(id)? })
}

pub(crate) async fn get_tab(cx: &Context, call: TabGet) -> Result<Reply> {
    tab_info(cx, call.tab_id.parse()?)
}

pub(crate) async fn focus_tab(cx: &Context, call: TabFocus) -> Result<Reply> {
    let tab = cx.tab(&call.tab_id)?;
    cx.focus(tab.focused).await?;
    tab_info(cx, tab.id)
}

pub(crate) async fn rename_tab(cx: &Context, call: TabRename) -> Result<Reply> {
    let id = cx.tab(&call.tab_id)?.id;
    cx.node
        .workspaces
        .edit(id.workspace, move |desk| desk.tab(id).map(|tab| tab.label = label(Some(call.label))))
        .await?;
    tab_info(cx, id)
}

pub(crate) async fn close_tab(cx: &Context, call: TabClose) -> Result<Reply> {
    let id = cx.tab(&call.tab_id)?.id;
    cx.node.workspaces.close(id.workspace, move |desk| desk.remove_tab(id)).await.map(|()| Reply::Ok)
}

pub(crate) async fn reorder_tab(cx: &Context, call: TabMove) -> Result<Reply> {
    let id = cx.tab(&call.tab_id)?.id;
    cx.node.workspaces.edit(id.workspace, move |desk| desk.move_tab(id, call.insert_index)).await?;
    let listed = list_tabs(cx, TabList { workspace_id: Some(id.workspace.to_string()) }).await?;
    cx.tell(EventKind::TabMoved, json!({ "tab_id": id, "workspace_id": id.workspace, "insert_index": call.insert_index, "tabs": json!(listed)["tabs"] }));
    Ok(listed)
}
