//! Converts between a source's configuration and the fields of the editor's form.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::model::Span;
use crate::sources::{FollowConfig, SourceConfig, SourceKind};
use crate::web::problem::Problem;
use crate::web::source_config::read_table;

/// The keys that have their own controls, instead of one text field.
const LISTS: [&str; 7] = [
    "json_columns",
    "follow",
    "readers",
    "subjects",
    "headers",
    "fields",
    "nest",
];

/// The keys with one text field each, and whether that field holds JSON instead of a string.
fn plain_keys() -> impl Iterator<Item = (&'static str, bool)> {
    let keys = SourceConfig::all_keys().iter();
    keys.filter(|(key, _)| !LISTS.contains(&key.as_str()))
        .map(|(key, schema)| {
            // `sampling_rate` refers to a named schema, so it has no type of its own here.
            let is_json = key == "sampling_rate"
                || json!(schema)["type"][0]
                    .as_str()
                    .is_some_and(|name| name != "string");
            (key.as_str(), is_json)
        })
}

/// The time between views at the `max` of a `sampling_rate`.
pub(super) fn fastest_period(rate: &Value) -> Option<Span> {
    Some(Span((60_000.0 / rate["max"].as_f64()?).round() as i64))
}

/// The form's fields, in order. Each row of `headers`, `fields` and `nest` repeats the same field
/// names.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(super) struct SourceForm(Vec<(String, String)>);

/// One row of `headers`, `fields` or `nest`.
#[derive(Default)]
pub(super) struct FormRow<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// For a nest: the view to read, instead of the query in `value`.
    pub view: &'a str,
}

