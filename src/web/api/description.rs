//! The parts of the OpenAPI description that can't be derived from the handlers and their types.

use serde_json::{Map, Value, json};
use utoipa::openapi::OpenApi;

use crate::qoi::Expectation;
use crate::services::subscription_json::SubscriptionJson;
use crate::web::problem::ProblemBody;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Pathbell"),
    servers((url = "/api/v1")),
    security(("token" = [])),
    components(schemas(ProblemBody, SubscriptionJson<Expectation>))
)]
struct BaseDescription;

pub(super) fn base() -> OpenApi {
    <BaseDescription as utoipa::OpenApi>::openapi()
}

pub(super) fn complete(derived: &OpenApi) -> Value {
    let mut description = json!(derived);
    let components = &mut description["components"];
    components["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    if let Some(schemas) = components["schemas"].as_object_mut() {
        describe_subscriptions(schemas);
        describe_channels(schemas);
        // The stored enums have variants that never appear in a request or a response.
        schemas["Purpose"] = json!({"type": "string", "enum": ["api", "push", "metrics"]});
        schemas["Standing"]["enum"] = json!(["pending", "active", "disabled"]);
    }
    let schemas = description["components"]["schemas"].clone();
    for operation in members(&mut description["paths"]).flat_map(members) {
        // An empty body reads as an empty object.
        let body = operation.pointer("/requestBody/content/application~1json/schema/$ref");
        let body = body.and_then(|path| schemas.get(path.as_str()?.rsplit('/').next()?));
        if body.is_some_and(|schema| schema["type"] == "object" && schema["required"].is_null()) {
            operation["requestBody"]["required"] = false.into();
        }
        operation["responses"]["default"] = json!({
            "description": "Refused",
            "content": {"application/problem+json": {"schema": reference("Problem")}},
        });
    }
    description
}

/// Derives the schemas of a new subscription and of a change from the one Rust type for both.
fn describe_subscriptions(schemas: &mut Map<String, Value>) {
    let mut new = schemas.remove("Settings_Expectation").unwrap_or_default();
    allow_only_ignored(&mut new, ["id", "status", "warnings"]);
    let mut expectation = schemas["Expectation"].clone();
    allow_only_ignored(&mut expectation, ["state", "reasons", "cause"]);
    schemas.insert("NewExpectation".to_owned(), expectation);
    for request in [&mut new, &mut schemas["Trial"]] {
        request["properties"]["expectations"]["items"] = reference("NewExpectation");
    }
    schemas["BacktestRequest"]["properties"]["subscription"] = reference("NewSubscription");
    let mut change = new.clone();
    change["description"] = "The keys to change. Each replaces its whole value.".into();
    remove(&mut change, "required");
    // A client that sent the defaults would reset keys that it did not mean to change.
    members(&mut change["properties"]).for_each(|property| remove(property, "default"));

    // A response has `id`, `status` and `warnings` beside the settings.
    remove(&mut schemas["Settings_Feedback"], "additionalProperties");

    let one = reference("NewSubscription");
    let several = json!({"oneOf": [one, {"type": "array", "items": one}]});
    schemas.insert("NewSubscription".to_owned(), new);
    schemas.insert("NewSubscriptions".to_owned(), several);
    schemas.insert("SubscriptionChange".to_owned(), change);
}

/// Refuses unknown keys, except those that only an answer has.
fn allow_only_ignored(request: &mut Value, keys: [&str; 3]) {
    request["additionalProperties"] = false.into();
    for key in keys {
        request["properties"][key] =
            json!({"description": "Ignored, so that an answer can be sent again."});
    }
}

/// Merges a request's own keys with the flattened options, since `allOf` can't refuse unknown keys.
fn describe_channels(schemas: &mut Map<String, Value>) {
    let options = schemas["ChannelOptions"]["properties"].clone();
    for name in ["NewChannel", "ChannelChange"] {
        let mut merged = schemas[name]["allOf"][1].take();
        for (key, schema) in options.as_object().into_iter().flatten() {
            merged["properties"][key] = schema.clone();
        }
        merged["additionalProperties"] = false.into();
        schemas[name] = merged;
    }
}

fn reference(schema: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(Map::values_mut)
}

fn remove(object: &mut Value, key: &str) {
    if let Some(object) = object.as_object_mut() {
        object.remove(key);
    }
}
