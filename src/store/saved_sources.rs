//! Sources that admins added by GUI or API.