impl SourceForm {
    pub fn of(config: &SourceConfig) -> Self {
        let mut form = Self::default();
        let table = json!(config.without_secrets());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let items = |key: &str| table[key].as_array().into_iter().flatten();
        let entries = |key: &str| table[key].as_object().into_iter().flatten();
        for (key, _) in plain_keys() {
            match &table[key] {
                Value::Null => {}
                // A field's text is trimmed.
                Value::String(text) if text == "\t" => form.add(key, "tab"),
                Value::String(text) => form.add(key, text),
                other => form.add(key, &other.to_string()),
            }
        }
        if let Some(period) = fastest_period(&table["sampling_rate"]) {
            form.add("fastest", &period.to_string());
        }
        form.add(
            "subjects",
            &Vec::from_iter(items("subjects").map(text)).join("\n"),
        );
        let readers = Vec::from_iter(items("readers").map(text));
        form.add("readers", &readers.join("\n"));
        if table["readers"].is_array() && readers.is_empty() {
            form.add("admins_only", "true");
        }
        form.add(
            "json_columns",
            &Vec::from_iter(items("json_columns").map(text)).join(", "),
        );
        if let Ok(follow) = FollowConfig::deserialize(&table["follow"]) {
            form.set_follow(&follow);
        }
        for (name, _) in entries("headers") {
            form.add("headers.name", name);
        }
        for (name, xpath) in entries("fields") {
            form.add("fields.name", name);
            form.add("fields.value", &text(xpath));
        }
        for nest in items("nest") {
            form.add("nest.name", &text(&nest["path"]));
            form.add("nest.value", &text(&nest["query"]));
            form.add("nest.view", &text(&nest["view"]));
        }
        form
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(other, _)| other != name);
        self.add(name, value);
    }

    pub fn set_follow(&mut self, follow: &FollowConfig) {
        self.set("follow.publication", &follow.publication);
        self.set("follow.column", &follow.column);
        for (table, column) in &follow.tables {
            self.add("followed.name", table);
            self.add("followed.value", column);
        }
    }

    pub fn has_follow(&self) -> bool {
        self.follow().is_some()
    }

    /// `None` if all its fields are blank.
    fn follow(&self) -> Option<FollowConfig> {
        let (publication, column) = (self.get("follow.publication"), self.get("follow.column"));
        let rows = self.rows("followed");
        let table = |row: &FormRow| (row.name.to_owned(), row.value.to_owned());
        ([publication, column] != [""; 2] || !rows.is_empty()).then(|| FollowConfig {
            publication: publication.to_owned(),
            column: column.to_owned(),
            tables: rows.iter().map(table).collect(),
        })
    }

    pub fn kind(&self) -> SourceKind {
        self.get("kind").parse().unwrap_or(SourceKind::Sql)
    }

    /// The rows of `list` that are not blank.
    pub fn rows(&self, list: &str) -> Vec<FormRow<'_>> {
        let [names, mut values, mut views] = ["name", "value", "view"].map(|part| {
            self.all(&format!("{list}.{part}"))
                .collect::<Vec<_>>()
                .into_iter()
        });
        let row = |name| FormRow {
            name,
            value: values.next().unwrap_or_default(),
            view: views.next().unwrap_or_default(),
        };
        let is_filled = |row: &FormRow| [row.name, row.value, row.view] != [""; 3];
        names.map(row).filter(is_filled).collect()
    }

    pub fn config(&self) -> Result<SourceConfig, Problem> {
        let mut table = Map::new();
        for (key, is_json) in plain_keys() {
            let text = self.get(key);
            let parsed = text.parse().ok().filter(|_| is_json);
            table.insert(key.to_owned(), parsed.unwrap_or_else(|| filled(text)));
        }
        table.insert("name".to_owned(), self.get("name").into());
        table.insert("sampling_rate".to_owned(), self.sampling_rate()?);
        let subjects: Vec<&str> = (self.get("subjects").split([',', ' ', '\t', '\r', '\n']))
            .filter(|subject| !subject.is_empty())
            .collect();
        table.extend((!subjects.is_empty()).then(|| ("subjects".to_owned(), subjects.into())));
        let mut readers = Vec::from_iter(self.get("readers").lines().map(str::trim));
        let is_for_admins = !self.get("admins_only").is_empty();
        readers.retain(|group| !group.is_empty() && !is_for_admins);
        if is_for_admins || !readers.is_empty() {
            table.insert("readers".to_owned(), readers.into());
        }
        let mut json_columns = Vec::from_iter(self.get("json_columns").split(',').map(str::trim));
        json_columns.retain(|column| !column.is_empty());
        table.extend(
            (!json_columns.is_empty()).then(|| ("json_columns".to_owned(), json_columns.into())),
        );
        table.insert("follow".to_owned(), json!(self.follow()));
        if !self.get("view").is_empty() {
            // The page hides the query while a view is chosen.
            table.remove("query");
        }
        if self.get("format") != "csv" {
            // The page hides these.
            table.remove("delimiter");
            table.remove("decimal");
        }
        for list in ["headers", "fields"] {
            let mut entries = Map::new();
            for FormRow { name, value, .. } in self.rows(list) {
                if entries.insert(name.to_owned(), value.into()).is_some() {
                    return Err(Problem::invalid(format!("{list}: two have the same name")));
                }
            }
            table.extend((!entries.is_empty()).then(|| (list.to_owned(), entries.into())));
        }
        let nest = |row: &FormRow| json!({"path": row.name, "query": filled(row.value), "view": filled(row.view)});
        let nests: Vec<Value> = self.rows("nest").iter().map(nest).collect();
        table.extend((!nests.is_empty()).then(|| ("nest".to_owned(), nests.into())));
        self.with_password(read_table(table)?)
    }

    /// The field `fastest` sets the rate's `max`. A hidden field keeps the rest of the saved rate.
    fn sampling_rate(&self) -> Result<Value, Problem> {
        if self.get("fastest").is_empty() {
            return Ok(Value::Null);
        }
        let invalid = |cause: String| Problem::invalid(format!("sampling_rate: {cause}"));
        let fastest: Span = self.get("fastest").parse().map_err(invalid)?;
        let saved: Map<_, _> = serde_json::from_str(self.get("sampling_rate")).unwrap_or_default();
        let mut rate = Value::Object(saved);
        if fastest_period(&rate) == Some(fastest) {
            return Ok(rate);
        }
        let usual = self.get("every").parse().unwrap_or(fastest);
        if fastest <= Span::ZERO || fastest > usual {
            let cause = "it must be above 0, and no longer than the usual time between polls";
            return Err(invalid(cause.to_owned()));
        }
        rate["max"] = json!(60_000.0 / fastest.0 as f64);
        Ok(rate)
    }

    /// A configuration with only the URL and password, which works even if other fields are
    /// invalid.
    pub fn connection(&self) -> Result<SourceConfig, Problem> {
        self.with_password(self.address()?)
    }

    /// Removes the secrets, so that the form can be rendered again.
    pub fn without_secrets(mut self) -> Self {
        let url = self
            .address()
            .ok()
            .and_then(|config| config.without_secrets().text("url").map(str::to_owned));
        self.set("url", &url.unwrap_or_default());
        self.0.retain(|(name, value)| match name.as_str() {
            "token" | "secret" => value == "***",
            name => name != "password" && name != "headers.value",
        });
        self
    }

    fn address(&self) -> Result<SourceConfig, Problem> {
        let keys = [
            ("name", "".into()),
            ("kind", self.kind().into_str().into()),
            ("url", filled(self.get("url"))),
        ];
        read_table(
            keys.into_iter()
                .map(|(key, value)| (key.to_owned(), value))
                .collect(),
        )
    }

    fn with_password(&self, mut config: SourceConfig) -> Result<SourceConfig, Problem> {
        // Not trimmed: a password may start or end with a space.
        let typed = self
            .0
            .iter()
            .find(|(name, value)| name == "password" && !value.is_empty());
        if let Some((_, password)) = typed {
            config.set_password(password)?;
        }
        Ok(config)
    }

    fn add(&mut self, name: &str, value: &str) {
        self.0.push((name.to_owned(), value.to_owned()));
    }

    fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let named = self.0.iter().filter(move |(other, _)| other == name);
        named.map(|(_, value)| value.trim())
    }
}

