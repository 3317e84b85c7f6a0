//! The demo's simulated computing grid: a SQLite database in which values drift and faults occur.
//!
//! Drift stays within healthy bounds, and only a fault exceeds them, so each incident has a clear
//! start and end. Time is counted in ticks: calls of [`Grid::advance`], two seconds apart.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use fastrand::Rng;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, SqliteConnection};

/// The configuration of the ordinary SQL sources that poll `grid.db`.
pub(super) const CONFIGURATION: &str = include_str!("grid/sources.toml");

/// Names and expressions. The first two are GridICE's own examples.
pub(super) const SUBSCRIPTIONS: [(&str, &str); 4] = [
    (
        "S1: a Computing Element daemon is down at Bari",
        "//GridICE:Event/GridICE:Machine[@RoleName = 'ce-access-node'] \
         and //GridICE:Event/GridICE:Machine/GridICE:DaemonsInfo/GridICE:Process[@Status < 1] \
         and //GridICE:Event/GridICE:Machine[contains(@Hostname, '.ba.infn.it')]",
    ),
    (
        "S2: storage load is above 80% at Napoli",
        "//GridICE:Event/GridICE:Site[contains(@Name, 'na.infn.it')] \
         and //GridICE:Event/GridICE:Site[GridICE:StorageLoad > 0.8]",
    ),
    (
        "A disk is more than 95% full",
        "//Machine/DisksInfo/Disk[@UsedPercent > 95]",
    ),
    (
        "ATLAS jobs are piling up",
        "//Machine/QueuesInfo/Queue[@VO = 'atlas' and @WaitingJobs > 500]",
    ),
];

const MINUTE: u64 = 30;

/// A column that the simulation changes. Its values here are integers, in units of `1 / scale`.
struct Metric {
    table: &'static str,
    column: &'static str,
    scale: i64,
    healthy: Range<i64>,
    /// The max drift in one tick, and the number of rows that drift.
    step: i64,
    drifting_rows: usize,
}

const STORAGE: Metric = Metric {
    table: "site",
    column: "storage_load",
    scale: 100,
    healthy: 30..76,
    step: 1,
    drifting_rows: 3,
};
const LOAD: Metric = Metric {
    table: "machine",
    column: "load",
    scale: 100,
    healthy: 5..6400,
    step: 40,
    drifting_rows: 20,
};
const DAEMON: Metric = Metric {
    table: "process",
    column: "status",
    scale: 1,
    healthy: 1..2,
    step: 0,
    drifting_rows: 0,
};
const DISK: Metric = Metric {
    table: "disk",
    column: "used_percent",
    scale: 1,
    healthy: 10..86,
    step: 1,
    drifting_rows: 5,
};
const RUNNING: Metric = Metric {
    table: "queue",
    column: "running",
    scale: 1,
    healthy: 0..150,
    step: 4,
    drifting_rows: 5,
};
const WAITING: Metric = Metric {
    table: "queue",
    column: "waiting",
    scale: 1,
    healthy: 0..200,
    step: 8,
    drifting_rows: 5,
};
const METRICS: [&Metric; 6] = [&STORAGE, &LOAD, &DAEMON, &DISK, &RUNNING, &WAITING];

/// A recurring fault, which affects one of its rows at a time, or all of them.
struct RecurringFault {
    metric: &'static Metric,
    /// A SQL condition for the rows that it can affect. No two faults share a row.
    rows: &'static str,
    is_widespread: bool,
    value: Range<i64>,
    /// In ticks: the delay before the first occurrence, its duration, and the time until the next.
    delay: Range<u64>,
    duration: Range<u64>,
    interval: Range<u64>,
}

/// The faults for S1 and S2 start at once, and last long enough to be acknowledged.
const IMMEDIATE: RecurringFault = RecurringFault {
    metric: &DAEMON,
    rows: "",
    is_widespread: false,
    value: 0..1,
    delay: 2..4,
    duration: 2 * MINUTE - 3..2 * MINUTE + 4,
    interval: 6 * MINUTE..12 * MINUTE,
};

