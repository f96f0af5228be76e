//! What is made from the definition of the command line: completions, man pages and the reference.

use clap::{Command, CommandFactory};
use clap_complete::env::{CompleteEnv, Shells};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use zynk_protocol::Error;
use zynk_protocol::calls::agent::Who;
use zynk_protocol::calls::node::NodeList;
use zynk_protocol::calls::{Call, Reply};
use zynk_protocol::home::Home;

use super::Cli;
use super::output::{self, Outcome};
use crate::connect::Connection;

/// Set by a shell that asks for completions.
const ASKING: &str = "ZYNK_COMPLETE";
pub(super) const SHELLS: [&str; 5] = ["bash", "elvish", "fish", "powershell", "zsh"];

/// With the examples, and every command that is otherwise defined only when it is used.
pub(super) fn whole() -> Command {
    let mut command = Cli::command();
    command.build();
    super::examples::added_to(command, "")
}

/// A node that does not answer at once offers nothing.
fn names(call: &impl Call) -> Vec<CompletionCandidate> {
    let ask = |home| {
        Connection::open(&home, Default::default())?.within(Some(std::time::Duration::from_millis(300))).call(call)
    };
    let names = match Home::from_env().and_then(ask) {
        Ok(Reply::ZynkWhoResult { participants, .. }) => participants.into_iter().map(|agent| agent.address).collect(),
        Ok(Reply::NodeList { nodes }) => nodes.into_iter().map(|node| node.name).collect(),
        _ => Vec::new(),
    };
    names.into_iter().map(CompletionCandidate::new).collect()
}

fn with_names(command: Command) -> Command {
    let offer = |arg: clap::Arg| match arg.get_id().as_str() {
        "target" => arg.add(ArgValueCandidates::new(|| names(&Who {}))),
        "node" | "remote" => arg.add(ArgValueCandidates::new(|| names(&NodeList {}))),
        _ => arg,
    };
    command.mut_args(offer).mut_subcommands(with_names)
}

/// Ends the process if a shell is asking.
pub(super) fn complete_if_asked() {
    CompleteEnv::with_factory(|| with_names(whole())).var(ASKING).complete();
}

pub(super) fn completion(shell: &str) -> Outcome {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let shell = shells.completer(shell).ok_or_else(|| output::usage("there are no completions for that shell"))?;
    shell.write_registration(ASKING, "zynk", "zynk", "zynk", &mut script).map_err(Error::internal)?;
    output::print(&String::from_utf8_lossy(&script))
}

fn rows(command: &Command, path: &str) -> String {
    let word = |arg: &clap::Arg| {
        let choices: Vec<_> = arg.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
        let name = arg
            .get_value_names()
            .and_then(<[_]>::first)
            .map_or(arg.get_id().as_str().to_uppercase(), ToString::to_string);
        let value = Some(if choices.is_empty() || choices.len() > 6 { name } else { choices.join("\\|") })
            .filter(|_| arg.get_action().takes_values());
        let more = if matches!(arg.get_action(), clap::ArgAction::Append) { "..." } else { "" };
        let word =
            arg.get_long().map(|long| format!("--{long}")).into_iter().chain(value).collect::<Vec<_>>().join(" ")
                + more;
        if arg.is_required_set() { word } else { format!("[{word}]") }
    };
    let row = |inner: &Command| {
        let path = format!("{path}{} ", inner.get_name());
        let arguments =
            inner.get_arguments().filter(|arg| !arg.is_hide_set() && !arg.is_global_set() && arg.get_id() != "help");
        let usage = format!("{path}{}", arguments.map(word).collect::<Vec<_>>().join(" "));
        if inner.has_subcommands() {
            rows(inner, &path)
        } else {
            format!("| `{}` | {} |\n", usage.trim_end(), inner.get_about().unwrap_or_default())
        }
    };
    command.get_subcommands().filter(|inner| !inner.is_hide_set() && inner.get_name() != "help").map(row).collect()
}

/// `help` repeats the commands beside it, each of which would get a second page.
fn without_help(command: Command) -> Command {
    command.mut_subcommands(|inner| if inner.get_name() == "help" { inner.hide(true) } else { without_help(inner) })
}

pub(super) fn manual(man: Option<std::path::PathBuf>) -> Outcome {
    let Some(folder) = man else {
        let head = "# Commands\n\n`zynk manual` prints this page. Each command takes `--node`, `--session` and `--help`.\n\n| Command | Does |\n|---|---|\n";
        return output::print(&format!("{head}{}", rows(&whole(), "")));
    };
    let written =
        std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(without_help(whole()), &folder));
    Ok(written.map_err(|cause| Error::new("io_error", format!("cannot write to {}: {cause}", folder.display())))?)
}
