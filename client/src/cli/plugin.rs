//! `zynk plugin`. What changes only the registry needs no node.

use clap::{Args, Subcommand};
use zynk_protocol::calls::plugin::*;
use zynk_protocol::calls::{Call, Reply, Response};
use zynk_protocol::info::plugin::{Extent, Placement};
use zynk_protocol::layout::Axis;
use zynk_protocol::{Result, plugins};

use super::output::{self, Failure, Outcome};
use super::{Focus, Json, Target, one_of, plugin_install};
use crate::connect::{request_id, unexpected};

#[derive(Args)]
pub(super) struct Only {
    /// Only this plugin
    #[arg(long, value_name = "ID")]
    plugin: Option<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Fetch a plugin with git, show what it will run, build it and enable it
    Install {
        /// OWNER/REPO[/DIR] on GitHub, or any git URL
        source: String,
        /// A branch, a tag or a commit
        #[arg(long, value_name = "REF")]
        r#ref: Option<String>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Unlink a plugin, and delete what `install` fetched. Its settings stay
    Uninstall { id: String },
    /// Use the plugin in a folder
    Link {
        path: String,
        /// Run nothing of it yet
        #[arg(long)]
        disabled: bool,
    },
    /// Forget a plugin, and leave its files
    Unlink { id: String },
    /// Let a plugin run
    Enable { id: String },
    /// Keep a plugin from running
    Disable { id: String },
    /// List the plugins
    List {
        #[command(flatten)]
        only: Only,
        #[command(flatten)]
        format: Json,
    },
    /// Print the folder for a plugin's settings
    ConfigDir { id: String },
    /// List and run actions
    #[command(subcommand)]
    Action(ActionCommand),
    /// Show what plugins have run
    #[command(subcommand)]
    Log(LogCommand),
    /// Open, focus and close plugins' panes
    #[command(subcommand)]
    Pane(PaneCommand),
}

#[derive(Subcommand)]
pub(super) enum ActionCommand {
    /// List the actions
    List(Only),
    /// Start an action
    Invoke {
        id: String,
        #[command(flatten)]
        only: Only,
    },
}

#[derive(Subcommand)]
pub(super) enum LogCommand {
    /// List the latest commands, with their output
    List {
        #[command(flatten)]
        only: Only,
        /// At most this many [default: 50]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
}

#[derive(Args)]
pub(super) struct OpenArgs {
    /// The plugin
    #[arg(long, value_name = "ID")]
    plugin: String,
    /// The pane's id in its manifest
    #[arg(long, value_name = "ID")]
    entrypoint: String,
    /// In place of the manifest's
    #[arg(long, value_parser = one_of!(Placement))]
    placement: Option<Placement>,
    /// Of a popup, in columns or as N%
    #[arg(long)]
    width: Option<String>,
    /// Of a popup, in rows or as N%
    #[arg(long)]
    height: Option<String>,
    /// In this workspace
    #[arg(long, value_name = "ID")]
    workspace: Option<String>,
    /// Beside or above this pane
    #[arg(long, value_name = "ID")]
    target_pane: Option<String>,
    /// Of a split
    #[arg(long, value_parser = one_of!(Axis))]
    direction: Option<Axis>,
    /// Its folder [default: the plugin's]
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
    /// Set a variable
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::report::pair)]
    env: Vec<(String, String)>,
    #[command(flatten)]
    focus: Focus,
}

#[derive(Subcommand)]
pub(super) enum PaneCommand {
    /// Open one of a plugin's panes
    Open(Box<OpenArgs>),
    /// Move the focus to one
    Focus { id: String },
    /// Close one
    Close { id: String },
}

impl Command {
    pub(super) fn needs_the_machine(&self) -> bool {
        !matches!(self, Self::Action(_) | Self::Log(_) | Self::Pane(_))
    }
}

/// Does it on this machine, unless a node is named.
fn registry<C: Call>(to: &Target, call: C, here: impl FnOnce(C) -> Result<Reply>) -> Outcome {
    let reply = if to.scope.node.is_some() { to.call(&call) } else { here(call) };
    output::json(&Response::new(request_id::<C>(), Ok(reply.map_err(Failure::envelope::<C>)?)))
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    match command {
        Command::Install { .. } | Command::Uninstall { .. } | Command::ConfigDir { .. } if to.scope.node.is_some() => {
            Err(output::usage("this command acts only on this machine"))
        }
        Command::Install { source, r#ref, yes } => plugin_install::install(&source, r#ref.as_deref(), yes),
        Command::Uninstall { id } => plugin_install::uninstall(id),
        Command::ConfigDir { id } => {
            output::print_inert(&format!("{}\n", plugins::list(Some(&id)).and(plugins::config_folder(&id))?.display()))
        }
        Command::Link { path, disabled } => {
            registry(to, PluginLink { path, enabled: Some(!disabled) }, |call| plugins::link(&call.path, !disabled))
        }
        Command::Unlink { id } => registry(to, PluginUnlink { plugin_id: id }, |call| plugins::unlink(call.plugin_id)),
        Command::Enable { id } => {
            registry(to, PluginEnable { plugin_id: id }, |call| plugins::set_enabled(&call.plugin_id, true))
        }
        Command::Disable { id } => {
            registry(to, PluginDisable { plugin_id: id }, |call| plugins::set_enabled(&call.plugin_id, false))
        }
        Command::List { only, format } => {
            let plugins = match to
                .scope
                .node
                .as_ref()
                .map(|_| to.call(&PluginList { plugin_id: only.plugin.clone() }))
                .transpose()?
            {
                Some(Reply::PluginList { plugins }) => plugins,
                Some(_) => return Err(unexpected().into()),
                None => plugins::list(only.plugin.as_deref())?,
            };
            if format.json {
                return output::json(&Response::new(request_id::<PluginList>(), Ok(Reply::PluginList { plugins })));
            }
            output::table(plugins.into_iter().map(|own| {
                let state = if own.enabled { "enabled" } else { "disabled" }.to_owned();
                [
                    own.manifest.plugin_id,
                    own.manifest.version,
                    state,
                    own.warnings.map_or(own.plugin_root, |warnings| warnings.concat()),
                ]
            }))
        }
        Command::Action(ActionCommand::List(only)) => to.envelope(&ActionList { plugin_id: only.plugin }),
        Command::Action(ActionCommand::Invoke { id, only }) => {
            to.envelope(&ActionInvoke { action_id: id, plugin_id: only.plugin, context: Default::default() })
        }
        Command::Log(LogCommand::List { only, limit }) => to.envelope(&LogList { plugin_id: only.plugin, limit }),
        Command::Pane(PaneCommand::Focus { id }) => to.envelope(&PluginPaneFocus { pane_id: id }),
        Command::Pane(PaneCommand::Close { id }) => to.envelope(&PluginPaneClose { pane_id: id }),
        Command::Pane(PaneCommand::Open(open)) => to.envelope(&PluginPaneOpen {
            cwd: to.folder(open.cwd, open.target_pane.as_deref()),
            plugin_id: open.plugin,
            entrypoint: open.entrypoint,
            placement: open.placement,
            width: open.width.map(Extent::Written),
            height: open.height.map(Extent::Written),
            workspace_id: open.workspace,
            target_pane_id: open.target_pane,
            direction: open.direction,
            focus: Some(!open.focus.no_focus),
            env: open.env.into_iter().collect(),
        }),
    }
}
