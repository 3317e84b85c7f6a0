//! Adding, editing and deleting a source.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::form::{FormRow, SourceForm};
use super::paths::{SOURCES, source_path};
use crate::services::sources;
use crate::sources::{SourceKind, Table};
use crate::web::pages::error_text::source_sentence;
use crate::web::pages::{Admin, PageContext, PageResult, is_from_htmx, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const FIRST_TABS: [SourceKind; 6] = [
    SourceKind::Sql,
    SourceKind::Http,
    SourceKind::File,
    SourceKind::Tcp,
    SourceKind::Push,
    SourceKind::Nats,
];
const PRESETS: [(&str, &str); 11] = [
    ("", "None: I choose the split and the key"),
    ("atom", "Atom feed"),
    ("rss", "RSS feed"),
    ("json-feed", "JSON Feed"),
    ("cap", "CAP alerts"),
    ("statuspage", "Statuspage components"),
    ("statuspage-incidents", "Statuspage incidents"),
    ("alertmanager", "Alertmanager's webhook"),
    ("ganglia", "Ganglia hosts"),
    ("gocdb-downtimes", "GOCDB downtimes"),
    ("osg-downtimes", "OSG downtimes"),
];

/// The kinds that the editor offers for a new source.
fn tabs() -> Vec<SourceKind> {
    let is_extra = |kind: &&SourceKind| !FIRST_TABS.contains(kind) && **kind != SourceKind::Broker;
    FIRST_TABS
        .iter()
        .chain(SourceKind::ALL.iter().filter(is_extra))
        .copied()
        .collect()
}

#[derive(Template)]
#[template(path = "admin/editor.html")]
struct SourceEditor {
    context: PageContext,
    form: SourceForm,
    kind: SourceKind,
    /// The name of the saved source that is being edited. Empty for a new source.
    editing: String,
    is_running: bool,
    /// Why the saved source could not start.
    stopped: Option<String>,
    data_folders: Vec<String>,
    tables: Option<Result<Vec<Table>, String>>,
    refusal: Option<Refusal>,
}

impl SourceEditor {
    fn new(app: &App, Admin(viewer, rights): Admin, form: SourceForm, editing: String) -> Self {
        let folders = app.services.settings.sources.data_folders.iter();
        let folders = folders.map(|folder| folder.components().as_path().display().to_string());
        Self {
            kind: form.kind(),
            is_running: sources::is_running_saved(&app.services, &rights, &editing),
            data_folders: folders.collect(),
            stopped: None,
            tables: None,
            refusal: None,
            context: viewer.context,
            form,
            editing,
        }
    }

    fn is(&self, kind: &str) -> bool {
        self.kind.into_str() == kind
    }

    fn action(&self) -> String {
        match self.editing.as_str() {
            "" => format!("{SOURCES}/-/new"),
            name => format!("{}/edit", source_path(name)),
        }
    }

    fn back(&self) -> String {
        match self.is_running {
            true => source_path(&self.editing),
            false => SOURCES.to_owned(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct NewSourceQuery {
    kind: Option<String>,
}

pub(super) async fn new(
    State(app): AppState,
    admin: Admin,
    Query(query): Query<NewSourceQuery>,
) -> PageResult {
    let mut form = SourceForm::default();
    form.set("kind", &query.kind.unwrap_or_default());
    render(&SourceEditor::new(&app, admin, form, String::new()))
}

pub(super) async fn edit(
    State(app): AppState,
    admin: Admin,
    Path(name): Path<String>,
) -> PageResult {
    let saved = sources::editable(&app.services, &admin.1, &name).await?;
    let mut form = saved
        .config
        .as_ref()
        .map(SourceForm::of)
        .unwrap_or_default();
    form.set("name", &name);

    render(&SourceEditor {
        stopped: saved.error.as_deref().map(source_sentence),
        ..SourceEditor::new(&app, admin, form, name)
    })
}

pub(super) async fn add(
    app: AppState,
    admin: Admin,
    headers: HeaderMap,
    Form(form): Form<SourceForm>,
) -> PageResult {
    save(app, admin, &headers, form, None).await
}

pub(super) async fn change(
    app: AppState,
    admin: Admin,
    Path(name): Path<String>,
    headers: HeaderMap,
    Form(form): Form<SourceForm>,
) -> PageResult {
    sources::editable(&app.services, &admin.1, &name).await?;
    save(app, admin, &headers, form, Some(name)).await
}

/// Why the form was not saved.
#[derive(Template)]
#[template(path = "admin/refusal.html")]
struct Refusal {
    text: String,
    /// It is a warning, which the admin may overrule.
    is_warning: bool,
}

/// With htmx, an error does not re-render the form, so the secrets typed into it are kept.
async fn save(
    State(app): AppState,
    admin: Admin,
    headers: &HeaderMap,
    form: SourceForm,
    editing: Option<String>,
) -> PageResult {
    let warning = async {
        let (services, config) = (&app.services, form.config()?);
        if let Some(name) = editing.as_deref()
            && let Some(warning) = sources::edit_warning(services, &admin.1, name, &config).await?
            // A confirmation holds only for the warning that it was given to.
            && form.get("confirmed") != warning
        {
            return Ok(Some(warning));
        }
        sources::save(services, &admin.1, config, editing.as_deref()).await?;
        Ok::<_, Problem>(None)
    }
    .await;
    let (status, text, is_warning) = match warning {
        Ok(None) => return redirect(&source_path(form.get("name")), "The source is saved."),
        Ok(Some(warning)) => (StatusCode::CONFLICT, warning, true),
        Err(problem) => (problem.status, source_sentence(&problem.detail), false),
    };
    let refusal = Refusal { text, is_warning };
    if is_from_htmx(headers) {
        return Ok((status, render(&refusal)?).into_response());
    }
    let editor = SourceEditor {
        refusal: Some(refusal),
        ..SourceEditor::new(
            &app,
            admin,
            form.without_secrets(),
            editing.unwrap_or_default(),
        )
    };
    Ok((status, render(&editor)?).into_response())
}

pub(super) async fn delete(
    State(app): AppState,
    Admin(_, rights): Admin,
    Path(name): Path<String>,
) -> PageResult {
    sources::delete(&app.services, &rights, name.clone()).await?;
    redirect(SOURCES, &format!("The source {name} is deleted."))
}

#[derive(Template)]
#[template(path = "admin/row.html")]
struct BlankRow {
    list: String,
    row: FormRow<'static>,
}

pub(super) async fn blank_row(_: Admin, Path(list): Path<String>) -> PageResult {
    if !["headers", "fields", "nest", "followed"].contains(&list.as_str()) {
        return Err(Problem::not_found("page").into());
    }
    render(&BlankRow {
        list,
        row: FormRow::default(),
    })
}
