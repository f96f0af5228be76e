//! Runs the user's own commands on the node: those bound to keys, those in the tab bar, and their editor.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::pane::{CommandRun, PaneEditHistory};
use zynk_protocol::screen::{Format, Source};
use zynk_protocol::topology::Length;
use zynk_protocol::{Error, Result, text};

use super::panes;
use crate::api::context::Context;
use crate::files;
use crate::workspace::Place;

const MAX_OUTPUT: u64 = 4096;

/// The file is `$1`. The variables are split into words, since they may hold options.
const EDIT: &str = r#"trap 'rm -f "$1"' EXIT; trap exit HUP TERM; ${VISUAL:-${EDITOR:-vi}} "$1""#;

pub(crate) async fn edit_history(cx: &Context, call: PaneEditHistory) -> Result<Reply> {
    let pane = cx.pane(&call.pane_id)?;
    let (history, _) = cx
        .terminal(&pane)?
        .inspect(|terminal| terminal.read(Source::RecentUnwrapped, Some(usize::MAX), Format::Text))
        .await?;
    let path = cx.node.home.dir.join(format!("history-{:08x}.txt", fastrand::u32(..)));
    files::private()
        .open(&path)
        .and_then(|mut file| file.write_all(history.as_bytes()))
        .map_err(files::failed(&path))?;
    let command = ["/bin/sh", "-c", EDIT, "sh", &path.to_string_lossy()].map(str::to_owned).into();
    let place = Place::Float { over: pane.id, width: Length::Percent(100), height: Length::Percent(100), popup: true };
    let opened = panes::open(cx, &pane, place, panes::opening(cx, &pane, None, command)?, true).await;
    opened.inspect_err(|_| drop(std::fs::remove_file(&path)))
}

pub(crate) async fn run(cx: &Context, call: CommandRun) -> Result<Reply> {
    let pane = cx.pane_or_focused(call.target_pane_id.as_deref())?;
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-lc", &call.command]).current_dir(cx.node.workspaces.folder(None, Some(&pane))?).process_group(0);
    command.envs(cx.node.workspaces.node_env()).envs(panes::active_env(cx, &pane)).stderr(Stdio::null());
    command.stdout(if call.timeout_ms.is_some() { Stdio::piped() } else { Stdio::null() });
    let mut child =
        command.spawn().map_err(|cause| Error::new("spawn_failed", format!("cannot run the command: {cause}")))?;
    let (Some(output), group) = (child.stdout.take(), child.id().and_then(|pid| Pid::from_raw(pid as i32))) else {
        return Ok(Reply::Ok);
    };
    let mut bytes = Vec::new();
    let read = async { output.take(MAX_OUTPUT).read_to_end(&mut bytes).await.map_err(Error::internal) };
    let finished = cx.within(call.timeout_ms, "the command", read).await;
    group.map(|group| kill_process_group(group, Signal::KILL));
    let _ = child.wait().await;
    finished.map(|_| Reply::Text {
        text: text::line(String::from_utf8_lossy(&bytes).lines().next().unwrap_or_default(), 120),
    })
}
