use super::*;
use crate::engine::UpdateKind;

/// Messages from number `first` on, each with these keys. One without any is set aside.
fn with_run<T>(
    stored: &SubjectRecord,
    first: i64,
    keys: &[&[&str]],
    look: impl Fn(&Run) -> T,
) -> T {
    let cut = |(keys, sequence): (&&[&str], i64)| Cut {
        message: Message {
            subject: "a".to_owned(),
            sequence,
            time: sequence,
            payload: Vec::new(),
            dropped: 0,
        },
        view: (!keys.is_empty()).then(View::default).ok_or(SetAside {
            subject: "a".to_owned(),
            sequence,
            published_at: Time(0),
            reason: String::new(),
            size: 0,
            excerpt: String::new(),
        }),
    };
    let update = |key| ThingUpdate {
        key,
        kind: UpdateKind::Rejected,
    };
    look(&Run {
        stored,
        cuts: &Vec::from_iter(keys.iter().zip(first..).map(cut)),
        updates: keys.concat().into_iter().map(update).collect(),
        ends: (1..=keys.len())
            .map(|count| keys[..count].concat().len())
            .collect(),
        backlog: 0,
        finish: None,
        now: Time(0),
    })
}

#[test]
fn wherever_a_batch_ends_the_next_reader_goes_on_from_there() {
    let messages: [&[&str]; 6] = [&[], &["a"], &["a", "b", "c"], &[], &["a"], &[]];
    let fresh = SubjectRecord::default();
    for taken in 1..5 {
        let (first, second) = with_run(&fresh, 1, &messages, |run| {
            (run.advance(0, 0..taken), run.advance(0, taken..5))
        });
        assert_eq!((&first.before, &first.after), (&fresh, &second.before));

        let read = first.after.place.sequence;
        let resumed = with_run(&first.after, read + 1, &messages[read as usize..], |run| {
            let done = run.done_already();
            assert_eq!(run.updates.len() - done, 5 - taken);
            run.advance(done, 0..5 - taken)
        });
        assert_eq!(
            (&resumed.after, &resumed.set_aside),
            (&second.after, &second.set_aside)
        );
        let aside = first.set_aside.iter().chain(&resumed.set_aside);
        assert!(aside.map(|message| message.sequence).eq([1, 4, 6]));
        let end = resumed.after;
        assert_eq!((end.place.sequence, end.set_aside, end.backlog), (6, 3, 0));
    }
}

#[test]
fn a_message_that_is_cut_in_another_way_is_taken_whole() {
    let half = with_run(&SubjectRecord::default(), 1, &[&["a", "b"]], |run| {
        run.record_at(1)
    });
    assert_eq!(
        with_run(&half, 1, &[&["a", "b"]], |run| run.done_already()),
        1
    );
    assert_eq!(
        with_run(&half, 1, &[&["b", "a"]], |run| run.done_already()),
        0
    );
    assert_eq!(
        with_run(&half, 2, &[&["a", "b"]], |run| run.done_already()),
        0
    );
}
