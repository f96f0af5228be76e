//! `zynk api` and `zynk events`.

use clap::{Args, Subcommand};
use serde_json::Value;
use zynk_protocol::Error;
use zynk_protocol::calls::events::{Subscribe, Subscription};
use zynk_protocol::calls::node::SessionSnapshot;

use super::output::{self, Outcome};
use super::{Json, Target};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Print every workspace, tab, pane and agent of the session
    Snapshot,
    /// Print the JSON schema of the socket's requests and results. It needs no node
    Schema {
        /// Write it to this file
        #[arg(long, value_name = "PATH")]
        output: Option<std::path::PathBuf>,
        #[command(flatten)]
        _always_json: Json,
    },
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    match command {
        Command::Snapshot => to.envelope(&SessionSnapshot {}),
        Command::Schema { output: None, .. } => output::print(&format!("{:#}\n", zynk_protocol::calls::schema())),
        Command::Schema { output: Some(path), .. } => {
            Ok(crate::files::save(&path, format!("{:#}\n", zynk_protocol::calls::schema()))
                .map_err(|cause| Error::new("io_error", format!("cannot write {}: {cause}", path.display())))?)
        }
    }
}

#[derive(Args)]
pub(super) struct EventsArgs {
    /// Kinds of event, which may end in *
    #[arg(default_value = "*")]
    kinds: Vec<String>,
    /// Only those about this pane
    #[arg(long, value_name = "ID")]
    pane: Option<String>,
    /// Start after the event with this number, rather than now
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// First print the snapshot that the events start from
    #[arg(long, conflicts_with = "after")]
    snapshot: bool,
}

/// After a restart of the node it goes on, and so prints a gap.
pub(super) fn events(to: &Target, EventsArgs { kinds, pane, mut after, snapshot }: EventsArgs) -> Outcome {
    let subscriptions: Vec<_> = kinds
        .into_iter()
        .map(|kind| Subscription { r#type: kind, pane_id: pane.clone(), ..Subscription::default() })
        .collect();
    loop {
        let mut node = to.connect()?;
        let started: Value = node.patient().call(&Subscribe {
            subscriptions: subscriptions.clone(),
            after,
            snapshot: after.is_none(),
        })?;
        if snapshot && after.is_none() {
            output::json(&started)?;
        }
        after = started["seq"].as_u64();
        for event in node.lines().map_while(|line| serde_json::from_str::<Value>(&line).ok()) {
            after = event["seq"].as_u64().or(after);
            output::json(&event)?;
        }
    }
}
