//! Where panes lie in their tabs, and changes to that.

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::pane::*;

use zynk_protocol::ids::{PaneId, TabId};
use zynk_protocol::info::layout::{
    Change, Edges, FocusResult, MoveResult, Neighbor, ResizeResult, SwapResult, ZoomResult,
};
use zynk_protocol::layout::Direction;
use zynk_protocol::topology::{Pane, Tab};
use zynk_protocol::{Error, Result};

use super::label;
use crate::api::context::Context;
use crate::workspace::Place;

/// `unchanged` is why nothing happened, if nothing did.
fn change(cx: &Context, tab: TabId, unchanged: Option<&str>) -> Result<Change> {
    let layout = cx.describe().layout(tab)?;
    Ok(Change {
        changed: unchanged.is_none(),
        reason: unchanged.map(str::to_owned),
        focused_pane_id: layout.focused_pane_id.clone(),
        layout,
    })
}

async fn edit_tab<T: Send + 'static>(
    cx: &Context,
    tab: TabId,
    edit: impl FnOnce(&mut Tab) -> T + Send + 'static,
) -> Result<T> {
    cx.node.workspaces.edit(tab.workspace, move |desk| desk.tab(tab).map(edit)).await
}

fn beside(cx: &Context, pane: &Pane, direction: Direction) -> Option<PaneId> {
    cx.topology().tab(pane.tab)?.layout.neighbor(pane.id, direction)
}

pub(crate) async fn layout(cx: &Context, call: PaneLayout) -> Result<Reply> {
    Ok(Reply::PaneLayout { layout: cx.describe().layout(cx.pane_or_focused(call.pane_id.as_deref())?.tab)? })
}

pub(crate) async fn edges(cx: &Context, call: PaneEdges) -> Result<Reply> {
    let pane = cx.pane_or_focused(call.pane_id.as_deref())?;
    let [left, right, up, down] = [Direction::Left, Direction::Right, Direction::Up, Direction::Down]
        .map(|side| beside(cx, &pane, side).is_none());
    Ok(Reply::PaneEdges {
        edges: Edges { pane_id: pane.id.to_string(), left, right, up, down, layout: cx.describe().layout(pane.tab)? },
    })
}

pub(crate) async fn neighbor(cx: &Context, PaneNeighbor { pane_id, direction }: PaneNeighbor) -> Result<Reply> {
    let pane = cx.pane_or_focused(pane_id.as_deref())?;
    let (neighbor_pane_id, layout) =
        (beside(cx, &pane, direction).map(|id| id.to_string()), cx.describe().layout(pane.tab)?);
    Ok(Reply::PaneNeighbor { neighbor: Neighbor { pane_id: pane.id.to_string(), direction, neighbor_pane_id, layout } })
}

pub(crate) async fn focus_direction(cx: &Context, call: FocusDirection) -> Result<Reply> {
    let pane = cx.pane_or_focused(call.pane_id.as_deref())?;
    let unchanged = match beside(cx, &pane, call.direction) {
        Some(neighbor) => cx.focus(neighbor).await.map(|()| None)?,
        None => Some("no_neighbor"),
    };
    Ok(Reply::PaneFocusDirection {
        focus: FocusResult { change: change(cx, pane.tab, unchanged)?, source_pane_id: pane.id.to_string() },
    })
}

pub(crate) async fn resize(cx: &Context, call: PaneResize) -> Result<Reply> {
    let (pane, amount) = (cx.pane_or_focused(call.pane_id.as_deref())?, call.amount.unwrap_or(0.05));
    if !(amount > 0.0 && amount < 1.0) {
        return Err(Error::new("invalid_ratio", format!("{amount} is no share of a split"))
            .next("give an amount between 0 and 1"));
    }
    let changed = edit_tab(cx, pane.tab, move |tab| tab.layout.resize(pane.id, call.direction, amount)).await?;
    Ok(Reply::PaneResize {
        resize: ResizeResult {
            change: change(cx, pane.tab, (!changed).then_some("unchanged"))?,
            pane_id: pane.id.to_string(),
        },
    })
}

pub(crate) async fn swap(cx: &Context, call: PaneSwap) -> Result<Reply> {
    let source = cx.pane_or_focused(call.source_pane_id.or(call.pane_id).as_deref())?;
    let (target, missing) = match (call.direction, call.target_pane_id) {
        (Some(direction), None) => (beside(cx, &source, direction), "no_neighbor"),
        (None, Some(target)) => (cx.pane(&target).ok().map(|pane| pane.id), "not_found"),
        _ => return Err(Error::new("invalid_pane_swap", "a swap takes either a direction or a target pane")),
    };
    let unchanged = match target {
        None => Some(missing),
        Some(target) if target == source.id => Some("same_pane"),
        Some(target) => edit_tab(cx, source.tab, move |tab| tab.layout.swap(source.id, target))
            .await?
            .map_or(Some("cross_tab"), |()| None),
    };
    let (source_pane_id, target_pane_id) = (source.id.to_string(), target.map(|id| id.to_string()));
    Ok(Reply::PaneSwap {
        swap: SwapResult { change: change(cx, source.tab, unchanged)?, source_pane_id, target_pane_id },
    })
}

