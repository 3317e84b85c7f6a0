//! The builder's condition rows, and its list of fields.

use std::collections::BTreeSet;

use askama::Template;
use axum::Form;
use axum::extract::State;
use strum::VariantArray;

use super::form::{FormPairs, SubscriptionForm};
use crate::engine::Language;
use crate::explain::builder::form::{edit, from_xpath};
use crate::explain::builder::{
    Condition, Field, FieldKind, Fields, Group, Join, MATCH_ALL, MAX_DEPTH, Operands, Part, Test,
    UNITS, path,
};
use crate::model::Span;
use crate::model::wording::grouped;
use crate::services::things::Explorer;
use crate::web::AppState;
use crate::web::pages::{PageResult, Viewer, render};

const MAX_CHIPS: usize = 60;
/// A field with more distinct numbers than this shows only their range.
const MAX_NUMBERS: usize = 8;
/// An expression with more conditions is edited as XPath, because each row has a menu of all
/// fields.
const MAX_ROWS: usize = 60;
/// About as many characters as a menu shows on a phone.
const MAX_MENU_CHARS: usize = 24;

#[derive(Template)]
#[template(path = "subscriptions/conditions.html")]
pub(super) struct Conditions {
    /// Empty if the builder can't represent the expression.
    rows: Vec<BuilderRow>,
    has_error: bool,
    /// The ID of the control to focus.
    focus: String,
}

/// One row of the flattened condition tree. Templates can't recurse, so groups open and close.
enum BuilderRow {
    Open(GroupRow),
    Condition(ConditionRow),
    Close(GroupRow),
}

#[derive(Clone)]
struct GroupRow {
    address: String,
    element: Option<String>,
    /// The name of the group's element, or else of an enclosing group's.
    name: String,
    is_absent: bool,
    join: Join,
    can_nest: bool,
}

struct ConditionRow {
    address: String,
    condition: Condition,
    /// The field menu's paths and labels.
    fields: Vec<(String, String)>,
    tests: Vec<Test>,
    is_number: bool,
    /// Whether a phone's keyboard for numbers, which may lack the minus sign, is enough.
    is_unsigned: bool,
    suggestions: Vec<String>,
    /// A hint about the field's values, such as their range.
    hint: Option<String>,
}

impl ConditionRow {
    fn new(address: &[usize], condition: &Condition, scope: &str, fields: &Fields) -> Self {
        let field = fields
            .get(&condition.field)
            .filter(|_| !condition.field.is_empty());
        let mut tests = field.map_or(Test::VARIANTS.to_vec(), |field| field.tests());
        if !tests.contains(&condition.test) {
            tests.push(condition.test);
        }
        let (suggestions, hint) =
            field.map_or_else(Default::default, |field| suggest(field, condition.test));
        Self {
            address: write_address(address),
            fields: menu(scope, &condition.field, fields),
            condition: condition.clone(),
            tests,
            is_number: field.is_some_and(|field| field.kind() == FieldKind::Number),
            is_unsigned: field.is_some_and(|field| field.range.is_some_and(|(min, _)| min >= 0.0)),
            suggestions,
            hint,
        }
    }

    /// The chosen field's label, if a phone's menu is too narrow for it.
    fn long_label(&self) -> Option<&str> {
        let (_, label) = (self.fields.iter()).find(|(path, _)| *path == self.condition.field)?;
        (label.chars().count() > MAX_MENU_CHARS).then_some(label.as_str())
    }

    fn offers_ignoring_case(&self) -> bool {
        self.condition.test.can_ignore_case() && (!self.is_number || self.condition.ignores_case)
    }

    /// The values of a list, followed by an empty input.
    fn inputs(&self) -> Vec<&str> {
        self.condition.given().chain([""]).collect()
    }

    /// The clickable suggestions. They are hidden once the condition is complete, except for a
    /// list.
    fn chips(&self) -> &[String] {
        let has_room = self.condition.problem().is_some() || self.condition.test == Test::OneOf;
        let max = if has_room { MAX_CHIPS } else { 0 };
        &self.suggestions[..self.suggestions.len().min(max)]
    }
}

/// The durations that a menu offers: the usual ones, and the chosen one.
fn spans(chosen: Option<Span>) -> BTreeSet<Span> {
    let usual = [1, 5, 15, 60, 6 * 60, 24 * 60, 7 * 24 * 60].map(Span::minutes);
    usual.into_iter().chain(chosen).collect()
}

