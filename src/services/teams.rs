//! Teams: owners that several users share. All members have the same rights, including adding and
//! removing members.

use super::audit::{self, FormerTeam, Membership};
use super::profile::ProfileChange;
use super::rate_limits::{self, LimitedAction};
use super::readers::AccessBefore;
use super::{Result, ServiceError, Services, access, channels, users, validate};
use crate::delivery::{mail_owner, queue_system_mail};
use crate::model::{ChannelKind, Id, Time};
pub(crate) use crate::store::Team;
use crate::store::{Channel, ChannelState, Owner, Page, Tx, User, UserStatus};

const MAX_TEAMS: usize = 50;

/// A team with its profile and its members.
pub(crate) struct TeamDetails {
    pub team: Team,
    pub owner: Owner,
    pub members: Vec<User>,
    /// The members who get none of the team's mail, as after unsubscribing.
    pub without_mail: Vec<Id>,
}

/// The teams that the user is a member of.
pub(crate) async fn list(services: &Services, user: &User) -> Result<Vec<Team>> {
    Ok(services.store.read().await?.teams_of(user.id).await?)
}

/// The name and the time zone of each of the user's teams.
pub(crate) async fn time_zones(services: &Services, user: &User) -> Result<Vec<(String, String)>> {
    let mut db = services.store.read().await?;
    Ok(db.team_time_zones(user.id).await?)
}

pub(crate) async fn get(services: &Services, user: &User, id: Id) -> Result<TeamDetails> {
    let mut db = services.store.read().await?;
    let team = access::team(&mut db, user, id).await?;
    let (members, channels) = (db.members(id).await?, db.email_channels_of(id).await?);
    let gets_mail = |member: &User| {
        (channels.iter())
            .any(|one| one.address == member.email && one.state == ChannelState::Active)
    };
    let without_mail = members.iter().filter(|member| !gets_mail(member));
    Ok(TeamDetails {
        team,
        owner: db.owner(id).await?,
        without_mail: without_mail.map(|member| member.id).collect(),
        members,
    })
}

/// The new team has its creator as its only member, and a copy of their profile.
pub(crate) async fn add(services: &Services, user: &User, name: &str) -> Result<Team> {
    let name = team_name(name)?;
    let mut tx = services.store.write().await?;
    if access::has_quotas(user) && tx.teams_of(user.id).await?.len() >= MAX_TEAMS {
        return Err(ServiceError::Forbidden(format!(
            "you may be in at most {MAX_TEAMS} teams"
        )));
    }
    let team = Team {
        id: tx.next_id(),
        name,
    };
    let owner = Owner {
        id: team.id,
        ..tx.owner(user.id).await?
    };
    tx.put_owner(&owner).await?;
    tx.put_team(&team).await?;
    if access::has_quotas(user) {
        tx.share_quotas(team.id, user.id).await?;
    }
    insert_membership(&mut tx, &team, user).await?;
    audit::change(&mut tx, user, None, Some(&team)).await?;
    tx.commit().await?;
    Ok(team)
}

pub(crate) async fn change(
    services: &Services,
    user: &User,
    id: Id,
    name: Option<&str>,
    change: ProfileChange,
) -> Result<Team> {
    let mut tx = services.store.write().await?;
    let mut team = access::team(&mut tx, user, id).await?;
    let before = team.clone();
    team.name = team_name(name.unwrap_or(&team.name))?;
    audit::change(&mut tx, user, Some(&before), Some(&team)).await?;
    change.apply(&mut tx, user, id, &team.name).await?;
    tx.put_team(&team).await?;
    tx.commit().await?;
    Ok(team)
}

