//! Calls with which agents run commands and other agents.

use serde::{Deserialize, Serialize};

use super::calls;
use crate::ids::RunId;
use crate::info::team::Project;
use crate::layout::Axis;
use crate::topology::Parent;
use crate::words;

words! {
    /// Whose folders a definition may come from.
    #[derive(Default)]
    DefinitionScope {
        #[default]
        User = "user",
        Project = "project",
        Both = "both",
    }
}

words! {
    /// Where a new pane goes. The default is to the right of the caller's pane, or else a tab.
    Side {
        Right = "right",
        Down = "down",
        Floating = "floating",
        Tab = "tab",
    }
}

impl From<Axis> for Side {
    fn from(axis: Axis) -> Self {
        if axis == Axis::Right { Self::Right } else { Self::Down }
    }
}

/// An agent to start.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Child {
    /// A kind, or a definition, which may start with `user:`, `project:`, `proj:` or `both:`.
    pub agent: String,
    pub scope: DefinitionScope,
    /// A person has agreed to run a definition that comes from a project.
    pub allow_project: bool,
    /// Its address. A number is added if that is taken.
    pub name: Option<String>,
    pub cwd: Option<String>,
    /// From here up, the project's definitions are looked for.
    pub caller_cwd: Option<String>,
    pub side: Option<Side>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    /// Lets an agent's child change files.
    pub write: bool,
    /// It works in a new git worktree on this branch, or if empty, on one that is named after it.
    pub worktree: Option<String>,
}

/// What an agent is started with. One that its kind has no way to take is an error.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Settings {
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub tools: Option<Vec<String>>,
    pub system_prompt: Option<String>,
    /// This one holds only where the kind has such a mode.
    pub read_only: bool,
}

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Assignment {
    pub run_id: RunId,
    pub parent: String,
    pub task: String,
    pub context: String,
}

calls! {
    /// Runs a command in a new pane, which stays when it has ended.
    "run.start" Control RunStart {
        command: Vec<String>,
        /// This shell runs the words, joined, as a script.
        shell: Option<String>,
        cwd: Option<String>,
        name: Option<String>,
        side: Option<Side>,
    }
    /// Answers with the exit code and the output of a pane that `run.start` opened.
    "run.wait" Control RunWait {
        pane_id: String,
        timeout_ms: Option<u64>,
    }
    "agent.definitions" Control Definitions {
        cwd: Option<String>,
    }
    /// Starts an agent, on the request's node if it names one, and sends it the task from the caller.
    "agent.spawn" Local Spawn {
        child: Child,
        task: Option<String>,
    }
    /// The same, as a run with a folder and a result. A result that is not waited for comes as a message.
    "agent.handoff" Local Handoff {
        child: Child,
        task: String,
        context: Option<String>,
        /// How long to wait for the result. It is not waited for without this.
        wait_ms: Option<u64>,
    }
    /// The part of `agent.spawn` that happens on the child's node.
    "agent.launch" Control Launch {
        kind: String,
        name: String,
        cwd: Option<String>,
        side: Option<Side>,
        worktree: Option<String>,
        settings: Settings = default,
        parent: Option<Parent>,
        /// The caller sends the workspace's project along with a task.
        has_task: bool = default,
        assignment: Option<Assignment>,
    }
    /// The runs that this node has started or hosts.
    "agent.runs" Control Runs {}
    /// Answers when the run has ended, with the files of its folder.
    "agent.run_files" Control RunFiles {
        run_id: RunId,
    }
    /// Adds a text file to the artifacts of the run that the caller is working on.
    "agent.run_artifact" Local RunArtifact {
        name: String,
        text: String,
    }
    /// Has an agent summarise its conversation, once it is idle.
    "agent.compact" Control Compact {
        target: String,
        focus: Option<String>,
        timeout_ms: Option<u64>,
    }
    /// The agent sessions that this node has seen, the latest first.
    "agent.sessions" Control Sessions {}
    /// Those of every node that can be reached, with children after their parents.
    "agent.history" Local History {
        filter: Option<String>,
    }
    /// Continues a session in a new tab, or goes to the pane in which it still runs.
    "agent.resume" Control Resume {
        target: String,
        focus: bool = default,
    }
    /// Attaches a project to a workspace, or with none, takes it off.
    "project.set" Control ProjectSet {
        workspace_id: Option<String>,
        project: Option<Project>,
    }
    "project.get" Control ProjectGet {
        workspace_id: Option<String>,
    }
}
