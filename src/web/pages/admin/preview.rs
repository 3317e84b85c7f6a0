//! The editor's preview, and its list of a database's tables.

use askama::Template;
use axum::Form;
use axum::extract::State;
use quick_xml::events::Event;

use super::form::SourceForm;
use crate::model::wording::counted;
use crate::services::sources;
use crate::sources::{FollowConfig, Impact, SourceKind, SourcePreview, Table};
use crate::web::AppState;
use crate::web::pages::error_text::source_sentence;
use crate::web::pages::{Admin, PageResult, render};
use crate::web::problem::Problem;

/// How much of an event is shown, in characters.
const MAX_SHOWN: usize = 4000;

#[derive(Template)]
#[template(path = "admin/preview.html")]
struct PreviewPanel {
    form: SourceForm,
    /// The fields that were just set by clicking a suggestion.
    filled: Vec<&'static str>,
    tables: Option<Result<Vec<Table>, String>>,
    preview: Option<Result<SourcePreview, String>>,
}

pub(super) async fn run(
    State(app): AppState,
    Admin(_, rights): Admin,
    Form(mut form): Form<SourceForm>,
) -> PageResult {
    let mut filled = Vec::new();
    for field in ["key", "split"] {
        let suggestion = form.get(&format!("use.{field}")).to_owned();
        if !suggestion.is_empty() {
            form.set(field, &suggestion);
            filled.push(field);
        }
    }
    if let Ok(offer) = serde_json::from_str(form.get("use.follow")) {
        form.set_follow(&offer);
    }
    let editing = form.get("edits");
    let has_rows =
        form.kind() != SourceKind::Sql || [form.get("view"), form.get("query")] != [""; 2];
    let (mut tables, mut preview) = (None, None);
    if !has_rows || !form.get("connect").is_empty() {
        let listed = async {
            Ok::<_, Problem>(
                sources::tables(&app.services, &rights, form.connection()?, editing).await?,
            )
        }
        .await;
        tables = Some(listed.map_err(|problem| source_sentence(&problem.detail)));
    }
    if has_rows && !matches!(tables, Some(Err(_))) {
        let result = async {
            let (config, sample) = (form.config()?, form.get("sample"));
            Ok::<_, Problem>(
                sources::preview(&app.services, &rights, config, editing, sample).await?,
            )
        }
        .await;
        preview = Some(result.map_err(|problem| source_sentence(&problem.detail)));
    }
    render(&PreviewPanel {
        form,
        filled,
        tables,
        preview,
    })
}

fn as_json(offer: &FollowConfig) -> String {
    serde_json::json!(offer).to_string()
}

/// Pretty-prints an event, truncated to [`MAX_SHOWN`].
fn indented(xml: &str) -> String {
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut writer = quick_xml::Writer::new_with_indent(Vec::new(), ' ', 2);
    while let Ok(event) = reader.read_event() {
        let is_blank =
            matches!(&event, Event::Text(text) if text.contains('\n') && text.trim().is_empty());
        if event == Event::Eof || !is_blank && writer.write_event(event).is_err() {
            break;
        }
    }
    let text = String::from_utf8_lossy(writer.get_ref());
    match text.char_indices().nth(MAX_SHOWN) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    }
}
