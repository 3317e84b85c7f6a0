//! A source's table as the fields of a form, and back.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::sources::{Kind, SourceConfig};
use crate::web::problem::Problem;
use crate::web::saved_sources::{read_table, written};

/// The fields that are keys of the table, by the same names.
const TEXTS: [&str; 29] = [
    "name",
    "kind",
    "type",
    "preset",
    "mode",
    "stale_after",
    "blind_after",
    "filter",
    "split",
    "key",
    "rename",
    "time",
    "time_format",
    "namespace",
    "url",
    "every",
    "timeout",
    "query",
    "view",
    "cursor",
    "next",
    "ca_file",
    "cert_file",
    "key_file",
    "expire",
    "token",
    "stream",
    "start",
    "credentials_file",
];
/// Those that are typed as JSON.
const LITERALS: [&str; 8] = [
    "gone_after",
    "cursor_overlap",
    "allow_empty",
    "sampling_rate",
    "budget",
    "expect_things",
    "declares",
    "mappings",
];

/// The rows of `headers`, `fields` and `nest` repeat the names of their fields.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Draft(Vec<(String, String)>);

/// A header, a field or a nest.
#[derive(Default)]
pub(super) struct Row<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// A nest's, in place of its query.
    pub view: &'a str,
}

impl Draft {
    pub fn of(config: &SourceConfig) -> Self {
        let mut draft = Self::default();
        let table = written(&config.without_secrets());
        for key in TEXTS {
            draft.add(key, table[key].as_str().unwrap_or_default());
        }
        for key in LITERALS.into_iter().filter(|key| !table[key].is_null()) {
            draft.add(key, &table[key].to_string());
        }
        let subjects = config.subjects.as_deref().unwrap_or_default();
        draft.add("subjects", &subjects.join("\n"));
        for name in config.headers.iter().flat_map(|headers| headers.keys()) {
            draft.add("headers.name", name);
        }
        for (name, xpath) in config.fields.iter().flatten() {
            draft.add("fields.name", name);
            draft.add("fields.value", xpath);
        }
        for nest in config.nest.iter().flatten() {
            draft.add("nest.name", &nest.path);
            draft.add("nest.value", nest.query.as_deref().unwrap_or_default());
            draft.add("nest.view", nest.view.as_deref().unwrap_or_default());
        }
        draft
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(other, _)| other != name);
        self.add(name, value);
    }

    pub fn kind(&self) -> Kind {
        self.get("kind").parse().unwrap_or(Kind::Sql)
    }

    /// Without those that are blank.
    pub fn rows(&self, sort: &str) -> Vec<Row<'_>> {
        let [names, mut values, mut views] = ["name", "value", "view"].map(|part| {
            self.all(&format!("{sort}.{part}"))
                .collect::<Vec<_>>()
                .into_iter()
        });
        let row = |name| Row {
            name,
            value: values.next().unwrap_or_default(),
            view: views.next().unwrap_or_default(),
        };
        let is_filled = |row: &Row| [row.name, row.value, row.view] != [""; 3];
        names.map(row).filter(is_filled).collect()
    }

    pub fn config(&self) -> Result<SourceConfig, Problem> {
        let mut table = Map::new();
        for key in TEXTS {
            table.insert(key.to_owned(), filled(self.get(key)));
        }
        for key in LITERALS {
            let text = self.get(key);
            table.insert(
                key.to_owned(),
                text.parse().unwrap_or_else(|_| filled(text)),
            );
        }
        table.insert("name".to_owned(), self.get("name").into());
        let subjects: Vec<&str> = (self.get("subjects").split([',', ' ', '\t', '\r', '\n']))
            .filter(|subject| !subject.is_empty())
            .collect();
        table.extend((!subjects.is_empty()).then(|| ("subjects".to_owned(), subjects.into())));
        if !self.get("view").is_empty() {
            // The page hides the query then.
            table.remove("query");
        }
        for sort in ["headers", "fields"] {
            let mut entries = Map::new();
            for Row { name, value, .. } in self.rows(sort) {
                if entries.insert(name.to_owned(), value.into()).is_some() {
                    return Err(Problem::invalid(format!("{sort}: two have the same name")));
                }
            }
            table.extend((!entries.is_empty()).then(|| (sort.to_owned(), entries.into())));
        }
        let nest = |row: &Row| json!({"path": row.name, "query": filled(row.value), "view": filled(row.view)});
        let nests: Vec<Value> = self.rows("nest").iter().map(nest).collect();
        table.extend((!nests.is_empty()).then(|| ("nest".to_owned(), nests.into())));
        self.with_password(read_table(table)?)
    }

    /// Only what it takes to connect, whatever state the other fields are in.
    pub fn connection(&self) -> Result<SourceConfig, Problem> {
        self.with_password(self.address()?)
    }

    /// Makes it fit to be shown again.
    pub fn without_secrets(mut self) -> Self {
        let url = self
            .address()
            .ok()
            .and_then(|config| config.without_secrets().url);
        self.set("url", &url.unwrap_or_default());
        self.0.retain(|(name, value)| match name.as_str() {
            "token" => value == "***",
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
        // As it was typed, spaces and all.
        let typed = self
            .0
            .iter()
            .find(|(name, value)| name == "password" && !value.is_empty());
        match typed {
            Some((_, token)) if config.kind == Kind::Broker => config.token = Some(token.clone()),
            Some((_, password)) => config.set_password(password)?,
            None => {}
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

/// Browsers end a text area's lines with CRLF, which must not count as a change of the query.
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
    fn every_key_of_a_table_survives_the_form() {
        let mut table = json!({
            "kind": "sql", "preset": "atom", "mode": "stream", "url": "sqlite:a.db",
            "every": "5s", "timeout": "6s", "stale_after": "7s", "expire": "8s",
            "blind_after": "9s", "sampling_rate": {"max": 60}, "budget": 0.5, "expect_things": 7,
            "declares": {"confidence": 0.9}, "mappings": {"trust": {"property": "confidence"}},
            "gone_after": 3, "cursor_overlap": 4, "allow_empty": false, "view": null,
            "start": "new", "subjects": ["a.*", "b"], "token": "***",
            "headers": {"A": ""}, "fields": {"B": "1", "C": "2"},
            "nest": [{"path": "P", "view": "v"}, {"path": "Q", "query": "SELECT\n1"}],
        });
        for key in TEXTS {
            table
                .as_object_mut()
                .unwrap()
                .entry(key)
                .or_insert(key.into());
        }
        let config: SourceConfig = serde_json::from_value(table).unwrap();
        assert_eq!(json!(Draft::of(&config).config().unwrap()), json!(config));
        let all = json!(config);
        let unset = all
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, value)| value.is_null());
        assert_eq!(unset.map(|(key, _)| key).collect::<Vec<_>>(), ["view"]);
    }
}
