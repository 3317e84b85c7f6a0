//! The conditions as menus and boxes, and the list of fields to choose from.

use askama::Template;
use axum::Form;
use axum::extract::State;
use strum::VariantArray;

use super::draft::{Draft, Pairs};
use crate::engine::Language;
use crate::explain::builder::form::{edit, from_xpath};
use crate::explain::builder::{
    Condition, Field, FieldKind, Fields, Group, Join, MAX_DEPTH, Operands, Part, Test, UNITS, path,
};
use crate::model::wording::grouped;
use crate::services::things::Explorer;
use crate::web::Shared;
use crate::web::pages::{Rendered, Visitor, render};

const MAX_CHIPS: usize = 60;
/// Of more numbers than this, only the range is told.
const MAX_NUMBERS: usize = 8;
/// An expression with more conditions is edited as XPath: each would have a menu of all fields.
const MAX_READ: usize = 60;

#[derive(Template)]
#[template(path = "subscriptions/conditions.html")]
pub(super) struct Conditions {
    /// Empty if only XPath can say it.
    rows: Vec<Row>,
    has_error: bool,
    /// The ID of the control that the keyboard goes on from.
    focus: String,
}

/// Templates can't recurse, so groups open and close in a list.
enum Row {
    Open(GroupRow),
    Condition(ConditionRow),
    Close(GroupRow),
}

#[derive(Clone)]
struct GroupRow {
    address: String,
    element: Option<String>,
    /// Of its element, or of that of a group around it.
    name: String,
    is_absent: bool,
    join: Join,
    can_nest: bool,
}

struct ConditionRow {
    address: String,
    condition: Condition,
    /// Paths and labels.
    fields: Vec<(String, String)>,
    tests: Vec<Test>,
    suggestions: Vec<String>,
    /// What else is known of the values.
    remark: Option<String>,
}

impl ConditionRow {
    fn new(address: &[usize], condition: &Condition, scope: &str, fields: &Fields) -> Self {
        let field = fields
            .get(&condition.field)
            .filter(|_| !condition.field.is_empty());
        let mut tests = field.map_or(Test::VARIANTS.to_vec(), |field| field.kind().tests());
        if !tests.contains(&condition.test) {
            tests.push(condition.test);
        }
        let (suggestions, remark) =
            field.map_or_else(Default::default, |field| offer(field, condition.test));
        Self {
            address: write_address(address),
            fields: menu(scope, &condition.field, fields),
            condition: condition.clone(),
            tests,
            suggestions,
            remark,
        }
    }

    /// The values of a list, and a free box after them.
    fn boxes(&self) -> Vec<&str> {
        self.condition.given().chain([""]).collect()
    }

    /// Once a value is in, they would only crowd the page.
    fn chips(&self) -> &[String] {
        let has_room = self.condition.problem().is_some() || self.condition.test == Test::OneOf;
        let most = if has_room { MAX_CHIPS } else { 0 };
        &self.suggestions[..self.suggestions.len().min(most)]
    }
}

/// The fields within `scope`. The chosen one keeps the path that it was written with.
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
            if is_chosen || is_worth_listing(field, fields) {
                menu.push((written, fields.label(&outer.path, field)));
            }
        }
    }
    if !chosen.is_empty() && !menu.iter().any(|(path, _)| path == chosen) {
        menu.push((chosen.to_owned(), path::label(scope, chosen)));
    }
    menu
}

/// The envelope and a type's one payload are always there, and the type has its own control.
fn is_worth_listing(field: &Field, fields: &Fields) -> bool {
    let is_frame = field.kind() == FieldKind::Element && field.path.matches('/').count() <= 2;
    field.path != "/Event/@Type" && !(is_frame && field.events == fields.events)
}

