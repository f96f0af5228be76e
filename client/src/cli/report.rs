//! The commands with which scripts report an agent's state, receipts, and what to show.

use clap::{Args, Subcommand};
use zynk_protocol::calls::report::*;
use zynk_protocol::topology::AgentStatus;

use super::output::{self, Failure, Outcome};
use super::{Json, Target, one_of};
use crate::connect::request_id;

#[derive(Args)]
pub(super) struct Origin {
    id: String,
    /// Who reports, such as user:build
    #[arg(long)]
    source: String,
    /// A report whose number is not above the source's last is ignored
    #[arg(long, value_name = "N")]
    seq: Option<u64>,
}

#[derive(Args)]
pub(super) struct Session {
    #[command(flatten)]
    origin: Origin,
    /// The kind of agent
    #[arg(long)]
    agent: String,
    /// The id with which its conversation is resumed
    #[arg(long, value_name = "ID")]
    agent_session_id: Option<String>,
    /// The same, as a path
    #[arg(long, value_name = "PATH")]
    agent_session_path: Option<String>,
    #[arg(long, hide = true, alias = "message")]
    session_start_source: Option<String>,
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

#[derive(Args)]
pub(super) struct Tokens {
    #[command(flatten)]
    origin: Origin,
    /// Set a token, which a sidebar row shows as $NAME
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    token: Vec<(String, String)>,
    /// Remove a token
    #[arg(long, value_name = "NAME")]
    clear_token: Vec<String>,
    /// Remove what this sets after so many milliseconds
    #[arg(long, value_name = "MS")]
    ttl_ms: Option<u64>,
}

impl Tokens {
    /// Of a `--token` and a `--clear-token` with one name, the later wins.
    fn patch(&self) -> TokenPatch {
        let words: Vec<_> = std::env::args().collect();
        let is_cleared_last = |name: &String| {
            let last =
                words.iter().rev().map(|word| word.trim_start_matches("--token=").trim_start_matches("--clear-token="));
            last.into_iter().find(|word| word.split('=').next() == Some(name)).is_some_and(|word| !word.contains('='))
        };
        let set = self.token.iter().map(|(name, value)| (name.clone(), Some(value.clone())));
        set.chain(self.clear_token.iter().filter(|name| is_cleared_last(name)).map(|name| (name.clone(), None)))
            .collect()
    }

    pub(super) fn for_workspace(self, to: &Target) -> Outcome {
        let (tokens, Origin { id, source, seq }) = (self.patch(), self.origin);
        to.envelope(&WorkspaceMetadata { workspace_id: id, source, tokens, seq, ttl_ms: self.ttl_ms })
    }
}

#[derive(Args)]
pub(super) struct Shown {
    #[command(flatten)]
    tokens: Tokens,
    /// Set the title, name and labels only if the pane has this kind of agent
    #[arg(long)]
    agent: Option<String>,
    /// The same, for the source of its session
    #[arg(long, value_name = "SOURCE")]
    applies_to_source: Option<String>,
    /// What to call the pane
    #[arg(long)]
    title: Option<String>,
    /// Remove the title
    #[arg(long, conflicts_with = "title")]
    clear_title: bool,
    /// What to call the agent
    #[arg(long, value_name = "TEXT")]
    display_agent: Option<String>,
    /// Remove that name
    #[arg(long, conflicts_with = "display_agent")]
    clear_display_agent: bool,
    /// What to call a status
    #[arg(long, value_name = "STATUS=TEXT", value_parser = pair)]
    state_label: Vec<(String, String)>,
    /// Remove those labels
    #[arg(long)]
    clear_state_labels: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// From inside a pane: report its agent's state
    ReportAgent {
        #[command(flatten)]
        session: Session,
        /// What it is doing
        #[arg(long, value_parser = one_of!(AgentStatus))]
        state: AgentStatus,
    },
    /// From inside a pane: report its agent's session
    ReportAgentSession(Session),
    /// Take back what a source has reported
    ReleaseAgent(Session),
    /// Set a pane's title, labels and tokens
    ReportMetadata(Shown),
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    let (session, state) = match command {
        Command::ReportAgent { session, state } => (session, Some(state)),
        Command::ReportAgentSession(session) => (session, None),
        Command::ReleaseAgent(Session { origin: Origin { id, source, seq }, agent, .. }) => {
            return to.silently(&ReleaseAgent { pane_id: id, source, agent, seq });
        }
        Command::ReportMetadata(shown) => {
            let labels = shown.state_label.into_iter().map(|(status, text)| Ok((status.parse()?, text)));
            return to.silently(&PaneMetadata {
                tokens: shown.tokens.patch(),
                pane_id: shown.tokens.origin.id,
                source: shown.tokens.origin.source,
                agent: shown.agent,
                applies_to_source: shown.applies_to_source,
                title: shown.title,
                display_agent: shown.display_agent,
                state_labels: labels.collect::<Result<_, Failure>>()?,
                clear_title: shown.clear_title,
                clear_display_agent: shown.clear_display_agent,
                clear_state_labels: shown.clear_state_labels,
                seq: shown.tokens.origin.seq,
                ttl_ms: shown.tokens.ttl_ms,
            });
        }
    };
    let Session { origin: Origin { id: pane_id, source, seq }, agent, agent_session_id, agent_session_path, .. } =
        session;
    match state {
        Some(state) => {
            to.silently(&ReportAgent { pane_id, source, agent, state, seq, agent_session_id, agent_session_path })
        }
        None => to.silently(&ReportSession { pane_id, source, agent, seq, agent_session_id, agent_session_path }),
    }
}

#[derive(Args)]
pub(super) struct ReceiptArgs {
    /// The pane that has the message
    #[arg(long, env = "ZYNK_PANE_ID", value_name = "ID")]
    pane_id: String,
    /// From the message's header
    #[arg(long, value_name = "ID")]
    message_id: String,
    /// Checked, if given
    #[arg(long, value_name = "ID")]
    conversation_id: Option<String>,
    /// A message id needs none of these to be unique.
    #[arg(long, hide = true, aliases = ["runtime-session-id", "socket-namespace", "receiver-seq", "status"])]
    conversation_seq: Vec<String>,
    #[command(flatten)]
    _always_json: Json,
}

/// An error goes to standard output too.
pub(super) fn receipt(to: &Target, ReceiptArgs { pane_id, message_id, conversation_id, .. }: ReceiptArgs) -> Outcome {
    let outcome = to.call(&MessageReceived { pane_id, message_id, conversation_id });
    let code = u8::from(outcome.is_err());
    output::json(&zynk_protocol::calls::Response::new(request_id::<MessageReceived>(), outcome))
        .and(Err(Failure::Exit(code)))
}
