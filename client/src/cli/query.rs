//! `zynk query`.

use clap::Args;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::message::{Filters, Query, Ranking};
use zynk_protocol::info::message::VectorIndex;

use super::output::{self, Outcome};
use super::{Json, Target, model, one_of, reading};
use crate::connect::Door;

#[derive(Args)]
pub(super) struct FilterArgs {
    /// Only messages to this workspace
    #[arg(long, value_name = "ID")]
    workspace: Option<String>,
    /// Only this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Only messages from or to this agent, or kind of agent
    #[arg(long)]
    agent: Option<String>,
    /// Only since then: 2h, yesterday or a date
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only this type
    #[arg(long, value_name = "T")]
    r#type: Option<String>,
    /// Only messages sent on this branch
    #[arg(long)]
    branch: Option<String>,
    /// Only messages sent from this folder
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
    /// Only this trace id
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// What `--node` said. Every member has every message, so here it is a filter.
    #[arg(skip)]
    pub(super) of_node: Option<String>,
}

impl FilterArgs {
    pub(super) fn into_filters(self, to: &Target) -> Filters {
        let Self { workspace, conversation, agent, since, r#type, branch, cwd, trace, of_node } = self;
        Filters {
            workspace,
            conversation,
            agent,
            since,
            r#type,
            branch,
            cwd: to.folder(cwd, None),
            trace,
            node: of_node,
        }
    }
}

#[derive(Args)]
pub(super) struct QueryArgs {
    /// What to look for. Any text will do
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    pub(super) filters: FilterArgs,
    /// At most this many, from 1 to 200 [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// The words must stand together, in order
    #[arg(long)]
    exact: bool,
    /// By both keywords and meaning, or by one of them
    #[arg(long, default_value = "rrf", value_parser = one_of!(Ranking))]
    ranking: Ranking,
    #[command(flatten)]
    format: Json,
}

fn index(reply: &zynk_protocol::Result<Reply>) -> Option<&VectorIndex> {
    if let Ok(Reply::ZynkQueryResult { vector_index, .. }) = reply { Some(vector_index) } else { None }
}

pub(super) fn run(to: &Target, QueryArgs { text, filters, limit, exact, ranking, format }: QueryArgs) -> Outcome {
    let (call, wants_meaning) = (
        Query { text: text.join(" "), filters: filters.into_filters(to), limit, exact, ranking },
        !exact && ranking != Ranking::Bm25,
    );
    let mut found = to.call(&call);
    let is_missing =
        index(&found).and_then(|index| index.error.as_ref()).is_some_and(|error| error.code == "model_missing");
    if let (Ok(Door::Local(home)), true) =
        (&to.door, is_missing && wants_meaning && to.scope.node.is_none() && !to.scope.read_only)
    {
        match model::fetch(&zynk_protocol::model::folder(&home.dir)) {
            Ok(()) => found = to.call(&call),
            Err(error) => output::note(&format!("{error}; {}", error.next.as_deref().unwrap_or_default())),
        }
    }
    let hint = index(&found).filter(|_| wants_meaning).and_then(|index| match &index.error {
        Some(error) => Some(format!("Ranked by bm25 alone: {error}; {}", error.next.as_deref().unwrap_or_default())),
        None if matches!(found, Ok(Reply::ZynkQueryResult { ranking: Ranking::Bm25, .. })) || index.ready => None,
        None => Some(format!(
            "{} messages are still being embedded, newest first; `zynk db status` counts them down",
            index.pending_jobs
        )),
    });
    reading::show(
        "zynk query",
        hint.as_deref().unwrap_or("read around a result with `zynk thread MESSAGE_ID`"),
        format,
        found,
    )?;
    hint.iter().filter(|_| !format.json).for_each(|hint| output::note(hint));
    Ok(())
}
