//! Seeded subscriptions and events, in the shapes that people write.

use std::collections::HashSet;

use fastrand::Rng;

pub const ATOM: &str = "http://www.w3.org/2005/Atom";
pub const SHOP: &str = "urn:example:shop";

pub struct Workload {
    pub name: &'static str,
    subscription: fn(&mut Rng) -> String,
    event: fn(&mut Rng) -> String,
}

impl Workload {
    const fn new(
        name: &'static str,
        subscription: fn(&mut Rng) -> String,
        event: fn(&mut Rng) -> String,
    ) -> Self {
        Self {
            name,
            subscription,
            event,
        }
    }

    /// All are distinct, because the filter would share the work of duplicates.
    pub fn subscriptions(&self, count: usize) -> Vec<String> {
        let (mut rng, mut seen) = (Rng::with_seed(1), HashSet::new());
        let all = std::iter::repeat_with(|| (self.subscription)(&mut rng));
        all.filter(|text| seen.insert(text.clone()))
            .take(count)
            .collect()
    }

    pub fn events(&self, count: usize) -> Vec<String> {
        let mut rng = Rng::with_seed(2);
        (0..count).map(|_| (self.event)(&mut rng)).collect()
    }
}

pub const ALL: &[Workload] = &[
    Workload::new("grid", grid, machine),
    Workload::new("records", about_record, record),
    Workload::new("equality", equality, machine),
    Workload::new("paths", path, |rng| branch(rng, 0)),
    Workload::new("feed", feed, entry),
    Workload::new("common", common, machine),
    Workload::new("thresholds", threshold, machine),
    Workload::new("windows", window, machine),
    Workload::new("keywords", keyword, entry),
    Workload::new("articles", topic, article),
    Workload::new("lists", list, machine),
    Workload::new("popular", popular, |rng| metrics(rng, 20)),
    Workload::new("large", popular, |rng| metrics(rng, 150)),
];

const ROLES: [&str; 6] = [
    "compute", "storage", "login", "gateway", "database", "cache",
];
const MOUNTS: [&str; 5] = ["/", "/var", "/srv", "/opt", "/backup"];
const STATES: [&str; 3] = ["production", "testing", "draining"];

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn repeat(count: usize, separator: &str, part: impl FnMut(usize) -> String) -> String {
    (0..count).map(part).collect::<Vec<_>>().join(separator)
}

fn site(rng: &mut Rng) -> String {
    format!("dc{}.example.org", rng.u32(..2000))
}

fn host(rng: &mut Rng) -> String {
    format!("n{}.{}", rng.u32(..100), site(rng))
}

fn daemon(rng: &mut Rng) -> String {
    format!("daemon{}", rng.u32(..16))
}

/// Mostly small, with a long tail.
fn load(rng: &mut Rng) -> f64 {
    -2.5 * (1.0 - rng.f64()).ln()
}

fn machine(rng: &mut Rng) -> String {
    let host = host(rng);
    let site = host.split_once('.').map_or("", |(_, site)| site);
    let processes = repeat(rng.usize(4..9), "", |_| {
        let is_up = u8::from(rng.u8(..100) > 2);
        format!(
            r#"<Process Name="{}" Status="{is_up}" Threads="{}"/>"#,
            daemon(rng),
            rng.u8(1..40)
        )
    });
    let disks = repeat(rng.usize(1..4), "", |n| {
        format!(
            r#"<Disk Mount="{}" Used="{}"/>"#,
            MOUNTS[n],
            rng.u8(..51) + rng.u8(..50)
        )
    });
    format!(
        r#"<Event Type="Machine" Key="{host}"><Machine Host="{host}" Site="{site}" Role="{}" State="{}"><Load>{:.2}</Load><Free>{}</Free><Daemons>{processes}</Daemons><Disks>{disks}</Disks></Machine></Event>"#,
        pick(rng, &ROLES),
        pick(rng, &STATES),
        load(rng),
        rng.u32(100..64_000),
    )
}

/// The payloads of this many different machines.
#[allow(dead_code, reason = "for the service's benchmark")]
pub fn machines(count: usize) -> Vec<String> {
    let (mut rng, mut hosts) = (Rng::with_seed(2), HashSet::new());
    let events = std::iter::repeat_with(|| machine(&mut rng));
    let payloads = events.filter_map(|event| {
        let (envelope, rest) = event.split_once('>')?;
        let payload = rest.strip_suffix("</Event>")?.to_owned();
        hosts.insert(envelope.to_owned()).then_some(payload)
    });
    payloads.take(count).collect()
}

