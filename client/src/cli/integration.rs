//! `zynk integration` and `zynk skill`.

use clap::Subcommand;
use serde_json::json;

use super::Json;
use super::output::{self, Outcome};
use crate::integration::{self, State};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Add zynk's hooks to an agent's settings, so that it reports its session, state and receipts
    Install { agent: String },
    /// Take them out again
    Uninstall { agent: String },
    /// Show which agents have them
    Status {
        /// Only those that should be installed again
        #[arg(long)]
        outdated_only: bool,
    },
}

pub(super) fn run(command: Command) -> Outcome {
    let (agent, install) = match command {
        Command::Install { agent } => (integration::agent(&agent)?, true),
        Command::Uninstall { agent } => (integration::agent(&agent)?, false),
        Command::Status { outdated_only } => {
            let rows = integration::agents()?.into_iter().filter_map(|agent| match agent.state() {
                Ok((state, _)) if outdated_only && state != State::Outdated => None,
                Ok((state, path)) => Some([agent.name, state.to_string(), path.display().to_string()]),
                Err(error) => Some([agent.name, "unreadable".to_owned(), error.message]),
            });
            return output::table(rows);
        }
    };
    let changed = agent.set_installed(install)?;
    let (name, state) = (&agent.name, if install { "installed" } else { "not installed" });
    changed.iter().try_for_each(|path| output::print_inert(&format!("changed {}\n", path.display())))?;
    if install && !changed.is_empty() {
        output::note(agent.note().unwrap_or("It takes effect when the agent is next started."));
    }
    output::print(&format!("the integration for {name} is {state}\n"))
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum SkillCommand {
    /// Save the skill where an agent finds it
    Install {
        #[arg(required_unless_present = "all")]
        agent: Option<String>,
        /// For every agent that has a settings folder here
        #[arg(long, conflicts_with = "agent")]
        all: bool,
        /// Replace a file that differs
        #[arg(long)]
        force: bool,
    },
    /// Show which agents have it
    Status {
        agent: Option<String>,
        #[command(flatten)]
        format: Json,
    },
}

pub(super) fn run_skill(command: SkillCommand) -> Outcome {
    let (SkillCommand::Install { agent: name, .. } | SkillCommand::Status { agent: name, .. }) = &command;
    let agents = match name {
        Some(name) => vec![integration::agent(name)?],
        None => integration::agents()?.into_iter().filter(|agent| agent.skill_path().is_some()).collect(),
    };
    match command {
        SkillCommand::Install { all, force, .. } => {
            let mut agents = agents.iter().filter(|agent| !all || agent.is_present());
            agents.try_for_each(|agent| {
                output::print_inert(&format!("installed {}\n", agent.install_skill(force)?.display()))
            })
        }
        SkillCommand::Status { format, .. } => {
            let row = |agent: &integration::Agent| {
                agent
                    .skill_state()
                    .map(|(state, path)| [agent.name.clone(), state.to_string(), path.display().to_string()])
            };
            let rows = agents.iter().map(row).collect::<Result<Vec<_>, _>>()?;
            let objects =
                rows.iter().map(|[agent, state, path]| json!({ "agent": agent, "state": state, "path": path }));
            if format.json {
                output::json(&json!({ "skills": objects.collect::<Vec<_>>() }))
            } else {
                output::table(rows)
            }
        }
    }
}
