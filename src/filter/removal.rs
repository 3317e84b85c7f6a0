//! Takes queries out of the tree.
//!
//! A node that has split stays so while it has entries below it. Under constant change ever more
//! nodes would have split at some time, and the tree would grow. So where few entries are left
//! below one, their queries are filed anew.

use super::filing::MAX_ENTRIES;
use super::program::{Op, Owner, QueryId};
use super::slab::Id;
use super::tree::{Children, Home, NodeId, Tree};

/// Filing a query anew is not worth the time if it has more entries than this.
const MAX_COPIES: u16 = 16;

impl Tree {
    /// Does nothing if the query is not in the tree.
    pub fn remove(&mut self, query: QueryId) {
        for home in self.take_homes(query) {
            self.leave(home, query);
        }
    }

    /// The same, but it also takes out and gives the queries that should now be filed anew.
    pub fn remove_with_stragglers(&mut self, query: QueryId) -> Vec<QueryId> {
        let homes = self.take_homes(query);
        let left: Vec<_> = homes.filter_map(|home| self.leave(home, query)).collect();
        let mut stragglers = Vec::new();
        for node in left.into_iter().take(MAX_COPIES.into()) {
            stragglers.extend(self.stragglers_around(node));
        }
        stragglers.iter().for_each(|query| self.remove(*query));
        stragglers
    }

    fn take_homes(&mut self, query: QueryId) -> impl Iterator<Item = Home> + use<> {
        let homes = (query.index() < self.homes.len()).then(|| &mut self.homes[query.index()]);
        homes.map(std::mem::take).into_iter().flatten()
    }

    /// Gives the nearest node that is left.
    fn leave(&mut self, home: Home, query: QueryId) -> Option<NodeId> {
        let is_its_own = |op: &Op| matches!(op, Op::Entry { owner, .. } if owner.query == query);
        if let Home::Node(node) = home {
            self.edit(node, |entries| {
                if let Some(at) = entries.iter().position(is_its_own) {
                    entries.drain(at..=at + entries[at].length());
                    if entries.capacity() > entries.len() * 3 / 2 {
                        entries.shrink_to(entries.len() * 5 / 4);
                    }
                }
            });
        }
        self.prune(home)
    }

    /// The queries below the highest split node, from this one up, that could hold them all itself.
    fn stragglers_around(&self, node: NodeId) -> impl Iterator<Item = QueryId> + use<> {
        let parent = |node: &NodeId| Some(self.positions.get(*node)?.as_ref()?.0);
        let split = std::iter::successors(Some(node), parent).filter(|id| self.node(*id).is_split);
        let few = split.map_while(|node| {
            let mut owners = Vec::new();
            self.gather_few(node, &mut owners).then_some(owners)
        });
        few.last().into_iter().flatten().map(|owner| owner.query)
    }

    /// Adds the owners of all entries at and below a node, and stops with false if they are not few.
    fn gather_few(&self, id: NodeId, owners: &mut Vec<Owner>) -> bool {
        let add = |owners: &mut Vec<Owner>, owner: Owner| {
            owners.push(owner);
            owners.len() < MAX_ENTRIES && owner.copies <= MAX_COPIES
        };
        let node = self.node(id);
        node.branches.len() < MAX_ENTRIES
            && node.owners().all(|owner| add(owners, owner))
            && node.branches.iter().all(|branch| match &branch.children {
                Children::ByLiteral(children) if children.len() >= MAX_ENTRIES => false,
                children => {
                    children.owners().all(|owner| add(owners, owner))
                        && children.nodes().all(|child| self.gather_few(child, owners))
                }
            })
    }
}
