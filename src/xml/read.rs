//! Bytes to a checked tree, within limits.
