//! The invitations that this node has issued, the guests that they brought, and the passes of clients.
//!
//! Only a hash of each secret is kept.

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use zynk_protocol::ids::{NodeId, random, sha256};
use zynk_protocol::info::node::TicketInfo;
use zynk_protocol::log::{Profile, Role};
use zynk_protocol::message::{Participant, Status, Step};
use zynk_protocol::ticket::Secret;
use zynk_protocol::{Error, address, text};

use super::messages::{self, Mailbox, Order, Selection};
use super::{Log, Outcome};

const MAX_PASSES: u32 = 256;
const MAX_GUESTS: u32 = 256;
const MAX_GUEST_MESSAGES: u32 = 100;
const MAX_GUEST_BYTES: u32 = 4 << 20;
/// An expired ticket is remembered this long, so that its holder is told why it fails.
const REMEMBERED_MS: i64 = 30 * 86_400_000;
const ID: &str = "lower(hex(substr(secret_hash, 1, 4)))";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Guest {
    /// The name that it gave, and a random end that no other guest has.
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) addressees: Vec<String>,
    /// With its ticket.
    pub(crate) expires: Timestamp,
}

pub(crate) struct Terms {
    pub(crate) role: Role,
    pub(crate) expires: Timestamp,
    pub(crate) uses: u32,
    pub(crate) addressees: Vec<String>,
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn time(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

/// Returns the ticket's id.
pub(crate) fn issue(log: &Log, secret: &Secret, terms: &Terms, now: Timestamp) -> Outcome<String> {
    let hash = sha256(&[secret]);
    log.run("DELETE FROM tickets WHERE expires_ms < ?", [now.as_millisecond() - REMEMBERED_MS])?;
    let values = (hash, terms.role.as_str(), terms.expires.as_millisecond(), terms.uses, terms.addressees.join(" "));
    log.run("INSERT INTO tickets VALUES (?, ?, ?, ?, ?)", values)?;
    Ok(HEXLOWER.encode(&hash[..4]))
}

/// Spends one use, and returns the role that the ticket gives. A guest is enrolled at once.
pub(crate) fn redeem(log: &mut Log, secret: &Secret, node: NodeId, profile: &Profile, now: Timestamp) -> Outcome<Role> {
    let hash = sha256(&[secret]);
    let sql = "SELECT role, expires_ms, uses_left, (SELECT count(*) FROM guests) FROM tickets WHERE secret_hash = ?";
    let found: Option<(String, i64, u32, u32)> = log.db.query_row(sql, [hash], |row| row.try_into()).optional()?;
    let (code, cause) = match found {
        None => ("invalid_ticket", "the other node did not issue this ticket, or has revoked it"),
        Some((_, _, 0, _)) => ("ticket_used", "the ticket has already been used"),
        Some((_, expires, ..)) if expires <= now.as_millisecond() => ("ticket_expired", "the ticket has expired"),
        Some((role, .., guests)) => {
            let role = role.parse()?;
            if role == Role::Guest {
                if guests >= MAX_GUESTS {
                    return Err(Error::new("guest_quota", format!("the other node has {MAX_GUESTS} guests"))
                        .next("try again when some have ended")
                        .into());
                }
                let given = address::name_from(&profile.name).unwrap_or_else(|| "guest".to_owned());
                let (name, version) =
                    (format!("{given}~{}", HEXLOWER.encode(&random::<5>())), text::line(&profile.version, 32));
                log.run(
                    "INSERT INTO guests (node, ticket, name, version) VALUES (?, ?, ?, ?)",
                    (node.0, hash, name, version),
                )?;
                log.touched.roster = true;
            }
            log.run("UPDATE tickets SET uses_left = uses_left - 1 WHERE secret_hash = ?", [hash])?;
            return Ok(role);
        }
    };
    Err(Error::new(code, cause).next("get a new one with `zynk node invite` on the other node").into())
}

/// Those that can still be used, or that have guests.
pub(crate) fn list(db: &Connection, now: Timestamp) -> Outcome<Vec<TicketInfo>> {
    let sql = format!(
        "SELECT {ID}, role, expires_ms, uses_left, addressees, (SELECT count(*) FROM guests WHERE ticket = secret_hash) AS n
         FROM tickets WHERE expires_ms > ? AND uses_left + n > 0 ORDER BY expires_ms"
    );
    let mut tickets = Vec::new();
    for row in db.prepare(&sql)?.query_map([now.as_millisecond()], |row| row.try_into())? {
        let (id, role, expires, uses_left, to, guests): (_, String, _, _, String, _) = row?;
        tickets.push(TicketInfo {
            id,
            role: role.parse()?,
            expires_at: time(expires),
            uses_left,
            to: words(&to),
            guests,
        });
    }
    Ok(tickets)
}

/// Ends one ticket, or all, with their guests. Returns how many tickets that was.
pub(crate) fn revoke(log: &mut Log, id: Option<&str>) -> Outcome<usize> {
    let condition = format!("coalesce({ID} = ?, true)");
    let sql = format!("SELECT node FROM guests JOIN tickets ON ticket = secret_hash WHERE {condition}");
    let guests: Vec<_> = log.db.prepare(&sql)?.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
    guests.into_iter().try_for_each(|node| expel(log, NodeId(node)))?;
    Ok(log.run(&format!("DELETE FROM tickets WHERE {condition}"), [id])?)
}

pub(super) fn guests(db: &Connection) -> Outcome<Vec<(NodeId, Guest)>> {
    let mut statement = db.prepare_cached(
        "SELECT node, name, version, addressees, expires_ms FROM guests JOIN tickets ON ticket = secret_hash",
    )?;
    let guest = |(node, name, version, to, expires): (_, _, _, String, _)| {
        (NodeId(node), Guest { name, version, addressees: words(&to), expires: time(expires) })
    };
    Ok(statement.query_map([], |row| row.try_into().map(guest))?.collect::<Result<_, _>>()?)
}

pub(crate) fn grant(log: &mut Log, key: NodeId, expires: Timestamp) -> Outcome<()> {
    log.touched.roster = true;
    log.run(
        "DELETE FROM passes WHERE key IN (SELECT key FROM passes ORDER BY expires_ms DESC LIMIT -1 OFFSET ?)",
        [MAX_PASSES],
    )?;
    Ok(log.run("INSERT OR REPLACE INTO passes VALUES (?, ?)", (key.0, expires.as_millisecond())).map(drop)?)
}

pub(crate) fn revoke_passes(log: &mut Log) -> Outcome<()> {
    log.touched.roster = true;
    Ok(log.run("DELETE FROM passes", []).map(drop)?)
}

pub(super) fn passes(db: &Connection) -> Outcome<std::collections::BTreeMap<NodeId, Timestamp>> {
    let mut statement = db.prepare_cached("SELECT key, expires_ms FROM passes")?;
    Ok(statement.query_map([], |row| Ok((NodeId(row.get(0)?), time(row.get(1)?))))?.collect::<Result<_, _>>()?)
}

/// Counts a message against a guest's quota.
pub(crate) fn charge(log: &Log, node: NodeId, bytes: usize) -> Outcome<()> {
    let sql = "UPDATE guests SET messages = messages + 1, bytes = bytes + ?1 WHERE node = ?2 AND messages < ?3 AND bytes + ?1 <= ?4";
    if log.run(sql, (bytes as i64, node.0, MAX_GUEST_MESSAGES, MAX_GUEST_BYTES))? == 0 {
        let cause = format!("a guest may send {MAX_GUEST_MESSAGES} messages, of {} MiB in all", MAX_GUEST_BYTES >> 20);
        return Err(Error::new("guest_quota", cause).next("send less, such as the end of a log").into());
    }
    Ok(())
}

/// Forgets a guest. What still waits for it fails.
pub(crate) fn expel(log: &mut Log, node: NodeId) -> Outcome<()> {
    let name =
        log.db.query_row("DELETE FROM guests WHERE node = ? RETURNING name", [node.0], |row| row.get(0)).optional()?;
    let Some(name) = name else { return Ok(()) };
    log.touched.roster = true;
    let mailbox = Mailbox { node: log.origin.node, names: vec![Participant::Guest(name).to_string()] };
    for message in
        Selection::default().addressed_to(&mailbox).status(Status::Queued).envelopes(&log.db, Order::Arrival, None)?
    {
        let _ = messages::advance(log, message.envelope.id, Step::Failed("the guest has gone".to_owned()))?;
    }
    Ok(())
}