/// The menu of the fields within `scope`. The chosen field keeps its path as written.
fn menu(scope: &str, chosen: &str, fields: &Fields) -> Vec<(String, String)> {
    let chosen_field = fields.get(chosen).filter(|_| !chosen.is_empty());
    let mut menu = Vec::new();
    if let Some(outer) = fields.get(scope) {
        let itself =
            Some(outer).filter(|_| !scope.is_empty() && outer.kind() != FieldKind::Element);
        for field in itself.into_iter().chain(fields.within(outer)) {
            let is_chosen = chosen_field.is_some_and(|chosen| chosen.path == field.path);
            let written = if is_chosen {
                chosen.to_owned()
            } else {
                format!("{scope}{}", &field.path[outer.path.len()..])
            };
            if field.path != MATCH_ALL && (is_chosen || is_worth_listing(field, fields)) {
                menu.push((written, fields.label(&outer.path, field)));
            }
        }
    }
    if scope.is_empty() && fields.events > 0 {
        menu.push((MATCH_ALL.to_owned(), "Any field".to_owned()));
    }
    if !chosen.is_empty() && !menu.iter().any(|(path, _)| path == chosen) {
        menu.push((chosen.to_owned(), path::label(scope, chosen)));
    }
    menu
}

/// Excludes the envelope and a type's only payload element, which always exist, and the type, which
/// has its own control.
fn is_worth_listing(field: &Field, fields: &Fields) -> bool {
    let is_wrapper = field.kind() == FieldKind::Element && field.path.matches('/').count() <= 2;
    field.path != "/Event/@Type" && !(is_wrapper && field.events == fields.events)
}

/// The suggested values for a field, and a hint about them.
fn suggest(field: &Field, test: Test) -> (Vec<String>, Option<String>) {
    let is_numeric = matches!(
        test.operands(),
        Operands::Number | Operands::Range | Operands::Forecast
    );
    match (test.operands(), field.range) {
        (Operands::Nothing, _) => (Vec::new(), None),
        (Operands::Place | Operands::Radius, _) => {
            let hint = "In degrees, as a map gives them: 45.07, 7.69. South and west are negative.";
            (Vec::new(), Some(hint.to_owned()))
        }
        (Operands::Change, _) => (Vec::new(), None),
        _ if test == Test::Matches => {
            let hint = format!(
                r"A regular expression, such as ^wn\d+$. One value is {}",
                field.example
            );
            (Vec::new(), Some(hint))
        }
        (Operands::Duration, _) => (Vec::new(), Some(format!("Times such as {}", field.example))),
        (_, Some((min, max))) if is_numeric || field.kind() == FieldKind::Number => {
            let mut samples = field.samples();
            if is_numeric && samples.len() > MAX_NUMBERS {
                samples.clear();
            }
            let range = (min < max).then(|| format!("Seen from {min} to {max}"));
            (samples.into_iter().map(str::to_owned).collect(), range)
        }
        (_, None) if is_numeric => (Vec::new(), Some("No numbers were seen here".to_owned())),
        _ => (
            field
                .suggestions(test)
                .into_iter()
                .map(str::to_owned)
                .collect(),
            None,
        ),
    }
}

pub(super) fn write_address(address: &[usize]) -> String {
    address.iter().map(|index| format!("-{index}")).collect()
}

fn read_address(text: &str) -> Option<Vec<usize>> {
    text.split('-')
        .skip(1)
        .map(|index| index.parse().ok())
        .collect()
}

/// The conditions that the page has rows for; `None` if it can't show the expression.
pub(super) fn shown_tree(
    form: &SubscriptionForm,
    fields: &Fields,
    language: &Language,
) -> Option<Group> {
    if form.action == "clear" || form.xpath.trim().is_empty() {
        return Some(Group::default());
    }
    form.tree.clone().or_else(|| {
        let mut tree = from_xpath(form.compile(language).ok()?.expr(), fields)?;
        edit::group_repeated(&mut tree, fields);
        (tree.conditions().len() <= MAX_ROWS).then_some(tree)
    })
}

impl Conditions {
    /// The form's conditions, after applying its pending action.
    pub fn new(form: &SubscriptionForm, fields: &Fields, language: &Language) -> Self {
        let tree = shown_tree(form, fields, language);
        let mut conditions = Self {
            rows: Vec::new(),
            has_error: form.compile(language).is_err(),
            focus: String::new(),
        };
        if let Some(mut tree) = tree {
            conditions.focus = apply_action(&mut tree, form, fields).unwrap_or_default();
            if tree.parts.is_empty() {
                edit::add_condition(&mut tree, &[]);
            }
            conditions.push(&tree, &[], "", fields);
        }
        conditions
    }