/// Null for a blank field. Browsers send a text area with CRLF, which must not count as a changed
/// query.
fn filled(text: &str) -> Value {
    match text {
        "" => Value::Null,
        text => text.replace("\r\n", "\n").into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_period_sets_only_the_highest_rate() {
        let mut form = SourceForm::default();
        form.set("sampling_rate", r#"{"max": 7, "cost": 2}"#);
        form.set("every", "30s");
        for (typed, wanted) in [
            ("8571ms", Some(json!({"max": 7, "cost": 2}))),
            ("4s", Some(json!({"max": 15.0, "cost": 2}))),
            ("", Some(Value::Null)),
            ("1m", None),
            ("0s", None),
        ] {
            form.set("fastest", typed);
            assert_eq!(form.sampling_rate().ok(), wanted, "{typed}");
        }
    }

    #[test]
    fn every_key_of_a_table_survives_the_form() {
        let mut table = json!({
            "kind": "sql", "preset": "atom", "format": "csv", "secret": "***", "mode": "stream", "url": "sqlite:a.db",
            "every": "5s", "timeout": "6s", "stale_after": "7s", "expire": "8s", "history": "1h",
            "blind_after": "9s", "sampling_rate": {"max": 60}, "budget": 0.5, "expect_things": 7,
            "declares": {"confidence": 0.9}, "mappings": {"trust": {"property": "confidence"}},
            "gone_after": 3, "cursor_overlap": 4, "allow_empty": false, "view": null,
            "readers": ["Data, EU", "ops"], "start": "new", "subjects": ["a.*", "b"], "token": "***",
            "json_columns": ["a b", "c"], "follow": {"publication": "p", "column": "c", "tables": {"t": "a", "u": "b"}},
            "headers": {"A": ""}, "fields": {"B": "1", "C": "2"},
            "nest": [{"path": "P", "view": "v"}, {"path": "Q", "query": "SELECT\n1"}],
        });
        for (key, _) in plain_keys() {
            table
                .as_object_mut()
                .unwrap()
                .entry(key)
                .or_insert(key.into());
        }
        let config: SourceConfig = serde_json::from_value(table).unwrap();
        assert_eq!(
            json!(SourceForm::of(&config).config().unwrap()),
            json!(config)
        );
        let all = json!(config);
        let keys = SourceConfig::all_keys().iter().map(|(key, _)| key);
        assert_eq!(
            Vec::from_iter(keys.filter(|key| all[key].is_null())),
            ["view"]
        );
    }
}
