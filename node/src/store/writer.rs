//! The writing thread. Jobs that wait while one commit syncs share the next.

use std::sync::mpsc;

use tokio::sync::oneshot;
use zynk_protocol::{Error, Result};

use super::{Durability, Fault, Log, News, Outcome};

const MAX_GROUP: usize = 512;

/// Gives a job its answer, once the fate of the commit is known.
type Answer = Box<dyn FnOnce(Result<()>)>;
type Work = Box<dyn FnOnce(Result<&mut Log>) -> Answer + Send>;

pub(super) struct Job {
    durability: Durability,
    work: Work,
}

impl Job {
    pub(super) fn new<T: Send + 'static>(
        durability: Durability,
        job: impl FnOnce(&mut Log) -> Outcome<T> + Send + 'static,
        reply: oneshot::Sender<Result<T>>,
    ) -> Self {
        let work = move |log: Result<&mut Log>| -> Answer {
            let outcome = log.and_then(|log| Ok(log.all_or_nothing(job)?));
            Box::new(move |commit| drop(reply.send(outcome.and_then(|value| commit.map(|()| value)))))
        };
        Self { durability, work: Box::new(work) }
    }
}

pub(super) fn run(mut log: Log, jobs: &mpsc::Receiver<Job>, news: &News) {
    let (mut durability, mut is_wal_stale) = (Durability::Synced, false);
    while let Ok(first) = jobs.recv() {
        let group: Vec<Job> = [first].into_iter().chain(jobs.try_iter().take(MAX_GROUP)).collect();
        let synced = group.iter().any(|job| job.durability == Durability::Synced);
        let wanted = if synced { Durability::Synced } else { Durability::Written };
        let mut begin = || {
            if durability != wanted {
                log.db.pragma_update(None, "synchronous", if synced { "FULL" } else { "NORMAL" })?;
                durability = wanted;
            }
            log.run("BEGIN IMMEDIATE", ())
        };
        let begun = begin().map(drop).map_err(|cause| Error::from(Fault::from(cause)));
        let answers: Vec<Answer> = group.into_iter().map(|job| (job.work)(begun.clone().map(|()| &mut log))).collect();
        let committed = begun.and_then(|()| Ok(log.commit()?));
        news.error.send_replace(committed.as_ref().err().map(|error| error.message.clone()));
        // A reader may keep the write-ahead log from being emptied. Then each commit tries again, without waiting.
        let has_erased = std::mem::take(&mut log.has_erased);
        is_wal_stale = (has_erased || is_wal_stale) && !super::schema::empty_wal(&log.db, !is_wal_stale);
        match &committed {
            Ok(()) => announce(&mut log, news),
            Err(cause) => tracing::error!("{cause}"),
        }
        answers.into_iter().for_each(|answer| answer(committed.clone()));
    }
}

fn announce(log: &mut Log, news: &News) {
    let touched = std::mem::take(&mut log.touched);
    if touched.roster {
        news.roster.send_replace(log.roster.clone());
    }
    news.heads.send_replace(log.heads());
    if !touched.messages.is_empty() {
        let _ = news.messages.send(touched.messages.into());
    }
    if !touched.happenings.is_empty() {
        let _ = news.happenings.send(touched.happenings.into());
    }
    if touched.arrivals {
        news.arrivals.send_replace(());
    }
}