    pub fn needs_xpath(&self) -> bool {
        self.rows.is_empty()
    }

    fn push(&mut self, group: &Group, address: &[usize], outer: &str, fields: &Fields) {
        let scope = group.scope(outer);
        let row = GroupRow {
            address: write_address(address),
            element: group.element.clone(),
            name: path::last_name(scope).to_owned(),
            is_absent: group.is_absent,
            join: group.join,
            can_nest: address.len() + 1 < MAX_DEPTH,
        };
        self.rows.push(BuilderRow::Open(row.clone()));
        for (index, part) in group.parts.iter().enumerate() {
            let address = [address, &[index]].concat();
            match part {
                Part::Group(inner) => self.push(inner, &address, scope, fields),
                Part::Condition(condition) => self.rows.push(BuilderRow::Condition(
                    ConditionRow::new(&address, condition, scope, fields),
                )),
            }
        }
        self.rows.push(BuilderRow::Close(row));
    }
}

/// Applies the changed fields and the pressed button. Returns the ID of the control to focus.
fn apply_action(tree: &mut Group, form: &SubscriptionForm, fields: &Fields) -> Option<String> {
    let id = |control: &str, address: Vec<usize>| format!("{control}{}", write_address(&address));
    let mut focus = None;
    // Go backwards, so that moving a condition does not change the addresses still to be handled.
    for (address, field) in form.choices.iter().rev() {
        focus = edit::choose_field(tree, address, field, fields).map(|address| id("test", address));
    }
    if form.action == "clear" {
        return Some(id("field", vec![0]));
    }
    let Some((verb, object)) = form.action.split_once(' ') else {
        return focus;
    };
    match verb {
        "add" => Some(id(
            "field",
            edit::add_condition(tree, &read_address(object)?)?,
        )),
        "nest" => Some(id("field", edit::add_group(tree, &read_address(object)?)?)),
        "remove" if focus.is_none() => {
            edit::remove(tree, &read_address(object)?);
            Some("add".to_owned())
        }
        "pick" => {
            tree.parts
                .pop_if(|last| matches!(last, Part::Condition(blank) if blank.field.is_empty()));
            let address = edit::add_condition(tree, &[])?;
            Some(id(
                "test",
                edit::choose_field(tree, &address, object, fields)?,
            ))
        }
        _ => focus,
    }
}

#[derive(Template)]
#[template(path = "subscriptions/fields.html")]
pub(super) struct FieldList {
    entries: Vec<FieldListEntry>,
    sampled: usize,
    things: u64,
    is_truncated: bool,
}

struct FieldListEntry {
    path: String,
    label: String,
    values: String,
    /// The percentage of things that have the field; `None` if all do.
    percent: Option<usize>,
}

impl FieldList {
    pub fn new(fields: &Fields, things: u64) -> Self {
        let listed = fields
            .all()
            .into_iter()
            .filter(|field| is_worth_listing(field, fields) && field.kind() != FieldKind::Element);
        let entries = listed.map(|field| {
            let samples = field.samples();
            let values = match (field.kind(), field.range) {
                (FieldKind::Number | FieldKind::UnixTime, Some((min, max)))
                    if samples.len() > 3 =>
                {
                    format!("{min} to {max}")
                }
                _ if samples.is_empty() => field.example.clone(),
                _ if samples.len() > 4 || field.has_more => {
                    samples[..samples.len().min(4)].join(", ") + ", …"
                }
                _ => samples.join(", "),
            };
            FieldListEntry {
                path: field.path.clone(),
                label: fields.label("", field),
                values,
                percent: (field.events < fields.events)
                    .then(|| (100 * field.events / fields.events).max(1)),
            }
        });
        Self {
            entries: entries.collect(),
            sampled: fields.events,
            things,
            is_truncated: fields.is_truncated,
        }
    }
}

#[derive(Template)]
#[template(path = "subscriptions/rebuilt.html")]
struct RebuiltConditions {
    conditions: Conditions,
    /// Set if the type has changed.
    field_list: Option<FieldList>,
}

pub(super) async fn rebuild(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = SubscriptionForm::read(pairs)?;
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    let fields = explorer.fields(form.event_type()).await?;
    render(&RebuiltConditions {
        conditions: Conditions::new(&form, &fields, &app.services.language),
        field_list: (form.action == "retype")
            .then(|| FieldList::new(&fields, explorer.things(form.event_type()))),
    })
}
