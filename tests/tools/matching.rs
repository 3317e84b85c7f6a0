use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::Folder;

#[test]
fn numbers_subscriptions_in_the_order_given() {
    let folder = Folder::with(&[
        ("list", b"# two\n/b\n\n/a[@x > 1]\n"),
        ("a.xml", b"<a x='2'/>"),
        ("stdin", b"<b/>"),
    ]);
    let run = |options: &[&str]| {
        folder.run(&[&["match", "-e", "/c", "-f", "list", "-e", "/*"], options].concat())
    };
    run(&["a.xml", "-"]).assert_output(0, "a.xml: event 1 matches 3 4\n-: event 1 matches 2 4\n");
    run(&["--json", "a.xml"])
        .assert_output(0, "{\"file\":\"a.xml\",\"event\":1,\"matches\":[3,4]}\n");
    run(&["--count"]).assert_output(0, "2\n");
    folder
        .run(&["match", "--count", "-e", "/c"])
        .assert_output(1, "0\n");
}

#[test]
fn a_bad_event_is_reported_and_the_others_are_matched() {
    let folder = Folder::with(&[("events", b"<a/>\n\n<a></b>\n<a>\xff</a>\n<a/>")]);
    let run = folder.run(&["match", "--lines", "-e", "/a", "absent", "events"]);
    run.assert_output(2, "events: event 1 matches 1\nevents: event 4 matches 1\n");
    run.assert_error("absent: ");
    run.assert_error("events: line 3, column 4: expected 'a' tag");
    run.assert_error("events: line 4, column 4: the bytes here are not UTF-8");
}

#[test]
fn references_and_errors_are_found_after_many_similar_events() {
    let repeated = "<a x='1'>1</a>\n".repeat(100);
    let odd = "<a x='R&amp;D'>1</a>\n<a x='R&D'>1</a>\n<a x='1'>]]></a>\n<a x='1'>R</a>\n";
    let folder = Folder::with(&[("stdin", (repeated + odd).as_bytes())]);
    let run = folder.run(&["match", "--lines", "-e", "/a[@x = 'R&D' or . = 'R']"]);
    run.assert_output(2, "-: event 101 matches 1\n-: event 104 matches 1\n");
    run.assert_error("-: line 102, column ");
    run.assert_error("-: line 103, column ");
}

#[test]
fn a_bad_subscription_stops_everything() {
    let folder = Folder::with(&[("list", b"/a\n\n/a[\n"), ("stdin", b"<a/>")]);
    let run = folder.run(&["match", "-f", "list"]);
    run.assert_output(2, "");
    run.assert_error("list: line 3, position 4");
    folder
        .run(&["match", "-e", "/a", "-e", "p:a"])
        .assert_error("subscription 2: position 1");
    folder
        .run(&["match"])
        .assert_error("there is no subscription");
}

#[test]
fn line_files_may_have_a_bom_crlf_or_utf16() {
    let saved: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\r\n{}  \r\n", text.replace('\n', "\r\n\r\n")).into(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
    ];
    let wanted = "-: event 1 matches 2\n-: event 2 matches 1\n";
    for save in saved {
        let folder = Folder::with(&[
            ("list", &save("# é\n/é\n/b")),
            ("stdin", &save("<b/>\n<é/>")),
        ]);
        folder
            .run(&["match", "--lines", "-f", "list"])
            .assert_output(0, wanted);
    }
    let folder = Folder::with(&[("list", b"/a\r/b\r"), ("stdin", b"<b/>\n<a/>")]);
    folder
        .run(&["match", "--lines", "-f", "list"])
        .assert_output(0, wanted);
}

#[test]
fn several_lines_read_as_one_event_get_a_hint() {
    Folder::with(&[("stdin", b"<a/>\n<b/>\n")])
        .run(&["match", "-e", "/a"])
        .assert_error("add --lines");
    Folder::with(&[("stdin", b"<a/>\r<b/>\r")])
        .run(&["match", "--lines", "-e", "/a"])
        .assert_error("a CR alone ends no line");
}

#[test]
fn threads_keep_the_order_of_the_input() {
    let list: String = (1..=3000)
        .map(|n| format!("/event[@number = {n}]\n"))
        .collect();
    let events: String = (1..=3000)
        .map(|n| format!("<event number='{n}'>{:100}</event>\n", ""))
        .collect();
    let wanted: String = (1..=3000)
        .map(|n| format!("-: event {n} matches {n}\n"))
        .collect();
    let folder = Folder::with(&[("list", list.as_bytes()), ("stdin", events.as_bytes())]);
    folder
        .run(&["match", "--lines", "--threads", "4", "-f", "list"])
        .assert_output(0, &wanted);
}

#[test]
fn a_view_is_split_into_events() {
    let folder = Folder::with(&[(
        "stdin",
        b"<Sites><Site Name='north' Load='1'/><Site Name='south' Load='9'/></Sites>",
    )]);
    let run = |options: &[&str]| {
        folder.run(&[&["match", "--json", "--split", "/*/Site"], options].concat())
    };
    let row =
        |key: &str| format!("{{\"file\":\"-\",\"event\":2,\"key\":\"{key}\",\"matches\":[1]}}\n");
    run(&["-e", "/Event[@Type = 'Site']/Site[@Load > 5]"]).assert_output(0, &row("2"));
    run(&[
        "--key",
        "@Name",
        "--type",
        "Place",
        "-e",
        "/Event[@Type = 'Place'][@Key = 'south']",
    ])
    .assert_output(0, &row("south"));
    run(&["--key", "@Absent", "-e", "/Event"]).assert_error("@Absent");
}

#[test]
fn a_line_is_matched_while_its_pipe_stays_open() {
    let folder = Folder::with(&[]);
    let mut command = folder.command(&["match", "--lines", "-e", "/a"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for number in 1..=3 {
        child.stdin.as_ref().unwrap().write_all(b"<a/>\n").unwrap();
        assert_eq!(
            answers.next().unwrap().unwrap(),
            format!("-: event {number} matches 1")
        );
    }
    assert!(child.wait().unwrap().success());
}
