//! Each owner's budget of processor time, over all their expressions.
//!
//! Time is counted in the evaluator's steps. An owner has an *allowance* for each event, and runs
//! into *debt* by what they use beyond it. Cheaper events and passing time repay the debt. So heavy
//! work is only slower, as long as it is rare or in proportion to the events. When the debt passes
//! its limit, the costliest expressions are *suspended*: they get no more steps, and the engine
//! pauses their subscriptions.

use std::cmp::Reverse;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};

use crate::filter::Meter;
use crate::model::{Id, Time, lock};

// A budget is derived from `limits.steps`. By default the allowance is 50,000 steps an event, the debt
// may reach 60 million, 2 million are repaid a second, and a modest run takes up to 5 million.
const EVENTS_PER_STEP_LIMIT: u64 = 400;
const STEP_LIMITS_OF_DEBT: u64 = 3;
const MILLISECONDS_PER_STEP_LIMIT: u64 = 10_000;
const MODEST_RUNS_PER_STEP_LIMIT: u64 = 4;
const ALLOWANCE_PER_BYTE: u64 = 20;
/// With one step for each byte of the event, this is enough for an expression that reads it once.
const PLAIN_STEPS: u64 = 1000;

/// About what one core takes, for showing steps as time and the other way round.
pub(crate) const STEPS_PER_SECOND: f64 = 100e6;

/// The reason for a pause, as the rest of a sentence whose subject is the expression.
pub(crate) const TOO_COSTLY: &str = "takes too much processor time, alone or with your other expressions; \
    test a name or another exact value first, and avoid // and .. within brackets";

/// An expression is named by the ID of its subscription or mute.
#[derive(Default)]
pub(crate) struct Budgets(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    /// By subscription or team, the user who pays for it. An admin's subscription is left out, and so
    /// has an account of its own: an admin may have any number, but none that is too costly alone.
    payers: HashMap<Id, Id>,
    by_payer: HashMap<Id, Account>,
    suspended: HashSet<Id>,
    /// The mutes that have run out of steps, until they are ended.
    failed_mutes: HashSet<Id>,
    /// The steps of each expression since [`Budgets::take_usage`].
    usage: HashMap<Id, u64>,
}

impl Accounts {
    fn payer_of(&self, spender: Spender) -> Id {
        *self.payers.get(&spender.holder).unwrap_or(&spender.holder)
    }
}

#[derive(Default)]
struct Account {
    debt: u64,
    /// The steps of each expression since the account was last free of debt.
    costs: HashMap<Id, u64>,
    /// The debt of the suspended expressions, and their number since that was last zero.
    written_off: u64,
    suspensions: usize,
    /// The expressions whose last unrestricted run took only a modest number of steps.
    modest: HashSet<Id>,
    repaid_at: Time,
}

impl Budgets {
    /// Takes subscriptions that were saved, paused or deleted, each with its owner and its payer. An
    /// admin's has no payer.
    pub fn register(&self, changes: impl Iterator<Item = (Id, Id, Option<Id>)>) {
        let mut accounts = lock(&self.0);
        for (subscription, owner, payer) in changes {
            accounts.suspended.remove(&subscription);
            match payer {
                Some(payer) => accounts
                    .payers
                    .extend([(subscription, payer), (owner, payer)]),
                None => {
                    accounts.payers.remove(&subscription);
                    accounts.payers.remove(&owner);
                }
            }
        }
    }

    /// The meter for the expressions that run on one event. `max_steps` is `limits.steps`.
    pub fn meter(&self, event_size: usize, max_steps: u64, now: Time) -> EventMeter<'_> {
        EventMeter {
            budgets: self,
            event_size: event_size as u64,
            max_steps,
            now,
            credited: HashSet::default(),
            restricted_steps: HashMap::default(),
        }
    }

    /// Counts work that is slowed down elsewhere, such as a user's previews, under the user's ID.
    pub fn record(&self, user: Id, steps: u64) {
        *lock(&self.0).usage.entry(user).or_default() += steps;
    }

    /// Takes the `count` highest uses of steps. The others go on adding up.
    pub fn take_usage(&self, count: usize) -> Vec<(Id, u64)> {
        let usage = &mut lock(&self.0).usage;
        let mut highest = by_cost(usage);
        highest.truncate(count);
        highest.iter().for_each(|(id, _)| _ = usage.remove(id));
        highest
    }

    pub fn failed_mutes(&self) -> Vec<Id> {
        lock(&self.0).failed_mutes.iter().copied().collect()
    }

    pub fn fail_mute(&self, mute: Id) {
        let mut accounts = lock(&self.0);
        accounts.suspended.insert(mute);
        accounts.failed_mutes.insert(mute);
    }

    pub fn forget_mute(&self, mute: Id) {
        let mut accounts = lock(&self.0);
        accounts.suspended.remove(&mute);
        accounts.failed_mutes.remove(&mute);
    }
}

