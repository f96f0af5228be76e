//! Opens workspaces and panes, and moves panes between them.

use std::path::Path;
use std::sync::Arc;

use zynk_protocol::config::{NewCwd, ShellMode};
use zynk_protocol::ids::{PaneId, TerminalId, WorkspaceId};
use zynk_protocol::screen::Size;
use zynk_protocol::topology::{self, RightClick};
use zynk_protocol::{Error, Result, home, text};

use super::{Desk, Kept, Place, Workspaces};
use crate::keeper::{Launch, Pty};
use crate::os;
use crate::pane::{Pane, Past};

const MAX_PANES: usize = 2000;

/// They describe the terminal or the agent from which the node was started, and would mislead a pane's programs.
const NOT_INHERITED: [&str; 14] = [
    "TMUX",
    "TMUX_PANE",
    "STY",
    "ZELLIJ",
    "KITTY_WINDOW_ID",
    "WEZTERM_PANE",
    "VTE_VERSION",
    "COLUMNS",
    "LINES",
    "CLAUDECODE",
    "CODEX_THREAD_ID",
    "CODEX_SESSION_ID",
    "ZYNK_AGENT",
    "ZYNK_TICKET",
];

/// What is to run in a new pane.
#[derive(Default)]
pub(crate) struct Opening {
    pub(crate) cwd: String,
    /// The user's shell if empty.
    pub(crate) command: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) right_click: RightClick,
    pub(crate) label: Option<String>,
    pub(crate) stays: bool,
}

impl Workspaces {
    /// The folder asked for, or else the one that `terminal.new_cwd` gives for a pane opened from `source`.
    pub(crate) fn folder(&self, asked: Option<&str>, source: Option<&topology::Pane>) -> Result<String> {
        let existing =
            |path: &Path| std::path::absolute(path).ok().filter(|path| path.is_dir())?.to_str().map(str::to_owned);
        if let Some(asked) = asked {
            let folder = existing(&home::expand(asked).components().collect::<std::path::PathBuf>());
            return folder.ok_or_else(|| {
                Error::new("invalid_cwd", format!("{asked} is not a folder on this node"))
                    .next("create it, or name another with `--cwd`")
            });
        }
        let wanted = match &self.around.config.borrow().terminal.new_cwd {
            NewCwd::Follow => {
                source.and_then(|pane| self.terminal(pane.terminal).ok()).and_then(|pane| pane.cwd()).map(Into::into)
            }
            NewCwd::Home => None,
            NewCwd::Current => std::env::current_dir().ok(),
            NewCwd::Path(path) => Some(home::expand(path)),
        };
        Ok(wanted
            .into_iter()
            .chain(std::env::home_dir())
            .find_map(|path| existing(&path))
            .unwrap_or_else(|| "/".to_owned()))
    }

    /// A workspace with no pane yet. It shows nowhere until it has one.
    pub(crate) async fn add_workspace(
        &self,
        session: String,
        label: Option<String>,
        cwd: String,
    ) -> Result<WorkspaceId> {
        let next = self.direct(|directory| {
            directory.workspaces_made += 1;
            Ok(WorkspaceId(directory.workspaces_made))
        });
        let id = next.await?;
        let shown = home::abbreviate(&cwd);
        let label =
            label.unwrap_or_else(|| text::line(shown.rsplit('/').find(|part| !part.is_empty()).unwrap_or("/"), 80));
        let mut desk = Desk::new(id, session, label, cwd);
        desk.workspace.checkout = super::git::checkout(&desk.workspace.cwd);
        self.add_desk(desk).await.map(|()| id)
    }

    pub(super) async fn add_desk(&self, desk: Desk) -> Result<()> {
        let id = desk.workspace.id;
        let kept = Kept::start(&self.supervisor, format!("workspace {id}"), desk).await;
        self.direct(move |directory| {
            directory.desks.push((id, kept));
            Ok(())
        })
        .await
    }

