//! Links: another Pathbell creates the channel and pulls its reports, so nothing is sent.

use crate::delivery::channel::integration::{
    Batching, Clients, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::outcome::SendOutcome;
use crate::delivery::channel::report::{Recipient, Report};

pub(super) struct Link;

impl Integration for Link {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "Link",
            address_label: "Name",
            address_example: "",
            help: "Another Pathbell makes it, to read events from this one.",
            transport: Transport::Pull,
            secret: Secret::None,
        }
    }

    fn validate(&self, _: &Clients, _: &str) -> Result<String, String> {
        Err("a link is made by the other Pathbell's source of kind broker".to_owned())
    }

    fn batching(&self, _: &str) -> Batching {
        Batching::Complete
    }

    fn display_address(&self, address: &str) -> String {
        address.to_owned()
    }

    fn send<'a>(&self, _: &'a Clients, _: &'a Recipient, _: &'a Report) -> Sending<'a> {
        Box::pin(async { SendOutcome::refused("a link is pulled from, not sent to".to_owned()) })
    }
}
