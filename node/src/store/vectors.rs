//! The embeddings of messages: what is still to be embedded, and which are nearest to a query.
//!
//! A query scans only the vectors' signs, and sqlite-vec gives the cosines of the shortlist. Its own `vec0` table takes
//! time in proportion to the rows times the length of that list.

use std::collections::{BTreeSet, BinaryHeap};
use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension};

use super::messages::last_arrival;
use super::{Log, Outcome, Subset};

const SHORTLIST: usize = 1000;
const BATCH: i64 = 16;
const PAGE: i64 = 256;

/// One byte for each dimension, in two's complement.
pub(crate) type Vector = Vec<u8>;

/// A body to embed, as of the entry that holds it.
pub(crate) struct Pending {
    n: i64,
    entry: i64,
    pub(crate) body: String,
    /// Each part's first byte, and its vector.
    pub(crate) vectors: Vec<(usize, Vector)>,
}

pub(crate) struct Near {
    pub(crate) n: i64,
    /// Where its nearest part starts.
    pub(crate) start: usize,
    pub(crate) similarity: f64,
}

fn signs(vector: &[u8]) -> impl Iterator<Item = u64> {
    vector.chunks(64).map(|part| part.iter().fold(0, |bits, value| bits << 1 | u64::from(value.cast_signed() > 0)))
}

/// Writes a page of sketches anew from its vectors.
fn sketch(log: &Log, page: i64) -> Outcome<()> {
    let mut statement = log.db.prepare_cached("SELECT n, vector FROM vectors WHERE id >= ?1 AND id < ?1 + ?2")?;
    let mut slots = Vec::new();
    for row in statement.query_map((page * PAGE, PAGE), |row| <(i64, Vector)>::try_from(row))? {
        let (n, vector) = row?;
        slots.extend([n as u64].into_iter().chain(signs(&vector)).flat_map(u64::to_le_bytes));
    }
    Ok(log.run("INSERT OR REPLACE INTO sketches VALUES (?, ?)", (page, slots)).map(drop)?)
}

pub(crate) fn rebuild_sketches(log: &Log) -> Outcome<()> {
    log.run("DELETE FROM sketches", [])?;
    let last: i64 = log.db.query_row("SELECT coalesce(max(id), 0) FROM vectors", [], |row| row.get(0))?;
    (0..=last / PAGE).try_for_each(|page| sketch(log, page))
}

/// Drops every vector, and notes whose are to come.
pub(crate) fn start_over(log: &Log, model: &str) -> Outcome<()> {
    log.db.execute_batch("DELETE FROM vectors; DELETE FROM sketches; DELETE FROM backlog")?;
    log.run("INSERT INTO backlog VALUES (1, ?)", [i64::MAX])?;
    Ok(log.run("INSERT OR REPLACE INTO notes VALUES ('model', ?)", [model]).map(drop)?)
}

pub(crate) fn model(db: &Connection) -> Outcome<Option<String>> {
    Ok(db.prepare_cached("SELECT value FROM notes WHERE name = 'model'")?.query_row([], |row| row.get(0)).optional()?)
}

/// Drops a message's vectors, so that it is embedded again if it still has a body.
pub(super) fn outdate(log: &Log, n: i64) -> Outcome<()> {
    let mut statement = log.db.prepare_cached("DELETE FROM vectors WHERE n = ? RETURNING id / ?")?;
    let pages: BTreeSet<i64> = statement.query_map((n, PAGE), |row| row.get(0))?.collect::<Result<_, _>>()?;
    pages.into_iter().try_for_each(|page| sketch(log, page))?;
    let sql = "INSERT INTO backlog SELECT ?1, ?1 WHERE ?1 > coalesce((SELECT last FROM backlog WHERE first <= ?1 ORDER BY first DESC LIMIT 1), 0)";
    Ok(log.run(sql, [n]).map(drop)?)
}

pub(crate) fn count_pending(db: &Connection) -> Outcome<u64> {
    let sql = "SELECT total(min(last, ?1) - first + 1) FROM backlog WHERE first <= ?1";
    Ok(db.prepare_cached(sql)?.query_row([last_arrival(db)?], |row| row.get::<_, f64>(0))? as u64)
}