/// Values to click on, and a remark.
fn offer(field: &Field, test: Test) -> (Vec<String>, Option<String>) {
    let is_numeric = matches!(test.operands(), Operands::Number | Operands::Range);
    match (test.operands(), field.range) {
        (Operands::Nothing, _) => (Vec::new(), None),
        (Operands::Duration, _) => (Vec::new(), Some(format!("Times such as {}", field.example))),
        (_, Some((least, most))) if is_numeric && field.samples().len() > MAX_NUMBERS => {
            (Vec::new(), Some(format!("Seen from {least} to {most}")))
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

fn write_address(address: &[usize]) -> String {
    address.iter().map(|index| format!("-{index}")).collect()
}

fn read_address(text: &str) -> Option<Vec<usize>> {
    text.split('-')
        .skip(1)
        .map(|index| index.parse().ok())
        .collect()
}

impl Conditions {
    /// The draft's conditions, after what it asks for is done to them.
    pub fn new(draft: &Draft, fields: &Fields, language: &Language) -> Self {
        let xpath = draft.compile(language);
        let read = || {
            let mut form = from_xpath(xpath.as_ref().ok()?.expr(), fields)?;
            edit::group_repeated(&mut form, fields);
            (form.conditions().len() <= MAX_READ).then_some(form)
        };
        let starts_over = draft.action == "clear" || draft.xpath.trim().is_empty();
        let form = if starts_over {
            Some(Group::default())
        } else {
            draft.form.clone().or_else(read)
        };
        let mut shown = Self {
            rows: Vec::new(),
            has_error: xpath.is_err(),
            focus: String::new(),
        };
        if let Some(mut form) = form {
            shown.focus = act(&mut form, draft, fields).unwrap_or_default();
            if form.parts.is_empty() {
                edit::add_condition(&mut form, &[]);
            }
            shown.push(&form, &[], "", fields);
        }
        shown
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
        self.rows.push(Row::Open(row.clone()));
        for (index, part) in group.parts.iter().enumerate() {
            let address = [address, &[index]].concat();
            match part {
                Part::Group(inner) => self.push(inner, &address, scope, fields),
                Part::Condition(condition) => self.rows.push(Row::Condition(ConditionRow::new(
                    &address, condition, scope, fields,
                ))),
            }
        }
        self.rows.push(Row::Close(row));
    }
}

/// Gives the ID of the control to go on from.
fn act(form: &mut Group, draft: &Draft, fields: &Fields) -> Option<String> {
    let id = |control: &str, address: Vec<usize>| format!("{control}{}", write_address(&address));
    let mut focus = None;
    // From the last, so that a condition that moves leaves the addresses before it as they are.
    for (address, field) in draft.choices.iter().rev() {
        focus = edit::choose_field(form, address, field, fields).map(|address| id("test", address));
    }
    let Some((verb, object)) = draft.action.split_once(' ') else {
        return focus;
    };
    match verb {
        "add" => Some(id(
            "field",
            edit::add_condition(form, &read_address(object)?)?,
        )),
        "nest" => Some(id("field", edit::add_group(form, &read_address(object)?)?)),
        "remove" if focus.is_none() => {
            edit::remove(form, &read_address(object)?);
            Some("add".to_owned())
        }
        "pick" => {
            form.parts
                .pop_if(|last| matches!(last, Part::Condition(blank) if blank.field.is_empty()));
            let address = edit::add_condition(form, &[])?;
            Some(id(
                "test",
                edit::choose_field(form, &address, object, fields)?,
            ))
        }
        _ => focus,
    }
}

#[derive(Template)]
#[template(path = "subscriptions/fields.html")]
pub(super) struct Catalogue {
    entries: Vec<Entry>,
    sampled: usize,
    things: u64,
    is_cut: bool,
}

struct Entry {
    path: String,
    label: String,
    values: String,
    /// The share of the things that have it, unless all do.
    percent: Option<usize>,
}

impl Catalogue {
    pub fn new(fields: &Fields, things: u64) -> Self {
        let listed = fields
            .all()
            .into_iter()
            .filter(|field| is_worth_listing(field, fields) && field.kind() != FieldKind::Element);
        let entries = listed.map(|field| {
            let samples = field.samples();
            let values = match (field.kind(), field.range) {
                (FieldKind::Number | FieldKind::UnixTime, Some((least, most)))
                    if samples.len() > 3 =>
                {
                    format!("{least} to {most}")
                }
                _ if samples.is_empty() => field.example.clone(),
                _ if samples.len() > 4 || field.has_more => {
                    samples[..samples.len().min(4)].join(", ") + ", …"
                }
                _ => samples.join(", "),
            };
            Entry {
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
            is_cut: fields.is_truncated,
        }
    }
}

#[derive(Template)]
#[template(path = "subscriptions/rebuilt.html")]
struct Rebuilt {
    conditions: Conditions,
    /// If the type has changed.
    catalogue: Option<Catalogue>,
}

pub(super) async fn rebuild(
    State(app): Shared,
    visitor: Visitor,
    Form(pairs): Form<Pairs>,
) -> Rendered {
    let draft = Draft::read(pairs)?;
    let explorer = Explorer::new(&app.services, &visitor.user).await?;
    let fields = explorer.fields(draft.event_type()).await?;
    render(&Rebuilt {
        conditions: Conditions::new(&draft, &fields, &app.services.language),
        catalogue: (draft.action == "retype")
            .then(|| Catalogue::new(&fields, explorer.things(draft.event_type()))),
    })
}
