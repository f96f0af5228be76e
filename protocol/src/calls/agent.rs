//! Calls on agents. A target is a pane id, a terminal id, an agent's name, or a kind that only one agent has.

use serde::{Deserialize, Serialize};

use super::calls;
use crate::screen::{Format, Size, Source};
use crate::topology::AgentStatus;

#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Until {
    /// Empty means idle, done or blocked. `idle` is also met by `done`.
    #[serde(default)]
    pub until: Vec<AgentStatus>,
    pub timeout_ms: Option<u64>,
}

/// What a program wrote to a terminal of this size.
#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Recording {
    pub agent: String,
    pub output: String,
    pub size: Size,
}

calls! {
    "agent.list" Control AgentList {}

    "agent.get" Control AgentGet {
        target: String,
    }

    "agent.focus" Control AgentFocus {
        target: String,
    }

    /// Gives the pane an address, and declares its foreground program an agent unless that is a shell.
    "agent.rename" Control AgentRename {
        target: String,
        name: Option<String>,
    }

    "agent.read" Control AgentRead {
        target: String,
        source: Source = default,
        lines: Option<usize>,
        format: Format = default,
    }

    "agent.send_keys" Control AgentSendKeys {
        target: String,
        keys: Vec<String>,
    }

    /// Types the kind's command at a pane's shell prompt, and answers when the agent can take a message.
    "agent.start" Control AgentStart {
        name: String,
        kind: String,
        pane_id: String,
        args: Vec<String> = default,
        timeout_ms: Option<u64>,
    }
    /// Sends a message from the caller, and with `wait` answers when the turn that it started has ended.
    "agent.prompt" Local AgentPrompt {
        target: String,
        text: String,
        expected_terminal_id: Option<String>,
        wait: Option<Until>,
    }
    "agent.wait" Control AgentWait {
        target: String,
        until: Vec<AgentStatus> = default,
        timeout_ms: Option<u64>,
        /// Only the turn that this message starts counts.
        after_message: Option<String>,
    }
    "agent.explain" Control AgentExplain {
        target: Option<String>,
        recording: Option<Recording>,
    }
    /// Types the text as it is, with no Enter, and stores nothing.
    "agent.send" Control AgentSend {
        target: String,
        text: String,
    }
    /// Chooses and orders the agents that the sidebar lists.
    "agent.view.set" Control ViewSet {
        source: String,
        label: Option<String>,
        filter: Option<crate::view::Filter>,
        sort: Vec<crate::view::SortKey> = default,
    }
    /// With a source, only a view that it has set.
    "agent.view.clear" Control ViewClear {
        source: Option<String>,
    }
    "server.agent_manifests" Control Manifests {}
    "server.reload_agent_manifests" Control ReloadManifests {}
    "integration.install" Control IntegrationInstall {
        target: String,
    }
    "integration.uninstall" Control IntegrationUninstall {
        target: String,
    }
    /// Every agent of the mesh.
    "mesh.who" Reader Who {}

    "mesh.whoami" Own WhoAmI {}
}
