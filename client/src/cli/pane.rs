//! `zynk pane`.

use clap::{ArgGroup, Args, Subcommand};
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::pane::*;
use zynk_protocol::layout::{Axis, Direction};
use zynk_protocol::screen::{Format, Source};
use zynk_protocol::topology::{Length, RightClick};

use super::output::{self, Failure, Outcome};
use super::{Focus, Target, one_of, send};
use crate::connect::unexpected;

// With none of these, the focused pane is meant. A doc comment here would replace the help of each command.
#[derive(Args)]
#[group(multiple = false)]
pub(super) struct Which {
    /// The pane [default: the focused one]
    id: Option<String>,
    /// The pane, as an option
    #[arg(long, value_name = "ID")]
    pane: Option<String>,
    /// The pane in which this command runs
    #[arg(long)]
    current: bool,
}

impl Which {
    pub(super) fn resolve(self, to: &Target) -> Result<Option<String>, Failure> {
        if !self.current {
            return Ok(self.id.or(self.pane));
        }
        match to.call(&PaneCurrent {}).map_err(Failure::envelope::<PaneCurrent>)? {
            Reply::PaneCurrent { pane } => Ok(Some(pane.pane_id)),
            _ => Err(unexpected().into()),
        }
    }

    fn required(self, to: &Target) -> Result<String, Failure> {
        self.resolve(to)?.ok_or_else(|| output::usage("name a pane, or use `--current`"))
    }
}

#[derive(Args)]
pub(super) struct Toward {
    #[command(flatten)]
    which: Which,
    /// Which side
    #[arg(long, value_parser = one_of!(Direction))]
    direction: Direction,
}

#[derive(Args)]
pub(super) struct Span {
    /// visible, recent, recent-unwrapped or detection
    #[arg(long, default_value = "recent", value_parser = |word: &str| word.replace('-', "_").parse::<Source>())]
    pub(super) source: Source,
    /// The last N lines [default: 80]
    #[arg(long, value_name = "N")]
    pub(super) lines: Option<usize>,
}

#[derive(Args)]
pub(super) struct Styling {
    /// Plain text, or with its colours
    #[arg(long, default_value = "text", value_parser = one_of!(Format))]
    format: Format,
    /// The same as --format ansi
    #[arg(long, alias = "raw")]
    ansi: bool,
}

impl Styling {
    pub(super) fn format(&self) -> Format {
        if self.ansi { Format::Ansi } else { self.format }
    }
}

