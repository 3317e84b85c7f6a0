use super::*;
use crate::model::Size;

fn cache_of<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> TemplateCache<()> {
    let (mut templates, limits) = (TemplateCache::default(), Limits::default());
    for text in texts {
        let text = text.as_ref();
        templates.learn(text, &parse(text, &limits).unwrap(), &limits);
    }
    templates
}

/// Whether `text` matches a template. If so, asserts that it is well-formed and has the values that
/// the parser finds.
fn matches(templates: &mut TemplateCache<()>, text: &str) -> bool {
    let limits = Limits::default();
    let Some((matched, ())) = templates.find_match(text, &limits) else {
        return false;
    };
    let document = parse(text, &limits).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!(
        matched.slots.len(),
        document.descendants().len(),
        "{text:?}"
    );
    let mut attributes = 0;
    for node in document.descendants() {
        let texts = node.descendants().filter(|node| node.is_text());
        let within: String = texts.filter_map(|node| node.text()).collect();
        assert_eq!(matched.text_within(node.id()), within, "{text:?}");
        for (index, attribute) in node.attributes().enumerate() {
            assert_eq!(matched.attribute(node.id(), index), attribute.value());
            attributes += 1;
        }
    }
    assert_eq!(matched.attributes.len(), attributes, "{text:?}");
    true
}

const FORMS: [&str; 8] = [
    "<a x='#' y=\"#\">#</a>",
    "<a x='#' y=\"#\"/>",
    "<a x='#' y=\"#\"><b>#</b>#<b/><b z = '#'>#<c>#</c></b></a>",
    "<a>#<!-- x='1' -->#<?p y='2'?>#</a>\r",
    "<a xmlns='urn:a' x='#' xmlns:n='urn:n' n:x='#' xml:lang='#'><n:é>#</n:é></a>",
    "<?xml version='1.0'?>\n<a>\n\t<b>#</b>\n</a>\n",
    "\u{feff}\r\n <a x='#'/>",
    "<a><b/></a>",
];

#[test]
fn plain_values_match_whatever_their_length() {
    let mut templates = cache_of(FORMS.map(|form| form.replace('#', "1")));
    for form in FORMS {
        for value in (1..40).flat_map(|length| ["v", "é", "，", " ", "]"].map(|v| v.repeat(length)))
        {
            assert!(
                matches(&mut templates, &form.replace('#', &value)),
                "{form}"
            );
        }
    }
    assert!(matches(&mut templates, "<a x='' y=\"'>\">\"\t'\n</a>"));
}

#[test]
fn what_the_parser_would_change_or_reject_does_not_match() {
    let mut templates = cache_of(["<a x='1'>1</a>"]);
    let anywhere = [
        "<", "&", "&amp;", "\r", "\0", "\x1f", "\u{fffe}", "\u{ffff}",
    ];
    for padding in (0..40).map(|length| "v".repeat(length)) {
        for odd in anywhere.into_iter().chain(["\t", "\n", "'", "' x='"]) {
            let text = format!("<a x='{padding}{odd}'>1</a>");
            assert!(!matches(&mut templates, &text), "{text:?}");
        }
        for odd in anywhere.into_iter().chain(["]]>", "<b/>", "</a>"]) {
            let text = format!("<a x='1'>{padding}{odd}</a>");
            assert!(!matches(&mut templates, &text), "{text:?}");
        }
    }
    for text in ["", "<a x='1", "<a x='1'></a>", "<a x='1'>1</a><a/>"] {
        assert!(!matches(&mut templates, text), "{text:?}");
    }
}

#[test]
fn no_character_makes_a_match_differ_from_the_parser() {
    let mut templates = cache_of(["<a x='1'/>", "<a x=\"1\"/>", "<a>1</a>"]);
    let characters = ('\0'..'\u{900}').chain('\u{efff}'..'\u{10100}');
    let texts = characters.flat_map(|c| {
        [
            format!("<a x='{c}'/>"),
            format!("<a x=\"{c}\"/>"),
            format!("<a>{c}</a>"),
        ]
    });
    assert!(texts.filter(|text| matches(&mut templates, text)).count() > 7000);
}

#[test]
fn damaged_documents_match_only_as_the_parser_reads_them() {
    let (mut rng, limits) = (fastrand::Rng::with_seed(1), Limits::default());
    let damage = [
        "",
        "",
        "1",
        " ",
        "'",
        "\"",
        "<",
        ">",
        "&lt;",
        "]]>",
        "\r",
        "\n",
        "<b/>",
        " w='1'",
        "<!--1-->",
        "<![CDATA[1]]>",
        " xmlns='1'",
    ];
    let (mut templates, mut match_count) = (TemplateCache::default(), 0);
    for _ in 0..20_000 {
        let mut text = FORMS[rng.usize(..FORMS.len())].replace('#', &rng.u8(..).to_string());
        for _ in 0..rng.u8(..3) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..3));
            text.replace_range(start..end, damage[rng.usize(..damage.len())]);
        }
        if matches(&mut templates, &text) {
            match_count += 1;
        } else if let Ok(document) = parse(&text, &limits) {
            templates.learn(&text, &document, &limits);
        }
    }
    assert!(
        match_count > 4000,
        "only {match_count} matches prove little"
    );
}

#[test]
fn values_that_differ_from_their_source_text_make_no_template() {
    for text in [
        "<!DOCTYPE a [<!ENTITY e \"<b x='1'/>\">]><a>&e;</a>",
        "<a><![CDATA[1]]></a>",
        "<a>1<![CDATA[]]></a>",
        "<a x='&#49;'/>",
        "<a>1 > 0</a>",
    ] {
        assert!(cache_of([text]).segments.is_empty(), "{text}");
    }
}

#[test]
fn another_namespace_is_other_markup() {
    let mut templates = cache_of(["<a xmlns='1' xmlns:n='1'/>"]);
    assert!(matches(&mut templates, "<a xmlns='1' xmlns:n='1'/>"));
    assert!(!matches(&mut templates, "<a xmlns='2' xmlns:n='1'/>"));
    assert!(!matches(&mut templates, "<a xmlns='1' xmlns:n='2'/>"));
}

#[test]
fn the_limits_hold_for_a_template_match() {
    let text = "<a><a>1</a></a>";
    let (mut templates, usual) = (cache_of([text]), Limits::default());
    assert!(templates.find_match(text, &usual).is_some());
    let (view_size, xml_depth) = (Size(text.len() - 1), 1);
    for limits in [Limits { view_size, ..usual }, Limits { xml_depth, ..usual }] {
        assert!(templates.find_match(text, &limits).is_none());
    }
}

#[test]
fn unique_markup_takes_bounded_memory_and_is_evicted() {
    let new = (0..20_000).map(|n| format!("<a x='1'><b{n}/></a>"));
    let mut templates = cache_of(new);
    assert!(templates.templates.len() <= MAX_ALTERNATIVES);
    let (later, limits) = ("<a x='1'><later/></a>", Limits::default());
    let document = parse(later, &limits).unwrap();
    assert!((0..MAX_CACHE_BYTES / later.len() + 2).any(|_| {
        templates.learn(later, &document, &limits);
        matches(&mut templates, later)
    }));
}
