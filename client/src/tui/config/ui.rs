//! The `[ui]` section.

use std::collections::BTreeMap;

use serde::Deserialize;
use zynk_protocol::attach::Position;
use zynk_protocol::input::Mods;
use zynk_protocol::{sections, words};

use super::theme::Paint;

words! { Collapsed { Compact = "compact", Hidden = "hidden", } }
words! { HostCursor { Auto = "auto", Native = "native", Drawn = "drawn", } }
words! { Edge { Top = "top", Bottom = "bottom", } }
words! { AgentSort { Spaces = "spaces", Priority = "priority", } }
words! { AgentScope { All = "all", Current = "current", } }
words! { AgentHeader { Scope = "scope", Sort = "sort", Both = "both", } }
words! { Indicators { Dots = "dots", Symbols = "symbols", } }
words! { Delivery { Off = "off", Zynk = "zynk", Terminal = "terminal", System = "system", } }
words! { Switch { Default = "default", On = "on", Off = "off", } }

words! {
    /// What a sidebar row can show.
    Field {
        StateIcon = "state_icon",
        StateText = "state_text",
        Workspace = "workspace",
        Tab = "tab",
        Pane = "pane",
        Agent = "agent",
        Node = "node",
        TerminalTitle = "terminal_title",
        TerminalTitleStripped = "terminal_title_stripped",
        Branch = "branch",
        GitStatus = "git_status",
        Context = "context",
        Notice = "notice",
        Project = "project",
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token's name, or a table with `token`, `fg`, `bold` and `dim`")]
enum WrittenToken {
    Plain(String),
    Styled { token: String, fg: Option<String>, bold: Option<bool>, dim: Option<bool> },
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WrittenToken")]
pub(crate) struct Token {
    /// `None` for a `$name` that a script reports.
    pub(crate) field: Option<Field>,
    pub(crate) name: String,
    pub(crate) fg: Option<Paint>,
    pub(crate) bold: Option<bool>,
    pub(crate) dim: Option<bool>,
}

impl TryFrom<WrittenToken> for Token {
    type Error = String;

    fn try_from(written: WrittenToken) -> Result<Self, String> {
        let (name, fg, bold, dim) = match written {
            WrittenToken::Plain(name) => (name, None, None, None),
            WrittenToken::Styled { token, fg, bold, dim } => (token, fg.map(Paint::try_from).transpose()?, bold, dim),
        };
        let field = (!name.starts_with('$')).then(|| name.parse()).transpose();
        Ok(Self {
            field: field.map_err(|error: zynk_protocol::Error| format!("unknown token {name:?}: {error}"))?,
            name: name.strip_prefix('$').unwrap_or_default().to_owned(),
            fg,
            bold,
            dim,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Vec<Token>>")]
pub(crate) struct Rows(pub(crate) Vec<Vec<Token>>);

impl TryFrom<Vec<Vec<Token>>> for Rows {
    type Error = &'static str;

    fn try_from(rows: Vec<Vec<Token>>) -> Result<Self, Self::Error> {
        let fits = rows.len() <= 16 && rows.iter().all(|row| row.len() <= 16);
        fits.then_some(Self(rows)).ok_or("there may be at most 16 rows of 16 tokens")
    }
}

fn rows(rows: &[&[Field]]) -> Rows {
    let token = |field: &Field| Token { name: String::new(), field: Some(*field), fg: None, bold: None, dim: None };
    Rows(rows.iter().map(|row| row.iter().map(token).collect()).collect())
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TimeFormat(pub(crate) String);

impl Default for TimeFormat {
    fn default() -> Self {
        Self("%H:%M".to_owned())
    }
}

impl TryFrom<String> for TimeFormat {
    type Error = jiff::Error;

    fn try_from(format: String) -> Result<Self, jiff::Error> {
        jiff::fmt::strtime::format(&format, &jiff::Zoned::default()).map(|_| Self(format))
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum StatusEntry {
    Zoom,
    Hostname,
    Datetime {
        #[serde(default)]
        format: TimeFormat,
    },
    Text {
        text: String,
    },
    Command {
        command: String,
        interval_seconds: Option<u32>,
        timeout_seconds: Option<u32>,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Modifier(pub(crate) Option<Mods>);

impl TryFrom<String> for Modifier {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let mods =
            (!name.is_empty()).then(|| format!("{name}+x").parse().map(|key: zynk_protocol::input::Key| key.mods));
        mods.transpose().map(Self).map_err(|_| format!("{name:?} is no modifier; write ctrl, alt or shift"))
    }
}

sections! {
    pub(crate) struct AgentRows {
        row_gap: u16 = 0,
        rows: Rows = rows(&[&[Field::StateIcon, Field::Agent, Field::StateText], &[Field::Context, Field::Notice]]),
        rows_by_agent: BTreeMap<String, Rows> = BTreeMap::new(),
    }

    pub(crate) struct SpaceRows {
        row_gap: u16 = 0,
        rows: Rows = rows(&[&[Field::StateIcon, Field::Workspace], &[Field::Branch, Field::GitStatus], &[Field::Project]]),
    }

    pub(crate) struct Sidebar {
        agents: AgentRows = AgentRows::default(),
        spaces: SpaceRows = SpaceRows::default(),
    }

    pub(crate) struct ZynkToast {
        position: Position = Position::BottomRight,
    }

    pub(crate) struct ClipboardToast {
        enabled: bool = true,
        position: Position = Position::BottomCenter,
    }

    pub(crate) struct Toast {
        delivery: Delivery = Delivery::Off,
        delay_seconds: u16 = 1,
        zynk: ZynkToast = ZynkToast::default(),
        clipboard: ClipboardToast = ClipboardToast::default(),
    }

    pub(crate) struct Sound {
        enabled: bool = true,
        path: Option<String> = None,
        done_path: Option<String> = None,
        request_path: Option<String> = None,
        agents: BTreeMap<String, Switch> = BTreeMap::new(),
    }

    pub(crate) struct Ui {
        mouse_capture: bool = true,
        copy_on_select: bool = true,
        redraw_on_focus_gained: bool = true,
        confirm_close: bool = true,
        prompt_new_tab_name: bool = true,
        prompt_new_workspace_name: bool = false,
        pane_borders: bool = true,
        pane_outer_borders: bool = true,
        pane_scrollbars: bool = true,
        pane_gaps: bool = true,
        working_animation: bool = true,
        show_agent_labels_on_pane_borders: bool = false,
        hide_tab_bar_when_single_tab: bool = false,
        sidebar_start_collapsed: bool = false,
        sidebar_width: u16 = 26,
        sidebar_min_width: u16 = 18,
        sidebar_max_width: u16 = 36,
        sidebar_collapsed_mode: Collapsed = Collapsed::Compact,
        mobile_width_threshold: u16 = 64,
        mouse_scroll_lines: u16 = 3,
        host_cursor: HostCursor = HostCursor::Auto,
        right_click_passthrough_modifier: Modifier = Modifier::default(),
        tab_bar_position: Edge = Edge::Top,
        tab_bar_right: Vec<StatusEntry> = Vec::new(),
        tab_bar_right_separator: String = " ".to_owned(),
        agent_panel_sort: AgentSort = AgentSort::Spaces,
        agent_panel_scope: AgentScope = AgentScope::All,
        agent_panel_header: AgentHeader = AgentHeader::Sort,
        status_indicators: Indicators = Indicators::Dots,
        accent: Option<Paint> = None,
        window_title: String = "{hostname}: {workspace}".to_owned(),
        sidebar: Sidebar = Sidebar::default(),
        toast: Toast = Toast::default(),
        sound: Sound = Sound::default(),
    }
}
