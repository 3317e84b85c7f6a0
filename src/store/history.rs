//! Reading incidents and reports for people who look back.
