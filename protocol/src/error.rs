//! The one error that crosses every interface: a code for programs, a cause and a next step for people.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Error {
    pub fn new(code: &str, message: impl Display) -> Self {
        Self { code: code.to_owned(), message: message.to_string(), next: None }
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn next(mut self, step: impl Display) -> Self {
        self.next = Some(step.to_string());
        self
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new("internal_error", cause).next("see `zynk node logs`")
    }

    /// `what` is `workspace`, `tab`, `pane` or `agent`.
    pub fn not_found(what: &str, id: impl Display) -> Self {
        Self::new(&format!("{what}_not_found"), format!("there is no {what} {id}"))
            .next(format!("list them with `zynk {what} list`"))
    }

    pub fn read_only() -> Self {
        Self::new("forbidden", "this access is read-only").next("ask for a key without `--read-only`")
    }

    pub fn invalid_params(cause: impl Display) -> Self {
        Self::new("invalid_params", cause)
    }
}
