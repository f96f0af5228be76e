//! `zynk wait`.

use clap::Subcommand;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::events::{EventsWait, Subscription};
use zynk_protocol::calls::pane::{Pattern, WaitForOutput};
use zynk_protocol::info::event::EventKind;
use zynk_protocol::topology::AgentStatus;

use super::output::{self, Outcome};
use super::pane::Span;
use super::{Target, one_of};
use crate::connect::unexpected;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Wait until a line of a pane matches. What it already shows counts
    Output {
        pane: String,
        /// The text to wait for
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        r#match: String,
        /// The text is a regular expression
        #[arg(long)]
        regex: bool,
        #[arg(long, hide = true)]
        raw: bool,
        /// Give up after this many milliseconds
        #[arg(long, value_name = "MS")]
        timeout: Option<u64>,
        #[command(flatten)]
        span: Span,
    },
    /// Wait until a pane's agent has a status. One that it already has counts
    AgentStatus {
        pane: String,
        /// `idle` is also met by `done`
        #[arg(long, value_parser = one_of!(AgentStatus))]
        status: AgentStatus,
        /// Give up after this many milliseconds
        #[arg(long, value_name = "MS")]
        timeout: Option<u64>,
    },
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    match command {
        Command::Output { pane, r#match, regex, timeout, span: Span { source, lines }, .. } => {
            let r#match = if regex { Pattern::Regex(r#match) } else { Pattern::Substring(r#match) };
            let call = WaitForOutput { pane_id: pane, source, r#match, lines, timeout_ms: timeout };
            to.patiently(&call)
        }
        Command::AgentStatus { pane, status, timeout } => {
            let match_event = Subscription {
                r#type: EventKind::PaneAgentStatusChanged.to_string(),
                pane_id: Some(pane),
                agent_status: Some(status),
                ..Subscription::default()
            };
            match to.connect()?.patient().call(&EventsWait { match_event, timeout_ms: timeout })? {
                Reply::WaitMatched { event } => output::json(&event),
                _ => Err(unexpected().into()),
            }
        }
    }
}
