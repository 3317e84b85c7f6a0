//! Sources to views, views to events.