#[derive(Args)]
pub(super) struct Program {
    /// Its folder [default: that of the pane it is opened from]
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
    #[command(flatten)]
    focus: Focus,
    /// What to run in place of the shell
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("to").required(true).args(["tab", "new_tab", "new_workspace"])))]
pub(super) struct MoveArgs {
    id: String,
    /// Into this tab
    #[arg(long, value_name = "ID", requires = "split")]
    tab: Option<String>,
    /// With --tab: on which side of the target pane
    #[arg(long, value_parser = one_of!(Axis))]
    split: Option<Axis>,
    /// With --tab: beside this pane [default: the tab's focused one]
    #[arg(long, value_name = "ID")]
    target_pane: Option<String>,
    /// With --tab: the share that the target pane keeps
    #[arg(long)]
    ratio: Option<f32>,
    /// Into a new tab
    #[arg(long)]
    new_tab: bool,
    /// With --new-tab: in this workspace
    #[arg(long, value_name = "ID")]
    workspace: Option<String>,
    /// Into a new workspace
    #[arg(long)]
    new_workspace: bool,
    /// The label of the new tab or workspace
    #[arg(long)]
    label: Option<String>,
    /// With --new-workspace: the label of its tab
    #[arg(long)]
    tab_label: Option<String>,
    #[command(flatten)]
    focus: Focus,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the panes
    List {
        /// Only those of this workspace
        #[arg(long, value_name = "ID")]
        workspace: Option<String>,
    },
    /// Show one pane
    Get(Which),
    /// Show the pane in which this command runs
    Current,
    /// Open a pane beside another
    Split {
        #[command(flatten)]
        which: Which,
        /// Where the new pane goes
        #[arg(long, default_value = "right", value_parser = one_of!(Axis))]
        direction: Axis,
        /// The share that the old pane keeps [default: 0.5]
        #[arg(long)]
        ratio: Option<f32>,
        /// Who gets a right click
        #[arg(long, default_value = "zynk", value_parser = one_of!(RightClick))]
        right_click: RightClick,
        #[command(flatten)]
        program: Program,
    },
    /// Open a pane above the others
    Float {
        #[command(flatten)]
        which: Which,
        /// In columns, or as N% [default: 80%]
        #[arg(long)]
        width: Option<Length>,
        /// In rows, or as N% [default: 80%]
        #[arg(long)]
        height: Option<Length>,
        /// It keeps the keyboard until it closes
        #[arg(long)]
        popup: bool,
        #[command(flatten)]
        program: Program,
    },
    /// Close a pane, and end its program
    Close(Which),
    /// Enter the command that a pane ran before the node was stopped [default: this pane]
    Rerun(Which),
    /// Print a pane's text
    Read {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        span: Span,
        #[command(flatten)]
        styling: Styling,
    },
    /// Type a line and Enter. An agent gets it as a message
    Run(send::TypeArgs),
    /// Type text, with no Enter
    SendText(send::TypeArgs),
    /// Press keys, such as enter, esc, ctrl+c or a
    SendKeys {
        id: String,
        #[arg(required = true, allow_hyphen_values = true)]
        keys: Vec<String>,
    },
    /// Change a pane's label
    Rename {
        id: String,
        #[arg(required_unless_present = "clear")]
        label: Vec<String>,
        /// Remove the label
        #[arg(long, conflicts_with = "label")]
        clear: bool,
    },
    /// Move the focus to a pane, or to its neighbour
    Focus {
        #[command(flatten)]
        which: Which,
        /// To the neighbour on this side
        #[arg(long, value_parser = one_of!(Direction))]
        direction: Option<Direction>,
    },
    /// Show the geometry of a pane's tab
    Layout(Which),
    /// Show which edges of its tab a pane touches
    Edges(Which),
    /// Show the pane on one side of another
    Neighbor(Toward),
    /// Move a pane's border
    Resize {
        #[command(flatten)]
        toward: Toward,
        /// As a share of the split [default: 0.05]
        #[arg(long)]
        amount: Option<f32>,
    },
    /// Let a pane fill its tab, or end that
    Zoom {
        #[command(flatten)]
        which: Which,
        /// Zoom, or end the zoom [default]
        #[arg(long, group = "mode")]
        toggle: bool,
        /// Only zoom
        #[arg(long, group = "mode")]
        on: bool,
        /// Only end the zoom
        #[arg(long, group = "mode")]
        off: bool,
    },
    /// Exchange two panes of a tab
    Swap {
        #[command(flatten)]
        which: Which,
        /// With the neighbour on this side
        #[arg(long, value_parser = one_of!(Direction), required_unless_present = "target_pane")]
        direction: Option<Direction>,
        /// The first pane
        #[arg(long, value_name = "ID")]
        source_pane: Option<String>,
        /// The second pane
        #[arg(long, value_name = "ID")]
        target_pane: Option<String>,
    },
    /// Move a pane to another tab or workspace
    Move(MoveArgs),
    #[command(flatten)]
    Report(super::report::Command),
    /// Choose who gets a right click in a pane
    Input {
        #[command(flatten)]
        which: Which,
        /// zynk's menu, or the pane's program
        #[arg(long, value_parser = one_of!(RightClick))]
        right_click: RightClick,
    },
}