const OCCASIONAL: RecurringFault = RecurringFault {
    delay: MINUTE..4 * MINUTE,
    duration: 2 * MINUTE..5 * MINUTE,
    interval: 2 * MINUTE..8 * MINUTE,
    ..IMMEDIATE
};

const FAULTS: [RecurringFault; 9] = [
    RecurringFault {
        metric: &DAEMON,
        rows: "hostname = 'ce01.ba.infn.it' AND name = 'gatekeeper'",
        ..IMMEDIATE
    },
    RecurringFault {
        metric: &STORAGE,
        rows: "name = 'na.infn.it'",
        value: 84..93,
        ..IMMEDIATE
    },
    RecurringFault {
        metric: &DISK,
        rows: "mount <> '/'",
        value: 96..101,
        ..OCCASIONAL
    },
    RecurringFault {
        metric: &WAITING,
        rows: "vo = 'atlas'",
        value: 600..1500,
        ..OCCASIONAL
    },
    RecurringFault {
        metric: &DAEMON,
        rows: "hostname LIKE 'wn0%.to.infn.it' AND name = 'pbs_mom'",
        is_widespread: true,
        delay: MINUTE / 2..MINUTE,
        ..IMMEDIATE
    },
    RecurringFault {
        metric: &WAITING,
        rows: "vo <> 'atlas'",
        value: 600..1500,
        ..OCCASIONAL
    },
    RecurringFault {
        metric: &STORAGE,
        rows: "name <> 'na.infn.it'",
        value: 82..97,
        ..OCCASIONAL
    },
    RecurringFault {
        metric: &DAEMON,
        rows: "hostname LIKE 'wn%' AND hostname NOT LIKE '%.to.infn.it'",
        interval: 1..MINUTE,
        ..OCCASIONAL
    },
    RecurringFault {
        metric: &DAEMON,
        rows: "hostname NOT LIKE 'wn%' AND hostname <> 'ce01.ba.infn.it'",
        ..OCCASIONAL
    },
];

#[derive(Clone, Copy)]
struct FaultState {
    /// The row that is currently faulty.
    faulty_row: Option<i64>,
    /// The tick at which the fault next starts or ends.
    toggles_at: u64,
}

pub(super) struct Grid {
    connection: SqliteConnection,
    random: Rng,
    tick: u64,
    fault_states: [FaultState; FAULTS.len()],
}

impl Grid {
    /// Creates the database, or reopens that of an earlier run. Either way the grid starts healthy.
    pub async fn open(path: &Path) -> anyhow::Result<Self> {
        let opened = Self::open_with(path, Rng::new()).await;
        opened.with_context(|| format!("can't set up the simulated grid in {}", path.display()))
    }

    async fn open_with(path: &Path, mut random: Rng) -> sqlx::Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Normal);
        let mut connection = options.connect().await?;
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        if transaction
            .fetch_optional("SELECT 1 FROM sqlite_schema WHERE name = 'site'")
            .await?
            .is_none()
        {
            transaction.execute(include_str!("grid/schema.sql")).await?;
        }
        for metric in METRICS {
            let is_faulty = format!("NOT {}", metric.is_healthy());
            metric
                .set(
                    &mut transaction,
                    &metric.healthy_value(&mut random),
                    &is_faulty,
                )
                .await?;
        }
        transaction.commit().await?;
        let fault_states = FAULTS.map(|fault| FaultState {
            faulty_row: None,
            toggles_at: random.u64(fault.delay),
        });
        Ok(Self {
            connection,
            random,
            tick: 0,
            fault_states,
        })
    }

    /// Advances the simulation by one tick, in one transaction.
    pub async fn advance(&mut self) -> anyhow::Result<()> {
        let (tick, mut fault_states, random) = (self.tick + 1, self.fault_states, &mut self.random);
        let mut transaction = self.connection.begin_with("BEGIN IMMEDIATE").await?;
        for metric in METRICS {
            metric.drift(&mut transaction, random).await?;
        }
        for (fault, state) in FAULTS.iter().zip(&mut fault_states) {
            if state.toggles_at <= tick {
                *state = fault.toggle(*state, &mut transaction, random).await?;
            }
        }
        transaction.commit().await?;
        (self.tick, self.fault_states) = (tick, fault_states);
        Ok(())
    }
}

