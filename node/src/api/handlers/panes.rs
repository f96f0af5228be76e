//! Opens, names and closes panes.

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::pane::*;
use zynk_protocol::ids::PaneId;
use zynk_protocol::info::workspace::{Process, ProcessInfo};
use zynk_protocol::topology::{Length, Pane};
use zynk_protocol::{Error, Result};

use crate::api::context::Context;
use crate::os;
use crate::workspace::{Opening, Place};

pub(super) const FLOAT_SIZE: Length = Length::Percent(80);

fn info(cx: &Context, id: PaneId) -> Result<Reply> {
    Ok(Reply::PaneInfo { pane: cx.describe().pane(id)? })
}

pub(crate) async fn list(cx: &Context, call: PaneList) -> Result<Reply> {
    let describe = cx.describe();
    let panes = describe.listed(call.workspace_id.as_deref())?.into_iter().flat_map(|workspace| &workspace.panes);
    Ok(Reply::PaneList { panes: panes.flat_map(|pane| describe.pane(pane.id)).collect() })
}

pub(crate) async fn get(cx: &Context, call: PaneGet) -> Result<Reply> {
    let pane = cx.pane(&call.pane_id)?;
    cx.terminal(&pane)?.fresh_facts().await?;
    info(cx, pane.id)
}

pub(crate) async fn current(cx: &Context, _: PaneCurrent) -> Result<Reply> {
    let pane = cx.origin().pane.ok_or_else(|| {
        Error::new("caller_outside_pane", "this command does not run in a pane")
            .next("name the pane instead of using `--current`")
    })?;
    Ok(Reply::PaneCurrent { pane: cx.describe().pane(pane.id)? })
}

pub(crate) async fn focus(cx: &Context, call: PaneFocus) -> Result<Reply> {
    let id = cx.pane(&call.pane_id)?.id;
    cx.focus(id).await?;
    info(cx, id)
}

pub(crate) async fn rename(cx: &Context, call: PaneRename) -> Result<Reply> {
    let id = cx.pane(&call.pane_id)?.id;
    cx.node
        .workspaces
        .edit(id.workspace, move |desk| desk.pane(id).map(|pane| pane.label = super::label(call.label)))
        .await?;
    info(cx, id)
}

pub(crate) async fn set_input(cx: &Context, call: PaneInputSet) -> Result<Reply> {
    let id = cx.pane(&call.pane_id)?.id;
    cx.node
        .workspaces
        .edit(id.workspace, move |desk| desk.pane(id).map(|pane| pane.right_click = call.right_click))
        .await?;
    Ok(Reply::Ok)
}

/// What a command that is run for a pane is told of it.
pub(super) fn active_env(cx: &Context, pane: &Pane) -> Vec<(String, String)> {
    let cwd = cx.terminal(pane).ok().and_then(|terminal| terminal.cwd()).unwrap_or_default();
    let values = [
        ("WORKSPACE_ID", pane.id.workspace.to_string()),
        ("TAB_ID", pane.tab.to_string()),
        ("PANE_ID", pane.id.to_string()),
        ("PANE_CWD", cwd),
    ];
    values.map(|(name, value)| (format!("ZYNK_ACTIVE_{name}"), value)).into()
}

pub(super) fn opening(cx: &Context, from: &Pane, cwd: Option<&str>, command: Vec<String>) -> Result<Opening> {
    let env = if command.is_empty() { Vec::new() } else { active_env(cx, from) };
    Ok(Opening { cwd: cx.node.workspaces.folder(cwd, Some(from))?, command, env, ..Opening::default() })
}

pub(super) async fn open(cx: &Context, from: &Pane, place: Place, opening: Opening, focus: bool) -> Result<Reply> {
    let id = cx.node.workspaces.open_pane(from.id.workspace, place, opening).await?;
    // A quick command may be over, and its pane closed, by the time the focus has moved.
    let mut pane = cx.describe().pane(id)?;
    pane.focused = focus && cx.focus(id).await.is_ok();
    Ok(Reply::PaneInfo { pane })
}

pub(crate) async fn split(cx: &Context, call: PaneSplit) -> Result<Reply> {
    let target = match &call.target_pane_id {
        Some(id) => cx.pane(id)?,
        None => cx.focused_in(&cx.workspace(call.workspace_id.as_deref())?)?,
    };
    let opening = Opening { right_click: call.right_click, ..opening(cx, &target, call.cwd.as_deref(), call.command)? };
    open(cx, &target, Place::split(target.id, call.direction, call.ratio)?, opening, call.focus).await
}

pub(crate) async fn float(cx: &Context, call: PaneFloat) -> Result<Reply> {
    let target = cx.pane_or_focused(call.target_pane_id.as_deref())?;
    let (width, height) = (call.width.unwrap_or(FLOAT_SIZE), call.height.unwrap_or(FLOAT_SIZE));
    let place = Place::Float { over: target.id, width, height, popup: call.popup };
    open(cx, &target, place, opening(cx, &target, call.cwd.as_deref(), call.command)?, call.focus || call.popup).await
}

pub(crate) async fn close(cx: &Context, call: PaneClose) -> Result<Reply> {
    cx.node.workspaces.close_pane(cx.pane(&call.pane_id)?.id).await.map(|()| Reply::Ok)
}

pub(crate) async fn close_popup(cx: &Context, _: PopupClose) -> Result<Reply> {
    let workspace = cx.workspace(None)?;
    let popup = workspace.tab(workspace.active_tab).and_then(|tab| tab.floats.iter().rfind(|float| float.popup));
    let popup = popup.ok_or_else(|| Error::new("popup_not_open", "no popup is open in the focused tab"))?;
    cx.node.workspaces.close_pane(popup.pane).await.map(|()| Reply::Ok)
}

pub(crate) async fn rerun(cx: &Context, call: PaneRerun) -> Result<Reply> {
    let pane = cx.pane(&call.pane_id)?;
    let is_inside = cx.origin().pane.is_some_and(|own| own.id == pane.id);
    cx.terminal(&pane)?.rerun(is_inside).await.map(|()| Reply::Ok)
}

pub(crate) async fn processes(cx: &Context, call: PaneProcessInfo) -> Result<Reply> {
    let pane = cx.pane_or_focused(call.pane_id.as_deref())?;
    let shell_pid = cx.terminal(&pane)?.pid;
    let (group, mut all) = (os::terminal_group(shell_pid), Vec::from_iter(os::process(shell_pid)));
    for index in 0..256 {
        all.extend(all.get(index).map(|parent| os::children(parent.pid)).unwrap_or_default());
    }
    let shown = |own: os::Process| Process {
        pid: own.pid,
        name: own.name,
        argv0: own.argv.first().cloned(),
        cmdline: own.argv.join(" "),
        argv: own.argv,
        cwd: os::cwd(own.pid),
    };
    let foreground_processes = all.into_iter().filter(|own| Some(own.group) == group).map(shown).collect();
    let process_info = ProcessInfo {
        pane_id: pane.id.to_string(),
        shell_pid,
        foreground_process_group_id: group,
        tty: os::terminal_name(shell_pid),
        foreground_processes,
    };
    Ok(Reply::PaneProcessInfo { process_info })
}
