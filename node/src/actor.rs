//! Supervised actors. Each owns one piece of state, and its messages are functions of that state.

use std::collections::HashMap;
use std::future::Future;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use tokio::sync::{oneshot, watch};
use zynk_protocol::{Error, Result};

/// A task that ends with its owner.
pub(crate) struct Task(tokio::task::AbortHandle);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(crate) trait State: Send + 'static {
    /// Runs after every message, and again at the time that it returns.
    fn settle(&mut self) -> Option<Instant> {
        None
    }
}

enum Job<S> {
    Run(Box<dyn FnOnce(&mut S) + Send>),
    Alarm,
}

/// An actor's address, which stays valid when the actor is restarted.
pub(crate) struct Handle<S>(watch::Sender<Option<ActorRef<Job<S>>>>);

impl<S> Clone for Handle<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: State> Handle<S> {
    pub(crate) fn cast(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        if let Some(actor) = &*self.0.borrow() {
            let _ = actor.send_message(Job::Run(Box::new(job)));
        }
    }

    /// Runs a job that answers when it sees fit.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S, oneshot::Sender<T>) + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.cast(move |state| job(state, reply));
        answer.await.map_err(|_| {
            Error::new("server_unavailable", "the target closed or restarted before it answered").next("try again")
        })
    }

    pub(crate) async fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut S) -> T + Send + 'static) -> Result<T> {
        self.ask(move |state, reply| drop(reply.send(job(state)))).await
    }

    /// Jobs that still wait are dropped.
    pub(crate) fn stop(&self) {
        if let Some(actor) = self.0.send_replace(None) {
            actor.stop(None);
        }
    }
}

struct Shell<S>(PhantomData<fn() -> S>);

struct Running<S> {
    state: S,
    alarm: Option<(Instant, Task)>,
}

type Factory<S> = Arc<dyn Fn(Handle<S>) -> S + Send + Sync>;

impl<S: State> Actor for Shell<S> {
    type Msg = Job<S>;
    type State = Running<S>;
    type Arguments = (Handle<S>, Factory<S>);

    async fn pre_start(
        &self,
        me: ActorRef<Job<S>>,
        (handle, create): Self::Arguments,
    ) -> Result<Running<S>, ActorProcessingErr> {
        me.send_message(Job::Alarm).map_err(|_| "the new mailbox is closed")?;
        handle.0.send_replace(Some(me));
        Ok(Running { state: create(handle), alarm: None })
    }

    async fn handle(
        &self,
        me: ActorRef<Job<S>>,
        job: Job<S>,
        running: &mut Running<S>,
    ) -> Result<(), ActorProcessingErr> {
        match job {
            Job::Run(job) => job(&mut running.state),
            Job::Alarm => running.alarm = None,
        }
        // An alarm that turns out early costs one more `settle`, which is cheaper than moving it each time.
        if let Some(due) = running.state.settle()
            && running.alarm.as_ref().is_none_or(|(set, _)| due < *set)
        {
            let ring = async move {
                match due > Instant::now() {
                    true => tokio::time::sleep_until(due.into()).await,
                    false => tokio::task::yield_now().await,
                }
                let _ = me.send_message(Job::Alarm);
            };
            running.alarm = Some((due, Task::spawn(ring)));
        }
        Ok(())
    }
}

type Starting = Pin<Box<dyn Future<Output = Result<ActorId, SpawnErr>> + Send>>;

struct Child {
    name: String,
    start: Box<dyn Fn(ActorCell) -> Starting + Send + Sync>,
    /// It may be stopped between a failure and the restart.
    is_wanted: Box<dyn Fn() -> bool + Send + Sync>,
    /// When it was first started, and how often since.
    starts: (Instant, u32),
}

/// Restarts an actor that panics, from what its factory holds.
#[derive(Clone)]
pub(crate) struct Supervisor(ActorRef<(Child, oneshot::Sender<()>)>);

impl Supervisor {
    pub(crate) async fn start() -> Result<Self> {
        Ok(Self(Actor::spawn(None, Root, ()).await.map_err(Error::internal)?.0))
    }

    pub(crate) async fn spawn<S: State>(
        &self,
        name: String,
        create: impl Fn(Handle<S>) -> S + Send + Sync + 'static,
    ) -> Handle<S> {
        let handle = Handle(watch::Sender::new(None));
        let arguments: (_, Factory<S>) = (handle.clone(), Arc::new(create));
        let start = Box::new(move |root| -> Starting {
            let spawning = Actor::spawn_linked(None, Shell(PhantomData), arguments.clone(), root);
            Box::pin(async { Ok(spawning.await?.0.get_id()) })
        });
        let ((done, started), address) = (oneshot::channel(), handle.0.subscribe());
        let is_wanted = Box::new(move || address.borrow().is_some());
        let _ = self.0.send_message((Child { name, start, is_wanted, starts: (Instant::now(), 0) }, done));
        let _ = started.await;
        handle
    }
}

struct Root;

impl Root {
    async fn start(me: ActorCell, mut child: Child, children: &mut HashMap<ActorId, Child>) {
        // Ten restarts, and one more for each second of life: an actor that cannot run must not spin.
        while u64::from(child.starts.1) < 10 + child.starts.0.elapsed().as_secs() {
            child.starts.1 += 1;
            // ractor tells a supervisor nothing of a panic during the start.
            match (child.start)(me.clone()).await {
                Ok(id) => return drop(children.insert(id, child)),
                Err(cause) => tracing::error!("{} failed to start: {cause}", child.name),
            }
        }
        tracing::error!("{} cannot run, and is given up", child.name);
    }
}

impl Actor for Root {
    type Msg = (Child, oneshot::Sender<()>);
    type State = HashMap<ActorId, Child>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Self::Msg>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        Ok(HashMap::new())
    }

    async fn handle(
        &self,
        me: ActorRef<Self::Msg>,
        (child, _done): Self::Msg,
        children: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        Self::start(me.get_cell(), child, children).await;
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<Self::Msg>,
        event: SupervisionEvent,
        children: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            SupervisionEvent::ActorTerminated(actor, ..) => drop(children.remove(&actor.get_id())),
            SupervisionEvent::ActorFailed(actor, cause) => {
                if let Some(child) = children.remove(&actor.get_id()).filter(|child| (child.is_wanted)()) {
                    tracing::error!("{} failed, and is restarted: {cause}", child.name);
                    Self::start(me.get_cell(), child, children).await;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    impl State for u32 {}

    #[tokio::test]
    async fn a_panic_during_the_start_is_followed_by_another_try() {
        let (supervisor, tries) = (Supervisor::start().await.expect("a supervisor"), AtomicU32::new(0));
        let second =
            move |_| Some(tries.fetch_add(1, Ordering::Relaxed)).filter(|before| *before > 0).expect("on purpose");
        assert_eq!(supervisor.spawn("failing".into(), second).await.call(|count| *count).await, Ok(1));
    }

    #[tokio::test]
    async fn a_panic_restarts_one_actor_at_the_same_address() {
        let supervisor = Supervisor::start().await.expect("a supervisor");
        let failing = supervisor.spawn("failing".into(), |_| 1_u32).await;
        let other = supervisor.spawn("other".into(), |_| 1_u32).await;
        failing.cast(|count| *count += 1);
        other.cast(|count| *count += 1);
        let mut address = failing.0.subscribe();
        assert!(failing.call::<()>(|_| panic!("on purpose")).await.is_err());
        address.changed().await.expect("a new mailbox");
        assert_eq!(failing.call(|count| *count).await, Ok(1));
        assert_eq!(other.call(|count| *count).await, Ok(2));
    }
}
