//! Appends this node's entries, and takes in those of others.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::{Connection, Params, params};
use zynk_protocol::Error;
use zynk_protocol::ids::{Incarnation, MessageId, NodeId};
use zynk_protocol::log::{Body, Entry, Origin, Record, Removal, Tip};
use zynk_protocol::quic::Identity;

use super::{Fault, Outcome, Roster};

const BATCH_BYTES: usize = 512 << 10;
const BATCH_ENTRIES: usize = 512;
/// A batch ends in a signed entry, so signatures are no further apart than this.
const UNSIGNED_BYTES: usize = 32 << 10;
/// Far beyond any honest count, and far enough from overflow.
const MAX_CLOCK: u64 = 1 << 60;

/// What the open transaction has changed.
#[derive(Default)]
pub(super) struct Touched {
    pub(super) messages: Vec<MessageId>,
    pub(super) roster: bool,
    pub(super) arrivals: bool,
    pub(super) happenings: Vec<super::Happening>,
}

struct Unsigned {
    row: i64,
    clock: u64,
    /// Of all entries since the last signature.
    bytes: usize,
}

pub(crate) struct Log {
    pub(crate) db: Connection,
    pub(crate) origin: Origin,
    /// As of the last commit.
    pub(crate) roster: Arc<Roster>,
    pub(super) touched: Touched,
    /// The open transaction has erased a body, which the write-ahead log still holds.
    pub(super) has_erased: bool,
    identity: Arc<Identity>,
    /// Each log's row in `origins`, and its last entry.
    tips: HashMap<Origin, (i64, Tip)>,
    clock: u64,
    /// This node's last entry, if it has no signature yet.
    unsigned: Option<Unsigned>,
    /// The error that ended the open transaction. SQLite may roll one back by itself, as on a full disk.
    failure: Option<Error>,
    /// SQLite has met damage, so nothing more is written.
    is_damaged: bool,
}

impl Log {
    pub(crate) fn load(db: Connection, identity: Arc<Identity>) -> Outcome<Self> {
        let origin = Origin { node: identity.id(), incarnation: Incarnation::random() };
        let mut log = Self {
            db,
            origin,
            roster: Arc::default(),
            touched: Touched::default(),
            has_erased: false,
            identity,
            tips: HashMap::new(),
            clock: 0,
            unsigned: None,
            failure: None,
            is_damaged: false,
        };
        log.reload()?;
        Ok(log)
    }

    pub(crate) fn in_memory(identity: Arc<Identity>) -> Outcome<Self> {
        Self::load(super::schema::in_memory()?, identity)
    }

    fn reload(&mut self) -> Outcome<()> {
        let mut statement = self.db.prepare("SELECT id, node, incarnation, seq, hash, clock FROM origins")?;
        self.tips.clear();
        for row in statement.query_map([], |row| row.try_into())? {
            let (id, node, incarnation, seq, hash, clock): (i64, _, i64, i64, _, i64) = row?;
            let origin = Origin { node: NodeId(node), incarnation: Incarnation(incarnation as u64) };
            self.tips.insert(origin, (id, Tip { seq: seq as u64, hash }));
            self.clock = self.clock.max(clock as u64);
        }
        self.roster = Roster::load(&self.db, self.origin.node)?.into();
        Ok(())
    }

    /// In the order in which this node met the logs.
    pub(crate) fn heads(&self) -> Vec<(Origin, u64)> {
        let mut logs: Vec<_> = self.tips.iter().collect();
        logs.sort_by_key(|(_, (id, _))| *id);
        logs.into_iter().map(|(origin, (_, tip))| (*origin, tip.seq)).collect()
    }

    pub(super) fn run(&self, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
        self.db.prepare_cached(sql)?.execute(values)
    }

