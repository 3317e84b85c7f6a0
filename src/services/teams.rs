//! Teams. Every member may do all that the team's owner may, and that includes choosing its members.

use super::rates::Try;
use super::{ProfileChange, Refusal, Result, Services, short_text, users};
use crate::delivery::queue_letter;
use crate::model::{ChannelKind, Id, Time};
use crate::store::{Channel, ChannelState, Db, Owner, Page, Standing, Team, Tx, User};

const MAX_TEAMS: usize = 50;

impl Services {
    pub async fn team(&self, user: &User, id: Id) -> Result<Team> {
        find(&mut self.store.read().await?, user, id).await
    }

    /// It starts with its founder as a member, and with their profile.
    pub async fn add_team(&self, user: &User, name: &str) -> Result<Team> {
        let name = team_name(name)?;
        let mut tx = self.store.write().await?;
        if !user.admin && tx.teams_of(user.id).await?.len() >= MAX_TEAMS {
            return Err(Refusal::Forbidden(format!(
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
        admit(&mut tx, &team, user).await?;
        tx.commit().await?;
        Ok(team)
    }

    pub async fn change_team(
        &self,
        user: &User,
        id: Id,
        name: Option<&str>,
        change: ProfileChange,
    ) -> Result<Team> {
        let mut tx = self.store.write().await?;
        let mut team = find(&mut tx, user, id).await?;
        team.name = team_name(name.unwrap_or(&team.name))?;
        change.apply(&mut tx, id).await?;
        tx.put_team(&team).await?;
        tx.commit().await?;
        Ok(team)
    }

    pub async fn add_member(&self, user: &User, id: Id, email: &str) -> Result<()> {
        let email = users::normalize_email(email)?;
        // It sends a mail, and tells whether the address has an account.
        self.spend(Try::Member(user.id)).await?;
        let mut tx = self.store.write().await?;
        let team = find(&mut tx, user, id).await?;
        let member = tx
            .user_by_email(&email)
            .await?
            .filter(|member| member.standing == Standing::Active);
        let member = member.ok_or_else(|| {
            Refusal::Invalid(format!("email: {email} has no active account here"))
        })?;
        if tx
            .teams_of(member.id)
            .await?
            .iter()
            .all(|known| known.id != id)
        {
            admit(&mut tx, &team, &member).await?;
            let paragraphs = vec![format!(
                "{} has added you to the team “{}”. You now share its subscriptions, channels and incidents.",
                user.email, team.name
            )];
            let action = ("See the team", self.links.page("/teams"));
            queue_letter(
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

    /// The team's reports stop going to their address too.
    pub async fn remove_member(&self, user: &User, id: Id, member: Id) -> Result<()> {
        let mut tx = self.store.write().await?;
        find(&mut tx, user, id).await?;
        let members = tx.members(id).await?;
        let leaving = members
            .iter()
            .find(|known| known.id == member)
            .ok_or(Refusal::NotFound("member"))?;
        if members.len() == 1 {
            return Err(Refusal::Invalid(
                "a team needs a member; delete the team instead".into(),
            ));
        }
        dismiss(&mut tx, id, leaving).await?;
        Ok(tx.commit().await?)
    }

    /// Refused while it has subscriptions, so that nothing stops being watched by accident.
    pub async fn delete_team(&self, user: &User, id: Id) -> Result<()> {
        let mut tx = self.store.write().await?;
        find(&mut tx, user, id).await?;
        if tx.count_subscriptions_of(id, false).await? > 0 {
            return Err(Refusal::Invalid(
                "the team has subscriptions; delete them or hand them over first".into(),
            ));
        }
        dissolve(&mut tx, id).await?;
        Ok(tx.commit().await?)
    }
}

/// Deletes a team that has no subscriptions, with its channels and mutes.
pub(super) async fn dissolve(tx: &mut Tx, team: Id) -> Result<()> {
    for mut channel in tx.channels_of(team, Page::ALL).await? {
        super::channels::discard(tx, &mut channel).await?;
    }
    for mut mute in tx.unexpired_mutes(&[team], Time::now()).await? {
        mute.ends_at = Time::now();
        tx.put_mute(&mute, mute.ends_at).await?;
    }
    Ok(tx.delete_team(team).await?)
}

/// The owner that a user names: one of their teams, or with `None` themselves.
pub(super) async fn owner_named(db: &mut Db, user: &User, team: Option<Id>) -> Result<Id> {
    let Some(team) = team else {
        return Ok(user.id);
    };
    let is_member = db
        .teams_of(user.id)
        .await?
        .iter()
        .any(|known| known.id == team);
    is_member
        .then_some(team)
        .ok_or_else(|| Refusal::Invalid("team: you are in no such team".into()))
}

/// Takes a member out, with the team's channel for their address.
pub(super) async fn dismiss(tx: &mut Tx, team: Id, member: &User) -> Result<()> {
    for mut channel in tx.channels_of(team, Page::ALL).await? {
        if channel.address == member.email {
            super::channels::discard(tx, &mut channel).await?;
        }
    }
    Ok(tx.remove_member(team, member.id).await?)
}

/// Each member's address is a channel of its own, so that one who unsubscribes leaves the others be.
async fn admit(tx: &mut Tx, team: &Team, member: &User) -> Result<()> {
    tx.add_member(team.id, member.id).await?;
    let channels = tx.channels_of(team.id, Page::ALL).await?;
    match channels
        .into_iter()
        .find(|channel| channel.address == member.email)
    {
        Some(channel) if channel.state != ChannelState::Unverified => Ok(()),
        known => {
            let id = known.map_or_else(|| tx.next_id(), |channel| channel.id);
            let address = member.email.clone();
            Ok(tx
                .put_channel(&Channel::new(
                    id,
                    team.id,
                    ChannelKind::Email,
                    address.clone(),
                    address,
                ))
                .await?)
        }
    }
}

async fn find(db: &mut Db, user: &User, id: Id) -> Result<Team> {
    db.teams_of(user.id)
        .await?
        .into_iter()
        .find(|team| team.id == id)
        .ok_or(Refusal::NotFound("team"))
}

fn team_name(text: &str) -> Result<String> {
    Some(short_text("name", text, 100)?)
        .filter(|name| !name.is_empty())
        .ok_or_else(|| Refusal::Invalid("name: a team needs one".into()))
}
