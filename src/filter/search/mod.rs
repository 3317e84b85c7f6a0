//! Finds an event's matches: descends the tree by the event's values, and checks the entries on
//! the way.
//!
//! Each branch passes on the set of hits that passed its test, so that the predicates of one step
//! apply to one element. For `//p[@n = 'a'][@s = 0]` on `<e><p n='a' s='1'/><p n='b' s='0'/></e>`:
//!
//! ```text
//! hits of //p   {0, 1}
//! @n = 'a'      {0}
//! @s = 0        {0} & {1} = {}     no match, and the search stops here
//! ```

mod check;
mod field_values;
mod level;
mod results;
mod search_path;
mod traverse;

pub(super) use field_values::MatchInput;
pub(super) use results::SearchResults;
pub(super) use traverse::{Traversal, Workspace, search_all};