    /// A job that refuses must do so before it writes. A database error fails the whole group.
    pub(super) fn all_or_nothing<T>(&mut self, job: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone().into());
        }
        job(self).map_err(|fault| match fault {
            Fault::Database(ref cause) => {
                self.is_damaged |= super::schema::is_damage(cause);
                self.failure.insert(fault.into()).clone().into()
            }
            refusal => refusal,
        })
    }

    pub(crate) fn commit(&mut self) -> Outcome<()> {
        let outcome = self.all_or_nothing(|log| {
            log.sign()?;
            log.update_roster()?;
            Ok(log.run("COMMIT", ()).map(drop)?)
        });
        if self.failure.is_some() {
            self.failure.take_if(|_| !self.is_damaged);
            let _ = self.run("ROLLBACK", ());
            (self.touched, self.unsigned) = Default::default();
            self.reload()?;
        }
        outcome
    }

    fn tip(&self, origin: Origin) -> Tip {
        self.tips.get(&origin).map(|(_, tip)| *tip).unwrap_or_default()
    }

    /// The commit signs the last entry, which proves those before it.
    pub(crate) fn append(&mut self, record: &Record, body: Option<String>) -> Outcome<()> {
        let mut tip = self.tip(self.origin);
        let entry = Entry::new(self.origin, &mut tip, self.clock + 1, record, body);
        let earlier = self.unsigned.take().map_or(0, |unsigned| unsigned.bytes);
        let bytes = earlier + entry.payload.len() + entry.body.as_ref().map_or(0, |body| body.text.len());
        let origin = self.move_tip(&entry, tip)?;
        // Signing it afterwards would write a large row twice.
        if bytes > UNSIGNED_BYTES {
            self.save_tip(self.origin, entry.clock)?;
            let row = self.insert(origin, &entry, &self.identity.sign(&tip.hash))?;
            return self.project(row, &entry, record);
        }
        let row = self.insert(origin, &entry, &[])?;
        self.unsigned = Some(Unsigned { row, clock: entry.clock, bytes });
        self.project(row, &entry, record)
    }

    pub(super) fn sign(&mut self) -> Outcome<()> {
        let Some(Unsigned { row, clock, .. }) = self.unsigned.take() else { return Ok(()) };
        let signature = self.identity.sign(&self.tip(self.origin).hash);
        self.run("UPDATE entries SET signature = ? WHERE id = ?", (signature, row))?;
        self.save_tip(self.origin, clock)
    }

    /// Stores what is new of one log. Returns false, and stores nothing, if its origin did not write all of it.
    ///
    /// The chain of hashes lets the last signature prove every entry, so only that one is checked and kept.
    pub(crate) fn ingest(&mut self, entries: &[Entry]) -> Outcome<bool> {
        let Some(last) = entries.last() else { return Ok(false) };
        let held = self.tip(last.origin);
        let new = &entries[entries.partition_point(|entry| entry.seq <= held.seq)..];
        if new.is_empty() {
            return Ok(true);
        }
        let fits =
            |entry: &Entry| entry.origin == last.origin && entry.clock < MAX_CLOCK && entry.origin != self.origin;
        let tip = new.iter().try_fold(held, |tip, entry| entry.follow(&tip).filter(|_| fits(entry)));
        let Some(tip) = tip.filter(|tip| last.signs(tip)) else { return Ok(false) };
        let origin = self.move_tip(last, tip)?;
        self.save_tip(last.origin, last.clock)?;
        for entry in new {
            let row = self.insert(origin, entry, if entry.seq == last.seq { &entry.signature } else { &[] })?;
            entry.record().map_or(Ok(()), |record| self.project(row, entry, &record))?;
        }
        Ok(true)
    }

    /// Returns the log's row in `origins`.
    fn move_tip(&mut self, entry: &Entry, tip: Tip) -> Outcome<i64> {
        let origin = match self.tips.get(&entry.origin) {
            Some(&(id, _)) => id,
            None => {
                let values = (entry.origin.node.0, entry.origin.incarnation.0 as i64, Tip::default().hash);
                self.run("INSERT INTO origins (node, incarnation, seq, hash, clock) VALUES (?, ?, 0, ?, 0)", values)?;
                self.db.last_insert_rowid()
            }
        };
        self.tips.insert(entry.origin, (origin, tip));
        self.clock = self.clock.max(entry.clock);
        Ok(origin)
    }

    fn save_tip(&self, origin: Origin, clock: u64) -> Outcome<()> {
        let (id, Tip { seq, hash }) = self.tips[&origin];
        let values = (seq as i64, hash, clock as i64, id);
        Ok(self.run("UPDATE origins SET seq = ?, hash = ?, clock = ? WHERE id = ?", values).map(drop)?)
    }

    /// Returns the entry's row.
    fn insert(&self, origin: i64, entry: &Entry, signature: &[u8]) -> Outcome<i64> {
        let (salt, body) = entry.body.as_ref().map(|body| (body.salt, &body.text)).unzip();
        self.run(
            "INSERT INTO entries (origin, seq, clock, kind, payload, signature, body_hash, salt, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                origin,
                entry.seq as i64,
                entry.clock as i64,
                entry.kind,
                entry.payload,
                signature,
                entry.body_hash,
                salt,
                body
            ],
        )?;
        Ok(self.db.last_insert_rowid())
    }

    /// Removes a node as of what is held of it now. A node that removes itself does so with its last entry.
    pub(crate) fn remove(&mut self, node: NodeId) -> Outcome<()> {
        let own = (node == self.origin.node).then(|| (self.origin, self.tip(self.origin).seq + 1));
        let heads = self.heads().into_iter().chain(own).filter(|(origin, _)| origin.node == node);
        self.append(
            &Record::Removal(Removal {
                node,
                heads: heads.map(|(origin, length)| (origin.incarnation, length)).collect(),
            }),
            None,
        )
    }
}

/// The next entries of one log, ending in one that is signed.
pub(crate) fn entries_after(db: &Connection, origin: Origin, seq: u64) -> Outcome<Vec<Entry>> {
    let mut statement = db.prepare_cached(
        "SELECT seq, clock, kind, payload, signature, body_hash, salt, body FROM entries
         WHERE origin = (SELECT id FROM origins WHERE node = ? AND incarnation = ?) AND seq > ? ORDER BY seq",
    )?;
    let mut rows = statement.query((origin.node.0, origin.incarnation.0 as i64, seq as i64))?;
    let (mut entries, mut bytes, mut signed) = (Vec::new(), 0, 0);
    while (signed == 0 || bytes < BATCH_BYTES && entries.len() < BATCH_ENTRIES)
        && let Some(row) = rows.next()?
    {
        let (seq, clock, kind, payload, signature, body_hash, salt, text): (
            i64,
            i64,
            _,
            Vec<u8>,
            Vec<u8>,
            _,
            Option<_>,
            Option<String>,
        ) = row.try_into()?;
        bytes += payload.len() + text.as_ref().map_or(0, String::len);
        let body = salt.zip(text).map(|(salt, text)| Body { salt, text });
        signed = if signature.is_empty() { signed } else { entries.len() + 1 };
        entries.push(Entry { origin, seq: seq as u64, clock: clock as u64, kind, payload, body_hash, body, signature });
    }
    entries.truncate(signed);
    Ok(entries)
}
