//! The sections of config.toml that the node acts on.

use serde::Deserialize;

use super::ConfigFile;

/// Declares config sections, each key beside its default.
#[macro_export]
macro_rules! sections {
    ($(
        $(#[$doc:meta])* $vis:vis struct $name:ident { $($(#[$key_doc:meta])* $key:ident: $type:ty = $default:expr,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, serde::Deserialize)]
        #[serde(default)]
        $vis struct $name {
            $($(#[$key_doc])* $vis $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    )*};
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShellMode {
    Auto,
    Login,
    NonLogin,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NewCwd {
    /// That of the pane from which the new one is opened.
    Follow,
    Home,
    /// That in which the node was started.
    Current,
    #[serde(untagged)]
    Path(String),
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "\"auto\", \"off\", or a folder")]
pub enum Model {
    Auto,
    Off,
    #[serde(untagged)]
    Folder(String),
}

/// Which members may control this node's panes.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = "true, false, or a list of node names")]
pub enum AllowControl {
    All(bool),
    Only(Vec<String>),
}

/// The variables that new panes take from the newest client.
const FOLLOWED: &str = "DISPLAY WAYLAND_DISPLAY XAUTHORITY SSH_ASKPASS SSH_CLIENT SSH_CONNECTION KRB5CCNAME";

sections! {
    pub struct Mesh {
        allow_control: AllowControl = AllowControl::All(true),
    }

    pub struct Terminal {
        default_shell: String = String::new(),
        shell_mode: ShellMode = ShellMode::Auto,
        new_cwd: NewCwd = NewCwd::Follow,
        allow_clipboard_read: bool = false,
        update_environment: Vec<String> = FOLLOWED.split(' ').map(str::to_owned).collect(),
    }

    pub struct Server {
        headless_cols: u16 = 120,
        headless_rows: u16 = 40,
    }

    pub struct Advanced {
        scrollback_lines: usize = 10_000,
        scrollback_limit_bytes: usize = 10_000_000,
    }

    pub struct Header {
        verbose: bool = false,
        max_width: usize = 100,
    }

    pub struct Storage {
        sqlite_home: Option<String> = None,
        retention_days: u32 = 0,
    }

    pub struct Search {
        model: Model = Model::Auto,
    }
}

crate::words! {
    /// In the order of their numbers in DECSCUSR.
    CursorShape {
        Block = "block",
        SteadyBlock = "steady_block",
        Underline = "underline",
        SteadyUnderline = "steady_underline",
        Bar = "bar",
        SteadyBar = "steady_bar",
    }
}

sections! {
    pub struct Experimental {
        allow_nested: bool = false,
        reveal_hidden_cursor_for_cjk_ime: bool = false,
        cjk_ime_agents: Vec<String> = Vec::new(),
        cjk_ime_cursor_shape: CursorShape = CursorShape::SteadyBlock,
        kitty_graphics: bool = false,
        pane_history: bool = false,
    }
}

sections! {
    pub struct Session {
        resume_agents_on_restore: bool = true,
    }

    pub struct Worktrees {
        directory: String = String::new(),
    }

    pub struct Subagents {
        max_depth: u32 = 1,
        max_concurrent: usize = 4,
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeConfig {
    pub session: Session,
    pub worktrees: Worktrees,
    pub experimental: Experimental,
    pub terminal: Terminal,
    pub server: Server,
    pub advanced: Advanced,
    pub header: Header,
    pub zynk: Storage,
    pub mesh: Mesh,
    pub search: Search,
    pub subagents: Subagents,
}

impl NodeConfig {
    pub fn update(&mut self, file: &mut ConfigFile) {
        file.section("terminal", &mut self.terminal);
        file.section("server", &mut self.server);
        file.section("advanced", &mut self.advanced);
        file.section("header", &mut self.header);
        file.section("zynk", &mut self.zynk);
        file.section("mesh", &mut self.mesh);
        file.section("search", &mut self.search);
        file.section("subagents", &mut self.subagents);
        file.section("session", &mut self.session);
        file.section("worktrees", &mut self.worktrees);
        file.section("experimental", &mut self.experimental);
    }
}
