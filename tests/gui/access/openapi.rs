//! Validates requests and responses against the OpenAPI description.

use serde_json::Value;

use super::Route;
use crate::support::Answer;

pub struct Description(pub Value);

impl Description {
    /// Fails if the request or the response differs from the description.
    pub fn check(&self, route: &Route, answer: &Answer) -> Result<(), String> {
        let path = route.pattern.strip_prefix("/api/v1").unwrap_or_default();
        let operation = &self.0["paths"][path][route.method.to_lowercase()];
        if operation.is_null() {
            return Ok(());
        }
        if answer.status < 300
            && let Ok(request) = serde_json::from_str(route.input)
        {
            let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
            self.validate(&request, schema)?;
        }
        let status = match answer.status {
            400.. => "default".to_owned(),
            status => status.to_string(),
        };
        let response = operation["responses"].get(&status);
        let content = &response.ok_or(format!("{status} is not described"))?["content"];
        let Some(media_type) = answer.headers.get("content-type") else {
            return require(content.is_null(), || "there is no body".to_owned());
        };
        let media_type = media_type.to_str().unwrap().split(';').next().unwrap();
        let described = content.get(media_type);
        let schema = &described.ok_or(format!("{media_type} is not described"))?["schema"];
        match media_type.ends_with("json") {
            true => self.validate(&answer.json(), schema),
            false => Ok(()),
        }
    }

    /// Supports only the JSON Schema keywords that the description uses.
    fn validate(&self, value: &Value, schema: &Value) -> Result<(), String> {
        require(!schema.is_null(), || format!("{value} has no schema"))?;
        if let Some(pointer) = schema["$ref"].as_str() {
            return self.validate(value, self.0.pointer(&pointer[1..]).unwrap());
        }
        let listed = |key: &str| schema[key].as_array().into_iter().flatten();
        listed("allOf").try_for_each(|part| self.validate(value, part))?;
        let choices = Vec::from_iter(listed("oneOf").map(|choice| self.validate(value, choice)));
        require(
            choices.is_empty() || choices.iter().flatten().count() == 1,
            || format!("{choices:?}"),
        )?;
        let is_listed = schema["enum"].is_null() || listed("enum").any(|word| word == value);
        require(is_listed, || {
            format!("{value} is none of {}", schema["enum"])
        })?;
        let types = &schema["type"];
        let is_typed = types.is_null()
            || listed("type")
                .chain([types])
                .any(|name| has_type(value, name));
        require(is_typed, || format!("{value} is no {types}"))?;

        if let Some((items, schema)) = value.as_array().zip(schema.get("items")) {
            items
                .iter()
                .try_for_each(|item| self.validate(item, schema))?;
        }
        for key in listed("required") {
            require(value.get(key.as_str().unwrap()).is_some(), || {
                format!("{value} lacks {key}")
            })?;
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            match schema["properties"]
                .get(key)
                .or(schema.get("additionalProperties"))
            {
                Some(Value::Bool(false)) => return Err(format!("{key} is not allowed")),
                Some(schema) => self
                    .validate(member, schema)
                    .map_err(|failure| format!("{key}: {failure}"))?,
                None => {}
            }
        }
        Ok(())
    }
}

fn has_type(value: &Value, name: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

fn require(holds: bool, failure: impl FnOnce() -> String) -> Result<(), String> {
    holds.then_some(()).ok_or_else(failure)
}
