//! Breaks an expression down into the conditions that it requires and the paths that it reads.

use crate::explain::builder::form::step_text;
use crate::xpath::syntax::{Axis, Expr, Function, Path, Start, Step};

/// Each clause and path is evaluated on every thing, and a page could not show many more.
const MAX_CLAUSES: usize = 12;
const MAX_PATHS: usize = 24;

/// A condition that must hold for the expression to match.
pub(super) struct Clause {
    pub alone: Expr,
    /// The whole expression with this condition replaced by `true()`.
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
    let positions = steps.flat_map(|(at, step)| conditions_of(step).map(move |index| (at, index)));
    let mut found = Vec::new();
    for (at, index) in positions.take(MAX_CLAUSES) {
        for clause in clauses(&path.steps[at].predicates[index]) {
            let mut alone = Path {
                start: path.start.clone(),
                steps: path.steps[..=at].iter().map(without_conditions).collect(),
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

/// The indexes of a step's predicates, except a `local-name()` test that serves as the step's name.
fn conditions_of(step: &Step) -> std::ops::Range<usize> {
    let all = step.predicates.len();
    step_text(step).map_or(0, |(_, conditions)| all - conditions.len())..all
}

fn without_conditions(step: &Step) -> Step {
    Step {
        axis: step.axis,
        test: step.test.clone(),
        predicates: step.predicates[..conditions_of(step).start].to_vec(),
    }
}

/// A path that the expression reads, made absolute and stripped of its predicates.
pub(super) struct UsedPath {
    pub path: Expr,
    /// The path in the form's notation.
    pub text: String,
    /// Whether the expression reads the node's value, or only tests that it exists.
    pub is_compared: bool,
}

pub(super) fn used_paths(expr: &Expr) -> Vec<UsedPath> {
    let mut found = Vec::new();
    collect(expr, &[], false, &mut found);
    found
}

fn collect(expr: &Expr, context: &[Step], is_compared: bool, found: &mut Vec<UsedPath>) {
    match expr {
        Expr::Path(path) => collect_path(path, context, is_compared, found),
        Expr::Call(Function::NormalizeSpace | Function::String | Function::Number, none)
            if none.is_empty() =>
        {
            add_path(context, true, found);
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
                found.len() >= MAX_PATHS
            });
        }
    }
}

fn collect_path(path: &Path, context: &[Step], is_compared: bool, found: &mut Vec<UsedPath>) {
    let mut steps = match &path.start {
        Start::Root => Vec::new(),
        Start::Context => context.to_vec(),
        Start::Nodes(nodes, _) => match &**nodes {
            // An earlier event has the same fields as the present one.
            Expr::Call(Function::Previous | Function::Ago, _) => Vec::new(),
            other => return collect(other, context, false, found),
        },
    };
    for step in &path.steps {
        if found.len() >= MAX_PATHS {
            return;
        }
        let follows_a_child = steps.last().is_some_and(|last| last.axis == Axis::Child);
        if step.axis == Axis::Parent && follows_a_child {
            steps.pop();
        } else {
            steps.push(without_conditions(step));
        }
        for predicate in &step.predicates[conditions_of(step)] {
            collect(predicate, &steps, false, found);
        }
    }
    add_path(&steps, is_compared, found);
}

fn add_path(steps: &[Step], is_compared: bool, found: &mut Vec<UsedPath>) {
    let path = Expr::Path(Path {
        start: Start::Root,
        steps: steps.to_vec(),
    });
    if let Some(known) = found.iter_mut().find(|known| known.path == path) {
        known.is_compared |= is_compared;
    } else if !steps.is_empty() && found.len() < MAX_PATHS {
        let texts = steps.iter().filter_map(step_text).map(|(text, _)| text);
        found.push(UsedPath {
            path,
            text: texts.collect(),
            is_compared,
        });
    }
}
