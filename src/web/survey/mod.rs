//! Looking through the stored things, for previews and searches.
