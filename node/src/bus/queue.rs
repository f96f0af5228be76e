//! Decides which message is typed where, and when. It takes events and the time, and does no IO.

use std::collections::{BTreeMap, HashMap, HashSet};

use zynk_protocol::ids::{MessageId, TerminalId};
use zynk_protocol::message::{Participant, Reason};

/// The most messages that may wait to be typed for one participant.
pub(super) const MAX_WAITING: usize = 10_000;

/// Where a participant sits now.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Seat {
    /// Nobody can have this address any more, for this cause.
    Gone(&'static str),
    /// A name that no pane holds at present.
    Empty,
    Pane {
        terminal: TerminalId,
        hold: Option<Reason>,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Type(MessageId, TerminalId),
    Fail(MessageId, &'static str),
}

/// The messages that are waiting to be typed on this node.
#[derive(Default)]
pub(super) struct Queue {
    /// Each participant's messages by their turn. Turns count across all participants.
    mailboxes: BTreeMap<Participant, BTreeMap<u64, MessageId>>,
    places: HashMap<MessageId, (Participant, u64)>,
    turns: u64,
    typing: HashMap<TerminalId, MessageId>,
    /// Messages that a `receive` holds.
    leased: HashSet<MessageId>,
}

impl Queue {
    pub(super) fn push(&mut self, id: MessageId, to: Participant) {
        if !self.places.contains_key(&id) {
            self.turns += 1;
            self.mailboxes.entry(to.clone()).or_default().insert(self.turns, id);
            self.places.insert(id, (to, self.turns));
        }
    }

    pub(super) fn remove(&mut self, id: MessageId) {
        let Some((to, turn)) = self.places.remove(&id) else { return };
        if self.mailboxes.get_mut(&to).is_some_and(|mailbox| mailbox.remove(&turn).is_some() && mailbox.is_empty()) {
            self.mailboxes.remove(&to);
        }
    }

    /// Frees the terminal for the next message. One that was not typed after all keeps its turn.
    pub(super) fn typing_ended(&mut self, terminal: TerminalId, keep: bool) {
        if let Some(id) = self.typing.remove(&terminal).filter(|_| !keep) {
            self.remove(id);
        }
    }

    /// Keeps a message from being typed, unless that has begun or another holds it.
    pub(super) fn lease(&mut self, id: MessageId) -> bool {
        !self.typing.values().any(|typing| *typing == id) && self.leased.insert(id)
    }

    pub(super) fn release(&mut self, id: MessageId) {
        self.leased.remove(&id);
    }

    /// What to do now. A pane may be addressed by name and by id, and gets the older message of the two.
    pub(super) fn plan(&mut self, seat: impl Fn(&Participant) -> Seat) -> Vec<Action> {
        let (mut actions, mut oldest) = (Vec::new(), BTreeMap::new());
        for (who, mailbox) in &self.mailboxes {
            match (seat(who), mailbox.first_key_value()) {
                (Seat::Gone(cause), _) => {
                    let idle = mailbox.values().filter(|id| !self.typing.values().any(|typing| typing == *id));
                    actions.extend(idle.map(|id| Action::Fail(*id, cause)));
                }
                (Seat::Pane { terminal, hold: None }, Some((&turn, &id))) if !self.typing.contains_key(&terminal) => {
                    let first = oldest.entry(terminal).or_insert((turn, id));
                    *first = (turn, id).min(*first);
                }
                _ => {}
            }
        }
        for action in &actions {
            if let Action::Fail(id, _) = action {
                self.remove(*id);
            }
        }
        for (terminal, (_, id)) in oldest {
            // A name may move to another pane while its message is being typed.
            if !self.leased.contains(&id) && !self.typing.values().any(|typing| *typing == id) {
                self.typing.insert(terminal, id);
                actions.push(Action::Type(id, terminal));
            }
        }
        actions
    }

    /// How many messages wait for each terminal.
    pub(super) fn waiting(&self, seat: impl Fn(&Participant) -> Seat) -> HashMap<TerminalId, u32> {
        let mut counts = HashMap::new();
        for (who, mailbox) in &self.mailboxes {
            if let Seat::Pane { terminal, .. } = seat(who) {
                let typing =
                    self.typing.get(&terminal).and_then(|id| self.places.get(id)).is_some_and(|(to, _)| to == who);
                *counts.entry(terminal).or_default() += mailbox.len() as u32 - u32::from(typing);
            }
        }
        counts.retain(|_, count| *count > 0);
        counts
    }

    pub(super) fn is_full(&self, to: &Participant) -> bool {
        self.mailboxes.get(to).is_some_and(|mailbox| mailbox.len() >= MAX_WAITING)
    }

    pub(super) fn is_typing(&self) -> bool {
        !self.typing.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }
}

impl Seat {
    /// Why a message for this seat is waiting.
    pub(super) fn reason(self) -> Reason {
        match self {
            Self::Gone(_) | Self::Empty => Reason::NoAgent,
            Self::Pane { hold, .. } => hold.unwrap_or(Reason::Busy),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMINAL: TerminalId = TerminalId(1);
    const READY: Seat = Seat::Pane { terminal: TERMINAL, hold: None };

    fn queue(addressees: &[&str]) -> Queue {
        let mut queue = Queue::default();
        (1..).zip(addressees).for_each(|(id, to)| queue.push(MessageId(id), (*to).into()));
        queue
    }

    #[test]
    fn a_pane_gets_one_message_at_a_time_in_order_under_either_address() {
        let mut queue = queue(&["reviewer", "w1:p1", "reviewer"]);
        for id in 1..=3 {
            assert_eq!(queue.plan(|_| READY), [Action::Type(MessageId(id), TERMINAL)]);
            assert_eq!(queue.plan(|_| READY), []);
            queue.typing_ended(TERMINAL, false);
        }
        assert!(queue.is_empty());
    }

    #[test]
    fn nothing_is_typed_while_the_pane_holds_or_the_name_is_free() {
        let mut queue = queue(&["reviewer"]);
        for reason in Reason::ALL {
            assert_eq!(queue.plan(|_| Seat::Pane { terminal: TERMINAL, hold: Some(*reason) }), []);
        }
        assert_eq!(queue.plan(|_| Seat::Empty), []);
        assert_eq!(queue.waiting(|_| READY), [(TERMINAL, 1)].into());
        assert_eq!(queue.plan(|_| Seat::Gone("pane closed")), [Action::Fail(MessageId(1), "pane closed")]);
    }

    #[test]
    fn a_message_that_was_not_typed_keeps_its_turn() {
        let mut queue = queue(&["reviewer", "reviewer"]);
        queue.plan(|_| READY);
        queue.typing_ended(TERMINAL, true);
        assert_eq!(queue.plan(|_| READY), [Action::Type(MessageId(1), TERMINAL)]);
    }

    #[test]
    fn a_message_goes_to_the_terminal_or_to_receive_and_never_both() {
        let mut queue = queue(&["reviewer", "reviewer"]);
        assert!(queue.lease(MessageId(1)) && !queue.lease(MessageId(1)));
        assert_eq!(queue.plan(|_| READY), []);
        queue.release(MessageId(1));
        assert_eq!(queue.plan(|_| READY), [Action::Type(MessageId(1), TERMINAL)]);
        assert!(!queue.lease(MessageId(1)));
    }

    proptest::proptest! {
        #[test]
        fn any_order_of_events_hands_each_message_over_once(events in proptest::collection::vec(0..4_u8, 0..400)) {
            let (mut queue, mut sent, mut ready, mut typed) = (Queue::default(), 0, false, Vec::new());
            for event in events.into_iter().chain([1]).chain([3; 400]) {
                match event {
                    0 => {
                        sent += 1;
                        queue.push(MessageId(sent), "reviewer".into());
                    }
                    1 | 2 => ready = event == 1,
                    _ => queue.typing_ended(TERMINAL, false),
                }
                typed.extend(queue.plan(|_| Seat::Pane { terminal: TERMINAL, hold: (!ready).then_some(Reason::Busy) }));
            }
            assert_eq!(typed, (1..=sent).map(|id| Action::Type(MessageId(id), TERMINAL)).collect::<Vec<_>>());
        }
    }
}