/// The newest few that are still to be embedded.
pub(crate) fn next_pending(db: &Connection) -> Outcome<Option<(RangeInclusive<i64>, Vec<Pending>)>> {
    let sql = "SELECT max(first, min(last, ?1) - ?2 + 1), min(last, ?1) FROM backlog WHERE first <= ?1 ORDER BY first DESC LIMIT 1";
    let range: Option<(i64, i64)> =
        db.prepare_cached(sql)?.query_row((last_arrival(db)?, BATCH), |row| row.try_into()).optional()?;
    let Some((first, last)) = range else { return Ok(None) };
    let sql = "SELECT n, body_entry, body FROM messages CROSS JOIN entries e ON e.id = body_entry WHERE n BETWEEN ? AND ? AND body NOT NULL";
    let pending = |(n, entry, body)| Pending { n, entry, body, vectors: Vec::new() };
    let batch = db
        .prepare_cached(sql)?
        .query_map((first, last), |row| row.try_into().map(pending))?
        .collect::<Result<_, _>>()?;
    Ok(Some((first..=last, batch)))
}

/// Takes a range off the backlog. A body that has changed meanwhile goes back on it.
pub(crate) fn store(log: &Log, by: &str, range: RangeInclusive<i64>, batch: Vec<Pending>) -> Outcome<()> {
    let sql = "DELETE FROM backlog WHERE first <= ? AND last >= ? RETURNING first, last";
    if model(&log.db)?.as_deref() != Some(by) {
        return Ok(());
    }
    let Some((first, last)): Option<(i64, i64)> =
        log.db.query_row(sql, (range.start(), range.end()), |row| row.try_into()).optional()?
    else {
        return Ok(());
    };
    for rest in [(first, range.start() - 1), (range.end() + 1, last)].into_iter().filter(|(first, last)| first <= last)
    {
        log.run("INSERT INTO backlog VALUES (?, ?)", rest)?;
    }
    let mut pages = BTreeSet::new();
    for Pending { n, entry, vectors, .. } in batch {
        let sql = "SELECT 1 FROM messages CROSS JOIN entries e ON e.id = body_entry WHERE n = ? AND e.id = ? AND body NOT NULL";
        if !log.db.prepare_cached(sql)?.exists((n, entry))? {
            outdate(log, n)?;
            continue;
        }
        for (start, vector) in vectors {
            log.run("INSERT INTO vectors (n, start, vector) VALUES (?, ?, ?)", (n, start as i64, vector))?;
            pages.insert(log.db.last_insert_rowid() / PAGE);
        }
    }
    pages.into_iter().try_for_each(|page| sketch(log, page))
}

/// The messages nearest to the vector, nearest first.
pub(crate) fn nearest(db: &Connection, vector: &[u8], within: &Subset) -> Outcome<Vec<Near>> {
    let (wanted, mut shortlist, mut worst): (Vec<_>, _, _) = (signs(vector).collect(), BinaryHeap::new(), u32::MAX);
    let mut statement = db.prepare_cached("SELECT slots FROM sketches ORDER BY page DESC")?;
    let mut pages = statement.query([])?;
    while let Some(page) = pages.next()? {
        let (words, _) = page.get_ref(0)?.as_blob().unwrap_or_default().as_chunks::<8>();
        for slot in words.chunks_exact(1 + wanted.len()) {
            let distance = slot[1..]
                .iter()
                .zip(&wanted)
                .map(|(bits, wanted)| (u64::from_le_bytes(*bits) ^ wanted).count_ones())
                .sum();
            if distance < worst && within.has(db, i64::from_le_bytes(slot[0]))? {
                shortlist.push((distance, i64::from_le_bytes(slot[0])));
                if shortlist.len() > SHORTLIST {
                    worst = shortlist.pop().map_or(worst, |(distance, _)| distance);
                }
            }
        }
    }
    let candidates = serde_json::json!(shortlist.iter().map(|(_, n)| n).collect::<Vec<_>>()).to_string();
    let mut rescoring = db.prepare_cached(
        "SELECT n, start, max(1 - vec_distance_cosine(vec_int8(vector), vec_int8(?))) AS similarity FROM vectors
         WHERE n IN (SELECT value FROM json_each(?)) GROUP BY n HAVING similarity NOT NULL ORDER BY similarity DESC, n DESC",
    )?;
    let near = |(n, start, similarity): (_, u32, _)| Near { n, start: start as usize, similarity };
    Ok(rescoring.query_map((vector, candidates), |row| row.try_into().map(near))?.collect::<Result<_, _>>()?)
}
