use super::*;

/// Messages from number `first` on, each with these keys. One without keys is a dead letter.
fn with_group<T>(
    stored: &SubjectRecord,
    first: i64,
    keys: &[&[&str]],
    look: impl Fn(&MessageGroup) -> T,
) -> T {
    let split = |(keys, sequence): (&&[&str], i64)| SplitMessage {
        message: NatsMessage {
            subject: "a".to_owned(),
            sequence,
            time: sequence,
            payload: Vec::new(),
            dropped: 0,
        },
        view: (!keys.is_empty()).then(View::default).ok_or(DeadLetter {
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
    look(&MessageGroup {
        stored,
        messages: &Vec::from_iter(keys.iter().zip(first..).map(split)),
        updates: keys.concat().into_iter().map(update).collect(),
        ends: (1..=keys.len())
            .map(|count| keys[..count].concat().len())
            .collect(),
        backlog: 0,
        end: None,
        now: Time(0),
    })
}

#[test]
fn wherever_a_batch_ends_the_next_reader_goes_on_from_there() {
    let messages: [&[&str]; 6] = [&[], &["a"], &["a", "b", "c"], &[], &["a"], &[]];
    let fresh = SubjectRecord::default();
    for stored_count in 1..5 {
        let (first, second) = with_group(&fresh, 1, &messages, |group| {
            (
                group.advance(0, 0..stored_count),
                group.advance(0, stored_count..5),
            )
        });
        assert_eq!((&first.before, &first.after), (&fresh, &second.before));

        let read = first.after.place.sequence;
        let resumed = with_group(
            &first.after,
            read + 1,
            &messages[read as usize..],
            |group| {
                let done = group.already_stored();
                assert_eq!(group.updates.len() - done, 5 - stored_count);
                group.advance(done, 0..5 - stored_count)
            },
        );
        assert_eq!(
            (&resumed.after, &resumed.dead_letters),
            (&second.after, &second.dead_letters)
        );
        let dead_letters = first.dead_letters.iter().chain(&resumed.dead_letters);
        assert!(dead_letters.map(|message| message.sequence).eq([1, 4, 6]));
        let end = resumed.after;
        assert_eq!(
            (end.place.sequence, end.dead_letters, end.backlog),
            (6, 3, 0)
        );
    }
}

#[test]
fn a_message_that_is_split_differently_is_applied_whole() {
    let half = with_group(&SubjectRecord::default(), 1, &[&["a", "b"]], |group| {
        group.record_at(1)
    });
    assert_eq!(
        with_group(&half, 1, &[&["a", "b"]], |group| group.already_stored()),
        1
    );
    assert_eq!(
        with_group(&half, 1, &[&["b", "a"]], |group| group.already_stored()),
        0
    );
    assert_eq!(
        with_group(&half, 2, &[&["a", "b"]], |group| group.already_stored()),
        0
    );
}
