//! Following what happens on a node.

use super::calls;
use super::pane::Pattern;
use crate::screen::Source;
use crate::shapes::objects;
use crate::topology::AgentStatus;

objects! {
    /// Each id that is given must be one that the event is about.
    #[derive(Default)]
    pub struct Subscription {
        /// A kind, with a dot or an underscore after its first word. A `*` at the end stands for any rest.
        /// It may also be given as `event`.
        #[serde(default, alias = "event")]
        pub r#type: String,
        pub workspace_id: Option<String>,
        pub tab_id: Option<String>,
        pub pane_id: Option<String>,
        pub message_id: Option<String>,
        /// `idle` is also met by `done`.
        pub agent_status: Option<AgentStatus>,
        /// These three are for `pane.output_matched`.
        pub r#match: Option<Pattern>,
        pub source: Option<Source>,
        pub lines: Option<usize>,
    }
}

calls! {
    /// Turns the connection over to event lines, starting with those that match among the last 512.
    "events.subscribe" Control Subscribe {
        subscriptions: Vec<Subscription>,
        /// Starts after the event with this `seq` instead.
        after: Option<u64>,
        /// Answers with the session's snapshot, and starts exactly there.
        snapshot: bool = default,
    }
    /// Answers with the next event that matches. A status or an output that is already there counts.
    "events.wait" Control EventsWait {
        match_event: Subscription,
        timeout_ms: Option<u64>,
    }
}
