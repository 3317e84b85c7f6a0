//! Fixtures for the builder's tests.

use crate::model::{Limits, Namespaces, Time};
use crate::xpath::{Dialect, Environment, XPath};

/// 2026-01-05T10:00:00Z.
pub const NOW: Environment = Environment {
    now: Time(1_767_607_200_000),
    steps: 1_000_000,
};

pub const MACHINE: &str = r#"<Event xmlns="urn:gridice" Type="Machine" Key="ce1.ba.infn.it">
  <Machine Hostname="ce1.ba.infn.it" RoleName="ce-access-node" Booted="2026-01-01T00:00:00Z">
    <Load>2.5</Load>
    <DaemonsInfo><Process Name="gatekeeper" Status="0"/><Process Name="sshd" Status="1"/></DaemonsInfo>
  </Machine></Event>"#;

pub fn xpath(text: &str) -> XPath {
    xpath_in(text, false)
}

pub fn xpath_in(text: &str, strict: bool) -> XPath {
    let namespaces = [("GridICE", "urn:gridice"), ("other", "urn:other")];
    let dialect = Dialect {
        namespaces: &Namespaces::from(namespaces.map(|(a, b)| (a.into(), b.into()))),
        strict,
        limits: &Limits::default(),
    };
    XPath::parse(text, &dialect).unwrap_or_else(|error| panic!("{text}: {error}"))
}

pub fn learned(events: &[&str]) -> super::Fields {
    let mut fields = super::Fields::default();
    for event in events {
        fields.learn(&crate::xml::read::parse(event, &Default::default()).unwrap());
    }
    fields
}

/// The first of GridICE's two examples, as it was published.
pub const S1: &str = "//GridICE:Event/GridICE:Machine[@RoleName = 'ce-access-node'] \
    and //GridICE:Event/GridICE:Machine/GridICE:DaemonsInfo/GridICE:Process[@Status < 1] \
    and //GridICE:Event/GridICE:Machine[contains(@Hostname, '.ba.infn.it')]";