fn by_cost(costs: &HashMap<Id, u64>) -> Vec<(Id, u64)> {
    let mut costs = Vec::from_iter(costs.iter().map(|(id, steps)| (*id, *steps)));
    costs.sort_unstable_by_key(|(id, steps)| Reverse((*steps, *id)));
    costs
}

/// An expression, and what its payer is found by: a subscription itself, or a mute's owner.
#[derive(Clone, Copy)]
pub(crate) struct Spender {
    pub expression: Id,
    pub holder: Id,
}

impl Spender {
    pub fn subscription(id: Id) -> Self {
        Self {
            expression: id,
            holder: id,
        }
    }
}

pub(crate) struct EventMeter<'a> {
    budgets: &'a Budgets,
    event_size: u64,
    max_steps: u64,
    now: Time,
    /// The payers who have had this event's allowance.
    credited: HashSet<Id>,
    /// By payer, the steps taken on this event while restricted.
    restricted_steps: HashMap<Id, u64>,
}

impl EventMeter<'_> {
    pub fn steps_for(&mut self, spender: Spender) -> u64 {
        let mut accounts = lock(&self.budgets.0);
        if accounts.suspended.contains(&spender.expression) {
            return 0;
        }
        let payer = accounts.payer_of(spender);
        let account = self.account(&mut accounts, payer);
        if !account.is_restricted(self.max_steps) {
            return self.max_steps;
        }
        let shared = match account.modest.contains(&spender.expression) {
            true => self.max_steps / MODEST_RUNS_PER_STEP_LIMIT + self.allowance(),
            false => self.allowance(),
        };
        let taken = self.restricted_steps.get(&payer).copied().unwrap_or(0);
        let left = shared.saturating_sub(taken);
        self.max_steps.min(left.max(PLAIN_STEPS + self.event_size))
    }

    pub fn spend(&mut self, spender: Spender, steps: u64) {
        let mut accounts = lock(&self.budgets.0);
        *accounts.usage.entry(spender.expression).or_default() += steps;
        let allowance = self.allowance();
        let max_debt = self.max_steps.saturating_mul(STEP_LIMITS_OF_DEBT);
        let payer = accounts.payer_of(spender);
        let account = self.account(&mut accounts, payer);
        if account.is_restricted(self.max_steps) {
            *self.restricted_steps.entry(payer).or_default() += steps;
        } else if steps <= self.max_steps / MODEST_RUNS_PER_STEP_LIMIT {
            account.modest.insert(spender.expression);
        } else {
            account.modest.remove(&spender.expression);
        }
        account.debt += steps;
        *account.costs.entry(spender.expression).or_default() += steps;
        if account.debt > max_debt.saturating_add(allowance) {
            let costliest = account.write_off(max_debt / 2);
            accounts.suspended.extend(costliest);
        }
    }

    fn allowance(&self) -> u64 {
        self.max_steps / EVENTS_PER_STEP_LIMIT + ALLOWANCE_PER_BYTE * self.event_size
    }

    /// The payer's account, with this event's allowance and the time since the last one repaid.
    fn account<'a>(&mut self, accounts: &'a mut Accounts, payer: Id) -> &'a mut Account {
        let account = accounts.by_payer.entry(payer).or_default();
        if self.credited.insert(payer) {
            let elapsed = (self.now - account.repaid_at).0.max(0) as u64;
            let by_time = elapsed.saturating_mul(self.max_steps) / MILLISECONDS_PER_STEP_LIMIT;
            account.repaid_at = account.repaid_at.max(self.now);
            account.written_off = account.written_off.saturating_sub(by_time);
            account.debt = account.debt.saturating_sub(by_time + self.allowance());
            if account.written_off == 0 {
                account.suspensions = 0;
            }
            if account.debt == 0 {
                account.costs.clear();
            }
        }
        account
    }

    /// The first of a query's subscriptions that may take the most steps.
    fn best_of(&mut self, subscriptions: &[u64]) -> Option<(Spender, u64)> {
        let mut best = None;
        for id in subscriptions {
            let spender = Spender::subscription(Id(*id as i64));
            let steps = self.steps_for(spender);
            if steps == self.max_steps {
                return Some((spender, steps));
            }
            best = best
                .filter(|(_, most)| *most >= steps)
                .or(Some((spender, steps)));
        }
        best
    }
}

impl Account {
    /// After several suspensions the owner is *restricted* for a while, so that a hundred costly
    /// expressions don't each get a turn. The others then share a few steps on each event, and the
    /// modest ones some more. Past that they get only [`PLAIN_STEPS`].
    fn is_restricted(&self, max_steps: u64) -> bool {
        self.suspensions > 1 && self.written_off > max_steps
    }

    /// Writes off the costliest expressions until the debt is down to `debt`, and returns them.
    fn write_off(&mut self, debt: u64) -> Vec<Id> {
        let mut costliest = Vec::new();
        for (expression, cost) in by_cost(&self.costs) {
            if self.debt <= debt {
                break;
            }
            let cost = cost.min(self.debt);
            (self.debt, self.written_off) = (self.debt - cost, self.written_off + cost);
            self.costs.remove(&expression);
            self.suspensions += 1;
            costliest.push(expression);
        }
        costliest
    }
}

