//! The one secret that lets a node join: who issued it, where to find them, and proof of the invitation.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_NOPAD_NOCASE;
use serde::{Deserialize, Serialize};

use crate::ids::{NodeId, sha256};
use crate::log::Role;
use crate::{Error, Result, frame};

const PREFIX: &str = "zynk1";
const CHECKSUM: usize = 4;

pub type Secret = [u8; 16];

/// It has no `Debug`, so that it cannot reach a log by accident.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub issuer: NodeId,
    pub secret: Secret,
    /// As the issuer will enforce it.
    pub role: Role,
    /// Each is `HOST:PORT` for UDP, or `ssh://HOST`.
    pub addresses: Vec<String>,
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut bytes = frame::encode(self);
        bytes.extend_from_slice(&sha256(&[&bytes])[..CHECKSUM]);
        write!(f, "{PREFIX}{}", BASE32_NOPAD_NOCASE.encode(&bytes).to_ascii_lowercase())
    }
}

impl FromStr for Ticket {
    type Err = Error;

    /// White space is ignored, since terminals and chat tools wrap long words.
    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause| {
            Error::new("invalid_ticket", cause).next("copy all that `zynk node invite` prints on the other node")
        };
        let text: String = text.chars().filter(|&c| !c.is_whitespace() && c != '\u{feff}').collect();
        let digits = text.strip_prefix(PREFIX).ok_or_else(|| invalid("this is not a ticket: one starts with zynk1"))?;
        let ticket = BASE32_NOPAD_NOCASE.decode(digits.as_bytes()).ok().and_then(|bytes| {
            let (body, checksum) = bytes.split_last_chunk::<CHECKSUM>()?;
            sha256(&[body]).starts_with(checksum).then(|| frame::decode(body).ok())?
        });
        ticket.ok_or_else(|| invalid("the ticket is damaged: part of it is missing or changed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket() -> Ticket {
        Ticket {
            issuer: NodeId([7; 32]),
            secret: [9; 16],
            role: Role::Member,
            addresses: vec!["gpu.example:4477".into()],
        }
    }

    #[test]
    fn a_wrapped_ticket_still_reads() {
        let mut text = format!("\u{feff}{}\r\n", ticket());
        text.insert_str(40, "\n  ");
        assert!(text.parse() == Ok(ticket()));
    }

    #[test]
    fn any_cut_or_changed_character_is_noticed() {
        let text = ticket().to_string();
        for at in 0..text.len() {
            assert!(text[..at].parse::<Ticket>().is_err());
            let other = if &text[at..=at] == "a" { "b" } else { "a" };
            assert!(format!("{}{other}{}", &text[..at], &text[at + 1..]).parse::<Ticket>().is_err());
        }
    }
}
