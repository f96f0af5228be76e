//! Search by keyword and by meaning, and the work of embedding messages. Nothing runs here until the first query.

mod embedder;
pub(crate) mod model;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::{Notify, watch};
use zynk_protocol::Result;
use zynk_protocol::calls::message::Ranking;
use zynk_protocol::config::NodeConfig;
use zynk_protocol::home::Home;
use zynk_protocol::info::message::VectorIndex;

use crate::store::messages::{Order, Selection, Stored};
use crate::store::words::{self, Term};
use crate::store::{Durability, Outcome, Store, Subset, keywords, vectors};
use embedder::Embedder;

/// A query waits for a backlog of up to this many messages, for this long.
const SMALL_BACKLOG: u64 = 64;
const PATIENCE: Duration = Duration::from_secs(3);
/// The model's process ends when it has had nothing to do for this long.
const IDLE: Duration = Duration::from_secs(60);
/// A byte is at most one token, so a part always fits the model's 512.
const PART: usize = 500;
/// Below this cosine, two texts have nothing to do with each other.
const UNRELATED: f64 = 0.3;
/// The constant of reciprocal rank fusion, and how many of each ranking it takes at least.
const DAMPING: f64 = 10.0;
const FUSED: usize = 50;

pub(crate) struct Search {
    store: Store,
    embedder: Embedder,
    wanted: Notify,
    /// Signalled each time the backlog has been worked off, or given up.
    rested: watch::Sender<()>,
}

pub(crate) struct Question {
    pub(crate) text: String,
    pub(crate) exact: bool,
    pub(crate) ranking: Ranking,
    pub(crate) within: Selection,
    pub(crate) limit: usize,
}

#[derive(Default)]
pub(crate) struct Evidence {
    pub(crate) score: f64,
    /// Its places in the two rankings, from one.
    pub(crate) by_keyword: Option<usize>,
    pub(crate) by_meaning: Option<usize>,
    pub(crate) similarity: Option<f64>,
    pub(crate) snippet: (String, Vec<(usize, usize)>),
    start: usize,
}

/// Each part's first byte and its text. Cuts fall after white space where there is any.
fn parts(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    let all = std::iter::from_fn(move || {
        let (start, most) = (end, text.floor_char_boundary(end + PART));
        let gap = text[start..most].rfind([' ', '\n']).filter(|gap| *gap > PART / 2 && most < text.len());
        end = gap.map_or(most, |gap| start + gap + 1);
        (start < end).then(|| (start, &text[start..end]))
    });
    all.filter(|(_, part)| !part.trim().is_empty())
}

fn find(db: &Connection, question: &Question, vector: Option<&[u8]>) -> Outcome<Vec<(Stored, Evidence)>> {
    let (within, mut terms) = (Subset::of(db, &question.within)?, Term::all_in(&question.text, question.exact));
    let (mut all, depth) = (HashMap::<i64, Evidence>::new(), question.limit.max(FUSED));
    if question.ranking != Ranking::Vector {
        for (rank, (n, coverage)) in (1..=depth).zip(keywords::rank(db, &mut terms, question.exact, &within)?) {
            // Sharing one word with a question says little, so against meaning it counts for little.
            let weight = if vector.is_some() { coverage.powi(2) } else { 1.0 };
            all.insert(
                n,
                Evidence { score: weight / (DAMPING + rank as f64), by_keyword: Some(rank), ..Evidence::default() },
            );
        }
    }
    let near = vector.map(|vector| vectors::nearest(db, vector, &within)).transpose()?.unwrap_or_default();
    for (rank, near) in (1..=depth).zip(near).take_while(|(_, near)| near.similarity >= UNRELATED) {
        let evidence = all.entry(near.n).or_default();
        (evidence.by_meaning, evidence.similarity, evidence.start) = (Some(rank), Some(near.similarity), near.start);
        evidence.score += 1.0 / (DAMPING + rank as f64);
    }
    let (mut ranked, mut found): (Vec<_>, _) = (all.into_iter().collect(), Vec::new());
    ranked.sort_by(|a, b| {
        b.1.score
            .total_cmp(&a.1.score)
            .then(b.1.by_keyword.is_some().cmp(&a.1.by_keyword.is_some()))
            .then(b.0.cmp(&a.0))
    });
    for (n, mut evidence) in ranked {
        if found.len() < question.limit
            && let Some(mut message) = Selection::default().arrived_as(n).list(db, Order::Arrival, None)?.pop()
        {
            evidence.snippet = words::snippet(&message.body.take().unwrap_or_default(), &terms, evidence.start);
            found.push((message, evidence));
        }
    }
    Ok(found)
}

