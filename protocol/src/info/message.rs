//! Messages, and the outcome of sending one.

use jiff::Timestamp;

use crate::ids::{ConversationId, Incarnation, MessageId, TerminalId};
use crate::message::{Mode, Reason, Status};
use crate::shapes::objects;

objects! {
    #[derive(Default)]
    pub struct PartyInfo {
        pub address: Option<String>,
        pub node: Option<String>,
        pub name: Option<String>,
        pub agent: Option<String>,
        pub pane: Option<String>,
        pub terminal_id: Option<TerminalId>,
        pub workspace: Option<String>,
        pub tab: Option<String>,
        pub cwd: Option<String>,
        pub branch: Option<String>,
        pub git_sha: Option<String>,
        pub identity_verification: Option<String>,
    }

    pub struct Proof {
        pub proof_source: String,
    }

    pub struct Sent {
        pub message_id: MessageId,
        pub conversation_id: Option<ConversationId>,
        pub conversation_seq: Option<u64>,
        pub body_hash: Option<String>,
        pub runtime_session_id: Option<Incarnation>,
        pub socket_namespace: Option<String>,
        pub from: PartyInfo,
        pub to: PartyInfo,
        pub target_resolution: String,
        pub r#type: Option<String>,
        pub deliver: Option<Mode>,
        pub delivery_status: Status,
        pub reason: Option<Reason>,
        /// Why it failed, or why the submit key was withheld.
        pub cause: Option<String>,
        pub proof: Option<Proof>,
        pub submitted_at: Option<Timestamp>,
        pub next: String,
    }

    pub struct MessageInfo {
        pub message_id: MessageId,
        pub conversation_id: ConversationId,
        pub conversation_seq: u64,
        pub derived_parent_id: Option<MessageId>,
        pub r#type: Option<String>,
        /// An address that reads the same on every node.
        pub from: String,
        pub to: String,
        pub from_verified: bool,
        pub from_terminal_id: Option<TerminalId>,
        pub workspace_id: Option<String>,
        pub tab_id: Option<String>,
        pub branch: Option<String>,
        pub cwd: Option<String>,
        pub created_at: Timestamp,
        /// Left out of search results, and once it is forgotten.
        pub body: Option<String>,
        pub trace_id: Option<String>,
        pub deliver: Mode,
        pub delivery_status: Status,
        pub reason: Option<Reason>,
        pub cause: Option<String>,
    }

    pub struct Step {
        pub status: Status,
        pub reason: Option<Reason>,
        pub cause: Option<String>,
        pub at: Timestamp,
    }

    pub struct Hit {
        #[serde(flatten)]
        pub message: MessageInfo,
        pub score: f64,
        pub matched_modes: Vec<String>,
        pub bm25_rank: Option<usize>,
        pub vector_rank: Option<usize>,
        /// The cosine between the query and the nearest part of the message.
        pub similarity: Option<f64>,
        pub snippet: Option<String>,
        /// Where the matching words start and end in the snippet, in bytes.
        pub highlights: Vec<(usize, usize)>,
    }

    pub struct VectorIndex {
        /// Whether every message is embedded.
        pub ready: bool,
        pub pending_jobs: u64,
        pub model_id: String,
        /// Why search by meaning does not work: `model_off`, `model_missing` or `model_failed`.
        pub error: Option<crate::Error>,
    }

    pub struct Exported {
        #[serde(flatten)]
        pub message: MessageInfo,
        pub history: Vec<Step>,
        /// The rows that zynk 3.2 had for it.
        pub imported: Option<serde_json::Value>,
    }

    pub struct StoreStatus {
        pub path: String,
        pub format: u32,
        pub bytes: u64,
        pub messages: u64,
        pub queued: u64,
        pub log_entries: u64,
        pub not_embedded: u64,
    }
}
