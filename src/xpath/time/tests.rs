use super::*;

#[test]
fn the_forms_that_feeds_use_are_read() {
    for text in [
        "2018-01-22T15:00:00Z",
        "\n 2018-01-22T16:00:00.000+01:00 ",
        "2018-01-22T15:00:00",
        "2018-01-22 15:00",
        "2018-01-22 15:00:00 UTC",
        "2018-01-22 16:00:00 +0100 CET",
        "2018-1-22 20:30:00 +0530 IST",
        "2018/01/22 15:00:00.000",
        "1516633200",
        "1516633200000",
        "Mon, 22 Jan 2018 10:00:00 EST",
        "Fri, 22 Jan 2018 15:00:00 +0000",
        "Mon, 22 Jan 2018 16:00:00 CET",
        "Tue, 23 Jan 2018 0:00:00 JST",
        "Mon, 22 January 2018 16:00:00 +01:00",
        "Monday, 22-Jan-18 15:00:00 GMT",
        "mon,22 JAN 2018 17:00 GMT+2",
        "Mon Jan 22 15:00:00 2018",
        "Mon Jan 22 10:00:00 EST 2018",
        "Mon Jan 22 2018 16:00:00 GMT+0100 (Central European Standard Time)",
        "22 Jan 2018 15:00 Z",
        "Mon, 22 Jan 2018 16:00:00 Europe/Rome",
        "2018-01-22T24:00:00+09:00",
        "Jan 22, 2018 15:00 PM UTC",
        "January 22nd, 2018 at 3:00 p.m.",
        "22.01.2018 16:00 MEZ",
        "1/22/2018 3:00:00 PM",
        "mar., 22 janv. 2018 16:00:00 +0100",
        "lunes, 22 de enero de 2018 15:00",
        "Пн, 22 января 2018 18:00:00 MSK",
        "Δευ, 22 Ιαν 2018 17:00:00 EET",
        "2018年1月23日 (火) 00:00 +0900",
        "2018年1月22日 星期一 23时00分 +0800",
        "２０１８年１月２２日１５：００",
        "الاثنين، ٢٢ يناير ٢٠١٨ ١٥:٠٠",
        "2018. január 22. 16:00 CET",
        "Mon, 22 Jan 2018 16:00:00 0100",
        "Mon, 22 Jan 2018 16:00:00 + 0100",
        "Mon, 22 Jan 2018 15:0:0 00",
        "2018-01-22T20:30:00 05:30",
        "2018-01-22T08:00:00-07:00:00",
        "2018-01-22 15:00:00,000",
        "Mon 2018-01-22 15:00:00 UTC",
        "Mon Jan 22 10:00:00 -0500 2018",
        "Mon, 22 Jan 2018 10:00:00 ET",
        "Mon, 22 Jan 2018 16:00:00 +0100 Central European Time",
        "22 janvier 2018 à 16h00 CET",
        "22.01.18 15.00",
        "January 22, 2018 3pm",
        "20180122T150000",
        "20180122150000",
        "2018-022T15:00:00Z",
        "2018-W04-1T16:00+01:00",
        "2018W041T150000Z",
        "1516633200000000",
        "1516633200000000000",
        "/Date(1516633200000)/",
        "/Date(1516633200000-0500)/",
        r"\/Date(1516633200000+0100)\/",
    ] {
        assert_eq!(read_time(text), Some(Time(1_516_633_200_000)), "{text}");
        assert_eq!(read_unambiguous_time(text), read_time(text), "{text}");
    }
    for text in [
        "2018-01-22",
        "2018-01-22Z",
        "20180122",
        "2018-01-22+00:00",
        "Jan 22, 2018",
        "Mon, 22 Jan 2018",
        "Jan 22, 2018 12:00 AM",
        "Jan 22, 2018 00:00 AM UTC",
    ] {
        assert_eq!(read_time(text), Some(Time(1_516_579_200_000)), "{text}");
    }
}

#[test]
fn partial_dates_week_dates_and_weekdays_name_the_right_day() {
    for (text, time) in [
        ("2018-02", "2018-02-01T00:00:00Z"),
        ("2026-005", "2026-01-05T00:00:00Z"),
        ("2024-366", "2024-12-31T00:00:00Z"),
        ("2026-W02-1", "2026-01-05T00:00:00Z"),
        ("2026-W53-7", "2027-01-03T00:00:00Z"),
        ("2026-W01", "2025-12-29T00:00:00Z"),
        ("19991231", "1999-12-31T00:00:00Z"),
        ("199912311000", "1999-12-31T10:00:00Z"),
        ("/Date(-86400000)/", "1969-12-31T00:00:00Z"),
        ("Feb. 2018", "2018-02-01T00:00:00Z"),
        ("Thu, 01/02/2018 - 15:00", "2018-02-01T15:00:00Z"),
        ("Tue, 01/02/2018 - 15:00", "2018-01-02T15:00:00Z"),
        ("1 July 2018 10:00 ET", "2018-07-01T14:00:00Z"),
        ("01.02.2018 -0700", "2018-02-01T07:00:00Z"),
    ] {
        assert_eq!(read_time(text).unwrap().to_string(), time, "{text}");
    }
}

#[test]
fn nothing_is_guessed() {
    for text in [
        "",
        "soon",
        "01/02/2018",
        "2018-02-30",
        "1e30",
        "/Date()/",
        "/Date(2018-01)/",
        "/Date(999999999999999999)/",
        "10:00",
        "1.2.3",
        "1.2.30",
        "22/01/18",
        "2018-13",
        "2018-000",
        "2018-366",
        "2018-0221",
        "2018-W53-1",
        "2018-W04-8",
        "2018-01-22 10:00 - 11:00",
        "Jan 22",
        "backup-2018-01-22",
        "22 jui 2018",
        "Mon, 22 Jan 2018 15:00:00 IST",
        "Mon, 22 Jan 2018 15:00:00 XYZ",
        "Mon, 22 Jan 2018 15:00:00 AT",
        "Mon, 22 Jan 2018 15:00:00 (Moscow time)",
        "2018-01-22 was a Monday",
    ] {
        assert_eq!(read_time(text), None, "{text}");
    }
}

#[test]
fn a_number_that_may_be_a_date_is_ambiguous() {
    for text in [
        "2026",
        "46387",
        "46387.5",
        "202612",
        "31122026",
        "20261331",
        "261231100000",
        "31122026100000",
        "20261231100000123",
    ] {
        assert_eq!(read_unambiguous_time(text), None, "{text}");
    }
    for seconds in [0, 60, -86_400, 946_684_800, 4_102_444_800] {
        let time = read_unambiguous_time(&seconds.to_string());
        assert_eq!(time, Some(Time(seconds * 1000)));
    }
    assert_eq!(read_time("86400"), Some(Time(86_400_000)));
}

#[test]
fn no_mixture_of_parts_panics() {
    let parts: Vec<&str> = "2018 22 1 999 : . - + − ( ) Jan pm Z é 年 İ 20180122 h ٢ 日"
        .split(' ')
        .collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut read = 0;
    for _ in 0..20_000 {
        let picked = (0..rng.usize(1..10)).map(|_| parts[rng.usize(..parts.len())]);
        let text = Vec::from_iter(picked).join(["", " "][rng.usize(..2)]);
        read += usize::from(read_time(&text).is_some());
    }
    assert!(read > 0);
}
