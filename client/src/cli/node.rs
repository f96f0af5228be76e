//! `zynk node` and `zynk status`.

use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::agent::{Manifests, ReloadManifests};
use zynk_protocol::calls::node::{Configure, Ping, ReloadConfig, Stop, Upgrade};
use zynk_protocol::home::Home;
use zynk_protocol::info::node::NodeStatus;
use zynk_protocol::{API_LEVEL, Error, VERSION, address};

use super::output::{self, Outcome};
use super::{Json, Target};
use crate::connect::launch;

const UNIT: &str = include_str!("../../../deploy/zynk.service");

#[derive(Args, Default)]
pub(super) struct Settings {
    /// What others call this node [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// Open this UDP address for other nodes, such as 0.0.0.0:7577. It is remembered
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Start the node, and return when it is ready
    Start {
        #[command(flatten)]
        settings: Settings,
        /// Stay in the foreground, and log to standard error too
        #[arg(long)]
        foreground: bool,
    },
    /// Stop the node and end its panes' programs
    Stop,
    /// Move the node to this binary. Panes, their history and attached clients stay
    #[command(alias = "live-handoff")]
    Upgrade {
        /// Move to this binary instead
        #[arg(long, value_name = "PATH")]
        import_exe: Option<std::path::PathBuf>,
        /// Only if it has this version
        #[arg(long, value_name = "VERSION")]
        expected_version: Option<String>,
        /// Only if it has this API level
        #[arg(long, value_name = "N")]
        expected_protocol: Option<u32>,
    },
    /// Show the node's name, process and addresses
    Status(Json),
    /// Print the node's log
    Logs {
        /// Only the last N lines
        #[arg(long, short = 'n', value_name = "N")]
        lines: Option<usize>,
    },
    #[command(flatten)]
    Mesh(super::mesh::Command),
    /// Have systemd start the node at login
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Connect standard input and output to the node's socket
    #[command(hide = true)]
    Bridge {
        #[arg(long)]
        start: bool,
        /// Run zynk with these packed arguments instead
        #[arg(long)]
        run: Option<String>,
    },
    /// Read config.toml and the agent files again
    ReloadConfig,
    /// List the kinds of agent, and the file of each
    AgentManifests(Json),
    /// Read only the agent files again
    ReloadAgentManifests,
}

#[derive(Subcommand)]
pub(super) enum ServiceCommand {
    /// Write a user unit for this program and this ZYNK_HOME
    Install,
}

impl Command {
    pub(super) fn needs_the_machine(&self) -> bool {
        use super::mesh::Command::{Add, Invite, Join, Leave};
        match self {
            Self::Mesh(command) => matches!(command, Add { .. } | Invite { .. } | Join { .. } | Leave),
            Self::Status(_) | Self::ReloadConfig | Self::AgentManifests(_) | Self::ReloadAgentManifests => false,
            _ => true,
        }
    }
}

impl Settings {
    pub(super) fn checked(self, to: &Target) -> zynk_protocol::Result<Configure> {
        if to.scope.node.is_some() {
            return Err(Error::new("usage", "this command acts only on this machine").next("leave out `--node`"));
        }
        self.name.iter().try_for_each(|name| address::check_name("node", name))?;
        Ok(Configure { name: self.name, listen: self.listen })
    }
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    let home = Home::from_env()?;
    match command {
        Command::Start { settings, foreground: true } => Err(launch::in_foreground(&settings.checked(to)?).into()),
        Command::Start { settings, foreground: false } => {
            let state = if launch::ensure(&home, &settings.checked(to)?)? { "started" } else { "is already running" };
            let status = to.status()?;
            notes(&status).for_each(|(_, note)| output::note(&note));
            let port = status.listen.map(|listen| format!(", listening on {listen}")).unwrap_or_default();
            output::print(&format!("node {} {state} (pid {}{port})\n", status.name, status.pid))
        }
        Command::Stop if to.scope.node.is_some() => Ok(to.call(&Stop {}).map(drop)?),
        Command::Stop => launch::stop(&home).map_err(Into::into).and_then(|()| output::print("node stopped\n")),
        Command::Upgrade { import_exe, expected_version, expected_protocol } => {
            let [before, after] = upgrade(to, import_exe, expected_version, expected_protocol)?;
            output::print_inert(&format!(
                "node {} went from {} to {} with {} panes\n",
                after.name, before.version, after.version, after.panes
            ))
        }
        Command::Status(Json { json: true }) => match to.status() {
            Ok(status) => output::json(&status),
            Err(error) => Err(output::Failure::envelope::<zynk_protocol::calls::node::NodeStatus>(error)),
        },
        Command::Status(_) => print_status(to, &to.status()?),
        Command::Logs { .. } if to.scope.node.is_some() => {
            Err(output::usage("a node's log is read on its own machine"))
        }
        Command::Logs { lines } => {
            let log = std::fs::read(home.log()).map_err(|cause| {
                Error::new("io_error", format!("cannot read {}: {cause}", home.log().display()))
                    .next("start the node with `zynk node start`")
            })?;
            let log = String::from_utf8_lossy(&log);
            let all: Vec<_> = log.split_inclusive('\n').collect();
            output::print_inert(&all[all.len().saturating_sub(lines.unwrap_or(usize::MAX))..].concat())
        }
        Command::Mesh(command) => super::mesh::run(to, &home, command),
        Command::Service(ServiceCommand::Install) => install_service(&home),
        Command::Bridge { run: Some(packed), .. } => Err(crate::connect::bridge::run_here(&packed).into()),
        Command::Bridge { start, .. } => Ok(crate::connect::bridge::serve(&home, start)?),
        Command::ReloadAgentManifests => to.envelope(&ReloadManifests {}),
        Command::AgentManifests(Json { json: true }) => to.envelope(&Manifests {}),
        Command::AgentManifests(_) => match to.call(&Manifests {})? {
            Reply::AgentManifestStatus { manifests } => {
                output::table(manifests.into_iter().map(|own| [own.agent, own.source]))
            }
            _ => Err(crate::connect::unexpected().into()),
        },
        Command::ReloadConfig => to.envelope(&ReloadConfig {}),
    }
}