pub(crate) async fn add_member(
    services: &Services,
    user: &User,
    id: Id,
    email: &str,
) -> Result<()> {
    let email = users::normalize_email(email)?;
    // Rate limited because it sends a mail, and reveals whether the address has an account.
    rate_limits::consume(services, LimitedAction::AddMember(user.id)).await?;
    let mut tx = services.store.write().await?;
    let team = access::team(&mut tx, user, id).await?;
    let member = tx
        .user_by_email(&email)
        .await?
        .filter(|member| member.status == UserStatus::Active);
    let member = member.ok_or_else(|| {
        ServiceError::Invalid(format!("email: {email} has no active account here"))
    })?;
    if tx
        .teams_of(member.id)
        .await?
        .iter()
        .all(|other| other.id != id)
    {
        let access = AccessBefore::of(&mut tx, &[id]).await?;
        let channel = insert_membership(&mut tx, &team, &member).await?;
        access.apply(&mut tx).await?;
        audit::change(&mut tx, user, None, Some(&Membership(&team, &member))).await?;
        add_to_subscriptions(&mut tx, user, id, channel).await?;
        let paragraphs = vec![format!(
            "{} has added you to the team “{}”. You now share its subscriptions, channels and incidents.",
            user.email, team.name
        )];
        let action = ("See the team", services.settings.urls.page("/teams"));
        queue_system_mail(
            &mut tx,
            &email,
            format!("You are now in the team “{}”", team.name),
            paragraphs,
            Some(action),
        )
        .await?;
    }
    Ok(tx.commit().await?)
}

/// Also deletes the team's channel for the member's address.
pub(crate) async fn remove_member(
    services: &Services,
    user: &User,
    id: Id,
    member: Id,
) -> Result<()> {
    let mut tx = services.store.write().await?;
    let team = access::team(&mut tx, user, id).await?;
    let members = tx.members(id).await?;
    let leaving = members
        .iter()
        .find(|other| other.id == member)
        .ok_or(ServiceError::NotFound("member"))?;
    if members.len() == 1 {
        return Err(ServiceError::Invalid(
            "a team needs a member; delete the team instead".into(),
        ));
    }
    delete_membership(&mut tx, id, leaving).await?;
    audit::change(&mut tx, user, Some(&Membership(&team, leaving)), None).await?;
    Ok(tx.commit().await?)
}

/// Fails while the team has subscriptions, so that nothing stops being monitored by accident.
pub(crate) async fn delete(services: &Services, user: &User, id: Id) -> Result<()> {
    let mut tx = services.store.write().await?;
    let team = access::team(&mut tx, user, id).await?;
    if tx.has_subscriptions(id).await? {
        return Err(ServiceError::Invalid(
            "the team has subscriptions; delete them or hand them over first".into(),
        ));
    }
    audit::check_version(&mut tx, user.into(), &team).await?;
    for member in tx.members(id).await? {
        audit::check_version(&mut tx, user.into(), &Membership(&team, &member)).await?;
    }
    delete_with_channels(&mut tx, id).await?;
    // With the team gone, only its deleter is left to see the entry.
    audit::action(&mut tx, user, "deleted", &FormerTeam(&team, user)).await?;
    Ok(tx.commit().await?)
}

/// Deletes a team that has no subscriptions, with its channels and mutes.
pub(super) async fn delete_with_channels(tx: &mut Tx, team: Id) -> Result<()> {
    for mut channel in tx.channels_of(team, Page::ALL).await? {
        channels::mark_deleted(tx, &mut channel).await?;
    }
    for mut mute in tx.unexpired_mutes(&[team], Time::now()).await? {
        mute.ends_at = Time::now();
        tx.put_mute(&mute, mute.ends_at).await?;
    }
    Ok(tx.delete_team(team).await?)
}

