//! The filter as a library: `cargo run --example filter`.

use pathbell::{Error, Filter};

const SUBSCRIPTIONS: [&str; 3] = [
    "//Machine[Load > 4]",
    "//Machine[contains(@Hostname, '.example.org')]//Process[@Name = 'sshd'][@Status = 0]",
    "//Site[StorageLoad > 0.8]",
];

const EVENTS: [&str; 2] = [
    r#"<Machine Hostname="db.example.org"><Load>7.5</Load><Process Name="sshd" Status="0"/></Machine>"#,
    r#"<Site Name="north"><StorageLoad>0.87</StorageLoad></Site>"#,
];

fn main() -> Result<(), Error> {
    let mut filter = Filter::default();
    for (id, xpath) in (0..).zip(SUBSCRIPTIONS) {
        filter.insert(id, xpath)?;
    }
    for event in EVENTS {
        println!("{event}");
        for id in filter.matches(event)?.matched {
            println!("  matches {}", SUBSCRIPTIONS[id as usize]);
        }
    }

    filter.remove(2);
    assert!(filter.matches(EVENTS[1])?.matched.is_empty());

    if let Err(error) = filter.insert(3, "//Machine[Load => 4]") {
        println!("refused: {error}");
    }
    Ok(())
}
