//! Brings in the messages of a zynk 3.2 store. They become this node's own entries, and none is delivered again.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};
use serde_json::{Value, json};
use zynk_protocol::ids::{ConversationId, MessageId, TerminalId, sha256};
use zynk_protocol::log::{Delivery, Record};
use zynk_protocol::message::{Envelope, Mode, Participant, Party, Seat, Step};
use zynk_protocol::{Error, Result};

use super::{Log, Outcome, messages, schema};

const PAGE: u32 = 200;

/// A message's row, with the rows that it refers to and those of its delivery.
pub(crate) struct Old {
    pub(crate) row: i64,
    body: String,
    rest: Value,
}

#[derive(PartialEq)]
pub(crate) enum Change {
    Imported,
    Updated,
    Unchanged,
}

/// Whatever columns the table has.
fn rows(db: &Connection, from: &str, key: impl rusqlite::ToSql) -> rusqlite::Result<Vec<Value>> {
    let mut statement = db.prepare_cached(&format!("SELECT rowid, * FROM {from}"))?;
    let names: Vec<String> = statement.column_names().map(Into::into).collect();
    let value = |value: ValueRef| match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    };
    statement
        .query_map([key], |row| {
            Ok(names.iter().enumerate().map(|(at, name)| (name.clone(), value(row.get_ref_unwrap(at)))).collect())
        })?
        .collect()
}

/// The next messages after this row.
pub(crate) fn read(path: &Path, after: i64) -> Result<Vec<Old>> {
    let db = schema::open_for_reading(path).ok().filter(schema::is_of_zynk_3).ok_or_else(|| {
        Error::new("db_not_foreign", format!("{} is no readable store of zynk 3.2", path.display()))
            .next("name its zynk.db; for a backup of this version, run `zynk db restore`")
    })?;
    let old = |mut message: Value| {
        let one = |table: &str, key: &str| {
            rows(&db, &format!("{table} WHERE id = ?"), message[key].as_str()).map(|mut rows| rows.pop())
        };
        let mut rest = json!({
            "conversation": one("conversations", "conversation_id")?,
            "from": one("conversation_participants", "from_participant_id")?,
            "to": one("conversation_participants", "to_participant_id")?,
            "delivery_events": rows(&db, "delivery_events WHERE message_id = ? ORDER BY seq", message["id"].as_str())?,
        });
        let (row, body) = (message["rowid"].as_i64().unwrap_or(i64::MAX), message["body"].take());
        rest["message"] = message;
        Ok(Old { row, body: body.as_str().unwrap_or_default().to_owned(), rest })
    };
    let page = rows(&db, &format!("messages WHERE rowid > ? ORDER BY rowid LIMIT {PAGE}"), after);
    page.and_then(|page| page.into_iter().map(old).collect()).map_err(|cause: rusqlite::Error| {
        Error::new("db_unavailable", format!("{} cannot be read: {cause}", path.display()))
            .next("try a copy that `sqlite3 .recover` has made")
    })
}

/// The id's own digits, or else some that always follow from it.
fn number(id: &str) -> u64 {
    let own = id.split_once('_').and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
    own.unwrap_or_else(|| sha256(&[id.as_bytes()]).into_iter().fold(0, |number, byte| number << 8 | u64::from(byte)))
}

fn time(value: &Value) -> Timestamp {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}

pub(crate) fn add(log: &mut Log, Old { body, rest, .. }: Old) -> Outcome<Change> {
    let (message, node) = (&rest["message"], log.origin.node);
    let text = |key: &str| message[key].as_str().map(str::to_owned);
    let party = |side: &Value| {
        // Its pane ids are not ours, so a party is known by its label alone.
        let label = side["agent_label"].as_str().unwrap_or("unknown");
        let seat = || {
            let (pane, tab) = (side["pane_id"].as_str()?.parse().ok()?, text("tab_id")?.parse().ok()?);
            Some(Seat { pane, tab, terminal: TerminalId(side["terminal_id"].as_str().map_or(0, number)), agent: None })
        };
        Party { node, who: Participant::Named(label.to_owned()), seat: seat() }
    };
    let meta: Value = text("meta_json").and_then(|meta| serde_json::from_str(&meta).ok()).unwrap_or_default();
    let envelope = Envelope {
        id: MessageId(text("id").as_deref().map_or(0, number)),
        conversation: ConversationId(text("conversation_id").as_deref().map_or(0, number)),
        parent: text("derived_parent_id").map(|id| MessageId(number(&id))),
        from: party(&rest["from"]),
        to: party(&rest["to"]),
        verified: false,
        cwd: text("cwd"),
        branch: text("branch"),
        git_sha: text("git_sha"),
        kind: text("type"),
        trace: meta["trace_id"].as_str().map(str::to_owned),
        mode: Mode::FollowUp,
        created_at: time(&message["created_at"]),
    };
    let (id, events) = (envelope.id, rest["delivery_events"].as_array().cloned().unwrap_or_default());
    let delivery = |event: &Value| {
        let step = match event["event_type"].as_str() {
            Some("submitted") => Step::Submitted,
            Some("received" | "processed") => Step::Received,
            Some("drafted") => Step::Drafted("zynk 3.2 typed it with no Enter".to_owned()),
            _ => Step::Failed("zynk 3.2 did not deliver it".to_owned()),
        };
        Delivery { message: id, step, at: time(&event["timestamp"]) }
    };
    let unknown =
        events.is_empty().then_some(Delivery { message: id, step: Step::Unconfirmed, at: envelope.created_at });
    let (held, history) = (messages::find(&log.db, id)?, messages::history(&log.db, id)?);
    let new: Vec<_> = events.iter().map(delivery).chain(unknown).filter(|step| !history.contains(step)).collect();
    let change = match held {
        None => log.append(&Record::Message(envelope.into()), Some(body)).map(|()| Change::Imported)?,
        Some(held) if new.is_empty() || held.envelope.to.node != node => return Ok(Change::Unchanged),
        Some(_) => Change::Updated,
    };
    new.into_iter().try_for_each(|step| log.append(&Record::Delivery(step), None))?;
    log.append(&Record::Imported(id), Some(rest.to_string())).map(|()| change)
}

/// All that zynk 3.2 had stored beside a message's text.
pub(crate) fn original(db: &Connection, id: MessageId) -> Outcome<Option<Value>> {
    let sql = "SELECT body FROM messages m JOIN amendments a ON message = m.id AND author = from_node JOIN entries e ON e.id = a.entry
               WHERE m.id = ? AND a.kind = 'import' ORDER BY a.clock DESC LIMIT 1";
    let text: Option<Option<String>> = db.prepare_cached(sql)?.query_row([id.0 as i64], |row| row.get(0)).optional()?;
    Ok(text.flatten().and_then(|text| serde_json::from_str(&text).ok()))
}