impl Search {
    pub(crate) fn new(store: Store, home: &Home, config: watch::Receiver<Arc<NodeConfig>>) -> Self {
        Self { embedder: Embedder::new(home, config), store, wanted: Notify::new(), rested: Default::default() }
    }

    /// Also says which ranking was used, which is `Bm25` where meaning cannot help.
    pub(crate) async fn answer(
        &self,
        mut question: Question,
    ) -> Result<(Vec<(Stored, Evidence)>, Ranking, VectorIndex)> {
        // The model knows only English, and takes all text in any one other script for much the same.
        let has_meaning = !question.exact && question.text.contains(|c: char| c.is_ascii_alphabetic());
        let vector = match question.ranking {
            Ranking::Rrf | Ranking::Vector if has_meaning => self.catch_up_and_embed(&question.text).await.map(Some),
            _ => self.embedder.folder().map(|_| None),
        };
        let (error, vector) = (vector.as_ref().err().cloned(), vector.ok().flatten());
        question.ranking = if vector.is_some() { question.ranking } else { Ranking::Bm25 };
        let search = move |db: &Connection| {
            let (pending_jobs, model_id) =
                (vectors::count_pending(db)?, vectors::model(db)?.unwrap_or("none".to_owned()));
            let index = VectorIndex { ready: pending_jobs == 0 && error.is_none(), pending_jobs, model_id, error };
            Ok((find(db, &question, vector.as_deref())?, question.ranking, index))
        };
        self.store.read(search).await
    }

    async fn catch_up_and_embed(&self, text: &str) -> Result<vectors::Vector> {
        let (model, vector) = self.embedder.embed(&text[..text.floor_char_boundary(PART)]).await?;
        self.adopt(&model).await?;
        let (mut rested, deadline) = (self.rested.subscribe(), tokio::time::Instant::now() + PATIENCE);
        loop {
            let pending = self.store.read(vectors::count_pending).await?;
            self.wanted.notify_one();
            if !(1..=SMALL_BACKLOG).contains(&pending)
                || tokio::time::timeout_at(deadline, rested.changed()).await.is_err()
            {
                return Ok(vector);
            }
        }
    }

    /// Vectors of two models cannot be compared, so a new model starts over.
    async fn adopt(&self, model: &str) -> Result<()> {
        let model = model.to_owned();
        if self.store.read(vectors::model).await?.as_ref() == Some(&model) {
            return Ok(());
        }
        self.store.write(Durability::Written, move |log| vectors::start_over(log, &model)).await
    }

    /// Works the backlog off after each query, and lets the model's process end when none has come for a while.
    pub(crate) async fn keep_embedding(&self) {
        loop {
            if tokio::time::timeout(IDLE, self.wanted.notified()).await.is_err() {
                self.embedder.stop().await;
                self.wanted.notified().await;
            }
            if let Err(cause) = self.work_off().await {
                tracing::warn!("messages are not embedded: {cause}");
                tokio::time::sleep(PATIENCE).await;
            }
            self.rested.send_replace(());
        }
    }

    async fn work_off(&self) -> Result<()> {
        while let Some(((range, mut batch), Some(model))) =
            self.store.read(|db| Ok(vectors::next_pending(db)?.zip(Some(vectors::model(db)?)))).await?
        {
            for pending in &mut batch {
                for (start, part) in parts(&pending.body) {
                    match self.embedder.embed(part).await? {
                        (by, vector) if by == model => pending.vectors.push((start, vector)),
                        _ => return Ok(()),
                    }
                }
            }
            self.store.write(Durability::Written, move |log| vectors::store(log, &model, range, batch)).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn parts_cover_every_word_and_fit_the_model(text in "(\\PC{0,40} ?){0,60}") {
            let parts: Vec<_> = super::parts(&text).collect();
            proptest::prop_assert!(parts.iter().all(|(start, part)| part.len() <= super::PART && text[*start..].starts_with(part)));
            let solid = |text: &str| text.split_whitespace().collect::<String>();
            proptest::prop_assert_eq!(parts.iter().map(|(_, part)| solid(part)).collect::<String>(), solid(&text));
        }
    }
}
