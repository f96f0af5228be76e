//! `zynk workspace` and `zynk tab`.

use clap::{Args, Subcommand};
use zynk_protocol::calls::workspace::*;

use super::output::Outcome;
use super::{Focus, Target};

#[derive(Args)]
pub(super) struct New {
    /// The folder of its first pane
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
    /// What it is shown as
    #[arg(long)]
    label: Option<String>,
    #[command(flatten)]
    focus: Focus,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the workspaces
    List,
    /// Open a workspace with one shell
    Create(New),
    /// Show one workspace
    Get { id: String },
    /// Move the focus to a workspace
    Focus { id: String },
    /// Change a workspace's label
    Rename {
        id: String,
        #[arg(required = true)]
        label: Vec<String>,
    },
    /// Move a workspace in front of the one at an index, counted from 0
    Move { id: String, index: usize },
    /// Set tokens for the sidebar to show
    ReportMetadata(super::report::Tokens),
    /// Close a workspace, and end its programs
    Close { id: String },
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    match command {
        Command::List => to.envelope(&WorkspaceList {}),
        Command::ReportMetadata(tokens) => tokens.for_workspace(to),
        Command::Create(new) => {
            to.envelope(&WorkspaceCreate { cwd: to.folder(new.cwd, None), label: new.label, focus: new.focus.focus })
        }
        Command::Get { id } => to.envelope(&WorkspaceGet { workspace_id: id }),
        Command::Focus { id } => to.envelope(&WorkspaceFocus { workspace_id: id }),
        Command::Rename { id, label } => to.envelope(&WorkspaceRename { workspace_id: id, label: label.join(" ") }),
        Command::Move { id, index } => to.envelope(&WorkspaceMove { workspace_id: id, insert_index: index }),
        Command::Close { id } => to.envelope(&WorkspaceClose { workspace_id: id }),
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum TabCommand {
    /// List the tabs
    List {
        /// Only those of this workspace
        #[arg(long, value_name = "ID")]
        workspace: Option<String>,
    },
    /// Open a tab with one shell
    Create {
        /// In this workspace instead of the focused one
        #[arg(long, value_name = "ID")]
        workspace: Option<String>,
        #[command(flatten)]
        new: New,
    },
    /// Show one tab
    Get { id: String },
    /// Move the focus to a tab
    Focus { id: String },
    /// Change a tab's label
    Rename {
        id: String,
        #[arg(required = true)]
        label: Vec<String>,
    },
    /// Move a tab in front of the one at an index, counted from 0
    Move { id: String, index: usize },
    /// Close a tab, and end its programs
    Close { id: String },
}

pub(super) fn run_tab(to: &Target, command: TabCommand) -> Outcome {
    match command {
        TabCommand::List { workspace } => to.envelope(&TabList { workspace_id: workspace }),
        TabCommand::Create { workspace, new } => {
            let cwd = to.folder(new.cwd, workspace.as_deref());
            to.envelope(&TabCreate { workspace_id: workspace, cwd, label: new.label, focus: new.focus.focus })
        }
        TabCommand::Get { id } => to.envelope(&TabGet { tab_id: id }),
        TabCommand::Focus { id } => to.envelope(&TabFocus { tab_id: id }),
        TabCommand::Rename { id, label } => to.envelope(&TabRename { tab_id: id, label: label.join(" ") }),
        TabCommand::Move { id, index } => to.envelope(&TabMove { tab_id: id, insert_index: index }),
        TabCommand::Close { id } => to.envelope(&TabClose { tab_id: id }),
    }
}
