//! The keyword index, and ranking by BM25.
//!
//! FTS5 reads every posting of a term to rank by it. So a common term only adds its weight, and only the newest
//! messages that have it are looked at. That keeps a query's time from growing with the store.

use std::collections::HashMap;

use rusqlite::Connection;

use super::messages::last_arrival;
use super::words::{self, Term};
use super::{Log, Outcome, Subset};

/// A term is common if more messages than this have it.
const COMMON: usize = 5000;
/// How many of the messages with the weightiest terms are ranked.
const RANKED: usize = 1000;
/// A message needs terms of this share of the weight that the best one has.
const WEAKEST: f64 = 0.5;

impl Log {
    pub(super) fn index(&self, n: i64, body: &str) -> Outcome<()> {
        Ok(self.run("INSERT INTO words (rowid, body) VALUES (?, ?)", (n, words::for_index(body))).map(drop)?)
    }

    /// `body` must be what was indexed.
    pub(super) fn unindex(&self, n: i64, body: &str) -> Outcome<()> {
        Ok(self
            .run("INSERT INTO words (words, rowid, body) VALUES ('delete', ?, ?)", (n, words::for_index(body)))
            .map(drop)?)
    }
}

pub(crate) fn rebuild(log: &Log) -> Outcome<()> {
    log.run("INSERT INTO words (words) VALUES ('delete-all')", [])?;
    let mut bodies =
        log.db.prepare("SELECT n, body FROM messages CROSS JOIN entries e ON e.id = body_entry WHERE body NOT NULL")?;
    for row in bodies.query_map([], |row| <(i64, String)>::try_from(row))? {
        row.map_err(Into::into).and_then(|(n, body)| log.index(n, &body))?;
    }
    Ok(log.run("INSERT INTO words (words) VALUES ('optimize')", []).map(drop)?)
}

/// The newest messages that match, up to one more than `most`.
fn postings(db: &Connection, expression: &str, within: &Subset, most: usize) -> Outcome<Vec<i64>> {
    let mut statement =
        db.prepare_cached("SELECT rowid FROM words WHERE words MATCH ? AND rowid >= ? ORDER BY rowid DESC")?;
    let (mut rows, mut found) = (statement.query((expression, within.first()))?, Vec::new());
    while found.len() <= most
        && let Some(row) = rows.next()?
    {
        let n = row.get(0)?;
        found.extend(within.has(db, n)?.then_some(n));
    }
    Ok(found)
}

/// The messages with any of the terms, best first, each with the share of the terms' weight that it has.
///
/// A term that no message has is opened up, unless `exact`.
pub(crate) fn rank(db: &Connection, terms: &mut [Term], exact: bool, within: &Subset) -> Outcome<Vec<(i64, f64)>> {
    let total = last_arrival(db)? as f64;
    // For each message, the weight of its rare terms and of its common ones.
    let (mut weights, mut rare, mut present, mut all) =
        (HashMap::<i64, [f64; 2]>::new(), Vec::new(), Vec::new(), [0.0; 2]);
    let mut whole = 0.0;
    for term in terms {
        let mut found = postings(db, &term.expression(), &Subset::All, COMMON)?;
        if found.is_empty() && !exact && term.open_up() {
            found = postings(db, &term.expression(), &Subset::All, COMMON)?;
        }
        let (oldest, is_common) = (found.last().copied().unwrap_or(0), found.len() > COMMON);
        let count = found.len() as f64 * if is_common { total / (total - oldest as f64 + 1.0) } else { 1.0 };
        let weight = (1.0 + (total - count + 0.5) / (count + 0.5)).ln();
        whole += weight;
        if found.is_empty() {
            continue;
        }
        found = match within {
            Subset::All => found,
            _ if is_common => postings(db, &term.expression(), within, COMMON)?,
            _ => within.keep(db, found)?,
        };
        found.into_iter().for_each(|n| weights.entry(n).or_default()[usize::from(is_common)] += weight);
        all[usize::from(is_common)] += weight;
        rare.extend((!is_common).then(|| term.expression()));
        present.push(term.expression());
    }
    if present.len() > rare.len().max(1) {
        weights.extend(postings(db, &present.join(" AND "), within, 200)?.into_iter().map(|n| (n, all)));
    }

    let best_first = |a: &(f64, i64), b: &(f64, i64)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
    let best = weights.values().map(|[rare, common]| rare + common).fold(0.0, f64::max);
    let mut ranked: Vec<_> = weights.iter().map(|(n, [rare, common])| (rare + common, *n)).collect();
    ranked.retain(|(weight, _)| *weight >= WEAKEST * best);
    ranked.sort_unstable_by(best_first);
    ranked.truncate(RANKED);
    if !rare.is_empty() {
        let candidates = serde_json::json!(ranked.iter().map(|(_, n)| n).collect::<Vec<_>>()).to_string();
        let sql =
            "SELECT rowid, -bm25(words) FROM words WHERE words MATCH ? AND +rowid IN (SELECT value FROM json_each(?))";
        let scores: HashMap<i64, f64> = db
            .prepare_cached(sql)?
            .query_map((rare.join(" OR "), candidates), |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        ranked.iter_mut().for_each(|(score, n)| *score = scores.get(n).unwrap_or(&0.0) + weights[n][1]);
        ranked.sort_unstable_by(best_first);
    }
    Ok(ranked.into_iter().map(|(_, n)| (n, weights[&n].iter().sum::<f64>() / whole)).collect())
}