pub(super) fn run(to: &Target, command: Command) -> Outcome {
    match command {
        Command::List { workspace } => to.envelope(&PaneList { workspace_id: workspace }),
        Command::Get(which) => to.envelope(&PaneGet { pane_id: which.required(to)? }),
        Command::Report(command) => super::report::run(to, command),
        Command::Current => to.envelope(&PaneCurrent {}),
        Command::Split {
            which,
            direction,
            ratio,
            right_click,
            program: Program { cwd, focus: Focus { focus, .. }, command },
        } => {
            let target_pane_id = which.resolve(to)?;
            let cwd = to.folder(cwd, target_pane_id.as_deref());
            to.envelope(&PaneSplit {
                direction,
                workspace_id: None,
                target_pane_id,
                ratio,
                cwd,
                command,
                focus,
                right_click,
            })
        }
        Command::Float {
            which,
            width,
            height,
            popup,
            program: Program { cwd, focus: Focus { focus, .. }, command },
        } => {
            let target_pane_id = which.resolve(to)?;
            let cwd = to.folder(cwd, target_pane_id.as_deref());
            to.envelope(&PaneFloat { target_pane_id, cwd, command, width, height, popup, focus })
        }
        Command::Rerun(which) => {
            let current = which.id.is_none() && which.pane.is_none();
            to.silently(&PaneRerun { pane_id: Which { current, ..which }.required(to)? })
        }
        Command::Close(which) => to.envelope(&PaneClose { pane_id: which.required(to)? }),
        Command::Read { which, span: Span { source, lines }, styling } => {
            let read = to.call(&PaneRead { pane_id: which.required(to)?, source, lines, format: styling.format() });
            match read.map_err(Failure::envelope::<PaneRead>)? {
                Reply::PaneRead { read } => output::print(&read.text),
                _ => Err(unexpected().into()),
            }
        }
        Command::Run(args) => send::type_into(to, args, true),
        Command::SendText(args) => send::type_into(to, args, false),
        Command::SendKeys { id, keys } => to.silently(&SendKeys { pane_id: id, keys }),
        Command::Rename { id, label, clear } => {
            to.envelope(&PaneRename { pane_id: id, label: (!clear).then(|| label.join(" ")) })
        }
        Command::Focus { which, direction: None } => to.envelope(&PaneFocus { pane_id: which.required(to)? }),
        Command::Focus { which, direction: Some(direction) } => {
            to.envelope(&FocusDirection { pane_id: which.resolve(to)?, direction })
        }
        Command::Layout(which) => to.envelope(&PaneLayout { pane_id: which.resolve(to)? }),
        Command::Edges(which) => to.envelope(&PaneEdges { pane_id: which.resolve(to)? }),
        Command::Neighbor(Toward { which, direction }) => {
            to.envelope(&PaneNeighbor { pane_id: which.resolve(to)?, direction })
        }
        Command::Resize { toward: Toward { which, direction }, amount } => {
            to.envelope(&PaneResize { pane_id: which.resolve(to)?, direction, amount })
        }
        Command::Zoom { which, on, off, .. } => {
            let mode = [(on, Zoom::On), (off, Zoom::Off)]
                .into_iter()
                .find(|(asked, _)| *asked)
                .map_or(Zoom::Toggle, |(_, mode)| mode);
            to.envelope(&PaneZoom { pane_id: which.resolve(to)?, mode })
        }
        Command::Swap { which, direction, source_pane, target_pane } => to.envelope(&PaneSwap {
            pane_id: which.resolve(to)?,
            direction,
            source_pane_id: source_pane,
            target_pane_id: target_pane,
        }),
        Command::Move(args) => {
            let destination = match args.tab.zip(args.split) {
                Some((tab_id, split)) => {
                    Destination::Tab { tab_id, split, target_pane_id: args.target_pane, ratio: args.ratio }
                }
                None if args.new_tab => Destination::NewTab { workspace_id: args.workspace, label: args.label },
                None => Destination::NewWorkspace { label: args.label, tab_label: args.tab_label },
            };
            to.envelope(&PaneMove { pane_id: args.id, destination, focus: Some(!args.focus.no_focus) })
        }
        Command::Input { which, right_click } => {
            to.envelope(&PaneInputSet { pane_id: which.required(to)?, right_click })
        }
    }
}
