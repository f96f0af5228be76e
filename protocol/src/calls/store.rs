//! Care of the store: calls on a running node, and chores that need none.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::calls;
use super::message::Filters;

/// The first argument with which a client has a [`Chore`] done. The chore follows as JSON, and a response line is printed.
pub const CHORE_ROLE: &str = "--as-store";

/// These must work when a node cannot start.
#[derive(Serialize, Deserialize)]
pub enum Chore {
    Status,
    Check,
    Backup(PathBuf),
    /// Readies a backup, which the node takes up at its next start.
    Restore(PathBuf),
    /// Sets a store of zynk 3.2 aside, and tells where it is.
    Adopt,
}

calls! {
    /// Messages in order of arrival, a page at a time.
    "db.export" Member Export {
        filters: Filters = default,
        /// The `next_page` of the page before.
        page: Option<i64>,
    }
    /// Copies what is new in a store of zynk 3.2, which is only read.
    "db.import" Local Import {
        path: String,
    }
    /// Builds the search indexes again.
    "db.reindex" Control Reindex {
        /// Drops the embeddings too.
        embeddings: bool = default,
    }
}