pub(crate) async fn zoom(cx: &Context, call: PaneZoom) -> Result<Reply> {
    let pane = cx.pane_or_focused(call.pane_id.as_deref())?;
    let zooming = edit_tab(cx, pane.tab, move |tab| {
        let on = call.mode == Zoom::On || call.mode == Zoom::Toggle && tab.zoomed.is_none();
        let (wanted, tiled) = (on.then_some(pane.id), tab.layout.panes());
        match () {
            () if on && (tiled.len() == 1 || !tiled.contains(&pane.id)) => (Some("single_pane"), false),
            () if wanted == tab.zoomed => (Some(if on { "already_zoomed" } else { "already_unzoomed" }), false),
            () => {
                tab.zoomed = wanted;
                (None, on && std::mem::replace(&mut tab.focused, pane.id) != pane.id)
            }
        }
    });
    let (unchanged, focus_changed) = zooming.await?;
    let change = change(cx, pane.tab, unchanged)?;
    let (zoom_changed, zoomed, pane_id) = (change.changed, change.layout.zoomed, pane.id.to_string());
    Ok(Reply::PaneZoom { zoom: ZoomResult { change, zoom_changed, focus_changed, pane_id, zoomed } })
}

pub(crate) async fn place(cx: &Context, call: PanePlace) -> Result<Reply> {
    let pane = cx.pane(&call.pane_id)?;
    let placing = edit_tab(cx, pane.tab, move |tab| {
        let float = tab.floats.iter_mut().find(|float| float.pane == pane.id)?;
        (float.width, float.height, float.offset) = (call.width, call.height, call.offset);
        Some(Reply::Ok)
    });
    placing.await?.ok_or_else(|| Error::invalid_params(format!("{} is not a floating pane", pane.id)))
}

pub(crate) async fn relocate(cx: &Context, call: PaneMove) -> Result<Reply> {
    let (workspaces, before, pane) = (&cx.node.workspaces, cx.topology(), cx.pane(&call.pane_id)?);
    let is_zoomed = |tab| before.tab(tab).is_some_and(|tab| tab.zoomed.is_some());
    let plan = match call.destination {
        _ if is_zoomed(pane.tab) => Err("zoomed_tab"),
        Destination::Tab { tab_id, split, target_pane_id, ratio } => match cx.tab(&tab_id)? {
            tab if tab.id == pane.tab => Err("same_tab"),
            tab if is_zoomed(tab.id) => Err("zoomed_tab"),
            tab => {
                let target = target_pane_id.map_or(Ok(tab.focused), |id| id.parse())?;
                if !tab.panes().contains(&target) {
                    return Err(Error::new("target_pane_not_found", format!("{target} is not in tab {}", tab.id)));
                }
                Ok((tab.id.workspace, Place::split(target, split, ratio)?))
            }
        },
        Destination::NewTab { workspace_id, label: name } => {
            Ok((workspace_id.map_or(Ok(pane.id.workspace), |id| id.parse())?, Place::Tab { label: label(name) }))
        }
        Destination::NewWorkspace { label: name, tab_label } => {
            let (session, cwd) =
                (cx.workspace(Some(&pane.id.workspace.to_string()))?.session, workspaces.folder(None, Some(&pane))?);
            Ok((workspaces.add_workspace(session, label(name), cwd).await?, Place::Tab { label: label(tab_label) }))
        }
    };
    let mut id = pane.id;
    if let Ok((workspace, place)) = plan.clone() {
        id = workspaces.move_pane(pane.clone(), workspace, place).await?;
        if call.focus.unwrap_or(true) {
            cx.focus(id).await?;
        }
    }
    let describe = cx.describe();
    let moved = describe.pane(id)?;
    let (tab, after) = (moved.tab_id.parse()?, &describe.topology);
    let target_layout = describe.layout(tab)?;
    let move_result = MoveResult {
        changed: plan.is_ok(),
        reason: plan.err().map(str::to_owned),
        previous_pane_id: pane.id.to_string(),
        previous_workspace_id: pane.id.workspace.to_string(),
        previous_tab_id: pane.tab.to_string(),
        pane: moved,
        created_workspace: describe.workspace(id.workspace).ok().filter(|_| before.workspace(id.workspace).is_none()),
        created_tab: describe.tab(tab).ok().filter(|_| before.tab(tab).is_none()),
        closed_workspace_id: after.workspace(pane.id.workspace).is_none().then(|| pane.id.workspace.to_string()),
        closed_tab_id: after.tab(pane.tab).is_none().then(|| pane.tab.to_string()),
        source_layout: describe.layout(pane.tab).ok(),
        focused_pane_id: target_layout.focused_pane_id.clone(),
        target_layout,
    };
    if move_result.changed {
        cx.tell(zynk_protocol::info::event::EventKind::PaneMoved, serde_json::json!(move_result));
    }
    Ok(Reply::PaneMove { move_result })
}