impl RecurringFault {
    /// Starts the fault in a random row, or ends it if it is active.
    async fn toggle(
        &self,
        state: FaultState,
        connection: &mut SqliteConnection,
        random: &mut Rng,
    ) -> sqlx::Result<FaultState> {
        let Self { metric, .. } = self;
        let (row, faulty_row, value, wait) = match state.faulty_row {
            Some(row) => (
                Some(row),
                None,
                metric.healthy_value(random),
                &self.interval,
            ),
            None => {
                let row = metric.pick(connection, self.rows, 1, random).await?.pop();
                (
                    row,
                    row,
                    random.i64(self.value.clone()).to_string(),
                    &self.duration,
                )
            }
        };
        if let Some(row) = row {
            let rows = match self.is_widespread {
                true => self.rows.to_owned(),
                false => format!("rowid = {row}"),
            };
            metric.set(connection, &value, &rows).await?;
        }
        Ok(FaultState {
            faulty_row,
            toggles_at: state.toggles_at + random.u64(wait.clone()),
        })
    }
}

impl Metric {
    /// A SQL expression for the current value.
    fn value(&self) -> String {
        format!("round({} * {})", self.column, self.scale)
    }

    fn is_healthy(&self) -> String {
        format!(
            "{} BETWEEN {} AND {}",
            self.value(),
            self.healthy.start,
            self.healthy.end - 1
        )
    }

    /// A random value in the upper half of the healthy range, as after a clean-up.
    fn healthy_value(&self, random: &mut Rng) -> String {
        let Range { start, end } = self.healthy;
        random.i64(start.midpoint(end)..end).to_string()
    }

    async fn drift(&self, connection: &mut SqliteConnection, random: &mut Rng) -> sqlx::Result<()> {
        for row in self
            .pick(connection, &self.is_healthy(), self.drifting_rows, random)
            .await?
        {
            let (step, Range { start, end }) = (random.i64(-self.step..=self.step), &self.healthy);
            let value = format!("max({start}, min({end} - 1, {} + {step}))", self.value());
            self.set(connection, &value, &format!("rowid = {row}"))
                .await?;
        }
        Ok(())
    }

    /// Picks up to `count` random rows that meet `condition`.
    async fn pick(
        &self,
        connection: &mut SqliteConnection,
        condition: &str,
        count: usize,
        random: &mut Rng,
    ) -> sqlx::Result<Vec<i64>> {
        // Unlike SQLite's `random()`, this order is determined by the seed.
        let shuffled = format!(
            "(rowid * {} + {}) % 10007",
            random.u32(1..10007),
            random.u32(..10007)
        );
        let sql = format!(
            "SELECT rowid FROM {} WHERE {condition} ORDER BY {shuffled} LIMIT {count}",
            self.table
        );
        sqlx::query_scalar(AssertSqlSafe(sql))
            .persistent(false)
            .fetch_all(connection)
            .await
    }

    /// `value` and `condition` are SQL.
    async fn set(
        &self,
        connection: &mut SqliteConnection,
        value: &str,
        condition: &str,
    ) -> sqlx::Result<()> {
        let Self {
            table,
            column,
            scale,
            ..
        } = self;
        let sql = format!("UPDATE {table} SET {column} = ({value}) / {scale}.0 WHERE {condition}");
        connection.execute(AssertSqlSafe(sql)).await.map(drop)
    }
}
