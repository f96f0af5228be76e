//! `zynk worktree`.

use clap::{Args, Subcommand};
use zynk_protocol::calls::workspace::*;

use super::output::Outcome;
use super::{Focus, Json, Target};

#[derive(Args)]
pub(super) struct Repository {
    /// The repository of this workspace [default: the focused one]
    #[arg(long, value_name = "ID", conflicts_with = "cwd")]
    workspace: Option<String>,
    /// The repository of this folder
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
    #[command(flatten)]
    _always_json: Json,
}

#[derive(Args)]
pub(super) struct Which {
    #[command(flatten)]
    from: Repository,
    /// Its branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Its folder
    #[arg(long)]
    path: Option<String>,
    /// What its workspace is shown as
    #[arg(long)]
    label: Option<String>,
    #[command(flatten)]
    focus: Focus,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the worktrees of a repository
    List(Repository),
    /// Check a branch out in a new worktree, and open a workspace there
    Create {
        #[command(flatten)]
        which: Which,
        /// Where a new branch starts [default: HEAD]
        #[arg(long, value_name = "REF")]
        base: Option<String>,
    },
    /// Open a workspace in a worktree that is there
    Open(Which),
    /// Delete a workspace's worktree, and close the workspace. The branch stays
    Remove {
        /// The workspace
        #[arg(long, value_name = "ID")]
        workspace: String,
        /// Discard uncommitted work
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        _always_json: Json,
    },
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    match command {
        Command::List(from) => {
            to.envelope(&WorktreeList { cwd: to.folder(from.cwd, None), workspace_id: from.workspace })
        }
        Command::Create { which: Which { from, branch, path, label, focus }, base } => {
            let (cwd, path) = (to.folder(from.cwd, None), to.folder(path, from.workspace.as_deref()));
            to.patiently(&WorktreeCreate {
                workspace_id: from.workspace,
                cwd,
                branch,
                base,
                path,
                label,
                focus: focus.focus,
            })
        }
        Command::Open(Which { from, branch, path, label, focus }) => {
            let (cwd, path) = (to.folder(from.cwd, None), to.folder(path, from.workspace.as_deref()));
            to.envelope(&WorktreeOpen { workspace_id: from.workspace, cwd, branch, path, label, focus: focus.focus })
        }
        Command::Remove { workspace, force, .. } => to.patiently(&WorktreeRemove { workspace_id: workspace, force }),
    }
}
