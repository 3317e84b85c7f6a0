use super::Folder;

#[test]
fn says_what_decides_each_part() {
    let xpath =
        "//Machine[Load>Cores][Load>4 and Load<=9]/Process[@Name='sshd' or contains(@Name,'ftp')]";
    Folder::with(&[]).run(&["explain", xpath]).gives(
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
fn warns_of_what_is_not_indexed() {
    let run = Folder::with(&[]).run(&["explain", "//Machine[Load > Cores]"]);
    assert!(
        run.status == 0 && run.output.contains("Warning: not indexed"),
        "{run:?}"
    );
}

#[test]
fn notes_what_depends_on_the_clock() {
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
