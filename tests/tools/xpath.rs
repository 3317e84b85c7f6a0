use super::Folder;

const FEED: &[u8] =
    b"<feed xmlns='urn:f'>\n<entry n='1'>\n  <title>One</title>\n</entry>\n<entry n='2'/></feed>";

#[test]
fn prints_a_scalar_or_one_node_per_line() {
    let folder = Folder::with(&[("stdin", FEED), ("feed.xml", FEED)]);
    folder
        .run(&["xpath", "count(//entry)"])
        .assert_output(0, "2\n");
    folder
        .run(&["xpath", "//entry/@n", "feed.xml"])
        .assert_output(0, "1\n2\n");
    folder.run(&["xpath", "//entry"]).assert_output(
        0,
        "<entry n='1'> <title>One</title> </entry>\n<entry n='2'/>\n",
    );
    folder
        .run(&["xpath", "--strict", "//entry"])
        .assert_output(0, "");
    folder
        .run(&[
            "xpath",
            "--strict",
            "--ns",
            "f=urn:f",
            "--context",
            "//f:entry[2]/@n",
            ". * 4",
        ])
        .assert_output(0, "8\n");
}

#[test]
fn errors_say_what_is_wrong_and_where() {
    let folder = Folder::with(&[("stdin", FEED), ("bad.xml", b"<a>\n<b></a>")]);
    folder
        .run(&["xpath", "//entry[@n == 1]"])
        .assert_error("in the expression: position 13");
    folder
        .run(&["xpath", "/", "bad.xml"])
        .assert_error("bad.xml: line 2, column 4: expected 'b' tag");
    folder
        .run(&["xpath", "/", "absent.xml"])
        .assert_error("absent.xml");
    folder
        .run(&["xpath", "--context", "//none", "."])
        .assert_error("--context selects no node");
}
