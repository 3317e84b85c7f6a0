//! The service and its commands, through the API.

mod api;
mod audit;
mod budgets;
mod cluster;
mod commands;
mod conditions;
mod delivery;
mod durability;
mod fairness;
mod feeds;
mod follow;
mod gridice;
mod limits;
mod links;
mod messages;
mod migrate;
mod nats;
mod polling;
mod quality;
mod readers;
mod recipes;
mod reload;
mod retries;
mod rules_file;
mod secrets;
mod stored;
