//! Nodes, sessions and the participants of the mesh.

use serde::{Deserialize, Serialize};

use crate::ids::{Incarnation, NodeId, TerminalId};
use crate::link::Route;
use crate::log::Role;
use crate::shapes::objects;
use crate::topology::{AgentSession, AgentStatus};
use crate::words;

words! {
    Presence {
        Online = "online",
        Offline = "offline",
    }
}

objects! {
    pub struct Capabilities {
        pub live_handoff: bool,
        pub detached_server_daemon: bool,
    }

    pub struct SessionInfo {
        pub name: String,
        pub default: bool,
        pub running: bool,
        pub socket_path: String,
        pub session_dir: String,
        pub workspace_count: usize,
    }

    pub struct TicketInfo {
        pub id: String,
        pub role: Role,
        pub expires_at: jiff::Timestamp,
        pub uses_left: u32,
        pub to: Vec<String>,
        /// How many guests it has now.
        pub guests: u32,
    }

    pub struct SshKey { pub fingerprint: String, pub algorithm: String, pub comment: String, pub read_only: bool, }

    pub struct Finding {
        pub node: String,
        /// `ok`, `note` or `problem`.
        pub level: String,
        pub text: String,
        pub next: Option<String>,
    }

    pub struct Detected {
        pub agent: String,
        pub source: String,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NodeStatus {
    pub name: String,
    pub id: NodeId,
    /// The process that runs the actors.
    pub pid: u32,
    pub keeper_pid: u32,
    pub version: String,
    pub socket: String,
    pub listen: Option<String>,
    pub home: String,
    pub started_at: jiff::Timestamp,
    pub panes: usize,
    /// How many async tasks are alive. A number that only grows is a leak.
    pub tasks: usize,
    pub peers: usize,
    pub peers_online: usize,
    /// Why the last write to the store failed, until one succeeds.
    pub store_error: Option<String>,
    /// Why nothing is typed into agents at present.
    pub delivery_paused: Option<String>,
    /// What else has gone wrong, by topic.
    #[serde(default)]
    pub troubles: std::collections::BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NodeInfo {
    pub name: String,
    pub id: NodeId,
    pub role: Role,
    pub status: Presence,
    pub route: Option<Route>,
    /// The first member on a relayed route.
    pub via: Option<String>,
    pub rtt_ms: Option<f64>,
    /// How many of this node's log entries it lacks, as far as it has said since this node started.
    pub behind: Option<u64>,
    /// Why the last try to reach it failed.
    pub problem: Option<String>,
    pub version: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ParticipantInfo {
    pub name: Option<String>,
    pub node: String,
    pub address: String,
    pub online: bool,
    pub agent: Option<String>,
    pub authoritative: bool,
    pub detected: Option<Detected>,
    pub pane_id: Option<String>,
    pub terminal_id: Option<TerminalId>,
    pub workspace_id: Option<String>,
    pub tab_id: Option<String>,
    pub agent_status: AgentStatus,
    pub agent_session: Option<AgentSession>,
    pub cwd: Option<String>,
    pub waiting_messages: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WhoAmI {
    #[serde(flatten)]
    pub participant: ParticipantInfo,
    pub identity_verification: String,
    pub runtime_session_id: Incarnation,
    pub socket_namespace: String,
}
