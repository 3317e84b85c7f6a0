//! The library's public API.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use super::automaton::Automaton;
pub use super::index::Strategy;
use super::scratch::Scratch;
use crate::model::{Limits, Time};
use crate::xml::read;
use crate::xpath::{Dialect, Environment, XPath};

/// Many XPath subscriptions, matched against each XML event at once.
///
/// A subscription matches an event where `boolean(expression)` is true. Any number of threads may
/// match at the same time. To change subscriptions meanwhile, keep the filter in an `RwLock`: a
/// change takes some microseconds.
///
/// ```
/// let mut filter = pathbell::Filter::default();
/// filter.insert(1, "//Machine[Load > 4]")?;
/// filter.insert(2, "//Machine[contains(@Name, '.example.org')]")?;
///
/// let event = "<Machine Name='db.example.org'><Load>0.5</Load></Machine>";
/// assert_eq!(filter.matches(event)?.matched, [2]);
///
/// filter.remove(2);
/// assert!(filter.matches(event)?.matched.is_empty());
/// # Ok::<(), pathbell::Error>(())
/// ```
#[derive(Default)]
pub struct Filter {
    automaton: Automaton,
    options: Options,
}

/// How a [`Filter`] reads and matches its subscriptions.
///
/// ```
/// let mut options = pathbell::Options::default();
/// options.namespaces.insert("a".into(), "http://www.w3.org/2005/Atom".into());
/// pathbell::Filter::new(options).insert(1, "//a:entry")?;
/// # Ok::<(), pathbell::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The prefixes that subscriptions may use, each with its namespace URI.
    pub namespaces: BTreeMap<String, String>,
    /// Plain XPath 1.0. Otherwise an element name without a prefix matches in any namespace,
    /// numbers may have an exponent, and there are the functions `now()` and `seconds(text)`.
    pub strict: bool,
    /// Changes the speed, never the result.
    pub strategy: Strategy,
}

/// The result of matching one event. Each list has an ID at most once, in no particular order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The subscriptions that the event matches.
    pub matched: Vec<u64>,
    /// The subscriptions left undecided, because each would have taken over 20 million steps.
    pub over_budget: Vec<u64>,
}

/// An invalid expression or event. The message gives the position and the cause.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<dyn std::error::Error + Send + Sync>);

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Filter {
    /// A filter with no subscriptions.
    pub fn new(options: Options) -> Self {
        Self {
            automaton: Automaton::with_strategy(options.strategy),
            options,
        }
    }

    /// Adds a subscription under an ID of your choice, replacing any that has this ID.
    ///
    /// # Errors
    /// If the expression is not valid, or is over 16 KB or 64 levels deep. The filter is then
    /// unchanged.
    pub fn insert(&mut self, id: u64, xpath: &str) -> Result<(), Error> {
        let dialect = Dialect {
            namespaces: &self.options.namespaces,
            strict: self.options.strict,
            limits: &Limits::default(),
        };
        let xpath = XPath::parse(xpath, &dialect).map_err(|error| Error(error.into()))?;
        self.automaton.insert(id, &xpath);
        Ok(())
    }

    /// Removes a subscription, and returns whether there was one with this ID.
    pub fn remove(&mut self, id: u64) -> bool {
        self.automaton.remove(id)
    }

    /// Finds the subscriptions that an event matches.
    ///
    /// # Errors
    /// If the event is not well-formed XML, or has over 64 MB, 6 million nodes, 256 levels,
    /// 10,000 attributes on one element or 10,000 entities.
    pub fn matches(&self, xml: &str) -> Result<Outcome, Error> {
        let limits = Limits::default();
        let environment = Environment {
            now: Time::now(),
            steps: limits.steps,
        };
        let document = read::parse(xml, &limits).map_err(|error| Error(error.into()))?;
        SCRATCH.with_borrow_mut(|scratch| {
            let found = self.automaton.matches(&document, environment, scratch);
            Ok(Outcome {
                matched: found.matched.to_vec(),
                over_budget: found.over_budget.to_vec(),
            })
        })
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter")
            .field("subscriptions", &self.automaton.len())
            .field("unindexed", &self.automaton.unindexed())
            .field("options", &self.options)
            .finish()
    }
}
