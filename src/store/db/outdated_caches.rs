//! Which caches a transaction's statements outdate. It goes by the table that each writes, so that
//! the code which changes a rule or an incident need not know about the caches.
//!
//! It sees no write that follows a `WITH` or that a cascade makes. A transaction with such a write
//! must also write one of these tables plainly.

/// The tables that a rule is read from, apart from `channels`.
const RULE_TABLES: [&str; 7] = [
    "expectation_states",
    "links",
    "members",
    "owners",
    "readers",
    "subscriptions",
    "users",
];

/// For each that is set, the commit stores a new random version.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::store) struct OutdatedCaches {
    pub rules: bool,
    pub incidents: bool,
}

impl OutdatedCaches {
    pub fn add_statement(&mut self, sql: &str) {
        let mut words = sql.split_whitespace();
        let table = match words.next() {
            Some("UPDATE") => words.next(),
            Some("INSERT" | "DELETE") => words.nth(1),
            _ => None,
        };
        self.rules |= table.is_some_and(|table| RULE_TABLES.contains(&table));
        self.incidents |= table == Some("incidents");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writes_of_their_tables_outdate_the_caches() {
        for (sql, rules, incidents) in [
            ("\n UPDATE incidents SET owner = 0", false, true),
            ("DELETE FROM members WHERE team = $1", true, false),
            ("INSERT INTO subscriptions AS s (id)", true, false),
            ("INSERT INTO notices SELECT * FROM incidents", false, false),
            ("SELECT * FROM users", false, false),
        ] {
            let mut outdated = OutdatedCaches::default();
            outdated.add_statement(sql);
            assert_eq!(outdated, OutdatedCaches { rules, incidents }, "{sql}");
        }
    }
}
