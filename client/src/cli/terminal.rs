//! `zynk terminal`: one pane's terminal, on this one or as a stream of JSON lines.

use std::os::fd::AsFd;

use clap::{Args, Subcommand};
use data_encoding::BASE64;
use rustix::event::{PollFd, PollFlags, poll};
use serde::Deserialize;
use serde_json::json;
use zynk_protocol::attach::{Claim, Entry, ToClient, ToNode, Watch};
use zynk_protocol::calls::node::Attach;
use zynk_protocol::calls::pane::PaneGet;
use zynk_protocol::calls::{MAX_REQUEST, Reply, Scope};
use zynk_protocol::ids::TerminalId;
use zynk_protocol::input::Input;
use zynk_protocol::layout::Direction;
use zynk_protocol::screen::Size;
use zynk_protocol::{Error, Result, address};

use super::Target;
use super::output::{self, Outcome};
use crate::connect::attached::Attached;
use crate::connect::unexpected;
use crate::tui::Mirror;

#[derive(Args)]
pub(super) struct AttachArgs {
    /// A terminal id, a pane id or an agent's name
    target: String,
    /// Take the pane's size at once, rather than at the first key
    #[arg(long)]
    takeover: bool,
}

#[derive(Args)]
pub(super) struct Window {
    /// The width of the frames
    #[arg(long, default_value_t = 120)]
    cols: u16,
    /// The height of the frames
    #[arg(long, default_value_t = 40)]
    rows: u16,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show one terminal in this one. The prefix and q leave it
    Attach(AttachArgs),
    /// Stream a terminal as JSON lines
    #[command(subcommand)]
    Session(Stream),
}

#[derive(Subcommand)]
pub(super) enum Stream {
    /// Print its frames, and change nothing
    Observe {
        target: String,
        #[command(flatten)]
        window: Window,
    },
    /// Print its frames, and take input and sizes from standard input
    Control {
        #[command(flatten)]
        attach: AttachArgs,
        #[command(flatten)]
        window: Window,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Control {
    #[serde(rename = "terminal.input")]
    Input { text: Option<String>, bytes: Option<String> },
    #[serde(rename = "terminal.resize")]
    Resize { cols: u16, rows: u16 },
    #[serde(rename = "terminal.scroll")]
    Scroll { direction: Direction, lines: u16 },
    #[serde(rename = "terminal.release")]
    Release,
}

/// The terminal, and the scope that reaches its node.
fn locate(to: &Target, target: String) -> Result<(TerminalId, Scope)> {
    let Reply::PaneInfo { pane } = to.call(&PaneGet { pane_id: target })? else { return Err(unexpected()) };
    Ok((pane.terminal_id, Scope { node: address::split(&pane.pane_id).1.map(str::to_owned), ..to.scope.clone() }))
}

fn claim(takeover: bool) -> Claim {
    if takeover { Claim::Take } else { Claim::Share }
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    match command {
        Command::Attach(AttachArgs { target, takeover }) => {
            let (terminal, scope) = locate(to, target)?;
            to.attach(scope, Some((terminal, claim(takeover))))
        }
        Command::Session(Stream::Observe { target, window }) => stream(to, target, &window, Claim::Observe),
        Command::Session(Stream::Control { attach, window }) => {
            stream(to, attach.target, &window, claim(attach.takeover))
        }
    }
}

fn stream(to: &Target, target: String, &Window { cols, rows }: &Window, claim: Claim) -> Outcome {
    let (terminal, scope) = locate(to, target)?;
    let (mut link, mut watch) = (
        Attached::open(
            &to.door.clone()?,
            scope,
            &Attach { wire: zynk_protocol::WIRE, mesh: false, distant: false, token: TerminalId::random().0, sent: 0 },
        )?,
        Watch { terminal, size: Size { cols, rows }.clamped(), claim },
    );
    let (mut mirror, mut seq, mut unread, stdin) = (Mirror::default(), 0, Vec::new(), std::io::stdin());
    link.send(&ToNode::Watch(vec![watch]));
    let mut inputs = 0;
    let reason = 'streaming: loop {
        link.flush();
        let mut sources = [link.poll_fd(), PollFd::new(&stdin, PollFlags::IN)];
        let _ = poll(&mut sources[..if claim == Claim::Observe { 1 } else { 2 }], None);
        if !sources[1].revents().is_empty() {
            unread.reserve(64 << 10);
            if !matches!(rustix::io::read(stdin.as_fd(), rustix::buffer::spare_capacity(&mut unread)), Ok(1..))
                || unread.len() > MAX_REQUEST
            {
                break "released";
            }
        }
        while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
            match serde_json::from_slice(unread.drain(..=end).as_slice()).map_err(Error::invalid_params)? {
                Control::Input { text, bytes } => {
                    let bytes = BASE64.decode(bytes.unwrap_or_default().as_bytes()).map_err(Error::invalid_params)?;
                    inputs += 1;
                    link.send(&ToNode::Input(
                        inputs,
                        terminal,
                        Entry::Input(Input::Bytes([text.unwrap_or_default().into_bytes(), bytes].concat())),
                    ));
                }
                Control::Resize { cols, rows } => {
                    watch = Watch { terminal, size: Size { cols, rows }.clamped(), claim: Claim::Take };
                    link.send(&ToNode::Watch(vec![watch]));
                }
                Control::Scroll { direction, lines } => {
                    let rows = if direction == Direction::Up { -i64::from(lines) } else { lines.into() };
                    link.send(&ToNode::Scroll(terminal, mirror.screen.scroll_by(rows)));
                }
                Control::Release => break 'streaming "released",
            }
        }
        let Ok(messages) = link.receive() else { break "disconnected" };
        for message in messages {
            match message {
                ToClient::Frame(frame) => {
                    let (full, ansi) = mirror.show(frame, watch.size);
                    seq += 1;
                    let (width, height, bytes) = (watch.size.cols, watch.size.rows, BASE64.encode(ansi.as_bytes()));
                    output::json(
                        &json!({ "type": "terminal.frame", "seq": seq, "encoding": "ansi", "width": width, "height": height, "full": full, "bytes": bytes }),
                    )?;
                }
                ToClient::Closed(_) => break 'streaming "exited",
                ToClient::Goodbye => break 'streaming "server_stopped",
                _ => {}
            }
        }
    };
    link.flush();
    output::json(&json!({ "type": "terminal.closed", "reason": reason }))
}
