//! Tells whether other connections can see a transaction's changes.
//!
//! PostgreSQL writes a commit to the log before it makes it visible, and with a synchronous standby
//! it waits in between. A query that ran as soon as the commit was decoded could read the old rows.

use sqlx::{Executor, PgConnection, Row};

use crate::sources::Error;

/// A transaction's ID as the log has it, without the number of wraparounds.
pub(super) type Xid = u32;

pub(super) struct Snapshot {
    /// The first ID that no finished transaction has.
    end: Xid,
    running: Vec<Xid>,
}

impl Snapshot {
    pub async fn take(connection: &mut PgConnection) -> Result<Self, Error> {
        let row = connection.fetch_one("SELECT pg_current_snapshot()").await?;
        let text: &str = row.try_get_unchecked(0)?;
        Self::parse(text).ok_or_else(|| Error::new(format_args!("{text:?} is not a snapshot")))
    }

    /// Whether the transaction had ended, so that every later snapshot sees its commit too.
    pub fn sees(&self, xid: Xid) -> bool {
        xid.wrapping_sub(self.end).cast_signed() < 0 && !self.running.contains(&xid)
    }

    /// Reads `xmin:xmax:running,running`.
    fn parse(text: &str) -> Option<Self> {
        let xid = |digits: &str| digits.parse::<u64>().ok().map(|full| full as Xid);
        let (end, running) = text.split_once(':')?.1.split_once(':')?;
        Some(Self {
            end: xid(end)?,
            running: running
                .split_terminator(',')
                .map(xid)
                .collect::<Option<_>>()?,
        })
    }
}

/// The transactions in this database that have written something, and have not ended.
pub(super) async fn open_transactions(connection: &mut PgConnection) -> Result<Vec<Xid>, Error> {
    let sql = "SELECT backend_xid FROM pg_stat_activity
        WHERE datname = current_database() AND backend_xid IS NOT NULL";
    let rows = connection.fetch_all(sql).await?;
    let xids = rows.iter().map(|row| row.try_get_unchecked::<&str, _>(0));
    Ok(xids.filter_map(|xid| xid.ok()?.parse().ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_sees_what_had_ended_also_across_a_wraparound() {
        let snapshot = Snapshot::parse("4294967290:4294967301:4294967290,4294967299").unwrap();
        let xids = [4294967289, 4294967290, 4294967291, 3, 4, 5, 6];
        let seen = [true, false, true, false, true, false, false];
        assert_eq!(xids.map(|xid| snapshot.sees(xid)), seen);
        assert!(Snapshot::parse("7:7:").unwrap().sees(6));
    }
}
