//! `zynk db`.

use std::path::PathBuf;
use std::process::{Command as Process, Stdio};

use clap::{Subcommand, ValueEnum};
use zynk_protocol::calls::node::Configure;
use zynk_protocol::calls::store::{CHORE_ROLE, Chore, Export, Import, Reindex};
use zynk_protocol::calls::{Reply, Response};
use zynk_protocol::home::Home;
use zynk_protocol::info::message::{Exported, StoreStatus};
use zynk_protocol::{Error, Result, text};

use super::output::{self, Outcome};
use super::query::FilterArgs;
use super::{Json, Target};
use crate::connect::{launch, unexpected};
use crate::prose::{self, Ink};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    /// A JSON object a line, with each message's history
    Jsonl,
    Markdown,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Show the store's place, size and counts
    Status(Json),
    /// Verify every page and every signature
    Check(Json),
    /// Write a whole, private copy, even while the node runs
    Backup { file: PathBuf },
    /// Put a backup in the store's place. The old store is kept, and panes run on
    Restore { file: PathBuf },
    /// Print messages in their order of arrival
    Export {
        /// The form to print them in
        #[arg(long, default_value = "jsonl")]
        format: Format,
        #[command(flatten)]
        filters: Box<FilterArgs>,
    },
    /// Build the search indexes again. Sends wait meanwhile
    Reindex {
        /// Embed every message again too, from the next query on
        #[arg(long)]
        embeddings: bool,
    },
    /// Copy what is new in a store of zynk 3.2, which is only read
    Import { file: PathBuf },
    /// Set aside the store of zynk 3.2 that is in this one's place, and import it
    Adopt,
}

impl Command {
    pub(super) fn needs_the_machine(&self) -> bool {
        !matches!(self, Self::Export { .. } | Self::Reindex { .. })
    }
}

/// Only the node's side knows the database, so a process of that kind does it.
fn have_done(chore: &Chore) -> Result<Reply> {
    let chore = serde_json::to_string(chore).map_err(Error::invalid_params)?;
    let output = std::env::current_exe()
        .and_then(|zynk| Process::new(zynk).args([CHORE_ROLE, &chore]).stderr(Stdio::inherit()).output());
    Response::parse(&String::from_utf8_lossy(&output.map_err(Error::internal)?.stdout))?.outcome()
}

fn status_after(chore: &Chore) -> Result<StoreStatus> {
    if let Reply::DbStatus(status) = have_done(chore)? { Ok(status) } else { Err(unexpected()) }
}

fn print_status(command: &str, chore: &Chore, format: Json) -> Outcome {
    if format.json {
        return output::result(command, "keep a copy with `zynk db backup FILE`", status_after(chore));
    }
    let StoreStatus { path, bytes, messages, queued, log_entries, not_embedded, .. } = status_after(chore)?;
    let rows = [
        ("store", path),
        ("size", indicatif::DecimalBytes(bytes).to_string()),
        ("messages", format!("{messages}, of which {queued} queued")),
        ("embedded", format!("{} of {messages}", messages.saturating_sub(not_embedded))),
        ("log entries", log_entries.to_string()),
    ];
    output::table(
        rows.into_iter()
            .chain(matches!(chore, Chore::Check).then(|| ("check", "ok".to_owned())))
            .map(|(name, value)| [name.to_owned(), value]),
    )
}

/// The body is fenced, so that it stays text in whatever renders this.
fn markdown(Exported { message, .. }: &Exported) -> String {
    let fenced = |text: &str, least: usize| {
        "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
    };
    let code = |text: String| format!("{0} {text} {0}", fenced(&text, 1));
    let body = text::inert(message.body.as_deref().unwrap_or(prose::FORGOTTEN));
    let facts = format!(
        "{}  {} #{}  {}{}",
        message.message_id,
        message.conversation_id,
        message.conversation_seq,
        Ink::Plain.status_of(message),
        prose::circumstances(message)
    );
    format!(
        "## {} {}\n\n{}\n\n{3}text\n{4}\n{3}\n\n",
        prose::local_time(message.created_at),
        code(prose::parties(message)),
        code(facts),
        fenced(&body, 3),
        body.trim_end()
    )
}

fn import(to: &Target, path: String) -> Outcome {
    launch::ensure(&Home::from_env()?, &Configure::default())?;
    let Reply::DbImport { imported, updated, unchanged } =
        to.connect()?.patient().call(&Import { path: path.clone() })?
    else {
        return Err(unexpected().into());
    };
    output::print_inert(&format!("{path}: {imported} messages imported, {updated} updated, {unchanged} already here\n"))
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    if command.needs_the_machine() && to.scope.node.is_some() {
        return Err(output::usage("this acts on a machine's own files; use `--remote HOST` in place of `--node`"));
    }
    let absolute = |file: PathBuf| std::path::absolute(file).map_err(Error::invalid_params);
    match command {
        Command::Status(format) => print_status("zynk db status", &Chore::Status, format),
        Command::Check(format) => print_status("zynk db check", &Chore::Check, format),
        Command::Backup { file } => {
            let copy = status_after(&Chore::Backup(absolute(file)?))?;
            output::print_inert(&format!("{} messages are in {}\n", copy.messages, copy.path))
        }
        Command::Restore { file } => {
            let backup = status_after(&Chore::Restore(absolute(file)?))?;
            // A node takes the backup up as it starts.
            if !launch::ensure(&Home::from_env()?, &Configure::default())? {
                super::node::upgrade(to, None, None, None)?;
            }
            output::print_inert(&format!(
                "{} messages are restored from {}; `zynk node logs` names the old store\n",
                backup.messages, backup.path
            ))
        }
        Command::Export { format, filters } => {
            let (mut node, mut call) = (to.connect()?, Export { filters: filters.into_filters(to), page: Some(0) });
            while call.page.is_some() {
                let Reply::DbExport { messages, next_page } = node.patient().call(&call)? else {
                    return Err(unexpected().into());
                };
                call.page = next_page;
                messages.iter().try_for_each(|message| match format {
                    Format::Jsonl => output::json(message),
                    Format::Markdown => output::print(&markdown(message)),
                })?;
            }
            Ok(())
        }
        Command::Reindex { embeddings } => {
            to.connect()?.patient().call::<Reply, _>(&Reindex { embeddings })?;
            output::print("the indexes are rebuilt\n")
        }
        Command::Import { file } => import(to, absolute(file)?.to_string_lossy().into_owned()),
        Command::Adopt => match have_done(&Chore::Adopt)? {
            Reply::Text { text } => import(to, text),
            _ => Err(unexpected().into()),
        },
    }
}