    pub(crate) async fn open_pane(&self, workspace: WorkspaceId, place: Place, opening: Opening) -> Result<PaneId> {
        let (_shared, terminal) = (self.arranging.read().await, TerminalId::random());
        let opened = async {
            let (viewport, trial) = (self.viewport(), place.clone());
            let reserve = self.edit(workspace, move |desk| {
                let pane = desk.reserve(&trial, terminal)?;
                let mut after = desk.clone();
                after.insert(pane.clone(), trial)?;
                let placed = after.tab(pane.tab)?.place(&viewport).into_iter().find(|placed| placed.pane == pane.id);
                Ok((pane, placed.map_or(viewport.area, |placed| placed.terminal).size(), after.workspace.session))
            });
            let (mut pane, size, session) = reserve.await?;
            (pane.right_click, pane.label, pane.stays) = (opening.right_click, opening.label.clone(), opening.stays);
            let (id, pty) = (pane.id, self.launch(&pane, &session, opening, size).await?);
            self.add_terminal(terminal, pty, Past::default()).await?;
            self.edit(workspace, |desk| desk.insert(pane, place)).await.map(|()| id)
        };
        let opened = opened.await;
        if opened.is_err() {
            self.keeper.close(terminal);
            self.direct(move |directory| Ok(directory.terminals.remove(&terminal).inspect(Pane::stop))).await?;
            // This drops a workspace that was made for the pane.
            let _ = self.close(workspace, |_| Ok(())).await;
        }
        opened
    }

    /// The variables by which a program finds its node.
    pub(crate) fn node_env(&self) -> Vec<(String, String)> {
        let paths = [
            ("ZYNK_SOCKET_PATH", &self.home.socket),
            ("ZYNK_PANE_HOME", &self.home.dir),
            ("ZYNK_BIN_PATH", &os::own_path()),
        ];
        paths.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned())).into()
    }

    pub(super) async fn launch(
        &self,
        pane: &topology::Pane,
        session: &str,
        opening: Opening,
        size: Size,
    ) -> Result<Arc<Pty>> {
        if self.directory.state.borrow().terminals.len() >= MAX_PANES {
            return Err(
                Error::new("pane_limit", format!("a node runs at most {MAX_PANES} panes")).next("close some first")
            );
        }
        let own = [
            ("TERM", "xterm-256color"),
            ("COLORTERM", "truecolor"),
            ("TERM_PROGRAM", "zynk"),
            ("TERM_PROGRAM_VERSION", zynk_protocol::VERSION),
            ("PWD", &opening.cwd),
            ("ZYNK_ENV", "1"),
            ("ZYNK_SESSION", session),
            ("ZYNK_PANE_ID", &pane.id.to_string()),
            ("ZYNK_TAB_ID", &pane.tab.to_string()),
            ("ZYNK_WORKSPACE_ID", &pane.id.workspace.to_string()),
        ];
        let set = own
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .chain(self.node_env())
            .chain(opening.env);
        let unset = NOT_INHERITED.into_iter().map(|name| (name.to_owned(), None));
        let env = unset.chain(self.followed_variables()).chain(set.map(|(name, value)| (name, Some(value)))).collect();
        let is_shell = opening.command.is_empty();
        let login = is_shell && self.around.config.borrow().terminal.shell_mode == ShellMode::Login;
        let argv = if is_shell { vec![self.around.shell()] } else { opening.command };
        self.keeper
            .spawn(Launch { terminal: pane.terminal, argv, login, cwd: opening.cwd, env, size: size.clamped() })
            .await
    }

    pub(super) async fn add_terminal(&self, terminal: TerminalId, pty: Arc<Pty>, past: Past) -> Result<()> {
        let pane = Pane::start(&self.supervisor, self.around.clone(), terminal, pty, past).await;
        pane.fresh_facts().await?;
        self.direct(move |directory| Ok(directory.terminals.insert(terminal, pane))).await.map(drop)
    }

    /// Returns the pane's id, which is a new one in another workspace.
    pub(crate) async fn move_pane(&self, pane: topology::Pane, to: WorkspaceId, place: Place) -> Result<PaneId> {
        let (_shared, old) = (self.arranging.read().await, pane.id);
        let arrive = self.edit(to, move |desk| {
            let slot = desk.reserve(&place, pane.terminal)?;
            let id = if to == old.workspace { desk.remove(old)?.id } else { slot.id };
            desk.insert(topology::Pane { id, tab: slot.tab, ..pane }, place)?;
            if desk.workspace.tab(desk.workspace.active_tab).is_none() {
                desk.workspace.active_tab = slot.tab;
            }
            Ok(id)
        });
        let id = arrive.await?;
        if to != old.workspace {
            self.edit(old.workspace, move |desk| desk.remove(old)).await?;
            self.close(old.workspace, |_| Ok(())).await?;
        }
        Ok(id)
    }
}
