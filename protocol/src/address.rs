//! `TARGET@NODE`, and the names that may stand in it.

use crate::ids::{ConversationId, MessageId, PaneId, TerminalId};
use crate::{Error, Result};

/// Whoever is outside any pane.
pub const USER: &str = "user";

/// The session of a client that names none.
pub const DEFAULT_SESSION: &str = "default";

const MAX_NAME: usize = 64;

/// Splits `reviewer@gpu` into the target and its node.
pub fn split(address: &str) -> (&str, Option<&str>) {
    match address.split_once('@') {
        Some((target, node)) => (target, Some(node)),
        None => (address, None),
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// Names are plain words, so that they can be pasted into a shell and cannot pass for an option.
pub fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(is_name_char)
}

/// `what` is `agent`, `node` or `session`.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    if is_name(name) {
        return Ok(());
    }
    Err(Error::new(&format!("invalid_{what}_name"), format!("{name:?} is not a valid {what} name"))
        .next(format!("use 1 to {MAX_NAME} letters, digits, `.`, `_` or `-`, starting with a letter or digit")))
}

pub fn check_agent_name(name: &str) -> Result<()> {
    check_name("agent", name)?;
    let reserved = name == USER
        || name.parse::<PaneId>().is_ok()
        || name.parse::<TerminalId>().is_ok()
        || name.parse::<MessageId>().is_ok()
        || name.parse::<ConversationId>().is_ok();
    if reserved {
        return Err(Error::new("invalid_agent_name", format!("{name} already means something else in an address"))
            .next("choose another name"));
    }
    Ok(())
}

/// The nearest valid name to free text, such as a host name.
pub fn name_from(text: &str) -> Option<String> {
    let kept = text.chars().filter(|&c| is_name_char(c));
    let name: String = kept.skip_while(|c| !c.is_ascii_alphanumeric()).take(MAX_NAME).collect();
    (!name.is_empty()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_name_cannot_pass_for_anything_else() {
        for name in ["", "user", "-rf", "a b", "a@b", "w1:p1", "$(x)", "msg_0123456789abcdef"] {
            assert!(check_agent_name(name).is_err(), "{name}");
        }
        assert_eq!(check_agent_name("code-reviewer.2"), Ok(()));
    }

    #[test]
    fn host_names_become_node_names() {
        assert_eq!(name_from("-Zoë's Mac").as_deref(), Some("ZosMac"));
        assert_eq!(name_from("(!)"), None);
    }
}
