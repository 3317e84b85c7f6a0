//! Rendering and sending, one file a kind of channel.
