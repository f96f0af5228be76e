//! A tab as a tree of splits: reading one out, and building one.

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::workspace::{LayoutApply, LayoutExport, SetSplitRatio};
use zynk_protocol::ids::{PaneId, TabId};
use zynk_protocol::info::layout::{Branch, Tree};
use zynk_protocol::layout::{Layout, MAX_DEPTH};
use zynk_protocol::topology::{Pane, Topology};
use zynk_protocol::{Error, Result};

use super::label;
use crate::api::context::Context;
use crate::workspace::{Opening, Place};

fn branch(topology: &Topology, layout: &Layout) -> Branch {
    match layout {
        Layout::Pane(id) => {
            let (label, cwd) =
                topology.pane(*id).map(|pane| (pane.label.clone(), pane.facts.cwd.clone())).unwrap_or_default();
            Branch::Pane { pane_id: Some(id.to_string()), label, cwd, command: None, env: None }
        }
        Layout::Split { axis, ratio, halves } => {
            let [first, second] = halves.each_ref().map(|half| Box::new(branch(topology, half)));
            Branch::Split { direction: *axis, ratio: *ratio, first, second }
        }
    }
}

fn tree(cx: &Context, id: TabId) -> Result<Tree> {
    let (tab_id, workspace_id) = (id.to_string(), id.workspace.to_string());
    let tab = cx.tab(&tab_id)?;
    Ok(Tree {
        workspace_id,
        tab_id,
        zoomed: tab.zoomed.is_some(),
        focused_pane_id: tab.focused.to_string(),
        root: branch(&cx.topology(), &tab.layout),
    })
}

fn which(cx: &Context, tab: Option<&str>, pane: Option<&str>) -> Result<TabId> {
    tab.map_or_else(|| Ok(cx.pane_or_focused(pane)?.tab), |id| Ok(cx.tab(id)?.id))
}

pub(crate) async fn export(cx: &Context, call: LayoutExport) -> Result<Reply> {
    Ok(Reply::LayoutExport { layout: tree(cx, which(cx, call.tab_id.as_deref(), call.pane_id.as_deref())?)? })
}

pub(crate) async fn set_split_ratio(cx: &Context, call: SetSplitRatio) -> Result<Reply> {
    let id = which(cx, call.tab_id.as_deref(), call.pane_id.as_deref())?;
    let set =
        cx.node.workspaces.edit(id.workspace, move |desk| Ok(desk.tab(id)?.layout.set_ratio(&call.path, call.ratio)));
    set.await?.ok_or_else(|| Error::new("split_not_found", "the path leads to no split"))?;
    Ok(Reply::LayoutSplitRatioSet { layout: tree(cx, id)? })
}

fn count(branch: &Branch) -> usize {
    if let Branch::Split { first, second, .. } = branch { count(first) + count(second) } else { 1 }
}

/// For the first pane of a branch, which is the one that its splits divide.
fn opening(cx: &Context, branch: &Branch, source: &Pane) -> Result<Opening> {
    match branch {
        Branch::Split { first, .. } => opening(cx, first, source),
        Branch::Pane { label: name, cwd, command, env, .. } => Ok(Opening {
            cwd: cx.node.workspaces.folder(cwd.as_deref(), Some(source))?,
            command: command.clone().unwrap_or_default(),
            env: super::environment(env.clone().unwrap_or_default())?,
            label: label(name.clone()),
            // A command that is over at once must not take away a pane that is yet to be split.
            stays: command.is_some(),
            ..Opening::default()
        }),
    }
}

async fn grow(cx: &Context, root: &Branch, first: PaneId, source: &Pane) -> Result<()> {
    let mut open = vec![(root, first)];
    while let Some((branch, pane)) = open.pop() {
        if let Branch::Split { direction, ratio, first, second } = branch {
            let place = Place::split(pane, *direction, Some(*ratio))?;
            open.extend([
                (&**second, cx.node.workspaces.open_pane(pane.workspace, place, opening(cx, second, source)?).await?),
                (&**first, pane),
            ]);
        }
    }
    Ok(())
}

/// The tab that it replaces is closed only once the new one is whole.
pub(crate) async fn apply(cx: &Context, call: LayoutApply) -> Result<Reply> {
    if count(&call.root) > MAX_DEPTH {
        return Err(Error::new("invalid_layout", format!("a tab holds at most {MAX_DEPTH} panes")));
    }
    let (workspaces, old) = (&cx.node.workspaces, call.tab_id.map(|id| cx.tab(&id)).transpose()?);
    let source = match &old {
        Some(tab) => cx.pane(&tab.focused.to_string())?,
        None => cx.focused_in(&cx.workspace(call.workspace_id.as_deref())?)?,
    };
    let place = Place::Tab { label: label(call.tab_label).or(old.as_ref().and_then(|tab| tab.label.clone())) };
    let first = workspaces.open_pane(source.id.workspace, place, opening(cx, &call.root, &source)?).await?;
    let new = cx.pane(&first.to_string())?.tab;
    let (grown, old) = (grow(cx, &call.root, first, &source).await, old.map(|tab| tab.id));
    let keep = grown.is_ok();
    let replace = move |desk: &mut crate::workspace::Desk| match old {
        _ if !keep => desk.remove_tab(new),
        Some(old) => {
            desk.move_tab(new, desk.workspace.tab_number(old) - 1)?;
            desk.remove_tab(old)
        }
        None => Ok(()),
    };
    workspaces.close(new.workspace, replace).await.and(grown)?;
    if call.focus {
        cx.focus(first).await?;
    }
    Ok(Reply::LayoutApply { layout: tree(cx, new)? })
}
