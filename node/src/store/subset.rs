//! The messages that pass a query's filters, by their place in the order of arrival.

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::Outcome;
use super::messages::{Selection, last_arrival};

/// This many messages, evenly spread, tell whether a filter is wide: one that a quarter of them pass.
const SAMPLES: i64 = 64;

pub(crate) enum Subset {
    All,
    /// Too many to list. The statement, given the values and then a place, tests one.
    Wide(String, Vec<Value>),
    /// In ascending order.
    Only(Vec<i64>),
}

impl Subset {
    pub(crate) fn of(db: &Connection, selection: &Selection) -> Outcome<Self> {
        if selection.conditions.is_empty() {
            return Ok(Self::All);
        }
        let sql = format!("SELECT n FROM messages m WHERE {}", selection.sql());
        let (wide, last) = (Self::Wide(format!("{sql} AND n = ?"), selection.values.clone()), last_arrival(db)?);
        if wide.keep(db, (1..=SAMPLES).map(|sample| last * sample / SAMPLES))?.len() as i64 * 4 >= SAMPLES {
            return Ok(wide);
        }
        let mut statement = db.prepare_cached(&sql)?;
        let mut all: Vec<i64> =
            statement.query_map(params_from_iter(&selection.values), |row| row.get(0))?.collect::<Result<_, _>>()?;
        all.sort_unstable();
        Ok(Self::Only(all))
    }

    pub(super) fn has(&self, db: &Connection, n: i64) -> Outcome<bool> {
        Ok(match self {
            Self::All => true,
            Self::Wide(sql, values) => {
                db.prepare_cached(sql)?.exists(params_from_iter(values.iter().chain([&n.into()])))?
            }
            Self::Only(all) => all.binary_search(&n).is_ok(),
        })
    }

    pub(super) fn keep(&self, db: &Connection, places: impl IntoIterator<Item = i64>) -> Outcome<Vec<i64>> {
        places.into_iter().filter_map(|n| self.has(db, n).map(|has| has.then_some(n)).transpose()).collect()
    }

    pub(super) fn first(&self) -> i64 {
        if let Self::Only(all) = self { all.first().copied().unwrap_or(i64::MAX) } else { 0 }
    }
}