/// Removes a member, and the team's channel for their address.
pub(super) async fn delete_membership(tx: &mut Tx, team: Id, member: &User) -> Result<()> {
    // First, so that only the remaining members are warned of subscriptions without a channel.
    let access = AccessBefore::of(tx, &[team]).await?;
    tx.remove_member(team, member.id).await?;
    for mut channel in tx.channels_of(team, Page::ALL).await? {
        if channel.address.eq_ignore_ascii_case(&member.email) {
            channels::mark_deleted(tx, &mut channel).await?;
        }
    }
    if tx.stop_sharing_quotas(team, member.id).await? {
        pass_on_quotas(tx, team, member).await?;
    }
    access.apply(tx).await
}

/// Counts a team against the quotas of another member. With quotas of its own, making and leaving
/// teams would multiply them.
async fn pass_on_quotas(tx: &mut Tx, team: Id, leaving: &User) -> Result<()> {
    let members = tx
        .members(team)
        .await?
        .into_iter()
        .filter(access::has_quotas);
    let Some(heir) = members.min_by_key(|member| member.status != UserStatus::Active) else {
        return Ok(());
    };
    tx.share_quotas(team, heir.id).await?;
    let paragraphs = vec![format!(
        "{} has left one of your teams. Its subscriptions, channels and incidents now count towards your quotas.",
        leaving.email
    )];
    let subject = "A team now counts towards your quotas";
    Ok(mail_owner(tx, heir.id, subject, paragraphs, None).await?)
}

/// Adds a member, and returns the channel for their address. Each member has a separate one, so that
/// one can unsubscribe without affecting the others.
async fn insert_membership(tx: &mut Tx, team: &Team, member: &User) -> Result<Id> {
    tx.add_member(team.id, member.id).await?;
    let mut channels = tx.channels_of(team.id, Page::ALL).await?.into_iter();
    let id = match channels.find(|channel| channel.address.eq_ignore_ascii_case(&member.email)) {
        Some(channel) if channel.state != ChannelState::Unverified => return Ok(channel.id),
        Some(unverified) => unverified.id,
        None => tx.next_id(),
    };
    let (name, address) = (member.email.clone(), member.email.clone());
    tx.put_channel(&Channel::new(
        id,
        team.id,
        ChannelKind::Email,
        name,
        address,
    ))
    .await?;
    Ok(id)
}

/// Adds a new member's channel to each of the team's subscriptions that mails a member. If only its
/// escalation does, the channel joins the escalation.
async fn add_to_subscriptions(tx: &mut Tx, user: &User, team: Id, new: Id) -> Result<()> {
    let members = tx.members(team).await?;
    let mut of_members = tx.channels_of(team, Page::ALL).await?;
    of_members.retain(|channel| {
        (members.iter()).any(|member| channel.address.eq_ignore_ascii_case(&member.email))
    });
    let mut records = tx.subscriptions_of(&[team], Page::ALL).await?;
    let mut originals = Vec::new();
    records.retain_mut(|record| {
        let original = record.clone();
        let settings = &mut record.settings;
        let escalation = settings.escalate.as_mut().map(|to| &mut to.channels);
        let of_levels = settings.levels.iter_mut().map(|level| &mut level.channels);
        let mut lists = std::iter::once(&mut settings.channels)
            .chain(escalation)
            .chain(of_levels);
        let list = lists.find(|ids| of_members.iter().any(|channel| ids.contains(&channel.id)));
        let Some(ids) = list.filter(|ids| !ids.contains(&new)) else {
            return false;
        };
        ids.push(new);
        ids.sort_unstable();
        originals.push(original);
        true
    });
    // The user has not edited these, so the age of their page does not matter.
    let actor = User {
        page_version: None,
        ..user.clone()
    };
    let pairs = Vec::from_iter(originals.iter().map(Some).zip(records.iter().map(Some)));
    audit::changes(tx, &actor, &pairs).await?;
    Ok(tx.put_subscriptions(&mut records, Time::now()).await?)
}

fn team_name(text: &str) -> Result<String> {
    Some(validate::text("name", text, 100)?)
        .filter(|name| !name.is_empty())
        .ok_or_else(|| ServiceError::Invalid("name: a team needs one".into()))
}
