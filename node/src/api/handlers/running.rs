//! `run`: a command in a visible pane, and where panes that agents open go.

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::team::{RunStart, RunWait, Side};
use zynk_protocol::layout::Axis;
use zynk_protocol::screen::{Format, Source};
use zynk_protocol::topology::Pane;
use zynk_protocol::{Error, Result};

use super::panes::FLOAT_SIZE;
use crate::api::context::Context;
use crate::workspace::{Opening, Place};

/// The folder asked for, or else that of the caller's pane or the focused one.
pub(super) fn folder(cx: &Context, cwd: Option<&str>) -> Result<String> {
    cx.node.workspaces.folder(cwd, cx.origin().pane.or(cx.pane_or_focused(None).ok()).as_ref())
}

/// Opens a pane by the caller's, or in the focused workspace, or in a new one. The focus stays where it is.
pub(super) async fn open(cx: &Context, side: Option<Side>, opening: Opening) -> Result<Pane> {
    let (workspaces, own) = (&cx.node.workspaces, cx.origin().pane);
    let side = side.unwrap_or(if own.is_some() { Side::Right } else { Side::Tab });
    let beside = own.or(cx.pane_or_focused(None).ok());
    // A floating pane cannot be split, so the first tiled one of its tab is.
    let tiled = beside.as_ref().and_then(|pane| cx.topology().tab(pane.tab).map(|tab| tab.layout.panes()));
    let target = beside.zip(tiled).map(|(pane, tiled)| if tiled.contains(&pane.id) { pane.id } else { tiled[0] });
    let place = match (side, target) {
        (Side::Tab, _) | (_, None) => Place::Tab { label: opening.label.clone() },
        (Side::Floating, Some(over)) => Place::Float { over, width: FLOAT_SIZE, height: FLOAT_SIZE, popup: false },
        (side, Some(target)) => Place::split(target, if side == Side::Down { Axis::Down } else { Axis::Right }, None)?,
    };
    let workspace = match target {
        Some(pane) => pane.workspace,
        None => workspaces.add_workspace(cx.session().to_owned(), None, opening.cwd.clone()).await?,
    };
    cx.pane(&workspaces.open_pane(workspace, place, opening).await?.to_string())
}

pub(crate) async fn start(cx: &Context, RunStart { command, shell, cwd, name, side }: RunStart) -> Result<Reply> {
    let line = command.join(" ");
    let label = super::label(name)
        .or(super::label(Some(line.clone())))
        .ok_or_else(|| Error::invalid_params("the command is empty"))?;
    let command = shell.map_or(command, |shell| {
        vec![shell, "-c".to_owned(), line.strip_prefix('-').map_or(line.clone(), |rest| format!(" -{rest}"))]
    });
    let opening =
        Opening { cwd: folder(cx, cwd.as_deref())?, command, label: Some(label), stays: true, ..Opening::default() };
    let pane = open(cx, side, opening).await?;
    Ok(Reply::PaneInfo { pane: cx.describe().pane(pane.id)? })
}

pub(crate) async fn wait(cx: &Context, call: RunWait) -> Result<Reply> {
    let terminal = cx.terminal(&cx.pane(&call.pane_id)?)?;
    let mut published = terminal.published.clone();
    let ended = async {
        let seen = published.wait_for(|seen| seen.facts.exit.is_some()).await;
        seen.map(|seen| (seen.facts.exit.flatten(), seen.extent.first > 0))
            .map_err(|_| Error::new("pane_not_found", "the pane was closed before its command ended"))
    };
    let (exit_code, truncated) = cx.within(call.timeout_ms, "the command", ended).await?;
    let (output, _) =
        terminal.inspect(|terminal| terminal.read(Source::RecentUnwrapped, Some(usize::MAX), Format::Text)).await?;
    Ok(Reply::RunResult { exit_code, output, truncated })
}
