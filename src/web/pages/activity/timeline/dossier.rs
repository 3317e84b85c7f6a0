//! All that is stored about one incident.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::engine::gathering::Gathering;
use crate::model::{Id, NoticeKind, Time};
use crate::store::history::ListedNotice;
use crate::store::{Attempt, Channel, IncidentRecord, Owner, ReportRecord, SubscriptionRecord};
use crate::web::App;
use crate::web::problem::Problem;

/// Earlier reminders are left to the history of reports.
const MAX_REMINDERS: i64 = 50;

pub(in crate::web) struct Dossier {
    pub incident: IncidentRecord,
    pub subscription: SubscriptionRecord,
    /// `None` while it is held.
    pub opened_at: Option<Time>,
    pub(super) owner: Owner,
    pub(super) notices: Vec<ListedNotice>,
    /// Those that were told, and those that the subscription names.
    pub(super) channels: BTreeMap<Id, Channel>,
    pub(super) gatherings: HashMap<Id, Vec<Gathering>>,
    pub(super) reports: HashMap<Id, ReportRecord>,
    pub(super) attempts: Vec<Attempt>,
}

impl App {
    pub(in crate::web) async fn dossier(&self, owner: Id, id: Id) -> Result<Dossier, Problem> {
        let missing = || Problem::not_found("incident");
        let mut db = self.store.read().await?;
        let incident = db.any_incident(owner, id).await?.ok_or_else(missing)?;
        let subscription = db
            .subscriptions_by_id(&[incident.subscription])
            .await?
            .pop();
        let subscription = subscription.ok_or_else(missing)?;
        let notices = db.notices_of_incident(id, MAX_REMINDERS).await?;

        let (mut channels, mut gatherings) = (BTreeMap::new(), HashMap::new());
        let named = incident
            .state
            .channels
            .iter()
            .chain(&subscription.settings.channels);
        for id in named.copied().collect::<BTreeSet<Id>>() {
            channels.extend(db.channel(id).await?.map(|channel| (id, channel)));
            gatherings.insert(id, db.gatherings(id).await?);
        }
        let reported: BTreeSet<Id> = notices.iter().filter_map(|notice| notice.report).collect();
        let reported = Vec::from_iter(reported);
        let reports = db.reports_by_id(&reported).await?;
        Ok(Dossier {
            opened_at: match incident.event {
                Some(event) => db.event_time(event).await?,
                None => None,
            },
            owner: db.owner(incident.owner).await?,
            reports: reports
                .into_iter()
                .map(|report| (report.id, report))
                .collect(),
            attempts: db.attempts(&reported).await?,
            incident,
            subscription,
            notices,
            channels,
            gatherings,
        })
    }
}

impl Dossier {
    pub(in crate::web) fn omits_reminders(&self) -> bool {
        let reminders = self
            .notices
            .iter()
            .filter(|notice| notice.kind == NoticeKind::Reminder);
        reminders.count() as i64 >= MAX_REMINDERS
    }
}
