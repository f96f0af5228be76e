//! A script's choice of which agents the sidebar lists, and in what order.

use std::cmp::Ordering;

use serde_json::Value;

use crate::shapes::objects;
use crate::words;

words! {
    Known {
        Status = "status",
        WorkspaceId = "workspace_id",
        TabId = "tab_id",
        PaneId = "pane_id",
        Agent = "agent",
        Seen = "seen",
        StateChangeSeq = "state_change_seq",
        WorkspaceOrder = "workspace_order",
        TabOrder = "tab_order",
        PaneOrder = "pane_order",
        Attention = "attention",
    }
}

words! {
    #[derive(Default)]
    Order {
        #[default]
        Asc = "asc",
        Desc = "desc",
    }
}

objects! {
    #[serde(untagged, expecting = "a field's name, or {\"token\": NAME}")]
    pub enum Property {
        Known(Known),
        Token { token: String },
    }

    /// A value may be `{"context": "current_workspace_id"}` or `{"context": "current_tab_id"}`.
    #[serde(tag = "op", rename_all = "snake_case")]
    pub enum Filter {
        All { filters: Vec<Filter> },
        Any { filters: Vec<Filter> },
        Not { filter: Box<Filter> },
        Eq { field: Property, value: Value },
        In { field: Property, values: Vec<Value> },
        Exists { field: Property },
    }

    pub struct SortKey {
        pub field: Property,
        #[serde(default)]
        pub order: Order,
    }
}

impl Filter {
    /// `of` gives an agent's properties, and `here` those of the focused pane.
    pub fn admits(&self, of: &dyn Fn(&Property) -> Value, here: &dyn Fn(&Property) -> Value) -> bool {
        let is = |field, value: &Value| match value["context"]
            .as_str()
            .and_then(|name| name.strip_prefix("current_")?.parse().ok())
        {
            Some(known) => of(field) == here(&Property::Known(known)),
            None => of(field) == *value,
        };
        match self {
            Self::All { filters } => filters.iter().all(|filter| filter.admits(of, here)),
            Self::Any { filters } => filters.iter().any(|filter| filter.admits(of, here)),
            Self::Not { filter } => !filter.admits(of, here),
            Self::Eq { field, value } => is(field, value),
            Self::In { field, values } => values.iter().any(|value| is(field, value)),
            Self::Exists { field } => !of(field).is_null(),
        }
    }
}

impl SortKey {
    /// An agent that lacks the property comes last either way.
    pub fn compare(&self, a: &Value, b: &Value) -> Ordering {
        let order = (a.as_u64(), a.as_bool(), a.as_str()).cmp(&(b.as_u64(), b.as_bool(), b.as_str()));
        a.is_null().cmp(&b.is_null()).then(if self.order == Order::Desc { order.reverse() } else { order })
    }
}
