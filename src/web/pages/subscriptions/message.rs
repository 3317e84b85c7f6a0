//! The editor's part for the message: its templates, and the hours in which it is delivered.

use crate::services::subscriptions::{Subscription, Templates};
use crate::web::pages::hours::HoursForm;

#[derive(Default)]
pub(super) struct MessageForm {
    pub templates: Templates,
    pub hours: HoursForm,
}

impl MessageForm {
    pub fn of(subscription: &Subscription) -> Self {
        Self {
            templates: subscription.templates.clone(),
            hours: HoursForm::of(subscription.deliver),
        }
    }

    /// Consumes a form field, or returns its value if it is not about the message.
    pub fn take(&mut self, name: &str, value: String) -> Option<String> {
        let template = match name {
            "subject" => &mut self.templates.subject,
            "text" => &mut self.templates.text,
            "link" => &mut self.templates.link,
            _ => return self.hours.take(name, value),
        };
        *template = Some(value.trim().replace("\r\n", "\n")).filter(|text| !text.is_empty());
        None
    }
}
