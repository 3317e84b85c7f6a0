//! DIAS over HTTP. A message is the JSON body of a POST to the peer's `/federation/dias`, and the
//! reply is the response's body. Both carry a header that is signed with the federation's secret
//! (see `auth`).

mod auth;
mod client;
mod http;
mod server;
#[cfg(test)]
mod tests;

pub(super) use auth::SigningKey;
pub(super) use client::PeerClient;
pub(super) use server::{PeerRejection, is_signed_request, router};
