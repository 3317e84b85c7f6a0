//! The expectation controller at work. It runs on one node, and every node tells it what it
//! observes, asks it questions, and follows its steering.

mod effects;
mod negotiation;
mod observation;
mod questions;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{Notify, watch};

pub(super) use negotiation::run;
pub(crate) use observation::Observation;
pub(super) use observation::{Counted, pass_on};
pub(crate) use questions::Assessment;

use crate::model::{Id, Span, Time, lock};
use crate::qoi::{self, Advice, Controller, Publisher};
use crate::sources::Pulse;
use crate::store::quality::Steering;
use crate::store::{Db, Result};

/// Subscriptions that another process has saved are noticed this soon.
const LOOK_AGAIN: Span = Span(500);

pub(super) struct Quality {
    /// Up to date only while this node has the duty.
    controller: Mutex<Controller>,
    woken: Notify,
    /// The running sources by name, each with its record. An edited one is another `Arc`.
    publishers: Mutex<BTreeMap<String, Arc<(Id, Publisher)>>>,
    /// By the source's name.
    pub steering: watch::Sender<HashMap<String, Steering>>,
    /// By name, for the links to downstream brokers.
    pulses: watch::Sender<HashMap<String, Pulse>>,
    unsent: observation::Unsent,
}

impl Quality {
    pub fn new(settings: qoi::Settings) -> Self {
        Self {
            controller: Mutex::new(Controller::new(settings)),
            woken: Notify::new(),
            publishers: Mutex::default(),
            steering: watch::Sender::default(),
            pulses: watch::Sender::default(),
            unsent: Default::default(),
        }
    }

    /// A source starts, or is edited. The controller hears of it at the next negotiation.
    pub fn add_publisher(&self, record: Id, publisher: Publisher) {
        lock(&self.publishers).insert(publisher.name.clone(), Arc::new((record, publisher)));
    }

    pub fn remove_publisher(&self, name: &str) {
        lock(&self.publishers).remove(name);
    }

    pub fn advice(&self, source: &str) -> Vec<Advice> {
        let steering = self.steering.borrow();
        steering
            .get(source)
            .map(|steering| steering.advice.clone())
            .unwrap_or_default()
    }

    /// For a node that does not run the controller.
    pub async fn follow_steering(&self, db: &mut Db) -> Result<()> {
        let stored = db.steering().await?.into_iter();
        let stored: HashMap<_, _> = stored.map(|one| (one.name.clone(), one)).collect();
        self.steering
            .send_if_modified(|known| std::mem::replace(known, stored.clone()) != stored);
        Ok(())
    }

    fn controller(&self) -> MutexGuard<'_, Controller> {
        lock(&self.controller)
    }

    /// Hands something in, and wakes the task if that has given it work.
    fn feed<T>(&self, now: Time, handle: impl FnOnce(&mut Controller) -> T) -> T {
        let mut controller = self.controller();
        let handled = handle(&mut controller);
        if controller
            .poll_deadline()
            .is_some_and(|deadline| deadline < now + LOOK_AGAIN)
        {
            self.woken.notify_one();
        }
        handled
    }
}
