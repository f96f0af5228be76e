//! One SSH session: it runs zynk itself, on a terminal if one was asked for, with no shell in between.

use std::process::Stdio;
use std::sync::Arc;

use russh::server::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::io::{AsyncWrite, AsyncWriteExt, copy};

use super::Shared;
use crate::os;

type Outcome = Result<std::process::ExitStatus, Box<dyn std::error::Error + Send + Sync>>;

fn size(cols: u32, rows: u32) -> pty_process::Size {
    let [cols, rows] = [cols, rows].map(|cells| cells.try_into().unwrap_or(u16::MAX));
    pty_process::Size::new(rows, cols)
}

pub(super) async fn serve(channel: Channel<Msg>, shared: Arc<Shared>, read_only: bool) {
    let ((mut requests, answers), mut window) = (channel.split(), None);
    let line = loop {
        match requests.wait().await {
            Some(ChannelMsg::RequestPty { col_width, row_height, .. }) => window = Some(size(col_width, row_height)),
            Some(ChannelMsg::RequestShell { .. }) => break String::new(),
            Some(ChannelMsg::Exec { command, .. }) => break String::from_utf8_lossy(&command).into_owned(),
            Some(_) => {}
            None => return,
        }
    };
    let run = async {
        let words = shlex::split(&line).ok_or("a quote is not closed")?;
        let mut command = tokio::process::Command::from(os::own_program());
        command
            .args(read_only.then_some("--read-only"))
            .args(words.strip_prefix(&["zynk".to_owned()]).unwrap_or(&words));
        for name in ["ZYNK_PANE_ID", "ZYNK_SESSION", "ZYNK_HOME", "DISPLAY", "WAYLAND_DISPLAY", "SSH_AUTH_SOCK"] {
            command.env_remove(name);
        }
        command.envs(shared.variables.clone()).env("ZYNK_DISABLE_SOUND", "1").kill_on_drop(true);
        command.current_dir(std::env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into()));
        match window {
            Some(window) => on_terminal(command, window, &mut requests, &answers).await,
            None => on_pipes(command, &mut requests, &answers).await,
        }
    };
    let code = match run.await {
        Ok(status) => status.code().unwrap_or(1) as u32,
        Err(cause) => answers.extended_data(1, format!("error: {cause}\r\n").as_bytes()).await.map_or(1, |()| 2),
    };
    let _ = (answers.exit_status(code).await, answers.eof().await, answers.close().await);
}

/// Passes input on until the session is closed.
async fn feed<W: AsyncWrite + Unpin>(
    requests: &mut ChannelReadHalf,
    input: W,
    resize: impl Fn(&W, pty_process::Size),
) -> Outcome {
    let mut input = Some(input);
    loop {
        match (requests.wait().await, &mut input) {
            (Some(ChannelMsg::Data { data }), Some(open)) => drop(open.write_all(&data).await),
            (Some(ChannelMsg::WindowChange { col_width, row_height, .. }), Some(open)) => {
                resize(open, size(col_width, row_height))
            }
            (Some(ChannelMsg::Eof), _) => input = None,
            (Some(ChannelMsg::Close) | None, _) => return Err("the session was closed".into()),
            _ => {}
        }
    }
}

async fn on_terminal(
    command: tokio::process::Command,
    window: pty_process::Size,
    requests: &mut ChannelReadHalf,
    answers: &ChannelWriteHalf<Msg>,
) -> Outcome {
    let (master, slave) = pty_process::open()?;
    master.resize(window)?;
    let (mut child, (mut output, input)) = (pty_process::Command::from(command).spawn(slave)?, master.into_split());
    let show = async {
        // Reading fails once the program has closed its end.
        let _ = copy(&mut output, &mut Box::pin(answers.make_writer())).await;
        Ok(child.wait().await?)
    };
    tokio::select! { ended = show => ended, ended = feed(requests, input, |input, size| drop(input.resize(size))) => ended }
}

async fn on_pipes(
    mut command: tokio::process::Command,
    requests: &mut ChannelReadHalf,
    answers: &ChannelWriteHalf<Msg>,
) -> Outcome {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let ((input, mut output), mut errors) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).ok_or("no pipes")?;
    let (mut to_output, mut to_errors) = (Box::pin(answers.make_writer()), Box::pin(answers.make_writer_ext(Some(1))));
    let show = async {
        Ok(tokio::join!(copy(&mut output, &mut to_output), copy(&mut errors, &mut to_errors), child.wait()).2?)
    };
    tokio::select! { ended = show => ended, ended = feed(requests, input, |_, _| ()) => ended }
}
