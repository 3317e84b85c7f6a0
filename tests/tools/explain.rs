use super::Folder;

#[test]
fn shows_the_index_of_each_condition() {
    let xpath =
        "//Machine[Load>Cores][Load>4 and Load<=9]/Process[@Name='sshd' or contains(@Name,'ftp')]";
    Folder::with(&[]).run(&["explain", xpath]).assert_output(
        0,
        "\
1: //Machine[Load > Cores][Load > 4 and Load <= 9]/Process[@Name = 'sshd' or contains(@Name, 'ftp')]
path       //Machine
thresholds   Load > 4 and Load <= 9
path         /Process
               either
hash             @Name = 'sshd'
               or
keywords         contains(@Name, 'ftp')
evaluator    Load > Cores
Indexed: it is looked at only for events that have its paths and values.
",
    );
}

#[test]
fn warns_of_an_unindexed_subscription() {
    let run = Folder::with(&[]).run(&["explain", "//Machine[Load > Cores]"]);
    assert!(
        run.status == 0 && run.output.contains("Warning: not indexed"),
        "{run:?}"
    );
}

#[test]
fn notes_the_use_of_now() {
    let run = Folder::with(&[]).run(&["explain", "//Job[now() - seconds(@Started) > 3600]"]);
    assert!(
        run.output.contains("Indexed") && run.output.contains("It uses now()"),
        "{run:?}"
    );
}

#[test]
fn draws_the_shared_automaton() {
    let folder = Folder::with(&[("paths.txt", b"/a/b\n/a//c\n/a/b[@x = 1]\n")]);
    let dot = folder.run(&["explain", "--dot", "-f", "paths.txt"]).output;
    assert!(dot.starts_with("digraph nfa {"));
    for once in [
        r#"label="a""#,
        r#"label="b""#,
        "ε",
        r#"label="Q1, Q3""#,
        "hash (1)",
    ] {
        assert_eq!(dot.matches(once).count(), 1, "{once} in {dot}");
    }
}

#[test]
fn notes_that_places_have_no_index() {
    for xpath in [
        "//entry[distance(point, '45 7') < 20]",
        "//info[in-area('45 7', area)]",
    ] {
        let run = Folder::with(&[]).run(&["explain", xpath]);
        assert!(run.output.contains("Places have no index"), "{run:?}");
    }
}