/// Returns the node's status before and after.
pub(super) fn upgrade(
    to: &Target,
    program: Option<std::path::PathBuf>,
    expected_version: Option<String>,
    expected_protocol: Option<u32>,
) -> zynk_protocol::Result<[NodeStatus; 2]> {
    let own = || std::env::current_exe().ok().filter(|_| to.scope.node.is_none());
    let (import_exe, before) =
        (to.folder(program.or_else(own).map(|path| path.to_string_lossy().into_owned()), None), to.status()?);
    to.call(&Upgrade { import_exe, expected_protocol, expected_version })?;
    let after = launch::wait_for_successor(|| to.status(), before.pid)?;
    match after.troubles.get("upgrade") {
        Some(cause) => Err(Error::new("handoff_failed", cause).next("see `zynk node logs`")),
        None => Ok([before, after]),
    }
}

fn install_service(home: &Home) -> Outcome {
    let folder =
        zynk_protocol::config::folder().ok_or_else(|| Error::new("no_home", "this account has no home folder"))?;
    let (path, program) =
        (folder.with_file_name("systemd/user/zynk.service"), std::env::current_exe().map_err(Error::internal)?);
    // systemd reads C escapes inside quotes, and `%` as a specifier.
    let quoted = |text: String| json!(text).to_string().replace('%', "%%");
    let start = format!(
        "Environment={}\nExecStart={}",
        quoted(format!("ZYNK_HOME={}", home.dir.display())),
        quoted(program.display().to_string())
    );
    let unit = UNIT.split_once('\n').map_or(UNIT, |(_, unit)| unit).replace("ExecStart=%h/.cargo/bin/zynk", &start);
    crate::files::save(&path, &unit)
        .map_err(|cause| Error::new("io_error", format!("cannot write {}: {cause}", path.display())))?;
    output::note("Stop any running node, then: systemctl --user daemon-reload && systemctl --user enable --now zynk");
    output::note("To keep it running while you are logged out: loginctl enable-linger");
    output::print_inert(&format!("wrote {}\n", path.display()))
}

fn notes(status: &NodeStatus) -> impl Iterator<Item = (&str, String)> {
    let older = crate::connect::upgrade_hint(&status.version).map(|hint| ("update", hint));
    status.troubles.iter().map(|(topic, text)| (topic.as_str(), text.clone())).chain(older)
}

fn print_status(to: &Target, status: &NodeStatus) -> Outcome {
    let rows = [
        ("node", format!("{} ({})", status.name, status.id.short())),
        ("version", status.version.clone()),
        ("pid", status.pid.to_string()),
        ("socket", status.socket.clone()),
        ("listen", status.listen.clone().unwrap_or_else(|| "no port is open".to_owned())),
        ("panes", status.panes.to_string()),
        ("peers", format!("{} of {} online", status.peers_online, status.peers)),
        ("store", status.store_error.clone().unwrap_or_else(|| "ok".to_owned())),
    ];
    let paused = status.delivery_paused.iter().map(|cause| ("paused", cause.clone()));
    let route = to.route().map(|route| ("route", route.to_string()));
    output::table(
        rows.into_iter().chain(route).chain(paused).chain(notes(status)).map(|(name, value)| [name.to_owned(), value]),
    )
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Server,
    Client,
}

#[derive(Args)]
pub(super) struct StatusArgs {
    /// Show only this side
    side: Option<Side>,
    #[command(flatten)]
    format: Json,
}

pub(super) fn status(to: &Target, StatusArgs { side, format }: StatusArgs) -> Outcome {
    let (home, binary) = (Home::from_env()?, std::env::current_exe().unwrap_or_default());
    let session = to.scope.session.as_deref().unwrap_or(address::DEFAULT_SESSION);
    let node = match to.status() {
        _ if side == Some(Side::Client) => None,
        Err(error) if error.code == "server_not_running" => None,
        other => Some(other?),
    };
    if !format.json {
        if side != Some(Side::Server) {
            output::print(&format!("client   {VERSION} ({})\n", binary.display()))?;
        }
        return match (&node, side) {
            (_, Some(Side::Client)) => Ok(()),
            (Some(node), _) => print_status(to, node),
            (None, _) => output::print("node     not running; start it with `zynk node start`\n"),
        };
    }
    let (protocol, capabilities) = match node.as_ref().map(|_| to.call(&Ping {})).transpose()? {
        Some(Reply::Pong { protocol, capabilities, .. }) => (Some(protocol), Some(capabilities)),
        _ => (None, None),
    };
    let restart_needed = node.as_ref().is_some_and(|node| node.version != VERSION);
    let client = json!({ "version": VERSION, "channel": "stable", "protocol": API_LEVEL, "binary": binary.to_string_lossy(), "session": session });
    let server = json!({
        "status": if node.is_some() { "running" } else { "not_running" },
        "running": node.is_some(),
        "version": null,
        "protocol": protocol,
        "capabilities": capabilities,
        "compatible": protocol.map(|protocol| protocol == API_LEVEL),
        "socket": home.socket.to_string_lossy(),
        "session": session, "route": to.route(), "restart_needed": restart_needed,
    });
    let server = output::merged(server, &node);
    output::json(&match side {
        Some(Side::Client) => client,
        Some(Side::Server) => server,
        None => json!({ "client": client, "server": server, "update": { "restart_needed": restart_needed } }),
    })
}
