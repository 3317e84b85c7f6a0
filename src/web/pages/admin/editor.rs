//! Adding, editing and deleting a source.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;

use super::draft::{Draft, FormRow};
use super::paths::{SOURCES, page_of};
use crate::services::sources;
use crate::sources::{SourceKind, Table};
use crate::web::pages::{Admin, Rendered, Shell, is_from_htmx, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

const FIRST_TABS: [SourceKind; 6] = [
    SourceKind::Sql,
    SourceKind::Http,
    SourceKind::File,
    SourceKind::Tcp,
    SourceKind::Push,
    SourceKind::Nats,
];
const PRESETS: [(&str, &str); 7] = [
    ("", "Any XML"),
    ("atom", "Atom feed"),
    ("rss", "RSS feed"),
    ("cap", "CAP alerts"),
    ("ganglia", "Ganglia hosts"),
    ("gocdb-downtimes", "GOCDB downtimes"),
    ("osg-downtimes", "OSG downtimes"),
];

/// The kinds that the editor offers for a new source.
fn tabs() -> Vec<SourceKind> {
    let is_further =
        |kind: &&SourceKind| !FIRST_TABS.contains(kind) && **kind != SourceKind::Broker;
    FIRST_TABS
        .iter()
        .chain(SourceKind::ALL.iter().filter(is_further))
        .copied()
        .collect()
}

#[derive(Template)]
#[template(path = "admin/editor.html")]
struct Editor {
    shell: Shell,
    draft: Draft,
    kind: SourceKind,
    /// The name of the saved source that is being edited. Empty for a new source.
    edits: String,
    is_running: bool,
    /// Why the saved source could not start.
    stopped: Option<String>,
    data_folders: Vec<String>,
    tables: Option<Result<Vec<Table>, String>>,
    error: Option<String>,
}

impl Editor {
    fn new(app: &App, Admin(visitor, rights): Admin, draft: Draft, edits: String) -> Self {
        let folders = app.services.settings.sources.data_folders.iter();
        let folders = folders.map(|folder| folder.components().as_path().display().to_string());
        Self {
            kind: draft.kind(),
            is_running: sources::is_running_saved(&app.services, &rights, &edits),
            data_folders: folders.collect(),
            stopped: None,
            tables: None,
            error: None,
            shell: visitor.shell,
            draft,
            edits,
        }
    }

    fn is(&self, kind: &str) -> bool {
        self.kind.into_str() == kind
    }

    fn action(&self) -> String {
        match self.edits.as_str() {
            "" => format!("{SOURCES}/-/new"),
            name => format!("{}/edit", page_of(name)),
        }
    }

    fn back(&self) -> String {
        match self.is_running {
            true => page_of(&self.edits),
            false => SOURCES.to_owned(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct NewSourceQuery {
    kind: Option<String>,
}

pub(super) async fn new(
    State(app): Shared,
    admin: Admin,
    Query(query): Query<NewSourceQuery>,
) -> Rendered {
    let mut draft = Draft::default();
    draft.set("kind", &query.kind.unwrap_or_default());
    render(&Editor::new(&app, admin, draft, String::new()))
}

pub(super) async fn edit(State(app): Shared, admin: Admin, Path(name): Path<String>) -> Rendered {
    let saved = sources::editable(&app.services, &admin.1, &name).await?;
    let mut draft = saved.config.as_ref().map(Draft::of).unwrap_or_default();
    draft.set("name", &name);

    render(&Editor {
        stopped: saved.error,
        ..Editor::new(&app, admin, draft, name)
    })
}

pub(super) async fn add(
    app: Shared,
    admin: Admin,
    headers: HeaderMap,
    Form(draft): Form<Draft>,
) -> Rendered {
    save(app, admin, &headers, draft, None).await
}

pub(super) async fn change(
    app: Shared,
    admin: Admin,
    Path(name): Path<String>,
    headers: HeaderMap,
    Form(draft): Form<Draft>,
) -> Rendered {
    sources::editable(&app.services, &admin.1, &name).await?;
    save(app, admin, &headers, draft, Some(name)).await
}

#[derive(Template)]
#[template(
    source = r#"<p class="note bad" role="alert">{{ detail }}</p>"#,
    ext = "html"
)]
struct SaveError {
    detail: String,
}

/// With htmx, an error does not re-render the form, so the secrets typed into it are kept.
async fn save(
    State(app): Shared,
    admin: Admin,
    headers: &HeaderMap,
    draft: Draft,
    edits: Option<String>,
) -> Rendered {
    let saved = async {
        Ok(sources::save(&app.services, &admin.1, draft.config()?, edits.as_deref()).await?)
    }
    .await;
    let Err(Problem { status, detail, .. }) = saved else {
        let mut response = redirect(
            &page_of(draft.get("name")),
            "The source is saved, and running.",
        )?;
        if is_from_htmx(headers)
            && let Some(page) = response.headers_mut().remove(header::LOCATION)
        {
            response.headers_mut().insert("hx-redirect", page);
            *response.status_mut() = StatusCode::OK;
        }
        return Ok(response);
    };
    if is_from_htmx(headers) {
        return render(&SaveError { detail });
    }
    let editor = Editor::new(
        &app,
        admin,
        draft.without_secrets(),
        edits.unwrap_or_default(),
    );
    let mut response = render(&Editor {
        error: Some(detail),
        ..editor
    })?;
    *response.status_mut() = status;
    Ok(response)
}

pub(super) async fn delete(
    State(app): Shared,
    Admin(_, rights): Admin,
    Path(name): Path<String>,
) -> Rendered {
    sources::delete(&app.services, &rights, name.clone()).await?;
    redirect(SOURCES, &format!("The source {name} is deleted."))
}

#[derive(Template)]
#[template(path = "admin/row.html")]
struct BlankRow {
    list: String,
    row: FormRow<'static>,
}

pub(super) async fn blank_row(_: Admin, Path(list): Path<String>) -> Rendered {
    if !["headers", "fields", "nest"].contains(&list.as_str()) {
        return Err(Problem::not_found("page").into());
    }
    render(&BlankRow {
        list,
        row: FormRow::default(),
    })
}
