//! The commands that read conversations and the mesh.

use std::collections::HashMap;
use std::time::Duration;

use clap::Args;
use zynk_protocol::Result;
use zynk_protocol::calls::agent::{Who, WhoAmI};
use zynk_protocol::calls::message::{Inbox, Thread, Trace, Watch};
use zynk_protocol::calls::{Call, Reply};

use super::output::{self, Outcome};
use super::{Json, Target};
use crate::connect::unexpected;
use crate::prose::{self, Ink};

const ANSWER: &str = "answer one with `zynk reply MESSAGE_ID TEXT`";
const MOST: u32 = 500;
/// While messages pour in, they are read again this often.
const PACE: Duration = Duration::from_millis(20);

#[derive(Args, Clone, Copy)]
pub(super) struct Showing {
    /// Go on printing messages as they come or change. With --json, each is a line
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    format: Json,
}

#[derive(Args)]
pub(super) struct ThreadArgs {
    /// A conversation id, or the id of any message in it
    id: String,
    #[command(flatten)]
    showing: Showing,
}

#[derive(Args)]
pub(super) struct InboxArgs {
    /// Show this agent's messages instead of your own
    #[arg(long)]
    agent: Option<String>,
    /// At most this many, from 1 to 500 [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    #[command(flatten)]
    showing: Showing,
}

#[derive(Args)]
pub(super) struct TraceArgs {
    /// What was given to `zynk send --trace`
    id: String,
    #[command(flatten)]
    showing: Showing,
}

/// Prints a reply that holds messages.
pub(super) fn show(command: &str, next: &str, format: Json, reply: Result<Reply>) -> Outcome {
    if format.json { output::result(command, next, reply) } else { output::print(&Ink::for_stdout().reply(reply?)?) }
}

impl Showing {
    /// `newest` is set for a call that lists the newest first and takes a limit, and says how many to begin with.
    pub(super) fn run<C: Call>(
        self,
        to: &Target,
        command: &str,
        newest: Option<Option<u32>>,
        call: impl Fn(Option<u32>) -> C,
    ) -> Outcome {
        if !self.follow {
            return show(command, ANSWER, self.format, to.call(&call(newest.flatten())));
        }
        let (ink, mut known, mut after) = (Ink::for_stdout(), HashMap::new(), None);
        loop {
            let mut node = to.connect()?;
            let Reply::MessageRevision { revision } = node.patient().call(&Watch { after })? else {
                return Err(unexpected().into());
            };
            let mut messages = prose::messages_in(node.call(&call(Some(MOST)))?)?;
            let skipped = newest
                .filter(|_| after.is_none())
                .map_or(0, |limit| messages.len().saturating_sub(limit.unwrap_or(50) as usize));
            newest.inspect(|_| messages.reverse());
            let before = std::mem::take(&mut known);
            for (index, message) in messages.into_iter().enumerate() {
                let now = (message.body.clone(), ink.status_of(&message));
                match before.get(&message.message_id) {
                    earlier if index < skipped || earlier == Some(&now) => {}
                    _ if self.format.json => output::json(&message)?,
                    Some((body, _)) if *body == now.0 => {
                        output::print(&format!("{} is now {}\n\n", message.message_id, now.1))?
                    }
                    _ => output::print(&(ink.message(&message) + "\n"))?,
                }
                known.insert(message.message_id, now);
            }
            after = Some(revision);
            std::thread::sleep(PACE);
        }
    }
}

pub(super) fn thread(to: &Target, ThreadArgs { id, showing }: ThreadArgs) -> Outcome {
    showing.run(to, "zynk thread", None, |_| Thread { id: id.clone() })
}

pub(super) fn inbox(to: &Target, InboxArgs { agent, limit, showing }: InboxArgs) -> Outcome {
    showing.run(to, "zynk inbox", Some(limit), |limit| Inbox { agent: agent.clone(), limit })
}

pub(super) fn trace(to: &Target, TraceArgs { id, showing }: TraceArgs) -> Outcome {
    showing.run(to, "zynk trace", None, |_| Trace { trace: id.clone() })
}

fn identities(to: &Target, command: &str, call: &impl Call) -> Outcome {
    output::result(command, "write to an address with `zynk send ADDRESS TEXT`", to.call(call))
}

pub(super) fn who(to: &Target) -> Outcome {
    identities(to, "zynk who", &Who {})
}

pub(super) fn whoami(to: &Target, copy: bool) -> Outcome {
    if copy && let Ok(Reply::ZynkWhoamiResult(me)) = to.call(&WhoAmI {}) {
        let copied = to.call(&zynk_protocol::calls::node::ClipboardSet { text: me.participant.address })?;
        if !matches!(copied, Reply::NotificationShow { shown: true, .. }) {
            output::note("It is not copied, since no client is attached.");
        }
    }
    identities(to, "zynk whoami", &WhoAmI {})
}