/// An expression that several subscriptions share is evaluated once, so only one of them pays.
impl Meter for EventMeter<'_> {
    fn allowed_steps(&mut self, subscriptions: &[u64]) -> u64 {
        self.best_of(subscriptions).map_or(0, |(_, steps)| steps)
    }

    fn charge(&mut self, subscriptions: &[u64], steps: u64) {
        if let Some((spender, _)) = self.best_of(subscriptions) {
            self.spend(spender, steps);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEPS: u64 = 20_000_000;
    const USER: Id = Id(1000);

    /// Subscriptions 1, 2 and so on, of one user or of an admin.
    fn budgets(count: usize, payer: Option<Id>) -> Budgets {
        let budgets = Budgets::default();
        budgets.register((1..=count as i64).map(|id| (Id(id), USER, payer)));
        budgets
    }

    /// Returns the steps taken in all, and the subscriptions that ran out of steps.
    fn run(budgets: &Budgets, costs: &[u64], events: i64, gap: i64) -> (u64, Vec<i64>) {
        let (mut total, mut paused) = (0, Vec::new());
        for event in 0..events {
            let mut meter = budgets.meter(500, STEPS, Time(event * gap));
            for (id, cost) in (1..).zip(costs) {
                if !paused.contains(&id) {
                    let spender = Spender::subscription(Id(id));
                    let steps = meter.steps_for(spender).min(*cost);
                    meter.spend(spender, steps);
                    total += steps;
                    paused.extend((steps < *cost).then_some(id));
                }
            }
        }
        (total, paused)
    }

    #[test]
    fn the_costliest_is_suspended_and_the_owners_others_go_on() {
        let (total, paused) = run(&budgets(3, Some(USER)), &[300, 19_000_000, 900], 300, 0);
        assert_eq!(paused, [2]);
        assert!(total < 5 * STEPS, "{total}");
    }

    #[test]
    fn heavy_but_honest_expressions_outlast_their_owners_costly_ones() {
        let after = |costly: &[u64], honest: &[u64]| {
            let budgets = budgets(40, Some(USER));
            let mut paused = run(&budgets, costly, 10, 0).1;
            paused.sort_unstable();
            assert!(paused.iter().copied().eq(2..=costly.len() as i64));
            run(&budgets, honest, 3, 0).1
        };
        // After one suspension, even an expression that has never run has all its steps.
        assert_eq!(after(&[0, 19_000_000], &[10_000_000]), [0; 0]);
        let mut costs = [19_000_000; 30];
        costs[0] = 2_000_000;
        assert_eq!(after(&costs, &costs[..1]), [0; 0]);
    }

    #[test]
    fn a_teams_mutes_stop_counting_against_a_user_who_has_become_an_admin() {
        let (budgets, team) = (Budgets::default(), Id(500));
        let mute = Spender {
            expression: Id(2),
            holder: team,
        };
        for (payer, account) in [(Some(USER), USER), (None, team)] {
            budgets.register([(Id(1), team, payer)].into_iter());
            assert_eq!(lock(&budgets.0).payer_of(mute), account);
        }
    }

    #[test]
    fn many_costly_expressions_take_little_more_than_one() {
        let (total, paused) = run(&budgets(100, Some(USER)), &[19_000_000; 100], 2, 0);
        assert_eq!(paused.len(), 100);
        assert!(total < 5 * STEPS, "{total}");
    }

    #[test]
    fn work_that_is_heavy_but_rare_or_in_proportion_is_never_suspended() {
        let none = Vec::<i64>::new();
        assert_eq!(
            run(&budgets(2, Some(USER)), &[19_000_000; 2], 50, 60_000).1,
            none
        );
        assert_eq!(run(&budgets(100, Some(USER)), &[500; 100], 5000, 0).1, none);
    }

    #[test]
    fn a_users_subscriptions_count_together_and_an_admins_one_by_one() {
        let costs = [40_000; 50];
        assert!(run(&budgets(50, Some(USER)), &costs, 200, 0).1.len() >= 40);
        assert!(run(&budgets(50, None), &costs, 200, 0).1.is_empty());
        assert_eq!(run(&budgets(1, None), &[19_000_000], 10, 0).1, [1]);
    }

    #[test]
    fn a_shared_expression_runs_for_the_owner_who_can_pay_and_an_edit_lifts_a_suspension() {
        let budgets = budgets(1, Some(USER));
        run(&budgets, &[19_000_000], 10, 0);
        let mut meter = budgets.meter(500, STEPS, Time(60_000));
        assert_eq!(
            (meter.allowed_steps(&[1]), meter.allowed_steps(&[1, 2])),
            (0, STEPS)
        );
        budgets.register([(Id(1), USER, Some(USER))].into_iter());
        assert_eq!(meter.allowed_steps(&[1]), STEPS);
        assert_eq!(budgets.take_usage(5), [(Id(1), 4 * 19_000_000)]);
    }
}
