//! The service and its commands, through the API.

mod api;
mod budgets;
mod cluster;
mod commands;
mod delivery;
mod durability;
mod follow;
mod gridice;
mod limits;
mod links;
mod migrate;
mod nats;
mod polling;
mod quality;
mod recipes;
mod retries;
mod stored;