/// What operators write: conjunctions of every kind of test.
fn grid(rng: &mut Rng) -> String {
    let (site, host, daemon) = (site(rng), host(rng), daemon(rng));
    let (role, mount) = (pick(rng, &ROLES), pick(rng, &MOUNTS));
    let (load, percent) = (f64::from(rng.u16(30..250)) / 10.0, rng.u8(75..100));
    match rng.u8(..6) {
        0 => format!(
            "//Machine[@Role = '{role}'] and //Process[@Name = '{daemon}'][@Status < 1] and //Machine[contains(@Host, '.{site}')]"
        ),
        1 => format!("/Event/Machine[@Host = '{host}'][Load > {load}]"),
        2 => format!("/Event/*[@Site = '{site}']//Disk[@Mount = '{mount}' and @Used >= {percent}]"),
        3 => format!(
            "/Event/Machine[@Role = '{role}' and @Site = '{site}'][Load > {load} or Free < {percent}0]"
        ),
        4 => format!("//Machine[not(Daemons/Process[@Name = '{daemon}'])][@Host = '{host}']"),
        _ => format!(
            "//Machine[starts-with(@Host, '{}')][count(.//Process[@Status = 0]) > {}]",
            host.trim_end_matches("org"),
            rng.u8(..3)
        ),
    }
}

/// One path with equalities on attributes: what the original YFilter takes.
fn equality(rng: &mut Rng) -> String {
    let (site, daemon) = (site(rng), daemon(rng));
    match rng.u8(..3) {
        0 => format!(
            "/Event/Machine[@Role='{}'][@Site='{site}']/Daemons/Process[@Status='0'][@Name='{daemon}']",
            pick(rng, &ROLES)
        ),
        1 => format!(
            "/Event/Machine[@Host='{}']//Process[@Name='{daemon}']",
            host(rng)
        ),
        _ => format!(
            "//Machine[@Site='{site}']/*/Disk[@Mount='{}'][@Used='{}']",
            pick(rng, &MOUNTS),
            rng.u8(50..100)
        ),
    }
}

/// Conditions that nearly all share, and a rare one before or after them.
fn common(rng: &mut Rng) -> String {
    let mut terms = [
        "[@State = 'production']".to_owned(),
        pick(
            rng,
            &[
                "[Load > 1]",
                "[.//Process/@Status = 1]",
                "[contains(@Site, 'example')]",
                "[@Role != 'cache']",
                "[Free > Load]",
            ],
        )
        .to_owned(),
        format!("[@Host = '{}']", host(rng)),
    ];
    rng.shuffle(&mut terms);
    format!("/Event[@Type = 'Machine']/Machine{}", terms.concat())
}

/// No equality at all: thresholds, ranges, and both on two numbers.
fn threshold(rng: &mut Rng) -> String {
    let (load, free) = (rng.f64() * 40.0, rng.u32(..64_000));
    match rng.u8(..5) {
        0 => format!("/Event/Machine[Load > {:.4}]", 12.0 + load),
        1 => format!(
            "/Event/Machine[Free >= {free} and Free < {}]",
            free + rng.u32(1..100)
        ),
        2 => format!("//Machine[Load > {load:.3}][Load <= {:.3}]", load + 0.04),
        3 => format!(
            "//Machine[Load > {:.2} and Free < {}]",
            5.0 + load,
            free / 10
        ),
        _ => format!("//Disk[@Used > {:.5}]", 94.0 + rng.f64() * 6.0),
    }
}

/// A range on each of two numbers.
fn window(rng: &mut Rng) -> String {
    let (load, free) = (rng.f64() * 20.0, rng.u32(..64_000));
    format!(
        "/Event/Machine[Load > {load:.2} and Load < {:.2}][Free >= {free} and Free < {}]",
        load + 0.1 + rng.f64(),
        free + rng.u32(100..5000)
    )
}

/// Lists of values, joined by `or`.
fn list(rng: &mut Rng) -> String {
    let hosts = repeat(rng.usize(2..9), " or ", |_| {
        format!("@Host = '{}'", host(rng))
    });
    let sites = repeat(rng.usize(2..6), " or ", |_| {
        format!("@Site = '{}'", site(rng))
    });
    let roles = repeat(2, " or ", |_| format!("@Role = '{}'", pick(rng, &ROLES)));
    let daemons = repeat(3, " or ", |_| format!("@Name = '{}'", daemon(rng)));
    match rng.u8(..3) {
        0 => format!("/Event/Machine[{hosts}]"),
        1 => format!("//Machine[{roles}][{sites}][Load > {}]", rng.u8(1..9)),
        _ => format!("//Machine[{sites}]//Process[({daemons}) and @Status = 0]"),
    }
}

