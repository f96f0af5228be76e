//! Identifiers. Each has its own type, and travels as the text that users see.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use data_encoding::HEXLOWER;
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result};

/// Bytes from the system's secure generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a random number generator");
    bytes
}

pub fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

macro_rules! serde_as_text {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

/// A position counted from one, written in bijective base 32: `1`..`9`, `A`..`Z`, `0`, `11`.
struct Counter(u32);

const DIGITS: &[u8; 32] = b"123456789ABCDEFGHJKMNPQRSTVWXYZ0";

impl Counter {
    fn parse(text: &str) -> Option<u32> {
        let push = |number: u32, digit| {
            let value = DIGITS.iter().position(|&known| known == digit)?;
            number.checked_mul(32)?.checked_add(value as u32 + 1)
        };
        text.bytes().try_fold(0, push).filter(|&number| number > 0)
    }
}

impl Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(rest) = self.0.checked_sub(1) else { return Ok(()) };
        write!(f, "{}{}", Counter(rest / 32), DIGITS[rest as usize % 32] as char)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkspaceId(pub u32);

impl Display for WorkspaceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "w{}", Counter(self.0))
    }
}

impl FromStr for WorkspaceId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = text.strip_prefix('w').and_then(Counter::parse);
        number.map(Self).ok_or_else(|| Error::not_found("workspace", text))
    }
}

macro_rules! numbered_in_workspace {
    ($name:ident, $mark:literal, $what:literal) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            pub workspace: WorkspaceId,
            pub number: u32,
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{}{}{}", self.workspace, $mark, Counter(self.number))
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let id = text.split_once($mark).and_then(|(workspace, number)| {
                    Some(Self { workspace: workspace.parse().ok()?, number: Counter::parse(number)? })
                });
                id.ok_or_else(|| Error::not_found($what, text))
            }
        }
    };
}

numbered_in_workspace!(TabId, ":t", "tab");
numbered_in_workspace!(PaneId, ":p", "pane");

macro_rules! random_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            /// Ids that one process makes are neighbours, so that they share the pages of an index. The random
            /// start keeps processes apart, and the random end keeps one id from being mistaken for the next.
            pub fn random() -> Self {
                static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| u64::from_be_bytes(random()).into());
                Self(NEXT.fetch_add(1 << 24, Ordering::Relaxed) ^ u64::from(u32::from_be_bytes(random()) >> 8))
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{}{:016x}", $prefix, self.0)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let digits = text.strip_prefix($prefix).filter(|digits| digits.len() == 16);
                let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
                number.map(Self).ok_or_else(|| {
                    Error::invalid_params(format!("{text} is not `{}` and 16 hex digits", $prefix))
                })
            }
        }
    };
}

random_id!(
    /// A running terminal. It keeps this id when its pane moves to another workspace.
    TerminalId, "term_"
);
random_id!(RunId, "run_");
random_id!(MessageId, "msg_");
random_id!(ConversationId, "conv_");
random_id!(
    /// One run of a node. Each run writes a log of its own, so a restored backup cannot fork one.
    Incarnation, "rt_"
);

/// A node is its Ed25519 public key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub [u8; 32]);

impl NodeId {
    /// Enough of the key to tell nodes of one name apart.
    pub fn short(&self) -> String {
        HEXLOWER.encode(&self.0[..4])
    }
}

impl Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        HEXLOWER.encode_write(&self.0, f)
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl Serialize for NodeId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for NodeId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(Self);
        }
        let bytes = HEXLOWER.decode(String::deserialize(deserializer)?.as_bytes()).ok();
        let key = bytes.and_then(|bytes| bytes.try_into().ok());
        key.map(Self).ok_or_else(|| serde::de::Error::custom("a node id is 64 hex digits"))
    }
}

macro_rules! schema_as_text {
    ($($name:ty),*) => {$(
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    )*};
}

schema_as_text!(TerminalId, MessageId, ConversationId, Incarnation, RunId, NodeId);
serde_as_text!(WorkspaceId, TabId, PaneId, TerminalId, MessageId, ConversationId, Incarnation, RunId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_skip_letters_that_look_like_digits() {
        let written = [1, 9, 10, 18, 32, 33].map(|number| WorkspaceId(number).to_string());
        assert_eq!(written, ["w1", "w9", "wA", "wJ", "w0", "w11"]);
    }

    #[test]
    fn malformed_ids_are_refused() {
        for text in ["", "w", "w1", "w1:p", "w1:t1", "wI:p1", "w1:pZZZZZZZZZ"] {
            assert!(text.parse::<PaneId>().is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn pane_ids_read_back(workspace in 1..u32::MAX, number in 1..u32::MAX) {
            let id = PaneId { workspace: WorkspaceId(workspace), number };
            assert_eq!(id.to_string().parse(), Ok(id));
        }
    }
}
