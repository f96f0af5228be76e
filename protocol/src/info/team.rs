//! Definitions, runs, past sessions, projects and worktrees.

use jiff::Timestamp;

use crate::ids::RunId;
use crate::shapes::objects;
use crate::words;

words! {
    RunStatus {
        Running = "running",
        Completed = "completed",
        Failed = "failed",
    }
}

objects! {
    pub struct DefinitionInfo {
        pub name: String,
        pub description: String,
        pub kind: String,
        /// `user` or `project`.
        pub scope: String,
        pub path: String,
    }

    pub struct RunInfo {
        pub run_id: RunId,
        pub status: RunStatus,
        /// The child's address.
        pub agent: String,
        pub parent: String,
        /// The task's first line.
        pub task: String,
        /// On the node that answers.
        pub folder: String,
        pub started_at: Timestamp,
        pub ended_at: Option<Timestamp>,
        /// Only in the answer to a handoff that waited.
        pub result: Option<String>,
        /// Paths within the folder's `artifacts`.
        pub artifacts: Vec<String>,
        /// Those that were too large, too many or no regular files, and stay on the child's node.
        pub left_behind: Vec<String>,
    }

    #[derive(PartialEq)]
    pub struct PastSession {
        /// With `@NODE`, what `agent.resume` takes.
        pub session: String,
        pub node: String,
        pub agent: String,
        pub name: Option<String>,
        pub title: Option<String>,
        pub cwd: Option<String>,
        /// The session of the agent that started it.
        pub parent: Option<String>,
        pub depth: usize,
        pub seen_at: Timestamp,
    }

    #[derive(PartialEq)]
    pub struct Project {
        pub title: String,
        #[serde(default)]
        pub description: String,
        #[serde(default)]
        pub context: String,
    }

    pub struct WorktreeInfo {
        pub path: String,
        pub branch: Option<String>,
        pub is_bare: bool,
        pub is_detached: bool,
        pub is_prunable: bool,
        pub is_linked_worktree: bool,
        pub open_workspace_id: Option<String>,
        pub label: String,
    }

    pub struct WorktreeSource {
        pub repo_key: String,
        pub repo_name: String,
        pub repo_root: String,
        pub source_checkout_path: String,
        pub source_workspace_id: Option<String>,
    }
}
