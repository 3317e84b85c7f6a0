//! The conditions that an expression needs, and the paths that it reads.

use crate::explain::builder::form::plain;
use crate::xpath::syntax::{Axis, Expr, Function, Path, Start, Step};

/// Each is evaluated on every thing, and a page could not show many more.
const MAX_CLAUSES: usize = 12;
const MAX_USES: usize = 24;

/// A condition without which the expression cannot match.
pub(super) struct Clause {
    pub alone: Expr,
    /// The expression, were the condition always true.
    pub without: Expr,
}

pub(super) fn clauses(expr: &Expr) -> Vec<Clause> {
    let mut found = Vec::new();
    match expr {
        Expr::And(all) => {
            for (index, operand) in all.iter().enumerate().take(MAX_CLAUSES) {
                found.extend(clauses(operand).into_iter().map(|clause| {
                    let mut others = all.clone();
                    others[index] = clause.without;
                    Clause {
                        alone: clause.alone,
                        without: Expr::And(others),
                    }
                }));
            }
        }
        Expr::Path(path) if !path.steps.iter().any(Step::is_positional) => {
            found = clauses_of_path(path);
        }
        _ => {}
    }
    if found.is_empty() {
        found.push(Clause {
            alone: expr.clone(),
            without: Expr::Call(Function::True, Vec::new()),
        });
    }
    found.truncate(MAX_CLAUSES);
    found
}

fn clauses_of_path(path: &Path) -> Vec<Clause> {
    let steps = path.steps.iter().enumerate();
    let places = steps.flat_map(|(at, step)| conditions_of(step).map(move |index| (at, index)));
    let mut found = Vec::new();
    for (at, index) in places.take(MAX_CLAUSES) {
        for clause in clauses(&path.steps[at].predicates[index]) {
            let mut alone = Path {
                start: path.start.clone(),
                steps: path.steps[..=at].iter().map(bare).collect(),
            };
            alone.steps[at].predicates.push(clause.alone);
            let mut without = path.clone();
            without.steps[at].predicates[index] = clause.without;
            found.push(Clause {
                alone: Expr::Path(alone),
                without: Expr::Path(without),
            });
        }
    }
    found
}

/// The indexes of a step's predicates, but for one that is part of its name.
fn conditions_of(step: &Step) -> std::ops::Range<usize> {
    let all = step.predicates.len();
    plain(step).map_or(0, |(_, conditions)| all - conditions.len())..all
}

fn bare(step: &Step) -> Step {
    Step {
        axis: step.axis,
        test: step.test.clone(),
        predicates: step.predicates[..conditions_of(step).start].to_vec(),
    }
}

/// A path that the expression reads, from the root and without its conditions.
pub(super) struct Use {
    pub path: Expr,
    /// As the form would write it.
    pub text: String,
    /// Whether its value matters, and not only whether it is there.
    pub is_compared: bool,
}

pub(super) fn uses(expr: &Expr) -> Vec<Use> {
    let mut found = Vec::new();
    collect(expr, &[], false, &mut found);
    found
}

fn collect(expr: &Expr, context: &[Step], is_compared: bool, found: &mut Vec<Use>) {
    match expr {
        Expr::Path(path) => collect_path(path, context, is_compared, found),
        Expr::Call(Function::NormalizeSpace | Function::String | Function::Number, none)
            if none.is_empty() =>
        {
            note(context, true, found);
        }
        _ => {
            let reads_values = match expr {
                Expr::Union(_) => is_compared,
                Expr::And(_) | Expr::Or(_) => false,
                Expr::Call(Function::Not | Function::Boolean | Function::Count, _) => false,
                _ => true,
            };
            expr.any_operand(|operand| {
                collect(operand, context, reads_values, found);
                found.len() >= MAX_USES
            });
        }
    }
}

fn collect_path(path: &Path, context: &[Step], is_compared: bool, found: &mut Vec<Use>) {
    let mut steps = match &path.start {
        Start::Root => Vec::new(),
        Start::Context => context.to_vec(),
        Start::Nodes(nodes, _) => return collect(nodes, context, false, found),
    };
    for step in &path.steps {
        if found.len() >= MAX_USES {
            return;
        }
        let follows_a_child = steps.last().is_some_and(|last| last.axis == Axis::Child);
        if step.axis == Axis::Parent && follows_a_child {
            steps.pop();
        } else {
            steps.push(bare(step));
        }
        for predicate in &step.predicates[conditions_of(step)] {
            collect(predicate, &steps, false, found);
        }
    }
    note(&steps, is_compared, found);
}

fn note(steps: &[Step], is_compared: bool, found: &mut Vec<Use>) {
    let path = Expr::Path(Path {
        start: Start::Root,
        steps: steps.to_vec(),
    });
    if let Some(known) = found.iter_mut().find(|known| known.path == path) {
        known.is_compared |= is_compared;
    } else if !steps.is_empty() && found.len() < MAX_USES {
        let texts = steps.iter().filter_map(plain).map(|(text, _)| text);
        found.push(Use {
            path,
            text: texts.collect(),
            is_compared,
        });
    }
}