fn tag(rng: &mut Rng) -> String {
    format!("part{}", rng.u8(..40))
}

fn branch(rng: &mut Rng, depth: u8) -> String {
    let width = match depth {
        0 | 1 => rng.usize(2..4),
        2..6 => rng.usize(..3),
        _ => 0,
    };
    let (tag, children) = (tag(rng), repeat(width, "", |_| branch(rng, depth + 1)));
    format!("<{tag}>{children}</{tag}>")
}

/// Structure alone, over recursive documents.
fn path(rng: &mut Rng) -> String {
    repeat(rng.usize(4..8), "", |_| {
        let name = if rng.u8(..11) == 0 {
            "*".to_owned()
        } else {
            tag(rng)
        };
        pick(rng, &["/", "/", "//"]).to_owned() + &name
    })
}

/// A random word from a vocabulary of this size. Many words share a prefix.
fn word(rng: &mut Rng, vocabulary: u64) -> String {
    let mut spelling = Rng::with_seed(rng.u64(..vocabulary));
    repeat(spelling.usize(3..6), "", |_| {
        let consonant = pick(
            &mut spelling,
            &["b", "d", "k", "l", "m", "n", "p", "r", "s", "t", "st", "tr"],
        );
        consonant.to_owned() + pick(&mut spelling, &["a", "e", "i", "o", "u"])
    })
}

fn entry(rng: &mut Rng) -> String {
    let mut words = |count| repeat(count, " ", |_| word(rng, 2_000_000));
    let (title, summary) = (words(6), words(30));
    let tags = repeat(3, "", |_| format!("<s:tag>{}</s:tag>", word(rng, 20_000)));
    format!(
        r#"<entry xmlns="{ATOM}" xmlns:s="{SHOP}"><id>urn:item:{}</id><title>{title}</title><author><name>{}</name></author><summary>{summary}</summary><link href="https://example.org/{}/item"/>{tags}<s:offer><s:region>r{}</s:region><s:price>{}</s:price></s:offer></entry>"#,
        rng.u32(..),
        word(rng, 50_000),
        word(rng, 50_000),
        rng.u8(..50),
        rng.u16(1..1000),
    )
}

/// Namespaces, with the values in the text of elements.
fn feed(rng: &mut Rng) -> String {
    let (name, tag) = (word(rng, 50_000), word(rng, 20_000));
    match rng.u8(..5) {
        0 => format!("/a:entry[a:author/a:name = '{name}']"),
        1 => format!(
            "//a:entry[s:tag = '{tag}']/s:offer[s:price < {}]",
            rng.u16(1..1000)
        ),
        2 => format!(
            "/entry[offer/region = 'r{}' and tag/text() = '{tag}']",
            rng.u8(..50)
        ),
        3 => format!("//s:tag[normalize-space() = '{tag}']"),
        _ => format!("/a:entry/a:link[starts-with(@href, 'https://example.org/{name}/')]"),
    }
}

/// Kinds of record, each with the field that names it.
const RECORDS: [(&str, &str); 3] = [
    ("item", "title"),
    ("alert", "info/areaDesc"),
    ("observation", "station"),
];
const MEASURES: [&str; 8] = [
    "latitude",
    "longitude",
    "temperature",
    "dewpoint",
    "wind_speed",
    "visibility",
    "pressure",
    "elevation",
];
const SEVERITIES: [&str; 4] = ["Minor", "Moderate", "Severe", "Extreme"];

