//! Listing and deleting accounts.
