//! `zynk session`, and the commands that act on its client.

use clap::Subcommand;
use serde_json::json;
use zynk_protocol::attach::{Position, Sound};
use zynk_protocol::calls::node::{NotificationShow, SessionList, SessionStop};
use zynk_protocol::calls::pane::PopupClose;
use zynk_protocol::calls::{Reply, Scope};
use zynk_protocol::info::node::SessionInfo;

use super::output::{self, Outcome};
use super::{Json, Target, one_of};
use crate::connect::unexpected;

#[derive(clap::Args)]
pub(super) struct Named {
    name: String,
    #[command(flatten)]
    format: Json,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the sessions
    List(Json),
    /// Attach to a session, opening it if needed
    Attach { name: String },
    /// Close a session's workspaces, and end their programs
    Stop(Named),
    /// The same as stop: a session is nothing but its workspaces
    Delete(Named),
}

fn sessions(to: &Target) -> zynk_protocol::Result<Vec<SessionInfo>> {
    let Reply::SessionList { sessions } = to.call(&SessionList {})? else { return Err(unexpected()) };
    Ok(sessions)
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    let (done, Named { name, format }) = match command {
        Command::List(Json { json: true }) => return output::json(&json!({ "sessions": sessions(to)? })),
        Command::List(_) => {
            let rows = sessions(to)?.into_iter().map(|session| [session.name, session.workspace_count.to_string()]);
            return output::table([["NAME", "WORKSPACES"].map(String::from)].into_iter().chain(rows));
        }
        Command::Attach { name } => {
            return to.attach(Scope { session: Some(name), ..to.scope.clone() }, None);
        }
        Command::Stop(named) => ("stopped", named),
        Command::Delete(named) => ("deleted", named),
    };
    let session = sessions(to)?.into_iter().find(|session| session.name == name);
    to.call(&SessionStop { name: name.clone() })?;
    match format.json {
        true => output::json(
            &json!({ done: true, "session": session.map(|session| SessionInfo { running: false, workspace_count: 0, ..session }) }),
        ),
        false => output::print(&format!("session {name} {done}\n")),
    }
}

#[derive(Subcommand)]
pub(super) enum PopupCommand {
    /// Close the popup of the focused tab
    Close,
}

pub(super) fn run_popup(to: &Target, PopupCommand::Close: PopupCommand) -> Outcome {
    to.silently(&PopupClose {})
}

#[derive(Subcommand)]
pub(super) enum NotificationCommand {
    /// Show a notification in the client that is in use
    Show {
        title: String,
        /// More text under the title
        #[arg(long)]
        body: Option<String>,
        /// Where on the screen
        #[arg(long, value_parser = one_of!(Position))]
        position: Option<Position>,
        /// What to play
        #[arg(long, value_parser = one_of!(Sound))]
        sound: Option<Sound>,
    },
}

pub(super) fn run_notification(
    to: &Target,
    NotificationCommand::Show { title, body, position, sound }: NotificationCommand,
) -> Outcome {
    to.envelope(&NotificationShow { title, body, position, sound })
}
