//! `zynk run`, and the flags that say where a new pane goes.

use clap::Args;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::pane::PaneClose;
use zynk_protocol::calls::team::{RunStart, RunWait, Side};
use zynk_protocol::layout::Axis;

use super::output::{self, Failure, Outcome};
use super::{Target, one_of};
use crate::connect::unexpected;

#[derive(Args)]
pub(super) struct Placement {
    /// The folder to start in [default: the current one, or on another node that of its focused pane]
    #[arg(long, value_name = "PATH")]
    pub(super) cwd: Option<String>,
    /// What to call it
    #[arg(long)]
    pub(super) name: Option<String>,
    /// Split your pane this way [default: right, or a new tab from outside a pane]
    #[arg(long, group = "place", value_parser = one_of!(Axis))]
    direction: Option<Axis>,
    /// Float above the tab
    #[arg(long, group = "place")]
    floating: bool,
    /// Open a new tab
    #[arg(long, group = "place")]
    tab: bool,
}

impl Placement {
    pub(super) fn side(&self) -> Option<Side> {
        self.direction.map(Side::from).or(self.floating.then_some(Side::Floating)).or(self.tab.then_some(Side::Tab))
    }
}

#[derive(Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    place: Placement,
    /// Join the words, and run them as a script of this shell
    #[arg(long, value_name = "SHELL", num_args = 0..=1, require_equals = true, default_missing_value = "sh")]
    shell: Option<String>,
    /// Print the output when it has ended, close its pane, and exit with its code
    #[arg(long)]
    wait: bool,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub(super) fn run(to: &Target, RunArgs { place, shell, wait, command }: RunArgs) -> Outcome {
    let (side, cwd) =
        (place.side(), to.folder(place.cwd, None).or(to.current_folder().filter(|_| to.scope.node.is_none())));
    let start = RunStart { command, shell, cwd, name: place.name, side };
    if !wait {
        return to.envelope(&start);
    }
    let mut node = to.connect()?;
    let Reply::PaneInfo { pane } = node.call(&start)? else { return Err(unexpected().into()) };
    let ended = node.patient().call(&RunWait { pane_id: pane.pane_id.clone(), timeout_ms: None })?;
    let Reply::RunResult { exit_code, output: text, truncated } = ended else { return Err(unexpected().into()) };
    if truncated {
        output::note("The start of the output has left the pane's history; see `advanced.scrollback_lines`.");
    }
    output::print_inert(&text.lines().flat_map(|line| [line, "\n"]).collect::<String>())?;
    let _ = node.call::<Reply, _>(&PaneClose { pane_id: pane.pane_id });
    let unknown = || {
        zynk_protocol::Error::new("exit_unknown", "the keeper was replaced, so the exit code is lost")
            .next("judge by the output")
    };
    Err(Failure::Exit(exit_code.ok_or_else(unknown)? as u8))
}
