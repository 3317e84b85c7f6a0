//! The public face of the filter.
