//! What scripts have posted for display on a pane or a workspace, with its limits and lifetimes. It does no IO.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use zynk_protocol::calls::report::TokenPatch;
use zynk_protocol::topology::{AgentStatus, Metadata};
use zynk_protocol::{Error, Result, text};

const MAX_PATCH: usize = 16;
const MAX_TOKENS: usize = 32;
const MAX_SOURCES: usize = 32;
const MAX_TTL_MS: u64 = 86_400_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Slot {
    Title,
    DisplayAgent,
    StateLabel(AgentStatus),
    Token(String),
}

fn is_word(word: &str, limit: usize, marks: &str) -> bool {
    (1..=limit).contains(&word.len()) && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// A report whose form has been checked.
pub(crate) struct Post {
    source: String,
    seq: Option<u64>,
    ttl: Option<Duration>,
    pub(crate) changes: Vec<(Slot, Option<String>)>,
}

impl Post {
    pub(crate) fn new(source: &str, tokens: TokenPatch, seq: Option<u64>, ttl_ms: Option<u64>) -> Result<Self> {
        let refusal = if !is_word(source.trim(), 80, ":._-") {
            Error::new("invalid_metadata_source", "a source is 1 to 80 letters, digits, `:`, `.`, `_` or `-`")
        } else if tokens.len() > MAX_PATCH || !tokens.keys().all(|key| is_word(key, 32, "_-")) {
            Error::new(
                "invalid_metadata_token",
                "a report has at most 16 tokens, named by 1 to 32 letters, digits, `_` or `-`",
            )
        } else if ttl_ms.is_some_and(|ttl| !(1..=MAX_TTL_MS).contains(&ttl)) {
            Error::new("invalid_metadata_ttl", format!("a lifetime is from 1 to {MAX_TTL_MS} ms"))
        } else {
            let changes = tokens.into_iter().map(|(key, value)| (Slot::Token(key), value)).collect();
            return Ok(Self { source: source.trim().to_owned(), seq, ttl: ttl_ms.map(Duration::from_millis), changes });
        };
        Err(refusal)
    }
}

/// The last number that each source gave.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Sequences(BTreeMap<String, u64>);

impl Sequences {
    /// Whether a report is news. If so, its number is taken.
    pub(crate) fn advance(&mut self, source: &str, seq: Option<u64>) -> Result<bool> {
        match (seq, self.0.get(source)) {
            (None, _) => Ok(true),
            (Some(seq), Some(last)) if seq <= *last => Ok(false),
            (_, None) if self.0.len() >= MAX_SOURCES => Err(Error::new(
                "metadata_sequence_source_limit",
                format!("at most {MAX_SOURCES} sources may number their reports"),
            )),
            (Some(seq), _) => {
                self.0.insert(source.to_owned(), seq);
                Ok(true)
            }
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Board {
    values: BTreeMap<Slot, (String, Option<Instant>)>,
    sequences: Sequences,
}

impl Board {
    /// All or nothing. Returns whether a value or a lifetime changed.
    pub(crate) fn post(&mut self, post: Post, now: Instant) -> Result<bool> {
        let mut after = self.clone();
        if !after.sequences.advance(&post.source, post.seq)? {
            return Ok(false);
        }
        for (slot, value) in post.changes {
            match text::line(value.unwrap_or_default().trim(), 80).trim() {
                "" => after.values.remove(&slot),
                value => after.values.insert(slot, (value.to_owned(), post.ttl.map(|ttl| now + ttl))),
            };
        }
        if after.values.keys().filter(|slot| matches!(slot, Slot::Token(_))).count() > MAX_TOKENS {
            return Err(Error::new("metadata_token_limit", format!("at most {MAX_TOKENS} tokens are kept"))
                .next("clear some first"));
        }
        Ok(std::mem::replace(self, after).values != self.values)
    }

    /// Returns whether anything expired.
    pub(crate) fn expire(&mut self, now: Instant) -> bool {
        self.values.extract_if(.., |_, (_, until)| until.is_some_and(|until| until <= now)).count() > 0
    }

    pub(crate) fn due(&self) -> Option<Instant> {
        self.values.values().filter_map(|(_, until)| *until).min()
    }

    pub(crate) fn metadata(&self) -> Metadata {
        let mut metadata = Metadata::default();
        for (slot, (value, _)) in self.values.clone() {
            match slot {
                Slot::Title => metadata.title.replace(value),
                Slot::DisplayAgent => metadata.display_agent.replace(value),
                Slot::StateLabel(status) => metadata.state_labels.insert(status, value),
                Slot::Token(key) => metadata.tokens.insert(key, value),
            };
        }
        metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(keys: impl IntoIterator<Item = u32>, value: &str, seq: Option<u64>, ttl_ms: Option<u64>) -> Post {
        let tokens = keys.into_iter().map(|key| (format!("k{key}"), Some(value.to_owned()))).collect();
        Post::new("user:build", tokens, seq, ttl_ms).expect("a report")
    }

    #[test]
    fn a_stale_report_changes_nothing_and_a_lifetime_ends() {
        let (mut board, now) = (Board::default(), Instant::now());
        assert_eq!(board.post(post([1], " \x1bready ", Some(1), Some(50)), now), Ok(true));
        assert_eq!(board.post(post([1], "old", Some(1), None), now), Ok(false));
        assert_eq!(board.metadata().tokens["k1"], "ready");
        assert!(board.expire(board.due().expect("a lifetime")) && board.metadata().tokens.is_empty());
    }

    #[test]
    fn a_report_past_the_limit_spends_no_sequence_number() {
        let (mut board, now) = (Board::default(), Instant::now());
        [0..16, 16..32].into_iter().for_each(|keys| assert_eq!(board.post(post(keys, "x", None, None), now), Ok(true)));
        assert!(board.post(post([0, 32], "y", Some(5), None), now).is_err());
        assert_eq!(board.post(post([0], "y", Some(5), None), now), Ok(true));
    }
}
