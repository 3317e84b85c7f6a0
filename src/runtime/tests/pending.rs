//! Pushes don't wait for subscriptions whose request is still loading them.

use super::*;
use crate::runtime::shared_filters::{Pending, PendingGuard};
use crate::store::testing::on_both_databases;

on_both_databases!(
    a_subscription_that_is_edited_again_during_a_load_does_not_keep_its_oldest_expression,
    a_push_skips_pending_subscriptions_which_catch_up_later,
    a_request_that_ends_early_leaves_its_subscriptions_to_the_next_push,
    a_later_edit_applies_at_once_and_so_do_the_pending_subscriptions_before_it,
);

async fn add_pending(service: &TestService, xpath: &str) -> PendingGuard {
    let mut tx = service.store.write().await.unwrap();
    let settings = Subscription::new("test", xpath, vec![service.channel]);
    let record = SubscriptionRecord::new(tx.next_id(), service.user.id, settings, NOW.get());
    (tx.put_subscriptions(&mut [record], NOW.get()).await).unwrap();
    let pending = service.writer.evaluator.filters.mark_pending(&tx);
    tx.commit().await.unwrap();
    pending
}

async fn a_push_skips_pending_subscriptions_which_catch_up_later(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    service.subscribe("//Host[@load = 1]", |_| {}).await;
    let _first = add_pending(&service, BUSY).await;
    let _second = add_pending(&service, "//Host[@load = 2]").await;
    source.reports("a=1 b=2 c=9").await;
    assert_eq!(service.notices().await, ["matched a"]);

    service.writer.refresh_filters(Pending::Load).await.unwrap();
    source.reports("d=9").await;
    assert_eq!(service.notices().await, ["matched d"]);
    service.pass(Span::ZERO).await;
    assert_eq!(service.notices().await, ["matched b", "matched c"]);
}

async fn a_request_that_ends_early_leaves_its_subscriptions_to_the_next_push(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    drop(add_pending(&service, BUSY).await);
    source.reports("a=9").await;
    assert_eq!(service.notices().await, ["matched a"]);
}

async fn a_later_edit_applies_at_once_and_so_do_the_pending_subscriptions_before_it(store: Store) {
    let service = TestService::new(store).await;
    let source = service.source("hosts", 0, "kind = 'push'").await;
    let _pending = add_pending(&service, BUSY).await;
    service.subscribe("//Host[@load = 1]", |_| {}).await;
    source.reports("a=1 b=9").await;
    assert_eq!(service.notices().await, ["matched a", "matched b"]);
}

async fn a_subscription_that_is_edited_again_during_a_load_does_not_keep_its_oldest_expression(
    store: Store,
) {
    let service = TestService::new(store).await;
    let mut record = service.subscribe("//nothing", |_| {}).await;
    let mut db = service.writer.refresh_filters(Pending::Load).await.unwrap();
    (service.edit(&mut record, |settings| settings.xpath = BUSY.into())).await;
    let first_edit = record.version;
    (service.edit(&mut record, |settings| settings.restored = false)).await;

    let filters = &service.writer.evaluator.filters;
    filters.load_at_least(&mut db, first_edit).await.unwrap();
    assert_eq!(filters.version().await, record.version);
}