/// A record as publishers write it: indented, with namespaces, references and CDATA, and now and
/// then without one of its fields.
fn record(rng: &mut Rng) -> String {
    let (kind, _) = RECORDS[rng.usize(..RECORDS.len())];
    let (name, severity) = (word(rng, 50_000), pick(rng, &SEVERITIES));
    let mut sentence = |count| repeat(count, " ", |_| word(rng, 2000));
    let (short, long) = (sentence(8), sentence(45));
    let mut fields = vec![
        format!("<identifier>urn:example:{:x}</identifier>", rng.u64(..)),
        format!(
            "<sent>2026-03-{}T10:{}:00+01:00</sent>",
            rng.u8(10..29),
            rng.u8(10..60)
        ),
        format!(
            "<link rel='alternate' href='https://example.org/r?id={}&amp;lang=en'/>",
            rng.u32(..)
        ),
        format!("<severity>{severity}</severity>"),
        format!("<summary type=\"html\">&lt;p&gt;{short} &amp; más&lt;/p&gt;</summary>"),
        format!("<description><![CDATA[<div>{long}</div>]]></description>"),
    ];
    fields.extend(MEASURES.map(|one| format!("<s:{one}>{:.1}</s:{one}>", 1000.0 * rng.f64())));
    fields.retain(|_| rng.u8(..100) >= 3);
    fields.push(match kind {
        "item" => format!("<title>{name}: {short}</title>"),
        "alert" => format!("<info>\t<language>en</language>\t<areaDesc>{name}</areaDesc>\t</info>"),
        _ => format!("<station>{name}</station>"),
    });
    let fields = fields.join("    ");
    format!("<{kind} xmlns=\"urn:example:{kind}\" xmlns:s=\"{SHOP}\">    {fields}  </{kind}>")
}

fn about_record(rng: &mut Rng) -> String {
    let ((kind, field), name) = (RECORDS[rng.usize(..RECORDS.len())], word(rng, 50_000));
    let mut tests = vec![match rng.bool() && kind != "item" {
        true => format!("{field} = '{name}'"),
        false => format!("contains({field}, '{name}')"),
    }];
    let (measure, comparison) = (pick(rng, &MEASURES), pick(rng, &["<", ">"]));
    tests.extend((rng.u8(..10) < 8).then(|| format!("{measure} {comparison} {}", rng.u16(..1000))));
    tests.extend(
        rng.bool()
            .then(|| format!("severity = '{}'", pick(rng, &SEVERITIES))),
    );
    rng.shuffle(&mut tests);
    format!("//{kind}[{}]", tests.join(" and "))
}

fn keyword(rng: &mut Rng) -> String {
    let [one, other] = [(); 2].map(|()| word(rng, 2_000_000));
    match rng.u8(..4) {
        0 => format!("//entry[contains(title, '{one}')]"),
        1 => format!("//entry[contains(summary, '{one}')]"),
        2 => format!("//entry[contains(title, '{one}') or contains(summary, '{one}')]"),
        _ => format!("//entry[contains(summary, '{one}') and not(contains(title, '{other}'))]"),
    }
}

/// A word of 4 to 11 letters, with roughly the letter frequencies of English.
fn english(number: u64) -> String {
    let mut spelling = Rng::with_seed(number);
    let letters = (0..spelling.usize(4..12))
        .map(|_| b"etaoinshrdlucmfwypvbgk"[spelling.usize(..22).min(spelling.usize(..22))]);
    letters.map(char::from).collect()
}

/// Nearly all text, which is the least work for a parser and the most for keywords.
fn article(rng: &mut Rng) -> String {
    let mut words = |count| {
        repeat(count, " ", |_| {
            let vocabulary = if rng.bool() { 300 } else { 2_000_000 };
            english(rng.u64(..vocabulary))
        })
    };
    format!(
        "<item><title>{}</title><description>{}</description></item>",
        words(8),
        words(60)
    )
}

fn topic(rng: &mut Rng) -> String {
    let field = pick(rng, &["title", "description", "description"]);
    format!(
        "//item[contains({field}, '{}')]",
        english(rng.u64(300..2_000_000))
    )
}

fn metrics(rng: &mut Rng, count: usize) -> String {
    let metrics = repeat(count, "", |_| {
        format!(
            r#"<Metric Name="m{}" Value="{:.1}"/>"#,
            rng.u16(..1000),
            rng.f64() * 100.0
        )
    });
    format!(
        r#"<Event Type="Host"><Host Role="{}">{metrics}</Host></Event>"#,
        pick(rng, &ROLES)
    )
}

/// Hundreds of matches an event, on repeated elements.
fn popular(rng: &mut Rng) -> String {
    let metric = format!(
        "Metric[@Name = 'm{}'][@Value > {:.2}]",
        rng.u16(..1000),
        30.0 + rng.f64() * 70.0
    );
    match rng.bool() {
        true => format!("//{metric}"),
        false => format!("/Event/Host[@Role = '{}']/{metric}", pick(rng, &ROLES)),
    }
}
