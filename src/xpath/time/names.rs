//! The names of months, weekdays and time zones, in lower case.

use jiff::civil::Weekday;
use jiff::tz::TimeZone;

/// English, German, French, Spanish, Italian, Portuguese, Dutch, Swedish, Polish, Turkish, Russian,
/// Ukrainian, Greek, Czech, Hungarian, Romanian, Norwegian, Indonesian, Bulgarian, Arabic and Hebrew,
/// in the forms that dates use.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari stycznia ocak января январь січня ιανουαρίου \
     ledna január ianuarie януари يناير ינואר בינואר",
    "february februar février fevrier febrero febbraio fevereiro februari lutego şubat февраля февраль лютого φεβρουαρίου \
     února február februarie февруари فبراير פברואר בפברואר",
    "march märz mrz mars marzo março maart mrt marca mart марта березня μαρτίου μάρ \
     března március martie marts maret مارس מרץ במרץ",
    "april avril abril aprile kwietnia nisan апреля апрель квітня απριλίου \
     dubna április aprilie април أبريل אפריל באפריל",
    "may mai mayo maggio maio mei maj maja mayıs мая май травня μαΐου μαϊ μάι \
     května május مايو מאי במאי",
    "june juni juin junio giugno junho czerwca haziran июня июнь червня ιουνίου ιούν \
     června június iunie юни يونيو יוני ביוני",
    "july juli juillet julio luglio julho lipca temmuz июля июль липня ιουλίου ιούλ \
     července július iulie юли يوليو יולי ביולי",
    "august août aout agosto augustus augusti sierpnia ağustos августа серпня αυγούστου αύγ \
     srpna augusztus agustus أغسطس אוגוסט באוגוסט",
    "september septembre septiembre settembre setembro września eylül сентября сентябрь вересня σεπτεμβρίου \
     září szeptember septembrie септември سبتمبر ספטמבר בספטמבר",
    "october oktober octobre octubre ottobre outubro października ekim октября октябрь жовтня οκτωβρίου \
     října október octombrie октомври أكتوبر אוקטובר באוקטובר",
    "november novembre noviembre novembro listopada kasım ноября ноябрь листопада νοεμβρίου νοέ \
     listopadu noiembrie ноември نوفمبر נובמבר בנובמבר",
    "december dezember décembre decembre diciembre dicembre dezembro grudnia aralık декабря декабрь грудня δεκεμβρίου \
     prosince decembrie desember декември ديسمبر דצמבר בדצמבר",
];

/// Minutes east of UTC. The North American names are as RFC 822 defines them. Others that have
/// several meanings, such as IST, BST and AST, are left out.
const ZONES: &[(i32, &str)] = &[
    (-600, "hst"),
    (-540, "akst"),
    (-480, "pst akdt"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "est cdt cot pet"),
    (-240, "edt"),
    (-180, "brt art uyt"),
    (-150, "ndt"),
    (0, "utc ut gmt z wet"),
    (60, "cet met mez west wat"),
    (120, "cest mest mesz eet sast cat"),
    (180, "eest msk мск eat trt"),
    (300, "pkt"),
    (345, "npt"),
    (420, "ict wib"),
    (480, "hkt sgt awst pht myt wita"),
    (540, "jst kst"),
    (570, "acst"),
    (600, "aest"),
    (630, "acdt"),
    (660, "aedt"),
    (720, "nzst"),
    (780, "nzdt"),
];

/// The month, from 1, whose name starts with these three or more letters, if only one does.
pub(super) fn month(word: &str) -> Option<i8> {
    word.chars().nth(2)?;
    let is_named = |names: &str| names.split(' ').any(|name| name.starts_with(word));
    let mut found = (1..).zip(MONTHS).filter(|(_, names)| is_named(names));
    let (month, _) = found.next()?;
    found.next().is_none().then_some(month)
}

/// The zone's offset in seconds.
pub(super) fn zone(word: &str) -> Option<i32> {
    let mut zones = ZONES.iter();
    let (minutes, _) = zones.find(|(_, names)| names.split(' ').any(|name| name == word))?;
    Some(minutes * 60)
}

/// The North American zones whose names leave out whether it is summer.
pub(super) fn seasonal_zone(word: &str) -> Option<TimeZone> {
    let hours = 5 + ["et", "ct", "mt", "pt"]
        .iter()
        .position(|name| *name == word)?;
    TimeZone::posix(&format!("STD{hours}DST,M3.2.0,M11.1.0")).ok()
}

/// The English weekday that starts with these three or more letters.
pub(super) fn weekday(word: &str) -> Option<Weekday> {
    let names = "monday tuesday wednesday thursday friday saturday sunday".split(' ');
    let mut days = Weekday::Monday.cycle_forward().zip(names);
    let (day, _) = days.find(|(_, name)| word.len() >= 3 && name.starts_with(word))?;
    Some(day)
}
