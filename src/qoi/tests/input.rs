//! Which input is rejected, and the JSON form of expectations.

use super::service::*;

#[test]
fn impossible_expectations_are_refused_with_the_cause() {
    let rejection = |event_type, expectation: Value| {
        let expectations = [serde_json::from_value(expectation).unwrap()];
        QoiSettings::default()
            .check_expectations(event_type, &expectations)
            .unwrap_err()
            .to_string()
    };
    #[rustfmt::skip]
    let cases = [
        (json!({"sampling_rate": {"min": 40, "max": 30}}), ".sampling_rate: min (40) is above max (30)"),
        (json!({"sample_rate": {"min": 1}}), ".sample_rate: unknown property \"sample_rate\"; did you mean sampling_rate?"),
        (json!({"completeness": {"min": 95}}), ".completeness: completeness is always from 0 to 1, so never at least 95"),
        (json!({"age": {"max": -1}}), ".age: age is always at least 0, so never at most -1"),
        (json!({"sampling_rate": {"max": 0}}), ".sampling_rate: max must be above 0"),
        (json!({"alternatives": {"min": 1.2, "max": 1.8}}), ".alternatives: no number of sources is from 1.2 to 1.8"),
        (json!({"age": {}}), ".age: it needs a min, a max or both"),
        (json!({}), ": it needs at least one property"),
    ];
    for (require, error) in cases {
        assert_eq!(
            rejection(Some("Site"), json!({"require": require})),
            format!("expectations[0].require{error}")
        );
    }
    assert!(
        rejection(None, json!({"require": at_least(1.0)})).contains("need the subscription's type")
    );
    assert!(
        rejection(
            Some("Site"),
            json!({"utility": -1, "require": at_least(1.0)})
        )
        .contains("utility")
    );
    assert!(
        serde_json::from_value::<Expectation>(json!({"require": {"age": {"most": 1}}})).is_err()
    );
}

#[test]
fn bad_settings_are_refused_by_their_key() {
    for (text, field) in [
        ("degree = 95", "qoi.degree"),
        ("window = '0s'", "qoi.window"),
        ("[property.age]", "qoi.property.age"),
        (
            "property.depth = { min = 2, max = 1 }",
            "qoi.property.depth",
        ),
    ] {
        let settings: QoiSettings = toml::from_str(text).unwrap();
        assert_eq!(settings.check().unwrap_err().field, field);
    }
    for (text, field) in [
        ("budget = nan", "budget"),
        ("expect_things = 0", "expect_things"),
        ("sampling_rate = { min = 60, max = 1 }", "sampling_rate"),
        ("sampling_rate = { max = inf }", "sampling_rate"),
        ("declares.confidence = 90", "declares.confidence"),
        ("declares.age = 1", "declares.age"),
        ("mappings.hz = { property = 'rate' }", "mappings.hz"),
        (
            "mappings.hz = { property = 'sampling_rate', scale = 0 }",
            "mappings.hz",
        ),
    ] {
        let config: QualityConfig = toml::from_str(text).unwrap();
        assert_eq!(
            config.check(&QoiSettings::default()).unwrap_err().field,
            field
        );
    }
}

#[test]
fn a_rejected_declaration_changes_nothing() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", "");
    sim.declare("sites", json!({"confidence": {"value": 0.9}}));
    let id = sim.expect(json!({"confidence": {"min": 0.5}}));
    #[rustfmt::skip]
    let cases = [
        (json!({"confidence": {"value": 2}}), "confidence: confidence is from 0 to 1, which 2 is not"),
        (json!({"confidence": {"max": 1}}), "confidence: it needs a value"),
        (json!({"latency": {"value": 1}}), "latency: latency is measured, and cannot be declared"),
        (json!({"sampling_rate": {"max": 9}}), "sampling_rate: a polled source's range is its sampling_rate setting"),
    ];
    for (declaration, error) in cases {
        let rejection = sim.controller.handle_declaration(
            "sites",
            serde_json::from_value(declaration).unwrap(),
            sim.now,
        );
        assert_eq!(rejection.unwrap_err().to_string(), error);
    }
    sim.wait("5s");
    assert_eq!(sim.notified(id), [Satisfied]);
}

#[test]
fn what_is_read_back_can_be_written_again() {
    let mut sim = SimulatedService::new(QUICK);
    let id = sim.subscribe(
        "Site",
        json!([{"utility": 10, "require": {"sampling_rate": {"min": 30, "max": 35}}}]),
    );
    let read = json!({
        "utility": 10.0, "require": {"sampling_rate": {"min": 30.0, "max": 35.0}}, "excess": "drop", "suspended": false,
        "state": "unsatisfied", "reasons": [{"property": "sampling_rate", "provided": null}], "cause": "unavailable",
    });
    assert_eq!(json!(sim.read(id)), read);
    assert_eq!(
        serde_json::from_value::<Feedback>(read.clone()).unwrap(),
        sim.read(id)
    );
    assert_eq!(
        serde_json::from_value::<Expectation>(read).unwrap(),
        sim.read(id).expectation
    );
}

#[test]
fn extreme_ranges_are_negotiated_and_stored() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", "sampling_rate = { max = 600 }")
        .timed = true;
    for property in ["sampling_rate", "age", "latency", "alternatives"] {
        for range in [
            json!({"min": 1e308}),
            json!({"max": 1e308}),
            json!({"max": 1e-300}),
            json!({"min": -5}),
            json!({"min": 1e-300}),
        ] {
            sim.expect(json!({property: range}));
        }
    }
    sim.wait("30s");
    let notified = sim.notified.len();
    sim.restart("1s");
    sim.wait("30s");
    assert_eq!(sim.notified.len(), notified);
}
